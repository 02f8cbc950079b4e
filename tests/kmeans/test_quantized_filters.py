"""The quantized filters change no label, even where their integer sums are closest to overflow."""

import numpy as np
import pytest
from kmeans_cases import (
    FLOAT32_FILTER,
    FLOAT_DTYPES,
    INT8_FILTER,
    INT16_FILTER,
    assert_same_fit,
    create_lloyd_model,
    force_path,
    generate_noise,
)
from kmeans_reference import assert_nearest
from numpy.testing import assert_array_equal

import eigenmeans as em
from eigenmeans._kmeans.dataset import create_dataset, create_fit_dataset
from eigenmeans._runtime.native import core

pytestmark = pytest.mark.kernel

each_quantized_filter = pytest.mark.parametrize(
    "precision", [INT16_FILTER, INT8_FILTER], ids=["int16", "int8"]
)
MAX_QUANTIZED_COLUMNS = 32_768

# Rows by their columns j. Products are summed pair by pair, and on AVX2 every other pair shares 16 bits.
PATTERNS = {
    "all equal": lambda j: j >= 0,
    "alternating": lambda j: (-1) ** j,
    "one hot": lambda j: j == j[-1],
    "two adjacent hot": lambda j: j < 2,
    "two adjacent opposed": lambda j: (j < 2) * (-1) ** j,
    "first pairs": lambda j: j % 4 < 2,
    "second pairs": lambda j: j % 4 >= 2,
    "last run": lambda j: j // 32 == j[-1] // 32,
}


def generate_near_ties(centers, rng):
    """Return a row near the midpoint of each two adjacent centers, closer than a filter can resolve."""
    fractions = 0.5 + rng.choice([-1, 1], (len(centers), 1)) * 10 ** rng.uniform(-7, -2, (len(centers), 1))
    return fractions * centers + (1 - fractions) * np.roll(centers, 1, axis=0)


def pad_with_zero_rows(X):
    """Add so many zero rows that the filters' origin is zero, and the other rows are not shifted."""
    padded = np.zeros((8 * len(X), X.shape[1]), X.dtype)
    padded[: len(X)] = X
    return padded


def assert_filter_is_exact(X, centers, precision):
    """Check both `nearest`, which quantizes rows on load, and `follow`, which caches them."""
    with force_path((precision, 0, True)):
        data = create_dataset(X, None, False, 2)
    labels = data.find_nearest(centers)
    assert_nearest(X, centers, labels)
    assert_array_equal(data.assign_with_cached_bounds(centers), labels)


@each_quantized_filter
@pytest.mark.parametrize("d", [4, 32, 33, 95])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_rows_parallel_to_centers_overflow_no_sum(pattern, d, precision):
    rng = np.random.default_rng(d)
    direction = PATTERNS[pattern](np.arange(d))
    # With one length the centers share a quantization step. With many lengths, each has its own.
    for lengths in ([1, -1, 0.9, -0.9, 0], [1, -1, 0.9, -0.9, *np.linspace(-1e-3, 1e-3, 9)]):
        centers = np.outer(lengths, direction)
        # Uneven values round up as well as down.
        uneven = centers[:4].repeat(8, axis=0) * rng.uniform(0.97, 1.03, (32, d))
        rows = np.r_[centers, uneven, generate_near_ties(centers, rng)].astype(np.float32)
        for X in (pad_with_zero_rows(rows), np.r_[rows, -rows]):
            assert_filter_is_exact(X, centers.astype(np.float32), precision)


@each_quantized_filter
@pytest.mark.parametrize("d", [MAX_QUANTIZED_COLUMNS - 1, MAX_QUANTIZED_COLUMNS, MAX_QUANTIZED_COLUMNS + 1])
def test_longest_rows_overflow_no_sum(d, precision):
    centers = np.outer([1, -1, 0.9], np.ones(d)).astype(np.float32)
    assert_filter_is_exact(pad_with_zero_rows(np.r_[centers, -centers]), centers, precision)


