"""The adapter for scikit-learn-intelex."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import numpy as np

from ..datasets.catalog import Matrix
from ..harness.environment import get_worker_thread_count
from .adapter import Variants
from .estimator_adapter import EstimatorAdapter


class IntelexAdapter(EstimatorAdapter):
    name, module = "scikit-learn-intelex", "sklearnex"
    needs_older_python = True

    @contextmanager
    def open_session(self) -> Iterator[None]:
        import_module("daal4py").daalinit(get_worker_thread_count())  # it uses TBB threads, not OpenMP
        yield

    def prepare_fit(self, X: Matrix, k: int) -> Variants:
        # Sparse input is skipped: it takes over twice scikit-learn's time.
        return self.prepare_default_fit(X, k) if isinstance(X, np.ndarray) else {}

    def prepare_pca(self, X: Matrix, k: float) -> Variants:
        # Only "covariance_eigh" is accelerated. The other solvers fall back to scikit-learn.
        if not isinstance(X, np.ndarray) or X.shape[1] > 1500:
            return {}
        return {"": self._make_pca_call(X, k, svd_solver="covariance_eigh")}

    def prepare_incremental_pca(self, X: Matrix, k: int) -> Variants:
        IncrementalPCA = self._import_name("preview.decomposition", "IncrementalPCA")
        return {"preview": lambda _: IncrementalPCA(k).fit(X)}
