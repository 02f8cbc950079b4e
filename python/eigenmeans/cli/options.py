"""The options that all commands share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from .input.records import ReadOptions
from .output import TABLE_SUFFIXES

_IMAGE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


@dataclass(frozen=True)
class Options:
    """The values of the shared options. Those with a default exist only for commands that fit a model."""

    file: Path
    output: Path | None
    drop_features: bool
    verbatim: bool
    plot: Path | None
    as_json: bool
    drop_missing: bool
    separator: str | None
    decimal: str | None
    header: bool | None
    skip_lines: frozenset[int]
    quotes: bool | None
    threads: int | None
    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    scale: str | None = None
    save: Path | None = None
    seed: int = 0

    @property
    def read_options(self) -> ReadOptions:
        """The options that control how a text file is parsed."""
        decimal = {"point": ".", "comma": ",", None: None}[self.decimal]
        return ReadOptions(self.separator, decimal, self.header, self.skip_lines, self.quotes)


def _create_suffix_validator(suffixes: Sequence[str]) -> Callable:
    def validate_suffix(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
        if path and path.suffix.lower() not in suffixes:
            raise click.BadParameter(
                f"expected one of the extensions {', '.join(suffixes)}, got {path.name!r}."
            )
        return path

    return validate_suffix


def _parse_separator(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(separator) != 1 or separator in '"\r\n':
        raise click.BadParameter(
            f"expected one character other than a quote, 'tab' or 'space', got {text!r}."
        )
    return separator


def _parse_line_ranges(_context: click.Context, _option: click.Parameter, text: str | None) -> frozenset[int]:
    lines: set[int] = set()
    for part in text.split(",") if text else ():
        bounds = part.strip().split("-")
        if (
            len(bounds) > 2
            or not all(bound.isdecimal() for bound in bounds)
            or not 0 < int(bounds[0]) <= int(bounds[-1])
        ):
            raise click.BadParameter(f"expected 1-based line numbers such as 1-3,40, got {text!r}.")
        lines.update(range(int(bounds[0]), int(bounds[-1]) + 1))
    return frozenset(lines)


def _compose_decorators(*decorators: Callable) -> Callable:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


fitting_options = _compose_decorators(
    click.option(
        "--columns",
        metavar="A,B",
        multiple=True,
        help="The features. Default: all numeric columns except IDs, indexes, class labels and dates.",
    ),
    click.option("--exclude", metavar="A,B", multiple=True, help="Columns that are not features."),
    click.option(
        "--scale",
        type=click.Choice(["none", "std", "range"]),
        help="Divide each column by its standard deviation or its range. Default: std, but none for .npy.",
    ),
    click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="Default: 0."),
    click.option("--save", type=_OUTPUT_FILE, metavar="MODEL", help="Save the model for 'eigenmeans apply'."),
)

shared_options = _compose_decorators(
    click.argument("file", type=EXISTING_FILE),
    click.option(
        "-o",
        "--output",
        type=_OUTPUT_FILE,
        metavar="OUT",
        callback=_create_suffix_validator(TABLE_SUFFIXES),
        help="Write the rows with result columns appended (.csv, .tsv, .parquet), or the results (.npy).",
    ),
    click.option("--drop-features", is_flag=True, help="Leave the feature columns out of OUT."),
    click.option("--verbatim", is_flag=True, help="Do not put an apostrophe before formulas in OUT."),
    click.option(
        "--plot",
        type=_OUTPUT_FILE,
        metavar="IMAGE",
        callback=_create_suffix_validator(_IMAGE_SUFFIXES),
        help="Plot the result (.png, .svg, .pdf, .jpg).",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object."),
    click.option("--drop-missing", is_flag=True, help="Leave out rows that have a missing value."),
    click.option("--separator", callback=_parse_separator, metavar="CHAR", help="The field separator."),
    click.option(
        "--decimal",
        type=click.Choice(["point", "comma"]),
        help="The decimal mark. The other mark is then the thousands separator.",
    ),
    click.option("--header/--no-header", default=None, help="Whether the first row names the columns."),
    click.option(
        "--quotes/--no-quotes", default=None, help="Whether double quotes enclose cells, or are text."
    ),
    click.option(
        "--skip-lines", metavar="1-3,40", callback=_parse_line_ranges, help="Line numbers to ignore."
    ),
    click.option("--threads", type=click.IntRange(1), metavar="N", help="Default: all usable cores."),
)

sweep_options = _compose_decorators(
    click.option("--min-k", type=click.IntRange(1), default=1, metavar="N", help="Smallest K to try: 1."),
    click.option("--max-k", type=click.IntRange(1), default=15, metavar="N", help="Largest K to try: 15."),
    click.option(
        "--criterion",
        type=click.Choice(["auto", "elbow", "calinski_harabasz", "bic", "gap", "silhouette"]),
        default="auto",
        help="How K is chosen. Default: auto.",
    ),
)
