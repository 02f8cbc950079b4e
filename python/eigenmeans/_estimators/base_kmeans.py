"""The base class of the K-means estimators: prediction from the centers."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from .._data.matrix import Csr, Matrix, as_weights, get_working_dtype
from .._data.operations import is_memory_mapped, prepare_output_array
from .._data.validation import is_dask
from .._kmeans.dataset import as_centers
from .._kmeans.prediction import compute_distances, compute_labels_and_inertia, find_labels
from .._kmeans.scaling import validate_scale
from .._runtime.resources import require_memory, resolve_thread_count
from .base import Estimator
lazy from .._dask.kmeans import compute_inertia


def convert_rows_for_init(X: Any, matrix: Matrix) -> Any:
    """Return the rows as a function passed as `init` gets them: floats, in an array or in SciPy's CSR."""
    dtype = get_working_dtype(matrix)
    if isinstance(matrix, Csr):
        return X.tocsr().astype(dtype, copy=False)
    if matrix.dtype == dtype or is_memory_mapped(matrix):  # A file may be far larger than the memory.
        return matrix
    require_memory(matrix.size * dtype.itemsize, f"a {dtype} copy of X for init", "Pass an array as init.")
    return matrix.astype(dtype)


class BaseKMeans(Estimator, ABC):
    """Predicts from the current values of `cluster_centers_` and, if it is present, `scale_`."""

    _model_attribute = "cluster_centers_"
    _estimator_type = "clusterer"
    _extra_fitted_names = (*Estimator._extra_fitted_names, "scale_")

    cluster_centers_: np.ndarray
    labels_: np.ndarray
    scale_: np.ndarray
    n_threads: int | None

    @abstractmethod
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centers."""

    def predict(self, X: Any) -> np.ndarray:
        """Return the index of each row's nearest center. The lowest index wins a tie.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)

        Returns
        -------
        ndarray of int32, of shape (n_samples,)
            For Dask input, a lazy Dask array.
        """
        if is_dask(X):
            return self._map_dask_blocks(BaseKMeans.predict, X)
        return find_labels(
            self._validate_input(X),
            self._get_centers(),
            self._is_spherical(),
            resolve_thread_count(self.n_threads),
            self._get_scale(),
        )

    def transform(self, X: Any, *, out: np.ndarray | None = None) -> Any:
        """Return the Euclidean distance from each row to each center.

        With ``metric="cosine"``, rows and centers are normalized to unit length. With `scale_`, the
        distances are in scaled units.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
        out : ndarray of shape (n_samples, n_clusters), optional
            A C-ordered array of the working type, such as a memory map, to write to.

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
            For Dask input, a lazy Dask array.
        """
        if is_dask(X):
            return self._map_dask_blocks(BaseKMeans.transform, X, out)
        matrix, centers = self._validate_input(X), self._get_centers()
        out = prepare_output_array(out, matrix, len(centers))
        compute_distances(
            matrix,
            centers,
            self._is_spherical(),
            resolve_thread_count(self.n_threads),
            out,
            self._get_scale(),
        )
        return self._wrap_output(out, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the weighted sum of squared distances from the rows to their nearest centers.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
        """
        if is_dask(X):
            BaseKMeans.predict(self, X)  # which checks the columns, and computes nothing
            return -compute_inertia(
                X, sample_weight, self._get_centers(), self._is_spherical(), self._get_scale()
            )
        matrix, centers = self._validate_input(X), self._get_centers()
        weights = as_weights(sample_weight, matrix.shape[0])
        return -compute_labels_and_inertia(
            matrix,
            weights,
            centers,
            self._is_spherical(),
            resolve_thread_count(self.n_threads),
            self._get_scale(),
        )[1]

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return the label of each row."""
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return the distance from each row to each center."""
        # As in scikit-learn, a subclass that extends both this and `transform` has its step run once.
        return BaseKMeans.transform(self.fit(X, sample_weight=sample_weight), X)

    def _get_centers(self) -> np.ndarray:
        return as_centers(self.cluster_centers_, "cluster_centers_")

    def _get_typical_row(self) -> np.ndarray | None:
        # For the cosine metric, a center could round to a zero vector in the dtype of the input.
        center = self._get_centers()[0]
        return center if not self._is_spherical() and np.isfinite(center).all() else None

    def _get_scale(self) -> np.ndarray | None:
        scale = getattr(self, "scale_", None)
        return None if scale is None else validate_scale(scale, self._get_model_shape()[1])

    def _is_spherical(self) -> bool:
        return False
