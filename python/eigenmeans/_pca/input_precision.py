"""The precision of the input's data type, which limits the variances that are reported as nonzero."""

from itertools import chain
from typing import Any

import numpy as np

from .._data.dataframes import as_dataframe

FLOAT16_EPSILON, FLOAT32_EPSILON, FLOAT64_EPSILON = 2.0**-10, 2.0**-23, 2.0**-52

# A machine epsilon for all columns, or an array with one per column. Integers and Booleans have 0.
type Epsilon = float | np.ndarray


def get_dtype_epsilon(dtype: Any) -> float:
    """Return an upper bound on the epsilon of a NumPy or pandas dtype. `Moments.epsilon` refines it."""
    kind = getattr(dtype, "kind", "O")
    if kind in "biu":
        return 0.0
    return FLOAT16_EPSILON if kind == "f" and dtype == np.float16 else FLOAT32_EPSILON


def get_input_epsilon(X: Any) -> Epsilon | None:
    """Return the epsilon of the validated input `X`, or None if only the converted matrix shows its type.

    The conversion turns integer data frames, sparse matrices, lists and some arrays into floats.
    """
    if type(X) is np.ndarray and X.dtype.kind == "f":  # The conversion preserves these types.
        return None
    if type(X) is list:
        is_integer = type(X[0]) is list and type(X[0][0]) in (int, bool)
        return 0.0 if is_integer and set(map(type, chain.from_iterable(X))) <= {int, bool} else None
    if isinstance(dtype := getattr(X, "dtype", None), np.dtype):
        return get_dtype_epsilon(dtype)
    if hasattr(type(X), "dtypes") and hasattr(dtypes := X.dtypes, "tolist"):  # pandas and Dask
        epsilons = list(map(get_dtype_epsilon, dtypes.tolist()))
    elif (frame := as_dataframe(X)) is not None:
        dtypes = frame.schema.dtypes()
        epsilons = [0.0 if dtype.is_integer() or dtype.is_boolean() else FLOAT32_EPSILON for dtype in dtypes]
    else:
        return None
    return epsilons[0] if len(set(epsilons)) == 1 else np.array(epsilons)


def merge_epsilons(first: Epsilon, second: Epsilon) -> Epsilon:
    """Return the smaller epsilon, since the rounding of one batch cannot explain variance in the other."""
    if isinstance(first, float) and isinstance(second, float):
        return min(first, second)
    return np.minimum(first, second)
