"""Detects Dask shuffles whose row order is not reproducible, and checks whether an array depends on it.

Disk and peer-to-peer shuffles concatenate rows in order of arrival, so each computation has another order.
Later steps can make the order unique again, as a sort by a unique key does. That depends on the values, so it
is checked at compute time: the steps after the shuffle run on its output and on the reverse of its output.
"""

import uuid
from collections.abc import Iterator, Mapping
from typing import Any

import dask.array as da
import numpy as np
from dask._task_spec import convert_legacy_graph
from dask.core import flatten, toposort
from dask.highlevelgraph import MaterializedLayer
from dask.task_spec import Task, TaskRef

from .._data.matrix import Csr, as_matrix, get_working_dtype
from .unordered import UnorderedChunk

# Dask names the output tasks of a shuffle after its expression class.
_ARRIVAL_ORDER_SHUFFLES = ("diskshuffle-", "p2pshuffle-", "hashjoinp2p-")
_TASK_BASED_SHUFFLES = ("taskshuffle-", "simpleshuffle-", "broadcastjoin-")
_CHECK_PREFIX = "eigenmeans-check-order-"


def find_unordered_shuffles(array: da.Array) -> set[str]:
    """Return the task names of the shuffles in the graph of `array` whose row order is not reproducible."""
    # The graph of a data frame is always materialized, so the other layers need not be expanded.
    layers = [layer for layer in array.dask.layers.values() if isinstance(layer, MaterializedLayer)]
    # A persisted partition keeps its key, but its value is data or a future and not a task.
    names = {_get_name(key) for layer in layers for key, node in layer.items() if _is_task(node)}
    # Linear fusion joins the names of the fused tasks, so the prefix can be anywhere.
    unordered = {name for name in names if any(prefix in name for prefix in _ARRIVAL_ORDER_SHUFFLES)}
    task_based = {name for name in names if name.startswith(_TASK_BASED_SHUFFLES)}
    if task_based and any(map(_has_column_dependent_partitions, layers)):
        return unordered | task_based
    return unordered


def mark_unordered_chunks(array: da.Array) -> da.Array:
    """Return `array` with an `UnorderedChunk` in place of each chunk whose row order is not reproducible."""
    shuffle_names = find_unordered_shuffles(array)
    if not shuffle_names:
        return array
    graph, token = dict(array.dask), uuid.uuid4().hex
    nodes = convert_legacy_graph(graph)
    dependencies = {key: node.dependencies & nodes.keys() for key, node in nodes.items()}
    # Maps each task after a shuffle to its copy, which reads the reversed output of the shuffle.
    reversed_keys: dict[Any, Any] = {}
    for key in toposort(nodes, dependencies=dependencies):
        name, reversed_key = _get_name(key), (f"eigenmeans-reversed-{token}", len(reversed_keys))
        substitutions = {old: reversed_keys[old] for old in dependencies[key] if old in reversed_keys}
        if name in shuffle_names:
            graph[reversed_key] = Task(reversed_key, _reverse_rows, TaskRef(key))
        elif substitutions and not name.startswith(_CHECK_PREFIX):
            graph[reversed_key] = nodes[key].substitute(substitutions, key=reversed_key)
        else:
            continue
        reversed_keys[key] = reversed_key

    name = _CHECK_PREFIX + token
    for key in flatten(array.__dask_keys__()):
        check_key, reversed_chunk = (name, *key[1:]), TaskRef(reversed_keys.get(key, key))
        graph[check_key] = Task(check_key, _mark_if_different, TaskRef(key), reversed_chunk, repr(check_key))
    return da.Array(graph, name, array.chunks, meta=array)


def _get_name(key: Any) -> str:
    return str(key[0] if isinstance(key, tuple) else key)


def _is_task(node: Any) -> bool:
    return isinstance(node, Task) or (type(node) is tuple and bool(node) and callable(node[0]))


def _iterate_tasks(graph: Mapping[Any, Any]) -> Iterator[Task]:
    """Yield the tasks of `graph`, including those inside fused tasks."""
    for node in graph.values():
        if isinstance(node, Task):
            yield from _iterate_tasks(node.args[0]) if node.has_subgraph() else [node]


def _has_column_dependent_partitions(graph: Mapping[Any, Any]) -> bool:
    """Return whether the partition boundaries depend on which columns are selected.

    Dask joins Parquet partitions when it reads fewer columns, and seeds the quantiles of `sort_values` with
    the selection. Even a task-based shuffle then orders ``frame[columns]`` and ``frame`` differently.
    """
    return any(
        _get_name(task.key).startswith("read_parquet")
        or getattr(task.func, "__qualname__", "").startswith("SortValuesBlockwise.")
        for task in _iterate_tasks(graph)
    )


def _reverse_rows(partition: Any) -> Any:
    return getattr(partition, "iloc", partition)[::-1]


def _mark_if_different(chunk: Any, reversed_chunk: Any, order_id: str) -> Any:
    if isinstance(chunk, UnorderedChunk) or chunk is reversed_chunk or _have_same_rows(chunk, reversed_chunk):
        return chunk
    return UnorderedChunk(chunk, order_id)


def _have_same_rows(first: Any, second: Any) -> bool:
    """Return whether two chunks are equal, apart from the rounding of sums taken in another order."""
    if first.shape != second.shape or first.shape[0] == 0:
        return bool(first.shape == second.shape)
    matrices: list[Any] = [
        as_matrix(chunk[:, None] if chunk.ndim == 1 else chunk) for chunk in (first, second)
    ]
    first, second = matrices
    if isinstance(first, Csr):
        return all(np.array_equal(*pair) for pair in zip(*matrices, strict=True))
    if np.array_equal(first, second):
        return True
    epsilon = float(np.finfo(get_working_dtype(first)).eps)
    # The median absolute deviation of a column is not inflated by its offset or its outliers.
    sample = first[:: len(first) // 1000 + 1].astype(np.float64)
    with np.errstate(all="ignore"):
        deviations = np.nan_to_num(np.median(np.abs(sample - np.median(sample, axis=0)), axis=0))
        return np.allclose(first, second, rtol=4 * epsilon, atol=epsilon**0.5 * deviations, equal_nan=True)
