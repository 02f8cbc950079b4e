import datetime
import decimal
import pickle
import sys
import types

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import eigenmeans as em
from eigenmeans._data.dataframes import get_column_names
from eigenmeans._data.matrix import Csr, as_matrix, as_weights, get_working_dtype
from eigenmeans._data.operations import copy_row_major
from eigenmeans._data.validation import is_dask

MATRIX = np.array([[1.0, 0, 2, 0], [0, 0, 0, 0], [3, 4, 0, 5], [0, 6, 7, 0]])
FLOAT32_COMPUTED_DTYPES = ["float32", "float16", "int8", "uint8", "int16", "uint16", "bool"]
SPARSE_FORMATS = ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"]


@pytest.mark.parametrize("dtype", [*FLOAT32_COMPUTED_DTYPES, "float64", "int32", "int64"])
def test_readable_arrays_are_not_copied(dtype):
    X = MATRIX.astype(dtype)
    X.flags.writeable = False
    for view in (X, X.T, X[::-1, ::2], np.broadcast_to(X[0], (3, 4))):
        assert as_matrix(view) is view
    assert get_working_dtype(X) == (np.float32 if dtype in FLOAT32_COMPUTED_DTYPES else np.float64)


def test_subclasses_become_plain_views(tmp_path):
    np.save(tmp_path / "x.npy", MATRIX)
    for X in (
        np.load(tmp_path / "x.npy", mmap_mode="r"),
        MATRIX.view(np.matrix),
        np.ma.array(MATRIX, mask=False),
    ):
        assert type(as_matrix(X)) is np.ndarray
        assert np.shares_memory(as_matrix(X), X)


@pytest.mark.parametrize(
    ("X", "dtype"),
    [
        (MATRIX.tolist(), "float64"),
        (MATRIX.astype(np.dtype("float32").newbyteorder()), "float32"),
        (np.frombuffer(b"\0" + MATRIX.tobytes(), offset=1).reshape(4, 4), "float64"),
        *[(MATRIX.astype(dtype), "float64") for dtype in ("uint32", "uint64", "longdouble", object)],
    ],
)
def test_other_input_is_converted(X, dtype):
    result = as_matrix(X)
    assert result.dtype == dtype
    assert result.flags.aligned
    assert_array_equal(result, MATRIX)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (MATRIX[0], "Reshape your data"),
        (3.0, "Reshape your data"),
        (pd.Series([1.0, 2.0]), "Reshape your data"),
        (sp.coo_array(MATRIX[0]), "Reshape your data"),
        (MATRIX[None], "3D array"),
        (MATRIX[:0], r"0 sample\(s\)"),
        (MATRIX[:, :0], r"0 feature\(s\)"),
        (pd.DataFrame(index=[1, 2]), r"0 feature\(s\)"),
        (sp.csr_array((0, 3)), r"0 sample\(s\)"),
        (MATRIX * 1j, "Complex data not supported"),
        (sp.csr_array(MATRIX * 1j), "Complex data not supported"),
        (np.array([[np.complex64(1j)]], object), "Complex data not supported"),
        ([["1", "2"]], "strings"),
        (np.array([[1, "2"]], object), "strings"),
        (np.zeros((2, 2), "datetime64[s]"), "datetime64"),
        ([[1, 2], [3]], "rows of one length"),
        ([[10**400]], "does not convert"),
        (np.ma.masked_equal(MATRIX, 5), "masked value at row 2, column 3"),
    ],
)
def test_invalid_input_is_rejected(X, message):
    with pytest.raises(ValueError, match=message):
        as_matrix(X)


