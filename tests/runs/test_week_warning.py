"""A run that would take over a week says so early."""

import time

import pytest

from tests.support import tiny_options
from training.engine import loop, statistics
from training.engine.grids import Grids
from training.engine.step import Stepper
from training.runs.launch import train
from training.runs.request import make_request

WARNING = "over a week"


def log_of(data, outdir, ticks=1, **options):
    """Of a run that is stopped after some steps."""
    request = make_request(tiny_options(data, outdir, tick=0.008, snap=1, aug="noaug", **options))
    folder = train(request, [lambda stats: stats["Progress/tick"] + 1 >= ticks]).folder
    return (folder / "log.txt").read_text()


@pytest.mark.parametrize(("kimg", "count"), [(1e9, 1), (1, 0)])
def test_the_estimate_warns_once_and_names_the_flag(kimg, count, tiny_zip, tmp_path, monkeypatch):
    monkeypatch.setattr(statistics, "_ESTIMATE_STEPS", 1)
    log = log_of(tiny_zip, tmp_path, ticks=3, kimg=kimg)
    assert "will take about" in log and log.count(WARNING) == log.count("--time=2h") == count


@pytest.mark.parametrize(("owner", "name"), [(Stepper, "step"), (Grids, "save_fakes")])
def test_the_warning_does_not_wait_for_slow_first_work(owner, name, tiny_zip, tmp_path, monkeypatch):
    plain, seen = getattr(owner, name), []

    def slow(*arguments):
        if not seen:
            (log,), deadline = tmp_path.glob("*/log.txt"), time.monotonic() + 20
            monkeypatch.setattr(loop, "_SLOW_SECONDS", 60)
            while WARNING not in log.read_text() and time.monotonic() < deadline:
                time.sleep(0.01)
            seen.append(log.read_text())
        plain(*arguments)

    monkeypatch.setattr(owner, name, slow)
    monkeypatch.setattr(loop, "_SLOW_SECONDS", 0)
    if owner is Stepper:
        monkeypatch.setattr(loop, "_GRID_IMAGES", 1e15)  # so that the grid gives no warning first
    assert log_of(tiny_zip, tmp_path, kimg=1e9).count(WARNING) == seen[0].count(WARNING) == 1


@pytest.mark.slow
def test_a_private_run_reveals_no_pace(tiny_zip, tmp_path, monkeypatch, capsys):
    pytest.importorskip("opacus")
    monkeypatch.setattr(statistics, "_ESTIMATE_STEPS", 1)
    monkeypatch.setattr(loop, "_SLOW_SECONDS", 0)
    monkeypatch.setattr(loop, "_WEEK_SECONDS", 0)
    log = log_of(tiny_zip, tmp_path, ticks=3, kimg=0.08, dp_epsilon=10)
    assert "tick 2" in log and WARNING not in log + "".join(capsys.readouterr())
