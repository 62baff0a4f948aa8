import numpy as np
import pytest
import torch
from PIL import Image

from dnnlib.errors import SteadyGANError
from tests.recipes.cases import case_of
from tests.recipes.prints.tiny import SETTINGS
from tests.support import cli, make_zip, run
from training.engine.inputs import sample_inputs
from training.engine.progress import Progress
from training.inference.load import load_generator
from training.networks.layers import shrunk
from training.runs.launch import make_plan
from training.runs.request import make_request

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
    codes = recipe.features.codes(small)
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


@pytest.mark.slow
def test_a_run_grows_by_its_enlarger_first_and_starts_with_its_sources_pictures(tmp_path):
    def options(side, **more):
        data = make_zip(tmp_path / f"{side}.zip", count=8, size=(side, side))
        flags = CASE.flags({"data": data}, tmp_path, precision="fp32", kimg=0.008, **more)
        return flags | {"set": {key: value for key, value in SETTINGS.items() if key != "generator.enlarge"}}

    source = run(**options(96))
    before, after = (load_generator(folder, "cpu") for folder in (source, run(**options(192, init_from=source, glr=0))))
    assert before.synthesis.enlarger is None and after.synthesis.enlarger.factor == 2
    ws = torch.randn(2, 1, before.w_dim, generator=torch.Generator().manual_seed(0)).expand(-1, before.num_ws, -1)
    torch.testing.assert_close(after.synthesis.small(ws), before.synthesis.small(ws))


def test_the_anchored_fake_does_not_depend_on_the_critics_crop(tmp_path):
    recipe, data = started(tmp_path)
    phase, drawn = recipe.phases(Progress())[0], []
    inputs = sample_inputs(phase, 4, data, recipe.placement)
    inputs["real"] = torch.rand_like(inputs["real"])
    recipe.G.synthesis.blocks[-1].torgb.register_forward_hook(lambda _, __, pictures: drawn.append(pictures))
    whole, crop = (phase.loss(inputs | {"view/rows": inputs["view/rows"] * share}) for share in (1, 0.5))
    assert torch.equal(*drawn) and not torch.equal(whole.loss, crop.loss)


def test_a_grid_costs_the_enlarger_more_than_other_errors_of_its_strength(tmp_path):
    recipe, data = started(tmp_path, set={"enlarger.sharpness": 0})
    phase = recipe.phases(Progress())[1]
    inputs = sample_inputs(phase, 4, data, recipe.placement)
    inputs["real"] = torch.zeros_like(inputs["real"])

    def loss(stripes):
        recipe.G.synthesis.enlarger.register_forward_hook(lambda *call: stripes.expand_as(call[-1]))
        return phase.loss(inputs).loss

    columns = torch.arange(inputs["columns"].shape[1]).double()
    assert (loss((-1) ** columns) > 2 * loss((-1) ** (columns // 2))).all()


def test_a_wide_canvas_is_filled(trained, tmp_path):
    flags = ["--seeds=0", "--class=1", "--size=96x40", f"--outdir={tmp_path / 'out'}"]
    result = cli("generate", f"--network={trained('prints')}", *flags)
    assert result.exit_code == 0, result.output
    assert Image.open(tmp_path / "out" / "seed0000.png").size == (96, 40)


def test_a_batch_that_splits_a_group_is_refused(tmp_path):
    with pytest.raises(SteadyGANError, match="--batch=6 must be a multiple of"):
        started(tmp_path, batch=6, set={"norm.group": 4})


@pytest.mark.parametrize(("sign", "rises"), [(1.0, True), (0.5, False)])
def test_the_heads_noise_follows_how_sure_they_are_of_the_reals(tmp_path, sign, rises):
    recipe, data = started(tmp_path)
    recipe.noise.p.fill_(0.5)

    def level():
        return sample_inputs(phase, 4, data, recipe.placement)["noise/level"]

    phase = recipe.phases(Progress())[0]
    before = level()
    for _ in range(4):
        phase.after({"w": torch.zeros(8, 8).double(), "signs": torch.full((8,), sign)})
    assert ((level() > before) if rises else (level() < before)).all()
    assert recipe.tensors()["feature_noise.p"] != 0.5  # so a resumed run goes on from it


def test_the_noise_reaches_the_heads_and_not_the_anchor(tmp_path):
    recipe, data = started(tmp_path)
    phase = recipe.phases(Progress())[0]
    inputs = sample_inputs(phase, 4, data, recipe.placement)
    clean, noisy = (phase.loss(inputs | {"noise/level": inputs["noise/level"] + more}).statistics for more in (0, 1))
    assert {name for name in clean if not torch.equal(clean[name], noisy[name])} >= {"Loss/D/loss", "Loss/G/loss"}
    assert torch.equal(clean["Loss/G/anchor"], noisy["Loss/G/anchor"])


def test_pixels_alone_teach_a_new_generator_at_first(tmp_path):
    """Otherwise it wipes out the shapes on plain backgrounds."""
    recipe, data = started(tmp_path, set={"critic.fade_steps": 1000})
    gradients, anchors = {}, {}
    for step in (0, 1000):
        phase = recipe.phases(Progress(step=step))[0]
        inputs = sample_inputs(phase, 4, data, recipe.placement)
        outcomes = [phase.loss(inputs | {"noise/level": inputs["noise/level"] + more}) for more in (0, 1)]
        gradients[step] = [
            torch.autograd.grad(each.loss.sum(), recipe.G.synthesis.layout.weight)[0] for each in outcomes
        ]
        anchors[step] = outcomes[0].statistics["Loss/G/anchor"]
    assert torch.allclose(*gradients[0]) and not torch.allclose(*gradients[1000])
    assert (anchors[1000] > anchors[0] + 0.1).all()
