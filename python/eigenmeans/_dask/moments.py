"""Passes that skip the blocks without weight, and the moments and column scales that they compute."""

import functools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._data.rescaling import compute_underflow_scale
from .._kmeans.scaling import ColumnScaling, create_scaling, fit_scale
from .._pca.moments import COLUMNS, Moments, check_finite_values, compute_moments, merge_moments
from .blocks import Block, Blocks


def reduce_weighted_blocks(
    blocks: Blocks,
    summarize_block: Callable[..., Any],
    merge_pair: Callable[[Any, Any], Any],
    summary_size: int,
    factor: float,
) -> Any:
    """As `Blocks.reduce`, with ``summarize_block(matrix, weights)`` on each block of positive weight."""
    summarize = partial(_apply_if_weight_positive, summarize_block)
    return blocks.reduce(
        summarize, partial(_merge_summaries, merge_pair), summary_size=summary_size, factor=factor
    )


def fit_block_scaling(blocks: Blocks, kind: str | np.ndarray, spherical: bool) -> ColumnScaling:
    """As `fit_scaling`, for the rows of all blocks."""

    def compute_column_moments(factor: float) -> Moments:
        summarize_block = partial(compute_moments, detail=COLUMNS, thread_count=1)
        return reduce_weighted_blocks(
            blocks, summarize_block, partial(merge_moments, thread_count=1), blocks.shape[1], factor
        )

    scale, extremes = fit_scale(
        compute_column_moments, lambda: compute_underflow_scale(blocks.compute_extremes()), kind
    )
    # The shift suits sparse blocks too: it is 0 in any column where a row of positive weight has a zero.
    return create_scaling(extremes, scale, extremes, spherical)


def _apply_if_weight_positive(summarize_block: Callable[..., Any], block: Block) -> Any:
    """Return the result of `summarize_block`, or None for a block whose weights are all zero."""
    if block.weights is not None and not block.weights.any():
        check_finite_values(block.matrix, 1)
        return None
    return summarize_block(block.matrix, block.weights)


def _merge_summaries(merge_pair: Callable[[Any, Any], Any], parts: list[Any]) -> Any:
    summaries = [part for part in parts if part is not None]
    return functools.reduce(merge_pair, summaries) if summaries else None
