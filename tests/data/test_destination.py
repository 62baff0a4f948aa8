import errno
import os
import signal
from pathlib import Path

import numpy as np
import pytest

from dnnlib.errors import SteadyGANError
from tests.data.pictures import all_pixels, noise, run, told, tree, write_folder, write_zip
from training.data.convert import tool
from training.data.convert.destination import encode_plain_png


@pytest.fixture
def source(tmp_path):
    return write_folder(tmp_path / "all" / "in", {f"sub/{seed}.png": noise(seed) for seed in range(3)})


@pytest.mark.parametrize("name", ["out.zip", "out"])
def test_replacing_needs_force(source, tmp_path, name):
    run(source, tmp_path / name, force=False)
    before = tree(tmp_path)
    with pytest.raises(SteadyGANError, match="--force"):
        run(source, tmp_path / name, force=False)
    assert tree(tmp_path) == before
    assert len(run(source, tmp_path / name, max_images=1)[1]) == 1
    assert not list(tmp_path.rglob(".*"))


def test_an_empty_folder_needs_no_force(source, tmp_path):
    assert len(run(source, write_folder(tmp_path / "out", {}), force=False)[1]) == 3


def test_force_never_costs_the_source_or_foreign_files(source, tmp_path):
    archive = write_zip(tmp_path / "in.zip", {"a.png": noise(0)})
    (tmp_path / "link").symlink_to(source)
    os.link(archive, tmp_path / "same.zip")
    earlier = run(source, tmp_path / "earlier")[1].path
    (write_folder(tmp_path / "links", {}) / "a.png").symlink_to(earlier / "00000/img00000000.png")
    write_folder(tmp_path, {"notes": "mine"})
    before = tree(tmp_path)
    for origin, dest, cause in [
        (source, source, "is the source"),
        (source, source.parent, "contains it"),
        (source, tmp_path / "link", "is the source"),
        (tmp_path / "link", source / "sub" / "..", "is the source"),
        (archive, archive, "is the source"),
        (archive, tmp_path / "same.zip", "is the source"),
        (source, source / "sub", "does not delete"),
        (source, tmp_path / "notes", "not a folder"),
        (source, tmp_path / "notes" / "out.zip", "Cannot write"),
        (tmp_path / "links", earlier, "lead into the destination"),
    ]:
        with pytest.raises(SteadyGANError, match=cause):
            run(origin, dest)
    assert tree(tmp_path) == before


@pytest.mark.parametrize("name", ["out.zip", "deep/out"])
def test_a_destination_inside_the_source_is_never_input(source, name):
    for _ in range(2):
        report, dataset = run(source, source / name)
        assert np.array_equal(all_pixels(dataset), [noise(seed) for seed in range(3)])
        assert "Ignored" not in told(report)


def full_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("name", ["old.zip", "old", "new.zip", "new/deep/out"])
@pytest.mark.parametrize(
    ("mishap", "error"),
    [
        (full_disk, SteadyGANError),
        (lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt),
        (lambda: signal.raise_signal(signal.SIGTERM), KeyboardInterrupt),
    ],
    ids=["full disk", "Ctrl-C", "kill"],
)
def test_a_failure_half_way_changes_nothing(source, tmp_path, monkeypatch, request, name, mishap, error):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    for old in ("old.zip", "old"):
        run(source, tmp_path / old, max_images=1)
    before, encode = tree(tmp_path), encode_plain_png
    monkeypatch.setattr(tool, "encode_plain_png", lambda it: mishap() if (it == noise(2)).all() else encode(it))
    with pytest.raises(error):
        run(source, tmp_path / name, workers=2)
    assert tree(tmp_path) == before and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.parametrize("moves_before", range(4))
def test_an_interrupted_exchange_of_folders_is_undone(source, tmp_path, monkeypatch, moves_before):
    run(source, tmp_path / "old", max_images=1)
    before, rename, calls = tree(tmp_path), Path.rename, []

    def interrupted(path, target):
        calls.append(path)
        if len(calls) == moves_before + 1:
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(source, tmp_path / "old")
    assert tree(tmp_path) == before


def test_a_file_that_appears_meanwhile_is_not_replaced(source, tmp_path, monkeypatch):
    dest, encode = tmp_path / "out.zip", encode_plain_png
    monkeypatch.setattr(tool, "encode_plain_png", lambda pixels: dest.write_text("theirs") and encode(pixels))
    with pytest.raises(SteadyGANError, match="--force"):
        run(source, dest, force=False)
    assert dest.read_text() == "theirs"
