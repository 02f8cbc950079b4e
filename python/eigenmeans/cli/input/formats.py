"""Opens CSV, TSV, Parquet and .npy files as tables."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np

from .cell_patterns import quote_sql_string
from .column_names import generate_column_names
from .parquet_table import ParquetTable
from .records import ReadOptions
from .table import ColumnArrays, Table
from .text_table import TextTable


class ArrayTable(Table):
    """A .npy file. It is memory-mapped, and passed to DuckDB only for table output."""

    has_header = False
    is_array = True

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        temporary_directory: Path,
        read_options: ReadOptions,
        path: Path,
    ) -> None:
        super().__init__(connection, temporary_directory, read_options)
        try:
            array = np.lib.format.open_memmap(path, mode="r")
        except ValueError as error:
            raise ValueError(f"it is not a .npy array of numbers, or it is damaged ({error}).") from None
        if array.dtype.kind not in "biuf" or array.ndim not in (1, 2):
            raise ValueError(
                f"it contains {array.dtype} in shape {array.shape}. Save real numbers, one row per sample."
            )
        self._array = array[:, None] if array.ndim == 1 else array
        self.names = generate_column_names(self._array.shape[1])
        self.types = ["DOUBLE"] * len(self.names)

    def get_relation(self) -> str:
        """Register the array with DuckDB and return its SQL name."""
        dtype = self._array.dtype.newbyteorder("=")
        if dtype.kind == "f" and dtype != np.float32:  # DuckDB has no half or extended precision
            dtype = np.dtype(np.float64)
        columns = {f"c{j}": np.ascontiguousarray(column, dtype) for j, column in enumerate(self._array.T)}
        self.connection.register("cells", columns)
        return "cells"

    def read_values(self, columns: Sequence[int]) -> np.ndarray:
        """Return the columns, without a copy if all are requested."""
        return self._array if list(columns) == list(range(len(self.names))) else self._array[:, columns]

    def find_missing(self, columns: Sequence[int]) -> ColumnArrays:
        """Return, per column, a mask of the cells that are NaN."""
        return {j: np.isnan(self._array[:, j]) for j in columns}

    def find_empty_rows(self) -> np.ndarray:
        """Return an all-false mask: an array has NaN, but no empty cells."""
        return np.zeros(len(self._array), dtype=bool)

    def read_cell(self, row: int, column: int) -> str:
        """Return one cell as text."""
        return str(self._array[row, column])


@contextmanager
def open_table(path: Path, read_options: ReadOptions, thread_count: int | None) -> Iterator[Table]:
    """Open `path` in the format of its extension. An unknown extension means delimited text."""
    if not path.is_file():
        raise ValueError("a pipe or device cannot be read. Save its content to a file first.")
    formats = {".parquet": ParquetTable, ".pq": ParquetTable, ".npy": ArrayTable}
    with (
        TemporaryDirectory(prefix="eigenmeans-") as temporary_directory,
        _connect(Path(temporary_directory), thread_count) as connection,
    ):
        yield formats.get(path.suffix.lower(), TextTable)(
            connection, Path(temporary_directory), read_options, path
        )


def _connect(temporary_directory: Path, thread_count: int | None) -> duckdb.DuckDBPyConnection:
    config: dict = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "temp_directory": str(temporary_directory / "spill"),
    }
    if thread_count:  # DuckDB does not limit the thread count to the core count.
        config["threads"] = min(thread_count, os.cpu_count() or 1)
    connection = duckdb.connect(config=config)
    connection.execute("SET enable_progress_bar = false")  # It writes to standard output.
    # The queries are plain scans. On a wide table, the other optimizers take longer than the scan.
    unused_optimizers = connection.execute(
        "SELECT name FROM duckdb_optimizers() WHERE name != 'unused_columns'"
    ).fetchall()
    connection.execute(
        f"SET disabled_optimizers = {quote_sql_string(','.join(name for (name,) in unused_optimizers))}"
    )
    return connection
