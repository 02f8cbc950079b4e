"""Each textbook step against its formula."""

import kmeans_reference
import numpy as np
import pytest
from kmeans_cases import FLOAT_DTYPES, generate_noise
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from eigenmeans import steps

pytestmark = pytest.mark.kernel
each_float_dtype = pytest.mark.parametrize("dtype", FLOAT_DTYPES)
each_container = pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
each_shape = pytest.mark.parametrize("shape", [(7, 1), (301, 5), (90, 33), (9, 20)])
X = generate_noise(12, 3)


@each_container
def test_initial_centroids_are_distinct_rows(container):
    rows = np.vstack([np.zeros((200, 3)), -np.zeros((200, 3)), X[:3]])
    assert_array_equal(
        np.unique(steps.init_centroids(container(rows), 4, 0), axis=0), np.unique(rows, axis=0)
    )
    assert steps.init_centroids(container(rows), 6, 0).shape == (6, 3)


def test_initial_centroids_depend_on_random_state():
    assert_array_equal(steps.init_centroids(X, 3, 5), steps.init_centroids(X, 3, 5))
    assert {steps.init_centroids(X, 1, seed)[0, 0] for seed in range(100)} == set(X[:, 0])


@each_float_dtype
@each_container
@each_shape
def test_one_kmeans_iteration_matches_reference(dtype, container, shape):
    rows = generate_noise(*shape, dtype) + 1000
    labels = steps.closest_centroids(container(rows), rows[:4])
    kmeans_reference.assert_nearest(rows, rows[:4], labels)
    centroids = steps.compute_centroids(container(rows), labels, 4)
    assert centroids.dtype == dtype
    assert_allclose(centroids, kmeans_reference.compute_means(rows, labels), rtol=4 * np.finfo(dtype).eps)
    others = (labels + 1) % 4
    squared = kmeans_reference.compute_squared_distances(rows, centroids)[np.arange(len(rows)), others]
    assert_allclose(steps.distortion(container(rows), centroids, others), squared.mean(), rtol=1e-6)


def test_mean_of_small_distant_cluster_is_accurate():
    rows, labels = generate_noise(5000, 2) + 1e12, np.zeros(5000, int)
    rows[1:3], labels[1:3] = X[:2, :2], 1
    assert_allclose(steps.compute_centroids(rows, labels, 2)[1], X[:2, :2].mean(0), rtol=1e-14)


@each_float_dtype
@each_shape
@pytest.mark.parametrize("scale", ["std", "range", None])
def test_normalize_features(dtype, shape, scale):
    rows = np.column_stack([generate_noise(*shape) + 1000, np.full(shape[0], 0.1)]).astype(dtype)
    normalized, mean, divisor = steps.normalize_features(rows, scale)
    float64_rows = rows.astype(float)
    expected = {
        "std": float64_rows.std(0, ddof=1),
        "range": np.ptp(float64_rows, 0),
        None: np.ones(len(mean)),
    }[scale]
    assert_allclose(mean, float64_rows.mean(0), rtol=1e-13)
    assert_allclose(divisor, [*expected[:-1], 1])
    assert normalized.dtype == dtype
    assert_allclose(normalized, (float64_rows - mean) / divisor, rtol=np.finfo(dtype).eps)
    assert not normalized[:, -1].any()


@each_float_dtype
@each_container
@each_shape
def test_covariance_and_its_svd(dtype, container, shape):
    rows = generate_noise(*shape, dtype) + 1
    sigma = rows.T.astype(float) @ rows / len(rows)
    error = 50 * np.finfo(dtype).eps * np.trace(sigma)
    assert_allclose(steps.covariance(container(rows)), sigma, atol=error, rtol=0)
    U, S = steps.pca(container(rows))
    assert U.dtype == S.dtype == dtype
    assert S.min() >= 0
    assert_allclose(S, np.linalg.svd(sigma, compute_uv=False), atol=error, rtol=0)
    assert_allclose(U * S @ U.T, sigma, atol=error, rtol=0)
    assert_allclose(U.T @ U, np.eye(len(S)), atol=error)
    assert_array_equal(U.max(0), np.abs(U).max(0))


