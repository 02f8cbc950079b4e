"""The default criterion: the sharpest elbow among the K whose clusters are separated.

The thresholds were tuned on planted mixtures, unimodal data and public sets. The hit rates on other draws are
measured by ``bench/suites/choose_k_accuracy.py``.
"""

from functools import cached_property
from itertools import islice

import numpy as np

from .._runtime.native import core
from .elbow import compute_drop_ratio, compute_slope_ratios, is_still_steep
from .results import CriterionResult, SweepResult
from .separation_test import RNG_SEED, SeparationResult, SeparationTest

SIGNIFICANCE_LEVEL = 0.025  # About this fraction of uniform data, the hardest case, is reported as clustered.
CANDIDATE_COUNT = 3

# Slope ratios. A uniform box reaches 2 by itself, and a uniform simplex 4.
_CLEAR_ELBOW, _SHARP_ELBOW, _EXTREME_ELBOW = 1.4, 2.0, 4.0
_CLEAR_DROP_RATIO = 3.0  # at which an elbow is plain to see on linear axes
_CLOSE_ELBOW_FRACTION = 0.9  # Local optima change a slope ratio by up to about a tenth.
_TESTED_ELBOW_COUNT, _MAX_ALWAYS_TESTED_K = 5, 8  # A few clusters can be separated without any elbow.
_MIN_TESTABLE_SIZE = 10  # Two smaller clusters cannot reach significance, however far apart.
_SMALL_CLUSTER_SAMPLE_FACTOR = 16
# Lower limits on quantiles of the clusters' z-scores against their nearest cluster, as {quantile: z}. The two
# halves of one uniform cluster have a z-score of 0 +- 1, and those of a Gaussian one a negative score.
_WEAKLY_SEPARATED = {0.5: 1.0}
_MOSTLY_SEPARATED = {0.3: 0.0, 0.5: 1.5}
_FULLY_SEPARATED = {0.1: 1.5, 0.5: 3.5}  # Overfitting in 200 columns reaches a median of 3.
_WIDE_GAP_Z = 4.0  # of one pair, which chance does not reach
# A boundary fitted within one uniform cluster has a z-score of about 0.7, and 2% exceed that by 2.
_PAIR_Z_BIAS, _MIN_ADDED_Z = 0.7, 2.0
_MIN_SEGMENT_SIZE_RATIO = 0.05  # of the mean cluster size. A smaller segment holds only outliers.
_SEGMENT_SAMPLE_SIZE = 2_000


