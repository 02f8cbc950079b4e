"""The steps that all commands share: read the input, write the outputs and print the report."""

import copy
import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click
import numpy as np
lazy from matplotlib.figure import Figure

import eigenmeans as em

from .._persistence.atomic_write import atomic_write
from .input.features import Features, read_features, read_model_features
from .input.formats import open_table
from .input.table import Table
from .options import Options
from .output import write_rows
from .report import describe_input


@dataclass
class CommandContext:
    """One command's input and report. `json_fields` is printed with --json, and `paragraphs` otherwise."""

    options: Options
    table: Table
    features: Features
    temporary_paths: dict[Path, Path]
    notes: list[str] = field(default_factory=list)
    json_fields: dict[str, Any] = field(default_factory=dict)
    paragraphs: list[str] = field(default_factory=list)

    @property
    def scale(self) -> str:
        """The scaling method. A table's columns differ in units by default, and an array's do not."""
        return self.options.scale or ("none" if self.table.is_array else "std")

    def add_report_section(self, paragraph: str, **json_fields: Any) -> None:
        """Add `paragraph` to the text report and `json_fields` to the JSON report."""
        self.paragraphs.append(paragraph)
        self.json_fields |= json_fields

    def write_output(self, result: np.ndarray) -> None:
        """Write the rows and their results to the file of ``--output``."""
        assert self.options.output
        temporary_path, options = self.temporary_paths[self.options.output], self.options
        write_rows(temporary_path, self.table, self.features, result, options.drop_features, options.verbatim)

    def save_model(self, model: Any) -> None:
        """Save `model` to the path of ``--save``, if any, with the metadata that ``apply`` reads."""
        if self.options.save:
            if self.table.has_header:
                model = copy.copy(model)  # The command still passes arrays to the original, which would warn.
                model.feature_names_in_ = np.array(self.features.names, dtype=object)
            metadata = {"columns": self.features.names, "scaling": self.scale}
            em.save(model, self.temporary_paths[self.options.save], metadata=metadata)

    @contextmanager
    def open_figure(self, width: float = 8) -> Iterator[Figure]:
        """Yield a figure of `width` inches, and then save it to the path of ``--plot``."""
        assert self.options.plot
        figure = Figure(figsize=(width, 5.5), layout="constrained")
        yield figure
        figure.savefig(self.temporary_paths[self.options.plot], dpi=150)


@contextmanager
def open_context(
    options: Options, model_file: Path | None = None, model_columns: Sequence[str] = ()
) -> Iterator[CommandContext]:
    """Read the input and yield the context. On success, commit the output files and print the report.

    `model_columns` names the features of the model in `model_file`.
    """
    outputs = [path for path in (options.output, options.save, options.plot) if path]
    inputs = [options.file, model_file] if model_file else [options.file]
    with ExitStack() as stack:
        caught_warnings = stack.enter_context(warnings.catch_warnings(record=True))
        warnings.simplefilter("always", UserWarning)
        _check_output_paths(outputs, inputs)
        temporary_paths = {output: stack.enter_context(atomic_write(output)) for output in outputs}
        try:
            table = stack.enter_context(open_table(options.file, options.read_options, options.threads))
            if model_columns:
                features = read_model_features(table, model_columns, options.drop_missing)
            else:
                requested = _split_column_lists(options.columns, table)
                excluded = _split_column_lists(options.exclude, table)
                features = read_features(table, requested, excluded, options.drop_missing)
        except ValueError as error:
            raise ValueError(f"{options.file}: {error}") from error
        context = CommandContext(options, table, features, temporary_paths)
        paragraph, json_fields = describe_input(features)
        context.add_report_section(paragraph, **json_fields)
        yield context

    notes = list(
        dict.fromkeys([*table.notes, *context.notes, *(str(warning.message) for warning in caught_warnings)])
    )
    if options.as_json:
        click.echo(json.dumps(context.json_fields | {"notes": notes}, default=_to_json_value))
    else:
        footer = [f"Note: {note}" for note in notes]
        footer += [f"Wrote {click.format_filename(path)}" for path in outputs]
        click.echo("\n\n".join(filter(None, [*context.paragraphs, "\n".join(footer)])))


def _check_output_paths(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Raise ValueError if an output would overwrite an input or another output."""
    for index, output in enumerate(outputs):
        if output.exists() and any(map(output.samefile, inputs)):
            raise ValueError(f"{output} is an input of this run. Write to another file.")
        if output.resolve() in map(Path.resolve, outputs[:index]):
            raise ValueError(f"{output} is the path of two outputs. Use a separate file for each.")


def _split_column_lists(arguments: Sequence[str], table: Table) -> list[str]:
    """Split each of `arguments` at commas, unless it is exactly a column name."""
    return [
        name.strip() for text in arguments for name in ([text] if text in table.names else text.split(","))
    ]


def _to_json_value(array: np.ndarray) -> Any:
    """Convert a NumPy array or scalar for JSON, with null for NaN and infinity."""
    return np.where(np.isfinite(array), np.asarray(array, dtype=object), np.array(None)).tolist()
