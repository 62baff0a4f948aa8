"""What the commands replace, and what they spare."""

import io
import os
import shutil

import numpy as np
import pytest
import torch

from tests.data.pictures import encoded, noise
from tests.inference.networks import GREY_PICKLE, names_in, refusal, succeed
from tests.recipes.cyclegan.tiny import CASE as CYCLEGAN
from tests.support import ROOT, run
from training.inference import outputs as earlier
from training.inference.project import results
from training.networks import cyclegan

SNAPSHOT = (ROOT / "tests" / "engine" / "format-1" / "step-10.safetensors").read_bytes()
PHOTO = encoded(noise(0, 40, 30))
WALK = "video --seeds=0,1 --w-frames=2 --output=out/"
PROJECT = "project --target=in/x.png --num-steps=1 --save-video=0 --outdir=out"


def arrays(**content):
    np.savez(file := io.BytesIO(), **content)
    return file.getvalue()


@pytest.fixture(scope="module")
def translator(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cyclegan")
    return run(**CYCLEGAN.flags(CYCLEGAN.data(folder), folder / "runs", kimg=0.003, precision="fp32"))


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


@pytest.mark.slow
def test_an_onnx_graph_is_an_earlier_export(networks, tmp_path):
    pytest.importorskip("onnxscript")
    succeed("export", f"--network={networks['rgb']}", "--output=g.onnx")
    assert earlier.is_export(tmp_path / "g.onnx")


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
    output = succeed(*line, f"--network={networks['wide-grey']}")
    for words in ("1 more will be flattened onto white", "2 more will be turned grey", "cropped", "resized"):
        assert output.count(words) == 1 and output.index(words) < output.index("distance")

    def exhausted(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(cyclegan, "extended", exhausted)
    output = refusal("translate", f"--network={translator}", "--source=in", "--outdir=new", "--short-side=8")
    assert output.count("flattened") == output.count("2 more will be resized") == 1
    assert "below --short-side=8" in output  # the network's own size would need more
