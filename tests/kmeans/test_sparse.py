"""Sparse rows give the same results as dense rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kmeans_cases import (
    ASSIGNMENT_PATHS,
    DATA_GENERATORS,
    FLOAT_DTYPES,
    assert_same_fit,
    create_lloyd_model,
    force_path,
    generate_noise,
    ignore_distinct_cluster_warning,
    problems,
)
from kmeans_reference import assert_nearest, compute_inertia, compute_means, compute_squared_distances
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import eigenmeans as em
from eigenmeans._data.csr import Csr
from eigenmeans._kmeans.dataset import create_dataset

pytestmark = [pytest.mark.kernel, ignore_distinct_cluster_warning]


def sparsify(X):
    """Return `X` with columns that range from empty to full."""
    rng = np.random.default_rng(X.shape)
    return X * (rng.random(X.shape) < rng.choice([0, 0.05, 0.3, 0.7, 1, 1], X.shape[1]))


@pytest.mark.parametrize("kind", DATA_GENERATORS)
@settings(max_examples=10)
@given(data=st.data())
def test_exact_on_every_path(kind, data):
    X, k = data.draw(problems(kind, max_rows=400))
    X = sparsify(X)
    rows = sparse.csr_array(X)
    options = {"max_iter": data.draw(st.sampled_from([1, 2, 4, 30])), "random_state": 0}
    model = em.KMeans(k, **options).fit(rows)
    centers = model.cluster_centers_
    assert_nearest(X, centers, model.labels_)
    assert_allclose([model.inertia_, -model.score(rows)], compute_inertia(X, centers), rtol=1e-10)
    assert_allclose(model.transform(rows), model.transform(X), rtol=1e-5 if X.dtype == "f4" else 1e-10)
    assert (model.history_[1:] <= model.history_[:-1] * (1 + 1e-9)).all()
    for path in ASSIGNMENT_PATHS:
        with force_path(path):
            assert_same_fit(em.KMeans(k, **options).fit(rows), model)
            assert_array_equal(model.predict(rows), model.labels_)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("offset", [0, 1e4])
def test_sparse_matches_dense(dtype, index_type, offset):
    X, weights = sparsify(generate_noise(1500, 45, dtype)), np.random.default_rng(0).integers(3, size=1500)
    X[::9] = 0
    X[:, 0] += offset
    rows = sparse.csr_array(X)
    rows.indices, rows.indptr = rows.indices.astype(index_type), rows.indptr.astype(index_type)
    assert_array_equal(*(em.kmeans_plusplus(form, 20, random_state=0)[0] for form in (rows, X)))
    model = create_lloyd_model(rows[:20], tol=1e-4).fit(rows, sample_weight=weights)
    expected = create_lloyd_model(X[:20], tol=1e-4).fit(X, sample_weight=weights)
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-6, atol=1e-12)
    assert_allclose(model.history_, expected.history_, rtol=1e-8)


@pytest.mark.parametrize("offset", [1e9, 1e12, 1e14])
def test_fully_stored_column_with_large_offset_is_accurate(offset):
    X = generate_noise(3000, 2) + offset
    model = create_lloyd_model(X[:3]).fit(sparse.csr_array(X))
    assert_allclose(model.cluster_centers_, compute_means(X, model.labels_), rtol=0, atol=np.spacing(offset))
    assert (model.history_[1:] <= model.history_[:-1] * (1 + 1e-11)).all()


def test_near_ties_resolve_as_for_dense_rows():
    X = 0.1 * np.random.default_rng(0).integers(4, size=(2000, 9))
    model = em.KMeans.from_centers(X[:40])
    assert_array_equal(model.predict(sparse.csr_array(X)), model.predict(X))


def test_matrix_without_stored_entries():
    empty = sparse.csr_array((40, 7))
    model = em.KMeans(2).fit(empty)
    assert not model.cluster_centers_.any()
    assert model.inertia_ == 0
    centers = generate_noise(5, 7)
    assert_allclose(
        em.KMeans.from_centers(centers).transform(empty) ** 2, compute_squared_distances(empty, centers)
    )


@pytest.mark.parametrize("estimator", [em.KMeans, em.MiniBatchKMeans])
def test_matrix_too_large_to_densify(estimator):
    n, d = 200_000, 300_000  # 480 GB if dense
    groups = np.arange(n) % 2
    rows = sparse.csr_array(
        (np.random.default_rng(0).uniform(10, 11, n), groups * (d - 1), np.arange(n + 1)), shape=(n, d)
    )
    model = estimator(2, random_state=0).fit(rows)
    assert_array_equal(model.labels_ != model.labels_[0], groups)
    assert_allclose(model.inertia_, n / 12, rtol=0.01)


@pytest.mark.parametrize(
    ("indices", "indptr"),
    [
        ([0, 3, 1], [0, 2, 3]),
        ([0, -1, 1], [0, 2, 3]),
        ([0, 2**31 - 1, 1], [0, 2, 3]),
        ([0, 2, 1], [0, 2, 9]),
        ([0, 2, 1], [0, 9, 3]),
        ([0, 2, 1], [-4, 2, 3]),
        ([0, 2, 1], [0, 3]),
        ([0, 2], [0, 2, 3]),
    ],
)
def test_malformed_indices_are_rejected_by_estimators_and_core(indices, indptr):
    rows = sparse.csr_array((2, 3))
    rows.data, rows.indices, rows.indptr = np.ones(3), np.int32(indices), np.int32(indptr)
    model = em.KMeans.from_centers(np.eye(3))
    for call in (em.KMeans(1).fit, em.MiniBatchKMeans(1).partial_fit, model.predict, model.transform):
        with pytest.raises(ValueError, match="malformed"):
            call(rows)
    with pytest.raises(ValueError, match=r"(?i)sparse"):
        create_dataset(Csr(rows.data, rows.indices, rows.indptr, (2, 3)), None, False, 1)


def generate_hashed_rows(dtype=np.float64):
    """Return rows that use 40 of 50,000 columns, the dense matrix of those columns, and their indices."""
    rng = np.random.default_rng(0)
    narrow = (rng.random((300, 40)) * (rng.random((300, 40)) < 0.3)).astype(dtype)
    columns, rows = np.sort(rng.choice(50_000, 40, replace=False)), sparse.csr_array(narrow)
    return sparse.csr_array((rows.data, columns[rows.indices], rows.indptr), (300, 50_000)), narrow, columns


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_unused_columns_change_no_clustering(dtype, metric):
    X, narrow, columns = generate_hashed_rows(dtype)
    states = []
    # The tolerance is relative to the mean variance of the columns.
    options = {"metric": metric, "refine": False, "random_state": 0}
    model = em.KMeans(6, tol=0.3 * 50_000 / 40, callback=states.append, **options).fit(X)
    expected = em.KMeans(6, tol=0.3, **options).fit(narrow)
    assert 1 < model.n_iter_ == expected.n_iter_ < em.KMeans(6, tol=0, **options).fit(narrow).n_iter_
    assert_array_equal(model.labels_, expected.labels_)
    assert_array_equal(model.labels_, model.predict(X))
    assert_allclose(model.cluster_centers_[:, columns], expected.cluster_centers_, atol=1e-6)
    assert np.count_nonzero(model.cluster_centers_) == np.count_nonzero(model.cluster_centers_[:, columns])
    assert_array_equal(states[-1].centers, model.cluster_centers_)


def test_init_values_in_unused_columns_affect_labels():
    X = generate_hashed_rows()[0]
    start = X[:3].toarray()
    start[2, -1] = 0.9
    assert X[:, [-1]].nnz == 0
    model = em.KMeans(3, init=start, max_iter=1).fit(X)
    expected = em.steps.compute_centroids(X, em.steps.closest_centroids(X, start), 3)
    assert_allclose(model.cluster_centers_, expected, atol=1e-14)


def test_non_finite_error_reports_original_column():
    X = generate_hashed_rows()[0]
    X.data[-1] = np.nan
    with pytest.raises(ValueError, match=f"row 299, column {X.indices[-1]}"):
        em.KMeans(3).fit(X)
