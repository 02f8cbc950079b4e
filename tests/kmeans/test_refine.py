"""Refinement: the split-merge search for a better local optimum."""

import kmeans_reference
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kmeans_cases import assert_same_fit, generate_noise, ignore_distinct_cluster_warning, problems, seeds
from numpy.testing import assert_allclose

import eigenmeans as em

pytestmark = pytest.mark.kernel


def generate_separated_clusters(k, d, seed=0):
    """Return well separated clusters of unequal size, and their inertia."""
    rng = np.random.default_rng(seed)
    grid = [int(np.ceil(k ** (1 / min(d, 8))))] * min(d, 8)
    centers = np.zeros((k, d))
    centers[:, :8] = np.transpose(np.unravel_index(rng.choice(np.prod(grid), k, replace=False), grid))
    labels = np.repeat(np.arange(k), rng.integers(15, 45, k))
    X = 9 * centers[labels] + rng.standard_normal((len(labels), d))
    return X, kmeans_reference.compute_inertia(X, kmeans_reference.compute_means(X, labels))


@ignore_distinct_cluster_warning
@pytest.mark.parametrize("refine", ["auto", "thorough"])
@settings(max_examples=40)
@given(
    problem=st.sampled_from(["blobs", "ties", "duplicates", "offset", "outlier"]).flatmap(problems),
    seed=seeds,
    init=st.sampled_from(["k-means++", "random"]),
    empty_cluster=st.sampled_from(["reseed", "drop"]),
    weighted=st.booleans(),
)
def test_refining_is_never_worse_and_is_reproducible(refine, problem, seed, init, empty_cluster, weighted):
    X, k = problem
    weights = np.r_[1, np.random.default_rng(seed).integers(4, size=len(X) - 1)] if weighted else None
    options = {"init": init, "n_init": 1 + seed % 2, "empty_cluster": empty_cluster, "random_state": seed}
    unrefined, model, again = (
        em.KMeans(k, refine=mode, **options).fit(X, sample_weight=weights) for mode in (False, refine, refine)
    )
    assert model.inertia_ <= unrefined.inertia_ * (1 + 1e-12)
    assert_same_fit(model, again)
    kmeans_reference.assert_nearest(X, model.cluster_centers_, model.labels_)
    assert_allclose(
        model.inertia_, kmeans_reference.compute_inertia(X, model.cluster_centers_, weights), rtol=1e-10
    )
    assert model.distortion_ == model.history_[-1] == model.restart_distortions_.min()


@pytest.mark.parametrize(("k", "d"), [(49, 2), (120, 3), (40, 30)])
def test_default_refinement_finds_generating_clusters(k, d):
    X, optimum = generate_separated_clusters(k, d)
    ratios = [em.KMeans(k, random_state=seed).fit(X).inertia_ / optimum for seed in range(12)]
    assert max(ratios) < 1.005


def test_init_array_is_refined_only_on_request():
    X, optimum = generate_separated_clusters(25, 2)
    unrefined = em.KMeans(25, init=X[:25], refine=False).fit(X)
    assert unrefined.inertia_ > 2 * optimum
    assert_same_fit(em.KMeans(25, init=X[:25]).fit(X), unrefined)
    assert em.KMeans(25, init=X[:25], refine="thorough", random_state=0).fit(X).inertia_ < 1.005 * optimum


def test_default_refinement_stops_early_at_optimum():
    X, optimum = generate_separated_clusters(9, 2)
    states = []
    assert em.KMeans(9, random_state=0, callback=states.append).fit(X).inertia_ < 1.005 * optimum
    assert sum(state.stage == "refine" for state in states) <= 3


def test_thorough_refinement_lowers_inertia_on_unclustered_data():
    X = generate_noise(1000, 4)
    unrefined, default, thorough = (
        np.mean([em.KMeans(50, refine=refine, random_state=seed).fit(X).inertia_ for seed in range(4)])
        for refine in (False, "auto", "thorough")
    )
    assert unrefined > default > thorough
