"""Dask collections whose chunks differ from the declared dtype or column order."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eigenmeans as em

RNG = np.random.default_rng(0)
X = np.repeat(8 * np.eye(3), 40, axis=0) + RNG.random((120, 3))
WEIGHTS = np.r_[RNG.integers(1, 4, size=40), RNG.random(80)]
INTEGER_FIRST_CHUNK = [np.rint(X[:40]).astype("int16"), X[40:80], X[80:].astype("float32")]


def create_array(chunks, declared_dtype, axis=0):
    parts = [da.from_delayed(dask.delayed(chunk), chunk.shape, declared_dtype) for chunk in chunks]
    return da.concatenate(parts, axis=axis)


def create_frame(partitions, meta):
    return dd.from_delayed([dask.delayed(partition) for partition in partitions], meta, verify_meta=False)


def create_frame_of_chunks(chunks, declared_dtype):
    partitions = [pd.DataFrame(chunk) for chunk in chunks]
    return create_frame(partitions, partitions[0][:0].astype(declared_dtype))


def assert_matches_in_memory_fit(collection, values, dask_weights=None, weights=None):
    expected_pca = em.PCA(2).fit(values, sample_weight=weights)
    pca = em.PCA(2).fit(collection, sample_weight=dask_weights)
    rtol = 1e-9 if expected_pca.mean_.dtype == np.float64 else 1e-5
    assert_allclose(pca.mean_, expected_pca.mean_, rtol=rtol, strict=True)
    assert_allclose(pca.explained_variance_, expected_pca.explained_variance_, rtol=rtol)
    assert_allclose(pca.transform(collection).compute(), pca.transform(values), atol=1e-5)

    initial_centers = np.asarray(values, float)[::40]
    expected = em.KMeans(3, init=initial_centers).fit(values, sample_weight=weights)
    for init in (initial_centers, "k-means++", lambda rows, k, random_state: rows[::40]):
        model = em.KMeans(3, init=init, n_init=1, random_state=0).fit(collection, sample_weight=dask_weights)
        labels = model.labels_.compute()
        assert_allclose(
            model.cluster_centers_[labels[::40]], expected.cluster_centers_, rtol=rtol, strict=True
        )
        assert_array_equal(labels, model.predict(values))
    assert_array_equal(model.predict(collection).compute(), labels)
    assert_allclose(model.transform(collection).compute(), model.transform(values), atol=1e-5)
    assert model.score(collection, sample_weight=dask_weights) == pytest.approx(-expected.inertia_)


@pytest.mark.parametrize("create_collection", [create_array, create_frame_of_chunks])
@pytest.mark.parametrize(
    ("chunks", "declared_dtype"),
    [
        (np.split(X, 3), "int64"),
        (np.split(X, 3), "bool"),
        (np.split(X + 1e6, 3), "float32"),
        (np.split(X.astype("float32"), 3), "float64"),
        (INTEGER_FIRST_CHUNK, "int16"),
    ],
    ids=["int64", "bool", "float32", "float64", "mixed"],
)
def test_declared_dtype_is_ignored(create_collection, chunks, declared_dtype):
    assert_matches_in_memory_fit(create_collection(chunks, declared_dtype), np.concatenate(chunks))


@pytest.mark.parametrize("declared_dtype", ["Int64", "Float32", "boolean", "int8[pyarrow]"])
def test_declared_nullable_dtype_is_ignored(declared_dtype):
    partitions = [pd.DataFrame(chunk).astype("Float64") for chunk in np.split(X, 3)]
    assert_matches_in_memory_fit(create_frame(partitions, partitions[0][:0].astype(declared_dtype)), X)


def test_column_chunks_of_different_dtypes_are_promoted():
    chunks = [np.rint(X[:, :1]).astype("int16"), X[:, 1:]]
    assert_matches_in_memory_fit(create_array(chunks, "int16", axis=1), np.hstack(chunks))


def test_choose_k_ignores_declared_dtype():
    choice = em.choose_k(create_frame_of_chunks(np.split(X / 10, 3), "int64"), range(1, 6), random_state=0)
    assert choice.k == 3
    assert choice.distortions[0] == pytest.approx((X / 10).var(axis=0).sum())


@pytest.mark.parametrize("container", ["array", "int64", "Int64"])
def test_declared_weight_dtype_is_ignored(container):
    chunks = [WEIGHTS[:25].astype("int64"), WEIGHTS[25:]]
    if container == "array":
        weights = create_array(chunks, "int64")
    else:
        weights = create_frame([pd.Series(chunk) for chunk in chunks], pd.Series(dtype=container))
    assert_matches_in_memory_fit(da.from_array(X, (60, 3)), X, weights, WEIGHTS)


@pytest.mark.parametrize("declared_dtype", ["bool", "int64", "Int64", "boolean"])
@pytest.mark.parametrize("dtype", ["float64", "Int64", "boolean", "object"])
def test_missing_value_is_reported_for_any_declared_dtype(dtype, declared_dtype):
    table = pd.DataFrame({"a": [1, 0, 1, 0], "b": [1, 1, 1, None]}).astype(dtype)
    frame = create_frame([table[:2], table[2:]], table[:0].astype(declared_dtype))
    with pytest.raises(ValueError, match="NaN at row 3, column 1"):
        em.PCA().fit(frame)
    with pytest.raises(ValueError, match="sample_weight is nan at row 3"):
        em.PCA().fit(frame[["a"]], sample_weight=frame.b)


def test_text_in_a_numeric_column_is_reported_by_name():
    table = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]})
    with pytest.raises(ValueError, match="Column 'b' of X"):
        em.PCA().fit(create_frame([table, table.assign(b=["5", "6"])], table[:0]))


def test_partition_columns_are_selected_by_name():
    table = pd.DataFrame(X, columns=list("abc"))
    partitions = [table[:40][list("cab")], table[40:80], table[80:].assign(d=1.0)[list("dbac")]]
    assert_matches_in_memory_fit(create_frame(partitions, table[:0]), table)


def test_partition_without_a_declared_column_is_rejected():
    table = pd.DataFrame(X, columns=list("abc"))
    with pytest.raises(ValueError, match=r"lacks the columns \['c'\]"):
        em.PCA().fit(create_frame([table, table.rename(columns={"c": "d"})], table[:0]))


def test_wrong_chunk_length_is_rejected():
    with pytest.raises(ValueError, match="length 120, expected 100"):
        em.KMeans(3).fit(da.from_delayed(dask.delayed(X), (100, 3), float))


def test_declared_precision_does_not_hide_a_small_variance():
    values = (1000 + X * [1, 1, 1e-2]).astype("float32")
    pca = em.PCA().fit(create_array(np.split(values, 3), "float16"))
    assert_allclose(pca.explained_variance_, np.linalg.eigvalsh(np.cov(values.T))[::-1], rtol=1e-4)
