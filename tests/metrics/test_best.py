"""`RUN:best`, `metrics --all` and `--patience`."""

import json
import shutil
import signal
from functools import partial

import pytest
import torch

import steadygan
from dnnlib.distributed.launch import run_processes
from dnnlib.errors import SteadyGANError
from tests.metrics.standin import train_with_scores
from tests.support import assert_identical, cli, read_lines, run, run_tiny, state_of, tiny_options
from training.engine.folder import Ranking, images_of, snapshot_name, snapshots_in
from training.engine.snapshot import read_snapshot, write_snapshot
from training.metrics import evaluator
from training.metrics.records import append_record

EACH_STEP = {"tick": 0.008, "snap": 1}
PATIENT = EACH_STEP | {"metrics": "mem8,fd8", "patience": 2, "resume": "latest"}
SCORES = [5.0, 6.0, 1.0, 1.0, 3.0, 0.5, 0.5]  # from the second step on; a patience of 2 ends at the 3.0


@pytest.fixture(scope="module")
def unscored(tiny_zip, tmp_path_factory):
    return run_tiny(tiny_zip, tmp_path_factory.mktemp("runs"), 3, **EACH_STEP)


@pytest.fixture
def folder(unscored, tmp_path):
    return shutil.copytree(unscored, tmp_path / "runs" / "00000-it's")


@pytest.fixture
def scores(standin, monkeypatch):
    """What fd gives next."""
    coming = []
    monkeypatch.setattr("training.metrics.distances.frechet_distance", lambda *_: coming.pop(0))
    return coming


def record(folder, metric, values, **more):
    for images, value in values.items():
        line = {"metric": metric, "results": {metric: value}, "snapshot_pkl": snapshot_name(images)}
        append_record(line | {"kimg": images / 1000} | more, folder)


def test_best_works_in_commands_the_api_transfers_and_forks(folder, tiny_zip, tmp_path):
    record(folder, "fd8", {8: float("nan"), 16: 1.5, 24: 2})
    best, source = folder / snapshot_name(16), f"{folder}:best"
    result = cli("inspect", f"{folder}/:best")
    assert result.stderr == f"The best snapshot is {best}: fd8 1.5 at 0.016 kimg (lower is better).\n"
    assert str(best) in result.stdout
    assert torch.equal(*(steadygan.load_generator(each, device="cpu").generate([0]) for each in (source, best)))
    assert state_of(run_tiny(tiny_zip, tmp_path, 1, init_from=source)).record.history[0]["init_from"] == str(best)
    fork = run(resume=source)
    assert fork != folder and state_of(fork).record.history[0]["forked_from"] == str(best)
    assert_identical(fork, folder)


def test_a_path_that_ends_in_best_is_itself(folder):
    record(folder, "fd8", {16: 1, 24: 2})
    named = shutil.copy(folder / snapshot_name(8), f"{folder}:best")
    assert state_of(named).progress.images == 8


def test_best_says_what_is_missing(folder):
    record(folder, "ppl2_wend", {16: 1})
    unranked = cli("inspect", f"{folder}:best")
    assert "stands for the newest" in unranked.stderr and "steadygan metrics '--network=" in unranked.stderr
    assert unranked.exit_code == 0 and snapshot_name(24) in unranked.stdout
    assert "It holds runs" in cli("inspect", f"{folder.parent}:best").stderr
    assert "does not exist" in cli("inspect", f"{folder}x:best").stderr
    assert "is no folder" in cli("inspect", f"{folder / snapshot_name(8)}:best").stderr


def test_the_runs_own_metric_decides_then_its_data_then_the_count(folder):
    options = json.loads((folder / "training_options.json").read_text())
    record(folder, "cas", {8: 0.9})
    record(folder, "kd8", {16: 1, 24: 2})
    record(folder, "fd8", {8: 3, 16: 2, 24: 1}, data_fingerprint="other")
    assert Ranking(folder).winner().metric == "kd8"
    (folder / "training_options.json").write_text(json.dumps(options | {"metrics": ["mem8", "fid8", "CAS", "kd8"]}))
    assert Ranking(folder).winner().metric == "cas"


def test_all_scores_what_is_missing_with_one_network(scores, folder, monkeypatch):
    loads, load = [], evaluator.load_network
    monkeypatch.setattr(evaluator, "load_network", lambda *key: (loads.append(key), load(*key))[1])
    measure = partial(cli, "metrics", "--metrics=fd8", "--device=cpu")
    scores += [1.0, 3.0, 2.0]
    measure(f"--network={folder / snapshot_name(16)}")
    result = measure(f"--network={folder}", "--all")
    assert [json.loads(line)["kimg"] for line in result.stdout.splitlines()] == [0.008, 0.024] and len(loads) == 2
    assert result.stderr.endswith(f"{snapshot_name(16)}: fd8 1 at 0.016 kimg (lower is better).\n")
    again = measure(f"--network={folder}", "--all")
    first, second, best = result.stderr.splitlines()
    assert first == f"Scoring {snapshot_name(8)}, 1 of 2." and "2 of 2; about " in second
    assert (again.stdout, again.stderr) == ("", f"{best}\n")

    (folder / snapshot_name(8)).write_bytes(b"cut")
    scores += [9.0, 8.0]
    other = measure(f"--network={folder}", "--all", "--mirror=1")  # other reals, so the results do not serve
    assert other.exit_code == 1 and "fd8 8 at 0.024 kimg" in other.stderr and "damaged" in other.stderr
    assert "--all scores a run's folder" in measure(f"--network={folder / snapshot_name(16)}", "--all").stderr


