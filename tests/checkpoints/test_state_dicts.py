"""torch.save files, in and out. Their names are derived here by rule, and not from the reader's table."""

import argparse
import io
import math
import re
import zipfile

import pytest
import torch

from dnnlib.errors import SteadyGANError
from tests.inference.networks import CONDITIONAL_PICKLE, export_model, refusal, succeed, write_network
from tests.recipes.stylegan2.test_nvidia_bad_files import Touch
from tests.support import tensors_of
from training.checkpoints import rosinality
from training.checkpoints.nvidia.reader import read_training_data
from training.data.shape import DataShape
from training.inference.load import load_generator, read_network

SHAPE = DataShape(16, 16, 3)
SETTINGS = {"generator.z_dim": 8, "generator.map_depth": 8, "generator.clamp": 0}
TAPS = torch.tensor([1, 3, 3, 1]) / 8
FORMATS = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "older"])
G_RULES = {
    r"mapping.fc(\d)": lambda found: f"style.{int(found[1]) + 1}",
    r"synthesis.b4.const": "input.input",
    r"synthesis.b(\d+).conv(\d).noise_const": lambda found: f"noises.noise_{2 * level(found) - 5 + int(found[2])}",
    r"synthesis.b4.conv1": "conv1",
    r"synthesis.b4.torgb": "to_rgb1",
    r"synthesis.b(\d+).conv(\d)": lambda found: f"convs.{2 * level(found) - 6 + int(found[2])}",
    r"synthesis.b(\d+).torgb": lambda found: f"to_rgbs.{level(found) - 3}",
    r"^((?:conv|to_rgb).*\d).weight": r"\1.conv.weight",
    r"^(conv.*\d).bias": r"\1.activate.bias",
    r"affine": "conv.modulation",
    r"noise_strength": "noise.weight",
}
D_RULES = {
    r"b16.fromrgb": "convs.0.0",
    r"b4.conv": "final_conv.0",
    r"b4.fc": "final_linear.0",
    r"b4.out": "final_linear.1",
    r"b(\d+)": lambda found: f"convs.{5 - level(found)}",
    r"conv1": "conv2.1",
    r"conv0": "conv1.0",
    r"skip": "skip.1",
    r"(conv.*)(\d).bias": lambda found: f"{found[1]}{int(found[2]) + 1}.bias",
}


def export(source, output, **options):
    export_model(read_network(source)[1], output, **options)


def level(found):
    return int(math.log2(int(found[1])))


def renamed(tensors, owner):
    """A 16-pixel network's state dict."""
    state = {}
    for name, tensor in under(owner, tensors).items():
        for pattern, replacement in (D_RULES if owner == "D" else G_RULES).items():
            name = re.sub(pattern, replacement, name)
        leading = 2 if name.startswith("noises") else name.endswith((".input", ".conv.weight", "noise.weight"))
        state[name] = tensor.view(1, 3, 1, 1) if re.match(r"to_rgb.*\d.bias", name) else tensor[(None,) * leading]
    if owner == "D":
        return state | {f"convs.{k}.{layer}.0.kernel": TAPS.outer(TAPS) for k in (1, 2) for layer in ("conv2", "skip")}
    del state["mapping.w_avg"]
    filters = ["convs.0.conv.blur", "convs.2.conv.blur", "to_rgbs.0.upsample", "to_rgbs.1.upsample"]
    return state | {f"{name}.kernel": 4 * TAPS.outer(TAPS) for name in filters}


def under(owner, tensors):
    return {name.partition(".")[2]: tensor for name, tensor in tensors.items() if name.startswith(f"{owner}.")}


def saved(contents, zipped=True):
    file = io.BytesIO()
    torch.save(contents, file, _use_new_zipfile_serialization=zipped)
    return file.getvalue()


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_network(tmp_path_factory.mktemp("source") / "a.safetensors", SHAPE, SETTINGS)


@pytest.fixture(scope="module")
def ours(source):
    return tensors_of(source)


@pytest.fixture
def trained(ours):
    """As rosinality's train.py writes it."""
    moments = {"state": {0: {"step": torch.tensor(3.0), "exp_avg": torch.ones(8, 8)}}, "param_groups": [{"lr": 0.002}]}
    networks = {name.lower(): renamed(ours, name) for name in ("G", "D", "G_ema")}
    return networks | {"g_optim": moments, "args": argparse.Namespace(channel_multiplier=1), "ada_aug_p": 0.1}


@pytest.fixture
def read(tmp_path):
    def write_and_read(data):
        (tmp_path / "a.pt").write_bytes(data)
        return read_network(tmp_path / "a.pt")[1].model

    return write_and_read


@FORMATS
def test_a_trained_file_gives_every_tensor(read, trained, ours, zipped, tmp_path):
    model = read(saved(trained, zipped))
    assert (model.recipe, model.shape, model.lacks) == ("stylegan2", SHAPE, ())
    assert model.settings["generator.clamp"] == model.settings["discriminator.clamp"] == 0
    means = {name: tensor for name, tensor in model.tensors.items() if name.endswith("w_avg")}
    torch.testing.assert_close(model.tensors, ours | means, rtol=0, atol=0)
    assert read_training_data(tmp_path / "a.pt") is None


