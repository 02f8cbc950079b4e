"""The base class of the PCA estimators: a mean, a scale, and axes with their variances."""

import math
from typing import Any

import numpy as np

from .._data.matrix import Csr, Matrix, as_matrix, get_working_dtype
from .._data.operations import iterate_dense_blocks, prepare_output_array, shift_columns
from .._data.validation import is_dask
from .._pca.accuracy import Decomposition, check_underflow
from .._pca.mle import estimate_rank_by_mle
from .._pca.solvers.linalg import complete_orthonormal_basis, multiply_matrices
from .._runtime.native import core
from .._runtime.resources import require_memory, resolve_thread_count
from .base import Estimator

_MAX_UNCHECKED_RESULT_SIZE = 2**20  # entries, which need no check of the memory


def build_fitted_attributes(decomposition: Decomposition) -> dict[str, Any]:
    """Return the fitted attributes of an estimator for `decomposition`."""
    values, axes, residual_squares, solver, spec = decomposition
    moments, requested = spec.moments, spec.config.n_components
    check_underflow(moments, spec.scale is not None)
    if requested == "mle" or requested == 0:
        count = estimate_rank_by_mle(values, moments.sample_count) if requested else 0
        values, axes, residual_squares = (
            values[:count],
            axes[:count],
            residual_squares + float(values[count:].sum()),
        )
    count, divisor = len(values), moments.divisor
    if count:
        if values.item(-1) == 0:
            axes = complete_orthonormal_basis(axes[: np.count_nonzero(values)], count, spec.thread_count)
        axes = np.ascontiguousarray(axes)
        core.normalize_signs(axes, 1e-5 if moments.is_float32 else 1e-9)
    variances, ratios, singular = values / divisor, values / (spec.total or 1), np.sqrt(values)
    if moments.is_float32:
        axes, ratios = axes.astype(np.float32), ratios.astype(np.float32)
        # Variances stay float64 where float32 cannot hold them.
        if _fits_float32(variances) and _fits_float32(singular):
            variances, singular = variances.astype(np.float32), singular.astype(np.float32)
    return {
        "components_": axes,
        "explained_variance_": variances,
        "explained_variance_ratio_": ratios,
        "singular_values_": singular,
        "mean_": moments.mean,
        "scale_": np.ones(axes.shape[1]) if spec.scale is None else spec.scale,
        "noise_variance_": np.float64(
            residual_squares / divisor / (spec.max_rank - count) if count < spec.max_rank else 0
        ),
        "n_components_": count,
        "solver_": solver,
    }


def _fits_float32(descending_values: np.ndarray) -> bool:
    count = np.count_nonzero(descending_values)
    return not count or (descending_values.item(0) < 1e38 and descending_values.item(count - 1) > 1e-37)


