"""Creates the core's dataset for a matrix, and validates rows and centers."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._data.matrix import Csr, Matrix, as_matrix, get_working_dtype
from .._data.operations import copy_row_major, is_memory_mapped
from .._data.validation import is_dask
from .._runtime.native import core
from .._runtime.resources import get_available_memory, require_memory
from .scaling import ColumnScaling

_MIN_SIZE_FOR_MEMORY_QUERY = 2**20  # entries, below which querying free memory would slow a fit noticeably
BYTES_PER_CENTER_ENTRY = 48
_BYTES_PER_ROW = 28  # that a fit needs even without optional bounds and caches


def create_dataset(
    matrix: Matrix,
    weights: np.ndarray | None,
    spherical: bool,
    thread_count: int,
    centers: np.ndarray | None = None,
    memory_limit_bytes: int = sys.maxsize,
    scaling: ColumnScaling | None = None,
) -> core.Dataset:
    """Return the dataset for a single pass over `matrix`, against `centers` if they are known.

    With `scaling`, it takes and returns float64 values in scaled units. Dense rows are scaled on read.
    """
    shift: np.ndarray | None = None
    factor: np.ndarray | None = None
    if scaling is not None and isinstance(matrix, Csr):
        matrix = scaling.transform(matrix)
    elif scaling is not None:
        shift, factor = scaling.shift, 1 / scaling.scale
    avoid_underflow = scaling is None
    # Keyword arguments would add measurably to the time of a small fit.
    return core.Dataset(
        matrix, weights, spherical, thread_count, memory_limit_bytes, centers, avoid_underflow, shift, factor
    )


def create_fit_dataset(
    matrix: Matrix,
    weights: np.ndarray | None,
    spherical: bool,
    thread_count: int,
    n_clusters: int,
    scaling: ColumnScaling | None = None,
) -> core.Dataset:
    """Return the dataset for many passes, which may use free memory for bounds and caches."""
    n_rows, n_columns = matrix.shape
    validate_row_count(n_rows, n_clusters)
    required_bytes = BYTES_PER_CENTER_ENTRY * n_clusters * n_columns + _BYTES_PER_ROW * n_rows
    require_memory(
        required_bytes, f"{n_clusters} clusters of this data", "Use fewer clusters, columns or rows."
    )
    spare_bytes = (
        sys.maxsize
        if n_rows * max(n_columns, n_clusters) < _MIN_SIZE_FOR_MEMORY_QUERY
        else (get_available_memory() - required_bytes) // 2
    )
    if isinstance(matrix, np.ndarray) and _should_copy(matrix):
        size = matrix.size * get_working_dtype(matrix).itemsize
        if size < spare_bytes:
            matrix, spare_bytes = copy_row_major(matrix, thread_count), spare_bytes - size
    return create_dataset(
        matrix, weights, spherical, thread_count, memory_limit_bytes=max(spare_bytes, 0), scaling=scaling
    )


def validate_row_count(n_rows: int, n_clusters: int) -> None:
    if n_rows < n_clusters:
        raise ValueError(f"n_samples={n_rows} should be >= n_clusters={n_clusters}. Ask for fewer clusters.")


def _should_copy(matrix: np.ndarray) -> bool:
    """Return whether to convert `matrix` once. Converting on read is slow for short or strided rows."""
    is_contiguous = matrix.strides[1] == matrix.itemsize
    is_fast_to_read = is_contiguous and (matrix.dtype == get_working_dtype(matrix) or matrix.shape[1] >= 64)
    return not is_fast_to_read and not is_memory_mapped(matrix)


def as_centers(values: Any, name: str) -> np.ndarray:
    """Return centers, given in any supported input format, as a dense array."""
    values = values.compute() if is_dask(values) else values
    matrix = as_matrix(values, name)
    return values.toarray() if isinstance(matrix, Csr) else matrix


def validate_finite_centers(centers: np.ndarray, name: str) -> None:
    if not np.isfinite(centers).all():
        row, column = np.argwhere(~np.isfinite(centers))[0]
        raise ValueError(f"{name} contains NaN or infinity at row {row}, column {column}.")


@contextmanager
def report_global_row_index(matrix: Matrix, spherical: bool, thread_count: int) -> Iterator[None]:
    """Make an error about an invalid row in a subset of `matrix` name that row's index in `matrix`."""
    try:
        yield
    except ValueError:
        reject_non_finite(create_dataset(matrix, None, spherical, thread_count))
        raise


def reject_non_finite(dataset: core.Dataset) -> None:
    """Read all rows, so that the core raises an error with the row and column of any NaN or infinity."""
    row = dataset.read_rows(np.zeros(1, np.intp))  # A center far from the rows could overflow.
    dataset.find_nearest(np.where(np.isfinite(row), row, 1))
