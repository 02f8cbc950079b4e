"""Compares the results with the goals that the benchmarks define."""

from collections.abc import Iterator
from statistics import geometric_mean

from ..datasets import catalog
from ..harness.benchmark import Benchmark, GoalCheck
from .report import BenchmarkResults, CaseResults, Report
from .tables import format_ratio


def check_case_goals(benchmark: Benchmark, results: CaseResults) -> Iterator[GoalCheck]:
    """Yield a check for each goal of one case for which the required results exist."""
    case, own, title = results.case, results.eigenmeans, f"{benchmark.title}: {results.case.name}"
    if not own:
        return
    if case.speedup_goal and results.speedup:
        value, goal = format_ratio(results.speedup), format_ratio(case.speedup_goal)
        is_met = results.speedup >= case.speedup_goal
        if benchmark.roofline_goal:
            efficiency = own.roofline_seconds / own.seconds
            value += f", {efficiency:.0%} of roofline"
            goal += f" or {benchmark.roofline_goal:.0%} of roofline"
            is_met = is_met or efficiency >= benchmark.roofline_goal
        yield GoalCheck(title, value, goal, is_met)
    sklearn_defaults = [
        r for r in results.results if r.library == "scikit-learn" and r.variant in ("", "auto")
    ]
    if case.sklearn_speedup_goal and sklearn_defaults:
        speedup = sklearn_defaults[0].seconds / own.seconds
        goal = f"{format_ratio(case.sklearn_speedup_goal)} scikit-learn's default"
        yield GoalCheck(title, format_ratio(speedup), goal, speedup >= case.sklearn_speedup_goal)
    # In reverse order, so that each library's fastest variant is written last.
    scores = {result.library: result.quality for result in reversed(results.results)}
    requirement = benchmark.quality_requirement
    if requirement and requirement.reference_library in (None, *scores):
        is_met = requirement.is_met(own.quality, scores, catalog.get_dataset_info(case.dataset).dtype)
        reference = results.get_fastest(requirement.reference_library)
        value = f"{own.quality_text} against {reference.quality_text}" if reference else own.quality_text
        yield GoalCheck(title, value, requirement.description, is_met)


def check_benchmark_goals(results: BenchmarkResults) -> Iterator[GoalCheck]:
    """Yield a check for each goal that applies to all cases of a benchmark together."""
    benchmark, speedups = results.benchmark, results.speedups.values()
    if benchmark.mean_speedup_goal and len(speedups) > 1:
        mean, goal = geometric_mean(speedups), benchmark.mean_speedup_goal
        title = f"{benchmark.title}: geometric mean of {len(speedups)} speed-ups"
        yield GoalCheck(title, format_ratio(mean), format_ratio(goal), mean >= goal)
    own = [case.eigenmeans for case in results.cases]
    sklearn = [case.get_fastest("scikit-learn") for case in results.cases]
    if benchmark.hit_goals and all(own + sklearn):
        rate_goal, speedup_goal = benchmark.hit_goals
        fit_count = sum(case_results.case.seed_count for case_results in results.cases)
        own_hits, sklearn_hits = sum(r.quality for r in own), sum(r.quality for r in sklearn)
        speedup = sum(r.seconds for r in sklearn) / sum(r.seconds for r in own)
        yield GoalCheck(
            f"{benchmark.title}: total hits",
            f"{own_hits} of {fit_count} (scikit-learn {sklearn_hits})",
            f"{rate_goal:.0%}",
            own_hits / fit_count >= rate_goal,
        )
        yield GoalCheck(
            f"{benchmark.title}: speed-up of the total time over scikit-learn",
            format_ratio(speedup),
            format_ratio(speedup_goal),
            speedup >= speedup_goal,
        )


def check_aggregate_goals(report: Report) -> list[GoalCheck]:
    """Return the checks of whole benchmarks, followed by the scaling checks."""
    checks = [check for results in report.benchmarks for check in check_benchmark_goals(results)]
    return checks + report.scaling_checks


def check_all_goals(report: Report) -> list[GoalCheck]:
    """Return the checks of all cases, followed by those of `check_aggregate_goals`."""
    checks = [
        check
        for results in report.benchmarks
        for case_results in results.cases
        for check in check_case_goals(results.benchmark, case_results)
    ]
    return checks + check_aggregate_goals(report)
