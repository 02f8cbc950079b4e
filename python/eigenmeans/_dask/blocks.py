"""Blocks of rows on the Dask workers, and map-reduce passes over them."""

import copy
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef
lazy from distributed import get_worker

from .._data.matrix import Csr, as_matrix, as_weights, get_working_dtype
from .._data.operations import get_stored_values
from .._data.rescaling import multiply_values
from .._data.validation import FLOAT64, check_shape, is_dask
from .._runtime.resources import get_available_memory
from .input import (
    convert_rows_and_weights,
    convert_to_row_chunks,
    create_unique_name,
    is_dataframe_collection,
    report_global_row_index,
)
from .shuffles import mark_unordered_chunks
from .unordered import unwrap_chunk
from .weights import WeightSummary, inspect_weights, summarize_weights, validate_weights

# The limits of one merge task: its input summaries, and their total numbers (256 MiB) if there are over two.
_MAX_FAN_IN, _MAX_MERGE_SIZE = 16, 2**25


class Block:
    """The validated rows and weights of one chunk. `first_row` is the index of its first row in X."""

    def __init__(
        self, row_range: range, requires_order: bool, chunk: Any, weights: np.ndarray | None = None
    ) -> None:
        self.first_row = row_range.start
        rows = unwrap_chunk(chunk, requires_order=requires_order)
        for name, values in (("X", rows), ("sample_weight", weights)):
            if values is not None and values.shape[0] != len(row_range):
                raise ValueError(
                    f"A chunk of {name} has length {values.shape[0]}, expected {len(row_range)}. Declare the "
                    "right chunk sizes or, if they change between computations, call persist() first."
                )
        self.weights = None if weights is None else validate_weights(self.first_row, weights)
        with report_global_row_index(self.first_row):
            self.matrix = as_matrix(rows)
        # State that speeds up the next pass. It is not pickled, so no result may depend on it.
        self.cache: dict[str, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "cache": {}}

    def __sizeof__(self) -> int:
        """Return the bytes of the rows, from which the scheduler estimates the cost of a transfer."""
        return get_stored_values(self.matrix).nbytes


