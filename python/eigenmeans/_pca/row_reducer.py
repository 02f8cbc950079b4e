"""The interface between the PCA driver and the rows, and its implementation for a matrix in memory."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from .._data.matrix import Csr, Matrix
from .._data.operations import get_stored_values
from .._data.rescaling import multiply_values
from . import cost_model
from .accuracy import DecompositionSpec
from .centered_operator import CenteredOperator, iterate_operators_by_precision
from .moments import Moments, compute_moments, compute_score_moments, estimate_covariance_bytes
from .solvers.gram import estimate_gram_bytes
from .solvers.lanczos import OperatorCost

_LARGE_GRAM_ROW_COUNT = 4096  # at which the Gram matrix is 128 MiB


class SolverCosts(NamedTuple):
    """The estimates from which the driver selects a solver, in the units of `cost_model`."""

    square_matrix: float  # of forming the covariance or Gram matrix
    operator: OperatorCost  # of one product of the Krylov solver
    # A variance fraction needs an unknown number of components, so the Krylov solver may spend only this
    # multiple of the direct solver's cost on it.
    variance_fraction_budget: float
    krylov_overhead: float = 0  # of scheduling all its passes
    is_square_matrix_too_large: bool = False  # if so, the Krylov solver is tried whatever it costs


class ScatterOperator(Protocol):
    """The part of `CenteredOperator` that needs only sums over the rows."""

    is_float32: bool

    def apply_scatter(self, block: np.ndarray) -> np.ndarray:
        """Return the scatter matrix times `block`, from one pass."""


class RowReducer(Protocol):
    """Weighted rows that can be read in passes."""

    shape: tuple[int, ...]

    def estimate_costs(self) -> SolverCosts: ...

    def compute_moments(self, detail: int, with_range: bool) -> Moments:
        """Return `moments.compute_moments` of the rows, from one pass."""

    def compute_score_moments(self, shift: np.ndarray, directions: np.ndarray) -> Moments:
        """Return `moments.compute_score_moments` of the rows, from one pass."""

    def iterate_operators(self, spec: DecompositionSpec) -> Iterator[ScatterOperator]:
        """Yield the operator of the centered and scaled rows, in increasing precision."""

    def compute_extremes(self) -> np.ndarray:
        """Return an array that contains the value of largest magnitude."""

    def rescale(self, factor: float) -> None:
        """Multiply the rows by `factor` in later passes, without modifying the caller's data."""


class InMemoryRowReducer:
    """The `RowReducer` of a matrix in memory. Only this one supports the Gram matrix of wide data."""

    def __init__(self, matrix: Matrix, weights: np.ndarray | None, thread_count: int) -> None:
        self._matrix, self._weights, self._thread_count = matrix, weights, thread_count
        self.shape: tuple[int, ...] = matrix.shape

    def estimate_costs(self) -> SolverCosts:
        matrix, (n_rows, n_columns) = self._matrix, self.shape
        is_sparse = isinstance(matrix, Csr)
        direct_bytes = (
            estimate_gram_bytes(n_rows) if n_rows < n_columns else estimate_covariance_bytes(n_columns)
        )
        # Sparse products are cheap enough for the full budget, unless the Gram matrix is small.
        has_full_budget = is_sparse and n_rows >= min(n_columns, _LARGE_GRAM_ROW_COUNT)
        return SolverCosts(
            square_matrix=cost_model.estimate_square_matrix_cost(matrix),
            operator=OperatorCost(
                size=min(n_rows, n_columns),
                cost=cost_model.estimate_scatter_product_cost(matrix),
                min_block_size=8 if is_sparse else 16,
                fallback_bytes=direct_bytes,
            ),
            variance_fraction_budget=1 if has_full_budget else 1 / 8,
        )

    def compute_moments(self, detail: int, with_range: bool) -> Moments:
        return compute_moments(self._matrix, self._weights, detail, self._thread_count, with_range)

    def compute_score_moments(self, shift: np.ndarray, directions: np.ndarray) -> Moments:
        return compute_score_moments(self._matrix, self._weights, shift, directions, self._thread_count)

    def iterate_operators(self, spec: DecompositionSpec) -> Iterator[CenteredOperator]:
        return iterate_operators_by_precision(self._matrix, self._weights, spec)

    def compute_extremes(self) -> np.ndarray:
        return get_stored_values(self._matrix)

    def rescale(self, factor: float) -> None:
        self._matrix = multiply_values(self._matrix, factor)
