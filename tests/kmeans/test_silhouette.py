import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics

import eigenmeans as em
from eigenmeans._kmeans import silhouette


def compute_reference(X, labels, metric="euclidean", **kwds):
    distances = cdist(X.astype(float), X.astype(float), metric, **kwds)
    np.fill_diagonal(distances, 0)
    values = np.zeros(len(X))
    for i, own_label in enumerate(labels):
        if (labels == own_label).sum() > 1:
            a = distances[i, labels == own_label].sum() / ((labels == own_label).sum() - 1)
            b = min(distances[i, labels == other].mean() for other in set(labels) - {own_label})
            values[i] = (b - a) / max(a, b) if a != b else 0
    return values


def generate_clusters(n=150, d=6, k=4, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.concatenate([np.arange(k), rng.integers(k, size=n - k)]))
    return rng.standard_normal((n, d)) + 2 * rng.standard_normal((k, d))[labels], labels


@pytest.mark.parametrize("seed", range(36))
def test_any_shape_matches_the_reference(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([3, 17, 64, 301])
    X, labels = generate_clusters(n, rng.choice([2, 3, 16, 33, 200]), rng.integers(2, min(n, 40)), seed)
    X = X.astype(["f4", "f8"][seed % 2])
    metric = ["euclidean", "sqeuclidean", "cosine"][seed % 3]
    container = [np.asarray, np.asfortranarray, sparse.csr_array][seed // 6 % 3]
    values = em.silhouette_samples(container(X), labels, metric=metric)
    assert values.dtype == X.dtype
    np.testing.assert_allclose(
        values, compute_reference(X, labels, metric), atol=[1e-4, 1e-9][seed % 2], rtol=0
    )


@pytest.mark.parametrize("metric", ["euclidean", "l2", "cosine", "manhattan", "chebyshev", "seuclidean"])
def test_matches_scikit_learn(metric, monkeypatch):
    monkeypatch.setattr(silhouette, "_PAIRS_PER_BLOCK", 1000)
    X, labels = generate_clusters()
    expected = metrics.silhouette_samples(X, labels, metric=metric)
    np.testing.assert_allclose(em.silhouette_samples(X, labels, metric=metric), expected, atol=1e-9)
    assert em.silhouette_score(X, labels, metric=metric) == pytest.approx(expected.mean())


BOOLEAN_METRICS = ["dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]


@pytest.mark.filterwarnings("ignore:Data was converted to boolean")
@pytest.mark.parametrize("metric", [*BOOLEAN_METRICS, "hamming", "braycurtis", "canberra"])
@pytest.mark.parametrize("dtype", ["bool", "int64", "float64"])
@pytest.mark.parametrize("zero_row_count", [0, 1, 3])
def test_metrics_on_counts_match_sklearn(metric, dtype, zero_row_count, monkeypatch):
    monkeypatch.setattr(silhouette, "_PAIRS_PER_BLOCK", 500)
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=60)
    X = rng.poisson(rng.uniform(0.2, 3, (3, 12))[labels]).astype(dtype)
    X[[50, 7, 23][:zero_row_count]] = 0
    expected = metrics.silhouette_samples(X, labels, metric=metric)
    np.testing.assert_allclose(em.silhouette_samples(X, labels, metric=metric), expected, atol=1e-7)


def test_callable_with_nonzero_self_distance_matches_sklearn():
    def compute_distance(a, b):
        return 1 + np.abs(a - b).sum()

    X, labels = generate_clusters(30)
    expected = metrics.silhouette_samples(X, labels, metric=compute_distance)
    np.testing.assert_allclose(em.silhouette_samples(X, labels, metric=compute_distance), expected)


@pytest.mark.parametrize("metric", [*BOOLEAN_METRICS, "hamming", "chebyshev"])
def test_nan_is_rejected_by_metrics_that_do_not_propagate_it(metric):
    with pytest.raises(ValueError, match=r"NaN.*row 1, column 0"):
        em.silhouette_score([[0, 1], [np.nan, 1], [1, 1]], [0, 1, 1], metric=metric)


def test_metric_keywords_precomputed_and_callable_agree():
    X, labels = generate_clusters(40)
    expected = pytest.approx(compute_reference(X, labels, "minkowski", p=3).mean())
    assert em.silhouette_score(X, labels, metric="minkowski", p=3) == expected
    assert em.silhouette_score(cdist(X, X, "minkowski", p=3), labels, metric="precomputed") == expected
    assert em.silhouette_score(X, labels, metric=lambda a, b: np.linalg.norm(a - b, 3)) == expected


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("dtype", "offset"), [("f4", 1e4), ("f8", 1e10)])
def test_close_clusters_at_large_offset_are_accurate(container, dtype, offset):
    X, labels = generate_clusters()
    X = (X + offset * (labels < 2)[:, None]).astype(dtype)
    np.testing.assert_allclose(
        em.silhouette_samples(container(X), labels), compute_reference(X, labels), atol=1e-4
    )


@pytest.mark.parametrize(("dtype", "scale"), [("f8", 1e-200), ("f8", 1e100), ("f4", 1e-25), ("f4", 1e25)])
def test_result_is_scale_invariant(dtype, scale):
    X, labels = generate_clusters()
    values = em.silhouette_samples((X * scale).astype(dtype), labels)
    np.testing.assert_allclose(values, compute_reference(X, labels), atol=1e-4)


def test_singleton_cluster_and_identical_rows_score_zero():
    assert em.silhouette_samples([[0.0], [0], [5]], [0, 0, 1]).tolist() == [1, 1, 0]
    assert em.silhouette_samples(np.full((4, 3), 0.1), [0, 0, 1, 1]).tolist() == [0] * 4


def test_uint8_dataframe_with_string_labels():
    X, labels = generate_clusters()
    X = (X * 10 + 128).astype(np.uint8)
    names = pd.Series(np.array(list("wxyz"))[labels])
    np.testing.assert_allclose(
        em.silhouette_samples(pd.DataFrame(X), names), compute_reference(X, labels), atol=1e-5
    )


def test_result_is_independent_of_thread_count():
    X, labels = generate_clusters(3000, 20)
    serial, parallel = (em.silhouette_samples(X, labels, n_threads=threads) for threads in (1, 2))
    assert serial.tobytes() == parallel.tobytes()


def test_sample_size():
    X, labels = generate_clusters(600)
    full_score, sampled = (
        em.silhouette_score(X, labels),
        em.silhouette_score(X, labels, sample_size=300, random_state=0),
    )
    assert 0 < abs(sampled - full_score) < 0.05
    assert em.silhouette_score(X, labels, sample_size=10**6) == full_score
    for rows, metric in ((cdist(X, X), "precomputed"), (sparse.csr_array(X), "euclidean")):
        score = em.silhouette_score(rows, labels, metric=metric, sample_size=300, random_state=0)
        assert score == pytest.approx(sampled)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_callback_can_stop(metric):
    X, labels = generate_clusters()
    assert np.isnan(em.silhouette_samples(X, labels, metric=metric, callback=lambda p: True)).all()


@pytest.mark.parametrize(
    ("X", "labels", "metric", "message"),
    [
        (np.eye(3), [0, 0, 0], "euclidean", "Number of labels is 1"),
        (np.eye(3), [0, 1, 2], "euclidean", "Number of labels is 3"),
        (np.eye(3), [0, 1], "euclidean", "one label per row"),
        ([[0], [np.nan], [1]], [0, 1, 1], "euclidean", "NaN"),
        ([[0], [np.inf], [1]], [0, 1, 1], "manhattan", "NaN"),
        ([[0, 1], [0, 0], [1, 1]], [0, 1, 1], "cosine", "zero"),
        ([[0, 1], [2, 2], [1, 0]], [0, 1, 1], "correlation", "rows 0 and 1 .*'correlation'"),
        (np.eye(3), [0, 1, 1], "precomputed", "diagonal"),
        (np.eye(3) - 1, [0, 1, 1], "precomputed", "negative"),
        (np.eye(3), [0, 1, 1], "nonsense", "nonsense"),
        (sparse.eye(3), [0, 1, 1], "manhattan", "metric"),
    ],
)
def test_invalid_input_is_rejected(X, labels, metric, message):
    with pytest.raises(ValueError, match=message):
        em.silhouette_score(X, labels, metric=metric)


def test_callable_metric_receives_floats():
    rng = np.random.default_rng(0)
    X, labels = rng.integers(256, size=(30, 3), dtype=np.uint8), rng.integers(3, size=30)
    score = em.silhouette_score(X, labels, metric=lambda a, b: np.abs(a - b).sum(), working_memory=64)
    assert score == pytest.approx(em.silhouette_score(X.astype(float), labels, metric="cityblock"), abs=1e-6)


def test_nan_label_is_rejected():
    with pytest.raises(ValueError, match="NaN at row 2"):
        em.silhouette_score(np.eye(5), [0, 0, np.nan, 1, 1])


@pytest.mark.kernel
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-13)])
@pytest.mark.parametrize(("n", "k"), [(512, 2), (777, 25), (2400, 7)])
def test_symmetric_kernel_for_wide_rows_matches_precomputed(n, k, dtype, tolerance):
    rng = np.random.default_rng(n)
    labels = np.concatenate([np.arange(k), rng.integers(1, k, size=n - k)])  # Cluster 0 has one row.
    X = (rng.standard_normal((n, 25)) + labels[:, None] % 3).astype(dtype)
    values = em.silhouette_samples(X, labels, n_threads=1)
    distances = cdist(X, X)
    np.testing.assert_allclose(
        values, em.silhouette_samples(distances, labels, metric="precomputed"), atol=tolerance
    )
    np.testing.assert_array_equal(em.silhouette_samples(X, labels, n_threads=3), values)
