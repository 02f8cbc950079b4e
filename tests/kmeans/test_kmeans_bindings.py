"""The K-means interface of the compiled core: options, rescaling against underflow, and row errors."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import eigenmeans as em
from eigenmeans._data.matrix import as_matrix
from eigenmeans._exceptions import InvalidRowError
from eigenmeans._runtime.native import core

ROWS = np.random.default_rng(0).standard_normal((300, 5))
LLOYD = {"max_iter": 10, "tol": 0, "empty_cluster": core.EmptyClusterPolicy.RESEED}


def create_options(**overrides):
    options = {"cluster_count": 4, "rng_seeds": [1, 2], "refinement": core.RefinementMode.BUDGETED}
    return core.FitOptions(use_random_init=False, lloyd=core.LloydOptions(**LLOYD), **options | overrides)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: core.LloydOptions(**LLOYD | {"max_iter": 0}), "max_iter must be at least 1, got 0"),
        (lambda: core.LloydOptions(**LLOYD | {"tol": -1}), "tol must be at least 0, got -1"),
        (lambda: core.PlanOverride(group_size=-1), "group_size must be at least 0, got -1"),
        (lambda: create_options(rng_seeds=[]), "one seed per restart"),
        (lambda: core.Dataset(ROWS).fit(create_options(cluster_count=301)), "between 1 and 300, got 301"),
        (lambda: core.Dataset(ROWS).fit(create_options(), initial_centers=[ROWS[:4]]), "1 matrices.*2 seeds"),
        (lambda: core.Dataset(ROWS, weights=np.ones(4)), "weights has length 4, expected 300"),
        (lambda: core.find_nearest(ROWS[:1], ROWS[:4, :3], False, 1), "centers has 3 columns, but X has 5"),
        (lambda: core.Dataset(ROWS).compute_inertia(ROWS[:4], np.full(300, 4)), "between 0 and 3, got 4"),
        (lambda: core.Dataset(ROWS).read_rows(np.array([300])), "Row index 300 is out of range"),
    ],
)
def test_invalid_argument_is_named_with_its_value(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("value", [0, False, core.RefinementMode.NONE])
def test_enum_argument_rejects_other_types(value):
    with pytest.raises(TypeError):
        core.LloydOptions(**LLOYD | {"empty_cluster": value})


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(("scale", "weight_scale"), [(2.0**-400, 1), (2.0**-700, 1), (1, 2.0**-300)])
def test_dataset_of_tiny_values_returns_original_units(convert, scale, weight_scale):
    weights, centers = np.linspace(1, 2, len(ROWS)), ROWS[:4] + 0.25
    dataset = core.Dataset(as_matrix(convert(ROWS * scale)), weights=weights * weight_scale)
    squared_distances = np.square(ROWS[:, None] - centers).sum(axis=2)
    labels, inertia_scale = squared_distances.argmin(axis=1), scale * scale * weight_scale
    inertias = np.bincount(labels, weights * squared_distances.min(axis=1))

    assert_array_equal(dataset.read_rows(np.arange(len(ROWS))), ROWS * scale)
    assert_array_equal(dataset.find_nearest(centers * scale), labels)
    assert_array_equal(dataset.assign_with_cached_bounds(centers * scale), labels)
    assert_allclose(
        dataset.compute_inertia(centers * scale, labels), inertias.sum() * inertia_scale, rtol=1e-12
    )
    summary = dataset.summarize_clusters(centers * scale, labels)
    means = [np.average(ROWS[labels == c], axis=0, weights=weights[labels == c]) for c in range(4)]
    assert_allclose(summary.weights / weight_scale, np.bincount(labels, weights), rtol=1e-12)
    assert_allclose(summary.means / scale, means, atol=1e-12)
    assert_allclose(summary.inertias, inertias * inertia_scale, rtol=1e-12)
    distances = np.empty_like(squared_distances)
    dataset.compute_distances(centers * scale, distances)
    assert_allclose(distances / scale, np.sqrt(squared_distances), rtol=1e-12)

    result = dataset.fit(create_options())
    expected = core.Dataset(as_matrix(convert(ROWS)), weights=weights).fit(create_options())
    assert_array_equal(result.labels, expected.labels)
    assert_allclose(result.centers / scale, expected.centers, atol=1e-12)
    assert_allclose(result.inertia_history, expected.inertia_history * inertia_scale, rtol=1e-12)


def test_tiny_rows_are_not_rescaled_beyond_the_range_of_the_centers():
    assert_array_equal(
        core.find_nearest(np.tile(ROWS, (3, 1)) * 1e-200, np.diag([3.0, 2, 1, 4, 5]), False, 1), 2
    )
    with pytest.raises(ValueError, match="centers are so large"):
        core.Dataset(ROWS * 1e-200).find_nearest(ROWS[:4] * 1e200)


@pytest.mark.parametrize(
    "convert", [np.asanyarray, lambda rows: da.from_array(rows, (70, -1), asarray=False)]
)
@pytest.mark.parametrize(
    ("index", "value", "metric", "column"),
    [((250, 3), np.nan, "euclidean", 3), ((250, 3), np.ma.masked, "euclidean", 3), (250, 0, "cosine", None)],
)
def test_row_error_has_row_and_column_attributes(convert, index, value, metric, column):
    rows = np.ma.array(ROWS.copy()) if value is np.ma.masked else ROWS.copy()
    rows[index] = value
    with pytest.raises(InvalidRowError, match=r"[Rr]ow 250\b") as caught:
        em.KMeans(2, metric=metric).fit(convert(rows))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.row, copy.column, copy.args) == (250, column, caught.value.args)


def test_dask_does_not_offset_the_row_index_of_a_center():
    model = em.KMeans.from_centers(ROWS[:4].copy())
    model.cluster_centers_[2, 1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 2, column 1"):
        model.predict(da.from_array(ROWS, (70, -1))).blocks[3].compute()
