"""The textbook steps of K-means and PCA as plain functions, on the same kernels as the estimators.

Rows are samples, and indices start at 0.
"""

from typing import Any

import numpy as np

from ._data.masks import as_unmasked_array
from ._data.matrix import Csr, as_matrix, get_working_dtype
from ._exceptions import create_overflow_error
from ._kmeans.dataset import as_centers, create_dataset, reject_non_finite
from ._kmeans.prediction import find_labels
from ._parameters import derive_seeds, validate_integer, validate_option, validate_real
from ._pca.accuracy import check_underflow, compute_column_scale, count_components_for_fraction
from ._pca.config import SCALES
from ._pca.moments import COLUMNS, SCATTER, compute_moments
from ._runtime.native import core

__all__ = [
    "closest_centroids",
    "components_for_variance",
    "compute_centroids",
    "covariance",
    "distortion",
    "init_centroids",
    "normalize_features",
    "pca",
    "project",
    "recover",
]

_MAX_JACOBI_COLUMNS = 16  # beyond which JacobiSVD is slower than the tridiagonal eigensolver


def init_centroids(X: Any, k: int, random_state: Any = None) -> np.ndarray:
    """Return `k` distinct rows of `X`, drawn at random.

    A row that equals an earlier one is skipped, as long as `X` has `k` distinct rows.
    """
    matrix = as_matrix(X)
    n_rows = matrix.shape[0]
    if validate_integer("k", k, 1) > n_rows:
        raise ValueError(f"k={k} is more than the {n_rows} rows of X. Ask for fewer centroids.")
    seed = derive_seeds(random_state, 1)[0]
    if isinstance(matrix, np.ndarray):
        rows = matrix[core.sample_row_indices(n_rows, k, rng_seed=seed)].astype(
            get_working_dtype(matrix), copy=False
        )
        # Nearly always one column shows that the rows differ.
        if len(set(rows[:, -1].tolist())) == k and np.isfinite(rows).all():
            return rows
    dataset, sample_size = create_dataset(matrix, None, False, 0), k
    while True:
        rows = _read_finite_rows(dataset, core.sample_row_indices(n_rows, sample_size, rng_seed=seed))
        first_indices: dict[bytes, int] = {}
        for index, row in enumerate(rows + 0.0):  # which turns -0.0 into 0.0
            first_indices.setdefault(row.tobytes(), index)
        if len(first_indices) >= k or sample_size == n_rows:
            return rows[np.resize(list(first_indices.values()), k)].astype(
                get_working_dtype(matrix), copy=False
            )
        sample_size = min(n_rows, 4 * sample_size)


def closest_centroids(X: Any, centroids: Any) -> np.ndarray:
    """Return the index of each row's nearest centroid. The lowest index wins a tie."""
    return find_labels(as_matrix(X), as_centers(centroids, "centroids"), False, 0)


