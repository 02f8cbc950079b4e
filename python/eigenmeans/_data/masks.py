"""Conversion to a plain ndarray that rejects masked values, whose mask ``np.asarray`` would discard."""

import functools
from collections.abc import Buffer, Mapping
from itertools import chain
from typing import Any

import numpy as np

from .._exceptions import InvalidRowError

# No input has more dimensions. The limit also ends the recursion on a list that contains itself.
_MAX_DEPTH = 3
_BUILTIN_SEQUENCES = frozenset((list, tuple))
_COMMON_UNMASKED_TYPES = frozenset((float, int, np.ndarray))


def as_unmasked_array(values: Any, name: str) -> np.ndarray:
    """Return `values` as a plain ndarray of any dtype, or raise ValueError if a value is masked.

    The mask may belong to `values`, to the result of its ``__array__`` method, or to a nested item.
    """
    if type(values) is not np.ndarray:
        values = _check_masks(values, name, ())
        try:
            values = np.asarray(values)
        except ValueError as error:
            raise ValueError(f"{name} is not a numeric array with rows of one length: {error}") from error
    if values.dtype.kind == "O" and any(map(_may_have_mask, set(map(type, values.flat)))):
        _check_masks(values.tolist(), name, ())
    return values


def _create_mask_error(name: str, position: tuple[Any, ...]) -> ValueError:
    advice = ". Fill it in, or drop its row."
    if not position:
        return ValueError(f"{name} has a masked value{advice}")
    if len(position) > 2:
        return ValueError(f"{name} has a masked value at index {tuple(map(int, position))}{advice}")
    column = int(position[1]) if len(position) == 2 else None
    suffix = advice if column is None else f", column {column}{advice}"
    return InvalidRowError(f"{name} has a masked value at row ", int(position[0]), suffix, column)


def _check_masks(values: Any, name: str, index: tuple[int, ...]) -> Any:
    """Check the part of the input at `index`. Return it with array-likes converted, so each is read once."""
    if hasattr(values, "__array__"):
        array = np.asanyarray(values)
        if hasattr(array, "mask") and array.dtype.names is None and np.any(array.mask):
            raise _create_mask_error(name, index + np.unravel_index(np.argmax(array.mask), array.shape))
        return array
    is_builtin = type(values) in _BUILTIN_SEQUENCES
    if len(index) > _MAX_DEPTH or not (is_builtin or _is_sequence(type(values))):
        return values
    items = values if is_builtin else list(values)
    # Collecting the types runs in C, so input without masks needs no Python call for each row or value.
    item_types = set(map(type, items))
    if item_types <= _BUILTIN_SEQUENCES:
        item_types = set(map(type, chain.from_iterable(items)))
    if item_types <= _COMMON_UNMASKED_TYPES or not any(map(_may_have_mask, item_types)):
        return items
    return [_check_masks(item, name, (*index, offset)) for offset, item in enumerate(items)]


@functools.lru_cache
def _may_have_mask(value_type: type) -> bool:
    if value_type is np.ndarray or issubclass(value_type, np.generic):
        return False
    return hasattr(value_type, "__array__") or _is_sequence(value_type)


def _is_sequence(value_type: type) -> bool:
    """Return whether NumPy converts instances item by item. Sparse matrices have a shape and are excluded."""
    if issubclass(value_type, (str, Buffer, Mapping)) or hasattr(value_type, "shape"):
        return False
    return hasattr(value_type, "__len__") and hasattr(value_type, "__getitem__")
