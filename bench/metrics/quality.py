"""Quality metrics, recomputed in float64 over all rows.

Each ``evaluate_`` function takes the name of the data set, k, and a library's output for each seed.
"""

import hashlib
from functools import lru_cache
from typing import Any

import numpy as np

from ..datasets import catalog
from ..datasets.catalog import Matrix
from ..libraries.numpy_baseline import compute_means, find_nearest_centers, fit_lloyd, fit_pca

type QualityScore = tuple[float, str]  # the value, and its text in the tables


@lru_cache(maxsize=1)
def _load_float64(dataset: str) -> Matrix:
    return catalog.load_dataset(dataset).astype(np.float64)


def _compute_squared_distances(X: np.ndarray, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    differences = X - centers[labels]
    return np.einsum("ij,ij->i", differences, differences)


def _compute_inertia(X: Matrix, model: Any) -> float:
    centers = np.asarray(model.cluster_centers_, np.float64)
    labels = find_nearest_centers(X, centers)
    if isinstance(X, np.ndarray):
        return float(_compute_squared_distances(X, centers, labels).sum())
    # |x - c|^2 = |x|^2 - 2 x.c + |c|^2 keeps X sparse
    products = (X @ centers.T)[np.arange(len(labels)), labels]
    return float(X.data @ X.data - 2 * products.sum() + (centers**2).sum(axis=1)[labels].sum())


def evaluate_inertia(dataset: str, k: float, models: list[Any]) -> QualityScore:
    """Return the mean inertia of `models`."""
    mean = float(np.mean([_compute_inertia(_load_float64(dataset), model) for model in models]))
    return mean, f"{mean:.7g}"


def evaluate_sweep_inertia(dataset: str, k: float, sweeps: list[Any]) -> QualityScore:
    """Return the mean inertia over all cluster counts."""
    return evaluate_inertia(dataset, k, [model for sweep in sweeps for model in sweep.models])


def evaluate_hits(dataset: str, k: int, models: list[Any]) -> QualityScore:
    """Count the hits: fits whose inertia is within 0.5% of Lloyd's, started at the true clusters' means."""
    X, labels = _load_float64(dataset), catalog.load_arrays(dataset)["labels"]
    reference_inertia = _compute_inertia(X, fit_lloyd(X, compute_means(X, labels, X[:k]), 300))
    hit_count = sum(_compute_inertia(X, model) < 1.005 * reference_inertia for model in models)
    return hit_count, f"{hit_count} of {len(models)}"


def evaluate_chosen_k(dataset: str, k: float, choices: list[Any]) -> QualityScore:
    """Return 1 if the chosen K is the true one, else 0. Data without clusters must also have no elbow."""
    true_k = len(np.unique(catalog.load_arrays(dataset).get("labels", 0)))
    chosen_k, elbow = choices[0].k, getattr(choices[0], "elbow", None)
    if true_k == 1 and elbow is not None:
        return 0, f"{chosen_k}, elbow at {elbow} (true 1)"
    return int(chosen_k == true_k), f"{chosen_k} (true {true_k})"


def evaluate_labels(dataset: str, k: float, outputs: list[Any]) -> QualityScore:
    """Count the rows whose assigned center is not the nearest, beyond float64 rounding."""
    centers, labels = outputs[0][0].astype(np.float64), outputs[0][1]
    X = _load_float64(dataset)[: len(labels)]
    nearest = _compute_squared_distances(X, centers, find_nearest_centers(X, centers))
    assigned = _compute_squared_distances(X, centers, labels)
    error_count = int(np.sum(assigned > nearest * (1 + X.shape[1] * 2.0**-52)))
    return error_count, str(error_count)


def evaluate_silhouette(dataset: str, k: float, outputs: list[Any]) -> QualityScore:
    """Return the absolute difference from scikit-learn's silhouette score in float64."""
    from sklearn.metrics import silhouette_score

    labels, score = outputs[0]
    key = f"{dataset}-silhouette-{hashlib.sha256(labels.tobytes()).hexdigest()[:12]}"
    reference = catalog.load_or_compute(
        key, lambda: {"score": silhouette_score(_load_float64(dataset), labels)}
    )
    error = abs(float(score) - float(reference["score"]))
    return error, f"{error:.0e}"


def _compute_reference_pca(X: Matrix, k: float) -> dict[str, np.ndarray]:
    from sklearn.decomposition import PCA

    model = fit_pca(X, k) if isinstance(X, np.ndarray) else PCA(k, svd_solver="arpack").fit(X)
    return {"variances": model.explained_variance_, "axes": model.components_}


def evaluate_pca(dataset: str, k: float, models: list[Any]) -> QualityScore:
    """Return the largest relative error of a variance.

    The text adds the largest sine of the angle between an axis and the reference subspace.
    """
    key = f"{dataset}-pca-{k}".replace(".", "_")
    reference = catalog.load_or_compute(key, lambda: _compute_reference_pca(_load_float64(dataset), k))
    variances, axes = np.ravel(models[0].explained_variance_), models[0].components_.astype(np.float64)
    if len(variances) != len(reference["variances"]):
        return 1.0, f"{len(variances)} components, expected {len(reference['variances'])}"
    error = float(np.abs(variances / reference["variances"] - 1).max())
    sine = np.linalg.norm(axes - (axes @ reference["axes"].T) @ reference["axes"], axis=1).max()
    return error, f"{error:.0e}, {sine:.0e}"


def _compute_relative_error(actual: np.ndarray, expected: np.ndarray) -> QualityScore:
    error = float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
    return error, f"{error:.0e}"


def evaluate_transform(dataset: str, k: float, outputs: list[Any]) -> QualityScore:
    """Return the relative error against (X - mean) V', with the library's own axes V."""
    model, Z = outputs[0]
    return _compute_relative_error(Z, (_load_float64(dataset)[: len(Z)] - model.mean_) @ model.components_.T)


def evaluate_inverse_transform(dataset: str, k: float, outputs: list[Any]) -> QualityScore:
    """Return the relative error against Z V + mean, with the library's own axes V."""
    model, Z, X = outputs[0]
    return _compute_relative_error(X, Z.astype(np.float64) @ model.components_ + model.mean_)