@pytest.mark.parametrize(
    ("S", "retained", "k"),
    [
        ([6, 3, 1], 0.6, 1),
        ([6, 3, 1], 0.61, 2),
        ([0.1] * 10, 0.8, 8),
        (np.float32([0.7, 0.2, 0.1]), 0.9, 2),
        ([5, 1, 0], 1, 2),
        ([0, 0], 0.99, 1),
        ([1e308, 1e308, 1e308], 0.6, 2),
    ],
)
def test_components_for_variance(S, retained, k):
    assert steps.components_for_variance(S, retained) == k


@each_float_dtype
@each_container
@each_shape
def test_project_and_recover(dtype, container, shape):
    rows, U, k = (
        generate_noise(*shape, dtype),
        generate_noise(shape[1], shape[1], seed=1),
        (shape[1] + 1) // 2,
    )
    Z, error = steps.project(container(rows), U, k), 500 * np.finfo(dtype).eps
    assert Z.dtype == dtype
    assert_allclose(Z, rows @ U[:, :k], atol=error, rtol=0)
    assert_allclose(steps.recover(Z, U, k), Z @ U[:, :k].T, atol=error, rtol=0)


@pytest.mark.parametrize(
    "step",
    [
        lambda X: steps.closest_centroids(X, np.eye(3)),
        lambda X: steps.compute_centroids(X, np.arange(12) % 2, 2),
        lambda X: steps.distortion(X, np.eye(3), np.arange(12) % 2),
        lambda X: steps.init_centroids(X, 12),
        lambda X: steps.project(X, np.eye(3), 1),
        lambda X: steps.recover(X, np.eye(3), 3),
        steps.normalize_features,
        steps.covariance,
        steps.pca,
    ],
)
def test_nan_error_reports_row_and_column(step):
    with pytest.raises(ValueError, match="row 1, column 2"):
        step(np.where(np.arange(36).reshape(12, 3) == 5, np.nan, X))


@pytest.mark.parametrize(
    ("step", "arguments", "message"),
    [
        (steps.init_centroids, (X, 13), "more than the 12 rows"),
        (steps.closest_centroids, (X, np.eye(2)), "columns"),
        (steps.compute_centroids, (X, [0, 2] * 6, 3), "Cluster 1 is empty"),
        (steps.compute_centroids, (X, [0, 2] * 6, 10**12), "Cluster 1 is empty"),
        (steps.compute_centroids, (X, [1, 2] * 6, 2), "from 0 to 1"),
        (steps.distortion, (X, X[:2], [0.0] * 12), "12 integers"),
        (steps.distortion, (X, np.eye(2), [0] * 12), "columns"),
        (steps.normalize_features, (X, "max"), "scale"),
        (steps.normalize_features, (sparse.csr_array(X),), "make it dense"),
        (steps.covariance, (np.float32(X * 1e30),), "overflow"),
        (steps.pca, (X + 1e200,), "overflow"),
        (steps.components_for_variance, (np.eye(2),), "vector of variances"),
        (steps.components_for_variance, ([1, -1],), "vector of variances"),
        (steps.components_for_variance, (["2", "1"],), "vector of variances"),
        (steps.components_for_variance, ([2, 1], 99), "such as 0.99"),
        (steps.project, (X, np.eye(2), 1), "U has 2 rows"),
        (steps.project, (X, np.eye(3), 4), "the 3 columns of U"),
        (steps.recover, (X, np.eye(3), 2), "k is 2"),
    ],
)
def test_invalid_arguments_are_rejected(step, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        step(*arguments)


def test_masked_labels_and_variances_are_rejected():
    with pytest.raises(ValueError, match=r"labels.*mask"):
        steps.compute_centroids([[0.0], [1.0]], np.ma.array([0, 1], mask=[False, True]), 2)
    with pytest.raises(ValueError, match=r"S.*mask"):
        steps.components_for_variance(np.ma.array([2.0, 1.0], mask=[False, True]))
