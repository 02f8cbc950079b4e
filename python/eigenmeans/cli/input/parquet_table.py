"""Opens a Parquet file: DuckDB scans the values, and PyArrow supplies the exact names and types."""

from collections.abc import Sequence
from pathlib import Path

import duckdb
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from .column_names import deduplicate_names
from .records import ReadOptions
from .table import Table

_FRACTION_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}


class ParquetTable(Table):
    """A Parquet file, whose columns keep their types."""

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        temporary_directory: Path,
        read_options: ReadOptions,
        path: Path,
    ) -> None:
        super().__init__(connection, temporary_directory, read_options)
        source = f"read_parquet({self.create_input_link(path)}, hive_partitioning = false)"
        try:
            self.types = [str(sql_type) for sql_type in connection.sql(f"FROM {source}").types]
            with self.open_file() as file:
                self.schema = file.schema_arrow
        except duckdb.Error, pa.ArrowException, OSError:
            raise ValueError("it is not a Parquet file, or it is damaged.") from None
        self.names = deduplicate_names(name or f"column{j + 1}" for j, name in enumerate(self.schema.names))
        columns = ", ".join(f"c{j}" for j in range(len(self.names)))
        connection.execute(f"CREATE VIEW cells({columns}) AS FROM {source}")

        index_names = (self.schema.pandas_metadata or {}).get("index_columns", [])
        for j, field in enumerate(self.schema):
            if field.name in index_names:
                self.non_features[j] = "a stored index"
            elif pa.types.is_duration(field.type):  # DuckDB reads a count, in a unit that varies by file.
                self.non_features[j] = "a duration"

    def open_file(self) -> pq.ParquetFile:
        """Open the file with PyArrow."""
        # In nanoseconds, the INT96 timestamps of Spark overflow after the year 2262.
        return pq.ParquetFile(self.temporary_directory / "input", coerce_int96_timestamp_unit="us")

    def prepare_text_output(self, columns: Sequence[int]) -> tuple[str, dict[int, str]]:
        """Format durations, time zones and wide decimals, which DuckDB's reader does not preserve."""
        source, expressions = super().prepare_text_output(columns)
        formatted = {}
        for j in columns:
            arrow_type = self.schema.field(j).type
            has_time_zone = pa.types.is_timestamp(arrow_type) and arrow_type.tz
            if pa.types.is_duration(arrow_type):
                expressions[j] = _format_duration_sql(f"c{j}", arrow_type.unit)
            elif has_time_zone or (pa.types.is_decimal(arrow_type) and self.types[j] == "DOUBLE"):
                with self.open_file() as file:
                    values = file.read([self.schema.names[j]]).column(0)
                formatted[f"text{j}"] = values.cast(pa.large_string())
                expressions[j] = f"text{j}"
        if formatted:
            self.connection.register("formatted", pa.table(formatted))
            source += " POSITIONAL JOIN formatted"
        return source, expressions


def _format_duration_sql(count: str, unit: str) -> str:
    """Return SQL that formats the integer expression `count`, in `unit`, as ISO 8601: ``PT90.5S``."""
    digits = _FRACTION_DIGITS[unit]
    seconds = f"(abs({count}) // {10**digits})::VARCHAR"
    fraction = f"rtrim(rtrim('.' || lpad((abs({count}) % {10**digits})::VARCHAR, {digits}, '0'), '0'), '.')"
    return f"if({count} < 0, '-PT', 'PT') || {seconds} || {fraction} || 'S'"
