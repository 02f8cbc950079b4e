"""A variance is 0 only if one ulp of the input explains it, and never precedes a nonzero variance."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import eigenmeans as em
from eigenmeans._pca import solver_selection

pytestmark = pytest.mark.kernel


def fit_stream(X, n_components=None, weights=None, **parameters):
    model = em.IncrementalPCA(n_components, **parameters)
    for rows in np.array_split(np.arange(len(X)), 5):
        model.partial_fit(X[rows], sample_weight=None if weights is None else weights[rows])
    return model


def make_fit_function(convert=np.asarray, **fixed_parameters):
    def fit(X, n_components=None, weights=None, **parameters):
        return em.PCA(n_components, **parameters, **fixed_parameters).fit(convert(X), sample_weight=weights)

    return fit


FIT_FUNCTIONS = {
    "dense": make_fit_function(),
    "jacobi": make_fit_function(svd_solver="jacobi"),
    "sparse": make_fit_function(lambda X: X if X.dtype == np.float16 else sparse.csr_array(X)),
    "dask": make_fit_function(lambda X: da.from_array(X, (len(X) // 3, -1))),
    "stream": fit_stream,
}
each_fit_function = pytest.mark.parametrize("fit", FIT_FUNCTIONS.values(), ids=FIT_FUNCTIONS)


def compute_reference_variances(X, scale=1):
    """Return the variances from a float64 SVD."""
    centered = X.astype(float) - X[0].astype(float)
    centered = (centered - centered.mean(axis=0)) / scale
    order = np.argsort(-np.linalg.norm(centered, axis=0))
    return np.linalg.svd(centered[:, order], compute_uv=False) ** 2 / (len(X) - 1)


def make_coarse_column(random, row_count, dtype, deviation_in_ulps):
    """Return a column at a large offset whose standard deviation is a given number of ulps."""
    offset = dtype({np.float16: 3e4, np.float32: 1.7e9, np.float64: 1.7e18}[dtype])
    steps = random.permutation(np.arange(row_count) % 2) * round(2 * deviation_in_ulps)
    return float(offset) + float(np.spacing(offset)) * steps


@each_fit_function
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("seed", range(12))
def test_columns_that_vary_by_a_few_ulps_match_the_svd(fit, dtype, seed):
    random = np.random.default_rng(seed)
    n, d = [(400, 3), (300, 40), (24, 420)][seed % 3]
    X = random.standard_normal((n, d))
    for column in random.choice(d, random.choice([1, d // 2, d]), replace=False):
        X[:, column] = make_coarse_column(random, n, dtype, random.uniform(2, 6))
    X, scale = X.astype(dtype), random.choice([None, "std", "range"])
    weights = random.integers(1, 3, n) if seed % 2 else None
    model = fit(X, [1, 0.9, 3, min(n - 1, d)][seed % 4], weights, scale=scale)
    expected = compute_reference_variances(X if weights is None else X.repeat(weights, axis=0), model.scale_)
    assert_allclose(
        model.explained_variance_, expected[: model.n_components_], rtol=1e-7 if dtype == np.float64 else 1e-4
    )
    if scale == "range":
        assert_array_equal(model.scale_, np.ptp(X.astype(float), axis=0))


@each_fit_function
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(400, 4), (24, 420)])
@pytest.mark.parametrize("n_components", [1, 2, 0.9])
def test_zero_variance_never_precedes_nonzero_variance(fit, dtype, shape, n_components):
    random = np.random.default_rng(0)
    X = random.standard_normal(shape) / np.arange(1, shape[1] + 1)
    X[:, 1] = make_coarse_column(random, len(X), dtype, 0.5)
    model, X = fit(X.astype(dtype), n_components), X.astype(dtype)
    # The largest variance is that of the column that varies only by rounding.
    assert_allclose(
        model.explained_variance_, compute_reference_variances(X)[1 : 1 + model.n_components_], rtol=1e-4
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(420, 330), (330, 420)])
@pytest.mark.parametrize("deviation_in_ulps", [0.5, 2])
def test_krylov_with_a_coarse_column(monkeypatch, dtype, shape, deviation_in_ulps):
    monkeypatch.setattr(solver_selection.cost_model, "estimate_square_matrix_cost", lambda matrix: 2e10)
    monkeypatch.setattr(solver_selection, "estimate_lanczos_cost", lambda operator, count: 0)
    random = np.random.default_rng(0)
    X = 20 * random.standard_normal(shape) / np.arange(1, shape[1] + 1)
    X[:, 1] = make_coarse_column(random, len(X), dtype, deviation_in_ulps)
    model, is_rounding = em.PCA(2).fit(X.astype(dtype)), int(deviation_in_ulps < 1)
    assert is_rounding or model.solver_ == "krylov"
    expected = compute_reference_variances(X.astype(dtype))[is_rounding : is_rounding + 2]
    assert_allclose(model.explained_variance_, expected, rtol=1e-4)


@each_fit_function
def test_column_with_a_single_rounding_step_hides_no_other_component(fit):
    X = np.random.default_rng(0).standard_normal((5000, 3)).astype(np.float32)
    X[:, 2] = 1.7e9
    X[np.abs(X[:, 0]).argmax(), 2] += 128
    assert_allclose(fit(X).explained_variance_, [*compute_reference_variances(X)[1:], 0], rtol=1e-4)


@each_fit_function
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_difference_of_a_few_ulps_between_columns_is_a_component(fit, dtype):
    random = np.random.default_rng(0)
    X = random.standard_normal((2000, 30))
    X[:, -1] = X[:, 0] + 8 * float(np.finfo(dtype).eps) * random.standard_normal(len(X))
    X = X.astype(dtype)
    assert_allclose(fit(X).explained_variance_, compute_reference_variances(X), rtol=1e-4)


@each_fit_function
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("seed", range(12))
def test_rounding_adds_no_component_to_rank_deficient_input(fit, dtype, seed):
    random = np.random.default_rng(seed)
    n, d = [(500, 12), (60, 60), (20, 420), (15, 900)][seed % 4]
    rank, product_dtype = random.integers(1, 9), np.promote_types(dtype, np.float32)
    X = random.standard_normal((n, rank), product_dtype) @ random.standard_normal((rank, d), product_dtype)
    X = (X + random.choice([0, 3, 20]) * random.standard_normal(d, product_dtype)).astype(dtype)
    weights, scale = random.random(n) if seed % 3 == 1 else None, "std" if seed % 3 == 2 else None
    assert np.count_nonzero(fit(X, 10, weights, scale=scale).explained_variance_) == rank


def make_integer_matrix(dtype, row_count=3000):
    """Return columns of large spread, a near copy, an almost constant column and two dependent ones."""
    largest = 1 if dtype == "bool" else min(np.iinfo(dtype).max, 2**52)
    X = np.random.default_rng(0).integers(min(largest, 2**30) // 2, size=(row_count, 6), endpoint=True)
    if dtype == "bool":
        X = np.random.default_rng(0).integers(2, size=X.shape)
    X[:, 2], X[:, 3], X[:, 4], X[:, 5] = X[:, 0], largest, X[:, 1], largest
    X[7, 2] ^= 1
    X[9, 3] -= 1
    return X.astype(dtype)


def assert_integer_variances(model, X):
    expected = compute_reference_variances(X, model.scale_)
    assert_allclose(model.explained_variance_, [*expected[:4], 0, 0], rtol=1e-4)


@each_fit_function
@pytest.mark.parametrize("scale", [None, "std"])
@pytest.mark.parametrize("dtype", ["bool", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_integer_input_has_no_rounding(fit, dtype, scale):
    X = make_integer_matrix(dtype)
    model = fit(X, scale=scale)
    assert_integer_variances(model, X)
    assert_allclose(
        model.scale_[3:] if scale else 1, [len(X) ** -0.5, X[:, 4].std(ddof=1), 1] if scale else 1
    )


CONTAINERS = {
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).convert_dtypes(),
    "mixed": lambda X: pd.DataFrame(X).astype({5: np.float32}),
    "polars": pl.DataFrame,
    "arrow": lambda X: pa.table(dict(zip("abcdef", X.T, strict=True))),
    "dask": lambda X: dd.from_pandas(pd.DataFrame(X).astype({5: np.uint8}), 3),
    "list": np.ndarray.tolist,
}


@pytest.mark.parametrize("dtype", ["u2", "i8"])
@pytest.mark.parametrize("container", CONTAINERS)
def test_integer_containers_have_no_rounding(container, dtype):
    X = make_integer_matrix(dtype)
    for estimator in [em.PCA] if container == "dask" else [em.PCA, em.IncrementalPCA]:
        assert_integer_variances(estimator().fit(CONTAINERS[container](X)), X)


@each_fit_function
def test_wide_integer_input_has_no_rounding(fit):
    random = np.random.default_rng(0)
    X = (random.integers(-9000, 9000, (20, 2)) @ random.integers(2, size=(2, 420))).astype(np.int16)
    X[3, 5] += 1
    assert_allclose(fit(X, 5).explained_variance_, [*compute_reference_variances(X)[:3], 0, 0], rtol=1e-4)


@each_fit_function
@pytest.mark.parametrize("shape", [(500, 4), (20, 420)])
def test_constant_integer_column_keeps_scale_1_under_fractional_weights(fit, shape):
    random = np.random.default_rng(0)
    X = random.integers(100, size=shape)
    X[:, :2] = 3, 10**15 + 1
    assert_array_equal(fit(X, 2, random.random(len(X)), scale="std").scale_[:2], 1)


@pytest.mark.parametrize("first_dtype", [np.uint8, np.float32])
def test_stream_stays_exact_when_later_batches_have_large_dependent_columns(first_dtype):
    random = np.random.default_rng(0)
    first = random.integers(4, size=(500, 8)).astype(first_dtype)
    later = (3e4 * random.standard_normal((500, 1)) + random.random((500, 8))).astype(np.float32)
    model = em.IncrementalPCA().partial_fit(first).partial_fit(later)
    assert_allclose(model.explained_variance_, compute_reference_variances(np.r_[first, later]), rtol=1e-4)


def test_singular_8_bit_batch_adds_no_component_to_a_float64_stream():
    X = np.random.default_rng(0).integers(80, size=(600, 8))
    X[:, 5:] = X[:, :3] + X[:, 2:5]
    model = em.IncrementalPCA().partial_fit(X[:300].astype(np.uint8)).partial_fit(X[300:].astype(float))
    assert np.count_nonzero(model.explained_variance_) == 5
