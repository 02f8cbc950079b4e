"""Mini-batch K-means: batch sampling, center updates, and the final Lloyd iteration over all rows."""

from typing import Any

import numpy as np

from .._data.matrix import Matrix
from .._data.operations import take_dense_rows, take_rows
from .._runtime.native import core
from .dataset import create_dataset
from .prediction import find_labels
from .problem import KMeansConfig, KMeansResult, relabel_scaled_result
from .reassignment import ReassignmentTest
from .scaling import ColumnScaling

_MAX_BOUND_BYTES = 2**28  # in the final iteration, as the rows may be a file larger than the memory
_MIN_EXPECTED_ROWS = 10  # per cluster. With fewer, a cluster may have received no row by chance.
_GAIN_SAMPLE_ROWS = 2048  # of a larger batch, on which the gain of a reassignment is measured
_MAX_BACKOFF_STEPS = 32  # between reassignment checks, which bounds the delay after a stream changes


class BatchSampler:
    """Samples batches from the weighted rows of a matrix."""

    def __init__(self, matrix: Matrix, weights: np.ndarray | None, thread_count: int) -> None:
        self.matrix, self.weights, self.thread_count = matrix, weights, thread_count
        self._cumulative_weights = None if weights is None else np.cumsum(weights)
        self.total_weight = float(
            matrix.shape[0] if self._cumulative_weights is None else self._cumulative_weights[-1]
        )

    def draw_rows(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Return row indices, drawn with replacement in proportion to the weights."""
        if self._cumulative_weights is None:
            return rng.integers(self.matrix.shape[0], size=size)
        return self._cumulative_weights.searchsorted(np.sort(1 - rng.random(size)) * self.total_weight)

    def compute_mean_variance(self, scaling: ColumnScaling | None) -> float:
        """Return the mean of the columns' weighted variances, in scaled units if `scaling` is given."""
        dataset = create_dataset(self.matrix, self.weights, False, self.thread_count, scaling=scaling)
        labels = np.zeros(self.matrix.shape[0], np.int32)
        mean = dataset.summarize_clusters(dataset.read_rows(np.zeros(1, np.intp)), labels).means
        return dataset.compute_inertia(mean, labels) / self.total_weight / self.matrix.shape[1]


class MiniBatchState:
    """The centers, each the running mean of the rows assigned to it, and the state of their updates.

    `cluster_weights` is the total weight that each center has received. It and `centers` change in place.
    """

    def __init__(
        self,
        centers: np.ndarray,
        cluster_weights: np.ndarray,
        step_count: int,
        rows_since_check: int,
        seed: int,
        reassignment_ratio: float,
        scale: np.ndarray | None,
    ) -> None:
        self.centers, self.cluster_weights, self.step_count = centers, cluster_weights, step_count
        self.rows_since_check, self.seed, self.reassignment_ratio = rows_since_check, seed, reassignment_ratio
        self.scale = scale
        self._training_rows: BatchSampler | None = None
        self._centers_are_rows = self._has_estimated_weights = False

    def set_training_rows(self, sampler: BatchSampler, centers_are_rows: bool) -> None:
        """Declare that all batches come from `sampler`, and whether the initial centers are rows of it."""
        self._training_rows, self._centers_are_rows = sampler, centers_are_rows

    def update(
        self, batch: Matrix, weights: np.ndarray | None, labels: np.ndarray, thread_count: int
    ) -> None:
        """Update the centers from `batch`, whose nearest centers are `labels`."""
        core.update_minibatch_centers(
            batch, weights, labels, self.centers, self.cluster_weights, thread_count
        )
        self.step_count += 1
        row_count = len(labels) if weights is None else int(np.count_nonzero(weights))
        self.rows_since_check += row_count
        if self.reassignment_ratio > 0 and self.rows_since_check >= _MIN_EXPECTED_ROWS * len(self.centers):
            self.rows_since_check = 0
            if row_count > 1 and self.cluster_weights.min() < self._compute_weight_threshold():
                self._reassign_centers(BatchSampler(batch, weights, thread_count), row_count)

    def _compute_weight_threshold(self) -> float:
        return min(self.reassignment_ratio, 1) * self.cluster_weights.max()

    def _reassign_centers(self, batch: BatchSampler, row_count: int) -> None:
        """Move each center below the weight threshold to a random row, unless that raises the inertia."""
        if (
            self._training_rows is not None
            and not self._has_estimated_weights
            and not self.cluster_weights.all()
        ):
            np.copyto(
                self.cluster_weights,
                self._estimate_weights(self._training_rows),
                where=self.cluster_weights == 0,
            )
            self._has_estimated_weights = True
        is_marked = self.cluster_weights < self._compute_weight_threshold()
        marked = np.argsort(self.cluster_weights)[: min(np.count_nonzero(is_marked), row_count // 2)]
        if len(marked) == 0:
            return
        min_weight = 0.0
        if (
            self._training_rows is None
            and self.step_count * row_count * self.reassignment_ratio < _MIN_EXPECTED_ROWS
        ):
            # The stream is too short to show that a center without rows is unused, so it counts as one row.
            min_weight = batch.total_weight / row_count

        seed, matrix, weights = self.seed ^ self.step_count, batch.matrix, batch.weights
        sample_size = max(_GAIN_SAMPLE_ROWS, 2 * len(marked))
        if row_count > sample_size:
            matrix, weights = (
                take_rows(matrix, batch.draw_rows(sample_size, np.random.default_rng(seed))),
                None,
            )
        n_rows = matrix.shape[0]
        targets = take_dense_rows(
            matrix, core.sample_row_indices(n_rows, len(marked), weights=weights, rng_seed=seed)
        )
        row_fractions = np.full(n_rows, 1 / n_rows) if weights is None else weights / batch.total_weight
        reassignment = ReassignmentTest(
            self.centers, self.cluster_weights, min_weight, self.scale, batch.thread_count
        )
        is_moved, inherited_weights = reassignment.select_moves(marked, targets, matrix, row_fractions)

        # A marked center that is not moved now represents the rows of its neighbors that were.
        self.cluster_weights[is_marked] += inherited_weights[is_marked]
        self.centers[marked[is_moved]] = targets[is_moved]
        # With less than the lowest unmarked weight, a moved center would be marked again at once.
        self.cluster_weights[marked[is_moved]] = self.cluster_weights[~is_marked].min()
        if not is_moved.all():  # A center that stays is marked at every check, so the checks back off.
            self.rows_since_check = -row_count * min(self.step_count, _MAX_BACKOFF_STEPS)

    def _estimate_weights(self, sampler: BatchSampler) -> np.ndarray | float:
        """Return the weight in batch rows of clusters that no batch has sampled, which may just be small."""
        if self._centers_are_rows:
            return 1.0
        labels = find_labels(sampler.matrix, self.centers, False, sampler.thread_count, self.scale)
        return (
            np.bincount(labels, sampler.weights, len(self.centers))
            / sampler.total_weight
            * self.cluster_weights.sum()
        )

    def get_attributes(self) -> dict[str, Any]:
        """Return the estimator attributes from which `partial_fit` can resume."""
        return {
            "cluster_centers_": self.centers,
            "n_steps_": self.step_count,
            "_cluster_weights": self.cluster_weights,
            "_rows_since_check": self.rows_since_check,
            "_seed": self.seed,
            **({} if self.scale is None else {"scale_": self.scale}),
        }


def run_final_iteration(
    sampler: BatchSampler, initial_centers: np.ndarray, scaling: ColumnScaling | None
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the centers, labels and inertia after one Lloyd iteration. An empty cluster keeps its center."""
    matrix, weights, thread_count, k = (
        sampler.matrix,
        sampler.weights,
        sampler.thread_count,
        len(initial_centers),
    )
    dataset = create_dataset(matrix, weights, False, thread_count, initial_centers, _MAX_BOUND_BYTES, scaling)
    scaled_centers = [initial_centers if scaling is None else scaling.transform(initial_centers)]
    settings = KMeansConfig(
        n_clusters=k,
        init=initial_centers,
        restarts=1,
        max_iter=1,
        tol=0,
        refinement=core.RefinementMode.NONE,
        empty_cluster=core.EmptyClusterPolicy.KEEP,
        spherical=False,
        threads=thread_count,
    )
    options = core.FitOptions(
        cluster_count=k,
        rng_seeds=[0],
        use_random_init=False,
        lloyd=settings.create_lloyd_options(),
        refinement=settings.refinement,
    )
    result = KMeansResult.from_core(
        dataset.fit(options, initial_centers=scaled_centers), sampler.total_weight
    )
    if scaling is not None:
        result = result._replace(
            centers=scaling.inverse_transform(result.centers, initial_centers.dtype), scale=scaling.scale
        )
        result = relabel_scaled_result(result, matrix, weights, settings)
    return result.centers, result.labels, float(result.inertias[-1])
