import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, spatial, stats
from sklearn import metrics

import eigenmeans as em
from eigenmeans._choose_k import criteria, sweep_input
from eigenmeans._kmeans.problem import InMemoryKMeans

CRITERIA = ["auto", "elbow", "calinski_harabasz", "bic", "gap", "silhouette"]


def make_clusters(k=4, d=5, size=60, gap=10, seed=0):
    """Return spherical clusters on the vertices of a simplex, or on a line if d < k."""
    rng = np.random.default_rng(seed)
    centers = np.eye(k, d) * gap / np.sqrt(2) if d >= k else np.outer(np.arange(k), np.eye(1, d)) * gap
    labels = np.arange(k).repeat(size)
    return centers[labels] + rng.standard_normal((len(labels), d))


def run_choose_k(X, ks=range(1, 9), criterion="auto", **options):
    return em.choose_k(X, ks, criterion, **{"random_state": 0, **options})


def has_note(choice, text):
    return any(text in note for note in choice.notes)


def assert_consistent(choice, X, weights=None):
    assert choice.model is choice.models[choice.ks.index(choice.k)]
    assert len(choice.scores) == len(choice.ks)
    assert (np.diff(choice.distortions) <= 0).all()
    for k, model, distortion in zip(choice.ks, choice.models, choice.distortions, strict=True):
        squares = np.square(X[:, None] - model.cluster_centers_.astype(float)).sum(axis=2)
        assert model.n_clusters == len(model.cluster_centers_) == k
        assert model.distortion_ == distortion
        assert distortion == pytest.approx(np.average(squares.min(axis=1), weights=weights), rel=1e-6)
        np.testing.assert_allclose(squares[np.arange(len(X)), model.labels_], squares.min(axis=1), rtol=1e-12)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    "convert", [np.asarray, np.float32, np.asfortranarray, sparse.csr_array, pd.DataFrame]
)
def test_every_criterion_finds_separated_clusters(criterion, convert):
    choice = run_choose_k(convert(make_clusters()), criterion=criterion)
    assert (choice.k, choice.elbow, choice.criterion, choice.notes) == (4, 4, criterion, ())


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_cosine_ignores_lengths(criterion, convert):
    X = make_clusters(gap=25) * np.random.default_rng(1).uniform(0.01, 100, (240, 1))
    choice = run_choose_k(convert(X), criterion=criterion, metric="cosine")
    assert choice.k == 4
    np.testing.assert_allclose(np.linalg.norm(choice.model.cluster_centers_, axis=1), 1)


@pytest.mark.parametrize("topics", [1, 3])
def test_wide_sparse_rows(topics):
    rng = np.random.default_rng(0)
    rates = np.full((150, 600), 0.01)
    for topic in range(topics):
        rates[topic::topics, 40 * topic : 40 * topic + 40] = 0.6
    X = sparse.csr_array(rng.poisson(rates))
    assert run_choose_k(X, range(1, 6), metric="cosine").k == topics
    gaps = [run_choose_k(rows, range(1, 6), "gap", metric="cosine").scores for rows in (X, X.toarray())]
    np.testing.assert_allclose(*gaps, atol=0.02)


@pytest.mark.parametrize(
    ("k", "d", "gap"), [(2, 1, 5), (5, 1, 8), (2, 200, 8), (12, 100, 7), (7, 10, 4), (40, 50, 7)]
)
def test_auto_finds_planted_clusters(k, d, gap):
    assert run_choose_k(make_clusters(k, d, 150, gap), range(1, k + 8)).k == k


@pytest.mark.parametrize("distribution", ["standard_normal", "random"])
@pytest.mark.parametrize("shape", [(2000, 1), (300, 2), (3000, 3), (1000, 20), (200, 300)])
@pytest.mark.parametrize("correlated", [False, True])
def test_symmetric_unimodal_data_has_one_cluster(distribution, shape, correlated):
    rng = np.random.default_rng(shape)
    X = getattr(rng, distribution)(shape)
    if correlated:
        X = X @ (rng.standard_normal((shape[1], shape[1])) / np.arange(1, shape[1] + 1)[:, None])
    choice = run_choose_k(X, range(1, 13))
    assert (choice.k, choice.elbow) == (1, None)
    assert has_note(choice, "No cluster structure")
    assert has_note(choice, "no clear elbow")


