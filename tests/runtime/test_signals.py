"""Ctrl-C interrupts long calls."""

import pytest

# Each call would run for many seconds. Overlapping row views give a large matrix in little memory.
LONG_CALLS = {
    "initialization": "em.kmeans_plusplus(make_rows(400_000, 8), 200_000)",
    "many trials": "em.kmeans_plusplus(make_rows(400_000, 8), 1000, n_local_trials=10_000)",
    "lloyd": "em.KMeans(20_000, init='random', n_init=1, tol=0).fit(make_rows(2_000_000, 8))",
    "restarts": "em.KMeans(5, n_init=100_000).fit(make_rows(2000, 8))",
    "refine": "em.KMeans(5000, init=make_rows(5000, 8), refine='thorough').fit(make_rows(200_000, 8))",
    "one column": "em.KMeans(20_000).fit(make_rows(1_000_000, 1))",
    "minibatch": "em.MiniBatchKMeans(max_iter=10**6, max_no_improvement=None).fit(make_rows(2000, 8))",
    "predict": "em.KMeans.from_centers(make_rows(50_000, 100)).predict(make_rows(1_000_000, 100))",
    "score": "em.KMeans.from_centers(make_rows(50_000, 100)).score(make_rows(1_000_000, 100))",
    "transform": "em.KMeans.from_centers(make_rows(100, 50_000)).transform(make_rows(200_000, 50_000))",
    "pca": "em.PCA(svd_solver='covariance_eigh').fit(make_rows(2_000_000, 1500))",
    "incremental pca": "em.IncrementalPCA(2).fit(make_rows(2_000_000, 1500))",
    "pca transform": "em.PCA(20).fit(make_rows(21, 20_000)).transform(make_rows(1_000_000, 20_000))",
}


@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c_stops_a_long_call(name, run_python):
    # A Python thread sends the signal, which it can only do if the call has released the GIL.
    code = f"""
        import signal, threading, time
        values = np.random.default_rng(0).standard_normal(2_100_000, np.float32)
        make_rows = lambda n, d: np.lib.stride_tricks.sliding_window_view(values, d)[:n]
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        start = time.thread_time()
        try:
            {LONG_CALLS[name]}
        except KeyboardInterrupt:
            print(time.thread_time() - start)
        assert em.KMeans(2).fit(make_rows(50_000, 3)).n_clusters_ == 2
    """
    # This is the CPU time of the calling thread, which does not depend on the machine's load.
    assert float(run_python(code)) < 1.2
