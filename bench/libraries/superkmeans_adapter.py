"""The adapter for SuperKMeans."""

from types import SimpleNamespace

from ..datasets.catalog import Matrix
from ..harness.environment import get_worker_thread_count
from .adapter import LLOYD_ITERATIONS, LibraryAdapter, Variants


class SuperKMeansAdapter(LibraryAdapter):
    name = module = "superkmeans"
    float32_only = True
    needs_older_python = True

    def prepare_lloyd(self, X: Matrix, k: int) -> Variants:
        import superkmeans

        no_subsampling = {"sampling_fraction": 1.0, "max_points_per_cluster": len(X), "hierarchical": False}
        fixed_iterations = {"iters": LLOYD_ITERATIONS, "early_termination": False}
        options = {"n_threads": get_worker_thread_count(), **fixed_iterations, **no_subsampling}

        def fit_model(_: int) -> SimpleNamespace:
            centers = superkmeans.SuperKMeans(k, X.shape[1], **options).train(X)
            return SimpleNamespace(cluster_centers_=centers, n_iter_=LLOYD_ITERATIONS)

        return {"": fit_model}
