"""The accuracy rules of a PCA fit: column scaling, component count, tolerance and zero variances."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._exceptions import create_overflow_error
from .._runtime.resources import require_memory
from .config import PcaConfig
from .input_precision import FLOAT64_EPSILON
from .moments import Moments

_MIN_COLUMN_NORM = 1e-150  # of a centered column; below it, the squared values underflow
_SOLVER_EPSILON = 4 * FLOAT64_EPSILON  # error of a standard deviation, relative to those of the columns
_MAX_EXACT_INTEGER = 2.0**53  # in float64


def compute_rounding_norms(moments: Moments) -> np.ndarray:
    """Return, per column, the norm that an error of one ulp in every value would have after centering.

    The ulp (unit in the last place) is that of |mean| + 2 standard deviations, in the input's type.
    """
    norms = np.sqrt(moments.squared_deviations)
    magnitudes = np.abs(moments.mean) + 2 * norms / math.sqrt(moments.weight)
    # The conversion to float64 rounds larger integers.
    epsilon = np.maximum(moments.epsilon, FLOAT64_EPSILON * (magnitudes > _MAX_EXACT_INTEGER))
    ulps = np.ldexp(epsilon, np.frexp(magnitudes)[1] - 1)
    # Rounding cannot explain more than the column's own variation. With the factor sqrt(2), a column that
    # varies by rounding alone zeroes the one axis in which it has more than half of the weight.
    with np.errstate(over="ignore"):
        return np.minimum(math.sqrt(moments.paired_weight) * ulps, math.sqrt(2) * norms)


def compute_column_scale(moments: Moments, kind: str | None) -> np.ndarray | None:
    """Return each column's divisor for `kind`. A column that varies only by rounding gets 1."""
    if kind is None:
        return None
    if kind == "std":
        scale = np.sqrt(moments.squared_deviations / moments.divisor)
    else:
        assert moments.column_min is not None
        assert moments.column_max is not None
        scale = moments.column_max - moments.column_min
    varies = np.sqrt(moments.squared_deviations) > compute_rounding_norms(moments)
    return np.where(varies, scale, 1.0)


def check_underflow(moments: Moments, is_scaled: bool) -> None:
    """Raise ValueError if a column's squares underflow, unless a larger unscaled column dominates."""
    if not is_scaled and np.maximum.reduce(moments.squared_deviations) > _MIN_COLUMN_NORM**2:
        return
    # Around a larger mean, a deviation too small to square is below the column's own rounding.
    size = np.abs(moments.shift) + np.abs(moments.offset)
    relative_deviation = 2.0**-21 if moments.is_float32 else 2.0**-50
    is_tiny = (size > 0) & (size < _MIN_COLUMN_NORM / relative_deviation / math.sqrt(moments.weight))
    underflowing_columns = np.flatnonzero(is_tiny & (moments.squared_deviations <= _MIN_COLUMN_NORM**2))
    if len(underflowing_columns):
        raise ValueError(
            f"The values in column {underflowing_columns[0]} of X are so small that their squares underflow. "
            "Multiply them by a constant."
        )


def count_components_for_fraction(
    values: np.ndarray, total: float, variance_fraction: float, is_float32: bool
) -> int:
    """Return how many leading `values` reach `variance_fraction` of `total`, or len(values) + 1."""
    rounding = 1e-6 if is_float32 else 1e-12
    return int(values.cumsum(dtype=np.float64).searchsorted(variance_fraction * total * (1 - rounding))) + 1


class Decomposition(NamedTuple):
    """The result of a solver.

    `values` are the eigenvalues of the scatter matrix in scaled units, and `residual_squares` is the sum of
    the omitted ones. `axes` may lack the rows for zero eigenvalues.
    """

    values: np.ndarray
    axes: np.ndarray
    residual_squares: float
    solver: str
    spec: DecompositionSpec


