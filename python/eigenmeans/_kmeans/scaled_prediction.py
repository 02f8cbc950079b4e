"""Labels, inertia and distances in scaled units, against centers in original units.

The squared distance that defines a label is sum(((x - c) / scale)^2) in float64. The core instead subtracts
rows and centers that are already scaled, and so rounded. Wherever that rounding could change a label or a
significant digit, the distance is recomputed by the definition.
"""

from collections.abc import Iterator

import numpy as np

from .._data.matrix import Csr, Matrix
from .._data.operations import iterate_block_slices, take_dense_rows, take_rows
from .._exceptions import create_overflow_error
from .dataset import create_dataset, report_global_row_index, validate_finite_centers
from .scaling import create_scaling

# Scaling rounds a value 3 times, by 2^-53 each. So the distance from x to c has an error of at most
# 6 * 2^-53 |c| plus a relative term, and the difference of two distances has twice that.
_GAP_PER_CENTER_NORM = 2.0**-49
_UNDERFLOW_GAP = 1e-150  # a distance whose square is still a normal float64
_RELATIVE_GAP = 2.0**-30  # exceeds the relative error of the core's float64 distances
_MIN_DISTANCE_PER_CENTER_NORM = 2.0**-10  # above which the scaling's relative error is below 1e-12
_MAX_DIRECT_SIZE = 2**15  # rows x centers x columns, up to which NumPy is faster than preparing a dataset
_MIN_BLOCK_ROWS = 256  # which amortize the conversion of the centers for each block


