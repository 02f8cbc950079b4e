"""Spherical K-means."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kmeans_cases import (
    ASSIGNMENT_PATHS,
    FLOAT_DTYPES,
    assert_same_fit,
    create_lloyd_model,
    force_path,
    generate_noise,
    ignore_distinct_cluster_warning,
    problems,
)
from kmeans_reference import (
    assert_nearest,
    compute_inertia,
    compute_means,
    compute_squared_distances,
    normalize_rows,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import eigenmeans as em

pytestmark = pytest.mark.kernel
each_container = pytest.mark.parametrize("container", [np.array, sparse.csr_array])


@ignore_distinct_cluster_warning
@each_container
@pytest.mark.parametrize("kind", ["blobs", "duplicates", "offset", "outlier", "unequal rows", "tiny", "huge"])
@settings(max_examples=8)
@given(data=st.data())
def test_labels_are_exact_on_every_path(kind, container, data):
    X, k = data.draw(problems(kind, max_rows=300))
    options = {"metric": "cosine", "max_iter": data.draw(st.sampled_from([1, 3, 30])), "random_state": 0}
    model = em.KMeans(k, **options).fit(container(X))
    assert_nearest(X, model.cluster_centers_, model.labels_, cosine=True)
    assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1, rtol=1e-6)
    for path in ASSIGNMENT_PATHS:
        with force_path(path):
            assert_same_fit(em.KMeans(k, **options).fit(container(X)), model)
            assert_array_equal(model.predict(container(X)), model.labels_)


@each_container
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_centers_distances_and_scores_match_normalized_rows(dtype, container):
    X, weights = generate_noise(400, 6, dtype), np.random.default_rng(0).random(400)
    model = create_lloyd_model(X[:7], metric="cosine").fit(container(X), sample_weight=weights)
    rows, centers = normalize_rows(X), normalize_rows(model.cluster_centers_)
    precision = 50 * np.finfo(dtype).eps
    assert_allclose(centers, normalize_rows(compute_means(rows, model.labels_, weights)), atol=precision)
    assert_allclose(
        model.transform(container(X)), np.sqrt(compute_squared_distances(rows, centers)), rtol=precision
    )
    assert_allclose(model.inertia_, compute_inertia(rows, centers, weights), rtol=1e-11)
    assert_allclose(model.score(container(X)), -compute_inertia(rows, centers), rtol=1e-11)
    assert (np.diff(model.history_) <= 1e-12).all()


@each_container
@pytest.mark.parametrize(("dtype", "max_exponent"), [(np.float32, 100), (np.float64, 900)])
def test_norms_of_rows_and_centers_do_not_affect_labels(dtype, max_exponent, container):
    X = generate_noise(300, 5, dtype)
    rescaled = np.ldexp(X, np.random.default_rng(0).integers(-max_exponent, max_exponent, (300, 1)))
    expected = create_lloyd_model(X[:6], metric="cosine").fit(X).labels_
    assert_array_equal(
        create_lloyd_model(rescaled[:6], metric="cosine").fit(container(rescaled)).labels_, expected
    )
    model = em.KMeans.from_centers(rescaled[:6], metric="cosine")
    assert_nearest(X, X[:6], model.predict(container(rescaled)), cosine=True)


def test_rows_with_zero_mean_leave_unit_center():
    model = em.KMeans(1, metric="cosine").fit([[2.0, 0], [-3, 0]])
    assert np.linalg.norm(model.cluster_centers_) == 1
    assert model.inertia_ == 4


@each_container
def test_zero_row_or_center_is_rejected(container):
    X = generate_noise(40, 3)
    model = em.KMeans(2, metric="cosine").fit(X)
    X[31] = 0
    for call in (model.fit, model.predict, model.transform, model.score):
        with pytest.raises(ValueError, match=r"(?i)row 31\b.*zero"):
            call(container(X))
    with pytest.raises(ValueError, match="center is zero"):
        create_lloyd_model(X[30:32], metric="cosine").fit(container(X[:30]))


def test_error_reports_first_zero_row():
    X = generate_noise(40_000, 3)
    X[19_000:] = 0
    with pytest.raises(ValueError, match="Row 19000 of X is zero"):
        em.KMeans(2, metric="cosine", n_threads=2).fit(X)
