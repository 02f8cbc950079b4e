"""Removes the empty columns of a sparse matrix for a fit. After feature hashing, most columns are empty."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._data.matrix import Csr, Matrix
from .._runtime.native import core

# Above MAX_DENSIFIED_COLUMNS, the core resolves near-ties by the same formula as for the full matrix.
_MIN_COLUMNS = 4 * core.MAX_DENSIFIED_COLUMNS


class ColumnCompaction(NamedTuple):
    """A matrix reduced to `columns`. The centers are zero in the others, which would dominate the time."""

    matrix: Csr
    columns: np.ndarray
    column_count: int  # of the original matrix

    def preserves(self, center_sets: Sequence[np.ndarray]) -> bool:
        """Return whether all `center_sets` are finite, and zero in the removed columns."""
        return all(
            np.isfinite(centers).all()
            and np.count_nonzero(centers) == np.count_nonzero(self.compact(centers))
            for centers in center_sets
        )

    def compact(self, centers: np.ndarray) -> np.ndarray:
        return centers.take(self.columns, axis=1)

    def expand(self, centers: np.ndarray) -> np.ndarray:
        expanded = np.zeros((len(centers), self.column_count), centers.dtype)
        expanded[:, self.columns] = centers
        return expanded


def plan_compaction(matrix: Matrix, n_clusters: int) -> ColumnCompaction | None:
    """Return the compaction of `matrix`, or None if it would save little time.

    A matrix with NaN or infinity is not compacted, so that the error names the original column.
    """
    n_rows, column_count = matrix.shape
    if (
        not isinstance(matrix, Csr)
        or column_count < 2 * _MIN_COLUMNS
        or n_clusters * column_count < len(matrix.data)
    ):
        return None
    is_used = np.zeros(column_count, bool)
    is_used[matrix.indices] = is_used[:_MIN_COLUMNS] = True
    columns = np.flatnonzero(is_used)
    if 4 * len(columns) > 3 * column_count or not np.isfinite(matrix.data).all():
        return None
    new_indices = np.empty(column_count, matrix.indices.dtype)
    new_indices[columns] = np.arange(len(columns))
    compacted = matrix._replace(indices=new_indices[matrix.indices], shape=(n_rows, len(columns)))
    return ColumnCompaction(compacted, columns, column_count)
