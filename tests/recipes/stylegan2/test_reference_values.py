"""Our networks and losses against numbers that NVIDIA's code produced (see tests/reference/README.md)."""

import numpy as np
import pytest
import torch

from dnnlib.devices import Placement
from dnnlib.ops import modes
from dnnlib.settings import build
from tests.support import REFERENCE
from training.checkpoints.nvidia.reader import read_pickle
from training.engine.model import restore
from training.engine.progress import Progress
from training.engine.rounds import Trainables, run_round
from training.recipes.stylegan2 import StyleGAN2, StyleGAN2Config

NETWORKS = ["sg3-cond-rgb32", "ada-grey16"]
DEVICES = ["cpu", *(pytest.param(name, marks=pytest.mark.cuda) for name in ("cuda", "cuda-fused"))]


@pytest.fixture(autouse=True)
def kernels(device, monkeypatch):
    if device == "cuda-fused":
        pytest.importorskip("triton")
        monkeypatch.setattr(modes._modes, "fused_kernels", True)


def load(name, device="cpu", precision="fp32"):
    device = device.split("-")[0]
    model = read_pickle(REFERENCE / f"{name}.pkl")
    settings = model.settings | {"loss.gamma": 10, "loss.mixing": 0, "augment.mode": "noaug"}
    recipe = StyleGAN2(build(StyleGAN2Config, settings), model.shape, Placement(torch.device(device), precision))
    restore(recipe.G.state_dict(prefix="G_ema."), model.tensors)
    restore(recipe.D.state_dict(prefix="D."), model.tensors)
    recipe.modules["path_length"].mean.fill_(0.01)
    stored = {key: torch.tensor(value).to(device) for key, value in np.load(REFERENCE / f"{name}.npz").items()}
    return recipe, stored | {"z": stored["z"].float(), "c": stored["c"].float()}


def run_phase(recipe, stored, name):
    """The mean loss's gradients by name, and the statistics and observations."""
    phase = next(phase for phase in recipe.phases(Progress()) if phase.name == name)
    noise = [conv.noise_const.flatten() for block in recipe.G.synthesis.blocks for conv in block.convs]
    inputs = {
        "z": stored["z"],
        "fake_labels": stored["c"],
        "layer_noise": torch.cat(noise).repeat(4, 1),
        "direction": stored["pl_noise"],
        "real": stored["real"],
        "real_labels": stored["c"],
    }
    Trainables(recipe.modules).select(phase)
    result = run_round(phase, inputs, stored["z"].new_tensor(1 / 4))
    gradients = {
        name: torch.zeros_like(parameter) if gradient is None else gradient
        for name, parameter, gradient in zip(
            phase.optimizer.names, phase.optimizer.parameters, result.gradients, strict=True
        )
    }
    return gradients, result.statistics | result.observations


def assert_matches(ours, stored, what):
    assert ours.shape == stored.shape, what
    assert (ours - stored).abs().max() <= 1e-4 * stored.abs().max(), what


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NETWORKS)
def test_images_and_logits(name, device):
    recipe, stored = load(name, device)
    z, labels = stored["z"], stored["c"]
    assert_matches(recipe.G.map(z, labels), stored["ws"], "ws")
    assert_matches(recipe.G(z, labels), stored["image"], "image")
    assert_matches(recipe.G(z, labels, 0.7), stored["image_psi07"], "truncated image")
    assert_matches(recipe.D(stored["image"], labels), stored["logits_fake"].flatten(), "fake logits")
    assert_matches(recipe.D(stored["real"], labels), stored["logits_real"].flatten(), "real logits")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(
    ("phase", "loss"),
    [("Gmain", "Loss/G/loss"), ("Greg", "Loss/G/reg"), ("Dmain", "Loss/D/loss"), ("Dreg", "Loss/D/reg")],
)
def test_losses_and_every_gradient(name, phase, loss, device):
    recipe, stored = load(name, device)
    gradients, values = run_phase(recipe, stored, phase)
    assert_matches(values[loss].mean(), stored.pop(f"{phase}/loss").squeeze(), "loss")
    if phase == "Greg":
        assert_matches(values["lengths"], stored["pl_lengths"], "path lengths")
    if phase == "Dreg":
        assert_matches(values["Loss/r1_penalty"], stored["r1"], "R1")

    expected = {key.split("/")[1]: value for key, value in stored.items() if key.startswith(f"{phase}/")}
    assert len(expected) > 10
    assert set(expected) <= set(gradients)
    for key, gradient in gradients.items():
        assert_matches(gradient, expected.get(key, torch.zeros_like(gradient)), key)


@pytest.mark.parametrize("device", [*DEVICES, pytest.param("cpu-as-gpu", marks=pytest.mark.slow)])
@pytest.mark.parametrize("phase", ["Gmain", "Greg", "Dmain", "Dreg"])
@pytest.mark.parametrize(("precision", "least_cosine"), [("bf16", 0.95), ("fp16", 0.99)])
def test_low_precision_gradients_point_the_same_way(precision, least_cosine, phase, device, monkeypatch):
    if device == "cpu-as-gpu":  # no op leaves 16 bits, and none takes a shortcut
        monkeypatch.setattr(modes, "_cpu_has_kernels", lambda _: True)
        monkeypatch.setattr(modes._modes, "fixed_shapes", True)
    recipe, stored = load(NETWORKS[0], device, precision)
    gradients, _ = run_phase(recipe, stored, phase)
    keys = [key for key in gradients if f"{phase}/{key}" in stored]
    ours = torch.cat([gradients[key].flatten() for key in keys])
    exact = torch.cat([stored[f"{phase}/{key}"].flatten() for key in keys])
    assert ours.dtype == torch.float32
    assert least_cosine < torch.cosine_similarity(ours.double(), exact.double(), 0, eps=1e-30) < 1 - 1e-9
    assert 0.8 < ours.norm() / exact.norm() < 1.25
