"""Labels, inertia and distances against given centers.

With `scale`, each column is divided by it. `matrix` and `centers` are always in original units.
"""

import numpy as np

from .._data.matrix import Matrix
from .._runtime.native import core
from .scaled_prediction import ScaledPredictor


def find_labels(
    matrix: Matrix, centers: np.ndarray, spherical: bool, thread_count: int, scale: np.ndarray | None = None
) -> np.ndarray:
    """Return the index of each row's nearest center."""
    if scale is not None:
        return ScaledPredictor(matrix, centers, scale, spherical, thread_count).find_labels()
    return core.find_nearest(matrix, centers, spherical, thread_count)


def compute_labels_and_inertia(
    matrix: Matrix,
    weights: np.ndarray | None,
    centers: np.ndarray,
    spherical: bool,
    thread_count: int,
    scale: np.ndarray | None = None,
) -> tuple[np.ndarray, float]:
    """Return the labels, and the weighted sum of the squared distances from the rows to their centers."""
    if scale is not None:
        predictor = ScaledPredictor(matrix, centers, scale, spherical, thread_count)
        scaled_labels = predictor.find_labels()
        return scaled_labels, predictor.compute_inertia(scaled_labels, weights)
    return core.assign_and_compute_inertia(matrix, weights, centers, spherical, thread_count)


def compute_distances(
    matrix: Matrix,
    centers: np.ndarray,
    spherical: bool,
    thread_count: int,
    out: np.ndarray,
    scale: np.ndarray | None = None,
) -> None:
    """Write the distance from each row to each center."""
    if scale is not None:
        ScaledPredictor(matrix, centers, scale, spherical, thread_count).compute_distances(out)
    else:
        core.compute_distances(matrix, centers, spherical, thread_count, out)
