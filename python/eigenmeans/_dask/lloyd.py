"""Lloyd's algorithm over all blocks. The core runs the iteration, and calls back here for each pass."""

import functools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._data.matrix import Matrix, get_working_dtype
from .._data.operations import get_stored_values, stack_rows, take_rows
from .._data.rescaling import MIN_SAFE_MAGNITUDE, compute_underflow_scale
from .._kmeans.dataset import BYTES_PER_CENTER_ENTRY, create_dataset
from .._kmeans.prediction import find_labels
from .._kmeans.problem import KMeansConfig
from .._kmeans.scaling import ColumnScaling
from .._runtime.native import core
from .blocks import Block, Blocks


class ClusterStatistics(NamedTuple):
    """Per-cluster statistics of a set of rows."""

    weights: np.ndarray
    means: np.ndarray
    inertias: np.ndarray  # about the centers of the assignment
    row_counts: np.ndarray  # of the rows with positive weight


class LloydResult(NamedTuple):
    centers: np.ndarray
    inertias: np.ndarray  # after each iteration
    nonempty_count: int  # the number of clusters that have rows


def run_lloyd(
    blocks: Blocks,
    settings: KMeansConfig,
    initial_centers: np.ndarray,
    should_stop: Callable[[int, float, np.ndarray], bool],
    scaling: ColumnScaling | None,
) -> LloydResult:
    """Iterate from `initial_centers`. `should_stop` receives each iteration's number, inertia and centers.

    All centers are in original units. With `scaling`, the iteration and the inertia are in scaled units.
    """
    if scaling is not None:
        return _run_scaled_lloyd(blocks, settings, initial_centers, should_stop, scaling)
    may_underflow = not settings.spherical and np.abs(initial_centers, dtype=float).max() < MIN_SAFE_MAGNITUDE
    factor = compute_underflow_scale(initial_centers, blocks.compute_extremes()) if may_underflow else 1.0
    rows = _RemoteRows(blocks, settings.spherical, factor, None)
    try:
        result = core.run_remote_lloyd(
            rows,
            initial_centers * factor,
            is_float32=blocks.dtype == np.float32,
            spherical=settings.spherical,
            options=settings.create_lloyd_options(),
            should_stop=lambda step, inertia, centers: should_stop(
                step, inertia / factor / factor, centers / factor
            ),
        )
    except _DtypeChangedError:
        return run_lloyd(blocks, settings, initial_centers, should_stop, None)
    return LloydResult(
        result.centers / factor, result.inertia_history / factor / factor, result.nonempty_cluster_count
    )


def _run_scaled_lloyd(
    blocks: Blocks,
    settings: KMeansConfig,
    initial_centers: np.ndarray,
    should_stop: Callable[[int, float, np.ndarray], bool],
    scaling: ColumnScaling,
) -> LloydResult:
    convert_centers = partial(scaling.inverse_transform, dtype=blocks.dtype)
    result = core.run_remote_lloyd(
        _RemoteRows(blocks, settings.spherical, 1, scaling),
        scaling.transform(initial_centers),
        is_float32=False,  # Scaled rows are float64 for any input dtype.
        spherical=settings.spherical,
        options=settings.create_lloyd_options(),
        should_stop=lambda step, inertia, centers: should_stop(step, inertia, convert_centers(centers)),
    )
    return LloydResult(convert_centers(result.centers), result.inertia_history, result.nonempty_cluster_count)


