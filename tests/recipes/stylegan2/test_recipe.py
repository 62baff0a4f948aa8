import math

import numpy as np
import pytest
import torch
from PIL import Image

from dnnlib.devices import Placement
from dnnlib.randomness import Draws
from dnnlib.settings import build
from tests.support import TINY_SETTINGS, cli, make_zip, read_lines, run_tiny, state_of, tensors_of
from training.data.shape import DataShape
from training.engine.folder import snapshots_in
from training.engine.inputs import sample_inputs
from training.engine.progress import Progress
from training.engine.rounds import Trainables, run_round
from training.networks.layers import minibatch_stddev
from training.networks.stylegan2.generator import Generator
from training.recipes.base import ema_decay
from training.recipes.stylegan2 import StyleGAN2, StyleGAN2Config
from training.runs.launch import make_plan
from training.runs.request import make_request


def tiny_recipe(**settings):
    config = build(StyleGAN2Config, TINY_SETTINGS | {"generator.cmax": 32, "discriminator.cmax": 32} | settings)
    return StyleGAN2(config, DataShape(32, 32, 3), Placement(torch.device("cpu")))


@pytest.mark.parametrize(
    ("size", "precision", "weights"),
    [((1024, 1024), "fp16", 30_370_060), pytest.param((768, 512), "bf16", None, marks=pytest.mark.slow)],
)
def test_all_phases_of_a_full_size_network_run_on_meta(tmp_path, size, precision, weights):
    data = make_zip(tmp_path / "data.zip", count=2, size=size)
    options = {"data": data, "cfg": "paper1024", "augpipe": "bgcfnc", "device": "cpu", "precision": precision}
    plan = make_plan(make_request(options | {"cond": weights is None}))
    placement = Placement(torch.device("meta"), precision)
    recipe = plan.build_recipe(placement.device)
    if weights:  # the published size of the 1024-pixel generator
        assert sum(parameter.numel() for parameter in recipe.G.parameters()) == weights
    trainables, phases = Trainables(recipe.modules), recipe.phases(Progress())
    assert [phase.name for phase in phases] == ["Gmain", "Greg", "Dmain", "Dreg"]
    for phase in phases:
        trainables.select(phase)
        result = run_round(phase, sample_inputs(phase, 4, plan.data, placement), torch.ones((), device="meta"))
        used = [(g, p) for g, p in zip(result.gradients, phase.optimizer.parameters, strict=True) if g is not None]
        assert len(used) > 0.75 * len(result.gradients)
        assert all(g.is_meta and g.shape == p.shape and g.dtype == torch.float32 for g, p in used)
        assert all(values.shape == (4,) for values in result.statistics.values())


@pytest.mark.parametrize(
    ("size", "channels", "options"),
    [
        pytest.param((1024, 1024), 3, {"cbase": 2048, "cmax": 8, "batch": 2, "mbstd_group": 2}, marks=pytest.mark.slow),
        pytest.param((96, 64), 3, {"cbase": 256, "aug": "fixed", "p": 0.8, "cond": True}, marks=pytest.mark.slow),
        ((8, 8), 1, {"augpipe": "bgcfnc", "batch": 3}),
        ((28, 28), 4, {"precision": "bf16"}),
        ((16, 16), 3, {"precision": "fp16"}),
        ((16, 16), 3, {"cfg": "cifar", "gamma": 0, "subset": 3, "mirror": True}),
    ],
)
def test_two_real_steps_and_a_picture(tmp_path, size, channels, options):
    data = make_zip(tmp_path / "data.zip", count=4, size=size, channels=channels)
    folder = run_tiny(data, tmp_path, 2, **options)
    first, second = (tensors_of(path) for path in snapshots_in(folder))
    for name in ("G.synthesis.b8.conv0.weight", "D.b8.conv1.weight"):
        assert second[name].dtype == torch.float32
        assert 0 < (second[name] - first[name]).abs().max() < 0.1
    assert state_of(folder).health.skipped == 0
    assert Image.open(folder / "fakes_init.png").size == (2 * size[0], 2 * size[1])

    label = ["--class=1"] if options.get("cond") else []
    assert cli("generate", f"--network={folder}", "--seeds=3", *label, f"--outdir={tmp_path}").exit_code == 0
    picture = np.atleast_3d(Image.open(tmp_path / "seed0003.png"))
    assert picture.shape[:2] == size[::-1]
    assert picture.std() > 1


def test_grids_are_made_in_rounds(tiny_zip, tmp_path, monkeypatch):
    sizes, render = [], Generator.render
    monkeypatch.setattr(Generator, "render", lambda G, z, *rest: sizes.append(len(z)) or render(G, z, *rest))
    run_tiny(tiny_zip, tmp_path, 10, batch_gpu=4)
    assert max(sizes) == 4
    assert sum(sizes) < 80  # three grids, together fewer pictures than the run trains on


