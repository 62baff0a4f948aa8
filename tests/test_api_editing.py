"""The API's editing, films and export give what the commands give."""

import copy
import shutil
import types

import numpy as np
import pytest
import torch
from PIL import Image

import steadygan
from tests.inference.networks import SHAPES, levels_apart, pixels, succeed, write_network
from tests.support import REFERENCE, tensors_of
from training.inference import realism
from training.inference.project import results


@pytest.fixture(autouse=True)
def pixel_features(monkeypatch):
    def flat(images):
        return images.flatten(1)

    monkeypatch.setattr(realism, "load_perceptual", lambda *_: types.SimpleNamespace(pooled=flat))
    monkeypatch.setattr(realism, "REFERENCES", 8)
    monkeypatch.setattr(results, "load_perceptual", lambda *_: flat)
    monkeypatch.setattr("steadygan._api.load_perceptual", lambda *_: flat)


@pytest.fixture(params=["snapshot", "sg3-cond-rgb32.pkl", pytest.param("stylegan3-t", marks=pytest.mark.slow)])
def network(request, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if request.param == "stylegan3-t":
        return trained(request.param)
    is_snapshot = request.param == "snapshot"
    return write_network(tmp_path / "G.safetensors", SHAPES["named"]) if is_snapshot else REFERENCE / request.param


def test_directions_seeds_and_films(network, tmp_path):
    G, given = steadygan.load_generator(network), (f"--network={network}", "--class=1")
    succeed("directions", *given, "--output=d.npz", "--method=sefa", "--count=2", "--styles=1-2")
    found = G.directions("sefa", count=2, styles=range(1, 3), label=1)
    assert list(found) == ["sefa-0", "sefa-1"]
    assert np.array_equal(torch.stack(list(found.values())), np.load("d.npz")["directions"])

    (best,) = G.best_seeds([1], 3, 1, truncation=0.8)
    edit = "--directions=d.npz", "--edit=sefa-1=2"
    succeed("generate", *given, "--seeds=1", "--best-of=3", "--trunc=0.8", *edit, "--outdir=.")
    (picture,) = G.to_pictures(G.synthesize(G.map(G.latents([best]), 1, truncation=0.8) + 2 * found["sefa-1"]))
    assert levels_apart(np.array(picture), pixels(f"seed{best:04d}.png")) <= 1

    succeed("video", *given, "--seeds=2", "--motion=circle", "--frames=3", "--output=a.webp")
    assert G.video("b.webp", seeds=[2], motion="circle", frames=3, label=1) == 3
    assert (tmp_path / "a.webp").read_bytes() == (tmp_path / "b.webp").read_bytes()


def test_projection_tuning_blending_and_export(network):
    G = steadygan.load_generator(network)
    Image.radial_gradient("L").resize((50, 40)).save("me.png")
    flags = "--target=me.png", "--outdir=.", "--num-steps=3", "--save-video=0", "--tune", "--tune-steps=2"
    succeed("project", f"--network={network}", *flags)
    ws = G.project("me.png", num_steps=3)
    assert np.array_equal(ws, np.load("projected_w.npz")["w"])
    with Image.open("me.png") as image:
        assert G.project([image], num_steps=3).equal(ws)
    tuned = G.tune("me.png", ws, num_steps=2)
    assert levels_apart(np.array(tuned.to_pictures(tuned.synthesize(ws))[0]), pixels("proj.png")) == 0
    assert not tuned.synthesize(ws).equal(G.synthesize(ws))

    succeed("blend", f"--network={network}", "--other=tuned.safetensors", "--split-layer=2", "--output=a.safetensors")
    G.blend(tuned, split_layer=2).export("hub", "hub")
    again, command = (steadygan.load_generator(name).synthesize(ws) for name in ("hub", "a.safetensors"))
    assert again.equal(command) and not again.equal(tuned.synthesize(ws))


def test_a_generator_needs_its_file_no_longer(tmp_path):
    original = write_network(tmp_path / "G.safetensors", SHAPES["rgb"])
    G = steadygan.load_generator(moved := shutil.copy(original, tmp_path / "copy.safetensors"))
    moved.write_bytes(b"")
    copy.deepcopy(G).export(tmp_path / "out.safetensors")
    wanted = tensors_of(original)
    assert all(tensor.equal(wanted[name]) for name, tensor in tensors_of(tmp_path / "out.safetensors").items())


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda G: G.directions("ica"), "one of pca, sefa"),
        (lambda G: G.directions(count=1.5), "whole number"),
        (lambda G: G.directions(styles=3), "must be a list"),
        (lambda G: G.best_seeds([0], 0, 1), "best_of must be at least 1"),
        (lambda G: G.project(torch.zeros(1, 3, 32, 32)), "paths or Pillow images"),
        (lambda G: G.project("gone.png"), "gone.png"),
        (lambda G: G.project("gone.png", space="z"), "one of w, w"),
        (lambda G: G.tune(Image.new("RGB", (4, 4)), torch.zeros(3)), "must have shape"),
        (lambda G: G.blend("other.pkl", ratio=0.5), "must be a Generator"),
        (lambda G: G.video("a.gif", seed=[1]), "no option 'seed'"),
        (lambda G: G.export("a.bin"), "format"),
    ],
)
def test_bad_arguments_are_named(call, reason):
    with pytest.raises(steadygan.SteadyGANError, match=reason):
        call(steadygan.load_generator(REFERENCE / "sg3-cond-rgb32.pkl"))
