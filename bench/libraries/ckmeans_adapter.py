"""The adapter for ckmeans (optimal one-dimensional K-means)."""

from types import SimpleNamespace

import numpy as np

from ..datasets.catalog import Matrix
from .adapter import LibraryAdapter, Variants


class CkmeansAdapter(LibraryAdapter):
    name = module = "ckmeans"

    def prepare_optimal_1d(self, X: Matrix, k: int) -> Variants:
        from ckmeans import ckmeans

        def fit_model(_: int) -> SimpleNamespace:
            clusters = ckmeans(X[:, 0].astype(np.float64, copy=False), k)
            return SimpleNamespace(cluster_centers_=np.array([[cluster.mean()] for cluster in clusters]))

        return {"": fit_model}
