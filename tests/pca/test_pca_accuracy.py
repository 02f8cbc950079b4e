"""Every solver keeps its variances and axes within the documented tolerance of a float64 SVD."""

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pca_cases import MATRIX_KINDS, assert_exact, make_matrix
from scipy import linalg, sparse

import eigenmeans as em
from eigenmeans._pca import solver_selection
from eigenmeans._pca.moments import SCATTER, compute_moments
from eigenmeans._pca.solvers.linalg import compute_graded_svd

pytestmark = pytest.mark.kernel
seeded = settings(max_examples=120, deadline=None, derandomize=True, database=None)


@seeded
@given(
    kind=st.sampled_from(MATRIX_KINDS),
    n=st.sampled_from([2, 3, 9, 50, 301, 2500]),
    d=st.sampled_from([1, 2, 3, 7, 16, 33, 70, 230]),
    dtype=st.sampled_from([np.float32, np.float64]),
    fraction=st.sampled_from([0.1, 0.5, 1]),
    variant=st.sampled_from(["rows", "columns", "sparse", "jacobi", "std", "range"]),
    seed=st.integers(0, 1000),
)
def test_random_shapes_match_the_svd(kind, n, d, dtype, fraction, variant, seed):
    X = make_matrix(kind, n, d, dtype, seed)
    scale = variant if variant in ("std", "range") else None
    solver = "jacobi" if variant == "jacobi" and d < 100 else "auto"
    convert = {"columns": np.asfortranarray, "sparse": sparse.csr_array}.get(variant, np.asarray)(X)
    model = em.PCA(max(1, int(fraction * min(n, d))), scale=scale, svd_solver=solver).fit(convert)
    assert_exact(model, X, scale)


@settings(seeded, max_examples=60)
@given(
    kind=st.sampled_from(MATRIX_KINDS),
    n=st.sampled_from([5, 60, 700]),
    d=st.sampled_from([1, 4, 19, 70]),
    dtype=st.sampled_from([np.float32, np.float64]),
    seed=st.integers(0, 1000),
)
def test_stream_in_any_batches(kind, n, d, dtype, seed):
    X = make_matrix(kind, n, d, dtype, seed)
    random = np.random.default_rng(seed)
    model = em.IncrementalPCA()
    for batch in np.split(random.permutation(X), np.unique(random.integers(1, n, 6))):
        model.partial_fit(batch)
    assert model.n_samples_seen_ == n
    assert_exact(model, X)


