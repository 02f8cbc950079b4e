"""Small batches of dense rows, which are compared with the centers without packing them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kmeans_cases import DATA_GENERATORS, FLOAT_DTYPES, disable_small_batch_paths, generate_noise, seeds
from kmeans_reference import assert_nearest, compute_inertia, compute_means, compute_squared_distances
from numpy.testing import assert_allclose, assert_array_equal

import eigenmeans as em
from eigenmeans._runtime.native import core

pytestmark = pytest.mark.kernel

# Shorter than a SIMD vector, with and without a partial last vector, and several summation blocks long.
COLUMNS = st.sampled_from([1, 3, 8, 19, 64, 1023, 1024, 1600])


def pad_with_nan(X):
    """Return the same values with NaN past the end of each row."""
    padded = np.full((len(X), X.shape[1] + 3), np.nan, X.dtype)
    padded[:, :-3] = X
    return padded[:, :-3]


@pytest.mark.parametrize("kind", DATA_GENERATORS)
@settings(max_examples=20)
@given(seeds, COLUMNS, st.sampled_from(FLOAT_DTYPES), st.sampled_from(FLOAT_DTYPES))
def test_labels_distances_and_inertia_match_dataset_path(kind, seed, d, row_type, center_type):
    rng = np.random.default_rng(seed)
    n, k = rng.choice([1, 5, 17, 35]), rng.choice([1, 2, 7, 16, 41])
    X = DATA_GENERATORS[kind](rng, n + k, d, np.float32 in (row_type, center_type))
    # Some centers are rows of the batch, and some are equal.
    centers = X[rng.integers(n // 2, n + k, size=k)].astype(center_type)
    X, weights = pad_with_nan(X[:n].astype(row_type)), rng.random(n)
    model = em.KMeans.from_centers(centers)
    model.cluster_centers_ = pad_with_nan(centers)
    labels, distances = model.predict(X), model.transform(X)
    assert_nearest(X, centers, labels)
    assert_allclose(-model.score(X, sample_weight=weights), compute_inertia(X, centers, weights), rtol=1e-12)
    with disable_small_batch_paths():
        assert_array_equal(labels, model.predict(X))
        assert_allclose(distances, model.transform(X), rtol=1e-5 if row_type is np.float32 else 1e-13)


@pytest.mark.parametrize(("n", "d", "k"), [(1, 32, 50), (8, 70, 600), (40, 5000, 20), (60, 19, 4)])
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_typical_batches_take_direct_path_on_any_thread_count(dtype, n, d, k):
    X, centers = generate_noise(n, d, dtype), generate_noise(k, d, dtype, seed=1)
    expected, distances = compute_squared_distances(X, centers), np.empty((2, n, k), dtype)
    assert core.uses_direct_kernels(X, centers)
    assert_array_equal(core.find_nearest(X, centers, False, 2), expected.argmin(axis=1))
    min_squared = [core.assign_and_compute_inertia(X, weights, centers, False, 2)[1] for weights in np.eye(n)]
    assert_allclose(min_squared, expected.min(axis=1), rtol=1e-14)
    for threads in (1, 2):
        core.compute_distances(X, centers, False, threads, distances[threads - 1])
    assert_array_equal(*distances)
    assert_allclose(distances[0], np.sqrt(expected), rtol=8 * np.finfo(dtype).eps)


def test_predict_resolves_near_tie_below_float32_precision():
    centers = np.ones((2, 2000), np.float32)
    centers[:, -1] = [2e-4, 1e-4]
    assert em.KMeans.from_centers(centers).predict(np.zeros((1, 2000), np.float32)) == 1


@pytest.mark.parametrize("method", ["predict", "transform", "score"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_input_error_reports_row_and_column(value, method):
    model, X = em.KMeans.from_centers(generate_noise(600, 70)), generate_noise(9, 70)
    X[4, 5] = value
    with pytest.raises(ValueError, match="row 4, column 5"):
        getattr(model, method)(X)
    model.cluster_centers_[599, 69] = value
    with pytest.raises(ValueError, match="row 599, column 69"):
        getattr(model, method)(X[:4])


@pytest.mark.parametrize("kind", DATA_GENERATORS)
@settings(max_examples=8)
@given(seeds, COLUMNS, st.sampled_from(FLOAT_DTYPES), st.sampled_from([4, 60]))
def test_first_step_moves_each_center_to_mean_of_its_rows(kind, seed, d, dtype, n):
    rng = np.random.default_rng(seed)
    X, weights = DATA_GENERATORS[kind](rng, n, d, dtype is np.float32).astype(dtype), rng.random(n) + 0.1
    labels = em.KMeans.from_centers(X[:3]).predict(X)
    model = em.MiniBatchKMeans(3, init=X[:3], reassignment_ratio=0)
    model.partial_fit(pad_with_nan(X), sample_weight=weights)
    for label, mean in zip(np.unique(labels), compute_means(X, labels, weights), strict=True):
        tolerance = 16 * np.finfo(dtype).eps * np.abs(X[labels == label]).max(axis=0)
        assert (np.abs(model.cluster_centers_[label] - mean) <= tolerance).all()
