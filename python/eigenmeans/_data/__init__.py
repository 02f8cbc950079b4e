"""Conversion of user input, and operations common to dense and sparse matrices."""
