"""The leading eigenpairs of a large matrix, by block Lanczos with full orthogonalization and restarts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._runtime.native import core
from ..._runtime.resources import has_memory, require_memory
from .. import cost_model
from ..accuracy import DecompositionSpec
from .linalg import multiply_matrices, orthonormalize_columns

type Eigenpairs = tuple[np.ndarray, np.ndarray]
# A positive semidefinite matrix, as a function that multiplies a block of column vectors.
type Operator = Callable[[np.ndarray], np.ndarray]


class OperatorCost(NamedTuple):
    """The cost of multiplying by a square matrix of dimension `size`."""

    size: int
    cost: float  # per column vector
    min_block_size: int  # column count at which the product kernel is efficient
    fallback_bytes: int = 0  # memory that the direct solver would need


def estimate_lanczos_cost(operator_cost: OperatorCost, count: int) -> float:
    """Return the cost of `count` eigenpairs if the spectrum decays, as is typical of real data."""
    columns = 3 * count // 2 + 6 * _select_block_size(operator_cost, count)
    return (
        np.inf if 2 * columns > operator_cost.size else _estimate_cost(operator_cost, count, columns, columns)
    )


def _estimate_slow_convergence_cost(operator_cost: OperatorCost, count: int) -> float:
    """Return the cost if the last requested eigenvalue is in a cluster, which causes restarts."""
    block = _select_block_size(operator_cost, count)
    return 1.2 * _estimate_cost(operator_cost, count, 8 * count + 24 * block, 2 * count + 20 * block)


def _estimate_cost(operator_cost: OperatorCost, count: int, columns: int, basis_rows: int) -> float:
    per_column = operator_cost.cost + cost_model.estimate_orthogonalization_cost(
        operator_cost.size, basis_rows // 2
    )
    return columns * per_column + 2 * cost_model.estimate_eigensolver_cost(basis_rows, count)


def _select_block_size(operator_cost: OperatorCost, count: int) -> int:
    return operator_cost.min_block_size * min(max(1, count // (12 * operator_cost.min_block_size)), 6)


def compute_leading_eigenpairs(
    operator: Operator, operator_cost: OperatorCost, spec: DecompositionSpec, cost_limit: float
) -> Eigenpairs | None:
    """Return the eigenpairs that `spec` requests, or None once the cost exceeds `cost_limit`.

    `cost_limit` is doubled once all relative residuals are at most sqrt(0.1 * tolerance). If the smallest
    requested eigenvalue is below 4 times the mean of the remaining ones, convergence is slow: return None
    early if the predicted cost exceeds `cost_limit` and `fallback_bytes` of memory are available.
    """
    block = _select_block_size(
        operator_cost, spec.max_component_count if spec.variance_fraction is None else 1
    )
    while (pairs := _Lanczos(operator, operator_cost, spec, block).run(cost_limit)) is not None:
        if not _may_miss_repeated_eigenvalues(pairs[0], block, spec.tolerance):
            break
        block = min(4 * block, len(pairs[0]))
    return pairs


def _may_miss_repeated_eigenvalues(values: np.ndarray, block: int, tolerance: float) -> bool:
    """Return whether an eigenvalue repeats `block` times, the highest multiplicity that a block can find."""
    firsts, lasts = values[: max(0, len(values) - block)], values[block - 1 : -1]
    is_run = firsts - lasts <= 10 * tolerance * firsts
    # A higher multiplicity of the last eigenvalue would not change the result.
    return bool((is_run & (firsts > values[-1] * (1 + tolerance))).any())


class _Lanczos:
    def __init__(
        self, operator: Operator, operator_cost: OperatorCost, spec: DecompositionSpec, block: int
    ) -> None:
        self.operator, self.operator_cost, self.block = operator, operator_cost, block
        self.spec, self.thread_count = spec, spec.thread_count
        self.count = spec.max_component_count if spec.variance_fraction is None else block
        self.scale_factor = spec.total or 1  # of residuals, whose squares could otherwise leave the range
        self.basis_size = 0
        self.is_half_converged = self.is_in_noise_bulk = False
        self.coupled_start = 0  # The next block's image is orthogonal to the rows before this one.
        self.basis = np.empty((0, operator_cost.size))  # orthonormal rows Q
        self.projected = np.empty((0, 0))  # the lower triangle of Q A Q'

    def run(self, cost_limit: float) -> Eigenpairs | None:
        size, block = self.operator_cost.size, self.block
        generator = np.random.default_rng(0)
        residual = generator.random((size, block)) - 0.5
        total_cost = cost_since_check = 0.0
        while (
            total_cost < (2 * cost_limit if self.is_half_converged else cost_limit)
            and self.basis_size + 2 * block <= size
        ):
            self._ensure_capacity()
            residual = self._extend(
                orthonormalize_columns(residual, self.basis[: self.basis_size], generator, self.thread_count)
            )
            step = block * (
                self.operator_cost.cost + cost_model.estimate_orthogonalization_cost(size, self.basis_size)
            )
            total_cost, cost_since_check = total_cost + step, cost_since_check + step
            full = self.basis_size + block > len(self.basis)
            check = cost_model.estimate_eigensolver_cost(self.basis_size, self.count)
            if full or (self.basis_size >= 1.8 * self.count + block and cost_since_check >= 0.7 * check):
                total_cost, cost_since_check = total_cost + check, 0.0
                if (pairs := self._check_convergence(residual, full)) is not None:
                    return pairs
                exceeds_cost_limit = (
                    self.is_in_noise_bulk
                    and _estimate_slow_convergence_cost(self.operator_cost, self.count) > cost_limit
                )
                if exceeds_cost_limit and has_memory(self.operator_cost.fallback_bytes):
                    break
        return None

    def _ensure_capacity(self) -> None:
        requested = max(3 * self.count, self.count + 20 * self.block)
        if len(self.basis) >= max(
            self.basis_size + self.block, min(requested, 2 * self.count + 10 * self.block)
        ):
            return
        description = f"{self.count} components of this data"
        require_memory(
            8 * requested * (self.operator_cost.size + 2 * requested),
            description,
            "Reduce n_components.",
        )
        basis, projected, basis_size = (
            np.empty((requested, self.operator_cost.size)),
            np.zeros((requested, requested)),
            self.basis_size,
        )
        basis[:basis_size], projected[:basis_size, :basis_size] = (
            self.basis[:basis_size],
            self.projected[:basis_size, :basis_size],
        )
        self.basis, self.projected = basis, projected

    def _extend(self, columns: np.ndarray) -> np.ndarray:
        """Append `columns` to the basis, and return the part of their image that is orthogonal to it."""
        new = slice(self.basis_size, self.basis_size + self.block)
        self.basis[new], self.basis_size = columns.T, new.stop
        coupled_start, self.coupled_start = slice(self.coupled_start, self.basis_size), new.start
        basis, image = self.basis[coupled_start], self.operator(columns)
        coefficients = multiply_matrices(basis, image, self.thread_count)
        self.projected[new] = 0
        self.projected[new, coupled_start] = coefficients.T
        image -= multiply_matrices(basis.T, coefficients, self.thread_count)
        image /= self.scale_factor
        return image

    def _check_convergence(self, residual: np.ndarray, full: bool) -> Eigenpairs | None:
        """Return the Ritz pairs if they have converged. Otherwise, restart a full basis from the best."""
        basis_size, basis = self.basis_size, self.basis[: self.basis_size]
        eigensolver = core.SymmetricEigensolver(
            self.projected[:basis_size, :basis_size], thread_count=self.thread_count
        )
        self.count = self.spec.count_components(
            eigensolver.compute_eigenvalues(basis_size if self.spec.variance_fraction else self.count)
        )
        if 2 * self.count > len(self.basis) or self.count + self.block > basis_size:
            return None
        values, vectors = (
            eigensolver.compute_eigenvalues(self.count),
            eigensolver.compute_eigenvectors(self.count),
        )
        # |A x - value x| = |residual y|, for the part y of a Ritz vector in the last block.
        ritz_residuals = self.scale_factor * multiply_matrices(
            core.compute_r_factor(residual, thread_count=self.thread_count),
            vectors[:, -self.block :].T,
            self.thread_count,
        )
        excess, residual_tolerance = (
            np.hypot.reduce(ritz_residuals, axis=0) - 1e-15 * values[0],
            0.1 * self.spec.tolerance,
        )
        if (excess <= residual_tolerance * values).all():
            return values, multiply_matrices(vectors, basis, self.thread_count)
        self.is_half_converged = bool((excess <= residual_tolerance**0.5 * values).all())
        # The values of pure noise reach up to 4 times their mean (Marchenko and Pastur, 1967).
        residual_squares = (self.spec.total - values.sum()) / (self.operator_cost.size - self.count)
        self.is_in_noise_bulk = not self.is_half_converged and bool(values[-1] < 4 * residual_squares)
        if full:
            self.basis_size = kept = self.count + (basis_size - self.count) // 4
            self.coupled_start = 0
            self.basis[:kept] = multiply_matrices(
                eigensolver.compute_eigenvectors(kept), basis, self.thread_count
            )
            self.projected[:kept, :kept] = np.diag(eigensolver.compute_eigenvalues(kept))
        return None
