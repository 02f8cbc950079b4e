"""Validation and per-block sums of `sample_weight`."""

from typing import NamedTuple, cast

import numpy as np

from .._data.matrix import as_weights
from .._data.operations import are_integers
from .input import report_global_row_index


class WeightSummary(NamedTuple):
    """Statistics of the weights of one block."""

    total: float  # sum(w)
    norm: float  # sqrt(sum(w^2))
    positive_count: int  # the number of rows with w > 0
    are_integers: bool
    minimum: float
    maximum: float


def validate_weights(first_row: int, weights: np.ndarray) -> np.ndarray:
    """Return the contiguous weights of the block that starts at `first_row`. All of them may be zero."""
    with report_global_row_index(first_row):
        return cast(np.ndarray, as_weights(weights, len(weights), allow_all_zero=True))


def summarize_weights(first_row: int, chunk: np.ndarray) -> WeightSummary:
    weights = validate_weights(first_row, chunk)
    maximum = weights.max()
    # Dividing by the maximum keeps the squares from overflowing or underflowing.
    relative_weights: np.ndarray = weights / (maximum or 1)
    relative_squares: np.ndarray = np.square(relative_weights)
    norm = maximum * np.sqrt(relative_squares.sum())
    positive_count = int(np.count_nonzero(weights))
    return WeightSummary(weights.sum(), norm, positive_count, are_integers(weights), weights.min(), maximum)


def inspect_weights(chunk: np.ndarray) -> tuple[int, WeightSummary | None]:
    """Return the length and the summary of a chunk whose first row index is not known yet.

    The summary is None for an empty or invalid chunk, since an error message needs that index.
    """
    try:
        return len(chunk), summarize_weights(0, chunk)
    except ValueError:
        return len(chunk), None
