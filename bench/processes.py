"""What a cluster's processes cost: those at the top, and all their descendants, containers included."""

import collections
import contextlib
import os
import re
from pathlib import Path

TICK = 1 / os.sysconf("SC_CLK_TCK")


def stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat that follow the name."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def parent_of(pid: int) -> int:
    return int(stat(pid)[1])


def tree(roots: list[int]) -> list[int]:
    children = collections.defaultdict(list)
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            children[parent_of(pid)].append(pid)
    found = list(roots)
    for pid in found:
        found += children[pid]
    return found


def cpu_seconds(roots: list[int]) -> float:
    """With that of children that have ended."""
    ticks = 0
    for pid in tree(roots):
        with contextlib.suppress(OSError):
            ticks += sum(map(int, stat(pid)[11:15]))
    return ticks * TICK


def program_of(pid: int) -> str:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text().strip()
    return ""


def memory_mib(roots: list[int]) -> float:
    return pss_mib(tree(roots))


def pss_mib(pids: list[int]) -> float:
    """Proportional set size."""
    kib = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            kib += sum(map(int, re.findall(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)))
    return kib / 1024
