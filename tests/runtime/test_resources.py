import os
import resource
import sys

import pytest

from eigenmeans._runtime import resources
from eigenmeans._runtime.resources import (
    get_available_memory,
    get_cpu_quota,
    require_memory,
    resolve_thread_count,
)

MIB = 2**20
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's memory figures")


@pytest.fixture
def write_system_files(tmp_path, monkeypatch):
    """A function that writes the kernel files of a simulated machine with 1 GiB available."""

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(resources, "_PROC", str(tmp_path / "proc"))
    monkeypatch.setattr(resources, "_CGROUP", str(tmp_path / "cg"))
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (resource.RLIM_INFINITY,) * 2)
    write({"proc/meminfo": "MemTotal: 4194304 kB\nMemAvailable: 1048576 kB"})
    get_cpu_quota.cache_clear()
    yield write
    get_cpu_quota.cache_clear()


def test_thread_count_is_resolved_and_capped():
    assert [resolve_thread_count(None), resolve_thread_count(1), resolve_thread_count(7)] == [0, 1, 7]
    assert resolve_thread_count(10**12) == 2**31 - 1


@pytest.mark.parametrize("bad", [0, -1, 1.5, True, "2"])
def test_invalid_thread_count_is_rejected(bad):
    with pytest.raises(ValueError, match="n_threads"):
        resolve_thread_count(bad)


def make_cgroup_v1_files(quota):
    return {
        "proc/self/cgroup": "3:cpuset:/\n2:cpu,cpuacct:/docker/outside-view",
        "cg/cpu/cpu.cfs_quota_us": quota,
        "cg/cpu/cpu.cfs_period_us": 100000,
    }


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, None),
        ({"proc/self/cgroup": "0::/", "cg/cpu.max": "max 100000"}, None),
        ({"proc/self/cgroup": "0::/", "cg/cpu.max": "150000 100000"}, 2),
        ({"proc/self/cgroup": "0::/a/b", "cg/a/cpu.max": "300 100", "cg/a/b/cpu.max": "800 100"}, 3),
        (make_cgroup_v1_files(-1), None),
        (make_cgroup_v1_files(20000), 1),
    ],
)
def test_cpu_quota(write_system_files, files, expected):
    write_system_files(files)
    assert get_cpu_quota() == expected


@linux_only
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 1024),
        ({"proc/self/cgroup": "0::/", "cg/memory.max": "max"}, 1024),
        ({"proc/self/cgroup": "0::/", "cg/memory.max": MIB, "cg/memory.current": 2 * MIB}, 0),
        (
            {
                "proc/self/cgroup": "0::/a/b",
                "cg/a/memory.max": 500 * MIB,
                "cg/a/memory.current": 400 * MIB,
                "cg/a/memory.stat": f"anon 5\nactive_file {10 * MIB}\ninactive_file {20 * MIB}",
            },
            130,
        ),
        (
            {
                "proc/self/cgroup": "0::/",
                "cg/memory.max": 500 * MIB,
                "cg/memory.current": 490 * MIB,
                "cg/memory.stat": f"slab_reclaimable {300 * MIB}\nslab_unreclaimable {MIB}\nslab {301 * MIB}",
            },
            310,
        ),
        (
            {
                "proc/self/cgroup": "4:memory:/a",
                "cg/memory/a/memory.limit_in_bytes": 500 * MIB,
                "cg/memory/a/memory.usage_in_bytes": 400 * MIB,
                "cg/memory/a/memory.stat": f"inactive_file 0\ntotal_inactive_file {20 * MIB}",
            },
            120,
        ),
    ],
)
def test_available_memory_is_minimum_over_all_limits(write_system_files, files, expected):
    write_system_files(files)
    assert get_available_memory() == expected * MIB


@linux_only
@pytest.mark.parametrize(("kind", "expected"), [(resource.RLIMIT_DATA, 290), (resource.RLIMIT_AS, 200)])
def test_available_memory_respects_rlimit(write_system_files, monkeypatch, kind, expected):
    write_system_files({"proc/self/status": "Name: python\nVmSize: 102400 kB\nVmData: 10240 kB"})
    monkeypatch.setattr(
        resource, "getrlimit", lambda k: (300 * MIB if k == kind else resource.RLIM_INFINITY, 0)
    )
    assert get_available_memory() == expected * MIB


def test_available_memory_is_at_most_physical_memory():
    assert 0 < get_available_memory() <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def test_require_memory_checks_only_large_allocations(monkeypatch):
    monkeypatch.setattr(resources, "get_available_memory", lambda: 20 * MIB)
    require_memory(20 * MIB, "the covariance", "Use fewer columns.")
    with pytest.raises(MemoryError, match=r"the covariance: it needs 2\.0 GiB, and 20 MiB .* fewer columns"):
        require_memory(2048 * MIB, "the covariance", "Use fewer columns.")
    monkeypatch.setattr(
        resources,
        "get_available_memory",
        lambda: pytest.fail("A small allocation must not read the memory limits."),
    )
    require_memory(15 * MIB, "the covariance", "Use fewer columns.")
