"""Fits in a child process, after the parent has used OpenMP."""

import pytest

import eigenmeans as em


@pytest.mark.parametrize("init_at_fork", ["TRUE", "FALSE"], ids=["default", "set by scikit-learn"])
def test_child_process_fits_after_parent_used_openmp(init_at_fork, run_python, monkeypatch):
    monkeypatch.setenv("KMP_INIT_AT_FORK", init_at_fork)
    code = """
        import multiprocessing

        def fit(threads):
            X = np.random.default_rng(0).random((60_000, 8))
            kmeans = em.KMeans(9, max_iter=3, refine=False, random_state=0, n_threads=threads).fit(X)
            return kmeans.inertia_, em.PCA(2, n_threads=threads).fit(X).explained_variance_[0]

        if __name__ == "__main__":
            results = {fit(2)}
            for method in ("fork", "fork", "spawn"):
                with multiprocessing.get_context(method).Pool(2) as pool:
                    results.update(pool.map_async(fit, [2, 3]).get(60))
                results.add(fit(2))
            print(len(results))
    """
    assert run_python(code) == "1"


@pytest.mark.no_sanitizer
def test_fork_while_another_thread_fits(run_python):
    code = """
        import os, signal
        from concurrent.futures import ThreadPoolExecutor

        X = np.random.default_rng(0).random((60_000, 8))
        fit = lambda: em.KMeans(9, max_iter=3, refine=False, random_state=0, n_threads=2).fit(X).inertia_
        expected, statuses = fit(), set()
        with ThreadPoolExecutor(1) as pool:
            for _ in range(4):
                others = [pool.submit(fit) for _ in range(4)]
                others[0].result()
                if (child := os.fork()) == 0:
                    signal.alarm(60)
                    os._exit(fit() != expected)
                statuses.add(os.waitpid(child, 0)[1])
                assert {other.result() for other in others} == {expected}
        print(statuses)
    """
    assert run_python(code) == "{0}"


@pytest.mark.no_sanitizer
@pytest.mark.skipif(not em.build_info()["compiler"].startswith("GNU"), reason="needs GCC's OpenMP")
def test_fork_after_another_library_used_openmp(run_python):
    output = run_python("""
        import ctypes, os, signal
        import numpy as np
        import eigenmeans as em

        no_op = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda data: None)
        ctypes.CDLL(em._runtime.native.core.__file__).GOMP_parallel(no_op, None, 2, 0)
        if (child := os.fork()) == 0:
            signal.alarm(20)
            em.KMeans(8, n_threads=2).fit(np.random.default_rng(0).standard_normal((20_000, 8)))
            os._exit(0)
        print("status", os.waitpid(child, 0)[1])
    """)
    assert "status 0" in output
