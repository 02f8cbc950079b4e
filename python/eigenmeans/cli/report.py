"""Formats results as human-readable text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .input.column_names import format_names
from .input.features import Features

_MAX_PRINTED_COLUMNS = 12
_MAX_PRINTED_COMPONENTS = 20

SCALING_DESCRIPTIONS = {
    "std": "Columns are standardized: each is divided by its standard deviation (--scale std).",
    "range": "Each column is divided by its range (--scale range).",
    "none": "Columns are not scaled (--scale none).",
}


def describe_input(features: Features) -> tuple[str, dict[str, Any]]:
    """Return the used and excluded rows and columns, as text and as JSON fields."""
    row_count = len(features.X)
    dropped_count = len(features.is_complete) - row_count
    excluded_reasons = ", ".join(f"{name} ({reason})" for name, reason in features.excluded_reasons.items())
    dropped = f" ({dropped_count:,} more left out for missing values)" if dropped_count else ""
    paragraph = (
        f"Rows: {row_count:,}{dropped}\n"
        f"Columns used: {format_names(features.names)}\n"
        f"Columns left out: {excluded_reasons or 'none'}"
    )
    json_fields = {
        "rows": row_count,
        "dropped_rows": dropped_count,
        "columns": features.names,
        "left_out": features.excluded_reasons,
    }
    return paragraph, json_fields


def describe_clusters(names: Sequence[str], sizes: np.ndarray, centers: np.ndarray, distortion: float) -> str:
    """Tabulate each cluster's size and center."""
    rows = [
        [
            str(index),
            f"{size:,}",
            f"{size / sizes.sum():.1%}",
            *(f"{x:.6g}" for x in center[:_MAX_PRINTED_COLUMNS]),
        ]
        for index, (size, center) in enumerate(zip(sizes, centers, strict=True))
    ]
    lines = [
        f"K = {len(sizes)}. Centers are in the original units.",
        *_align_columns([["cluster", "size", "share", *names[:_MAX_PRINTED_COLUMNS]], *rows]),
    ]
    if len(names) > _MAX_PRINTED_COLUMNS:
        lines.append(f"... and {len(names) - _MAX_PRINTED_COLUMNS:,} more columns; --json has them all.")
    lines.append(f"Distortion (mean squared distance to the center, after any scaling): {distortion:.6g}")
    return "\n".join(lines)


def describe_components(names: Sequence[str], variance_ratios: np.ndarray, components: np.ndarray) -> str:
    """Tabulate each component's explained variance ratio and its three largest weights."""
    cumulative_ratios = np.cumsum(variance_ratios)
    rows = [["component", "variance", "cumulative"]]
    largest_weights = ["largest weights"]
    for index, axis in enumerate(components[:_MAX_PRINTED_COMPONENTS]):
        rows.append([f"pc{index + 1}", f"{variance_ratios[index]:.2%}", f"{cumulative_ratios[index]:.2%}"])
        largest_weights.append(", ".join(f"{names[j]} {axis[j]:+.2f}" for j in np.argsort(-abs(axis))[:3]))
    lines = [
        f"{len(variance_ratios):,} of {len(names):,} components keep "
        f"{cumulative_ratios[-1]:.2%} of the variance in training.",
        *(f"{line}  {weights}" for line, weights in zip(_align_columns(rows), largest_weights, strict=True)),
    ]
    if len(variance_ratios) > _MAX_PRINTED_COMPONENTS:
        lines.append(f"... and {len(variance_ratios) - _MAX_PRINTED_COMPONENTS:,} more; --json has them all.")
    return "\n".join(lines)


def _align_columns(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.rjust, row, widths, strict=True)) for row in rows]
