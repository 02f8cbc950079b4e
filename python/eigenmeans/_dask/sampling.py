"""Samples of the rows of all blocks that fit in one process: a coreset, and a sample by weight."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._data.matrix import Matrix
from .._data.operations import stack_rows, take_rows
from .._data.sampling import draw_stratified_positions, find_weighted_indices
from .._kmeans.dataset import create_dataset, reject_non_finite
from .._kmeans.scaling import ColumnScaling
from .blocks import Block, Blocks

# The coreset aims at max(_MIN_ROWS, _ROWS_PER_CLUSTER * k) rows, but at no more than _MAX_ENTRIES values.
_MIN_ROWS, _ROWS_PER_CLUSTER = 30_000, 300
_MAX_ENTRIES = 2**25  # 256 MiB in float64
_MIN_ROWS_PER_CLUSTER = 8  # in the coreset of a single block
_ENTRIES_PER_BATCH = 2**17  # 1 MiB of float64 differences


class Coreset(NamedTuple):
    """Weighted rows on which any centers have about the same inertia as on the source rows."""

    matrix: Matrix
    weights: np.ndarray
    first_row: int
    source_row_count: int


class _CoresetConfig(NamedTuple):
    k: int
    sampling_rate: float  # the expected fraction of the rows that is kept
    spherical: bool
    seed: int
    scaling: ColumnScaling | None  # for distances only: the coreset stays in original units


def draw_coreset(
    blocks: Blocks, k: int, spherical: bool, seed: int, scaling: ColumnScaling | None = None
) -> tuple[Matrix, np.ndarray]:
    """Return at least `k` weighted rows that represent all rows, in one pass.

    A union of coresets is a coreset, so each block draws its own, and each merge subsamples the union.
    """
    row_count, column_count = blocks.shape
    sample_size = min(max(_MIN_ROWS, _ROWS_PER_CLUSTER * k), _MAX_ENTRIES // column_count)
    config = _CoresetConfig(k, sample_size / row_count, spherical, seed, scaling)
    matrix, weights, *_ = blocks.reduce(partial(_sample_block, config), partial(_merge_coresets, config))
    if len(weights) < k:  # Fewer than k rows have positive weight.
        matrix = take_rows(matrix, np.arange(k) % len(weights))
        weights = np.pad(weights, (0, k - len(weights)))
    return matrix, weights


def _sample_block(config: _CoresetConfig, block: Block) -> Coreset:
    row_count = block.matrix.shape[0]
    # Check for NaN and infinity before sampling, so that the error reports the index of the row in X.
    reject_non_finite(create_dataset(block.matrix, None, config.spherical, 1))
    weights = np.ones(row_count) if block.weights is None else block.weights
    return _subsample(config, Coreset(block.matrix, weights, block.first_row, row_count))


def _merge_coresets(config: _CoresetConfig, parts: list[Coreset]) -> Coreset:
    matrices, weights, first_rows, source_row_count = zip(*parts, strict=True)
    return _subsample(
        config, Coreset(stack_rows(matrices), np.concatenate(weights), first_rows[0], sum(source_row_count))
    )


def _subsample(config: _CoresetConfig, rows: Coreset) -> Coreset:
    sample_size = max(config.sampling_rate * rows.source_row_count, _MIN_ROWS_PER_CLUSTER * config.k)
    indices = np.flatnonzero(rows.weights)
    if len(indices) <= 2 * sample_size:
        return rows._replace(matrix=take_rows(rows.matrix, indices), weights=rows.weights[indices])

    rng = np.random.default_rng([config.seed, rows.first_row, rows.source_row_count])
    center_indices, labels, squared_distances = _run_kmeans_plusplus(config, rows, int(rng.integers(2**63)))
    weights = rows.weights / rows.weights.sum()
    cluster_weights = np.bincount(labels, weights)
    # A row's probability is the mean of its fractions of the weight, the inertia and its cluster's weight
    # (after Bachem, Lucic and Krause 2017), so that outliers and small clusters are represented.
    sensitivities = (
        weights,
        weights * squared_distances,
        weights / np.where(cluster_weights > 0, cluster_weights, 1)[labels],
    )
    total = np.sum([term / (term.sum() or 1) for term in sensitivities], axis=0)
    probabilities = np.minimum(1, sample_size / 3 * total)
    probabilities[center_indices[weights[center_indices] > 0]] = 1
    indices = np.flatnonzero(rng.random(len(probabilities)) < probabilities)
    # Rescale the weights so that each k-means++ cluster keeps its exact total.
    labels, weights = labels[indices], weights[indices] / probabilities[indices]
    weights *= cluster_weights[labels] / np.bincount(labels, weights)[labels] * rows.weights.sum()
    return rows._replace(matrix=take_rows(rows.matrix, indices), weights=weights)


def _run_kmeans_plusplus(
    config: _CoresetConfig, rows: Coreset, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row indices of k-means++ centers, and each row's label and squared distance."""
    row_count, column_count = rows.matrix.shape
    dataset = create_dataset(rows.matrix, rows.weights, config.spherical, 1, scaling=config.scaling)
    center_indices = dataset.run_kmeans_plusplus(config.k, trial_count=1, rng_seed=seed)
    centers = dataset.read_rows(center_indices)
    labels, squared_distances = dataset.find_nearest(centers), np.empty(row_count)
    batch_size = max(1, _ENTRIES_PER_BATCH // column_count)
    for first in range(0, row_count, batch_size):
        indices = np.arange(first, min(first + batch_size, row_count))
        differences = dataset.read_rows(indices) - centers[labels[indices]]
        squared_distances[indices] = np.einsum("ij,ij->i", differences, differences)
    return center_indices, labels, squared_distances


def compute_effective_sample_size(blocks: Blocks) -> float:
    """Return the effective sample size: sum(w) for integer weights, and else sum(w)^2 / sum(w^2)."""
    if all(summary.are_integers for summary in blocks.weight_summaries):
        return blocks.total_weight
    return 1 / sum((summary.norm / blocks.total_weight) ** 2 for summary in blocks.weight_summaries)


def sample_rows(blocks: Blocks, seed: int, max_row_count: int) -> Matrix:
    """Return up to `max_row_count` rows, by stratified sampling over the cumulative weight."""
    sample_size = min(max_row_count, round(compute_effective_sample_size(blocks)))
    draws = draw_stratified_positions(blocks.total_weight, sample_size, seed)
    cumulative_weights = np.cumsum([summary.total for summary in blocks.weight_summaries])
    block_indices = find_weighted_indices(draws, cumulative_weights)
    weight_offsets = np.concatenate([[0], cumulative_weights[:-1]])
    draws_by_block = np.split(
        draws - weight_offsets[block_indices],
        np.searchsorted(block_indices, range(1, len(cumulative_weights))),
    )
    return blocks.reduce(_select_rows, stack_rows, draws_by_block)


def _select_rows(block: Block, draws: np.ndarray) -> Matrix:
    cumulative_weights = (
        np.arange(1.0, block.matrix.shape[0] + 1) if block.weights is None else np.cumsum(block.weights)
    )
    return take_rows(block.matrix, find_weighted_indices(draws, cumulative_weights))
