"""The adapter for dask-ml."""

from ..datasets.catalog import Matrix
from .adapter import LLOYD_ITERATIONS, DaskAdapter, Variants
from .numpy_baseline import select_initial_centers


class DaskMLAdapter(DaskAdapter):
    name, module = "dask-ml", "dask_ml"

    def prepare_dask_lloyd(self, X: Matrix, k: int) -> Variants:
        from dask_ml.cluster import KMeans

        array, centers = self._to_dask_array(X), select_initial_centers(X, k)
        return {"": lambda _: KMeans(k, init=centers, max_iter=LLOYD_ITERATIONS, tol=0).fit(array)}

    def prepare_dask_pca(self, X: Matrix, k: int) -> Variants:
        from dask_ml.decomposition import PCA

        array = self._to_dask_array(X)
        return {"randomized": lambda seed: PCA(k, svd_solver="randomized", random_state=seed).fit(array)}
