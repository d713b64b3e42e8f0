"""How much of its machine a process may use. In a container, that is its cgroup's limit."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_WORKER_BYTES = 200_000_000


def _cgroup_folders(controller: str, root: Path) -> Iterator[Path]:
    """This process's group and those above it, in either version of cgroups."""
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controllers and controller)
            group = PurePosixPath(name.lstrip("/"))
            yield from (mount / each for each in (group, *group.parents))


def _limits(controller: str, files: list[tuple[str, ...]], root: Path) -> Iterator[list[int]]:
    for folder in _cgroup_folders(controller, root):
        for names in files:
            with suppress(OSError, ValueError):  # The other version's file, or "max".
                numbers = [int(word) for name in names for word in (folder / name).read_text().split()]
                if numbers[0] > 0:
                    yield numbers


def cores(root: Path = Path("/")) -> int:
    quotas = _limits("cpu", [("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")], root)
    return min([len(os.sched_getaffinity(0)), *(math.ceil(quota / period) for quota, period in quotas)])


def memory(root: Path = Path("/")) -> int:
    limits = _limits("memory", [("memory.max",), ("memory.high",), ("memory.limit_in_bytes",)], root)
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *(limit for (limit,) in limits)])


def default_memory(workers: int, nodes: int = 1) -> int:
    """A node's share of three quarters of the machine, and at least what its workers need."""
    return max(memory() * 3 // 4 // nodes, (workers + 1) * _WORKER_BYTES // 2)


def default_workers(nodes: int = 1, index: int = 0) -> int:
    """A node's share of the cores, as far as its share of the memory allows."""
    return max(1, min((cores() + index) // nodes, memory() * 3 // 4 // nodes // _WORKER_BYTES - 1))
