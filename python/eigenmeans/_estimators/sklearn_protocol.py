"""scikit-learn's estimator protocol: parameters, cloning, tags and metadata routing.

scikit-learn is imported lazily, by the methods that only it calls.
"""

import functools
from typing import Any, ClassVar, Self
lazy import inspect
lazy from annotationlib import Format

lazy from sklearn import get_config
lazy from sklearn.base import clone
lazy from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags
lazy from sklearn.utils.metadata_routing import UNCHANGED, MetadataRequest

_WEIGHTED_METHODS = ("fit", "partial_fit", "score")


@functools.cache
def get_parameter_defaults(function: Any) -> dict[str, Any]:
    """Return the named parameters of a method, except ``self``, with their defaults."""
    # A subclass's annotations may use names that are imported only for type checking.
    _, *parameters = inspect.signature(function, annotation_format=Format.FORWARDREF).parameters.values()
    return {p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


class ScikitLearnProtocol:
    """The methods that pipelines and parameter searches call. A constructor must only store its arguments."""

    _estimator_type: ClassVar[str | None] = None
    # The request for routed `sample_weight` until the user sets one. False does not receive it. None follows
    # scikit-learn's estimators: they receive it unless `enable_metadata_auto_requests` is off.
    _default_weight_request: ClassVar[bool | None] = None
    # Neither dict has a class-level default, because scikit-learn's mixins modify the first in place.
    _sklearn_output_config: dict[str, str]
    _weight_requests: dict[str, bool | str | None]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's parameters.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include, as ``name__inner``, the parameters of a parameter that is an estimator.

        Returns
        -------
        dict
            The values by name.
        """
        params = {name: getattr(self, name) for name in sorted(get_parameter_defaults(type(self).__init__))}
        for name, value in list(params.items()):
            if deep and hasattr(value, "get_params") and not isinstance(value, type):
                params.update({f"{name}__{inner}": item for inner, item in value.get_params().items()})
        return params

    def set_params(self, **params: Any) -> Self:
        """Change parameters. Their values are checked by the next fit.

        Parameters
        ----------
        **params
            New values, named as by `get_params`.

        Returns
        -------
        self
        """
        valid_names = get_parameter_defaults(type(self).__init__)
        for key in params:
            if key.partition("__")[0] not in valid_names:
                raise ValueError(
                    f"Invalid parameter {key!r} for estimator {self!r}. Choose from {sorted(valid_names)}."
                )
        for key in sorted(params):
            name, _, inner = key.partition("__")
            if inner:
                getattr(self, name).set_params(**{inner: params[key]})
            else:
                setattr(self, name, params[key])
        return self

    def __repr__(self) -> str:
        defaults = get_parameter_defaults(type(self).__init__)
        non_default_parameters = (
            f"{name}={_truncate_repr(value)}"
            for name, value in self.get_params(deep=False).items()
            if repr(value) != repr(defaults[name])
        )
        return f"{type(self).__name__}({', '.join(non_default_parameters)})"

    def __sklearn_clone__(self) -> Self:
        cloned = type(self)(**clone(self.get_params(deep=False), safe=False))
        for setting in vars(self).keys() & {"_sklearn_output_config", "_weight_requests"}:
            setattr(cloned, setting, dict(getattr(self, setting)))
        return cloned

    def __sklearn_tags__(self) -> Any:
        return Tags(
            estimator_type=self._estimator_type,
            target_tags=TargetTags(required=False),
            transformer_tags=TransformerTags(preserves_dtype=["float64", "float32"]),
            input_tags=InputTags(sparse=True),
        )

    def get_metadata_routing(self) -> Any:
        """Return which methods request ``sample_weight`` from scikit-learn's metadata routing.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest
        """
        routing = MetadataRequest(owner=type(self).__name__)
        default_request = self._default_weight_request
        if default_request is None and get_config()["enable_metadata_auto_requests"]:
            default_request = True
        for method in filter(self._accepts_sample_weight, _WEIGHTED_METHODS):
            alias = getattr(self, "_weight_requests", {}).get(method, default_request)
            getattr(routing, method).add_request(param="sample_weight", alias=alias)
        return routing

    def set_fit_request(self, **requests: bool | str | None) -> Self:
        """Set whether scikit-learn's metadata routing passes weights to `fit`.

        Parameters
        ----------
        **requests : bool, str or None
            ``sample_weight=True`` to receive them, False not to, a string to receive the metadata of that
            name, or None to make passing them an error.

        Returns
        -------
        self
        """
        return self._set_request("fit", requests)

    def set_partial_fit_request(self, **requests: bool | str | None) -> Self:
        """Set whether weights are routed to ``partial_fit``; see `set_fit_request`."""
        return self._set_request("partial_fit", requests)

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Set whether weights are routed to ``score``; see `set_fit_request`."""
        return self._set_request("score", requests)

    def _accepts_sample_weight(self, method: str) -> bool:
        function = getattr(type(self), method, None)
        return function is not None and "sample_weight" in get_parameter_defaults(function)

    def _set_request(self, method: str, requests: dict[str, bool | str | None]) -> Self:
        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                "Metadata routing is off. Call sklearn.set_config(enable_metadata_routing=True)."
            )
        for name, alias in requests.items():
            if name != "sample_weight" or not self._accepts_sample_weight(method):
                raise TypeError(f"{name!r} cannot be routed to {type(self).__name__}.{method}.")
            if alias is not UNCHANGED:
                # scikit-learn validates the alias before it is stored.
                getattr(self.get_metadata_routing(), method).add_request(param=name, alias=alias)
                self._weight_requests = {**getattr(self, "_weight_requests", {}), method: alias}
        return self


def _truncate_repr(value: object) -> str:
    text = " ".join(repr(value).split())
    return text if len(text) <= 80 else f"{text[:50]} ... {text[-25:]}"
