"""Validation of array-likes: their shape, and that they contain only real numbers."""

from typing import Any

import numpy as np

from .._runtime.imports import get_imported_attribute
from .._runtime.resources import require_memory
from .masks import as_unmasked_array

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
# The dtypes whose values float32 represents exactly. They are computed in float32.
FLOAT32_EXACT_DTYPES = frozenset(
    map(np.dtype, ("float32", "float16", "int8", "uint8", "int16", "uint16", "bool"))
)


def is_dask(X: object) -> bool:
    """Return whether `X` is a Dask collection, without importing Dask."""
    if type(X) is np.ndarray:
        return False
    is_dask_collection = get_imported_attribute("dask", "is_dask_collection")
    return is_dask_collection is not None and is_dask_collection(X)


def check_shape(shape: tuple[int, ...], name: str) -> None:
    """Raise ValueError unless `shape` is 2D and not empty. `name` is the parameter that the error names."""
    if len(shape) != 2:
        advice = (
            f"{name}.reshape(len({name}), -1) to give each sample one row"
            if len(shape) > 2
            else f"{name}.reshape(-1, 1) if it is one column, or {name}.reshape(1, -1) if it is one row"
        )
        raise ValueError(
            f"Expected a 2D array for {name}, got a {len(shape)}D array of shape {shape}. "
            f"Reshape your data with {advice}."
        )
    if 0 in shape:
        empty_axis = "sample(s)" if shape[0] == 0 else "feature(s)"
        raise ValueError(f"{name} has 0 {empty_axis} (shape={shape}) while a minimum of 1 is required.")


def check_numeric(dtype: np.dtype, name: str) -> None:
    """Raise ValueError unless `dtype` is Boolean, integer or real floating point."""
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported. Give {name} its real and imaginary parts as columns.")
    if dtype.kind not in "biuf":
        content = "strings" if dtype.kind in "SUT" else f"values of type {dtype}"
        raise ValueError(f"{name} contains {content}, not numbers. Convert it to a numeric dtype.")


def require_memory_for_copy(shape: tuple[int, ...], dtype: np.dtype, name: str) -> None:
    """Raise MemoryError unless a matrix of this `shape` and `dtype` can be allocated."""
    advice = "Pass a NumPy array or memory map of float32 or float64, which is read in place."
    require_memory(shape[0] * shape[1] * dtype.itemsize, f"a {dtype} copy of {name}", advice)


def as_numeric_array(values: Any, name: str) -> np.ndarray:
    """Return `values` as a plain array of real numbers, of any shape."""
    tensor_class = get_imported_attribute("torch", "Tensor")
    if tensor_class is not None and isinstance(values, tensor_class):
        if values.device.type != "cpu":
            raise ValueError(f"{name} is on the device {values.device}. Move it with {name}.cpu().")
        # NumPy has no bfloat16.
        is_bfloat16 = values.dtype == get_imported_attribute("torch", "bfloat16")
        values = values.detach().float() if is_bfloat16 else values.detach()
    array = as_unmasked_array(values, name)
    if array.dtype == object:
        return _convert_objects_to_floats(array, name)
    check_numeric(array.dtype, name)
    return array


def _convert_objects_to_floats(array: np.ndarray, name: str) -> np.ndarray:
    # astype would parse numeric strings, count dates as integers, and discard the imaginary part of NumPy's
    # complex scalars, so these types are rejected first.
    for value_type in set(map(type, array.flat)):
        for rejected_type in (str, bytes, complex, np.complexfloating, np.datetime64, np.timedelta64):
            if issubclass(value_type, rejected_type):
                check_numeric(
                    np.dtype(value_type if issubclass(value_type, np.generic) else rejected_type), name
                )
    try:
        return array.astype(FLOAT64)
    except TypeError as error:
        raise TypeError(f"{name} contains a value that is not a number: {error}") from error
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{name} contains a value that does not convert to a float: {error}") from error
