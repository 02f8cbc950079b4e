"""PCA on Dask input, against a float64 SVD and the in-memory fit."""

from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import eigenmeans as em
from eigenmeans._dask import pca as dask_pca
from eigenmeans._data.operations import shift_columns
from eigenmeans._pca import centered_operator


def generate_correlated_rows(n_rows=400, n_columns=6, seed=0):
    """Rows sorted along their first axis, so that blocks differ in their means."""
    random = np.random.default_rng(seed)
    scores = random.normal(size=(n_rows, n_columns)) / np.arange(1, n_columns + 1) ** 1.5
    return scores[scores[:, 0].argsort()] @ np.linalg.qr(random.normal(size=(n_columns, n_columns)))[0]


def assert_exact(model, X):
    tolerance = 1e-4 if X.dtype == np.float32 else 1e-7
    deviations = X.astype(float) - X[0]
    deviations = (deviations - deviations.mean(axis=0)) / model.scale_
    _, singular, axes = np.linalg.svd(deviations, full_matrices=False)
    count = model.n_components_
    assert_allclose(model.explained_variance_, singular[:count] ** 2 / (len(X) - 1), rtol=tolerance)
    assert_allclose(abs((model.components_ * axes[:count]).sum(axis=1)), 1, atol=tolerance)
    assert model.components_.dtype == X.dtype
    assert model.n_samples_ == len(X)


@given(
    seed=st.integers(0, 10**6),
    boundaries=st.lists(st.integers(0, 400), max_size=20),
    dtype=st.sampled_from(["float32", "float64"]),
    offset=st.sampled_from([0, 1e3]),
    scale=st.sampled_from([None, "std", "range"]),
    components=st.sampled_from([None, 2, 0.95]),
    weighted=st.booleans(),
)
def test_any_chunking_matches_svd(seed, boundaries, dtype, offset, scale, components, weighted):
    X = (generate_correlated_rows(seed=seed) + offset).astype(dtype)
    weights = np.random.default_rng(seed).integers(3, size=400) * (np.arange(400) > 99) if weighted else None
    collection = da.from_array(X, (tuple(np.diff([0, *sorted(boundaries), 400]).tolist()), 4))
    model = em.PCA(components, scale=scale).fit(collection, sample_weight=weights)
    assert_exact(model, X.repeat(weights, axis=0) if weighted else X)
    expected = em.PCA(components, scale=scale).fit(X, sample_weight=weights)
    assert model.n_components_ == expected.n_components_
    assert_allclose(model.scale_, expected.scale_, rtol=1e-5)


@pytest.mark.parametrize("rows_per_block", [3, 100])
def test_nearly_dependent_columns_fall_back_to_qr(rows_per_block):
    X = generate_correlated_rows()
    X[:, 5] = X[:, 0] + 1e-7 * X[:, 5]
    model = em.PCA().fit(da.from_array(X, (rows_per_block, -1)))
    assert model.solver_ == "qr"
    assert_exact(model, X)


def test_values_whose_squares_underflow():
    X = generate_correlated_rows()
    model = em.PCA(3).fit(da.from_array(X * 1e-170, (100, -1)))
    assert_allclose(model.singular_values_, em.PCA(3).fit(X).singular_values_ * 1e-170, rtol=1e-9)


def test_more_columns_than_rows():
    X = generate_correlated_rows(20, 50)
    assert_exact(em.PCA(5).fit(da.from_array(X, (7, 20))), X)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("scale", [None, "std"])
def test_wide_data_uses_krylov(monkeypatch, convert, scale):
    monkeypatch.setattr(dask_pca, "_MAX_COVARIANCE_COLUMNS", 100)
    X, weights = generate_correlated_rows(300, 600) + 50, np.arange(300) // 100
    collection = da.from_array(X, (70, -1)).map_blocks(convert)
    model = em.PCA(3, scale=scale).fit(collection, sample_weight=weights)
    assert model.solver_ == "krylov"
    assert_exact(model, X.repeat(weights, axis=0))


