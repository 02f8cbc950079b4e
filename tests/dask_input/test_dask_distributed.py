"""Fits on a cluster of worker processes on loopback."""

import gc
import os
import signal
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, wait
from numpy.testing import assert_allclose, assert_array_equal

import eigenmeans as em

RNG = np.random.default_rng(0)
X = RNG.normal(size=(9, 16))[np.sort(RNG.integers(9, size=200_000))] + RNG.normal(size=(200_000, 16))


@pytest.fixture(scope="module")
def client():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def rows(client, tmp_path):
    """`X` in the workers' memory, from a file that they can read again."""
    path = tmp_path / "rows.npy"
    np.save(path, X)

    def read_block(block_id):
        return np.array(np.load(path, mmap_mode="r")[block_id[0] * 10_000 :][:10_000])

    rows = da.map_blocks(
        read_block, chunks=((10_000,) * 20, 16), meta=X[:0], name=f"read-{tmp_path.name}"
    ).persist()
    wait(rows)
    return rows


def test_fit_matches_in_memory_fit(rows):
    options = {"init": X[::25_000], "max_iter": 6}
    model, expected = em.KMeans(8, **options).fit(rows), em.KMeans(8, **options).fit(X)
    assert_array_equal(model.labels_.compute(), expected.labels_)
    assert model.score(rows) == pytest.approx(-expected.inertia_)


def test_weighted_dataframe(client):
    frame = pd.DataFrame(X[::100, :4], columns=list("abcw")).abs()
    collection, initial_centers = dd.from_pandas(frame, npartitions=3), frame.to_numpy()[::500, :3]
    model = em.KMeans(4, init=initial_centers, max_iter=3).fit(
        collection[list("abc")], sample_weight=collection.w
    )
    expected = em.KMeans(4, init=initial_centers, max_iter=3).fit(frame[list("abc")], sample_weight=frame.w)
    assert_array_equal(model.predict(collection[list("abc")]).compute(), expected.labels_)


@pytest.mark.parametrize("persisted", [False, True])
def test_dataframe_sorted_by_unique_key(client, persisted):
    frame = pd.DataFrame(X[::100, :4], columns=list("abcd"))
    collection = dd.from_pandas(frame, npartitions=3).sort_values("a")
    collection = collection.persist() if persisted else collection
    model = em.PCA(2).fit(collection)
    assert_allclose(model.components_, em.PCA(2).fit(frame).components_)
    assert_allclose(model.transform(collection).compute(), model.transform(frame.sort_values("a")))


def test_nan_is_reported_and_cluster_stays_usable(rows):
    rows_with_nan = rows.copy()
    rows_with_nan[123_456, 7] = np.nan
    with pytest.raises(ValueError, match="NaN at row 123456, column 7"):
        em.KMeans(9).fit(rows_with_nan)
    model = em.KMeans(9, random_state=0).fit(rows)
    assert model.inertia_ < 1.01 * em.KMeans(9, random_state=0).fit(X).inertia_


def test_each_task_uses_one_thread(client, rows):
    def record_thread_counts():
        from eigenmeans._runtime.native import core

        thread_counts, create_dataset = [], core.Dataset
        core.Dataset = lambda *arguments: thread_counts.append(arguments[3]) or create_dataset(*arguments)
        core.recording = thread_counts, create_dataset

    def collect_thread_counts():
        from eigenmeans._runtime.native import core

        thread_counts, core.Dataset = core.recording
        return set(thread_counts)

    client.run(record_thread_counts)
    model = em.KMeans(9, n_threads=4, max_iter=2).fit(rows)
    da.compute(model.labels_.max(), model.predict(rows).max(), model.transform(rows).max())
    assert list(client.run(collect_thread_counts).values()) == [{1}, {1}]


def test_fits_inside_tasks_do_not_deadlock(client):
    small = X[::1000]

    def fit(k):
        return em.KMeans(k, init=small[:k], max_iter=2).fit(da.from_array(small, (100, -1))).inertia_

    inertias = [future.result(timeout=60) for future in client.map(fit, [2, 3])]
    assert inertias == [fit(2), fit(3)]


def test_blocks_are_released_after_successful_and_failed_fits(client, rows):
    def has_block_futures():
        return any("eigenmeans-block" in str(key) for key in list(client.futures))

    model = em.KMeans(3, init=X[:3], max_iter=2).fit(rows)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(rows * np.nan)
    for _ in range(100):  # Futures are released on the client's own thread.
        gc.collect()
        if not has_block_futures():
            break
        time.sleep(0.1)
    assert not has_block_futures()


def test_result_is_bit_identical_after_worker_is_killed(client, rows):
    def kill_worker(progress):
        if (progress.stage, progress.step) == ("lloyd", 2):
            os.kill(worker_pid, signal.SIGKILL)

    options = {"n_clusters": 14, "random_state": 0, "tol": 0, "max_iter": 5}
    expected = em.KMeans(**options).fit(rows)
    worker_pid = min(client.run(os.getpid).values())
    model = em.KMeans(callback=kill_worker, **options).fit(rows)
    assert model.n_iter_ == 5
    assert worker_pid not in client.run(os.getpid).values()
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    assert_array_equal(model.history_, expected.history_)
    assert_array_equal(model.labels_.compute(), expected.predict(X))


def test_pca_and_choose_k(rows):
    model, expected = em.PCA(4).fit(rows), em.PCA(4).fit(X)
    assert_allclose(model.components_, expected.components_, atol=1e-9)
    assert_allclose(model.transform(rows)[-5:].compute(), expected.transform(X[-5:]), atol=1e-9)
    choice = em.choose_k(rows, [3, 4], "bic", max_iter=2, random_state=0)
    assert choice.distortions[-1] == pytest.approx(-choice.models[-1].score(X) / len(X))
