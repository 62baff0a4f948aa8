"""Windows's rules for open files, imitated."""

import errno
import itertools
import os
import tarfile
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

import psutil
import pytest

from dnnlib import files
from dnnlib.distributed.launch import new_stop_flag
from dnnlib.errors import SteadyGANError
from tests.support import as_flags, cli, run_tiny, tiny_options
from training.engine import folder as run_folder
from training.engine.folder import Pruner, snapshot_name, snapshots_in
from training.runs import benchmark


@pytest.fixture
def hold(monkeypatch):
    """Nothing that this process has open can be deleted or renamed, nor what `is_held` names."""
    new_stop_flag()  # Unix backs the first one with a file that it deletes while it is open; Windows does not
    seconds = itertools.count()
    monkeypatch.setattr(files, "time", type("time", (), {"monotonic": lambda: next(seconds) / 4, "sleep": id}))

    def install(is_held=lambda name: False):
        def guarded(function):
            def call(*paths, **options):
                ours = {Path(file.path).name for file in psutil.Process().open_files()}
                for path in paths:
                    if Path(path).name in ours or is_held(Path(path).name):
                        raise PermissionError(errno.EACCES, "used by another process", str(path))
                return function(*paths, **options)

            return call

        for name in ("unlink", "replace", "rename"):
            monkeypatch.setattr(os, name, guarded(getattr(os, name)))

    return install


def scanner():
    """Holds each name for the first two tries."""
    tries = Counter()

    def is_held(name):
        tries[name] += 1
        return tries[name] <= 2

    return is_held


def test_a_run_waits_out_a_scanner(hold, tiny_zip, tmp_path, monkeypatch):
    hold(scanner())
    opening, is_held = Path.open, scanner()

    def open_file(path, mode="r", *arguments, **options):
        if mode == "a" and is_held(path.name):
            raise PermissionError(errno.EACCES, "used by another process", str(path))
        return opening(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", open_file)
    folder = run_tiny(tiny_zip, tmp_path, 2, keep=1)
    assert [path.name for path in snapshots_in(folder)] == [snapshot_name(16)]


def test_a_hold_that_lasts_is_an_error_and_the_old_file_stays(hold, tmp_path):
    path = tmp_path / "kept"
    path.write_text("old")
    hold(lambda name: name == "kept")
    with pytest.raises(SteadyGANError, match="Cannot write"):
        files.write_text(path, "new")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_failed_prune_ends_no_run_and_spares_no_other_snapshot(hold, tiny_zip, tmp_path):
    folder = run_tiny(tiny_zip, tmp_path, 2)
    (folder / ".partial-left").touch()
    hold(lambda name: name in (snapshot_name(8), ".partial-left"))
    result = cli("train", f"--resume={folder}", "--kimg=0.024", "--keep=1")
    assert result.exit_code == 0 and "an old snapshot stays" in result.output
    assert [path.name for path in snapshots_in(folder)] == [snapshot_name(8), snapshot_name(24)]


def test_a_snapshot_that_cannot_be_read_is_left_alone(tiny_zip, tmp_path, monkeypatch, capsys):
    folder = run_tiny(tiny_zip, tmp_path, 2)

    def refuse(path, tensors):
        raise PermissionError(errno.EACCES, "used by another process", str(path))

    monkeypatch.setattr(run_folder, "read_snapshot", refuse)
    Pruner(folder).prune(1)
    assert len(snapshots_in(folder)) == 2 and "an old snapshot stays" in capsys.readouterr().err


@pytest.mark.parametrize(("batch_gpu", "status"), [(8, 0), (1, 1)])
def test_the_benchmark_closes_its_pictures_and_removes_them(hold, tmp_path, monkeypatch, batch_gpu, status):
    hold()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(benchmark, "run_processes", lambda *_, **__: "timed")
    result = cli("benchmark", *as_flags(tiny_options(None, None, resolution="16", aug="fixed", batch_gpu=batch_gpu)))
    assert (result.exit_code, list(tmp_path.glob("steadygan-*"))) == (status, [])


@pytest.mark.parametrize("dest", ["set.zip", "set"])
def test_the_dataset_tool_leaves_no_unpacked_copy(hold, tiny_zip, tmp_path, dest):
    with zipfile.ZipFile(tiny_zip) as archive, tarfile.open(tmp_path / "in.tar.gz", "w:gz") as tar:
        tar.add(archive.extract("00000/img00000000.png", tmp_path / "in"), "picture.png")
    hold(scanner())
    assert cli("dataset", f"--source={tmp_path / 'in.tar.gz'}", f"--dest={tmp_path / dest}").exit_code == 0
    assert (tmp_path / dest).exists() and list(tmp_path.rglob(".partial-*")) == []
