"""The adapter for eigenmeans, through its public Python interface."""

from importlib import import_module
from typing import Any

import numpy as np

from ..datasets.catalog import Matrix
from .adapter import RESTART_COUNT, DaskAdapter, Variants
from .estimator_adapter import FullEstimatorAdapter
from .numpy_baseline import select_initial_centers


class EigenmeansAdapter(FullEstimatorAdapter, DaskAdapter):
    name = module = "eigenmeans"
    is_peer = False

    def _import_name(self, submodule: str, name: str) -> Any:
        return getattr(import_module(self.module), name)

    def _create_model_from_centers(self, centers: np.ndarray) -> Any:
        return self._import_name("cluster", "KMeans").from_centers(centers)

    def prepare_fit(self, X: Matrix, k: int) -> Variants:
        return {"": self._make_kmeans_call(X, k, refine=False)}

    prepare_optimal_1d = FullEstimatorAdapter.prepare_default_fit

    def prepare_thorough_fit(self, X: Matrix, k: int) -> Variants:
        return {"": self._make_kmeans_call(X, k, refine="thorough")}

    def prepare_restarts(self, X: Matrix, k: int) -> Variants:
        return {"": self._make_kmeans_call(X, k, init="random", n_init=RESTART_COUNT, refine=False)}

    def prepare_choose_k(self, X: Matrix, k: int) -> Variants:
        choose_k = self._import_name("cluster", "choose_k")
        return {"": lambda seed: choose_k(X, range(1, k + 1), random_state=seed)}

    prepare_k_sweep = prepare_choose_k

    def prepare_dask_lloyd(self, X: Matrix, k: int) -> Variants:
        return {"": self._make_lloyd_call(self._to_dask_array(X), select_initial_centers(X, k))}

    def prepare_dask_pca(self, X: Matrix, k: int) -> Variants:
        return self.prepare_pca(self._to_dask_array(X), k)