def test_tensors_are_detached_and_must_be_on_the_cpu(monkeypatch):
    class Tensor:
        dtype = "float64"

        def __init__(self, device):
            self.device = types.SimpleNamespace(type=device)

        def detach(self):
            return MATRIX

    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(Tensor=Tensor, bfloat16="bfloat16"))
    assert as_matrix(Tensor("cpu")) is MATRIX
    with pytest.raises(ValueError, match=r"X\.cpu\(\)"):
        as_matrix(Tensor("cuda"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_single_dtype_dataframe_is_not_copied(dtype):
    X = np.asfortranarray(MATRIX, dtype)
    for frame in (pd.DataFrame(X, copy=False), pl.DataFrame(X, orient="row")):
        assert as_matrix(frame).dtype == dtype
        assert np.shares_memory(as_matrix(frame), frame.to_numpy())
        assert_array_equal(as_matrix(frame), MATRIX)


@pytest.mark.parametrize("library", [pd, pl])
def test_mixed_dtype_dataframe_uses_common_dtype(library):
    frame = library.DataFrame({"a": [2**40 + 1, 2], "b": [True, False], "c": np.float32([0.5, 1])})
    assert_array_equal(as_matrix(frame), [[2**40 + 1, 1, 0.5], [2, 0, 1]])
    assert get_working_dtype(as_matrix(frame[["b", "c"]])) == np.float32
    # NumPy's common type for these is int32, which would be computed as float64.
    narrow = as_matrix(library.DataFrame({"a": np.int16([-1]), "b": np.uint16([65535])}))
    assert_array_equal(narrow, np.float32([[-1, 65535]]), strict=True)


@pytest.mark.parametrize("last", [1, None])
def test_large_arrow_integers_are_rounded_to_float64(last):
    table = pa.table({"a": [2**60 + 1, last]})
    for frame in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert_array_equal(as_matrix(frame), [[2.0**60], [last or np.nan]])


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"a": pd.array([1, None], dtype)})
        for dtype in ("Int64", "Float32", "boolean", "object", "int8[pyarrow]")
    ]
    + [
        pd.DataFrame({"a": [decimal.Decimal(1), pd.NA]}),
        pa.table({"a": [True, None]}),
        pl.DataFrame({"a": pl.Series([1, None], dtype=pl.Object)}),
        pd.DataFrame({0: pd.arrays.SparseArray([1, np.nan])}),
    ]
    + [
        pl.DataFrame({"a": [1, None]}).cast(dtype)
        for dtype in (pl.Int8, pl.Int64, pl.Float32, pl.Boolean, pl.Decimal(5, 2))
    ],
)
def test_missing_values_become_nan(frame):
    assert_array_equal(as_matrix(frame), [[1], [np.nan]])


@pytest.mark.parametrize(
    "frame",
    [
        library.DataFrame({"a": [1], "bad": [value]})
        for library in (pd, pl)
        for value in ("1", datetime.date.min)
    ]
    + [
        pd.DataFrame({"bad": values})
        for values in (pd.Categorical([1]), pd.to_datetime([0]), pd.to_timedelta([0]), [1.0, "x"])
    ],
)
def test_error_names_non_numeric_column(frame):
    with pytest.raises((ValueError, TypeError), match="Column 'bad' of X"):
        as_matrix(frame)


def test_lazy_dataframe_is_rejected():
    with pytest.raises(TypeError, match="collect"):
        as_matrix(pl.LazyFrame({"a": [1]}))


def test_only_string_column_names_are_returned():
    for library in (pd, pl):
        names = get_column_names(library.DataFrame({"b": [1], "a": [2]}))
        assert names.dtype == object
        assert list(names) == ["b", "a"]
    for unnamed in (MATRIX, MATRIX.tolist(), pd.DataFrame(MATRIX), sp.csr_array(MATRIX)):
        assert get_column_names(unnamed) is None
    with pytest.raises(TypeError, match="string names"):
        get_column_names(pd.DataFrame({"a": [1], 0: [2]}))


