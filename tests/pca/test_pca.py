"""The fitted attributes and the methods of PCA, against scikit-learn and plain formulas."""

import tracemalloc

import numpy as np
import pytest
from kmeans_cases import FLOAT_DTYPES, assert_same_fit, generate_noise
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import decomposition

import eigenmeans as em
from eigenmeans._pca import solver_selection

kernel = pytest.mark.kernel
each_float = pytest.mark.parametrize("dtype", FLOAT_DTYPES)
each_container = pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
SHAPES = {"covariance": (120, 9), "gram": (14, 240), "krylov": (400, 330)}


def make_rows(n, d, dtype=np.float64, seed=0):
    """Return rows with an offset and a spectrum that decays."""
    rotation = np.linalg.qr(generate_noise(d, d, seed=seed + 1))[0]
    return (generate_noise(n, d, seed=seed) / np.arange(1, d + 1) @ rotation + np.arange(d) % 3).astype(dtype)


def get_tolerance(dtype):
    return 1e-4 if dtype == np.float32 else 1e-7


@pytest.fixture(params=SHAPES)
def solver(request, monkeypatch):
    """The name of the solver that a fit selects for data of the shape `SHAPES[solver]`."""
    if request.param == "krylov":
        decompose_by_krylov = solver_selection.decompose_by_krylov
        monkeypatch.setattr(solver_selection, "estimate_lanczos_cost", lambda *_: 0)
        monkeypatch.setattr(
            solver_selection,
            "decompose_by_krylov",
            lambda *task: decompose_by_krylov(*task[:-1], cost_limit=1e10),
        )
    return request.param


@kernel
@each_float
def test_attributes_are_those_of_scikit_learn(solver, dtype):
    X = make_rows(*SHAPES[solver], dtype)
    model, reference = em.PCA(4).fit(X), decomposition.PCA(4, svd_solver="full").fit(X.astype(float))
    assert (model.solver_, model.n_components_, model.n_samples_) == (solver, 4, len(X))
    assert_allclose(model.components_, reference.components_, atol=get_tolerance(dtype))
    assert_allclose(model.mean_, reference.mean_, atol=get_tolerance(dtype) / 100)
    assert_allclose(model.noise_variance_, reference.noise_variance_, rtol=get_tolerance(dtype))
    for name in ("explained_variance_", "explained_variance_ratio_", "singular_values_"):
        assert getattr(model, name).dtype == dtype
        assert_allclose(getattr(model, name), getattr(reference, name), rtol=get_tolerance(dtype))
    scores = reference.transform(X)
    covariances = (X - reference.mean_).T @ (scores / scores.std(0, ddof=1)) / (len(X) - 1)
    assert_allclose(model.loadings_, covariances, atol=get_tolerance(dtype))


@kernel
@each_float
def test_a_threshold_is_met_at_equality(solver, dtype):
    X = make_rows(*SHAPES[solver], dtype)
    fraction = decomposition.PCA(3, svd_solver="full").fit(X.astype(float)).explained_variance_ratio_.sum()
    models = [em.PCA(fraction + step).fit(X) for step in (-1e-4, 0, 1e-4)]
    assert [(model.solver_, model.n_components_) for model in models] == [
        (solver, 3),
        (solver, 3),
        (solver, 4),
    ]


@pytest.mark.parametrize("seed", range(12))
def test_minkas_choice_is_that_of_scikit_learn(seed):
    n, d = (15, 60, 400)[seed % 3], (2, 5, 9, 14)[seed % 4]
    X = generate_noise(n, d, seed=seed) * np.where(np.arange(d) < seed % 5, 1.5 + seed / 4, 1)
    model, reference = em.PCA("mle").fit(X), decomposition.PCA("mle").fit(X)
    assert model.n_components_ == reference.n_components_
    assert_allclose(model.noise_variance_, reference.noise_variance_)


@kernel
@each_container
@pytest.mark.parametrize("scale", [None, "std", "range"])
def test_integer_weights_repeat_and_delete_rows(solver, convert, scale):
    X = make_rows(*SHAPES[solver])
    weights = np.random.default_rng(0).integers(4, size=len(X))
    X[weights == 0] *= 1e6
    model = em.PCA(3, scale=scale).fit(convert(X), sample_weight=weights)
    repeated = em.PCA(3, scale=scale).fit(X.repeat(weights, axis=0))
    for name in ("components_", "explained_variance_", "mean_", "scale_", "noise_variance_", "n_samples_"):
        assert_allclose(getattr(model, name), getattr(repeated, name), rtol=1e-7, atol=1e-7, err_msg=name)


