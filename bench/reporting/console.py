"""The output of ``python -m bench``: each library's time and quality, and the status of each goal."""

from collections.abc import Iterator

from ..harness.benchmark import Benchmark, GoalCheck
from ..libraries.registry import EIGENMEANS
from .goals import check_all_goals, check_benchmark_goals, check_case_goals
from .report import BenchmarkResults, CaseResults, Report
from .tables import format_milliseconds, format_ratio, format_table


def _format_status(check: GoalCheck) -> str:
    return "met" if check.is_met else "MISSED"


def _format_checks(checks: list[GoalCheck]) -> str:
    rows = [(check.title, check.value, check.goal, _format_status(check)) for check in checks]
    return format_table(("Measure", "Result", "Goal", ""), rows)


def _format_case_goals(benchmark: Benchmark, results: CaseResults) -> str:
    # The quality requirement is abbreviated here, and printed in full below the table.
    requirement = benchmark.quality_requirement.description if benchmark.quality_requirement else None
    return "; ".join(
        f"{'quality' if check.goal == requirement else check.goal} {_format_status(check)}"
        for check in check_case_goals(benchmark, results)
    )


def _format_case_rows(benchmark: Benchmark, results: CaseResults) -> Iterator[list[str]]:
    """Yield a row for eigenmeans, with the speed-up and goals, then each other library's fastest variant."""
    library_names = dict.fromkeys(result.library for result in results.results)
    for index, name in enumerate(sorted(library_names, key=lambda name: name != EIGENMEANS)):
        result = results.get_fastest(name)
        yield [
            "" if index else results.case.name,
            result.label,
            format_milliseconds(result.seconds),
            format_milliseconds(result.roofline_seconds),
            result.quality_text,
            format_ratio(results.speedup) if name == EIGENMEANS else "",
            _format_case_goals(benchmark, results) if name == EIGENMEANS else "",
        ]


def _format_benchmark(results: BenchmarkResults) -> str:
    benchmark = results.benchmark
    header = ("Data/k", "Library", "ms", "Roofline, ms", benchmark.metrics.quality_name, "Speed-up", "Goals")
    rows = [row for case_results in results.cases for row in _format_case_rows(benchmark, case_results)]
    notes = [
        f"- {check.title}: {check.value}; goal {check.goal} {_format_status(check)}."
        for check in check_benchmark_goals(results)
    ]
    if benchmark.quality_requirement:
        notes.append(f"- Goal for quality: {benchmark.quality_requirement.description}.")
    sections = [f"### {benchmark.title} (`{benchmark.name}`)", format_table(header, rows), "\n".join(notes)]
    return "\n\n".join(filter(None, sections))


def format_report(report: Report) -> str:
    """Return the system information, a table for each benchmark, and a summary, as Markdown."""
    checks = check_all_goals(report)
    missed = [check for check in checks if not check.is_met]
    sections = [
        report.format_system_info(),
        *map(_format_benchmark, report.benchmarks),
        report.scaling_checks and f"### Scaling and resource use\n\n{_format_checks(report.scaling_checks)}",
        "### Summary",
        f"{len(checks) - len(missed)} of {len(checks)} goals for speed, quality and resource use are met.",
        missed and _format_checks(missed),
        report.format_slower_cases(),
        report.format_failures(),
    ]
    return "\n\n".join(filter(None, sections))
