"""Writes a table's rows with the result columns appended."""

import csv
import io
import shutil
from pathlib import Path

import numpy as np

from .input.cell_patterns import build_formula_sql, is_formula, quote_sql_string
from .input.column_names import deduplicate_names
from .input.features import Features
from .input.table import Table
from .parquet_output import write_parquet

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".npy")


def write_rows(
    path: Path, table: Table, features: Features, result: np.ndarray, drop_features: bool, verbatim: bool
) -> None:
    """Write the table's rows and `result`, which has a label or the component scores per complete row."""
    result = _expand_to_all_rows(result, features.is_complete)
    if path.suffix == ".npy":
        np.save(path, result)
        return

    results, feature_columns = _register_results(table, result), set(features.columns)
    columns = [j for j in range(len(table.names)) if not (drop_features and j in feature_columns)]
    names = deduplicate_names([*table.names, *results])
    names = [names[j] for j in columns] + names[len(table.names) :]
    temporary_path = table.temporary_directory / "output"
    if path.suffix in (".parquet", ".pq"):
        write_parquet(temporary_path, table, columns, feature_columns, names, [*results.values()])
    else:
        separator = "\t" if path.suffix == ".tsv" else table.output_separator
        source, cells = table.prepare_text_output(columns)
        if not verbatim:
            text_columns = [j for j in columns if table.types[j] == "VARCHAR" and j not in feature_columns]
            names, escaped = _escape_formulas(table, names, text_columns)
            cells |= escaped
        if table.number_format.decimal == ",":
            results = {name: f"replace({sql}::VARCHAR, '.', ',')" for name, sql in results.items()}
        _write_text(temporary_path, table, source, [*cells.values(), *results.values()], names, separator)
    shutil.move(temporary_path, path)


def _write_text(
    path: Path, table: Table, source: str, expressions: list[str], names: list[str], separator: str
) -> None:
    """Write the SQL `expressions` over the relations `source` and ``results`` as delimited text."""
    if len(expressions) == 1:  # NULL would be a blank line, which readers skip. An empty string is quoted.
        expressions = [f"coalesce({expressions[0]}::VARCHAR, '')"]
    # DuckDB's own header renames columns that differ only in letter case.
    header = io.StringIO()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(names)
    table.connection.execute(f"""
        COPY (SELECT {", ".join(expressions)} FROM {source} POSITIONAL JOIN results)
        TO {quote_sql_string(str(path))}
        (FORMAT csv, DELIMITER {quote_sql_string(separator)}, HEADER false,
         PREFIX {quote_sql_string(header.getvalue())}, SUFFIX '\n')""")


def _expand_to_all_rows(result: np.ndarray, is_complete: np.ndarray) -> np.ndarray:
    """Insert the label -1, or NaN scores, for the rows where `is_complete` is false."""
    if is_complete.all():
        return result
    expanded = np.full(
        (len(is_complete), *result.shape[1:]), -1 if result.ndim == 1 else np.nan, result.dtype
    )
    expanded[is_complete] = result
    return expanded


def _register_results(table: Table, result: np.ndarray) -> dict[str, str]:
    """Register the relation ``results``. Return each column's name and SQL, which is NULL in dropped rows."""
    arrays = {f"r{j}": np.ascontiguousarray(x) for j, x in enumerate(result.reshape(len(result), -1).T)}
    table.connection.register("results", arrays)
    if result.ndim == 1:
        return {"cluster": "nullif(r0, -1)"}
    return {f"pc{j + 1}": sql for j, sql in enumerate(arrays)}  # DuckDB reads NumPy's NaN as NULL


def _escape_formulas(table: Table, names: list[str], columns: list[int]) -> tuple[list[str], dict[int, str]]:
    """Return the header, and SQL for those of `columns` that need it, with an apostrophe before formulas."""
    has_formula = table.evaluate_columns(columns, lambda j: f"bool_or({build_formula_sql(f'c{j}')})")
    cells = {
        j: f"if({build_formula_sql(f'c{j}')}, chr(39) || c{j}, c{j})" for j in columns if has_formula[j][0]
    }
    header = ["'" + name if is_formula(name) else name for name in names]
    if cells or header != names:
        table.notes.append(
            "Text that a spreadsheet would evaluate as a formula is written with a leading apostrophe; "
            "--verbatim turns this off."
        )
    return header, cells
