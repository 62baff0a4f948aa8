import re
import shlex
import signal
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import psutil
import pytest
import torch

from tests import forked
from tests.metrics.standin import load_standin
from tests.runs.trainers import wait_until
from tests.support import as_flags, assert_identical, cli, read_lines, state_of, tiny_options
from training.engine.folder import read_options, snapshots_in
from training.metrics import evaluator
from training.report.page import read_data
from training.runs import sweep


@pytest.fixture
def options(tiny_zip, tmp_path):
    return tiny_options(tiny_zip, tmp_path / "my runs", 2, gamma=None, metrics="fd8")


@pytest.fixture
def started(monkeypatch):
    """Trains in this process, with a stand-in feature network. Lists each start, and fails those in `failing`."""
    seen = SimpleNamespace(flags=[], cards=[], failing=())

    def popen(command, env, stdout):
        seen.flags.append(command[command.index("train") + 1 :])
        seen.cards.append(env.get("CUDA_VISIBLE_DEVICES"))
        status = 1 if set(command) & set(seen.failing) else cli("train", *seen.flags[-1]).exit_code
        return SimpleNamespace(poll=lambda: status, returncode=status)

    monkeypatch.setattr(evaluator, "load_network", load_standin)
    monkeypatch.setattr(sweep, "subprocess", SimpleNamespace(Popen=popen, DEVNULL=subprocess.DEVNULL))
    monkeypatch.setattr(sweep, "_POLL_SECONDS", 0)
    return seen


def runs_of(options):
    return sorted(options["outdir"].glob("sweep-*/0*"))


@pytest.mark.slow
def test_a_failure_a_restart_and_the_winners_command(started, options, monkeypatch):
    scores = [2.0, 1.0, 3.0, 2.0]
    monkeypatch.setattr("training.metrics.distances.frechet_distance", lambda *_: scores.pop(0))
    command = "sweep", "--values=0.1,1,10", *as_flags(options | {"desc": "it's $HOME"})
    started.failing = ["--gamma=1"]
    first = cli(*command)
    assert first.exit_code == 0 and "gamma=1    failed" in first.output and "The winner is gamma=10 " in first.output

    started.failing = ()
    (runs_of(options)[0] / "metric-fd8.jsonl").unlink()  # as after a stop during the last score
    second = cli(*command)
    runs = runs_of(options)
    assert [read_options(run)["settings"]["loss.gamma"] for run in runs] == [0.1, 10, 1] and not scores
    page = read_data(runs[0].parent / "comparison.html")
    assert [run["best"]["facts"][1][1] for run in page["runs"]] == ["3", "2", "1"]
    scores.append(1.0)
    assert cli(*shlex.split(second.output.splitlines()[-1])[1:]).exit_code == 0
    (again,) = options["outdir"].glob("0*")
    assert_identical(again, runs[1])
    assert state_of(again).record.desc == "it's $HOME"


def test_time_is_planned_once_for_all_values_and_restarts(started, options, monkeypatch):
    asked = []

    def planned_flags(given):
        asked.append(given)
        plain = {name: value for name, value in given.items() if name != "time"}
        return plain | {"kimg": 0.008 * (1 + len(asked)), "metrics": ("kd8",), "dry_run": False}

    monkeypatch.setattr(sweep, "planned_flags", planned_flags)
    timed = options | {"time": "1m", "kimg": None, "metrics": None}
    sweep.sweep("loss.mixing", ["0", "0.5"], timed)
    sweep.sweep("loss.mixing", ["0.9", "0.5", "0"], timed)
    assert [given["time"] for given in asked] == ["1m"]
    assert [read_options(run)["settings"]["loss.mixing"] for run in runs_of(options)] == [0, 0.5, 0.9]
    assert {state_of(run).progress.images for run in runs_of(options)} == {16}


def test_a_ruined_run_does_not_win_and_a_small_lead_may_be_chance(started, options, monkeypatch):
    scores = [1.0, 10.0, 10.5]
    monkeypatch.setattr("training.metrics.distances.frechet_distance", lambda *_: scores.pop(0))
    sweep_of = partial(cli, "sweep", "--vary=glr", *as_flags(options | {"kimg": 0.032}))
    output = sweep_of("--values=5,0.002,0.001").output
    assert "fd8 1 at 0.032 kimg, but ruined: diverged" in output and "The winner is glr=0.002 " in output
    assert "Its lead over glr=0.001 may be chance" in output
    assert "may be chance" not in sweep_of("--values=5,0.002").output
    scores.append(0.5)
    result = sweep_of("--values=5,9")
    assert result.exit_code == 1 and "No value wins" in result.output and "winner" not in result.output


