"""`steadygan export --output=generator.onnx`."""

import json

import numpy as np
import pytest
import torch

from dnnlib.marks import source_in_mark
from tests.inference.networks import SHAPES, generated, levels_apart, names_in, refusal, succeed, write_network
from tests.support import REFERENCE, ROOT
from training.inference.load import read_network, trained_of
from training.inference.sampling import to_pixels
from training.networks.interfaces import SamplingOptions

runtime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")
pytestmark = pytest.mark.slow


def session_of(network, folder):
    output = folder / "graph" / "g.onnx"
    succeed("export", f"--network={network}", f"--output={output}")
    assert names_in(output.parent) == ["g.onnx"] and source_in_mark(output)
    assert not any(str(place).encode() in output.read_bytes() for place in (ROOT, folder, torch.__path__[0]))
    return runtime.InferenceSession(output)


def drawn(session, **inputs):
    given = {each.name: np.asarray(inputs[each.name], np.float32) for each in session.get_inputs()}
    return [to_pixels(torch.from_numpy(images)) for images in session.run(None, given)]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("named", None), ("wide-grey", {"generator.connections": "resnet"}), ("tall-rgba", {})],
)
def test_onnxruntime_gives_our_pixels_at_any_batch_size(kind, settings, clipped, tmp_path):
    shape = SHAPES[kind]
    network = clipped if kind == "named" else write_network(tmp_path / "g.safetensors", shape, settings)
    session = session_of(network, tmp_path)
    assert session.get_outputs()[0].shape == ["batch", shape.channels, shape.height, shape.width]
    assert json.loads(session.get_modelmeta().custom_metadata_map.get("class_names", "[]")) == [*shape.class_names]
    for count, truncation, label in [(1, 1.0, [0, 1, 0]), (5, 0.3, [1, 0, 0]), (3, 0.3, [2, -1, 0.5])]:
        z, label = [np.random.RandomState(seed).randn(6) for seed in range(count)], label[: shape.label_dim]
        flags = [f"--trunc={truncation}", *([f"--class={','.join(map(str, label))}"] if label else [])]
        (theirs,) = drawn(session, z=z, truncation=truncation, label=[label] * count)
        assert levels_apart(theirs, generated(network, tmp_path, range(count), *flags)) <= 1


@pytest.mark.parametrize("name", ["prints", "dcgan", "pggan", "fastgan", "mspie", "r3gan-old-rgb16.pkl"])
def test_other_generators_export_too(trained, name, tmp_path):
    network = REFERENCE / name if name.endswith(".pkl") else trained(name)
    G, session = trained_of(read_network(network)[1].model, torch.device("cpu")), session_of(network, tmp_path)
    z, labels, truncation = G.latents(range(3)), torch.eye(3, G.shape.label_dim), 0.7 if "trunc" in G.accepts else None
    ours = G.render(z, labels, [0] * 3, SamplingOptions(trunc=truncation))
    assert levels_apart(drawn(session, z=z, label=labels, truncation=truncation)[0], to_pixels(ours)) <= 1


@pytest.mark.parametrize("cfg", ["pix2pix", "cyclegan"])
def test_a_translator_has_an_output_for_each_direction(trained, cfg, tmp_path):
    network = trained(cfg)
    G = trained_of(read_network(network)[1].model, torch.device("cpu"))
    size = 3, G.shape.channels, G.shape.height, G.shape.width
    pictures = torch.rand(size, generator=torch.Generator().manual_seed(0)) * 2 - 1
    for direction, theirs in zip(G.directions, drawn(session_of(network, tmp_path), picture=pictures), strict=True):
        assert levels_apart(theirs, to_pixels(G.translate(pictures, direction, 0))) <= 1


def test_a_network_that_draws_in_many_steps_is_refused(trained, tmp_path):
    assert "follows from one latent vector" in refusal(
        "export", f"--network={trained('ddpm')}", f"--output={tmp_path / 'g.onnx'}"
    )