@kernel
@each_float
@pytest.mark.parametrize("unit", [1, 1e-90, 1e-250])
def test_result_is_invariant_to_the_scale_of_fractional_weights(solver, dtype, unit):
    X = make_rows(*SHAPES[solver], dtype)
    weights = np.random.default_rng(0).random(len(X))
    model = em.PCA(3).fit(X, sample_weight=weights * unit)
    variances = np.linalg.eigvalsh(np.cov(X.T, aweights=weights))[::-1]
    assert_allclose(model.explained_variance_, variances[:3], rtol=get_tolerance(dtype))


def test_one_row_with_nearly_all_the_weight():
    assert_allclose(em.PCA().fit([[0.0], [1.0]], sample_weight=[1e-15, 0.7]).explained_variance_, 0.5)


@kernel
@pytest.mark.parametrize("estimator", [em.PCA, em.IncrementalPCA])
@pytest.mark.parametrize("shape", [(300, 8), (40, 300)])
@pytest.mark.parametrize("max_weight", [1e3, 1e12, 1e20])
def test_zeros_count_beside_a_sparse_row_with_nearly_all_the_weight(estimator, shape, max_weight):
    random = np.random.default_rng(0)
    X = random.standard_normal(shape) * (random.random(shape) < 0.2)
    weights = np.r_[max_weight, random.random(len(X) - 1)]
    variances = np.linalg.eigvalsh(np.cov((X - X[0]).T, aweights=weights, ddof=0))[::-1]
    model = estimator(3).fit(sparse.csr_array(X), sample_weight=weights)
    assert_allclose(model.explained_variance_ratio_, variances[:3] / variances.sum(), rtol=1e-10)


@kernel
def test_huge_weights_on_float32_rows():
    X = make_rows(30, 3, np.float32)
    model = em.PCA().fit(X, sample_weight=1e100)
    assert_allclose(model.singular_values_, em.PCA().fit(X).singular_values_.astype(float) * 1e50, rtol=1e-4)


@kernel
@pytest.mark.parametrize("shape", [(40, 8), (12, 30), (12, 240)])
def test_axes_without_variance_depend_only_on_the_span_of_the_others(shape):
    X = np.round(4 * generate_noise(shape[0], 3)) @ np.round(4 * generate_noise(3, shape[1], seed=1))
    X[:, 2] = 7
    model = em.PCA().fit(X)
    assert np.count_nonzero(model.explained_variance_) == 3
    assert_allclose(model.components_ @ model.components_.T, np.eye(min(shape)), atol=1e-13)
    assert_allclose(model.components_[3], np.arange(shape[1]) == 2, atol=1e-13)
    for other in (
        em.PCA(6).fit(X[::-1]),
        em.PCA(6).fit(X.astype(np.float32)),
        em.PCA(6).fit(sparse.csr_array(X), sample_weight=np.arange(1, len(X) + 1)),
        em.IncrementalPCA(6).partial_fit(X[:5]).partial_fit(X[5:]),
    ):
        assert_allclose(other.components_[3:], model.components_[3:6], atol=1e-5)


@kernel
@each_float
@each_container
@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (1, 300), (9, 1), (9, 4), (9, 300)])
def test_constant_data(dtype, convert, shape):
    X = np.full(shape, 0.1, dtype)
    model = em.PCA(whiten=True, scale="std").fit(convert(X))
    assert_array_equal(model.components_, np.eye(min(shape), shape[1]))
    assert_array_equal(model.scale_, 1)
    assert_array_equal(model.explained_variance_ratio_, 0)
    assert_array_equal(model.transform(convert(X)), 0)
    assert_array_equal(model.inverse_transform(model.transform(X)), X)


@kernel
@pytest.mark.parametrize("dtype", ["bool", "u1", "i1", "u2", "i2", "f2", "f4", "i4", "u4", "i8", ">f8"])
def test_any_type_and_stride(solver, dtype):
    n, d = SHAPES[solver]
    X = np.maximum(np.round(60 * (make_rows(n, d) - np.arange(d) % 3)), 0).clip(max=127).astype(dtype)
    working = np.float32 if X.itemsize <= 2 or dtype == "f4" else np.float64
    reference = em.PCA(2).fit(X.astype(float))
    scores = reference.transform(X.astype(float))
    for view in (np.asfortranarray(X), X[::-1, ::-1].repeat(2, 1)[::-1, ::-2]):
        model = em.PCA(2).fit(view)
        assert model.components_.dtype == model.transform(view).dtype == working
        assert_allclose(model.transform(view), scores, atol=get_tolerance(working) * scores.max())