@pytest.mark.parametrize(
    ("cfg", "flags"),
    [
        ("auto", ["--gamma=0.0021", "--gamma=0.0064", "--gamma=0.019"]),
        ("dcgan", ["--glr=6.7e-05", "--glr=0.0002", "--glr=0.0006"]),
    ],
)
def test_by_default_it_varies_a_setting_that_the_recipe_has_around_its_value(cfg, flags, started, options):
    started.failing = flags
    cli("sweep", *as_flags(options | {"cfg": cfg, "set": {}}))
    assert [flag for each in started.flags for flag in each if flag in flags] == flags


def test_values_that_choose_the_pictures_are_scored_on_the_same_ones(started, options):
    output = cli("sweep", "--vary=subset", "--values=20,40", *as_flags(options)).output
    scores = [read_lines(run / "metric-fd8_full.jsonl")[-1] for run in runs_of(options)]
    assert [score["num_real"] for score in scores] == [50, 50] and "may mislead" not in output


def test_each_gpu_takes_a_value_when_it_is_free(monkeypatch):
    busy, order = {}, []

    def popen(command, env, stdout):
        card, polls = env["CUDA_VISIBLE_DEVICES"], iter([None] * int(command[-1]))
        assert card not in busy
        busy[card] = 0
        order.append(card)
        return SimpleNamespace(poll=lambda: None if next(polls, 0) is None else busy.pop(card), returncode=0)

    def plans(gpus):
        return {"": SimpleNamespace(execution=SimpleNamespace(gpus=gpus))}

    monkeypatch.setattr(sweep, "subprocess", SimpleNamespace(Popen=popen, DEVNULL=None))
    monkeypatch.setattr(sweep, "_POLL_SECONDS", 0)
    monkeypatch.setattr(sweep, "device_type", lambda _: "cuda")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4, 6")
    jobs = {"a": ["9"], "b": ["1"], "c": ["1"], "d": ["1"]}
    assert sweep._train_all(jobs, sweep._cards(plans(1))) == (set(jobs), 0)
    assert order == ["4", "6", "6", "6"] and sweep._cards(plans(2)) == [None]


@pytest.mark.parametrize(
    ("flags", "changes", "message"),
    [
        ("--values=1", {}, "two or more different values"),
        ("--values=1,1.0", {}, "give the same run"),
        ("--values=1,x", {}, "With gamma=x: --gamma must be a number"),
        ("--values=1,2", {"gamma": 3}, "--gamma gets its values from --values"),
        ("--values=1,2", {"kimg": None}, "--time or --kimg"),
        ("--values=1,2", {"resume": "latest"}, "A sweep takes no --resume"),
        ("--values=1,2", {"dp_epsilon": 1}, "not private"),
        ("--values=1,2", {"metrics": None}, 'pip install ".[metrics]"'),
        ("--values=1,2 --vary=kimg", {}, "the same for all runs"),
        ("--values=1,2 --vary=gama", {}, "There is no option 'gama'"),
        ("--values=1,2 --vary=loss.gama", {}, "Did you mean loss.gamma?"),
        ("--values=1,2 --vary=../x", {}, "--vary takes a flag"),
        ("--values=1,2 --gama=1", {}, "No such option"),
    ],
)
def test_bad_input_writes_nothing(flags, changes, message, options, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    result = cli("sweep", *flags.split(), *as_flags(options | changes))
    assert result.exit_code and message in result.stderr
    assert not options["outdir"].exists()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGTERM")
def test_real_processes_die_with_the_sweep_save_at_a_signal_and_go_on(options):
    flags = as_flags(options | {"cond": True, "metrics": "cas9", "kimg": 0.4, "gamma": 1, "tick": 0.04})
    command = [sys.executable, "-m", "steadygan", "sweep", "--vary=glr", "--values=0.002,1e12", *flags]
    with forked.Popen(command, stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: any(map(snapshots_in, runs_of(options))))
        (trainer,) = psutil.Process(process.pid).children()
        trainer.suspend()
        process.kill()
        try:
            assert "Another trainer is writing" in cli(*command[3:]).output  # and not: that value failed
        finally:
            trainer.resume()
        wait_until(lambda: not trainer.is_running() or trainer.status() == psutil.STATUS_ZOMBIE)
    assert state_of(runs_of(options)[0]).progress.images < 400

    with forked.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if line.startswith("tick "))
        process.terminate()
        output = process.communicate()[0]
    assert process.returncode == 128 + signal.SIGTERM and "Saved at" in output and len(runs_of(options)) == 1
    output = forked.run(command, check=True).stdout
    assert re.search("glr=1e12 .*(failed|ruined)", output) and "The winner is glr=0.002 (higher is better)" in output
    assert len(runs_of(options)) == 2 and state_of(runs_of(options)[0]).progress.images == 400
    assert list(options["outdir"].rglob(".*")) == []