@pytest.mark.parametrize("container", [pa.record_batch, pa.table])
def test_arrow_column_names_and_types_are_checked(container):
    columns = {"a": [1.0, 2, 9], "b": [5, 7, 0]}
    model = em.PCA(1).fit(container(columns))
    assert list(model.feature_names_in_) == ["a", "b"]
    assert_array_equal(model.transform(container(columns)), model.transform(pd.DataFrame(columns)))
    with pytest.raises(ValueError, match="same order"):
        model.transform(container(columns).select(["b", "a"]))
    with pytest.raises(ValueError, match="Column 'b' of X"):
        as_matrix(container(columns | {"b": ["1", "2", "3"]}))
    assert_array_equal(as_matrix(container({"a": [2**40, None]})), [[2**40], [np.nan]])


def test_duplicate_column_names_are_rejected():
    with pytest.raises(ValueError, match="unique"):
        as_matrix(pd.DataFrame([[1, 2]], columns=["a", "a"]))


def assert_canonical(result, dense):
    assert isinstance(result, Csr)
    assert result.shape == dense.shape
    assert result.indices.dtype == result.indptr.dtype
    assert result.indices.dtype in (np.int32, np.int64)
    assert all(array.flags.c_contiguous for array in result[:3])
    rebuilt = sp.csr_array(result[:3], shape=result.shape)
    assert rebuilt.has_canonical_format
    assert_array_equal(rebuilt.toarray(), dense)


@pytest.mark.parametrize("container", [sp.csr_array, sp.csr_matrix])
@pytest.mark.parametrize("layout", SPARSE_FORMATS)
@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8", "int64", "bool"])
def test_every_sparse_format_becomes_canonical_csr(container, layout, dtype):
    for dense in (MATRIX[:3].astype(dtype), np.zeros((2, 3), dtype)):
        result = as_matrix(container(dense).asformat(layout))
        assert_canonical(result, dense)
        assert result.dtype == get_working_dtype(dense)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_canonical_rows_are_not_copied(index_type):
    X = sp.csr_matrix(MATRIX)
    X.indices, X.indptr = X.indices.astype(index_type), X.indptr.astype(index_type)
    assert all(map(np.shares_memory, as_matrix(X)[:3], (X.data, X.indices, X.indptr), strict=True))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.lists(st.integers(0, 3), max_size=6), min_size=4, max_size=4),
    st.sampled_from([sp.csr_array, sp.csc_array, sp.bsr_array]),
    st.sampled_from([np.int32, np.int64, np.uint16]),
)
def test_unsorted_and_duplicate_entries_are_summed_in_a_copy(rows, container, index_type):
    indices = np.array([index for row in rows for index in row], np.int32)
    data = np.arange(1.0, len(indices) + 1).reshape((-1, 1, 1) if container is sp.bsr_array else -1)
    X = container((data, indices, np.cumsum([0, *map(len, rows)])), shape=(4, 4))
    dense = X.toarray()
    X.indices = X.indices.astype(index_type)
    before = pickle.dumps(X)
    assert_canonical(as_matrix(X), dense)
    assert pickle.dumps(X) == before


def test_stale_canonical_flag_is_ignored():
    X = sp.csr_array(MATRIX)
    assert X.has_canonical_format
    X.indices[:2] = [2, 0]
    assert_canonical(as_matrix(X), X.toarray())


def make_entry_setter(position, value):
    def edit(array):
        array[position] = value
        return array

    return edit


def drop_last_entry(array):
    return array[:-1]


@pytest.mark.parametrize(
    ("layout", "field", "edit"),
    [
        (layout, field, edit)
        for layout in ("csr", "csc", "bsr")
        for field, edit in [
            ("indices", make_entry_setter(0, 4)),
            ("indices", make_entry_setter(0, -1)),
            ("indices", drop_last_entry),
            ("indices", lambda indices: indices + 0.5),
            ("indptr", make_entry_setter(0, 1)),
            ("indptr", make_entry_setter(1, 10**6)),
            ("indptr", make_entry_setter(-1, 10**6)),
            ("indptr", drop_last_entry),
            ("data", drop_last_entry),
        ]
    ]
    + [
        ("coo", "row", make_entry_setter(0, 10**6)),
        ("coo", "col", make_entry_setter(0, -1)),
        ("coo", "data", drop_last_entry),
        ("dia", "offsets", drop_last_entry),
        ("lil", "rows", make_entry_setter(0, [0, 10**6])),
        ("lil", "data", make_entry_setter(0, [1.0] * 99)),
    ],
)
def test_malformed_sparse_input_is_rejected(layout, field, edit):
    X = sp.csr_array(MATRIX).asformat(layout)
    setattr(X, field, edit(getattr(X, field)))
    with pytest.raises(ValueError, match="X is a malformed sparse matrix"):
        as_matrix(X)