def test_repeated_rows_of_unimodal_data_are_not_clusters():
    X = np.random.default_rng(0).standard_normal((200, 30))
    assert run_choose_k(X.repeat(5, axis=0)).k == 1
    assert run_choose_k(X, sample_weight=np.random.default_rng(1).exponential(size=200)).k == 1


def test_gap_statistic_finds_single_cluster():
    assert run_choose_k(np.random.default_rng(0).standard_normal((500, 3)), criterion="gap").k == 1


@pytest.mark.parametrize("seed", range(40))
def test_any_sweep_is_consistent_and_never_rises(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(12, 120), rng.integers(1, 6)
    X = (rng.standard_normal((n, d)) * rng.choice([0.4, 2, 50])).round().astype(rng.choice(["f4", "f8"]))
    weights = [None, rng.random(n), rng.integers(1, 4, n)][seed % 3]
    ks = rng.integers(1, 13, rng.integers(1, 12))
    options = {"refine": [False, "auto", "thorough"][rng.integers(3)], "max_iter": rng.choice([1, 300])}
    choice = run_choose_k(X, ks, CRITERIA[rng.integers(6)], sample_weight=weights, **options)
    assert choice.ks == tuple(np.unique(ks))
    assert_consistent(choice, X, weights)


def test_poor_local_optimum_is_refitted(monkeypatch):
    solve, failing_ks = InMemoryKMeans.solve, {3, 4}

    def solve_poorly_once(self, k, seeds, starts=()):
        if k not in failing_ks:
            return solve(self, k, seeds, starts)
        failing_ks.remove(k)
        one = solve(self, 1, seeds)
        return one._replace(centers=one.centers.repeat(k, axis=0))

    X = make_clusters()
    expected = run_choose_k(X)
    monkeypatch.setattr(InMemoryKMeans, "solve", solve_poorly_once)
    choice = run_choose_k(X)
    assert not failing_ks
    assert_consistent(choice, X)
    assert choice.distortions[3] == pytest.approx(expected.distortions[3])


def test_one_column_is_optimal_for_every_k():
    X = np.random.default_rng(0).exponential(size=(300, 1))
    assert run_choose_k(X).distortions == pytest.approx(
        [em.KMeans(k).fit(X).distortion_ for k in range(1, 9)]
    )


def test_scores_follow_their_definitions():
    X = make_clusters(gap=5)
    n, d = X.shape
    for criterion in ("calinski_harabasz", "silhouette"):
        choice = run_choose_k(X, criterion=criterion)
        expected = [getattr(metrics, f"{criterion}_score")(X, model.labels_) for model in choice.models[1:]]
        np.testing.assert_allclose(choice.scores, [np.nan, *expected], rtol=1e-3)

    choice = run_choose_k(X, criterion="bic")
    for k, model, score in zip(choice.ks, choice.models, choice.scores, strict=True):
        deviation = np.sqrt(model.inertia_ / (d * (n - k)))
        likelihood = stats.norm.logpdf(X, model.cluster_centers_[model.labels_], deviation).sum()
        likelihood += np.log(np.bincount(model.labels_) / n)[model.labels_].sum()
        assert score == pytest.approx(2 * likelihood - k * (d + 1) * np.log(n))

    choice = run_choose_k(X, criterion="elbow")
    slopes = -np.diff(np.log(choice.distortions)) / np.diff(np.log(choice.ks))
    assert choice.scores[3] == pytest.approx(slopes[2] / slopes[3:6].max())


@pytest.mark.parametrize(
    ("dtype", "offset", "unit"), [("f8", 1e9, 1), ("f8", 0, 1e-140), ("f4", 1e3, 1), ("u1", 100, 1)]
)
def test_silhouettes_of_wide_rows(dtype, offset, unit):
    X = ((make_clusters(d=80, size=10, gap=20) + offset) * unit).astype(dtype)
    X[1] = X[0]
    choice = run_choose_k(X, range(2, 7), "silhouette")
    pairs = spatial.distance.cdist(*[X.astype(float) - X[0]] * 2) / unit
    expected = [metrics.silhouette_score(pairs, m.labels_, metric="precomputed") for m in choice.models]
    np.testing.assert_allclose(choice.scores, expected, rtol=1e-5)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_integer_weights_are_repeats(criterion):
    X = make_clusters()
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    weights[:60] = 0
    weighted = run_choose_k(X, criterion=criterion, sample_weight=weights)
    repeated = run_choose_k(X.repeat(weights, axis=0), criterion=criterion)
    assert weighted.k == repeated.k == 3
    assert weighted.scores[2] == pytest.approx(
        repeated.scores[2], rel=0.3 if criterion in CRITERIA[:2] else 1e-6
    )


@pytest.mark.parametrize("ks", [[4], [2, 4, 8, 16], range(4, 9), range(1, 5), [8, 4, 4, 3], iter([3, 4, 5])])
def test_ks_may_have_gaps_and_any_order(ks):
    choice = run_choose_k(make_clusters(), ks)
    assert (choice.k, choice.elbow) == (4, 4)


def test_default_ks():
    assert run_choose_k(make_clusters(), None).ks == tuple(range(1, 21))
    assert run_choose_k([[0.0]], None).ks == (1,)
    choice = run_choose_k([[1.0], [2], [3], [20], [21], [22]], None)
    assert (choice.ks, choice.k) == ((1, 2, 3), 2)
    assert has_note(choice, "few rows")


def test_the_edges_of_the_range_are_noted():
    choice = run_choose_k(make_clusters(20, 30), range(1, 13))
    assert (choice.k, choice.elbow) == (12, None)
    assert has_note(choice, "upper edge")
    assert has_note(run_choose_k(make_clusters(), range(4, 9)), "lower edge")
    choice = run_choose_k(np.random.default_rng(0).random((500, 2)), range(3, 9))
    assert choice.k == 3
    assert has_note(choice, "No cluster structure was found for K from 3 to 8")


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("options", [{}, {"empty_cluster": "drop"}, {"metric": "cosine"}])
@pytest.mark.parametrize("distinct_count", [1, 3])
def test_fewer_distinct_rows_than_clusters(criterion, options, distinct_count):
    X = np.array([[0.1, 0.7], [5.3, 1.1], [-2.9, 0.3]])[:distinct_count].repeat(20, axis=0)
    choice = run_choose_k(X, criterion=criterion, **options)
    assert choice.k == distinct_count
    assert has_note(choice, f"With K = {distinct_count} every row lies on its center")


@pytest.mark.parametrize("criterion", CRITERIA)
def test_up_to_one_cluster_per_row(criterion):
    X = make_clusters(3, 3, 4, gap=40)
    choice = run_choose_k(X, range(1, 13), criterion)
    assert_consistent(choice, X)
    assert choice.k < 12


@pytest.mark.parametrize(("scale", "offset"), [(1e-120, 0), (1e120, 0), (1, 1e9)])
def test_choice_is_invariant_to_scale_and_offset(scale, offset):
    assert run_choose_k(make_clusters(2, 2, 500, gap=4) * scale + offset).k == 2


def test_callable_criterion():
    def prefer_three_clusters(model):
        return -abs(len(set(model.labels_)) - 3) if model.n_clusters > 1 else np.nan

    choice = run_choose_k(make_clusters(), criterion=prefer_three_clusters)
    assert (choice.k, choice.elbow, choice.criterion) == (3, 4, "prefer_three_clusters")
    np.testing.assert_array_equal(choice.scores, [np.nan, -1, 0, -1, -2, -3, -4, -5])
    assert run_choose_k(make_clusters(), range(2, 6), lambda model: 1).k == 2
    assert has_note(run_choose_k(make_clusters(), criterion=lambda model: np.nan), "undefined")


def test_the_model_is_a_fitted_estimator_with_the_options(tmp_path):
    frame = pd.DataFrame(make_clusters(), columns=list("abcde"))
    model = run_choose_k(frame, n_init=3, tol=0, init="random").model
    assert model.get_params() == em.KMeans(4, n_init=3, tol=0, init="random", random_state=0).get_params()
    assert vars(model).keys() == vars(em.KMeans().fit(frame)).keys()
    em.save(model, tmp_path / "model.npz")
    np.testing.assert_array_equal(em.load(tmp_path / "model.npz").predict(frame), model.labels_)


def test_a_function_as_init_is_used():
    requested_ks = set()

    def take_first_rows(X, k, random_state):
        requested_ks.add(k)
        return X[:k]

    assert run_choose_k(make_clusters(), init=take_first_rows, n_init=1).k == 4
    assert requested_ks >= set(range(1, 9))


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, sparse.coo_array])
def test_callable_init_receives_the_same_rows_as_in_kmeans(convert):
    received_types = set()

    def make_diagonal(X, k, random_state):
        received_types.add((type(X), X.dtype))
        return np.outer(np.arange(k), np.ones(X.shape[1]))

    X = convert(make_clusters().astype(np.int16))
    em.KMeans(2, init=make_diagonal, n_init=1).fit(X)
    run_choose_k(X, init=make_diagonal, n_init=1)
    assert len(received_types) == 1


