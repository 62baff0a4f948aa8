"""Whole phases on the fused kernels, against the stock ops."""

from functools import partial

import pytest
import torch

from dnnlib.devices import Placement
from dnnlib.ops.fused import launch
from dnnlib.ops.modes import fused_kernels
from dnnlib.randomness import generator
from tests.support import FUSED_DEVICES, make_zip, tiny_options
from training.engine.inputs import Share, taker
from training.engine.progress import Progress, schedule
from training.engine.rounds import CompiledRounds, Trainables, run_round
from training.runs.launch import make_plan
from training.runs.request import make_request

PHASES = ["Gmain", "Greg", "Dmain", "Dreg"]


def first_round(data, name, device, precision, count=4, **options):
    """With every weight away from its start, where biases and noise strengths are 0."""
    plan = make_plan(make_request(tiny_options(data, None, cond=True, precision=precision, **options)))
    placement = Placement(torch.device(device), precision)
    recipe = plan.build_recipe(placement.device)
    recipe.initialise()
    for key, weight in recipe.modules.named_parameters():
        weight.detach().add_(torch.tensor(generator(key).normal(0, 0.2, weight.shape)).to(weight))
    update = next(u for u in schedule(recipe.phases(Progress()), Progress(), 0)[0] if u.phase.name == name)
    items = torch.arange(count).numpy()
    share = Share(update, range(count), plan.data, taker(items, plan.data.pictures(items)), placement)
    Trainables(recipe.modules).select(update.phase)
    return update.phase, share.round(range(count)), torch.ones((), dtype=placement.dtype, device=device)


def assert_same_round(fused, stock, tolerance):
    largest = max(gradient.abs().max() for gradient in stock.gradients if gradient is not None)
    assert largest > 1e-6
    for ours, theirs in zip(fused.gradients, stock.gradients, strict=True):
        if ours is None or theirs is None:
            assert all(gradient is None or not gradient.any() for gradient in (ours, theirs))
        else:
            assert (ours - theirs).abs().max() <= tolerance * theirs.abs().max()
    torch.testing.assert_close(fused[1:], stock[1:], rtol=tolerance, atol=tolerance)


def assert_fused_is_stock(round_, tolerance, monkeypatch, run=run_round):
    pytest.importorskip("triton")  # not for the whole file, which others import
    kernels, stock = set(), run_round(*round_)
    monkeypatch.setattr(launch, "launch", lambda name, *a, f=launch.launch, **k: kernels.add(name) or f(name, *a, **k))
    with fused_kernels():
        assert_same_round(run(*round_), stock, tolerance)
    assert {"activation.forward", "activation.backward"} <= kernels and kernels & {"fir.blur", "fir.resample"}


@pytest.mark.parametrize("device", FUSED_DEVICES)
@pytest.mark.parametrize("name", PHASES)
def test_gradients_with_ada(tmp_path, monkeypatch, name, device):
    data = make_zip(tmp_path / "a.zip", count=4, size=(8, 8))
    assert_fused_is_stock(first_round(data, name, device, "fp32", cbase=32), 1e-4, monkeypatch)


@pytest.mark.cuda
@pytest.mark.parametrize("name", PHASES)
def test_gradients_of_a_larger_network(tmp_path, monkeypatch, name):
    """In fp64: among so many activations, fp32's rounding would move some across their kink."""
    data = make_zip(tmp_path / "a.zip", count=4, size=(96, 64))
    assert_fused_is_stock(first_round(data, name, "cuda", "fp64", cbase=2048, cmax=128), 1e-9, monkeypatch)


@pytest.mark.parametrize("device", FUSED_DEVICES)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Gmain", {"set": {"generator.clamp": 0.5, "discriminator.clamp": 0.5}}),
        ("Dreg", {"freezed": 2, "set": {"discriminator.architecture": "orig", "discriminator.clamp": 0}}),
        ("Greg", {"cfg": "mspie"}),
        ("Greg", {"set": {"generator.connections": "resnet"}}),
    ],
    ids=["clamped", "frozen", "mspie", "resnet"],
)
def test_other_networks(tmp_path, monkeypatch, name, options, device):
    data = make_zip(tmp_path / "a.zip", count=4, size=(8, 8) if "cfg" not in options else (16, 16), channels=1)
    assert_fused_is_stock(first_round(data, name, device, "fp64", 1, aug="noaug", **options), 1e-9, monkeypatch)


@pytest.mark.parametrize("device", FUSED_DEVICES)
@pytest.mark.parametrize("name", ["Greg", "Dreg"])
def test_compiled_rounds_use_the_kernels_too(capsys, tmp_path, monkeypatch, name, device):
    round_ = first_round(make_zip(tmp_path / "a.zip", count=4, size=(8, 8), channels=1), name, device, "fp64", 1)
    if (name, device) == ("Greg", "cpu"):  # its trace is the point; g++ would take a minute over it
        monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    assert_fused_is_stock(round_, 1e-9, monkeypatch, CompiledRounds())
    assert "cannot be compiled" not in capsys.readouterr().err
