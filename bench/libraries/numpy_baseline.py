"""K-means and PCA in plain NumPy: a timed baseline, the source of fixed centers, and a float64 reference."""

from types import SimpleNamespace

import numpy as np


def find_nearest_centers(X: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return the index of each row's nearest center."""
    # argmin |x - c|^2 = argmin |c|^2 / 2 - x.c, over blocks of rows that stay in the cache
    half_norms = (centers**2).sum(axis=1) / 2
    block_size = max(1024, 2**18 // len(centers))
    blocks = (X[start : start + block_size] for start in range(0, X.shape[0], block_size))
    return np.concatenate([(half_norms - block @ centers.T).argmin(axis=1) for block in blocks])


def compute_means(X: np.ndarray, labels: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return the mean of each cluster. An empty cluster keeps its row of `centers`."""
    counts = np.bincount(labels, minlength=len(centers))
    is_nonempty = counts > 0
    sums = np.add.reduceat(X[np.argsort(labels)], (counts.cumsum() - counts)[is_nonempty])
    means = centers.copy()
    means[is_nonempty] = sums / counts[is_nonempty, None]
    return means


def fit_lloyd(X: np.ndarray, centers: np.ndarray, max_iter: int) -> SimpleNamespace:
    """Run Lloyd iterations from `centers` until no center changes, at most `max_iter` times."""
    iteration_count, previous_centers = 0, np.empty(0)
    while iteration_count < max_iter and not np.array_equal(centers, previous_centers):
        previous_centers, centers = centers, compute_means(X, find_nearest_centers(X, centers), centers)
        iteration_count += 1
    return SimpleNamespace(cluster_centers_=centers, n_iter_=iteration_count)


def select_initial_centers(X: np.ndarray, k: int) -> np.ndarray:
    """Return `k` distinct rows of `X`, the same ones in every process."""
    rng = np.random.default_rng(0)
    sample = X[rng.choice(X.shape[0], min(X.shape[0], 2 * k + 16), replace=False)]
    sample = sample if isinstance(sample, np.ndarray) else sample.toarray()
    return rng.permutation(np.unique(sample, axis=0))[:k]


def compute_fitted_centers(X: np.ndarray, k: int) -> np.ndarray:
    """Return centers that resemble a fitted model's: two Lloyd iterations on about 20 rows per center."""
    return fit_lloyd(X[:: max(1, len(X) // (20 * k))], select_initial_centers(X, k), 2).cluster_centers_


def resolve_component_count(variances: np.ndarray, k: float) -> int:
    """Return `k` if it is a count, else the fewest components that keep the fraction `k` of the variance."""
    return int(k if k >= 1 else np.searchsorted(variances.cumsum(), k * variances.sum()) + 1)


def fit_pca(X: np.ndarray, k: float) -> SimpleNamespace:
    """Eigendecompose the covariance matrix or the Gram matrix, whichever is smaller."""
    mean = X.mean(axis=0)
    centered = X - mean
    is_tall = X.shape[0] >= X.shape[1]
    eigenvalues, eigenvectors = np.linalg.eigh(centered.T @ centered if is_tall else centered @ centered.T)
    count = resolve_component_count(eigenvalues[::-1], k)
    eigenvalues, axes = eigenvalues[::-1][:count], eigenvectors.T[::-1][:count].copy()
    if not is_tall:
        axes = axes @ centered / np.sqrt(eigenvalues)[:, None]  # v = X'u / s
    return SimpleNamespace(mean_=mean, components_=axes, explained_variance_=eigenvalues / (len(X) - 1))
