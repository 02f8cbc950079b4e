"""The containers, dtypes and memory layouts in which a matrix can be passed to a call."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..harness.environment import get_worker_thread_count
from .catalog import Matrix

# Converters by format name. Each takes a float64 matrix and a directory for temporary files.
type InputFormats = dict[str, Callable[[np.ndarray, Path], Any]]


def _quantize(X: np.ndarray) -> np.ndarray:
    """Map the interval [-8, 8) to the integers 0 to 255."""
    return np.rint(np.clip(16 * X + 128, 0, 255))


def _to_memory_map(X: np.ndarray, directory: Path) -> np.ndarray:
    path = directory / f"{len(X)}-rows.npy"
    np.save(path, X.astype(np.float32))
    return np.load(path, mmap_mode="r")


def _to_pandas(X: np.ndarray) -> Any:
    return import_module("pandas").DataFrame(X).add_prefix("column_")


def _sparsify(X: Matrix) -> Matrix:
    """Zero the values of magnitude below 2, except each row's largest. Return a sparse `X` unchanged."""
    if not isinstance(X, np.ndarray):
        return X
    return np.where(np.abs(X) >= np.abs(X).max(axis=1, keepdims=True).clip(max=2), X, 0)


def _import_dask(submodule: str) -> Any:
    import_module("dask").config.set(scheduler="threads", num_workers=get_worker_thread_count())
    return import_module(f"dask.{submodule}")


FLOAT_FORMATS: InputFormats = {
    "float64": lambda X, _: X,
    "float32": lambda X, _: X.astype(np.float32),
    "Fortran order": lambda X, _: np.asfortranarray(X),
    "every second row": lambda X, _: X.repeat(2, axis=0)[::2],
    "every second column": lambda X, _: X.repeat(2, axis=1)[:, ::2],
    "memory map": _to_memory_map,
}
DENSE_FORMATS: InputFormats = FLOAT_FORMATS | {
    "float16": lambda X, _: X.astype(np.float16),
    "uint8": lambda X, _: _quantize(X).astype(np.uint8),
    "int64": lambda X, _: _quantize(X).astype(np.int64),
    "list": lambda X, _: X.tolist(),
    "pandas": lambda X, _: _to_pandas(X),
    "Polars": lambda X, _: import_module("polars").DataFrame(X),
}
SPARSE_FORMATS: InputFormats = {
    "CSR": lambda X, _: import_module("scipy.sparse").csr_matrix(_sparsify(X)),
    "CSC": lambda X, _: import_module("scipy.sparse").csc_matrix(_sparsify(X)),
}
DASK_FORMATS: InputFormats = {  # four blocks each
    "Dask array": lambda X, _: _import_dask("array").from_array(X, (-(-len(X) // 4), -1)).persist(),
    "Dask frame": lambda X, _: _import_dask("dataframe").from_pandas(_to_pandas(X), npartitions=4).persist(),
}
IN_MEMORY_FORMATS = DENSE_FORMATS | SPARSE_FORMATS
ALL_FORMATS = IN_MEMORY_FORMATS | DASK_FORMATS
