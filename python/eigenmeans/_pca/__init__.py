"""Moments of the rows, accuracy rules and solver selection for PCA."""
