"""Conversion of user input to matrices and weights that the C++ core can read.

The core accepts any strides and detects NaN and infinity itself, so arrays are neither scanned nor reordered.
"""

import sys
from typing import Any

import numpy as np

from .._exceptions import InvalidRowError
from .._runtime.imports import get_imported_attribute
from .._runtime.native import core
from .csr import Csr, as_csr
from .dataframes import as_dataframe, convert_dataframe, is_polars_float_dataframe
from .validation import (
    FLOAT32,
    FLOAT32_EXACT_DTYPES,
    FLOAT64,
    as_numeric_array,
    check_numeric,
    check_shape,
    is_dask,
    require_memory_for_copy,
)

type Matrix = np.ndarray | Csr

# The dtypes that the core reads without a copy.
_CORE_DTYPES = FLOAT32_EXACT_DTYPES | frozenset(map(np.dtype, ("float64", "int32", "int64")))


def as_matrix(X: Any, name: str = "X") -> Matrix:
    """Return `X` as a matrix for the core, with at most one copy and without changing `X`."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype in _CORE_DTYPES and X.size and X.flags.aligned:
        return X
    if type(X) is list:  # Tested before the optional libraries, whose lookups would dominate a one-row call.
        floats = core.convert_nested_lists(X)
        return floats if floats is not None and floats.size else _as_readable(as_numeric_array(X, name), name)
    if is_dask(X):
        raise TypeError(
            f"{name} is a Dask collection, which this call would have to load entirely into memory. "
            f"Pass {name}.compute(), a sample, or one block at a time. KMeans, PCA and choose_k accept Dask."
        )
    issparse = get_imported_attribute("scipy.sparse", "issparse")
    if issparse is not None and issparse(X):
        check_numeric(X.dtype, name)
        check_shape(X.shape, name)
        return as_csr(X, get_working_dtype(X), name)
    if is_polars_float_dataframe(X):
        return _as_readable(X.to_numpy(), name)
    dataframe = as_dataframe(X)
    return _as_readable(
        as_numeric_array(X, name) if dataframe is None else convert_dataframe(dataframe, name), name
    )


def _as_readable(array: np.ndarray, name: str) -> np.ndarray:
    """Return a 2D numeric `array` with a dtype and an alignment that the core can read, copied if needed."""
    check_shape(array.shape, name)
    native_dtype = array.dtype.newbyteorder("=")
    dtype = native_dtype if native_dtype in _CORE_DTYPES else FLOAT64
    if array.dtype == dtype and array.flags.aligned:
        return array
    require_memory_for_copy(array.shape, dtype, name)
    return array.astype(dtype)


def get_working_dtype(X: Matrix) -> np.dtype:
    """Return the floating-point type in which `X` is computed."""
    return FLOAT32 if X.dtype in FLOAT32_EXACT_DTYPES else FLOAT64


def as_weights(sample_weight: Any, n_rows: int, *, allow_all_zero: bool = False) -> np.ndarray | None:
    """Return one contiguous float64 weight per row, or None if there are no weights.

    `allow_all_zero` allows all weights to be zero, for rows that are only one batch or block of the data.
    """
    if sample_weight is None:
        return None
    weights = as_numeric_array(sample_weight, "sample_weight")
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but must have shape ({n_rows},): one weight per row."
        )
    weights = np.require(weights, FLOAT64, ("C", "A"))
    max_weight = weights.max()
    if not (weights.min() >= 0 and max_weight < np.inf):
        row = np.argmin(np.isfinite(weights) & (weights >= 0))
        raise InvalidRowError(
            f"sample_weight is {weights[row]} at row ", int(row), ". Weights must be finite and not negative."
        )
    if max_weight == 0 and not allow_all_zero:
        raise ValueError("Every weight in sample_weight is zero. At least one must be positive.")
    if max_weight > sys.float_info.max / n_rows and (weights / n_rows).sum() > sys.float_info.max / n_rows:
        raise ValueError("The sum of sample_weight is too large for float64. Divide it by a constant.")
    return weights
