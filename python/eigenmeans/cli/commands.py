"""The four commands. They use only the package's public interface."""

import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from click.core import ParameterSource

import eigenmeans as em

from .context import CommandContext, open_context
from .input.column_names import deduplicate_names, generate_column_names
from .options import EXISTING_FILE, Options, fitting_options, shared_options, sweep_options
from .report import SCALING_DESCRIPTIONS, describe_clusters, describe_components


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(em.__version__, prog_name="eigenmeans")
def eigenmeans() -> None:
    """K-means and PCA for a CSV, TSV, Parquet or .npy file."""


@eigenmeans.command()
@click.option("-k", required=True, metavar="N|auto", help="The number of clusters, or auto to choose it.")
@sweep_options
@fitting_options
@shared_options
def cluster(k: str, min_k: int, max_k: int, criterion: str, **shared_values: Any) -> None:
    """Group the rows of FILE into clusters."""
    if k != "auto" and not (k.isdecimal() and int(k) > 0):
        raise click.BadParameter(f"expected a positive integer or 'auto', got {k!r}.", param_hint="-k")
    sources = map(click.get_current_context().get_parameter_source, ("min_k", "max_k", "criterion"))
    if k != "auto" and ParameterSource.COMMANDLINE in sources:
        raise click.UsageError("--min-k, --max-k and --criterion need -k auto.")
    with open_context(Options(**shared_values)) as context:
        _report_scaling(context, context.scale)
        X = context.features.X
        if k == "auto":
            choice = _choose_k(context, min_k, max_k, criterion)
            context.paragraphs.append(
                f"Tried K = {choice.ks[0]} to {choice.ks[-1]}; criterion: {choice.criterion}."
            )
            model = _select_model(context, choice)
        elif int(k) > len(X):
            raise ValueError(f"-k {k} asks for more clusters than the {len(X):,} rows. Lower it.")
        else:
            model = em.KMeans(int(k), **_get_fit_parameters(context)).fit(X)
        _output_clusters(context, model, model.labels_, model.distortion_)
        _plot_clusters(context, model, model.labels_)


@eigenmeans.command("choose-k")
@sweep_options
@fitting_options
@shared_options
def choose_k(min_k: int, max_k: int, criterion: str, **shared_values: Any) -> None:
    """Compare numbers of clusters for FILE, and select one."""
    with open_context(Options(**shared_values)) as context:
        _report_scaling(context, context.scale)
        choice = _choose_k(context, min_k, max_k, criterion)
        context.paragraphs.append(str(choice))
        if context.options.as_json:  # The printed table already includes the notes.
            context.notes += choice.notes
        _output_clusters(context, choice.model, choice.model.labels_, choice.model.distortion_)
        if context.options.plot:
            with context.open_figure() as figure:
                em.plot.elbow(choice, ax=figure.add_subplot())


@eigenmeans.command()
@click.option(
    "--variance",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="FRACTION",
    help="Keep the fewest components that explain this fraction of the variance. Default: 0.99; 1 keeps all.",
)
@click.option("--components", type=click.IntRange(1), metavar="N", help="Keep this many components.")
@fitting_options
@shared_options
def pca(variance: float | None, components: int | None, **shared_values: Any) -> None:
    """Compress the columns of FILE to their principal components."""
    if variance and components:
        raise click.UsageError("pass --variance or --components, not both.")
    with open_context(Options(**shared_values)) as context:
        X = context.features.X
        if components and components > min(X.shape):
            raise ValueError(
                f"{len(X):,} rows of {X.shape[1]:,} columns have at most {min(X.shape)} components."
            )
        _report_scaling(context, context.scale)
        n_components = components or (None if variance == 1 else variance or 0.99)
        model = em.PCA(n_components, **_get_fit_parameters(context)).fit(X)
        if not model.explained_variance_ratio_.any():
            raise ValueError("all feature columns are constant, so there is no variance to explain.")
        context.save_model(model)
        _output_components(context, model)


