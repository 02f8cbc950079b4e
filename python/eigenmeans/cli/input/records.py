"""Splits a text file into records, without merging the lines between two stray quotes."""

import csv
import re
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .cell_patterns import is_number_like, is_text

ALIGNED = "  "  # as a separator: any run of spaces

_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*+)"')


@dataclass(frozen=True)
class ReadOptions:
    """The command-line options that describe a text file. None means that the value is inferred."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_lines: frozenset[int] = frozenset()
    quotes: bool | None = None


class Record(NamedTuple):
    """One row of a text file. `line` is the number of its first line, counted from 1."""

    line: int
    cells: list[str]
    has_stray_quote: bool = False

    @property
    def is_empty(self) -> bool:
        """Whether every cell is empty, as in ``,,``."""
        return not "".join(self.cells).strip(" \t")


def read_records(
    path: Path, separator: str, read_options: ReadOptions, strict: bool = False
) -> Iterator[Record]:
    """Yield the records of a text file, except for blank lines and `read_options.skip_lines`.

    Many programs write TSV without quoting, so in TSV a stray quote is text. With any other separator, it
    raises ValueError if `strict` is true.
    """
    with path.open(encoding="utf-8-sig", newline="") as file:
        parser = _RecordParser(file, separator, read_options, strict)
        try:
            for line in parser.lines:
                record = parser.parse_record(line)
                if record.line in read_options.skip_lines:
                    continue
                # `""` is how CSV writers spell an empty row of one column.
                if len(record.cells) > 1 or not record.is_empty or line.rstrip("\r\n") == '""':
                    yield record
        except UnicodeDecodeError:
            raise ValueError("it is not UTF-8 text. Save it as 'CSV UTF-8', Parquet or .npy.") from None


class _LineReader:
    """An iterator over lines that supports pushback."""

    def __init__(self, file: Iterator[str]) -> None:
        self._file = file
        self.pushed_back: deque[str] = deque()

    def __iter__(self) -> _LineReader:
        return self

    def __next__(self) -> str:
        return self.pushed_back.popleft() if self.pushed_back else next(self._file)


class _RecordParser:
    """Parses consecutive records, and tracks the line number and the shape of the rows so far."""

    def __init__(self, file: Iterator[str], separator: str, read_options: ReadOptions, strict: bool) -> None:
        self.lines = _LineReader(file)
        self._separator, self._read_options, self._strict = separator, read_options, strict
        self._line_number = 1
        self._max_cell_count = 0

    def parse_record(self, line: str) -> Record:
        """Parse the record that starts with `line`, and consume its continuation lines."""
        line_number = self._line_number
        if '"' in line and self._read_options.quotes is not False:
            record = self._parse_quoted_record(line)
        else:
            record = Record(line_number, self._split_line(line))
        self._line_number += 1
        if line_number not in self._read_options.skip_lines:
            self._max_cell_count = max(self._max_cell_count, len(record.cells))
        return record

    def _split_line(self, line: str) -> list[str]:
        cells = line.rstrip("\r\n").split(self._separator[0])
        return [cell for cell in cells if cell] if self._separator == ALIGNED else cells

    def _parse_quoted_record(self, line: str) -> Record:
        line_number, lines = self._line_number, [line]
        is_tsv = self._separator == "\t" and self._read_options.quotes is None
        try:
            cells = self._parse_with_csv_module(lines, strict=self._strict or is_tsv)
        except csv.Error:
            problem = f"line {line_number} has a quote that is not closed at the end of a cell. Correct it"
        else:
            if self._read_options.quotes or not self._has_merged_cells(lines, cells):
                self._line_number += len(lines) - 1
                has_padding = self._separator == ALIGNED and not cells[-1]
                return Record(line_number, cells[:-1] if has_padding else cells)
            problem = (
                f"lines {line_number} to {line_number + len(lines) - 1} look like separate rows, but quotes "
                "join them into one. Pass --quotes if they are one row"
            )
        if self._strict and not is_tsv and line_number not in self._read_options.skip_lines:
            raise ValueError(f"{problem}, or pass --no-quotes to read quotes as text.")
        self.lines.pushed_back.extendleft(reversed(lines[1:]))
        return Record(line_number, [*map(_unquote_cell, self._split_line(line))], has_stray_quote=True)

    def _parse_with_csv_module(self, lines: list[str], strict: bool) -> list[str]:
        """Parse the record that starts with ``lines[0]``, and append its continuation lines to `lines`."""

        def read_lines() -> Iterator[str]:
            yield lines[0]
            for line in self.lines:
                lines.append(line)
                yield line

        # Leading spaces belong to a cell, except in `a, "b, c"`. An open quote may be followed by such cells.
        may_have_padded_quote = ' "' in lines[0] or lines[0].count('"') % 2 == 1
        skip_spaces = self._separator == ALIGNED or (self._separator == "," and may_have_padded_quote)
        reader = csv.reader(
            read_lines(), delimiter=self._separator[0], skipinitialspace=skip_spaces, strict=strict
        )
        previous_limit = csv.field_size_limit(sys.maxsize)  # The limit is global to the process.
        try:
            return next(reader)
        finally:
            csv.field_size_limit(previous_limit)

    def _has_merged_cells(self, lines: list[str], cells: list[str]) -> bool:
        """Return whether `lines` fit the table better if the quotes that produced `cells` are text."""
        is_tsv, column_count = self._separator == "\t", self._max_cell_count
        if len(lines) == 1:
            return is_tsv and len(cells) < column_count == lines[0].count("\t") + 1
        if not any(self._separator[0] in cell and ("\n" in cell or "\r" in cell) for cell in cells):
            return False
        column_count = max(column_count, len(cells))
        numeric_columns = [j for j, cell in enumerate(cells) if is_number_like(cell)]

        def is_data_row(row: list[str]) -> bool:
            if is_tsv and len(row) >= column_count:  # Tabs are rare inside cells.
                return any(map(is_number_like, row))
            if not (2 if is_tsv else column_count) <= len(row) <= column_count:
                return False
            values = [row[j] for j in numeric_columns if j < len(row)]
            return any(map(is_number_like, values)) and not any(map(is_text, values))

        rows = [self._split_line(line) for line in lines]
        starts_in_header = not self._max_cell_count and len(rows[0]) >= column_count
        return (starts_in_header or is_data_row(rows[0])) + sum(map(is_data_row, rows[1:])) >= 2


def _unquote_cell(cell: str) -> str:
    match = _QUOTED_CELL.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell
