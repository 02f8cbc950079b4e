"""The stored results of the selected benchmarks, and the sections common to the console and the manual."""

from dataclasses import dataclass

import numpy as np

from ..harness.benchmark import Benchmark, Case, GoalCheck
from ..harness.result_store import Result, ResultStore
from ..libraries.registry import EIGENMEANS, PEER_NAMES
from .tables import format_milliseconds, format_table


@dataclass
class CaseResults:
    """All results of one case, fastest first."""

    case: Case
    results: list[Result]

    def get_fastest(self, *library_names: str) -> Result | None:
        return next((result for result in self.results if result.library in library_names), None)

    @property
    def eigenmeans(self) -> Result | None:
        return self.get_fastest(EIGENMEANS)

    @property
    def fastest_peer(self) -> Result | None:
        return self.get_fastest(*PEER_NAMES)

    @property
    def speedup(self) -> float | None:
        own, peer = self.eigenmeans, self.fastest_peer
        return peer.seconds / own.seconds if own and peer else None


@dataclass
class BenchmarkResults:
    """The cases of one benchmark that have results."""

    benchmark: Benchmark
    cases: list[CaseResults]

    @property
    def speedups(self) -> dict[str, float]:
        """The speed-up by case name, for the cases that both eigenmeans and a peer ran."""
        return {results.case.name: results.speedup for results in self.cases if results.speedup}


class Report:
    """The stored results and errors of the selected benchmarks, libraries and scaling checks."""

    def __init__(
        self,
        store: ResultStore,
        benchmarks: list[Benchmark],
        library_names: list[str],
        scaling_check_names: list[str],
    ) -> None:
        self.environment = store.environment
        self.about = store.sections["about"]
        self.run_timestamps: set[str] = set()
        self.failures: list[str] = []
        self.benchmarks: list[BenchmarkResults] = []
        for benchmark in benchmarks:
            cases = [self._read_case(store, benchmark, case, library_names) for case in benchmark.cases]
            if cases := [case for case in cases if case.results]:
                self.benchmarks.append(BenchmarkResults(benchmark, cases))
        self.scaling_checks = [
            GoalCheck(*row)
            for name in scaling_check_names
            for row in self._read_entry(name, store.sections["scale"].get(name))
        ]

    def _read_entry(self, title: str, entry: dict | None) -> list[list]:
        """Return the rows of a stored entry, and record its timestamp and error."""
        if not entry:
            return []
        self.run_timestamps.add(entry["run"])
        if entry["error"]:
            self.failures.append(f"{title}: {entry['error']}")
        return entry["rows"]

    def _read_case(
        self, store: ResultStore, benchmark: Benchmark, case: Case, library_names: list[str]
    ) -> CaseResults:
        results = []
        for name in library_names:
            title, entry = (
                f"{name}, {benchmark.name} {case.name}",
                store.get_case_entry(benchmark, case, name),
            )
            results += [Result(*row) for row in self._read_entry(title, entry)]
        return CaseResults(case, sorted(results, key=lambda result: result.seconds))

    def format_kernel_levels(self) -> str:
        """Return the instruction set that each library reported."""
        return _format_items(self.about["setup"].get("kernels", {}))

    def format_system_info(self) -> str:
        """Return a list of the hardware, the versions and the time of measurement."""
        info = self.about["setup"]
        # In units of 1e9 per second. The last bandwidth is that of the largest buffer.
        rates = {name: f"{np.ravel(rate)[-1] / 1e9:.0f}" for name, rate in self.about["rates"].items()}
        period = sorted({min(self.run_timestamps, default=""), max(self.run_timestamps, default="")})
        items = [
            ("Machine", f"{info['cpu']}, {info['system']}, {self.environment}"),
            ("Peak", f"{rates['float32']} GFLOP/s in float32, {rates['float64']} in float64"),
            ("Main memory", f"{rates['read']} GB/s read, {rates['written']} GB/s written to new pages"),
            ("Versions", _format_items(info["versions"])),
            ("Kernels", self.format_kernel_levels() or "not recorded"),
            ("`em.build_info()`", _format_items(self.about.get("build", {})) or "not available"),
            ("Measured (UTC)", " to ".join(period)),
        ]
        return "\n".join(f"- {name}: {value}" for name, value in items)

    def format_slower_cases(self) -> str:
        """Return a table of the cases in which a peer or the NumPy baseline is faster, or "" if none."""
        rows = []
        for benchmark_results in self.benchmarks:
            for results in benchmark_results.cases:
                own, other = results.eigenmeans, results.get_fastest(*PEER_NAMES, "numpy")
                if own and other and other.seconds < own.seconds:
                    title = f"{benchmark_results.benchmark.title}: {results.case.name}"
                    own_time, other_time = (
                        format_milliseconds(own.seconds),
                        format_milliseconds(other.seconds),
                    )
                    rows.append((title, own_time, other.label, other_time))
        if not rows:
            return ""
        table = format_table(("Case", "eigenmeans, ms", "Faster library", "Its time, ms"), rows)
        return f"Another library is faster in these cases:\n\n{table}"

    def format_failures(self) -> str:
        """Return a list of the calls that raised an error, or "" if none."""
        items = "\n".join(f"- `{failure}`" for failure in self.failures)
        return items and f"These failed to run:\n\n{items}"


def _format_items(values: dict[str, object]) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items())