def test_patience_stops_stays_stopped_and_changes_no_weight(scores, tiny_zip, tmp_path, capsys):
    scores += SCORES
    folder = run_tiny(tiny_zip, tmp_path, 8, **PATIENT)
    line, log = capsys.readouterr().out.splitlines()[-1], (folder / "log.txt").read_text()
    assert line.startswith("Stopped at 0.048 kimg, and saved: 2 score(s) in a row brought no gain on fd8 1 at 0.032")
    assert run_tiny(tiny_zip, tmp_path, 8, **PATIENT) == folder
    assert (capsys.readouterr().out, (folder / "log.txt").read_text()) == (f"{line}\n", log)
    run(resume=folder, patience=3)
    assert_identical(folder, run_tiny(tiny_zip, tmp_path / "plain", 8))


@pytest.mark.parametrize("scored", [1, 2])  # the kill costs the best score, or the last
def test_a_score_that_a_kill_cut_short_is_made_up(scores, scored, tiny_zip, tmp_path, monkeypatch):
    def distance(*_):
        if not scores:
            raise KeyboardInterrupt  # nothing saves after this
        return scores.pop(0)

    monkeypatch.setattr("training.metrics.distances.frechet_distance", distance)
    train = partial(run_tiny, tiny_zip, tmp_path, 4, **EACH_STEP, metrics="fd8", keep=1, resume="latest")
    scores += [5.0, 1.0, 3.0][:scored]
    with pytest.raises(KeyboardInterrupt):
        train()
    for grid in tmp_path.glob("*/fakes000000_032.png"):
        grid.unlink()
    scores += [5.0, 1.0, 3.0][scored:]
    folder = train()
    assert [line["results"]["fd8"] for line in read_lines(folder / "metric-fd8.jsonl")] == [5, 1, 3]
    assert [images_of(path) for path in snapshots_in(folder)] == [24, 32] and (folder / "fakes000000_032.png").exists()
    log = (folder / "log.txt").read_text()
    assert train() == folder and (folder / "log.txt").read_text() == log


@pytest.mark.slow
@pytest.mark.parametrize("scored", [2, 4])  # the stop costs the best score, or the last
def test_a_stop_during_a_score_does_not_move_the_end(scores, scored, tiny_zip, tmp_path, monkeypatch):
    def distance(*_):
        if not scores:
            signal.raise_signal(signal.SIGTERM)
            raise SteadyGANError("stopped")
        return scores.pop(0)

    monkeypatch.setattr("training.metrics.distances.frechet_distance", distance)
    scores += SCORES[:scored]
    folder = run_tiny(tiny_zip, tmp_path, 8, **PATIENT)
    scores += [0.1, *SCORES[scored:]]
    cli("metrics", f"--network={folder / snapshot_name(8)}", "--metrics=fd8", "--device=cpu")  # does not count
    run(resume=folder)
    assert images_of(snapshots_in(folder)[-1]) == 48
    assert [line["kimg"] for line in read_lines(folder / "metric-mem8.jsonl")] == [0.016, 0.024, 0.032, 0.04, 0.048]
    assert "no gain on fd8 1 at 0.032" in (folder / "log.txt").read_text().splitlines()[-1]


@pytest.mark.slow
@pytest.mark.usefixtures("fast_children")
def test_patience_stops_every_process(tiny_zip, tmp_path):
    options = tiny_options(tiny_zip, tmp_path, 8, **PATIENT | {"gpus": 2, "metrics": "fd8"})
    (folder, _), other = run_processes(2, partial(train_with_scores, options, SCORES))
    assert other == (folder, 0) and images_of(snapshots_in(folder)[-1]) == 48
    path = folder / "metric-fd8.jsonl"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))  # as after a kill
    assert run_processes(2, partial(train_with_scores, options, SCORES[4:])) == [(folder, 0)] * 2
    assert images_of(snapshots_in(folder)[-1]) == 48 and len(read_lines(path)) == 5


@pytest.mark.parametrize("metrics", ["none", "mem8,ppl2_wend"])
def test_patience_needs_a_metric_that_ranks(metrics, tiny_zip, tmp_path):
    with pytest.raises(SteadyGANError, match="--patience needs a metric that ranks"):
        run_tiny(tiny_zip, tmp_path / "runs", 1, patience=1, metrics=metrics)
    assert not (tmp_path / "runs").exists()


def test_a_snapshot_without_the_key_resumes(folder):
    path = snapshots_in(folder)[-1]
    snapshot = read_snapshot(path)
    del snapshot.run.record.execution["patience"]
    write_snapshot(path, snapshot)
    assert state_of(run(resume=folder, kimg=0.032)).record.execution["patience"] == 0
