"""When rounds become CUDA graphs, and what happens when they cannot. `test_training.py` replays every preset."""

import pytest
import torch

from tests.pretend.device import pretend
from tests.support import assert_identical, run_tiny
from training.engine import step

OPTIONS = {"device": "cuda", "workers": 0, "batch_gpu": 8, "aug": "noaug", "gamma": 0, "set": {"loss.pl_weight": 0}}


def train(data, outdir, **properties):
    with pretend("cuda", **properties) as card:
        return run_tiny(data, outdir, 3, **OPTIONS), card.replays


@pytest.fixture(scope="module")
def eager(tiny_zip, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(step, "GraphedRounds", lambda run, *_: run)
        return train(tiny_zip, tmp_path_factory.mktemp("eager"))[0]


def test_rounds_are_replayed_from_the_second_of_their_kind(tiny_zip, tmp_path, eager):
    folder, replays = train(tiny_zip, tmp_path)
    assert replays == 4
    assert_identical(folder, eager)


def test_rounds_that_fill_the_card_stay_eager(tiny_zip, tmp_path, eager, monkeypatch, capsys):
    monkeypatch.setattr(step.GraphedRounds, "_record", lambda *_: pytest.fail("a recording was begun"))
    folder, replays = train(tiny_zip, tmp_path, free_bytes=1 << 30)
    assert replays == 0 and "CUDA graph" not in "".join(capsys.readouterr())
    assert_identical(folder, eager)


def test_a_round_that_waits_for_the_card_stays_eager_and_says_so_once(tiny_zip, tmp_path, eager, monkeypatch, capsys):
    monkeypatch.setattr(step, "run_round", lambda *a, f=step.run_round: (a[2].item(), f(*a))[1])
    folder, replays = train(tiny_zip, tmp_path)
    assert replays == 0 and "".join(capsys.readouterr()).count("Gmain cannot be a CUDA graph") == 1
    assert_identical(folder, eager)


def test_a_replay_runs_no_python():
    factors = [2]
    with pretend("cuda"):
        x, graph = torch.ones(2, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = (x * factors[0]).add_(1)
        factors[0] = 10
        x.fill_(3)
        graph.replay()
        assert y.tolist() == [7, 7]
