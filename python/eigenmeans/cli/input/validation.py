"""Validates the feature matrix. Each error names the row or cell, and the remedy."""

import re
import unicodedata

import numpy as np

from .cell_patterns import is_number_like
from .column_types import MIN_ROWS_FOR_PATTERN
from .table import ColumnArrays, Table


def reject_totals_row(table: Table, X: np.ndarray) -> None:
    """Raise ValueError if the last row is the sum of the others. Such an outlier would dominate a fit."""
    if len(X) < MIN_ROWS_FOR_PATTERN:
        return
    data_rows, last_row = X[:-1], X[-1]
    is_extreme = (last_row > np.fmax.reduce(data_rows)) | (last_row < np.fmin.reduce(data_rows))
    with np.errstate(all="ignore"):
        sum_count = np.count_nonzero(
            abs(np.nansum(data_rows[:, is_extreme], axis=0) / last_row[is_extreme] - 1) < 1e-3
        )
    if sum_count and 2 * sum_count >= np.count_nonzero(~np.isnan(last_row)):
        row = len(data_rows)
        raise ValueError(
            f"{table.describe_location(row)} contains the totals of the rows above: "
            f"{table.describe_skip_option(row)}."
        )


def find_complete_rows(
    table: Table, columns: list[int], X: np.ndarray, missing: ColumnArrays, drop_missing: bool
) -> np.ndarray:
    """Return a mask of the rows without missing values.

    Raise ValueError for a cell that is neither a finite number nor missing, and for a missing value unless
    `drop_missing` is true or its entire row is empty.
    """
    is_complete = np.ones(len(X), dtype=bool)
    for column, values in zip(columns, X.T, strict=True):
        if column in missing:
            is_invalid = ~np.isfinite(values) & ~missing[column]
            if is_invalid.any():
                raise ValueError(_describe_invalid_cell(table, int(is_invalid.argmax()), column))
            is_complete &= ~missing[column]

    if not is_complete.any():
        raise ValueError(
            "every row has a missing value. Fill them in, or fit without the sparse columns: --exclude."
        )
    if is_complete.all() or drop_missing:
        return is_complete
    # A row with only empty cells has no data to lose, so it is skipped without --drop-missing.
    incomplete = ~is_complete & ~table.find_empty_rows()
    if incomplete.any():
        row = int(incomplete.argmax())
        is_missing = np.isnan(X[row])
        problem = f"{_describe_cell(table, row, columns[is_missing.argmax()])} is a missing value."
        if is_missing.all() and len(is_missing) > 1:
            first_cell = table.read_cell(row, 0) or table.read_cell(row, columns[0])
            problem = (
                f"{table.describe_location(row)}, which starts with {first_cell[:60]!r}, has only missing "
                f"values. If it has units or a comment, {table.describe_skip_option(row)}."
            )
        raise ValueError(
            f"{problem} Pass --drop-missing to leave out the {np.count_nonzero(~is_complete):,} of "
            f"{len(X):,} rows that have a missing value."
        )
    return is_complete


def _describe_cell(table: Table, row: int, column: int) -> str:
    cell = table.read_cell(row, column)
    return f"{table.describe_location(row)}, column {table.names[column]!r}: {cell[:60]!r}"


def _describe_invalid_cell(table: Table, row: int, column: int) -> str:
    cell = table.read_cell(row, column)
    if re.fullmatch(r"[-+]?[0-9]+([.,'\u2019\s][0-9]+)+", cell.strip()):
        return (
            f"{_describe_cell(table, row, column)} has a mark that may stand for decimals or thousands. "
            "Name the file's decimal mark with --decimal point or --decimal comma, correct the cell, "
            "or fit with --exclude for the column."
        )
    # A typographic minus or a full-width digit is hard to tell from the ASCII character.
    non_ascii = next((c for c in cell if not c.isascii()), None) if is_number_like(cell) else None
    cause = (
        f": it has the character U+{ord(non_ascii):04X} {unicodedata.name(non_ascii, '').lower()}"
        if non_ascii
        else ""
    )
    return (
        f"{_describe_cell(table, row, column)} is not a plain, finite number{cause}. Correct the "
        f"cell, fit with --exclude for the column, or {table.describe_skip_option(row)}."
    )
