"""The `scale` parameter of `KMeans` and `MiniBatchKMeans`."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kmeans_cases import (
    DATA_GENERATORS,
    assert_same_fit,
    generate_noise,
    ignore_distinct_cluster_warning,
    problems,
)
from kmeans_reference import assert_nearest, to_dense
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import eigenmeans as em

pytestmark = pytest.mark.kernel

UNITS = np.array([1e-3, 1, 1e4, 7])
each_estimator = pytest.mark.parametrize("estimator", [em.KMeans, em.MiniBatchKMeans])
each_container = pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])


def generate_blobs(row_count=600, offset=0.0):
    return (generate_noise(row_count, 4) + 8 * np.eye(4)[np.arange(row_count) % 3]) * UNITS + offset


def compute_squared_distances(X, model):
    X = to_dense(X)
    return np.stack(
        [np.square((X - c) / model.scale_).sum(axis=1) for c in to_dense(model.cluster_centers_)], 1
    )


def assert_exact_predictions(model, X):
    expected = compute_squared_distances(X, model)
    assert_array_equal(model.predict(X), expected.argmin(axis=1))
    assert_allclose(-model.score(X), expected.min(axis=1).sum(), rtol=1e-11)
    distances = model.transform(X)
    is_float32 = distances.dtype == np.float32
    assert_allclose(distances, np.sqrt(expected), rtol=2e-7 if is_float32 else 1e-11, atol=1e-44 * is_float32)


@ignore_distinct_cluster_warning
@pytest.mark.parametrize("kind", DATA_GENERATORS)
@settings(max_examples=8)
@given(
    data=st.data(),
    estimator=st.sampled_from([em.KMeans, em.MiniBatchKMeans]),
    container=st.sampled_from([np.array, np.asfortranarray, sparse.csr_array]),
    scale=st.sampled_from(["std", "range"]),
)
def test_labels_inertia_and_distances_match_float64(kind, data, estimator, container, scale):
    X, k = data.draw(problems(kind))
    model = estimator(k, scale=scale, max_iter=5, random_state=0).fit(container(X))
    expected = compute_squared_distances(X, model)
    assert (model.cluster_centers_.dtype, model.scale_.dtype) == (X.dtype, np.float64)
    assert_array_equal(model.labels_, expected.argmin(axis=1))
    assert_allclose(model.inertia_, expected.min(axis=1).sum(), rtol=1e-11)
    assert_exact_predictions(model, container(X))
    assert_exact_predictions(model, container(X[:1]))


@each_container
@pytest.mark.parametrize(
    ("dtype", "offset"), [(np.uint8, 0), (np.float32, 1000), (np.int64, 1_700_000_000), (np.float64, -1e15)]
)
def test_lowest_index_wins_ties_on_integer_grid(dtype, offset, container):
    rng = np.random.default_rng(0)
    X = (rng.integers(9, size=(3000, 3)) + offset).astype(dtype)
    model = em.KMeans.from_centers((2 * rng.integers(5, size=(20, 3)) + offset).astype(dtype))
    model.scale_ = [0.3, 7.1, np.pi]
    two_nearest = np.sort(compute_squared_distances(X, model))[:, :2]
    assert np.count_nonzero(two_nearest[:, 0] == two_nearest[:, 1]) > 100
    assert_exact_predictions(model, container(X))


def test_distances_far_smaller_than_the_centers_are_accurate():
    model = em.KMeans.from_centers(generate_noise(5, 4) * 1e6)
    model.scale_ = UNITS
    assert_exact_predictions(
        model, np.tile(model.cluster_centers_, (600, 1)) + 1e-6 * generate_noise(3000, 4)
    )


@each_estimator
@each_container
@pytest.mark.parametrize("scale", ["std", "range"])
@pytest.mark.parametrize("weights", [None, np.arange(600) % 3, np.linspace(0, 1, 600)])
def test_scales_equal_those_of_pca(estimator, container, scale, weights):
    X = container(np.column_stack([generate_blobs(), np.full(600, 0.1), np.zeros(600)]))
    model = estimator(3, scale=scale).fit(X, sample_weight=weights)
    assert_allclose(model.scale_, em.PCA(1, scale=scale).fit(X, sample_weight=weights).scale_, rtol=1e-12)
    assert_array_equal(model.scale_[4:], 1)


@each_estimator
@each_container
@pytest.mark.parametrize("init", ["k-means++", "random", "array", "function"])
def test_fit_equals_fit_of_scaled_rows(estimator, container, init):
    X = generate_blobs(offset=[0, 0, 1.7e9, 0])
    scale = X.std(axis=0, ddof=1)

    def fit(rows, **options):
        inits = {"array": rows[:5], "function": lambda given, k, random_state: to_dense(given[:k])}
        states = []
        model = estimator(
            5,
            init=inits.get(init, init),
            n_init=1,
            tol=1e-3,
            random_state=0,
            callback=states.append,
            **options,
        )
        return model.fit(container(rows)), states[-1]

    (model, state), (expected, expected_state) = fit(X, scale="std"), fit(X / scale)
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.inertia_, expected.inertia_, rtol=1e-9)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_ * scale, rtol=1e-9)
    assert_allclose(state.centers, expected_state.centers * scale, rtol=1e-9)
    assert_allclose(state.distortion, expected_state.distortion, rtol=1e-9)


def test_integer_weights_equal_repeated_rows():
    X, weights = generate_blobs(), np.arange(600) % 4
    X[0] = 1e12  # has weight 0
    weighted = em.KMeans(3, init=X[1:4], scale="std").fit(X, sample_weight=weights)
    repeated = em.KMeans(3, init=X[1:4], scale="std").fit(np.repeat(X, weights, axis=0))
    for name in ("scale_", "cluster_centers_", "inertia_"):
        assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-10)


@each_container
def test_cosine_divides_by_scale_without_centering(container):
    X = generate_blobs(offset=3 * UNITS)
    model = em.KMeans(3, metric="cosine", scale="std", random_state=0).fit(container(X))
    expected = em.KMeans(3, metric="cosine", random_state=0).fit(X / model.scale_)
    assert_allclose(model.cluster_centers_ / model.scale_, expected.cluster_centers_, rtol=1e-9)
    assert_nearest(X / model.scale_, model.cluster_centers_ / model.scale_, model.labels_, cosine=True)
    assert_array_equal(model.predict(container(X)), model.labels_)
    assert_allclose(model.transform(container(X)), expected.transform(X / model.scale_), rtol=1e-9)
    assert_allclose([model.inertia_, -model.score(container(X))], expected.inertia_, rtol=1e-9)


def test_wide_sparse_rows_with_unused_columns():
    X = sparse.random_array((200, 20_000), density=5e-4, format="csr", rng=0)
    model = em.KMeans(4, scale="std", random_state=0).fit(X)
    assert_array_equal(model.labels_, compute_squared_distances(X, model).argmin(axis=1))
    assert_exact_predictions(model, X)


def test_one_column_is_optimal_and_identical_rows_have_zero_inertia():
    model = em.KMeans(2, scale="std").fit([[1.0], [2.0], [10.0], [12.0]])
    assert model.cluster_centers_.ravel().tolist() == [1.5, 11.0]
    assert em.KMeans(7, scale="std").fit(np.tile(generate_blobs(7), (9, 1))).inertia_ == 0


def test_partial_fit_keeps_scale_of_first_batch():
    X = generate_blobs()
    model, expected = (
        em.MiniBatchKMeans(3, scale="range", random_state=0),
        em.MiniBatchKMeans(3, random_state=0),
    )
    scale = np.ptp(X[:100], axis=0)
    for batch in np.split(X, 6):
        model.partial_fit(batch)
        expected.partial_fit(batch / scale)
        assert_array_equal(model.scale_, scale)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_ * scale, rtol=1e-9)
    assert_allclose(model.inertia_, expected.inertia_, rtol=1e-9)


@each_estimator
def test_predictions_follow_scale_attribute(estimator):
    X = generate_blobs()
    model = estimator(3, scale="std", random_state=0).fit(X)
    model.scale_[2] = 1
    model.cluster_centers_[0, 2] += 5000
    assert_exact_predictions(model, X)
    del model.scale_
    assert_nearest(X, model.cluster_centers_, model.predict(X))
    model.scale_ = UNITS
    assert_same_fit(model.set_params(scale=None).fit(X), estimator(3, random_state=0).fit(X))


@each_estimator
def test_saved_and_pickled_models_keep_scale(estimator, tmp_path):
    model = estimator(3, scale="std").fit(generate_blobs())
    em.save(model, tmp_path / "model.npz")
    for restored in (em.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(restored.predict(generate_blobs()), model.labels_)


def test_result_does_not_depend_on_thread_count():
    X = generate_blobs(20_000).astype(np.float32)
    assert_same_fit(*(em.KMeans(9, scale="std", random_state=0, n_threads=t).fit(X) for t in (1, 3)))


@each_estimator
def test_dense_input_is_not_copied(estimator):
    X = generate_noise(20_000, 100, np.float32)
    X.flags.writeable = False
    tracemalloc.start()
    try:
        estimator(3, scale="std", max_iter=2, random_state=0).fit(X).score(X)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < X.nbytes / 2


@each_estimator
@each_container
@pytest.mark.parametrize("row_count", [3, 5000])
def test_non_finite_input_error_reports_row_and_column(estimator, container, row_count):
    X = generate_blobs(row_count)
    model = estimator(2, scale="std").fit(X)
    X[-1, 2] = np.nan
    for method in (model.fit, model.predict, model.transform, model.score):
        with pytest.raises(ValueError, match=f"NaN at row {row_count - 1}, column 2"):
            method(container(X))


@each_estimator
def test_invalid_scale_is_rejected(estimator):
    X = generate_blobs()
    with pytest.raises(ValueError, match=r"scale.*'minmax'"):
        estimator(3, scale="minmax").fit(X)
    model = estimator(3).fit(X)
    for scale, message in [
        ([1, 2], r"shape \(2,\)"),
        ([1, 0, 1, 1], "0.0 at column 1"),
        ([np.nan] * 4, "nan"),
    ]:
        model.scale_ = scale
        with pytest.raises(ValueError, match=f"scale_ .*{message}"):
            model.predict(X)
