"""StyleGAN3's presets, schedule, transfers and fused rounds."""

import pytest
import torch

from dnnlib.errors import SteadyGANError
from dnnlib.ops.fused import launch
from dnnlib.ops.modes import fused_kernels
from dnnlib.randomness import Draws
from tests.recipes.stylegan2.test_fused import assert_same_round, first_round
from tests.recipes.stylegan3.tiny import SETTINGS, SMALL
from tests.support import FUSED_DEVICES, make_zip, run, tensors_of
from training.data.shape import DataShape
from training.engine.progress import Progress
from training.engine.rounds import run_round, trace_round
from training.inference.load import read_network
from training.networks.layers import init_weights
from training.networks.stylegan3.config import GeneratorConfig, bands_of
from training.networks.stylegan3.generator import Generator
from training.runs.launch import make_plan
from training.runs.request import make_request

CONFIG_R = {"widening": 2, "kernel": 1, "radial": True}


def planned(folder, cfg, size=(16, 16), **options):
    flags = {"data": make_zip(folder / f"{size[0]}.zip", count=4, size=size), "outdir": folder, "cfg": cfg}
    return make_plan(make_request(flags | {"device": "cpu"} | options))


@pytest.mark.parametrize(
    ("config", "weights", "name"), [({}, 22_313_167, "L10_1044_81"), (CONFIG_R, 15_093_151, "L10_1044_161")]
)
def test_the_published_sizes(config, weights, name):
    with torch.device("meta"):
        G = Generator(GeneratorConfig(**config), DataShape(1024, 1024, 3))
    assert sum(weight.numel() for weight in G.parameters()) == weights
    assert hasattr(G.synthesis, name) and G.num_ws == 16


def test_nvidias_defaults(tmp_path):
    recipe = planned(tmp_path, "stylegan3-r", (128, 128), batch=64, cbase=16384).build_recipe(torch.device("meta"))
    assert [(phase.name, phase.every) for phase in recipe.fixed_phases] == [("Gmain", 1), ("Dmain", 1), ("Dreg", 16)]
    G, D = recipe.optimizers["G"], recipe.optimizers["D"]
    assert (G.lr, G.betas, D.lr) == (0.0025, (0, 0.99), pytest.approx(0.002 * 16 / 17))
    assert recipe.G.synthesis.layers[-2].band.channels == 2 * recipe.D.blocks[0].level.channels == 256
    assert (recipe.config.loss.gamma, recipe.config.ema.half_life_kimg, recipe.G.mapping.depth) == (0.25, 20, 2)
    sigmas = [recipe.progress_stats(Progress(images=n))["Progress/blur_sigma"] for n in (0, 100_000, 400_000)]
    assert sigmas == [10, 7.5, 0]


@pytest.mark.parametrize("cfg", ["stylegan3-r", "stylegan3-t"])
def test_the_blur_ends_early_in_a_short_run(tmp_path, cfg):
    recipe = planned(tmp_path, cfg, kimg=100, set={"blur.sigma": 10}).build_recipe(torch.device("meta"))
    assert [recipe.progress_stats(Progress(images=n))["Progress/blur_sigma"] for n in (10_000, 20_000)] == [5, 0]
    assert not recipe.caveats()


def test_the_blur_keeps_one_shape_until_it_ends(tmp_path):
    recipe = planned(tmp_path, "stylegan3-r", kimg=100, set={"blur.fade_kimg": 200}).build_recipe(torch.device("meta"))
    for index in range(3):
        early, late, over = (recipe.phases(Progress(images=n))[index].draw(Draws((), 2)) for n in (0, 190_000, 195_000))
        assert early["blur"].shape == late["blur"].shape == (2, 61) and "blur" not in over
        assert (early["blur"][0] > 0).sum() == 61 and (late["blur"][0] > 0).sum() == 3
    assert "never sees a sharp picture" in recipe.caveats()[0]


@pytest.mark.parametrize(
    ("setting", "message"),
    [({"layers": 2}, "above generator.critical"), ({"first_cutoff": 5}, "below 4.28"), ({"kernel": 2}, "odd")],
)
def test_settings_that_make_no_network(setting, message):
    with pytest.raises(SteadyGANError, match=message):
        bands_of(GeneratorConfig(**setting), DataShape(32, 32, 3))


@pytest.mark.parametrize("size", [(48, 32), (40, 56)], ids=str)
def test_a_rectangle_is_a_wider_window_on_the_same_picture(size):
    config = GeneratorConfig(z_dim=4, w_dim=4, cmax=4, layers=4)
    square, wide = (Generator(config, DataShape(*each, 1)).requires_grad_(False) for each in ((32, 32), size))
    for G in (square, wide):
        init_weights(G, 0)
    ws, (left, top) = square.map(square.latents([1])), ((side - 32) // 2 for side in size)
    picture, middle = wide.synthesize(ws), square.synthesize(ws)
    assert picture.shape[2:] == size[::-1] and middle.std() > 0.01
    assert (picture[:, :, top : top + 32, left : left + 32] - middle).abs().max() < 0.05 * middle.std()
    shifted = wide.moved(ws, (4 / size[0], -2 / size[1]), 0)
    assert (shifted[:, :, :-2, 4:] - picture[:, :, 2:, :-4]).abs().max() < 0.05 * middle.std()


def test_a_transfer_to_another_size_matches_layers_by_place_and_has_no_blur(tmp_path):
    flags = {"cfg": "stylegan3-r", "cmax": 2, "batch": 4, "kimg": 0.004, "device": "cpu", "set": SETTINGS}
    source = run(data=make_zip(tmp_path / "small.zip", count=4, size=(8, 8), channels=1), outdir=tmp_path, **flags)
    plan = planned(tmp_path, "stylegan3-r", init_from=str(source))
    values, old = (
        plan.build_recipe(torch.device("cpu")).transfer_tensors(read_network(source)[1].model),
        tensors_of(source),
    )
    assert plan.config.blur.sigma == 0
    assert not [name for name, value in values.items() if name.startswith("G") and value is None]
    assert torch.equal(values["G.synthesis.L1_18_4.weight"], old["G.synthesis.L1_10_4.weight"])
    assert torch.equal(values["G.synthesis.L3_16_3.bias"], old["G.synthesis.L3_8_1.bias"].expand(3))


@pytest.mark.parametrize("device", FUSED_DEVICES)
@pytest.mark.parametrize(("cfg", "traced"), [("stylegan3-t", False), ("stylegan3-r", True)])
def test_a_fused_round_is_the_stock_one(cfg, traced, device, tmp_path, monkeypatch):
    pytest.importorskip("triton")
    data, kernels = make_zip(tmp_path / "a.zip", count=4, size=(8, 8), channels=1), set()
    settings = SMALL | {"generator.layers": 2, "generator.filter_size": 6, "generator.clamp": 1}
    round_ = first_round(data, "Gmain", device, "fp64", 1, cfg=cfg, cmax=2, aug="noaug", set=settings)
    stock = run_round(*round_)
    monkeypatch.setattr(launch, "launch", lambda name, *a, f=launch.launch, **k: kernels.add(name) or f(name, *a, **k))
    with fused_kernels():
        fused = type(stock)(*trace_round(*round_)(dict(round_[1]), round_[2])) if traced else run_round(*round_)
    assert_same_round(fused, stock, 1e-9)
    assert {"filtered.filtered", "filtered.filtered_backward"} <= kernels
