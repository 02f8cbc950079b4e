"""Plots of a clustering."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from numpy.typing import ArrayLike

import eigenmeans as em

from .._data.masks import as_unmasked_array
from ._common import (
    LITERAL_TEXT,
    MAX_POINTS,
    encode_labels,
    format_component_label,
    get_feature_labels,
    get_label_colors,
    get_or_create_axes,
    sample_row_indices,
    scatter_rows,
    set_integer_x_axis,
    to_indexable_matrix,
)

_MAX_LABELED_CLUSTERS = 50


def history(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the distortion J at each iteration of the run that produced a model.

    Parameters
    ----------
    model : fitted KMeans
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
    """
    if not hasattr(model, "history_"):
        raise ValueError(f"This {type(model).__name__} has no history_. Pass a KMeans after calling its fit.")
    distortions = model.history_
    ax = get_or_create_axes(ax)
    ax.plot(np.arange(1, len(distortions) + 1), distortions, "o-", markersize=3)
    set_integer_x_axis(ax, "iteration")
    ax.set_ylabel("distortion J")
    ax.ticklabel_format(axis="y", useOffset=False)  # with an offset, a nearly constant J appears to drop to 0
    return ax


def clusters(
    X: Any,
    labels: ArrayLike,
    *,
    dimensions: int = 2,
    feature_names: Sequence[str] | None = None,
    max_points: int = MAX_POINTS,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows colored by cluster, with each cluster's label at the mean of its drawn rows.

    Rows with more columns than `dimensions` are projected onto the principal axes of the drawn rows.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    labels : array of shape (n_samples,)
        Such as a fitted model's ``labels_``.
    dimensions : {2, 3}, default=2
    feature_names : sequence of str, optional
        Axis labels for columns that are drawn without projection; by default a data frame's names.
    max_points : int, default=20000
        About how many rows to draw. Small clusters are oversampled.
    ax : Axes, optional
        Where to draw, with ``projection="3d"`` for three dimensions; by default a new figure.

    Returns
    -------
    Axes
    """
    matrix = to_indexable_matrix(X)
    n_rows, n_columns = matrix.shape
    if dimensions not in (2, 3) or (dimensions == 3 and min(matrix.shape) < 3):
        raise ValueError(
            "dimensions must be 2, or 3 if X has at least 3 rows and 3 columns; "
            f"got {dimensions!r} for X of shape {matrix.shape}."
        )
    if ax is not None and (ax.name == "3d") != (dimensions == 3):
        raise ValueError("dimensions=3 needs axes made with projection='3d', and dimensions=2 needs 2D axes.")
    unique_labels, groups = encode_labels(labels, n_rows)
    rows = sample_row_indices(groups, max_points)
    groups, sample = groups[rows], matrix[rows]
    project, axis_labels = _fit_projection(
        sample, dimensions, get_feature_labels(X, feature_names, n_columns)
    )
    points = project(sample)
    if points.shape[1] == 1:  # one strip per cluster
        jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(rows))
        points, axis_labels = np.column_stack([points, groups + jitter]), [*axis_labels, ""]

    ax = get_or_create_axes(ax, "3d" if dimensions == 3 else None)
    palette = get_label_colors(unique_labels)
    scatter_rows(ax, points, palette[groups], n_rows)
    if len(unique_labels) <= _MAX_LABELED_CLUSTERS:
        for group in np.unique(groups):
            _draw_cluster_label(ax, points[groups == group].mean(axis=0), str(unique_labels[group]))
    if not axis_labels[1]:
        ax.set_yticks([])
    _label_axes(ax, axis_labels)
    return ax


def centroid_paths(X: Any, path: ArrayLike, *, max_points: int = MAX_POINTS, ax: Axes | None = None) -> Axes:
    """Draw how each center moved, on a scatter plot of the rows, from a circle to a cross.

    Rows with more than two columns are projected onto the principal axes of the drawn rows.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    path : array of shape (n_steps, n_clusters, n_features)
        The centers at each step, such as the ``centers`` that a fit's callback receives.
    max_points : int, default=20000
        About how many rows to draw.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
    """
    matrix, steps = to_indexable_matrix(X), as_unmasked_array(path, "path")
    n_rows, n_columns = matrix.shape
    if min(matrix.shape) < 2:
        raise ValueError(f"X must have at least 2 rows and 2 columns, got shape {matrix.shape}.")
    if steps.ndim != 3 or steps.shape[2] != n_columns or not steps.size:
        raise ValueError(f"path must have shape (n_steps, n_clusters, {n_columns}), not {steps.shape}.")
    sample = matrix[sample_row_indices(np.zeros(n_rows, dtype=int), max_points)]
    project, axis_labels = _fit_projection(sample, 2, get_feature_labels(X, None, n_columns))
    trajectories = project(steps.reshape(-1, n_columns)).reshape(len(steps), -1, 2).swapaxes(0, 1)

    ax = get_or_create_axes(ax)
    scatter_rows(ax, project(sample), "0.7", n_rows)
    palette = get_label_colors(np.arange(len(trajectories)))
    for trajectory, color in zip(trajectories, palette, strict=True):
        ax.plot(*trajectory.T, ".-", color=color)
    for step, marker, label in ((0, "o", "start"), (-1, "X", "end")):
        x, y = trajectories[:, step].T
        ax.scatter(x, y, 90, marker=marker, color=palette, edgecolors="black", zorder=3, label=label)
    ax.legend(loc="upper right")
    _label_axes(ax, axis_labels)
    return ax


def _fit_projection(
    sample: Any, dimensions: int, names: list[str]
) -> tuple[Callable[[Any], np.ndarray], list[str]]:
    """Return a projection of rows to at most `dimensions` coordinates, and the coordinates' names."""
    if sample.shape[1] <= dimensions or sample.shape[0] <= dimensions:
        return lambda rows: _to_dense(rows[:, :dimensions]), names[:dimensions]
    pca = em.PCA(dimensions, random_state=0).fit(sample)
    return pca.transform, [format_component_label(*item) for item in enumerate(pca.explained_variance_ratio_)]


def _to_dense(rows: Any) -> np.ndarray:
    return np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows, dtype=float)


def _draw_cluster_label(ax: Any, point: np.ndarray, name: str) -> None:
    outline = [withStroke(linewidth=3, foreground="white")]
    ax.text(
        *point, name, ha="center", va="center", weight="bold", zorder=10, path_effects=outline, **LITERAL_TEXT
    )


def _label_axes(ax: Axes, axis_labels: list[str]) -> None:
    for axis, label in zip("xyz", axis_labels, strict=False):
        getattr(ax, f"set_{axis}label")(label, **LITERAL_TEXT)
