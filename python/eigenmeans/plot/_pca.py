"""Plots of a PCA."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from matplotlib.ticker import PercentFormatter

from .._pca.accuracy import count_components_for_fraction
from ._common import (
    LITERAL_TEXT,
    MAX_POINTS,
    format_component_label,
    get_feature_labels,
    get_or_create_axes,
    sample_row_indices,
    scatter_rows,
    set_integer_x_axis,
    to_indexable_matrix,
)


def scree(pca: Any, *, threshold: float | None = None, ax: Axes | None = None) -> Axes:
    """Draw each component's explained variance ratio, the cumulative ratio, and a threshold for it.

    Parameters
    ----------
    pca : fitted PCA or IncrementalPCA
    threshold : float in (0, 1], optional
        The cumulative ratio to mark; by default ``pca.n_components`` if that is a float.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
    """
    variance_ratios = np.asarray(pca.explained_variance_ratio_, dtype=float)
    if threshold is None and isinstance(pca.n_components, float | np.floating):
        threshold = float(pca.n_components)
    if threshold is not None and not 0 < threshold <= 1:
        raise ValueError(f"threshold must be a fraction in (0, 1], such as 0.99, not {threshold}.")
    counts, cumulative_ratios = np.arange(1, len(variance_ratios) + 1), np.cumsum(variance_ratios)

    ax = get_or_create_axes(ax)
    bar_width, marker = (0.8, "o") if len(variance_ratios) <= 50 else (1, "")
    ax.bar(counts, variance_ratios, width=bar_width, color="C0", label="each component")
    ax.plot(counts, cumulative_ratios, marker=marker, markersize=4, color="C1", label="cumulative")
    if threshold is not None:
        is_float32 = pca.explained_variance_ratio_.dtype == np.float32
        sufficient_counts = counts[
            count_components_for_fraction(variance_ratios, 1, threshold, is_float32) - 1 :
        ]
        outcome = f"at component {sufficient_counts[0]}" if len(sufficient_counts) else "not reached"
        ax.axhline(threshold, color="0.4", linestyle=":", label=f"{100 * threshold:g}% {outcome}")
        if len(sufficient_counts):
            ax.axvline(int(sufficient_counts[0]), color="0.4", linestyle=":")
    set_integer_x_axis(ax, "component")
    ax.set(ylabel="explained variance ratio", ylim=(0, 1.04))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="center right")
    return ax


def biplot(
    pca: Any,
    X: Any,
    *,
    feature_names: Sequence[str] | None = None,
    max_arrows: int = 10,
    max_points: int = MAX_POINTS,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows on the first two components, with an arrow for the loadings of each column.

    All arrows are scaled by one factor to fill the plot: compare their directions and lengths with
    each other, not with the axes.

    Parameters
    ----------
    pca : fitted PCA or IncrementalPCA with at least two components
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    feature_names : sequence of str, optional
        By default a data frame's names.
    max_arrows : int, default=10
        Only this many of the longest arrows are drawn.
    max_points : int, default=20000
        About how many rows to draw.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
    """
    if len(pca.components_) < 2:
        raise ValueError("A biplot needs two components. Fit the PCA with n_components=2 or more.")
    matrix = to_indexable_matrix(X)
    names = get_feature_labels(X, feature_names, matrix.shape[1])
    rows = sample_row_indices(np.zeros(matrix.shape[0], dtype=int), max_points)
    # A data frame is transformed before sampling, so that the model can check its column names.
    scores = np.asarray(pca.transform(X))[rows] if hasattr(X, "columns") else pca.transform(matrix[rows])
    points = np.asarray(scores)[:, :2]
    # loading = axis * standard deviation along it
    loadings = pca.components_[:2].T * np.sqrt(pca.explained_variance_[:2])
    lengths = np.hypot(*loadings.T)
    longest = np.argsort(-lengths)[:max_arrows]
    tips = loadings[longest] * np.quantile(np.hypot(*points.T), 0.95) / (lengths.max() or 1)

    ax = get_or_create_axes(ax)
    scatter_rows(ax, points, "#8fb8de", matrix.shape[0])
    outline = [withStroke(linewidth=2.5, foreground="white")]
    line_height = 0.045 * max(np.ptp(points[:, 1]), 0.7 * np.ptp(points[:, 0]))
    label_positions = _separate_labels(tips, line_height)
    for column, tip, label_position in zip(longest, tips, label_positions, strict=True):
        ax.annotate(
            "", tip, (0, 0), arrowprops={"arrowstyle": "->", "color": "C3", "shrinkA": 0, "shrinkB": 0}
        )
        label = f" {names[column]} "
        side = "left" if tip[0] >= 0 else "right"
        ax.annotate(
            label, label_position, ha=side, va="center", color="C3", path_effects=outline, **LITERAL_TEXT
        )
        ax.plot(*np.transpose([tip, label_position]), color="0.4", linewidth=0.6, linestyle=":")
        # Text does not extend the data limits, so add its estimated width.
        ax.update_datalim(
            [tip, label_position + np.array([np.copysign(line_height / 2, tip[0]) * len(label), 0])]
        )
    ax.autoscale_view()
    ax.set_aspect("equal", adjustable="datalim")  # preserves the angles between arrows
    ax.set_xlabel(format_component_label(0, pca.explained_variance_ratio_[0]))
    ax.set_ylabel(format_component_label(1, pca.explained_variance_ratio_[1]))
    return ax


