"""A folder of photographs, and a machine on which `--time` always chooses alike."""

from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from dnnlib.errors import SteadyGANError
from training.runs.timed import rule, trial

SMALL = {"cfg": "quick", "cbase": 32, "cmax": 8, "batch": 4, "device": "cpu", "precision": "fp32"}


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path)


def write_photos(home):
    folder, random = home / "my $photos", np.random.default_rng(0)
    for index in range(6):
        (folder / f"kind{index % 2}").mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 256, (16 + index % 2, 16 + index % 2, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"kind{index % 2}" / f"{index}.jpg")
    return folder


@pytest.fixture
def machine(monkeypatch):
    """Its clock stands still, a step takes 10 s, and it has no feature network."""
    machine = SimpleNamespace(now=0.0, step=10.0, trials=0, largest_batch=32)

    def run_cost(plan, seconds, scratch, limit):
        machine.trials += 1
        size, batch = (plan.data.shape.width, plan.data.shape.height), plan.config.training.batch
        return rule.Cost(size, batch, step=machine.step) if batch <= machine.largest_batch else None

    def feature_seconds(*_):
        raise SteadyGANError('run: pip install ".[metrics]"')

    monkeypatch.setattr(trial, "run_cost", run_cost)
    monkeypatch.setattr(trial, "feature_seconds", feature_seconds)
    for module in ("training.runs.timed.command", "steadygan._train", "steadygan.cli.train"):
        monkeypatch.setattr(f"{module}.time", SimpleNamespace(monotonic=lambda: machine.now))
    return machine
