"""The Gram solver for wide data. For F = U S V', the small matrix F F' gives U and S, and V' = U' F / S."""

from typing import Protocol

import numpy as np

from ..._runtime.native import core
from ..._runtime.resources import require_memory
from ..accuracy import Decomposition, DecompositionSpec
from ..error_bounds import FLOAT64_ERROR, bound_eigensolver_error, get_min_residual_fraction
from .covariance import compute_eigenpairs
from .linalg import multiply_matrices


class GramOperator(Protocol):
    """The operations on F that the Gram solver needs. `CenteredOperator` describes each."""

    n_rows: int

    @property
    def error(self) -> float: ...
    def compute_gram(self) -> tuple[np.ndarray, np.ndarray]: ...
    def combine_rows(self, vectors: np.ndarray) -> np.ndarray: ...


class StoredFactor:
    """The factor of a `Moments`, which is already centered, as a `GramOperator`."""

    error = FLOAT64_ERROR

    def __init__(self, factor: np.ndarray, spec: DecompositionSpec) -> None:
        self._rows = factor if spec.scale is None else factor / spec.scale
        self.n_rows, self._thread_count = len(factor), spec.thread_count

    def compute_gram(self) -> tuple[np.ndarray, np.ndarray]:
        gram = core.compute_gram_matrix(self._rows, thread_count=self._thread_count)
        return gram, self.error * gram.diagonal()

    def combine_rows(self, vectors: np.ndarray) -> np.ndarray:
        return multiply_matrices(vectors, self._rows, self._thread_count)


def estimate_gram_bytes(n_rows: int) -> int:
    return 24 * n_rows**2


def decompose_by_gram(centered: GramOperator, spec: DecompositionSpec) -> Decomposition | None:
    """Return the components, or None if the Gram matrix does not resolve them."""
    n_rows, rank = centered.n_rows, spec.moments.row_count - 1  # Centering removes one dimension.
    if rank < 1:
        return None
    description = f"the {n_rows} x {n_rows} Gram matrix of this data"
    require_memory(estimate_gram_bytes(n_rows), description, "Reduce n_components.")
    gram, row_errors = centered.compute_gram()
    values, left = compute_eigenpairs(gram, spec, min(spec.max_component_count, rank))
    errors = np.einsum("ki,ki,i->k", left, left, row_errors) + bound_eigensolver_error(n_rows, values.item(0))
    if (errors > spec.tolerance * values).any() or (
        axes := compute_axes_from_left_vectors(centered, spec, values, left)
    ) is None:
        return None
    decomposition = spec.check_accuracy(
        values, axes, "gram", 0, 0.0, get_min_residual_fraction(centered.error)
    )
    if decomposition is None or len(values) < rank:
        return decomposition
    beyond_rank = np.zeros(spec.max_component_count - rank if spec.variance_fraction is None else 0)
    return decomposition._replace(
        values=np.concatenate([decomposition.values, beyond_rank]), residual_squares=0
    )


def compute_axes_from_left_vectors(
    centered: GramOperator, spec: DecompositionSpec, values: np.ndarray, left: np.ndarray
) -> np.ndarray | None:
    """Return the axes for eigenpairs of F F', or None if their norms contradict `values`."""
    if values[-1] == 0:
        return None
    spec.require_axes_memory(len(values))
    axes = centered.combine_rows(left)
    # |u' F|^2 recomputes the eigenvalue without the errors that duplicate columns accumulate in F F'.
    lengths = np.einsum("kj,kj->k", axes, axes)
    if (np.abs(lengths - values) > spec.tolerance / 2 * values).any():
        return None
    axes /= np.sqrt(lengths)[:, None]
    return axes
