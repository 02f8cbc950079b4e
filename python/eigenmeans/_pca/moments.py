"""Mergeable summaries of rows. Threads, batches and Dask workers all produce these."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from .._data.matrix import Csr, Matrix, get_working_dtype
from .._data.operations import are_integers, iterate_block_slices, iterate_dense_blocks, shift_columns
from .._data.rescaling import rescale_weights
from .._exceptions import create_overflow_error
from .._runtime.native import core
from .._runtime.resources import require_memory
from .error_bounds import (
    FLOAT32_ERROR,
    FLOAT64_ERROR,
    REPEATED_FLOAT32_ERROR,
    bound_sparse_error,
    bound_square_root_noise,
    get_min_correlation_eigenvalue,
)
from .input_precision import FLOAT32_EPSILON, FLOAT64_EPSILON, Epsilon, get_dtype_epsilon, merge_epsilons

# The `detail` of a summary, from the cheapest: column statistics only; the scatter matrix from float32
# products if the rows are float32; the scatter matrix from float64 products; a factor of the scatter matrix.
COLUMNS, FLOAT32_SCATTER, SCATTER, FACTOR = range(4)

_REPEAT_SAMPLE_ROWS = 64  # from which the frequency of repeated values is estimated
_MAX_COLUMNS_WITHIN_BASE_ERROR = 16  # up to which FLOAT64_ERROR covers correlated errors
_PEAK_MATRIX_COUNT = 6  # d x d matrices, at the peak of a fit
_MAX_COLUMNS_FOR_EIGENVALUE_CHECK = 400  # up to which all eigenvalues take a few milliseconds


class Moments(NamedTuple):
    """A summary of weighted rows. The mean is ``shift + offset``, stored apart for extra precision."""

    weight: float
    shift: np.ndarray
    offset: np.ndarray
    squared_deviations: np.ndarray  # each column's weighted sum of squared deviations
    column_min: np.ndarray | None
    column_max: np.ndarray | None
    scatter: np.ndarray | None
    factor: np.ndarray | None  # any F for which F'F is the scatter
    error: float  # of the scatter's entries
    is_float32: bool  # whether the rows were float32
    row_count: int  # of rows with positive weight
    paired_weight: float  # sum(w) - sum(w^2) / sum(w)
    has_integer_weights: bool  # whether every weight is an integer
    batch_count: int = 1  # of batches merged into this summary
    input_epsilon: Epsilon = FLOAT32_EPSILON  # an upper bound for the input's type; see `epsilon`
    factor_error: float = 0.0  # noise that `factor` has in addition to that of a QR decomposition
    scatter_lower_bound: np.ndarray | None = None  # b such that scatter - diag(b) is positive semidefinite
    component_limit: int | None = None  # if the summary continues a model that kept only this many components

    @property
    def epsilon(self) -> Epsilon:
        """The machine epsilon of the input's type, and 0 for integer and Boolean columns."""
        return self.input_epsilon if self.is_float32 else merge_epsilons(self.input_epsilon, FLOAT64_EPSILON)

    @property
    def mean(self) -> np.ndarray:
        return self.shift + self.offset

    @property
    def has_float32_error(self) -> bool:
        """Whether the error of the scatter matrix is as large as with float32 products."""
        return self.error >= FLOAT32_ERROR

    @property
    def sample_count(self) -> int:
        return round(self.weight) if self.has_integer_weights else self.row_count

    @property
    def divisor(self) -> float:
        """The divisor that turns a sum of squares into an unbiased variance."""
        divisor = self.weight - 1 if self.has_integer_weights else self.paired_weight
        return divisor if divisor > 0 else self.weight


def estimate_covariance_bytes(n_columns: int) -> int:
    return _PEAK_MATRIX_COUNT * 8 * n_columns**2


def require_covariance_memory(n_columns: int) -> None:
    """Raise MemoryError if the scatter matrices for `n_columns` columns do not fit in memory."""
    description = f"the {n_columns} x {n_columns} covariance of this data"
    require_memory(
        estimate_covariance_bytes(n_columns), description, "Use fewer columns, or PCA with fewer components."
    )


