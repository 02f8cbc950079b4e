"""Invalid input raises an error that names the cause, and leaves a fitted model unchanged."""

import copy

import numpy as np
import pandas as pd
import pytest
from kmeans_cases import (
    ASSIGNMENT_PATHS,
    ESTIMATOR_NAMES,
    FLOAT_DTYPES,
    assert_same_fit,
    create_lloyd_model,
    force_path,
    generate_noise,
)
from scipy import sparse

import eigenmeans as em
from eigenmeans._runtime import resources

each_estimator = pytest.mark.parametrize("name", ESTIMATOR_NAMES)
each_clusterer = pytest.mark.parametrize("estimator", [em.KMeans, em.MiniBatchKMeans])


def get_data_methods(model):
    names = ("fit", "partial_fit", "predict", "transform", "score", "reconstruction_error")
    return [getattr(model, name) for name in names if hasattr(model, name)]


@pytest.mark.kernel
@each_estimator
@pytest.mark.parametrize("container", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize(("n", "d"), [(4, 3), (9001, 3), (700, 70)])
def test_non_finite_input_error_reports_row_and_column(name, container, dtype, n, d):
    model = getattr(em, name)(2).fit(generate_noise(n, d, dtype))
    snapshot = copy.deepcopy(model)
    for bad, row, column in [(np.nan, n - 1, d - 1), (np.inf, n // 2, 0), (-np.inf, 0, 1)]:
        X = generate_noise(n, d, dtype)
        X[row, column] = bad
        for method in get_data_methods(model):
            with pytest.raises(ValueError, match=rf"(NaN|infinity).*row {row}, column {column}\b"):
                method(container(X))
    assert_same_fit(model, snapshot)


@pytest.mark.kernel
@pytest.mark.parametrize("path", ASSIGNMENT_PATHS, ids=str)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("d", [1, 20])
def test_every_kmeans_path_rejects_non_finite_input(d, bad, path):
    X, weights = generate_noise(5000, d), np.ones(5000)
    X[4321, 0], weights[4321] = bad, 0
    calls = [
        em.KMeans(1).fit,
        em.KMeans(30).fit,
        em.KMeans(3, init="random", refine=False).fit,
        em.KMeans(3, metric="cosine").fit,
        create_lloyd_model(X[:9]).fit,
        em.KMeans.from_centers(X[:1]).score,
        em.MiniBatchKMeans(3, batch_size=10, compute_labels=False).fit,
        lambda X, sample_weight: em.kmeans_plusplus(X, 1, sample_weight=sample_weight),
    ]
    for call in calls:
        for sample_weight in (None, weights):
            with force_path(path), pytest.raises(ValueError, match="row 4321, column 0"):
                call(X, sample_weight=sample_weight)


@pytest.mark.kernel
@each_clusterer
@pytest.mark.parametrize("n", [2, 3000])
def test_non_finite_centers_are_rejected(estimator, n):
    X, centers = generate_noise(n, 3), np.array([[0, 0, 0], [1, 1, np.nan]])
    model = estimator(2, init=centers)
    model.cluster_centers_ = centers
    for call in (*get_data_methods(model), lambda X: em.KMeans.from_centers(centers)):
        with pytest.raises(ValueError, match=r"(init|cent).*row 1, column 2"):
            call(X)


@each_estimator
def test_wrong_shape_and_changed_columns_are_rejected(name):
    frame = pd.DataFrame(generate_noise(20, 3), columns=["a", "b", "c"])
    model = getattr(em, name)(2).fit(frame)
    with pytest.raises(ValueError, match=r"2D array.*reshape"):
        model.fit(frame["a"])
    with pytest.raises(ValueError, match="same order"):
        model.transform(frame[["c", "b", "a"]])
    with pytest.raises(ValueError, match=r"unseen at fit time:\n- z\n.*missing:\n- c"):
        model.transform(frame.rename(columns={"c": "z"}))
    with pytest.raises(ValueError, match=r"2 features.*expecting 3"):
        model.fit(frame.to_numpy()).transform(generate_noise(5, 2))


@each_clusterer
@pytest.mark.parametrize(
    ("options", "weights", "message"),
    [
        ({"n_clusters": 21}, None, "n_samples=20 should be >= n_clusters=21"),
        ({"n_clusters": 2**62}, None, "n_samples=20 should be >="),
        ({"init": np.ones((3, 3))}, None, "number of clusters"),
        ({"init": np.ones((2, 4))}, None, "number of features"),
        ({"init": lambda X, k, random_state: X}, None, "number of clusters"),
        ({}, [1] * 19 + [-1], "-1.0 at row 19"),
        ({}, [1e308] * 20, "too large"),
    ],
)
def test_failed_fit_leaves_model_unchanged(estimator, options, weights, message):
    model = estimator(2).fit(generate_noise(30, 5))
    snapshot = copy.deepcopy(model)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(generate_noise(20, 3), sample_weight=weights)
    assert_same_fit(model, snapshot)


@pytest.mark.parametrize("shape", [(1,), (20, 1), (3, 20)])
def test_shape_of_all_zero_batch_weights_is_checked(shape):
    with pytest.raises(ValueError, match="one weight per row"):
        em.IncrementalPCA().partial_fit(generate_noise(20, 3), sample_weight=np.zeros(shape))


@each_estimator
@pytest.mark.parametrize("bad", ["nonsense", -1, np.nan, {}], ids=repr)
def test_every_parameter_is_checked(name, bad):
    estimator = getattr(em, name)
    accepted = []
    for parameter in estimator().get_params():
        try:
            estimator(2).set_params(**{parameter: bad}).fit(generate_noise(20, 3))
        except (ValueError, TypeError) as error:
            if parameter in str(error):
                continue
        accepted.append(parameter)
    assert not accepted


@pytest.mark.parametrize("bad", [{"n_clusters": 0}, {"n_local_trials": 0}, {"n_local_trials": 10**9}])
def test_kmeans_plusplus_rejects_invalid_parameters(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        em.kmeans_plusplus(generate_noise(20, 3), **{"n_clusters": 2, **bad})


@each_clusterer
def test_callback_exception_propagates_and_leaves_model_unchanged(estimator):
    model = estimator(2).fit(generate_noise(30, 5))
    snapshot = copy.deepcopy(model)
    with pytest.raises(ZeroDivisionError):
        model.set_params(callback=lambda state: state.step / 0).fit(generate_noise(20, 3))
    assert_same_fit(model, snapshot)


@pytest.mark.parametrize("out", [np.empty((5, 3)), np.empty((5, 2), "f4"), np.empty((2, 5)).T, [[0, 0]] * 5])
def test_invalid_out_array_is_rejected(out):
    X = generate_noise(5, 2)
    model = em.KMeans.from_centers(X[:2])
    with pytest.raises(ValueError, match=r"out must be .* shape \(5, 2\)"):
        model.transform(X, out=out)
    with pytest.raises(ValueError, match="share memory"):
        model.transform(X, out=X)


def test_oversized_allocation_raises_memory_error(monkeypatch):
    monkeypatch.setattr(resources, "get_available_memory", lambda: 2**30)
    X = np.broadcast_to(1.0, (10**6, 1000))
    for call in (em.KMeans(10**6).fit, em.MiniBatchKMeans(10**6).fit):
        with pytest.raises(MemoryError, match=r"GiB.*fewer clusters"):
            call(X)
    with pytest.raises(MemoryError, match=r"GiB.*fewer rows"):
        em.KMeans.from_centers(X[:1000]).transform(X)


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e150, 1e160)])
def test_finiteness_check_accepts_tiny_values_and_large_offsets(scale, offset):
    X = np.random.default_rng(0).standard_normal((200, 3)) * scale + offset
    centers, indices = em.kmeans_plusplus(X, 1)
    assert np.array_equal(centers, X[indices])
    model = em.MiniBatchKMeans(3, compute_labels=False, random_state=0).fit(X)
    assert len(np.unique(model.predict(X))) == 3
    with pytest.raises(ValueError, match="n_clusters=300"):
        em.MiniBatchKMeans(300).fit(X)
