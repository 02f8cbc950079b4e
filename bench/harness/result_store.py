"""Benchmark results, and the JSON file that stores them between runs."""

import json
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ..datasets.catalog import CACHE_DIRECTORY
from ..libraries.registry import PEER_NAMES
from .benchmark import Benchmark, Case
from .environment import BenchEnvironment

RUN_TIMESTAMP = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S")
_SECTIONS = (
    "about",  # the system, the build and the machine's rates
    "races",  # suites.standard
    "scale",  # suites.scaling
    "sweep",  # suites.random_shapes
    "interfaces",  # suites.api_coverage
)


class Result(NamedTuple):
    """The time and the quality of one variant of one library on one case."""

    library: str
    variant: str
    seconds: float
    roofline_seconds: float | None = None
    quality: float | None = None
    quality_text: str = ""

    @property
    def label(self) -> str:
        return f"{self.library} ({self.variant})" if self.variant else self.library


class ResultStore:
    """The latest results for one `BenchEnvironment`, as ``sections[section][key]``.

    Outside "about", an entry is ``{"run": RUN_TIMESTAMP, "rows": [...], "error": None or a message}``.
    """

    def __init__(self, environment: BenchEnvironment) -> None:
        self.environment = environment
        simd_suffix = "" if environment.simd == "native" else f"-{environment.simd}"
        self.path = CACHE_DIRECTORY / f"results-{environment.thread_count}-threads{simd_suffix}.json"
        self.sections = self._read_sections()

    def _read_sections(self) -> dict[str, dict[str, Any]]:
        saved = json.loads(self.path.read_text()) if self.path.exists() else {}
        return {section: saved.get(section, {}) for section in _SECTIONS}

    def save(self, section: str, key: str, entry: Any) -> None:
        """Replace one entry, and rewrite the file atomically."""
        self.sections = self._read_sections()
        self.sections[section][key] = entry
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        temporary_path = self.path.with_suffix(".tmp")
        temporary_path.write_text(json.dumps(self.sections))
        temporary_path.replace(self.path)

    def save_rows(self, section: str, key: str, rows: list[Any], error: str | None = None) -> None:
        """Replace one entry by the result rows, or the error message, of the current run."""
        self.save(section, key, {"run": RUN_TIMESTAMP, "rows": rows, "error": error})

    def get_case_entry(self, benchmark: Benchmark, case: Case, library_name: str) -> dict[str, Any] | None:
        """Return a library's entry for a case, or None if it has not run."""
        return self.sections["races"].get(get_case_key(benchmark, case, library_name))


def get_case_key(benchmark: Benchmark, case: Case, library_name: str) -> str:
    """Return the key of a library's entry for a case."""
    is_shared = benchmark.peer_results_from and library_name in PEER_NAMES
    return f"{benchmark.peer_results_from if is_shared else benchmark.name} {case.name} {library_name}"