def test_start_values():
    recipe = tiny_recipe(**{"generator.z_dim": 64, "generator.w_dim": 64})
    recipe.initialise()
    tensors = recipe.tensors()
    for name, spread in [
        ("G.mapping.fc1.weight", 100),
        ("G.synthesis.b32.conv1.noise_const", 1),
        ("D.b4.fc.weight", 1),
    ]:
        assert tensors[name].std() == pytest.approx(spread, rel=0.1)
    assert (tensors["G.synthesis.b8.torgb.affine.bias"] == 1).all()
    assert not tensors["G.synthesis.b8.conv0.bias"].any()
    assert not torch.equal(tensors["D.b8.conv0.weight"], tensors["D.b8.conv1.weight"])
    assert torch.equal(tensors["G.synthesis.b4.const"], tensors["G_ema.synthesis.b4.const"])


def test_lazy_regularisers_correct_adam_and_weigh_by_their_interval():
    recipe = tiny_recipe()
    for name, pace in [("G", 4 / 5), ("D", 16 / 17)]:
        optimizer = recipe.optimizers[name]
        assert (optimizer.lr, *optimizer.betas) == pytest.approx((0.002 * pace, 0, 0.99**pace))
    assert [(phase.every, phase.weight) for phase in recipe.phases(Progress())] == [(1, 1), (4, 4), (1, 1), (16, 16)]
    plain = tiny_recipe(**{"loss.gamma": 0, "loss.pl_weight": 0})
    assert [phase.name for phase in plain.phases(Progress())] == ["Gmain", "Dmain"]
    assert plain.optimizers["D"].lr == 0.002


def test_mixing_draws_one_cutoff_per_sample():
    uses_second = tiny_recipe().phases(Progress())[0].draw(Draws((0,), 5000))["uses_second"]
    cutoffs = np.bincount((~uses_second).sum(1), minlength=9) / 5000  # 8 of 8 means no mixing
    assert cutoffs == pytest.approx([0] + [0.9 / 7] * 7 + [0.1], abs=0.015)
    assert (np.diff(uses_second.astype(int)) >= 0).all()


def test_running_state_and_ema_after_two_steps(tiny_zip, tmp_path):
    folder = run_tiny(tiny_zip, tmp_path, 2, precision="fp64", set={"ema.ramp": 2})
    first, second = (tensors_of(path) for path in snapshots_in(folder))
    name = "synthesis.b8.conv0.weight"
    assert torch.equal(first[f"G_ema.{name}"], first[f"G.{name}"])
    expected = second[f"G.{name}"].lerp(first[f"G_ema.{name}"], 0.5 ** (8 / 16))
    assert (second[f"G_ema.{name}"] - expected).abs().max() < 1e-14
    assert torch.equal(second["G_ema.mapping.w_avg"], second["G.mapping.w_avg"])
    assert 0 < first["G.mapping.w_avg"].abs().max() < 0.002 * 5

    # With the mean still at 0, each penalty is a squared length, and the mean length is at most their RMS.
    rms = math.sqrt(read_lines(folder / "stats.jsonl")[0]["Loss/pl_penalty"]["mean"])
    assert 0.8 * rms < first["path_length.mean"] / 0.01 <= rms
    assert second["path_length.mean"] == first["path_length.mean"]


def test_ema_decay():
    assert ema_decay(32, 10**9, 10, 0.05) == pytest.approx(0.5 ** (32 / 10_000))
    assert ema_decay(32, 1000, 10, 0.05) == pytest.approx(0.5 ** (32 / 50))
    assert ema_decay(32, 0, 10, 0) == pytest.approx(0.5 ** (32 / 10_000))


def test_freezed_counts_from_the_input(tiny_zip, tmp_path):
    first, second = (tensors_of(path) for path in snapshots_in(run_tiny(tiny_zip, tmp_path, 2, freezed=5)))
    still = {
        name.rpartition(".")[0] for name in first if name.startswith("D.") and torch.equal(first[name], second[name])
    }
    assert still == {"D.b16.fromrgb", "D.b16.conv0", "D.b16.conv1", "D.b16.skip", "D.b8.conv0"}


def test_deviation_groups_are_contiguous_and_the_last_may_be_short():
    x = torch.randn(7, 3, 4, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    expected = [(part.var(0, correction=0) + 1e-8).sqrt().mean().item() for part in x.split(4) for _ in part]
    assert minibatch_stddev(x, 4)[:, -1, 2, 1].tolist() == pytest.approx(expected, rel=1e-12)
