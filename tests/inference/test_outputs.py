"""What the commands replace, and what they spare."""

import io
import os
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from tests.data.pictures import encoded, noise
from tests.inference.networks import GREY_PICKLE, SHAPES, names_in, refusal, succeed, write_network
from tests.support import ROOT
from training.inference.project import results
from training.networks import cyclegan

SNAPSHOT = (ROOT / "tests" / "engine" / "format-1" / "step-10.safetensors").read_bytes()
PHOTO = encoded(noise(0, 40, 30))
WALK = "video --seeds=0,1 --w-frames=2 --output=out/"
PROJECT = "project --target=in/x.png --num-steps=1 --save-video=0 --outdir=out"


def looping(kind):
    """Another program's animation, encoded as ours are."""
    first, second = (Image.new("RGB", (16, 16), colour) for colour in ("red", "blue"))
    first.save(file := io.BytesIO(), kind, save_all=True, append_images=[second], duration=20, loop=0)
    return file.getvalue()


def arrays(**content):
    np.savez(file := io.BytesIO(), **content)
    return file.getvalue()


@pytest.fixture
def translator(trained):
    return trained("cyclegan")


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(results, "load_perceptual", lambda network, device: lambda images: images.flatten(1))
    for folder in ("in", "out"):
        (tmp_path / folder).mkdir()
    (tmp_path / "in" / "x.png").write_bytes(encoded(noise(1)))
    np.save("w.npy", np.zeros(8))


