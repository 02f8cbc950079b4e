"""The base class of all estimators: fitted state, input checks and output containers."""

import copy
from collections.abc import Callable
from functools import partial
from types import MemberDescriptorType
from typing import Any, ClassVar, Self

import numpy as np
lazy import pandas
lazy import polars

from .._data.dataframes import get_column_names
from .._data.matrix import Matrix, as_matrix
from .._data.validation import is_dask
from .._exceptions import create_not_fitted_error, warn
from .._parameters import validate_option
from .._persistence.schema import decode_state, encode_state, get_library_classes
from .._runtime.imports import get_imported_attribute
from .sklearn_protocol import ScikitLearnProtocol, get_parameter_defaults
lazy from .._dask.map_rows import apply_lazily

_OUTPUT_CONTAINERS = ("default", "pandas", "polars")
_MAX_NAMES_IN_ERROR = 5
_CLIENT_ONLY_ATTRIBUTES = ("labels_", "feature_names_in_")
_FIT_ONLY_PARAMETERS = ("init", "callback", "random_state")


class Estimator(ScikitLearnProtocol):
    """A transformer whose `_model_attribute` names a public matrix of shape (n_outputs, n_features)."""

    _model_attribute: ClassVar[str]
    # Attributes that a new fit removes, even if they were not set through `_set_fitted`.
    _extra_fitted_names: ClassVar[tuple[str, ...]] = ("feature_names_in_", "metadata_")
    n_features_in_: int
    feature_names_in_: np.ndarray

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose what `transform` and `fit_transform` return.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"} or None, default=None
            A NumPy array, or a data frame of that library. None keeps the current setting, which defaults to
            scikit-learn's ``transform_output`` setting.

        Returns
        -------
        self
        """
        if transform is not None:
            self._sklearn_output_config = {
                "transform": validate_option("transform", transform, _OUTPUT_CONTAINERS)
            }
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns that `transform` returns, such as ``pca0`` and ``pca1``.

        Parameters
        ----------
        input_features : array-like of str, optional
            Only checked against the columns seen in `fit`.

        Returns
        -------
        ndarray of str objects
        """
        n_outputs, n_inputs = self._get_model_shape()
        if input_features is not None:
            fitted_names = getattr(self, "feature_names_in_", None)
            if fitted_names is not None and list(input_features) != list(fitted_names):
                raise ValueError(
                    f"input_features is not equal to feature_names_in_, which is {fitted_names}."
                )
            if len(input_features) != n_inputs:
                raise ValueError(
                    f"input_features should have length equal to the number of features ({n_inputs}), "
                    f"not {len(input_features)}."
                )
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{index}" for index in range(n_outputs)], dtype=object)

    def __getstate__(self) -> dict[str, Any]:
        """Return the state for `save`, pickle and copy, under the stored keys of the schema."""
        attributes = _merge_slots(super().__getstate__())
        # Lazy labels reference all training rows, or a Dask cluster that may no longer exist.
        if is_dask(attributes.get("labels_")):
            del attributes["labels_"]
        return encode_state(type(self), attributes)

    def __setstate__(self, state: Any) -> None:
        """Restore a stored `state`. Constructor parameters that it lacks get their defaults."""
        estimator_class = type(self)
        attributes = decode_state(estimator_class, _merge_slots(state))
        # A user subclass's constructor is skipped: it need not store its parameters under their own names.
        library_class: Any = get_library_classes(estimator_class)[0]
        for name, default in get_parameter_defaults(library_class.__init__).items():
            if not hasattr(estimator_class, name):
                attributes.setdefault(name, default)
        if restore_mixin_state := getattr(super(), "__setstate__", None):
            restore_mixin_state(attributes)
            return
        for name, value in attributes.items():
            if isinstance(getattr(estimator_class, name, None), MemberDescriptorType):
                setattr(self, name, value)
            else:
                vars(self)[name] = value

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, self._model_attribute)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise create_not_fitted_error(self)

    def _get_model_shape(self) -> tuple[int, ...]:
        self._require_fitted()
        shape = np.shape(getattr(self, self._model_attribute))
        if len(shape) != 2:
            raise ValueError(f"{self._model_attribute} must be a 2D array, but has the shape {shape}.")
        return shape

    def _set_fitted(self, names: np.ndarray | None, n_features: int, **attributes: Any) -> None:
        """Replace the fitted attributes by `attributes` atomically, so that Ctrl-C leaves no partial state.

        `names` are the feature names, if any. Attributes that a subclass or the user added are kept.
        """
        state = vars(self).copy()
        for name in state.get("_fitted_names", ()) + self._extra_fitted_names:
            state.pop(name, None)
        state.update(attributes, n_features_in_=n_features, _fitted_names=tuple(attributes))
        if names is not None:
            state["feature_names_in_"] = names
        self.__dict__ = state

    def _validate_input(self, X: Any) -> Matrix:
        """Return `X` as a matrix for the core, after checking its columns against the fitted model."""
        model = getattr(self, self._model_attribute, None)
        # Fast path for a 2D ndarray, because this overhead dominates one-row calls.
        expected_columns = (
            model.shape[1] if type(model) is np.ndarray and model.ndim == 2 else self._get_model_shape()[1]
        )
        if type(X) is not np.ndarray or "feature_names_in_" in self.__dict__:
            self._check_feature_names(get_column_names(X))
        matrix = as_matrix(X)
        if matrix.shape[1] != expected_columns:
            self._check_feature_count(matrix.shape[1], expected_columns)
        return matrix

    def _check_feature_count(self, n_columns: int, expected_columns: int) -> None:
        if n_columns != expected_columns:
            raise ValueError(
                f"X has {n_columns} features, but {type(self).__name__} is expecting {expected_columns} "
                "features as input. Pass the columns that it was fitted on."
            )

    def _map_dask_blocks(self, method: Callable[..., Any], X: Any, out: np.ndarray | None = None) -> Any:
        """Apply the row-wise, unbound `method` to each block of `X`, and return a lazy Dask array.

        `method` is not looked up by name, because a subclass's override would then run twice: on each block
        and on the result.
        """
        if out is not None:
            raise ValueError("out is not supported for Dask input. Call store(out) on the returned array.")
        self._require_fitted()
        if method.__name__ != "inverse_transform":
            self._check_feature_names(get_column_names(X))
        return apply_lazily(partial(method, self._copy_for_workers()), X, self._get_typical_row())

    def _get_typical_row(self) -> np.ndarray | None:
        """Return an input row for which the model cannot overflow, or None if a row of ones will do."""
        return None

    def _copy_for_workers(self) -> Self:
        """Return a single-threaded copy for Dask tasks, which accepts and returns plain arrays."""
        worker_model = object.__new__(type(self))
        state = {key: value for key, value in vars(self).items() if key not in _CLIENT_ONLY_ATTRIBUTES}
        # These are set to None and not removed, because repr reads every parameter.
        state.update(dict.fromkeys(state.keys() & _FIT_ONLY_PARAMETERS))
        vars(worker_model).update(copy.deepcopy(state), n_threads=1)
        return worker_model.set_output(transform="default")

    def _check_feature_names(self, names: np.ndarray | None) -> None:
        fitted_names = getattr(self, "feature_names_in_", None)
        class_name = type(self).__name__
        if fitted_names is None:
            if names is not None:
                warn(f"X has feature names, but {class_name} was fitted without feature names")
        elif names is None:
            warn(f"X does not have valid feature names, but {class_name} was fitted with feature names")
        elif list(names) != list(fitted_names):
            differences = _format_name_list(
                "Feature names unseen at fit time", set(names) - set(fitted_names)
            )
            differences += _format_name_list(
                "Feature names seen at fit time, yet now missing", set(fitted_names) - set(names)
            )
            raise ValueError(
                "The feature names should match those that were passed during fit.\n"
                + (differences or "Feature names must be in the same order as they were in fit.\n")
                + "Select the columns in the model's feature_names_in_."
            )

    def _wrap_output(self, Z: Any, X: Any) -> Any:
        """Return `Z`, the transform of the user's `X`, in the container chosen by `set_output`."""
        if output_config := self.__dict__.get("_sklearn_output_config"):
            container = output_config["transform"]
        else:
            get_config = get_imported_attribute("sklearn", "get_config")
            container = "default" if get_config is None else get_config()["transform_output"]
        if container == "default" or not isinstance(Z, np.ndarray):  # A Dask result stays lazy.
            return Z
        columns = self.get_feature_names_out()
        if validate_option("transform_output", container, _OUTPUT_CONTAINERS) == "polars":
            return polars.DataFrame(Z, schema=list(columns), orient="row")
        index = X.index if isinstance(X, pandas.DataFrame) else None
        return pandas.DataFrame(Z, index=index, columns=columns, copy=False)


def _merge_slots(state: Any) -> dict[str, Any]:
    """Return a pickle state as a new dict. For a subclass with ``__slots__``, it is a pair of dicts."""
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    return (attributes or {}) | slots


def _format_name_list(title: str, names: set[str]) -> str:
    if not names:
        return ""
    listed_names = sorted(names)[:_MAX_NAMES_IN_ERROR] + ["..."] * (len(names) > _MAX_NAMES_IN_ERROR)
    return f"{title}:\n" + "".join(f"- {name}\n" for name in listed_names)
