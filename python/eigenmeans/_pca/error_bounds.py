"""Rounding error bounds for each step. A solver falls back when its bound exceeds the tolerance."""

import math

import numpy as np

from .._runtime.native import core

# The bounds were measured for summation blocks of 256 terms, and for 8 sqrt(d) updates of a QR factor. They
# grow linearly if the core exceeds either limit.
_BLOCK_GROWTH = max(1, core.SCATTER_BLOCK_SIZE / 256)
_QR_UPDATE_GROWTH = max(1, core.QR_UPDATES_PER_SQRT_COLUMN / 8)

# Error of a dot product, relative to the product of the two norms. The rounding errors of a repeated value
# have the same sign and do not cancel.
FLOAT32_ERROR = 1.5e-6 * _BLOCK_GROWTH
REPEATED_FLOAT32_ERROR = 1e-5 * _BLOCK_GROWTH
FLOAT64_ERROR = core.FLOAT64_SCATTER_ERROR


def bound_sparse_error(terms: int) -> float:
    """Return the relative error of a sparse dot product, which adds up to `terms` terms in one block."""
    return FLOAT64_ERROR + 2e-16 * terms


def bound_eigensolver_error(size: int, largest: float) -> float:
    """Return the absolute error of an eigenvalue from a tridiagonal reduction of dimension `size`."""
    return 2e-16 * (4 + math.sqrt(size)) * largest


def get_min_residual_fraction(product_error: float) -> float:
    """Return the smallest fraction of the total variance that products of the given error resolve."""
    return 1e-4 if product_error >= FLOAT32_ERROR else 0


def get_min_correlation_eigenvalue(product_error: float) -> float:
    """Return the eigenvalue of the correlation matrix above which a scatter matrix is accurate to 1e-4."""
    return 1e4 * max(product_error, 10 * FLOAT64_ERROR)


# The noise of a step is the largest eigenvalue that it can give to a zero-variance axis, relative to the
# axis-weighted column sum of squares. The bounds are empirical, from matrices of known rank. Those with
# repeated rows or columns are the worst.


def bound_square_root_noise(correlations: np.ndarray) -> float:
    """Return the noise of a factor that comes from the eigenpairs of `correlations`."""
    return 2e-17 * (50 + len(correlations)) * math.sqrt(np.einsum("ij,ij", correlations, correlations))


def bound_qr_noise(n_rows: int, n_columns: int) -> float:
    """Return the noise of a QR factor that was built up from the rows."""
    return 1e-29 * _QR_UPDATE_GROWTH**2 * n_columns + 1e-33 * n_rows


def bound_rotation_noise(n_columns: int) -> float:
    """Return the noise that a factor gains each time that it is rotated to canonical form and back."""
    return 2e-31 * (10 + math.sqrt(n_columns))


def bound_summation_noise(n_columns: int, terms: int) -> float:
    """Return the noise of an eigenvalue that is computed from the columns by sums of `terms` terms.

    Each term may add eps / 2, but long sums are split into blocks with independent errors.
    """
    return 2.0**-106 * n_columns * min(terms, 768 * _BLOCK_GROWTH)
