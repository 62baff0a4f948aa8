import os
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import steadygan
from tests.metrics.standin import load_standin
from tests.support import assert_identical, read_lines, run, run_tiny, state_of, tiny_options
from training.engine.folder import snapshots_in
from training.metrics import evaluator

STEPS = 4
EVERY_STEP = {"tick": 0.008, "snap": 2, "batch_gpu": 4, "aug": "noaug"}
ONE_AND_TWO = [1, pytest.param(2, marks=pytest.mark.slow)]


@pytest.fixture(scope="module", params=ONE_AND_TWO)
def gpus(request):
    return request.param


@pytest.fixture(scope="module")
def unwatched(tiny_zip, tmp_path_factory, gpus):
    return run_tiny(tiny_zip, tmp_path_factory.mktemp("unwatched"), STEPS, gpus=gpus, **EVERY_STEP)


@pytest.fixture
def train(tiny_zip, tmp_path, fast_children):
    return lambda *callbacks, **options: steadygan.train(
        callbacks=list(callbacks), **tiny_options(tiny_zip, tmp_path, STEPS, **EVERY_STEP | options)
    )


def test_they_hear_everything_in_the_callers_process_and_change_no_bit(train, gpus, unwatched):
    ticks, snapshots = [], []

    def meddle(stats):
        stats.clear()
        for seed in (torch.manual_seed, np.random.seed, random.seed):
            seed(len(ticks))
        torch.randn(3)
        torch.set_default_dtype(torch.float64)
        torch.set_num_threads(2)

    def sample(path):
        snapshots.append((path, os.getpid()))
        steadygan.load_generator(path).generate([0])

    folder = train(meddle, lambda stats: ticks.append(stats), SimpleNamespace(on_snapshot=sample), gpus=gpus)
    assert_identical(folder, unwatched)
    assert snapshots == [(path, os.getpid()) for path in snapshots_in(folder)] and len(snapshots) == 3
    lines = read_lines(folder / "stats.jsonl")
    assert ticks == [{name: entry["mean"] for name, entry in line.items() if name != "timestamp"} for line in lines]
    assert (len(ticks), torch.get_default_dtype()) == (STEPS, torch.float32)


def test_a_true_value_stops_the_run_which_then_resumes_exactly(train, gpus, unwatched):
    saved = []
    folder = train(lambda stats: stats["Progress/tick"] == 1, SimpleNamespace(on_snapshot=saved.append), gpus=gpus)
    assert (state_of(folder).progress.step, saved) == (2, snapshots_in(folder))
    assert "Saved at 0.016 kimg. To continue" in (folder / "log.txt").read_text()
    assert_identical(run(resume=folder), unwatched)


def test_an_exception_loses_no_step_and_reaches_the_caller(train, gpus, unwatched, tmp_path):
    class Local(Exception):  # no pickle could carry it
        pass

    calls = []

    def fail(stats):
        calls.append(stats)
        if len(calls) == 2:
            raise Local

    with pytest.raises(Local):
        train(SimpleNamespace(on_tick=fail, on_snapshot=lambda path: len(calls) == 2 and 1 / 0), gpus=gpus)
    (folder,) = tmp_path.iterdir()
    assert state_of(folder).progress.step == 2
    assert_identical(run(resume=folder), unwatched)


def test_a_timed_save_is_heard_and_may_stop_the_run(train):
    stop_at_the_second = SimpleNamespace(on_snapshot=lambda path: state_of(path).reason == "timed")
    assert state_of(train(stop_at_the_second, tick=1, save_minutes=1e-9)).progress.step == 2


def test_a_ticks_statistics_hold_its_metrics(train, monkeypatch):
    monkeypatch.setattr(evaluator, "load_network", load_standin)
    ticks = []
    folder = train(ticks.append, metrics="fd20")
    first, last = (line["results"]["fd20"] for line in read_lines(folder / "metric-fd20.jsonl"))
    assert [stats.get("Metrics/fd20") for stats in ticks] == [None, None, first, last]


class Forgotten:
    def on_tick(self, stats):
        pass


@pytest.mark.parametrize(
    "callbacks", [print, "print", [None], [object()], [Forgotten], [lambda: 0], [SimpleNamespace(on_snapshot=3)]]
)
def test_a_wrong_argument_is_refused_before_anything_is_written(tiny_zip, tmp_path, callbacks):
    with pytest.raises(steadygan.SteadyGANError, match="callback") as caught:
        steadygan.train(callbacks=callbacks, **tiny_options(tiny_zip, tmp_path, 1))
    assert isinstance(caught.value, TypeError)
    assert list(tmp_path.iterdir()) == []
