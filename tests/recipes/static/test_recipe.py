"""The objective against a hand calculation, the order of updates, the average, and refusals."""

import pytest
import torch

from dnnlib.errors import SteadyGANError
from tests.recipes.static.building import blank, narrow, normal, one_hot
from training.augment.augmentation import Augmentation, AugmentConfig
from training.augment.diffaugment import DiffAugmentConfig
from training.data.shape import DataShape
from training.engine.model import SavedModel
from training.engine.progress import Progress, schedule
from training.networks.interfaces import LatentGenerator, SamplingOptions
from training.recipes.base import LossConfig
from training.recipes.gan import Critic, Objective, lazy_phases
from training.recipes.losses import LOSSES, PairedLoss
from training.recipes.penalties import R1, R2, Drift

SHAPE = DataShape(16, 16, 3)


def linear_objective(config, loss=None, critics=1, further=()):
    """Pictures have four pixels. Reals are all 1, fakes all 0.25, and D is 2 × their sum: its gradient has length 4."""
    labels = {"real_labels": one_hot([0], 2), "fake_labels": one_hot([1], 2)}
    inputs = {
        "z": normal(1, 1),
        "real": torch.ones(1, 1, 2, 2),
        "penalty/gradient/blend": torch.full((1, 1, 1, 1), 0.3),
    }
    inputs |= labels

    class Flat(LatentGenerator):
        def forward(self, z, labels):
            self.labels = labels
            return torch.full((1, 1, 2, 2), 0.25)

    class Sum(torch.nn.Module):
        def forward(self, pictures, labels):
            return 2 * pictures.sum((1, 2, 3))

    penalties = [penalty for penalty in (*config.penalties, *further) if penalty.weight]
    critic = Critic(Sum(), Augmentation(AugmentConfig("noaug"), DiffAugmentConfig()), penalties=penalties)
    return Objective(Flat(SHAPE, 1), loss or LOSSES[config.kind], [critic] * critics, SHAPE), inputs


@pytest.mark.parametrize(
    ("config", "of_D", "of_G"),
    [  # the real logit is 8, and the fake one 2
        (LossConfig("vanilla"), 0.000335 + 2.126928, 0.126928),
        (LossConfig("lsgan"), 7**2 + 2**2, 1),
        (LossConfig("hinge"), 0 + 3, -2),
        (LossConfig("wgan", gradient_penalty=10), 2 - 8 + 10 * (4 - 1) ** 2, -2),
        (LossConfig("wgan", drift=0.5), 2 - 8 + 0.5 * (64 + 4), -2),
    ],
)
def test_losses_match_a_hand_calculation(config, of_D, of_G):
    objective, inputs = linear_objective(config)
    assert objective.critic_loss(inputs).loss.item() == pytest.approx(of_D, abs=1e-5)
    assert objective.generator_loss(inputs).loss.item() == pytest.approx(of_G, abs=1e-5)


@pytest.mark.parametrize("penalties", [[R1(3)], [R2(3)], [R1(1), R2(2)]])
def test_zero_centred_penalties_match_a_hand_calculation(penalties):
    objective, inputs = linear_objective(LossConfig("wgan"), further=penalties)
    assert objective.critic_loss(inputs).loss.item() == 2 - 8 + 3 * 4**2


def test_lazy_penalties_of_one_interval_share_a_phase_and_stay_out_of_the_main_loss():
    objective, inputs = linear_objective(LossConfig("wgan"), further=[R1(1, 16), Drift(0.5, 4), R2(2, 16)])
    phases = lazy_phases(objective, None, 1)
    assert [(phase.name, phase.every, phase.weight) for phase in phases] == [("Dreg", 16, 16), ("Dreg4", 4, 4)]
    assert [phase.loss(inputs).loss.item() for phase in phases] == [3 * 4**2, 0.5 * (64 + 4)]
    assert objective.critic_loss(inputs).loss.item() == 2 - 8


def test_a_paired_loss_gets_reals_then_fakes_and_critics_add_up():
    paired = PairedLoss(lambda real, fake: 10 * fake - real, lambda real, fake: 10 * real - fake)
    objective, inputs = linear_objective(LossConfig(), paired, critics=2)
    assert objective.critic_loss(inputs).loss.item() == 2 * (20 - 8)
    assert objective.generator_loss(inputs).loss.item() == 2 * (80 - 2)


@pytest.mark.parametrize(
    ("penalty", "loss", "source"),
    [(0, None, "fake_labels"), (10, None, "real_labels"), (0, PairedLoss(torch.sub, torch.sub), "real_labels")],
)
def test_a_fake_that_meets_a_real_has_its_class(penalty, loss, source):
    objective, inputs = linear_objective(LossConfig("wgan", gradient_penalty=penalty), loss)
    phase = objective.critic_phase(None, 1)
    read = {f"{read.name}_labels" for read in phase.reads}
    phase.loss({name: values for name, values in inputs.items() if name in read or "labels" not in name})
    assert objective.G.labels is inputs[source]


@pytest.mark.parametrize(
    ("cfg", "settings", "steps"),
    [
        ("wgan-gp", {}, ["DDDDDG"] * 2),
        ("dcgan", {"generator.updates": 3}, ["DGGG"] * 2),
        ("dcgan", {"discriminator.updates": 2, "discriminator.warmup_steps": 2}, ["DD", "DD", "DDG"]),
    ],
)
def test_the_order_of_updates_and_that_only_ds_count_as_images(cfg, settings, steps):
    recipe, progress = blank(cfg, SHAPE, settings | {"training.batch": 10}), Progress()
    for expected in steps:
        updates, progress = schedule(recipe.phases(progress), progress, 0)
        assert "".join(update.phase.name[0] for update in updates) == expected
    assert progress.images == 10 * "".join(steps).count("D")
    assert [phase.name for phase in recipe.every_phase()] == ["Dmain", "Gmain"]


@pytest.mark.parametrize(("settings", "share"), [({}, 1), ({"ema.half_life_kimg": 0.1, "ema.ramp": 0}, 0.5)])
def test_the_average_is_a_copy_unless_it_has_a_half_life(settings, share):
    recipe = narrow("dcgan", SHAPE, settings)
    live, average = recipe.G.layers[-1].bias, recipe.G_ema.layers[-1].bias
    live.data.fill_(1)
    recipe.finish_step(Progress(1, 100), Progress(2, 200))
    assert average.tolist() == [share] * 3


def test_a_generated_picture_does_not_depend_on_its_batch():
    recipe = narrow("sngan", SHAPE)
    sampler = recipe.load_generator(recipe.config, SavedModel("", "static", {}, SHAPE, recipe.tensors()))
    alone, first = (
        sampler.sample(seeds, torch.zeros(len(seeds), 0), SamplingOptions())[0] for seeds in ([5], [5, 6, 7])
    )
    torch.testing.assert_close(alone, first)


def test_samples_are_grouped_only_for_batch_norm():
    assert [phase.group for phase in blank("sngan", SHAPE).every_phase()] == [8, 8]
    assert [phase.group for phase in blank("sngan", SHAPE, {"generator.norm": "layer"}).every_phase()] == [1, 1]


def test_the_gradient_penalty_is_refused_with_batch_norm_in_d():
    with pytest.raises(SteadyGANError, match=r"batch norm in D.*discriminator\.norm=layer"):
        blank("dcgan", SHAPE, {"loss.gradient_penalty": 10})


def test_an_unreachable_size_is_refused_with_the_nearest_one():
    with pytest.raises(SteadyGANError, match=r"33x33.*--resolution=32x32"):
        blank("dcgan", DataShape(33, 33, 3))