def _separate_labels(tips: np.ndarray, spacing: float) -> np.ndarray:
    """Return label positions at least `spacing` apart vertically: correlated columns have similar `tips`."""
    label_positions = tips.copy()
    for side, direction in ((tips[:, 0] >= 0, 1), (tips[:, 0] < 0, -1)):
        order = np.flatnonzero(side)[np.argsort(tips[side, 1])]
        heights, offsets = tips[order, 1], spacing * np.arange(len(order))
        # Average two solutions: shift each label above its predecessor, or below its successor.
        shifted_up = np.maximum.accumulate(heights - offsets)
        shifted_down = np.minimum.accumulate((heights - offsets)[::-1])[::-1]
        label_positions[order, 1] = offsets + (shifted_up + shifted_down) / 2
        moved = order[shifted_up > shifted_down]
        # Align the moved labels beyond their arrow tips, which leaves room for the leader lines.
        label_positions[moved, 0] = direction * (abs(tips[moved, 0]).max(initial=0) + 2 * spacing)
    return label_positions


def components(pca: Any, shape: Sequence[int], *, count: int = 16, ax: Axes | None = None) -> Axes:
    """Draw the leading components as a grid of images, row by row, each scaled to the full color range.

    Parameters
    ----------
    pca : fitted PCA or IncrementalPCA
    shape : (height, width) or (height, width, 3)
        The shape of the images that were flattened into rows. Gray images are drawn from blue (negative)
        to red (positive); in color images, mid-gray is zero.
    count : int, default=16
        The maximum number of components to draw.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
    """
    n_features = pca.components_.shape[1]
    if len(shape) < 2 or tuple(shape[2:]) not in ((), (3,)) or math.prod(shape) != n_features:
        raise ValueError(
            f"shape must be (height, width) or (height, width, 3) with {n_features} values, got {shape}."
        )
    if count < 1:
        raise ValueError(f"count must be at least 1, not {count}.")
    drawn_components = pca.components_[:count]
    column_count = math.ceil(math.sqrt(len(drawn_components)))
    height = shape[0] / shape[1]  # of one image, whose width is 1
    column_pitch, row_pitch = 1.1, height + 0.3

    ax = get_or_create_axes(ax)
    for index, axis in enumerate(drawn_components):
        left, top = index % column_count * column_pitch, index // column_count * row_pitch
        image = (0.5 + 0.5 * axis / abs(axis).max()).reshape(shape)
        ax.imshow(
            image, cmap="RdBu_r", vmin=0, vmax=1, origin="upper", extent=(left, left + 1, top + height, top)
        )
        label = format_component_label(index, pca.explained_variance_ratio_[index])
        ax.text(left + 0.5, top - 0.03, label, ha="center", va="bottom", fontsize=min(10, 32 / column_count))
    ax.set(
        xlim=(-0.05, column_count * column_pitch - 0.05),
        ylim=(math.ceil(len(drawn_components) / column_count) * row_pitch - 0.25, -0.25),
    )
    ax.set_axis_off()
    return ax
