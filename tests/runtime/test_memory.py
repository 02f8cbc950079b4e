"""Input is not copied, peak memory is bounded, and a failed allocation raises MemoryError."""

import sys
import tracemalloc

import numpy as np
import pytest
from kmeans_cases import ESTIMATOR_NAMES, generate_noise
from numpy.testing import assert_allclose, assert_array_equal

import eigenmeans as em

MB = 10**6
pytestmark = [pytest.mark.no_sanitizer, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

STATUS_READER_CODE = """
def read_status_bytes(name):
    with open("/proc/self/status") as lines:
        return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(name))
"""


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
@pytest.mark.parametrize(
    ("dtype", "order", "use_memory_map", "copy_count"),
    [("f4", "C", False, 0), ("f8", "C", True, 0), ("f4", "F", False, 1), ("u1", "C", False, 1)],
)
def test_read_only_input_is_copied_at_most_once(name, dtype, order, use_memory_map, copy_count, tmp_path):
    X = np.abs(generate_noise(40_000, 32) * 40).astype(dtype, order)
    if use_memory_map:
        np.save(tmp_path / "X.npy", X)
        X = np.load(tmp_path / "X.npy", mmap_mode="r")
    X.flags.writeable = False
    model = getattr(em, name)(2).fit(X[:50])
    tracemalloc.start()  # This traces NumPy arrays only. Later tests measure the core's allocations.
    try:
        model.fit_transform(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < (copy_count + 0.4) * X.size * max(X.itemsize, 4)


@pytest.fixture
def measure_peak_memory(run_python):
    def measure(model, n, d):
        code = f"""
            X = np.random.default_rng(0).random(({n}, {d}), np.float32)
            before = read_status_bytes("VmRSS")
            em.{model}.fit(X)
            print(read_status_bytes("VmHWM") - before)
        """
        return int(run_python(code, before=STATUS_READER_CODE))

    return measure


@pytest.mark.parametrize(
    ("n", "d", "k", "options"),
    [
        (6_000_000, 2, 20, ""),
        (6_000_000, 2, 20, "n_init=2, refine=False"),
        (300_000, 200, 300, "init='random', n_init=1, refine=False"),
        (400_000, 8, 2000, "init='random', n_init=1, refine=False"),
    ],
)
def test_peak_memory_of_kmeans(n, d, k, options, measure_peak_memory):
    peak = measure_peak_memory(f"KMeans({k}, max_iter=3, random_state=0, n_threads=2, {options})", n, d)
    assert peak <= 0.6 * 4 * n * d + 32 * n + 64 * MB


@pytest.mark.parametrize(("n", "d", "k"), [(60_000, 256, 12), (800_000, 2, 20), (80_000, 32, 60)])
def test_peak_memory_of_concurrent_restarts(n, d, k, measure_peak_memory):
    peak = measure_peak_memory(
        f"KMeans({k}, max_iter=5, random_state=0, n_threads=8, n_init=8, refine=False)", n, d
    )
    assert peak <= 0.6 * 4 * n * d + 32 * n + 64 * MB


def test_peak_memory_of_predict_when_all_centers_tie(run_python):
    code = """
        model = em.KMeans.from_centers(np.ones((65_536, 8), np.float32)).set_params(n_threads=2)
        before = read_status_bytes("VmRSS")
        assert not model.predict(np.random.default_rng(0).random((600, 8), np.float32)).any()
        print(read_status_bytes("VmHWM") - before)
    """
    assert int(run_python(code, before=STATUS_READER_CODE)) < 40 * MB


@pytest.mark.parametrize("name", ["PCA", "IncrementalPCA"])
@pytest.mark.parametrize(("n", "d"), [(6_000_000, 4), (100_000, 300)])
def test_peak_memory_of_tall_pca(name, n, d, measure_peak_memory):
    assert measure_peak_memory(f"{name}(2, n_threads=2)", n, d) <= 8 * 8 * d * d + 16 * MB


@pytest.mark.parametrize("model", ["KMeans(40, max_iter=2, refine=False, random_state=0)", "PCA(30)"])
def test_failed_allocation_in_core_raises_memory_error(model, run_python):
    # The memory checks in Python are disabled, so that the allocation fails in the core.
    code = f"""
        import resource
        em._kmeans.dataset.get_available_memory = em._runtime.resources.get_available_memory = lambda: 2**60
        X = np.random.default_rng(0).random((300_000, 40), np.float32)
        model = em.{model}.set_params(n_threads=2)
        expected = model.fit_transform(X)[:9].copy()
        limits = resource.getrlimit(resource.RLIMIT_DATA)
        for megabytes in (1, 2, 4, 8, 12, 16, 24, 32, 500):
            soft_limit = read_status_bytes("VmData") + megabytes * 10**6
            resource.setrlimit(resource.RLIMIT_DATA, (soft_limit, limits[1]))
            try:
                model.fit_transform(X)
                print("fitted")
            except MemoryError:
                print("MemoryError")
            resource.setrlimit(resource.RLIMIT_DATA, limits)
            assert np.allclose(model.transform(X[:9]), expected, atol=1e-5)
    """
    outcomes = run_python(code, before=STATUS_READER_CODE).split()
    assert (outcomes[0], outcomes[-1]) == ("MemoryError", "fitted")


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_more_than_two_to_the_31_elements(dtype):
    n, d = 2**23 + 1000, 256
    X = np.zeros((n, d), dtype)
    X[-500:] = 200  # These rows start after element 2^31.
    model = em.KMeans(2, random_state=0).fit(X)
    assert_array_equal(np.flatnonzero(model.labels_ != model.labels_[0]), np.arange(n - 500, n))
    assert_array_equal(model.predict(X), model.labels_)
    assert model.inertia_ == 0
    variance = d * 200**2 * 500 * (n - 500) / n / (n - 1)
    assert_allclose(em.PCA(1).fit(X).explained_variance_, variance, rtol=1e-4)
