"""The CPU and memory limits of this process."""

import functools
import math
import os
import sys
from collections.abc import Iterator
lazy import ctypes
lazy import resource

from .._parameters import validate_integer

_PROC = "/proc"
_CGROUP = "/sys/fs/cgroup"
# Smaller allocations skip the memory check, because reading the limits from /proc would dominate their time.
_MIN_CHECKED_BYTES = 16 * 2**20
_MAX_C_INT = 2**31 - 1
# cgroup v1 represents "no limit" by a number just under 2**63.
_NO_LIMIT = 2**62
# Entries of memory.stat that count as used, but that the kernel frees on demand: the page cache (memory maps
# included), and the inode and directory caches. Only cgroup v2 reports the last entry.
_RECLAIMABLE_KEYS = ("active_file", "inactive_file", "slab_reclaimable")


def resolve_thread_count(n_threads: object) -> int:
    """Return the thread count for the core, where 0 means OpenMP's own setting."""
    if n_threads is None:
        return 0
    return min(validate_integer("n_threads", n_threads, 1), _MAX_C_INT)


@functools.cache
def get_cpu_quota() -> int | None:
    """Return the container's CPU quota, rounded up to whole CPUs, or None if it has none."""
    quotas = []
    for directory in _iterate_cgroup_directories("cpu"):
        limit = _read_text(f"{directory}/cpu.max") or (
            _read_text(f"{directory}/cpu.cfs_quota_us") + " " + _read_text(f"{directory}/cpu.cfs_period_us")
        )
        match limit.split():
            case [quota, period] if quota.isdigit() and period.isdigit():
                quotas.append(math.ceil(int(quota) / int(period)))
    return min(quotas, default=None)


def get_available_memory() -> int:
    """Return the bytes that can still be allocated under every limit on this process."""
    return max(
        0,
        min(
            _get_system_available_bytes(),
            *_iterate_rlimit_available_bytes(),
            *_iterate_cgroup_available_bytes(),
            sys.maxsize,
        ),
    )


def has_memory(n_bytes: int) -> bool:
    """Return whether `n_bytes` can be allocated."""
    return n_bytes < _MIN_CHECKED_BYTES or n_bytes <= get_available_memory()


def require_memory(n_bytes: int, purpose: str, advice: str) -> None:
    """Raise a MemoryError that names `purpose` and gives `advice`, unless `n_bytes` can be allocated."""
    if not has_memory(n_bytes):
        raise MemoryError(
            f"Not enough memory for {purpose}: it needs {_format_bytes(n_bytes)}, "
            f"and {_format_bytes(get_available_memory())} is available. {advice}"
        )


def _format_bytes(n_bytes: int) -> str:
    return f"{n_bytes / 2**30:,.1f} GiB" if n_bytes >= 2**30 else f"{n_bytes / 2**20:.0f} MiB"


def _read_text(path: str) -> str:
    """Return the text of a kernel file, or an empty string if it cannot be read."""
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read()).strip()
    except OSError:
        return ""


def _read_sizes(path: str) -> dict[str, int]:
    """Return sizes in bytes by name, from lines such as ``VmData: 12 kB`` or ``active_file 4096``."""
    sizes = {}
    for line in _read_text(path).splitlines():
        match line.split():
            case [name, number, *unit] if number.isdigit():
                sizes[name.rstrip(":")] = int(number) * (1024 if unit == ["kB"] else 1)
    return sizes


def _iterate_cgroup_directories(controller: str) -> Iterator[str]:
    """Yield the directory of this process's cgroup and of each ancestor, since all their limits apply."""
    for line in _read_text(f"{_PROC}/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root = f"{_CGROUP}/{controller}" if controllers else _CGROUP
            parts = [part for part in path.split("/") if part]
            for depth in range(len(parts) + 1):
                yield os.path.join(root, *parts[:depth])


def _iterate_cgroup_available_bytes() -> Iterator[int]:
    for directory in _iterate_cgroup_directories("memory"):
        limit = _read_text(f"{directory}/memory.max") or _read_text(f"{directory}/memory.limit_in_bytes")
        if limit.isdigit() and int(limit) < _NO_LIMIT:
            used = _read_text(f"{directory}/memory.current") or _read_text(
                f"{directory}/memory.usage_in_bytes"
            )
            sizes = _read_sizes(f"{directory}/memory.stat")
            reclaimable = sum(sizes.get(f"total_{key}", sizes.get(key, 0)) for key in _RECLAIMABLE_KEYS)
            yield int(limit) - int(used or 0) + reclaimable


def _iterate_rlimit_available_bytes() -> Iterator[int]:
    for limit_type, usage_key in ((resource.RLIMIT_DATA, "VmData"), (resource.RLIMIT_AS, "VmSize")):
        limit, _ = resource.getrlimit(limit_type)
        if limit != resource.RLIM_INFINITY:
            yield limit - _read_sizes(f"{_PROC}/self/status").get(usage_key, 0)


def _get_system_available_bytes() -> int:
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if sys.platform == "darwin":
        return physical_bytes * _get_macos_available_percent() // 100
    return _read_sizes(f"{_PROC}/meminfo").get("MemAvailable", physical_bytes)


def _get_macos_available_percent() -> int:
    percent = ctypes.c_int()
    size = ctypes.c_size_t(ctypes.sizeof(percent))
    failed = ctypes.CDLL(None).sysctlbyname(
        b"kern.memorystatus_level", ctypes.byref(percent), ctypes.byref(size), None, ctypes.c_size_t(0)
    )
    return percent.value if not failed and percent.value > 0 else 100
