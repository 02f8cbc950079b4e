"""Resuming a stream from fitted attributes that the user has copied in or edited."""

from collections.abc import Mapping
from typing import Any
lazy import zlib

import numpy as np

from .error_bounds import FLOAT64_ERROR
from .moments import Moments
from .stream import triangularize_factor

# The attributes that describe the rows seen so far. All others are derived from these.
SUMMARY_ATTRIBUTES = (
    "n_samples_seen_",
    "mean_",
    "var_",
    "components_",
    "singular_values_",
    "explained_variance_",
    "scale_",
)
_RESTART_ADVICE = "To discard the model and start again, call fit."


def compute_checksums(attributes: Mapping[str, Any]) -> dict[str, int]:
    """Return a checksum for each of `SUMMARY_ATTRIBUTES` in `attributes`, to detect in-place edits too."""
    checksums = {}
    for name in SUMMARY_ATTRIBUTES:
        if name in attributes:
            values = np.ascontiguousarray(attributes[name], np.float64)
            if values.ndim == 2 and values.size:
                # Flipping the sign of an axis does not change the covariance. Adding 0 turns -0.0 into 0.0.
                first_nonzero = values[np.arange(len(values)), (values != 0).argmax(axis=1)]
                values = values * np.sign(first_nonzero)[:, None] + 0.0
            checksums[name] = zlib.crc32(values)
    return checksums


def validate_attribute(attributes: Mapping[str, Any], name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return a float64 copy of the attribute `name`, which must be finite and have the given `shape`."""
    values = np.array(attributes[name], np.float64)
    if values.shape != shape:
        problem = f"has shape {values.shape}, expected {shape}"
    elif not np.isfinite(values).all():
        problem = "contains NaN or infinity"
    elif name not in ("mean_", "components_") and (values < 0).any():
        problem = f"contains the negative value {values.min()}"
    else:
        return values
    raise ValueError(f"partial_fit cannot continue from {name}, which {problem}. {_RESTART_ADVICE}")


def summarize_attributes(attributes: Mapping[str, Any], thread_count: int) -> Moments:
    """Return the summary that the fitted `attributes` describe, as scikit-learn's `partial_fit` reads them.

    The factor is diag(singular_values_) components_ diag(scale_). If that omits components, the column sums
    of squares, which come from `var_`, still include them.
    """
    required = ["components_", "mean_", "n_samples_seen_"]
    required.append("explained_variance_" if "explained_variance_" in attributes else "singular_values_")
    _require_attributes(attributes, required)
    axes_shape = np.shape(attributes["components_"])
    if len(axes_shape) != 2:
        raise ValueError(f"components_ must be a 2D array, but has the shape {axes_shape}.")
    component_count, n_columns = axes_shape
    row_count = validate_attribute(attributes, "n_samples_seen_", ()).item()
    if not row_count.is_integer():
        raise ValueError(f"n_samples_seen_ must be an integer, got {row_count}. {_RESTART_ADVICE}")

    singular_values = _read_singular_values(attributes, component_count, row_count)
    factor = singular_values[:, None] * validate_attribute(attributes, "components_", axes_shape)
    if "scale_" in attributes:
        factor *= validate_attribute(attributes, "scale_", (n_columns,))

    is_truncated = component_count < min(row_count - 1, n_columns)
    if is_truncated or "var_" in attributes:
        _require_attributes(attributes, ["var_"])
        column_squares = row_count * validate_attribute(attributes, "var_", (n_columns,))
    else:
        column_squares = np.einsum("kj,kj->j", factor, factor)
    return Moments(
        weight=row_count,
        shift=validate_attribute(attributes, "mean_", (n_columns,)),
        offset=np.zeros(n_columns),
        squared_deviations=column_squares,
        column_min=None,
        column_max=None,
        scatter=None,
        factor=triangularize_factor(factor * (column_squares > 0), thread_count),
        error=FLOAT64_ERROR,
        is_float32=np.asarray(attributes["components_"]).dtype == np.float32,
        row_count=int(row_count),
        paired_weight=row_count - 1,
        has_integer_weights=True,
        component_limit=component_count if is_truncated else None,
    )


def _read_singular_values(
    attributes: Mapping[str, Any], component_count: int, row_count: float
) -> np.ndarray:
    """Return `singular_values_`, or derive them from `explained_variance_`. The two must agree."""
    if "explained_variance_" not in attributes:
        return validate_attribute(attributes, "singular_values_", (component_count,))
    derived = np.sqrt(
        validate_attribute(attributes, "explained_variance_", (component_count,)) * (row_count - 1)
    )
    if "singular_values_" not in attributes:
        return derived
    singular_values = validate_attribute(attributes, "singular_values_", (component_count,))
    if not np.allclose(singular_values, derived, rtol=1e-4, atol=1e-6 * derived.max(initial=0)):
        raise ValueError(
            "partial_fit cannot continue from the assigned attributes: explained_variance_ is not "
            f"singular_values_**2 / (n_samples_seen_ - 1) for n_samples_seen_={row_count:.0f}. "
            + _RESTART_ADVICE
        )
    return singular_values


def _require_attributes(attributes: Mapping[str, Any], names: list[str]) -> None:
    if missing := [name for name in names if name not in attributes]:
        raise ValueError(
            f"partial_fit cannot continue from the assigned attributes without {', '.join(missing)}. Copy "
            "components_, singular_values_, mean_, var_ and n_samples_seen_ from the original model. "
            + _RESTART_ADVICE
        )
