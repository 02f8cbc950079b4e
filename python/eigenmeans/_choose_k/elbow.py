"""The sharpness of the elbow at each K of the distortion curve."""

import numpy as np

from .results import SweepResult

# The steps after K that its elbow is compared with. One step alone is often flat by chance.
LOOKAHEAD_STEPS = 3
_MIN_STEEP_SLOPE_FRACTION = 0.7  # of the mean slope from K = 1. Past the true K, the slope is far less.


def _compute_slopes(sweep: SweepResult) -> np.ndarray:
    # slope = -d log J / d log K, which for a single cluster is about 2 / dimensions at every K.
    with np.errstate(divide="ignore", invalid="ignore"):
        slopes = -np.diff(np.log(sweep.distortions)) / np.diff(np.log(sweep.ks))
    # With under two rows per cluster, J falls to 0 for any data.
    return slopes[sweep.ks[1:] <= max(3, sweep.effective_row_count / 2)]


def compute_slope_ratios(sweep: SweepResult) -> np.ndarray:
    """Return, for each K, the slope of the step to K over the steepest of the next steps, or NaN."""
    slopes, ratios = _compute_slopes(sweep), np.full(len(sweep.ks), np.nan)
    for index, slope in enumerate(slopes, 1):
        if slope == np.inf:
            ratios[index] = np.inf
        elif index < len(slopes):
            next_slopes = np.nan_to_num(slopes[index : index + LOOKAHEAD_STEPS], posinf=np.inf)
            with np.errstate(divide="ignore", invalid="ignore"):
                ratios[index] = slope / abs(next_slopes.max())
    return ratios


def is_still_steep(sweep: SweepResult, index: int) -> bool:
    """Return whether J falls about as steeply around ``sweep.ks[index]`` as on the way there."""
    with np.errstate(divide="ignore"):
        mean_slope = np.log(sweep.distortions[0] / sweep.distortions[index]) / np.log(sweep.ks[index])
    return bool(_compute_slopes(sweep)[index - 1 :].max(initial=0) >= _MIN_STEEP_SLOPE_FRACTION * mean_slope)


def compute_drop_ratio(sweep: SweepResult, index: int) -> float:
    """Return the slope of J before ``sweep.ks[index]`` over the slope after it, on linear axes, or NaN."""
    around = slice(index - 1, index + 2)
    slopes = np.diff(sweep.distortions[around]) / np.diff(sweep.ks[around])
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(abs(slopes[0] / slopes[1])) if len(slopes) == 2 else np.nan
