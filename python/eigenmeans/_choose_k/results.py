"""The result of a sweep over K, which the criteria read, and the result of a criterion."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._data.matrix import Matrix
from .._kmeans.dataset import create_dataset
from .._kmeans.problem import KMeansConfig
from .._runtime.native import core


class SweepResult(NamedTuple):
    """The fits of a sweep. `ks` holds the requested K, 1, and the neighbors that their elbows need.

    With ``scale``, the centers and the sampled rows are in scaled units.
    """

    ks: np.ndarray
    requested: slice  # of `ks`
    distortions: np.ndarray
    centers: list[np.ndarray]
    effective_row_count: float
    sample_rows: Callable[[int, int], Matrix]  # (rng_seed, max_row_count) -> unweighted rows
    spherical: bool
    threads: int
    rng_seed: int

    def create_dataset(self, rows: Matrix) -> core.Dataset:
        """Return `rows` prepared for the core, in the metric of the sweep."""
        return create_dataset(rows, None, self.spherical, self.threads)


class CriterionResult(NamedTuple):
    """A criterion's score for each of `SweepResult.ks`."""

    scores: np.ndarray
    k: int | None = None  # if set, it overrides the highest score; 1 means that there are no clusters
    sample_size: int | None = None  # the row count of the sample, if the criterion drew one


def create_default_settings(k: int, spherical: bool, threads: int) -> KMeansConfig:
    """Return the settings of a criterion's own fits, which do not depend on the user's options."""
    return KMeansConfig(
        n_clusters=k,
        init="k-means++",
        restarts=1,
        max_iter=300,
        tol=1e-4,
        refinement=core.RefinementMode.BUDGETED,
        empty_cluster=core.EmptyClusterPolicy.RESEED,
        spherical=spherical,
        threads=threads,
    )
