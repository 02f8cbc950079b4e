"""Time each public call in each input format against its equivalent in a peer; lowest speed-up first."""

import sys
import tempfile
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..datasets.catalog import make_blobs, make_word_counts
from ..datasets.input_formats import ALL_FORMATS
from ..harness.environment import CPU_COUNT, BenchEnvironment, create_parser
from ..harness.result_store import ResultStore
from ..harness.runner import format_error, get_machine_rates
from ..harness.timing import measure_best_time, wait_until_idle
from ..harness.worker_process import WorkerProcess
from ..metrics.roofline import MachineRates, compute_seconds
from ..reporting import ranking
from ..reporting.ranking import Comparison
from .api_calls import CALLS, PRIMARY_CALLS
from .api_fixture import ApiFixture

SIZES = {  # n, d, k
    "tiny": (120, 5, 3),
    "middling": (7000, 24, 12),
    "wide": (3000, 900, 30),
    "large": (150_000, 40, 24),
    "text": (6000, 50_000, 20),  # sparse
}


class Workload(NamedTuple):
    """One call in one input format."""

    call_name: str
    input_format: str

    def __str__(self) -> str:
        return f"{self.call_name}, {self.input_format}" if CALLS[self.call_name].formats else self.call_name


def _select_workloads(keywords: list[str], all_formats: bool) -> list[Workload]:
    """Return the workloads whose name contains all `keywords`, grouped by input format."""
    workloads = [
        Workload(name, input_format)
        for input_format in ALL_FORMATS
        for name, call in CALLS.items()
        if input_format == "float64"
        or (input_format in (call.formats or ()) and (all_formats or name in PRIMARY_CALLS))
    ]
    return [workload for workload in workloads if all(keyword in str(workload) for keyword in keywords)]


def _select_sparse_workloads(keywords: list[str]) -> list[Workload]:
    """Return the CSR workloads, except those of IncrementalPCA, which densifies its input."""
    workloads = _select_workloads(keywords, all_formats=True)
    return [w for w in workloads if w.input_format == "CSR" and "Incremental" not in w.call_name]


def _time_call(fixture: ApiFixture, call_name: str, rates: MachineRates) -> tuple[float, float]:
    """Return the measured time and the roofline time in seconds. The latter is 0 for a peer."""
    call = CALLS[call_name].prepare(fixture)
    wait_until_idle()
    seconds, output = measure_best_time(call, 0.03, min_runs=3)
    if not fixture.is_eigenmeans:
        return seconds, 0
    work = CALLS[call_name].estimate_work(fixture.matrix, fixture.k, output)
    return seconds, compute_seconds(work, fixture.matrix, rates)


def _time_workloads(
    is_eigenmeans: bool, size: str, workloads: list[Workload], rates: MachineRates
) -> list[tuple[float, float] | str]:
    """Return the result of `_time_call`, or an error message, for each workload. Runs in the worker."""
    n, d, k = SIZES[size]
    X = (
        make_word_counts(n, d, k, 100).astype(np.float64)
        if size == "text"
        else make_blobs(n, d, k, np.float64)
    )
    results = []
    with tempfile.TemporaryDirectory() as directory:
        for input_format, group in groupby(workloads, key=lambda workload: workload.input_format):
            fixtures_by_max_rows: dict[int | None, ApiFixture] = {}
            for call_name, _ in group:
                max_rows = CALLS[call_name].max_rows
                fixture = fixtures_by_max_rows.setdefault(
                    max_rows, ApiFixture(is_eigenmeans, input_format, X[:max_rows], k, Path(directory))
                )
                try:
                    results.append(_time_call(fixture, call_name, rates))
                except Exception as error:
                    results.append(format_error(error))
    return results


def _compare_libraries(
    size: str, workloads: list[Workload], store: ResultStore
) -> tuple[list[Comparison], list[str]]:
    """Return a comparison for each workload, and the messages of the calls that failed."""
    (n, d, k), rates = SIZES[size], get_machine_rates(store)
    results_by_library, comparisons, failures = [], [], []
    for is_eigenmeans in (True, False):
        with WorkerProcess(store.environment) as worker:
            results_by_library.append(worker.run(_time_workloads, is_eigenmeans, size, workloads, rates))
    for workload, own_result, peer_result in zip(workloads, *results_by_library, strict=True):
        call = CALLS[workload.call_name]
        shape, peer = f"{min(n, call.max_rows or n):,} x {d:,}, k = {k}", call.get_peer(workload.input_format)
        errors = [
            f"{library}, {workload}, {shape}: {result}"
            for library, result in (("eigenmeans", own_result), (peer, peer_result))
            if isinstance(result, str)
        ]
        failures += errors
        if not errors:
            comparisons.append(Comparison(str(workload), shape, *own_result, peer, peer_result[0]))
    return comparisons, failures


def main() -> int:
    """Time the calls that the command line selects. Return 1 if one raised an error."""
    parser = create_parser("bench.suites.api_coverage", __doc__, default_threads="one, then all")
    add = parser.add_argument
    add("keywords", nargs="*", help="time only the calls whose name contains all of these")
    add("--size", nargs="+", choices=SIZES, default=list(SIZES))
    formats_help = f"use all input formats for every call, not only for {', '.join(PRIMARY_CALLS)}"
    add("--every-way", dest="all_formats", action="store_true", help=formats_help)
    options = parser.parse_args()
    workloads = _select_workloads(options.keywords, options.all_formats)
    if not workloads:
        parser.error(
            f"no call matches {options.keywords}; the calls are {', '.join(CALLS)}; "
            f"the input formats are {', '.join(ALL_FORMATS)}"
        )

    has_failures = False
    for thread_count in [options.threads] if options.threads else sorted({1, CPU_COUNT}):
        store, comparisons, failures = ResultStore(BenchEnvironment(thread_count, options.simd)), [], []
        for size in options.size:
            selected = _select_sparse_workloads(options.keywords) if size == "text" else workloads
            size_comparisons, size_failures = _compare_libraries(size, selected, store)
            ranking.save_comparisons(
                store, "interfaces", size, size_comparisons, merge=bool(options.keywords)
            )
            comparisons += size_comparisons
            failures += size_failures
        ranking.print_comparisons(comparisons, failures, store.environment)
        has_failures |= bool(failures)
    return int(has_failures)


if __name__ == "__main__":
    sys.exit(main())
