"""Loads a CSV or TSV file into DuckDB."""

import csv
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path

import duckdb

from .cell_patterns import quote_sql_string
from .column_names import deduplicate_names, generate_column_names
from .dialect import detect_dialect
from .records import ALIGNED, ReadOptions, Record, read_records
from .table import Table

_DEFAULT_MAX_LINE_BYTES = 2_000_000  # DuckDB's default


class TextTable(Table):
    """A CSV or TSV file. All cells stay text, so that an ID such as 007 is written back unchanged."""

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        temporary_directory: Path,
        read_options: ReadOptions,
        path: Path,
    ) -> None:
        super().__init__(connection, temporary_directory, read_options)
        self._path, self._read_options = path, read_options
        self._dialect = dialect = detect_dialect(path, read_options)
        self._last_preamble_line = dialect.preamble[-1].line if dialect.preamble else 0
        self.separator, self.number_format = dialect.separator[0], dialect.number_format
        # A one-column file is also parsed with semicolons, although it contains none.
        if self.separator == ";" and (
            dialect.column_count > 1 or read_options.separator or self.number_format.decimal == ","
        ):
            self.output_separator = ";"
        self.types = ["VARCHAR"] * dialect.column_count
        header = [
            name.strip()
            for name in self._pad_record(dialect.header or Record(0, [""] * dialect.column_count))
        ]
        numbered = generate_column_names(dialect.column_count)
        self.names = deduplicate_names(name or numbered[j] for j, name in enumerate(header))
        self.has_header = any(header)
        if self.has_header:  # pandas, Dask and R write an unnamed index's levels first, under empty names.
            index_level_count = next(j for j, name in enumerate(header) if name)
            self.non_features = dict.fromkeys(range(index_level_count), "a stored index")

        if not dialect.header:
            self.notes.append("The file has no header, so its columns are numbered.")
        if skipped := [str(record.line) for record in dialect.preamble if record is not dialect.header]:
            self.notes.append(f"Skipped as title or units: line {', '.join(skipped)}.")
        if self.number_format.decimal == ",":
            self.notes.append("Commas are read as decimal marks.")

        needs_copy = read_options.skip_lines or read_options.quotes is False or dialect.separator == ALIGNED
        if needs_copy or not self._try_load_original():
            self._load_normalized_copy()

    def _try_load_original(self) -> bool:
        """Load the file with DuckDB's reader. Return False, with nothing loaded, if it is irregular."""
        try:
            self._load_csv(self.create_input_link(self._path), f"max_line_size = {_DEFAULT_MAX_LINE_BYTES}")
        except duckdb.InvalidInputException:
            return False
        # A cell that contains other rows has a line break and a row's separators. A TSV row may be short.
        separator_count = f"length(text) - length(replace(text, {quote_sql_string(self.separator)}, ''))"
        min_separator_count = 1 if self.separator == "\t" else self._dialect.column_count - 1
        ((last_row, may_have_merged_rows),) = self.connection.execute(f"""
            SELECT
                max(row_index) FILTER (regexp_matches(text, '[^ \\t]')),
                bool_or(if(
                    contains(text, chr(10)) OR contains(text, chr(13)),
                    {separator_count} >= {min_separator_count},
                    false))
            FROM (SELECT rowid AS row_index, concat(*COLUMNS(*)) AS text FROM cells)""").fetchall()
        if may_have_merged_rows and not self._read_options.quotes:
            self.connection.execute("DROP TABLE cells")
            return False
        preamble = takewhile(lambda record: record.line <= self._last_preamble_line, self._read_records())
        self.connection.execute(
            f"DELETE FROM cells WHERE rowid < {len(list(preamble))} OR rowid > {last_row}"
        )
        return True

    def _load_normalized_copy(self) -> None:
        """Rewrite the rows as regular CSV and load that, or raise ValueError for the first invalid line."""
        copy_path = self.temporary_directory / "normalized"
        max_line_length, pending_empty_count, stray_quote_line = 0, 0, None
        with copy_path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(
                file, delimiter=self.separator, lineterminator="\n", quoting=csv.QUOTE_NOTNULL
            )
            empty_row = [None] * self._dialect.column_count if self._dialect.column_count > 1 else [""]
            for record in self._read_rows(strict=True):
                if record.is_empty:  # It is written only if a row of data follows.
                    pending_empty_count += 1
                    continue
                writer.writerows([empty_row] * pending_empty_count)
                pending_empty_count = 0
                max_line_length = max(max_line_length, writer.writerow(self._pad_record(record)))
                if record.has_stray_quote:
                    stray_quote_line = stray_quote_line or record.line
        if stray_quote_line:
            self.notes.append(f"Stray quotes are read as text, first on line {stray_quote_line}.")
        # A character takes up to 4 bytes in UTF-8.
        max_line_bytes = max(_DEFAULT_MAX_LINE_BYTES, 4 * max_line_length)
        options = f"new_line = '\\n', max_line_size = {max_line_bytes}, buffer_size = {4 * max_line_bytes}"
        self._load_csv(quote_sql_string(str(copy_path)), options)

    def _load_csv(self, source: str, options: str) -> None:
        """Create the table ``cells``. Without strict mode, DuckDB drops cells and rows silently."""
        columns = ", ".join(f"c{j}: 'VARCHAR'" for j in range(self._dialect.column_count))
        condition = "true"
        if (
            self._dialect.column_count == 1
        ):  # DuckDB reads a blank line as a row here. Only `""` is an empty row.
            options += ", allow_quoted_nulls = false"
            condition = "c0 = '' OR regexp_matches(c0, '[^ \\t]')"
        self.connection.execute(f"""
            CREATE TABLE cells AS FROM read_csv(
                {source}, auto_detect = false, header = false, strict_mode = true, hive_partitioning = false,
                delim = {quote_sql_string(self.separator)}, quote = '"', escape = '"',
                columns = {{{columns}}}, {options})
            WHERE {condition}""")

    def _pad_record(self, record: Record) -> list[str]:
        column_count = self._dialect.column_count
        if "".join(record.cells[column_count:]).strip():
            raise ValueError(
                f"line {record.line} has {len(record.cells)} cells where the table has {column_count}. "
                f"Put quotes around a cell that contains {self.separator!r}, "
                f"or pass --skip-lines {record.line}."
            )
        if len(record.cells) < column_count and self._dialect.separator == ALIGNED:
            raise ValueError(
                f"line {record.line} has {len(record.cells)} of the table's {column_count} cells, and spaces "
                "do not show which are missing. Write NA for each missing value, "
                f"or pass --skip-lines {record.line}."
            )
        return record.cells[:column_count] + [""] * (column_count - len(record.cells))

    def _read_records(self, strict: bool = False) -> Iterator[Record]:
        """Yield all records. A line of tabs or spaces counts as blank unless it has a full row of cells."""
        min_cell_count = self._dialect.column_count if self.separator.isspace() else 1
        for record in read_records(self._path, self._dialect.separator, self._read_options, strict):
            if len(record.cells) >= min_cell_count or not record.is_empty:
                yield record

    def _read_rows(self, strict: bool = False) -> Iterator[Record]:
        """Yield the records below the preamble."""
        return (record for record in self._read_records(strict) if record.line > self._last_preamble_line)

    def _find_line_number(self, row: int) -> int:
        return next(islice(self._read_rows(), row, None)).line

    def describe_location(self, row: int) -> str:
        """Return the line on which `row` starts, for an error message."""
        return f"line {self._find_line_number(row)}"

    def describe_skip_option(self, row: int) -> str:
        """Return the option that skips `row`, for an error message."""
        lines = sorted({*self._read_options.skip_lines, self._find_line_number(row)})
        hint = " (or --header, if this row names the columns)" if row == 0 and self.has_no_names else ""
        return f"pass --skip-lines {','.join(map(str, lines))}{hint}"
