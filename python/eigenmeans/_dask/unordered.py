"""Chunks and lazy results whose row order is not reproducible, and so cannot be matched with other data."""

from collections.abc import Callable
from typing import Any, NoReturn

import dask.array as da
import numpy as np
from dask.sizeof import sizeof
from numpy.lib.mixins import NDArrayOperatorsMixin

_AXIS_REDUCTIONS = {np.sum, np.nansum, np.min, np.nanmin, np.max, np.nanmax, np.any, np.all}
# Dask counts the elements of a chunk with the last two.
_ORDER_INDEPENDENT_FUNCTIONS = {np.bincount, np.histogram, np.unique, np.full_like, np.ones_like}


def raise_row_order_error() -> NoReturn:
    raise ValueError(
        "The rows of X cannot be matched with sample_weight or with a lazy result, because a Dask shuffle "
        "(such as set_index, merge or sort_values) orders them differently in each computation. Call "
        "frame = frame.persist() after the shuffle, and take X and sample_weight from that frame."
    )


class UnorderedChunk(NDArrayOperatorsMixin):
    """A duck array that supports reductions and row-wise operations, and raises where the row order matters.

    Chunks with the same `order_id` have their rows in the same order, and can be combined.
    """

    def __init__(self, values: Any, order_id: str) -> None:
        self.values, self.order_id = values, order_id
        self.shape, self.ndim, self.size, self.dtype = values.shape, values.ndim, values.size, values.dtype

    def __sizeof__(self) -> int:
        return int(sizeof(self.values))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise_row_order_error()

    def copy(self) -> NoReturn:
        """Raise, since Dask calls this to return a result that has a single chunk."""
        raise_row_order_error()

    def astype(self, dtype: Any, **options: Any) -> UnorderedChunk:
        return UnorderedChunk(self.values.astype(dtype, **options), self.order_id)

    def __getitem__(self, index: Any) -> UnorderedChunk:
        row_index = index[0] if isinstance(index, tuple) else index
        if not isinstance(row_index, slice) or row_index != slice(None):
            raise_row_order_error()
        return UnorderedChunk(self.values[index], self.order_id)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> UnorderedChunk:
        if method != "__call__" or ufunc.signature is not None or ufunc.nout != 1:
            raise_row_order_error()
        return UnorderedChunk(ufunc(*map(self._unwrap_operand, inputs), **options), self.order_id)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, options: Any) -> Any:
        axis = options.get("axis")
        is_row_wise = axis is not None and bool(np.mod(axis, self.ndim).all())
        if function is np.concatenate and is_row_wise:
            result = function([self._unwrap_operand(chunk) for chunk in args[0]], **options)
        elif function in _AXIS_REDUCTIONS or function in _ORDER_INDEPENDENT_FUNCTIONS:
            if options.get("return_index") or options.get("return_inverse"):
                raise_row_order_error()
            if options.get("weights") is not None:
                options = {**options, "weights": self._unwrap_operand(options["weights"])}
            result = function(self._unwrap_operand(args[0]), *args[1:], **options)
        else:
            raise_row_order_error()
        return UnorderedChunk(result, self.order_id) if is_row_wise else result

    def _unwrap_operand(self, operand: Any) -> Any:
        """Return the values of `operand` if it has this row order or is broadcast along the rows."""
        if isinstance(operand, UnorderedChunk):
            if operand.order_id == self.order_id:
                return operand.values
        elif np.ndim(operand) < self.ndim or np.shape(operand)[0] == 1:
            return operand
        raise_row_order_error()


def unwrap_chunk(chunk: Any, *, requires_order: bool = False) -> Any:
    """Return the values of any chunk. With `requires_order`, raise for an `UnorderedChunk`."""
    if not isinstance(chunk, UnorderedChunk):
        return chunk
    if requires_order:
        raise_row_order_error()
    return chunk.values


class ShuffledFrameResult(da.Array):
    """A lazy result for a shuffled data frame, which `DataFrame.assign` rejects with the remedy.

    Dask cannot assign any array to a shuffled frame that is not persisted: it builds a graph with a missing
    key, and fails before a task can raise. Its first step is to compare the partition counts with ``!=``.
    """

    __slots__ = ()

    @property
    def npartitions(self) -> int:
        return _PartitionCount(super().npartitions)


class _PartitionCount(int):
    def __ne__(self, other: object) -> NoReturn:
        raise_row_order_error()