def test_the_mean_style_is_estimated_in_the_same_way_each_time(read, trained, source):
    first, second = (read(saved(trained)).tensors for _ in range(2))
    assert torch.equal(first["G_ema.mapping.w_avg"], second["G_ema.mapping.w_avg"])
    w = load_generator(source, "cpu").mapping(torch.randn(20_000, 8, generator=torch.Generator().manual_seed(0)), None)
    assert ((first["G_ema.mapping.w_avg"] - w.mean(0)).abs() < 4 * w.std(0) / math.sqrt(4096)).all()
    assert not torch.allclose(first["G.mapping.w_avg"], first["G_ema.mapping.w_avg"])


def test_other_keys_around_the_generator(read, ours):
    state, mean = renamed(ours, "G_ema"), ours["G_ema.mapping.w_avg"]
    encoder = {f"decoder.{name}": tensor for name, tensor in state.items()} | {"encoder.weight": torch.ones(2)}
    for contents in (
        {"g_ema": state, "latent_avg": mean},
        {"g": {f"module.{name}": tensor for name, tensor in state.items()}, "latent_avg": mean[None]},
        {"state_dict": encoder, "latent_avg": mean.repeat(6, 1), "opts": {"device": torch.device("cpu")}},
        state | {"latent_avg": mean},
    ):
        torch.testing.assert_close(under("G_ema", read(saved(contents)).tensors), under("G_ema", ours), rtol=0, atol=0)


def test_an_early_file_without_noise_maps_gets_some(read, ours):
    state = {name: tensor for name, tensor in renamed(ours, "G_ema").items() if not name.startswith("noises")}
    first, second = (read(saved(state)).tensors["G_ema.synthesis.b16.conv1.noise_const"] for _ in range(2))
    assert torch.equal(first, second) and 0.8 < first.std() < 1.2


@FORMATS
def test_nvidias_names(read, zipped):
    pickled = read_network(CONDITIONAL_PICKLE)[1].model
    contents = {name: under(name, pickled.tensors) for name in ("G", "D", "G_ema")}
    contents["D"]["b8.skip.resample_filter"] = TAPS.outer(TAPS)
    model = read(saved(contents, zipped))
    assert model.shape == pickled.shape and model.settings.items() <= pickled.settings.items()
    torch.testing.assert_close(model.tensors, pickled.tensors, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("convs.0.conv.blur.kernel", torch.ones(4, 4) / 4, "G_ema.convs.0.conv.blur.kernel is not the filter"),
        ("to_rgb1.bias", torch.ones(1, 3, 2, 1), r"G_ema.to_rgb1.bias has shape \[1, 3, 2, 1\]"),
        ("convs.1.attention.weight", torch.ones(3), "G_ema has 'convs.1.attention.weight'"),
        ("conv1.activate.bias", None, "G_ema.synthesis.b4.conv1.bias is missing"),
        ("input.input", None, "unknown torch.save file: a dict with 'g_ema'"),
    ],
)
def test_what_differs_is_named(read, ours, name, value, message):
    with pytest.raises(SteadyGANError, match=message):
        read(saved({"g_ema": renamed(ours, "G_ema") | {name: value}}))


def test_files_without_one_generator(read, trained):
    looped = {f"key{index}": None for index in range(400)}
    looped |= dict.fromkeys(looped, looped)
    for contents, message in [
        ({"a": trained["g"], "b": trained["g_ema"]}, "several generators"),
        ({"synthesis.input.freqs": torch.ones(2)}, "StyleGAN3's state dict"),
        (torch.ones(2), "unknown torch.save file that holds"),
        (looped, "more than 100,000 entries"),
    ]:
        with pytest.raises(SteadyGANError, match=message):
            read(saved(contents))


@FORMATS
def test_nothing_in_the_file_runs(read, trained, zipped, tmp_path):
    with pytest.raises(SteadyGANError, match=r"names '_?io\.open', which is not allowed"):
        read(saved(trained | {"args": Touch(tmp_path / "touched")}, zipped))
    assert not (tmp_path / "touched").exists()


