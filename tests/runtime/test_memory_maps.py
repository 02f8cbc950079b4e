"""Memory-mapped files that are larger than the process's memory limit."""

import mmap
import os
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eigenmeans as em
from eigenmeans._data.operations import is_memory_mapped

pytestmark = pytest.mark.no_sanitizer

MEMORY_LIMIT = 128 * 2**20
ROW_BYTES = 512

# The limit applies to the entire process, the interpreter and NumPy included.
SET_LIMIT_CODE = (
    f"import resource; resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY_LIMIT}, {MEMORY_LIMIT}))"
)
FIT_AND_TRANSFORM_CODE = """
    X = np.load("rows.npy", mmap_mode="r")
    try:
        np.array(X)
    except MemoryError:
        print("MemoryError")
    kmeans = em.KMeans(6, max_iter=5, random_state=0).fit(X)
    pca = em.PCA(4).fit(X)
    np.savez("results.npz", labels=kmeans.labels_, predicted=kmeans.predict(X), score=kmeans.score(X))
    for name, model, width in (("distances", kmeans, 6), ("scores", pca, 4)):
        model.transform(X, out=np.lib.format.open_memmap(f"{name}.npy", "w+", np.float32, (len(X), width)))
    recovered = np.lib.format.open_memmap("recovered.npy", "w+", np.float32, (len(X) // 4, X.shape[1]))
    pca.inverse_transform(np.load("scores.npy", mmap_mode="r")[: len(recovered)], out=recovered)
"""


def write_rows(path, dtype, n_rows, n_columns, order="C"):
    X = np.lib.format.open_memmap(path, "w+", dtype, (n_rows, n_columns), fortran_order=order == "F")
    rng = np.random.default_rng(0)
    noise = rng.integers(40, size=(4096, n_columns)).astype(dtype)
    centers = rng.integers(80, size=(6, n_columns)).astype(dtype)
    for start in range(0, n_rows, len(noise)):
        rows = X[start : start + len(noise)]
        np.add(noise[: len(rows)], centers[rng.integers(6, size=len(rows))], out=rows)
    return np.load(path, mmap_mode="r")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts all private memory in RLIMIT_DATA")
@pytest.mark.parametrize("dtype", ["float32", "int16", "uint8"])
def test_file_four_times_larger_than_memory_limit(dtype, tmp_path, run_python):
    try:
        X = write_rows(
            tmp_path / "rows.npy", dtype, 4 * MEMORY_LIMIT // ROW_BYTES, ROW_BYTES // np.dtype(dtype).itemsize
        )
        # Each thread's stack and buffers count too.
        environment = {**os.environ, "OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
        assert (
            run_python(FIT_AND_TRANSFORM_CODE, before=SET_LIMIT_CODE, cwd=tmp_path, env=environment)
            == "MemoryError"
        )

        kmeans, pca = em.KMeans(6, max_iter=5, random_state=0).fit(X), em.PCA(4).fit(X)
        with np.load(tmp_path / "results.npz") as results:
            assert_array_equal(results["labels"], kmeans.labels_)
            assert_array_equal(results["predicted"], kmeans.labels_)
            assert results["score"] == pytest.approx(-kmeans.inertia_)
        sample = np.array(X[:90_000:997])
        expected = {"distances": kmeans.transform(sample), "scores": pca.transform(sample)}
        expected["recovered"] = pca.inverse_transform(expected["scores"])
        for name, values in expected.items():
            assert_allclose(np.load(tmp_path / f"{name}.npy", "r")[:90_000:997], values, rtol=1e-4, atol=1e-2)
    finally:
        for file in tmp_path.glob("*.npy"):  # pytest keeps the temporary directories of its last runs.
            file.unlink()


CALLS = {
    "KMeans": lambda X: em.KMeans(6, max_iter=3, random_state=0).fit(X).score(X),
    "cosine": lambda X: em.KMeans(6, max_iter=3, metric="cosine", random_state=0).fit_transform(X),
    "weights": lambda X: em.KMeans(6, max_iter=3, random_state=0).fit(X, sample_weight=X[:, 0]),
    "MiniBatchKMeans": lambda X: em.MiniBatchKMeans(6, max_iter=1, random_state=0).fit(X),
    "kmeans_plusplus": lambda X: em.kmeans_plusplus(X, 6, random_state=0),
    "PCA": lambda X: em.PCA(3, scale="range").fit(X, sample_weight=X[:, 0]).score(X),
    "IncrementalPCA": lambda X: em.IncrementalPCA(3).fit(X).reconstruction_error(X),
    "choose_k": lambda X: em.choose_k(X, range(1, 4), max_iter=3, random_state=0),
}


@pytest.fixture(scope="module", params=[("float32", "C"), ("uint8", "C"), ("int16", "F")], ids=str)
def memory_map(request, tmp_path_factory):
    path, (dtype, order) = tmp_path_factory.mktemp("mapped") / "rows.npy", request.param
    yield write_rows(path, dtype, 250_000, 128, order)
    path.unlink()


@pytest.mark.parametrize("call", CALLS)
def test_memory_map_is_not_copied_when_memory_is_available(memory_map, call):
    tracemalloc.start()
    try:
        CALLS[call](memory_map)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.75 * memory_map.nbytes


def test_is_memory_mapped_recognizes_views(memory_map):
    assert is_memory_mapped(np.asarray(memory_map)[::2].T)
    assert is_memory_mapped(np.frombuffer(mmap.mmap(-1, 64), np.uint8).reshape(8, 8))
    assert not is_memory_mapped(memory_map[:2].copy())