def test_solver_choice_does_not_depend_on_available_memory(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 4)) * [9, 7, 5, 3] @ rng.standard_normal((4, 2200)) + rng.random(
        (200, 2200)
    )
    model = em.PCA(3).fit(da.from_array(X, (100, -1)))
    assert model.solver_ == "krylov"
    monkeypatch.setattr("eigenmeans._dask.blocks.get_available_memory", lambda: 0)
    np.testing.assert_array_equal(em.PCA(3).fit(da.from_array(X, (100, -1))).components_, model.components_)
    assert_allclose(model.explained_variance_, np.linalg.svd(X - X.mean(axis=0))[1][:3] ** 2 / 199, rtol=1e-9)


def test_sparse_blocks_stay_sparse_beside_dense_ones(monkeypatch):
    monkeypatch.setattr(dask_pca, "_MAX_COVARIANCE_COLUMNS", 100)
    shifted = []
    monkeypatch.setattr(
        centered_operator,
        "shift_columns",
        lambda X, shift: shifted.append(shift) or shift_columns(X, shift),
    )
    X = (np.random.default_rng(0).random((300, 600)) < 0.2) / np.arange(1, 601)
    X[:, 7] += 1e4
    collection = da.from_array(X, (70, -1)).map_blocks(
        lambda block: sparse.csr_array(block) if len(block) == 70 else block, meta=X[:0]
    )
    model = em.PCA(3).fit(collection)
    assert model.solver_ == "krylov"
    assert_exact(model, X)
    assert {tuple(np.flatnonzero(shift)) for shift in shifted} == {(7,)}


def test_component_just_above_rounding_threshold_is_resolved():
    X = np.random.default_rng(0).integers(-(2**50), 2**50, (2000, 3)).astype(float)
    for step in (0, 8):
        X[:, 2] = X[:, 0] + X[:, 1] + step * (-1) ** np.arange(2000)
        model = em.PCA().fit(da.from_array(X, (700, -1)))
        assert_allclose(model.explained_variance_[2], step**2 / 3, rtol=0.02)


def test_results_are_lazy_and_match_in_memory():
    frame = pd.DataFrame(generate_correlated_rows(), columns=list("abcdef"))
    # The filter leaves a partition empty.
    collection = dd.from_pandas(frame, npartitions=5).map_partitions(lambda part: part[part.index // 80 != 2])
    frame = frame[frame.index // 80 != 2]
    model = em.PCA(3, whiten=True, scale="std")
    scores = model.fit_transform(collection)
    assert list(model.feature_names_in_) == list("abcdef")
    pairs = [
        (scores, model.transform(frame)),
        (model.inverse_transform(scores), model.inverse_transform(model.transform(frame))),
        (model.reconstruction_error(collection), model.reconstruction_error(frame)),
        (model.score_samples(collection), model.score_samples(frame)),
    ]
    for lazy, expected in pairs:
        assert isinstance(lazy, da.Array)
        assert_allclose(lazy.compute(), expected, atol=1e-12)
    assert model.score(collection) == pytest.approx(model.score(frame))


def test_callback_stops_fit():
    model = em.PCA(callback=lambda progress: True).fit(da.from_array(generate_correlated_rows(), 100))
    assert not hasattr(model, "components_")


def test_invalid_input_is_rejected():
    X = generate_correlated_rows()
    model = em.PCA(2).fit(X)
    X[333, 4] = np.inf
    collection = da.from_array(X, 100)
    fit_with_zero_weights = partial(model.fit, sample_weight=np.arange(400) < 300)
    for call in (model.fit, fit_with_zero_weights, model.score, lambda X: model.transform(X).compute()):
        with pytest.raises(ValueError, match="infinity at row 333, column 4"):
            call(collection)
    with pytest.raises(ValueError, match="has 6 columns, but the model has 2 components"):
        model.inverse_transform(collection)
    with pytest.raises(MemoryError, match="covariance"):
        em.PCA().fit(da.zeros((10, 10**7)))
    for call in (em.IncrementalPCA().fit, em.IncrementalPCA().partial_fit, em.steps.pca):
        with pytest.raises(TypeError, match="load entirely"):
            call(collection)
