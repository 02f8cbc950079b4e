"""Rows, weights and lazy results stay aligned after a shuffle, or an error names the remedy."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import eigenmeans as em

RNG = np.random.default_rng(0)
ROW_COUNT, FEATURES = 600, ["x", "y"]
TABLE = pd.DataFrame(
    {
        "id": RNG.permutation(ROW_COUNT),
        "day": RNG.integers(12, size=ROW_COUNT),
        "x": 10 * RNG.integers(2, size=ROW_COUNT) + RNG.random(ROW_COUNT),
        "y": RNG.random(ROW_COUNT),
    }
).assign(weight=lambda table: table.x**2)
DAYS = pd.DataFrame({"day": range(12), "rain": 1.0})
CENTERS = np.array([[0.0, 0.0], [10.0, 0.0]])

# Each returns the rows of `TABLE` in some order.
SHUFFLES = {
    "set_index": lambda frame: frame.set_index("day"),
    "sort_values": lambda frame: frame.sort_values("day"),
    "merge": lambda frame: frame.merge(dd.from_pandas(DAYS, 3), on="day", broadcast=False),
    "shuffle": lambda frame: frame.shuffle("day"),
    "drop_duplicates": lambda frame: frame.drop_duplicates("id", split_out=3),
    "groupby": lambda frame: frame.groupby("id").mean(split_out=3),
    "filter": lambda frame: (shuffled := frame.shuffle("day"))[shuffled.y >= 0],
    "two_shuffles": lambda frame: SHUFFLES["merge"](frame).set_index("day"),
}
REPRODUCIBLE_ORDERS = {
    "unique_index": lambda frame: frame.set_index("id"),
    "unique_sort_key": lambda frame: SHUFFLES["merge"](frame).sort_values("id"),
    "sorted_partitions": lambda frame: frame.shuffle("day").map_partitions(
        lambda part: part.sort_values("id")
    ),
    "sorted_groupby": lambda frame: SHUFFLES["merge"](frame).groupby("day", sort=True).mean(),
    "groupby": lambda frame: frame.groupby("id").mean(),
    "task_shuffle": lambda frame: frame.shuffle("day", shuffle_method="tasks"),
    "merge_with_pandas": lambda frame: frame.merge(DAYS, on="day"),
    "persisted": lambda frame: frame.shuffle("day").persist(),
}


@pytest.fixture(scope="module", params=["threads", "distributed"])
def scheduler(request):
    if request.param == "threads":
        with dask.config.set(scheduler="threads", num_workers=4):
            yield
        return
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        yield


@pytest.fixture
def frame(scheduler):
    return dd.from_pandas(TABLE, 3)


def fit_kmeans(X, sample_weight=None):
    return em.KMeans(2, init=CENTERS).fit(X, sample_weight=sample_weight)


def assert_weighted_mean(X, sample_weight, table=TABLE):
    expected = np.average(table[FEATURES], axis=0, weights=table.weight)
    assert_allclose(em.PCA().fit(X, sample_weight=sample_weight).mean_, expected)


@pytest.mark.parametrize("name", SHUFFLES)
def test_weights_from_the_same_frame_stay_with_their_rows(frame, name):
    frame = SHUFFLES[name](frame)
    assert_weighted_mean(frame[FEATURES], frame.weight)


def test_kmeans_keeps_weights_with_their_rows(frame):
    frame = SHUFFLES["merge"](frame)
    expected = fit_kmeans(TABLE[FEATURES], TABLE.weight)
    model = fit_kmeans(frame[FEATURES], frame.weight)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_)
    assert model.score(frame[FEATURES], sample_weight=frame.x**2) == pytest.approx(-expected.inertia_)


def test_choose_k_keeps_weights_with_their_rows(frame):
    frame = frame.set_index("day")
    choice = em.choose_k(frame[FEATURES], [1, 2], "bic", sample_weight=frame.weight, random_state=0)
    expected = em.choose_k(TABLE[FEATURES], [1, 2], "bic", sample_weight=TABLE.weight, random_state=0)
    assert_allclose(choice.distortions, expected.distortions)


def test_weights_from_the_same_shuffle_may_have_other_chunks(frame):
    frame = frame.shuffle("day")
    assert_weighted_mean(frame[FEATURES], frame.weight.repartition(npartitions=2))
    array = frame[[*FEATURES, "weight"]].to_dask_array()
    assert_weighted_mean(array[:, :2], array[:, 2])


@pytest.mark.parametrize("name", ["set_index", "merge"])
def test_weights_from_elsewhere_are_rejected(frame, name):
    shuffled = SHUFFLES[name](frame)
    weights = shuffled.weight.compute().to_numpy()
    for X, sample_weight in [
        (shuffled[FEATURES], weights),
        (shuffled[FEATURES], da.from_array(weights, 100)),
        (shuffled[FEATURES].to_dask_array(), shuffled.weight.to_dask_array()),
        (frame[FEATURES], shuffled.weight),
    ]:
        with pytest.raises(ValueError, match=r"persist\(\)"):
            em.PCA().fit(X, sample_weight=sample_weight)


@pytest.mark.parametrize("weights", [2, np.full(ROW_COUNT, 2), da.full(ROW_COUNT, 2, chunks=250)], ids=type)
def test_equal_weights_need_no_row_order(frame, weights):
    assert_weighted_mean(frame.shuffle("day")[FEATURES], weights, TABLE.assign(weight=2))


@pytest.mark.parametrize("name", SHUFFLES)
def test_lazy_results_are_aligned_or_rejected(frame, name):
    frame = SHUFFLES[name](frame)
    model = fit_kmeans(frame[FEATURES])
    try:
        labels = model.labels_.compute()
    except ValueError as error:
        message = str(error)
    else:
        assert name in ("drop_duplicates", "groupby")  # Dask prefers a task-based shuffle for these.
        assert_array_equal(labels, frame.compute().x > 5)
        return
    assert "persist()" in message


def test_uses_that_depend_on_the_row_order_are_rejected(frame):
    frame = frame.set_index("day")
    X = frame[FEATURES]
    model, pca = fit_kmeans(X), em.PCA().fit(X)
    for use in [
        lambda: frame.assign(cluster=model.labels_),
        lambda: model.labels_[:5].compute(),
        lambda: model.labels_.blocks[0].compute(),
        lambda: model.labels_.store(np.empty(ROW_COUNT)),
        lambda: (model.labels_ == da.arange(ROW_COUNT, chunks=model.labels_.chunks)).sum().compute(),
        lambda: dd.from_dask_array(model.predict(X)).compute(),
        lambda: model.transform(X).compute(),
        lambda: pca.inverse_transform(pca.transform(X)).compute(),
        lambda: em.PCA().fit(pca.transform(X).persist(), sample_weight=TABLE.weight),
    ]:
        with pytest.raises(ValueError, match=r"persist\(\)"):
            use()


def test_uses_that_do_not_depend_on_the_row_order_succeed(frame):
    X, table = SHUFFLES["merge"](frame)[FEATURES], TABLE[FEATURES]
    model, pca = fit_kmeans(X), em.PCA(1).fit(X)
    labels, distances = model.predict(table), model.transform(table)
    for reduce, lazy, expected in [
        (lambda values: np.bincount(values, minlength=2), model.labels_, labels),
        (lambda values: (values == 1).sum(), model.labels_, labels),
        (np.unique, model.labels_, labels),
        (lambda values: values.std(axis=0), model.transform(X), distances),
        (lambda values: (values.min(axis=1) ** 2).mean(), model.transform(X), distances),
    ]:
        assert_allclose(reduce(lazy).compute(), reduce(expected))
    assert pca.score(X) == pytest.approx(pca.score(table))
    pipeline = make_pipeline(em.PCA(1), em.KMeans(2, random_state=0))
    assert pipeline.fit(X)[-1].inertia_ == pytest.approx(pipeline.fit(table)[-1].inertia_)


@pytest.mark.parametrize("name", REPRODUCIBLE_ORDERS)
def test_reproducible_row_order_is_accepted(frame, name):
    frame = REPRODUCIBLE_ORDERS[name](frame)
    table = frame.compute()
    pca = em.PCA().fit(TABLE[FEATURES].to_numpy())
    scores = pca.transform(frame[FEATURES].to_dask_array())
    assert_allclose(scores.compute(), pca.transform(table[FEATURES].to_numpy()))
    assert_weighted_mean(frame[FEATURES], table.weight.to_numpy(), table)


def test_labels_can_be_assigned_to_a_persisted_frame(frame):
    frame = frame.set_index("day").persist()
    labeled = frame.assign(cluster=fit_kmeans(frame[FEATURES]).labels_).compute()
    assert_array_equal(labeled.cluster, labeled.x > 5)


@pytest.mark.parametrize("name", ["sort_values", "merge"])
def test_task_shuffle_whose_order_depends_on_the_selected_columns(frame, name, tmp_path):
    if name == "merge":
        frame.to_parquet(tmp_path)
        frame = dd.read_parquet(tmp_path)
    with dask.config.set({"dataframe.shuffle.method": "tasks"}):
        frame = SHUFFLES[name](frame)
        assert_weighted_mean(frame[FEATURES], frame.weight)
        with pytest.raises(ValueError, match=r"persist\(\)"):
            fit_kmeans(frame[FEATURES]).labels_.compute()


def test_row_order_may_differ_between_passes(monkeypatch):
    monkeypatch.setattr("eigenmeans._dask.blocks.get_available_memory", lambda: 0)
    rng = np.random.default_rng(1)
    table = TABLE.assign(z=TABLE.x + 1e-7 * TABLE.y**2)
    frame = dd.from_pandas(table, 3).map_partitions(lambda part: part.iloc[rng.permutation(len(part))])
    columns = [*FEATURES, "z"]
    with dask.config.set(scheduler="synchronous"):
        options = {"n_clusters": 5, "init": table[columns].to_numpy()[[0, 0, 1, 2, 3]], "tol": 0}
        model = em.KMeans(**options).fit(frame[columns], sample_weight=frame.weight)
        pca = em.PCA().fit(frame[columns], sample_weight=frame.weight)
    expected = em.KMeans(**options).fit(table[columns], sample_weight=table.weight)
    assert model.n_iter_ == expected.n_iter_
    assert_allclose(model.cluster_centers_, expected.cluster_centers_)
    assert pca.solver_ == "qr"
    expected_pca = em.PCA().fit(table[columns], sample_weight=table.weight)
    assert_allclose(pca.explained_variance_, expected_pca.explained_variance_, rtol=1e-6)
