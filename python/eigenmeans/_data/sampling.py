"""Stratified sampling of items in proportion to their weights."""

import numpy as np


def draw_stratified_positions(total: float, count: int, seed: int) -> np.ndarray:
    """Return one uniform random position in each of `count` equal intervals of [0, `total`)."""
    return (np.arange(count) + np.random.default_rng(seed).random(count)) * (total / count)


def find_weighted_indices(positions: np.ndarray, cumulative_weights: np.ndarray) -> np.ndarray:
    """Return, for each of `positions`, the index of the first item whose cumulative weight reaches it."""
    clipped_positions: np.ndarray = np.minimum(positions, cumulative_weights[-1])
    return np.searchsorted(cumulative_weights, clipped_positions)