class ScaledPredictor:
    """Compares the rows of `matrix` with `centers`, with each column divided by `scale`."""

    def __init__(
        self, matrix: Matrix, centers: np.ndarray, scale: np.ndarray, spherical: bool, thread_count: int
    ) -> None:
        self._matrix, self._centers, self._scale = matrix, centers, scale
        self._spherical, self._thread_count = spherical, thread_count
        self._squared_distances = self._compute_small_batch()
        if self._squared_distances is None:
            validate_finite_centers(centers, "cluster_centers_")
            self._scaling = create_scaling(matrix, scale, centers, spherical)
            self._scaled_centers = self._scaling.transform(centers)
            self._center_norms = np.sqrt(np.einsum("ij,ij->i", self._scaled_centers, self._scaled_centers))
            if not np.isfinite(self._center_norms).all():
                raise ValueError("The squares of cluster_centers_ / scale_ overflow. Check both attributes.")

    def find_labels(self) -> np.ndarray:
        """Return the index of each row's nearest center. The lowest index wins a tie."""
        if self._squared_distances is not None:
            return self._squared_distances.argmin(axis=1).astype(np.int32)
        dataset = create_dataset(
            self._matrix, None, self._spherical, self._thread_count, scaling=self._scaling
        )
        if self._spherical:  # Normalization rounds the rows in any case.
            return dataset.find_nearest(self._scaled_centers)
        min_gap = _GAP_PER_CENTER_NORM * self._center_norms.max() + _UNDERFLOW_GAP
        labels = dataset.find_unambiguous_labels(self._scaled_centers, min_gap)
        for rows, distances in self._iterate_distance_blocks(np.flatnonzero(labels < 0)):
            is_candidate = distances <= distances.min(axis=1, keepdims=True) * (1 + _RELATIVE_GAP) + min_gap
            is_candidate &= np.count_nonzero(is_candidate, axis=1, keepdims=True) > 1
            row_indices, center_indices = np.nonzero(is_candidate)
            distances[row_indices] = np.inf
            distances[row_indices, center_indices] = self._compute_pairs(rows[row_indices], center_indices)
            labels[rows] = distances.argmin(axis=1)
        return labels

    def compute_inertia(self, labels: np.ndarray, weights: np.ndarray | None) -> float:
        """Return the weighted sum of squared distances from the rows to the centers that `labels` names."""
        if self._squared_distances is not None:
            squared_distances = self._squared_distances[np.arange(len(labels)), labels]
        else:
            dataset = create_dataset(
                self._matrix, weights, self._spherical, self._thread_count, scaling=self._scaling
            )
            inertia = dataset.compute_inertia(self._scaled_centers, labels)
            cluster_weights = np.bincount(labels, weights, len(self._centers))
            min_distances = _MIN_DISTANCE_PER_CENTER_NORM * self._center_norms
            if self._spherical or inertia >= np.einsum(
                "i,i,i", cluster_weights, min_distances, min_distances
            ):
                return inertia
            squared_distances = self._compute_pairs(np.arange(len(labels)), labels)
        # Unlike a matrix product, einsum neither starts BLAS threads nor warns of overflow.
        inertia = float(
            squared_distances.sum() if weights is None else np.einsum("i,i", squared_distances, weights)
        )
        if inertia == np.inf:
            raise create_overflow_error()
        return inertia

    def compute_distances(self, out: np.ndarray) -> None:
        """Write the distance from each row to each center to `out`."""
        if self._squared_distances is not None:
            _store_distances(np.sqrt(self._squared_distances), out)
            return
        for rows, distances in self._iterate_distance_blocks(np.arange(self._matrix.shape[0])):
            is_inaccurate = distances < _MIN_DISTANCE_PER_CENTER_NORM * self._center_norms
            if not self._spherical and is_inaccurate.any():
                row_indices, center_indices = np.nonzero(is_inaccurate)
                distances[is_inaccurate] = np.sqrt(self._compute_pairs(rows[row_indices], center_indices))
            _store_distances(distances, out[rows[0] : rows[-1] + 1])

    def _compute_small_batch(self) -> np.ndarray | None:
        """Return all squared distances by the definition, or None unless the batch is small and finite."""
        matrix, centers = self._matrix, self._centers
        if (
            self._spherical
            or isinstance(matrix, Csr)
            or len(matrix) > max(1, _MAX_DIRECT_SIZE // centers.size)
        ):
            return None
        squared_distances = _sum_scaled_squares(matrix[:, None], centers, self._scale)
        return squared_distances if squared_distances.max() < np.inf else None

    def _iterate_distance_blocks(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield blocks of the indices `rows`, each with the core's float64 distances to all centers."""
        center_count = len(self._centers)
        row_length = center_count + (0 if isinstance(self._matrix, Csr) else self._matrix.shape[1])
        with report_global_row_index(self._matrix, self._spherical, self._thread_count):
            for block in iterate_block_slices(len(rows), row_length, _MIN_BLOCK_ROWS):
                matrix = take_rows(self._matrix, rows[block], self._thread_count)
                distances = np.empty((matrix.shape[0], center_count))
                dataset = create_dataset(
                    matrix, None, self._spherical, self._thread_count, scaling=self._scaling
                )
                dataset.compute_distances(self._scaled_centers, distances)
                yield rows[block], distances

    def _compute_pairs(self, rows: np.ndarray, center_indices: np.ndarray) -> np.ndarray:
        """Return the squared distance from each of `rows` to its one center, by the definition."""
        squared_distances = np.empty(len(rows))
        for block in iterate_block_slices(len(rows), self._matrix.shape[1]):
            values = take_dense_rows(self._matrix, rows[block], self._thread_count)
            squared_distances[block] = _sum_scaled_squares(
                values, self._centers[center_indices[block]], self._scale
            )
        return squared_distances


@np.errstate(over="ignore", invalid="ignore")
def _sum_scaled_squares(rows: np.ndarray, centers: np.ndarray, scale: np.ndarray) -> np.ndarray:
    # C order makes NumPy add the columns in the same order for any layout and batch size.
    differences = np.subtract(rows, centers, dtype=np.float64, order="C")
    differences /= scale
    return np.square(differences, out=differences).sum(axis=-1)


def _store_distances(distances: np.ndarray, out: np.ndarray) -> None:
    if distances.max() > np.finfo(out.dtype).max:
        raise create_overflow_error()
    out[...] = distances
