"""Generates the benchmarks page of the manual from page_template.md."""

import re
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

from ..datasets import catalog
from ..harness.environment import AVX2_EXCEPTIONS, BenchEnvironment
from ..harness.result_store import ResultStore
from ..libraries.registry import EIGENMEANS
from . import ranking
from .chart import write_chart
from .goals import check_aggregate_goals
from .report import BenchmarkResults, Report
from .tables import format_milliseconds, format_ratio, format_table

_LABELED_DATASET_DESCRIPTIONS = {
    "planted": "The `planted-` sets are two-column Gaussian mixtures modeled on the SIPU sets: increasing "
    "overlap (s), increasing K (a), unequal sizes, a grid (birch1) and a sine curve (birch2).",
    "sipu": "The `sipu-` sets and their labels were compiled by Fränti and colleagues (Fränti and Sieranoja, "
    "Applied Intelligence 48(12), 2018; the Birch sets after Zhang et al., 1997), and are published at "
    "github.com/gagolews/clustering-data-v1.",
}
_BENCHMARKS_BY_HEADING = {  # a benchmark that is not listed goes under "K-means"
    "K-means": "",
    "Finding the best clusters": "hits thorough one-column true-k",
    "PCA": "pca pca-large sparse-pca incremental transform inverse transform-one dask-pca",
}
_RANKING_SECTIONS = {  # section of the result store -> (heading, introduction)
    "sweep": (
        "Random shapes",
        "`bench.suites.random_shapes` compares with the fastest peer on shapes not used for tuning.",
    ),
    "interfaces": (
        "Every call and input format",
        "`bench.suites.api_coverage` compares with scikit-learn, or else dask-ml, joblib or NumPy. "
        "The NumPy formulas do no input validation.",
    ),
}
_MAX_RANKING_ROWS = 8


def _abbreviate_label(label: str) -> str:
    return re.sub(r"scikit-learn-|-cpu| \((auto|Calinski-Harabasz)\)", "", label)


def _format_summary(report: Report) -> str:
    speedups = [speedup for results in report.benchmarks for speedup in results.speedups.values()]
    if not speedups:
        return "No case has results of both eigenmeans and a peer."
    mean, lowest, highest = (format_ratio(statistic(speedups)) for statistic in (geometric_mean, min, max))
    return f"Over {len(speedups)} cases its geometric mean is **{mean}** ({lowest} to {highest})."


def _format_benchmark_rows(benchmark_results: BenchmarkResults) -> Iterator[list[str]]:
    """Yield a title row, then a row for each case that both eigenmeans and a peer ran."""
    benchmark = benchmark_results.benchmark
    yield [f"**{benchmark.title}**", "", "", "", "", f"*{benchmark.metrics.quality_name}*", ""]
    for results in benchmark_results.cases:
        own, peer = results.eigenmeans, results.fastest_peer
        if own and peer:
            other_libraries = dict.fromkeys(
                result.library
                for result in results.results
                if result.library not in (EIGENMEANS, peer.library)
            )
            yield [
                results.case.name,
                format_ratio(results.speedup),
                format_milliseconds(own.seconds),
                format_milliseconds(own.roofline_seconds),
                f"{_abbreviate_label(peer.label)} {format_milliseconds(peer.seconds)}",
                f"{own.quality_text} / {peer.quality_text}",
                ", ".join(
                    f"{_abbreviate_label(name)} {format_milliseconds(results.get_fastest(name).seconds)}"
                    for name in other_libraries
                ),
            ]


def _format_results(report: Report) -> str:
    header = ("Case", "Speed-up", "eigenmeans", "Roofline", "Fastest peer", "Quality", "Others")
    headings = {name: heading for heading, names in _BENCHMARKS_BY_HEADING.items() for name in names.split()}
    tables = {}
    for heading in _BENCHMARKS_BY_HEADING:
        rows = [
            row
            for results in report.benchmarks
            if headings.get(results.benchmark.name, "K-means") == heading
            for row in _format_benchmark_rows(results)
        ]
        if rows:
            tables[heading] = format_table(header, rows, padded=False)
    if rows := [(check.title, check.value) for check in check_aggregate_goals(report)]:
        tables["Totals, scaling and resource use"] = format_table(("Measure", "Result"), rows, padded=False)
    return "\n\n".join(f"### {heading}\n\n{table}" for heading, table in tables.items())


