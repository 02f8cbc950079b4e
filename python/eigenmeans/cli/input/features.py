"""Converts a table to the feature matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .column_names import find_columns, format_names, generate_column_names
from .column_types import find_non_features, find_possible_identifiers, find_possible_serial_dates
from .table import Table
from .validation import find_complete_rows, reject_totals_row


@dataclass(frozen=True)
class Features:
    """The matrix `X` of the table's `columns`. `is_complete` masks the table's rows that are in `X`."""

    X: np.ndarray
    columns: list[int]
    names: list[str]
    excluded_reasons: dict[str, str]
    is_complete: np.ndarray


def read_features(
    table: Table, requested: Sequence[str] = (), excluded: Sequence[str] = (), drop_missing: bool = False
) -> Features:
    """Read the `requested` columns (by default, the detected features) except for those in `excluded`."""
    excluded_columns = set(find_columns(excluded, table.names))
    columns = [j for j in find_columns(requested or table.names, table.names) if j not in excluded_columns]
    if not columns:
        raise ValueError("--exclude removes every column.")
    X = table.read_values(columns)
    if not len(X):
        raise ValueError("it has no rows of data.")
    with np.errstate(all="ignore"):
        missing = table.find_missing([columns[i] for i in np.flatnonzero(~np.isfinite(X.sum(axis=0)))])

    reasons = dict.fromkeys(set(range(len(table.names))) - set(columns), "not chosen")
    is_automatic_selection = not requested and not table.is_array
    if is_automatic_selection:
        reasons |= find_non_features(table, dict(zip(columns, X.T, strict=True)), missing)
        X = X.T[[j not in reasons for j in columns]].T
        columns = [j for j in columns if j not in reasons]
    excluded_reasons = {table.names[j]: reasons[j] for j in sorted(reasons)}
    if not columns:
        reason_list = ", ".join(f"{name} ({reason})" for name, reason in excluded_reasons.items())
        raise ValueError(f"no feature column was found: {reason_list}. Check --separator, or pass --columns.")

    if not table.is_array:
        reject_totals_row(table, X)
    is_complete = find_complete_rows(table, columns, X, missing, drop_missing)
    X, names = X if is_complete.all() else X[is_complete], [table.names[j] for j in columns]
    if is_automatic_selection:
        possible_dates = find_possible_serial_dates(X)
        possible_ids = sorted({*find_possible_identifiers(names, X)} - {*possible_dates})
        for description, indexes in (("a spreadsheet's dates", possible_dates), ("IDs", possible_ids)):
            if indexes:
                table.notes.append(
                    f"The numbers in {format_names([names[i] for i in indexes])} could be {description}. "
                    "If so, use --exclude."
                )
    return Features(X, columns, names, excluded_reasons, is_complete)


def read_model_features(table: Table, model_columns: Sequence[str], drop_missing: bool) -> Features:
    """Read the columns that a model was fitted on: by name if both sides have names, else by position."""
    matches_by_position = (
        list(model_columns) == generate_column_names(len(model_columns)) or table.has_no_names
    )
    # A model fitted on a subset of a headerless file (column2, column3) selects that subset by name.
    if not matches_by_position or (
        table.has_no_names and len(table.names) > len(model_columns) and {*model_columns} <= {*table.names}
    ):
        columns = find_columns(model_columns, table.names)
        if len(columns) < len(model_columns):  # The model has `t` and `T`, and the file only one of them.
            absent = [name for name in model_columns if name not in table.names]
            raise ValueError(
                f"the model needs a separate column for each of {format_names(model_columns)}, but there is "
                f"no exact match for {format_names(absent)}. "
                f"The columns are: {format_names(table.names)}."
            )
        return read_features(table, model_columns, drop_missing=drop_missing)
    all_columns = table.names if len(table.names) == len(model_columns) else ()
    features = read_features(table, all_columns, drop_missing=drop_missing)
    if len(features.names) != len(model_columns):
        raise ValueError(
            f"the model needs {len(model_columns)} columns ({format_names(model_columns)}), "
            f"but the file has {len(features.names)} ({format_names(features.names)})."
        )
    table.notes.append("Columns are matched to the model's by their order.")
    return features
