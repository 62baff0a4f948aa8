import errno
import os
import random
import shlex
import signal
import time

import pytest
import torch

from dnnlib.errors import SteadyGANError
from tests.runs.trainers import Trainer, saved_images, wait_until
from tests.support import (
    assert_identical,
    cli,
    largest_difference,
    read_lines,
    run,
    run_tiny,
    state_of,
    tensors_of,
    tiny_options,
)
from training.engine import step
from training.engine.folder import snapshots_in
from training.engine.grids import Grids
from training.engine.loop import Loop
from training.engine.snapshot import read_snapshot

pytestmark = pytest.mark.skipif(os.name != "posix", reason="signals")
ENDLESS = 100_000


def only_run(outdir):
    (folder,) = (path for path in outdir.iterdir() if path.is_dir())
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(("number", "gpus"), [(signal.SIGINT, 1), (signal.SIGHUP, 2)])
def test_a_signal_to_the_whole_job_finishes_the_step_and_saves(tiny_zip, tmp_path, number, gpus):
    options = {"gpus": gpus, "workers": 1, "precision": "fp64"}
    with Trainer(tiny_options(tiny_zip, tmp_path / "a", ENDLESS, **options)) as trainer:
        trainer.wait_for_save()
        wait_until(lambda: list(trainer.outdir.glob("*/report.html")))
        time.sleep(0.5)
        os.killpg(trainer.process.pid, number)
        status, output = trainer.finish()
    assert status == 128 + number, output
    assert "Traceback" not in output
    stopped = only_run(tmp_path / "a")
    steps = state_of(stopped).progress.step
    assert (steps > 1, state_of(stopped).reason) == (True, "stopped")

    program, *arguments = shlex.split(output.splitlines()[-1])
    assert program == "steadygan"
    assert cli(*arguments, f"--kimg={(steps + 2) * 0.008}", "--gpus=1").exit_code == 0
    unbroken = run_tiny(tiny_zip, tmp_path / "b", steps + 2, precision="fp64")
    assert largest_difference(stopped, unbroken) <= (0 if gpus == 1 else 1e-9)


@pytest.mark.slow
def test_a_second_sigint_stops_at_once_and_a_second_trainer_is_refused(tiny_zip, tmp_path):
    with Trainer(tiny_options(tiny_zip, tmp_path, ENDLESS), "slow-step") as trainer:
        trainer.wait_for_save()
        second = cli("train", f"--resume={only_run(tmp_path)}")
        assert (second.exit_code, "Another trainer is writing" in second.output) == (1, True)
        trainer.process.send_signal(signal.SIGINT)
        time.sleep(0.5)
        assert trainer.process.poll() is None
        trainer.process.send_signal(signal.SIGINT)
        status, output = trainer.finish(10)
    assert (status, "Traceback" in output) == (130, False)


@pytest.mark.slow
def test_sigkill_at_random_moments_changes_no_bit(tiny_zip, tmp_path):
    kills = 30
    chance = random.Random(kills)
    watching = {"tick": 0.016, "snap": 2, "save_minutes": 1e-6, "keep": 3, "workers": 1}
    options = tiny_options(tiny_zip, tmp_path / "killed", ENDLESS, cond=True, resume="latest", **watching)
    interrupted_saves = 0
    for kill in range(kills):
        with Trainer(options, "slow-disk") as trainer:
            trainer.wait_for_save(beyond=saved_images(trainer.outdir))
            if kill % 2:
                wait_until(lambda: is_saving_a_snapshot(tmp_path / "killed"))
            else:
                time.sleep(chance.uniform(0, 0.3))
            trainer.process.kill()
            trainer.finish(10)
        interrupted_saves += is_saving_a_snapshot(tmp_path / "killed")
        for path in snapshots_in(only_run(tmp_path / "killed")):
            read_snapshot(path)
    assert interrupted_saves > 0

    steps = state_of(only_run(tmp_path / "killed")).progress.step + 5
    folder = run(**options | {"kimg": steps * 0.008})
    assert folder == only_run(tmp_path / "killed")
    assert_identical(folder, run_tiny(tiny_zip, tmp_path / "unbroken", steps, cond=True))
    ticks = [line["Progress/tick"]["mean"] for line in read_lines(folder / "stats.jsonl")]
    assert ticks == list(range(len(ticks)))
    assert not list(folder.glob(".partial*"))


