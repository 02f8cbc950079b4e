"""Exact, fast K-means and PCA."""

import importlib
from types import ModuleType

from . import steps
from ._choose_k.choice import KChoice, choose_k
from ._estimators.incremental import IncrementalPCA
from ._estimators.kmeans import KMeans
from ._estimators.minibatch import MiniBatchKMeans
from ._estimators.pca import PCA
from ._exceptions import ConvergenceWarning, NotFittedError
from ._kmeans.initialization import kmeans_plusplus
from ._kmeans.silhouette import silhouette_samples, silhouette_score
from ._persistence.npz import load, save
from ._progress import Progress
from ._runtime.native import build_info

__version__ = "0.1.0"

__all__ = [
    "PCA",
    "ConvergenceWarning",
    "IncrementalPCA",
    "KChoice",
    "KMeans",
    "MiniBatchKMeans",
    "NotFittedError",
    "Progress",
    "build_info",
    "choose_k",
    "kmeans_plusplus",
    "load",
    "save",
    "silhouette_samples",
    "silhouette_score",
    "steps",
]


def __getattr__(name: str) -> ModuleType:
    if name == "plot":  # Imported on first use, because matplotlib is optional and slow to import.
        return importlib.import_module(".plot", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
