"""Forks' architectures: other starting grids, connections, widths and minibatch deviations."""

import math
import re

import pytest
import torch
import torch.nn.functional as F

from dnnlib.errors import SteadyGANError
from tests.inference.networks import refusal, succeed, write_network
from tests.recipes.stylegan2.nvidia_files import ADA, dumps, open_reference, tensorflow_contents
from tests.support import make_zip, run, run_tiny, tensors_of
from training.data.shape import DataShape
from training.inference.load import load_generator, read_network
from training.networks.layers import init_weights
from training.networks.stylegan2.discriminator import Discriminator, DiscriminatorConfig

SHAPE = DataShape(16, 16, 3)


@pytest.fixture
def path_of(tmp_path):
    def write(contents):
        (tmp_path / "fork.pkl").write_bytes(dumps(contents))
        return tmp_path / "fork.pkl"

    return write


def whole_model(path):
    model = read_network(path)[1].model
    assert model.lacks == ()
    return model


def with_true_sizes(contents, grid):
    """As RoyWheels/stylegan2-ada names its scopes."""

    def sized(match):
        return "x".join(str(length * int(match[1]) // 4) for length in grid)

    for network in (contents[1], *(G.components["synthesis"] for G in contents[::2])):
        network.variables = [(re.sub(r"^(\d+)x\1", sized, name), array) for name, array in network.variables]
    for network in contents:
        network.static_kwargs |= {"min_h": grid[0], "min_w": grid[1], "res_log2": 2, "resolution": 1024}
    return contents


@pytest.mark.parametrize(
    ("grid", "cbase", "doublings"), [((4, 4), 64, None), ((6, 5), 80, None), ((3, 5), 64, 2), ((8, 8), 64, 2)]
)
def test_other_starting_grids(path_of, grid, cbase, doublings):
    arguments = {"init_res": list(grid)}
    model = whole_model(path_of(tensorflow_contents(g_arguments=arguments, d_arguments=arguments, grid=grid)))
    assert model.shape == DataShape(4 * grid[1], 4 * grid[0], 3)
    for network in ("generator", "discriminator"):
        assert (model.settings[f"{network}.cbase"], model.settings[f"{network}.doublings"]) == (cbase, doublings)

    path = path_of(with_true_sizes(tensorflow_contents(grid=grid), grid))
    torch.testing.assert_close(whole_model(path).tensors, model.tensors, rtol=0, atol=0)
    assert load_generator(path, "cpu")(torch.ones(1, 6)).shape == (1, 3, 4 * grid[0], 4 * grid[1])


def test_a_pytorch_fork_with_a_wide_grid(path_of):
    G = open_reference(ADA)["G_ema"]
    G.state["_init_kwargs"]["init_res"] = G.state["init_res"] = [4, 8]
    for _, module in G.walk():
        for table, name in (("_parameters", "const"), ("_buffers", "noise_const")):
            if name in module.state[table]:
                module.state[table][name] = torch.cat([module.state[table][name].detach()] * 2, -1)
    assert load_generator(path_of({"G_ema": G}), "cpu")(torch.ones(1, 32)).shape == (1, 1, 16, 32)


def test_a_fork_that_changes_the_defaults_as_stylegan2_ext_does(path_of):
    g = {"fmap_base": 64, "fmap_max": 16, "mapping_layers": 4}
    contents = tensorflow_contents(g_arguments=g, d_arguments={"mbstd_num_features": 4})
    for network in contents:
        network.static_kwargs = {"resolution": 16, "fmap_base": 32, "resolution_h": 16, "resolution_w": 16}
    keys = ["generator.z_dim", "generator.w_dim", "generator.map_depth", "generator.cbase", "generator.cmax"]
    settings = whole_model(path_of(contents)).settings
    assert [settings[key] for key in keys] == [6, 10, 4, 128, 16]
    assert (settings["discriminator.cmax"], settings["discriminator.mbstd_channels"]) == (8, 4)


@pytest.mark.parametrize("connections", ["resnet", "orig"])
def test_generators_without_skip_branches(path_of, connections):
    G = load_generator(path_of(tensorflow_contents(g_arguments={"architecture": connections})), "cpu").double()
    ws = torch.linspace(-1, 1, 2 * G.num_ws * 10, dtype=torch.float64).view(2, -1, 10)
    first, *blocks = G.synthesis.blocks
    taps = torch.tensor([1, 3, 3, 1], dtype=torch.float64) / 4

    def layer(conv, x, w):
        """Each sample with its own demodulated weights, as the paper writes it."""
        weights = conv.weight * conv.affine(w)[:, None, :, None, None]
        weights = weights / (weights.square().sum((2, 3, 4), keepdim=True) + 1e-8).sqrt()
        if conv.doubles:
            y = torch.stack(
                [F.conv_transpose2d(a, b.transpose(0, 1), stride=2) for a, b in zip(x, weights, strict=True)]
            )
            y = F.conv2d(y, taps.outer(taps).expand(y.shape[1], 1, 4, 4), padding=1, groups=y.shape[1])
        else:
            y = torch.stack([F.conv2d(a, b, padding=1) for a, b in zip(x, weights, strict=True)])
        return math.sqrt(2) * F.leaky_relu(y + conv.noise_const * conv.noise_strength + conv.bias[:, None, None], 0.2)

    x = layer(first.conv1, first.const.expand(2, -1, -1, -1), ws[:, 0])
    for index, block in enumerate(blocks):
        y = layer(block.conv1, layer(block.conv0, x, ws[:, 2 * index + 1]), ws[:, 2 * index + 2])
        if connections == "resnet":
            kernel = block.skip.weight.transpose(0, 1) * taps.outer(taps) / math.sqrt(x.shape[1])
            y = (y + F.conv_transpose2d(x, kernel, stride=2, padding=1)) / math.sqrt(2)
        x = y
    torgb = blocks[-1].torgb
    expected = F.conv2d(x * torgb.affine(ws[:, -1])[:, :, None, None], torgb.weight / math.sqrt(x.shape[1]), torgb.bias)
    torch.testing.assert_close(G.synthesis(ws), expected)


def test_each_part_of_the_channels_has_its_own_deviation():
    D = Discriminator(DiscriminatorConfig(cbase=64, cmax=8, mbstd_group=2, mbstd_channels=4), SHAPE)
    init_weights(D, 0, "D")
    seen = []
    for module in (D.b4, D.b4.conv):
        module.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    pictures = torch.randn(4, SHAPE.channels, SHAPE.height, SHAPE.width, generator=torch.Generator().manual_seed(0))
    D(pictures, torch.zeros(4, SHAPE.label_dim))
    x = seen[0]
    deviations = (x.reshape(2, 2, 4, -1).var(1, correction=0) + 1e-8).sqrt().mean(2)  # [groups, parts]
    expected = deviations.repeat_interleave(2, 0)[:, :, None, None].expand(-1, -1, 4, 4)
    torch.testing.assert_close(seen[1], torch.cat([x, expected], 1))


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"mbstd_channels": 3}, "must divide the 8 channels"), ({"doublings": 5}, "multiples of 32")],
)
def test_settings_that_do_not_fit(settings, message):
    with pytest.raises(SteadyGANError, match=message):
        Discriminator(DiscriminatorConfig(cbase=64, cmax=8, **settings), SHAPE)


