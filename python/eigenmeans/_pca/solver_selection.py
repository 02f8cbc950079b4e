"""Solver selection, with fallback to more accurate solvers, for rows in memory and on Dask workers."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from .._data.rescaling import compute_underflow_scale
from .._progress import Reporter, StoppedError
from . import cost_model
from .accuracy import Decomposition, DecompositionSpec
from .config import PcaConfig
from .moments import COLUMNS, Moments
from .row_reducer import InMemoryRowReducer, RowReducer
from .solvers.blocked_svd import decompose_by_blocked_svd
from .solvers.covariance import MAX_JACOBI_COLUMNS, decompose_in_passes
from .solvers.gram import compute_axes_from_left_vectors, decompose_by_gram
from .solvers.krylov import KrylovOperator, decompose_by_krylov
from .solvers.lanczos import Operator, estimate_lanczos_cost

_MAX_COLUMNS_FOR_COVARIANCE = 200  # for which the covariance of tall data is always the cheapest
_MIN_SAFE_SUM_OF_SQUARES = 1e-200  # below which the squares of small components may have underflowed


class PcaDriver:
    """Runs one PCA fit, and reports each pass over the rows to the callback."""

    def __init__(self, rows: RowReducer, config: PcaConfig, report: Reporter | None) -> None:
        self._rows, self._config, self._report = rows, config, report
        self._pass_count = 0

    def decompose(self, jacobi: bool) -> tuple[Decomposition, float]:
        """Return the decomposition of the rows times a factor that prevents underflow, and that factor."""
        decomposition = self._select_and_solve(jacobi)
        spec = decomposition.spec
        sum_of_squares = spec.total if self._config.scale is None else spec.moments.squared_deviations.max()
        if sum_of_squares >= _MIN_SAFE_SUM_OF_SQUARES:
            return decomposition, 1.0
        if (factor := compute_underflow_scale(self._rows.compute_extremes())) != 1:
            self._rows.rescale(factor)
            decomposition = self._select_and_solve(jacobi)
        return decomposition, factor

    def _select_and_solve(self, jacobi: bool) -> Decomposition:
        """Use the Krylov solver if its estimated cost is lower, else the covariance or Gram matrix."""
        n_rows, n_columns = self._rows.shape
        if n_columns <= min(_MAX_COLUMNS_FOR_COVARIANCE, 4 * n_rows) or (
            jacobi and n_columns <= MAX_JACOBI_COLUMNS
        ):
            return decompose_in_passes(
                self._compute_moments, self._compute_score_moments, self._config, jacobi
            )

        costs, requested = self._rows.estimate_costs(), self._config.n_components
        size, is_fraction = costs.operator.size, isinstance(requested, float)
        count = requested if isinstance(requested, int) else size // 8 if is_fraction else size
        eigensolver_cost = cost_model.estimate_eigensolver_cost(size, count)
        direct_cost = costs.square_matrix + eigensolver_cost
        cost_limit = direct_cost * costs.variance_fraction_budget if is_fraction else direct_cost
        krylov_cost = (
            estimate_lanczos_cost(costs.operator, 16 if is_fraction else count) + costs.krylov_overhead
        )
        must_try_krylov = costs.is_square_matrix_too_large and isinstance(requested, int | float)

        spec = None
        if must_try_krylov or krylov_cost < cost_limit / 2:
            spec = self._create_spec()
            if must_try_krylov:
                cost_limit = costs.square_matrix + cost_model.estimate_eigensolver_cost(
                    size, spec.max_component_count
                )
            operators = self._iterate_krylov_operators(spec)
            if (
                decomposition := decompose_by_krylov(operators, costs.operator, spec, cost_limit)
            ) is not None:
                return decomposition
        if (wide_rows := self._get_wide_rows()) is not None:
            return self._decompose_wide(wide_rows, spec or self._create_spec())
        # Float32 products may not resolve small components. Avoid the risk of a second decomposition if the
        # products are the smaller part of the cost.
        needs_small_components = requested >= 0.9 if isinstance(requested, float) else 4 * count > size
        return decompose_in_passes(
            self._compute_moments,
            self._compute_score_moments,
            self._config,
            use_float32=not needs_small_components or direct_cost > 3 * eigensolver_cost,
        )

    def _get_wide_rows(self) -> InMemoryRowReducer | None:
        """Return the rows if their Gram matrix is available and smaller than their scatter matrix."""
        rows = self._rows
        return rows if isinstance(rows, InMemoryRowReducer) and rows.shape[0] < rows.shape[1] else None

    def _decompose_wide(self, rows: InMemoryRowReducer, spec: DecompositionSpec) -> Decomposition:
        for centered in rows.iterate_operators(spec):
            decomposition = decompose_by_gram(centered, spec)
            self._count_pass()
            if decomposition is not None:
                return decomposition
        return decompose_by_blocked_svd(centered, spec)

    def _iterate_krylov_operators(self, spec: DecompositionSpec) -> Iterator[KrylovOperator]:
        """Yield F'F, or F F' for wide rows, since shorter vectors are cheaper to orthogonalize."""
        if (wide_rows := self._get_wide_rows()) is None:
            for operator in self._rows.iterate_operators(spec):
                yield KrylovOperator(
                    partial(self._apply_operator, operator.apply_scatter), operator.is_float32
                )
        else:
            for centered in wide_rows.iterate_operators(spec):
                to_axes = partial(compute_axes_from_left_vectors, centered, spec)
                yield KrylovOperator(
                    partial(self._apply_operator, centered.apply_gram), centered.is_float32, to_axes
                )

    def _apply_operator(self, operator: Operator, block: np.ndarray) -> np.ndarray:
        image = operator(block)
        self._count_pass()
        return image

    def _create_spec(self) -> DecompositionSpec:
        return DecompositionSpec(self._compute_moments(COLUMNS), self._config)

    def _compute_moments(self, detail: int) -> Moments:
        moments = self._rows.compute_moments(detail, self._config.scale == "range")
        self._count_pass()
        return moments

    def _compute_score_moments(self, shift: np.ndarray, directions: np.ndarray) -> Moments:
        moments = self._rows.compute_score_moments(shift, directions)
        self._count_pass()
        return moments

    def _count_pass(self) -> None:
        """Raise StoppedError if the callback asks to stop."""
        self._pass_count += 1
        if self._report is not None and self._report("passes", self._pass_count):
            raise StoppedError
