"""Dask input. Each block goes to the in-memory kernels, and the results are merged.

This package is imported when the first Dask collection is passed.
"""
