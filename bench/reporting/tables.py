"""Text formatting of times, ratios and tables."""

from collections.abc import Sequence


def format_milliseconds(seconds: float | None) -> str:
    """Return a time in milliseconds: three significant digits below 100 ms, else an integer."""
    if seconds is None:
        return ""
    if seconds < 1e-7:
        return "<0.0001"
    return f"{1e3 * seconds:,.0f}" if seconds >= 0.1 else f"{1e3 * seconds:.3g}"


def format_ratio(ratio: float | None) -> str:
    """Return a ratio such as ``2.5x``."""
    if ratio is None:
        return ""
    return f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.3g}x"


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]], padded: bool = True) -> str:
    """Return a Markdown table. With `padded`, the columns are aligned for a terminal."""
    lines = [[cell.replace("|", "\\|") for cell in line] for line in (header, *rows)]
    widths = [max(3, *map(len, column)) if padded else 0 for column in zip(*lines, strict=True)]
    lines.insert(1, ["---".ljust(width, "-") for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
