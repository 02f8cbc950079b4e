"""Lloyd's iteration: its steps, its stopping rules, weights, empty clusters, restarts and progress."""

import kmeans_reference
import numpy as np
import pytest
from hypothesis import given
from kmeans_cases import (
    FLOAT_DTYPES,
    assert_same_fit,
    create_lloyd_model,
    generate_noise,
    ignore_distinct_cluster_warning,
    make_column,
    problems,
    sample_rows,
    seeds,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning

import eigenmeans as em

pytestmark = pytest.mark.kernel


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize(("n", "d", "k"), [(50, 1, 3), (1201, 2, 9), (900, 37, 20)])
def test_each_iteration_matches_reference(n, d, k, dtype, weighted):
    X = generate_noise(n, d, dtype) + 50
    weights = np.random.default_rng(1).uniform(0.1, 3, n) if weighted else None
    states = []
    model = create_lloyd_model(X[:k], callback=states.append).fit(X, sample_weight=weights)
    total = weights.sum() if weighted else n
    for state, (centers, labels) in zip(
        states, kmeans_reference.iterate_lloyd(X, X[:k], weights), strict=True
    ):
        assert_allclose(state.centers, centers, rtol=4 * np.finfo(dtype).eps)
        assert_allclose(
            state.distortion, kmeans_reference.compute_inertia(X, state.centers, weights) / total, rtol=1e-11
        )
        assert_array_equal(
            create_lloyd_model(X[:k], max_iter=state.step).fit(X, sample_weight=weights).labels_, labels
        )
    assert [state.step for state in states] == list(range(1, model.n_iter_ + 1))
    assert_array_equal(model.history_, [state.distortion for state in states])
    assert model.distortion_ == model.history_[-1] == model.inertia_ / total


@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2, 10])
@pytest.mark.parametrize("max_iter", [1, 5, 300])
def test_stopping_rule_matches_scikit_learn(tol, max_iter):
    X = generate_noise(1500, 3) * [1, 5, 20]
    options = {"init": X[:7], "tol": tol, "max_iter": max_iter}
    model, expected = em.KMeans(7, **options).fit(X), cluster.KMeans(7, **options).fit(X)
    assert model.n_iter_ == expected.n_iter_
    assert_array_equal(model.labels_, expected.labels_, strict=True)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-11)
    assert_allclose(model.inertia_, expected.inertia_)


def test_float32_sums_of_many_rows_are_accurate():
    X = np.tile(np.float32([[3001, 1], [3003, 1], [9001, 2], [9007, 2]]), (150_000, 1))
    model = create_lloyd_model([[0, 0], [10_000, 0]]).fit(X)
    assert_array_equal(model.cluster_centers_, [[3002, 1], [9004, 2]])
    assert_allclose([model.inertia_, -model.score(X)], 3_000_000, rtol=1e-12)


@pytest.mark.parametrize("far", [1e8, 1e20, 1e100])
def test_outlier_leaving_cluster_causes_no_cancellation(far):
    X = np.r_[generate_noise(100, 2), [[far, 0], [1.5 * far, 0]]]
    model = create_lloyd_model([[0.6 * far, 0], [1.6 * far, 0]]).fit(X)
    assert_allclose(model.cluster_centers_[0], X[:100].mean(axis=0), rtol=1e-11)


@ignore_distinct_cluster_warning
@pytest.mark.parametrize("empty_cluster", ["reseed", "drop"])
@given(problem=problems("blobs"), seed=seeds)
def test_integer_weights_equal_repeated_rows(empty_cluster, problem, seed):
    X, k = problem
    weights = np.random.default_rng(seed).integers(4, size=len(X))
    weights[:k] += 1
    # Distant initial centers leave clusters empty, and tol > 0 exercises the weighted variance.
    options = {"tol": 1e-3, "empty_cluster": empty_cluster}
    start = sample_rows(X, k) * (1 + seed % 3)
    weighted = create_lloyd_model(start, **options).fit(X, sample_weight=weights)
    repeated = create_lloyd_model(start, **options).fit(np.repeat(X, weights, axis=0))
    assert_array_equal(np.repeat(weighted.labels_, weights), repeated.labels_)
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=20 * np.finfo(X.dtype).eps)
    assert_allclose(weighted.history_, repeated.history_, rtol=1e-9, atol=1e-25)
    assert_allclose(weighted.score(X, sample_weight=weights), -weighted.inertia_, rtol=1e-11)


