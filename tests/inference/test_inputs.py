"""Styles, labels and networks as people have them, and numbers that are too large."""

import gzip
import json
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch

import steadygan
from tests.inference.networks import generated, levels_apart, names_in, pixels, refusal, succeed, write_network
from tests.support import ROOT
from training.data.shape import DataShape
from training.engine import snapshot
from training.networks.stylegan2.generator import Generator

SNAPSHOT = ROOT / "tests" / "engine" / "format-1" / "step-10.safetensors"


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def projected(w):
    """An entry of the file that rosinality's projector writes."""
    return {"img": torch.zeros(3, 16, 16), "latent": torch.tensor(w), "noise": [torch.zeros(1, 1, 4, 4)]}


@pytest.mark.parametrize(
    ("save", "count"),
    [
        (lambda file, ws: np.save(file, ws), 2),
        (lambda file, ws: np.save(file, ws[0]), 1),
        (lambda file, ws: np.save(file, ws[:, 0].astype(">f8")), 2),
        (lambda file, ws: np.save(file, ws[0, 0]), 1),
        (lambda file, ws: np.save(file, ws[:, :1]), 2),
        (lambda file, ws: np.save(file, np.asfortranarray(ws[:, None])), 2),
        (lambda file, ws: np.savez_compressed(file, ws), 2),
        (lambda file, ws: np.savez(file, dlatents=ws), 2),
        (lambda file, ws: np.savez(file, w=ws[:, 0], z=-ws[:, 0], settings={"a": 1}), 2),
        (lambda file, ws: np.savez(file, *ws), 2),
        (lambda file, ws: np.savez(file, **{"me.jpg": ws[0], "you.jpg": ws[1]}), 2),
        (lambda file, ws: torch.save(torch.tensor(ws, requires_grad=True), file), 2),
        (lambda file, ws: torch.save(list(torch.tensor(ws)), file, _use_new_zipfile_serialization=False), 2),
        (lambda file, ws: torch.save({f"in/{i}.png": projected(w) for i, w in enumerate(ws)}, file), 2),
    ],
)
def test_styles_in_any_usual_form_give_their_pictures(networks, tmp_path, save, count):
    G = steadygan.load_generator(networks["rgb"], device="cpu")
    with (tmp_path / "styles").open("wb") as file:
        save(file, G.map(G.latents([0, 1])).numpy())
    succeed("generate", f"--network={networks['rgb']}", "--projected-w=styles", "--outdir=out")
    drawn = np.stack([pixels(path) for path in sorted((tmp_path / "out").iterdir())])
    assert levels_apart(drawn, np.stack(G.to_pictures(G.generate(range(count))))) <= 1


def test_only_damaged_styles_are_called_so(networks, tmp_path):
    np.save("cut.npy", np.zeros((6, 8)))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:-9])
    np.save("dict.npy", {"a": 1})
    torch.save(torch.nn.Identity(), "w.pt")
    np.savez("two.npz", w=np.zeros((1, 6, 8)), edited=np.ones((2, 6, 8)))
    (tmp_path / "page.npz").write_text("<html>")
    causes = {"cut.npy": "damaged", "dict.npy": "objects", "w.pt": "not allowed", "page.npz": "web", "two.npz": "both"}
    for name, words in causes.items():
        output = refusal("generate", f"--network={networks['rgb']}", f"--projected-w={name}", "--outdir=out")
        assert words in output and ("damaged" in output) == (name == "cut.npy")


def test_a_label_vector_can_be_given(networks, tmp_path):
    network, vector = networks["tall-rgba"], [-0.5, 2.0]
    G = steadygan.load_generator(network, device="cpu")
    images = G.generate([3], torch.tensor([vector]))
    assert all(G.generate([3], labels).equal(images) for labels in (vector, [vector], np.array(vector)))
    expected = np.stack(G.to_pictures(images))
    np.save("label.npy", vector)
    for text in ("-0.5,2", "[-0.5, 2.0]", "label.npy"):
        assert levels_apart(generated(network, tmp_path, [3], f"--class={text}"), expected) == 0
    given = [f"--network={network}", "--class=-0.5,2"]
    succeed("mix", *given, "--rows=3", "--cols=4", "--outdir=out")
    assert levels_apart(pixels(tmp_path / "out" / "3-3.png"), expected[0]) <= 1
    assert "2 frames" in succeed("video", *given, "--seeds=3,4", "--w-frames=1", "--output=a.webp")
    for text, words in {"1,2,3": "have 2 values", "1,nan": "within", "0.5": "label vectors"}.items():
        assert words in refusal("generate", f"--network={network}", "--seeds=0", "--outdir=no", f"--class={text}")


