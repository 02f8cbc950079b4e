"""Fits one problem for a rising series of K, each from the centers of its neighbor."""

from collections.abc import Callable, Sequence

import numpy as np

from .._kmeans.problem import KMeansBackend, KMeansResult
from .._progress import Reporter
from .._runtime.native import core

NO_LABELS = np.empty(0, np.int32)

_MIN_GAIN = 0.02  # the fraction of the inertia drop between the neighbors of a K that justifies a refit


class Sweep:
    """The best clustering found for each K. Its inertia never rises with K.

    `starts` gives the user's own starting centers for a K, if there are any. If the callback stops the work,
    `fits` is shorter than `ks`.
    """

    def __init__(
        self,
        problem: KMeansBackend,
        ks: Sequence[int],
        seeds: Sequence[int],
        starts: Callable[[int], Sequence[np.ndarray]] = lambda k: (),
        keep_labels: bool = False,
    ) -> None:
        self._problem, self._ks, self._seeds, self._starts = problem, ks, seeds, starts
        self._keep_labels = keep_labels
        self.fits: list[KMeansResult] = []

    def run(self, report: Reporter | None = None, reported: slice = slice(None)) -> list[KMeansResult]:
        """Fit `ks` in ascending order, then refit those in a poor local optimum in descending order."""
        total = len(self._ks)
        steps = range(total)[reported]
        for index in range(total):
            self.fits.append(self._fit_initially(index))
            self._enforce_monotonicity(index)
            if report and index in steps:
                fit, done = self.fits[index], index + 1 - steps.start
                if report("choose_k", done, len(steps), self._get_inertia(index) / fit.weight, fit.centers):
                    return self.fits
        if not self._problem.has_known_optimum:
            self._refit_from_larger_k()
        for index in range(total):
            self._enforce_monotonicity(index)
        return self.fits

    def _get_inertia(self, index: int) -> float:
        return float(self.fits[index].inertias[-1])

    def _solve(self, index: int, seeds: Sequence[int], starts: Sequence[np.ndarray]) -> KMeansResult:
        fit = self._problem.solve(self._ks[index], seeds, starts)
        return fit if self._keep_labels else fit._replace(labels=NO_LABELS)

    def _fit_initially(self, index: int) -> KMeansResult:
        k = self._ks[index]
        has_warm_start = index > 0 and k <= 2 * self._ks[index - 1] and not self._problem.has_known_optimum
        fits = [self._solve(index, self._seeds[:1], [self.fits[index - 1].centers])] if has_warm_start else []
        starts = self._starts(k)
        # A new initialization at the largest K can find a cluster that no split did, for the refits to use.
        if not has_warm_start or starts or len(self._seeds) > 1 or k == self._ks[-1]:
            fits.append(self._solve(index, self._seeds, starts))
        return min(fits, key=lambda fit: fit.inertias[-1])

    def _refit_from(self, index: int, start: np.ndarray) -> float:
        """Keep the fit from `start` if it is better, and return by how much."""
        fit = self._solve(index, self._seeds[:1], [start])
        gain = self._get_inertia(index) - fit.inertias[-1]
        if gain > 0:
            self.fits[index] = fit
        return gain

    def _refit_from_larger_k(self) -> None:
        has_improved = False  # A refit that improves one K is likely to improve the next lower one.
        for index in range(len(self.fits) - 2, 0, -1):
            if has_improved or self._violates_convexity(index):
                has_improved = self._refit_from(
                    index, self.fits[index + 1].centers
                ) > _MIN_GAIN * self._compute_drop(index)

    def _compute_drop(self, index: int) -> float:
        return self._get_inertia(index - 1) - self._get_inertia(index + 1)

    def _violates_convexity(self, index: int) -> bool:
        """Each further center usually gains less than the last, so a curve that is not convex is suspect."""
        before, k, after = self._ks[index - 1 : index + 2]
        fraction = (k - before) / (after - before) - _MIN_GAIN
        return self._get_inertia(index) > self._get_inertia(index - 1) - fraction * self._compute_drop(index)

    def _enforce_monotonicity(self, index: int) -> None:
        if index == 0 or self._get_inertia(index) <= self._get_inertia(index - 1):
            return
        # The previous centers, padded with duplicates, have the same inertia. Lloyd reseeds the duplicates.
        previous = self.fits[index - 1]
        padded = np.resize(previous.centers, (self._ks[index], previous.centers.shape[1]))
        self.fits[index] = (
            previous
            if self._problem.settings.empty_cluster == core.EmptyClusterPolicy.DROP
            else previous._replace(centers=padded)
        )
        self._refit_from(index, padded)