def test_training_goes_on_from_a_fork(path_of, tmp_path):
    g, d = {"architecture": "resnet", "latent_size": 8, "dlatent_size": 8}, {"mbstd_num_features": 2}
    path = path_of(tensorflow_contents(g_arguments=g, d_arguments=d, grid=(2, 3)))
    data = make_zip(tmp_path / "a.zip", count=8, size=(12, 8), classes=0)
    trained, source = tensors_of(run_tiny(data, tmp_path, 1, init_from=str(path), aug="noaug")), tensors_of(path)
    for name in ("G.synthesis.b8.skip.weight", "G.synthesis.b4.const", "D.b4.conv.weight"):
        assert 0 < (trained[name] - source[name]).abs().max() < 0.1


@pytest.mark.parametrize("name", ["g.pkl", "g.pt"])
@pytest.mark.parametrize("setting", [("generator.connections", "orig"), ("generator.doublings", 1)], ids=str)
def test_formats_refuse_generators_that_they_cannot_hold(tmp_path, name, setting):
    source = write_network(tmp_path / "g.safetensors", SHAPE, dict([setting]))
    assert "{}={}".format(*setting) in refusal("export", f"--network={source}", f"--output={tmp_path / name}")
    assert not (tmp_path / name).exists()


def test_a_discriminator_that_a_pickle_cannot_hold_can_be_left_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_network(tmp_path / "whole.safetensors", SHAPE, {"discriminator.mbstd_channels": 4})
    assert "mbstd_channels=4" in refusal("export", "--network=whole.safetensors", "--output=a.pkl")
    succeed("export", "--network=whole.safetensors", "--output=g.safetensors")
    assert "D is untrained" in succeed("export", "--network=g.safetensors", "--output=a.pkl")


def test_other_recipes_take_a_forks_generator_or_say_why_not(tmp_path):
    flags = {"data": make_zip(tmp_path / "a.zip", count=4), "outdir": tmp_path, "device": "cpu", "cmax": 4, "batch": 4}
    flags |= {"kimg": 0.004, "set": {"generator.connections": "resnet", "generator.doublings": 1}}
    assert "G.synthesis.b8.skip.weight" in tensors_of(run(cfg="quick", **flags))
    with pytest.raises(SteadyGANError, match="MS-PIE has its own layers"):
        run(cfg="mspie", **flags)


def test_a_grid_that_we_would_not_choose(tmp_path):
    network = write_network(
        tmp_path / "g", DataShape(26, 26, 1), {"generator.doublings": 1, "discriminator.doublings": 1}
    )
    G = load_generator(network, "cpu")
    assert G(G.latents([0])).shape == (1, 1, 26, 26)
