"""Prepares the rows, in memory or on Dask, and the range of K for a sweep."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._data.matrix import Matrix, as_matrix, as_weights
from .._data.operations import are_integers, take_rows
from .._data.sampling import draw_stratified_positions, find_weighted_indices
from .._data.validation import is_dask
from .._estimators.base_kmeans import convert_rows_for_init
from .._kmeans.initialization import get_user_centers_per_seed
from .._kmeans.problem import InMemoryKMeans, KMeansBackend, KMeansConfig, KMeansResult
from .._kmeans.scaling import ColumnScaling
from .._parameters import create_parameter_error, validate_integer
from .._runtime.native import core
from .elbow import LOOKAHEAD_STEPS
from .results import SweepResult
lazy from .._dask import sampling
lazy from .._dask.blocks import Blocks
lazy from .._dask.kmeans import DaskKMeans

_DEFAULT_LARGEST_K = 20
_MAX_STORED_LABELS = 2**26  # in all models together, which is 256 MiB


@dataclass
class SweepInput:
    """The problem to solve for each K, and access to its rows."""

    ks: list[int]  # to fit
    requested: slice  # of `ks`
    problem: KMeansBackend
    starts: Callable[[int], list[np.ndarray]]  # from a function passed as `init`
    effective_row_count: float
    sample_rows: Callable[[int, int], Matrix]  # (rng_seed, max_row_count) -> unweighted rows
    keep_labels: bool

    def summarize_fits(self, fits: list[KMeansResult], rng_seed: int) -> SweepResult:
        """Return the data that the criteria read, from the `fits` of a sweep."""
        distortions = np.array([fit.inertias[-1] / fit.weight for fit in fits])
        if distortions[0] == 0 and fits[-1].nonempty_count > 1:
            raise ValueError(
                "The values of X are so small that their squares underflow. Multiply X by a constant."
            )
        settings = self.problem.settings
        if settings.spherical:  # A normalized center differs from equal rows by its rounding.
            distortions[distortions < (4 * np.finfo(fits[0].centers.dtype).eps) ** 2] = 0
        scale = fits[0].scale

        def convert_units(values: Any) -> Any:
            return values if scale is None else ColumnScaling(np.zeros(len(scale)), scale).transform(values)

        return SweepResult(
            np.array(self.ks[: len(fits)]),
            self.requested,
            distortions,
            [convert_units(fit.centers) for fit in fits],
            self.effective_row_count,
            lambda *arguments: convert_units(self.sample_rows(*arguments)),
            settings.spherical,
            settings.threads,
            rng_seed,
        )


def prepare_sweep_input(
    X: Any, sample_weight: Any, ks: Any, settings: KMeansConfig, restart_seeds: list[int]
) -> SweepInput:
    return (_prepare_dask_input if is_dask(X) else _prepare_in_memory_input)(
        X, sample_weight, ks, settings, restart_seeds
    )


def _prepare_in_memory_input(
    X: Any, sample_weight: Any, ks: Any, settings: KMeansConfig, restart_seeds: list[int]
) -> SweepInput:
    matrix = as_matrix(X)
    n_rows, n_columns = matrix.shape
    weights = as_weights(sample_weight, n_rows)
    ks, requested = _extend_ks(ks, n_rows if weights is None else int(np.count_nonzero(weights)))
    rows = convert_rows_for_init(X, matrix) if callable(settings.init) else None
    return SweepInput(
        ks,
        requested,
        InMemoryKMeans(matrix, weights, settings._replace(n_clusters=ks[-1])),
        partial(get_user_centers_per_seed, settings.init, rows, n_columns, restart_seeds),
        compute_effective_sample_size(n_rows, weights),
        partial(sample_rows, matrix, weights),
        n_rows * len(ks) <= _MAX_STORED_LABELS,
    )


def _prepare_dask_input(
    X: Any, weights: Any, ks: Any, settings: KMeansConfig, restart_seeds: list[int]
) -> SweepInput:
    blocks = Blocks(X, weights)
    ks, requested = _extend_ks(ks, sum(summary.positive_count for summary in blocks.weight_summaries))
    return SweepInput(
        ks,
        requested,
        DaskKMeans(blocks, settings._replace(n_clusters=ks[-1])),
        partial(get_user_centers_per_seed, settings.init, blocks.float_rows, blocks.shape[1], restart_seeds),
        sampling.compute_effective_sample_size(blocks),
        partial(sampling.sample_rows, blocks),
        keep_labels=True,  # They are lazy, and take no memory.
    )


def _extend_ks(ks: Any, n_rows: int) -> tuple[list[int], slice]:
    """Return the requested `ks` with the neighbors that their elbows need, and the slice of the requested."""
    ks = _validate_ks(ks, n_rows)
    below = sorted({1, ks[0] - 1} - {0, ks[0]})
    above = range(ks[-1] + 1, min(ks[-1] + LOOKAHEAD_STEPS, n_rows + 1))
    return [*below, *ks, *above], slice(len(below), len(below) + len(ks))


def _validate_ks(ks: Any, n_rows: int) -> list[int]:
    if ks is None:
        return list(range(1, max(1, min(_DEFAULT_LARGEST_K, n_rows // 2)) + 1))
    expected = "the numbers of clusters to try, such as range(1, 11)"
    if isinstance(ks, str) or not np.iterable(ks):
        raise create_parameter_error("ks", ks, expected)
    checked = set()
    for k in ks:
        checked.add(validate_integer("ks", k, 1))
        if k > n_rows:
            raise ValueError(f"ks contains {k}, but X has only {n_rows} rows with positive sample_weight.")
    if not checked:
        raise create_parameter_error("ks", ks, expected)
    return sorted(checked)


def compute_effective_sample_size(n_rows: int, weights: np.ndarray | None) -> float:
    """Return the effective row count. Integer weights count as repeated rows."""
    if weights is None:
        return n_rows
    if are_integers(weights):
        return float(weights.sum())
    # Kish's effective size: (sum w)^2 / sum w^2
    fractions = weights / weights.sum()
    return float(1 / np.square(fractions).sum())


def sample_rows(matrix: Matrix, weights: np.ndarray | None, rng_seed: int, max_row_count: int) -> Matrix:
    """Return rows drawn by weight. Within `max_row_count`, an integer weight gives that many repeats."""
    n_rows = matrix.shape[0]
    if weights is None:
        if n_rows <= max_row_count:
            return matrix
        return take_rows(matrix, np.sort(core.sample_row_indices(n_rows, max_row_count, rng_seed=rng_seed)))
    size, ends = min(max_row_count, round(compute_effective_sample_size(n_rows, weights))), np.cumsum(weights)
    return take_rows(matrix, find_weighted_indices(draw_stratified_positions(ends[-1], size, rng_seed), ends))
