"""The commands that use a trained StyleGAN3."""

import numpy as np
import pytest
import torch
from PIL import Image

from dnnlib.randomness import generator
from dnnlib.settings import build
from tests.inference.networks import GREY_PICKLE, generated, levels_apart, refusal, succeed
from tests.inference.test_export import exported, unpickled
from tests.support import REFERENCE, cli
from training.data.shape import DataShape
from training.engine.model import SavedModel
from training.engine.snapshot import Snapshot, write_snapshot
from training.inference.load import load_generator
from training.inference.project.search import Search, Start
from training.networks.layers import init_weights
from training.networks.stylegan3.generator import Generator
from training.recipes.stylegan3 import StyleGAN3Config

SMALL = {"z_dim": 6, "w_dim": 8, "cmax": 4, "layers": 3, "critical_layers": 1, "margin": 2}


def write_network(folder, shape, **settings):
    settings = {f"generator.{key}": value for key, value in (SMALL | settings).items()} | {"discriminator.cmax": 4}
    G = Generator(build(StyleGAN3Config, settings).generator, shape)
    init_weights(G, 0)
    tensors = G.state_dict(prefix="G_ema.")
    for name, tensor in tensors.items():
        if name.endswith(("bias", "w_avg", "magnitude_ema", "input.affine.weight")):
            tensor += torch.as_tensor(generator(name).normal(0, 0.2, tensor.shape))
    write_snapshot(folder / "g.safetensors", Snapshot(SavedModel("test", "stylegan3", settings, shape, tensors), None))
    return folder / "g.safetensors"


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return write_network(tmp_path_factory.mktemp("stylegan3"), DataShape(24, 16, 3))


def test_projected_styles_move_as_seeds_do(network, tmp_path):
    G, move = load_generator(network, "cpu"), ("--translate=0.2,0", "--rotate=30")
    np.save(tmp_path / "w.npy", G.map(G.latents([5])).numpy())
    succeed("generate", f"--network={network}", f"--projected-w={tmp_path / 'w.npy'}", f"--outdir={tmp_path}", *move)
    picture = np.asarray(Image.open(tmp_path / "proj00.png"))[None]
    assert levels_apart(picture, generated(network, tmp_path, [5], *move)) <= 1
    assert levels_apart(picture, generated(network, tmp_path, [5])) > 10


@pytest.mark.parametrize("flag", ["--translate=1", "--translate=a,b", "--translate=0,inf", "--rotate=nan"])
def test_a_move_that_is_no_number(network, flag, tmp_path):
    result = cli("generate", f"--network={network}", "--seeds=0", f"--outdir={tmp_path}", flag)
    assert result.exit_code == 2 and flag.split("=")[0] in result.output


def test_other_networks_cannot_move(tmp_path):
    flags = f"--network={GREY_PICKLE}", "--seeds=0,1"
    assert "--steady is for StyleGAN3" in refusal("video", *flags, f"--output={tmp_path / 'a.gif'}", "--steady")


def test_mix(network, tmp_path):
    succeed("mix", f"--network={network}", "--rows=1", "--cols=2", "--styles=0-4", f"--outdir={tmp_path}")
    assert levels_apart(np.asarray(Image.open(tmp_path / "1-2.png"))[None], generated(network, tmp_path, [2])) <= 1


def test_the_projector_finds_one_of_its_own_pictures(network):
    G = load_generator(network, "cpu")
    target, search = G(G.latents([3])), Search(G, lambda x: x.flatten(1), Start.measure(G, None), "w+", 20, 0)
    first, *_, last = search.path(target)
    assert search.distances(last, target)[0] < 0.5 * search.distances(first, target)[0]


@pytest.mark.parametrize("name", ["sg3t-cond-rgb32", "sg3r-rgb32"])
def test_an_exported_pickle_draws_stylegan3s_pictures_and_comes_back(name, tmp_path):
    stored, output = np.load(REFERENCE / f"{name}.npz"), exported(REFERENCE / f"{name}.pkl", tmp_path / "a.pkl")
    G, (z, labels) = unpickled(output)["G_ema"], (torch.tensor(stored[key][:1]) for key in "zc")
    assert np.allclose(G(z, labels, noise_mode="const"), stored["image"][:1], atol=1e-4 * abs(stored["image"]).max())
    G.synthesis.input.transform.copy_(torch.tensor(stored["transform"]))
    pixels = (G(z, labels, 0.7) * 127.5 + 128).clamp(0, 255).byte().permute(0, 2, 3, 1).numpy()
    assert levels_apart(pixels, stored["pixels_psi07_moved"][:1]) <= 1
    ours, back = (load_generator(path, "cpu").state_dict() for path in (REFERENCE / f"{name}.pkl", output))
    torch.testing.assert_close(back, ours, rtol=0, atol=0)


@pytest.mark.parametrize("settings", [{"oversampling": 1}, {"oversampling": 4, "filter_size": 3, "kernel": 5}], ids=str)
def test_a_pickle_holds_unusual_settings(settings, tmp_path):
    source = write_network(tmp_path, DataShape(32, 32, 1), **settings)
    G, output = load_generator(source, "cpu"), exported(source, tmp_path / "a.pkl")
    z = G.latents([0])
    torch.testing.assert_close(unpickled(output)["G_ema"](z, None), G(z), rtol=0, atol=1e-5)
    assert torch.equal(load_generator(output, "cpu")(z), G(z))


@pytest.mark.slow
def test_onnx(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    source = write_network(tmp_path, DataShape(48, 32, 3, 2), radial=True, layers=2)
    G, session = load_generator(source, "cpu"), runtime.InferenceSession(exported(source, tmp_path / "g.onnx"))
    z, labels = G.latents([0, 1, 2]), torch.eye(2)[[0, 1, 1]]
    (images,) = session.run(None, {"z": z.numpy(), "truncation": np.array(0.7, np.float32), "label": labels.numpy()})
    assert np.allclose(images, G(z, labels, 0.7), atol=1e-4)
