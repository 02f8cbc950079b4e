"""Converts Dask arrays and data frames to Dask arrays whose chunks contain complete rows.

The dtype and the column order that a collection declares can differ from those of its chunks, so no value is
ever cast to a declared dtype, and the columns of a partition are selected by name.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask.array as da
import numpy as np
from dask.array.dispatch import concatenate_lookup
from dask.base import collections_to_expr
from dask.task_spec import Alias, Task, TaskRef
lazy from dask.dataframe.utils import meta_nonempty

from .._data.matrix import as_matrix
from .._data.validation import as_numeric_array, check_shape
from .._exceptions import InvalidRowError
from .shuffles import find_unordered_shuffles, mark_unordered_chunks
from .unordered import unwrap_chunk


def is_dataframe_collection(collection: Any) -> bool:
    """Return whether `collection` is a Dask data frame, series or index."""
    return hasattr(type(collection), "to_dask_array")


def convert_to_row_chunks(X: Any) -> da.Array:
    """Return `X` as a 2D array that is chunked by rows only. The chunk lengths may be unknown."""
    return _join_column_chunks(_as_array(X, "X"))


def convert_rows_and_weights(X: Any, sample_weight: Any) -> tuple[da.Array, da.Array, bool]:
    """Return `X` chunked by rows, and the Dask collection `sample_weight` with float64 chunks.

    The third value is whether both come from the same shuffles. They then have the same row order in any one
    computation of their merged graphs, even though that order is not reproducible.
    """
    if is_dataframe_collection(X) and is_dataframe_collection(sample_weight):
        rows, weights = _convert_with_shared_tasks(X, sample_weight)
    else:
        rows, weights = _as_array(X, "X"), _as_array(sample_weight, "sample_weight")
    shuffle_names = find_unordered_shuffles(weights)
    share_shuffles = bool(shuffle_names) and shuffle_names == find_unordered_shuffles(rows)
    if not share_shuffles:
        weights = mark_unordered_chunks(weights)
    # Before any rechunking, which casts the chunks that it joins to the dtype of the first.
    weights = weights.map_blocks(
        _convert_weights,
        not share_shuffles,
        name=create_unique_name("weights"),
        meta=np.empty((0,) * weights.ndim),
    )
    return _join_column_chunks(rows), weights, share_shuffles


def create_unique_name(purpose: str) -> str:
    """Return a name for tasks that no other graph has."""
    return f"eigenmeans-{purpose}-{uuid.uuid4().hex}"


def _convert_with_shared_tasks(X: Any, sample_weight: Any) -> tuple[da.Array, da.Array]:
    """Convert a data frame and a series so that the steps which they have in common have the same keys."""
    # Separate optimization, or fusion, would give each its own copy of these steps.
    expressions = collections_to_expr([X, sample_weight]).optimize(fuse=False).operands
    rows, weights = map(_convert_expression, expressions)
    if find_unordered_shuffles(rows) != find_unordered_shuffles(weights):
        # The optimizer may have duplicated a common shuffle, to move a filter or a projection before it.
        unoptimized = [_convert_expression(part.expr.lower_completely()) for part in (X, sample_weight)]
        if find_unordered_shuffles(unoptimized[0]) == find_unordered_shuffles(unoptimized[1]):
            rows, weights = unoptimized
    return rows, weights


def _as_array(collection: Any, name: str) -> da.Array:
    if is_dataframe_collection(collection):
        return _convert_expression(collection.optimize().expr)
    if not hasattr(type(collection), "ndim"):
        raise TypeError(f"{name} is a Dask {type(collection).__name__}. Pass a Dask array or data frame.")
    return da.asarray(collection)


def _convert_expression(expression: Any) -> da.Array:
    """Return an array with one chunk for each partition of a lowered data frame or series expression.

    Dask's `to_dask_array` takes columns by position, and generates sample data for every column.
    """
    meta, name = expression._meta, create_unique_name("rows")
    # `from_delayed(verify_meta=False)` gives its aliases the wrong key, on which the array optimizer fails.
    graph: dict[Any, Any] = {
        key: Alias(key, node.target) if isinstance(node, Alias) else node
        for key, node in expression.__dask_graph__().items()
    }
    partition_keys = expression.__dask_keys__()
    lengths = (np.nan,) * len(partition_keys)
    if meta.ndim == 1:
        for i, key in enumerate(partition_keys):
            graph[name, i] = Task((name, i), _convert_series_partition, TaskRef(key))
        return da.Array(graph, name, (lengths,), meta=np.empty(0))

    # One column of each dtype determines the common dtype. Duplicate names are kept so that they raise.
    is_representative = ~meta.dtypes.duplicated().to_numpy() | meta.columns.duplicated(keep=False)
    dtype = as_matrix(meta_nonempty(meta.loc[:, is_representative])).dtype
    for i, key in enumerate(partition_keys):
        graph[name, i, 0] = Task((name, i, 0), _convert_partition, TaskRef(key), meta.columns, dtype)
    return da.Array(graph, name, (lengths, (meta.shape[1],)), meta=np.empty((0, 0), dtype))


def _convert_partition(partition: Any, columns: Any, declared_dtype: np.dtype) -> Any:
    if len(partition) == 0:
        return np.empty((0, len(columns)), declared_dtype)
    if not partition.columns.equals(columns):
        if missing := [column for column in columns if column not in partition.columns]:
            raise ValueError(
                f"A partition of X lacks the columns {missing}: it has {list(partition.columns)}. "
                "Give every partition the columns that X declares."
            )
        partition = partition.loc[:, columns]
    return as_matrix(partition)


def _convert_series_partition(partition: Any) -> np.ndarray:
    if len(partition) == 0:
        return np.empty(0)
    # `na_value` is needed for nullable dtypes, whose missing values would otherwise be objects.
    return partition.to_numpy(na_value=np.nan) if partition.hasnans else partition.to_numpy()


def _convert_weights(chunk: Any, requires_order: bool) -> np.ndarray:
    values = unwrap_chunk(chunk, requires_order=requires_order)
    return as_numeric_array(values, "sample_weight").astype(np.float64, copy=False)


def _join_column_chunks(array: da.Array) -> da.Array:
    check_shape(array.shape, "X")
    if np.isnan(array.shape[1]):
        array = array.copy().compute_chunk_sizes()
    if array.numblocks[1] == 1:
        return array
    # `rechunk` would cast the chunks that it joins to the dtype of the first.
    return da.blockwise(
        _concatenate_columns,
        "ik",
        array,
        "ij",
        new_axes={"k": array.shape[1]},
        name=create_unique_name("join-columns"),
        meta=array._meta,
    )


def _concatenate_columns(chunks: list[Any]) -> Any:
    dominant_chunk = max(chunks, key=lambda chunk: getattr(chunk, "__array_priority__", 0))
    return concatenate_lookup.dispatch(type(dominant_chunk))(chunks, axis=1)


@contextmanager
def report_global_row_index(first_row: float, block_index: int = 0) -> Iterator[None]:
    """Add `first_row` to the row index of an InvalidRowError.

    If `first_row` is NaN, because the chunk lengths are unknown, the message names `block_index` instead.
    """
    try:
        yield
    except InvalidRowError as error:
        if np.isnan(first_row):
            raise error.replace_row(error.row, block_index) from None
        raise error.replace_row(int(first_row) + error.row) from None
