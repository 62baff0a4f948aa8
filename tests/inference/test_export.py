"""`steadygan export`."""

import ast
import copy
import pickle
import shutil
import sys

import numpy as np
import pytest
import torch

from tests import forked
from tests.inference.networks import (
    CONDITIONAL_PICKLE,
    GREY_PICKLE,
    SHAPES,
    class_flags,
    generated,
    levels_apart,
    names_in,
    refusal,
    succeed,
    write_network,
)
from tests.support import ROOT, run_tiny, tensors_of
from training.checkpoints.convert import portable_generator
from training.data.shape import DataShape
from training.engine.folder import snapshots_in
from training.inference.load import load_generator, read_network
from training.inference.sampling import to_pixels
from training.networks.stylegan2.discriminator import Discriminator, DiscriminatorConfig

PICKLES = pytest.mark.parametrize("source", [CONDITIONAL_PICKLE, GREY_PICKLE], ids=lambda path: path.stem)


def exported(network, output, *flags):
    succeed("export", f"--network={network}", f"--output={output}", *flags)
    return output


class Loader(pickle.Unpickler):
    """Loads by the format's description: it runs the embedded source, and has nothing but torch to import."""

    def find_class(self, module, name):
        if (module, name) == ("torch_utils.persistence", "_reconstruct_persistent_obj"):
            return self.rebuild
        assert module.partition(".")[0] in ("torch", "collections", "builtins")
        return super().find_class(module, name)

    def rebuild(self, description):
        assert (description["type"], description["version"]) == ("class", 6)
        if not hasattr(self, "classes"):
            self.source, self.classes = description["module_src"], {"__name__": "embedded"}
            exec(self.source, self.classes)
        module = object.__new__(self.classes[description["class_name"]])
        module.__setstate__(description["state"])
        return module


def unpickled(path):
    with path.open("rb") as file:
        return Loader(file).load()


def test_safetensors_holds_the_average_generator_alone(short_run, tmp_path):
    output = exported(short_run, tmp_path / "new" / "g.safetensors")
    assert {name.partition(".")[0] for name in tensors_of(output)} == {"G_ema"}
    assert output.stat().st_size < snapshots_in(short_run)[-1].stat().st_size / 3
    assert str(tmp_path.parent).encode() not in output.read_bytes()  # nor does it say where the data was
    assert np.array_equal(*(generated(network, tmp_path, [0, 1], "--class=2") for network in (output, short_run)))


@pytest.mark.parametrize("kind", SHAPES)
def test_safetensors_keeps_any_shape(networks, kind, tmp_path):
    output = exported(networks[kind], tmp_path / "g.bin", "--format=safetensors")
    assert read_network(output)[1].model.shape == SHAPES[kind]
    assert np.array_equal(*(generated(each, tmp_path, [0], *class_flags(kind)) for each in (output, networks[kind])))


@pytest.mark.parametrize("name", ["g.safetensors", "g.pkl"])
def test_training_can_start_from_an_export(short_run, tiny_zip, name, tmp_path):
    output = exported(short_run, tmp_path / name)
    run = run_tiny(tiny_zip, tmp_path, 1, cond=True, aug="noaug", init_from=str(output), seed=1)
    noise = "G.synthesis.b8.conv0.noise_const"  # never trained, so it shows where the values came from
    assert torch.equal(tensors_of(run)[noise], tensors_of(short_run)[noise])


@pytest.mark.parametrize("clamp", [0.0, 0.5])
@pytest.mark.parametrize("kind", SHAPES)
def test_the_portable_generator_equals_the_tuned_one(kind, clamp, tmp_path):
    G = load_generator(write_network(tmp_path / "g.safetensors", SHAPES[kind], {"generator.clamp": clamp}), "cpu")
    plain = portable_generator(G.config, G.shape, G.state_dict())
    z, labels = G.latents(range(3)), torch.eye(3, G.shape.label_dim)
    for mode in ("const", "none"):
        torch.testing.assert_close(plain(z, labels, 0.7, noise_mode=mode), G(z, labels, 0.7, mode))


@PICKLES
def test_the_pickles_own_code_gives_nvidias_values(source, tmp_path):
    expected = {name: torch.from_numpy(array) for name, array in np.load(source.with_suffix(".npz")).items()}
    networks = unpickled(exported(source, tmp_path / "a.pkl"))
    G, D, z, c = copy.deepcopy(networks["G_ema"]), networks["D"], expected["z"].double(), expected["c"]
    torch.testing.assert_close(G.mapping(z, c), expected["ws"])
    torch.testing.assert_close(G.synthesis(expected["ws"], noise_mode="const", force_fp32=True), expected["image"])
    image = G(z, c, truncation_psi=0.7, noise_mode="const")
    assert levels_apart(to_pixels(image), expected["pixels_psi07"].numpy()) <= 1
    torch.testing.assert_close(D(expected["real"], c), expected["logits_real"].view(-1, 1))


