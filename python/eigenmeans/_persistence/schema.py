"""The keys under which model files and pickles store an estimator's private state.

Each table maps a stored key, which never changes, to the name that the code uses. To rename a private
attribute or field, change the right-hand side only. Public attributes are stored under their own names.
"""

from collections.abc import Mapping
from typing import Any

FORMAT_VERSION = 2

# Private attributes, by the name of the class that sets them.
ATTRIBUTE_NAMES = {
    "Estimator": {
        "_fitted_names": "_fitted_names",  # Its items are attribute names, and are translated too.
        "_sklearn_output_config": "_sklearn_output_config",
        "_weight_requests": "_weight_requests",
    },
    "MiniBatchKMeans": {
        "_seen": "_cluster_weights",
        "_unchecked_rows": "_rows_since_check",
        "_seed": "_seed",
    },
    "IncrementalPCA": {
        "_moments": "_moments",
        "_recent": "_pending_moments",
        "_request": "_config",
        "_checksums": "_checksums",
    },
}

_MOMENTS_FIELD_NAMES = {
    "weight": "weight",
    "shift": "shift",
    "offset": "offset",
    "squares": "squared_deviations",
    "low": "column_min",
    "high": "column_max",
    "scatter": "scatter",
    "factor": "factor",
    "error": "error",
    "single": "is_float32",
    "rows": "row_count",
    "paired_weight": "paired_weight",
    "whole": "has_integer_weights",
    "batches": "batch_count",
    "input_epsilon": "input_epsilon",
    "factor_error": "factor_error",
    "scatter_lower_bound": "scatter_lower_bound",
    "component_limit": "component_limit",
}

# The fields of the attributes that hold a dict or a list of dicts, by the attribute's stored key.
FIELD_NAMES = {
    "_moments": _MOMENTS_FIELD_NAMES,
    "_recent": _MOMENTS_FIELD_NAMES,
    "_request": {"components": "n_components", "scale": "scale"},
}


def get_library_classes(estimator_class: type) -> list[type]:
    """Return this package's classes among `estimator_class` and its bases, the most derived first."""
    return [base for base in estimator_class.__mro__ if base.__module__.startswith("eigenmeans.")]


def encode_state(estimator_class: type, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `attributes` of an instance of `estimator_class` under their stored keys."""
    names = _get_attribute_names(estimator_class)
    state = _rename_keys(attributes, _invert(names))
    for key in state.keys() & names.keys() & FIELD_NAMES.keys():
        state[key] = _rename_fields(state[key], _invert(FIELD_NAMES[key]))
    return _rename_fitted_names(state, _invert(names))


def decode_state(estimator_class: type, state: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes for a stored `state`: the inverse of `encode_state`."""
    names = _get_attribute_names(estimator_class)
    state = _rename_fitted_names(dict(state), names)
    for key in state.keys() & names.keys() & FIELD_NAMES.keys():
        state[key] = _rename_fields(state[key], FIELD_NAMES[key])
    return _rename_keys(state, names)


def _get_attribute_names(estimator_class: type) -> dict[str, str]:
    tables = (ATTRIBUTE_NAMES.get(base.__name__, {}) for base in get_library_classes(estimator_class))
    return {key: name for table in tables for key, name in table.items()}


def _invert(names: Mapping[str, str]) -> dict[str, str]:
    return {name: key for key, name in names.items()}


def _rename_keys(values: Mapping[str, Any], new_names: Mapping[str, str]) -> dict[str, Any]:
    return {new_names.get(name, name): value for name, value in values.items()}


def _rename_fields(value: Any, new_names: Mapping[str, str]) -> Any:
    if isinstance(value, list):
        return [_rename_keys(item, new_names) for item in value]
    return _rename_keys(value, new_names)


def _rename_fitted_names(state: dict[str, Any], new_names: Mapping[str, str]) -> dict[str, Any]:
    if "_fitted_names" in state:
        state["_fitted_names"] = tuple(new_names.get(name, name) for name in state["_fitted_names"])
    return state
