import os
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import steadygan
from dnnlib.errors import SteadyGANError
from tests.metrics.standin import load_standin
from tests.pretend.setups import BF16
from tests.support import assert_identical, cli, state_of
from training.engine.folder import numbered_folders, read_options, snapshots_in
from training.runs import timed
from training.runs.timed import planned_flags, planner, rule, trial

SMALL = {"cbase": 32, "cmax": 8, "batch": 4, "device": "cpu", "precision": "fp32"}


@pytest.fixture
def photos(tmp_path):
    folder, random = tmp_path / "my $photos", np.random.default_rng(0)
    for index in range(6):
        (folder / f"kind{index % 2}").mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 256, (16 + index % 2, 16 + index % 2, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"kind{index % 2}" / f"{index}.jpg")
    return folder


@pytest.fixture
def machine(monkeypatch):
    """Its clock stands still, a step takes 10 s, and it has no feature network."""
    machine = SimpleNamespace(now=0.0, trials=0, largest_batch=32)

    def run_cost(plan, seconds, scratch):
        machine.trials += 1
        size, batch = (plan.data.shape.width, plan.data.shape.height), plan.config.training.batch
        return rule.Cost(size, batch, step=10.0) if batch <= machine.largest_batch else None

    def feature_seconds(*_):
        raise SteadyGANError('run: pip install ".[metrics]"')

    monkeypatch.setattr(trial, "run_cost", run_cost)
    monkeypatch.setattr(trial, "feature_seconds", feature_seconds)
    for module in ("training.runs.timed", planner.__name__, "steadygan._train", "steadygan.cli.train"):
        monkeypatch.setattr(f"{module}.time", SimpleNamespace(monotonic=lambda: machine.now))
    return machine


def test_the_printed_commands_give_the_same_run(machine, photos, tmp_path):
    outdir = tmp_path / "runs"
    run = steadygan.train(photos, time="30s", outdir=outdir, set={"generator": {"z_dim": 8}}, **SMALL)
    options = read_options(run)
    assert (options["recipe"], options["total_kimg"], options["settings"]["data.mirror"]) == ("quick", 0.012, True)
    Path(options["data"]["path"]).unlink()
    for command in options["history"][0]["commands"]:
        assert command in (run / "log.txt").read_text()
        assert "--time" not in command
        assert cli(*shlex.split(command)[1:]).exit_code == 0
    assert_identical(run, numbered_folders(outdir)[1])


def test_a_late_run_is_saved_and_the_same_command_finishes_it(machine, photos, tmp_path):
    def slow_down(stats):
        machine.now += 20

    options = SMALL | {"time": "30s", "outdir": tmp_path / "runs", "resume": "latest"}
    run = steadygan.train(photos, callbacks=[slow_down], **options)
    assert state_of(run).progress.step == 2
    other = planned_flags(options | {"data": photos, "time": "40s"})
    assert "resume" not in other and other["kimg"] == 0.016

    machine.trials = 0
    Path(read_options(run)["data"]["path"]).unlink()
    assert steadygan.train(photos, **options) == run
    assert (state_of(run).progress.step, machine.trials, numbered_folders(run.parent)) == (3, 0, [run])

    source = {"data": photos, "time": "1d", "outdir": run.parent, "init_from": run}
    assert {"cbase", "cmax"}.isdisjoint(planned_flags(source))
    with pytest.raises(SteadyGANError, match="takes the size from the file"):
        planned_flags(source | {"resolution": 8})


def test_pictures_are_converted_once_until_they_change(machine, photos):
    options = {"data": photos, "time": "1m", "outdir": photos}
    first = Path(planned_flags(options)["data"])
    written = first.stat().st_mtime_ns
    assert planned_flags(options)["data"] == str(first)
    os.utime(photos / "kind0" / "0.jpg", (1, 1))
    assert planned_flags(options)["data"] != str(first)
    assert first.stat().st_mtime_ns == written


def test_a_ready_data_set_is_used_as_it_is(machine, tiny_zip, tmp_path, capsys):
    flags = planned_flags({"data": tiny_zip, "time": "1h", "outdir": tmp_path / "runs", "patience": None})
    assert flags["data"] == str(tiny_zip)
    assert {"mirror", "metrics", "time"}.isdisjoint(flags)
    assert not (tmp_path / "runs").exists()
    assert 'Not scored: run: pip install ".[metrics]"' in capsys.readouterr().out


def test_flags_override_the_choice(machine, photos, tmp_path):
    given = {"cfg": "dcgan", "cmax": 16, "kimg": 3, "snap": 2, "mirror": False, "metrics": "none", "cond": True}
    options = {"data": photos, "time": "1h", "outdir": tmp_path, "resolution": 8, "set": ["training.batch=8"]}
    flags = planned_flags(options | given)
    assert flags.items() >= given.items()
    assert "batch" not in flags and "-8x8-" in flags["data"]


