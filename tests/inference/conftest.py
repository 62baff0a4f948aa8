from dataclasses import replace

import pytest
import torch

from tests.inference.networks import SHAPES, write_network
from tests.support import run_tiny
from training.engine.snapshot import read_snapshot, write_snapshot
from training.inference.load import trained_of


@pytest.fixture(scope="session")
def networks(tmp_path_factory):
    """A file for each of SHAPES."""
    folder = tmp_path_factory.mktemp("networks")
    return {kind: write_network(folder / f"{kind}.safetensors", shape) for kind, shape in SHAPES.items()}


@pytest.fixture(scope="session")
def short_run(tiny_zip, tmp_path_factory):
    """A conditional run of three steps, with a snapshot and a grid after each."""
    return run_tiny(tiny_zip, tmp_path_factory.mktemp("runs"), 3, cond=True, aug="noaug", tick=0.008, snap=1)


@pytest.fixture(scope="session")
def clipped(tmp_path_factory):
    """As `named`, but of `quick`. The pictures of class 0 lie on both sides of black, and its mean style beyond."""
    folder = tmp_path_factory.mktemp("clipped")
    snapshot = read_snapshot(write_network(folder / "plain.safetensors", SHAPES["named"], {"training.kimg": 1.0}))
    tensors = snapshot.model.tensors
    tensors["G_ema.synthesis.b4.torgb.weight"] *= 16
    G = trained_of(snapshot.model, torch.device("cpu"))
    mean = G.mean_style.over(torch.eye(1, 3)).expand(1, G.num_ws, -1)
    tensors["G_ema.synthesis.b16.torgb.bias"] -= 2 + G.synthesize(mean).mean((0, 2, 3))
    settings = {key: value for key, value in snapshot.model.settings.items() if not key.startswith("discriminator.")}
    model = replace(snapshot.model, recipe="quick", settings=settings)
    write_snapshot(folder / "clipped.safetensors", replace(snapshot, model=model))
    return folder / "clipped.safetensors"
