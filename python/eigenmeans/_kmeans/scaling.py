"""The `scale` parameter: learning the column scales, and converting between original and scaled units."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._data.matrix import Csr, Matrix
from .._data.operations import get_stored_values
from .._data.rescaling import compute_underflow_scale, multiply_values
from .._data.validation import as_numeric_array
from .._parameters import validate_option
from .._pca.accuracy import check_underflow, compute_column_scale
from .._pca.config import SCALES
from .._pca.moments import COLUMNS, Moments, compute_moments

_MIN_SUM_OF_SQUARES = 1e-200  # below which the squared deviations of a column may have underflowed
_MIN_SCALE = float(np.finfo(np.float64).smallest_normal)  # so that 1 / scale is finite


class ColumnScaling(NamedTuple):
    """The map z = (x - shift) / scale, in float64. `shift` only limits rounding errors."""

    shift: np.ndarray
    scale: np.ndarray

    def transform[M: (np.ndarray, Csr, Matrix)](self, matrix: M) -> M:
        """Return a float64 copy of `matrix` in scaled units, rounded as the core rounds the rows it reads."""
        with np.errstate(over="ignore"):  # The core rejects the result.
            if not isinstance(matrix, Csr):
                return (matrix - self.shift) * (1 / self.scale)
            values = matrix.data - self.shift[matrix.indices]
            values *= (1 / self.scale)[matrix.indices]
        return matrix._replace(data=values)

    def inverse_transform(self, centers: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Return `centers` in original units, as `dtype`."""
        return (centers * self.scale + self.shift).astype(dtype, copy=False)


def create_scaling(matrix: Matrix, scale: np.ndarray, points: np.ndarray, spherical: bool) -> ColumnScaling:
    """Return the scaling of `matrix` that is most accurate near the dense rows `points`.

    A column's shift is the value closest to 0 within the range of `points`. It removes a common offset, and
    increases the magnitude of no point. The cosine metric allows no shift, nor does a column of a sparse
    matrix with implicit zeros.
    """
    if spherical:
        return ColumnScaling(np.zeros(len(scale)), scale)
    shift = np.clip(np.zeros(len(scale)), points.min(axis=0), points.max(axis=0))
    if isinstance(matrix, Csr):
        shift[np.bincount(matrix.indices, minlength=len(scale)) < matrix.shape[0]] = 0
    return ColumnScaling(shift, scale)


def fit_scaling(
    matrix: Matrix, weights: np.ndarray | None, kind: str | np.ndarray, spherical: bool, thread_count: int
) -> ColumnScaling:
    """Return the scaling for a fit. `kind` is ``"std"``, ``"range"``, or scales that are already known."""

    def compute_column_moments(factor: float) -> Moments:
        return compute_moments(
            matrix if factor == 1 else multiply_values(matrix, factor), weights, COLUMNS, thread_count
        )

    scale, extremes = fit_scale(
        compute_column_moments, lambda: compute_underflow_scale(get_stored_values(matrix)), kind
    )
    return create_scaling(matrix, scale, extremes, spherical)


def fit_scale(
    compute_column_moments: Callable[[float], Moments],
    compute_underflow_factor: Callable[[], float],
    kind: str | np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the column scales, and the column minima and maxima as an array of two rows.

    ``compute_column_moments(factor)`` returns the column moments of the rows times `factor`.
    """
    moments, factor = compute_column_moments(1.0), 1.0
    assert moments.column_min is not None
    assert moments.column_max is not None
    extremes = np.stack([moments.column_min, moments.column_max])
    if not isinstance(kind, str):
        return kind, extremes
    if moments.squared_deviations.max() < _MIN_SUM_OF_SQUARES and (factor := compute_underflow_factor()) != 1:
        moments = compute_column_moments(factor)
    check_underflow(moments, is_scaled=True)
    scale = compute_column_scale(moments, kind)
    assert scale is not None
    unclipped_scale: np.ndarray = scale / factor
    clipped_scale: np.ndarray = np.maximum(unclipped_scale, _MIN_SCALE)
    # A constant column keeps scale 1 in the original units.
    is_constant: np.ndarray = extremes[0] == extremes[1]
    return np.where(is_constant, 1.0, clipped_scale), extremes


def validate_scale_option(value: Any) -> str | None:
    """Return the `scale` parameter of an estimator, or raise a ValueError."""
    return validate_option("scale", value, SCALES)


def validate_scale(values: Any, column_count: int) -> np.ndarray:
    """Return the attribute `scale_`, which the user may have assigned, as a float64 vector."""
    scale = np.asarray(as_numeric_array(values, "scale_"), np.float64)
    if scale.shape != (column_count,):
        raise ValueError(
            f"scale_ has shape {scale.shape}, but must have shape ({column_count},): one value for each "
            "column of cluster_centers_."
        )
    is_valid = (scale >= _MIN_SCALE) & (scale < np.inf)
    if not is_valid.all():
        column = np.argmin(is_valid)
        raise ValueError(f"scale_ is {scale[column]} at column {column}. Scales must be positive and finite.")
    return scale
