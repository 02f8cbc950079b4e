"""Rounding adds no component and hides none, even if its errors are correlated."""

import math

import numpy as np
import pytest
from pca_cases import assert_exact, make_matrix
from scipy import sparse

import eigenmeans as em
from eigenmeans._data.csr import as_csr
from eigenmeans._pca.moments import SCATTER, compute_moments

pytestmark = pytest.mark.kernel


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n", "d", "step"), [(200, 3, 4), (20_000, 3, 4), (4000, 30, 8)])
def test_component_just_above_rounding_threshold_is_kept(convert, n, d, step):
    """All sums here are exact, and the last standard deviation is 12 to 24 eps of the columns' own."""
    X = np.random.default_rng(0).integers(-(2**50), 2**50, (n, d)).astype(float)
    X[:, -1] = X[:, 0] + X[:, 1] + step * (-1) ** np.arange(n)
    model = em.PCA().fit(convert(X))
    np.testing.assert_allclose(model.explained_variance_[-1], step**2 / 3, rtol=0.05)


@pytest.mark.parametrize(("n", "d"), [(10_000, 3), (600_000, 3), (50, 200), (4, 30_000), (200, 300)])
def test_correlated_rounding_errors_do_not_increase_rank(n, d):
    random = np.random.default_rng(0)
    for _ in range(6):
        X = random.standard_normal((3, 2))[np.arange(n) * 3 // n][:, np.arange(d) % 2]
        assert np.count_nonzero(em.PCA().fit(X).explained_variance_) == 2


@pytest.mark.parametrize(("n", "d"), [(10_000, 3), (600_000, 3), (600_000, 12)])
def test_repeated_rows_do_not_increase_stream_rank(n, d):
    random = np.random.default_rng(0)
    for _ in range(4):
        X = random.standard_normal((3, d)).repeat(n // 3, axis=0)
        assert np.count_nonzero(em.IncrementalPCA().fit(X).explained_variance_) == 2


@pytest.mark.parametrize("estimator", [em.PCA, em.IncrementalPCA])
@pytest.mark.parametrize(("kind", "rank"), [("copies", 2), ("multiples", 1)])
def test_many_dependent_float32_columns_add_no_component(estimator, kind, rank):
    random = np.random.default_rng(0)
    if kind == "copies":
        X = (
            0.9
            * (random.integers(3, size=(3000, 1)) == np.arange(600) // 200)
            * 2.0 ** random.integers(-2, 3, 600)
        )
    else:
        X = random.standard_normal((1500, 1)) @ random.standard_normal((1, 1000))
    assert np.count_nonzero(estimator(10).fit(X.astype(np.float32)).explained_variance_) == rank


def test_repeated_batch_does_not_increase_rank():
    random = np.random.default_rng(0)
    for _ in range(4):
        model, batch = em.IncrementalPCA(), random.standard_normal((3, 3))
        for _ in range(3000):
            model.partial_fit(batch)
        assert np.count_nonzero(model.explained_variance_) == 2


@pytest.mark.parametrize(("n", "copies"), [(100_000, 1), (2000, 20), (4, 1000)])
def test_accuracy_with_correlated_float32_rounding_errors(n, copies):
    random = np.random.default_rng(0)
    for _ in range(300):
        distinct = random.standard_normal((4, 1)) + random.uniform(0.03, 0.3) * random.standard_normal((4, 3))
        distinct, counts = distinct.astype(np.float32), 1 + random.multinomial(n - 4, [0.25] * 4)
        variances = copies * np.linalg.eigvalsh(np.cov(distinct.T, fweights=counts))[:0:-1]
        model = em.PCA(2).fit(distinct.repeat(copies, axis=1).repeat(counts, axis=0))
        np.testing.assert_allclose(model.explained_variance_, variances, rtol=1e-4)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, lambda X: X + 1])
@pytest.mark.parametrize(("n", "d", "ones"), [(500, 400, 60), (6000, 1000, 50), (1500, 1000, 400)])
def test_scatter_error_along_the_mean_is_within_its_bound(convert, n, d, ones):
    """All rows have one sum, so all of the scatter along (1, ..., 1) is rounding."""
    is_set = np.random.default_rng(0).permuted(np.tile(np.arange(d) < ones, (n, 1)), axis=1)
    for value in (0.37, 0.1, 1 / 3, 0.7, 1.1):
        X = convert(is_set * value)
        moments = compute_moments(as_csr(X, X.dtype, "X") if sparse.issparse(X) else X, None, SCATTER, 0)
        assert abs(math.fsum(moments.scatter.sum(axis=1))) < moments.error * moments.squared_deviations.sum()


def test_accuracy_with_correlated_sparse_rounding_errors():
    random = np.random.default_rng(0)
    for _ in range(40):
        distinct = random.standard_normal((3, 1)) + 1e-3 * random.standard_normal((3, 2))
        X = distinct.repeat(1000, axis=0)
        assert_exact(em.PCA().fit(sparse.csr_array(X)), X)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n", "d"), [(1000, 3), (1000, 60), (9, 210), (30, 3000)])
def test_repeated_rows_add_no_component(convert, n, d):
    random = np.random.default_rng(0)
    for _ in range(6):
        X = random.standard_normal((2, d))[random.permutation(n) % 2]
        model = em.PCA().fit(convert(X), sample_weight=random.random(n))
        assert np.count_nonzero(model.explained_variance_) == 1


@pytest.mark.parametrize("seed", range(8))
def test_rounding_error_of_total_variance_causes_no_svd_fallback(seed):
    assert em.PCA().fit(make_matrix("flat", 20, 300, np.float64, seed)).solver_ == "gram"
