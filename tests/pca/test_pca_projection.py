"""Each kernel behind `PCA.transform` matches a plain product, at the shapes and layouts that choose it."""

import numpy as np
import pytest
from kmeans_cases import FLOAT_DTYPES, generate_noise
from numpy.testing import assert_allclose, assert_array_equal

import eigenmeans as em
from eigenmeans._data.operations import copy_row_major

pytestmark = pytest.mark.kernel
each_float = pytest.mark.parametrize("dtype", FLOAT_DTYPES)


@each_float
@pytest.mark.parametrize(
    ("n", "d", "k"),
    [
        (2001, 2, 1),
        (1500, 3, 2),
        (1031, 7, 3),
        (1100, 16, 1),
        (37, 45, 1),
        (203, 301, 3),
        (17, 99, 2),
        (1203, 33, 8),
        (301, 9, 4),
        (300, 20, 7),
        (130, 200, 18),
        (150, 530, 65),
        (150, 515, 66),
    ],
)
def test_thin_projections_match_plain_products(n, d, k, dtype):
    rng = np.random.default_rng(d)
    X = (rng.standard_normal((n, d)) * rng.uniform(1, 9, d) + 100).astype(dtype)
    model = em.PCA(k, scale="std", whiten=True).fit(X)
    axes, deviations = model.components_.astype(float), np.sqrt(model.explained_variance_, dtype=float)
    tolerance = 200 * np.finfo(dtype).eps
    gapped = np.full((n, d + 5), np.nan, dtype)
    gapped[:, :d] = X
    for rows in (X, gapped[:, :d], np.asfortranarray(X), np.asfortranarray(gapped.repeat(2, 0))[::2, :d]):
        scores = model.transform(rows)
        np.testing.assert_allclose(
            scores, (X - model.mean_) / model.scale_ @ axes.T / deviations, atol=tolerance
        )
    expected = scores * deviations @ axes * model.scale_ + model.mean_
    np.testing.assert_allclose(model.inverse_transform(scores), expected, rtol=tolerance)
    X[n // 2, -1] = np.nan
    with pytest.raises(ValueError, match=f"row {n // 2}, column {d - 1}"):
        model.transform(X)


@each_float
@pytest.mark.parametrize("n", [5, 17, 70, 4100])
@pytest.mark.parametrize("d", [2, 3, 7, 13, 49, 110])
def test_column_major_rows_of_any_shape(n, d, dtype):
    X = np.asfortranarray(generate_noise(n, d, dtype) + 3)
    assert_array_equal(copy_row_major(X, 0), X)
    for k in range(1, min(n - 1, d, 14) + 1):
        model = em.PCA(k).fit(X)
        expected = (X - model.mean_) @ model.components_.T
        assert_allclose(model.transform(X), expected, atol=200 * np.finfo(dtype).eps)
    X[-1, -1] = np.nan
    with pytest.raises(ValueError, match=f"row {n - 1}, column {d - 1}"):
        em.PCA(1).fit(X[:-1]).transform(X)


@each_float
@pytest.mark.parametrize("options", [{}, {"scale": "std", "whiten": True}], ids=["plain", "scaled"])
@pytest.mark.parametrize(("d", "k"), [(64, 7), (131, 70), (2050, 45)])
def test_small_batch_projection_matches_plain_products(d, k, options, dtype):
    X = generate_noise(90, d, dtype) + 3
    model = em.PCA(k, **options).fit(X)
    axes, scale = model.components_.astype(float), getattr(model, "scale_", 1)
    deviations = np.sqrt(model.explained_variance_, dtype=float) if options else 1
    tolerance = 200 * np.finfo(dtype).eps
    for n in (1, 5, 18, 64, 65):
        scores = model.transform(X[:n])
        assert_allclose(scores, (X[:n] - model.mean_) / scale @ axes.T / deviations, atol=tolerance)
        rows = model.inverse_transform(scores)
        assert_allclose(rows, scores * deviations @ axes * scale + model.mean_, atol=tolerance)
    scores[2, -1] = np.inf
    with pytest.raises(ValueError, match=f"row 2, column {k - 1}"):
        model.inverse_transform(scores[:3])


def test_scaling_and_whitening_of_tiny_float32_values_do_not_overflow():
    rng = np.random.default_rng(0)
    X = ((rng.standard_normal((500, 1)) + 1e-4 * rng.standard_normal((500, 64))) * 1e-36).astype(np.float32)
    scores = em.PCA(2, whiten=True, scale="std").fit_transform(X)
    np.testing.assert_allclose(scores.std(axis=0, ddof=1), 1, rtol=1e-3)


@pytest.mark.parametrize("options", [{"scale": "std"}, {"whiten": True}], ids=["scaled", "whitened"])
def test_float32_rows_are_divided_by_subnormal_numbers(options):
    X = (generate_noise(500, 20) * 1e-40).astype(np.float32)
    model = em.PCA(2, **options).fit(X)
    model.components_ = np.asfortranarray(model.components_)
    assert_allclose(model.transform(X), model.transform(X.astype(np.float64)), atol=1e-6)
