"""The hardware, versions and kernels that a report lists. These functions run in a worker process."""

import platform
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..libraries.faiss_adapter import FaissAdapter
from ..libraries.registry import LIBRARIES
from .environment import get_numpy_simd_level, get_openblas_architectures, get_worker_thread_count


def _get_kernel_levels() -> dict[str, str]:
    """Return the instruction set that each library reports."""
    levels = {"NumPy": get_numpy_simd_level()}
    if find_spec("sklearn"):
        import_module("sklearn")  # loads SciPy's copy of OpenBLAS
    if find_spec("faiss"):
        with FaissAdapter().open_session():
            levels["faiss"] = import_module("faiss").get_compile_options().split()[-1]
    return levels | {"OpenBLAS": " and ".join(sorted(get_openblas_architectures())) or "not used"}


def get_system_info() -> dict[str, Any]:
    """Return the processor, the operating system, and the libraries' versions and instruction sets."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    cpu_models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    versions = {"Python": platform.python_version()}
    for library in LIBRARIES:
        versions |= {package.name: package.version for package in metadata.distributions(name=library.name)}
    return {
        "cpu": cpu_models[0] if cpu_models else platform.processor(),
        "system": f"{platform.system()} {platform.machine()}",
        "threads": get_worker_thread_count(),
        "versions": versions,
        "kernels": _get_kernel_levels(),
    }


def get_older_python_versions() -> dict[str, str]:
    """Return the versions of the libraries that need the older interpreter. Call it in that interpreter."""
    return {
        library.name: f"{metadata.version(library.name)} (on Python {platform.python_version()})"
        for library in LIBRARIES
        if library.needs_older_python
    }


def get_build_info() -> dict[str, Any]:
    """Return ``eigenmeans.build_info()``."""
    return import_module("eigenmeans").build_info()