class DecompositionSpec:
    """A `PcaConfig` applied to data with given moments: column scale, component count and tolerance."""

    def __init__(self, moments: Moments, config: PcaConfig) -> None:
        moments = config.apply_input_epsilon(moments)
        self.moments, self.config, self.thread_count = moments, config, config.thread_count
        self.scale = compute_column_scale(moments, config.scale)
        self.squared_deviations = (
            moments.squared_deviations if self.scale is None else moments.squared_deviations / self.scale**2
        )
        self.total = float(np.add.reduce(self.squared_deviations))
        if self.total == math.inf:
            raise create_overflow_error()
        self.tolerance = 1e-4 if moments.is_float32 else 1e-7
        self.max_rank = min(moments.sample_count, len(self.squared_deviations))
        requested = config.n_components
        if requested == "mle" and moments.sample_count < len(self.squared_deviations):
            raise ValueError("n_components='mle' is only supported if n_samples >= n_features")
        if isinstance(requested, int) and requested > self.max_rank:
            raise ValueError(
                f"n_components={requested} must be between 0 and min(n_samples, n_features)={self.max_rank}."
            )
        self.variance_fraction = requested if isinstance(requested, float) else None
        # The largest number of eigenvalues that a solver may have to compute.
        self.max_component_count = max(requested, 1) if isinstance(requested, int) else self.max_rank

    def count_components(self, values: np.ndarray) -> int:
        """Return the number of components to compute. It exceeds len(values) if more are needed."""
        if self.variance_fraction is None:
            return self.max_component_count
        return min(
            self.max_rank,
            count_components_for_fraction(
                values, self.total, self.variance_fraction, self.moments.is_float32
            ),
        )

    def select_leading(self, values: np.ndarray, axes: np.ndarray, solver: str) -> Decomposition:
        """Return the requested components, given all nonzero eigenvalues in descending order."""
        count = self.count_components(values)
        if self.variance_fraction is not None:  # The total includes the variances that were set to zero.
            count = min(count, max(1, int(np.count_nonzero(values))))
        kept = np.concatenate([values, np.zeros(count)])[:count]
        return Decomposition(kept, axes[:count], float(values[count:].sum()), solver, self)

    def require_axes_memory(self, count: int) -> None:
        """Raise MemoryError if `count` axes and their temporary copies do not fit in memory."""
        description = f"{count} components of this data"
        require_memory(24 * count * len(self.squared_deviations), description, "Reduce n_components.")

    def check_accuracy(
        self,
        values: np.ndarray,
        axes: np.ndarray,
        solver: str,
        product_error: float,
        absolute_error: float | np.ndarray,
        min_residual_fraction: float = 0,
    ) -> Decomposition | None:
        """Return the decomposition if `values` meet the tolerance, and None otherwise.

        The error bound of an eigenvalue is `product_error` times the axis-weighted column sum of squares,
        plus `absolute_error`. The omitted components must hold at least `min_residual_fraction` of the total,
        so that the subtraction that gives the noise variance does not cancel.
        """
        residual_squares = max(self.total - float(np.add.reduce(values)), 0)
        if len(values) < self.max_rank and residual_squares < min_residual_fraction * self.total:
            return None
        # Fast path: no column's sum of squares exceeds the first eigenvalue, which bounds all errors.
        first, last = values.item(0), values.item(-1)
        if (
            isinstance(absolute_error, float)
            and product_error * first + absolute_error <= self.tolerance * last
            and math.sqrt(last) > self._bound_rounding_norm(first)
        ):
            return Decomposition(values, axes, residual_squares, solver, self)
        axis_squares, threshold = self.compute_axis_thresholds(axes)
        error = np.where(axis_squares > 0, product_error * axis_squares + absolute_error, 0)
        if not self.is_accurate(values, error, axis_squares, threshold):
            return None
        if (values > threshold).all():
            return Decomposition(values, axes, residual_squares, solver, self)
        # Components that are only rounding may have displaced real ones, which were not computed.
        if len(values) < min(self.max_rank, self.moments.row_count - 1) and self.total > 0:
            min_threshold = self._rounding_norms[self.squared_deviations > 0].min() ** 2
            if (
                self.variance_fraction is not None
                or min(last, residual_squares) + error.max() > min_threshold
            ):
                return None
        values, axes = zero_values_below_threshold(values, axes, threshold)
        return (
            self.select_leading(values, axes, solver)
            if self.variance_fraction
            else Decomposition(values, axes, 0, solver, self)
        )

    def is_accurate(
        self, values: np.ndarray, error: np.ndarray, axis_squares: np.ndarray, threshold: np.ndarray
    ) -> bool:
        """Return whether each value meets the tolerance, or is at most `threshold`, given its `error`."""
        allowed = np.maximum(
            self.tolerance * values, _SOLVER_EPSILON * np.sqrt(values) * np.sqrt(axis_squares)
        )
        return bool(((error <= allowed) | (values + error <= threshold)).all())

    def compute_axis_thresholds(self, axes: np.ndarray, noise: float = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return the axis-weighted column sum of squares and the rounding threshold of each axis v.

        The first is sum(v^2 * squared_deviations). An eigenvalue of at most the threshold is reported as 0.
        The threshold covers the rounding of the input and of the solver, plus `noise` times the first.
        """
        axis_squares = np.einsum("kj,kj,j->k", axes, axes, self.squared_deviations)
        # For the rounding norms r, independent errors have the norm |v * r|_2 along a fixed axis v. An axis
        # that is fitted to the errors of few rows gains more, up to |v * r|_1 for two rows.
        l2_norms = np.sqrt(np.einsum("kj,kj,j->k", axes, axes, self._rounding_norms**2))
        l1_norms = np.einsum("kj,j->k", np.abs(axes), self._rounding_norms)
        with np.errstate(over="ignore"):
            input_threshold = (l2_norms + self._overfit_fraction * (l1_norms - l2_norms)) ** 2
        return axis_squares, input_threshold + (_SOLVER_EPSILON**2 + noise) * axis_squares

    def bound_threshold(self, noise: float) -> float:
        """Return an upper bound on the rounding threshold of any unit axis."""
        norms = self._rounding_norms
        with np.errstate(over="ignore"):
            input_threshold = (norms.max() + self._overfit_fraction * np.hypot.reduce(norms)) ** 2
        return float(input_threshold + (_SOLVER_EPSILON**2 + noise) * self.squared_deviations.max())

    def _bound_rounding_norm(self, largest_value: float) -> float:
        """Return a cheap upper bound on the square root of `bound_threshold(0)`."""
        moments, epsilon = self.moments, self.moments.epsilon
        epsilon = max(epsilon if isinstance(epsilon, float) else float(epsilon.max()), _SOLVER_EPSILON)
        shift = moments.shift if self.scale is None else moments.shift / self.scale
        # `shift` is within a few standard deviations of the mean.
        max_shift = float(np.maximum.reduce(np.abs(shift)))
        column_norm = 4 * math.sqrt(largest_value) + math.sqrt(moments.weight) * max_shift
        return (2 + math.sqrt(len(shift))) * epsilon * column_norm

    @cached_property
    def _rounding_norms(self) -> np.ndarray:
        norms = compute_rounding_norms(self.moments)
        return norms if self.scale is None else norms / self.scale

    @property
    def _overfit_fraction(self) -> float:
        """1 / sqrt(n - 1), where n is the effective row count, sum(w)^2 / sum(w^2)."""
        weight, paired_weight = self.moments.weight, self.moments.paired_weight
        return math.sqrt(max(weight / paired_weight - 1, 0)) if 2 * paired_weight > weight else 1.0


def zero_values_below_threshold(
    values: np.ndarray, axes: np.ndarray, threshold: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Set the `values` of at most `threshold` to zero, and move them and their axes to the end."""
    values = np.where(values > threshold, values, 0)
    if (values[:-1] >= values[1:]).all():
        return values, axes
    order = np.argsort(-values, kind="stable")
    return values[order], axes[order]