def compute_centroids(X: Any, labels: Any, k: int) -> np.ndarray:
    """Return the mean of each of the `k` clusters. An empty cluster is a ValueError."""
    matrix = as_matrix(X)
    labels = _as_labels(labels, matrix.shape[0], validate_integer("k", k, 1))
    if k > len(labels):
        raise ValueError(
            f"Cluster {np.setdiff1d(np.arange(len(labels) + 1), labels)[0]} is empty: k is too large."
        )
    dataset = create_dataset(matrix, None, False, 0)
    # Summing differences from any row of the same cluster avoids cancellation.
    member_rows = np.zeros(k, np.intp)
    step = max(1, len(labels) // (64 * k))
    member_rows[labels[::step]] = np.arange(0, len(labels), step)
    summary = dataset.summarize_clusters(_read_finite_rows(dataset, member_rows), labels)
    if not summary.weights.all():
        raise ValueError(
            f"Cluster {np.argmin(summary.weights)} is empty, so it has no mean. Reseed it or lower k."
        )
    return summary.means.astype(get_working_dtype(matrix), copy=False)


def distortion(X: Any, centroids: Any, labels: Any) -> float:
    """Return J, the mean squared distance from each row to the centroid that its label names."""
    matrix, centers = as_matrix(X), as_centers(centroids, "centroids")
    labels = _as_labels(labels, matrix.shape[0], len(centers))
    return create_dataset(matrix, None, False, 0, centers).compute_inertia(centers, labels) / len(labels)


def normalize_features(X: Any, scale: str | None = "std") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Center each column and divide it by its scale.

    Parameters
    ----------
    X : array-like of shape (m, n)
    scale : {"std", "range", None}, default="std"
        The standard deviation has divisor m - 1. A constant column keeps scale 1.

    Returns
    -------
    X_normalized : ndarray of shape (m, n)
    mean, scale : float64 ndarray of shape (n,)
    """
    matrix = _as_dense(X, "X")
    moments = compute_moments(matrix, None, COLUMNS, 0)
    mean, divisor = moments.mean, compute_column_scale(moments, validate_option("scale", scale, SCALES))
    if divisor is not None:
        check_underflow(moments, is_scaled=True)
    return (
        core.standardize_rows(matrix, mean=mean, scale=divisor),
        mean,
        np.ones_like(mean) if divisor is None else divisor,
    )


def covariance(X: Any) -> np.ndarray:
    """Return (1/m) X'X. `X` is taken as given, so center it first."""
    sigma, dtype = _compute_second_moments(X)
    return _cast_checked(sigma, dtype)


def pca(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the SVD of ``covariance(X)``: `U`, whose columns are the axes, and the vector `S`."""
    sigma, dtype = _compute_second_moments(X)
    if len(sigma) <= _MAX_JACOBI_COLUMNS:
        values, axes = core.compute_jacobi_svd(sigma)
    else:
        eigensolver = core.SymmetricEigensolver(sigma)
        values, axes = (
            eigensolver.compute_eigenvalues(len(sigma)),
            eigensolver.compute_eigenvectors(len(sigma)),
        )
    core.normalize_signs(axes, tie_tolerance=1e-9)
    return axes.T.astype(dtype, copy=False), _cast_checked(values, dtype)


def components_for_variance(S: Any, retained: float = 0.99) -> int:
    """Return the smallest k for which ``sum(S[:k]) / sum(S)`` is at least `retained`, within rounding."""
    values = as_unmasked_array(S, "S")
    is_vector = values.ndim == 1 and values.size and values.dtype.kind in "iuf"
    if not (is_vector and np.isfinite(values).all() and values.min() >= 0):
        raise ValueError("S must be a vector of variances, finite and not negative.")
    if not 0 < validate_real("retained", retained, 0) <= 1:
        raise ValueError(f"retained must be a fraction above 0 and at most 1, such as 0.99, not {retained}.")
    is_float32 = values.dtype == np.float32
    values = values.astype(np.float64) / (values.max() or 1)  # whose sum cannot overflow
    return min(len(values), count_components_for_fraction(values, values.sum(), retained, is_float32))


def project(X: Any, U: Any, k: int) -> np.ndarray:
    """Return ``X @ U[:, :k]``."""
    matrix, axes = as_matrix(X), _get_leading_axes(U, k)
    if matrix.shape[1] != axes.shape[1]:
        raise ValueError(f"X has {matrix.shape[1]} columns, but U has {axes.shape[1]} rows.")
    return core.project_rows(matrix, axes)


def recover(Z: Any, U: Any, k: int) -> np.ndarray:
    """Return ``Z @ U[:, :k].T``."""
    scores, axes = _as_dense(Z, "Z"), _get_leading_axes(U, k)
    if scores.shape[1] != k:
        raise ValueError(f"Z has {scores.shape[1]} columns, but k is {k}.")
    return core.reconstruct_rows(scores, axes)


def _as_dense(values: Any, name: str) -> np.ndarray:
    matrix = as_matrix(values, name)
    if isinstance(matrix, Csr):
        raise TypeError(
            f"{name} is sparse, and this step would make it dense. PCA takes sparse input as it is."
        )
    return matrix


def _read_finite_rows(dataset: core.Dataset, indices: np.ndarray) -> np.ndarray:
    rows = dataset.read_rows(indices)
    if not np.isfinite(rows).all():
        reject_non_finite(dataset)
    return rows


def _as_labels(labels: Any, n_rows: int, k: int) -> np.ndarray:
    labels = as_unmasked_array(labels, "labels")
    if labels.shape != (n_rows,) or labels.dtype.kind not in "iu":
        raise ValueError(f"labels must be {n_rows} integers, not {labels.dtype} of shape {labels.shape}.")
    if labels.min() < 0 or labels.max() >= k:
        raise ValueError(f"labels must be from 0 to {k - 1}, but run from {labels.min()} to {labels.max()}.")
    return labels


def _compute_second_moments(X: Any) -> tuple[np.ndarray, np.dtype]:
    matrix = as_matrix(X)
    moments = compute_moments(matrix, None, SCATTER, 0)
    assert moments.scatter is not None
    with np.errstate(over="ignore"):
        sigma = moments.scatter / moments.weight + np.multiply.outer(moments.mean, moments.mean)
    return _cast_checked(sigma, sigma.dtype), get_working_dtype(matrix)


def _cast_checked(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if not values.max() <= np.finfo(dtype).max:
        raise create_overflow_error()
    return values.astype(dtype, copy=False)


def _get_leading_axes(U: Any, k: int) -> np.ndarray:
    axes = _as_dense(U, "U").T
    if validate_integer("k", k, 1) > len(axes):
        raise ValueError(f"k={k} is more than the {len(axes)} columns of U.")
    if not np.isfinite(axes[:k]).all():
        raise ValueError("U contains NaN or infinity.")
    return axes[:k]
