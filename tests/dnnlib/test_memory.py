import sys
from types import SimpleNamespace

import psutil
import pytest
import torch

from dnnlib import memory
from dnnlib.errors import is_out_of_memory
from dnnlib.memory import free_in_cgroups

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")


def free_in(folder, groups, mount, files):
    for name, text in ({"cgroup": groups, "mountinfo": mount.format(folder / "fs")} | files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")
    return free_in_cgroups(folder)


def test_version_2_counts_every_level_and_what_its_other_processes_hold(tmp_path):
    files = {
        "fs/job/step/task/memory.max": "max",
        "fs/job/step/memory.high": 900,
        "fs/job/memory.max": 1000,
        "fs/job/memory.stat": "anon 300\nfile 600\nshmem 50",
        "fs/other/memory.max": 1,
    }
    mount = "20 1 8:1 / / rw - ext4 /dev/sda rw\n30 20 0:26 / {} rw shared:4 - cgroup2 cgroup2 rw"
    assert free_in(tmp_path, "0::/job/step/task", mount, files) == [900, 650]


def test_version_1_in_a_container_that_mounts_its_own_part(tmp_path):
    files = {
        "fs/inner/memory.limit_in_bytes": 500,
        "fs/inner/memory.stat": "rss 10\ntotal_rss 100\ntotal_cache 300",
        "fs/memory.limit_in_bytes": 2000,
    }
    groups = "5:cpu,cpuacct:/elsewhere\n4:memory:/docker/abc/inner\n0::/"
    assert free_in(tmp_path, groups, "30 20 0:26 /docker/abc {} ro - cgroup cgroup rw,memory", files) == [400, 2000]


def test_a_system_without_cgroups(tmp_path):
    assert free_in_cgroups(tmp_path) == []


@pytest.mark.parametrize(("kind", "free"), [("RLIMIT_AS", 100), ("RLIMIT_DATA", 400), ("RLIMIT_CORE", 500)])
def test_a_cgroup_is_shared_and_a_ulimit_is_each_process_s_own(monkeypatch, kind, free):
    import resource

    limits = {getattr(resource, kind): 800}
    monkeypatch.setattr(resource, "getrlimit", lambda which: (limits.get(which, resource.RLIM_INFINITY), -1))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(vms=700, data=400))
    monkeypatch.setattr(memory, "free_in_cgroups", lambda: [3000, 1000])
    assert memory.free_bytes(torch.device("cpu"), sharers=2) == 0.6 * free


def test_onednn_s_way_of_running_out_is_told_from_its_other_failures():
    assert is_out_of_memory(RuntimeError("could not create a primitive"))
    assert not is_out_of_memory(RuntimeError("could not create a primitive descriptor for a convolution"))
