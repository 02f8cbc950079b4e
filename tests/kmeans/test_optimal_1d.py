"""One column gets the optimal clustering."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kmeans_cases import (
    DATA_GENERATORS,
    generate_noise,
    ignore_distinct_cluster_warning,
    make_column,
    problems,
    seeds,
)
from kmeans_reference import assert_nearest, compute_inertia, compute_means, compute_optimal_inertia, to_dense
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import eigenmeans as em

pytestmark = [pytest.mark.kernel, ignore_distinct_cluster_warning]


def assert_optimal(X, k, weights=None):
    model = em.KMeans(k).fit(X, sample_weight=weights)
    assert_nearest(X, model.cluster_centers_, model.labels_)
    values, centers = to_dense(X)[:, 0], model.cluster_centers_[model.labels_, 0]
    weights = np.ones(len(values)) if weights is None else weights
    rescaling = 2.0 ** -np.frexp(np.abs(values).max())[1]
    # Rounding a center by r adds at most r^2 for each of its rows.
    rounding = weights @ (np.spacing(centers).astype(float) * rescaling) ** 2
    actual_inertia = weights @ ((values - centers) * rescaling) ** 2
    assert actual_inertia <= compute_optimal_inertia(values * rescaling, k, weights) * (1 + 1e-9) + rounding


@pytest.mark.parametrize("kind", DATA_GENERATORS)
@settings(max_examples=15)
@given(data=st.data(), seed=seeds, weighted=st.booleans())
def test_matches_dynamic_programming(kind, data, seed, weighted):
    X, k = data.draw(problems(kind, columns=[1], max_rows=200))
    weights = np.r_[1, np.random.default_rng(seed).choice([0, 1e-3, 1, 2, 1e3], len(X) - 1)]
    assert_optimal(X, k, weights if weighted else None)


@pytest.mark.parametrize("n", [12, 60, 101])
def test_evenly_spaced_values_with_any_number_of_clusters(n):
    for k in range(1, n + 1):
        assert_optimal(make_column(*range(n)), k)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.float16, np.int64, bool])
def test_other_dtypes(dtype):
    assert_optimal(np.random.default_rng(0).integers(-120, 120, (300, 1)).astype(dtype), 6)


def test_sparse_column():
    assert_optimal(sparse.csr_array(np.maximum(generate_noise(150, 1), 0)), 5)


def test_inertia_of_many_rows_is_at_most_that_of_every_restart():
    X = generate_noise(50_000, 1) ** 3
    model = em.KMeans(12, random_state=0).fit(X)
    assert model.inertia_ <= em.KMeans(12, n_init=5, refine=False, random_state=0).fit(X).inertia_
    assert_allclose(model.cluster_centers_, compute_means(X, model.labels_), atol=1e-12)
    assert_array_equal(em.KMeans(12, random_state=1).fit(X).labels_, model.labels_)


def test_init_array_runs_lloyd_only():
    X, start = make_column(0, 1, 10, 11, 20, 21), make_column(0, 1, 15.5)
    assert em.KMeans(3, init=start).fit(X).inertia_ == compute_inertia(X, start) == 101
