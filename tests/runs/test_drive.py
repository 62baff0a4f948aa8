"""Colab's Drive mount, imitated: what is deleted counts against the quota."""

import dataclasses
import os
import sys
from types import SimpleNamespace

import pytest

from dnnlib.files import lock_folder
from tests.support import run_tiny
from training.engine.folder import Pruner, snapshot_name, snapshots_in
from training.engine.snapshot import Snapshot, read_snapshot, write_snapshot

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Colab runs Linux")


@pytest.fixture(scope="module")
def snapshot(tiny_zip, tmp_path_factory):
    return read_snapshot(snapshots_in(run_tiny(tiny_zip, tmp_path_factory.mktemp("run"), 1))[-1])


@pytest.fixture
def drive(tmp_path, monkeypatch, snapshot):
    """Four timed saves on the mount, and the sizes of what goes to the trash."""
    folder, trash, unlink = tmp_path / "drive" / "run", [], os.unlink
    folder.mkdir(parents=True)
    timed = Snapshot(snapshot.model, dataclasses.replace(snapshot.run, reason="timed"))
    saves = [folder / snapshot_name(images) for images in range(4)]
    write_snapshot(saves[0], timed)
    for path in saves[1:]:
        path.write_bytes(saves[0].read_bytes())
    mount = SimpleNamespace(mountpoint=str(folder.parent.resolve()), fstype="fuse.drive")
    monkeypatch.setattr("psutil.disk_partitions", lambda all: [mount])
    monkeypatch.setattr(os, "unlink", lambda path: (trash.append(os.lstat(path).st_size), unlink(path)))
    return SimpleNamespace(folder=folder, trash=trash, mount=mount, saves=saves, content=saves[0].read_bytes())


def test_the_trash_gets_empty_files_and_one_save_covers_the_upload(drive):
    Pruner(drive.folder).prune(None)
    assert (drive.trash, sorted(drive.folder.iterdir())) == ([0, 0], drive.saves[2:])
    assert all(path.read_bytes() == drive.content for path in drive.saves[2:])


def test_keep_empties_them_too(drive, snapshot):
    for path in drive.saves:
        write_snapshot(path, snapshot)
    Pruner(drive.folder).prune(1)
    assert (drive.trash, snapshots_in(drive.folder)) == ([0, 0], drive.saves[2:])


def test_elsewhere_nothing_is_emptied_or_kept(drive):
    drive.mount.fstype = "ext4"
    Pruner(drive.folder).prune(None)
    assert (drive.trash, snapshots_in(drive.folder)) == ([len(drive.content)] * 3, drive.saves[3:])


def test_links_lose_nothing(drive, tmp_path):
    (tmp_path / "hard").hardlink_to(drive.saves[0])
    drive.saves[1].symlink_to(drive.saves[1].rename(tmp_path / "target"))
    Pruner(drive.folder).prune(None)
    assert snapshots_in(drive.folder) == drive.saves[2:]
    assert (tmp_path / "hard").read_bytes() == (tmp_path / "target").read_bytes() == drive.content


def test_readers_lose_nothing(drive):
    mapped = read_snapshot(drive.saves[0])
    with drive.saves[1].open("rb") as copying:
        Pruner(drive.folder).prune(None)
        assert copying.read() == drive.content
    assert drive.trash == [len(drive.content)] * 2
    del mapped


@pytest.mark.parametrize("moment", ["truncate", "unlink"])
def test_a_kill_leaves_only_whole_snapshots_and_the_next_start_tidies_up(drive, monkeypatch, moment):
    with monkeypatch.context() as killed, pytest.raises(SystemExit):
        killed.setattr(os, moment, lambda *_: sys.exit())
        Pruner(drive.folder).prune(None)
    assert [path.read_bytes() == drive.content for path in snapshots_in(drive.folder)] == [True] * 3
    with lock_folder(drive.folder):
        assert (drive.trash, list(drive.folder.glob(".partial-*"))) == ([0], [])