def _format_avx2_section(avx2_report: Report) -> str:
    rows = [
        (
            results.benchmark.title,
            format_ratio(geometric_mean(results.speedups.values())),
            ", ".join(f"{name} {format_ratio(speedup)}" for name, speedup in results.speedups.items()),
        )
        for results in avx2_report.benchmarks
        if results.speedups
    ]
    if not rows:
        return ""
    return (
        f"## On AVX2\n\nThe same machine, with the libraries restricted to AVX2; {AVX2_EXCEPTIONS}. "
        f"The libraries report: {avx2_report.format_kernel_levels()}.\n\n"
        f"{format_table(('Job', 'Geometric mean', 'Speed-ups'), rows, padded=False)}\n\n"
    )


def _format_ranking_section(section: str, thread_count: int) -> str:
    """Return the lowest speed-ups over the stored environments. Short calls are counted, not listed."""
    heading, introduction = _RANKING_SECTIONS[section]
    thread_counts = sorted({thread_count, 1})
    summaries, low_speedups = [], []
    for environment in (
        BenchEnvironment(count, simd) for simd in ("native", "avx2") for count in thread_counts
    ):
        if comparisons := ranking.load_comparisons(ResultStore(environment), section):
            summaries.append(f"- {environment.name}: {ranking.format_summary(comparisons)}")
            low_speedups += [
                row._replace(input=f"{row.input}, {environment.name}", peer=_abbreviate_label(row.peer))
                for row in comparisons
                if row.speedup < ranking.LOW_SPEEDUP and not row.is_short_call
            ]
    if not summaries:
        return ""
    paragraphs = [f"### {heading}", introduction, "\n".join(summaries)]
    if low_speedups:
        paragraphs += [
            f"The lowest speed-ups among calls that take {ranking.SHORT_CALL_TEXT} or more:",
            ranking.format_ranking(low_speedups, _MAX_RANKING_ROWS),
        ]
    return "\n\n".join(paragraphs)


def _format_slower_cases(report: Report, avx2_report: Report) -> str:
    def format_standard_cases(report: Report) -> list[str]:
        return [report.format_slower_cases() or "No library is faster in any case.", report.format_failures()]

    paragraphs = format_standard_cases(report)
    if avx2_report.benchmarks:
        paragraphs += ["### Restricted to AVX2", *format_standard_cases(avx2_report)]
    paragraphs += [
        _format_ranking_section(name, report.environment.thread_count) for name in _RANKING_SECTIONS
    ]
    return "\n\n".join(filter(None, paragraphs))


def _format_datasets(report: Report) -> str:
    used_names = {results.case.dataset for benchmark in report.benchmarks for results in benchmark.cases}
    rows = [
        (name, "{:,} x {:,}, {}".format(*catalog.get_dataset_info(name)), source.description)
        for name, source in catalog.SOURCES.items()
        if name in used_names
    ]
    return format_table(("Name", "Shape, dtype", "Source"), rows, padded=False)


def write_page(report: Report, avx2_report: Report, path: Path, family: str) -> None:
    """Write the page to `path`, and speedups.svg beside it. `family` is "planted" or "sipu"."""
    template = Path(__file__).with_name("page_template.md").read_text(encoding="utf-8")
    page = template.format(
        summary=_format_summary(report),
        system_info=report.format_system_info(),
        results=_format_results(report),
        avx2_section=_format_avx2_section(avx2_report),
        datasets=_format_datasets(report),
        labeled_datasets=_LABELED_DATASET_DESCRIPTIONS[family],
        slower_cases=_format_slower_cases(report, avx2_report),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")
    write_chart(report, path.with_name("speedups.svg"))
