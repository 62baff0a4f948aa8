"""`steadygan blend`."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from dnnlib.errors import SteadyGANError
from tests.inference.networks import CONDITIONAL_PICKLE, SHAPES, generated, refusal, succeed, write_network
from tests.support import REFERENCE
from training.checkpoints.lineage import FOREIGN
from training.engine.model import Source
from training.engine.snapshot import Snapshot, read_snapshot, write_snapshot
from training.inference.blend import weights
from training.inference.blend.shares import Mix
from training.inference.load import load_generator, read_network

ALIAS_FREE, R3GAN = REFERENCE / "sg3t-cond-rgb32.pkl", REFERENCE / "r3gan-old-rgb16.pkl"


def blended_by(first, second, mix):
    return weights.blend(first, second, mix)[0]


def model_of(file):
    return read_network(file)[1].model


def child_of(model):
    """As if fine-tuned: every tensor differs a little."""
    return replace(model, tensors={name: tensor * 1.02 + 0.01 for name, tensor in model.tensors.items()})


def saved(model, path):
    write_snapshot(path, Snapshot(model, None))
    return path


def from_first(blended, first):
    return {name for name, tensor in blended.tensors.items() if torch.equal(tensor, first.tensors[name])}


@pytest.mark.parametrize("kind", ["snapshot", "stylegan2 pickle", "stylegan3 pickle"])
def test_either_end_is_its_parent(kind, short_run):
    file = {"snapshot": short_run, "stylegan2 pickle": CONDITIONAL_PICKLE, "stylegan3 pickle": ALIAS_FREE}[kind]
    first, layers = model_of(file), load_generator(file, "cpu").num_ws
    second = child_of(first)
    ends = [
        (first, [Mix((0,)), Mix([0] * layers), Mix(split=32, soft=3), Mix(split_layer=layers)]),
        (second, [Mix((1,)), Mix([1] * layers), Mix(split=0), Mix(split_layer=0, soft=3)]),
    ]
    for parent, mixes in ends:
        for mix in mixes:
            blended = blended_by(first, second, mix)
            assert from_first(blended, parent) == {name for name in parent.tensors if name.startswith("G_ema.")}
            assert (blended.recipe, blended.shape) == (parent.recipe, parent.shape)


def test_a_pickle_blends_with_a_file_of_another_recipe(tmp_path):
    child = child_of(model_of(CONDITIONAL_PICKLE))
    settings = {key: value for key, value in child.settings.items() if key.startswith("generator.")}
    own = Source("mine", "mit")
    child = replace(child, recipe="quick", settings=settings | {"generator.clamp": 1.0}, sources=(own,))
    parents = CONDITIONAL_PICKLE, saved(child, tmp_path / "child.safetensors")
    output = tmp_path / "new" / "blend.safetensors"
    given = [f"--network={parents[0]}", f"--other={parents[1]}", f"--output={output}"]
    for ratio, parent in enumerate(parents):
        succeed("blend", *given, f"--ratio={ratio}")
        drawn = [generated(file, tmp_path, [0, 1], "--class=1", "--trunc=0.5") for file in (output, parent)]
        assert np.array_equal(*drawn)
    table = " ".join(succeed("blend", *given, "--split=8").split())
    assert "layer 2, 8 pixels 100% 0% layer 3, 16 pixels 0% 100%" in table and "Warning" not in table
    assert set(read_snapshot(output).model.sources) == {FOREIGN, own}


@pytest.mark.parametrize("mapping", [0, 1])
def test_networks_with_different_labels_blend_with_the_mapping_of_either(networks, mapping, tmp_path):
    parents = [model_of(networks["named"]), child_of(model_of(networks["rgb"]))]
    blended = blended_by(*parents, Mix(split=8, mapping=mapping))
    assert blended.shape == parents[mapping].shape
    for name, tensor in blended.tensors.items():
        assert torch.equal(tensor, parents[mapping if ".mapping." in name else ".b16." in name].tensors[name])
    flags = [] if mapping else ["--class=dog"]
    assert generated(saved(blended, tmp_path / "b.safetensors"), tmp_path, [0], *flags).shape == (1, 16, 16, 3)


@pytest.mark.parametrize("connections", ["skip", "resnet"])
def test_a_split_takes_whole_blocks_and_the_coarse_mapping(connections, tmp_path):
    first = model_of(
        write_network(tmp_path / "a.safetensors", SHAPES["wide-grey"], {"generator.connections": connections})
    )
    second = child_of(first)
    blended = blended_by(first, second, Mix(split=8))
    assert from_first(blended, second) == {name for name in blended.tensors if ".b16." in name}
    assert from_first(blended, first) == {name for name in blended.tensors if ".b16." not in name}
    swapped = blended_by(first, second, Mix(split_layer=3, mapping=1))
    assert from_first(blended, first) - from_first(swapped, first) == {n for n in blended.tensors if ".mapping." in n}


def test_an_alias_free_layer_keeps_the_magnitude_of_what_it_makes():
    first = model_of(ALIAS_FREE)
    blended = blended_by(first, child_of(first), Mix(split=4))
    coarse = {name for name in blended.tensors if any(part in name for part in (".mapping.", ".input.", ".L0_"))}
    (magnitude,) = from_first(blended, first) ^ coarse
    assert ".L1_" in magnitude and magnitude.endswith("magnitude_ema")


@pytest.mark.parametrize("file", [CONDITIONAL_PICKLE, ALIAS_FREE], ids=lambda file: file.stem)
def test_layers_are_numbered_as_styles_are(file):
    G = load_generator(file, "cpu")
    layers = G.style_layers()
    held = sorted(id(tensor) for layer in layers for tensor in layer.tensors)
    assert held == sorted(map(id, G.synthesis.state_dict(keep_vars=True).values()))
    assert (len(layers), layers[0].resolution, layers[-1].resolution) == (G.num_ws, 4, 32)
    assert [index for index, _ in G.style_weights()] == list(range(int(file == ALIAS_FREE), G.num_ws - 1))
    assert all(any(tensor is weight for tensor in layers[index].tensors) for index, weight in G.style_weights())


def test_a_soft_split_fades_over_as_many_layers():
    sides = [4, 8, 8, 16, 16, 16]
    assert Mix(split=8, soft=2).of_layers(sides) == pytest.approx([0, 0, 1 / 3, 2 / 3, 1, 1])
    assert Mix(split=8, soft=4).of_layers(sides) == pytest.approx([0, 0.2, 0.4, 0.6, 0.8, 1])


def test_ratios_mix_weights_of_any_generator_and_leave_the_parents_alone(networks):
    first = model_of(R3GAN)
    second = child_of(first)
    for name, tensor in blended_by(first, second, Mix((0.25,))).tensors.items():
        assert torch.allclose(tensor, 0.75 * first.tensors[name] + 0.25 * second.tensors[name], atol=1e-6)
    for name, tensor in blended_by(first, second, Mix((0,))).tensors.items():
        assert tensor.data_ptr() != first.tensors[name].data_ptr()
    first = model_of(networks["rgb"])
    name = "G_ema.synthesis.b8.conv1.weight"
    mixed = blended_by(first, child_of(first), Mix([0, 0, 0.5, 0, 0, 0])).tensors[name]
    assert torch.allclose(mixed, first.tensors[name] * 1.01 + 0.005, atol=1e-6)


def test_unrelated_networks_get_a_warning(networks, tmp_path, capsys):
    first, stranger = (
        model_of(networks["rgb"]),
        model_of(write_network(tmp_path / "b.safetensors", SHAPES["rgb"], seed=1)),
    )
    blended_by(first, child_of(first), Mix((0.5,)))
    blended_by(first, stranger, Mix((1,)))
    assert not capsys.readouterr().err
    blended_by(first, stranger, Mix(split=8))
    assert "look unrelated" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ("named", {}, "different labels.* --mapping=0"),
        ("wide-grey", {}, "the first makes 16x16 RGB, and the second 24x16 gr.* same size and channels"),
        ("rgb", {"generator.cmax": 4}, r"generator.cmax is 8 in the first and 4 in the second; .* has shape"),
        ("rgb", {"generator.map_depth": 3}, "map_depth is 2 in the first and 3 .* only the second has"),
        ("rgb", {"generator.map_lr_multiplier": 0.1}, "map_lr_multiplier is 0.01 in the first and 0.1 in the second"),
    ],
)
def test_a_difference_is_named(networks, shape, settings, message, tmp_path):
    other = model_of(write_network(tmp_path / "b.safetensors", SHAPES[shape], settings))
    with pytest.raises(SteadyGANError, match=message):
        blended_by(model_of(networks["rgb"]), other, Mix((0.5,)))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "exactly one of"),
        (["--split=8", "--ratio=1"], "exactly one of"),
        (["--ratio=1.5"], "--ratio must be at most 1"),
        (["--ratio=nan"], "--ratio must be a number"),
        (["--ratio=0,1"], "each of the 6 layers, not 2"),
        (["--ratio=0.5", "--soft=2"], "--soft is for --split"),
        (["--split=-1"], "at least 0"),
        (["--split-layer=7"], "at most 6"),
        (["--split=8", "--mapping=2"], "--mapping must be at most 1"),
        (["--split=8", "--output=blend.pkl"], "must end in .safetensors"),
        (["--split=8", "--output=other.safetensors"], "would replace the input"),
        (["--split=8", "--output=network-snapshot-000001.000.safetensors", "--force"], "own snapshots"),
        (["--split=8", f"--network={R3GAN}", f"--other={R3GAN}"], "a single --ratio only"),
        (["--ratio=1", f"--network={CONDITIONAL_PICKLE}", f"--other={ALIAS_FREE}"], "the second a stylegan3 one"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(networks, flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.safetensors").write_bytes(content := networks["rgb"].read_bytes())
    given = [f"--network={networks['rgb']}", "--other=other.safetensors", "--output=blend.safetensors"]
    assert message in refusal("blend", *given, *flags)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [content]
