"""The paper's shapes and schedule, the fades, fresh optimisers, and generating from any stage."""

import pytest
import torch
import torch.nn.functional as F

from dnnlib.errors import SteadyGANError
from dnnlib.randomness import Draws
from tests.recipes.static.building import blank, layer_outputs, narrow, normal, one_hot
from training.data.shape import DataShape
from training.engine.model import SavedModel
from training.engine.progress import Progress
from training.networks.interfaces import SamplingOptions
from training.recipes.pggan import GrowthConfig, growth_at, reals_at_stage

PAPER, SMALL = DataShape(1024, 1024, 3), DataShape(24, 16, 4, 2)
LABELS = one_hot([0, 1], 2)


def at(kimg):
    return Progress(0, kimg * 1000)


def weight(fade):
    return torch.tensor(fade, dtype=torch.float64)


def test_the_preset_has_the_papers_shapes():
    recipe = blank("pggan", PAPER)
    z, labels, pictures = (torch.empty(4, *size, device="meta").double() for size in ([512], [0], [3, 1024, 1024]))
    levels = ["512@4", "512@8", "512@16", "512@32", "256@64", "128@128", "64@256", "32@512", "16@1024"]
    twice = [level for level in levels for _ in range(2)]
    assert layer_outputs(recipe.G, lambda: recipe.G.at_stage(z, labels, 8, None)).split() == [*twice, "3@1024"]
    assert layer_outputs(recipe.D, lambda: recipe.D(pictures, labels, 8, None)).split() == [*twice[::-1], "512", "1"]


@pytest.mark.parametrize(
    ("kimg", "growth"),
    [(0, (0, 1)), (599, (0, 1)), (600, (1, 0)), (750, (1, 0.25)), (1200, (1, 1)), (1800, (2, 0)), (3000, (2, 1))],
)
def test_the_papers_schedule(kimg, growth):
    assert growth_at(kimg * 1000, GrowthConfig(), last_stage=2) == growth


def test_lengths_of_zero_leave_out_fades_or_all_growing():
    assert growth_at(1000, GrowthConfig(fade_kimg=0, stable_kimg=1), 3) == (1, 1)
    assert growth_at(0, GrowthConfig(fade_kimg=0, stable_kimg=0), 3) == (3, 1)


def test_each_stage_has_its_own_rate_and_batch_unless_one_is_given():
    recipe = blank("pggan", PAPER)
    expected = list(zip([512, 256, 128, 64, 32, 32, 32, 32, 32], [1, 1, 1, 1, 1, 1.5, 2, 3, 3], strict=True))
    in_use = [phase for stage in range(9) for phase in recipe.phases(at(1200 * stage))]
    for phases in (in_use, recipe.every_phase()):
        assert [(phase.batch, phase.lr_scale) for phase in phases] == [each for each in expected for _ in "DG"]
    assert {phase.batch for phase in blank("pggan", PAPER, {"training.batch": 12}).every_phase()} == {12}


def test_a_fade_reaches_one_and_the_same_loss_as_an_input():
    recipe = blank("pggan", SMALL)
    early, late, stable = (recipe.phases(at(kimg))[0] for kimg in (750, 1050, 1200))
    assert early.loss == late.loss
    assert [phase.draw(Draws((0,), 1))["fade"].item() for phase in (early, late)] == [0.25, 0.75]
    assert "fade" not in stable.draw(Draws((0,), 1))


def test_gs_fade_runs_straight_from_the_last_stage_to_the_new_one():
    G, z = narrow("pggan", SMALL).G, normal(2, 6)
    old, new = F.interpolate(G.at_stage(z, LABELS, 1, None), scale_factor=2), G.at_stage(z, LABELS, 2, None)
    assert new.shape == (2, 4, 16, 24)
    torch.testing.assert_close(G.at_stage(z, LABELS, 2, weight(0.25)), 0.75 * old + 0.25 * new)


def test_ds_fade_starts_at_the_last_stage_and_ends_at_the_new_one():
    D, pictures = narrow("pggan", SMALL).D, normal(2, 4, 16, 24)
    torch.testing.assert_close(D(pictures, LABELS, 2, weight(0)), D(F.avg_pool2d(pictures, 2), LABELS, 1, None))
    torch.testing.assert_close(D(pictures, LABELS, 2, weight(1)), D(pictures, LABELS, 2, None))


def test_reals_are_reduced_and_faded():
    reals = torch.tensor([[0.0, 4], [8, 12]]).double().kron(torch.ones(2, 2))[None, None]
    assert reals_at_stage(reals, 1, None).flatten().tolist() == [0, 4, 8, 12]
    assert reals_at_stage(reals, 1, weight(0.25)).flatten().tolist() == [4.5, 5.5, 6.5, 7.5]


def test_the_reals_that_d_sees_are_faded():
    recipe, reals = narrow("pggan", SMALL), normal(2, 4, 16, 24)
    seen = []
    recipe.D.register_forward_pre_hook(lambda _D, arguments: seen.append(arguments[0]))
    inputs = {"z": normal(2, 6), "real": reals, "real_labels": LABELS, "fade": weight(0)}
    inputs["penalty/gradient/blend"] = weight([0.5, 0.5]).view(2, 1, 1, 1)
    Dmain = recipe.phases(at(1800))[0]
    Dmain.loss(Dmain.prepare(inputs))
    torch.testing.assert_close(seen[1], F.interpolate(F.avg_pool2d(reals, 2), scale_factor=2))


@pytest.mark.parametrize(("before", "after", "fresh"), [(599, 600, True), (600, 601, False), (1199, 1200, False)])
def test_optimisers_start_afresh_with_each_stage(before, after, fresh):
    recipe = narrow("pggan", SMALL)
    state = [tensor.fill_(1) for optimizer in recipe.optimizers.values() for tensor in optimizer.state().values()]
    recipe.finish_step(at(before), at(after))
    assert all((tensor == (0 if fresh else 1)).all() for tensor in state)


@pytest.mark.parametrize(("kimg", "stage", "fade"), [(1, 0, None), (750, 1, 0.25), (2400, 2, None)])
def test_the_average_alone_generates_at_any_stage_and_at_the_full_size(kimg, stage, fade):
    recipe = narrow("pggan", SMALL)
    recipe.finish_step(at(0), at(kimg))
    tensors = {name: tensor for name, tensor in recipe.tensors().items() if name.startswith("G_ema.")}
    sampler = recipe.load_generator(recipe.config, SavedModel("", "pggan", {}, SMALL, tensors))
    small = recipe.G.at_stage(sampler.latents([0, 1]).double(), LABELS, stage, fade and weight(fade))
    pictures = sampler.sample([0, 1], LABELS.float(), SamplingOptions())
    torch.testing.assert_close(pictures, F.interpolate(small, (16, 24)).float(), atol=1e-4, rtol=0)


def test_a_run_too_short_to_grow_up_is_warned_of():
    assert blank("pggan", SMALL, {"training.kimg": 2400}).caveats() == []
    (warning,) = blank("pggan", SMALL, {"training.kimg": 700}).caveats()
    assert "while fading in 12x8" in warning and "2400 kimg" in warning


@pytest.mark.parametrize("settings", [{"growth.batches": "8,0"}, {"growth.batches": []}, {"growth.lr_scales": "-1"}])
def test_unusable_lists_are_refused(settings):
    with pytest.raises(SteadyGANError, match=r"growth\.\w+ must be one or more numbers above 0"):
        blank("pggan", SMALL, settings)