class BasePCA(Estimator):
    """Computes every result from the current values of the public attributes.

    `scale_` may be missing, as when the other attributes were copied from scikit-learn.
    """

    _model_attribute = "components_"
    _default_weight_request = False  # scikit-learn's take no weights, so its users' pipelines never say.

    components_: np.ndarray
    explained_variance_: np.ndarray
    explained_variance_ratio_: np.ndarray
    singular_values_: np.ndarray
    mean_: np.ndarray
    scale_: np.ndarray
    noise_variance_: float
    n_components_: int
    solver_: str
    whiten: bool
    n_threads: int | None

    @property
    def loadings_(self) -> np.ndarray:
        """The axes as columns, each times its standard deviation: shape (n_features, n_components)."""
        self._require_fitted()
        return self.components_.T * np.sqrt(self.explained_variance_)

    def transform(self, X: Any, *, out: np.ndarray | None = None) -> Any:
        """Return the scores of the rows on the axes.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
        out : ndarray of shape (n_samples, n_components), optional
            A C-ordered array of the working type, such as a memory map, to write to.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            For Dask input, a lazy Dask array.
        """
        if is_dask(X):
            return self._map_dask_blocks(BasePCA.transform, X, out)
        matrix, axes, mean = self._validate_input(X), self.components_, self.mean_
        if out is not None or not 0 < matrix.shape[0] * len(axes) < _MAX_UNCHECKED_RESULT_SIZE:
            out = prepare_output_array(out, matrix, len(axes))
            if not len(axes):
                return self._wrap_output(out, X)
        if type(matrix) is Csr:
            matrix, mean = self._center_large_offsets(matrix)
        scale = getattr(self, "scale_", None)
        scores = core.project_rows(
            matrix, axes, mean, scale, self._get_whitening_scale(), out, resolve_thread_count(self.n_threads)
        )
        return self._wrap_output(scores, X)

    def inverse_transform(self, X: Any, *, out: np.ndarray | None = None) -> np.ndarray:
        """Return the rows, in their original units, that have these scores.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)
        out : ndarray of shape (n_samples, n_features), optional
            As for `transform`.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        if is_dask(X):
            return self._map_dask_blocks(BasePCA.inverse_transform, X, out)
        count, n_columns = self._get_model_shape()
        if count == 0 and np.shape(X)[1:] == (0,):
            out = prepare_output_array(out, np.asarray(X), n_columns)
            out[:] = self.mean_
            return out
        scores = as_matrix(X)
        if scores.shape[1] != count:
            raise ValueError(f"X has {scores.shape[1]} columns, but the model has {count} components.")
        out = prepare_output_array(out, scores, n_columns)
        model = (self.components_, self.mean_, self._get_scale(), self._get_whitening_scale())
        for rows, block in iterate_dense_blocks(scores):
            core.reconstruct_rows(block, *model, out[rows], resolve_thread_count(self.n_threads))
        return out

    def reconstruction_error(self, X: Any) -> np.ndarray:
        """Return each row's squared distance from its reconstruction, in scaled units.

        On the training rows, its sum over the total variation is 1 minus the variance retained.
        """
        if is_dask(X):
            return self._map_dask_blocks(BasePCA.reconstruction_error, X)
        matrix = self._validate_input(X)
        return self._compute_residuals(matrix)[:, 0].astype(get_working_dtype(matrix))

    def score_samples(self, X: Any) -> np.ndarray:
        """Return each row's log-likelihood under probabilistic PCA (Tipping and Bishop, 1999).

        It is minus infinity if the model has a direction with no variance.
        """
        if is_dask(X):
            return self._map_dask_blocks(BasePCA.score_samples, X)
        matrix = self._validate_input(X)
        squared_residual, squared_distance = self._compute_residuals(matrix).T
        n_columns, variances, noise = matrix.shape[1], self._get_variances(), float(self.noise_variance_)
        noise_dimension_count = n_columns - len(variances)
        if not variances.all() or (noise_dimension_count and not noise):
            return np.full(len(squared_distance), -np.inf, get_working_dtype(matrix))
        # -2 log p = distance^2 in units of the covariance + log |covariance| + d log(2 pi)
        constant = np.log(variances).sum() + 2 * np.log(self._get_scale()).sum()
        constant += n_columns * math.log(2 * math.pi)
        if noise_dimension_count:
            squared_distance, constant = (
                squared_distance + squared_residual / noise,
                constant + noise_dimension_count * math.log(noise),
            )
        return (-0.5 * (squared_distance + constant)).astype(get_working_dtype(matrix), copy=False)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean of `score_samples`."""
        return float(self.score_samples(X).mean(dtype=np.float64))

    def get_covariance(self) -> np.ndarray:
        """Return the model's covariance, in the original units: the axes' variances, and noise elsewhere."""
        return self._build_spectral_matrix(
            self._get_variances(), float(self.noise_variance_), self._get_scale()
        )

    def get_precision(self) -> np.ndarray:
        """Return the inverse of `get_covariance`. Directions with no variance are omitted."""
        variances = np.append(self._get_variances(), self.noise_variance_)
        inverses = np.divide(1, variances, out=np.zeros_like(variances), where=variances > 0)
        return self._build_spectral_matrix(inverses[:-1], inverses[-1], 1 / self._get_scale())

    def _center_large_offsets(self, matrix: Csr) -> tuple[Csr, np.ndarray]:
        """Center the columns whose mean would cancel in the scores. Return the rows and the residual mean."""
        offsets = np.abs(self.mean_ / self.scale_ if hasattr(self, "scale_") else self.mean_)
        is_large = offsets > 1e3 * math.sqrt(self.explained_variance_[0])
        if not is_large.any():
            return matrix, self.mean_
        shift = np.where(is_large, self.mean_, 0)
        shifted = shift_columns(matrix, shift)
        return shifted._replace(data=shifted.data.astype(matrix.dtype, copy=False)), self.mean_ - shift

    def _build_spectral_matrix(
        self, values: np.ndarray, orthogonal_value: float, scale_factor: np.ndarray
    ) -> np.ndarray:
        description = f"a matrix of {len(scale_factor)} x {len(scale_factor)} entries"
        require_memory(
            12 * len(scale_factor) ** 2, description, "Work with components_ and explained_variance_ instead."
        )
        # (A U)' diag(values - elsewhere) (A U) + elsewhere U^2, so that the large matrix is written once.
        axes = np.multiply(self.components_, scale_factor, dtype=np.float64)
        left = axes.T * (values - orthogonal_value)
        matrix = (
            multiply_matrices(left, axes, resolve_thread_count(self.n_threads))
            if len(axes)
            else np.zeros((len(scale_factor),) * 2)
        )
        matrix.flat[:: len(scale_factor) + 1] += orthogonal_value * scale_factor * scale_factor
        return matrix.astype(self.explained_variance_.dtype, copy=False)

    def _get_scale(self) -> np.ndarray:
        return self.scale_ if hasattr(self, "scale_") else np.ones(self._get_model_shape()[1])

    def _get_variances(self) -> np.ndarray:
        self._require_fitted()
        return np.maximum(self.explained_variance_, self.noise_variance_, dtype=np.float64)

    def _get_whitening_scale(self) -> np.ndarray | None:
        return np.sqrt(self.explained_variance_, dtype=np.float64) if self.whiten else None

    def _compute_residuals(self, matrix: Matrix) -> np.ndarray:
        axes, deviations = self.components_, np.sqrt(self._get_variances())
        if not len(axes):
            axes, deviations = np.zeros((1, matrix.shape[1])), np.zeros(1)
        return core.compute_residuals(
            matrix,
            axes,
            mean=self.mean_,
            scale=self._get_scale(),
            score_stddev=deviations,
            thread_count=resolve_thread_count(self.n_threads),
        )
