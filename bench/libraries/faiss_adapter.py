"""The adapter for faiss."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from ..datasets.catalog import Matrix
from ..harness.environment import get_openblas_architectures
from .adapter import LLOYD_ITERATIONS, LibraryAdapter, Variants, is_eigendecomposition_feasible
from .numpy_baseline import compute_fitted_centers, resolve_component_count, select_initial_centers


class FaissAdapter(LibraryAdapter):
    name, module = "faiss-cpu", "faiss"
    float32_only = True

    @contextmanager
    def open_session(self) -> Iterator[None]:
        # The faiss wheel bundles an old OpenBLAS, which falls back to SSE on an unrecognized processor.
        if "SkylakeX" in get_openblas_architectures():
            os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"
        yield

    def prepare_lloyd(self, X: Matrix, k: int) -> Variants:
        import faiss

        centers = select_initial_centers(X, k)
        no_subsampling = {"max_points_per_centroid": len(X), "min_points_per_centroid": 1}

        def fit_model(algorithm: type, initial_centers: np.ndarray | None) -> SimpleNamespace:
            model = algorithm(X.shape[1], k, niter=LLOYD_ITERATIONS, **no_subsampling)
            model.train(X, init_centroids=initial_centers)
            return SimpleNamespace(cluster_centers_=model.centroids, n_iter_=len(model.obj))

        # The pruning of SuperKmeans makes it the faster algorithm only for large d and k.
        if X.shape[1] >= 128 and k >= 1024 and hasattr(faiss, "SuperKmeans"):
            return {"SuperKmeans": lambda _: fit_model(faiss.SuperKmeans, None)}
        return {"": lambda _: fit_model(faiss.Kmeans, centers)}

    def prepare_predict(self, X: Matrix, k: int, row_count: int | None = None) -> Variants:
        import faiss

        centers, query = compute_fitted_centers(X, k), X[:row_count]
        index = faiss.IndexFlatL2(X.shape[1])
        index.add(centers)
        return {"": lambda _: (centers, index.search(query, 1)[1].ravel())}

    def prepare_distances(self, X: Matrix, k: int) -> Variants:
        import faiss

        centers = compute_fitted_centers(X, k)

        def compute_distances(_: int) -> np.ndarray:
            squares = faiss.pairwise_distances(X, centers)
            return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)

        return {"": compute_distances}

    def _fit_pca(self, X: Matrix, k: float) -> SimpleNamespace:
        import faiss

        n, d = X.shape
        matrix = faiss.PCAMatrix(d, k if k >= 1 else min(n, d))
        matrix.max_points_per_d = n
        matrix.train(X)
        eigenvalues, axes, mean = map(faiss.vector_to_array, (matrix.eigenvalues, matrix.A, matrix.mean))
        component_count = resolve_component_count(eigenvalues, k)
        return SimpleNamespace(
            matrix=matrix,
            mean_=mean,
            components_=axes.reshape(-1, d)[:component_count],
            explained_variance_=eigenvalues[:component_count] / (n - 1),
        )

    def prepare_pca(self, X: Matrix, k: float) -> Variants:
        return {"": lambda _: self._fit_pca(X, k)} if is_eigendecomposition_feasible(X) else {}

    def prepare_transform(self, X: Matrix, k: float, row_count: int | None = None) -> Variants:
        if not is_eigendecomposition_feasible(X):
            return {}
        model, query = self._fit_pca(X, len(self._fit_pca(X, k).components_)), X[:row_count]
        return {"": lambda _: (model, model.matrix.apply(query))}

    def prepare_inverse_transform(self, X: Matrix, k: float) -> Variants:
        model, Z = self.prepare_transform(X, k)[""](0)
        return {"": lambda _: (model, Z, model.matrix.reverse_transform(Z))}