@seeded
@given(
    kind=st.sampled_from(MATRIX_KINDS),
    n=st.sampled_from([3, 20, 130]),
    dtype=st.sampled_from([np.float32, np.float64]),
    n_components=st.sampled_from([2, 0.9, None]),
    scale=st.sampled_from([None, "std", "range"]),
    weighted=st.booleans(),
    force_svd=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_wide_sparse_input(kind, n, dtype, n_components, scale, weighted, force_svd, seed):
    random = np.random.default_rng(seed)
    # Columns from nearly empty to full.
    X = make_matrix(kind, n, 410, dtype, seed) * (random.random((n, 410)) < np.geomspace(0.01, 2, 410))
    weights = np.r_[1, 2, random.integers(3, size=n - 2)] if weighted else None
    with pytest.MonkeyPatch.context() as patch:
        if force_svd:
            patch.setattr(solver_selection, "decompose_by_gram", lambda *_: None)
        model = em.PCA(n_components, scale=scale).fit(sparse.csr_array(X), sample_weight=weights)
    assert_exact(model, X.repeat(weights, axis=0) if weighted else X, scale)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("ratio", [1e3, 1e20])
def test_wide_columns_of_very_unequal_scales(convert, ratio):
    """Each group of columns is a multiple of one of some orthogonal patterns, so the answer is known."""
    random = np.random.default_rng(0)
    patterns = linalg.hadamard(8)[:, 1:7]
    group = random.permutation(np.r_[0:5, np.full(300, 5)])
    sizes = ratio ** (2.0 - group) * random.uniform(1, 2, len(group))
    model = em.PCA(6).fit(convert(patterns[:, group] * sizes))
    axes = sizes * (group == np.arange(6)[:, None])
    lengths = np.linalg.norm(axes, axis=1)
    assert model.solver_ == "svd"
    np.testing.assert_allclose(model.singular_values_, np.sqrt(8) * lengths, rtol=1e-9)
    np.testing.assert_allclose(model.components_, axes / lengths[:, None], atol=1e-9)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("estimator", [em.PCA, em.IncrementalPCA])
@pytest.mark.parametrize("d", [30, 80])
def test_wide_columns_with_zeros_and_very_unequal_scales(convert, estimator, d):
    """LAPACK gets these small variances wrong, so the reference has 150 digits."""
    random, n = np.random.default_rng(0), 10
    for _ in range(15):
        X = random.standard_normal((n, d)) * (random.random((n, d)) < 0.3)
        # The large columns are independent. Otherwise their rounding would be a component.
        X[:, :6] = np.triu(X[:, :6]) + np.eye(n, 6)
        X[:, :6] *= 10 ** random.uniform(5, 40, 6)
        with mpmath.workdps(150):
            centered = (mpmath.eye(n) - mpmath.ones(n) / n) * mpmath.matrix(X)
            squares = sorted(map(float, mpmath.eigsy(centered * centered.T, eigvals_only=True)), reverse=True)
        model = estimator(n - 1).fit(convert(random.permutation(X)))
        np.testing.assert_allclose(model.singular_values_**2, squares[:-1], rtol=1e-7)


def test_huge_columns_do_not_leak_into_the_scores_of_small_components():
    random = np.random.default_rng(0)
    for _ in range(40):
        X = random.standard_normal((11, 300)) * 10 ** np.r_[random.uniform(5, 40, 5), np.zeros(295)]
        model = em.PCA(10).fit(X)
        np.testing.assert_allclose(model.transform(X).var(0, ddof=1), model.explained_variance_, rtol=1e-7)


@pytest.mark.parametrize("shape", [(200, 12), (12, 300)])
def test_svd_is_retried_after_convergence_failure(monkeypatch, shape):
    X, svd, calls = make_matrix("scales", *shape, np.float64, 1), np.linalg.svd, []

    def fail_on_odd_calls(*arguments, **options):
        calls.append(None)
        if len(calls) % 2:
            raise np.linalg.LinAlgError
        return svd(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(np.linalg, "svd", fail_on_odd_calls)
        left, values, right = compute_graded_svd(X)
    assert calls
    np.testing.assert_allclose(values, compute_graded_svd(X)[1], rtol=1e-9)
    np.testing.assert_allclose(left * values @ right, X, atol=1e-13 * values[0])


@pytest.mark.parametrize("d", [3, 37, 130])
@pytest.mark.parametrize("independence", [1, 1e-2, 3e-3, 1e-3, 1e-4, 1e-6])
def test_stream_is_exact_with_cholesky_and_householder_factors(d, independence):
    """The first batch's triangle comes from its scatter only while its columns are far from dependent."""
    random = np.random.default_rng(0)
    X = random.standard_normal((1000, 1)) + independence * random.standard_normal((1000, d))
    X[:, 1], weights = 0.1, random.integers(3, size=1000)
    X[900:] += 1e3 * random.standard_normal(d)
    model = em.IncrementalPCA(1).fit(X[:900], sample_weight=weights[:900])
    assert model.solver_ == (
        "covariance" if independence > 1e-6 else "qr"
    )  # for the noise variance's accuracy
    assert_exact(model, X[:900].repeat(weights[:900], axis=0))
    model.set_params(n_components=None).partial_fit(X[900:], sample_weight=weights[900:])
    assert_exact(model, X.repeat(weights, axis=0))


@pytest.mark.parametrize("density", [0.05, 0.45])
@pytest.mark.parametrize(("n", "d"), [(3000, 70), (1100, 450)])
def test_tall_sparse_input_entry_by_entry_or_in_dense_blocks(n, d, density):
    random = np.random.default_rng(0)
    X, weights = random.random((n, d)) * (random.random((n, d)) < density), random.integers(3, size=n)
    model = em.PCA().fit(sparse.csr_array(X), sample_weight=weights)
    assert model.solver_ == "covariance"
    assert_exact(model, X.repeat(weights, axis=0))


@pytest.mark.parametrize(
    ("kind", "shape", "dtype", "solver"),
    [
        ("decaying", (900, 20), np.float32, "covariance"),
        ("flat", (40, 900), np.float64, "gram"),
        ("scales", (900, 20), np.float64, "graded"),
        ("nearly", (900, 20), np.float64, "qr"),
        ("coarse", (40, 900), np.float64, "svd"),
    ],
)
def test_ill_conditioned_input_selects_fallback_solver(kind, shape, dtype, solver):
    X = make_matrix(kind, *shape, dtype, 0)
    model = em.PCA().fit(X)
    assert model.solver_ == solver
    assert_exact(model, X)


@pytest.mark.parametrize("estimator", [em.PCA, em.IncrementalPCA])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n", "d"), [(30, 3), (100_000, 4), (3000, 150)])
def test_a_dependent_column_has_no_variance_and_whitens_to_zero(estimator, dtype, n, d):
    X = make_matrix("dependent", n, d, dtype, 0)
    X[:, -1] = X[:, 0] - 2 * X[:, 1]
    model = estimator(whiten=True).fit(X)
    assert model.explained_variance_[-1] == 0 < model.explained_variance_[-2]
    assert not model.transform(X)[:, -1].any()


@pytest.mark.parametrize("solver", ["auto", "jacobi"])
def test_column_scales_that_differ_by_1e18(solver):
    signs = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]] * 10)
    deviations = np.array([1e-9, 1e9, 1.0])
    model = em.PCA(svd_solver=solver).fit(signs * deviations)
    np.testing.assert_allclose(model.explained_variance_, [1e18, 1, 1e-18] * np.array(40 / 39), rtol=1e-9)


