"""Snapshots of every recipe must open in later releases. `format-1.json` records what was released: only add to it."""

import dataclasses
import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
import torch

from dnnlib.devices import Placement
from dnnlib.randomness import generator
from tests.recipes.cases import all_cases
from training.engine.cells import Cells
from training.runs.launch import make_plan
from training.runs.request import make_request

STORED = json.loads(Path(__file__).with_name("format-1.json").read_text())
FP64 = Placement(torch.device("cpu"), "fp64")


def plan_of(case, folder):
    return make_plan(make_request(case.flags(case.data(folder), folder, precision="fp64")))


def layout_of(recipe):
    """A digest of every tensor's name, shape and type."""
    entries = sorted((name, list(tensor.shape), str(tensor.dtype)) for name, tensor in recipe.tensors().items())
    return hashlib.sha256(json.dumps(entries).encode()).hexdigest()[:16]


@torch.no_grad()
def picture_of(recipe, plan):
    """One number that sums up the preview, with weights that follow from their names alone."""
    recipe.initialise()
    recipe.init_from_data(plan.data)
    for name, weight in recipe.modules.named_parameters():
        weight.copy_(torch.from_numpy(np.asarray(generator("format", name).normal(0, 0.3, weight.shape))))
    pictures = recipe.preview(Cells(range(2), np.zeros(2, np.int64), plan.data, 0, FP64))
    return 0.0 if pictures is None else float((pictures.numpy() * generator("sum").normal(size=pictures.shape)).sum())


@pytest.mark.parametrize("case", all_cases(), ids=lambda case: case.cfg)
def test_released_settings_still_give_the_same_tensors_and_pictures(case, tmp_path):
    stored = STORED[case.cfg]
    plan = dataclasses.replace(plan_of(case, tmp_path), recipe=stored["recipe"], settings=stored["settings"])
    recipe = plan.build_recipe(torch.device("cpu"))
    assert layout_of(recipe) == stored["layout"]
    assert picture_of(recipe, plan) == pytest.approx(stored["picture"], rel=1e-9)
