"""The adapter for the textbook formulas in NumPy: a baseline without input validation, not a peer."""

from ..datasets.catalog import Matrix
from .adapter import LLOYD_ITERATIONS, LibraryAdapter, Variants, is_eigendecomposition_feasible
from .numpy_baseline import (
    compute_fitted_centers,
    find_nearest_centers,
    fit_lloyd,
    fit_pca,
    select_initial_centers,
)


class NumPyAdapter(LibraryAdapter):
    name = module = "numpy"
    is_peer = False

    def prepare_lloyd(self, X: Matrix, k: int) -> Variants:
        centers = select_initial_centers(X, k)
        return {"": lambda _: fit_lloyd(X, centers, LLOYD_ITERATIONS)} if X.size * k < 1e10 else {}

    def prepare_predict(self, X: Matrix, k: int, row_count: int | None = None) -> Variants:
        centers, query = compute_fitted_centers(X, k), X[:row_count]
        return {"": lambda _: (centers, find_nearest_centers(query, centers))}

    def prepare_pca(self, X: Matrix, k: float) -> Variants:
        return {"": lambda _: fit_pca(X, k)} if is_eigendecomposition_feasible(X) else {}