class AutoCriterion:
    """Decides K. Each index refers to ``sweep.ks``, and each K is tested only when its result is needed."""

    def __init__(self, sweep: SweepResult) -> None:
        self._sweep, self._ratios = sweep, compute_slope_ratios(sweep)
        self._test = SeparationTest(sweep, SIGNIFICANCE_LEVEL)
        self._results: dict[int, SeparationResult] = {}
        requested = np.arange(len(sweep.ks))[sweep.requested]
        self._top = int(requested[-1])
        # Beyond the first K with J = 0, further clusters are empty.
        usable = requested[(sweep.ks[requested] > 1) & (sweep.distortions[requested - 1] > 0)]
        self._by_sharpness: list[int] = usable[np.argsort(-self._ratios[usable], kind="stable")].tolist()
        self._best = self._select_index()
        self.p_value = min((result.p_value for result in self._results.values()), default=np.nan)

    def get_result(self) -> CriterionResult:
        """Return the slope ratios and the chosen K, which is 1 if there are no clusters."""
        k = 1 if self._best is None else int(self._sweep.ks[self._best])
        return CriterionResult(self._ratios, k, self._test.max_sample_size)

    def find_elbow(self) -> int | None:
        """Return the chosen K if the curve clearly bends there."""
        if self._best is None:
            return None
        is_clear = self._ratios[self._best] >= _CLEAR_ELBOW
        is_clear = is_clear or compute_drop_ratio(self._sweep, self._best) >= _CLEAR_DROP_RATIO
        return int(self._sweep.ks[self._best]) if is_clear else None

    def find_close_alternative(self) -> int | None:
        """Return another K whose clusters are separated and whose elbow is almost as sharp."""
        if self._best is None or not self._is_resolved(self._best):
            return None
        if self._best == self._top and self.find_elbow() is None:  # No elbow decided.
            return None
        min_ratio = _CLOSE_ELBOW_FRACTION * self._ratios[self._best]
        for index in self._by_sharpness[:CANDIDATE_COUNT]:
            if index != self._best and self._ratios[index] >= min_ratio and self._is_resolved(index):
                return int(self._sweep.ks[index])
        return None

    def has_unresolved_clusters(self) -> bool:
        """Return whether there are clusters, but no K of the range separates them."""
        if self._best is None:
            return self.p_value < SIGNIFICANCE_LEVEL
        return not self._is_resolved(self._best) and self.find_elbow() is None

    def has_tiny_cluster(self) -> bool:
        """Return whether the chosen K has a cluster that is small enough to consist of outliers."""
        return self._best is not None and not self._is_balanced(self._best)

    def rank_candidates(self) -> tuple[int, ...]:
        """Return the chosen K, and then those that segment the rows best."""
        ks = self._sweep.ks
        # Weak elbows occur at random, and more often at large K, so fewer segments are preferred.
        scores = np.nan_to_num(self._ratios, posinf=0) / ks**0.25
        ranked = sorted(self._by_sharpness, key=lambda index: (index != self._best, -scores[index]))
        balanced = (index for index in ranked if index == self._best or self._is_balanced(index))
        chosen = list(islice(balanced, CANDIDATE_COUNT)) or ranked[:CANDIDATE_COUNT]
        return tuple(ks[chosen].tolist())

    def _select_index(self) -> int | None:
        proposals = [
            index
            for rank, index in enumerate(self._by_sharpness)
            if rank < _TESTED_ELBOW_COUNT or self._sweep.ks[index] <= _MAX_ALWAYS_TESTED_K
        ]
        # With more clusters than the range allows, weak elbows only mark groups of clusters.
        if self._top in self._by_sharpness and is_still_steep(self._sweep, self._top):
            proposals.insert(np.count_nonzero(self._ratios[proposals] >= _SHARP_ELBOW), self._top)
        best = next(filter(self._is_resolved, proposals), None)
        if best is None:
            significant = [index for index in proposals if index != self._top and self._is_significant(index)]
            if not significant:
                return None
            # Small clusters can be significant together, although few pairs are by themselves.
            has_elbow = self._ratios[significant[0]] >= _CLEAR_ELBOW
            best = significant[0] if has_elbow else min(significant, key=lambda i: self._results[i].p_value)
        if (
            self._ratios[best] >= _EXTREME_ELBOW
            and self._count_cluster_sizes(best).min() < 3 * _MIN_TESTABLE_SIZE
        ):
            return best  # The z-scores of such small clusters are low however wide their gaps are.
        return self._merge_unseparated_clusters(best)

    def _merge_unseparated_clusters(self, best: int) -> int:
        """Return a smaller K with wide gaps if `best` has no evidence beyond those gaps, or else `best`."""
        # Mutual nearest clusters have the same z-score, which counts once.
        pair_z = np.unique(self._results[best].nearest_pair_z)[::-1]
        for index in sorted(self._by_sharpness, reverse=True):
            k = self._sweep.ks[index]
            if index >= best or k > _MAX_ALWAYS_TESTED_K:
                continue
            # The K - 1 gaps of the smaller K can explain up to that many pairs with a wide gap.
            other_z = pair_z[min(k - 1, np.count_nonzero(pair_z > _WIDE_GAP_Z)) :] - _PAIR_Z_BIAS
            has_evidence = not len(other_z) or other_z.sum() > _MIN_ADDED_Z * len(other_z) ** 0.5
            if not has_evidence and self._get_test_result(index).nearest_pair_z.min() > _WIDE_GAP_Z:
                return index
        return best

    def _is_resolved(self, index: int) -> bool:
        """Return whether the clusters at `index` are real, and not parts of fewer clusters."""
        ratio, result = self._ratios[index], self._get_test_result(index)
        k = self._sweep.ks[index]
        # Too few different rows for the test. J = 0 counts only for repeats that a grid does not explain.
        max_point_count = max(k + 1, 2 * _MIN_TESTABLE_SIZE) if ratio == np.inf else _MIN_TESTABLE_SIZE * k
        if ratio >= _EXTREME_ELBOW and result.point_count < max_point_count:
            return bool(self._count_cluster_sizes(index).min() > 1)
        if not self._is_significant(index):
            return False
        # J = 0 is an elbow on any grid, and the top of the range can win without an elbow.
        if ratio == np.inf or (index == self._top and not ratio >= _CLEAR_ELBOW):
            limits = _FULLY_SEPARATED
        else:
            limits = _WEAKLY_SEPARATED if ratio >= _SHARP_ELBOW else _MOSTLY_SEPARATED
        quantiles = np.quantile(result.nearest_pair_z, list(limits), method="inverted_cdf")
        return bool((quantiles > list(limits.values())).all())

    def _is_significant(self, index: int) -> bool:
        return self._get_test_result(index).p_value < SIGNIFICANCE_LEVEL

    def _get_test_result(self, index: int) -> SeparationResult:
        if index not in self._results:
            k = int(self._sweep.ks[index])
            result = self._test.evaluate(k)
            # A sharp elbow may come from a cluster that is too small to show in the usual sample.
            is_sampled = self._sweep.effective_row_count > 2 * result.point_count
            if result.p_value >= SIGNIFICANCE_LEVEL and self._ratios[index] >= _SHARP_ELBOW and is_sampled:
                result = self._test.evaluate(k, _SMALL_CLUSTER_SAMPLE_FACTOR)
            self._results[index] = result
        return self._results[index]

    def _is_balanced(self, index: int) -> bool:
        sizes = self._count_cluster_sizes(index)
        return bool(sizes.min() >= max(2, _MIN_SEGMENT_SIZE_RATIO * sizes.mean()))

    def _count_cluster_sizes(self, index: int) -> np.ndarray:
        centers = self._sweep.centers[index]
        return np.bincount(self._size_sample.find_nearest(centers), minlength=len(centers))

    @cached_property
    def _size_sample(self) -> core.Dataset:
        size = max(_SEGMENT_SAMPLE_SIZE, 20 * int(self._sweep.ks[self._top]))
        return self._sweep.create_dataset(self._sweep.sample_rows(RNG_SEED, size))
