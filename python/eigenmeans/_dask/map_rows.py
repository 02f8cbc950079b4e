"""Applies a row-wise method of a fitted model to each chunk, lazily."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._data.matrix import as_matrix, get_working_dtype
from .input import convert_to_row_chunks, create_unique_name, is_dataframe_collection, report_global_row_index
from .shuffles import mark_unordered_chunks
from .unordered import ShuffledFrameResult, UnorderedChunk


@dataclass
class _MapArguments:
    """The arguments that the tasks of all chunks share."""

    function: Callable[[Any], np.ndarray]
    first_rows: np.ndarray
    empty_result: np.ndarray


def apply_lazily(function: Callable[[Any], np.ndarray], X: Any, typical_row: np.ndarray | None) -> da.Array:
    """Return a Dask array of the results of `function` for each chunk of `X`.

    `typical_row` is needed if `function` may overflow on a row of ones.
    """
    rows = convert_to_row_chunks(X)
    # A call on one row gives the result's dtype and width, and raises for a wrong column count right away.
    probe = np.ones((1, rows.shape[1]), rows.dtype)
    if typical_row is not None and len(typical_row) == rows.shape[1]:
        probe = typical_row[None].astype(get_working_dtype(as_matrix(probe)))
    empty_result = function(probe)[:0]
    return map_rows(function, rows, empty_result, is_dataframe_collection(X))


def map_rows(
    function: Callable[[Any], np.ndarray], rows: da.Array, empty_result: np.ndarray, is_dataframe: bool
) -> da.Array:
    """Apply `function` to each chunk of `rows`. `empty_result` is its result for zero rows."""
    first_rows = np.cumsum([0, *rows.chunks[0][:-1]])
    meta = empty_result[:, None] if empty_result.ndim == 1 else empty_result
    # As a delayed object, the model is stored once in the graph and not in every task.
    arguments = dask.delayed(
        _MapArguments(function, first_rows, meta), name=create_unique_name("map-arguments"), traverse=False
    )
    chunks = (rows.chunks[0], meta.shape[1])
    marked_rows = mark_unordered_chunks(rows)
    result = marked_rows.map_blocks(
        _apply_to_chunk, arguments, name=create_unique_name("map-rows"), chunks=chunks, meta=meta
    )
    result = result[:, 0] if empty_result.ndim == 1 else result
    if is_dataframe and marked_rows is not rows:
        return ShuffledFrameResult(result.dask, result.name, result.chunks, meta=result)
    return result


def _apply_to_chunk(chunk: Any, arguments: _MapArguments, block_id: tuple[int, int]) -> Any:
    if isinstance(chunk, UnorderedChunk):
        return UnorderedChunk(_apply_to_chunk(chunk.values, arguments, block_id), chunk.order_id)
    if chunk.shape[0] == 0:
        return arguments.empty_result
    with report_global_row_index(arguments.first_rows[block_id[0]], block_id[0]):
        return arguments.function(chunk).reshape(chunk.shape[0], arguments.empty_result.shape[1])
