"""Whatever ends a healthy run saves its finished steps, and no part of an unfinished one."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import sys
import zipfile

import pytest
import torch

from dnnlib.distributed.signals import STOP_SIGNALS
from dnnlib.errors import SteadyGANError
from tests.engine.privacy.families import private_flags
from tests.metrics.standin import Thumbnail, load_standin
from tests.recipes.cases import all_cases
from tests.runs.trainers import Trainer, wait_until
from tests.support import as_flags, assert_identical, cli, read_lines, run, run_tiny, state_of, tiny_options
from training.data.training_set import TrainingSet
from training.engine import logs, loop, step
from training.engine.folder import snapshots_in
from training.engine.grids import Grids
from training.engine.privacy.accounting import read_ledger
from training.engine.step import Stepper
from training.metrics import evaluator
from training.report.page import read_data
from training.runs.launch import train
from training.runs.request import make_request

pytestmark = pytest.mark.skipif(os.name != "posix", reason="signals")
STEPS = 4


@pytest.fixture(scope="module")
def unbroken(tiny_zip, tmp_path_factory):
    return run_tiny(tiny_zip, tmp_path_factory.mktemp("unbroken"), STEPS)


def during(patch, number, phase, action):
    """Act once, before the rounds of that phase in that step. With no phase named, in the step's last update."""
    plain, pending = Stepper._sum_gradients, [action]

    def sum_gradients(stepper, update, *rest):
        is_last = stepper.updates_applied == len(stepper.next_step()[0]) - 1
        if pending and stepper.progress.step == number and (update.phase.name == phase or (not phase and is_last)):
            pending.pop()()
        return plain(stepper, update, *rest)

    patch.setattr(Stepper, "_sum_gradients", sum_gradients)


def fail(*_):
    raise SteadyGANError("a planted fault in secret.png")


def run_out_of_memory():
    torch.empty(1 << 60, dtype=torch.uint8)


def assert_shown(folder, steps):
    assert state_of(folder).progress.step == steps
    assert read_lines(folder / "stats.jsonl")[-1]["Progress/kimg"]["mean"] == steps * 8 / 1000
    assert read_data(folder / "report.html")["runs"][0]["fakes"][-1]["kimg"] == steps * 8 / 1000


def ticks_of(folder):
    return [(line["Progress/tick"], line["Progress/kimg"]) for line in read_lines(folder / "stats.jsonl")]


@pytest.mark.parametrize(  # SIGINT, SIGTERM and SIGHUP stand for all in the quick suite
    "number",
    [*STOP_SIGNALS[:3], *(pytest.param(each, marks=pytest.mark.slow) for each in STOP_SIGNALS[3:])],
    ids=lambda number: number.name,
)
def test_each_signal_saves_and_shows_the_last_step(tiny_zip, tmp_path, monkeypatch, capfd, number):
    during(monkeypatch, 1, "Dmain", lambda: signal.raise_signal(number))
    before = signal.signal(number, signal.SIG_DFL)
    try:
        ending = train(make_request(tiny_options(tiny_zip, tmp_path, STEPS, aug="noaug")))
    finally:
        signal.signal(number, before)
    assert ending.signal == number
    assert_shown(ending.folder, 2)
    assert ("A second Ctrl-C stops at once, and skips the save" in capfd.readouterr().err) == (number == signal.SIGINT)


def test_nohup_is_respected(tiny_zip, tmp_path, monkeypatch):
    during(monkeypatch, 1, "Dmain", lambda: signal.raise_signal(signal.SIGHUP))
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert state_of(run_tiny(tiny_zip, tmp_path, 3)).progress.step == 3
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize("action", [fail, run_out_of_memory])
def test_an_error_in_mid_step_saves_the_steps_before_it(tiny_zip, tmp_path, monkeypatch, unbroken, action):
    during(monkeypatch, 2, "Dmain", action)
    result = cli("train", *as_flags(tiny_options(tiny_zip, tmp_path, STEPS)))
    assert (result.exit_code, "Saved at 0.016 kimg. To continue" in result.output) == (1, True)
    (folder,) = tmp_path.iterdir()
    assert_shown(folder, 2)
    assert_identical(run(resume=folder), unbroken)
    assert ticks_of(folder) == ticks_of(unbroken)


@pytest.mark.slow
@pytest.mark.parametrize("case", all_cases(), ids=lambda case: case.cfg)
def test_every_recipe_takes_half_a_step_back(case, tmp_path, monkeypatch):
    data = case.data(tmp_path)
    flags = case.flags(data, tmp_path / "whole", tick=0.001, snap=1)
    whole = train(make_request(flags), [lambda stats: stats["Progress/tick"] == 1]).folder
    during(monkeypatch, 2, None, fail)
    with pytest.raises(SteadyGANError, match="planted"):
        run(**case.flags(data, tmp_path / "cut"))
    assert_identical(next((tmp_path / "cut").iterdir()), snapshots_in(whole)[1])


