"""Reading StyleGAN3's pickles. tests/recipes/stylegan3 compares what they draw."""

from functools import partial

import numpy as np
import pytest
import torch

from dnnlib.errors import SteadyGANError
from dnnlib.restricted_pickle import Call, parse
from dnnlib.settings import tagged
from tests.recipes.stylegan2.nvidia_files import REFERENCE, dumps, open_reference
from training.checkpoints.nvidia.parts import assemble
from training.checkpoints.nvidia.pytorch import read_generator
from training.checkpoints.nvidia.reader import ALLOWED_NAMES, DICT_CLASSES, read_pickle
from training.data.shape import DataShape
from training.inference.load import load_generator
from training.recipes.stylegan3 import StyleGAN3Config

T, R = REFERENCE / "sg3t-cond-rgb32.pkl", REFERENCE / "sg3r-rgb32.pkl"


@pytest.fixture(scope="module")
def parsed():
    return parse(R.read_bytes(), ALLOWED_NAMES, DICT_CLASSES)[0]["G_ema"]


@pytest.mark.parametrize(("path", "labels", "own"), [(T, 3, (1, 3, False)), (R, 0, (2, 1, True))], ids="TR")
def test_the_settings_agree_with_the_flags_that_trained_it(path, labels, own):
    model = read_pickle(path)
    assert (model.recipe, model.shape, model.lacks) == ("stylegan3", DataShape(32, 32, 3, labels), ())
    assert set(tagged(StyleGAN3Config, "shape")) <= set(model.settings)
    for network in ("generator", "discriminator"):
        assert (model.settings[f"{network}.cbase"], model.settings[f"{network}.cmax"]) == (256, 12)
    assert tuple(model.settings[f"generator.{key}"] for key in ("widening", "kernel", "radial")) == own
    assert {name.partition(".")[0] for name in model.tensors} == {"G", "D", "G_ema"}


def test_a_lone_generator_with_its_defaults_spelled_out(tmp_path):
    G = open_reference(R)["G_ema"]
    G.state["_init_kwargs"] |= {"num_layers": np.int64(14), "first_cutoff": 2, "conv_clamp": 256, "num_fp16_res": 4}
    (tmp_path / "G.pkl").write_bytes(dumps(G))
    ours, stored = load_generator(tmp_path / "G.pkl", "cpu"), np.load(R.with_suffix(".npz"))
    torch.testing.assert_close(ours(torch.tensor(stored["z"][:1])), torch.tensor(stored["image"][:1]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"use_radial_filters": False}, r"G_ema.synthesis.L0_36_24.down_filter is not the filter"),
        ({"filter_size": 4}, r"L0_36_24.up_filter is not the filter"),
        ({"margin_size": 8}, r"G_ema.synthesis.L0_32_24.weight is missing"),
        ({"conv_clamp": None}, "conv_clamp of G_ema.synthesis.L0_36_24 is 256"),
        ({"num_layers": 10**9}, "generator.layers must be at most"),
        ({"num_critical": 14}, "must be above generator.critical_layers"),
        ({"img_resolution": 48}, "its resolution is 48"),
    ],
)
def test_arguments_that_disagree_with_the_tensors(parsed, arguments, message):
    state = parsed.args[0]["state"]
    changed = Call(parsed.name, ({"state": state | {"_init_kwargs": state["_init_kwargs"] | arguments}},))
    with pytest.raises(SteadyGANError, match=message):
        assemble("a test", {"G_ema": partial(read_generator, changed, "G_ema")}, (), R.stat().st_size)


def test_a_filter_that_is_slightly_off(tmp_path):
    G = open_reference(T)["G_ema"]
    G.at("synthesis.L3_36_12").state["_buffers"]["up_filter"][5] += 1e-5
    (tmp_path / "G.pkl").write_bytes(dumps(G))
    with pytest.raises(SteadyGANError, match=r"L3_36_12\.up_filter is not the filter"):
        read_pickle(tmp_path / "G.pkl")
