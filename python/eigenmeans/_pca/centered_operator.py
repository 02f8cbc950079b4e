"""The centered matrix F = diag(sqrt(weights)) (X - mean) diag(1 / scale), as an implicit operator."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .._data.csr import as_csr
from .._data.matrix import Csr, Matrix
from .._data.operations import as_scipy, copy_row_major, iterate_block_slices, shift_columns
from .._runtime.native import core
from . import cost_model
from .accuracy import DecompositionSpec
from .error_bounds import FLOAT32_ERROR, FLOAT64_ERROR, bound_sparse_error


def create_centered_operator(
    matrix: Matrix, weights: np.ndarray | None, spec: DecompositionSpec, thread_count: int
) -> CenteredOperator:
    """Return F with float64 products."""
    if isinstance(matrix, Csr):
        return _SparseOperator(matrix, weights, spec, thread_count)
    return _DenseOperator(matrix, weights, spec, thread_count, is_float32=False)


def iterate_operators_by_precision(
    matrix: Matrix, weights: np.ndarray | None, spec: DecompositionSpec
) -> Iterator[CenteredOperator]:
    """Yield F with float32 products if the input's type and range allow, then with float64 products."""
    in_range = 1e-20 < spec.total < 1e30 and (
        spec.scale is None or 1e-30 < spec.scale.min() <= spec.scale.max() < 1e30
    )
    if spec.moments.is_float32 and in_range and isinstance(matrix, np.ndarray):
        yield _DenseOperator(matrix, weights, spec, spec.thread_count, is_float32=True)
    yield create_centered_operator(matrix, weights, spec, spec.thread_count)


