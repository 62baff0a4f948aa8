from dataclasses import astuple

import numpy as np
import pytest
import torch

from dnnlib.devices import Placement
from dnnlib.randomness import Draws
from dnnlib.settings import build
from tests.recipes.r3gan.files import NEW
from training.data.shape import DataShape
from training.engine.progress import Progress
from training.recipes.r3gan import R3GAN, R3GANConfig, values_at
from training.runs.preset import load_preset, resolve
from training.runs.request import make_request


def config_of(side=8, **flags):
    given = make_request(flags).settings(R3GANConfig)
    return build(R3GANConfig, resolve("r3gan", load_preset("r3gan").settings | given, DataShape(side, side, 3)))


def recipe_of(precision="fp32", **flags):
    config = config_of(**{"cbase": 16, "cmax": 2} | flags)
    return R3GAN(config, DataShape(8, 8, 3), Placement(torch.device("cpu"), precision))


def drawn_at(recipe, images, count=8):
    return recipe.phases(Progress(images=images))[0].draw(Draws(("test",), count))


def test_gamma_follows_the_reference():
    config = config_of(gamma=0.05, kimg=250_000, set={"schedule.burn_in_kimg": 20_000})
    with np.load(NEW.with_suffix(".npz")) as stored:
        ours = [values_at(config, int(images)).gamma for images in stored["schedule_nimg"]]
        assert ours == pytest.approx(stored["schedule_gamma"], rel=1e-6)


@pytest.mark.parametrize("kimg", [50, 100_000])
def test_five_values_follow_one_cosine_over_a_fifth_of_the_run(kimg):
    config = config_of(64, kimg=kimg)
    start, end = np.array([1, 2, 0.9, 0, 0]), np.array([0.25, 0.2, 0.99, kimg / 50, 0.3])
    for share, left in ((0, 1), (0.05, (1 + 0.5**0.5) / 2), (0.1, 0.5), (0.2, 0), (0.9, 0)):
        assert astuple(values_at(config, round(share * kimg * 1000))) == pytest.approx(end + (start - end) * left)


def test_given_lengths_do_not_follow_kimg():
    given = {"schedule.burn_in_kimg": 4, "ema.half_life_kimg": 1}
    short, long = (recipe_of(kimg=kimg, set=given) for kimg in (2, 50))
    assert values_at(short.config, 1500) == values_at(long.config, 1500)
    assert not short.follows_length
    assert all(recipe_of(set={key: value}).follows_length for key, value in given.items())
    assert values_at(config_of(set={"schedule.burn_in_kimg": 0}), 0).lr_scale == 0.25


def test_the_default_gamma_meets_the_papers_for_ffhq():
    assert [config_of(side).loss.gamma for side in (64, 256)] == [2, 150]


def test_the_schedule_reaches_adam_the_loss_and_the_average():
    recipe, halfway = recipe_of(kimg=100, gamma=4, glr=0.002, dlr=0.001), Progress(images=10_000)
    D, G = recipe.phases(halfway)
    assert (D.name, G.name) == ("Dmain", "Gmain")
    assert [phase.optimizer.lr * phase.lr_scale for phase in (D, G)] == pytest.approx([0.000625, 0.00125])
    assert D.betas == G.betas == pytest.approx((0, 0.945))
    for name in ("r1", "r2"):
        assert drawn_at(recipe, 10_000)[f"penalty/{name}/weight"] == pytest.approx([2.2 / 2] * 8)
    assert recipe.average_decay(halfway, Progress(images=10_500)) == pytest.approx(0.5**0.5)
    assert recipe.average_decay(Progress(), Progress(images=500)) == 0
    assert recipe.progress_stats(halfway)["Progress/augment"] == pytest.approx(0.15)
    assert recipe.phases(halfway) == [D, G], "a GPU would throw its early draws away"


@pytest.mark.parametrize(
    ("aug", "images", "p"),
    [("scheduled", 0, 0), ("scheduled", 10_000, 0.4), ("scheduled", 30_000, 0.8), ("fixed", 0, 0.8)],
)
def test_cutout_applies_with_p_and_colours_with_half_of_it(aug, images, p):
    drawn = drawn_at(recipe_of(kimg=100, aug=aug, p=0.8), images, 2000)
    cut = [drawn[f"{side}/holes"][:, 0] >= 0 for side in ("real", "fake")]
    assert cut[0].mean() == pytest.approx(p, abs=0.03)
    assert (cut[0] & cut[1]).mean() == pytest.approx(p * p, abs=0.03), "a pair's two are augmented apart"
    assert (drawn["real/colour"][:, 0, 3] != 0).mean() == pytest.approx(p / 2, abs=0.03)  # brightness


def test_without_augmentation_or_gamma_only_latents_are_drawn():
    assert drawn_at(recipe_of(aug="noaug", gamma=0), 10**9).keys() == {"z"}


def test_fp16_leaves_d_in_fp32_and_says_so():
    recipe = recipe_of("fp16")
    assert (recipe.G.stages[1].dtype, recipe.D.stages[1].dtype) == (torch.float16, None)
    assert "only G" in recipe.caveats()[0]
    assert not recipe_of("bf16").caveats()
