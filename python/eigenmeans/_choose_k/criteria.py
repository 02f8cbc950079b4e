"""The classic criteria for the number of clusters."""

import numpy as np

from .._data.matrix import Csr, Matrix, get_working_dtype
from .._data.operations import as_scipy
from .._kmeans.prediction import compute_distances
from .._kmeans.problem import InMemoryKMeans
from .._kmeans.silhouette import silhouette_samples
from .elbow import compute_slope_ratios
from .results import CriterionResult, SweepResult, create_default_settings
from .sweep import Sweep

_BIC_ROWS = 100_000  # from which the cluster proportions are estimated
_SILHOUETTE_ROWS = 10_000
_GAP_ROWS = 2_000
_GAP_ROWS_PER_CLUSTER = 20
_GAP_REFERENCES = 10  # The standard error of their mean is a third of their deviation.


def score_elbow(sweep: SweepResult) -> CriterionResult:
    return CriterionResult(compute_slope_ratios(sweep))


def score_calinski_harabasz(sweep: SweepResult) -> CriterionResult:
    ks, within, n = sweep.ks, sweep.distortions, sweep.effective_row_count
    # (between / (K - 1)) / (within / (n - K))
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = (within[0] - within) / within * (n - ks) / (ks - 1)
    return CriterionResult(np.where((ks > 1) & (ks < n), scores, np.nan))


def score_bic(sweep: SweepResult) -> CriterionResult:
    """Minus the BIC of spherical Gaussians with one shared variance, and hard assignments."""
    ks, n, d = sweep.ks, sweep.effective_row_count, sweep.centers[0].shape[1]
    rows = sweep.sample_rows(sweep.rng_seed, _BIC_ROWS)
    dataset = sweep.create_dataset(rows)
    proportions = [np.bincount(dataset.find_nearest(centers)) / rows.shape[0] for centers in sweep.centers]
    entropies = np.array([-(p[p > 0] * np.log(p[p > 0])).sum() for p in proportions])
    with np.errstate(divide="ignore", invalid="ignore"):
        variances = sweep.distortions / d * n / (n - ks)
        # log L = -n H(proportions) - n d / 2 log(2 pi variance) - d (n - K) / 2
        likelihoods = -n * entropies - n * d / 2 * np.log(2 * np.pi * variances) - d * (n - ks) / 2
    scores = 2 * likelihoods - ks * (d + 1) * np.log(n)
    return CriterionResult(np.where(ks < n, scores, np.nan), sample_size=rows.shape[0])


def score_silhouette(sweep: SweepResult) -> CriterionResult:
    rows = sweep.sample_rows(sweep.rng_seed, _SILHOUETTE_ROWS)
    dataset = sweep.create_dataset(rows)
    # The distances between wide rows take less memory than the rows, and are reused for each K.
    pair_distances = None
    if isinstance(rows, np.ndarray) and len(rows) < rows.shape[1] and not sweep.spherical:
        pair_distances = np.empty((len(rows), len(rows)), get_working_dtype(rows))
        compute_distances(rows, dataset.read_rows(np.arange(len(rows))), False, sweep.threads, pair_distances)
        pair_distances = pair_distances.astype(float, copy=False)
    scores = np.full(len(sweep.ks), np.nan)
    for i in range(len(scores))[sweep.requested]:
        used_labels, codes = np.unique(dataset.find_nearest(sweep.centers[i]), return_inverse=True)
        if not 1 < len(used_labels) < len(codes):
            continue
        if pair_distances is None:
            scores[i] = dataset.compute_silhouettes(codes, cluster_count=len(used_labels)).mean(dtype=float)
        else:
            scores[i] = silhouette_samples(pair_distances, codes, metric="precomputed").mean()
    return CriterionResult(scores, sample_size=rows.shape[0])


def score_gap(sweep: SweepResult) -> CriterionResult:
    """The gap statistic (Tibshirani, Walther and Hastie 2001), against a box along the principal axes."""
    rows = sweep.sample_rows(sweep.rng_seed, max(_GAP_ROWS, _GAP_ROWS_PER_CLUSTER * int(sweep.ks[-1])))
    points = _compute_principal_coordinates(rows, sweep)
    ks = [int(k) for k in sweep.ks[sweep.requested] if k < len(points)]
    scores = np.full(len(sweep.ks), np.nan)
    if not ks or not points.size:
        return CriterionResult(scores)

    def compute_log_inertias(X: np.ndarray) -> np.ndarray:
        fits = Sweep(
            InMemoryKMeans(X, None, create_default_settings(ks[-1], sweep.spherical, sweep.threads)),
            ks,
            [sweep.rng_seed],
        ).run()
        inertias = np.array([fit.inertias[-1] for fit in fits])
        with np.errstate(divide="ignore"):  # Rounding in the rotation has separated rows that were equal.
            return np.log(inertias * (inertias > 1e-20 * np.square(X).sum()))

    rng, side_lengths = np.random.default_rng(sweep.rng_seed + 1), np.ptp(points, axis=0)
    references = np.array(
        [compute_log_inertias(rng.random(points.shape) * side_lengths) for _ in range(_GAP_REFERENCES)]
    )
    # The sample is fitted anew, since a fit to few rows is tighter, and the references have that advantage.
    gaps = scores[sweep.requested][: len(ks)] = references.mean(axis=0) - compute_log_inertias(points)
    error = references[:, gaps.argmax()].std() * np.sqrt(1 + 1 / _GAP_REFERENCES)
    return CriterionResult(scores, ks[np.argmax(gaps >= gaps.max() - error)], len(points))


def _compute_principal_coordinates(rows: Matrix, sweep: SweepResult) -> np.ndarray:
    """Return the centered rows along those principal axes on which they vary."""
    n_rows, n_columns = rows.shape
    if isinstance(rows, Csr) and n_columns > n_rows:
        sparse = as_scipy(rows).astype(float, copy=False)
        gram = (sparse @ sparse.T).toarray()
        if sweep.spherical:
            gram /= np.sqrt(np.outer(gram.diagonal(), gram.diagonal()))
        gram -= gram.mean(axis=0)
        squares, axes = np.linalg.eigh(gram - gram.mean(axis=1, keepdims=True))
        singular_values = np.sqrt(np.maximum(squares, 0))
    else:
        points = sweep.create_dataset(rows).read_rows(np.arange(n_rows))
        points -= points[0]  # so that equal rows become exact zeros
        axes, singular_values, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    return np.ascontiguousarray((axes * singular_values)[:, singular_values > 1e-6 * singular_values.max()])
