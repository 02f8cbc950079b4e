"""Small operations on a matrix that are the same for dense and sparse input."""

import mmap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
lazy from scipy import sparse

from .._runtime.native import core
from .._runtime.resources import require_memory
from .csr import as_csr
from .matrix import Csr, Matrix, get_working_dtype

# Limits a temporary float64 block to 8 MiB.
_BLOCK_VALUE_COUNT = 2**20


def is_memory_mapped(array: Any) -> bool:
    """Return whether `array` is backed by a memory-mapped file, which may be larger than physical memory."""
    while isinstance(array, (np.ndarray, memoryview)):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return isinstance(array, mmap.mmap)


def copy_row_major(matrix: np.ndarray, thread_count: int) -> np.ndarray:
    """Return a C-ordered copy of `matrix`, with the dtype of `get_working_dtype`."""
    return core.standardize_rows(matrix, thread_count=thread_count)


def take_rows(matrix: Matrix, rows: np.ndarray, thread_count: int = 1) -> Matrix:
    """Return a copy of ``matrix[rows]``, with the dtype of `get_working_dtype`."""
    if matrix.shape[0] == len(rows) == 0:  # The core rejects a matrix without rows.
        return matrix
    if isinstance(matrix, Csr):
        return Csr(*core.gather_sparse_rows(matrix, rows, thread_count), (len(rows), matrix.shape[1]))
    return core.gather_dense_rows(matrix, rows, thread_count)


def take_dense_rows(matrix: Matrix, rows: np.ndarray, thread_count: int = 1) -> np.ndarray:
    """Return a dense copy of ``matrix[rows]``, with the dtype of `get_working_dtype`."""
    subset = take_rows(matrix, rows, thread_count)
    return as_scipy(subset).toarray() if isinstance(subset, Csr) else subset


def stack_rows(matrices: Sequence[Any]) -> Matrix:
    """Return the rows of all `matrices`, which are all dense or all sparse."""
    if not isinstance(matrices[0], Csr):
        return np.concatenate(matrices)
    data, indices, indptrs, shapes = zip(*matrices, strict=True)
    indptr = np.cumsum(np.concatenate([[0], *map(np.diff, indptrs)]), dtype=np.int64)
    shape = (len(indptr) - 1, shapes[0][1])
    return Csr(np.concatenate(data), np.concatenate(indices, dtype=np.int64), indptr, shape)


def iterate_dense_blocks(matrix: Matrix) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield (row slice, dense rows). A dense `matrix` is one block; a sparse one is converted in blocks."""
    if not isinstance(matrix, Csr):
        yield slice(None), matrix
        return
    rows = as_scipy(matrix)
    for row_range in iterate_block_slices(*matrix.shape):
        yield row_range, rows[row_range].toarray()


def shift_columns(matrix: Csr, shift: np.ndarray) -> Csr:
    """Return ``matrix - shift`` in float64, with the shifted columns fully stored."""
    if not shift.any():
        return matrix
    shift_matrix = sparse.csr_array(np.ones((matrix.shape[0], 1))) @ sparse.csr_array(shift[None])
    return as_csr(as_scipy(matrix) - shift_matrix, np.dtype(np.float64), "X")


def as_scipy(matrix: Csr) -> Any:
    """Return a SciPy CSR array for the arrays of `matrix`."""
    return sparse.csr_array(matrix[:3], shape=matrix.shape)


def get_stored_values(matrix: Matrix) -> np.ndarray:
    """Return a dense `matrix` itself, or the explicitly stored entries of a sparse one."""
    return matrix.data if isinstance(matrix, Csr) else matrix


def prepare_output_array(out: np.ndarray | None, matrix: Matrix, column_count: int) -> np.ndarray:
    """Return `out` after validation, or a new array, with `column_count` values per row of `matrix`."""
    shape, dtype = (matrix.shape[0], column_count), get_working_dtype(matrix)
    if out is None:
        advice = "Pass fewer rows at a time, or a memory map as out=."
        require_memory(shape[0] * column_count * dtype.itemsize, "the result", advice)
        return np.empty(shape, dtype)
    if not isinstance(out, np.ndarray) or (out.shape, out.dtype) != (shape, dtype) or not out.flags.carray:
        raise ValueError(f"out must be a writable, C-ordered {dtype} array of shape {shape}.")
    if np.may_share_memory(out, get_stored_values(matrix)):
        raise ValueError("out must not share memory with X.")
    return out


def iterate_block_slices(count: int, length: int, min_count: int = 1) -> Iterator[slice]:
    """Slice `count` vectors of `length` values into blocks of `_BLOCK_VALUE_COUNT` values.

    Each block but the last has at least `min_count` vectors.
    """
    step = max(min_count, _BLOCK_VALUE_COUNT // length)
    return (slice(first, first + step) for first in range(0, count, step))


def are_integers(values: np.ndarray) -> bool:
    """Return whether all `values` are integer-valued, whatever their dtype."""
    return bool((values == np.floor(values)).all())
