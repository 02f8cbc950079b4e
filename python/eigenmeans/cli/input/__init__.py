"""Reads CSV, TSV, Parquet and .npy files, and selects and validates their feature columns."""