@FORMATS
def test_damage_is_reported(read, ours, zipped):
    data = saved(renamed(ours, "G_ema"), zipped)
    for length in range(100, len(data), len(data) // 6):
        with pytest.raises(SteadyGANError, match=r"a\.pt: The pickle is damaged: it.* is cut short"):
            read(data[:length])
    for at in range(0, len(data), len(data) // 15):
        try:
            model = read(data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :])
        except SteadyGANError as error:
            assert str(error).isprintable()
        else:
            assert len(model.tensors) == len(under("G_ema", ours))


def rezipped(data, change=lambda name, content: content, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w", method) as new:
        for name in old.namelist():
            if (content := change(name, old.read(name))) is not None:
                new.writestr(name, content)
    return file.getvalue()


def test_archives_that_were_changed(read, ours):
    data, weight = saved(renamed(ours, "G_ema")), ours["G_ema.mapping.fc0.weight"].numpy().tobytes()
    assert read(rezipped(data)).shape == SHAPE
    for changed, message in [
        (data.replace(weight, weight[::-1]), "Bad CRC"),
        (rezipped(data, lambda _, content: None if content == weight else content), "archive lacks 'data/"),
        (rezipped(data, lambda _, content: content[4:] if content == weight else content), "252 bytes for 64 values"),
        (rezipped(data, lambda _, content: bytes(2**22) if content == weight else content), "over 10 times its size"),
        (rezipped(data, lambda name, content: b"big" if "byteorder" in name else content), "not little-endian"),
        (rezipped(data, method=zipfile.ZIP_BZIP2), "compressed in a way"),
    ]:
        with pytest.raises(SteadyGANError, match=message):
            read(changed)


@pytest.fixture
def narrow_peer(monkeypatch):
    """rosinality's classes, as if they had the test networks' widths at a multiplier of 2."""
    monkeypatch.setattr(rosinality, "CBASE", 32)
    monkeypatch.setattr(rosinality, "CMAX", 8)


def test_an_export_has_their_names_and_comes_back(narrow_peer, source, ours, tmp_path):
    flags = f"--network={source}", f"--output={tmp_path / 'a.pt'}"
    assert "Generator(size=16, style_dim=8, n_mlp=8, channel_multiplier=2)" in succeed("export", *flags)
    assert torch.load(tmp_path / "a.pt", weights_only=True).keys() == {"g_ema", "latent_avg"}
    succeed("export", *flags, "--discriminator")  # an earlier export needs no --force
    contents = torch.load(tmp_path / "a.pt", weights_only=True)
    for name in ("G", "D", "G_ema"):
        torch.testing.assert_close(contents[name.lower()], renamed(ours, name), rtol=0, atol=0)
    for name in ("g", "d"):
        weights = [tensor for key, tensor in contents[name].items() if not re.search("kernel|noises", key)]
        assert contents[f"{name}_optim"]["param_groups"][0]["params"] == list(range(len(weights)))
    expected = ours | {"G.mapping.w_avg": ours["G_ema.mapping.w_avg"]}
    torch.testing.assert_close(tensors_of(tmp_path / "a.pt"), expected, rtol=0, atol=0)


def test_a_trained_file_is_not_replaced(narrow_peer, source, trained, tmp_path):
    (tmp_path / "a.pt").write_bytes(saved(trained))
    assert "no earlier result" in refusal("export", f"--network={source}", f"--output={tmp_path / 'a.pt'}")


@pytest.mark.parametrize(("depth", "written"), [(2, 8), (3, 3)])
def test_another_mapping_draws_the_same_pictures(narrow_peer, tmp_path, depth, written, capsys):
    settings = {"generator.z_dim": 8, "generator.map_depth": depth, "generator.map_lr_multiplier": 0.1}
    export(write_network(tmp_path / "a.safetensors", SHAPE, settings), tmp_path / "a.pt")
    before, after = (load_generator(tmp_path / name, "cpu") for name in ("a.safetensors", "a.pt"))
    assert after.config.map_depth == written and "Warning" not in capsys.readouterr().err
    torch.testing.assert_close(*(G(G.latents(range(3)), None, 0.7) for G in (before, after)))


def test_a_clamp_that_acts_is_measured(narrow_peer, tmp_path, capsys):
    source = write_network(tmp_path / "a.safetensors", SHAPE, SETTINGS | {"generator.clamp": 0.5})
    with pytest.raises(SteadyGANError, match=r"reaches its clamp.* add --force"):
        export(source, tmp_path / "a.pt")
    assert not (tmp_path / "a.pt").exists()
    export(source, tmp_path / "a.pt", force=True)
    assert re.search(r"reaches its clamp.* by up to \d+ levels", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        (DataShape(16, 16, 3, 2), {}, "it is for 16x16 RGB, 2 classes"),
        (DataShape(12, 12, 3), {}, "it is for 12x12 RGB"),
        (SHAPE, {"generator.z_dim": 6}, "z_dim is 6 and its w_dim 8"),
        (SHAPE, {"generator.cmax": 4}, "its G has cbase 64 and cmax 4.*--cbase=64 or 32 with --cmax=8"),
        (SHAPE, {"discriminator.cbase": 32}, "its D has cbase 32"),
        (SHAPE, {"discriminator.architecture": "orig"}, "discriminator.architecture is orig"),
    ],
)
def test_what_their_classes_cannot_hold(narrow_peer, tmp_path, shape, settings, message):
    with pytest.raises(SteadyGANError, match=message):
        export(
            write_network(tmp_path / "a.safetensors", shape, SETTINGS | settings), tmp_path / "a.pt", discriminator=True
        )
    assert not (tmp_path / "a.pt").exists()


def test_asking_for_a_discriminator_in_vain(narrow_peer, source, tmp_path):
    export(source, tmp_path / "g.safetensors")
    with pytest.raises(SteadyGANError, match="has no StyleGAN2 discriminator"):
        export(tmp_path / "g.safetensors", tmp_path / "a.pt", discriminator=True)
    with pytest.raises(SteadyGANError, match="is for the format rosinality"):
        export(source, tmp_path / "a.onnx", discriminator=True)
