"""Selects the centers below `reassignment_ratio` whose move to a row of the batch lowers the inertia."""

from collections.abc import Iterator

import numpy as np

from .._data.matrix import Matrix
from .._data.operations import iterate_block_slices, prepare_output_array
from .prediction import compute_distances


class ReassignmentTest:
    """Compares the inertia that removing a center adds with the inertia that a center at a new row removes.

    Both are per unit of weight. The gain is measured on the batch. The loss comes from the weight that the
    center has received in all batches, because a small cluster may have no row in this one. That
    weight counts as at least `min_weight`.
    """

    def __init__(
        self,
        centers: np.ndarray,
        cluster_weights: np.ndarray,
        min_weight: float,
        scale: np.ndarray | None,
        thread_count: int,
    ) -> None:
        self._cluster_weights, self._min_weight = cluster_weights, min_weight
        self._centers, self._scale, self._thread_count = centers, scale, thread_count

    @np.errstate(over="ignore", invalid="ignore")  # A loss that overflows keeps its center.
    def select_moves(
        self, marked: np.ndarray, targets: np.ndarray, batch: Matrix, row_fractions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return whether center ``marked[i]`` moves to ``targets[i]``, and the weight each center inherits.

        `row_fractions` are the weights of the rows of `batch`, with sum 1. Moves are decided in order, each
        given the earlier ones. So if one of two centers of a small cluster moves, the other is tested alone.
        """
        centers, cluster_weights = self._centers, self._cluster_weights
        total_weight = cluster_weights.sum()
        nearest_distances = np.minimum.reduce(
            [block.min(axis=1) for block in self._iterate_distance_blocks(batch, centers)]
        )
        # Distances are divided by `unit`, so that their squares neither overflow nor underflow.
        unit = np.float64(nearest_distances.max() or 1)
        row_inertias = np.square(nearest_distances / unit)
        # The distance to any center that stays is an upper bound, which usually makes the search unnecessary.
        heaviest = centers[cluster_weights.argmax(), None]
        upper_bounds = self._compute_distances(centers[marked], heaviest)[:, 0] / unit
        target_distances = (
            column for block in self._iterate_distance_blocks(batch, targets) for column in block.T
        )
        is_moved, inherited_weights = np.zeros(len(centers), bool), np.zeros(len(centers))
        for center, upper_bound, to_target in zip(marked, upper_bounds, target_distances, strict=True):
            # gain = sum of w (d(x, nearest)^2 - d(x, target)^2) over the rows that the target would take
            new_inertias = np.minimum(row_inertias, np.square(to_target / unit))
            gain = np.einsum("i,i", row_fractions, row_inertias - new_inertias)
            # loss = w d(center, nearest remaining center)^2, as the center is the mean of its rows
            weight = cluster_weights[center] + inherited_weights[center]
            fraction = max(weight, self._min_weight) / total_weight
            if fraction > 0 and fraction * upper_bound**2 > gain:
                to_centers = self._compute_distances(centers[center, None], centers)[0] / unit
                to_centers[is_moved] = to_centers[center] = np.inf
                neighbor = to_centers.argmin()
                if fraction * to_centers[neighbor] ** 2 > gain:
                    continue
                inherited_weights[neighbor] += weight
            is_moved[center], row_inertias = True, new_inertias
        return is_moved[marked], inherited_weights

    def _iterate_distance_blocks(self, matrix: Matrix, points: np.ndarray) -> Iterator[np.ndarray]:
        for block in iterate_block_slices(len(points), matrix.shape[0]):
            yield self._compute_distances(matrix, points[block])

    def _compute_distances(self, matrix: Matrix, points: np.ndarray) -> np.ndarray:
        out = prepare_output_array(None, matrix, len(points))
        compute_distances(matrix, points, False, self._thread_count, out, self._scale)
        return out
