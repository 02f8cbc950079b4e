"""Conversion of SciPy sparse input in any format to canonical CSR.

SciPy's compiled routines do not check indices, and its matrices cache flags such as `has_canonical_format`.
So the arrays are validated first, and SciPy operates on a new matrix object, never on the user's.
"""

from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from .._runtime.native import core


class Csr(NamedTuple):
    """Compressed sparse rows with sorted indices and no duplicates, in contiguous arrays.

    `data` is float32 or float64. `indices` and `indptr` are both int32 or both int64.
    """

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    shape: tuple[int, int]

    @property
    def dtype(self) -> np.dtype:
        """The type of the values."""
        return self.data.dtype


def as_csr(X: Any, dtype: np.dtype, name: str) -> Csr:
    """Return the two-dimensional sparse matrix `X` with values of `dtype`, copying only where needed."""
    if X.format == "csr" and X.dtype == dtype:
        original = Csr(X.data, X.indices, X.indptr, X.shape)
        are_vectors = all(array.ndim == 1 for array in original[:3])
        if are_vectors and core.is_canonical(original) and X.indptr[-1] == len(X.data):
            return original
    try:
        rows = _rebuild_validated(X).tocsr()
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{name} is a malformed sparse matrix: {error}. Build it again.") from error
    if core.is_canonical(converted := _extract_arrays(rows, dtype)):  # Faster than SciPy's check.
        return converted
    if X.format == "csr":  # The conversion of any other format has made new arrays already.
        rows = rows.copy()
    rows.sum_duplicates()
    return _extract_arrays(rows, dtype)


def _extract_arrays(rows: Any, dtype: np.dtype) -> Csr:
    index_dtype = _select_index_dtype(rows)
    return Csr(
        np.require(rows.data, dtype, ("C", "A")),
        np.require(rows.indices, index_dtype, ("C", "A")),
        np.require(rows.indptr, index_dtype, ("C", "A")),
        (int(rows.shape[0]), int(rows.shape[1])),
    )


def _rebuild_validated(X: Any) -> Any:
    """Validate the index arrays of `X`, and return an equal matrix object that may share them."""
    n_rows, n_columns = X.shape
    match X.format:
        case "csr":
            return sparse.csr_array(_validate_compressed_arrays(X, n_rows, n_columns), shape=X.shape)
        case "csc":
            return sparse.csc_array(_validate_compressed_arrays(X, n_columns, n_rows), shape=X.shape)
        case "bsr":
            _require(X.data.ndim == 3 and 0 not in X.data.shape[1:], "its blocks are not matrices")
            height, width = X.data.shape[1:]
            _require(n_rows % height == n_columns % width == 0, "its blocks do not tile its shape")
            arrays = _validate_compressed_arrays(X, n_rows // height, n_columns // width, data_ndim=3)
            return sparse.bsr_array(arrays, shape=X.shape).tocoo()
        case "dia":
            _require(
                X.data.ndim == 2 and X.offsets.shape == X.data.shape[:1], "each diagonal needs one offset"
            )
            is_in_bounds = (-n_rows < X.offsets) & (X.offsets < n_columns)
            return sparse.dia_array((X.data[is_in_bounds], X.offsets[is_in_bounds]), shape=X.shape)
        case "lil":
            lengths = [len(row) for row in X.rows]
            lengths_match = len(lengths) == n_rows and lengths == [len(row) for row in X.data]
            _require(lengths_match, "each row needs as many values as indices")
            return _rebuild_validated(X.tocsr())
        case _:
            entries = X.tocoo()
            _check_indices(entries.row, n_rows)
            _check_indices(entries.col, n_columns)
            return sparse.coo_array((entries.data, (entries.row, entries.col)), shape=X.shape)


def _validate_compressed_arrays(
    X: Any, n_major: int, n_minor: int, data_ndim: int = 1
) -> tuple[np.ndarray, ...]:
    """Return the checked data, indices and indptr of a compressed format, without unused capacity.

    `n_major` is the size of the compressed axis (rows for CSR), and `n_minor` that of the other axis.
    """
    data, indices, indptr = X.data, X.indices, X.indptr
    _require(indptr.shape == (n_major + 1,), f"indptr must have {n_major + 1} entries")
    _require(indptr.dtype.kind in "iu", "indptr must hold integers")
    _require(
        indptr[0] == 0 and (indptr[:-1] <= indptr[1:]).all(), "indptr must start at 0 and never decrease"
    )
    _require(data.ndim == data_ndim and indices.shape == data.shape[:1], "each value needs one index")
    entry_count = int(indptr[-1])
    _require(entry_count <= len(indices), "indptr points past the last value")
    _check_indices(indices[:entry_count], n_minor)
    index_dtype = _select_index_dtype(X)
    return (
        data[:entry_count],
        indices[:entry_count].astype(index_dtype, copy=False),
        indptr.astype(index_dtype, copy=False),
    )


def _select_index_dtype(X: Any) -> type:
    fits_int32 = X.indices.dtype == X.indptr.dtype == np.int32 and max(X.shape) < 2**31
    return np.int32 if fits_int32 else np.int64


def _check_indices(indices: np.ndarray, size: int) -> None:
    _require(indices.ndim == 1 and indices.dtype.kind in "iu", "its indices must be a vector of integers")
    if indices.size:
        _require(indices.min() >= 0 and indices.max() < size, f"an index is outside 0 to {size - 1}")


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)
