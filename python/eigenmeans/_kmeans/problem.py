"""One K-means problem: its validated parameters, its dataset, and the fits that run on it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from .._data.matrix import Csr, Matrix, get_working_dtype
from .._data.rescaling import compute_underflow_scale
from .._runtime.native import core
from .column_compaction import ColumnCompaction, plan_compaction
from .dataset import create_dataset, create_fit_dataset, reject_non_finite
from .prediction import compute_labels_and_inertia
from .scaling import ColumnScaling, fit_scaling

_SCALING_ERROR = 2.0**-44  # relative, of a mean that was computed in scaled units and converted back

type ReportFunction = Callable[..., bool]  # takes the fields of `Progress`, and returns whether to stop


class KMeansConfig(NamedTuple):
    n_clusters: int
    init: Any
    restarts: int
    max_iter: int
    tol: float
    refinement: core.RefinementMode
    empty_cluster: core.EmptyClusterPolicy
    spherical: bool
    threads: int
    scale: str | np.ndarray | None = None  # "std", "range", or each column's divisor if it is already known

    def create_lloyd_options(self) -> core.LloydOptions:
        return core.LloydOptions(self.max_iter, self.tol, self.empty_cluster)


class KMeansResult(NamedTuple):
    centers: np.ndarray
    labels: np.ndarray
    inertias: np.ndarray  # the inertia after each iteration
    restart_inertias: np.ndarray
    nonempty_count: int  # the number of clusters with positive weight
    weight: float  # the total weight of the rows
    scale: np.ndarray | None = None  # each column's divisor. Only `centers` is in original units.

    @classmethod
    def from_core(cls, result: core.FitResult, total_weight: float) -> Self:
        return cls(
            result.centers,
            result.labels,
            result.inertia_history,
            result.restart_inertias,
            result.nonempty_cluster_count,
            total_weight,
        )


class KMeansBackend(Protocol):
    """The interface that `InMemoryKMeans` shares with its counterpart for Dask input."""

    shape: tuple[int, int]
    settings: KMeansConfig

    @property
    def has_known_optimum(self) -> bool: ...

    def solve(
        self,
        k: int,
        seeds: Sequence[int],
        starts: Sequence[np.ndarray] = (),
        report: ReportFunction | None = None,
    ) -> KMeansResult: ...


class InMemoryKMeans:
    """Rows that are prepared once, for any number of fits with up to ``settings.n_clusters`` clusters.

    `matrix` and all centers that are passed or returned are in original units. `scaling` converts them to the
    units of the inertia, and is None without ``settings.scale``.
    """

    def __init__(self, matrix: Matrix, weights: np.ndarray | None, settings: KMeansConfig) -> None:
        self.matrix, self.weights, self.settings = matrix, weights, settings
        self.shape = matrix.shape
        self.weight = float(matrix.shape[0] if weights is None else weights.sum())
        self.scaling: ColumnScaling | None = None
        scaling_on_read = None
        if settings.scale is not None:
            self.scaling = fit_scaling(matrix, weights, settings.scale, settings.spherical, settings.threads)
            if isinstance(matrix, Csr):
                matrix = self.scaling.transform(matrix)
            else:
                scaling_on_read = self.scaling
        self.data = create_fit_dataset(
            matrix, weights, settings.spherical, settings.threads, settings.n_clusters, scaling_on_read
        )
        self._compaction = plan_compaction(matrix, settings.n_clusters)
        self._compact_problem: InMemoryKMeans | None = None

    @property
    def has_known_optimum(self) -> bool:
        return (
            self.matrix.shape[1] == 1
            and self.settings.refinement != core.RefinementMode.NONE
            and not self.settings.spherical
        )

    def solve(
        self,
        k: int,
        seeds: Sequence[int],
        starts: Sequence[np.ndarray] = (),
        report: ReportFunction | None = None,
    ) -> KMeansResult:
        """Run one restart for each random seed, from the initial centers `starts` if given. Refine the best.

        Initial centers are brought to the count `k` by splitting clusters with high inertia, or by merging
        close ones.
        """
        scaling, dtype = self.scaling, get_working_dtype(self.matrix)
        if scaling is None:
            return self._run_fit(k, seeds, starts, report)
        starts = [scaling.transform(start) for start in starts]
        report = _convert_reported_centers(report, lambda centers: scaling.inverse_transform(centers, dtype))
        result = self._run_fit(k, seeds, starts, report)
        result = result._replace(
            centers=scaling.inverse_transform(result.centers, dtype), scale=scaling.scale
        )
        return relabel_scaled_result(result, self.matrix, self.weights, self.settings)

    def _run_fit(
        self, k: int, seeds: Sequence[int], starts: Sequence[np.ndarray], report: ReportFunction | None
    ) -> KMeansResult:
        """As `solve`, but with centers in the units of `data`."""
        if self._compaction is not None and self._compaction.preserves(starts):
            return self._solve_compacted(self._compaction, k, seeds, starts, report)
        settings, refinement = self.settings, self.settings.refinement
        if not starts and self.has_known_optimum:
            seeds, starts, refinement = (
                seeds[:1],
                [self._compute_optimal_1d_centers(k)],
                core.RefinementMode.NONE,
            )

        def report_distortion(
            stage: str, step: int, total: int, inertia: Any = None, centers: Any = None
        ) -> bool:
            assert report is not None
            return report(stage, step, total or None, inertia and inertia / self.weight, centers)

        use_random_init = isinstance(settings.init, str) and settings.init == "random"
        # Keyword arguments would add measurably to the time of a small fit.
        options = core.FitOptions(k, seeds, use_random_init, settings.create_lloyd_options(), refinement)
        result = self.data.fit(options, starts, report and report_distortion)
        return KMeansResult.from_core(result, self.weight)

    def _solve_compacted(
        self,
        compaction: ColumnCompaction,
        k: int,
        seeds: Sequence[int],
        starts: Sequence[np.ndarray],
        report: ReportFunction | None,
    ) -> KMeansResult:
        if self._compact_problem is None:
            # The tolerance is a fraction of the mean variance of all columns.
            tol = self.settings.tol * len(compaction.columns) / compaction.column_count
            settings = self.settings._replace(tol=tol, scale=None)
            self._compact_problem = InMemoryKMeans(compaction.matrix, self.weights, settings)
        report = _convert_reported_centers(report, compaction.expand)
        result = self._compact_problem.solve(
            k, seeds, [compaction.compact(start) for start in starts], report
        )
        return result._replace(centers=compaction.expand(result.centers))

    def _compute_optimal_1d_centers(self, k: int) -> np.ndarray:
        if isinstance(self.matrix, Csr):
            column = self.data.read_rows(np.arange(self.matrix.shape[0]))[:, 0]
        else:
            column = (self.matrix if self.scaling is None else self.scaling.transform(self.matrix))[:, 0]
        if self.weights is None:
            values, weights = np.sort(column, kind="stable" if column.itemsize == 1 else None), None
        else:
            order = np.argsort(column)
            values, weights = column[order], self.weights[order]
        extremes = values[[0, -1]].astype(np.float64)
        if not np.isfinite(extremes).all():
            reject_non_finite(self.data)
        factor = compute_underflow_scale(extremes)
        if factor != 1:
            values = values * factor
        means = core.compute_optimal_1d_centers(values, weights=weights, cluster_count=k) / factor
        return np.concatenate([means, np.full(k - len(means), means[-1])])[:, None]


def relabel_scaled_result(
    result: KMeansResult, matrix: Matrix, weights: np.ndarray | None, settings: KMeansConfig
) -> KMeansResult:
    """Return `result` with the labels and inertia of its centers as rounded to original units."""

    def compute_means(centers: np.ndarray) -> np.ndarray:
        dataset = create_dataset(matrix, weights, False, settings.threads, centers)
        return dataset.summarize_clusters(centers, result.labels).means

    def assign_rows(centers: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        labels, inertia = compute_labels_and_inertia(
            matrix, weights, centers, settings.spherical, settings.threads, result.scale
        )
        return labels, inertia, np.bincount(labels, weights, len(centers))

    return finalize_scaled_result(result, settings, compute_means, assign_rows)


def finalize_scaled_result(
    result: KMeansResult,
    settings: KMeansConfig,
    compute_means: Callable[[np.ndarray], np.ndarray],
    assign_rows: Callable[[np.ndarray], tuple[Any, float, np.ndarray]],
) -> KMeansResult:
    """As `relabel_scaled_result`, for rows that are read by two functions of the centers.

    `compute_means` returns the cluster means in original units. `assign_rows` returns the labels, the inertia
    and the cluster weights.
    """
    centers = result.centers
    if not settings.spherical and centers.dtype == np.float64:
        # Undo the rounding where a center is its cluster's mean, so that identical rows have inertia 0.
        means = compute_means(centers)
        centers = np.where(np.abs(centers - means) <= _SCALING_ERROR * np.abs(centers), means, centers)
    labels, inertia, cluster_weights = assign_rows(centers)
    is_nonempty = cluster_weights > 0
    if settings.empty_cluster == core.EmptyClusterPolicy.DROP and not is_nonempty.all():
        centers = centers[is_nonempty]
        labels, inertia, _ = assign_rows(centers)
    # The earlier iterations and the other restarts can be below `inertia` only because they were not rounded.
    inertias, restart_inertias = (
        np.maximum(result.inertias, inertia),
        np.maximum(result.restart_inertias, inertia),
    )
    inertias[-1] = restart_inertias[result.restart_inertias.argmin()] = inertia
    return result._replace(
        centers=centers,
        labels=labels,
        inertias=inertias,
        restart_inertias=restart_inertias,
        nonempty_count=int(is_nonempty.sum()),
    )


def _convert_reported_centers(
    report: ReportFunction | None, convert: Callable[[np.ndarray], np.ndarray]
) -> ReportFunction | None:
    """Return a function that calls `report` with ``convert(centers)``."""
    if report is None:
        return None

    def report_converted(stage: str, step: int, total: Any, distortion: Any, centers: Any) -> bool:
        return report(stage, step, total, distortion, None if centers is None else convert(centers))

    return report_converted
