"""The adapter for scikit-learn."""

from types import SimpleNamespace

import numpy as np

from ..datasets.catalog import Matrix
from .adapter import Variants
from .estimator_adapter import FullEstimatorAdapter


class SklearnAdapter(FullEstimatorAdapter):
    name, module = "scikit-learn", "sklearn"

    def prepare_k_sweep(self, X: Matrix, k: int) -> Variants:
        fits = [self._make_kmeans_call(X, cluster_count) for cluster_count in range(1, k + 1)]
        return {"": lambda seed: SimpleNamespace(models=[fit(seed) for fit in fits])}

    def prepare_choose_k(self, X: Matrix, k: int) -> Variants:
        from .sklearn_baseline import choose_k

        def select_model(seed: int) -> SimpleNamespace:
            return SimpleNamespace(k=choose_k(X, range(1, k + 1), random_state=seed).n_clusters)

        return {"Calinski-Harabasz": select_model}

    def prepare_pca(self, X: Matrix, k: float) -> Variants:
        (n, d), is_dense = X.shape, isinstance(X, np.ndarray)
        # On tall input "auto" selects "covariance_eigh", which is by far the fastest solver there. On other
        # dense input it selects "randomized" for a component count and "full" for a variance fraction.
        is_tall = n >= 10 * d and d <= 1000
        is_competitive = {
            "auto": True,
            "covariance_eigh": is_dense and not is_tall and d <= min(n, 1500),
            "arpack": is_dense and not is_tall and 1 <= k <= min(100, n - 1, d - 1),
        }
        solvers = [solver for solver in is_competitive if is_competitive[solver]]
        return {solver: self._make_pca_call(X, k, svd_solver=solver, random_state=0) for solver in solvers}