@pytest.mark.parametrize("far", [1e3, 1e12, 1e100])
def test_zero_weight_rows_are_labeled_but_do_not_affect_fit(far):
    X = generate_noise(300, 2)
    zero_weight_rows = far * generate_noise(300, 2, seed=1)
    start = np.r_[X[:5], zero_weight_rows[:1]]
    model = create_lloyd_model(start, tol=1e-3).fit(
        np.r_[zero_weight_rows, X], sample_weight=np.repeat([0, 1], 300)
    )
    expected = create_lloyd_model(start, tol=1e-3).fit(X)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-13)
    assert_allclose(model.history_, expected.history_, rtol=1e-11)
    kmeans_reference.assert_nearest(np.r_[zero_weight_rows, X], model.cluster_centers_, model.labels_)


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("unit", [2.0**-900, 2.0**-60, 2.0**60, 2.0**900])
def test_scaling_all_weights_changes_no_label(unit, d):
    X, weights = generate_noise(300, d), np.random.default_rng(0).uniform(0.5, 2, 300)
    model = em.KMeans(6, random_state=0).fit(X, sample_weight=weights)
    scaled = em.KMeans(6, random_state=0).fit(X, sample_weight=weights * unit)
    assert_array_equal(scaled.labels_, model.labels_)
    assert_allclose(scaled.distortion_, model.distortion_, rtol=1e-12)


def test_weights_of_very_different_magnitudes():
    X, weights = generate_noise(500, 3), 10.0 ** np.random.default_rng(0).integers(-30, 30, 500)
    model = create_lloyd_model(X[:40]).fit(X, sample_weight=weights)
    assert_allclose(
        model.cluster_centers_, kmeans_reference.compute_means(X, model.labels_, weights), atol=1e-11
    )
    assert_allclose(
        model.inertia_, kmeans_reference.compute_inertia(X, model.cluster_centers_, weights), rtol=1e-9
    )


def test_empty_cluster_takes_row_farthest_from_updated_center():
    # From the initial center, 10, the farthest row would be 0. From the mean, 4, it is 11.
    model = create_lloyd_model(make_column(10, 500), max_iter=1).fit(make_column(0, 2, 3, 11))
    assert_array_equal(model.cluster_centers_, make_column(4, 11))


def test_empty_clusters_take_distinct_rows():
    model = create_lloyd_model(make_column(0, 500, 600), max_iter=1).fit(make_column(*[0] * 20, 9, 9, 9, -6))
    assert_array_equal(model.cluster_centers_[1:], make_column(9, -6))


def test_empty_clusters_are_dropped_on_request():
    X = make_column(0, 2, 10, 12)
    model = create_lloyd_model(make_column(-90, 0, 90, 11), empty_cluster="drop").fit(X)
    assert_array_equal(model.cluster_centers_, make_column(1, 11))
    assert model.labels_.tolist() == [0, 0, 1, 1]
    assert (model.n_clusters, model.n_clusters_, model.transform(X).shape) == (4, 2, (4, 2))


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize(
    "init", ["k-means++", "random", generate_noise(6, 2)], ids=["k-means++", "random", "given"]
)
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_too_few_distinct_rows_converge_early_with_warning(container, init, dtype):
    X = container(np.repeat(generate_noise(3, 2, dtype), 50, axis=0))
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        model = em.KMeans(6, init=init, tol=0, random_state=0).fit(X)
    assert model.n_iter_ < 10
    assert model.inertia_ < 1e-25
    assert np.isfinite(model.cluster_centers_).all()


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("n", [1, 2, 33, 130])
def test_one_cluster_and_one_cluster_per_row(n, init):
    X = generate_noise(n, 3)
    assert_allclose(em.KMeans(1, init=init, random_state=0).fit(X).cluster_centers_[0], X.mean(axis=0))
    model = em.KMeans(n, init=init, random_state=0).fit(X)
    assert_array_equal(model.cluster_centers_[model.labels_], X)