@kernel
@each_float
@each_container
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_non_finite_input_error_reports_row_and_column(solver, dtype, convert, bad):
    X = make_rows(*SHAPES[solver], dtype)
    model = em.PCA(7, whiten=True).fit(X)
    X[2, 5] = bad
    calls = (model.fit, model.transform, model.reconstruction_error, model.score_samples)
    for call in (*calls, lambda X: model.fit(X, sample_weight=np.arange(X.shape[0]) != 2)):
        with pytest.raises(ValueError, match="row 2, column 5"):
            call(convert(X))
    for call, part in ((model.transform, X[:3]), (model.inverse_transform, X[:, :7])):
        with pytest.raises(ValueError, match="row 2, column 5"):
            call(convert(part))


@kernel
@each_float
@pytest.mark.parametrize("shape", [(30_000, 9), (60, 5000), (1500, 400)])
@each_container
def test_result_is_bit_identical_for_any_thread_count(dtype, shape, convert):
    X = generate_noise(*shape, dtype) / np.arange(1, shape[1] + 1, dtype=dtype)
    X = convert(X * (generate_noise(*shape, seed=1) > 1))
    one, two = (em.PCA(4, n_threads=count).fit(X) for count in (1, 2))
    assert_same_fit(one, two)
    assert_array_equal(one.transform(X), two.transform(X))