def compute_moments(
    matrix: Matrix, weights: np.ndarray | None, detail: int, thread_count: int, with_range: bool = False
) -> Moments:
    """Return the moments of the rows of `matrix`. At least one row must have a positive weight."""
    n_rows, n_columns = matrix.shape
    if detail != COLUMNS:
        require_covariance_memory(n_columns)
    scatter = factor = column_min = column_max = None
    if detail in (COLUMNS, FACTOR) or with_range or type(matrix) is Csr:
        rescaled_weights, weight_scale = rescale_weights(weights)
        result = core.compute_moments(matrix, rescaled_weights, thread_count=thread_count)
        weight, squared_deviations = result.weight / weight_scale, result.squared_deviations / weight_scale
        shift, offset = result.shift, result.offset
        column_min, column_max = result.column_min, result.column_max
    error = FLOAT64_ERROR
    if detail == FACTOR:
        factor = _compute_row_factor(matrix, weights, shift, offset, thread_count)
    elif detail != COLUMNS and isinstance(matrix, Csr):
        shifted = shift_columns(matrix, shift)
        scatter = core.compute_moments(shifted, weights, with_scatter=True, thread_count=thread_count).scatter
        error = bound_sparse_error(int(np.bincount(shifted.indices).max(initial=0)))
        error *= max(1, _sum_unshifted_mean_ratios(weight, shift, offset, squared_deviations) / 16)
    elif detail != COLUMNS:
        assert isinstance(matrix, np.ndarray)
        # Float32 products are no faster on a small matrix, and tiny weights would underflow in them.
        allow_float32 = detail == FLOAT32_SCATTER and n_rows * n_columns * (n_columns + 32) > 1e7
        allow_float32 = allow_float32 and (weights is None or bool(weights.max() > 1e-10))
        result = core.compute_moments(
            matrix, weights, with_scatter=True, allow_float32=allow_float32, thread_count=thread_count
        )
        weight, squared_deviations, scatter = result.weight, result.squared_deviations, result.scatter
        shift, offset = result.shift, result.offset
        if result.used_float32:
            error = _estimate_float32_error(matrix, squared_deviations)
        elif n_columns > _MAX_COLUMNS_WITHIN_BASE_ERROR:
            error *= max(
                _count_duplicate_columns(squared_deviations),
                _sum_unshifted_mean_ratios(weight, shift, offset, squared_deviations),
            )
    is_float32 = get_working_dtype(matrix).itemsize == 4
    row_count, paired_weight, has_integer_weights = (
        (n_rows, n_rows - 1.0, True) if weights is None else _summarize_weights(weights, weight)
    )
    return Moments(
        weight,
        shift,
        offset,
        squared_deviations,
        column_min,
        column_max,
        scatter,
        factor,
        error,
        is_float32,
        row_count,
        paired_weight,
        has_integer_weights,
        input_epsilon=get_dtype_epsilon(matrix.dtype),
    )


def compute_score_moments(
    matrix: Matrix, weights: np.ndarray | None, shift: np.ndarray, directions: np.ndarray, thread_count: int
) -> Moments:
    """Return the moments, with the scatter, of ``(matrix - shift) @ directions``."""
    total = None
    for rows, block in iterate_dense_blocks(matrix):
        for part in iterate_block_slices(*block.shape):
            block_weights = None if weights is None else weights[rows][part]
            if block_weights is None or block_weights.any():
                scores = core.gemm(
                    block[part],
                    directions,
                    a_transform=core.AffineTransform(shift=shift),
                    thread_count=thread_count,
                )
                moments = compute_moments(scores, block_weights, SCATTER, thread_count)
                total = moments if total is None else merge_moments(total, moments, thread_count)
    assert total is not None
    return total


def _estimate_float32_error(matrix: np.ndarray, squared_deviations: np.ndarray) -> float:
    """Return the error of a float32 scatter, estimated from the repeated values in a row sample."""
    row_indices = core.sample_stratified_rows(len(matrix), min(len(matrix), _REPEAT_SAMPLE_ROWS))
    sampled_rows: np.ndarray = matrix[row_indices]
    varying_columns: np.ndarray = sampled_rows.T[squared_deviations > 0]
    sample: np.ndarray = np.array(varying_columns, np.float32, order="C")
    sample.sort()
    repeats = np.count_nonzero(sample[:, 2:] == sample[:, :-2], axis=1).max(initial=0)
    return _count_duplicate_columns(squared_deviations) * max(
        FLOAT32_ERROR, REPEATED_FLOAT32_ERROR * int(repeats) / len(row_indices)
    )


def _count_duplicate_columns(squared_deviations: np.ndarray) -> int:
    """Return a bound on the count of columns equal up to a power of two, whose errors are correlated."""
    return max(Counter(filter(None, np.frexp(squared_deviations)[0].tolist())).values(), default=1)


