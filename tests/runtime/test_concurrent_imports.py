"""Calls succeed while another thread imports an optional library."""

import sys
import types
from pathlib import Path

import numpy as np
import pytest

import eigenmeans as em

MODULES = ["dask", "numpy.ma", "polars", "pyarrow", "scipy.sparse", "sklearn", "sklearn.exceptions", "torch"]


@pytest.mark.parametrize("module_name", MODULES)
def test_calls_succeed_with_partially_initialized_module(module_name, monkeypatch):
    monkeypatch.setitem(sys.modules, module_name, types.ModuleType(module_name))
    rows = [np.zeros(2), np.ones(2)]
    model = em.KMeans(2, init=rows).fit(rows, sample_weight=[1, 2])
    assert model.transform(rows).argmin(axis=1).tolist() == [0, 1]
    with pytest.raises(em.NotFittedError):
        em.PCA().transform(rows)


def test_calls_succeed_while_another_thread_imports(run_python):
    code = """
        import importlib, time
        from concurrent.futures import ThreadPoolExecutor

        model, rows = em.KMeans.from_centers([[0.0, 0.0], [3.0, 4.0]]), [np.zeros(2)]
        with ThreadPoolExecutor(1) as pool:
            for name in ("numpy.ma", "polars", "dask", "scipy.sparse"):
                future = pool.submit(importlib.import_module, name)
                while not future.done():
                    assert model.transform(rows).tolist() == [[0, 5]]
                    time.sleep(0.001)
                print(future.result().__name__)
    """
    assert run_python(code).split() == ["numpy.ma", "polars", "dask", "scipy.sparse"]


@pytest.mark.parametrize("library", ["polars", "pandas"])
def test_threads_share_first_import_of_output_library(library, run_python):
    code = f"""
        from concurrent.futures import ThreadPoolExecutor

        model = em.KMeans.from_centers([[0.0, 0.0], [3.0, 4.0]]).set_output(transform="{library}")
        with ThreadPoolExecutor(4) as pool:
            print({{frame["kmeans1"][0] == 5 for frame in pool.map(model.transform, [[np.zeros(2)]] * 40)}})
    """
    assert run_python(code) in ("{True}", "{np.True_}")


def test_only_one_module_reads_sys_modules():
    paths = Path(em.__file__).parent.rglob("*.py")
    assert [path.name for path in paths if "sys.modules" in path.read_text()] == ["imports.py"]
