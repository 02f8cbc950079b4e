"""The summary of a stream of batches: adding a batch, and the canonical form that is saved.

A stream has no second pass, so its summary must resolve every variance that the input's dtype can represent.
A QR factor always meets that requirement. The scatter matrix is several times faster to update, and is used
for float32 batches while its error bound meets the requirement too.
"""

from functools import reduce

import numpy as np

from .._data.matrix import Matrix, get_working_dtype
from .._runtime.native import core
from .config import PcaConfig
from .error_bounds import bound_rotation_noise, get_min_correlation_eigenvalue
from .input_precision import FLOAT16_EPSILON
from .moments import (
    FACTOR,
    SCATTER,
    Moments,
    compute_moments,
    convert_to_scatter,
    is_well_conditioned,
    merge_moments,
)
from .solvers.linalg import compute_thin_svd, multiply_matrices

_MAX_BATCH_COUNT_RATIO = 32  # between two partial summaries that are merged
_GROWTH_BETWEEN_CHECKS = 64  # of a column's sum of squares, before the conditioning is checked again
_MAX_8_BIT_VARIANCE = 2.0**14  # (256 / 2)^2 bounds the variance of integers within a range of 256


def has_few_rows(n_rows: int, n_columns: int) -> bool:
    """Return whether the centered rows are a much smaller summary than their scatter matrix."""
    return n_columns > max(400, 2 * n_rows)


def merge_all(parts: list[Moments], thread_count: int) -> Moments:
    """Return one summary for all of the partial summaries in `parts`."""
    return reduce(lambda first, second: merge_moments(first, second, thread_count), parts)


def merge_column_statistics(parts: list[Moments]) -> Moments:
    """Return a summary with the column statistics of all `parts`, in O(d) time per part."""
    return reduce(lambda first, second: merge_moments(first, second, 1, columns_only=True), parts)


def add_batch(
    parts: list[Moments], batch: Matrix, weights: np.ndarray | None, config: PcaConfig
) -> tuple[list[Moments], Moments]:
    """Return the partial summaries with `batch` added, and their merged column statistics."""
    thread_count, with_range = config.thread_count, config.scale == "range"
    if with_range and any(part.column_min is None for part in parts):
        raise ValueError("scale='range' must be set before the first batch. Call fit to start again.")

    def summarize_batch(detail: int) -> Moments:
        return config.apply_input_epsilon(compute_moments(batch, weights, detail, thread_count, with_range))

    if _should_try_scatter(parts, batch):
        scatter_parts = [convert_to_scatter(part, thread_count) for part in parts]
        scatter_parts = _append_summary(scatter_parts, summarize_batch(SCATTER), thread_count)
        totals = merge_column_statistics(scatter_parts)
        if _is_scatter_sufficient(totals):
            return scatter_parts, totals
        merged = merge_all(scatter_parts, thread_count)
        eigenvalue_bound = _GROWTH_BETWEEN_CHECKS * get_min_correlation_eigenvalue(merged.error)
        if is_well_conditioned(merged, eigenvalue_bound, thread_count):
            return [merged._replace(scatter_lower_bound=eigenvalue_bound * merged.squared_deviations)], totals
        del scatter_parts, merged
    if any(part.scatter is not None for part in parts):
        parts = [merge_all(parts, thread_count)]  # A single part may be singular although their sum is not.
    parts = _append_summary(parts, summarize_batch(FACTOR), thread_count)
    return parts, merge_column_statistics(parts)


