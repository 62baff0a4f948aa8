"""Sampling, clipping and noise, for each family."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from dnnlib.distributed.launch import run_processes
from dnnlib.errors import SteadyGANError
from dnnlib.ops.modes import stock_ops
from tests.engine.privacy.families import FAMILIES, private_flags, private_phase, private_stepper
from training.engine.inputs import sample_inputs
from training.engine.privacy.mechanism import clipped_sum, per_sample_gradients
from training.engine.rounds import run_round

ONE = torch.ones((), dtype=torch.float64)


@pytest.fixture(scope="module", params=FAMILIES)
def stepper(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("private")
    flags = private_flags(request.param, folder, precision="fp64", mirror=True, set={"privacy.clip_norm": 0.01})
    with private_stepper(flags, folder, rate=1) as stepper:
        stepper.trainables.select(private_phase(stepper))
        yield stepper


def records(stepper, count):
    share = stepper.mechanism.sample(private_phase(stepper))
    return share.update.phase, share.round(range(count))


def rows(inputs, chosen):
    return {name: values[chosen] for name, values in inputs.items()}


def vector(gradients):
    return torch.cat([part.flatten() for part in gradients])


@pytest.mark.parametrize("side", ["reals", "fakes"])
def test_example_gradients_equal_a_loop_over_the_examples(stepper, side):
    phase, inputs = records(stepper, 3)
    if side == "fakes":
        phase = private_phase(stepper)
        inputs = sample_inputs(phase, 3, stepper.data, stepper.placement)
    together = per_sample_gradients(stepper.recipe.modules, phase, inputs).gradients
    with torch.no_grad():
        ready = phase.prepare(inputs)
    for row in range(3):
        with stock_ops():
            alone = torch.autograd.grad(phase.loss(rows(ready, [row])).loss.sum(), phase.optimizer.parameters)
        assert vector(alone).norm() > 1e-3
        assert (vector(part[row] for part in together) - vector(alone)).abs().max() < 1e-11


def test_stylegan2s_private_loss_holds_the_ordinary_r1(tmp_path):
    with private_stepper(private_flags("auto", tmp_path, precision="fp64", aug="noaug", gamma=7), tmp_path, 1, 1) as s:
        phase, inputs = records(s, 3)
        s.trainables.select(phase)
        private = vector(part.sum(0) for part in per_sample_gradients(s.recipe.modules, phase, inputs).gradients)
        reals = inputs["real"].clone().requires_grad_()
        (slope,) = torch.autograd.grad(s.recipe.D(reals, inputs["real_labels"]).sum(), reals, create_graph=True)
        r1 = 7 / 2 * slope.square().sum()
        main = F.softplus(-s.recipe.D(inputs["real"], inputs["real_labels"])).sum()
        with_r1, without = (
            vector(torch.autograd.grad(loss, phase.optimizer.parameters, retain_graph=True))
            for loss in (main + r1, main)
        )
    assert (private - with_r1).abs().max() < 1e-11 < 1e-4 < (private - without).abs().max()


@pytest.mark.parametrize("brightness", [1, 1e4, -1e4, float("nan")])
def test_one_more_record_moves_the_sum_by_at_most_the_clip_norm(stepper, brightness):
    phase, inputs = records(stepper, 6)
    inputs["real"][2] *= brightness
    with_it, without = (
        vector(stepper.mechanism.run_round(phase, rows(inputs, chosen), ONE).gradients)
        for chosen in ([0, 1, 2, 3, 4, 5], [0, 1, 3, 4, 5])
    )
    moved = float((with_it - without).norm())
    assert moved < 1e-12 if np.isnan(brightness) else moved <= 0.01 + 1e-12
    assert brightness != 1 or moved == pytest.approx(0.01)  # over all layers and heads as one vector


def test_short_gradients_are_not_stretched(stepper):
    phase, inputs = records(stepper, 3)
    each = per_sample_gradients(stepper.recipe.modules, phase, inputs).gradients
    with stock_ops():
        plain = run_round(phase, inputs, ONE).gradients
    assert (vector(clipped_sum(each, 1e9)) - vector(plain)).abs().max() < 1e-11


def applied_gradients(flags, folder, noise, rate, group=None):
    """What D's optimiser gets, times the constant 2B, until there are 30,000 values."""
    with private_stepper(flags, folder, noise, rate, group) as stepper:
        phase, seen = private_phase(stepper), []
        phase.optimizer.step = lambda gradients, *_: seen.append(vector(gradients) * 2 * phase.batch)
        while len(seen) < 2 or len(seen) * len(seen[0]) < 30_000:
            stepper.step()
        return torch.stack(seen).numpy(), stepper.mechanism.budget.ledger.steps


@pytest.mark.parametrize("cfg", FAMILIES)
@pytest.mark.parametrize(
    ("gpus", "batch_gpu"), [(1, 64), (1, 2), pytest.param(2, 2, marks=pytest.mark.slow)], ids=["whole", "rounds", "two"]
)
def test_the_noise_is_sigma_times_c_on_any_split(cfg, gpus, batch_gpu, tmp_path, fast_children):
    flags = private_flags(cfg, tmp_path, batch=4, batch_gpu=batch_gpu, set={"privacy.clip_norm": 0.5})
    gradients, _ = run_processes(gpus, partial(applied_gradients, flags, tmp_path, 600.0, 0.3))
    assert gradients.std() == pytest.approx(300, rel=0.03)  # seven standard errors
    assert (gradients == gradients.round()).all(), "something joined the sum after its noise was rounded"
    assert abs(np.corrcoef(gradients[:-1].ravel(), gradients[1:].ravel())[0, 1]) < 0.05


@pytest.mark.parametrize("cfg", FAMILIES)
def test_an_empty_draw_is_a_noised_and_counted_step(cfg, tmp_path):
    gradients, counted = applied_gradients(private_flags(cfg, tmp_path), tmp_path, 600.0, 0.0)
    assert gradients.std() == pytest.approx(600, rel=0.03)
    assert counted == len(gradients)


def test_records_are_drawn_independently_and_once_each(tmp_path):
    with private_stepper(private_flags("dpgan", tmp_path, mirror=True), tmp_path, rate=0.25) as stepper:
        shares = [stepper.mechanism.sample(private_phase(stepper)) for _ in range(400)]
        drawn = [share.round(share.positions) for share in shares if share]
    indices = [inputs["real_indices"].numpy() for inputs in drawn]
    sizes = [len(batch) for batch in indices] + [0] * (400 - len(drawn))
    assert np.mean(sizes) == pytest.approx(20 * 0.25, abs=0.6)
    assert np.var(sizes) == pytest.approx(20 * 0.25 * 0.75, abs=1.7)
    assert all(len(set(batch % 20)) == len(batch) for batch in indices), "a picture and its mirror image"
    assert len(set(np.concatenate(indices))) == 40
    assert all(torch.equal(inputs["real_labels"].argmax(1), inputs["real_indices"] % 20 % 3) for inputs in drawn)


def test_nothing_else_can_read_the_pictures(stepper):
    with pytest.raises(SteadyGANError, match="without noise"):
        stepper.data.pictures(np.arange(1))
