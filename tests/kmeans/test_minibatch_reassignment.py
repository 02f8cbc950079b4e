"""`reassignment_ratio` moves unused centers, and keeps those of small, distant clusters."""

import numpy as np
import pytest
from kmeans_cases import generate_noise
from kmeans_reference import compute_inertia, compute_means
from scipy import sparse

import eigenmeans as em

each_container = pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])


def generate_clusters(seed, small_fraction=0.005, column_count=2, row_count=20_000):
    """Return rows in two large clusters and a small, distant one, their means, and the optimal inertia."""
    rng = np.random.default_rng(seed)
    small_count = round(small_fraction * row_count)
    labels = rng.permutation(
        np.repeat([0, 1, 2], [row_count // 2, row_count // 2 - small_count, small_count])
    )
    centers = np.zeros((3, column_count))
    centers[1, 0], centers[2, -1] = 20, 1000
    X = centers[labels] + rng.standard_normal((row_count, column_count))
    return X, compute_means(X, labels), compute_inertia(X, compute_means(X, labels))


@each_container
@pytest.mark.parametrize("column_count", [1, 2, 30])
@pytest.mark.parametrize("batch_size", [64, 1024])
def test_fit_keeps_center_of_small_distant_cluster(container, column_count, batch_size):
    for seed in range(3):
        X, _, optimum = generate_clusters(seed, 0.003, column_count)
        model = em.MiniBatchKMeans(3, batch_size=batch_size, init_size=3072, random_state=seed)
        assert model.fit(container(X)).inertia_ < 1.01 * optimum


@pytest.mark.parametrize("init", ["k-means++", "array"])
def test_fit_keeps_center_that_no_batch_has_sampled(init):
    for seed in range(3):
        X, centers, optimum = generate_clusters(seed, small_fraction=2e-4)
        options = {"init": centers if init == "array" else init, "batch_size": 32, "init_size": len(X)}
        assert em.MiniBatchKMeans(3, random_state=seed, **options).fit(X).inertia_ < 1.01 * optimum


@each_container
@pytest.mark.parametrize("weight", [None, 1e-9, 1e9])
def test_partial_fit_keeps_center_of_cluster_absent_from_later_batches(container, weight):
    X, _, optimum = generate_clusters(0)
    model = em.MiniBatchKMeans(3, random_state=0).partial_fit(container(X[:3000]), sample_weight=weight)
    for batch in np.array_split(X[X[:, -1] < 500], 40):
        model.partial_fit(container(batch), sample_weight=weight)
    assert compute_inertia(X, model.cluster_centers_) < 1.01 * optimum


def test_partial_fit_keeps_initial_center_absent_from_first_batches():
    X, centers, optimum = generate_clusters(0)
    model = em.MiniBatchKMeans(3, init=centers, random_state=0)
    for batch in [*np.split(X[X[:, -1] < 500][:300], 6), *np.split(X[:3000], 60)]:
        model.partial_fit(batch)
    assert compute_inertia(X, model.cluster_centers_) < 1.01 * optimum


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_cluster_with_small_weight_keeps_its_center(method):
    X, centers, _ = generate_clusters(0, small_fraction=0.3)
    weights = np.where(X[:, -1] > 500, 0.005, 1)
    model = getattr(em.MiniBatchKMeans(3, init=centers, random_state=0), method)(X, sample_weight=weights)
    assert model.inertia_ < 1.01 * compute_inertia(X, centers, weights)


@each_container
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("center_count", [2, 5])
def test_one_of_several_centers_in_small_cluster_stays(container, method, center_count):
    X, centers, optimum = generate_clusters(0)
    init = np.vstack([centers[:2], X[X[:, -1] > 500][:center_count]])
    model = getattr(em.MiniBatchKMeans(len(init), init=init, random_state=0), method)(container(X))
    assert np.count_nonzero(model.cluster_centers_[:, -1] > 500) == 1
    assert model.inertia_ < optimum


@pytest.mark.parametrize("factor", [1e-200, 1e140])
def test_decision_does_not_depend_on_magnitude(factor):
    X, centers, _ = generate_clusters(0)
    init = np.vstack([centers, [-5000, 0]]) * factor
    model = em.MiniBatchKMeans(4, init=init, random_state=0).fit(X * factor)
    assert model.cluster_centers_[2, -1] > 500 * factor
    assert model.cluster_centers_[3, 0] > -10 * factor


def test_decision_is_made_in_scaled_units():
    X, centers, _ = generate_clusters(0)
    units = [1, 1e-6]
    model = em.MiniBatchKMeans(3, init=centers * units, scale="std", random_state=0).fit(X * units)
    assert model.cluster_centers_[2, -1] > 500e-6


@each_container
def test_partial_fit_moves_centers_that_receive_no_rows(container):
    model = em.MiniBatchKMeans(3, init=[[0, 0], [1e6, 0], [1e6, 1]], random_state=0)
    for batch in np.split(generate_noise(3000, 2), 30):
        model.partial_fit(container(batch))
    assert np.abs(model.cluster_centers_).max() < 5


def test_center_of_single_outlier_moves_to_cluster_without_center():
    X = generate_noise(20_000, 2) + np.array([[0, 0], [20, 0]])[np.arange(20_000) % 2]
    X[0] = [0, 60]
    model = em.MiniBatchKMeans(2, init=[[10, 0], [0, 60]], random_state=0).fit(X)
    assert model.cluster_centers_[:, 1].max() < 1
