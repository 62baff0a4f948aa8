import numpy as np
import pytest
import torch
from PIL import Image

from dnnlib.errors import SteadyGANError
from dnnlib.ops import fir
from tests.recipes.cases import case_of
from tests.support import cli, make_zip, run
from training.engine.inputs import sample_inputs
from training.engine.progress import Progress
from training.inference.load import generator_of, read_network
from training.networks.enlarger import shrunk
from training.runs.launch import make_plan
from training.runs.request import make_request
from training.runs.transfer import start_values

CASE = case_of("prints")


def started(folder, **options):
    plan = make_plan(make_request(CASE.flags(CASE.data(folder), folder, precision="fp64", **options)))
    recipe = plan.build_recipe(torch.device("cpu"))
    recipe.initialise()
    recipe.init_from_data(plan.data)
    return recipe, plan.data


def test_the_sets_codes_are_white(tmp_path):
    recipe, data = started(tmp_path)
    small = shrunk(torch.from_numpy(data.pictures(np.arange(len(data)))).permute(0, 3, 1, 2).double() / 127.5 - 1, 2)
    seen = torch.nn.functional.interpolate(small, recipe.features.size, mode="bilinear")
    codes = recipe.features.codes(small, recipe.features(seen))
    assert torch.allclose(codes.T @ codes / len(codes), torch.eye(3).double(), atol=1e-6)


def test_other_pictures_move_the_clusters_and_keep_the_codes(tmp_path):
    recipe, data = started(tmp_path)
    axes, centres = recipe.features.axes.clone(), recipe.G.mapping.prior.centres.clone()
    data.chosen = data.chosen[:9]
    recipe.init_from_data(data)
    assert torch.equal(recipe.features.axes, axes)
    assert not torch.equal(recipe.G_ema.mapping.prior.centres, centres)


def test_in_their_shared_phase_each_network_learns_from_its_own_loss_alone(tmp_path):
    recipe, data = started(tmp_path)
    phase = recipe.phases(Progress())[0]
    inputs = sample_inputs(phase, 4, data, recipe.placement)
    outcome = phase.loss(inputs | {"real": torch.rand_like(inputs["real"])})

    def gradient(name, weight):
        loss = outcome.statistics[f"Loss/{name}/loss"].sum()
        return torch.autograd.grad(loss, weight, retain_graph=True, allow_unused=True)[0]

    weights = {"G": recipe.G.synthesis.layout.weight, "D": recipe.D.heads[0].conv.weight}
    assert gradient("G", weights["G"]).any() and gradient("D", weights["D"]).any()
    assert gradient("G", weights["D"]) is None and gradient("D", weights["G"]) is None


def test_a_larger_and_wider_run_starts_with_the_pictures_of_its_source(tmp_path):
    def options(side, **more):
        data = make_zip(tmp_path / f"{side}.zip", count=8, size=(side, side))
        return CASE.flags({"data": data}, tmp_path, precision="fp32", kimg=0.008, **more)

    source = run(**options(32))
    model, flags = read_network(source)[1].model, options(64, init_from=source, cbase=128, cmax=12)
    recipe = make_plan(make_request(flags)).build_recipe(torch.device("cpu"))
    recipe.initialise()
    values = start_values(recipe, recipe.shape, model)[0]
    recipe.modules.load_state_dict({name: value for name, value in values.items() if value is not None}, strict=False)
    before, after = generator_of(model, torch.device("cpu")), recipe.G_ema
    w = torch.randn(2, 1, before.w_dim, generator=torch.Generator().manual_seed(0))
    small, large = (G.synthesis.small(w.expand(-1, G.num_ws, -1)) for G in (before, after))
    assert len(after.synthesis.blocks[0].const) > len(before.synthesis.blocks[0].const)
    torch.testing.assert_close(large, fir.double(small), atol=1e-4, rtol=0)


def test_a_wide_canvas_is_filled(trained, tmp_path):
    flags = ["--seeds=0", "--class=1", "--size=96x40", f"--outdir={tmp_path / 'out'}"]
    result = cli("generate", f"--network={trained('prints')}", *flags)
    assert result.exit_code == 0, result.output
    assert Image.open(tmp_path / "out" / "seed0000.png").size == (96, 40)


def test_a_batch_that_splits_a_group_is_refused(tmp_path):
    with pytest.raises(SteadyGANError, match="--batch=6 must be a multiple of"):
        started(tmp_path, batch=6)
