"""Real runs whose generator is wrecked on purpose, by far too large an update."""

import dataclasses
from functools import partial

import pytest
import torch

from dnnlib.distributed.launch import run_processes
from dnnlib.errors import SteadyGANError
from tests.recipes.cases import case_of
from tests.support import assert_identical, cli, largest_difference, read_lines, run, tensors_of, tiny_options
from training.engine.folder import snapshot_name
from training.engine.recovery import Recovery
from training.engine.resemblance import Resemblance
from training.engine.step import Stepper
from training.report.page import summary_lines
from training.runs.launch import make_plan
from training.runs.request import make_request
from training.runs.worker import work

WRECKED_STEP, STEPS = 6, 10  # the checks follow every second step
SOUND, RUINED = Resemblance(9, 0, distance=0.2, variety=1), Resemblance(0, 0, distance=0.2, variety=0)


def train_and_wreck(options, group=None):
    def wrecking(stepper, update, following, plain=Stepper._run):
        if (stepper.progress.step, update.phase.name) == (WRECKED_STEP, "Gmain"):
            update = dataclasses.replace(update, phase=dataclasses.replace(update.phase, lr_scale=1e4))
        plain(stepper, update, following)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stepper, "_run", wrecking)
        return work(make_plan(make_request(options), group.size), None, group).folder if group else run(**options)


def options_for(data, outdir, interval=0.016, **options):
    settings = {"training.recovery_kimg": interval, "loss.pl_weight": 0}
    return tiny_options(data, outdir, STEPS, aug="noaug", precision="fp64", seed=1, set=settings, **options)


@pytest.fixture(scope="module")
def data(tiny_zip, tmp_path_factory):
    """Pictures by the generator as it starts, so that a run on them is sound at once."""
    folder = tmp_path_factory.mktemp("own")
    young = run(**options_for(tiny_zip, folder / "runs", 0) | {"kimg": 0.008})
    cli("generate", f"--network={young}", "--seeds=0-63", "--noise-mode=random", f"--outdir={folder / 'pictures'}")
    return folder / "pictures"


@pytest.fixture(scope="module")
def recovered(data, tmp_path_factory):
    folder = train_and_wreck(options_for(data, tmp_path_factory.mktemp("runs"), tick=0.008, snap=1))
    assert tensors_of(folder)["recovery.setbacks"] == 1
    return folder


def test_it_goes_back_to_the_older_sound_state_and_says_so(recovered):
    before, after = (tensors_of(recovered / snapshot_name(images)) for images in (32, 64))
    assert [name for name in before if not torch.equal(before[name], after[name]) and "recovery." not in name] == []
    log = (recovered / "log.txt").read_text()
    assert log.count("collapsed by 0.064 kimg. The run goes on from its state of 0.032 kimg, at 0.5 times") == 1
    assert [line["Progress/setbacks"]["mean"] for line in read_lines(recovered / "stats.jsonl")] == [0] * 7 + [1] * 3
    said = "\n".join(summary_lines(recovered))
    assert "It went back after a collapse" in said and "Diverged" not in said


def test_without_it_the_same_run_is_ruined(recovered, data, tmp_path):
    ruined = train_and_wreck(options_for(data, tmp_path, 0, tick=0.008, snap=1))
    assert summary_lines(ruined)[0].startswith("Diverged")
    plain, checked = (tensors_of(folder / snapshot_name(56)) for folder in (ruined, recovered))
    assert all(torch.equal(tensor, checked[name]) for name, tensor in plain.items())  # the checks changed nothing


@pytest.mark.parametrize("images", [56, 64])  # wrecked but not yet checked, and just gone back
def test_a_resumed_run_on_other_ticks_is_bit_identical(recovered, tmp_path, images):
    resumed = train_and_wreck({"resume": recovered / snapshot_name(images), "outdir": tmp_path, "tick": 4})
    assert_identical(resumed, recovered)


@pytest.mark.slow
@pytest.mark.usefixtures("fast_children")
def test_another_split_makes_the_same_decisions(recovered, data, tmp_path):
    split = run_processes(2, partial(train_and_wreck, options_for(data, tmp_path, batch_gpu=4)))
    assert largest_difference(split, recovered) < 1e-9


def test_each_setback_halves_the_rates_and_other_pictures_void_the_copies():
    live = {"weight": torch.zeros(())}
    recovery = Recovery(live, 1)

    def after(images, seen, data="first"):
        live["weight"].fill_(images)
        recovery.check(seen, live, images, data)
        return int(live["weight"]), recovery.lr_scale

    assert [after(n, seen) for n, seen in enumerate([RUINED, SOUND, SOUND, SOUND, RUINED, RUINED], 1)] == [
        *[(1, 1), (2, 1), (3, 1), (4, 1)],
        *[(3, 0.5), (3, 0.25)],
    ]
    assert after(7, RUINED, "second") == (7, 0.25)


@pytest.mark.parametrize(("cfg", "options"), [("pix2pix", {}), ("dpgan", {"dp_epsilon": 1})])
def test_runs_that_cannot_compare_with_a_set_of_pictures_refuse_it(cfg, options, tmp_path):
    flags = case_of(cfg).flags(case_of(cfg).data(tmp_path), tmp_path, set={"training.recovery_kimg": 1}, **options)
    with pytest.raises(SteadyGANError, match=r"training\.recovery_kimg"):
        run(**flags)
