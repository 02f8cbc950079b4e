"""K-means on Dask input, on the default scheduler, compared with the in-memory fit."""

import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import eigenmeans as em
from eigenmeans._dask import blocks, sampling


def generate_blobs(n_rows=600, n_columns=4, k=5, seed=0, spread=3.0):
    random = np.random.default_rng(seed)
    centers = spread * random.normal(size=(k, n_columns))
    return centers[np.sort(random.integers(k, size=n_rows))] + random.normal(size=(n_rows, n_columns))


def create_array_with_unknown_lengths(X, chunks=100):
    return da.from_array(X, (chunks, -1))[da.ones(len(X), dtype=bool, chunks=chunks)]


def assert_same_fit(X, collection, weights=None, dask_weights=None, **options):
    k = len(options["init"])
    expected = em.KMeans(k, **options).fit(X, sample_weight=weights)
    model = em.KMeans(k, **options).fit(
        collection, sample_weight=weights if dask_weights is None else dask_weights
    )
    tolerance = 1e-6 if expected.cluster_centers_.dtype == np.float32 else 1e-12
    assert_array_equal(model.labels_.compute(), expected.labels_)
    assert (model.n_iter_, model.n_clusters_) == (expected.n_iter_, expected.n_clusters_)
    assert model.cluster_centers_.dtype == expected.cluster_centers_.dtype
    scale = abs(expected.cluster_centers_).max()
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=0, atol=tolerance * scale)
    assert_allclose(model.history_, expected.history_, rtol=1e-6)
    assert_allclose(model.restart_distortions_, [model.distortion_])
    return model


class ComputeCounter(Callback):
    computations = 0

    def _start(self, graph):
        self.computations += 1


@given(
    seed=st.integers(0, 10**6),
    boundaries=st.lists(st.integers(0, 300), max_size=20),
    dtype=st.sampled_from(["float32", "float64"]),
    metric=st.sampled_from(["euclidean", "cosine"]),
    empty_cluster=st.sampled_from(["reseed", "drop"]),
    tol=st.sampled_from([0, 1e-4, 1e-2]),
    weighted=st.booleans(),
    duplicate_count=st.integers(0, 3),
)
def test_any_chunking_matches_in_memory_fit(seed, boundaries, dtype, weighted, duplicate_count, **options):
    random = np.random.default_rng(seed)
    X = generate_blobs(300, seed=seed).astype(dtype)
    weights = random.integers(3, size=300) * random.random(300) if weighted else None
    initial_centers = X[random.choice(300, 6, replace=False)]
    initial_centers[:duplicate_count] = initial_centers[-1]
    lengths = tuple(np.diff([0, *sorted(boundaries), 300]).tolist())
    assert_same_fit(X, da.from_array(X, (lengths, 3)), weights, init=initial_centers, **options)


@pytest.mark.parametrize(
    "convert",
    [
        create_array_with_unknown_lengths,
        lambda X: da.from_array(X, (70, 1))[da.ones(len(X), dtype=bool, chunks=70)],
        lambda X: dd.from_pandas(pd.DataFrame(X), npartitions=4),
        lambda X: da.from_array(X, (100, -1)).map_blocks(sparse.csr_array),
        lambda X: da.from_array(np.asfortranarray(X), (7, -1)),
    ],
    ids=["unknown", "unknown and split", "frame", "sparse", "many"],
)
def test_collection_types_match_in_memory_fit(convert):
    X = generate_blobs()
    collection = convert(X)
    model = assert_same_fit(X, collection, init=X[[0, 0, 200, 400]])
    assert_array_equal(model.predict(collection).compute(), model.predict(X))
    assert_allclose(model.transform(collection).compute(), model.transform(X))
    assert model.score(collection) == pytest.approx(model.score(X))
    assert em.KMeans(5, random_state=0).fit(collection).inertia_ < model.inertia_


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "int64", "uint32", ">f4"])
def test_dtypes_match_in_memory_fit(dtype):
    X = (generate_blobs() * 8 + 128).astype(dtype)
    model = assert_same_fit(X, da.from_array(X, (128, -1)), init=X[::150] + np.float32(0.123))
    distances = model.transform(da.from_array(X, (128, -1)))
    assert distances.dtype == distances.compute().dtype == model.cluster_centers_.dtype


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e9), (1e-170, 0), (1e140, 0)])
def test_extreme_values(scale, offset):
    X = generate_blobs() * scale + offset
    assert_same_fit(X, da.from_array(X, (128, -1)), init=X[:5], tol=0)


