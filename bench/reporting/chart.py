"""The chart of the speed-ups."""

from pathlib import Path
from statistics import geometric_mean

from .report import Report
from .tables import format_ratio


def write_chart(report: Report, path: Path) -> None:
    """Write a chart with one row per benchmark: a dot for each case, and a bar for their geometric mean."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    speedups_by_title = {
        results.benchmark.title: list(results.speedups.values())
        for results in report.benchmarks
        if results.speedups
    }
    row_count = len(speedups_by_title)
    figure = Figure(figsize=(8.5, 1.3 + 0.27 * row_count), layout="constrained")
    ax = figure.subplots()
    for row, speedups in enumerate(speedups_by_title.values()):
        mean = geometric_mean(speedups)
        ax.barh(row, mean - 1, 0.64, left=1, color="#9cc3e6" if mean >= 1 else "#f2b49b")
        ax.scatter(speedups, [row] * len(speedups), s=11, color="#17456e", linewidths=0, zorder=3)
        ax.text(1.08, row, format_ratio(mean), transform=ax.get_yaxis_transform(), ha="right", va="center")
    ax.axvline(1, color="#444444", linewidth=1)
    ax.set_xscale("log")
    ax.set_xlim(left=min(0.9, ax.get_xlim()[0]))
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    ax.xaxis.set_major_formatter("{x:g}x")
    ax.minorticks_off()
    ax.set_yticks(range(row_count), list(speedups_by_title))
    ax.set(
        ylim=(row_count - 0.4, -0.6), xlabel="Dots: data sets. Bars: their geometric mean.", axisbelow=True
    )
    ax.set_title("Speed-up over the fastest peer", loc="left", fontweight="bold")
    ax.grid(axis="x", color="#e4e4e4")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    with rc_context({"svg.hashsalt": "eigenmeans"}):  # fixed element IDs make the file reproducible
        figure.savefig(path, metadata={"Date": None})
