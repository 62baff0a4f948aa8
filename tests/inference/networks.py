"""Small networks of every shape, with no tensor left at a value that would hide a mistake."""

from dataclasses import replace

import numpy as np
import torch
from PIL import Image

from dnnlib.options import from_arguments
from dnnlib.randomness import generator
from dnnlib.settings import build
from tests.support import REFERENCE, cli
from training.data.shape import DataShape
from training.engine.model import SavedModel
from training.engine.snapshot import Snapshot, write_snapshot
from training.inference.export import export_snapshot
from training.inference.export_options import ExportOptions
from training.inference.video.options import FilmOptions
from training.inference.video.walk import film_of
from training.networks.layers import init_weights
from training.networks.stylegan2.discriminator import Discriminator
from training.networks.stylegan2.generator import Generator
from training.recipes.stylegan2 import StyleGAN2Config

CONDITIONAL_PICKLE, GREY_PICKLE = REFERENCE / "sg3-cond-rgb32.pkl", REFERENCE / "ada-grey16.pkl"
SHAPES = {
    "rgb": DataShape(16, 16, 3),
    "named": DataShape(16, 16, 3, 3, ("cat", "dog", "0")),
    "wide-grey": DataShape(24, 16, 1),
    "tall-rgba": DataShape(10, 14, 4, 2),
}
SETTINGS = {
    "generator.z_dim": 6,
    "generator.w_dim": 8,
    "generator.map_depth": 2,
    "generator.cbase": 64,
    "generator.cmax": 8,
    "discriminator.map_depth": 2,
    "discriminator.cbase": 64,
    "discriminator.cmax": 8,
}


def write_network(path, shape, settings=None, seed=0):
    settings = SETTINGS | (settings or {})
    config = build(StyleGAN2Config, settings)
    networks = {
        "G": Generator(config.generator, shape),
        "G_ema": Generator(config.generator, shape),
        "D": Discriminator(config.discriminator, shape),
    }
    tensors = {}
    for owner, network in networks.items():
        init_weights(network, seed, owner)
        tensors |= network.state_dict(prefix=f"{owner}.")
    for name, tensor in tensors.items():
        if name.endswith(("bias", "noise_strength", "w_avg")):
            tensor += torch.as_tensor(generator(seed, name).normal(0, 0.2, tensor.shape))
        if ".torgb." in name and ".affine." not in name:
            tensor *= 0.25  # so that few pixels are clipped
    write_snapshot(path, Snapshot(SavedModel("test", "stylegan2", settings, shape, tensors), None))
    return path


def succeed(*arguments):
    result = cli(*arguments)
    assert result.exit_code == 0, result.output
    return result.output


def refusal(*arguments):
    result = cli(*arguments)
    assert result.exit_code != 0, result.output
    return result.output


def class_flags(kind):
    return ["--class=1"] if SHAPES[kind].label_dim else []


def pixels(path):
    """[H, W, C], signed so that differences do not wrap."""
    with Image.open(path) as image:
        return np.atleast_3d(np.array(image)).astype(int)


def generated(network, outdir, seeds, *flags):
    """[N, H, W, C]."""
    succeed("generate", f"--network={network}", f"--outdir={outdir}", f"--seeds={','.join(map(str, seeds))}", *flags)
    return np.stack([pixels(outdir / f"seed{seed:04d}.png") for seed in seeds])


def export_model(model, output, format=None, path=None, **options):
    snapshot = model if isinstance(model, Snapshot) else Snapshot(model, None)
    return export_snapshot(
        snapshot, from_arguments(ExportOptions, {"output": output, "format": format} | options), path
    )


def make_film(G, **options):
    return film_of(G, from_arguments(FilmOptions, options))


def frames_at(film, frames):
    """uint8 [N, H, W, C]."""
    return np.stack([*replace(film, count=len(frames), pose=lambda index, cell: film.pose(frames[index], cell))])


def levels_apart(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(int) - second).max()


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())
