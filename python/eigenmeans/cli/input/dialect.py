"""Detects the dialect of a text file: its separator, header, preamble and number format.

DuckDB's sniffer is not used, because one irregular line makes it silently drop the header or detect a single
column.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from .cell_patterns import NumberFormat, infer_number_format, is_number_like
from .header import find_header
from .records import ALIGNED, ReadOptions, Record, read_records

_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 20_000  # ends the sample of a wide table early, but not before _MIN_SAMPLE_ROWS
_MIN_SAMPLE_ROWS = 20


@dataclass(frozen=True)
class TextDialect:
    """The format of a text file. `preamble` has the records above the data, including the header."""

    separator: str
    column_count: int
    header: Record | None
    preamble: list[Record]
    number_format: NumberFormat


def detect_dialect(path: Path, read_options: ReadOptions) -> TextDialect:
    """Infer the dialect of `path` from a sample of its first rows."""
    separator = read_options.separator or _detect_separator(path, read_options)
    sample = _read_sample(path, separator, read_options)
    if not sample:
        raise ValueError("the file is empty.")
    column_count = Counter(len(record.cells) for record in reversed(sample)).most_common(1)[0][0]
    header, start = find_header(sample, column_count, read_options.header)
    if header:
        _check_header_width(header, sample[start:])
        column_count = len(header.cells)
    if read_options.decimal:
        number_format = NumberFormat(read_options.decimal, thousands=True)
    else:
        number_format = infer_number_format((cell for row in sample[start:] for cell in row.cells), separator)
    return TextDialect(separator, column_count, header, sample[:start], number_format)


def _check_header_width(header: Record, rows: list[Record]) -> None:
    """Raise ValueError if the cell count of `header` does not match that of `rows`."""
    name_count = len(header.cells)
    long_row_count = sum(any(map(str.strip, row.cells[name_count:])) for row in rows)
    all_rows_short = all("".join(header.cells[len(row.cells) :]).strip() for row in rows)
    if rows and (2 * long_row_count > len(rows) or all_rows_short):
        raise ValueError(
            f"line {header.line} names {name_count} column(s), but the rows below have {len(rows[-1].cells)} "
            f"cells. Correct it, or if it is a title, pass --skip-lines {header.line}. If commas are decimal "
            "marks here, pass --separator ';'."
        )


def _read_sample(path: Path, separator: str, read_options: ReadOptions) -> list[Record]:
    sample, cell_count = [], 0
    records = (record for record in read_records(path, separator, read_options) if not record.is_empty)
    for record in islice(records, _SAMPLE_ROWS):
        sample.append(record)
        cell_count += len(record.cells)
        if cell_count > _SAMPLE_CELLS and len(sample) >= _MIN_SAMPLE_ROWS:
            break
    return sample


def _detect_separator(path: Path, read_options: ReadOptions) -> str:
    """Return the separator that yields the most number-like cells."""

    def score_separator(separator: str) -> tuple[int, bool]:
        sample = _read_sample(path, separator, read_options)
        number_count = sum(is_number_like(cell) for record in sample for cell in record.cells)
        return number_count, any(len(record.cells) > 1 for record in sample)

    # A tie, as for "1,5;2,5", selects the first separator. Spaces are common inside cells, so they come last.
    scores = {separator: score_separator(separator) for separator in ";\t,|"}
    best_separator = max(scores, key=scores.__getitem__)
    number_count, splits_rows = scores[best_separator]
    if splits_rows or score_separator(" ")[0] <= number_count:
        return best_separator
    has_repeated_spaces = ["" in record.cells[:-1] for record in _read_sample(path, " ", read_options)]
    if 2 * number_count >= len(has_repeated_spaces):  # One column, with spaces as thousands separators.
        return best_separator
    return ALIGNED if 2 * sum(has_repeated_spaces) > len(has_repeated_spaces) else " "
