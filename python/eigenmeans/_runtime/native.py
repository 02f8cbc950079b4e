"""Loads the build of the C++ core for the highest SIMD level that this processor supports."""

import importlib
import importlib.util
import os
from typing import TYPE_CHECKING, Any

from .._cpu import levels as _supported_levels
from .resources import get_cpu_quota

__all__ = ["build_info", "core"]


def _is_built(level: str) -> bool:
    return importlib.util.find_spec(f".._core_{level}", __package__) is not None


# "wide" is a build for tests, which runs the logic of 512-bit vectors on any processor.
_USABLE_LEVELS = [level for level in (*_supported_levels.split(), "wide") if _is_built(level)]
if not _USABLE_LEVELS:
    raise ImportError(f"eigenmeans was built for none of this processor's SIMD levels: {_supported_levels}.")
_LEVEL = os.environ.get("EIGENMEANS_SIMD") or _USABLE_LEVELS[0]
if _LEVEL not in _USABLE_LEVELS:
    raise ImportError(
        f"EIGENMEANS_SIMD is {_LEVEL!r}, but the usable levels are {', '.join(_USABLE_LEVELS)}."
    )

if TYPE_CHECKING:
    from .. import _core as core
else:
    core = importlib.import_module(f".._core_{_LEVEL}", __package__)

if (_quota := get_cpu_quota()) is not None and "OMP_NUM_THREADS" not in os.environ:
    core.limit_default_threads(_quota)


def build_info() -> dict[str, Any]:
    """Describe the compiled core.

    Returns
    -------
    dict
        ``simd`` is the SIMD level in use. ``levels`` lists the usable levels, any of which the environment
        variable ``EIGENMEANS_SIMD`` can select. ``threads`` is the current thread count for
        ``n_threads=None``. ``eigen`` and ``compiler`` are version strings.
    """
    return {
        "simd": _LEVEL,
        "levels": list(_USABLE_LEVELS),
        "threads": core.get_default_thread_count(),
        "eigen": core.eigen,
        "compiler": core.compiler,
    }
