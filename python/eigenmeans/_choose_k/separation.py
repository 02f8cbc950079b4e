"""Measures whether the density of rows falls between neighboring cluster centers.

A unimodal density has no minimum between two points, whatever its skew or tails. For each pair of neighboring
centers, the rows are projected on the line through them, and a kernel estimate of the density at the centers
is compared with that at the midpoint.
"""

from typing import NamedTuple

import numpy as np

# In distances between the two centers. It is about half a standard deviation for clusters 4 apart, which is
# the least separation that leaves a clear minimum.
_BANDWIDTH = 0.13
# Two centers are neighbors unless a third has squared distances to both that are smaller by this factor. The
# line between two tails of one cluster passes through empty space, although both touch the center between.
_NEIGHBOR_SLACK = 1.3
# For each center. They bound the work per row at 32 x 64 operations.
_MAX_NEIGHBORS, _MAX_NEARBY_CENTERS = 32, 64


class Separation(NamedTuple):
    """z-scores of the density at the centers minus the density between them."""

    pooled_z: float  # over all pairs of neighbors
    nearest_pair_z: np.ndarray  # of each cluster and its nearest one


def measure_separation(points: np.ndarray, centers: np.ndarray, labels: np.ndarray) -> Separation:
    """Return the separation of two or more clusters. `points` and `centers` have a mean near 0."""
    k = len(centers)
    norms = np.square(centers).sum(axis=1)
    center_distances = np.maximum(norms[:, None] + norms - 2 * np.einsum("ij,kj", centers, centers), 0)
    np.fill_diagonal(center_distances, -1)
    by_distance = np.argsort(center_distances, axis=1, kind="stable")[:, 1 : _MAX_NEARBY_CENTERS + 1]
    np.fill_diagonal(center_distances, 0)
    is_neighbor = _find_neighbors(center_distances, by_distance[:, :_MAX_NEIGHBORS])

    sizes = np.bincount(labels, minlength=k)
    members = np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes)[:-1])
    peak_densities, projections = np.ones((k, k)), []
    for own, rows in enumerate(members):
        neighbors = np.flatnonzero(is_neighbor[own])
        nearby = np.concatenate([neighbors, by_distance[own][~is_neighbor[own, by_distance[own]]]])
        positions, is_inside = _project_rows(points[rows], centers, center_distances, own, neighbors, nearby)
        # size / standard deviation, with one more row at 0.3 (a uniform cluster's) for tiny clusters
        variances = (np.square(positions - 0.5).sum(axis=0) + 0.1) / (len(rows) + 1)
        peak_densities[own, neighbors] = (len(rows) + 1) / np.sqrt(variances)
        projections.append((neighbors, positions, is_inside))

    # The two peaks are averaged with weights 1 / density^2, which gives at most their harmonic mean. A
    # monotone density, even Cauchy's, is at least that at the midpoint.
    peak_weights = np.square(peak_densities.T) / (np.square(peak_densities) + np.square(peak_densities.T))
    # 1 / sqrt(row count at the reference peak) gives each pair about the same variance.
    pair_weights = 1 / np.sqrt(peak_weights * sizes[:, None] + peak_weights.T * sizes + 1)
    pair_sums, pair_squares, row_squares = np.zeros((k, k)), np.zeros((k, k)), 0.0
    for own, (neighbors, positions, is_inside) in enumerate(projections):
        terms = peak_weights[own, neighbors] * _apply_kernel(positions - 0.5) - _apply_kernel(positions)
        terms *= is_inside * pair_weights[own, neighbors]
        pair_sums[own, neighbors], pair_squares[own, neighbors] = terms.sum(0), np.square(terms).sum(0)
        row_squares += np.square(terms.sum(axis=1)).sum()

    # z = sum / sqrt(sum of squares), over independent rows
    nearest_pairs = np.arange(k), by_distance[:, 0]
    deviations = np.sqrt((pair_squares + pair_squares.T)[nearest_pairs])
    return Separation(
        float(pair_sums.sum() / (np.sqrt(row_squares) or 1)),
        (pair_sums + pair_sums.T)[nearest_pairs] / np.where(deviations > 0, deviations, 1),
    )


def _apply_kernel(offsets: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * np.square(offsets / _BANDWIDTH))


def _find_neighbors(center_distances: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return the symmetric adjacency matrix of a relaxed relative neighborhood graph (Toussaint 1980).

    `center_distances` are squared, and each row of `candidates` lists one center's nearest, in order.
    """
    owners = np.arange(len(candidates))[:, None]
    direct = center_distances[owners, candidates]
    # min over c of max(d(a, c), d(c, b)). With c = b, that is d(a, b) itself.
    detours = np.maximum(direct[:, None], center_distances[candidates[:, :, None], candidates[:, None]])
    is_neighbor = np.zeros(center_distances.shape, bool)
    is_neighbor[owners, candidates] = direct <= _NEIGHBOR_SLACK * detours.min(axis=2)
    is_neighbor &= is_neighbor.T
    is_neighbor[owners, candidates[:, :1]] = is_neighbor[candidates[:, :1], owners] = True
    return is_neighbor & (center_distances > 0)


def _project_rows(
    rows: np.ndarray,
    centers: np.ndarray,
    center_distances: np.ndarray,
    own: int,
    neighbors: np.ndarray,
    nearby: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Project the `rows` of cluster `own` on the line to each neighbor. `nearby` starts with `neighbors`.

    Returns two arrays of shape (rows, neighbors): the position, from 0 at the boundary to 0.5 at the own
    center, and whether the row lies in the prism over the boundary face. The prism has a constant cross
    section, whereas a whole Voronoi cell narrows towards its faces and would show a minimum in uniform data.
    """
    # margin_c = |x - c|^2 - |x - a|^2 for the row's own center a
    directions = centers[nearby] - centers[own]
    margins = center_distances[own, nearby] - 2 * np.einsum("ij,kj", rows - centers[own], directions)
    lengths = center_distances[own, neighbors]
    positions = margins[:, : len(neighbors)] / (2 * lengths)
    # Moving x by position * (b - a) to the boundary with b lowers margin_c by position * 2 (b - a).(c - a).
    rates = center_distances[own, nearby] + lengths[:, None] - center_distances[np.ix_(neighbors, nearby)]
    np.fill_diagonal(rates, 0)  # margin_b becomes 0 by construction, and must not fail on rounding.
    is_inside = np.ones(positions.shape, bool)
    for index in range(len(nearby)):
        is_inside &= positions * rates[:, index] <= margins[:, index, None]
    return positions, is_inside