@each_quantized_filter
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("spread", [1, 1e-3], ids=["centers among the rows", "centers near the origin"])
def test_columns_quantized_to_zero_still_decide_labels(spread, dtype, precision):
    """One large column sets the quantization step, and the others round to zero but decide the label."""
    rng = np.random.default_rng(0)
    small = 0.4 / (127 if precision == INT8_FILTER else 32_767)
    signs = rng.choice([-small, small], (20, 70))
    rows = np.c_[np.ones(20), signs]
    centers = spread * np.c_[1 + small**2 * rng.uniform(-1, 1, 20), signs]
    X = np.r_[rows, generate_near_ties(rows, rng)]
    X = np.r_[X, -X] if spread < 1 else pad_with_zero_rows(X)
    assert_filter_is_exact(X.astype(dtype), centers.astype(dtype), precision)


@each_quantized_filter
@pytest.mark.parametrize("size", [1e-42, 1e-23, 1e-19, 1e-16, 3e14, 1e15, 1e19, 1e37])
def test_labels_are_exact_when_squares_exceed_float32_range(size, precision):
    centers = generate_noise(12, 9)
    extreme_rows = size * generate_noise(6, 9, seed=1)
    X = pad_with_zero_rows(
        np.r_[centers, extreme_rows, generate_near_ties(extreme_rows, np.random.default_rng(0))]
    )
    X[-60:] = np.r_[generate_noise(30, 9), -generate_noise(30, 9)]  # These determine the filter's scale.
    for chosen in (centers, np.r_[centers, extreme_rows]):
        assert_filter_is_exact(X.astype(np.float32), chosen.astype(np.float32), precision)


@each_quantized_filter
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_values_past_last_column_are_ignored(dtype, precision):
    for d in range(1, 36):
        wide = np.full((67, d + 3), np.nan, dtype)
        wide[:, :d] = generate_noise(67, d, dtype)
        assert_filter_is_exact(wide[:, :d], wide[:19, :d], precision)


@each_quantized_filter
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")])
def test_non_finite_value_survives_quantization(value, name, precision):
    X = generate_noise(3000, 37, np.float32)
    centers = X[:40].copy()
    X[1234, 36] = value
    with force_path((precision, 0, True)):
        for call in (
            create_lloyd_model(centers).fit,
            em.KMeans(40).fit,
            em.KMeans.from_centers(centers).predict,
        ):
            with pytest.raises(ValueError, match=f"{name} at row 1234, column 36"):
                call(X)


@pytest.mark.parametrize("n_init", [1, 4], ids=["one run", "concurrent restarts"])
def test_replacing_int8_cache_by_int16_changes_no_result(n_init):
    """Many long centers make int8 the first choice, but it cannot resolve distant, compact clusters."""
    far = 30 * generate_noise(3, 256, np.float32, seed=1)
    X = generate_noise(1400, 256, np.float32) + far[np.arange(1400) % 3]
    options = {"init": "random", "n_init": n_init, "refine": False, "tol": 0, "random_state": 0}
    with force_path((FLOAT32_FILTER, 0, False)):
        expected = em.KMeans(150, n_threads=1, **options).fit(X)
    assert expected.n_iter_ > 3  # int8 must have a net loss twice, with a backoff pass between.
    assert_nearest(X, expected.cluster_centers_, expected.labels_)
    for n_threads in (1, 2, 4):
        assert_same_fit(em.KMeans(150, n_threads=n_threads, **options).fit(X), expected)


@pytest.mark.skipif(em.build_info()["simd"] not in ("avx512", "avx2"), reason="needs fast int8 and int16")
@pytest.mark.parametrize(("iterations", "copied"), [(1, INT8_FILTER), (20, INT16_FILTER)])
def test_int8_cache_is_replaced_by_int16_after_repeated_net_loss(iterations, copied):
    X = (
        generate_noise(1400, 256, np.float32)
        + 30 * generate_noise(3, 256, np.float32, seed=1)[np.arange(1400) % 3]
    )
    data = create_fit_dataset(X, None, False, 1, 150)
    lloyd = core.LloydOptions(max_iter=iterations, tol=0, empty_cluster=core.EmptyClusterPolicy.RESEED)
    options = core.FitOptions(
        cluster_count=150,
        rng_seeds=[0],
        use_random_init=False,
        lloyd=lloyd,
        refinement=core.RefinementMode.NONE,
    )
    data.fit(options, initial_centers=[X[:150]])
    assert data.get_quantized_precision() == copied
