"""The argument checks of the PCA bindings, and the constants that they share with the error bounds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from eigenmeans._pca import error_bounds
from eigenmeans._runtime.native import core

ROWS = np.random.default_rng(0).normal(size=(6, 4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: core.gemm(ROWS, ROWS), "b has 6 rows, expected 4"),
        (lambda: core.apply_normal_operator(ROWS, ROWS.T), "a must be a sparse matrix"),
        (lambda: core.compute_moments(ROWS, np.ones(5)), "weights has length 5, expected 6"),
        (
            lambda: core.compute_gram_matrix(ROWS, transform=core.AffineTransform(shift=np.ones(6))),
            "shift has length 6, expected 4",
        ),
        (lambda: core.compute_r_factor(ROWS, initial_factor=np.eye(3)), r"shape \(3, 3\), expected \(4, 4\)"),
        (lambda: core.compute_jacobi_svd(ROWS), r"must be square, but has shape \(6, 4\)"),
        (lambda: core.project_rows(ROWS, np.eye(3)), "X has 4 columns, but the components require 3"),
        (lambda: core.reconstruct_rows(ROWS, np.eye(4), scale=np.ones(3)), "scale has length 3, expected 4"),
        (lambda: core.sample_stratified_rows(3, 4), "sample_count must be between 1 and 3, got 4"),
        (lambda: core.SymmetricEigensolver(np.eye(2)).compute_eigenvalues(3), "between 1 and 2, got 3"),
    ],
)
def test_invalid_argument_error_reports_the_values(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_affine_transform_applies_before_transposition():
    shift, column_factor, row_factor = ROWS[0], ROWS[1], ROWS[:, 0]
    transform = core.AffineTransform(shift=shift, column_factor=column_factor, row_factor=row_factor)
    transformed = (ROWS - shift) * column_factor * row_factor[:, None]
    actual = core.gemm(ROWS, ROWS, a_transform=transform, transpose_a=True)
    assert_allclose(actual, transformed.T @ ROWS, atol=1e-13)


def test_error_bound_covers_a_full_summation_block_of_one_repeated_value():
    values = np.random.default_rng(0).uniform(1, 2, 40)
    for dtype, bound in [
        (np.float32, error_bounds.REPEATED_FLOAT32_ERROR),
        (np.float64, error_bounds.FLOAT64_ERROR),
    ]:
        column = values.astype(dtype)[:, None]
        gram = core.compute_gram_matrix(
            np.repeat(column, 4 * core.SCATTER_BLOCK_SIZE, axis=1), use_float32=dtype is np.float32
        )
        expected = 4 * core.SCATTER_BLOCK_SIZE * (column.astype(float) * column.T)
        assert_allclose(gram, expected, rtol=bound)
