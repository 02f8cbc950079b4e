"""The notes of a `KChoice`: what a user should know before trusting its K."""

import numpy as np

from .._data.matrix import Csr
from .auto_criterion import SIGNIFICANCE_LEVEL, AutoCriterion
from .results import CriterionResult, SweepResult
from .separation_test import RNG_SEED

_MIN_RELIABLE_ROW_COUNT = 30
_CLOSE_P_VALUE_FACTOR = 5  # on either side of the significance level: about half a standard error
_LARGE_SCALE_RATIO = 10  # of standard deviations, at which a column has 1% of another's weight in J
_SCALE_SAMPLE_SIZE = 1_000


def describe_decision(sweep: SweepResult, auto: AutoCriterion, candidates: tuple[int, ...]) -> list[str]:
    """Return the notes that only the criterion "auto" has."""
    ks, k, notes = sweep.ks[sweep.requested], auto.get_result().k, []
    skips_small_ks = len(ks[ks > 1]) > 0 and ks[ks > 1][0] > 2
    if auto.has_unresolved_clusters():
        direction = "a smaller K too" if skips_small_ks else "a wider range of K"
        notes.append(f"There are clusters, but no K that was tried separates all of them: try {direction}.")
    elif k == 1 and ks[-1] > 1:
        advice = " There may be fewer clusters: try a smaller K too." if skips_small_ks else ""
        notes.append(f"No cluster structure was found for K from {ks[0]} to {ks[-1]}.{advice}")
    if k == 1 and candidates:
        listed = ", ".join(map(str, candidates))
        notes.append(f"Candidates for K that give segments, not natural groups, best first: {listed}.")
    if auto.has_tiny_cluster():
        notes.append("The smallest cluster has very few rows. Check whether they are outliers.")
    if 1 / _CLOSE_P_VALUE_FACTOR < auto.p_value / SIGNIFICANCE_LEVEL < _CLOSE_P_VALUE_FACTOR:
        notes.append(
            f"The decision is close: p = {auto.p_value:.2g}, and clusters need p < {SIGNIFICANCE_LEVEL}."
        )
    if (alternative := auto.find_close_alternative()) is not None:
        notes.append(f"The decision is close: K = {alternative} is almost as good.")
    return notes


def describe_sweep(sweep: SweepResult, result: CriterionResult, k: int, elbow: int | None) -> list[str]:
    """Return the notes that apply to any criterion."""
    ks, notes = sweep.ks[sweep.requested], []
    has_clusters = len(ks) > 1 and result.k != 1
    if result.k is None and np.isnan(result.scores[sweep.requested]).all():
        notes.append("The criterion is undefined for every K that was tried, so the smallest was taken.")
    elif has_clusters and k == ks[-1] and sweep.distortions[sweep.requested][-1] > 0:
        notes.append(f"The best K, {k}, lies at the upper edge of the range. Try larger ones too.")
    elif has_clusters and k > 2 and k == ks[ks > 1][0]:
        notes.append(f"The best K, {k}, lies at the lower edge of the range. Try smaller ones too.")
    if sweep.effective_row_count < _MIN_RELIABLE_ROW_COUNT:
        notes.append("With so few rows, clusters are hard to tell from chance.")
    if elbow is None:
        notes.append("The distortion has no clear elbow.")
    exact_ks = sweep.ks[sweep.distortions == 0]
    if len(exact_ks) and exact_ks[0] < ks[-1]:
        notes.append(f"With K = {exact_ks[0]} every row lies on its center, so further clusters are empty.")
    if result.sample_size is not None and result.sample_size < round(sweep.effective_row_count):
        notes.append(f"The criterion sampled {result.sample_size:,} rows. The fits used all rows.")
    return notes


def describe_column_scales(sweep: SweepResult, column_names: np.ndarray | None) -> list[str]:
    """Return a note if one column varies far more than the typical one. Sparse columns share their unit."""
    rows = sweep.sample_rows(RNG_SEED, _SCALE_SAMPLE_SIZE)
    if isinstance(rows, Csr):
        return []
    offsets = np.subtract(rows, rows[0], dtype=np.float64)
    deviations = (offsets / (np.abs(offsets).max() or 1)).std(axis=0)
    if not deviations.any():
        return []
    ratio = deviations.max() / np.quantile(deviations[deviations > 0], 0.5, method="lower")
    if ratio < _LARGE_SCALE_RATIO:
        return []
    index = int(deviations.argmax())
    column = index if column_names is None else repr(column_names[index])
    return [
        f"The columns differ greatly in scale: column {column} has {ratio:,.0f} times the median standard "
        'deviation, so it dominates the distances. If the units differ, pass scale="std".'
    ]
