"""Validation of estimator parameters, fast enough to run on every fit."""

import math
import numbers
import sys
from collections.abc import Collection
from typing import Any

import numpy as np

_MASK_64 = 2**64 - 1


class InvalidParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value."""


def create_parameter_error(name: str, value: object, expected: str) -> InvalidParameterError:
    """Return the error for the parameter `name`. `expected` describes its valid values."""
    return InvalidParameterError(f"The {name!r} parameter must be {expected}. Got {value!r} instead.")


def _is_integer(value: object) -> bool:
    return type(value) is int or (isinstance(value, numbers.Integral) and not isinstance(value, bool))


def validate_integer(name: str, value: Any, minimum: int) -> int:
    """Return `value` as an int from `minimum` to ``sys.maxsize``."""
    if not _is_integer(value) or value < minimum:
        raise create_parameter_error(name, value, f"an integer of at least {minimum}")
    if value > sys.maxsize:
        raise create_parameter_error(name, value, f"at most {sys.maxsize}")
    return int(value)


def validate_real(name: str, value: Any, minimum: float) -> float:
    """Return `value` as a finite float of at least `minimum`."""
    if type(value) is float or (isinstance(value, numbers.Real) and not isinstance(value, bool)):
        try:
            number = float(value)
        except OverflowError:
            number = math.inf
        if minimum <= number < math.inf:
            return number
    raise create_parameter_error(name, value, f"a finite number of at least {minimum}")


def validate_boolean(name: str, value: object) -> bool:
    """Return `value`, a Python or NumPy boolean, as a bool."""
    if not isinstance(value, (bool, np.bool_)):
        raise create_parameter_error(name, value, "True or False")
    return bool(value)


def validate_option[Option](name: str, value: object, options: Collection[Option]) -> Option:
    """Return the item of `options` that equals `value` and has its type."""
    python_value = value.item() if isinstance(value, np.generic) else value
    for option in options:
        # The type is checked first, so that 0 does not match False and an array is never compared.
        if isinstance(python_value, type(option)) and python_value == option:
            return option
    raise create_parameter_error(name, value, "one of " + ", ".join(map(repr, options)))


def derive_seeds(random_state: Any, count: int) -> list[int]:
    """Return `count` 64-bit seeds. The seed at each index does not depend on `count`.

    None draws from NumPy's global state. That state, a RandomState or a Generator advances by one draw.
    """
    state = _draw_root_seed(random_state)
    result = []
    for _ in range(count):
        # SplitMix64 (Steele, Lea and Flood 2014): a counter with an odd increment, then a bit mixer.
        state = (state + 0x9E3779B97F4A7C15) & _MASK_64
        mixed = ((state ^ (state >> 30)) * 0xBF58476D1CE4E5B9) & _MASK_64
        mixed = ((mixed ^ (mixed >> 27)) * 0x94D049BB133111EB) & _MASK_64
        result.append(mixed ^ (mixed >> 31))
    return result


def _draw_root_seed(random_state: Any) -> int:
    if _is_integer(random_state) and 0 <= int(random_state) <= _MASK_64:
        return int(random_state)
    generator = np.random if random_state is None else random_state
    if generator is np.random or isinstance(generator, (np.random.RandomState, np.random.Generator)):
        # random() returns 53 random bits, and has the lowest call overhead of the generator's methods.
        return int(generator.random() * 2**53)
    expected = "None, an integer from 0 to 2**64 - 1, a numpy RandomState or a numpy Generator"
    raise create_parameter_error("random_state", random_state, expected)
