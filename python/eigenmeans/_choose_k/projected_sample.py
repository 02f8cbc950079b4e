"""Turns a sample of rows into the continuous, low-dimensional points that the separation test needs."""

from typing import Any

import numpy as np

from .._data.matrix import Csr, Matrix
from .._data.operations import as_scipy
from .._estimators.pca import PCA
from .dequantization import draw_dequantization_noise

# A column with less of its unit vector in the kept components is mixed with so many others that its grid
# cannot be seen. At most 20 columns per component have more.
_MIN_LEVERAGE = 0.05


def project_sample(
    rows: Matrix, max_dimensions: int, spherical: bool, threads: int, rng: np.random.Generator
) -> np.ndarray:
    """Return centered float64 points on their principal axes, the first of which has variance 1.

    Structure that is no evidence of clusters is removed: the grid of integer-valued columns, repeated rows,
    and the curvature of the unit sphere.
    """
    if rows.shape[0] < 2:
        return np.zeros((rows.shape[0], 0))
    values = _convert_rows(rows, spherical)
    lengths = np.sqrt((values * values).sum(axis=1))[:, None] if spherical else np.ones((1, 1))
    matrix = values * (1 / lengths) if spherical else values
    pca = PCA(min(max_dimensions, matrix.shape[0] - 1, matrix.shape[1]), n_threads=threads or None)
    points = pca.set_output(transform="default").fit_transform(matrix)
    axes = pca.components_ * (pca.explained_variance_ > 0)[:, None]
    # Equal rows have equal products with any vector, and other rows almost never do.
    keys = (matrix * rng.random(matrix.shape[1])).sum(axis=1)
    distinct_rows = np.sort(np.unique(keys, return_index=True)[1])

    visible = np.flatnonzero(np.square(axes).sum(axis=0) > _MIN_LEVERAGE)
    columns = values[:, visible] if isinstance(values, np.ndarray) else values[:, visible].toarray()
    noise, log_cell_count = draw_dequantization_noise(columns, len(distinct_rows), rng)
    projected_noise = np.einsum("ij,kj", noise, axes[:, visible])
    if spherical:
        # (x + noise) / |x + noise|, on the axes
        noisy_squares = np.square(lengths) + (noise * (2 * columns + noise)).sum(axis=1, keepdims=True)
        directions = ((points + axes @ pca.mean_) * lengths + projected_noise) / np.sqrt(noisy_squares)
        points = directions * _draw_radii(pca.mean_, len(points), rng)
    else:
        points += projected_noise
    # Independent rows coincide only on a grid with fewer cells than there are pairs of rows. Up to d + 1
    # distinct rows do not fill a grid of d columns.
    is_crowded_grid = log_cell_count <= 2 * np.log(len(points)) and len(distinct_rows) > len(visible) + 1 > 1
    return _rotate_to_principal_axes(points if is_crowded_grid else points[distinct_rows])


def _convert_rows(rows: Matrix, spherical: bool) -> Any:
    """Return a float64 NumPy or SciPy array whose largest magnitude is near 1."""
    matrix = (as_scipy(rows) if isinstance(rows, Csr) else rows).astype(np.float64)
    if isinstance(matrix, np.ndarray) and not spherical:
        matrix -= matrix[0].copy()  # A large offset would make distinct rows look equal.
    # A power of two keeps squares in range and rounds nothing.
    exponent = int(np.frexp(abs(matrix).max())[1])
    return matrix * 2.0 ** -max(exponent, -1000)


def _draw_radii(mean: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return a column of lengths for unit vectors, since a uniform circle projects to two density peaks.

    Vectors in a narrow cone, whose `mean` is long, keep a length near 1.
    """
    # radius = U^(1 / d) is uniform in the d-dimensional ball.
    radii = rng.random((count, 1)) ** (1 / len(mean))
    return 1 - (1 - radii) * (1 - float(np.square(mean).sum()))


def _rotate_to_principal_axes(points: np.ndarray) -> np.ndarray:
    centered = points - points.mean(axis=0)
    variances, axes = np.linalg.eigh(np.einsum("ij,ik", centered, centered) / len(points))
    # Below this fraction of the largest variance, eigh returns rounding noise.
    kept = np.flatnonzero(variances > 1e-14 * variances[-1])[::-1]
    rotation: np.ndarray = axes[:, kept] / float(variances[-1] or 1) ** 0.5
    return np.einsum("ij,jk", centered, rotation)