def test_the_pickle_has_the_interface_that_tools_use(networks, tmp_path):
    contents = unpickled(exported(networks["named"], tmp_path / "a.pkl"))
    G = contents["G_ema"]
    assert (contents["augment_pipe"], contents["training_set_kwargs"]) == (None, None)
    assert (G.z_dim, G.c_dim, G.w_dim, G.img_resolution, G.img_channels) == (6, 3, 8, 16, 3)
    assert G.num_ws == G.mapping.num_ws == G.synthesis.num_ws == 6
    for network in (G, contents["G"], contents["D"]):
        rebuilt = type(network)(*network._init_args, **network._init_kwargs)
        assert not any(rebuilt.load_state_dict(network.state_dict()))

    z, c = torch.linspace(-1, 1, 18).view(3, 6), torch.eye(3)
    plain, cut = G.mapping(z, c), G.mapping(z, c, truncation_psi=0.5, truncation_cutoff=2)
    torch.testing.assert_close(cut[:, :2], (plain[:, :2] + G.mapping.w_avg) / 2)
    assert torch.equal(cut[:, 2:], plain[:, 2:])
    with torch.random.fork_rng():
        assert not torch.equal(G.synthesis(plain), G.synthesis(plain))  # noise is random unless told otherwise
    with pytest.raises(ValueError, match="noise_mode"):
        G(z, c, noise_mode="constant")


def test_the_embedded_source_needs_only_torch_and_an_old_python(networks, tmp_path):
    with exported(networks["rgb"], tmp_path / "a.pkl").open("rb") as file:
        loader = Loader(file)
        loader.load()
    nodes = list(ast.walk(ast.parse(loader.source, feature_version=(3, 7))))
    imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert {name.partition(".")[0] for name in imported} == {"__future__", "math", "typing", "torch"}


UNUSUAL = {
    "generator.clamp": 0.0,
    "generator.map_lr_multiplier": 0.5,
    "generator.w_avg_decay": 0.9,
    "discriminator.architecture": "orig",
    "discriminator.clamp": 0.75,
    "discriminator.map_depth": 0,
    "discriminator.map_lr_multiplier": 0.1,
    "discriminator.mbstd_group": 2,
}


@pytest.mark.parametrize(
    ("shape", "settings"), [(DataShape(16, 16, 1), {"discriminator.clamp": 0.75}), (DataShape(8, 8, 4, 2), UNUSUAL)]
)
def test_our_reader_gets_every_tensor_and_setting_back(shape, settings, tmp_path):
    source = write_network(tmp_path / "a.safetensors", shape, settings)
    output = exported(source, tmp_path / "a.pkl")
    before, after = (read_network(path)[1].model for path in (source, output))
    assert after.shape == shape and after.settings.items() >= before.settings.items()
    torch.testing.assert_close(after.tensors, before.tensors, rtol=0, atol=0)

    own = {key.partition(".")[2]: value for key, value in before.settings.items() if key.startswith("discriminator")}
    D = Discriminator(DiscriminatorConfig(**own), shape)
    D.load_state_dict({name[2:]: tensor for name, tensor in before.tensors.items() if name.startswith("D.")})
    images = torch.randn(2, shape.channels, shape.height, shape.width, generator=torch.Generator().manual_seed(0))
    labels = torch.eye(2, shape.label_dim)
    torch.testing.assert_close(unpickled(output)["D"](images, labels)[:, 0], D(images, labels))


def test_a_lone_generator_gets_an_untrained_discriminator(networks, tmp_path):
    alone = exported(networks["named"], tmp_path / "g.safetensors")
    assert "D is untrained" in succeed("export", f"--network={alone}", f"--output={tmp_path / 'a.pkl'}")
    tensors = tensors_of(tmp_path / "a.pkl")
    assert torch.equal(tensors["G.synthesis.b4.const"], tensors_of(alone)["G_ema.synthesis.b4.const"])
    assert 0.8 < tensors["D.b16.conv0.weight"].std() < 1.2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--output=out/a.pkl"], "this one is 24x16"),
        (["--output=out/a.onnx"], 'pip install ".[onnx]"'),
        (["--output=a.bin"], "Give --format"),
        (["--output=a.onnx", "--format=nvidia-pkl"], "the name a.onnx says onnx"),
        (["--output=.", "--format=onnx"], "is a folder"),
        (["--output=./g.safetensors"], "would replace the input"),
        (["--output=network-snapshot-000001.000.safetensors"], "a run's own snapshots"),
    ],
)
def test_mistakes_are_named_and_nothing_is_lost(networks, flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "onnx", None)
    source = shutil.copy(networks["wide-grey"], tmp_path / "g.safetensors")
    assert message in refusal("export", f"--network={source}", *flags)
    assert names_in(tmp_path) == [source.name] and source.read_bytes() == networks["wide-grey"].read_bytes()


@pytest.mark.parametrize(("side", "message"), [(12, "this one is 12x12"), (128, "--cbase of at least")])
def test_squares_that_nvidias_classes_cannot_build_are_refused(side, message, tmp_path):
    source = write_network(tmp_path / "g.safetensors", DataShape(side, side, 3))
    assert message in refusal("export", f"--network={source}", f"--output={tmp_path / 'a.pkl'}")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.pkl", "a.pt"])
def test_a_generator_with_an_enlarger_is_refused_by_the_formats_that_lack_one(trained, name, tmp_path):
    assert "such as an enlarger" in refusal("export", f"--network={trained('prints')}", f"--output={tmp_path / name}")


@pytest.mark.slow
def test_the_same_command_finishes_after_a_kill_and_leaves_no_hidden_file(networks, tmp_path):
    line = ["export", f"--network={networks['rgb']}", f"--output={tmp_path / 'a.pkl'}"]
    dying = "import os; from steadygan.cli import main; os.fsync = lambda _: os._exit(9); main()"
    assert forked.run([sys.executable, "-c", dying, *line], cwd=ROOT).returncode == 9
    assert [name[0] for name in names_in(tmp_path)] == ["."]
    succeed(*line)
    assert names_in(tmp_path) == ["a.pkl"]