def test_distant_initial_centers_do_not_affect_tolerance():
    X = generate_blobs()
    assert_same_fit(X, da.from_array(X, (128, -1)), init=X[:5] + 1e9)


@pytest.mark.parametrize(
    "convert",
    [
        lambda w: da.from_array(w, 77),
        lambda w: da.from_array(w, 77)[da.ones(len(w), dtype=bool, chunks=77)],
        lambda w: dd.from_pandas(pd.Series(w), npartitions=3),
    ],
)
def test_dask_weights(convert):
    X, weights = generate_blobs(), np.random.default_rng(1).integers(4, size=600)
    weights[100:350] = 0
    collection = da.from_array(X, ((100, 0, 200, 300), 4))
    model = assert_same_fit(X, collection, weights, convert(weights), init=X[::150])
    assert model.score(collection, sample_weight=convert(weights)) == pytest.approx(-model.inertia_)


def test_dataframe_column_names_are_stored_and_checked():
    frame = pd.DataFrame(generate_blobs(), columns=list("abcd")).astype({"b": "float32", "c": "Float64"})
    collection = dd.from_pandas(frame, npartitions=3)
    model = assert_same_fit(frame, collection[collection.a > -99], init=frame.to_numpy(float)[::150])
    assert list(model.feature_names_in_) == list("abcd")
    assert_array_equal(model.predict(collection).compute(), model.predict(frame))
    for method in (model.predict, model.transform, model.score):
        with pytest.raises(ValueError, match="same order"):
            method(collection[list("bacd")])
    with pytest.raises(ValueError, match="Column 'name' of X"):
        model.fit(collection.assign(name="text"))
    frame.loc[444, "c"] = pd.NA
    with pytest.raises(ValueError, match="NaN at row 444, column 2"):
        model.fit(dd.from_pandas(frame, npartitions=3))


@pytest.mark.parametrize(
    "types", [("f4", "f4", "f4"), ("f4", "f4", "i8"), ("?", "u1", "i2"), ("Int64", "Float32", "f4")]
)
def test_dataframe_working_dtype_matches_in_memory(types):
    frame = pd.DataFrame(np.rint(abs(generate_blobs(n_columns=3)))).astype(dict(enumerate(types)))
    model = em.KMeans(3, random_state=0).fit(frame)
    collection = dd.from_pandas(frame, npartitions=3)
    distances = model.transform(collection)
    assert distances.dtype == model.cluster_centers_.dtype
    expected = np.vstack([model.transform(part.compute()) for part in collection.partitions])
    assert_array_equal(distances.compute(), expected, strict=True)


def test_dataframe_with_empty_partitions():
    frame = pd.DataFrame(generate_blobs(), columns=list("abcd")).assign(a=np.arange(600) / 100)
    collection = dd.from_pandas(frame, npartitions=6)
    assert_same_fit(frame[250:], collection[collection.a >= 2.5], init=frame.to_numpy()[250::100])


def test_duplicate_column_names_are_rejected():
    with pytest.raises(ValueError, match="unique"):
        em.KMeans(1).fit(dd.from_pandas(pd.DataFrame(np.eye(3), columns=list("aba")), npartitions=1))


def test_graph_of_lazy_result_has_repr():
    model = em.KMeans(2, callback=lambda state: False).fit(generate_blobs())
    assert "KMeans(" in repr(dict(model.predict(da.ones((5, 4))).__dask_graph__()))