def test_the_batch_shrinks_to_fit_in_memory(machine, tiny_zip):
    machine.largest_batch = 10
    assert planned_flags({"data": tiny_zip, "time": "1m"})["batch"] == 8


def test_scores_are_a_plain_flag_and_shorten_the_run(machine, tiny_zip, monkeypatch):
    monkeypatch.setattr(trial, "feature_seconds", lambda *_: 0.1)
    flags = planned_flags({"data": tiny_zip, "time": "1h"})
    assert (flags["metrics"], flags["kimg"]) == ("kd100", (3600 - 21 * 100 * 0.1) // 10 * 32 / 1000)
    assert planned_flags({"data": tiny_zip, "time": "1h", "metrics": "fd10k"})["kimg"] == 259 * 32 / 1000


def test_a_dry_run_writes_nothing(machine, photos, tmp_path):
    result = cli("train", f"--data={photos}", "--time=1m", f"--outdir={tmp_path / 'runs'}", "--dry-run")
    assert result.exit_code == 0
    assert f"steadygan train --data={tmp_path}" not in result.output  # the name needs quotes
    assert f"'--data={tmp_path / 'runs'}" in result.output
    assert list(tmp_path.iterdir()) == [photos]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--time=2", "written like 90s"),
        ("--resolution=100", "--resolution=96x96"),
        ("--data=missing", "does not exist"),
        ("--batch=0", "--batch must be at least 1"),
        ("--batch-gpu=2", "--batch-gpu=8 or more"),
        ("--subset=7", "more than the 6 pictures"),
        ("--metrics=nonsense", "no metric"),
        ("--metrics=fd1k", "pip install"),
        ("--resume=runs/00000", "--resume=latest"),
        ("--cfg=dpgan --dp-epsilon=10", "private run"),
        ("--cfg=pix2pix", "Give --kimg"),
        ("--cfg=pggan", "Give --kimg"),
        ("--cfg=ddpm", "Give --kimg"),
        ("--val-data=other.zip", "--val-data"),
    ],
)
def test_a_mistake_gets_one_message_before_anything_is_written(machine, photos, tmp_path, flags, message):
    result = cli("train", f"--data={photos}", "--time=1m", f"--outdir={tmp_path / 'runs'}", *flags.split())
    assert result.output.count("Error:") == 1
    assert message in result.output
    assert not (tmp_path / "runs").exists()


def test_more_mistakes(machine, photos, monkeypatch):
    with pytest.raises(SteadyGANError, match="--resolution needs --time"):
        steadygan.train(photos, resolution=16)
    shutil.rmtree(photos / "kind1")
    with pytest.raises(SteadyGANError, match="--cond needs labels"):
        steadygan.train(photos, time="1m", cond=True)
    monkeypatch.setattr(timed, "started_by_torchrun", lambda: True)
    with pytest.raises(SteadyGANError, match="use the commands that it prints"):
        steadygan.train(photos, time="1m")


@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param({"cfg": "auto", "cond": True}, marks=pytest.mark.slow),
        pytest.param({"gpus": 2}, marks=pytest.mark.slow),
    ],
)
def test_real_steps_are_timed(photos, tmp_path, monkeypatch, options):
    monkeypatch.setattr(rule, "LONGEST_TIER_SECONDS", 0)
    monkeypatch.setattr(rule, "LONGEST_TRIAL_SECONDS", 0)
    monkeypatch.setattr(rule, "TIERS", rule.TIERS[:1])
    given = SMALL | options | {"time": "1d", "kimg": 0.008, "metrics": "none"}
    run = steadygan.train(photos, outdir=tmp_path / "runs", **given)
    assert "16x16 pixels, and 2 steps of 4 pictures at" in (run / "log.txt").read_text()
    assert len(snapshots_in(run)) == 2


@pytest.mark.slow
def test_steps_and_scores_are_timed_on_a_card(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(rule, "LONGEST_TIER_SECONDS", 0)
    monkeypatch.setattr(rule, "LONGEST_TRIAL_SECONDS", 0)
    monkeypatch.setattr(rule, "TIERS", rule.TIERS[:1])
    monkeypatch.setattr(trial, "load_network", load_standin)
    with BF16.working("bf16"):
        flags = planned_flags({"data": photos, "time": "300d", "outdir": tmp_path, "batch": 4, "device": "cuda"})
    assert flags["metrics"] == "kd100"


def test_running_out_of_memory_in_a_trial_only_rules_it_out(tiny_zip, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(trial, "time_steps", exhausted)
    with pytest.raises(SteadyGANError, match="does not fit in memory"):
        planned_flags(SMALL | {"data": tiny_zip, "time": "1m"})
