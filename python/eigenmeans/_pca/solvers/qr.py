"""The "qr" and "graded" solvers: an SVD of a factor F of the scatter matrix F'F."""

from collections.abc import Callable

import numpy as np

from ..._runtime.native import core
from ..accuracy import DecompositionSpec, zero_values_below_threshold
from ..error_bounds import (
    bound_qr_noise,
    bound_summation_noise,
)
from ..moments import Moments, compute_factor
from .lanczos import Eigenpairs
from .linalg import compute_graded_svd, multiply_matrices

# A pass that returns the moments of (rows - shift) @ directions, given the shift and the directions.
type ScoreSummarizer = Callable[[np.ndarray, np.ndarray], Moments]


def _compute_factor_svd(factor: np.ndarray, thread_count: int) -> Eigenpairs:
    """Return the eigenpairs of factor' factor, without those of the columns that are zero."""
    n_columns, varying = factor.shape[1], factor.any(axis=0)
    if not varying.any():
        return np.zeros(0), np.zeros((0, n_columns))
    factor = factor[:, varying]
    if len(factor) > factor.shape[1]:
        factor = core.compute_r_factor(factor, thread_count=thread_count)
    _, singular, right = compute_graded_svd(factor)
    axes = np.zeros((len(right), n_columns))
    axes[:, varying] = right
    return singular**2, axes


def compute_factor_eigenpairs(
    spec: DecompositionSpec, summarize_scores: ScoreSummarizer | None = None
) -> Eigenpairs:
    """Return all eigenvalues and axes, from an SVD of the scatter matrix's factor.

    An eigenvalue near the factor's rounding noise is ambiguous. `summarize_scores` resolves it with one more
    pass: the scores are nearly uncorrelated, so their scatter matrix is accurate for each. Without
    `summarize_scores`, such an eigenvalue is reported as 0.
    """
    moments, varying = spec.moments, spec.squared_deviations > 0
    n_varying = int(np.count_nonzero(varying))
    inverse_scale = varying / (1 if spec.scale is None else spec.scale)
    values, axes = _compute_factor_svd(compute_factor(moments) * inverse_scale, spec.thread_count)
    noise = (
        moments.error
        if moments.factor is None
        else bound_qr_noise(moments.row_count, n_varying) + moments.factor_error
    )
    if summarize_scores is not None:
        axis_squares, threshold = spec.compute_axis_thresholds(axes)
        if ((threshold < values) & (values < threshold + 1e4 * noise * axis_squares)).any():
            scores = summarize_scores(moments.mean, (axes * inverse_scale).T)
            values, rotation = _compute_factor_svd(compute_factor(scores), spec.thread_count)
            axes, noise = (
                multiply_matrices(rotation, axes, spec.thread_count),
                bound_summation_noise(n_varying, n_varying),
            )
    return zero_values_below_threshold(values, axes, spec.compute_axis_thresholds(axes, noise)[1])