@eigenmeans.command()
@click.argument("model_file", metavar="MODEL", type=EXISTING_FILE)
@shared_options
def apply(model_file: Path, **shared_values: Any) -> None:
    """Use a saved MODEL, with its columns and scaling, on the rows of FILE."""
    model = em.load(model_file)
    if not hasattr(model, "n_features_in_"):
        raise ValueError(f"{model_file} contains a model that was never fitted. Fit it before saving it.")
    if threads := shared_values["threads"]:
        model.set_params(n_threads=threads)
    fit_metadata = _get_fit_metadata(model, model_file)
    # A model saved from Python has names only if it was fitted on a data frame.
    names = fit_metadata.get("columns") or getattr(
        model, "feature_names_in_", generate_column_names(model.n_features_in_)
    )
    with (
        open_context(Options(**shared_values), model_file, deduplicate_names(names)) as context,
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", ".*feature names")  # open_context has already matched the columns.
        if fit_metadata:
            _report_scaling(context, fit_metadata["scaling"], " The values come from the training rows.")
        if hasattr(model, "components_"):
            _output_components(context, model)
            return
        X = context.features.X
        labels = model.predict(X)
        _output_clusters(context, model, labels, abs(model.score(X)) / len(X))
        _plot_clusters(context, model, labels)


def _get_fit_metadata(model: Any, model_file: Path) -> dict[str, Any]:
    """Return the metadata that ``--save`` wrote, or an empty dict for a model saved from Python."""
    metadata = getattr(model, "metadata_", None)
    if not isinstance(metadata, dict) or metadata.get("scaling") not in SCALING_DESCRIPTIONS:
        return {}
    if metadata["scaling"] != "none" and hasattr(model, "cluster_centers_") and not hasattr(model, "scale_"):
        raise ValueError(
            f"the metadata of {model_file} has scaling={metadata['scaling']!r}, but the model does not scale "
            "its input. Fit it again with scale= on the unscaled rows."
        )
    return metadata


def _get_fit_parameters(context: CommandContext) -> dict[str, Any]:
    return {
        "scale": None if context.scale == "none" else context.scale,
        "random_state": context.options.seed,
        "n_threads": context.options.threads,
        "verbose": sys.stderr.isatty(),
    }


def _report_scaling(context: CommandContext, scaling: str, suffix: str = "") -> None:
    context.paragraphs[-1] += "\n" + SCALING_DESCRIPTIONS[scaling] + (suffix if scaling != "none" else "")
    context.json_fields["scaling"] = scaling


def _choose_k(context: CommandContext, min_k: int, max_k: int, criterion: str) -> Any:
    X = context.features.X
    largest_k = min(max_k, max(1, len(X) - 1))  # No criterion is defined for one cluster per row.
    if min_k > largest_k:
        raise ValueError(
            f"--min-k is {min_k}, but --max-k and the {len(X):,} rows allow at most {largest_k}."
        )
    choice = em.choose_k(X, range(min_k, largest_k + 1), criterion=criterion, **_get_fit_parameters(context))
    context.json_fields |= {
        name: np.asarray(getattr(choice, name))
        for name in ("ks", "distortions", "scores", "candidates", "p_value")
    }
    context.json_fields |= {
        "criterion": choice.criterion,
        "elbow": choice.elbow,
        "natural_groups": choice.k > 1 and not choice.is_unclustered,
    }
    return replace(choice, notes=tuple(note.replace('scale="std"', "--scale std") for note in choice.notes))


def _select_model(context: CommandContext, choice: Any) -> Any:
    """Return the chosen model or, without natural groups, that of the best candidate."""
    context.notes += choice.notes
    if not (choice.is_unclustered and choice.candidates):
        return choice.model
    k = choice.candidates[0]
    statement = f"These {k} clusters are segments, not natural groups: no gap between them was found."
    context.paragraphs[-1] += f"\n{statement}"
    if context.options.as_json:
        context.notes.insert(0, statement)
    model = choice.models[choice.ks.index(k)]
    if not hasattr(model, "labels_"):  # choose_k keeps the labels of large data for its own choice only.
        model.labels_ = model.predict(context.features.X)
    return model


def _output_clusters(context: CommandContext, model: Any, labels: np.ndarray, distortion: float) -> None:
    centers = model.cluster_centers_
    sizes = np.bincount(labels, minlength=len(centers))
    paragraph = describe_clusters(context.features.names, sizes, centers, distortion)
    context.add_report_section(paragraph, k=len(centers), sizes=sizes, centers=centers, distortion=distortion)
    context.save_model(model)
    if context.options.output:
        context.write_output(labels)


def _plot_clusters(context: CommandContext, model: Any, labels: np.ndarray) -> None:
    if context.options.plot:
        X = context.features.X
        # Up to two columns are plotted in the file's units. More are projected, which must follow the
        # model's distances.
        if X.shape[1] > 2 and hasattr(model, "scale_"):
            X = X / model.scale_
        with context.open_figure() as figure:
            em.plot.clusters(X, labels, feature_names=context.features.names, ax=figure.add_subplot())


def _output_components(context: CommandContext, model: Any) -> None:
    X, names, variance_ratios = context.features.X, context.features.names, model.explained_variance_ratio_
    context.add_report_section(
        describe_components(names, variance_ratios, model.components_),
        n_components=len(variance_ratios),
        retained_variance=variance_ratios.sum(),
        explained_variance_ratio=variance_ratios,
        components=model.components_,
    )
    if context.options.output:
        context.write_output(np.asarray(model.transform(X)))
    if context.options.plot:
        panel_count = min(len(variance_ratios), 2)
        with context.open_figure(width=7 * panel_count) as figure:
            em.plot.scree(model, ax=figure.add_subplot(1, panel_count, 1))
            if panel_count == 2:
                em.plot.biplot(model, X, feature_names=names, ax=figure.add_subplot(1, 2, 2))
