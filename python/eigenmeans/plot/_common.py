"""Helpers common to the plots: axes, input validation, colors and row sampling."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
lazy import matplotlib.pyplot as plt  # selects a backend, which callers with their own figure do not need

from .._data.masks import as_unmasked_array
from .._data.validation import is_dask

MAX_POINTS = 20_000
_MIN_POINTS_PER_CLUSTER = 30

# Text settings under which a user's "$" or "_" is drawn literally, not parsed as mathtext or TeX.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def get_or_create_axes(ax: Axes | None, projection: str | None = None) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    return plt.figure(layout="constrained").add_subplot(projection=projection)


def set_integer_x_axis(ax: Axes, label: str) -> None:
    """Label the x axis, and restrict its ticks to integers."""
    ax.set_xlabel(label)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def to_indexable_matrix(X: Any) -> Any:
    """Return `X` as an array or a CSR matrix, which support row indexing."""
    if is_dask(X):
        raise TypeError(
            "X is a Dask collection, which a plot would have to load entirely. "
            "Pass a sample of its rows, such as X[::100].compute() or X.sample(frac=0.01).compute()."
        )
    matrix = X.tocsr() if hasattr(X, "tocsr") else as_unmasked_array(X, "X")
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise ValueError(f"X must have one row per sample and at least one column, not shape {matrix.shape}.")
    return matrix


def get_feature_labels(X: Any, feature_names: Sequence[str] | None, column_count: int) -> list[str]:
    """Return `feature_names`, or else the columns of a data frame `X`, or else x0, x1, ..."""
    names = (
        feature_names
        if feature_names is not None
        else getattr(X, "columns", [f"x{j}" for j in range(column_count)])
    )
    if len(names) != column_count:
        raise ValueError(f"feature_names has {len(names)} names for {column_count} columns.")
    return [str(name) for name in names]


def encode_labels(labels: ArrayLike, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct labels, and each row's index among them."""
    labels = as_unmasked_array(labels, "labels")
    if labels.shape != (n_rows,):
        raise ValueError(f"labels must hold one value for each of the {n_rows} rows, not {labels.shape}.")
    return np.unique(labels, return_inverse=True)


def get_label_colors(labels: np.ndarray) -> np.ndarray:
    """Return a color for each of the distinct `labels`; the palette repeats after 20."""
    palette = colormaps["tab20"](np.r_[0:20:2, 1:20:2])
    # Integer labels index the palette, so a cluster's color does not depend on which others are present.
    is_palette_index = labels.dtype.kind in "iu" and np.isin(labels, range(len(palette))).all()
    return palette[labels if is_palette_index else np.arange(len(labels)) % len(palette)]


def sample_row_indices(groups: np.ndarray, max_points: int) -> np.ndarray:
    """Return about `max_points` row indices, oversampling small `groups`, in random drawing order."""
    if max_points < 1:
        raise ValueError(f"max_points must be at least 1, not {max_points}.")
    sizes = np.bincount(groups)
    min_points = min(_MIN_POINTS_PER_CLUSTER, max_points / len(sizes))
    probability = np.maximum(max_points / len(groups), min_points / sizes)
    rng = np.random.default_rng(0)
    return rng.permutation(np.flatnonzero(rng.random(len(groups)) < probability[groups]))


def scatter_rows(ax: Axes, points: np.ndarray, color: Any, n_rows: int) -> None:
    """Scatter `points`, smaller and more transparent if many. Add a note if they are fewer than `n_rows`."""
    size = float(np.clip(12_000 / max(len(points), 1), 3, 25))
    style: dict[str, Any] = {"s": size, "alpha": 0.45 + size / 60, "linewidths": 0}
    ax.scatter(*points.T, color=color, rasterized=len(points) > 2_000, **style)
    if len(points) < n_rows:
        ax.set_title(f"{len(points):,} of {n_rows:,} rows drawn", loc="right", fontsize="small", color="0.4")


def format_component_label(index: int, variance_ratio: float) -> str:
    """Return the name of a principal component, with its explained variance ratio."""
    return f"PC{index + 1} ({variance_ratio:.1%})"
