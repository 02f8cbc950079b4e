"""Benchmark eigenmeans against other libraries."""

import argparse
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from .datasets import catalog
from .harness.benchmark import Benchmark
from .harness.environment import CPU_COUNT, BenchEnvironment, add_older_python_option, create_parser
from .harness.result_store import ResultStore
from .harness.runner import get_machine_rates, run_and_store, run_benchmarks
from .harness.system_info import get_build_info, get_older_python_versions, get_system_info
from .harness.worker_process import WorkerProcess
from .libraries.adapter import LibraryAdapter
from .libraries.cpp_adapter import CppAdapter
from .libraries.registry import EIGENMEANS, LIBRARIES, select_installed
from .reporting import console, docs_page
from .reporting.report import Report
from .suites import scaling
from .suites.standard import create_benchmarks


def _create_parser() -> argparse.ArgumentParser:
    parser = create_parser("bench", __doc__)
    job_names = [benchmark.name for benchmark in create_benchmarks()] + list(scaling.CHECKS)
    library_names = [library.name for library in LIBRARIES] + [CppAdapter.name]
    add = parser.add_argument
    add("--job", nargs="+", choices=job_names, metavar="JOB", help="%(choices)s (default: all but install)")
    add("--data", nargs="+", help="data sets or cases, such as pixels or words/256")
    add("--only", nargs="+", choices=library_names, metavar="LIBRARY", help="any of: %(choices)s")
    add("--reuse-peers", action="store_true", help="reuse the saved results of the other libraries")
    add("--saved", action="store_true", help="run nothing; report the saved results")
    add("--write", type=Path, metavar="PAGE", help="write the benchmarks page, and speedups.svg beside it")
    add("--sipu", type=Path, metavar="DIR", help="the directory with s1.data.gz, s1.labels0.gz and so on")
    add("--cpp", type=Path, metavar="PATH", help="the program eigenmeans_bench, to time the C++ core alone")
    add_older_python_option(parser)
    return parser


def _select_benchmarks(options: argparse.Namespace, family: str) -> list[Benchmark]:
    """Return the benchmarks that ``--job`` selects, with the cases that ``--data`` selects."""
    benchmarks = [b for b in create_benchmarks(family) if not options.job or b.name in options.job]
    if options.data:
        names = set(options.data)
        benchmarks = [
            replace(b, cases=[case for case in b.cases if {case.dataset, case.name} & names])
            for b in benchmarks
        ]
    return [benchmark for benchmark in benchmarks if benchmark.cases]


def _drop_unavailable_cases(benchmark: Benchmark, sipu_directory: Path | None) -> Benchmark:
    """Generate the benchmark's data sets. Report and drop each case whose data source is unavailable."""
    cases = []
    for case in benchmark.cases:
        try:
            catalog.get_dataset_info(case.dataset, sipu_directory)
            cases.append(case)
        except (ImportError, OSError) as error:
            print(f"Skipped {benchmark.name} {case.name}: {error}", file=sys.stderr)
    return replace(benchmark, cases=cases)


def _run_selection(
    options: argparse.Namespace,
    benchmarks: list[Benchmark],
    libraries: list[LibraryAdapter],
    scaling_checks: list[str],
    store: ResultStore,
) -> None:
    includes_eigenmeans = any(library.name == EIGENMEANS for library in libraries)
    # Only a full run measures the machine again, so that roofline times stay comparable across partial runs.
    get_machine_rates(store, remeasure=not (options.reuse_peers or options.job or options.data))
    with WorkerProcess(store.environment) as worker:
        system_info = worker.run(get_system_info)
        if includes_eigenmeans:
            store.save("about", "build", worker.run(get_build_info))
    if store.environment.older_python:
        with WorkerProcess(store.environment, use_older_python=True) as worker:
            system_info["versions"] |= worker.run(get_older_python_versions)
    store.save("about", "setup", system_info)
    benchmarks = [_drop_unavailable_cases(benchmark, options.sipu) for benchmark in benchmarks]
    for library in libraries:
        reuse_saved = options.reuse_peers and library.name not in (EIGENMEANS, CppAdapter.name)
        run_benchmarks(library, benchmarks, store, reuse_saved)
    for name in scaling_checks if includes_eigenmeans else []:
        run_and_store(store, "scale", name, partial(scaling.CHECKS[name], store.environment))


def main() -> int:
    """Run the benchmarks that the command line selects. Return 1 if a library raised an error."""
    parser = _create_parser()
    options = parser.parse_args()
    family = "sipu" if options.sipu else "planted"
    benchmarks = _select_benchmarks(options, family)
    scaling_checks = [name for name in scaling.CHECKS if name in (options.job or [name]) and not options.data]
    libraries = [*LIBRARIES, CppAdapter(options.cpp)] if options.cpp or options.saved else list(LIBRARIES)
    libraries = [library for library in libraries if not options.only or library.name in options.only]
    if options.simd != "native" and (options.write or options.cpp):
        parser.error("--write and --cpp require --simd native; the page includes the saved AVX2 results")
    if not benchmarks and not scaling_checks:
        parser.error(f"no selected job uses --data {options.data}; choose from {', '.join(catalog.SOURCES)}")
    store = ResultStore(BenchEnvironment(options.threads or CPU_COUNT, options.simd, options.older_python))
    if not options.saved:
        checks_to_run = [name for name in scaling_checks if options.job or name != "install"]
        _run_selection(
            options, benchmarks, select_installed(libraries, store.environment), checks_to_run, store
        )
    elif "setup" not in store.sections["about"]:
        parser.error(f"{store.path} has no results yet; run without --saved")

    library_names = [library.name for library in libraries]
    report = Report(store, benchmarks, library_names, scaling_checks if EIGENMEANS in library_names else [])
    print(console.format_report(report))
    if options.write:
        avx2_store = ResultStore(store.environment._replace(simd="avx2"))
        docs_page.write_page(report, Report(avx2_store, benchmarks, library_names, []), options.write, family)
    return int(bool(report.failures))


if __name__ == "__main__":
    sys.exit(main())
