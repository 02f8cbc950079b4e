"""Threads: the GIL, floating-point modes, thread counts and other OpenMP libraries."""

import importlib.util
import os
import platform
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kmeans_cases import assert_same_fit, generate_noise
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import eigenmeans as em


def test_fit_does_not_enable_flush_to_zero():
    em.KMeans(3).fit(generate_noise(50_000, 4, np.float32))
    assert np.float32(1e-38) / np.float32(100) > 0


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names a rounding mode by its x86 value")
@pytest.mark.parametrize("modes", ["NEAREST, UPWARD", "UPWARD, NEAREST"])
def test_worker_threads_use_rounding_mode_of_caller(modes, run_python):
    code = f"""
        import ctypes, ctypes.util
        NEAREST, UPWARD = 0, 0x800
        X = np.random.default_rng(0).standard_normal((50_000, 8))
        model, results = em.KMeans.from_centers(X[:9]), set()
        for mode in {modes}:
            ctypes.CDLL(ctypes.util.find_library("m")).fesetround(mode)
            one, two = (model.set_params(n_threads=count).transform(X).tobytes() for count in (1, 2))
            assert one == two
            results.add(one)
        print(len(results))
    """
    assert run_python(code) == "2"


@pytest.mark.parametrize("method", ["predict", "transform", "score"])
def test_call_releases_gil(method):
    X = generate_noise(100_000, 16, np.float32)
    model, has_run = em.KMeans.from_centers(X[:30]), threading.Event()
    start_lock, interval = threading.Lock(), sys.getswitchinterval()
    other_thread = threading.Thread(target=lambda: start_lock.acquire() and has_run.set())
    # With this switch interval, another thread runs only when this one releases the GIL.
    sys.setswitchinterval(1000)
    try:
        with start_lock:
            other_thread.start()
        for _ in range(200):
            if not has_run.is_set():
                getattr(model, method)(X)
        assert has_run.is_set()
    finally:
        sys.setswitchinterval(interval)
        other_thread.join()


def test_concurrent_calls_share_model_and_keep_thread_settings():
    X = generate_noise(6000, 10)
    kmeans, pca = em.KMeans(20, random_state=0).fit(X), em.PCA(3).fit(X)
    projected, settings = pca.transform(X), threadpool_info()

    def predict_and_fit(size):
        assert_array_equal(kmeans.predict(X[:size]), kmeans.labels_[:size])
        assert_array_equal(pca.transform(X), projected)
        assert_same_fit(em.KMeans(20, random_state=0, n_threads=1 + size % 3).fit(X), kmeans)
        assert_same_fit(em.PCA(3).fit(X), pca)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(predict_and_fit, [1, 2, 30, 6000] * 3))
    predict_and_fit(2)
    assert threadpool_info() == settings


OPENMP_LIBRARY_CALLS = {
    "sklearn.cluster": "sklearn.cluster.KMeans(9, max_iter=3).fit(X)",
    "faiss": "faiss.Kmeans(8, 9, niter=3).train(X)",
}


@pytest.mark.parametrize("import_library_first", [False, True])
@pytest.mark.parametrize("library", OPENMP_LIBRARY_CALLS)
def test_fit_with_another_openmp_runtime_loaded(library, import_library_first, run_python):
    if importlib.util.find_spec(library) is None:
        pytest.skip(f"{library} is not installed")
    code = f"""
        import {library}
        X = np.random.default_rng(0).random((20_000, 8), np.float32)
        results = set()
        for _ in range(2):
            results.add(em.KMeans(9, random_state=0, n_threads=2).fit(X).inertia_)
            {OPENMP_LIBRARY_CALLS[library]}
        print(len(results))
    """
    assert run_python(code, before=f"import {library}" if import_library_first else "") == "1"


def test_threadpoolctl_limits_default_thread_count():
    default = em.build_info()["threads"]
    with threadpool_limits(1):
        assert em.build_info()["threads"] == 1
    assert em.build_info()["threads"] == default


ONE_CPU_QUOTA = """
import builtins, io
real_open = open
files = {"/proc/self/cgroup": b"0::/", "/sys/fs/cgroup/cpu.max": b"100000 100000"}
builtins.open = lambda path, *a, **k: io.BytesIO(files[path]) if path in files else real_open(path, *a, **k)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.parametrize(
    ("before", "n_threads", "expected"),
    [
        (ONE_CPU_QUOTA, None, 1),
        (ONE_CPU_QUOTA, 3, 3),
        ("import os; os.environ['OMP_NUM_THREADS'] = '3'", None, 3),
        ("import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", None, 1),
    ],
    ids=["quota", "n_threads", "OMP_NUM_THREADS", "affinity"],
)
def test_started_thread_count_follows_limits(before, n_threads, expected, run_python):
    code = f"""
        import os
        other_thread_count = len(os.listdir("/proc/self/task")) - 1
        em.KMeans(9, max_iter=3, n_threads={n_threads}).fit(np.random.default_rng(0).random((60_000, 8)))
        print(len(os.listdir("/proc/self/task")) - other_thread_count)
    """
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    assert int(run_python(code, before=before, env=environment)) == expected


@pytest.mark.parametrize("setting", ["OMP_THREAD_LIMIT=2", "OMP_DYNAMIC=true", "OMP_MAX_ACTIVE_LEVELS=0"])
def test_result_is_unchanged_when_openmp_limits_threads(setting, run_python):
    code = """
        X = np.random.default_rng(0).random((30_000, 8))
        results = set()
        for count in (1, 7):
            kmeans = em.KMeans(9, max_iter=3, refine=False, random_state=0, n_threads=count).fit(X)
            results.add((kmeans.labels_.tobytes(), em.PCA(2, n_threads=count).fit_transform(X).tobytes()))
        print(len(results))
    """
    assert run_python(code, env=os.environ | dict([setting.split("=")])) == "1"


def test_excessive_n_threads_is_capped():
    X = np.random.default_rng(0).standard_normal((20_000, 8))
    fits = [em.KMeans(4, random_state=0, n_threads=count).fit(X) for count in (1, 10**12)]
    assert fits[0].inertia_ == fits[1].inertia_


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("callback", [None, "lambda progress: time.sleep(0.001)"])
def test_exit_while_a_daemon_thread_fits(run_python, callback):
    output = run_python(f"""
        import sys, threading, time, types
        import numpy as np
        import eigenmeans as em

        def fit_forever(X=np.random.default_rng(0).standard_normal((20_000, 32))):
            while True:
                em.KMeans(64, callback={callback}).fit(X)

        class SlowFinalizer:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)

        threading.Thread(target=fit_forever, daemon=True).start()
        sys.modules["slow"] = types.ModuleType("slow")
        sys.modules["slow"].value = SlowFinalizer()
        time.sleep(0.1)
        print("exiting")
    """)
    assert "exiting" in output