class Blocks:
    """A Dask array or data frame with its weights, ready for any number of passes.

    Rows and weights are computed in one graph. A pass may see the rows of a block in another order than the
    previous one. `dtype` is the working dtype: as declared until the first pass, and then that of the values.
    """

    def __init__(self, X: Any, sample_weight: Any = None) -> None:
        if is_dask(sample_weight):
            rows, weights, share_shuffles = convert_rows_and_weights(X, sample_weight)
        else:
            rows, weights, share_shuffles = convert_to_row_chunks(X), None, False
        self.dtype = get_working_dtype(as_matrix(np.zeros((1, 1), rows.dtype)))
        self.is_dataframe, self.is_persisted, self._has_mixed_dtypes = (
            is_dataframe_collection(X),
            False,
            False,
        )
        self._scheduler_get = get_scheduler(collections=[rows])
        owner = getattr(self._scheduler_get, "__self__", None)
        self._client: Any = owner if hasattr(owner, "scheduler_info") else None

        rows, weights, summaries = self._compute_chunk_lengths(rows, weights)
        self.rows, lengths = rows, rows.chunks[0]
        self.shape: tuple[int, int] = rows.shape
        check_shape(self.shape, "X")
        bounds = enumerate(pairwise(accumulate(lengths, initial=0)))
        row_ranges = {i: range(start, stop) for i, (start, stop) in bounds if start < stop}

        if sample_weight is None:
            summaries = [
                WeightSummary(length, length**0.5, length, True, 1, 1) for length in lengths if length
            ]
        elif weights is None or weights.chunks != (lengths,) or len(summaries) != len(row_ranges):
            weights = _rechunk_weights(sample_weight if weights is None else weights, lengths)
            graph, (chunks,) = _merge_graphs([weights])
            tasks = [(summarize_weights, row_range.start, chunks[i]) for i, row_range in row_ranges.items()]
            summaries = self._run_tasks(graph, "summarize-weights", tasks)
        self.weight_summaries = summaries
        self.total_weight = float(sum(summary.total for summary in summaries))
        as_weights(self.total_weight, 1)  # Raises if all weights are zero.

        are_weights_equal = min(part.minimum for part in summaries) == max(part.maximum for part in summaries)
        requires_order = not (share_shuffles or are_weights_equal)
        arrays = [mark_unordered_chunks(rows) if requires_order else rows]
        self._graph, chunks_by_array = _merge_graphs(arrays if weights is None else [*arrays, weights])
        block_tasks = [
            (Block, row_range, requires_order, *(chunks[i] for chunks in chunks_by_array))
            for i, row_range in row_ranges.items()
        ]
        self._keys = _add_tasks(self._graph, "block", block_tasks)

    @property
    def float_rows(self) -> da.Array:
        """The rows as floats, for a function passed as `init`."""
        meta = self.rows._meta.astype(self.dtype)
        return self.rows.map_blocks(
            _convert_to_floats, self.dtype, name=create_unique_name("floats"), meta=meta
        )

    def _compute_chunk_lengths(
        self, rows: da.Array, weights: da.Array | None
    ) -> tuple[da.Array, da.Array | None, list[WeightSummary]]:
        """Return both arrays with known chunk lengths, which takes one pass if any were unknown.

        If that pass reads the weights, it also returns the summaries of their valid, nonempty chunks.
        """
        inspectors: dict[Callable[..., Any], da.Array] = {}
        if np.isnan(rows.size):
            inspectors[_count_chunk_rows] = rows
        if weights is not None and weights.ndim == 1 and np.isnan(weights.size):
            inspectors[inspect_weights] = weights
        if not inspectors:
            return rows, weights, []
        # Dask's `compute_chunk_sizes` needs several times as many tasks, and a pass for each array.
        graph, chunks_by_array = _merge_graphs(list(inspectors.values()))
        pairs = zip(inspectors, chunks_by_array, strict=True)
        results = self._run_tasks(
            graph, "inspect", [(inspect, chunk) for inspect, chunks in pairs for chunk in chunks]
        )
        if _count_chunk_rows in inspectors:
            lengths, results = tuple(results[: rows.numblocks[0]]), results[rows.numblocks[0] :]
            rows = da.Array(rows.dask, rows.name, (lengths, rows.chunks[1]), meta=rows)
        if weights is not None and results:
            weights = da.Array(
                weights.dask, weights.name, (tuple(length for length, _ in results),), meta=weights
            )
        return rows, weights, [summary for _, summary in results if summary is not None]

    def persist_if_memory_allows(self) -> None:
        """Persist the blocks for the lifetime of this object, if they fit in a quarter of the memory."""
        byte_count = self.shape[0] * self.shape[1] * self.rows.dtype.itemsize
        # The user's own chunks may be in memory too, and workers start to spill at 60%.
        if not self.is_persisted and 4 * byte_count <= self._get_memory_limit():
            name, chunks = self._keys[0][0], ((1,) * len(self._keys),)
            persisted = da.Array(self._graph, name, chunks, dtype=object).persist(optimize_graph=False)
            self._graph, self._keys, self.is_persisted = (
                dict(persisted.__dask_graph__()),
                persisted.__dask_keys__(),
                True,
            )

    def reduce[Summary](
        self,
        summarize: Callable[..., Summary],
        merge: Callable[[list[Summary]], Summary],
        *per_block_arguments: Sequence[Any],
        summary_size: int = 1,
        factor: float = 1,
    ) -> Summary:
        """Apply `summarize` to each block, and `merge` the results in a tree that depends only on shapes.

        `summarize` receives the block, multiplied by `factor`, and that block's item from each sequence in
        `per_block_arguments`. `summary_size` is the approximate count of numbers in one result.
        """
        graph, dtype = dict(self._graph), FLOAT64 if self._has_mixed_dtypes else None
        tasks = [
            (_summarize_block, summarize, factor, dtype, TaskRef(key), *arguments)
            for key, *arguments in zip(self._keys, *per_block_arguments, strict=True)
        ]
        keys = _add_tasks(graph, "summarize", tasks)
        fan_in = max(2, min(_MAX_FAN_IN, _MAX_MERGE_SIZE // summary_size))
        while len(keys) > fan_in:
            groups = [keys[first : first + fan_in] for first in range(0, len(keys), fan_in)]
            merge_tasks = [(_merge_summaries, merge, List(*map(TaskRef, group))) for group in groups]
            keys = _add_tasks(graph, "merge", merge_tasks)
        summary, dtype = _merge_summaries(merge, self._compute_keys(graph, keys))
        if dtype is None:
            self.dtype, self._has_mixed_dtypes = FLOAT64, True
            return self.reduce(
                summarize, merge, *per_block_arguments, summary_size=summary_size, factor=factor
            )
        self.dtype = dtype
        return summary

    def _run_tasks(self, graph: dict[Any, Any], purpose: str, tasks: list[Any]) -> list[Any]:
        """Return the results of tasks that depend on `graph`, which is not modified."""
        graph = dict(graph)
        return list(self._scheduler_get(graph, _add_tasks(graph, purpose, tasks)))

    def compute_extremes(self) -> np.ndarray:
        """Return the minimum and the maximum of each block, each extended to include 0."""
        return self.reduce(_compute_block_extremes, np.concatenate)

    def _compute_keys(self, graph: dict[Any, Any], keys: list[Any]) -> Any:
        # In a task, `get` releases the worker's thread while waiting.
        if self._client is None or _is_in_task():
            return self._scheduler_get(graph, keys)
        # A client batches messages for 10 ms, so the previous futures are released after the new request.
        self._futures = self._client.get(graph, keys, sync=False)
        try:
            return self._client.gather(self._futures)
        except BaseException:
            # The client stores a future's exception, whose traceback would keep the blocks alive.
            for future in self._futures:
                future.release()
            raise

    def _get_memory_limit(self) -> float:
        """Return the bytes of available memory, or of the workers' total memory limit."""
        if self._client is None:
            return get_available_memory()
        # Some versions of the scheduler describe only the first few workers.
        workers = self._client.scheduler_info()["workers"].values()
        min_memory_limit = min((worker.get("memory_limit") or 0 for worker in workers), default=0)
        return min_memory_limit * len(self._client.nthreads())


def _is_in_task() -> bool:
    try:
        get_worker()
    except ValueError:
        return False
    return True


def _merge_graphs(arrays: list[da.Array]) -> tuple[dict[Any, Any], list[list[TaskRef]]]:
    """Return one optimized graph for all `arrays`, and for each array the references to its chunks."""
    keys = [list(flatten(array.__dask_keys__())) for array in arrays]
    graph = arrays[0].__dask_optimize__(HighLevelGraph.merge(*(array.dask for array in arrays)), keys)
    return dict(graph), [list(map(TaskRef, array_keys)) for array_keys in keys]


def _rechunk_weights(weights: Any, lengths: tuple[int, ...]) -> da.Array:
    """Return weights, in memory or in a Dask array, in chunks of the given `lengths`."""
    row_count = sum(lengths)
    if not is_dask(weights):
        return da.from_array(as_weights(weights, row_count), (lengths,), name=False)
    if weights.shape != (row_count,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but must have shape ({row_count},): "
            "one weight per row."
        )
    return weights.rechunk((lengths,))


def _count_chunk_rows(chunk: Any) -> int:
    return int(chunk.shape[0])


def _convert_to_floats(chunk: Any, dtype: np.dtype) -> Any:
    values = unwrap_chunk(chunk)
    return values.astype(np.promote_types(get_working_dtype(values), dtype), copy=False)


def _add_tasks(graph: dict[Any, Any], purpose: str, tasks: list[Any]) -> list[tuple[str, int]]:
    """Add tasks, each a function and its arguments, and return their keys."""
    name = create_unique_name(purpose)
    keys = [(name, i) for i in range(len(tasks))]
    graph.update({key: Task(key, *task) for key, task in zip(keys, tasks, strict=True)})
    return keys


def _summarize_block[Summary](
    summarize: Callable[..., Summary], factor: float, dtype: np.dtype | None, block: Block, *arguments: Any
) -> tuple[Summary, np.dtype]:
    """Return the summary of `block` and its working dtype, after a conversion to `dtype` if one is given."""
    matrix = block.matrix
    if dtype is not None and get_working_dtype(matrix) != dtype:
        values = get_stored_values(matrix).astype(dtype)
        matrix = matrix._replace(data=values) if isinstance(matrix, Csr) else values
    if factor != 1:
        matrix = multiply_values(matrix, factor)
    if matrix is not block.matrix:
        block = copy.copy(block)  # with an empty cache
        block.matrix = matrix
    with report_global_row_index(block.first_row):
        return summarize(block, *arguments), get_working_dtype(matrix)


def _merge_summaries(
    merge: Callable[[list[Any]], Any], parts: Sequence[tuple[Any, np.dtype | None]]
) -> tuple[Any, np.dtype | None]:
    """Return the merged summary and the working dtype of `parts`, or two Nones if their dtypes differ."""
    summaries, dtypes = zip(*parts, strict=True)
    if len(set(dtypes)) > 1 or dtypes[0] is None:
        return None, None
    return merge(list(summaries)), dtypes[0]


def _compute_block_extremes(block: Block) -> np.ndarray:
    values = get_stored_values(block.matrix)
    return np.array([values.min(initial=0), values.max(initial=0)])