def test_best_restart_is_kept():
    X = generate_noise(400, 2)
    options = {"init": "random", "refine": False, "random_state": 0}
    model = em.KMeans(12, **options).fit(X)
    assert len(set(model.restart_distortions_)) == 10
    assert model.distortion_ == model.restart_distortions_.min()
    assert_allclose(model.inertia_, kmeans_reference.compute_inertia(X, model.cluster_centers_), rtol=1e-12)
    kmeans_reference.assert_nearest(X, model.cluster_centers_, model.labels_)
    fewer = em.KMeans(12, n_init=3, **options).fit(X)
    assert_array_equal(fewer.restart_distortions_, model.restart_distortions_[:3])


@pytest.mark.parametrize(
    ("shape", "model"),
    [
        ((30_001, 3), em.KMeans(40, max_iter=15)),
        ((6001, 70), em.KMeans(35, max_iter=15)),
        ((6001, 20), em.KMeans(9, metric="cosine", max_iter=15)),
        ((700, 5), em.KMeans(9, init="random", refine="thorough")),
        ((30_001, 1), em.KMeans(7)),
        ((6001, 20), em.MiniBatchKMeans(30, max_iter=3)),
    ],
    ids=str,
)
@pytest.mark.parametrize("form", ["float32", "weighted float64", "sparse"])
def test_results_are_bit_identical_on_any_thread_count(shape, model, form):
    X = generate_noise(*shape, np.float32 if form == "float32" else np.float64)
    X = sparse.csr_array(X * (np.abs(X) > 0.5)) if form == "sparse" else X
    weights = np.random.default_rng(0).random(shape[0]) if "weighted" in form else None
    options = {**model.get_params(), "random_state": 3}
    first, *others = (
        type(model)(**options).set_params(n_threads=count).fit(X, sample_weight=weights)
        for count in (1, 2, 3)
    )
    for other in others:
        assert_same_fit(other, first)
        assert other.score(X) == first.score(X)


def test_progress_changes_no_result(capsys):
    X, states = generate_noise(500, 2), []
    quiet = em.KMeans(15, n_init=3, random_state=0).fit(X)
    assert capsys.readouterr() == ("", "")
    assert_same_fit(em.KMeans(15, n_init=3, random_state=0, verbose=1, callback=states.append).fit(X), quiet)
    stages = {"seeding", "lloyd", "restarts", "refine"}
    assert {state.stage for state in states} == stages
    assert all(state.total is None or 0 < state.step <= state.total for state in states)
    assert states[-1].distortion == quiet.distortion_
    printed = capsys.readouterr()
    assert all(stage in printed.err for stage in stages)
    assert not printed.out


@pytest.mark.parametrize("stage", ["seeding", "lloyd", "restarts", "refine"])
def test_callback_stops_fit_and_leaves_consistent_model(stage):
    X, stages = generate_noise(500, 2), []

    def stop(state):
        stages.append(state.stage)
        return state.stage == stage

    model = em.KMeans(15, n_init=3, random_state=0, callback=stop).fit(X)
    assert stages.index(stage) == len(stages) - 1
    kmeans_reference.assert_nearest(X, model.cluster_centers_, model.labels_)
    assert_allclose(model.inertia_, kmeans_reference.compute_inertia(X, model.cluster_centers_), rtol=1e-12)


@pytest.mark.parametrize("estimator", [em.KMeans, em.MiniBatchKMeans])
def test_callback_receives_copy_of_centers(estimator):
    X = generate_noise(200, 2)
    model = estimator(4, init=X[:4], random_state=0, callback=lambda state: state.centers.fill(0))
    assert_same_fit(model.fit(X), estimator(4, init=X[:4], random_state=0).fit(X))


@pytest.mark.parametrize(
    ("unit", "weight"), [(1, 2.0**-1074), (2.0**-100, 2.0**-1000), (2.0**-300, 2.0**-400)]
)
def test_weights_whose_products_would_underflow(unit, weight):
    X, weights = generate_noise(300, 4), np.arange(300) % 4
    expected = em.KMeans(3, random_state=0).fit(X, sample_weight=weights)
    model = em.KMeans(3, random_state=0).fit(X * unit, sample_weight=weights * weight)
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_ * unit)
    assert_allclose(model.inertia_, expected.inertia_ * unit * unit * weight, rtol=1e-14, atol=1e-322)