@pytest.mark.parametrize("n_blocks", [5, 40])
@pytest.mark.parametrize("seed", range(3))
def test_small_distant_cluster_is_found_in_sorted_rows(seed, n_blocks):
    X = generate_blobs(150_000, 6, 12, seed, spread=8).astype(np.float32)
    X[70_000:70_003] += 3000
    model = em.KMeans(13, random_state=seed).fit(da.from_array(X, (len(X) // n_blocks, -1)))
    assert model.inertia_ < 1.01 * em.KMeans(13, random_state=seed).fit(X).inertia_
    labels = model.labels_.compute()
    assert np.count_nonzero(labels == labels[70_000]) == 3
    assert_array_equal(labels, model.predict(X))
    assert model.inertia_ == pytest.approx(-model.score(X))


@pytest.mark.parametrize("spherical", [False, True])
def test_coreset_is_small_and_approximates_inertia(spherical):
    X, weights = generate_blobs(200_000), np.random.default_rng(0).exponential(size=200_000)
    weights[:20_000] = 0
    source = blocks.Blocks(da.from_array(X, (10_000, -1)), weights)
    rows, coreset_weights = sampling.draw_coreset(source, 5, spherical, 0)
    assert len(rows) < len(X) / 5
    assert coreset_weights.sum() == pytest.approx(weights.sum())
    for k in (1, 5, 20):
        model = em.KMeans.from_centers(X[:: len(X) // k], metric="cosine" if spherical else "euclidean")
        expected = model.score(X, sample_weight=weights)
        assert model.score(rows, sample_weight=coreset_weights) == pytest.approx(expected, rel=0.02)


def test_result_is_bit_identical_for_any_scheduler_and_memory(monkeypatch):
    collection = da.from_array(generate_blobs(100_000), (5000, -1))
    expected = em.KMeans(7, random_state=3).fit(collection)
    monkeypatch.setattr(blocks, "get_available_memory", lambda: 0)
    with dask.config.set(scheduler="synchronous"):
        model = em.KMeans(7, random_state=3).fit(collection)
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    assert_array_equal(model.history_, expected.history_)


@pytest.mark.parametrize(("memory", "is_persisted"), [(2**30, True), (1000, False)])
def test_blocks_are_persisted_only_if_memory_allows(monkeypatch, memory, is_persisted):
    X, loads = generate_blobs(), []
    load = dask.delayed(lambda: loads.append(1) or X)
    monkeypatch.setattr(blocks, "get_available_memory", lambda: memory)
    em.KMeans(5, init=X[:5], max_iter=3).fit(da.from_delayed(load(), X.shape, X.dtype))
    assert (len(loads) == 1) == is_persisted


def test_restarts():
    X = generate_blobs()
    collection = da.from_array(X, (128, -1))
    model = em.KMeans(8, init="random", refine=False, random_state=0).fit(collection)
    assert len(set(model.restart_distortions_)) > 1
    assert model.restart_distortions_.min() == model.distortion_

    def select_random_rows(rows, k, random_state):
        return rows[np.sort(random_state.choice(600, k, replace=False))]

    options = {"init": select_random_rows, "n_init": 3, "refine": False, "random_state": 0}
    model, expected = em.KMeans(8, **options).fit(collection), em.KMeans(8, **options).fit(X)
    assert_allclose(model.restart_distortions_, expected.restart_distortions_)
    assert_array_equal(model.labels_.compute(), expected.labels_)


def test_too_few_distinct_rows_warn():
    X, weights = generate_blobs(), np.zeros(600)
    weights[[5, 500]] = 1
    with pytest.warns(UserWarning, match=r"distinct clusters \(2\)"):
        model = em.KMeans(4, random_state=0).fit(da.from_array(X, (128, -1)), sample_weight=weights)
    assert model.inertia_ == 0


def test_callback_receives_each_iteration_and_stops_fit():
    X, events = generate_blobs(), []
    collection = da.from_array(X, (128, -1))
    model = em.KMeans(5, random_state=0, callback=events.append).fit(collection)
    assert {"sample", "lloyd"} <= {progress.stage for progress in events}
    assert_allclose([progress.distortion for progress in events if progress.stage == "lloyd"], model.history_)
    assert assert_same_fit(X, collection, init=X[:5], callback=lambda state: state.step == 2).n_iter_ == 2
    events.clear()
    model = em.KMeans(5, callback=lambda progress: events.append(progress) or True).fit(collection)
    assert (len(events), model.n_iter_) == (1, 1)


def test_results_are_lazy_and_use_a_model_snapshot():
    X = generate_blobs()
    model = em.KMeans(5, random_state=0).set_output(transform="pandas").fit(da.from_array(X, (128, -1)))
    expected = model.predict(X)
    with ComputeCounter() as counter:
        results = [
            model.labels_,
            model.predict(create_array_with_unknown_lengths(X)),
            model.transform(create_array_with_unknown_lengths(X)),
        ]
    assert counter.computations == 0
    model.cluster_centers_[:] = 0
    fitted, predicted, distances = dask.compute(*results)
    for labels in (fitted, predicted, distances.argmin(axis=1)):
        assert_array_equal(labels, expected)
    assert not model.predict(create_array_with_unknown_lengths(X)).compute().any()


@pytest.mark.parametrize("estimator", [em.KMeans, em.PCA])
def test_subclass_override_is_applied_once_to_lazy_result(estimator):
    class Doubled(estimator):
        def transform(self, X):
            return 2 * super().transform(X)

    X = generate_blobs()
    model = Doubled(2).fit(X)
    assert_allclose(model.transform(da.from_array(X, (128, -1))).compute(), model.transform(X))


def test_serialized_model_omits_lazy_labels(tmp_path):
    X = generate_blobs()
    model = em.KMeans(5, random_state=0).fit(da.from_array(X, (128, -1)))
    em.save(model, tmp_path / "model.npz")
    for loaded in (em.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert not hasattr(loaded, "labels_")
        assert_array_equal(loaded.predict(X), model.labels_.compute())


def test_invalid_value_error_reports_global_row_index():
    X = generate_blobs()
    model, initial_centers = em.KMeans.from_centers(X[:3]), X[:3].copy()
    X[433, 2] = np.nan
    collection = da.from_array(X, (100, 2))
    calls = [em.KMeans(3).fit, em.KMeans(3, init=initial_centers).fit, model.score]
    for call in [*calls, lambda X: model.predict(X).compute(), lambda X: model.transform(X).compute()]:
        with pytest.raises(ValueError, match="NaN at row 433, column 2"):
            call(collection)
    with pytest.raises(ValueError, match="NaN at row 433, column 2"):
        model.fit(create_array_with_unknown_lengths(X))
    with pytest.raises(ValueError, match="NaN at row 33 of block 4, column 2"):
        model.predict(create_array_with_unknown_lengths(X)).compute()
    assert_array_equal(model.cluster_centers_, initial_centers)
    X[433] = 0
    with pytest.raises(ValueError, match="Row 433 of X is zero"):
        em.KMeans(3, metric="cosine").fit(da.from_array(X, (100, -1)))


ONES = da.ones((10, 2), chunks=3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: em.KMeans(11).fit(ONES), "n_samples=10 should be >= n_clusters=11"),
        (lambda: em.KMeans(1).fit(ONES[:, 0]), "Expected a 2D array"),
        (lambda: em.KMeans(1).fit(ONES[ONES[:, 0] > 1]), "0 sample"),
        (lambda: em.KMeans(1).fit(ONES * 1j), "Complex data"),
        (lambda: em.KMeans(1).fit(dask.delayed(np.ones)((3, 3))), "Pass a Dask array or data frame"),
        (lambda: em.KMeans(1).fit(ONES, sample_weight=da.ones(9)), r"must have shape \(10,\)"),
        (lambda: em.KMeans(1).fit(ONES, sample_weight=da.zeros(10)), "Every weight"),
        (lambda: em.KMeans(1).fit(ONES, sample_weight=8 - da.arange(10)), "is -1.0 at row 9"),
        (lambda: em.KMeans(1, init=[[0, np.nan]]).fit(ONES), "init contains NaN"),
        (lambda: em.KMeans(1).fit(da.from_array(np.array([[1e200], [-1e200]]), 1)), "overflow"),
        (lambda: em.KMeans(1).predict(ONES), "not fitted"),
        (lambda: em.KMeans.from_centers([[1.0]]).predict(ONES), "X has 2 features"),
        (lambda: em.KMeans.from_centers([[1, 2]]).transform(ONES, out=np.empty((10, 1))), "store"),
        (lambda: em.MiniBatchKMeans(1).fit(ONES), "load entirely"),
        (lambda: em.kmeans_plusplus(ONES, 1), "load entirely"),
        (lambda: em.silhouette_score(ONES, [0, 1] * 5), "load entirely"),
    ],
)
def test_invalid_input_is_rejected(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_dask_is_imported_only_for_dask_input(run_python):
    code = "import sys; em.KMeans(1).fit([[1.0]]).predict([[2.0]]); print('dask' in sys.modules)"
    assert run_python(code) == "False"


@pytest.mark.parametrize("seed", range(6))
def test_underflowing_rows_converge_at_same_iteration(seed):
    X = generate_blobs(seed=seed, spread=0.5) * 1e-200
    assert_same_fit(X, da.from_array(X, (170, -1)), init=X[:6], tol=1e-2)


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e150, 1e160)])
def test_initialization_accepts_extreme_scale_and_offset(scale, offset):
    X = generate_blobs() * scale + offset
    model = em.KMeans(3, random_state=0).fit(da.from_array(X, (170, -1)))
    assert np.array_equal(model.labels_.compute(), model.predict(X))
    assert len(np.unique(model.predict(X))) == 3


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
def test_tiny_initial_centers_do_not_cause_overflow():
    X = np.concatenate([generate_blobs(), -generate_blobs()])
    assert_same_fit(X, da.from_array(X, (600, -1)), init=np.full((3, 4), 1e-200))


@pytest.mark.parametrize("container", [np.asarray, da.from_array])
def test_initial_centers_beyond_float32_range_are_rejected(container):
    with pytest.raises(ValueError, match="too large for float32"):
        em.KMeans(2, init=np.eye(2, 4) * 1e60).fit(container(generate_blobs().astype(np.float32)))
