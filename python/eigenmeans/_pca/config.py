"""The validated parameters of a PCA fit."""

import numbers
from typing import Any, NamedTuple

from .._parameters import create_parameter_error, validate_integer, validate_option
from .input_precision import Epsilon
from .moments import Moments

SCALES = (None, "std", "range")


class PcaConfig(NamedTuple):
    """The validated parameters of a fit."""

    n_components: int | float | str | None
    scale: str | None
    thread_count: int
    input_epsilon: Epsilon | None = None  # if the dtype of the converted matrix does not show it

    def apply_input_epsilon(self, moments: Moments) -> Moments:
        """Return `moments` with the epsilon of the input before its conversion."""
        return moments if self.input_epsilon is None else moments._replace(input_epsilon=self.input_epsilon)


def validate_n_components(value: Any) -> int | float | str | None:
    if value is None or isinstance(value, str):
        return validate_option("n_components", value, (None, "mle"))
    if type(value) is int or isinstance(value, numbers.Integral):
        return validate_integer("n_components", value, 0)
    if (type(value) is float or isinstance(value, numbers.Real)) and 0 < float(value) < 1:
        return float(value)
    raise create_parameter_error(
        "n_components", value, "a count, a fraction of the variance between 0 and 1, 'mle' or None"
    )
