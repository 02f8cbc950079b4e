"""The adapter for bkmeans (breathing K-means)."""

from ..datasets.catalog import Matrix
from .adapter import LibraryAdapter, Variants


class BKMeansAdapter(LibraryAdapter):
    name = module = "bkmeans"

    def prepare_thorough_fit(self, X: Matrix, k: int) -> Variants:
        from bkmeans import BKMeans

        return {"": lambda seed: BKMeans(n_clusters=k, random_state=seed).fit(X)}
