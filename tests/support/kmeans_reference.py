"""A float64 reference implementation of K-means, written for clarity."""

import numpy as np


def to_dense(X):
    return np.asarray(X.toarray() if hasattr(X, "toarray") else X, np.float64)


def normalize_rows(X):
    X = to_dense(X)
    X = X / np.abs(X).max(axis=1, keepdims=True)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def compute_squared_distances(X, centers):
    X = to_dense(X)
    return np.stack([np.square(X - center).sum(axis=1) for center in to_dense(centers)], axis=1)


def compute_inertia(X, centers, weights=None):
    return (compute_squared_distances(X, centers).min(axis=1) * (1 if weights is None else weights)).sum()


def compute_means(X, labels, weights=None):
    """Return the mean of each nonempty cluster, summed relative to its first row to avoid cancellation."""
    X, weights = to_dense(X), np.ones(len(labels)) if weights is None else weights
    clusters = [(X[labels == label], weights[labels == label]) for label in np.unique(labels)]
    return np.array([rows[0] + np.average(rows - rows[0], axis=0, weights=w) for rows, w in clusters])


def iterate_lloyd(X, start, weights=None):
    """Yield the centers and labels after each iteration, to a fixed point. No cluster may become empty."""
    centers, previous_centers = start, None
    labels = compute_squared_distances(X, start).argmin(axis=1)
    while not np.array_equal(centers, previous_centers):
        previous_centers, centers = centers, compute_means(X, labels, weights).astype(X.dtype)
        labels = compute_squared_distances(X, centers).argmin(axis=1)
        yield centers, labels


def compute_optimal_inertia(values, k, weights=None):
    """Return the minimum inertia of one column, by dynamic programming over the sorted values."""
    weights = np.ones(len(values)) if weights is None else weights
    order = [row for row in np.argsort(values) if weights[row] > 0]
    values, weights, n = to_dense(values)[order], weights[order], len(order)
    # cost[i, j] is that of values[i:j], by Welford's update, which does not cancel.
    cost = np.full((n + 1, n + 1), np.inf)
    np.fill_diagonal(cost, 0)
    weight, offset = np.zeros(n), np.zeros(n)
    for j in range(n):
        segments = slice(j + 1)
        deviation, fraction = (
            values[j] - values[segments] - offset[segments],
            weights[j] / (weight[segments] + weights[j]),
        )
        cost[segments, j + 1] = cost[segments, j] + weight[segments] * fraction * deviation**2
        offset[segments] += fraction * deviation
        weight[segments] += weights[j]
    best = cost[0]
    for _ in range(k - 1):
        best = (best[:, None] + cost).min(axis=0)
    return best[n]


def assert_nearest(X, centers, labels, cosine=False):
    """Assert that each label is the nearest center up to float64 rounding, and the first in an exact tie."""
    X, centers = (normalize_rows(X), normalize_rows(centers)) if cosine else (to_dense(X), to_dense(centers))
    # A power of two is exact, and keeps the squares of tiny values from underflowing.
    exponent = -np.frexp(max(np.abs(X).max(), np.abs(centers).max()))[1]
    squared = compute_squared_distances(np.ldexp(X, exponent), np.ldexp(centers, exponent))
    assert labels.shape == (len(X),)
    assert labels.min() >= 0
    best = squared.argmin(axis=1)
    for row in np.flatnonzero(labels != best):
        chosen, min_squared = squared[row, [labels[row], best[row]]]
        rounding = 2.0**-52 * (X.shape[1] * min_squared + (8 * np.sqrt(chosen) if cosine else 0))
        assert chosen <= min_squared + rounding, f"row {row} has label {labels[row]}, not {best[row]}"
        pair = centers[[labels[row], best[row]]]
        sixteenths = 16 * (X[row] - pair)
        is_exact = (sixteenths == sixteenths.round()).all() and np.abs(sixteenths).max() < 2**16
        is_tie = (is_exact or np.array_equal(*pair)) and not cosine
        assert not is_tie, f"row {row} is tied, and has label {labels[row]}, not {best[row]}"
