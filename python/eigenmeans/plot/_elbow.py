"""The elbow plot of a `choose_k` result."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ._common import LITERAL_TEXT, get_or_create_axes, set_integer_x_axis

_SHARPNESS_TITLE = "elbow sharpness\n(log-log slope before K / after K)"
_CRITERION_TITLES = {
    "auto": _SHARPNESS_TITLE,
    "elbow": _SHARPNESS_TITLE,
    "calinski_harabasz": "Calinski-Harabasz index\n(variance between / within clusters)",
    "bic": "negative BIC\n(likelihood, penalized for K)",
    "gap": "gap statistic\n(log J of uniform data - log J)",
    "silhouette": "mean silhouette\n(separation of the clusters)",
}

# In fractions of the axes: the criterion panel (left, bottom, width, height), and the lower left corner of
# the region that is kept free for it and its labels.
_PANEL_BOUNDS = (0.6, 0.62, 0.37, 0.19)
_RESERVED_LEFT, _RESERVED_BOTTOM = 0.42, 0.47
_Y_MARGIN = 0.06
_LABEL_WIDTH = 0.18  # the width of a marker's label and its offset, as a fraction of the axes

# A turn of the curve by fewer degrees does not stand out: the smooth J = 1 / K of data without clusters
# turns by up to 15 degrees at one K if K ranges from 1 to 20.
_MIN_VISIBLE_ANGLE = 20
# Another K or scale is preferred only if its angle is larger by this factor, so that a near-tie does not
# make the figure disagree with `KChoice.elbow`.
_ANGLE_PREFERENCE_FACTOR = 1.5


def elbow(choice: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the distortion J against K, mark the elbow and the chosen K, and state the result in the title.

    The marked elbow is the corner that is visible in the curve. If a larger K was chosen, as with nested
    groups, and its corner is too flat to see on a linear axis, J is drawn on a logarithmic one.

    Parameters
    ----------
    choice : result of `eigenmeans.choose_k`
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The axes of the distortion. The criterion is in an inset, ``child_axes[-1]``, unless it is undefined
        for every K.
    """
    ks, distortions = np.asarray(choice.ks), np.asarray(choice.distortions, dtype=float)
    elbow_k, is_log_scale = _select_elbow_and_scale(choice, ks, distortions)

    ax = get_or_create_axes(ax)
    ax.plot(ks, distortions, "o-", color="C0", markersize=4 if len(ks) <= 50 else 2, label="distortion J")
    set_integer_x_axis(ax, "number of clusters K")
    ax.set_ylabel("distortion J (log scale)" if is_log_scale else "distortion J")
    if is_log_scale:
        ax.set_yscale("log")
    else:
        ax.ticklabel_format(axis="y", useOffset=False)
    _set_x_limits(ax, ks, max(choice.k, elbow_k or 1))
    has_panel = not np.isnan(choice.scores).all()
    _set_y_limits(ax, ks, distortions, has_panel)
    _draw_markers(ax, choice, elbow_k)
    if has_panel:
        _draw_criterion_panel(ax, choice)
    ax.set_title(_format_result(choice), fontsize="medium", **LITERAL_TEXT)
    return ax


def _compute_corner_angles(ks: np.ndarray, heights: np.ndarray) -> dict[int, float]:
    """Return the angle in degrees by which the curve flattens at each K, when scaled to a unit square."""
    angles = np.zeros(len(ks))
    if np.ptp(heights) > 0:
        directions = np.arctan2(np.diff(heights) / np.ptp(heights), np.diff(ks) / np.ptp(ks))
        angles[1:-1] = np.degrees(np.diff(directions))
    return dict(zip(ks.tolist(), angles.tolist(), strict=True))


def _select_elbow_and_scale(choice: Any, ks: np.ndarray, distortions: np.ndarray) -> tuple[int | None, bool]:
    """Return the K to mark as the elbow, or None, and whether J needs a logarithmic axis."""
    if choice.elbow is None:
        return None, False
    angles = _compute_corner_angles(ks, distortions)
    sharpest_k = max(angles, key=angles.__getitem__)
    is_log_scale = False
    if choice.k > sharpest_k and angles[choice.k] < _MIN_VISIBLE_ANGLE and distortions.min() > 0:
        log_angles = _compute_corner_angles(ks, np.log(distortions))
        is_log_scale = log_angles[choice.k] > max(_ANGLE_PREFERENCE_FACTOR * angles[choice.k], 0)
    drawn_angle = (log_angles if is_log_scale else angles)[sharpest_k]
    is_sharper = angles[sharpest_k] > _ANGLE_PREFERENCE_FACTOR * angles[choice.elbow]
    return (sharpest_k if is_sharper and drawn_angle >= _MIN_VISIBLE_ANGLE else choice.elbow), is_log_scale


