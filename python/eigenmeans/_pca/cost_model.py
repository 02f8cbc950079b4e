"""Estimated solver costs, in float64 multiply-adds at peak throughput.

The constants are fixed, not measured at run time, so that the solver choice is reproducible.
"""

import numpy as np

from .._data.matrix import Csr, Matrix, get_working_dtype

NORMAL_OPERATOR_COST = 3.5  # per matrix entry and vector, of X'(X v) for dense X
PYTHON_STEP_COST = 2e7  # interpreter overhead of one step of an iterative solver
_SPARSE_PRODUCT_COST = 20  # of one multiply-add in the core's sparse products
_SCIPY_PRODUCT_COST = 60  # of one multiply-add in SciPy's sparse-sparse product
# The fraction of nonzeros above which a column's term of the Gram matrix is cheaper as a dense product.
DENSE_COLUMN_FRACTION = (0.5 / _SCIPY_PRODUCT_COST) ** 0.5


def _adjust_for_dtype(count: float, matrix: Matrix) -> float:
    return count / 2 if get_working_dtype(matrix) == np.float32 else count


def estimate_square_matrix_cost(matrix: Matrix) -> float:
    """Return the cost of forming the covariance of tall data, or the Gram matrix of wide data."""
    n_rows, n_columns = matrix.shape
    short_side = min(n_rows, n_columns)
    if not isinstance(matrix, Csr):
        return _adjust_for_dtype(n_rows * n_columns * short_side / 2, matrix)
    if n_rows >= n_columns:
        # The core converts rows with many nonzeros to dense blocks.
        return (
            min(
                _SPARSE_PRODUCT_COST * len(matrix.data) ** 2 / n_rows,
                0.6 * n_rows * short_side * (short_side + 24),
            )
            + 50 * short_side**2
        )
    entries = np.minimum(np.bincount(matrix.indices), DENSE_COLUMN_FRACTION * n_rows)  # of each column
    return _SCIPY_PRODUCT_COST * float(np.square(entries).sum()) + 500 * short_side**2


def estimate_scatter_product_cost(matrix: Matrix) -> float:
    """Return the cost of X'(X v) for one vector v."""
    if isinstance(matrix, Csr):
        return _SPARSE_PRODUCT_COST * len(matrix.data)
    return _adjust_for_dtype(NORMAL_OPERATOR_COST * matrix.shape[0] * matrix.shape[1], matrix)


def estimate_eigensolver_cost(size: int, count: int) -> float:
    """Return the cost of `count` eigenpairs. The reduction becomes memory-bound as `size` grows."""
    return size**2 * (size + 2 * count) * (1 + min(size, 4000) / 2000) + 2000 * size * count


def estimate_orthogonalization_cost(size: int, basis_rows: int) -> float:
    """Return the cost of orthogonalizing one vector of length `size` against `basis_rows` vectors."""
    return size * (6 * basis_rows + 300) + PYTHON_STEP_COST / 16
