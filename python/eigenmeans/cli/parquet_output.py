"""Writes the input's columns and the results as Parquet, without changing a value or a type."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from .input.cell_patterns import quote_sql_string
from .input.parquet_table import ParquetTable
from .input.table import Table

_ROW_GROUP_SIZE = 122_880  # DuckDB's default
_MAX_DECIMAL_DIGITS = 38  # of DuckDB's DECIMAL
_FLOAT64_DIGITS = 17  # significant digits that identify a float64
# Parquet types that PyArrow reads as plain bytes or without their annotation.
_NON_ARROW_TYPE = re.compile(r"\b(INTERVAL|VARIANT|TIME WITH TIME ZONE)\b")


def write_parquet(
    path: Path,
    table: Table,
    columns: list[int],
    feature_columns: set[int],
    names: list[str],
    results: list[str],
) -> None:
    """Write `columns` of `table`, then the SQL expressions `results`, under `names`."""
    expressions = {j: f"c{j}" for j in columns}
    if not isinstance(table, ParquetTable):
        text_features = [j for j in columns if j in feature_columns and table.types[j] == "VARCHAR"]
        expressions |= _build_numeric_casts(table, text_features)
    selection = [*expressions.values(), *results]
    source = f"{table.get_relation()} POSITIONAL JOIN results"

    if any(_NON_ARROW_TYPE.search(table.types[j]) for j in columns):
        quoted_names = ['"' + name.replace('"', '""') + '"' for name in names]
        aliased = ", ".join(map("{} AS {}".format, selection, quoted_names, strict=True))
        table.connection.execute(
            f"COPY (SELECT {aliased} FROM {source}) TO {quote_sql_string(str(path))} (FORMAT parquet)"
        )
    elif isinstance(table, ParquetTable):
        result_table = table.connection.sql(f"SELECT {', '.join(results)} FROM results").to_arrow_table()
        fields = [*map(table.schema.field, columns), *result_table.schema]
        schema = _build_schema(fields, names).with_metadata(_copy_metadata(table))
        _write_row_groups(path, schema, _read_row_groups(table, columns, result_table))
    else:
        reader = table.connection.sql(f"SELECT {', '.join(selection)} FROM {source}").to_arrow_reader(
            _ROW_GROUP_SIZE
        )
        _write_row_groups(path, _build_schema([*reader.schema], names), (batch.columns for batch in reader))


def _build_numeric_casts(table: Table, columns: list[int]) -> dict[int, str]:
    """Return SQL that converts text features to float64, or to an exact type if float64 would lose digits."""

    def get_text(j: int) -> str:
        return table.number_format.build_normalization_sql(f"trim(c{j})")

    def build_excess_digits_sql(j: int) -> str:
        significant = f"trim(replace({get_text(j)}, '.', ''), '+-0')"
        is_long = f"length({significant}) > {_FLOAT64_DIGITS} OR abs({table.build_value_sql(j)}) >= {2**53}"
        is_positional = f"regexp_full_match({get_text(j)}, '[-+]?[0-9.]+')"
        return f"coalesce(bool_or(if(length(c{j}) > 15, ({is_long}) AND {is_positional}, false)), false)"

    casts = {j: table.build_value_sql(j) for j in columns}
    for j, (has_excess_digits,) in table.evaluate_columns(columns, build_excess_digits_sql).items():
        if not has_excess_digits:
            continue
        text = get_text(j)
        ((integer_digits, scale, max_magnitude, has_exponent),) = table.connection.execute(f"""
            SELECT max(length(split_part({text}, '.', 1))), max(length(split_part({text}, '.', 2))),
                max(abs({casts[j]})), bool_or(contains(lower({text}), 'e'))
            FROM cells WHERE isfinite({casts[j]})""").fetchall()
        if has_exponent:  # Such a column was printed from floating-point values.
            continue
        if integer_digits + scale > _MAX_DECIMAL_DIGITS:
            casts[j] = f"c{j}"
        else:
            is_int64 = not scale and max_magnitude < 2**63
            casts[j] = (
                f"TRY_CAST({text} AS {'BIGINT' if is_int64 else f'DECIMAL({_MAX_DECIMAL_DIGITS}, {scale})'})"
            )
    return casts


def _build_schema(fields: list[pa.Field], names: list[str]) -> pa.Schema:
    return pa.schema(field.with_name(name) for field, name in zip(fields, names, strict=True))


def _copy_metadata(table: ParquetTable) -> dict[bytes, bytes]:
    """Return the file metadata that stays valid with added columns: pandas' index and dtypes, GeoParquet."""
    metadata = {key: value for key, value in (table.schema.metadata or {}).items() if key == b"geo"}
    if pandas_metadata := table.schema.pandas_metadata:
        output_names = dict(zip(table.schema.names, table.names, strict=True))
        for column in pandas_metadata["columns"]:
            stored_name = column.get("field_name", column["name"])
            column["field_name"] = output_names.get(stored_name, stored_name)
        pandas_metadata["index_columns"] = [
            output_names.get(index, index) if isinstance(index, str) else index
            for index in pandas_metadata["index_columns"]
        ]
        # With integer column labels, pandas would try to convert the name "cluster" to an integer.
        pandas_metadata["column_indexes"] = []
        metadata[b"pandas"] = json.dumps(pandas_metadata).encode()
    return metadata


def _read_row_groups(table: ParquetTable, columns: list[int], results: pa.Table) -> Iterator[list[pa.Array]]:
    """Yield the arrays of each output row group: `columns` of the input file, then `results`."""
    offset = 0
    with table.open_file() as file:
        for index in range(file.num_row_groups):
            rows = file.read_row_group(index)
            yield [*rows.select(columns).columns, *results.slice(offset, rows.num_rows).columns]
            offset += rows.num_rows


def _write_row_groups(path: Path, schema: pa.Schema, row_groups: Iterator[list[pa.Array]]) -> None:
    with pq.ParquetWriter(path, schema) as writer:
        for arrays in row_groups:
            writer.write_table(pa.Table.from_arrays(arrays, schema=schema))