def test_a_step_that_cannot_be_taken_back_is_not_saved(tiny_zip, tmp_path, monkeypatch):
    recipe = "training.recipes.stylegan2.StyleGAN2.finish_step"
    during(monkeypatch, 2, "Gmain", lambda: monkeypatch.setattr(recipe, fail))
    result = cli("train", *as_flags(tiny_options(tiny_zip, tmp_path, STEPS)))
    assert "The newest snapshot is from 0.008 kimg" in result.output
    assert state_of(next(tmp_path.iterdir())).progress.step == 1


@pytest.mark.parametrize("failing", ["log", "validation", "grid"])
def test_a_failure_between_steps_saves(tmp_path, monkeypatch, failing):
    case = next(case for case in all_cases() if case.cfg == "classifier")
    data = case.data(tmp_path)
    target = {"log": (logs, "append_lines"), "validation": (loop, "validate"), "grid": (Grids, "save_fakes")}[failing]
    during(monkeypatch, 1, None, lambda: monkeypatch.setattr(*target, fail))
    with pytest.raises(SteadyGANError, match="planted"):
        run(
            **case.flags(
                data, tmp_path / "runs", tick=0.001, snap=1 if failing == "grid" else 99, val_data=data["data"]
            )
        )
    assert state_of(next((tmp_path / "runs").iterdir())).progress.step == 2


@pytest.mark.parametrize("action", [fail, None])
def test_with_no_snapshot_there_is_no_advice_to_resume(tiny_zip, tmp_path, monkeypatch, action):
    if action:
        during(monkeypatch, 0, "Dmain", action)
    else:
        monkeypatch.setattr("training.engine.progress.MOST_SKIPS_IN_A_ROW", 1)
        plain = step.run_round
        monkeypatch.setattr(step, "run_round", lambda phase, inputs, scale: plain(phase, inputs, scale * torch.nan))
    result = cli("train", *as_flags(tiny_options(tiny_zip, tmp_path / "runs", STEPS)))
    said = result.output.replace(str(tmp_path), "")
    assert (result.exit_code, "before its first snapshot" in said, "resume" in said) == (1, True, False)


def test_ctrl_c_does_not_wait_for_the_first_grid(tiny_zip, tmp_path, monkeypatch):
    went_on = []
    monkeypatch.setattr(Grids, "save_fakes", lambda *_: (signal.raise_signal(signal.SIGINT), went_on.append(True)))
    result = cli("train", *as_flags(tiny_options(tiny_zip, tmp_path, STEPS)))
    assert (result.exit_code, went_on, "--resume" in result.output) == (130, [], False)


def test_ctrl_c_does_not_wait_for_a_slow_step_or_grid(tiny_zip, tmp_path, monkeypatch, unbroken):
    monkeypatch.setattr(loop, "_STEP_SECONDS", 0)
    monkeypatch.setattr(loop, "_GRID_SECONDS", 0)
    during(monkeypatch, 2, "Dmain", lambda: signal.raise_signal(signal.SIGINT))
    result = cli("train", *as_flags(tiny_options(tiny_zip, tmp_path, STEPS)))
    assert (result.exit_code, "grid is left out" in result.output) == (130, True)
    (folder,) = tmp_path.iterdir()
    assert state_of(folder).progress.step == 2
    assert_identical(run(resume=folder), unbroken)


def test_ctrl_c_does_not_wait_for_a_metric(tiny_zip, tmp_path, monkeypatch):
    calls, plain = [], Thumbnail.forward

    def forward(network, images):
        calls.append(len(images))
        signal.raise_signal(signal.SIGTERM)
        return plain(network, images)

    monkeypatch.setattr(evaluator, "load_network", load_standin)
    monkeypatch.setattr(Thumbnail, "forward", forward)
    result = cli("train", *as_flags(tiny_options(tiny_zip, tmp_path, STEPS, metrics="fd2k,kd2k", tick=0.008, snap=1)))
    assert (result.exit_code, len(calls), "Training goes on" in result.output) == (143, 1, False)
    assert_shown(next(tmp_path.iterdir()), 2)