def test_a_label_of_one_value_is_told_from_the_first_class(tmp_path):
    network = write_network(tmp_path / "g.safetensors", DataShape(16, 16, 3, 1))
    first, one, zero = (generated(network, tmp_path, [0], f"--class={text}") for text in ("0", "1.0", "0.0"))
    assert np.array_equal(first, one) and not np.array_equal(first, zero)
    assert "write 0.0" in succeed("generate", f"--network={network}", "--seeds=0", "--outdir=.", "--class=0")


@pytest.mark.parametrize("suffix", [".safetensors", ".pkl"])
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "an empty file"),
        (b"\xef\xbb\xbf<!DOCTYPE html>", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"Entry not found", "a text file"),
        (gzip.compress(b"x", mtime=0), "compressed"),
        (safetensors.torch.save({"x": torch.ones(1)}), "another program's"),
        (pickle.dumps({(1, 2): 3}), "not like those"),
        (b"\x80\x02}U\x04dataK\x01s.", "not like those"),  # from Python 2
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_in_a_networks_place_is_named_and_not_called_damaged(tmp_path, suffix, content, words):
    (tmp_path / f"g{suffix}").write_bytes(content)
    output = refusal("inspect", f"g{suffix}")
    assert words in output and "damaged" not in output


@pytest.mark.parametrize("tensors", [True, False])
@pytest.mark.parametrize("later_format", [True, False])
def test_a_later_versions_snapshot_is_not_called_damaged(tmp_path, later_format, tensors):
    with safetensors.safe_open(SNAPSHOT, "pt") as file:
        description = json.loads(file.metadata()["steadygan"])
    description["format"] += later_format
    description["shape"]["depth"] = 1
    text, content = json.dumps(description), {"x": torch.ones(1)}
    checksum = {} if later_format else {"sha256": snapshot._checksum(text, content)}
    safetensors.torch.save_file(content, "g", {"steadygan": text, **checksum})
    with pytest.raises(steadygan.SteadyGANError, match="Upgrade") as caught:
        snapshot.read_snapshot(tmp_path / "g", tensors=tensors)
    assert not isinstance(caught.value, snapshot.DamagedSnapshotError)


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def test_a_snapshot_too_large_for_memory_is_not_called_damaged(monkeypatch):
    monkeypatch.setattr(safetensors, "safe_open", raising(RuntimeError("DefaultCPUAllocator: can't allocate memory")))
    assert "Error: Out of memory" in refusal("inspect", SNAPSHOT)


def test_nvidias_spellings_and_other_cases_work(networks):
    given = [f"--network={networks['rgb'].as_uri()}", "--device=CPU"]
    assert "Wrote" in succeed("generate", *given, "--seeds=0", "--noise-mode=None", "--outdir=out")
    assert "nothing to measure" in succeed("metrics", *given, "--metrics=None")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("generate --seeds=0 --outdir=o --trunc=1e30", "at most 1,000"),
        (f"generate --seeds=0 --outdir=o --steps={10**30}", "100,000"),
        ("video --seeds=0-99 --w-frames=100000 --output=a.mp4", "limit of 1,000,000"),
        ("video --seeds=0 --grid=100x100 --num-keyframes=100 --w-frames=1 --output=a.gif", "limit of 250,000"),
        ("project --target=x --outdir=o --num-steps=1000000000", "100000"),
        ("metrics --gpus=100000 --metrics=none", "64"),
    ],
)
def test_numbers_past_their_limits_are_refused(networks, tmp_path, line, words):
    assert words in refusal(*line.split(), f"--network={networks['rgb']}")
    assert names_in(tmp_path) == []


@pytest.mark.parametrize(
    ("line", "error", "advice"),
    [
        ("generate --seeds=0 --outdir=o", torch.OutOfMemoryError("CUDA out of memory"), "--device=cpu"),
        ("generate --seeds=0 --outdir=o --grid", MemoryError(), "--grid"),
        ("mix --rows=0 --cols=1 --outdir=o", RuntimeError("can't allocate memory"), "--rows"),
        ("video --seeds=0 --output=a.gif", MemoryError(), ".mp4"),
    ],
)
def test_running_out_of_memory_gets_advice_that_applies(networks, monkeypatch, line, error, advice):
    monkeypatch.setattr(Generator, "map", raising(error))
    output = refusal(*line.split(), f"--network={networks['rgb']}")
    assert advice in output and "--size" not in output and ("--device" in output) == ("CUDA" in str(error))
    with pytest.raises(type(error), match="fewer or smaller pictures") as caught:
        steadygan.load_generator(networks["rgb"], device="cpu").generate([0])
    assert isinstance(caught.value, steadygan.SteadyGANError) and "--" not in str(caught.value)
