"""Tests whether K clusters are separated by regions of low density."""

import math
from typing import NamedTuple

import numpy as np

from .._kmeans.problem import InMemoryKMeans
from .._runtime.resources import require_memory
from .projected_sample import project_sample
from .results import SweepResult, create_default_settings
from .separation import Separation, measure_separation

# The test ignores `random_state`, so that one data set gets one answer.
RNG_SEED = 0
_MIN_SAMPLE_SIZE = 2_000
_ROWS_PER_CLUSTER = 60  # with which one pair of clusters 4 standard deviations apart reaches z = 3
# Beyond K. Noise can have more variance than a cluster direction, above all in standardized columns.
_EXTRA_DIMENSIONS = 8
# Refinement swaps centers, which cannot turn the boundaries of a few clusters to another axis. Restarts can.
_RESTART_COUNT, _MAX_RESTARTED_K = 6, 6
_MIN_NULL_SAMPLES, _MAX_NULL_SAMPLES = 3, 48  # the latter estimate the null mean within 0.15
_MIN_CALIBRATED_Z = 2.0  # A lower pooled z-score is not significant at any K, so it needs no null samples.
# An inertia 20% below the null's adds 1 to the z-score, which decides tables of a few hundred rows. It can
# add no more, because skew and outliers lower the inertia too.
_INERTIA_WEIGHT = 5.0


class SeparationResult(NamedTuple):
    """The evidence for one K."""

    p_value: float  # against a single cluster, adjusted for the search over K
    nearest_pair_z: np.ndarray  # of each cluster and its nearest one
    point_count: int  # without repeated rows


class SeparationTest:
    """Fits K clusters to a sample, and compares their separation with that in uniform data.

    K-means puts its boundaries where a sample happens to be sparse, above all with few rows or many columns.
    That bias is measured on null samples: uniform boxes with the same row count and covariance. The uniform
    distribution is the unimodal one that comes closest to having a minimum (Hartigan and Hartigan 1985).
    """

    def __init__(self, sweep: SweepResult, significance_level: float) -> None:
        self._sweep, self._significance_level = sweep, significance_level
        self._samples: dict[tuple[int, int], np.ndarray] = {}
        self.max_sample_size: int | None = None

    def evaluate(self, k: int, sample_factor: int = 1) -> SeparationResult:
        """Return the evidence for `k` clusters, from `sample_factor` times the usual sample."""
        points = self._get_points(k, sample_factor)
        if len(points) <= k or not points.shape[1]:
            return SeparationResult(1.0, np.zeros(k), len(points))
        observed, log_inertia = self._fit_and_measure(points, k)
        z = observed.pooled_z
        if z >= _MIN_CALIBRATED_Z:
            z = self._calibrate(z, log_inertia, points, k)
        return SeparationResult(_compute_p_value(z, k), observed.nearest_pair_z, len(points))

    def _get_points(self, k: int, sample_factor: int) -> np.ndarray:
        """Return the sample for `k`. Its size is a function of `k` alone, shared by a range of K."""
        size = _MIN_SAMPLE_SIZE << max(0, math.ceil(math.log2(_ROWS_PER_CLUSTER * k / _MIN_SAMPLE_SIZE)))
        key = (
            min(size * sample_factor, math.ceil(self._sweep.effective_row_count)),
            size // _ROWS_PER_CLUSTER + _EXTRA_DIMENSIONS,
        )
        if key not in self._samples:
            rows = self._sweep.sample_rows(RNG_SEED, key[0])
            self.max_sample_size = max(self.max_sample_size or 0, rows.shape[0])
            rng = np.random.default_rng(RNG_SEED)
            self._samples[key] = project_sample(rows, key[1], self._sweep.spherical, self._sweep.threads, rng)
        # K centers span K - 1 dimensions.
        return np.ascontiguousarray(self._samples[key][:, : k + _EXTRA_DIMENSIONS])

    def _fit_and_measure(self, points: np.ndarray, k: int) -> tuple[Separation, float]:
        """Return the separation of `k` clusters fitted to `points`, and the logarithm of their inertia."""
        require_memory(80 * k * k + 600 * len(points), f"testing {k} clusters", "Try fewer clusters.")
        settings = create_default_settings(k, False, self._sweep.threads)
        fit = InMemoryKMeans(points, None, settings).solve(
            k, range(_RESTART_COUNT if k <= _MAX_RESTARTED_K else 1)
        )
        return measure_separation(points, fit.centers, fit.labels), math.log(fit.inertias[-1] or 1e-300)

    def _calibrate(self, pooled_z: float, log_inertia: float, points: np.ndarray, k: int) -> float:
        """Return the z-score against null samples, of which more are drawn while the result is close."""
        rng = np.random.default_rng([RNG_SEED, k])
        measurements = [(pooled_z, log_inertia)]  # of `points`, and then of each null sample
        while True:
            separation, null_log_inertia = self._fit_and_measure(_draw_null_sample(points, rng), k)
            measurements.append((separation.pooled_z, null_log_inertia))
            z_scores, log_inertias = np.transpose(measurements)
            # statistic = pooled z + clip(weight * (mean null log J - log J), -1, 1)
            statistics = z_scores + np.clip(_INERTIA_WEIGHT * (log_inertias[1:].mean() - log_inertias), -1, 1)
            observed, null, count = statistics[0], statistics[1:], len(statistics) - 1
            # The variance is about 1, which counts as four more samples.
            deviation = math.sqrt((count * null.var() + 4) / (count + 3))
            # Other unimodal shapes do not share a negative mean of the box, so only a positive one counts.
            z = float((observed - max(null.mean(), 0)) / deviation)
            margin = (3 + abs(z) / 2) / math.sqrt(count)  # about three standard errors of z
            is_decided = (
                _compute_p_value(z + margin, k) > self._significance_level
                or _compute_p_value(z - margin, k) < self._significance_level
            )
            if count == _MAX_NULL_SAMPLES or (count >= _MIN_NULL_SAMPLES and is_decided):
                return z


def _compute_p_value(z: float, k: int) -> float:
    # Bonferroni's correction with weights 1 / (K (K - 1)). They add up to 1 over all K from 2, so the result
    # does not depend on the range that is searched.
    return min(1.0, k * (k - 1) * math.erfc(z / math.sqrt(2)) / 2)


def _draw_null_sample(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return uniform points with exactly the covariance of `points`, whose columns are uncorrelated."""
    box = rng.random(points.shape)
    box -= box.mean(axis=0)
    # box C^(-1/2) is the nearest sample with covariance I.
    variances, axes = np.linalg.eigh(np.einsum("ij,ik", box, box) / len(box))
    whitening = np.einsum("ij,kj", axes / np.sqrt(np.maximum(variances, 1e-12)), axes)
    return np.einsum("ij,jk", box, whitening * points.std(axis=0))