def is_saving_a_snapshot(outdir):
    try:
        return any(path.read_bytes()[4:9] == b"\0\0\0\0{" for path in outdir.glob("*/.partial*"))
    except FileNotFoundError:
        return False


@pytest.mark.slow
def test_one_process_fails_and_all_end_with_its_error(tiny_zip, tmp_path):
    with Trainer(tiny_options(tiny_zip, tmp_path, ENDLESS, gpus=2, workers=1), "raise forked-ranks") as trainer:
        trainer.wait_for_save()
        status, output = trainer.finish(30)
    assert status == 1
    assert "Process 1 failed" in output
    assert "a planted fault" in output
    assert state_of(only_run(tmp_path)).progress.step == 2


@pytest.mark.slow
def test_one_process_is_killed_and_all_end(tiny_zip, tmp_path):
    trace = tmp_path / "trace.jsonl"
    options = tiny_options(tiny_zip, tmp_path, ENDLESS, gpus=2, workers=1, trace=trace)
    with Trainer(options, "forked-ranks") as trainer:
        trainer.wait_for_save()
        wait_until(lambda: trace.read_text().count('"Gmain"') >= 6)
        trainer.ranks()[1].kill()
        status, output = trainer.finish(30)
    assert state_of(only_run(tmp_path)).progress.step >= 3
    assert (status, "Traceback" in output) == (1, False)
    assert "Process 1 was killed by SIGKILL" in output


@pytest.mark.slow
def test_the_parent_is_killed_and_a_restart_succeeds_at_once(tiny_zip, tmp_path):
    with Trainer(tiny_options(tiny_zip, tmp_path, ENDLESS, gpus=2, workers=1)) as trainer:
        trainer.wait_for_save()
        assert len(trainer.family) >= 5
        trainer.process.kill()
        assert state_of(run(resume=only_run(tmp_path), kimg=0.016, gpus=1)).progress.step == 2
        trainer.finish(10)


@pytest.mark.slow
def test_a_slow_preview_does_not_trip_the_timeout_and_a_hung_process_does(tiny_zip, tmp_path):
    options = tiny_options(tiny_zip, tmp_path, ENDLESS, gpus=2, timeout=3, save_minutes=0.001)
    with Trainer(options, "slow-grid forked-ranks") as trainer:
        trainer.wait_for_save(beyond=16)
        trainer.ranks()[1].suspend()
        status, output = trainer.finish(30)
    assert (status, "Traceback" in output) == (1, False)
    assert "Process 1 has not answered for 3 s" in output


@pytest.mark.slow
def test_a_process_that_freezes_during_a_preview_ends_the_run(tiny_zip, tmp_path):
    options = tiny_options(tiny_zip, tmp_path, ENDLESS, gpus=2, timeout=3, tick=0.04, snap=1)
    with Trainer(options, "frozen-grid forked-ranks") as trainer:
        trainer.wait_for_save()
        status, output = trainer.finish(30)
    assert (status, "Process 0 has not answered for 3 s" in output) == (1, True)


@pytest.mark.slow
def test_one_process_runs_out_of_memory_and_the_run_stays_the_same(tiny_zip, tmp_path):
    options = {"batch": 16, "precision": "fp64"}
    with Trainer(tiny_options(tiny_zip, tmp_path / "a", 3, gpus=2, workers=1, **options), "memory spawn") as trainer:
        status, output = trainer.finish()
    assert status == 0, output
    assert "Process 1 ran out of memory, and goes on with rounds of 4" in output
    assert largest_difference(only_run(tmp_path / "a"), run_tiny(tiny_zip, tmp_path / "b", 3, **options)) < 1e-9


