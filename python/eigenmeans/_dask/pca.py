"""PCA on Dask input. Each block returns its moments or, for wide data, its scatter times a few vectors."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from .._data.matrix import Matrix
from .._pca import cost_model
from .._pca.accuracy import DecompositionSpec
from .._pca.centered_operator import create_centered_operator
from .._pca.input_precision import Epsilon, merge_epsilons
from .._pca.moments import (
    COLUMNS,
    Moments,
    compute_moments,
    compute_score_moments,
    estimate_covariance_bytes,
    merge_moments,
    require_covariance_memory,
)
from .._pca.row_reducer import ScatterOperator, SolverCosts
from .._pca.solvers.lanczos import OperatorCost
from .blocks import Blocks
from .moments import reduce_weighted_blocks

_MAX_COVARIANCE_COLUMNS = 4096  # at which each block's scatter matrix takes 128 MiB
_KRYLOV_BLOCK_SIZE = 32  # vectors per product: more than in memory, since a Dask pass has more overhead
_MAX_KRYLOV_ENTRIES = 2**27  # above which the blocks may not be persisted, so that each pass loads them again
_KRYLOV_SCHEDULING_COST = 8e8  # of one block's tasks over all Krylov passes, in the units of `cost_model`


class DaskRowReducer:
    """The `RowReducer` of rows that stay on the Dask workers."""

    def __init__(self, blocks: Blocks, declared_epsilon: Epsilon | None) -> None:
        self._blocks, self._declared_epsilon, self._factor = blocks, declared_epsilon, 1.0
        self.shape: tuple[int, ...] = blocks.shape

    def estimate_costs(self) -> SolverCosts:
        row_count, column_count = self.shape
        scheduling_cost = _KRYLOV_SCHEDULING_COST * (len(self._blocks.weight_summaries) + 5)
        return SolverCosts(
            square_matrix=row_count * column_count**2 / 2,
            operator=OperatorCost(
                size=column_count,
                cost=cost_model.NORMAL_OPERATOR_COST * row_count * column_count,
                min_block_size=_KRYLOV_BLOCK_SIZE,
                fallback_bytes=estimate_covariance_bytes(column_count),
            ),
            variance_fraction_budget=0,
            krylov_overhead=scheduling_cost if row_count * column_count <= _MAX_KRYLOV_ENTRIES else math.inf,
            is_square_matrix_too_large=column_count > _MAX_COVARIANCE_COLUMNS,
        )

    def compute_moments(self, detail: int, with_range: bool) -> Moments:
        column_count = self.shape[1]
        if detail != COLUMNS:
            require_covariance_memory(column_count)
        summarize_block = partial(compute_moments, detail=detail, thread_count=1, with_range=with_range)
        moments = self._reduce_moments(
            summarize_block, column_count * (1 if detail == COLUMNS else column_count)
        )
        if self._declared_epsilon is None:
            return moments
        # The declared dtypes show integer columns, but the values may be more precise than they declare.
        return moments._replace(input_epsilon=merge_epsilons(moments.input_epsilon, self._declared_epsilon))

    def compute_score_moments(self, shift: np.ndarray, directions: np.ndarray) -> Moments:
        summarize_block = partial(compute_score_moments, shift=shift, directions=directions, thread_count=1)
        return self._reduce_moments(summarize_block, directions.size)

    def iterate_operators(self, spec: DecompositionSpec) -> Iterator[ScatterOperator]:
        self._blocks.persist_if_memory_allows()
        yield _DaskScatterOperator(self._blocks, spec, self._factor)

    def compute_extremes(self) -> np.ndarray:
        return self._blocks.compute_extremes()

    def rescale(self, factor: float) -> None:
        self._factor *= factor

    def _reduce_moments(self, summarize_block: Callable[..., Moments], summary_size: int) -> Moments:
        merge_pair = partial(merge_moments, thread_count=1)
        return reduce_weighted_blocks(self._blocks, summarize_block, merge_pair, summary_size, self._factor)


class _DaskScatterOperator:
    """The `ScatterOperator` of the rows of `blocks` times `factor`."""

    is_float32 = False

    def __init__(self, blocks: Blocks, spec: DecompositionSpec, factor: float) -> None:
        self._blocks, self._spec, self._factor = blocks, spec, factor

    def apply_scatter(self, block: np.ndarray) -> np.ndarray:
        multiply_rows = partial(_multiply_by_scatter, self._spec, block)
        return reduce_weighted_blocks(self._blocks, multiply_rows, np.add, block.size, self._factor)


def _multiply_by_scatter(
    spec: DecompositionSpec, vectors: np.ndarray, matrix: Matrix, weights: np.ndarray | None
) -> np.ndarray:
    """Return the scatter matrix of `matrix` about the global mean, times `vectors`."""
    return create_centered_operator(matrix, weights, spec, thread_count=1).apply_scatter(vectors)
