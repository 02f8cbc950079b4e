"""The list of benchmarked libraries."""

from importlib.util import find_spec

from ..harness.environment import BenchEnvironment
from .adapter import LibraryAdapter
from .bkmeans_adapter import BKMeansAdapter
from .ckmeans_adapter import CkmeansAdapter
from .cpp_adapter import CppAdapter
from .dask_ml_adapter import DaskMLAdapter
from .eigenmeans_adapter import EigenmeansAdapter
from .faiss_adapter import FaissAdapter
from .intelex_adapter import IntelexAdapter
from .numpy_adapter import NumPyAdapter
from .sklearn_adapter import SklearnAdapter
from .superkmeans_adapter import SuperKMeansAdapter

LIBRARIES = (
    EigenmeansAdapter(), SklearnAdapter(), IntelexAdapter(), FaissAdapter(), SuperKMeansAdapter(),
    BKMeansAdapter(), CkmeansAdapter(), DaskMLAdapter(), NumPyAdapter(),
)  # fmt: skip
EIGENMEANS = EigenmeansAdapter.name
PEER_NAMES = {library.name for library in LIBRARIES if library.is_peer}


def _is_installed(library: LibraryAdapter, environment: BenchEnvironment) -> bool:
    if library.needs_older_python:
        return environment.older_python is not None
    return isinstance(library, CppAdapter) or find_spec(library.module) is not None


def select_installed(libraries: list[LibraryAdapter], environment: BenchEnvironment) -> list[LibraryAdapter]:
    """Return the `libraries` that can run in `environment`, and print the names of the others."""
    missing = [library for library in libraries if not _is_installed(library, environment)]
    if missing:
        print(f"Not installed: {', '.join(library.name for library in missing)}. See docs/benchmarks.md.\n")
    return [library for library in libraries if library not in missing]
