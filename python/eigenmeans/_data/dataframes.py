"""Extraction of values and column names from data frames."""

from typing import Any

import numpy as np
lazy import narwhals.stable.v2 as nw
lazy import polars
lazy import pyarrow

from .._runtime.imports import get_imported_attribute
from .validation import (
    FLOAT32,
    FLOAT32_EXACT_DTYPES,
    FLOAT64,
    as_numeric_array,
    check_shape,
    is_dask,
    require_memory_for_copy,
)


def get_column_names(X: Any) -> np.ndarray | None:
    """Return a data frame's column names as an object array if they are strings, else None."""
    dataframe = X if _is_pandas_or_polars(X) else as_dataframe(X)
    if dataframe is None:
        return None
    names = list(dataframe.columns)
    is_string = {isinstance(name, str) for name in names}
    if len(is_string) > 1:
        raise TypeError(
            "Feature names are only supported if all input features have string names, but these are of the "
            f"types {sorted({type(name).__name__ for name in names})}. "
            "Convert them with X.columns = X.columns.astype(str)."
        )
    return np.array(names, dtype=object) if is_string == {True} else None


def _is_pandas_or_polars(X: Any) -> bool:
    """Return whether `X.columns` is available without a narwhals wrapper, which is slow for one-row calls."""
    return type(X).__name__ == "DataFrame" and type(X).__module__.partition(".")[0] in ("pandas", "polars")


def is_polars_float_dataframe(X: Any) -> bool:
    """Return whether `X` is a Polars frame of one floating-point type, which Polars converts in one step."""
    dataframe_class = get_imported_attribute("polars", "DataFrame")
    if dataframe_class is None or not isinstance(X, dataframe_class):
        return False
    return set(map(type, X.dtypes)) in ({polars.Float32}, {polars.Float64})


def as_dataframe(X: Any) -> Any:
    """Return a data frame wrapped by narwhals, a Dask data frame unchanged, and None for other input."""
    if type(X) is np.ndarray or not hasattr(type(X), "columns"):
        return None
    if is_dask(X):  # narwhals would need a plug-in to wrap it.
        return X
    record_batch_class = get_imported_attribute("pyarrow", "RecordBatch")
    if record_batch_class is not None and isinstance(X, record_batch_class):
        X = pyarrow.Table.from_batches([X])  # narwhals accepts only tables. This copies no data.
    dataframe = nw.from_native(X, pass_through=True)
    return dataframe if isinstance(dataframe, (nw.DataFrame, nw.LazyFrame)) else None


def convert_dataframe(dataframe: Any, name: str) -> np.ndarray:
    """Return the values of a narwhals data frame as a 2D array, with NaN for missing values."""
    if not isinstance(dataframe, nw.DataFrame):
        raise TypeError(f"{name} is a lazy frame. Load it first, with its collect() or compute() method.")
    check_shape(dataframe.shape, name)
    if dataframe.implementation.is_pandas():
        # to_numpy returns a view if pandas stores all columns in one NumPy block.
        native = dataframe.to_native()
        dtypes = set(native.dtypes)
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            common_dtype = FLOAT32 if dtypes <= FLOAT32_EXACT_DTYPES else FLOAT64
            return native.to_numpy(dtype=dtypes.pop() if len(dtypes) == 1 else common_dtype)

    float32_dtypes = (nw.Float32, nw.Int8, nw.UInt8, nw.Int16, nw.UInt16, nw.Boolean)
    dtype = (
        FLOAT32
        if all(column_dtype in float32_dtypes for column_dtype in dataframe.schema.dtypes())
        else FLOAT64
    )
    require_memory_for_copy(dataframe.shape, dtype, name)
    values = np.empty(dataframe.shape, dtype, order="F")
    for index, column in enumerate(dataframe.iter_columns()):
        values[:, index] = _convert_column(column, f"Column {column.name!r} of {name}")
    return values


def _convert_column(column: Any, name: str) -> np.ndarray:
    dtype = column.dtype
    if dtype in (nw.Object, nw.Unknown):
        return as_numeric_array(np.where(column.is_null().to_numpy(), np.nan, column.to_numpy()), name)
    if not dtype.is_numeric() and dtype != nw.Boolean:
        raise ValueError(f"{name} has the non-numeric dtype {dtype}. Convert the column or drop it.")
    if column.implementation.is_pandas():  # Nullable pandas dtypes need an explicit na_value.
        return column.to_native().to_numpy(dtype=FLOAT64, na_value=np.nan)
    # Arrow rejects a cast that would round an integer, so NumPy converts the 64-bit integers.
    return (column if dtype in (nw.Int64, nw.UInt64) else column.cast(nw.Float64)).to_numpy()
