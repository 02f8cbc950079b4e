"""Initial centers are sampled with the distributions of k-means++ and of random initialization."""

from collections import Counter
from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kmeans_cases import ASSIGNMENT_PATHS, DATA_GENERATORS, force_path, generate_noise, make_column, problems
from kmeans_reference import compute_inertia, compute_squared_distances
from numpy.testing import assert_array_equal
from scipy import stats

import eigenmeans as em

pytestmark = pytest.mark.kernel

POINTS = np.array([[0.0, 0], [1, 0], [3, 1], [0, 4], [50, 50]])
WEIGHTS = np.array([3, 1, 2, 0.5, 0])


def assert_distribution(probabilities, outcomes):
    counts = Counter(outcomes)
    possible = [outcome for outcome, probability in probabilities.items() if probability > 0]
    assert set(counts) <= set(possible)
    expected = [probabilities[outcome] * len(outcomes) for outcome in possible]
    assert stats.chisquare([counts[outcome] for outcome in possible], expected).pvalue > 1e-4


@pytest.mark.parametrize("trials", [1, 2])
@pytest.mark.parametrize("weighted", [False, True])
def test_two_centers_have_distribution_of_greedy_kmeans_plusplus(trials, weighted):
    X, weights = (POINTS, WEIGHTS) if weighted else (POINTS[:4], np.ones(4))
    probabilities = Counter()
    for first in range(len(X)):
        potential = weights * compute_squared_distances(X, X[[first]])[:, 0]
        for drawn in product(range(len(X)), repeat=trials):
            _, _, best = min(
                (compute_inertia(X, X[[first, row]], weights), i, row) for i, row in enumerate(drawn)
            )
            probabilities[first, best] += (
                weights[first] / weights.sum() * np.prod(potential[[*drawn]] / potential.sum())
            )
    options = {"n_local_trials": trials, "sample_weight": weights if weighted else None}
    assert_distribution(
        probabilities, [tuple(em.kmeans_plusplus(X, 2, random_state=s, **options)[1]) for s in range(2000)]
    )


def test_rows_in_every_chunk_can_be_drawn():
    X, rows = np.zeros((5001, 1)), [0, 255, 256, 2600, 4999, 5000]
    X[rows, 0] = [1, 2, -1, 3, -2, 1]
    drawn = [em.kmeans_plusplus(X, 2, n_local_trials=1, random_state=seed)[1] for seed in range(600)]
    assert_distribution({row: X[row, 0] ** 2 / 20 for row in rows}, [b for a, b in drawn if a not in rows])


@pytest.mark.parametrize("path", ASSIGNMENT_PATHS[1::2], ids=str)
def test_with_enough_trials_each_center_is_best_row(path):
    X = generate_noise(25, 9)
    with force_path(path):
        _, rows = em.kmeans_plusplus(X, 6, n_local_trials=3000, random_state=0)
    for count in range(1, 6):
        inertias = [compute_inertia(X, X[[*rows[:count], row]]) for row in range(len(X))]
        assert inertias[rows[count]] <= min(inertias) * (1 + 1e-12)


@pytest.mark.parametrize("kind", DATA_GENERATORS)
@settings(max_examples=10)
@given(data=st.data())
def test_initial_centers_are_distinct_rows_and_equal_on_every_path(kind, data):
    X, k = data.draw(problems(kind))
    centers, rows = em.kmeans_plusplus(X, k, random_state=0)
    assert_array_equal(centers, X[rows], strict=True)
    assert len(np.unique(centers, axis=0)) == min(k, len(np.unique(X, axis=0)))
    for path in ASSIGNMENT_PATHS:
        with force_path(path):
            assert_array_equal(em.kmeans_plusplus(X, k, random_state=0)[1], rows)


@pytest.mark.parametrize("weights", [None, np.array([3, 1, 2])])
def test_random_init_samples_without_replacement(weights):
    # With a cluster for each row, the centers stay where they were drawn.
    X, w = make_column(0, 1, 2), np.ones(3) if weights is None else weights
    models = (em.KMeans(3, init="random", n_init=1, refine=False, random_state=seed) for seed in range(1000))
    drawn = [model.fit(X, sample_weight=weights).cluster_centers_[:, 0] for model in models]
    # The weighted draw lists its rows from the last to the first.
    probabilities = {(c, b, a): w[a] / w.sum() * w[b] / (w[b] + w[c]) for a, b, c in permutations(range(3))}
    assert_distribution(probabilities, [tuple(rows) for rows in drawn])


@pytest.mark.parametrize("estimator", [em.KMeans, em.MiniBatchKMeans])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_zero_weight_row_never_becomes_center(estimator, init):
    for seed in range(10):
        model = estimator(4, init=init, n_init=1, random_state=seed).fit(POINTS, sample_weight=WEIGHTS)
        assert model.cluster_centers_.max() <= 4


@pytest.mark.parametrize("estimator", [em.KMeans, em.MiniBatchKMeans])
def test_init_function_is_called_for_each_restart(estimator):
    X, draws = generate_noise(60, 2), []

    def init(rows, n_clusters, random_state):
        draws.append(random_state.randint(2**30))
        return rows[:n_clusters]

    for _ in range(2):
        estimator(3, init=init, n_init=4, random_state=0).fit(X)
    assert draws[:4] == draws[4:]
    assert len(set(draws)) == 4


def test_init_array_runs_once_and_is_not_modified():
    X = generate_noise(60, 2)
    start = X[:3].copy()
    with pytest.warns(RuntimeWarning, match="n_init=5"):
        model = em.KMeans(3, init=start, n_init=5).fit(X)
    assert len(model.restart_distortions_) == 1
    assert_array_equal(start, X[:3])


def test_progress_is_reported_for_each_center():
    steps = []
    em.kmeans_plusplus(np.eye(9), 4, callback=lambda progress: steps.append(progress[:3]))
    assert steps == [("seeding", done, 4) for done in range(1, 5)]