def _should_try_scatter(parts: list[Moments], batch: Matrix) -> bool:
    """Return whether to summarize `batch` by its scatter matrix, subject to a check of the result."""
    if get_working_dtype(batch) != np.float32 or not all(part.is_float32 for part in parts):
        return False
    if parts and all(part.scatter is not None for part in parts):
        return True
    row_count, min_rows = sum(part.row_count for part in parts), batch.shape[1] + 1
    # The scatter of at most d rows is singular. After that, retry whenever the row count has doubled.
    return ((row_count + batch.shape[0]) // min_rows).bit_length() > (row_count // min_rows).bit_length()


def _is_scatter_sufficient(totals: Moments) -> bool:
    """Return whether the column statistics alone show that the scatter matrix resolves all variances."""
    lower_bound, epsilon = totals.scatter_lower_bound, totals.epsilon
    required_bound = get_min_correlation_eigenvalue(totals.error) * totals.squared_deviations
    if lower_bound is not None and (required_bound <= lower_bound).all():
        return True
    # Float16 and 8-bit values have so few digits that float64 products lose none, even in a singular scatter.
    is_8_bit = (epsilon == 0) & (totals.squared_deviations <= _MAX_8_BIT_VARIANCE * totals.weight)
    return bool((is_8_bit | (epsilon == FLOAT16_EPSILON)).all())


def _append_summary(parts: list[Moments], summary: Moments, thread_count: int) -> list[Moments]:
    """Return `parts` with `summary` added. There is one part for each factor of 32 in the batch count.

    Each merge rounds the larger summary, and if batches repeat, those rounding errors have the same sign. So
    batches accumulate in a separate part until it has 1/32 of the batch count of the previous part.
    """
    parts = list(parts)
    while parts and parts[-1].batch_count < _MAX_BATCH_COUNT_RATIO * summary.batch_count:
        summary = merge_moments(parts.pop(), summary, thread_count)
    return [*parts, summary]


def canonicalize_summary(parts: list[Moments], keep_range: bool, thread_count: int) -> Moments:
    """Return one summary that depends on the rows only through their count, mean and covariance.

    The partial summaries reveal more: a factor may consist of the centered rows, a part may cover a single
    row, and `shift` and the column minima and maxima may be values of training rows.
    """
    moments = merge_all(parts, thread_count)
    mean = moments.mean
    remainder = moments.offset - (mean - moments.shift)  # the digits of the mean beyond float64
    moments = moments._replace(shift=mean, offset=remainder, scatter_lower_bound=None)
    if not keep_range:
        moments = moments._replace(column_min=None, column_max=None)
    if moments.factor is None:
        return moments
    factor = _canonicalize_factor(
        moments.factor, moments.squared_deviations, max(1, moments.row_count - 1), thread_count
    )
    return moments._replace(
        factor=factor, factor_error=moments.factor_error + bound_rotation_noise(len(mean))
    )


def _canonicalize_factor(
    factor: np.ndarray, column_squares: np.ndarray, max_rank: int, thread_count: int
) -> np.ndarray:
    """Return a factor of at most `max_rank` rows that is a function of F'F, for F = `factor`.

    For a fixed Gaussian matrix G, take the QR decomposition F G = Q R in which R has a positive diagonal.
    Replacing F by U F, for any orthogonal U, replaces Q by U Q and leaves Q'F unchanged. Unlike the SVD, this
    is unique for repeated singular values too. It only combines rows, so each column keeps its precision.
    """
    inverse_norms = np.divide(1, np.sqrt(column_squares), np.zeros(factor.shape[1]), where=column_squares > 0)
    if len(factor) > max_rank:
        factor = multiply_matrices(
            compute_thin_svd(factor * inverse_norms)[0][:, :max_rank].T, factor, thread_count
        )
    gaussian = np.random.default_rng(0).standard_normal(factor.shape)
    gaussian *= inverse_norms
    rotation, triangle = np.linalg.qr(multiply_matrices(factor, gaussian.T, thread_count))
    rotation *= np.copysign(1, triangle.diagonal())
    return multiply_matrices(rotation.T, factor, thread_count)


def triangularize_factor(factor: np.ndarray | None, thread_count: int) -> np.ndarray | None:
    """Return an equivalent factor for `merge_moments`, which requires a square one to be upper triangular."""
    if factor is None or len(factor) < factor.shape[1]:
        return factor
    is_triangular = len(factor) == factor.shape[1] and not np.tril(factor, -1).any()
    return factor if is_triangular else core.compute_r_factor(factor, thread_count=thread_count)
