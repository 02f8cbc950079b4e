"""A stream of batches gives what PCA gives on all its rows."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kmeans_cases import FLOAT_DTYPES, assert_same_fit, generate_noise
from numpy.testing import assert_allclose, assert_array_equal
from pca_cases import MATRIX_KINDS, assert_exact, make_matrix
from scipy import sparse

import eigenmeans as em
from eigenmeans._estimators import incremental

X = generate_noise(60, 6) @ generate_noise(6, 6, seed=1) + 100


def assert_equals_batch_fit(model, X, weights=None, tolerance=1e-7):
    batch_model = em.PCA(model.n_components, scale=model.scale).fit(X, sample_weight=weights)
    assert (model.n_components_, model.n_samples_seen_) == (batch_model.n_components_, batch_model.n_samples_)
    assert_allclose(model.components_, batch_model.components_, atol=tolerance)
    for name in ("explained_variance_", "explained_variance_ratio_", "mean_", "scale_", "noise_variance_"):
        assert_allclose(getattr(model, name), getattr(batch_model, name), rtol=tolerance, err_msg=name)
    assert_allclose(model.var_, np.cov(X.T, aweights=weights, ddof=0).diagonal(), rtol=tolerance)


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("size", [1, 5, 6, 7, 59])
@pytest.mark.parametrize(("n_components", "scale"), [(None, None), (0.9, "std"), (2, "range")])
def test_batches_of_any_size_in_any_order(dtype, convert, size, n_components, scale):
    model, rows = em.IncrementalPCA(n_components, scale=scale), X.astype(dtype)
    for first in np.random.default_rng(0).permutation(range(0, len(X), size)):
        model.partial_fit(convert(rows[first : first + size]))
    assert_equals_batch_fit(model, rows, tolerance=1e-4 if dtype == np.float32 else 1e-7)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("kind", MATRIX_KINDS)
@pytest.mark.parametrize(("n_components", "scale"), [(3, None), (0.9, "std"), (None, None)])
def test_wide_rows_are_exact_at_small_and_large_row_counts(n_components, scale, kind, dtype):
    rows, model = make_matrix(kind, 260, 410, dtype, 0), em.IncrementalPCA(n_components, scale=scale)
    for first, end in ((0, 1), (1, 30), (30, 100), (100, 260)):
        model.partial_fit(rows[first:end])
        if end >= 100:
            assert_exact(model, rows[:end], scale)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_few_wide_rows_need_no_covariance(dtype):
    model = em.IncrementalPCA(3).fit(generate_noise(40, 500, dtype))
    assert model.solver_ == "gram"
    assert len(pickle.dumps(model)) < 8 * 500**2 / 4


@pytest.mark.kernel
def test_a_first_sparse_batch_that_is_square():
    model = em.IncrementalPCA().partial_fit(sparse.csr_array(X[:6])).partial_fit(X[6:])
    assert_equals_batch_fit(model, X)


@pytest.mark.kernel
@pytest.mark.parametrize("types", [("f4", "f8", "u1"), ("f8", "f4", "f4"), ("u1", "f4", "i8")])
@pytest.mark.parametrize("cuts", [(2, 4), (20, 40)])
def test_batches_of_mixed_types(types, cuts):
    model = em.IncrementalPCA()
    for batch, dtype in zip(np.split(X.round(), cuts), types, strict=True):
        model.partial_fit(batch.astype(dtype))
    assert model.components_.dtype == np.float64
    assert_equals_batch_fit(model, X.round())


@pytest.mark.kernel
@pytest.mark.parametrize("unit", [1, 0.3, 1e-200])
def test_weighted_batches_including_zero_weight_batches(unit):
    weights = np.random.default_rng(0).integers(4, size=60) * unit
    weights[:10] = weights[30:40] = 0
    model = em.IncrementalPCA(3, scale="range")
    for first in range(0, 60, 10):
        model.partial_fit(X[first : first + 10], sample_weight=weights[first : first + 10])
    assert_equals_batch_fit(model, X, weights)


def test_integer_weights_followed_by_fractional_weights():
    model = em.IncrementalPCA().partial_fit(X[:30]).partial_fit(X[30:], sample_weight=0.25)
    assert_equals_batch_fit(model, X, np.repeat([1, 0.25], 30))


@pytest.mark.parametrize("n_components", [4, "mle"])
def test_model_is_usable_after_the_first_batch(n_components):
    model = em.IncrementalPCA(n_components).partial_fit(X[:2])
    assert model.transform(X).shape == (60, 2)
    assert_equals_batch_fit(model.partial_fit(X[2:]), X)


@pytest.mark.parametrize("weight", [None, 0, [0] * 6])
def test_rejected_batch_leaves_the_model_unchanged(weight):
    model, invalid_rows = em.IncrementalPCA().partial_fit(X), np.where(np.eye(6, k=5), np.nan, 0)
    with pytest.raises(ValueError, match="row 0, column 5"):
        model.partial_fit(invalid_rows, sample_weight=weight)
    with pytest.raises(ValueError, match="expecting 6 features"):
        model.partial_fit(X[:6, :5], sample_weight=weight)
    assert_equals_batch_fit(model, X)


def test_range_scaling_after_the_first_batch_raises():
    model = em.IncrementalPCA().partial_fit(X.astype(np.float32))
    with pytest.raises(ValueError, match="before the first batch"):
        model.set_params(scale="range").partial_fit(X)


def test_lazy_axes_are_correct_after_copying_and_under_concurrent_reads(tmp_path):
    model = em.IncrementalPCA(3).partial_fit(X)
    em.save(model, tmp_path / "model")
    copies = [pickle.loads(pickle.dumps(model)), em.load(tmp_path / "model"), *[model] * 6]
    with ThreadPoolExecutor(4) as pool:
        for scores in pool.map(lambda copy: copy.transform(X), copies):
            assert_array_equal(scores, em.IncrementalPCA(3).fit_transform(X))
    assert_same_fit(copies[1], model)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_long_stream_resumes_after_saving(tmp_path, dtype):
    rows, model = (generate_noise(300, 4) + 5).astype(dtype), em.IncrementalPCA(3, scale="range")
    for count, row in enumerate(rows, 1):
        model.partial_fit(row[None])
        if count in (32, 33, 34, 299, 300):
            em.save(model, tmp_path / "model")
            model = em.load(tmp_path / "model")
            assert_equals_batch_fit(model, rows[:count], tolerance=1e-4 if dtype == np.float32 else 1e-7)


def test_partial_fit_during_decomposition_leaves_no_stale_axes(monkeypatch):
    model, decomposed = em.IncrementalPCA().partial_fit(X[:30]), incremental._compute_decomposed_attributes
    with monkeypatch.context() as patch:
        patch.setattr(
            incremental,
            "_compute_decomposed_attributes",
            lambda *given: model.partial_fit(X[30:]) and decomposed(*given),
        )
        assert model.n_components_ == 6
    assert_equals_batch_fit(model, X)


def test_transform_follows_assigned_attributes():
    model = em.IncrementalPCA(2).partial_fit(X[:30])
    model.components_, model.mean_ = np.eye(2, 6), np.zeros(6)
    assert_allclose(model.transform(X), X[:, :2])


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_fit_in_steps(monkeypatch, convert):
    monkeypatch.setattr(incremental, "_ENTRIES_PER_STEP", 20 * 6)
    assert_equals_batch_fit(em.IncrementalPCA(callback=lambda _: True).fit(convert(X)), X[:20])
    model, weights, invalid_rows = (
        em.IncrementalPCA(callback=lambda _: False),
        np.repeat([1, 0, 2], 20),
        X.copy(),
    )
    assert_allclose(model.fit(convert(X), sample_weight=weights).mean_, np.average(X, 0, weights))
    invalid_rows[33, 1] = np.inf
    for given in (None, weights):
        with pytest.raises(ValueError, match="row 33, column 1"):
            model.fit(convert(invalid_rows), sample_weight=given)


def test_covariance_that_exceeds_memory_raises():
    with pytest.raises(MemoryError, match="3000000 x 3000000 covariance"):
        em.IncrementalPCA(1).partial_fit(sparse.eye_array(2, 3_000_000))
