import dataclasses

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from dnnlib.devices import Placement
from dnnlib.errors import SteadyGANError
from dnnlib.restricted_pickle import ARRAY_NAMES, Call, parse
from dnnlib.settings import build
from tests.recipes.r3gan.files import NEW, OLD, at, dumps, opened, read
from tests.support import cli, make_zip, run, tensors_of
from training.checkpoints.nvidia.parts import assemble
from training.checkpoints.r3gan import NAMES, is_network, read_network
from training.data.shape import DataShape
from training.recipes.r3gan import R3GAN, R3GANConfig
from training.runs.transfer import start_values

BLOCK = "MainLayers.1.Layers.1"


@pytest.fixture(scope="module")
def model():
    return read(OLD.read_bytes())


def test_the_shapes_give_the_architecture(model):
    assert model.shape == DataShape(16, 16, 3)
    for network in ("generator", "discriminator"):
        lists = [model.settings[f"{network}.{key}"] for key in ("widths", "blocks", "group_channels")]
        assert lists == [(16, 8, 8), (2, 1, 3), (8, 8, 4)]
    assert not model.tensors["G.grid.weight"].equal(model.tensors["G_ema.grid.weight"])


def test_generate_takes_a_pickle(tmp_path):
    assert cli("generate", f"--network={NEW}", "--seeds=1", "--class=1", f"--outdir={tmp_path}").exit_code == 0
    with np.load(NEW.with_suffix(".npz")) as stored, Image.open(tmp_path / "seed0001.png") as picture:
        assert np.abs(np.array(picture).astype(int) - stored["pixels"][1]).max() <= 1


def test_a_run_starts_from_a_pickle(model, tmp_path):
    """At a rate of 0, its first snapshot holds what it took."""
    flags = {"cfg": "r3gan", "device": "cpu", "batch": 2, "kimg": 0.002, "glr": 0, "dlr": 0, "aug": "noaug"}
    taken = tensors_of(run(**flags, data=make_zip(tmp_path / "a.zip", count=2), outdir=tmp_path, init_from=OLD))
    assert all(taken[name].equal(tensor) for name, tensor in model.tensors.items() if not name.startswith("G_ema."))


def test_the_average_alone_with_the_plain_ops_names(model):
    data = dumps({"G_ema": opened(OLD, lambda name: name.replace("CUDA", "Reference"))["G_ema"], "D": None})
    assert b"BiasedActivationReference" in data
    alone = read(data).tensors
    assert alone.keys() == {name for name in model.tensors if name.startswith("G_ema.")}
    assert all(tensor.equal(model.tensors[name]) for name, tensor in alone.items())


def test_other_pickles_are_left_to_their_readers():
    stylegan = Call("training.networks.Generator", (), {"_modules": {"mapping": None, "synthesis": None}})
    assert not any(map(is_network, (None, [], {}, 3, stylegan)))


def with_tensor(path, value, table="_parameters"):
    def damage(G):
        module, _, name = path.rpartition(".")
        getattr(at(G, module), table)[name] = value

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (with_tensor(f"{BLOCK}.NonLinearity2.Bias", None), "G_ema.stages.1.blocks.0.filter.bias is missing"),
        (with_tensor(f"{BLOCK}.LinearLayer2.Layer.weight", torch.zeros(16, 8, 5, 5)), r"ours has \[16, 8, 3, 3\]"),
        (with_tensor(f"{BLOCK}.LinearLayer1.Layer.weight", torch.zeros(16)), r"has shape \[16\]"),
        (with_tensor("AggregationLayer.Layer.weight", torch.zeros(2, 8, 1, 1)), "2 channels"),
        (
            with_tensor("AggregationLayer.Layer.bias", torch.zeros(3)),
            "'AggregationLayer.Layer.bias', which ours does not",
        ),
        (with_tensor("AggregationLayer.Layer.weight", "text"), "AggregationLayer.Layer.weight is 'text'"),
        (with_tensor("MainLayers.0.Layers.0.Basis", torch.full((16, 4, 4), torch.nan)), "NaN or infinity"),
        (with_tensor("MainLayers.1.Layers.0.Resampler.Kernel", torch.ones(4, 4), "_buffers"), "not the filter"),
        (lambda G: at(G, "MainLayers")._modules.pop("1"), "1 stage"),
        (lambda G: at(G, BLOCK)._modules.update(again=at(G, BLOCK)), "too many layers"),
        (lambda G: delattr(at(G, BLOCK), "_buffers"), f"_buffers of G_ema.Model.{BLOCK} is None"),
    ],
    ids=range(11),
)
def test_a_damaged_network_is_refused(damage, message):
    G = opened(OLD)["G_ema"]
    damage(G)
    with pytest.raises(SteadyGANError, match=message):
        read(dumps({"G_ema": G}))


def test_a_discriminator_that_does_not_belong_is_left_out():
    for D, message in ((nn.Parameter(torch.zeros(1)), "D is a torch"), (opened(NEW)["D"], "It is for 32x32 RGB")):
        model = read(dumps({"G_ema": opened(OLD)["G_ema"], "D": D}))
        assert message in model.lacks[0] and all(name.startswith("G_ema.") for name in model.tensors)
        assert model.settings["discriminator.widths"] == (16, 8, 8)


def test_shared_tensors_cannot_fill_the_memory():
    G = parse(dumps(opened(OLD)["G_ema"]), ARRAY_NAMES | NAMES, ["collections.OrderedDict"])[0]
    with pytest.raises(SteadyGANError, match="far larger than the file"):
        assemble("a test", {"G_ema": lambda: read_network(G, "G_ema")}, (), file_size=1000)


def transferred_to(shape, source):
    config = build(R3GANConfig, R3GAN.transfer_settings(source))
    recipe = R3GAN(config, shape, Placement(torch.device("cpu")))
    recipe.initialise()
    values, _ = start_values(recipe, shape, source)
    for name, value in values.items():
        if value is not None:
            recipe.tensors()[name].copy_(value)
    return recipe, {name for name, value in values.items() if value is None}


@torch.no_grad()
def test_a_transfer_to_grey_pictures_with_labels_starts_from_the_same_pictures(model):
    (plain, _), (recipe, new) = (transferred_to(shape, model) for shape in (model.shape, DataShape(16, 16, 1, 2)))
    assert new == {"G.embed.weight", "G_ema.embed.weight", "D.embed.weight", "D.out.weight"}
    z, labels = plain.G.latents([0, 1]), torch.eye(2)
    grey = recipe.G(z, labels)
    torch.testing.assert_close(grey, plain.G(z, labels).mean(1, keepdim=True))
    torch.testing.assert_close(recipe.D.from_picture(grey), plain.D.from_picture(grey.expand(-1, 3, -1, -1)))


def test_a_transfer_to_larger_pictures_keeps_the_smaller_stages(model):
    recipe, new = transferred_to(dataclasses.replace(model.shape, width=32, height=32), model)
    assert recipe.G.to_picture.weight.shape[1] == 4
    assert new == {name for name in recipe.modules.state_dict() if ".stages.3." in name or "_picture." in name}
