import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from dnnlib.errors import SteadyGANError
from tests.recipes.pix2pix.building import drawn_for, layer_outputs, pictures, recipe_for
from tests.recipes.singan.tiny import CASE, one_picture
from tests.support import as_flags, cli, run
from training.data.shape import DataShape
from training.engine.folder import snapshots_in
from training.engine.progress import Progress
from training.networks.interfaces import SamplingOptions
from training.networks.singan import PyramidConfig, pyramid_sizes

NARROW = {"generator.cmax": 4, "discriminator.cmax": 4, "pyramid.min_side": 12, "training.batch": 2}


def studied(settings=None):
    recipe = recipe_for("singan", DataShape(24, 20, 3), NARROW | (settings or {}))
    for level in recipe.levels:
        level.take(pictures(1, 3, 20, 24))
    return recipe


def finish(recipe, scale):
    images = 6000 * (scale + 1)
    recipe.finish_step(Progress(images=images - 1), Progress(images=images))


def test_the_preset_has_the_papers_pyramid_layers_and_length():
    recipe = recipe_for("singan", DataShape(500, 500, 3), device="meta")
    assert [height for height, _ in recipe.G.sizes] == [25, 32, 42, 54, 70, 90, 116, 150, 194, 250]
    assert [refiner.stack.width for refiner in recipe.G.refiners] == [32] * 4 + [64] * 4 + [128] * 2
    blank = torch.zeros(1, 3, 70, 70, device="meta")
    assert layer_outputs(recipe.G.scale4, blank, blank) == [
        (3, 64, 78),
        (3, 64, 76),
        (3, 64, 74),
        (3, 64, 72),
        (3, 3, 70),
    ]
    assert layer_outputs(recipe.D.scale4, blank) == [(3, 64, 68), (3, 64, 66), (3, 64, 64), (3, 64, 62), (3, 1, 60)]
    assert recipe.config.training.kimg == 10 * 2000 * 3 / 1000


@pytest.mark.parametrize(
    ("width", "height", "expected"),
    [(40, 25, [(25, 40)]), (36, 48, [(33, 25), (40, 30), (48, 36)]), (1000, 100, [(25, 250)])],
)
def test_the_pyramid_meets_both_ends_and_never_enlarges(width, height, expected):
    assert pyramid_sizes(PyramidConfig(), DataShape(width, height, 3)) == expected


def test_each_scale_has_its_own_optimisers_and_a_slow_end():
    recipe = studied()
    for images, scale, lr_scale in [(0, 0, 1), (4797, 0, 1), (4800, 0, 0.1), (6000, 1, 1), (99000, 2, 0.1)]:
        phases = [(phase.optimizer, phase.repeats, phase.lr_scale) for phase in recipe.phases(Progress(images=images))]
        assert phases == [(recipe.optimizers[f"{network}{scale}"], 3, lr_scale) for network in "DG"]


def test_a_new_scale_takes_its_noise_weight_from_the_finished_reconstruction():
    recipe = studied()
    G, base = recipe.G, torch.zeros(1, 3, 12, 14, dtype=torch.float64)
    for scale, noise in enumerate((G.fixed_noise, 0)):
        finish(recipe, scale)
        reconstruction = base + G.refiners[scale].stack(F.pad(base + noise, [5] * 4)).tanh()
        base = F.interpolate(reconstruction, G.sizes[scale + 1], mode="bicubic")
        torch.testing.assert_close(recipe.levels[scale + 1].base, base)
        error = F.mse_loss(base, recipe.levels[scale + 1].real).sqrt()
        torch.testing.assert_close(G.refiners[scale + 1].noise_weight, 0.1 * error)


def test_a_scale_inherits_weights_where_the_widths_match():
    recipe = studied({"generator.cbase": 1024, "pyramid.ratio": 0.9})
    for scale in range(4):
        finish(recipe, scale)
    stacks = [refiner.stack for refiner in recipe.G.refiners]
    assert [stack.width for stack in stacks[3:5]] == [2, 4]
    assert torch.equal(stacks[3].last.weight, stacks[0].last.weight)
    assert torch.equal(recipe.D.scale4.last.weight, recipe.D.scale0.last.weight)
    assert not torch.equal(recipe.D.scale5.last.weight, recipe.D.scale0.last.weight)


