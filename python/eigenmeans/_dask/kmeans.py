"""K-means on Dask input: initialization on a coreset, then exact Lloyd iterations over all rows."""

import copy
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._data.matrix import as_matrix
from .._kmeans.dataset import validate_row_count
from .._kmeans.prediction import compute_labels_and_inertia, find_labels
from .._kmeans.problem import (
    InMemoryKMeans,
    KMeansConfig,
    KMeansResult,
    ReportFunction,
    finalize_scaled_result,
)
from .._kmeans.scaling import ColumnScaling
from .._runtime.native import core
from .blocks import Block, Blocks
from .lloyd import LloydResult, compute_cluster_means, run_lloyd
from .map_rows import map_rows
from .moments import fit_block_scaling
from .sampling import draw_coreset


class DaskKMeans:
    """The counterpart of `InMemoryKMeans` for rows that stay on the Dask workers."""

    has_known_optimum = False

    def __init__(self, blocks: Blocks, settings: KMeansConfig) -> None:
        validate_row_count(blocks.shape[0], settings.n_clusters)
        self.blocks, self.settings = blocks, settings
        self.shape, self.weight = blocks.shape, blocks.total_weight
        self._coreset_problem: InMemoryKMeans | None = None
        blocks.persist_if_memory_allows()
        self.scaling: ColumnScaling | None = None
        self._scale: np.ndarray | None = None
        if settings.scale is not None:
            self.scaling = fit_block_scaling(blocks, settings.scale, settings.spherical)
            self._scale = self.scaling.scale

    def solve(
        self,
        k: int,
        seeds: Sequence[int],
        starts: Sequence[np.ndarray] = (),
        report: ReportFunction | None = None,
    ) -> KMeansResult:
        """As `InMemoryKMeans.solve`. Initialization, its restarts and refinement use only the coreset."""
        latch = _StopLatch(report)
        if (
            starts
            and self.settings.refinement == core.RefinementMode.NONE
            and all(len(start) == k for start in starts)
        ):
            run, restart_inertias = self._run_restarts(starts, latch)
        else:
            coreset_report = latch.report_coreset_progress if report else None
            coreset_result = self._get_coreset_problem(seeds[0]).solve(k, seeds, starts, coreset_report)
            run = self._run_lloyd(coreset_result.centers, latch)
            # The best restart has its exact inertia. The others add their excess on the coreset to it.
            excess = coreset_result.restart_inertias - coreset_result.restart_inertias.min()
            restart_inertias = run.inertias[-1] + excess
        labels, scale = self._create_labels(run.centers), self._scale
        result = KMeansResult(
            run.centers, labels, run.inertias, restart_inertias, run.nonempty_count, self.weight, scale
        )
        if scale is None:
            return result
        compute_means = partial(compute_cluster_means, self.blocks, scale)
        return finalize_scaled_result(result, self.settings, compute_means, self._assign_rows)

    def _create_labels(self, centers: np.ndarray) -> Any:
        predict = partial(_predict_labels, centers.copy(), self.settings.spherical, self._scale)
        return map_rows(predict, self.blocks.rows, np.empty(0, np.int32), self.blocks.is_dataframe)

    def _assign_rows(self, centers: np.ndarray) -> tuple[Any, float, np.ndarray]:
        """Return the lazy labels, the inertia and the cluster weights for `centers`."""
        assign_block = partial(_assign_block, centers, self.settings.spherical, self._scale)
        return self._create_labels(centers), *self.blocks.reduce(assign_block, _merge_assignments)

    def _get_coreset_problem(self, seed: int) -> InMemoryKMeans:
        if self._coreset_problem is None:
            settings = self.settings._replace(scale=self._scale)
            coreset = draw_coreset(self.blocks, settings.n_clusters, settings.spherical, seed, self.scaling)
            self._coreset_problem = InMemoryKMeans(*coreset, settings)
        return self._coreset_problem

    def _run_lloyd(self, initial_centers: np.ndarray, latch: _StopLatch) -> LloydResult:
        def should_stop(step: int, inertia: float, centers: np.ndarray) -> bool:
            return latch("lloyd", step, self.settings.max_iter, inertia / self.weight, centers)

        return run_lloyd(self.blocks, self.settings, initial_centers, should_stop, self.scaling)

    def _run_restarts(
        self, starts: Sequence[np.ndarray], latch: _StopLatch
    ) -> tuple[LloydResult, np.ndarray]:
        """Run Lloyd from each of `starts`. Return the best run and the final inertia of every run."""
        best, inertias = None, []
        for initial_centers in starts:
            run = self._run_lloyd(initial_centers, latch)
            inertias.append(run.inertias[-1])
            if best is None or inertias[-1] < best.inertias[-1]:
                best = run
            progress = (len(inertias), len(starts), best.inertias[-1] / self.weight, best.centers)
            if len(starts) > 1 and latch("restarts", *progress):
                break
        assert best is not None
        return best, np.array(inertias)


class _StopLatch:
    """Forwards progress to `report` until it returns True, and then returns True without calling it."""

    def __init__(self, report: ReportFunction | None) -> None:
        self._report, self._is_stopped = report, False

    def __call__(self, stage: str, step: int, total: int | None, distortion: Any, centers: Any) -> bool:
        if self._report is not None and not self._is_stopped:
            self._is_stopped = self._report(stage, step, total, distortion, copy.copy(centers))
        return self._is_stopped

    def report_coreset_progress(self, stage: str, *state: Any) -> bool:
        return self("sample" if stage == "lloyd" else stage, *state)


def compute_inertia(
    X: Any, sample_weight: Any, centers: np.ndarray, spherical: bool, scale: np.ndarray | None
) -> float:
    """Return the weighted sum of squared distances from the rows to their nearest centers."""
    return Blocks(X, sample_weight).reduce(
        partial(_compute_block_inertia, centers, spherical, scale), math.fsum
    )


def _predict_labels(centers: np.ndarray, spherical: bool, scale: np.ndarray | None, chunk: Any) -> np.ndarray:
    return find_labels(as_matrix(chunk), centers, spherical, 1, scale)


def _compute_block_inertia(
    centers: np.ndarray, spherical: bool, scale: np.ndarray | None, block: Block
) -> float:
    return compute_labels_and_inertia(block.matrix, block.weights, centers, spherical, 1, scale)[1]


def _assign_block(
    centers: np.ndarray, spherical: bool, scale: np.ndarray | None, block: Block
) -> tuple[float, np.ndarray]:
    """Return the inertia and the cluster weights of `block`."""
    labels, inertia = compute_labels_and_inertia(block.matrix, block.weights, centers, spherical, 1, scale)
    return inertia, np.bincount(labels, block.weights, len(centers))


def _merge_assignments(parts: list[tuple[float, np.ndarray]]) -> tuple[float, np.ndarray]:
    inertias, cluster_weights = zip(*parts, strict=True)
    return math.fsum(inertias), np.sum(cluster_weights, axis=0)
