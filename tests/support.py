"""Tiny data sets and tiny runs."""

import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image

from steadygan.cli import main
from tests import forked
from training.inference.load import read_network
from training.runs.launch import train
from training.runs.request import make_request

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "tests" / "reference"
# Triton either interprets or compiles, in one process: the first only where there is no card.
FUSED_DEVICES = [
    pytest.param("cpu", marks=[pytest.mark.slow, pytest.mark.skipif(torch.cuda.is_available(), reason="has a card")]),
    pytest.param("cuda", marks=pytest.mark.cuda),
]
# Everything is on: conditioning is up to the caller; mixing, both regularisers, and an ADA whose p moves.
TINY = {"cbase": 64, "cmax": 8, "batch": 8, "gamma": 1, "device": "cpu", "precision": "fp32"}
TINY_SETTINGS = {
    "generator.z_dim": 8,
    "generator.w_dim": 8,
    "discriminator.map_depth": 2,
    "augment.start_p": 0.5,
    "augment.speed_kimg": 4,
}


def make_zip(path, count=50, size=(16, 16), channels=3, classes=3, seed=0, labels=None):
    """Smooth random pictures, in NVIDIA's format."""
    random = np.random.default_rng(seed)
    names = [f"00000/img{index:08d}.png" for index in range(count)]
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            coarse = random.integers(0, 256, (4, 4, channels), np.uint8)
            content = io.BytesIO()
            Image.fromarray(coarse.squeeze()).resize(size, Image.Resampling.BILINEAR).save(content, "PNG")
            archive.writestr(name, content.getvalue())
        labels = [[name, (labels or range(count))[i] % classes] for i, name in enumerate(names)] if classes else None
        archive.writestr(
            "dataset.json",
            json.dumps({"labels": labels} | ({"steadygan": {"version": 1, "channels": 4}} if channels == 4 else {})),
        )
    return path


def settings_over(usual, own, options):
    """A test's `own` settings over the `usual` ones, less those that `train` would refuse as having no effect."""
    lacks_ada = options.get("aug") not in (None, "ada") or options.get("dp_epsilon")
    is_idle = {
        "augment.start_p": lacks_ada,
        "augment.speed_kimg": lacks_ada,
        "augment.p": options.get("aug") in ("ada", "diffaugment", "noaug"),
        "growth.batches": options.get("batch"),
        "pace.patience": own.get("pace.accuracy") == 0,
    }
    return {key: value for key, value in usual.items() if not is_idle.get(key)} | own


def tiny_options(data, outdir, steps=None, **options):
    options = TINY | {"data": data, "outdir": outdir} | options
    options["set"] = settings_over(TINY_SETTINGS, options.get("set", {}), options)
    return options if steps is None else options | {"kimg": steps * options["batch"] / 1000}


def run(**options):
    """Train in this process (or in children of it), and give the run folder."""
    return train(make_request(options)).folder


def run_tiny(data, outdir, steps, **options):
    return run(**tiny_options(data, outdir, steps, **options))


def as_flags(options):
    flags = [f"--set={key}={value}" for key, value in options.get("set", {}).items()]
    given = {name: value for name, value in options.items() if name != "set" and value is not None}
    return flags + [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]


def cli(*arguments):
    """Run `steadygan` in this process. An exception that would be a traceback fails the test."""
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def start(options, script=ROOT / "train.py", launcher=(), fresh=False, **options_of_popen):
    """A real trainer. It forks from a process that has imported everything, unless it must be `fresh`."""
    command = [sys.executable, *launcher, str(script), *as_flags(options)]
    popen = subprocess.Popen if launcher or fresh else forked.Popen
    return popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options_of_popen)


def tensors_of(run_or_file):
    return read_network(run_or_file)[1].model.tensors


def state_of(run_or_file):
    return read_network(run_or_file)[1].run


def largest_difference(first, second):
    first, second = tensors_of(first), tensors_of(second)
    assert first.keys() == second.keys()
    return float(torch.stack([(first[name].double() - second[name]).abs().max() for name in first]).max())


def assert_identical(first, second):
    """Bit for bit: weights, optimiser state, running state and counters."""
    assert state_of(first).progress == state_of(second).progress
    first, second = tensors_of(first), tensors_of(second)
    assert first.keys() == second.keys()
    assert [name for name in first if not torch.equal(first[name], second[name])] == []


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