@pytest.mark.parametrize(("dtype", "unit"), [(np.float32, 1e-30), (np.float32, 1e25), (np.float64, 1e-200)])
@pytest.mark.parametrize("shape", [(200, 5), (20, 300)])
def test_values_whose_squares_overflow_or_underflow(dtype, unit, shape):
    X = make_matrix("decaying", *shape, np.float64, 0)
    model, plain = em.PCA(3).fit((X * unit).astype(dtype)), em.PCA(3).fit(X)
    np.testing.assert_allclose(model.singular_values_, plain.singular_values_ * unit, rtol=1e-5)
    np.testing.assert_allclose(model.components_, plain.components_, atol=1e-5)
    with pytest.raises(ValueError, match="overflow"):
        em.PCA(3).fit(X * 1e200)


@pytest.mark.parametrize("unit", [1e-158, 1e-200, 1e-300])
def test_underflowing_column_raises_if_it_affects_the_result(unit):
    X = make_matrix("flat", 200, 3, np.float64, 0)
    one_tiny_column, beside_constant = X * [1, unit, 1], X * [0, unit, unit] + [5, 0, 0]
    for call, rows in [
        (em.PCA(scale="std").fit, one_tiny_column),
        (em.PCA(scale="range").fit, sparse.csr_array(one_tiny_column)),
        (em.IncrementalPCA(scale="std").fit, one_tiny_column),
        (em.steps.normalize_features, one_tiny_column),
        (em.PCA().fit, beside_constant),
        (em.IncrementalPCA().fit, X * [0, unit, unit]),
    ]:
        with pytest.raises(ValueError, match=r"column 1 .* underflow"):
            call(rows)
    np.testing.assert_allclose(
        em.PCA(2).fit(one_tiny_column).explained_variance_, em.PCA().fit(X[:, ::2]).explained_variance_
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n", "d"), [(700, 83), (1100, 170), (900, 461)])
@pytest.mark.parametrize("weighted", [False, True])
def test_dense_rows_that_are_mostly_zeros(dtype, n, d, weighted):
    random = np.random.default_rng(d)
    is_in_band = np.abs(np.arange(d) - random.integers(d, size=(n, 1))) < 4
    X = (is_in_band * random.integers(1, 256, (n, d))).astype(dtype)
    X[:, 5], X[:, 40:60] = random.integers(200, 256, n), 0
    counts = random.integers(3, size=n) if weighted else np.ones(n, int)
    assert (compute_moments(X, counts * 1.0, SCATTER, 0).shift == 0).sum() == d - 1
    models = [em.PCA(20, n_threads=t).fit(X, sample_weight=counts if weighted else None) for t in (1, 3)]
    assert_exact(models[0], X.repeat(counts, axis=0))
    np.testing.assert_array_equal(models[0].components_, models[1].components_)
