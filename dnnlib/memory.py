"""How much memory there is, and how much is used."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil
import torch

GIB = 2**30
_USABLE_SHARE = 0.6  # of main memory: the heap keeps what is freed, and its gaps grow over the first steps
_LIMIT_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")  # the last is version 1's
_HELD = ("anon", "shmem"), ("total_rss", "total_shmem")  # in versions 2 and 1; cached files give way


def free_bytes(device: torch.device, sharers: int = 1) -> int:
    """What one of `sharers` processes on this machine may still take for tensors."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    shared = min([psutil.virtual_memory().available, *free_in_cgroups()])
    return max(int(_USABLE_SHARE * min([shared // sharers, *_free_under_ulimits()])), 0)


def capacity_bytes() -> int:
    """What this process and its children could take, if the machine's other programs gave way."""
    return int(min([psutil.virtual_memory().total, *free_in_cgroups()]))


def _free_under_ulimits() -> list[int]:
    """`ulimit -v` and `ulimit -d`, which hold for each process alone."""
    if sys.platform != "linux":
        return []
    import resource

    used = psutil.Process().memory_info()
    pairs = ((resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, used.data))
    return [limit - taken for kind, taken in pairs if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY]


def resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)


def peak_resident_bytes() -> int:
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    if sys.platform == "linux":  # getrusage would count what the parent held before it started us
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def peak_device_bytes(device: torch.device) -> tuple[int, int]:
    """Allocated and reserved, since `forget_device_peak`."""
    if device.type != "cuda":
        return 0, 0
    reserved = torch.cuda.max_memory_reserved(device)
    pools = [s for s in torch.cuda.memory_snapshot() if s["device"] == device.index and any(s["segment_pool_id"])]
    in_graphs = sum(s["total_size"] - s["allocated_size"] for s in pools)  # a replay uses it without allocating
    return min(torch.cuda.max_memory_allocated(device) + in_graphs, reserved), reserved


def forget_device_peak(device: torch.device) -> None:
    """cuDNN's autotuner tries each new convolution with as much workspace as it can get, and that is no need."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)


def free_in_cgroups(own: Path = Path("/proc/self")) -> list[int]:
    """The bytes left under each limit of this process's cgroup, and of those above it."""
    free = []
    for folder in _folders(own):
        for name in _LIMIT_FILES:
            with contextlib.suppress(OSError, ValueError):  # there is no such file, or it says "max"
                free.append(int((folder / name).read_text()) - _held_bytes(folder))
    return free


def _folders(own: Path) -> Iterator[Path]:
    groups = {}
    for line in _lines(own / "cgroup"):
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = Path(group)
    for line in _lines(own / "mountinfo"):
        place, _, system = line.partition(" - ")
        root, mount = map(Path, place.split(" ")[3:5])  # a container mounts only its own part of the tree
        kind, *_, options = system.split(" ")
        if kind in groups and (kind == "cgroup2" or "memory" in options.split(",")):
            inner = groups[kind].relative_to(root) if groups[kind].is_relative_to(root) else Path()
            yield from (mount / part for part in (inner, *inner.parents))


def _held_bytes(folder: Path) -> int:
    """By all of the cgroup's processes."""
    counts = dict(line.split() for line in _lines(folder / "memory.stat"))
    return max(sum(int(counts.get(name, 0)) for name in names) for names in _HELD)


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(errors="surrogateescape").split("\n")[:-1]
    except OSError:
        return []
