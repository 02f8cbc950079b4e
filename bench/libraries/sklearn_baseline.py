"""The scikit-learn, joblib or NumPy equivalent of each public name of eigenmeans."""

from types import SimpleNamespace
from typing import Any

import joblib
import numpy as np
from sklearn import cluster, decomposition, metrics, pipeline, preprocessing

from . import numpy_baseline

MiniBatchKMeans = cluster.MiniBatchKMeans
IncrementalPCA = decomposition.IncrementalPCA
kmeans_plusplus = cluster.kmeans_plusplus
silhouette_samples = metrics.silhouette_samples
silhouette_score = metrics.silhouette_score
save, load = joblib.dump, joblib.load

# The textbook formulas, without input validation.
steps = SimpleNamespace(
    init_centroids=lambda X, k: X[np.random.default_rng().choice(len(X), k, replace=False)],
    closest_centroids=numpy_baseline.find_nearest_centers,
    compute_centroids=lambda X, labels, k: numpy_baseline.compute_means(X, labels, X[:k]),
    distortion=lambda X, centers, labels: ((X - centers[labels]) ** 2).sum() / len(X),
    normalize_features=lambda X: (X - X.mean(axis=0)) / X.std(axis=0, ddof=1),
    covariance=lambda X: X.T @ X / len(X),
    pca=lambda X: np.linalg.svd(steps.covariance(X), hermitian=True)[:2],
    components_for_variance=numpy_baseline.resolve_component_count,
    project=lambda X, U, k: X @ U[:, :k],
    recover=lambda Z, U, k: Z @ U[:, :k].T,
)


def KMeans(k: int, metric: str = "euclidean", **options: Any) -> Any:
    """Return scikit-learn's K-means, after a `Normalizer` if `metric` is "cosine"."""
    model = cluster.KMeans(k, **options)
    return pipeline.make_pipeline(preprocessing.Normalizer(), model) if metric == "cosine" else model


def PCA(k: int, scale: str | None = None) -> Any:
    """Return scikit-learn's PCA, after a `StandardScaler` if `scale` is set."""
    model = decomposition.PCA(k)
    return pipeline.make_pipeline(preprocessing.StandardScaler(), model) if scale else model


def choose_k(X: Any, ks: range, **options: Any) -> Any:
    """Fit each K in `ks`. Return the best model by Calinski-Harabasz, which is undefined for K = 1."""
    models = [KMeans(k, **options).fit(X) for k in ks]
    return max(models[1:], key=lambda model: metrics.calinski_harabasz_score(X, model.labels_))


def fit_weighted_pca(X: Any, sample_weight: np.ndarray) -> Any:
    """Decompose the weighted covariance in NumPy, as scikit-learn's PCA takes no weights."""
    return np.linalg.eigh(np.cov(np.transpose(X), aweights=sample_weight))


def compute_reconstruction_error(pca: Any, X: Any) -> np.ndarray:
    """Return each row's squared distance from its projection."""
    return ((np.asarray(X) - pca.inverse_transform(pca.transform(X))) ** 2).sum(axis=1)