def measure_peak_memory(call, *arguments):
    tracemalloc.start()
    try:
        call(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@kernel
@pytest.mark.parametrize("shape", [(60_000, 150), (2000, 20_000)])
def test_sparse_input_is_not_made_dense(shape):
    X = sparse.random_array(shape, density=1e-3, rng=0) @ sparse.diags_array(
        np.arange(1, shape[1] + 1) ** -0.5
    )
    assert measure_peak_memory(em.PCA(2).fit_transform, X) < 8 * shape[0] * shape[1] / 4


@pytest.mark.parametrize(("solver", "first_scale"), [("gram", 1), ("svd", 1e12)])
def test_wide_sparse_input_is_not_made_dense_without_krylov(monkeypatch, solver, first_scale):
    monkeypatch.setattr(solver_selection, "estimate_lanczos_cost", lambda *_: np.inf)
    n, d = 300, 120_000
    X = sparse.hstack(
        [first_scale * generate_noise(n, 1), sparse.random_array((n, d - 1), density=5e-3, rng=0)], "csr"
    )
    model = em.PCA(4)
    assert measure_peak_memory(model.fit, X) < 8 * n * d / 4
    assert model.solver_ == solver


@kernel
@each_float
@each_container
@pytest.mark.parametrize(("d", "k"), [(1, 1), (3, 2), (17, 17), (67, 5), (131, 49)])
@pytest.mark.parametrize(("whiten", "scale"), [(False, None), (True, "std")])
def test_transform_and_inverse_are_accurate_at_a_large_offset(dtype, convert, d, k, whiten, scale):
    X = (make_rows(701, d) * (1 + np.arange(d) % 4) + (1e3 if dtype == np.float32 else 1e10)).astype(dtype)
    model, eps = em.PCA(k, whiten=whiten, scale=scale).fit(X), np.finfo(dtype).eps
    deviations = np.sqrt(model.explained_variance_, dtype=float) if whiten else 1
    centered = (X - model.mean_) / model.scale_
    for n in (1, 4, 5, 37, 701):
        scores = model.transform(convert(X[:n]))
        errors = np.abs(scores * deviations - centered[:n] @ model.components_.T).max(axis=1)
        assert (errors <= 20 * eps * np.linalg.norm(centered[:n], axis=1)).all()
        recovered = model.inverse_transform(convert(scores))
        expected = (scores * deviations).astype(float) @ model.components_ * model.scale_ + model.mean_
        assert_allclose(recovered, expected, rtol=4 * eps)
        for call, given, result in (
            (model.transform, X[:n], scores),
            (model.inverse_transform, scores, recovered),
        ):
            out = np.empty(result.shape, dtype)
            assert call(convert(given), out=out) is out
            assert_array_equal(out, result, strict=True)


def test_invalid_out_raises():
    X = make_rows(20, 3)
    model = em.PCA().fit(X)
    for out in (np.empty((20, 2)), np.empty((20, 3), np.float32), np.empty((3, 20)).T, X):
        for call in (model.transform, model.inverse_transform):
            with pytest.raises(ValueError, match="out must"):
                call(X, out=out)


def test_no_components():
    X = make_rows(20, 3)
    model, out = em.PCA(0).fit(X), np.empty((20, 3))
    assert model.inverse_transform(model.transform(X), out=out) is out
    assert_allclose(out, np.tile(X.mean(0), (20, 1)))
    assert_allclose(model.reconstruction_error(X), ((X - out) ** 2).sum(1))
    assert_allclose(model.noise_variance_, X.var(0, ddof=1).mean())
    with pytest.raises(ValueError, match="3 columns, but the model has 0"):
        model.inverse_transform(X)


def test_transform_follows_edited_attributes():
    X = make_rows(20, 3)
    model = em.PCA(2).fit(X)
    model.transform(X)
    model.components_[:], model.mean_ = np.eye(2, 3), np.ones(3)
    assert_allclose(model.transform(X), X[:, :2] - 1)


@kernel
@each_float
@each_container
@pytest.mark.parametrize("scale", [None, "range"])
def test_reconstruction_error_equals_omitted_variance(solver, dtype, convert, scale):
    X = make_rows(*SHAPES[solver], dtype)
    model = em.PCA(3, scale=scale, whiten=True).fit(X)
    errors, total = model.reconstruction_error(convert(X)), (((X - model.mean_) / model.scale_) ** 2).sum()
    residuals = (X - model.inverse_transform(model.transform(X))) / model.scale_
    assert_allclose(errors, (residuals**2).sum(1), rtol=get_tolerance(dtype))
    assert_allclose(
        errors.sum() / total, 1 - model.explained_variance_ratio_.sum(), rtol=get_tolerance(dtype)
    )


@kernel
@pytest.mark.parametrize(("shape", "k"), [((120, 9), 3), ((120, 9), 9), ((14, 50), 4)])
def test_the_probabilistic_model_is_that_of_scikit_learn(shape, k):
    X, new = make_rows(*shape), make_rows(7, shape[1], seed=5)
    model, reference = em.PCA(k).fit(X), decomposition.PCA(k, svd_solver="full").fit(X)
    assert_allclose(model.get_covariance(), reference.get_covariance(), atol=1e-12)
    assert_allclose(model.get_precision(), reference.get_precision(), atol=1e-8)
    assert_allclose(model.score_samples(sparse.csr_array(new)), reference.score_samples(new))
    assert_allclose(model.score(new), reference.score(new))


def test_the_likelihood_is_in_the_original_units_whatever_the_whitening():
    X = make_rows(120, 5) * [1, 10, 100, 0.1, 3]
    model = em.PCA(2, scale="std", whiten=True).fit(X)
    density = stats.multivariate_normal(model.mean_, model.get_covariance())
    assert_allclose(model.score_samples(X), density.logpdf(X))
    assert_allclose(model.get_precision() @ model.get_covariance(), np.eye(5), atol=1e-10)
    assert_allclose(em.PCA(scale="std", whiten=True).fit(X).get_covariance(), np.cov(X.T))


@kernel
@pytest.mark.parametrize("size", [0, 1e-10])
def test_small_noise_variance_is_accurate(size):
    X = np.round(9 * generate_noise(50, 2)) @ [[1, 0, 1], [0, 1, -2]] + size * generate_noise(50, 3, seed=1)
    expected = np.linalg.svd(X - X.mean(0), compute_uv=False)[2] ** 2 / 49 if size else 0
    assert_allclose(em.PCA(2).fit(X).noise_variance_, expected, rtol=1e-2)


def test_ignored_parameters_change_nothing():
    X, random = make_rows(50, 4), np.random.default_rng(0)
    options = {"copy": False, "tol": 1, "iterated_power": 0, "power_iteration_normalizer": "LU"}
    assert_same_fit(
        em.PCA(2, svd_solver="randomized", random_state=random, **options).fit(X), em.PCA(2).fit(X)
    )
    assert random.random() == np.random.default_rng(0).random()


@kernel
@pytest.mark.parametrize("unit", [1e-90, 1e140])
def test_axes_are_invariant_to_the_scale_of_the_data(solver, unit):
    X = make_rows(*SHAPES[solver])
    model = em.PCA(3).fit(X * unit)
    assert model.solver_ == solver
    assert_allclose(model.singular_values_, em.PCA(3).fit(X).singular_values_ * unit)


@kernel
def test_tiny_weights_on_many_float32_rows():
    X = make_rows(20_000, 20, np.float32)
    assert_allclose(
        em.PCA(2).fit(X, sample_weight=1e-90).explained_variance_, em.PCA(2).fit(X).explained_variance_, 1e-4
    )


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_underflow_from_tiny_values_and_weights_raises(container):
    with pytest.raises(ValueError, match="underflow"):
        em.PCA(2).fit(container(make_rows(600, 4) * 1e-30), sample_weight=1e-300)
