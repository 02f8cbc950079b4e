"""Errors and warnings. If scikit-learn is imported they subclass its classes, so its users' handlers work."""

import functools
import sys
import warnings
from types import FrameType
from typing import Any

from ._runtime.imports import get_imported_attribute


class NotFittedError(ValueError, AttributeError):
    """An estimator was used before it was fitted."""


class InvalidRowError(ValueError):
    """A row of the input has an invalid value. The message is `prefix`, the row index and `suffix`.

    `column` is None if the whole row is invalid. `row` counts from the start of the input, or from the start
    of the block `block_index` if that is not None. The core raises this class by name.
    """

    def __init__(
        self, prefix: str, row: int, suffix: str, column: int | None = None, block_index: int | None = None
    ) -> None:
        block = "" if block_index is None else f" of block {block_index}"
        super().__init__(f"{prefix}{row}{block}{suffix}")
        self._prefix, self._suffix = prefix, suffix
        self.row, self.column, self.block_index = row, column, block_index

    def replace_row(self, row: int, block_index: int | None = None) -> InvalidRowError:
        """Return the same error with another row index."""
        return InvalidRowError(self._prefix, row, self._suffix, self.column, block_index)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._prefix, self.row, self._suffix, self.column, self.block_index)


class ConvergenceWarning(UserWarning):
    """A fit did not reach the requested result, such as `n_clusters` distinct clusters."""


def _get_compatible_class(own_class: type) -> Any:
    """Return `own_class`, or a subclass of it and of scikit-learn's equivalent if that is imported."""
    sklearn_class = get_imported_attribute("sklearn.exceptions", own_class.__name__)
    return own_class if sklearn_class is None else _create_joint_class(own_class, sklearn_class)


@functools.cache
def _create_joint_class(own_class: type, sklearn_class: type) -> type:
    # Pickle cannot import a class that is created at run time, so `_rebuilt` creates it again on loading.
    members = {"__module__": "eigenmeans", "__reduce__": lambda self: (_rebuilt, (own_class, self.args))}
    return type(own_class.__name__, (own_class, sklearn_class), members)


def _rebuilt(own_class: type, arguments: tuple[object, ...]) -> Exception:
    """Unpickle an exception. Pickles record the name of this function, so it must not change."""
    return _get_compatible_class(own_class)(*arguments)


def create_overflow_error(name: str = "X") -> ValueError:
    """Return the error for input whose squares overflow. The core calls this function by name."""
    return ValueError(
        f"The values in {name} are so large that their squares overflow. Divide them by a constant."
    )


def create_not_fitted_error(estimator: object) -> Exception:
    """Return the error for an `estimator` that is not fitted."""
    return _get_compatible_class(NotFittedError)(
        f"This {type(estimator).__name__} instance is not fitted yet. Call 'fit' first."
    )


def warn_convergence(message: str) -> None:
    """Issue a ConvergenceWarning."""
    warn(message, _get_compatible_class(ConvergenceWarning))


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that is attributed to the first stack frame outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("eigenmeans."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
