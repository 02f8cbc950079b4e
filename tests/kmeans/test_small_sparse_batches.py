"""Small batches of wide sparse rows, which are multiplied with centers and axes without packing them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kmeans_cases import DATA_GENERATORS, FLOAT_DTYPES, seeds
from kmeans_reference import assert_nearest, compute_inertia, compute_squared_distances, normalize_rows
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import eigenmeans as em
from eigenmeans._data.matrix import as_matrix
from eigenmeans._runtime.native import core

pytestmark = pytest.mark.kernel

COLUMNS = 777  # not a multiple of any SIMD vector length
# Batch sizes for which the centers or axes are read in place, transposed in blocks, and packed all at once.
SIZES = [1, 9, 120, 900]


def generate_documents(n, dtype=np.float64, seed=0):
    """Return rows of about 15 positive entries."""
    rng = np.random.default_rng(seed)
    return (rng.random((n, COLUMNS)) * (rng.random((n, COLUMNS)) < 0.02)).astype(dtype)


def generate_centers(k, dtype=np.float64):
    return generate_documents(20 * k, dtype, seed=1).reshape(k, 20, -1).mean(axis=1)


@pytest.mark.parametrize("kind", DATA_GENERATORS)
@settings(max_examples=12)
@given(seeds, st.sampled_from(FLOAT_DTYPES), st.sampled_from(SIZES[:3]), st.sampled_from([1, 3, 8, 19]))
def test_labels_distances_and_inertia_are_exact(kind, seed, dtype, n, k):
    rng = np.random.default_rng(seed)
    X = DATA_GENERATORS[kind](rng, n + k, COLUMNS, dtype is np.float32)
    X = (X * (rng.random(X.shape) < np.r_[[rng.integers(2)] * 3, [0.02] * (COLUMNS - 3)])).astype(dtype)
    # Some centers are rows of the batch, and some are equal.
    centers, X = X[rng.integers(n // 2, n + k, size=k)], X[:n]
    model, rows, weights = em.KMeans.from_centers(centers), sparse.csr_array(X), rng.random(n)
    assert_nearest(X, centers, model.predict(rows))
    assert_allclose(
        -model.score(rows, sample_weight=weights), compute_inertia(X, centers, weights), rtol=1e-10
    )
    assert_allclose(model.transform(rows), model.transform(X), rtol=1e-5 if dtype is np.float32 else 1e-10)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_label_does_not_depend_on_batch_size(dtype, metric):
    X, centers = generate_documents(900, dtype), generate_centers(11, dtype)
    model = em.KMeans.from_centers(centers, metric=metric)
    measured = (normalize_rows(X), normalize_rows(centers)) if metric == "cosine" else (X, centers)
    squared = compute_squared_distances(*measured)
    for n in SIZES:
        rows = sparse.csr_array(X[:n])
        is_direct = core.uses_direct_kernels(as_matrix(rows), centers, spherical=metric == "cosine")
        assert is_direct == (n < 900)
        assert_array_equal(model.predict(rows), squared[:n].argmin(axis=1))
        assert_allclose(model.transform(rows), np.sqrt(squared[:n]), rtol=100 * np.finfo(dtype).eps)


def test_predict_resolves_near_tie_lost_to_cancellation():
    centers = np.zeros((2, COLUMNS))
    centers[:, :2] = [[1.2, 2e-9], [1.2, 1e-9]]
    centers[:, 2] = 1e-5
    row = sparse.csr_array(1.2 * np.eye(1, COLUMNS))
    model = em.KMeans.from_centers(centers)
    assert model.predict(row) == 1
    assert_allclose(model.transform(row), np.hypot(1e-5, [[2e-9, 1e-9]]), rtol=1e-14)


@pytest.mark.parametrize("method", ["predict", "transform", "score"])
def test_non_finite_input_error_reports_row_and_column(method):
    X, centers = generate_documents(3), generate_centers(4)
    model = em.KMeans.from_centers(centers)
    X[2, 700] = np.nan
    with pytest.raises(ValueError, match="X contains NaN at row 2, column 700"):
        getattr(model, method)(sparse.csr_array(X))
    model.cluster_centers_[3, COLUMNS - 1] = np.inf
    with pytest.raises(ValueError, match=f"infinity at row 3, column {COLUMNS - 1}"):
        getattr(model, method)(sparse.csr_array(X[:2]))


@pytest.mark.parametrize("n", SIZES[1:])
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_partial_fit_matches_dense_rows(dtype, n):
    model, expected = (
        em.MiniBatchKMeans(5, init=generate_centers(5, dtype), random_state=0) for _ in range(2)
    )
    for step in range(4):
        X, weights = generate_documents(n, dtype, seed=step), np.arange(n) % 3 / 7
        model.partial_fit(sparse.csr_array(X), sample_weight=weights)
        expected.partial_fit(X, sample_weight=weights)
        assert model.cluster_centers_.dtype == dtype
        assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=8 * np.finfo(dtype).eps)
        assert_nearest(X, model.cluster_centers_, model.labels_)
        assert_allclose(model.inertia_, compute_inertia(X, model.cluster_centers_, weights), rtol=1e-10)


@pytest.mark.parametrize(
    ("dtype", "offset"), [(np.float64, 1.7e18), (np.float64, 0.7), (np.float32, 2**24 - 1)]
)
def test_minibatch_updates_keep_constant_column_exact(dtype, offset):
    X = np.zeros((600, COLUMNS), dtype)
    X[:, 0] = offset
    X[np.arange(600), 1 + np.arange(600) % 4] = 10
    model = em.MiniBatchKMeans(4, batch_size=70, compute_labels=False, random_state=0).fit(
        sparse.csr_array(X)
    )
    assert_array_equal(np.unique(model.cluster_centers_, axis=0), np.unique(X, axis=0))


@pytest.mark.parametrize("options", [{}, {"whiten": True, "scale": "std"}], ids=["plain", "scaled"])
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_pca_scores_match_dense_rows(dtype, options):
    X = generate_documents(900, dtype)
    X[:, 5] += 1e5
    model = em.PCA(11, **options).fit(X)
    expected = model.transform(X.astype(np.float64))
    for n in SIZES:
        scores = model.transform(sparse.csr_array(X[:n]))
        assert scores.dtype == dtype
        assert_allclose(scores, expected[:n], atol=1e-5 if dtype is np.float32 else 1e-11)
