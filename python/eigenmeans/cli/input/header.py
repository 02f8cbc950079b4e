"""Finds the header of a text file, and distinguishes it from titles, units and the first row of data."""

import re
from collections import Counter
from contextlib import suppress

import numpy as np

from .cell_patterns import is_number_like, is_placeholder, is_text, is_unit
from .column_names import normalize_name
from .records import Record

# Names that head a column of row labels, and are unlikely to be a row label themselves.
_LABEL_COLUMN_NAME = re.compile(
    r"(.* )?(id|name|code)|country|region|state|city|sample|gene|subject|product|item|customer|category"
    r"|label|class|date|time|year|month|wavelength"
)
_UNITS_LABEL = re.compile(r"(?i)[#(\[ ]*(units?|text|string|name|id|date|time|y{2,4}\W.*|dd\W.*|hh\W.*)\W*")
_YEAR_RANGE = 1900, 2100
_MIN_ROWS_FOR_RANGE = 6  # Fewer rows give an unreliable estimate of a column's range.
_EXTREME_DISTANCE = 10  # in column ranges; an ordinary outlier is within a few


def find_header(
    sample: list[Record], column_count: int, has_header: bool | None
) -> tuple[Record | None, int]:
    """Return the header, if any, and the index in `sample` of the first record of data."""
    if has_header is not None:
        return (sample[0], 1) if has_header else (None, 0)
    body = [record.cells for record in sample[len(sample) // 2 :] if len(record.cells) == column_count]
    numeric_columns = [j for j in range(column_count) if _is_mostly_numeric([cells[j] for cells in body])]
    if not numeric_columns:
        return sample[0], 1

    def get_numeric_cells(record: Record) -> list[str]:
        return [record.cells[j] for j in numeric_columns if j < len(record.cells)]

    def is_data(record: Record) -> bool:
        return len(record.cells) > numeric_columns[-1] and _is_mostly_numeric(get_numeric_cells(record))

    def count_names(record: Record) -> int:
        return len({cell for cell in get_numeric_cells(record) if is_text(cell) and not is_placeholder(cell)})

    def score_header(record: Record) -> tuple[int, bool, int]:
        """Titles, group names and units fill fewer cells than the header does, or repeat values."""
        word_count = len({*filter(is_text, record.cells)})
        return count_names(record), not _is_units_row(record, numeric_columns), word_count

    start = next(index for index, record in enumerate(sample) if is_data(record))
    header = max(sample[:start], key=score_header, default=None)
    rows = [record.cells for record in sample[start:] if len(record.cells) > numeric_columns[-1]]
    first_row = _FirstRow(rows[0], rows[1:], numeric_columns)
    if not header or count_names(header) < len(numeric_columns):
        if first_row.may_be_header():
            raise ValueError(
                f"line {sample[start].line} is unlike the rows below it, and may hold numeric column names. "
                "Pass --header or --no-header, with --skip-lines for any title above it."
            )
    elif first_row.has_years() and first_row.has_unusual_label():
        raise ValueError(
            f"line {sample[start].line} may be a second header row of years. Skip one of the two with "
            "--skip-lines and pass --header, or pass only --header if it is data."
        )
    if not header or not any(map(is_text, header.cells)):
        return None, 0
    if not count_names(header):
        raise ValueError(
            f"line {header.line} has neither numbers nor names for them. Pass --header, --no-header or "
            f"--skip-lines {header.line}."
        )
    if _FirstRow(header.cells, rows, numeric_columns).has_typical_numbers():
        raise ValueError(
            f"line {header.line} has text where the rows below have numbers, but also numbers like theirs. "
            "Pass --header or --no-header, with --skip-lines for any title above it."
        )
    next_index = sample.index(header) + 1
    return header, next_index + (next_index < start and _is_units_row(sample[next_index], numeric_columns))


def _is_mostly_numeric(cells: list[str]) -> bool:
    return sum(map(is_number_like, cells)) >= max(1, sum(map(is_text, cells)))


def _is_units_row(record: Record, numeric_columns: list[int]) -> bool:
    """Return whether `record` has recognized units above the numeric columns, and no value or row label."""
    if any(map(is_number_like, record.cells)) or any(map(is_placeholder, record.cells)):
        return False
    words = {j: cell for j, cell in enumerate(record.cells) if is_text(cell)}
    units = [words.pop(j) for j in numeric_columns if j in words]
    has_row_label = not all(_UNITS_LABEL.fullmatch(cell.strip()) for cell in words.values())
    return not has_row_label and len(units) >= 2 and 2 * sum(map(is_unit, units)) >= len(units)


class _FirstRow:
    """Compares the `cells` of one row with the `rows` below it."""

    def __init__(self, cells: list[str], rows: list[list[str]], numeric_columns: list[int]) -> None:
        self._cells, self._rows = cells, rows
        self._columns = [
            j for j in numeric_columns if j < len(cells) and np.isfinite(_parse_number(cells[j]))
        ]
        self._values = np.array([_parse_number(cells[j]) for j in self._columns])
        self._body = np.array([[_parse_number(row[j]) for j in self._columns] for row in rows]).reshape(
            len(rows), len(self._columns)
        )

    def may_be_header(self) -> bool:
        """Return whether the numbers could be column names: years, indexes, wavelengths, doses or IDs."""
        values, count = self._values, len(self._values)
        if not self._rows or not count:
            return False
        if self._cells[:2] == ["", "0"] and self._rows[0][0]:  # pandas' default header
            return True
        if len(set(values)) < count and not self.has_years():  # Names are distinct.
            return False
        if self._has_label_column_name() or self._is_sequence() or (count > 1 and self.has_years()):
            return True
        distances = self._compute_distances()
        is_outside = np.mean(distances > 1) >= 0.5
        if self.has_years() and (is_outside or self._has_integers_above_fractions()):
            return True
        if len(self._rows) < _MIN_ROWS_FOR_RANGE:
            return False
        if count > 1 and np.mean(distances > _EXTREME_DISTANCE) >= 2 / 3:
            return True
        # Each of these signs occurs by chance in a row of data, so two are required.
        is_sorted = count > 2 and _is_monotonic(values)
        # Cumulative values are sorted in every row.
        is_only_sorted_row = is_sorted and np.mean([*map(_is_monotonic, self._body)]) < 0.1
        has_unusual_label = self.has_unusual_label()
        signs = [
            is_outside,
            has_unusual_label,
            (is_sorted and is_outside and count >= 5)
            or (is_only_sorted_row and (count >= 5 or has_unusual_label)),
            is_only_sorted_row and count >= 8,
            count > 1 and self._has_integers_above_fractions() and (is_sorted or is_outside or count >= 5),
        ]
        return sum(map(bool, signs)) >= 2

    def has_years(self) -> bool:
        """Return whether all numbers are years, which is rare in the rows below."""
        if not self._columns or not self._rows:
            return False
        return bool(_is_year(self._values).all() and _is_year(self._body).all(axis=1).mean() < 0.2)

    def has_typical_numbers(self) -> bool:
        """Return whether the row has numbers, and all are spelled and sized like those below them."""
        if not self._columns or self.has_years() or self._has_integers_above_fractions():
            return False
        return not self._has_label_column_name() and bool((self._compute_distances() <= 1).all())

    def has_unusual_label(self) -> bool:
        """Return whether a cell without a number breaks the pattern of its column."""
        for cell, column in self._get_label_columns():
            counts = Counter(column)
            if cell in counts:
                continue
            patterns = {_get_pattern(value) for value in counts}
            is_categorical = min(counts.values()) > 2
            if not cell or is_categorical or (len(patterns) <= 2 and _get_pattern(cell) not in patterns):
                return True
        return False

    def _has_label_column_name(self) -> bool:
        return any(
            _LABEL_COLUMN_NAME.fullmatch(normalize_name(cell)) and cell not in column
            for cell, column in self._get_label_columns()
        )

    def _get_label_columns(self) -> list[tuple[str, list[str]]]:
        """Return each cell that is not a number, with the cells below it."""
        indexes = sorted(set(range(len(self._cells))) - set(self._columns))
        columns = {j: [row[j].strip() for row in self._rows if j < len(row)] for j in indexes}
        return [(self._cells[j].strip(), column) for j, column in columns.items() if column]

    def _is_sequence(self) -> bool:
        """Return whether the row counts like 0, 1, 2 or 10, 20, 30, and the next row does not."""
        if not self._has_integer_cells() or _has_constant_step(self._body[0]):
            return False
        first, count = self._values[0], len(self._values)
        if count == 2:
            return bool(first in (0, 1) and self._values[1] == first + 1)
        return _has_constant_step(self._values) and bool(self._values[1] > first or count > 3)

    def _has_integer_cells(self) -> bool:
        return all(self._cells[j].strip().isdecimal() for j in self._columns)

    def _has_integers_above_fractions(self) -> bool:
        cells = [row[j] for row in self._rows for j in self._columns if is_number_like(row[j])]
        fraction_count = sum("." in cell or "," in cell for cell in cells)
        return self._has_integer_cells() and fraction_count > 0.8 * len(cells)

    def _compute_distances(self) -> np.ndarray:
        """Return how far each number is outside its column's range, in units of that range (0 if inside)."""
        low, high = np.fmin.reduce(self._body), np.fmax.reduce(self._body)
        with np.errstate(all="ignore"):
            distances = np.maximum(low - self._values, self._values - high) / (high - low)
        return np.fmax(distances, 0)


def _parse_number(cell: str) -> float:
    """Return the approximate value of a number-like cell, whatever its decimal mark, or NaN."""
    if is_number_like(cell):
        with suppress(ValueError):
            return float(re.sub(r"[^-+.\deE]|\.(?=.*\.)", "", cell.replace(",", ".")))
    return np.nan


def _get_pattern(cell: str) -> str:
    """Reduce runs of letters to ``a`` and runs of digits to ``0``: ``S-12`` becomes ``a-0``."""
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "a", cell))


def _is_year(values: np.ndarray) -> np.ndarray:
    return (values >= _YEAR_RANGE[0]) & (values <= _YEAR_RANGE[1]) & (values == np.floor(values))


def _is_monotonic(values: np.ndarray) -> bool:
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())


def _has_constant_step(values: np.ndarray) -> bool:
    return len(values) > 1 and _is_monotonic(values) and len(set(np.diff(values))) == 1