def _sum_unshifted_mean_ratios(
    weight: float, shift: np.ndarray, offset: np.ndarray, squared_deviations: np.ndarray
) -> float:
    """Return the sum of mean^2 / variance over the columns that were not shifted, to preserve zeros.

    The rounding errors of repeated values in those columns accumulate by this factor along the mean.
    """
    kept = (shift == 0) & (squared_deviations > 0)
    return float(np.square(offset[kept] * math.sqrt(weight) / np.sqrt(squared_deviations[kept])).sum())


def _summarize_weights(weights: np.ndarray, total: float) -> tuple[int, float, bool]:
    """Return the `row_count`, `paired_weight` and `has_integer_weights` of `Moments`."""
    has_integer_weights = total.is_integer() and are_integers(weights)
    paired_weight = total - float(np.einsum("i,i", weights, weights)) / total if 1e-100 < total < 1e100 else 0
    if paired_weight < 1e-4 * total:
        # The same as 2 sum over i > j of w_i w_j / sum(w), which neither cancels nor leaves the range.
        paired_weight = 2 * float(np.einsum("i,i", weights[1:], np.cumsum(weights[:-1]) / total))
    return int(np.count_nonzero(weights)), paired_weight, has_integer_weights


def _center_rows(
    rows: np.ndarray, weights: np.ndarray | None, shift: np.ndarray, offset: np.ndarray
) -> np.ndarray:
    """Return the simplest factor of the scatter: the deviations, times the roots of their weights."""
    centered = np.subtract(rows, shift, dtype=np.float64)
    centered -= offset
    return centered if weights is None else np.multiply(centered, np.sqrt(weights)[:, None], out=centered)


def _compute_row_factor(
    matrix: Matrix, weights: np.ndarray | None, shift: np.ndarray, offset: np.ndarray, thread_count: int
) -> np.ndarray:
    if isinstance(matrix, np.ndarray) and len(matrix) >= matrix.shape[1]:
        return core.compute_r_factor(
            matrix,
            transform=core.AffineTransform(
                shift=shift, row_factor=None if weights is None else np.sqrt(weights)
            ),
            thread_count=thread_count,
        )
    # A first column sqrt(weights) absorbs the mean's rounding error, which would otherwise be a component.
    factor = np.empty((0, 1 + matrix.shape[1]))
    for rows, block in iterate_dense_blocks(matrix):
        part = None if weights is None else weights[rows]
        sqrt_weights = np.ones(len(block)) if part is None else np.sqrt(part)
        factor = _stack_factors(
            factor, np.column_stack([sqrt_weights, _center_rows(block, part, shift, offset)]), thread_count
        )
    e, factor = factor[:, 0] / np.hypot.reduce(factor[:, 0]), factor[:, 1:]
    return _stack_factors(
        factor[:0], factor - np.multiply.outer(e, np.einsum("i,ij->j", e, factor)), thread_count
    )


def _stack_factors(upper: np.ndarray, lower: np.ndarray, thread_count: int) -> np.ndarray:
    """Return a factor for the rows of both. One with as many rows as columns is always a triangle."""
    width = upper.shape[1]
    if len(upper) == width:
        return core.compute_r_factor(lower, initial_factor=upper, thread_count=thread_count)
    both = np.concatenate([upper, lower])
    return both if len(both) < width else core.compute_r_factor(both, thread_count=thread_count)


def compute_factor(moments: Moments) -> np.ndarray:
    """Return a factor of the scatter matrix, in which each column's error is relative to its own norm."""
    if moments.factor is not None:
        return moments.factor
    # scatter = D C D for the correlations C = Q L Q', so F = sqrt(L) Q' D.
    values, vectors = np.linalg.eigh(compute_correlations(moments))
    return np.sqrt(np.maximum(values, 0))[:, None] * vectors.T * np.sqrt(moments.squared_deviations)


def convert_to_scatter(moments: Moments, thread_count: int) -> Moments:
    """Return the same summary with the scatter in place of any factor."""
    if moments.factor is None:
        return moments
    scatter = core.compute_gram_matrix(moments.factor.T, thread_count=thread_count)
    error = FLOAT64_ERROR * _count_duplicate_columns(moments.squared_deviations) + moments.factor_error
    return moments._replace(scatter=scatter, factor=None, error=error, factor_error=0.0)


def _convert_to_factor(moments: Moments, thread_count: int) -> Moments:
    """Return the same summary with a triangular factor in place of any scatter."""
    if moments.scatter is None:
        return moments
    # The rounding error of a singular scatter matrix must not be reported as a component later.
    is_accurate = is_well_conditioned(moments, get_min_correlation_eigenvalue(moments.error), thread_count)
    error = 0.0 if is_accurate else moments.error + bound_square_root_noise(compute_correlations(moments))
    factor = core.compute_r_factor(compute_factor(moments), thread_count=thread_count)
    return moments._replace(scatter=None, factor=factor, factor_error=error)