class CenteredOperator:
    """The products with F that the solvers need.

    `shift` is subtracted from the entries before multiplication, and the residual mean is removed from the
    products. The mean and scale come from `spec`, which may cover more rows than this operator if only
    `apply_scatter` is used.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        weights: np.ndarray | None,
        spec: DecompositionSpec,
        thread_count: int,
        shift: np.ndarray,
    ) -> None:
        self.n_rows, self.weights, self.thread_count = shape[0], weights, thread_count
        self.is_float32 = False  # whether products are in float32
        self._shift = shift
        self._weight = float(self.n_rows if weights is None else weights.sum())
        self._sqrt_weights = None if weights is None else np.sqrt(weights)
        self._inverse_scale = None if spec.scale is None else 1 / spec.scale
        self._residual_mean = self._divide_by_scale((spec.moments.shift - shift) + spec.moments.offset)

    @property
    def error(self) -> float:
        """The relative error of a product."""
        return FLOAT32_ERROR if self.is_float32 else FLOAT64_ERROR

    def apply_scatter(self, block: np.ndarray) -> np.ndarray:
        """Return F'F block."""
        raise NotImplementedError

    def apply_gram(self, block: np.ndarray) -> np.ndarray:
        """Return F F' block."""
        return self._project_out_mean(self._apply_shifted_gram(self._project_out_mean(block.T).T).T).T

    def compute_gram(self) -> tuple[np.ndarray, np.ndarray]:
        """Return F F', and errors that bound the error of entry (i, j) by sqrt(errors[i] errors[j])."""
        raise NotImplementedError

    def combine_rows(self, vectors: np.ndarray) -> np.ndarray:
        """Return `vectors` F, in float64 and C order."""
        return self._combine_shifted_rows(self._project_out_mean(vectors))

    def get_columns(self, indices: np.ndarray) -> np.ndarray:
        """Return the columns of F at the given indices, as dense rows."""
        sqrt_weights = np.ones(self.n_rows) if self._sqrt_weights is None else self._sqrt_weights
        block = self._get_shifted_columns(indices) - np.multiply.outer(
            self._residual_mean[indices], sqrt_weights
        )
        # Over many columns, the rounding of their means would add up to a component.
        return self._project_out_mean(block)

    def _apply_shifted_gram(self, block: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _combine_shifted_rows(self, vectors: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _get_shifted_columns(self, indices: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _divide_by_scale(self, array: np.ndarray) -> np.ndarray:
        """Divide along the first axis by the columns' scale."""
        return array if self._inverse_scale is None else (array.T * self._inverse_scale).T

    @cached_property
    def _mean_direction(self) -> np.ndarray:
        """The unit vector e for which centering is a product with I - e e'."""
        e = np.ones(self.n_rows) if self._sqrt_weights is None else self._sqrt_weights
        return e / math.sqrt(np.einsum("i,i", e, e))

    def _project_out_mean(self, vectors: np.ndarray) -> np.ndarray:
        """Return `vectors` (I - e e')."""
        e = self._mean_direction
        return vectors - np.multiply.outer(np.einsum("ki,i->k", vectors, e), e)

    def _center_gram(self, gram: np.ndarray) -> None:
        """G <- (I - e e') G (I - e e'), which is G - e y' - y e' for y = G e - e (e' G e) / 2."""
        e = self._mean_direction
        y = np.einsum("ij,j->i", gram, e)
        y -= e * (np.einsum("i,i", e, y) / 2)
        for first in range(0, len(gram), 64):
            rows = slice(first, first + 64)
            gram[rows] -= np.multiply.outer(e[rows], y) + np.multiply.outer(y[rows], e)


class _DenseOperator(CenteredOperator):
    """F for dense input. The core shifts and scales on read, so the residual mean is only rounding."""

    def __init__(
        self,
        matrix: np.ndarray,
        weights: np.ndarray | None,
        spec: DecompositionSpec,
        thread_count: int,
        is_float32: bool,
    ) -> None:
        shift = spec.moments.mean.astype(np.float32 if is_float32 else np.float64).astype(np.float64)
        super().__init__(matrix.shape, weights, spec, thread_count, shift)
        self._matrix, self.is_float32 = matrix, is_float32
        self._transform = core.AffineTransform(
            shift=shift, column_factor=self._inverse_scale, row_factor=self._sqrt_weights
        )

    def apply_scatter(self, block: np.ndarray) -> np.ndarray:
        image = self._multiply(self._multiply(block), transposed=True)
        along_mean = np.einsum("j,jk->k", self._residual_mean, block)
        return image - np.multiply.outer(self._weight * self._residual_mean, along_mean)

    def compute_gram(self) -> tuple[np.ndarray, np.ndarray]:
        gram = core.compute_gram_matrix(
            self._matrix,
            transform=self._transform,
            use_float32=self.is_float32,
            thread_count=self.thread_count,
        )
        self._center_gram(gram)
        return gram, self.error * gram.diagonal()

    def _apply_shifted_gram(self, block: np.ndarray) -> np.ndarray:
        return self._multiply(self._multiply(block, transposed=True))

    def _combine_shifted_rows(self, vectors: np.ndarray) -> np.ndarray:
        return copy_row_major(self._multiply(vectors.T, transposed=True).T, self.thread_count).astype(
            float, copy=False
        )

    def _get_shifted_columns(self, indices: np.ndarray) -> np.ndarray:
        block = self._matrix[:, indices].T - self._shift[indices, None]
        if self._inverse_scale is not None:
            block *= self._inverse_scale[indices, None]
        return block if self._sqrt_weights is None else block * self._sqrt_weights

    def _multiply(self, block: np.ndarray, transposed: bool = False) -> np.ndarray:
        return core.gemm(
            self._matrix,
            block,
            a_transform=self._transform,
            transpose_a=transposed,
            use_float32=self.is_float32,
            thread_count=self.thread_count,
        )


class _SparseOperator(CenteredOperator):
    """F for sparse input. Only columns with |mean| > standard deviation, which are mostly nonzero, are
    shifted.
    """

    def __init__(
        self, matrix: Csr, weights: np.ndarray | None, spec: DecompositionSpec, thread_count: int
    ) -> None:
        moments = spec.moments
        shift = np.where(
            np.abs(moments.mean) > np.sqrt(moments.squared_deviations / moments.weight), moments.shift, 0
        )
        super().__init__(matrix.shape, weights, spec, thread_count, shift)
        self._shifted = shift_columns(matrix, shift)
        self._is_row_subset = (
            self.n_rows if weights is None else np.count_nonzero(weights)
        ) < moments.row_count

    def apply_scatter(self, block: np.ndarray) -> np.ndarray:
        # For the shifted rows Y and the mean m that is left, the scores are S = Y block - m' block,
        # and F'F block = Y' W S - m (w' S). Over all rows the scores add up to zero.
        bias = -np.einsum("j,jk->k", self._residual_mean, block)
        image = core.apply_normal_operator(
            self._shifted,
            self._divide_by_scale(block),
            weights=self.weights,
            bias=bias,
            thread_count=self.thread_count,
        )
        image = self._divide_by_scale(image)
        if self._is_row_subset:
            image -= np.multiply.outer(
                self._residual_mean, np.einsum("j,jk->k", self._compute_column_sums(), block)
            )
        return image

    def compute_gram(self) -> tuple[np.ndarray, np.ndarray]:
        is_dense_column = np.diff(self._transposed.indptr) > cost_model.DENSE_COLUMN_FRACTION * self.n_rows
        transposed = as_scipy(self._transposed)[~is_dense_column]
        rows, gram = transposed.T.tocsr(), np.empty((self.n_rows, self.n_rows))
        for part in iterate_block_slices(self.n_rows, self.n_rows):
            (rows[part] @ transposed).toarray(out=gram[part])
        dense_columns = np.flatnonzero(is_dense_column)
        for part in iterate_block_slices(len(dense_columns), self.n_rows):
            gram += core.compute_gram_matrix(
                self._get_shifted_columns(dense_columns[part]).T, thread_count=self.thread_count
            )
        errors = bound_sparse_error(int(np.diff(rows.indptr).max())) * gram.diagonal()
        self._center_gram(gram)
        return gram, errors

    def _apply_shifted_gram(self, block: np.ndarray) -> np.ndarray:
        return core.apply_normal_operator(self._transposed, block, thread_count=self.thread_count)

    def _combine_shifted_rows(self, vectors: np.ndarray) -> np.ndarray:
        combined = core.project_rows(self._transposed, vectors, thread_count=self.thread_count)
        return copy_row_major(combined.T, self.thread_count)

    def _get_shifted_columns(self, indices: np.ndarray) -> np.ndarray:
        return as_scipy(self._transposed)[indices].toarray()

    @cached_property
    def _transposed(self) -> Csr:
        """F' before the residual mean is removed."""
        transposed = as_scipy(self._shifted).T.tocsr().astype(float, copy=False)
        if self._sqrt_weights is not None:
            transposed.data *= self._sqrt_weights[transposed.indices]
        if self._inverse_scale is not None:
            transposed.data *= self._inverse_scale.repeat(np.diff(transposed.indptr))
        return as_csr(transposed, transposed.dtype, "X")

    def _compute_column_sums(self) -> np.ndarray:
        """The weighted sums of the centered columns."""
        zero_block = np.zeros((len(self._shift), 1))
        sums = core.apply_normal_operator(
            self._shifted, zero_block, weights=self.weights, bias=np.ones(1), thread_count=self.thread_count
        )
        return self._divide_by_scale(sums[:, 0]) - self._weight * self._residual_mean
