"""The default criterion of choose_k: its separation test, candidates, p-value and notes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import datasets

import eigenmeans as em
from eigenmeans._choose_k.separation import measure_separation


def standardize(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def draw_correlated(rng, row_count, column_count):
    return 0.7 * rng.normal(size=(row_count, 1)) + 0.7 * rng.normal(size=(row_count, column_count))


def has_note(choice, text):
    return any(text in note for note in choice.notes)


UNCLUSTERED = {
    "lognormal": lambda rng: np.exp(draw_correlated(rng, 1500, 6)),
    "exponential": lambda rng: rng.exponential(size=(3000, 6)),
    "cauchy": lambda rng: rng.standard_cauchy((400, 3)),
    "simplex": lambda rng: rng.dirichlet(np.ones(8), 2000),
    "counts": lambda rng: rng.poisson(2, (2000, 2)),
    "log_counts": lambda rng: np.log1p(rng.poisson(3, (2000, 1))),
    "ratings": lambda rng: standardize(np.clip(np.round(3.5 + draw_correlated(rng, 800, 4)), 1, 5)),
    "binary": lambda rng: rng.random((1000, 3)) < [0.2, 0.4, 0.5],
    "binary_and_normal": lambda rng: standardize(np.c_[rng.random(600) < 0.4, rng.normal(size=(600, 2))]),
    "repeated_rounded": lambda rng: rng.normal(size=(150, 8)).round(1).repeat(6, axis=0),
    "one_off_grid_row": lambda rng: np.r_[rng.integers(1, 6, (500, 2)), [[2.5, 3.5]]],
    "imputed_ratings": lambda rng: np.where(rng.random((500, 2)) < 0.05, 3.04, rng.integers(1, 6, (500, 2))),
    "items_and_total": lambda rng: rng.integers(1, 4, (500, 2)) @ [[1, 0, 1], [0, 1, 1]],
    "small": lambda rng: rng.gamma(2, size=(150, 4)),
    "wide": lambda rng: rng.normal(size=(80, 1500)),
    "wide_skewed": lambda rng: rng.lognormal(size=(80, 600)),
    "wide_sparse": lambda rng: sparse.csr_array(rng.poisson(0.05, (200, 800))),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", UNCLUSTERED)
def test_unclustered_data_gives_one_cluster_and_candidates(name, seed):
    choice = em.choose_k(UNCLUSTERED[name](np.random.default_rng(seed)), range(1, 13), random_state=seed)
    assert (choice.k, choice.elbow) == (1, None)
    assert choice.p_value >= 0.025
    assert 1 <= len(set(choice.candidates)) == len(choice.candidates) <= 3
    assert set(choice.candidates) <= set(range(2, 13))
    assert has_note(choice, "segments, not natural groups")


def test_uniform_directions_are_one_cluster_by_cosine():
    X = np.random.default_rng(0).normal(size=(3000, 2))
    assert em.choose_k(X, range(1, 7), metric="cosine", random_state=0).k == 1


def test_counts_are_one_cluster_by_cosine():
    X = np.random.default_rng(0).poisson(1, (500, 3)) + np.array([0, 0, 1])
    assert em.choose_k(X, range(1, 11), metric="cosine", random_state=0).k == 1


@pytest.mark.parametrize("max_k", [3, 8, 20])
@pytest.mark.parametrize("seed", range(3))
def test_groups_are_not_split_along_an_uninformative_column(seed, max_k):
    rng = np.random.default_rng(seed)
    bimodal = rng.normal(size=1000) + 10 * rng.integers(2, size=1000)
    for other in (rng.integers(5, size=1000), rng.random(1000)):
        assert em.choose_k(np.c_[bimodal, other], range(1, max_k + 1), scale="std", random_state=0).k == 2


def test_large_constant_column_does_not_hide_clusters():
    X = 6 * np.eye(3)[np.arange(300) % 3] + np.random.default_rng(0).normal(size=(300, 3))
    assert em.choose_k(np.c_[X, np.full(300, 1.7e18)], range(1, 9), random_state=0).k == 3


def test_notes_agree_with_the_p_value_if_the_range_misses_the_clusters():
    X = 8 * np.eye(3)[np.arange(300) % 3] + np.random.default_rng(0).normal(size=(300, 3))
    for ks in ([4], [1, 10, 20]):
        choice = em.choose_k(X, ks, random_state=0)
        assert has_note(choice, "No cluster structure") == (choice.p_value >= 0.025)
        assert has_note(choice, "smaller")


def test_cluster_of_one_outlier_is_noted():
    X = 8 * np.eye(3)[np.arange(300) % 3] + np.random.default_rng(0).normal(size=(300, 3))
    assert has_note(em.choose_k(np.r_[X, [[300, 0, 0]]], range(1, 9), random_state=0), "outliers")


def test_false_positive_rate_on_uniform_data():
    draws = (np.random.default_rng(seed).random((150, 1 + seed % 3)) for seed in range(40))
    assert sum(em.choose_k(X, range(1, 7), random_state=0).k > 1 for X in draws) <= 2


@pytest.mark.parametrize(
    "draw_noise",
    [
        lambda rng, shape: rng.exponential(size=shape),
        lambda rng, shape: rng.standard_t(5, shape) * 0.8,
        lambda rng, shape: rng.poisson(1, shape),
    ],
    ids=["skewed", "heavy_tailed", "integer"],
)
@pytest.mark.parametrize("row_count", [150, 3000])
def test_non_gaussian_clusters_are_found(draw_noise, row_count):
    X = 5 * np.eye(3, 4)[np.arange(row_count) % 3] + draw_noise(np.random.default_rng(0), (row_count, 4))
    choice = em.choose_k(X, random_state=0)
    assert choice.k == choice.elbow == choice.candidates[0] == 3
    assert choice.p_value < 1e-3


@pytest.mark.parametrize(
    ("X", "expected_candidates"),
    [(datasets.load_iris().data, (2, 3)), (standardize(datasets.load_wine().data), (3, 2))],
    ids=["iris", "wine"],
)
def test_answer_does_not_depend_on_seed_or_range(X, expected_candidates):
    for seed in range(4):
        choice = em.choose_k(X, range(1, 6 + 7 * seed), random_state=seed)
        assert (choice.k, choice.candidates[:2]) == (expected_candidates[0], expected_candidates)


def test_narrow_gap_without_elbow_is_found():
    X = np.random.default_rng(0).random((1000, 2)) * [2, 3]
    X[:500, 0] += 2.3
    assert em.choose_k(X, random_state=0).k == 2


def test_small_distant_cluster_in_many_rows_is_found():
    X = np.random.default_rng(0).normal(size=(60_000, 2))
    X[:60] += 200
    assert em.choose_k(X, range(1, 6), random_state=0).k == 2


def test_groups_on_a_small_grid_are_not_split_into_grid_points():
    X = np.random.default_rng(0).choice([1, 2, 3, 20, 21, 22], (600, 1))
    assert em.choose_k(X, random_state=0).k == 2


@pytest.mark.parametrize("max_k", [4, 6, 9])
def test_top_of_range_is_not_chosen_for_skewed_clusters(max_k):
    rng = np.random.default_rng(0)
    X = rng.lognormal(sigma=0.6, size=(2000, 5)) + 4 * (np.arange(2000) % 2)[:, None]
    assert em.choose_k(X, range(1, max_k + 1), random_state=0).k == 2


def test_scale_of_columns_is_noted_by_name():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 3)) * [1, 500, 2], columns=["visits", "income", "age"])
    assert has_note(
        em.choose_k(frame, range(1, 5), random_state=0), "differ greatly in scale: column 'income'"
    )
    assert not has_note(em.choose_k(standardize(frame), range(1, 5), random_state=0), "in scale")


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("criterion", ["auto", "bic", "gap", "silhouette"])
def test_scale_gives_the_choice_of_the_scaled_rows(convert, criterion):
    scaled = standardize(datasets.load_wine().data)
    X = datasets.load_wine().data
    choice = em.choose_k(convert(X), range(1, 7), criterion, scale="std", random_state=0)
    expected = em.choose_k(scaled, range(1, 7), criterion, random_state=0)
    assert (choice.k, choice.elbow, choice.notes) == (expected.k, 3, expected.notes)
    assert_allclose(choice.distortions[:3], expected.distortions[:3], rtol=0.01)
    assert_array_equal(choice.model.predict(X), choice.model.labels_)


@pytest.mark.parametrize("points", [[[0], [10]], [[0, 0], [10, 0], [0, 10]], np.eye(4)])
def test_few_repeated_points_are_clusters(points):
    assert em.choose_k(np.repeat(points, 50, axis=0), random_state=0).k == len(points)


def test_close_decisions_are_noted():
    rng = np.random.default_rng(0)
    noise, labels = rng.normal(size=(120, 2)), np.arange(120)[:, None] % 2
    choices = [
        em.choose_k(noise + gap * labels, range(1, 5), random_state=0) for gap in np.arange(1.5, 5, 0.25)
    ]
    is_close = [has_note(choice, "The decision is close: p =") for choice in choices]
    assert is_close == [0.005 < choice.p_value < 0.125 for choice in choices]
    assert any(is_close)
    assert (choices[0].k, choices[-1].k) == (1, 2)


def test_candidates_have_no_segment_of_outliers():
    X = np.random.default_rng(0).lognormal(size=(2000, 3))
    choice = em.choose_k(X, random_state=0)
    for k in choice.candidates:
        assert np.bincount(choice.models[k - 1].labels_).min() >= 0.05 * len(X) / k


def test_other_criteria_rank_candidates_by_score_and_share_the_p_value():
    X = datasets.load_iris().data
    choice = em.choose_k(X, range(1, 9), "silhouette", random_state=0)
    assert choice.candidates == tuple(np.argsort(-choice.scores)[:3] + 1)
    assert choice.p_value == em.choose_k(X, range(1, 9), random_state=0).p_value


def test_range_without_k_above_one_has_no_candidates():
    choice = em.choose_k(datasets.load_iris().data, [1])
    assert choice.candidates == ()
    assert np.isnan(choice.p_value)


def test_to_frame():
    choice = em.choose_k(datasets.load_iris().data, range(1, 7), random_state=0)
    frame = choice.to_frame()
    assert list(frame.columns) == ["k", "distortion", "score", "chosen", "elbow", "candidate"]
    assert_allclose(frame[["k", "distortion", "score"]].T, [choice.ks, choice.distortions, choice.scores])
    assert list(frame.k[frame.chosen]) == list(frame.k[frame.elbow]) == [choice.k]
    assert set(frame.k[frame.candidate]) == set(choice.candidates)


@pytest.mark.parametrize("column_count", [1, 2, 3])
def test_pooled_z_score_is_at_most_standard_normal_for_fixed_centers_in_uniform_data(column_count):
    rng = np.random.default_rng(column_count)
    centers = np.array(np.meshgrid(*[[-0.5, 0.5]] * column_count)).reshape(column_count, -1).T
    z_scores = []
    for _ in range(200):
        points = rng.uniform(-1, 1, (1000, column_count))
        labels = np.square(points[:, None] - centers).sum(axis=2).argmin(axis=1)
        z_scores.append(measure_separation(points, centers, labels).pooled_z)
    assert np.mean(z_scores) == pytest.approx(0, abs=0.25)
    assert 0.75 < np.std(z_scores) < 1.1
