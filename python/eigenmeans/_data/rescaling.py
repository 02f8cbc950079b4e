"""Rescaling of very small values and weights by a power of two, which is exact, against underflow."""

import numpy as np

from .matrix import Csr, Matrix

# Values are rescaled if their largest magnitude is below this limit, because their squares may underflow.
MIN_SAFE_MAGNITUDE = 1e-100
# The corresponding limit for weights, which multiply those squares.
_MIN_SAFE_WEIGHT = 1e-30


def multiply_values(matrix: Matrix, factor: float) -> Matrix:
    """Return a copy of `matrix` that is multiplied by `factor`."""
    return matrix._replace(data=matrix.data * factor) if isinstance(matrix, Csr) else matrix * factor


def compute_underflow_scale(*arrays: np.ndarray, threshold: float = MIN_SAFE_MAGNITUDE) -> float:
    """Return the power of two that scales the largest magnitude near 1 if below `threshold`, or else 1."""
    max_magnitude = max(max(float(array.max(initial=0)), -float(array.min(initial=0))) for array in arrays)
    return 2.0 ** min(1000, -int(np.frexp(max_magnitude)[1])) if 0 < max_magnitude < threshold else 1.0


def rescale_weights(weights: np.ndarray | None) -> tuple[np.ndarray | None, float]:
    """Return the weights times a factor that keeps their products from underflowing, and that factor."""
    if weights is None or (len(weights) and weights[0] >= _MIN_SAFE_WEIGHT):
        return weights, 1.0
    factor = compute_underflow_scale(weights, threshold=_MIN_SAFE_WEIGHT)
    return weights if factor == 1 else weights * factor, factor
