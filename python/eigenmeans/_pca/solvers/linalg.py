"""Dense linear algebra for the solvers.

Products use the core, because NumPy's BLAS threads spin after each call and slow the core's threads.
"""

import numpy as np

from ..._runtime.native import core


def multiply_matrices(a: np.ndarray, b: np.ndarray, thread_count: int) -> np.ndarray:
    """Return ``a @ b`` in float64. It is fastest if `b` has few columns."""
    return core.gemm(a, b, thread_count=thread_count)


def project_out_basis(block: np.ndarray, basis: np.ndarray, thread_count: int) -> np.ndarray:
    """Return the columns of `block` minus their projection on the orthonormal rows of `basis`."""
    return (
        block - multiply_matrices(basis.T, multiply_matrices(basis, block, thread_count), thread_count)
        if len(basis)
        else block
    )


def orthonormalize_columns(
    block: np.ndarray, basis: np.ndarray, generator: np.random.Generator, thread_count: int
) -> np.ndarray:
    """Return orthonormal columns that span `block`, which is nearly orthogonal to the rows of `basis`.

    If `block` is rank-deficient, random directions complete it.
    """
    width = block.shape[1]
    for attempt in range(12):
        if attempt > 0:
            block = project_out_basis(block, basis, thread_count)
        gram = multiply_matrices(block.T, block, thread_count)
        norms = np.sqrt(gram.diagonal())
        if attempt > 0 and np.abs(gram - np.eye(width)).max() < 1e-14:
            return block
        if norms.min() < (1e-6 if attempt else 1e-140):
            block = block + generator.standard_normal(block.shape) * (norms < (1e-6 if attempt else 1e-140))
            continue
        # block D V L^(-1/2), where V L V' is the Gram matrix of the columns at unit length.
        eigensolver = core.SymmetricEigensolver(gram / norms / norms[:, None], thread_count=1)
        values = eigensolver.compute_eigenvalues(width)
        block = multiply_matrices(
            block,
            eigensolver.compute_eigenvectors(width).T / norms[:, None] / np.sqrt(np.maximum(values, 1e-15)),
            thread_count,
        )
        if attempt > 0 and values[-1] > 0.1 and norms.min() > 0.1:
            return block
    raise RuntimeError("Block orthonormalization did not converge in 12 iterations.")


def complete_orthonormal_basis(axes: np.ndarray, count: int, thread_count: int) -> np.ndarray:
    """Return `count` orthonormal rows: `axes`, then rows that depend only on the span of `axes`.

    The zero-variance axes are thus independent of row order, rounding and solver. They are the coordinate
    axes orthogonal to the span, then fixed pseudorandom vectors, orthonormalized in that order.
    """
    extra = np.random.default_rng(0).random((count - len(axes), axes.shape[1])) - 0.5
    omitted = np.flatnonzero(np.einsum("kj,kj->j", axes, axes) < 1e-24)[: len(extra)]
    extra[: len(omitted)] = np.arange(axes.shape[1]) == omitted[:, None]
    block = extra.T
    for _ in range(2):  # The second iteration removes the rounding error of the first.
        block = np.linalg.qr(project_out_basis(block, axes, thread_count))[0]
    return np.concatenate([axes, block.T])


def compute_thin_svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return U, the singular values and V'."""
    if len(matrix) < matrix.shape[1]:  # LAPACK is faster on the tall form.
        right, values, left = compute_thin_svd(matrix.T)
        return left.T, values, right.T
    try:
        left, values, right = np.linalg.svd(matrix, full_matrices=False)
    except np.linalg.LinAlgError:
        # Its iteration fails on a rare matrix of rounding noise. Rows in another order round differently.
        left, values, right = np.linalg.svd(matrix[::-1], full_matrices=False)
        left = left[::-1]
    return left, values, right


def compute_graded_svd(factor: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return U, the singular values with high relative accuracy, and V'.

    LAPACK's error is relative to the largest singular value. So the small ones are recomputed from the matrix
    with the large components deflated.
    """
    order = np.argsort(-np.einsum("ij,ij->j", factor, factor), kind="stable")
    factor, is_wide = factor[:, order], len(factor) < factor.shape[1]
    left, values, right = compute_thin_svd(factor)
    resolved_count = 0
    while values[resolved_count] > 0:
        resolved_count += int(np.count_nonzero(values[resolved_count:] > 1e-6 * values[resolved_count]))
        if resolved_count == len(values):
            break
        resolved_left, remaining_right = left[:, :resolved_count], right[resolved_count:]
        if is_wide:
            # With fewer axes than columns, the small ones may span the wrong space: derive them from `left`.
            resolved_axes: np.ndarray = right[:resolved_count].T
            recomputed_axes: np.ndarray = factor.T @ left[:, resolved_count:]
            stacked_axes: np.ndarray = np.hstack([resolved_axes, recomputed_axes])
            remaining_right = np.linalg.qr(stacked_axes)[0].T[resolved_count:]
        # Remove the rounding error of the small axes along the large ones.
        leakage = (factor @ remaining_right.T).T @ resolved_left / values[:resolved_count]
        remaining_right = (
            remaining_right - np.where(np.abs(leakage) < 1e-8, leakage, 0) @ right[:resolved_count]
        )
        left_rotation, values[resolved_count:], right_rotation = compute_thin_svd(
            left[:, resolved_count:].T @ (factor @ remaining_right.T)
        )
        left[:, resolved_count:], right[resolved_count:] = (
            left[:, resolved_count:] @ left_rotation,
            right_rotation @ remaining_right,
        )
    return left, values, right[:, np.argsort(order)]
