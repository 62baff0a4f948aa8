"""Every generator that names feature layers calls them, and draws from what a hook returns."""

import pytest
import torch

from tests.recipes.cases import case_of
from training.networks.interfaces import SamplingOptions
from training.runs.launch import make_plan
from training.runs.request import make_request

PRESETS = ["auto", "quick", "stylegan3-t", "r3gan", "dcgan", "sngan", "pggan", "fastgan_lite", "prints"]


@pytest.mark.parametrize("cfg", PRESETS)
@torch.no_grad()
def test_a_hook_sees_each_layers_maps_and_changes_the_picture(cfg, tmp_path):
    case = case_of(cfg)
    plan = make_plan(make_request(case.flags(case.data(tmp_path), tmp_path, precision="fp32")))
    recipe = plan.build_recipe(torch.device("cpu"))
    recipe.initialise()
    G, labels = recipe.G.eval(), torch.eye(2, plan.data.shape.label_dim)
    plain = G.sample([0, 1], labels, SamplingOptions())
    assert G.feature_layers()
    for layer in G.feature_layers():
        seen = []
        with layer.module.register_forward_hook(lambda _, inputs, maps, seen=seen: seen.append(maps.shape[:2])):
            torch.testing.assert_close(G.sample([0, 1], labels, SamplingOptions()), plain)
        assert seen == [(2, layer.channels)]
        with layer.module.register_forward_hook(lambda _, inputs, maps: maps + 1):
            assert not torch.equal(G.sample([0, 1], labels, SamplingOptions()), plain)