def test_a_private_run_keeps_every_finished_update(tmp_path, monkeypatch):
    pytest.importorskip("opacus")
    flags = private_flags("dpgan", tmp_path, kimg=0.04, batch=4, set={"pace.accuracy": 0})
    during(monkeypatch, 3, "Gmain", fail)
    with pytest.raises(SteadyGANError, match="planted"):
        run(**flags)
    (folder,) = flags["outdir"].iterdir()
    assert state_of(folder).progress.step == 3
    assert state_of(folder).ledger.steps == read_ledger(folder).steps == 4  # the step that failed still counts
    assert read_lines(folder / "stats.jsonl")[-1]["Loss/G/loss"]["num"] == 8
    assert [path.name for path in folder.iterdir() if b"secret.png" in path.read_bytes()] == []
    assert state_of(run(resume=folder)).progress.step == 9


def test_a_closed_stdout_spoils_no_exit_status():
    script = "import sys; from dnnlib.log import write_line; input(); [write_line(n, sys.stdout) for n in 'ab']"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as child:
        child.stdout.close()
        child.stdin.write(b"\n")
        child.stdin.close()
        assert (child.stderr.read(), child.wait()) == (b"", 0)


@pytest.mark.slow
def test_a_picture_goes_missing_under_two_processes_with_workers(tiny_zip, tmp_path):
    zipfile.ZipFile(tiny_zip).extractall(data := tmp_path / "data")
    picture, trace = data / "00000" / "img00000007.png", tmp_path / "trace.jsonl"
    options = {"gpus": 2, "workers": 1, "precision": "fp64"}
    with Trainer(tiny_options(data, tmp_path / "a", 10_000, trace=trace, **options), "patient forked-ranks") as trainer:
        trainer.wait_for_save()
        wait_until(lambda: trace.read_text().count('"Gmain"') >= 6)
        shutil.move(picture, tmp_path / "away")
        status, output = trainer.finish()
    assert (status, "Traceback" in output, picture.name in output) == (1, False, True), output
    (folder,) = (tmp_path / "a").iterdir()
    steps = read_lines(trace)[-1]["step"] + 1
    assert_shown(folder, steps)
    shutil.move(tmp_path / "away", picture)
    assert_identical(folder, run_tiny(data, tmp_path / "b", steps, **options))


@pytest.mark.slow
def test_two_processes_give_up_a_slow_step_together(tiny_zip, tmp_path):
    options = tiny_options(tiny_zip, tmp_path, 1000, gpus=2, batch=32, batch_gpu=4)
    with Trainer(options, "slow-rounds forked-ranks") as trainer:
        next(line for line in trainer.process.stdout if "a slow round" in line)
        trainer.process.terminate()
        status, output = trainer.finish()
    assert (status, "Saved at 0.064 kimg" in output) == (143, True), output


@pytest.mark.slow
def test_stops_of_every_kind_at_30_random_moments_lose_no_step_and_change_no_bit(tiny_zip, tmp_path):
    """A timer picks the moment: in a round, an update, a log line, a save, a grid or the report."""
    chance, finished, plain_step = random.Random(0), [0], Stepper.step
    options = tiny_options(tiny_zip, tmp_path / "stopped", 10_000, cond=True, resume="latest", tick=0.024, snap=2)
    faults = [
        (TrainingSet, "pictures", fail),
        (logs, "append_lines", fail),
        (Grids, "save_fakes", fail),
        (step.Share, "round", lambda *_: run_out_of_memory()),
    ]
    kinds = [*STOP_SIGNALS, *faults]
    for stop in range(30):
        kind, armed = kinds[stop % len(kinds)], []
        with pytest.MonkeyPatch.context() as patch:

            def strike(*_, kind=kind, patch=patch):
                patch.setattr(*kind) if isinstance(kind, tuple) else signal.raise_signal(kind)

            def counted_step(stepper, before_round, armed=armed):
                plain_step(stepper, before_round)
                finished.append(stepper.progress.step)
                if not armed:
                    armed.append(signal.setitimer(signal.ITIMER_VIRTUAL, chance.uniform(0.005, 0.3)))

            patch.setattr(Stepper, "step", counted_step)
            before = {number: signal.signal(number, signal.SIG_DFL) for number in STOP_SIGNALS}
            before[signal.SIGVTALRM] = signal.signal(signal.SIGVTALRM, strike)
            try:
                with contextlib.suppress(SteadyGANError):
                    run(**options)
            finally:
                for number, handler in before.items():
                    signal.signal(number, handler)
        (folder,) = options["outdir"].iterdir()
        assert state_of(folder).progress.step == finished[-1], kind
    assert finished == list(range(len(finished)))
    steps = len(finished) + 1
    whole = run(**options | {"outdir": tmp_path / "whole", "kimg": steps * 0.008})
    assert_identical(run(**options | {"kimg": steps * 0.008}), whole)