def _set_x_limits(ax: Axes, ks: np.ndarray, last_labeled_k: int) -> None:
    """Fit the x axis to `ks`, with room for a label to the right of `last_labeled_k`."""
    margin = max(0.04 * np.ptp(ks), 0.3)
    left = ks[0] - margin
    ax.set_xlim(left, max(ks[-1] + margin, left + (last_labeled_k - left) / (1 - _LABEL_WIDTH)))


def _set_y_limits(ax: Axes, ks: np.ndarray, distortions: np.ndarray, has_panel: bool) -> None:
    """Fit the y axis to the curve. With `has_panel`, extend it until the curve passes below the panel."""
    scale = ax.yaxis.get_transform()
    heights = scale.transform(distortions)
    height_range = np.ptp(heights) or abs(heights[0]) or 1
    bottom, top = heights.min() - _Y_MARGIN * height_range, heights.max() + _Y_MARGIN * height_range
    if has_panel:
        # J never increases with K, so its maximum under the panel is at the reserved region's left edge.
        edge_height = np.interp(np.interp(_RESERVED_LEFT, (0, 1), ax.get_xlim()), ks, heights)
        top = max(top, bottom + (edge_height - bottom) / _RESERVED_BOTTOM)
    ax.set_ylim(*scale.inverted().transform(np.array([bottom, top])))


def _draw_markers(ax: Axes, choice: Any, elbow_k: int | None) -> None:
    """Mark the chosen K with a dot and the elbow with a ring, or else the candidates with diamonds."""
    distortion_at = dict(zip(choice.ks, choice.distortions, strict=True))
    labels: dict[int, tuple[str, str]] = {}  # K -> (role, color)

    def draw_marker(k: int, label: str, marker: str, color: str, size: float, fillstyle: str) -> None:
        ax.plot(k, distortion_at[k], marker, color=color, markersize=size, fillstyle=fillstyle, label=label)

    if choice.is_unclustered:
        for k in choice.candidates:
            draw_marker(k, "candidate", "D", "C1", 9, "none")
    else:
        draw_marker(choice.k, "chosen K", "o", "C3", 7, "full")
        labels[choice.k] = "chosen", "C3"
    if elbow_k is not None:
        draw_marker(elbow_k, "elbow", "o", "0.15", 14, "none")
        labels[elbow_k] = "elbow", "C3" if elbow_k in labels else "0.15"

    # The area above and to the right of a point of a decreasing curve is empty. If two labels would overlap
    # horizontally, that of the smaller K is raised by its own height.
    for k, (role, color) in labels.items():
        is_raised = 0 < max(labels) - k < _LABEL_WIDTH * np.ptp(ax.get_xlim())
        offset = (7, 27 if is_raised else 7) if k > choice.ks[0] else (12, -12)
        style: dict[str, Any] = {"textcoords": "offset points", "color": color, "fontsize": "small"}
        ax.annotate(f"{role}\nK = {k}", (k, distortion_at[k]), offset, **style)


def _draw_criterion_panel(ax: Axes, choice: Any) -> None:
    """Draw the scores against K in an inset. An infinite score is a triangle on the top or bottom edge."""
    ks, scores = np.asarray(choice.ks), np.asarray(choice.scores, dtype=float)
    panel = ax.inset_axes(_PANEL_BOUNDS, xlim=ax.get_xlim())
    panel.plot(ks, scores, ".-", color="0.3", linewidth=1, markersize=3)
    for infinity, edge, marker in ((np.inf, 1, "^"), (-np.inf, 0, "v")):
        if (infinite_ks := ks[scores == infinity]).size:
            style: dict[str, Any] = {"color": "0.3", "markersize": 5, "clip_on": False}
            edges = np.full(infinite_ks.size, edge)
            panel.plot(infinite_ks, edges, marker, transform=panel.get_xaxis_transform(), **style)
    if not choice.is_unclustered:
        panel.axvline(choice.k, color="C3", linestyle=":", linewidth=1)
    title = _CRITERION_TITLES.get(choice.criterion, f"score of {choice.criterion}\n(higher is better)")
    panel.set_title(title, loc="right", fontsize="x-small", pad=4, **LITERAL_TEXT)
    panel.margins(y=0.15)
    panel.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    panel.yaxis.set_major_locator(MaxNLocator(3))
    panel.yaxis.set_major_formatter("{x:g}")  # the default's offset text would overlap the title
    panel.tick_params(labelsize="x-small", length=2, pad=1.5)


def _format_result(choice: Any) -> str:
    """Return the title: the number of clusters or the candidates, and the p-value if there is one."""
    p_value = ""
    if not math.isnan(choice.p_value):
        p_value = " (p < 0.001)" if choice.p_value < 0.001 else f" (p = {choice.p_value:.2g})"
    if not choice.is_unclustered:
        return f"{choice.k} cluster{'s' * (choice.k > 1)}{p_value}"
    candidates = ", ".join(map(str, choice.candidates))
    return f"No natural groups{p_value}" + (candidates and f"\nTo segment anyway (◇): K = {candidates}")
