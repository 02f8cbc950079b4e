"""Diagnostic plots for K-means and PCA. Each function takes ``ax=`` and returns the axes."""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ImportError("eigenmeans.plot needs matplotlib: pip install 'eigenmeans[plot]'")

from ._elbow import elbow
from ._kmeans import centroid_paths, clusters, history
from ._pca import biplot, components, scree

__all__ = ["biplot", "centroid_paths", "clusters", "components", "elbow", "history", "scree"]
