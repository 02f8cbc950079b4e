"""The "covariance" and "jacobi" solvers, and their fallback to the "graded" and "qr" solvers."""

from collections.abc import Callable

import numpy as np

from ..._runtime.native import core
from .. import cost_model
from ..accuracy import Decomposition, DecompositionSpec
from ..config import PcaConfig
from ..error_bounds import (
    bound_eigensolver_error,
    bound_square_root_noise,
    get_min_residual_fraction,
)
from ..moments import FACTOR, FLOAT32_SCATTER, SCATTER, Moments, compute_correlations, compute_factor
from .lanczos import Eigenpairs, OperatorCost, compute_leading_eigenpairs, estimate_lanczos_cost
from .linalg import multiply_matrices
from .qr import ScoreSummarizer, compute_factor_eigenpairs

# JacobiSVD cannot be interrupted, and takes most of a second at this width.
MAX_JACOBI_COLUMNS = 256


def compute_eigenpairs(matrix: np.ndarray, spec: DecompositionSpec, max_count: int) -> Eigenpairs:
    """Return the leading eigenpairs of `matrix` that `spec` requests, at most `max_count`."""
    size = len(matrix)
    if size > (400 if spec.variance_fraction is None else 1000):
        operator_cost = OperatorCost(size, 1.3 * size**2, 16)
        # A variance fraction needs an unknown number of pairs, so Lanczos gets a low cost limit.
        cost_limit = (
            cost_model.estimate_eigensolver_cost(size, max_count)
            if spec.variance_fraction is None
            else cost_model.estimate_eigensolver_cost(size, size // 8) / 8
        )
        if spec.variance_fraction or estimate_lanczos_cost(operator_cost, max_count) < 0.7 * cost_limit:
            pairs = compute_leading_eigenpairs(
                lambda block: multiply_matrices(matrix, block, spec.thread_count),
                operator_cost,
                spec,
                cost_limit,
            )
            if pairs is not None:
                return pairs
    eigensolver = core.SymmetricEigensolver(matrix, spec.thread_count)
    # Each eigenvalue has the same cost, and a variance fraction rarely needs most of them.
    values = eigensolver.compute_eigenvalues(
        max_count if spec.variance_fraction is None else min(max_count, 64)
    )
    while len(values) < min(spec.count_components(values), max_count):
        values = eigensolver.compute_eigenvalues(min(max_count, 2 * len(values)))
    count = min(spec.count_components(values), max_count)
    return values[:count], eigensolver.compute_eigenvectors(count)


def _is_resolved(decomposition: Decomposition, omitted: np.ndarray) -> bool:
    """Return whether the components and the noise variance are accurate despite the scatter's error."""
    spec, error = decomposition.spec, decomposition.spec.moments.error
    axis_squares, threshold = spec.compute_axis_thresholds(omitted)
    # A component that cannot displace a returned one only affects the noise variance. That may omit standard
    # deviations of up to 4 ulp, which saves a QR pass for float32 input of low rank.
    if (error * axis_squares <= spec.tolerance * decomposition.values[-1]).all():
        threshold = 16 * threshold
    if decomposition.residual_squares < 1e3 * np.maximum(error * axis_squares - threshold, 0).sum():
        return False
    axis_squares, threshold = spec.compute_axis_thresholds(decomposition.axes)
    return spec.is_accurate(
        decomposition.values[: len(decomposition.axes)], error * axis_squares, axis_squares, threshold
    )


def decompose_moments(
    moments: Moments, config: PcaConfig, jacobi: bool = False, final: bool = False
) -> Decomposition | None:
    """Return the decomposition, or None if it needs a more accurate summary and `final` is False."""
    spec = DecompositionSpec(moments, config)
    if moments.scatter is None:
        factor, decomposition = compute_factor(moments), None
        if 2 * len(factor) >= len(spec.squared_deviations):  # The SVD of a few rows is cheap anyway.
            scatter = core.compute_gram_matrix(factor.T, thread_count=spec.thread_count)
            decomposition = _decompose_scatter(scatter, spec, jacobi)
        return decomposition or spec.select_leading(*compute_factor_eigenpairs(spec), "qr")
    decomposition = _decompose_scatter(moments.scatter, spec, jacobi)
    if decomposition is not None or moments.has_float32_error:
        return decomposition
    spec = DecompositionSpec(
        moments._replace(error=moments.error + bound_square_root_noise(compute_correlations(moments))), config
    )
    values, axes = compute_factor_eigenpairs(spec)
    decomposition = spec.select_leading(values, axes, "graded")
    return decomposition if final or _is_resolved(decomposition, axes[len(decomposition.values) :]) else None


def _decompose_scatter(scatter: np.ndarray, spec: DecompositionSpec, jacobi: bool) -> Decomposition | None:
    """Return the decomposition from the eigenpairs of `scatter`, or None if they are too inaccurate."""
    moments = spec.moments
    scatter = scatter if spec.scale is None else scatter / spec.scale / spec.scale[:, None]
    if jacobi and len(scatter) <= MAX_JACOBI_COLUMNS:
        values, axes = core.compute_jacobi_svd(scatter)
        solver, count = "jacobi", spec.count_components(values)
        values, axes = values[:count], axes[:count]
    else:
        solver, (values, axes) = "covariance", compute_eigenpairs(scatter, spec, spec.max_component_count)
    error = bound_eigensolver_error(len(scatter), values.item(0))
    return spec.check_accuracy(
        values,
        axes,
        solver,
        moments.error + moments.factor_error,
        error,
        get_min_residual_fraction(moments.error) or 1e-11,
    )


def decompose_in_passes(
    summarize: Callable[[int], Moments],
    summarize_scores: ScoreSummarizer,
    config: PcaConfig,
    jacobi: bool = False,
    use_float32: bool = True,
) -> Decomposition:
    """Return the decomposition of tall data, repeating the pass with more accuracy until it suffices."""
    moments = summarize(FLOAT32_SCATTER if use_float32 else SCATTER)
    decomposition = decompose_moments(moments, config, jacobi)
    if decomposition is None and moments.has_float32_error:
        decomposition = decompose_moments(summarize(SCATTER), config, jacobi)
    if decomposition is not None:
        return decomposition
    spec = DecompositionSpec(summarize(FACTOR), config)
    return spec.select_leading(*compute_factor_eigenpairs(spec, summarize_scores), "qr")
