"""The operations common to libraries that have scikit-learn's estimator interface."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from ..datasets.catalog import Matrix
from .adapter import LLOYD_ITERATIONS, RESTART_COUNT, LibraryAdapter, Variants
from .numpy_baseline import compute_fitted_centers, find_nearest_centers, select_initial_centers


class EstimatorAdapter(LibraryAdapter):
    """The operations of `KMeans`, `PCA` and `IncrementalPCA`."""

    def _import_name(self, submodule: str, name: str) -> Any:
        return getattr(import_module(f"{self.module}.{submodule}"), name)

    def _make_kmeans_call(self, X: Matrix, k: int, **options: Any) -> Callable[[int], Any]:
        KMeans = self._import_name("cluster", "KMeans")
        return lambda seed: KMeans(k, random_state=seed, **options).fit(X)

    def _make_lloyd_call(self, X: Matrix, centers: np.ndarray) -> Callable[[int], Any]:
        KMeans = self._import_name("cluster", "KMeans")
        return lambda _: KMeans(len(centers), init=centers, n_init=1, max_iter=LLOYD_ITERATIONS, tol=0).fit(X)

    def _make_pca_call(self, X: Matrix, k: float, **options: Any) -> Callable[[int], Any]:
        PCA = self._import_name("decomposition", "PCA")
        return lambda _: PCA(k, **options).fit(X)

    def _create_model_from_centers(self, centers: np.ndarray) -> Any:
        # Each center is repeated, since scikit-learn-intelex falls back to scikit-learn if n equals k.
        return self._make_lloyd_call(centers.repeat(2, axis=0), centers)(0)

    def prepare_lloyd(self, X: Matrix, k: int) -> Variants:
        return {"": self._make_lloyd_call(X, select_initial_centers(X, k))}

    def prepare_default_fit(self, X: Matrix, k: int) -> Variants:
        return {"": self._make_kmeans_call(X, k)}

    prepare_fit = prepare_default_fit  # the peers' default is one k-means++ initialization, then Lloyd

    def prepare_restarts(self, X: Matrix, k: int) -> Variants:
        return {"": self._make_kmeans_call(X, k, init="random", n_init=RESTART_COUNT)}

    def prepare_predict(self, X: Matrix, k: int, row_count: int | None = None) -> Variants:
        model = self._create_model_from_centers(compute_fitted_centers(X, k))
        centers, query = model.cluster_centers_, X[:row_count]
        return {"": lambda _: (centers, model.predict(query))}

    def prepare_distances(self, X: Matrix, k: int) -> Variants:
        model = self._create_model_from_centers(compute_fitted_centers(X, k))
        return {"": lambda _: model.transform(X)}

    def prepare_pca(self, X: Matrix, k: float) -> Variants:
        return {"": self._make_pca_call(X, k)}

    def prepare_transform(self, X: Matrix, k: float, row_count: int | None = None) -> Variants:
        model, query = self._make_pca_call(X, k)(0), X[:row_count]
        return {"": lambda _: (model, model.transform(query))}

    def prepare_inverse_transform(self, X: Matrix, k: float) -> Variants:
        model = self._make_pca_call(X, k)(0)
        Z = model.transform(X)
        return {"": lambda _: (model, Z, model.inverse_transform(Z))}

    def prepare_incremental_pca(self, X: Matrix, k: int) -> Variants:
        IncrementalPCA = self._import_name("decomposition", "IncrementalPCA")
        return {"": lambda _: IncrementalPCA(k).fit(X)}


class FullEstimatorAdapter(EstimatorAdapter):
    """Adds the operations that scikit-learn-intelex does not accelerate."""

    def prepare_minibatch(self, X: Matrix, k: int) -> Variants:
        MiniBatchKMeans = self._import_name("cluster", "MiniBatchKMeans")
        return {"": lambda seed: MiniBatchKMeans(k, random_state=seed).fit(X)}

    def prepare_silhouette(self, X: Matrix, k: int) -> Variants:
        silhouette_score = self._import_name("metrics", "silhouette_score")
        labels = find_nearest_centers(X, compute_fitted_centers(X, k))
        return {"": lambda _: (labels, silhouette_score(X, labels))}
