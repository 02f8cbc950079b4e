"""Conversion of models in older file formats to the current one."""

import re
from typing import Any

import numpy as np

_COMMAND_LINE_SCALINGS = ("std", "range", "none")
_GENERATED_COLUMN_NAME = re.compile(r"column\d+")  # for .npy and headerless input


def migrate_version_1(class_name: str, state: dict[str, Any]) -> dict[str, Any]:
    """Return the version 2 form of a stored `state`, which holds the parameters and the attributes.

    Only models that the command line saved differ. In version 1, their column names are in the metadata
    alone. In version 2, they are also in ``feature_names_in_``, so that a data frame's columns are checked.
    """
    if not _is_from_command_line(class_name, state):
        return state
    columns = state["metadata_"]["columns"]
    if not all(map(_GENERATED_COLUMN_NAME.fullmatch, columns)):
        state = state | {"feature_names_in_": np.array(columns, dtype=object)}
    return _migrate_kmeans_scaling(state) if class_name == "KMeans" else state


def _migrate_kmeans_scaling(state: dict[str, Any]) -> dict[str, Any]:
    """Return the `state` of a `KMeans` that scales raw rows by itself.

    In version 1, the command line fitted `KMeans` to ``(X - mean) / scale`` and kept both vectors in the
    metadata. They leave it, so that a program that still scales its rows raises KeyError instead of scaling
    twice.
    """
    metadata = dict(state["metadata_"])
    mean, scale = np.array(metadata.pop("mean")), np.array(metadata.pop("scale"))
    state = state | {"metadata_": metadata}
    if metadata["scaling"] == "none":
        return state
    # |(x - mean) / scale - c| = |(x - (c scale + mean)) / scale|, so labels and inertia stay valid.
    # The centers become float64, because float32 would round them to the precision of `mean`.
    return state | {
        "scale": metadata["scaling"],
        "scale_": scale,
        "cluster_centers_": state["cluster_centers_"] * scale + mean,
        "_fitted_names": (*state["_fitted_names"], "scale_"),
    }


def _is_from_command_line(class_name: str, state: dict[str, Any]) -> bool:
    """Return whether a version 1 model has the parameters and the metadata that the command line set."""
    match state:
        case {
            "verbose": bool(),  # The command line passed isatty(). The default in Python is the integer 0.
            "random_state": int(),
            "n_features_in_": column_count,
            "metadata_": {"columns": columns, "scaling": str(scaling), **other_metadata},
        } if (
            "feature_names_in_" not in state
            and scaling in _COMMAND_LINE_SCALINGS
            and _is_list_of(columns, str, column_count)
        ):
            if class_name == "PCA":
                return not other_metadata and (state["scale"] or "none") == scaling
            return (
                class_name == "KMeans"
                and isinstance(state["init"], str)
                and state["metric"] == "euclidean"
                and all(
                    _is_list_of(other_metadata.get(key), float, column_count) for key in ("mean", "scale")
                )
            )
    return False


def _is_list_of(value: object, item_type: type, length: int) -> bool:
    return isinstance(value, list) and list(map(type, value)) == [item_type] * length
