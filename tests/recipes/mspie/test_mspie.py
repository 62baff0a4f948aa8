"""The paper's shapes, the encodings, the choice of sizes, and generation at several."""

import math
from collections import Counter

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from dnnlib.devices import Placement
from dnnlib.errors import SteadyGANError
from dnnlib.ops.activation import Readers
from dnnlib.randomness import Draws
from dnnlib.settings import build
from tests.recipes.mspie.tiny import CASES
from tests.support import cli, make_zip, run
from training.data.shape import DataShape
from training.engine.model import SavedModel
from training.engine.progress import Progress
from training.networks.interfaces import SamplingOptions
from training.networks.mspie import Encoding, ScalesConfig, Sizes, quadrant_means
from training.recipes.stylegan2 import MSPIE, MSPIEConfig
from training.runs.preset import load_preset, resolve

NARROW = {f"{network}.cmax": 6 for network in ("generator", "discriminator")} | {
    "generator.z_dim": 8,
    "generator.w_dim": 8,
    "generator.map_depth": 1,
}
LIKE = torch.zeros((), dtype=torch.float64)


def make(shape, settings=NARROW, device="cpu"):
    config = build(MSPIEConfig, resolve("mspie", load_preset("mspie").settings | settings, shape))
    return MSPIE(config, shape, Placement(torch.device(device)))


def sampler_for(shape, settings=NARROW):
    recipe = make(shape, settings)
    recipe.initialise()
    return MSPIE.load_generator(recipe.config, SavedModel("", "mspie", {}, shape, recipe.tensors()))


def test_the_preset_is_a_256_pixel_stylegan2_for_512_pixel_data():
    recipe = make(DataShape(512, 512, 3), {}, "meta")
    synthesis = recipe.G.synthesis
    assert [size.width for size in recipe.sizes.trained] == [256, 384, 512]
    assert [len(block.conv1.weight) for block in synthesis.blocks] == [512, 512, 512, 512, 512, 256, 128]
    assert synthesis.b4.conv1.weight.shape == (512, 512, 3, 3)
    assert not [name for name in recipe.G.state_dict() if "const" in name]
    assert recipe.D.b4.fc.weight.shape == (512, 512 * 2 * 2)
    assert {(phase.batch, phase.group) for phase in recipe.every_phase() if phase.name == "Dmain"} == {(24, 3)}


@pytest.mark.parametrize(
    ("data", "config", "expected"),
    [
        ((32, 32), {}, [(16, 16), (24, 24), (32, 32)]),
        ((32, 32), {"cell": 8}, [(32, 32), (48, 48), (64, 64)]),
        ((896, 896), {"grids": (4, 8, 14)}, [(256, 256), (512, 512), (896, 896)]),
        ((48, 32), {}, [(24, 16), (36, 24), (48, 32)]),
    ],
)
def test_the_sizes_follow_from_the_data(data, config, expected):
    assert [
        (size.width, size.height) for size in Sizes(ScalesConfig(**config), DataShape(*data, 3)).trained
    ] == expected


@pytest.mark.parametrize(
    ("data", "config", "message"),
    [
        ((28, 28), {}, "--resolution=32x32"),
        ((8, 8), {}, "--resolution=16x16"),
        ((35, 32), {}, "--resolution=36x32"),
        ((40, 40), {"cell": 8}, "4 or 6 or 8"),
        ((24, 24), {"cell": 6}, "power of two"),
        ((32, 32), {"grids": (1, 4, 8)}, "at least 2"),
        ((32, 32), {"grids": (4, 8)}, "one number for each"),
        ((32, 32), {"probabilities": (0, 0, 0)}, "not all 0"),
    ],
)
def test_unsuitable_sizes_are_refused(data, config, message):
    with pytest.raises(SteadyGANError, match=message):
        Sizes(ScalesConfig(**config), DataShape(*data, 3))


def test_sizes_come_with_their_probabilities_and_follow_the_seed():
    sizes = Sizes(ScalesConfig(probabilities=(6, 1, 3)), DataShape(32, 32, 1))
    first, second = ([sizes.at_step(seed, step).width for step in range(1500)] for seed in (0, 1))
    shares = {width: count / len(first) for width, count in Counter(first).items()}
    assert shares == pytest.approx({16: 0.6, 24: 0.1, 32: 0.3}, abs=0.04)
    assert first != second