def is_well_conditioned(moments: Moments, eigenvalue_bound: float, thread_count: int) -> bool:
    """Return whether all eigenvalues of the nonconstant columns' correlations exceed `eigenvalue_bound`."""
    correlations, size = compute_correlations(moments), len(moments.shift)
    correlations.flat[:: size + 1] += moments.squared_deviations == 0
    # LAPACK's threads keep spinning after a call, which slows the next batches more than a small Cholesky
    # factorization saves over the eigenvalues.
    if size <= _MAX_COLUMNS_FOR_EIGENVALUE_CHECK:
        eigenvalues = core.SymmetricEigensolver(correlations, thread_count).compute_eigenvalues(size)
        return bool(eigenvalues[-1] > eigenvalue_bound)
    correlations.flat[:: size + 1] -= eigenvalue_bound
    try:
        np.linalg.cholesky(correlations)
    except np.linalg.LinAlgError:
        return False
    return True


def compute_correlations(moments: Moments) -> np.ndarray:
    """Return the correlation matrix. The entries of constant columns are zero."""
    assert moments.scatter is not None
    norms = np.where(moments.squared_deviations > 0, np.sqrt(moments.squared_deviations), 1)
    return moments.scatter / norms / norms[:, None]


def merge_moments(a: Moments, b: Moments, thread_count: int, columns_only: bool = False) -> Moments:
    """Return the moments of the rows of both (Chan, Golub and LeVeque, 1979).

    With `columns_only`, the result has no scatter matrix or factor.
    """
    weight = a.weight + b.weight
    mean_difference = (b.shift - a.shift) + (b.offset - a.offset)
    # scatter = scatter_a + scatter_b + between between'
    between_deviation = mean_difference * math.sqrt(a.weight * (b.weight / weight))
    with np.errstate(over="ignore"):
        squared_deviations = (
            a.squared_deviations + b.squared_deviations + between_deviation * between_deviation
        )
    if not math.isfinite(np.maximum.reduce(squared_deviations)):
        raise create_overflow_error()
    scatter = factor = None
    factor_error = 0.0
    if not columns_only and a.scatter is not None and b.scatter is not None:
        scatter = np.multiply.outer(between_deviation, between_deviation)
        scatter += a.scatter
        scatter += b.scatter
    elif not columns_only and (a.factor is not None or b.factor is not None):
        a, b = _convert_to_factor(a, thread_count), _convert_to_factor(b, thread_count)
        factor = _stack_factors(
            compute_factor(a), np.concatenate([between_deviation[None], compute_factor(b)]), thread_count
        )
        if a.factor_error or b.factor_error:
            column_errors = a.factor_error * a.squared_deviations + b.factor_error * b.squared_deviations
            factor_error = float(
                (column_errors / np.where(squared_deviations > 0, squared_deviations, 1)).max()
            )
    # `shift` becomes the rounded mean, and `offset` its rounding error.
    offset = a.offset + mean_difference * (b.weight / weight)
    shift = a.shift + offset
    offset -= shift - a.shift
    column_min = (
        None if a.column_min is None or b.column_min is None else np.minimum(a.column_min, b.column_min)
    )
    column_max = (
        None if a.column_max is None or b.column_max is None else np.maximum(a.column_max, b.column_max)
    )
    fraction_a, fraction_b = a.weight / weight, b.weight / weight
    paired_weight = fraction_a * (a.paired_weight + b.weight) + fraction_b * (b.paired_weight + a.weight)
    counts = (
        a.row_count + b.row_count,
        paired_weight,
        a.has_integer_weights and b.has_integer_weights,
        a.batch_count + b.batch_count,
    )
    error, is_float32 = max(a.error, b.error), a.is_float32 and b.is_float32
    return Moments(
        weight,
        shift,
        offset,
        squared_deviations,
        column_min,
        column_max,
        scatter,
        factor,
        error,
        is_float32,
        *counts,
        merge_epsilons(a.input_epsilon, b.input_epsilon),
        factor_error,
        # Only the first part of a stream has these two, and they remain valid as rows are added.
        a.scatter_lower_bound,
        a.component_limit,
    )


def check_finite_values(matrix: Matrix, thread_count: int) -> None:
    """Raise ValueError, with the row and column, if `matrix` contains NaN or infinity."""
    compute_moments(matrix, None, COLUMNS, thread_count)
