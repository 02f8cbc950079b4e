"""Noise that spreads the values of discrete columns over their grid cells, so that a grid has no gaps."""

import numpy as np

_MAX_GRID_STEP_RATIO = 1.5  # between adjacent steps of a grid, which admits the logarithms of counts
_DEPENDENCE_TOLERANCE = 1e-5  # of a column's norm, which allows for float32 rounding


def draw_dequantization_noise(
    columns: np.ndarray, distinct_row_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Return noise of the shape of `columns`, uniform over each value's cell and 0 in continuous columns.

    Also returns the logarithm of the effective cell count of all columns, which is infinite if one of them
    is continuous.
    """
    noise, log_cell_count, level_counts = np.zeros(columns.shape), 0.0, {}
    for index, column in enumerate(columns.T):
        values, counts = np.unique(column, return_counts=True)
        if len(values) < 2:
            continue
        levels = values[~_find_off_grid_values(values, counts)]
        steps = np.diff(levels)
        if len(values) == len(column) or not (len(values) < distinct_row_count or _is_grid(steps)):
            log_cell_count = np.inf
            continue
        # A cell reaches halfway to the next level, unless that step is over twice the one on its other side:
        # a real gap, as in 1, 2, 3, 20, 21, stays open.
        below, above = np.r_[steps[0], steps], np.r_[steps, steps[-1]]
        below, above = np.minimum(below / 2, above), np.minimum(above / 2, below)
        nearest_levels = np.searchsorted(levels[:-1] + steps / 2, column)
        noise[:, index] = rng.uniform(-below[nearest_levels], above[nearest_levels])
        log_cell_count -= np.log(np.square(counts / len(column)).sum())
        level_counts[index] = len(levels)
    if 1 < len(level_counts) < distinct_row_count:
        discrete = sorted(level_counts, key=level_counts.__getitem__)
        noise[:, discrete] = _preserve_dependence(columns[:, discrete], noise[:, discrete])
    return noise, log_cell_count


def _find_off_grid_values(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return a mask of the rare, irregularly spaced values between frequent ones, such as imputed means."""
    # The largest count among the three values on either side, which is 0 beyond the ends.
    nearby_counts = np.lib.stride_tricks.sliding_window_view(np.pad(counts, 3), 3).max(axis=1)
    is_rare = counts < 0.7 * np.minimum(nearby_counts[:-4], nearby_counts[4:])
    # A rare level of an even grid, with two equal steps on either side, is a real minimum of the density.
    steps = np.lib.stride_tricks.sliding_window_view(np.pad(np.diff(values), 2, "edge"), 4)
    return is_rare & (steps.max(axis=1) > 1.01 * steps.min(axis=1))


def _is_grid(steps: np.ndarray) -> bool:
    """Return whether the `steps` between sorted values are multiples of the smallest, or change smoothly."""
    multiples = steps / steps.min()
    if np.abs(multiples - multiples.round()).max() < 1e-3:  # which allows for float32 rounding
        return True
    log_ratios = np.diff(np.log(steps))
    return bool(np.mean(np.abs(log_ratios) < np.log(_MAX_GRID_STEP_RATIO)) > 0.5)


def _preserve_dependence(columns: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Give a linear combination of earlier columns, such as a total or a last dummy, that of their noise.

    With independent noise, the cells would not tile the subspace in which the rows lie.
    """
    centered = columns - columns.mean(axis=0)
    residual_norms = np.abs(np.linalg.qr(centered, mode="r").diagonal())
    is_basis = residual_norms > _DEPENDENCE_TOLERANCE * np.linalg.norm(centered, axis=0)
    if is_basis.all():
        return noise
    return noise[:, is_basis] @ np.linalg.lstsq(centered[:, is_basis], centered)[0]