def test_weights_become_contiguous_float64():
    assert as_weights(None, 3) is None
    assert_array_equal(as_weights(2, 3), [2, 2, 2])
    for weights in ([0, 2, 4], np.arange(6.0)[::2], pd.Series([0, 2, 4]), pl.Series([0, 2, 4])):
        result = as_weights(weights, 3)
        assert result.dtype == np.float64
        assert result.flags.c_contiguous
        assert_array_equal(result, [0, 2, 4])


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -2, 1], "-2.0 at row 1"),
        ([1, 1, np.nan], "nan at row 2"),
        (np.inf, "inf at row 0"),
        ([0, 0, 0], "is zero"),
        ([1, 1], "one weight per row"),
        (np.ones((3, 1)), "one weight per row"),
        (["1", "1", "1"], "strings"),
        (np.ma.masked_equal([1, 2, 3], 2), "masked value at row 1"),
    ],
)
def test_invalid_weights_are_rejected(weights, message):
    with pytest.raises(ValueError, match=message):
        as_weights(weights, 3)


def test_dask_collections_are_recognized():
    import dask.array as da
    import dask.dataframe as dd

    frame = dd.from_pandas(pd.DataFrame({"a": [1.0]}))
    assert is_dask(da.from_array(MATRIX))
    assert is_dask(frame)
    assert list(get_column_names(frame)) == ["a"]
    assert not any(map(is_dask, (MATRIX, [[1]], pd.DataFrame(MATRIX))))
    with pytest.raises(TypeError, match="compute"):
        as_matrix(frame)


@pytest.mark.kernel
def test_nonzero_byte_in_boolean_array_is_true():
    booleans = np.random.default_rng(0).random((300, 70)) < 0.4
    bytes_0_or_255 = (booleans * np.uint8(255)).view(bool)
    np.testing.assert_allclose(em.PCA(2).fit(bytes_0_or_255).mean_, booleans.mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(
        em.KMeans(1).fit(bytes_0_or_255).cluster_centers_[0], booleans.mean(axis=0), rtol=1e-6
    )


def copy_unaligned(array):
    result = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    result[:] = array
    return result


def copy_into_packed_records(array):
    records = np.zeros(array.shape, [("tag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


@pytest.mark.parametrize(
    "convert",
    [copy_unaligned, copy_into_packed_records, lambda array: array.astype(">f8"), np.ndarray.tolist],
)
def test_assigned_components_accept_any_memory_layout(convert):
    X = np.random.default_rng(0).standard_normal((50, 20))
    model = em.PCA(3).fit(X)
    scores, errors = model.transform(X), model.reconstruction_error(X)
    rows = model.inverse_transform(scores)
    model.components_, model.mean_ = convert(model.components_), convert(model.mean_)
    np.testing.assert_array_equal(model.transform(X), scores)
    np.testing.assert_array_equal(model.inverse_transform(scores), rows)
    np.testing.assert_array_equal(model.reconstruction_error(X), errors)


@pytest.mark.kernel
def test_float16_conversion_matches_numpy():
    all_float16 = np.arange(2**16, dtype=np.uint16).view(np.float16)
    finite = all_float16[np.isfinite(all_float16)].reshape(-1, 31)
    assert_array_equal(copy_row_major(finite, 0), finite.astype(np.float32))
    for bad, name in ((np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")):
        finite[5, 7] = bad
        with pytest.raises(ValueError, match=f"{name} at row 5, column 7"):
            em.PCA(1).fit(finite)
