"""What a killed process leaves is removed, and what a live one is writing is not."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from dnnlib.files import lock_folder, remove_leftovers, scratch_folder, write_text

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and locks")
WRITER = """
import sys
from pathlib import Path
from dnnlib.files import atomic_write, scratch_folder
folder = Path(sys.argv[1])
with scratch_folder(), scratch_folder(folder) as scratch, atomic_write(folder / "result") as file:
    (scratch / "work").write_text("half")
    file.write(b"whole")
    print(flush=True)
    input()
"""


@pytest.fixture
def writer(tmp_path, monkeypatch):
    """A process with three unfinished things in `tmp_path`, which is also the temporary folder."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    command, environment = [sys.executable, "-c", WRITER, tmp_path], os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=environment, cwd=Path(__file__).parents[2], **pipes) as child:
        child.stdout.readline()
        assert len(names(tmp_path)) == 3
        yield child
        child.kill()


def names(folder):
    return {path.name for path in folder.iterdir()} - {"other"}


def enter(context):
    with context:
        pass


NEXT_WRITERS = {
    "file": lambda folder: write_text(folder / "other", ""),
    "lock": lambda folder: enter(lock_folder(folder)),
    "scratch": lambda folder: enter(scratch_folder(folder)),
    "temporary": lambda folder: enter(scratch_folder()),
}


@pytest.mark.parametrize("kind", NEXT_WRITERS)
def test_the_next_writer_removes_what_a_kill_left_and_nothing_else(writer, tmp_path, kind):
    theirs = {".partial-notes", "steadygan-main", "steadygan-5f3a126abcde"}
    for name in theirs:
        (tmp_path / name).mkdir()
    writer.kill()
    writer.wait()
    NEXT_WRITERS[kind](tmp_path)
    assert names(tmp_path) == theirs


def test_a_live_process_keeps_its_work(writer, tmp_path):
    before = names(tmp_path)
    for write in NEXT_WRITERS.values():
        write(tmp_path)
    assert names(tmp_path) == before
    writer.communicate(b"\n")
    assert names(tmp_path) == {"result"} and (tmp_path / "result").read_text() == "whole"


def test_the_lock_protects_the_work_of_a_process_on_another_machine(writer, tmp_path):
    for number, name in enumerate(names(tmp_path)):
        (tmp_path / name).rename(tmp_path / f".partial-1-1-{number:012d}")
    remove_leftovers(tmp_path)
    assert len(names(tmp_path)) == 3


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_plain_kill_leaves_nothing(writer, tmp_path, name):
    if signal.getsignal(number := getattr(signal, name)) == signal.SIG_IGN:
        pytest.skip("under nohup the signal is ignored")
    writer.send_signal(number)
    writer.wait()
    assert not names(tmp_path)
