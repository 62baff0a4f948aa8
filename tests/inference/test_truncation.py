"""Truncation pulls towards each label's true mean, and in other trainers' networks towards the mean in their file."""

import numpy as np
import pytest
import torch

from tests.inference.networks import CONDITIONAL_PICKLE, SHAPES, generated, succeed, write_network
from tests.inference.test_export import exported, unpickled
from training.data.shape import DataShape
from training.inference.edit.pose import Editor
from training.inference.edit.spec import Bend, Changes
from training.inference.load import load_generator, load_sampler
from training.inference.sampling import to_pixels
from training.networks.interfaces import SamplingOptions

OURS = {"training.kimg": 1.0}
LABELS = torch.tensor([[1.0, 0, 0], [0, 0, 1], [2, -1, 0.5]])


def assert_is_the_mean(found, G, label):
    """To within 3% of the spread of the styles, against a far larger sample."""
    z = torch.randn(50_000, G.z_dim, generator=torch.Generator().manual_seed(0))
    w = G.map(z, label.expand(len(z), -1))[:, 0]
    assert (found - w.mean(0)).norm() < 0.03 * w.std(0).norm()


@pytest.mark.parametrize("cfg", ["auto", pytest.param("quick", marks=pytest.mark.slow), "stylegan3-t"])
def test_full_truncation_of_a_short_run_gives_the_mean_of_the_label(trained, cfg):
    G = load_generator(trained(cfg), "cpu")
    labels = LABELS[:, : G.shape.label_dim]
    for mean, label in zip(G.map(G.latents(range(3)), labels, 0.0)[:, 0], labels, strict=True):
        assert_is_the_mean(mean, G, label)


@pytest.mark.slow
def test_a_network_of_many_sizes_is_truncated_likewise(trained):
    G = load_sampler(trained("mspie"), "cpu")
    z, labels = G.latents([0]), torch.eye(1, G.shape.label_dim)
    before = G.render(z, labels, [0], SamplingOptions(trunc=0.0))
    G.network.mapping.w_avg += 1
    assert torch.equal(G.render(z, labels, [0], SamplingOptions(trunc=0.0)), before)
    assert_is_the_mean(G.network.map(z, labels, 0.0)[0, 0], G.network, labels)


def test_a_labels_gradient_passes_through_its_mean(tmp_path):
    G = load_generator(write_network(tmp_path / "g.safetensors", SHAPES["named"], OURS), "cpu")
    z, labels = G.latents(range(3)), LABELS.clone().requires_grad_()
    ws = G.map(z, labels, 0.0)
    torch.testing.assert_close(ws, G.map(z, LABELS, 0.0))
    assert torch.autograd.grad(ws.sum(), labels)[0].abs().min() > 0


@pytest.mark.parametrize("kind", ["rgb", "clipped"])
@pytest.mark.parametrize("name", ["g.safetensors", "g.pkl"])
def test_an_export_truncates_as_its_source_does(kind, name, clipped, tmp_path):
    source = clipped if kind == "clipped" else write_network(tmp_path / "source.safetensors", SHAPES[kind], OURS)
    output, G = exported(source, tmp_path / name), load_generator(source, "cpu")
    z, labels = G.latents(range(3)), LABELS[:, : G.shape.label_dim]
    expected = G.map(z, labels, 0.3)
    torch.testing.assert_close(load_generator(output, "cpu").map(z, labels, 0.3), expected)
    if name == "g.pkl":
        torch.testing.assert_close(unpickled(output)["G_ema"].mapping(z, labels, truncation_psi=0.3), expected)


def test_rosinalitys_checkpoint_holds_the_true_mean(tmp_path):
    settings = OURS | {"generator.z_dim": 8, "generator.cbase": 32768, "generator.cmax": 512}
    source = write_network(tmp_path / "source.safetensors", DataShape(8, 8, 3), settings)
    mean = torch.load(exported(source, tmp_path / "g.pt"))["latent_avg"]
    assert_is_the_mean(mean, load_generator(source, "cpu"), torch.zeros(0))


def test_another_trainers_network_keeps_its_own_mean_through_an_export(tmp_path):
    succeed("export", f"--network={CONDITIONAL_PICKLE}", f"--output={tmp_path / 'g.safetensors'}")
    G = load_generator(tmp_path / "g.safetensors", "cpu")
    assert torch.equal(G.map(G.latents([0]), torch.eye(1, G.shape.label_dim), 0.0)[0, 0], G.mapping.w_avg)
    files = CONDITIONAL_PICKLE, tmp_path / "g.safetensors"
    assert np.array_equal(*(generated(file, tmp_path, [0], "--class=1", "--trunc=0.5") for file in files))


def colour_of(G, ws):
    return to_pixels(G.synthesize(ws)).mean((0, 1, 2))


def test_a_class_keeps_its_colour_where_its_mean_style_would_not(clipped):
    G = load_generator(clipped, "cpu")
    z, labels = G.latents(range(256)), LABELS[:1].expand(256, -1)
    ws, centre = G.map(z, labels), G.map(z[:1], labels[:1], 0.0)
    mean, colour = ws.mean(0, keepdim=True), colour_of(G, ws)
    assert np.abs(colour_of(G, mean) - colour).max() > 20 > 2 * np.abs(colour_of(G, centre) - colour).max()
    assert (centre - mean).norm() < 0.3 * ws.std(0).norm()


def test_that_colour_is_measured_without_the_callers_canvas_and_bends(clipped):
    plain, changed = (load_generator(clipped, "cpu") for _ in range(2))
    options = SamplingOptions(size=(48, 16), trunc=0.3)
    Editor(changed, LABELS[:1], options, Changes(bends=(Bend("invert", 1, 0),))).images([0])
    assert torch.equal(changed.mean_style(LABELS[:1]), plain.mean_style(LABELS[:1]))
