"""`scale=` on Dask input, compared with the in-memory fit and with a float64 reference."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import eigenmeans as em


def generate_mixed_units(row_count=300, seed=0):
    """Return three clusters in two small columns, beside a large column of noise and a constant one."""
    rng = np.random.default_rng(seed)
    labels = np.arange(row_count) * 3 // row_count
    informative = np.array([[0, 0], [1, 0], [0, 1]])[labels] + 0.03 * rng.normal(size=(row_count, 2))
    return np.c_[1e-3 * informative, 1e4 * rng.normal(size=row_count), np.full(row_count, 7)], labels


def assert_matches_reference(model, collection, X, weights=None):
    differences = (X.astype(float)[:, None] - model.cluster_centers_) / model.scale_
    squared_distances = np.square(differences).sum(axis=2)
    inertia = np.sum(squared_distances.min(axis=1) * (1 if weights is None else weights))
    assert_array_equal(model.labels_.compute(), squared_distances.argmin(axis=1))
    assert_array_equal(model.predict(collection).compute(), squared_distances.argmin(axis=1))
    assert_allclose(model.transform(collection).compute(), np.sqrt(squared_distances), rtol=1e-6)
    assert model.inertia_ == pytest.approx(inertia, rel=1e-9)
    assert model.score(collection, sample_weight=weights) == pytest.approx(-inertia, rel=1e-9)


@settings(max_examples=25)
@given(
    seed=st.integers(0, 10**6),
    boundaries=st.lists(st.integers(0, 300), max_size=5),
    dtype=st.sampled_from(["float32", "float64"]),
    is_weighted=st.booleans(),
    duplicate_count=st.integers(0, 2),
    scale=st.sampled_from(["std", "range"]),
    metric=st.sampled_from(["euclidean", "cosine"]),
    empty_cluster=st.sampled_from(["reseed", "drop"]),
)
def test_any_chunking_matches_in_memory_fit(seed, boundaries, dtype, is_weighted, duplicate_count, **options):
    rng, X = np.random.default_rng(seed), generate_mixed_units(seed=seed)[0].astype(dtype)
    weights = rng.random(300) * (np.arange(300) > 60) if is_weighted else None
    initial_centers = X[rng.choice(300, 5, replace=False)]
    initial_centers[:duplicate_count] = initial_centers[-1]
    collection = da.from_array(X, (tuple(np.diff([0, *sorted(boundaries), 300]).tolist()), 3))
    expected = em.KMeans(5, init=initial_centers, **options).fit(X, sample_weight=weights)
    model = em.KMeans(5, init=initial_centers, **options).fit(collection, sample_weight=weights)
    assert_allclose(model.scale_, expected.scale_, rtol=1e-6)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-5, strict=True)
    assert_allclose(model.history_, expected.history_, rtol=1e-5)
    assert_array_equal(model.labels_.compute(), expected.labels_)
    if options["metric"] == "euclidean":
        assert_matches_reference(model, collection, X, weights)


@pytest.mark.parametrize(("factor", "offset"), [(1, 0), (1, 1e6), (1e-170, 0)])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_default_fit_finds_clusters_in_small_columns(convert, factor, offset):
    X, labels = generate_mixed_units()
    X = X * factor + offset
    collection = da.from_array(X, (70, -1)).map_blocks(convert)
    model = em.KMeans(3, scale="std", random_state=0).fit(collection)
    assert_allclose(model.scale_[:3], (X[:, :3] / factor).std(axis=0, ddof=1) * factor, rtol=1e-6)
    assert len(set(zip(labels, model.labels_.compute(), strict=True))) == 3
    assert_matches_reference(model, collection, X)


def test_coreset_is_drawn_in_scaled_units():
    X = generate_mixed_units(150_000)[0]
    X[70_000:70_003, 0] = 1
    model = em.KMeans(4, scale="std", random_state=0).fit(da.from_array(X, (75_000, -1)))
    labels = model.labels_.compute()
    assert np.count_nonzero(labels == labels[70_000]) == 3


def test_identical_rows_have_zero_inertia():
    X = np.random.default_rng(0).random((3, 4)).repeat(50, axis=0)
    assert em.KMeans(3, scale="std", random_state=0).fit(da.from_array(X, (40, -1))).inertia_ == 0


def test_callback_receives_centers_in_original_units():
    X, events = generate_mixed_units()[0], []
    model = em.KMeans(3, scale="range", random_state=0, callback=events.append).fit(da.from_array(X, 100))
    assert_allclose(events[-1].centers, model.cluster_centers_)


def test_shuffled_dataframe_with_weights():
    X, labels = generate_mixed_units()
    table = pd.DataFrame(X).assign(weight=labels + 1, day=np.arange(300) % 7).rename(columns=str)
    frame, columns = dd.from_pandas(table, 3).set_index("day"), list("0123")
    # A shuffle orders the rows differently in each run, so only explicit initial centers give one optimum.
    options = {"init": X[::100], "scale": "std", "tol": 0}
    model = em.KMeans(3, **options).fit(frame[columns], sample_weight=frame.weight)
    expected = em.KMeans(3, **options).fit(X.repeat(labels + 1, axis=0))
    assert_allclose(model.scale_, expected.scale_)
    assert model.inertia_ == pytest.approx(expected.inertia_)


def test_non_finite_value_is_reported_by_global_row_index():
    X = generate_mixed_units()[0]
    X[233, 1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 233, column 1"):
        em.KMeans(3, scale="std").fit(da.from_array(X, (100, -1)))


@pytest.mark.parametrize("scale", ["std", "range"])
def test_choose_k_matches_in_memory_sweep(scale):
    X, labels = generate_mixed_units()
    X, options = X[:, :2] * [1, 1e6], {"scale": scale, "sample_weight": labels + 1, "random_state": 0}
    choice = em.choose_k(da.from_array(X, (70, -1)), range(1, 6), **options)
    expected = em.choose_k(X, range(1, 6), **options)
    assert choice.k == expected.k == 3
    assert_allclose(choice.distortions[:3], expected.distortions[:3])
    assert_allclose(choice.model.scale_, expected.model.scale_)
    assert_array_equal(choice.model.labels_.compute(), choice.model.predict(X))