@pytest.mark.parametrize("criterion", ["auto", "gap"])
def test_one_seed_gives_the_same_bits(criterion):
    X = make_clusters(size=1500, gap=3)
    one, two = (run_choose_k(X, range(1, 6), criterion, n_threads=threads) for threads in (1, 2))
    assert (
        one.distortions.tobytes() + one.scores.tobytes() == two.distortions.tobytes() + two.scores.tobytes()
    )
    assert str(pickle.loads(pickle.dumps(one))) == str(two)


def test_many_labels_are_not_kept(monkeypatch):
    X = make_clusters()
    expected = run_choose_k(X)
    monkeypatch.setattr(sweep_input, "_MAX_STORED_LABELS", 1000)
    choice = run_choose_k(X)
    assert [hasattr(model, "labels_") for model in choice.models] == [k == 4 for k in choice.ks]
    np.testing.assert_array_equal(choice.model.labels_, expected.model.labels_)
    assert has_note(choice, "only the chosen model has labels_")
    assert run_choose_k(X, criterion=lambda model: model.labels_.max() == 5).k == 6


def test_sampling_is_noted(monkeypatch):
    monkeypatch.setattr(criteria, "_SILHOUETTE_ROWS", 100)
    choice = run_choose_k(make_clusters(), criterion="silhouette")
    assert choice.k == 4
    assert has_note(choice, "sampled 100 rows")


