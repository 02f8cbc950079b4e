"""Mini-batch K-means."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kmeans_cases import DATA_GENERATORS, FLOAT_DTYPES, assert_same_fit, generate_noise, make_column, problems
from kmeans_reference import assert_nearest, compute_inertia, compute_means, compute_squared_distances
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster

import eigenmeans as em

pytestmark = pytest.mark.kernel


@pytest.mark.parametrize("kind", DATA_GENERATORS)
@settings(max_examples=6)
@given(data=st.data(), container=st.sampled_from([np.array, sparse.csr_array]))
def test_labels_and_inertia_are_exact(kind, data, container):
    X, k = data.draw(problems(kind))
    for method in ("fit", "partial_fit"):
        model = getattr(em.MiniBatchKMeans(k, batch_size=50, max_iter=3, random_state=0), method)(
            container(X)
        )
        assert model.cluster_centers_.dtype == X.dtype
        assert_nearest(X, model.cluster_centers_, model.labels_)
        assert_allclose(model.inertia_, compute_inertia(X, model.cluster_centers_), rtol=1e-10)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_each_center_is_mean_of_its_assigned_rows(dtype, container):
    X, weights = generate_noise(600, 3, dtype) + 20, np.random.default_rng(0).integers(4, size=600)
    model = em.MiniBatchKMeans(5, init=X[:5], reassignment_ratio=0)
    centers, labels = X[:5], []
    for end in range(100, 700, 100):
        batch = slice(end - 100, end)
        labels.extend(compute_squared_distances(X[batch], centers).argmin(axis=1))
        centers = model.partial_fit(container(X[batch]), sample_weight=weights[batch]).cluster_centers_
        memberships = np.eye(5)[labels] * weights[:end, None]
        assert_allclose(
            centers, (memberships / memberships.sum(axis=0)).T @ X[:end], rtol=8 * np.finfo(dtype).eps
        )
    assert model.n_steps_ == 6


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("n", [1, 7, 60])
def test_small_batch_moves_only_its_nearest_centers(n, dtype):
    centers, X = generate_noise(300, 200, dtype), generate_noise(n, 200, dtype, seed=1)
    centers[7] = centers[250] = X[0] + 1 / 8
    weights = np.arange(1, n + 1)
    model = em.MiniBatchKMeans(300)
    model.cluster_centers_ = given_centers = centers.copy()
    assert_allclose(-model.score(X, sample_weight=weights), compute_inertia(X, centers, weights), rtol=1e-12)
    model.partial_fit(X, sample_weight=weights)
    assert_array_equal(given_centers, centers)
    labels = compute_squared_distances(X, centers).argmin(axis=1)
    centers[np.unique(labels)] = compute_means(X, labels, weights)
    assert_allclose(model.cluster_centers_, centers, atol=8 * np.finfo(dtype).eps)
    assert_nearest(X, model.cluster_centers_, model.labels_)
    assert_allclose(model.inertia_, compute_inertia(X, model.cluster_centers_, weights), rtol=1e-12)


def test_inertia_is_comparable_to_scikit_learn():
    X = generate_noise(5000, 8) + 3 * generate_noise(20, 8, seed=1)[np.arange(5000) % 20]
    ours, theirs = (
        np.mean(
            [library.MiniBatchKMeans(20, batch_size=256, random_state=s).fit(X).inertia_ for s in range(8)]
        )
        for library in (em, cluster)
    )
    assert ours < 1.05 * theirs


def test_sparse_matches_dense():
    X = np.maximum(generate_noise(900, 12), 0)
    ours, expected = (
        em.MiniBatchKMeans(6, batch_size=64, random_state=0).fit(form) for form in (sparse.csc_array(X), X)
    )
    assert_allclose(ours.cluster_centers_, expected.cluster_centers_, atol=1e-12)


def test_batches_are_drawn_by_weight():
    X, weights = make_column(*[0, 10, 1e6] * 1000), [1, 3, 0] * 1000
    model = em.MiniBatchKMeans(1, compute_labels=False, random_state=0).fit(X, sample_weight=weights)
    assert_allclose(model.cluster_centers_, 7.5, rtol=0.03)
    assert_allclose(model.inertia_, compute_inertia(X, [[7.5]], weights), rtol=0.1)
    assert not hasattr(model, "labels_")


@pytest.mark.parametrize(("ratio", "moves"), [(0, False), (0.01, True)])
def test_center_without_rows_is_reassigned(ratio, moves):
    model = em.MiniBatchKMeans(2, init=make_column(0, 1e3), reassignment_ratio=ratio, random_state=0)
    assert (model.fit(generate_noise(500, 1)).cluster_centers_.max() < 10) == moves


def test_short_batch_reassigns_no_center():
    model = em.MiniBatchKMeans(3, init=make_column(0, 10, 20)).partial_fit(make_column(0, 0, 0))
    assert_array_equal(model.partial_fit(make_column(4)).cluster_centers_, make_column(1, 10, 20))


def test_stopping_rules():
    def fit(**options):
        return em.MiniBatchKMeans(4, batch_size=100, max_iter=30, random_state=0, **options).fit(X)

    X = generate_noise(1000, 2)
    full = fit(max_no_improvement=None)
    assert (full.n_steps_, full.n_iter_) == (300, 30)
    assert 10 < fit().n_steps_ < fit(max_no_improvement=40).n_steps_ < 300
    assert 5 < fit(max_no_improvement=None, tol=1e-4).n_steps_ < 300
    assert fit(callback=lambda state: state.step == 3).n_steps_ == 3


def test_fit_resets_state_and_partial_fit_resumes():
    X = generate_noise(400, 2)
    model = em.MiniBatchKMeans(3, random_state=0).partial_fit(X + 9).fit(X)
    assert_same_fit(model, em.MiniBatchKMeans(3, random_state=0).fit(X))
    earlier, steps = model.cluster_centers_, model.n_steps_
    earlier_copy = earlier.copy()
    model.partial_fit(X[:1])
    assert model.n_steps_ == steps + 1
    assert 0 < np.abs(model.cluster_centers_ - earlier_copy).max() < 0.01
    assert_array_equal(earlier, earlier_copy)


def test_partial_fit_resumes_from_assigned_centers():
    model = em.MiniBatchKMeans(2)
    model.cluster_centers_ = [[0], [10]]
    assert_array_equal(model.partial_fit(make_column(1, 2, 12)).cluster_centers_, make_column(1.5, 12))


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_float32_batch_does_not_round_float64_centers(container):
    model = em.MiniBatchKMeans(2, init=make_column(0, 1e9)).partial_fit(make_column(0.1, 1e9 + 1))
    model.partial_fit(container(make_column(0, dtype=np.float32)))
    assert_array_equal(model.cluster_centers_, make_column(0.05, 1e9 + 1))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("values", "weights", "mean"),
    [([1e20, 1, 3], [1e-30, 1, 1], 2 + 5e-11), ([1e-200, 2e-200, 6e-200], [1e-150] * 3, 3e-200)],
)
def test_update_is_accurate_with_tiny_weights(values, weights, mean, container):
    X = np.array(values)[:, None]
    model = em.MiniBatchKMeans(1, init=X[1:2]).partial_fit(container(X), sample_weight=weights)
    assert_allclose(model.cluster_centers_, [[mean]], rtol=1e-14)
