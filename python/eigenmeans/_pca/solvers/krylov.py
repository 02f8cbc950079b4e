"""The "krylov" solver: a few components, from products with F and its transpose only."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ..accuracy import Decomposition, DecompositionSpec
from ..error_bounds import FLOAT32_ERROR, FLOAT64_ERROR, bound_eigensolver_error, get_min_residual_fraction
from .lanczos import Operator, OperatorCost, compute_leading_eigenpairs


class KrylovOperator(NamedTuple):
    """The operator is F'F, whose eigenvectors are the axes, or F F', whose eigenpairs need `to_axes`."""

    operator: Operator
    is_float32: bool = False  # whether its products are in float32
    to_axes: Callable[[np.ndarray, np.ndarray], np.ndarray | None] = lambda values, vectors: vectors


def decompose_by_krylov(
    operators: Iterable[KrylovOperator],
    operator_cost: OperatorCost,
    spec: DecompositionSpec,
    cost_limit: float,
) -> Decomposition | None:
    """Return the decomposition, or None if it exceeds `cost_limit` or no operator is accurate enough."""
    for operator, is_float32, to_axes in operators:
        if (pairs := compute_leading_eigenpairs(operator, operator_cost, spec, cost_limit)) is None:
            return None
        values, axes = pairs[0], to_axes(*pairs)
        if axes is None:
            continue
        error = FLOAT32_ERROR if is_float32 else FLOAT64_ERROR
        absolute = (
            2e-7 * values.item(0)
            if is_float32
            else bound_eigensolver_error(axes.shape[1], 4 * values.item(0))
        )
        if (
            decomposition := spec.check_accuracy(
                values, axes, "krylov", error, absolute, get_min_residual_fraction(error)
            )
        ) is not None:
            return decomposition
    return None
