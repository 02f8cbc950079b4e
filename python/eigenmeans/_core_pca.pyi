"""The PCA and linear algebra interface of the compiled modules. `thread_count=0` follows OpenMP."""

from typing import Final, NamedTuple

import numpy as np

from ._data.matrix import Matrix

SCATTER_BLOCK_SIZE: Final[int]
FLOAT64_SCATTER_ERROR: Final[float]
QR_UPDATES_PER_SQRT_COLUMN: Final[float]

class AffineTransform:
    """Entry (i, j) of a matrix is read as ``(x - shift[j]) * column_factor[j] * row_factor[i]``."""

    def __init__(
        self,
        *,
        shift: np.ndarray | None = None,
        column_factor: np.ndarray | None = None,
        row_factor: np.ndarray | None = None,
    ) -> None: ...

class MomentsResult(NamedTuple):
    """The weighted moments of rows, whose mean is ``shift + offset``."""

    weight: float
    shift: np.ndarray
    offset: np.ndarray
    squared_deviations: np.ndarray
    column_min: np.ndarray | None  # only without the scatter matrix
    column_max: np.ndarray | None
    scatter: np.ndarray | None
    used_float32: bool

class SymmetricEigensolver:
    """The leading eigenvalues, and eigenvectors as rows, of a positive semidefinite float64 matrix."""

    def __init__(self, matrix: np.ndarray, thread_count: int = 0) -> None: ...
    def compute_eigenvalues(self, count: int) -> np.ndarray: ...
    def compute_eigenvectors(self, count: int) -> np.ndarray: ...

def compute_moments(
    matrix: Matrix,
    weights: np.ndarray | None,
    *,
    with_scatter: bool = False,
    allow_float32: bool = False,
    thread_count: int = 0,
) -> MomentsResult: ...
def gemm(
    a: np.ndarray,
    b: np.ndarray,
    *,
    a_transform: AffineTransform | None = None,
    transpose_a: bool = False,
    use_float32: bool = False,
    thread_count: int = 0,
) -> np.ndarray:
    """Return ``a @ b``. `a` is transformed before it is transposed."""

def apply_normal_operator(
    a: Matrix,
    b: np.ndarray,
    *,
    weights: np.ndarray | None = None,
    bias: np.ndarray | None = None,
    thread_count: int = 0,
) -> np.ndarray:
    """Return ``a.T @ diag(weights) @ (a @ b + bias)`` for a sparse `a`."""

def compute_gram_matrix(
    matrix: np.ndarray,
    *,
    transform: AffineTransform | None = None,
    use_float32: bool = False,
    thread_count: int = 0,
) -> np.ndarray:
    """Return ``A @ A.T`` for the transformed matrix A."""

def compute_r_factor(
    matrix: np.ndarray,
    *,
    transform: AffineTransform | None = None,
    initial_factor: np.ndarray | None = None,
    thread_count: int = 0,
) -> np.ndarray:
    """Return the R of a QR decomposition of the triangular `initial_factor` stacked on the transformed rows.

    With a shift, the rows are centered exactly, and the row factors are the square roots of their weights.
    """

def compute_jacobi_svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues, and eigenvectors as rows, of a positive semidefinite matrix."""

def normalize_signs(axes: np.ndarray, tie_tolerance: float) -> None:
    """Negate rows of `axes` in place, so that the entry of largest magnitude in each is positive."""

def sample_stratified_rows(row_count: int, sample_count: int) -> np.ndarray:
    """Return one deterministic row index from each of `sample_count` intervals of equal length."""

def compute_residuals(
    matrix: Matrix,
    axes: np.ndarray,
    *,
    mean: np.ndarray | None = None,
    scale: np.ndarray | None = None,
    score_stddev: np.ndarray | None = None,
    thread_count: int = 0,
) -> np.ndarray:
    """Return, for each row, the squared norms of its residual and of its whitened scores."""

def standardize_rows(
    matrix: np.ndarray,
    *,
    mean: np.ndarray | None = None,
    scale: np.ndarray | None = None,
    thread_count: int = 0,
) -> np.ndarray:
    """Return ``(matrix - mean) / scale`` in C order and the working type."""

def project_rows(
    matrix: Matrix,
    axes: np.ndarray,
    mean: np.ndarray | None = None,
    scale: np.ndarray | None = None,
    score_stddev: np.ndarray | None = None,
    out: np.ndarray | None = None,
    thread_count: int = 0,
) -> np.ndarray:
    """Return ``((matrix - mean) / scale) @ axes.T / score_stddev``."""

def reconstruct_rows(
    scores: np.ndarray,
    axes: np.ndarray,
    mean: np.ndarray | None = None,
    scale: np.ndarray | None = None,
    score_stddev: np.ndarray | None = None,
    out: np.ndarray | None = None,
    thread_count: int = 0,
) -> np.ndarray:
    """Return ``((scores * score_stddev) @ axes) * scale + mean``."""