@pytest.mark.parametrize("criterion", CRITERIA)
def test_callback_receives_each_k_and_can_stop(criterion):
    reports = []
    choice = run_choose_k(
        make_clusters(), range(3, 12), criterion, callback=lambda p: reports.append(p) or p.step == 4
    )
    assert [(p.stage, p.step, p.total, len(p.centers)) for p in reports] == [
        ("choose_k", step, 9, step + 2) for step in range(1, 5)
    ]
    assert (choice.ks, choice.k) == ((3, 4, 5, 6), 4)
    assert has_note(choice, "stopped the sweep after K = 6")
    assert run_choose_k(make_clusters(), criterion=criterion, callback=lambda p: True).ks == (1,)


def test_table_and_progress_bar(capsys):
    choice = run_choose_k(make_clusters(), range(1, 5), verbose=True)
    assert "4/4" in capsys.readouterr().err
    lines = str(choice).splitlines()
    assert lines[0].split() == ["K", "distortion", "auto"]
    assert lines[1].split() == ["1", f"{choice.distortions[0]:.6g}", "-"]
    assert lines[4].endswith("chosen, elbow")
    assert tuple(lines[5:]) == choice.notes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ks": 5}, "such as range"),
        ({"ks": []}, "such as range"),
        ({"ks": [0, 1]}, "at least 1"),
        ({"ks": [2.5]}, "integer"),
        ({"ks": range(1, 10**12)}, "only 240 rows"),
        ({"sample_weight": np.arange(240) < 5}, "only 5 rows"),
        ({"criterion": "best"}, "one of 'auto'"),
        ({"criterion": lambda model: model.labels_}, "one number"),
        ({"criterion": lambda model: None}, "one number"),
        ({"n_clusters": 3}, "as ks"),
        ({"init": np.zeros((3, 5))}, "only one K"),
        ({"max_iter": 0}, "max_iter"),
        ({"maxiter": 5}, "maxiter"),
        ({"X": make_clusters() * np.nan}, "NaN"),
        ({"X": make_clusters() * 1e-200}, "Multiply X"),
    ],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run_choose_k(**{"X": make_clusters(), **arguments})


def test_a_range_above_the_clusters_points_to_smaller_k():
    assert has_note(run_choose_k(make_clusters(k=3), range(6, 10)), "try a smaller K")
