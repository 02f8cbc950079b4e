"""The thread count and the instruction set under which every library runs."""

import argparse
import os
from typing import NamedTuple

import numpy as np

CPU_COUNT = os.process_cpu_count() or 1
AVX2_EXCEPTIONS = "scikit-learn-intelex and SuperKMeans cannot be restricted, and use their best kernels"

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")
_NUMPY_FEATURES = np.show_config("dicts")["SIMD Extensions"].get("found", [])
_AVX2_VARIABLES = {
    "EIGENMEANS_SIMD": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "OPENBLAS_L2_SIZE": "512",  # KiB. With a larger value, the Haswell kernels crash in NumPy 2.5.
    "NPY_DISABLE_CPU_FEATURES": " ".join(f for f in _NUMPY_FEATURES if f.startswith(("AVX512", "X86_V4"))),
    "FAISS_OPT_LEVEL": "AVX2",  # for builds with one shared library per SIMD level
    "FAISS_SIMD_LEVEL": "AVX2",  # for builds that dispatch at run time
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NUMBA_CPU_NAME": "haswell",  # dask-ml compiles with Numba
    "NUMBA_CPU_FEATURES": "",  # no features beyond those that NUMBA_CPU_NAME implies
}


class BenchEnvironment(NamedTuple):
    """The configuration of the worker processes."""

    thread_count: int
    simd: str = "native"
    older_python: str | None = None  # the interpreter for libraries that have no build for the current one

    def export_variables(self) -> None:
        """Set the environment variables that libraries read when a child process imports them."""
        for name in _AVX2_VARIABLES:  # an inherited value would restrict a library in a native run
            os.environ.pop(name, None)
        os.environ |= dict.fromkeys(_THREAD_VARIABLES, str(self.thread_count))
        if self.simd == "avx2":
            os.environ |= _AVX2_VARIABLES

    @property
    def name(self) -> str:
        threads = f"{self.thread_count} thread{'s' * (self.thread_count > 1)}"
        return f"{threads} on AVX2" if self.simd == "avx2" else threads

    def __str__(self) -> str:
        return f"{self.name} ({AVX2_EXCEPTIONS})" if self.simd == "avx2" else self.name


def parse_positive_integer(text: str) -> int:
    """Parse a command-line argument that is a count."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be an integer of at least 1, got {text!r}")
    return int(text)


def create_parser(
    module: str, description: str | None, default_threads: str = "all"
) -> argparse.ArgumentParser:
    """Return a parser with the options ``--threads`` and ``--simd``."""
    parser = argparse.ArgumentParser(prog=f"python -m {module}", description=description)
    add = parser.add_argument
    add("--threads", type=parse_positive_integer, help=f"for every library (default: {default_threads})")
    add("--simd", choices=("native", "avx2"), default="native", help="avx2 restricts the libraries to AVX2")
    return parser


def add_older_python_option(parser: argparse.ArgumentParser) -> None:
    """Add the option for `BenchEnvironment.older_python`."""
    help_text = "a Python 3.13 with bench/requirements-older.txt installed, to include those libraries"
    parser.add_argument("--older-python", type=os.path.abspath, metavar="PATH", help=help_text)


def get_worker_thread_count() -> int:
    """Return the thread count of the calling worker process."""
    return int(os.environ["OMP_NUM_THREADS"])


def get_openblas_architectures() -> set[str]:
    """Return the kernel architectures that the loaded copies of OpenBLAS have selected."""
    from threadpoolctl import threadpool_info

    return {pool["architecture"] for pool in threadpool_info() if pool["internal_api"] == "openblas"}


def get_numpy_simd_level() -> str:
    """Return the highest instruction set that NumPy dispatches to."""
    return _NUMPY_FEATURES[-1] if _NUMPY_FEATURES else "baseline"
