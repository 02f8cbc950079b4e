"""Labels, distances and scores are exact, whatever the data and whichever path computes them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kmeans_cases import (
    ASSIGNMENT_PATHS,
    AXIS_PARTITION,
    BISECTION,
    DATA_GENERATORS,
    FLOAT32_FILTER,
    FLOAT_DTYPES,
    assert_same_fit,
    create_lloyd_model,
    force_path,
    generate_noise,
    ignore_distinct_cluster_warning,
    make_column,
    problems,
    sample_rows,
)
from kmeans_reference import assert_nearest, compute_inertia, compute_squared_distances
from numpy.testing import assert_allclose, assert_array_equal

import eigenmeans as em
from eigenmeans._kmeans.dataset import create_dataset

pytestmark = [pytest.mark.kernel, ignore_distinct_cluster_warning]


@pytest.mark.parametrize("kind", DATA_GENERATORS)
@settings(max_examples=15)
@given(data=st.data())
def test_every_iteration_is_exact_on_every_path(kind, data):
    X, k = data.draw(problems(kind))
    start = sample_rows(X, k)
    for iterations in (1, 2, 3, 4, 5, 20):
        model = create_lloyd_model(start, max_iter=iterations).fit(X)
        assert_nearest(X, model.cluster_centers_, model.labels_)
        for path in ASSIGNMENT_PATHS:
            with force_path(path):
                other = create_lloyd_model(start, max_iter=iterations).fit(X)
            assert_array_equal(other.labels_, model.labels_, str(path))
        if model.n_iter_ < iterations:
            break


@pytest.mark.parametrize("kind", DATA_GENERATORS)
@settings(max_examples=10)
@given(data=st.data())
def test_default_fit_is_exact_and_bit_identical_on_every_path(kind, data):
    X, k = data.draw(problems(kind))
    model = em.KMeans(k, random_state=0).fit(X)
    assert model.cluster_centers_.dtype == X.dtype
    assert_nearest(X, model.cluster_centers_, model.labels_)
    assert_allclose(model.inertia_, compute_inertia(X, model.cluster_centers_), rtol=1e-10)
    assert (model.history_[1:] <= model.history_[:-1] * (1 + 1e-11)).all()
    for path in ASSIGNMENT_PATHS:
        with force_path(path):
            assert_same_fit(em.KMeans(k, random_state=0).fit(X), model)
            assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("kind", DATA_GENERATORS)
@settings(max_examples=15)
@given(data=st.data())
def test_predict_transform_and_score_for_any_number_of_rows(kind, data):
    X, k = data.draw(problems(kind))
    centers = sample_rows(X, k)
    model = em.KMeans.from_centers(centers)
    labels = model.predict(X)
    assert_nearest(X, centers, labels)
    for path in ASSIGNMENT_PATHS:
        with force_path(path):
            assert_array_equal(model.predict(X), labels)
    rescaling = 2.0**600 if kind == "tiny" and X.dtype == np.float64 else 1
    distances = np.sqrt(compute_squared_distances(X * rescaling, centers * rescaling)) / rescaling
    for rows in (slice(1), slice(-1, None), slice(3), slice(37), slice(None)):
        assert_array_equal(model.predict(X[rows]), labels[rows])
        result = model.transform(X[rows])
        assert result.dtype == X.dtype
        assert_allclose(result, distances[rows], rtol=20 * np.finfo(X.dtype).eps)
        assert_allclose(-model.score(X[rows]), compute_inertia(X[rows], centers), rtol=1e-12)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize(("n", "d", "k"), [(9001, 3, 70), (4099, 40, 150), (301, 1537, 19), (35, 33_001, 5)])
def test_many_chunks_and_long_rows(n, d, k, dtype):
    X = generate_noise(n, d, dtype) + 100
    model = create_lloyd_model(X[:k], max_iter=12).fit(X)
    assert_nearest(X, model.cluster_centers_, model.labels_)
    for path in ASSIGNMENT_PATHS:
        with force_path(path):
            assert_same_fit(create_lloyd_model(X[:k], max_iter=12).fit(X), model)


@pytest.mark.parametrize("kind", DATA_GENERATORS)
@pytest.mark.parametrize(("d", "dtype"), [(2, np.float64), (4, np.float32), (14, np.float32)])
def test_labels_are_exact_for_many_centers_in_few_columns(kind, d, dtype):
    """Hyperplane bounds between the groups prune most centers, or are disabled during the pass."""
    X = DATA_GENERATORS[kind](np.random.default_rng(d), 30_011, d, dtype == np.float32).astype(dtype)
    model = em.KMeans.from_centers(sample_rows(X, 1201))
    labels = model.predict(X)
    assert_nearest(X[-200:], model.cluster_centers_, labels[-200:])
    with force_path((FLOAT32_FILTER, 0, True)):
        assert_array_equal(model.predict(X), labels)


@pytest.mark.parametrize("kind", DATA_GENERATORS)
@pytest.mark.parametrize(("d", "dtype"), [(45, np.float32), (70, np.float64)])
def test_labels_are_exact_for_many_centers_along_one_axis(kind, d, dtype):
    """The data favors an axis partition. The cost model selects the path."""
    random = np.random.default_rng(d)
    X = DATA_GENERATORS[kind](random, 10_007, d, dtype == np.float32)
    X = (X + 10 * (X[:, :1] - X[0, 0])).astype(dtype)
    model = em.KMeans.from_centers(sample_rows(X, 1201))
    labels = model.predict(X)
    assert_nearest(X[-50:], model.cluster_centers_, labels[-50:])
    with force_path((FLOAT32_FILTER, 0, True)):
        assert_array_equal(model.predict(X), labels)


@pytest.mark.parametrize("partition", [BISECTION, AXIS_PARTITION])
@pytest.mark.parametrize("repeats", [1, 19])
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("offset", [0, 1e4])
def test_hyperplane_bounds_hold_for_rows_near_midpoints_of_centers(dtype, offset, repeats, partition):
    """On a line, a hyperplane bound equals the distance, so it must not be rounded up."""
    random = np.random.default_rng(0)
    centers = (np.sort(random.uniform(-50, 50, 200))[:, None] * ([0.6, 0.8] * repeats) + offset).astype(dtype)
    midpoints = ((centers[1:] + centers[:-1]) / 2).repeat(20, axis=0)
    X = midpoints + np.spacing(midpoints) * random.integers(-3, 4, midpoints.shape).astype(dtype)
    with force_path((None, 1, True, partition)):
        assert_nearest(X, centers, em.KMeans.from_centers(centers).predict(X))


@pytest.mark.parametrize("path", ASSIGNMENT_PATHS, ids=str)
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_lowest_index_wins_tie(dtype, path):
    corners = np.random.default_rng(0).permutation(np.r_[np.eye(50), -np.eye(50)]).astype(dtype)
    with force_path(path):
        for n in (1, 300):
            assert not em.KMeans.from_centers(corners + 7).predict(np.full((n, 50), 7, dtype)).any()
        doubled = em.KMeans.from_centers(np.r_[corners, corners])
        assert_array_equal(doubled.predict(corners), np.arange(100))


@pytest.mark.parametrize(("row_type", "center_type"), [FLOAT_DTYPES, FLOAT_DTYPES[::-1]])
@pytest.mark.parametrize("n", [1, 5, 900])
def test_mixed_precision_rounds_neither_rows_nor_centers(row_type, center_type, n):
    X = (1000 + 1e-4 * generate_noise(n, 4)).astype(row_type)
    centers = (1000 + 1e-4 * generate_noise(20, 4, seed=1)).astype(center_type)
    model = em.KMeans.from_centers(centers)
    assert_nearest(X, centers, model.predict(X))
    assert_allclose(model.transform(X), np.sqrt(compute_squared_distances(X, centers)), rtol=1e-6)


@pytest.mark.parametrize("path", ASSIGNMENT_PATHS, ids=str)
@pytest.mark.parametrize(("scale", "other"), [(1, 1e25), (1e-25, 1), (1e-40, 1e-42), (1e-20, 1e20)])
def test_labels_are_exact_for_mixed_magnitudes(scale, other, path):
    X, centers = generate_noise(200, 6) * scale, generate_noise(20, 6, seed=1) * scale
    X[::50], centers[::7] = X[::50] / scale * other, centers[::7] / scale * other
    X, centers = X.astype(np.float32), centers.astype(np.float32)
    with force_path(path):
        assert_nearest(X, centers, em.KMeans.from_centers(centers).predict(X))


@pytest.mark.parametrize("refine", ["auto", False])
@pytest.mark.parametrize(("dtype", "unit"), [(np.float32, 3e37), (np.float64, 1e160), (np.float64, 1e307)])
def test_overflowing_squares_give_correct_result_or_error(dtype, unit, refine):
    X = make_column(-9, -7, 7, 9, dtype=dtype) * dtype(unit)
    try:
        model = em.KMeans(2, refine=refine, random_state=0).fit(X)
    except ValueError as error:
        assert "large" in str(error)  # noqa: PT017
    else:
        assert_allclose(np.sort(model.cluster_centers_[:, 0]), [-8 * unit, 8 * unit], rtol=1e-6)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "every other row": lambda X: np.repeat(X, 2, axis=0)[::2],
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "padded rows": lambda X: np.c_[X, X][:, : X.shape[1]],
    "rows reversed": lambda X: X[::-1].copy()[::-1],
    "columns reversed": lambda X: X[:, ::-1].copy()[:, ::-1],
    "swapped bytes": lambda X: X.astype(X.dtype.newbyteorder()),
    "unaligned": lambda X: np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape),
}


@pytest.mark.parametrize("d", [3, 67])
@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "f2", "f4", "i4", "u4", "i8", "u8", "f8"])
def test_every_dtype_and_layout_gives_identical_results(dtype, d):
    dtype = np.dtype(dtype)
    values = np.random.default_rng(0).uniform(0, 200, (211, d))
    X = values > 100 if dtype.kind == "b" else (values - 100 * (dtype.kind != "u")).astype(dtype)
    floats = X.astype(np.float32 if dtype.itemsize <= 2 or dtype == "f4" else np.float64)
    model = em.KMeans(5, random_state=0).fit(floats)
    for convert_layout in (np.array, *LAYOUTS.values()):
        view = convert_layout(X)
        for path in (ASSIGNMENT_PATHS[0], ASSIGNMENT_PATHS[-1]):
            with force_path(path):
                assert_same_fit(em.KMeans(5, random_state=0).fit(view), model)
        for rows in (slice(2), slice(None)):
            assert_array_equal(model.predict(view[rows]), model.labels_[rows])
            assert_array_equal(model.transform(view[rows]), model.transform(floats[rows]), strict=True)
        assert_array_equal(view, X)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_centers_in_any_layout(layout):
    X = generate_noise(300, 5)
    model = em.KMeans(6)
    model.cluster_centers_ = LAYOUTS[layout](X[:6])
    for n in (1, 300):
        assert_nearest(X[-n:], X[:6], model.predict(X[-n:]))
    assert_same_fit(create_lloyd_model(model.cluster_centers_).fit(X), create_lloyd_model(X[:6]).fit(X))


def test_rows_with_overlapping_memory():
    windows = np.lib.stride_tricks.sliding_window_view(generate_noise(1, 500)[0], 9)
    assert_same_fit(
        em.KMeans(4, random_state=0).fit(windows), em.KMeans(4, random_state=0).fit(windows.copy())
    )
    repeated = np.broadcast_to(windows[0], (300, 9))
    assert em.KMeans(1).fit(repeated).inertia_ == 0
    assert_array_equal(em.KMeans.from_centers(windows[4::-1]).predict(repeated), 4)


@pytest.mark.parametrize("estimator", [em.KMeans, em.MiniBatchKMeans])
@pytest.mark.parametrize("n", [1, 2000])
def test_predictions_follow_edited_cluster_centers(estimator, n):
    X = generate_noise(2000, 4)
    model = estimator(5, random_state=0).fit(X)
    model.predict(X[:n])
    model.cluster_centers_[:] = X[10:15]
    assert_nearest(X[:n], X[10:15], model.predict(X[:n]))
    model.cluster_centers_ = X[20:29].tolist()
    assert_nearest(X[:n], X[20:29], model.predict(X[:n]))
    assert model.transform(X[:n]).shape == (n, 9)


def test_from_centers_copies_its_input():
    centers = make_column(0, 10)
    model = em.KMeans.from_centers(centers)
    centers[0] = 20
    assert model.predict([[1]]).tolist() == [0]


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("k", [1, 3, 4, 8, 15, 17, 64, 65, 150])
@pytest.mark.parametrize("d", [5, 9, 32])
def test_transform_writes_nothing_past_its_output(d, k, dtype):
    X = generate_noise(151, d, dtype)
    buffer = np.full((len(X) + 20, k), -1, dtype)
    em.KMeans.from_centers(X[:k]).transform(X, out=buffer[: len(X)])
    assert_allclose(
        buffer[: len(X)], np.sqrt(compute_squared_distances(X, X[:k])), rtol=20 * np.finfo(dtype).eps
    )
    assert (buffer[len(X) :] == -1).all()


def test_transform_writes_to_a_memory_map(tmp_path):
    X = generate_noise(100, 3)
    model = em.KMeans.from_centers(X[:4])
    out = np.memmap(tmp_path / "distances", np.float64, "w+", shape=(100, 4))
    model.transform(X, out=out)
    assert_array_equal(out, model.transform(X))


@pytest.mark.parametrize("kind", DATA_GENERATORS)
@settings(max_examples=4)
@given(data=st.data())
def test_long_rows_are_exact_on_every_path(kind, data):
    X, k = data.draw(problems(kind, columns=(129, 300, 1100), max_rows=200))
    start = sample_rows(X, min(k, 20))
    model = create_lloyd_model(start, max_iter=4).fit(X)
    assert_nearest(X, model.cluster_centers_, model.labels_)
    for path in ASSIGNMENT_PATHS:
        with force_path(path):
            assert_same_fit(create_lloyd_model(start, max_iter=4).fit(X), model)


@pytest.mark.parametrize("kind", DATA_GENERATORS)
@settings(max_examples=5)
@given(data=st.data(), k=st.integers(1, 8), metric=st.sampled_from(["euclidean", "cosine"]))
def test_long_rows_with_few_centers_ignore_padding(kind, data, k, metric):
    """The filter reads these rows without transposing them, and must ignore the values past their end."""
    X, _ = data.draw(problems(kind, columns=(144, 149, 1030), max_rows=300))
    padded = np.full((len(X), X.shape[1] + 3), np.nan, X.dtype)
    padded[:, :-3] = X
    with force_path((FLOAT32_FILTER, 0, True)):
        model = em.KMeans(min(k, len(X)), metric=metric, max_iter=3, random_state=0).fit(padded[:, :-3])
    assert_nearest(X, model.cluster_centers_, model.labels_, cosine=metric == "cosine")


@pytest.mark.parametrize("path", ASSIGNMENT_PATHS, ids=str)
def test_labels_are_exact_when_candidate_list_is_flushed(path):
    """Each row is almost equidistant from all centers, so the candidate list fills several times."""
    rng = np.random.default_rng(0)
    centers = rng.permutation(np.r_[np.eye(150), -np.eye(150)]).astype(np.float32)
    X = (1e-7 * rng.standard_normal((1200, 150))).astype(np.float32)
    with force_path(path):
        data = create_dataset(X, None, False, 2)
    for shifted_centers in (centers, centers * np.float32(1 + 2e-7 * rng.integers(3, size=(300, 1)))):
        assert_nearest(X, shifted_centers, data.assign_with_cached_bounds(shifted_centers))


@pytest.mark.parametrize("group_size", [0, 4000, 8000])
def test_candidates_flushed_within_group_may_overflow(group_size):
    """The distances from the first centers overflow, which is no error as long as later ones do not."""
    X, centers = generate_noise(64, 3), generate_noise(8000, 3, seed=1)
    centers[:5000] *= 1e200
    with force_path((FLOAT32_FILTER, group_size, True)):
        data = create_dataset(X, None, False, 1)
    for shifted_centers in (centers, centers + 0.05):
        assert_array_equal(
            data.assign_with_cached_bounds(shifted_centers),
            5000 + compute_squared_distances(X, shifted_centers[5000:]).argmin(axis=1),
        )


@pytest.mark.parametrize("k", [1, 2, 65])
@pytest.mark.parametrize("path", ASSIGNMENT_PATHS, ids=str)
def test_nan_is_reported_on_every_path(path, k):
    X = generate_noise(700, 9)
    model = em.KMeans.from_centers(X[:k])
    X[333, 8] = np.nan
    with force_path(path), pytest.raises(ValueError, match="row 333, column 8"):
        model.predict(X)