def compute_cluster_means(blocks: Blocks, scale: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return the mean, in original units, of the rows that are nearest to each center in scaled units."""
    summarize = partial(_compute_unscaled_statistics, centers, scale)
    return blocks.reduce(summarize, _merge_statistics, summary_size=centers.size).means


class _DtypeChangedError(Exception):
    """The first pass found another working dtype than the collection declares, so the run must restart."""


class _RemoteRows:
    """Implements `core.RemoteRows` for the blocks, after multiplication by `factor` or after `scaling`."""

    def __init__(self, blocks: Blocks, spherical: bool, factor: float, scaling: ColumnScaling | None) -> None:
        self._blocks, self._is_spherical, self._factor = blocks, spherical, factor
        self._scaling = scaling
        self._statistics: ClusterStatistics | None = None

    def assign_and_summarize(self, centers: np.ndarray) -> ClusterStatistics:
        self._centers, previous = centers, self._statistics
        summarize = partial(
            _compute_block_statistics, centers, self._is_spherical, self._scaling, self._blocks.is_persisted
        )
        expected_dtype = self._blocks.dtype
        statistics = self._blocks.reduce(
            summarize, _merge_statistics, summary_size=centers.size, factor=self._factor
        )
        if self._blocks.dtype != expected_dtype:
            raise _DtypeChangedError
        # The same rows, summed about other centers or in another order, give means that differ in the last
        # bits, and a run with tol=0 would never converge.
        if previous is not None and _have_same_members(previous, statistics):
            statistics = statistics._replace(means=previous.means)
        self._statistics = statistics
        return statistics

    def find_reseed_rows(self, updated_centers: np.ndarray, requested_count: int) -> np.ndarray:
        search = _FarthestRowSearch(
            self._centers, updated_centers, requested_count, self._is_spherical, self._scaling
        )
        rows, labels = self._blocks.reduce(search.search_block, search.merge, factor=self._factor)
        return (
            create_dataset(rows, None, self._is_spherical, 1).read_rows(np.arange(len(labels)))
            if len(labels)
            else updated_centers[:0]
        )


def _compute_block_statistics(
    centers: np.ndarray, spherical: bool, scaling: ColumnScaling | None, is_persisted: bool, block: Block
) -> ClusterStatistics:
    # The distance bounds may use this many bytes, and the cached centers as many again.
    memory_limit = get_stored_values(block.matrix).nbytes // 2 + 16 * block.matrix.shape[0]
    # The dataset leaves the cache while in use, so that two runs of the same task cannot share it.
    dataset = block.cache.pop("dataset", None) or create_dataset(
        block.matrix, block.weights, spherical, 1, centers, memory_limit, scaling
    )
    has_center_dtype = scaling is not None or get_working_dtype(block.matrix) == centers.dtype
    supports_bounds = has_center_dtype and not dataset.may_underflow
    caches_bounds = is_persisted and supports_bounds and BYTES_PER_CENTER_ENTRY * centers.size <= memory_limit
    labels = dataset.assign_with_cached_bounds(centers) if caches_bounds else dataset.find_nearest(centers)
    statistics = _summarize_clusters(dataset, centers, labels, block.weights)
    if caches_bounds:
        block.cache["dataset"] = dataset
    return statistics


def _compute_unscaled_statistics(centers: np.ndarray, scale: np.ndarray, block: Block) -> ClusterStatistics:
    labels = find_labels(block.matrix, centers, False, 1, scale)
    dataset = create_dataset(block.matrix, block.weights, False, 1, centers)
    return _summarize_clusters(dataset, centers, labels, block.weights)


def _summarize_clusters(
    dataset: core.Dataset, centers: np.ndarray, labels: np.ndarray, row_weights: np.ndarray | None
) -> ClusterStatistics:
    summary = dataset.summarize_clusters(centers, labels)
    row_counts = (
        summary.weights
        if row_weights is None
        else np.bincount(labels[row_weights > 0], minlength=len(centers))
    )
    return ClusterStatistics(summary.weights, summary.means, summary.inertias, row_counts)


def _have_same_members(previous: ClusterStatistics, current: ClusterStatistics) -> bool:
    """Return whether the clusters have equal row counts, and means that differ only by rounding."""
    if not np.array_equal(previous.row_counts, current.row_counts):
        return False
    # A mean is its center plus a mean deviation. The sum is rounded to a few units in its last place, and the
    # deviation to a multiple of epsilon times the cluster's radius: 1024 covers sums of millions of rows.
    is_nonempty = current.weights > 0
    means: np.ndarray = current.means[is_nonempty]
    squared_radii: np.ndarray = current.inertias[is_nonempty] / current.weights[is_nonempty]
    radii: np.ndarray = np.sqrt(squared_radii)
    tolerances = np.finfo(np.float64).eps * (4 * np.abs(means) + 1024 * radii[:, None])
    mean_shifts: np.ndarray = means - previous.means[is_nonempty]
    is_within_tolerance: np.ndarray = np.abs(mean_shifts) <= tolerances
    return bool(is_within_tolerance.all())


def _merge_statistics(parts: list[ClusterStatistics]) -> ClusterStatistics:
    def merge_pair(a: ClusterStatistics, b: ClusterStatistics) -> ClusterStatistics:
        weights = a.weights + b.weights
        fraction = (b.weights / np.where(weights > 0, weights, 1))[:, None]
        # Interpolating from the mean with more weight limits rounding, and ignores a mean of zero rows.
        difference = b.means - a.means
        means = np.where(
            fraction > 0.5, b.means - (1 - fraction) * difference, a.means + fraction * difference
        )
        return ClusterStatistics(weights, means, a.inertias + b.inertias, a.row_counts + b.row_counts)

    with np.errstate(over="ignore"):
        return functools.reduce(merge_pair, parts)


class _FarthestRowSearch(NamedTuple):
    """Finds the rows that are farthest from the updated centers of their clusters, to reseed empty ones."""

    centers: np.ndarray
    updated_centers: np.ndarray
    requested_count: int
    spherical: bool
    scaling: ColumnScaling | None  # The centers and the returned rows are in its units.

    def search_block(self, block: Block) -> tuple[Matrix, np.ndarray]:
        matrix = block.matrix if self.scaling is None else self.scaling.transform(block.matrix)
        return self._select_farthest(
            matrix, block.weights, find_labels(matrix, self.centers, self.spherical, 1)
        )

    def merge(self, parts: list[tuple[Matrix, np.ndarray]]) -> tuple[Matrix, np.ndarray]:
        matrices, labels = zip(*parts, strict=True)
        return self._select_farthest(stack_rows(matrices), None, np.concatenate(labels))

    def _select_farthest(
        self, rows: Matrix, weights: np.ndarray | None, labels: np.ndarray
    ) -> tuple[Matrix, np.ndarray]:
        if len(labels) == 0:
            return rows, labels
        dataset = create_dataset(rows, weights, self.spherical, 1, self.updated_centers)
        farthest = dataset.find_farthest_rows(self.updated_centers, labels, self.requested_count)
        return take_rows(rows, farthest), labels[farthest]
