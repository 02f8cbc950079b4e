"""The format-independent interface to an input file."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import duckdb
import numpy as np

from .cell_patterns import NumberFormat, build_missing_sql, build_number_like_sql, quote_sql_string
from .column_names import generate_column_names
from .records import ReadOptions

_NUMBER_TYPE = re.compile(r"FLOAT|DOUBLE|DECIMAL\(\d+,\d+\)|[A-Z]*INT(EGER)?")

type ColumnArrays = dict[int, np.ndarray]


class Table:
    """A file's rows as the DuckDB relation ``cells``, with columns c0, c1, ...

    The generated names keep user-supplied column names out of SQL. Every file that DuckDB opens is in
    `temporary_directory`.
    """

    output_separator = ","  # for .csv and .txt output
    has_header = True  # If false, all column names are generated.
    is_array = False  # If true, all columns are features and share one unit.

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, temporary_directory: Path, read_options: ReadOptions
    ) -> None:
        self.connection = connection
        self.temporary_directory = temporary_directory
        self.number_format = (
            NumberFormat(read_options.decimal, thousands=True) if read_options.decimal else NumberFormat()
        )
        self.names: list[str] = []
        self.types: list[str] = []
        self.notes: list[str] = []
        # The columns that the file's header or schema marks as non-features, with the reason.
        self.non_features: dict[int, str] = {}

    @property
    def has_no_names(self) -> bool:
        """Whether the columns have the generated names column1, column2, ..."""
        return self.names == generate_column_names(len(self.names))

    def create_input_link(self, path: Path) -> str:
        """Link to `path` and return the link as an SQL string. DuckDB would expand globs and URLs."""
        link_path = self.temporary_directory / "input"
        link_path.symlink_to(path.resolve())
        return quote_sql_string(str(link_path))

    def get_relation(self) -> str:
        """Return the SQL name of the relation that contains the rows."""
        return "cells"

    def prepare_text_output(self, columns: Sequence[int]) -> tuple[str, dict[int, str]]:
        """Return a relation, and for each of `columns` the SQL for lossless text output."""
        return self.get_relation(), {j: f"c{j}" for j in columns}

    def evaluate_columns(self, columns: Sequence[int], build_sql: Callable[[int], str]) -> ColumnArrays:
        """Evaluate ``build_sql(j)`` for each column j in one query, as planning time grows with width."""
        if not columns:
            return {}
        selection = ", ".join(f"{build_sql(j)} AS v{j}" for j in columns)
        results = self.connection.execute(f"SELECT {selection} FROM cells").fetchnumpy()
        return {j: np.ma.filled(results[f"v{j}"], np.nan) for j in columns}

    def build_value_sql(self, column: int) -> str:
        """Return SQL for a column's values, NULL where a cell is not a number."""
        if _NUMBER_TYPE.fullmatch(self.types[column]):
            return f"c{column}::DOUBLE"
        return self.number_format.build_value_sql(f"c{column}::VARCHAR")

    def read_values(self, columns: Sequence[int]) -> np.ndarray:
        """Return the columns as a matrix, with NaN where a cell is not a number."""
        return np.array([*self.evaluate_columns(columns, self.build_value_sql).values()]).T

    def find_missing(self, columns: Sequence[int]) -> ColumnArrays:
        """Return, per column, a mask of the cells that are null, NaN or a missing-value marker."""

        def build_sql(j: int) -> str:
            is_number = _NUMBER_TYPE.fullmatch(self.types[j])
            return f"isnan(c{j}::DOUBLE)" if is_number else build_missing_sql(f"c{j}::VARCHAR")

        return self.evaluate_columns(columns, lambda j: f"coalesce({build_sql(j)}, true)")

    def find_number_like(self, columns: Sequence[int]) -> ColumnArrays:
        """Return, per column, a mask of the cells that satisfy `is_number_like`."""
        return self.evaluate_columns(
            columns, lambda j: f"coalesce({build_number_like_sql(f'c{j}::VARCHAR')}, false)"
        )

    def find_empty_rows(self) -> np.ndarray:
        """Return a mask of the rows in which every cell is empty or null."""
        text = ", ".join(f"c{j}::VARCHAR" for j in range(len(self.names)))
        query = f"SELECT NOT regexp_matches(concat({text}), '[^ \\t]') AS is_empty FROM cells"
        return self.connection.execute(query).fetchnumpy()["is_empty"]

    def compute_match_fraction(self, column: int, pattern: str) -> float:
        """Return the fraction of the column's numeric cells whose text matches `pattern`."""
        matches = f"regexp_full_match(trim(c{column}::VARCHAR), {quote_sql_string(pattern)})"
        query = f"SELECT avg({matches}::INTEGER) FROM cells WHERE {self.build_value_sql(column)} IS NOT NULL"
        return self.connection.execute(query).fetchall()[0][0] or 0.0

    def read_cell(self, row: int, column: int) -> str:
        """Return one cell as text."""
        query = f"SELECT coalesce(c{column}::VARCHAR, '') FROM cells LIMIT 1 OFFSET {row}"
        return self.connection.execute(query).fetchall()[0][0]

    def describe_location(self, row: int) -> str:
        """Return the 1-based location of `row`, for an error message."""
        return f"row {row + 1}"

    def describe_skip_option(self, row: int) -> str:
        """Return the advice for skipping `row`, for an error message."""
        return "remove the row"
