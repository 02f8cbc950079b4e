"""The "svd" solver for ill-conditioned wide data: an SVD that holds one block of columns at a time.

F is the centered matrix, with n rows. Its n columns of largest norm, L, are not transformed, so each keeps
its relative accuracy. The others, S, are reduced to the triangular factor of S' = Q R. That loses nothing
against an SVD of all of F, in which the rounding of n columns at least as large perturbs every direction.
Then F = [L, R'] diag(I, Q'), and the SVD of the n x 2n matrix [L, R'] gives the values and the left vectors
u. An axis lies along u' F, but where that product cancels in a column of L, its entry comes from the small
SVD too.
"""

import numpy as np

from ..._data.operations import iterate_block_slices
from ..._runtime.resources import require_memory
from ..accuracy import Decomposition, DecompositionSpec, zero_values_below_threshold
from ..centered_operator import CenteredOperator
from ..error_bounds import bound_summation_noise
from .linalg import compute_graded_svd, project_out_basis

_PEAK_MATRIX_COUNT = 16  # n x n matrices, at the peak
_AXIS_BLOCK_SIZE = 32  # axes with small eigenvalues that are computed at a time


def decompose_by_blocked_svd(centered: CenteredOperator, spec: DecompositionSpec) -> Decomposition:
    """Return the decomposition, with high relative accuracy for small components too."""
    n_rows, n_columns = centered.n_rows, len(spec.squared_deviations)
    description = "the SVD that these components need"
    require_memory(
        _PEAK_MATRIX_COUNT * 8 * n_rows**2, description, "Reduce n_components, or scale the columns."
    )
    varying = np.argsort(-spec.squared_deviations, kind="stable")[: np.count_nonzero(spec.squared_deviations)]
    if not len(varying):
        return spec.select_leading(np.zeros(0), np.zeros((0, n_columns)), "svd")
    large, small = np.split(varying, [n_rows if len(varying) > 2 * n_rows else len(varying)])
    left, spectrum, right = compute_graded_svd(_reduce_columns(centered, large, np.sort(small)).T)
    values = spectrum[: spec.moments.row_count - 1] ** 2  # Centering removes one dimension.

    def compute_scaled_axes(first: int, end: int) -> np.ndarray:
        """Return the axes `first` to `end` - 1, each times its singular value."""
        if first == end:
            return np.zeros((0, n_columns))
        axes, singular_values = centered.combine_rows(left.T[first:end]), spectrum[first:end, None]
        # The error of u' F is eps times the column's norm, and that of the SVD eps times the singular value.
        is_larger: np.ndarray = spec.squared_deviations[large] > singular_values**2
        svd_entries: np.ndarray = singular_values * right[first:end, : len(large)]
        product_entries: np.ndarray = axes[:, large]
        axes[:, large] = np.where(is_larger, svd_entries, product_entries)
        return axes

    # A scaled axis has an error of about eps |S|, which is negligible for eigenvalues above this bound.
    noise = bound_summation_noise(len(varying), right.shape[1])
    small_value_bound = max(1e-6 * spec.squared_deviations[small].sum(), spec.bound_threshold(noise))
    large_value_count = int(np.count_nonzero(values > small_value_bound))
    spec.require_axes_memory(spec.count_components(values))
    axis_blocks = [compute_scaled_axes(0, min(large_value_count, spec.count_components(values)))]
    axis_blocks[0] /= np.sqrt(np.einsum("kj,kj->k", axis_blocks[0], axis_blocks[0]))[:, None]
    for first in range(large_value_count, len(values), _AXIS_BLOCK_SIZE):
        # One extra nonzero component shows that the residual variance is not only rounding.
        if np.count_nonzero(values[:first]) > spec.count_components(values[values > 0]):
            break
        end = min(first + _AXIS_BLOCK_SIZE, len(values))
        values[first:end], axes = _compute_small_components(
            compute_scaled_axes(first, end), axis_blocks, spec, noise
        )
        axis_blocks.append(axes)

    values, axes = values[values > 0], np.concatenate(axis_blocks)
    # With the threshold 0, this only sorts the eigenpairs in descending order.
    values[: len(axes)], axes = zero_values_below_threshold(values[: len(axes)], axes, 0)
    return spec.select_leading(values, axes, "svd")


def _reduce_columns(centered: CenteredOperator, large: np.ndarray, small: np.ndarray) -> np.ndarray:
    """Return the transpose of [L, R'], for the column indices `large` of L and `small` of S."""
    if not len(small):
        return centered.get_columns(large)
    triangle = np.empty((0, centered.n_rows))
    for part in iterate_block_slices(len(small), centered.n_rows, min_count=3 * centered.n_rows):
        stacked = np.concatenate([triangle, centered.get_columns(small[part])])
        triangle = np.asarray(np.linalg.qr(stacked, mode="r"))
    return np.concatenate([centered.get_columns(large), triangle])


def _compute_small_components(
    scaled_axes: np.ndarray, axis_blocks: list[np.ndarray], spec: DecompositionSpec, noise: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues, and the axes of the nonzero ones, orthogonalized against `axis_blocks`.

    Most of the triangular factor's error lies along the larger axes. Gram-Schmidt removes it and, unlike
    Householder reflections, preserves the tiny entries that multiply large columns.
    """
    columns = scaled_axes.T
    for axis_block in 2 * axis_blocks:  # The second iteration removes the rounding error of the first.
        columns = project_out_basis(columns, axis_block, spec.thread_count)
    values, axes, count = np.zeros(len(scaled_axes)), np.empty_like(scaled_axes), 0
    for index, axis in enumerate(np.ascontiguousarray(columns.T)):
        for _ in range(2):
            axis -= np.einsum("k,kj->j", np.einsum("kj,j->k", axes[:count], axis), axes[:count])
        value = np.einsum("j,j", axis, axis)
        if value > 0 and value > spec.compute_axis_thresholds(axis[None] / np.sqrt(value), noise)[1]:
            values[index], axes[count] = value, axis / np.sqrt(value)
            count += 1
    return values, axes[:count].copy()
