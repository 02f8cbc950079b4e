"""The public estimators: they validate parameters, call the algorithms, and store the fitted attributes."""