def test_the_losses_are_the_papers():
    recipe = studied()
    finish(recipe, 0)
    Dmain, Gmain = recipe.phases(Progress(images=6000))
    drawn, G, D, level = drawn_for(Dmain), recipe.G, recipe.D.scale1, recipe.levels[1]
    coarse_noise, noise = drawn["z"].split([12 * 14, 3 * level.real[0, 0].numel()], 1)
    coarse = G.scale0.stack(F.pad(coarse_noise.view(2, 1, 12, 14).expand(2, 3, 12, 14), [5] * 4)).tanh()
    base = F.interpolate(coarse, G.sizes[1], mode="bicubic")
    fakes = base + G.scale1.stack(F.pad(base + G.scale1.noise_weight * noise.reshape(base.shape), [5] * 4)).tanh()

    blend = drawn["penalty/gradient/blend"]
    between = (1 - blend) * level.real + blend * fakes
    penalty = (torch.autograd.grad(D(between).sum(), between)[0].norm(dim=1) - 1).square().mean()
    expected = D(fakes).mean() - D(level.real).mean() + 0.1 * penalty
    torch.testing.assert_close(Dmain.loss(Dmain.prepare(drawn)).loss.mean(), expected)
    reconstruction = level.base + G.scale1.stack(F.pad(level.base, [5] * 4)).tanh()
    expected = 10 * F.mse_loss(reconstruction, level.real) - D(fakes).mean()
    torch.testing.assert_close(Gmain.loss(Gmain.prepare(drawn)).loss.mean(), expected)


@pytest.mark.parametrize("scales", [1, 3])
@pytest.mark.parametrize("size", [None, (1, 1), (61, 9)])
def test_samples_come_in_any_size_and_follow_their_seeds_alone(scales, size):
    recipe = recipe_for("singan", DataShape(24, 20, 3), NARROW, precision="fp32")
    for scale in range(scales):
        finish(recipe, scale)
    G, options = recipe.G, SamplingOptions(size)
    both = G.sample([3, 4], torch.zeros(2, 0), options)
    assert both.shape == (2, 3, *(size or (24, 20))[::-1])
    assert not torch.equal(both[0], both[1])
    torch.testing.assert_close(both[1:], G.sample([4], torch.zeros(1, 0), options), atol=1e-4, rtol=0)


def test_a_grey_run_that_ends_early_says_so_and_generates_at_any_size(tmp_path):
    folder = run(**CASE.flags(one_picture(tmp_path, channels=1), tmp_path / "runs", kimg=0.008, tick=0.001))
    assert "ends before the pyramid's 3 scales are done" in (folder / "log.txt").read_text()
    cli("generate", f"--network={snapshots_in(folder)[0]}", "--seeds=0", "--size=50x17", f"--outdir={tmp_path}")
    with Image.open(tmp_path / "seed0000.png") as picture:
        assert (picture.size, picture.mode) == ((50, 17), "L")
    refused = cli("train", *as_flags(CASE.flags(one_picture(tmp_path), tmp_path / "runs", init_from=folder)))
    assert "--init-from does not apply to singan" in refused.output


@pytest.mark.parametrize(
    ("size", "settings", "message"),
    [
        ((40, 20), {}, "coarsest scale needs 25 pixels"),
        ((1200, 100), {}, "--set=pyramid.max_side=300"),
        ((40, 40), {"training.batch": 4, "schedule.scale_kimg": 0.01}, "One step counts 12 pictures"),
    ],
)
def test_what_cannot_work_is_refused(size, settings, message):
    with pytest.raises(SteadyGANError, match=message):
        recipe_for("singan", DataShape(*size, 3), settings, "meta")