def test_all_phases_of_a_step_work_at_its_size():
    recipe, reals = make(DataShape(32, 32, 1)), {"real": torch.zeros(1, 1, 32, 32)}
    for step in range(12):
        side = recipe.sizes.at_step(0, step).width
        Gmain, Greg, Dmain, Dreg = recipe.phases(Progress(step))
        objectives = Gmain.loss.__self__, Dmain.loss.__self__, Dreg.loss.args[0]
        assert {objective.G.shape.width for objective in objectives} == {side}
        assert Greg.draw(Draws((0,), 1))["direction"].shape == (1, side, side)
        assert {phase.prepare(reals)["real"].shape[2:] for phase in (Dmain, Dreg)} == {(side, side)}


def test_sinusoids_extend_a_smaller_grid_around_position_100():
    encoding = Encoding("sinusoids", 12)
    small, large = encoding(4, 4, LIKE), encoding(6, 8, LIKE)
    torch.testing.assert_close(large[:, :, 1:5, 2:6], small)
    expected = [
        f(position / period) for position in (101.5, 98.5) for f in (math.sin, math.cos) for period in (1, 100, 1e4)
    ]
    assert small[0, :, 0, 3].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["constant", "coordinates", "resized-sinusoids"])
def test_the_other_encodings_stretch_it(name):
    encoding = Encoding(name, 8)
    for parameter in encoding.parameters():
        parameter.data.normal_(generator=torch.Generator().manual_seed(0))
    small, large = encoding(4, 4, LIKE), encoding(7, 7, LIKE)
    assert small.std((2, 3)).max() > 0.5
    torch.testing.assert_close(large[:, :, ::2, ::2], small)
    torch.testing.assert_close(large[:, :, 0, 1], small[:, :, 0, :2].mean(2))


@pytest.mark.parametrize("size", [(2, 2), (4, 6), (5, 7)])
def test_the_discriminators_pooling_is_adaptive_average_pooling(size):
    x = torch.randn(2, 3, *size, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(quadrant_means(x), F.adaptive_avg_pool2d(x, 2))


def test_the_generator_convolves_and_then_doubles_bilinearly():
    layer = sampler_for(DataShape(16, 16, 1)).network.synthesis.b8.conv0.double()
    x, w = (torch.from_numpy(np.random.default_rng(0).standard_normal(shape)) for shape in ((1, 6, 3, 5), (1, 8)))
    weight = layer.weight * layer.affine(w)[:, :, None, None]
    weight = weight / weight.flatten(1).norm(dim=1)[:, None, None, None]
    doubled = F.interpolate(F.conv2d(x, weight, padding=1), scale_factor=2, mode="bilinear", align_corners=True)
    styles = layer.affine(w)
    maps, _ = layer(x * styles[:, :, None, None], styles, "none", layer.noise_strength, layer.bias, Readers(x.dtype))
    torch.testing.assert_close(maps, F.leaky_relu(doubled, 0.2) * math.sqrt(2))


@pytest.mark.parametrize("encoding", ["constant", "coordinates", "resized-sinusoids", "sinusoids"])
def test_every_encoding_generates_at_several_sizes(encoding):
    sampler, labels = sampler_for(DataShape(16, 16, 4), NARROW | {"scales.encoding": encoding}), torch.zeros(2, 0)
    for size, expected in ((None, (16, 16)), ((8, 8), (8, 8)), ((22, 4), (4, 22))):
        pictures = sampler.sample([0, 1], labels, SamplingOptions(size=size))
        assert pictures.shape == (2, 4, *expected)
        assert not torch.allclose(*pictures)
    torch.testing.assert_close(*sampler.sample([0, 1], labels, SamplingOptions(trunc=0)))


@pytest.mark.parametrize("size", [(30, 32), (4, 32)])
def test_an_impossible_size_is_answered_with_the_possible_ones(size):
    with pytest.raises(SteadyGANError, match=r"multiple of 4, from 8 up. It was trained at 16x16, 24x24, 32x32"):
        sampler_for(DataShape(32, 32, 1)).sample([0], torch.zeros(1, 0), SamplingOptions(size=size))


def test_a_run_on_rectangles_generates_at_the_size_asked_for(tmp_path):
    data = {"data": make_zip(tmp_path / "wide.zip", count=6, size=(24, 16), channels=1)}
    folder = run(**CASES[0].flags(data, tmp_path, kimg=0.006, cond=False, set={"scales.encoding": "constant"}))
    result = cli("generate", f"--network={folder}", "--seeds=0", "--size=18x12", f"--outdir={tmp_path / 'out'}")
    assert result.exit_code == 0, result.output
    assert [Image.open(path).size for path in (tmp_path / "out").iterdir()] == [(18, 12)]


def test_privacy_is_refused(tmp_path):
    with pytest.raises(SteadyGANError, match="no private mode"):
        run(**CASES[0].flags(CASES[0].data(tmp_path), tmp_path, dp_epsilon=10))