@pytest.mark.parametrize(
    ("line", "name", "precious"),
    [
        ("generate --seeds=0-2 --outdir=out", "seed0002.png", PHOTO),
        ("generate --seeds=0 --outdir=out", "seed0000.png", encoded(noise(0))),  # as NVIDIA's tools would write it
        ("generate --seeds=0 --grid --outdir=out", "grid.png", encoded(noise(0))),
        ("generate --projected-w=w.npy --outdir=out", "proj00.png", encoded(noise(0), "JPEG")),
        ("mix --rows=1 --cols=2 --outdir=out", "1-2.png", PHOTO),
        ("mix --rows=1 --cols=2 --outdir=out", "grid.png", PHOTO),
        (WALK + "a.gif", "a.gif", encoded(noise(0), "GIF")),
        (WALK + "a.gif", "a.gif", looping("GIF")),
        (WALK + "a.webp", "a.webp", looping("WEBP")),
        (WALK + "a.webp", "a.webp", encoded(noise(0), "WEBP")),
        ("video --seeds=0 --w-frames=2 --output=out/a.webp", "a.webp", SNAPSHOT),
        (WALK + "a.mp4", "a.mp4", b"\0\0\0\x14ftypqt  " + bytes(99)),
        ("video --timelapse --output=out/a.gif", "a.gif", PHOTO),
        (PROJECT, "target.png", encoded(noise(0))),
        (PROJECT, "proj.png", PHOTO),
        (PROJECT, "projected_w.npz", arrays(w=np.ones(1), notes=np.ones(1))),
        ("export --output=out/best.safetensors", "best.safetensors", SNAPSHOT),
        ("export --output=out/ffhq.pkl", "ffhq.pkl", GREY_PICKLE.read_bytes()),
        ("translate --source=in --outdir=out", "x.png", encoded(noise(0))),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_other_files_need_force_and_results_and_empty_files_do_not(request, networks, tmp_path, line, name, precious):
    if name.endswith(".mp4"):
        pytest.importorskip("imageio_ffmpeg")
    own = "translator" if "translate" in line else "short_run" if "timelapse" in line else None
    command = [*line.split(), f"--network={request.getfixturevalue(own) if own else networks['rgb']}"]
    path = tmp_path / "out" / name
    path.write_bytes(precious)
    assert "add --force" in refusal(*command)
    assert names_in(path.parent) == [name] and path.read_bytes() == precious
    succeed(*command, "--force")
    assert path.read_bytes() != precious
    succeed(*command)
    path.write_bytes(b"")
    succeed(*command)
    assert path.stat().st_size


EXPORTS = ["g.safetensors", "g.pkl", "hub --format=hub", "g.onnx"]


@pytest.fixture
def stranger(tmp_path):
    return write_network(tmp_path / "stranger.safetensors", SHAPES["rgb"], seed=1)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def is_tied_to_its_source(folder, line, *others):
    """The command replaces its own results. With any of the other flags, it needs --force."""
    for _ in range(2):
        succeed(*line)
    before = contents(folder)
    assert not any(str(folder.parent).encode() in content for content in before.values())
    for flag in others:
        assert "was made from another network or picture" in refusal(*line, flag)
        assert contents(folder) == before
    succeed(*line, others[0], "--force")
    assert contents(folder) != before


@pytest.mark.parametrize("output", EXPORTS)
def test_an_export_is_replaced_only_by_one_of_the_same_weights(networks, stranger, output, tmp_path, monkeypatch):
    monkeypatch.setattr("training.inference.export.onnx_bytes", lambda G: b"a graph")  # test_onnx.py traces real ones
    line = ["export", f"--network={networks['rgb']}", *f"--output=out/{output}".split()]
    is_tied_to_its_source(tmp_path / "out", line, f"--network={stranger}")


def test_a_blend_is_replaced_only_by_one_of_the_same_parents(networks, stranger, tmp_path):
    line = ["blend", f"--network={networks['rgb']}", f"--other={stranger}", "--output=out/b.safetensors"]
    succeed(*line, "--ratio=0.2")
    assert "another network" in refusal("export", line[1], line[3])
    is_tied_to_its_source(tmp_path / "out", [*line, "--split=8"], f"--other={networks['rgb']}")


@pytest.mark.parametrize("flags", [[], ["--target=in", "--tune", "--tune-steps=1"]])
def test_a_projection_is_replaced_only_by_one_of_the_same_picture_and_network(networks, stranger, flags, tmp_path):
    (tmp_path / "other.png").write_bytes(encoded(noise(2)))
    line = [*PROJECT.split(), f"--network={networks['rgb']}", *flags]
    is_tied_to_its_source(tmp_path / "out", line, "--target=other.png", f"--network={stranger}")


def test_an_input_is_replaced_only_with_force(networks, translator, tmp_path):
    shutil.copy(networks["rgb"], "g.safetensors")
    for line, name in [
        (["export", "--network=g.safetensors", "--output=g.safetensors"], "g.safetensors"),
        (["translate", f"--network={translator}", "--source=in", "--outdir=in"], "in/x.png"),
    ]:
        before = (tmp_path / name).read_bytes()
        assert "add --force" in refusal(*line) and (tmp_path / name).read_bytes() == before
        succeed(*line, "--force")
        assert (tmp_path / name).read_bytes() != before


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_never_replaced(networks):
    os.mkfifo("g.pkl")
    assert "a device or a pipe" in refusal("export", f"--network={networks['rgb']}", "--output=g.pkl", "--force")


def test_changes_to_the_inputs_are_said_once_and_first(networks, translator, tmp_path, monkeypatch):
    line = ["project", "--target=in", "--num-steps=1", "--save-video=0", "--outdir=out"]
    assert "Note" not in succeed(*line, f"--network={networks['rgb']}")
    for name in "ab":
        (tmp_path / "in" / f"{name}.png").write_bytes(encoded(noise(0, 40, 40, 4)))
    output = succeed(*line, f"--network={networks['wide-grey']}", "--force")
    for words in ("1 more will be flattened onto white", "2 more will be turned grey", "cropped", "resized"):
        assert output.count(words) == 1 and output.index(words) < output.index("distance")

    def exhausted(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(cyclegan, "extended", exhausted)
    output = refusal("translate", f"--network={translator}", "--source=in", "--outdir=new", "--short-side=8")
    assert output.count("flattened") == output.count("2 more will be resized") == 1
    assert "below --short-side=8" in output  # the network's own size would need more
