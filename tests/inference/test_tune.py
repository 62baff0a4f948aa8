"""`steadygan project --tune`."""

import re

import numpy as np
import pytest
import torch
from PIL import Image

from dnnlib.errors import SteadyGANError
from tests.inference.networks import CONDITIONAL_PICKLE, SETTINGS, generated, names_in, pixels, refusal, succeed
from tests.support import REFERENCE
from training.checkpoints.lineage import FOREIGN
from training.engine.model import SavedModel
from training.engine.snapshot import read_snapshot
from training.inference.load import load_generator, trained_of
from training.inference.project import results
from training.inference.project.tune import MOST_TARGETS, Tuning, tune
from training.inference.sampling import seed_styles


def embed(images):
    return images.flatten(1) / images[0].numel() ** 0.5


@pytest.fixture(autouse=True)
def pixel_loss(monkeypatch):
    monkeypatch.setattr(results, "load_perceptual", lambda network, device: embed)


@pytest.fixture
def photo(tmp_path):
    """A ramp, which none of the networks draws."""
    ramp = np.linspace(40, 220, 32).astype(np.uint8)
    Image.fromarray(np.stack(np.broadcast_arrays(ramp, ramp[:, None], ramp[::-1]), 2)).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def flags(network, target, outdir):
    return [f"--network={network}", f"--target={target}", f"--outdir={outdir}", "--num-steps=3", "--save-video=0"]


def tuned_distances(network, target, outdir, steps):
    output = succeed("project", *flags(network, target, outdir), "--tune", f"--tune-steps={steps}")
    lines = re.findall(r"(?m)^(.+): distance (\S+) before tuning, (\S+) after", output)
    return {name: (float(before), float(after)) for name, before, after in lines}


def redrawn(network, folder):
    succeed(
        "generate", f"--network={network}", f"--projected-w={folder / 'projected_w.npz'}", f"--outdir={folder}/again"
    )
    return pixels(folder / "again" / "proj00.png")


@pytest.mark.parametrize(
    "kind", ["tall-rgba", "stylegan2 pickle", pytest.param("stylegan3 pickle", marks=pytest.mark.slow)]
)
def test_tuning_halves_the_distance_and_the_saved_network_redraws_it(networks, kind, photo, tmp_path):
    known = networks | {"stylegan2 pickle": CONDITIONAL_PICKLE, "stylegan3 pickle": REFERENCE / "sg3r-rgb32.pkl"}
    network, outdir = known[kind], tmp_path / "out"
    before, after = tuned_distances(network, photo, outdir, 25)["photo.png"]
    assert after < before / 2
    assert names_in(outdir) == ["pivot.png", "proj.png", "projected_w.npz", "target.png", "tuned.safetensors"]
    assert np.array_equal(redrawn(outdir / "tuned.safetensors", outdir), pixels(outdir / "proj.png"))
    assert np.array_equal(redrawn(network, outdir), pixels(outdir / "pivot.png"))
    saved = read_snapshot(outdir / "tuned.safetensors").model
    assert all(name.startswith("G_ema.") for name in saved.tensors)
    assert saved.sources == ((FOREIGN,) if "pickle" in kind else ())


def test_a_folder_shares_one_network(networks, tmp_path, monkeypatch):
    monkeypatch.setattr("training.inference.project.tune.MOST_AT_ONCE", 2)
    generated(networks["named"], tmp_path / "in", range(3), "--class=1")
    outdir = tmp_path / "out"
    distances = tuned_distances(networks["rgb"], tmp_path / "in", outdir, 15)
    assert names_in(outdir) == ["projected_w.npz", "seed0000", "seed0001", "seed0002", "tuned.safetensors"]
    assert len(distances) == 3 and all(after < before for before, after in distances.values())
    last = outdir / "seed0002"
    assert np.array_equal(redrawn(outdir / "tuned.safetensors", last), pixels(last / "proj.png"))


def test_only_a_copys_synthesis_changes_and_locality_holds_other_seeds(networks):
    G = load_generator(networks["rgb"], "cpu")
    state = {name: tensor.clone() for name, tensor in G.state_dict().items()}
    ws = seed_styles(G, range(17), torch.zeros(1, 0), 1.0)
    target = G.synthesize(ws[:1]).flip(3)
    with torch.no_grad():
        free, held, again = (tune(G, embed, ws[:1], target, Tuning(20, locality)) for locality in (0, 10, 10))
    assert all(torch.equal(tensor, state[name]) for name, tensor in G.state_dict().items())
    assert not any(weight.requires_grad for network in (G, held) for weight in network.parameters())
    changed = {name for name, tensor in held.state_dict().items() if not torch.equal(tensor, state[name])}
    assert changed == {name for name, _ in G.synthesis.named_parameters("synthesis")}
    free_drift, held_drift = ((T.synthesize(ws[1:]) - G.synthesize(ws[1:])).square().mean() for T in (free, held))
    assert held_drift < free_drift / 4
    assert torch.equal(held.synthesize(ws), again.synthesize(ws))


def test_pixels_that_a_quick_network_clips_are_tuned_too(networks):
    model = read_snapshot(networks["rgb"]).model
    model.tensors["G_ema.synthesis.b16.torgb.bias"] -= 6
    settings = {key: value for key, value in SETTINGS.items() if key.startswith("generator.")}
    G = trained_of(SavedModel("test", "quick", settings, model.shape, model.tensors), torch.device("cpu"))
    ws = seed_styles(G, [0], torch.zeros(1, 0), 1.0)
    assert (G.synthesize(ws) == -1).all()
    assert tune(G, embed, ws, torch.zeros(1, 3, 16, 16), Tuning(60, 0, 0.1)).synthesize(ws).abs().mean() < 0.5


def test_an_interrupted_tuning_keeps_the_search(networks, photo, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(results, "tune", interrupt)
    outdir = tmp_path / "out"
    assert "Interrupted" in refusal("project", *flags(networks["rgb"], photo, outdir), "--tune")
    assert names_in(outdir) == ["proj.png", "projected_w.npz", "target.png"]
    assert np.array_equal(redrawn(networks["rgb"], outdir), pixels(outdir / "proj.png"))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["--locality=2"], "need --tune"),
        (["--tune", "--locality=nan"], "--locality must be a number"),
        (["--tune", "--tune-lr=0"], "--tune-lr must be at least"),
        (["--tune", "--target=many"], f"and these are {MOST_TARGETS + 1}"),
        (["--tune", "--network=earlier/tuned.safetensors", "--outdir=earlier"], "would replace the input"),
        (["--tune", "--outdir=notes"], "tuned.safetensors exists and is no earlier result"),
    ],
)
def test_mistakes_are_named_before_any_work(networks, photo, given, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("many", "earlier", "notes"):
        (tmp_path / folder).mkdir()
    for index in range(MOST_TARGETS + 1):
        (tmp_path / "many" / f"{index}.png").touch()
    (tmp_path / "earlier" / "tuned.safetensors").write_bytes(networks["rgb"].read_bytes())
    (tmp_path / "notes" / "tuned.safetensors").write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    assert message in refusal("project", *flags(networks["rgb"], photo, "out"), *given)
    assert sorted(tmp_path.rglob("*")) == before


def test_each_picture_needs_its_styles(networks):
    with pytest.raises(SteadyGANError, match="There are 2 pictures, and styles for 1"):
        tune(load_generator(networks["rgb"], "cpu"), embed, torch.zeros(1, 6, 8), torch.zeros(2, 3, 16, 16), Tuning())