@pytest.mark.parametrize(("batch_gpu", "advice"), [(8, "--batch-gpu=4; "), (4, "--batch-gpu=2 with --mbstd-group=2")])
def test_out_of_memory_names_a_round_size_to_try(tiny_zip, tmp_path, monkeypatch, batch_gpu, advice):
    monkeypatch.setattr(step, "run_round", lambda *_: torch.empty(1 << 60, dtype=torch.uint8))
    with pytest.raises(SteadyGANError, match=f"Out of memory in Gmain.*{advice}"):
        run_tiny(tiny_zip, tmp_path, 1, batch_gpu=batch_gpu)


def poison(monkeypatch, applies):
    plain_round, calls = step.run_round, []

    def poisoned_round(phase, inputs, scale):
        calls.append(phase.name)
        return plain_round(phase, inputs, scale * float("nan") if applies(calls) else scale)

    monkeypatch.setattr(step, "run_round", poisoned_round)


def test_a_skipped_update_changes_nothing_of_its_own(tiny_zip, tmp_path, monkeypatch):
    poison(monkeypatch, lambda calls: calls[-1] == "Dmain" and calls.count("Dmain") == 2)
    folder = run_tiny(tiny_zip, tmp_path, 2)
    before, after = (tensors_of(path) for path in snapshots_in(folder))
    own = [name for name in after if name.startswith(("D.", "optimizer.D.", "augment.", "G.mapping.w_avg"))]
    assert all(torch.equal(before[name], after[name]) for name in own)
    assert not torch.equal(before["G.mapping.fc0.weight"], after["G.mapping.fc0.weight"])
    assert read_lines(folder / "stats.jsonl")[-1]["Progress/skipped"]["mean"] == 1
    assert "skipped 1 update" in (folder / "log.txt").read_text()


@pytest.mark.slow
def test_one_process_has_a_bad_gradient_and_all_skip(tiny_zip, tmp_path, monkeypatch):
    with Trainer(tiny_options(tiny_zip, tmp_path / "a", 4, gpus=2, precision="fp64"), "nan forked-ranks") as trainer:
        assert trainer.finish()[0] == 0
    poison(monkeypatch, lambda calls: len(calls) == 5)
    assert state_of(only_run(tmp_path / "a")).health.skipped == 1
    assert largest_difference(only_run(tmp_path / "a"), run_tiny(tiny_zip, tmp_path / "b", 4, precision="fp64")) < 1e-9


def test_many_skips_in_a_row_stop_the_run_and_spare_the_last_good_snapshot(tiny_zip, tmp_path, monkeypatch):
    folder = run_tiny(tiny_zip, tmp_path, 2, keep=1, aug="noaug")
    (good,) = snapshots_in(folder)
    content = good.read_bytes()
    poison(monkeypatch, lambda calls: True)
    with pytest.raises(SteadyGANError, match="not finite 25 times in a row"):
        run(resume=folder, kimg=1, tick=0.04, snap=1, save_minutes=1e-6)
    assert (snapshots_in(folder), good.read_bytes()) == ([good], content)


def test_a_full_disk_is_named_and_keeps_what_was_saved(tiny_zip, tmp_path, monkeypatch):
    folder = run_tiny(tiny_zip, tmp_path, 1, keep=1)
    saved, plain_fsync = snapshots_in(folder), os.fsync

    def fsync(descriptor):
        if os.fstat(descriptor).st_size >= saved[0].stat().st_size - 100:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        plain_fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    result = cli("train", f"--resume={folder}", "--kimg=0.016")
    assert (result.exit_code, "safetensors: the disk is full" in result.output) == (1, True)
    assert snapshots_in(folder) == saved
    assert state_of(folder).progress.step == 1
    assert not list(folder.glob(".partial*"))


def test_a_run_that_is_being_stopped_saves_before_it_draws(tiny_zip, tmp_path, monkeypatch):
    plain_train, saved_before = Loop.train, {}

    def train_with_a_stop_pending(loop):
        loop.group.stop.value = signal.SIGTERM
        return plain_train(loop)

    monkeypatch.setattr(Loop, "train", train_with_a_stop_pending)
    monkeypatch.setattr(
        Grids, "save_fakes", lambda _, path: saved_before.update({path.name: snapshots_in(path.parent)})
    )
    folder = run_tiny(tiny_zip, tmp_path, ENDLESS)
    assert saved_before["fakes000000.png"] == snapshots_in(folder) != []
