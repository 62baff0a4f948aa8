"""What a tick or a save costs must not grow with the number before it."""

import json
from types import SimpleNamespace

import pytest

from tests.support import run, run_tiny
from training.engine import folder as run_folder
from training.engine.logs import append_lines
from training.engine.policy import Policy
from training.report.page import ReportWriter


def counted(monkeypatch, owner, name):
    calls, plain = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **named: (calls.append(given), plain(*given, **named))[1])
    return calls


def test_a_snapshots_header_is_read_once_in_each_start(tiny_zip, tmp_path, monkeypatch):
    reads = counted(monkeypatch, run_folder, "_is_timed")
    folder = run_tiny(tiny_zip, tmp_path, 3, tick=0.008, snap=1, aug="noaug")
    assert reads == []
    run(resume=folder, kimg=0.048)
    assert len(reads) == 3


def test_each_result_is_ranked_once(tmp_path, monkeypatch):
    ranking, reads = run_folder.Ranking(tmp_path), counted(monkeypatch, run_folder, "_figure")
    same = dict.fromkeys(("network_digest", "data_fingerprint", "mirror", "num_real", "kimg")) | {"metric": "fd8"}
    for number in range(20):
        (tmp_path / str(number)).touch()
        record = same | {"results": {"fd8": abs(number - 5.1)}, "snapshot_pkl": str(number)}
        append_lines(tmp_path / "metric-fd8.jsonl", [json.dumps(record)])
        assert ranking.best() == {tmp_path / str(min(number, 5))}
    (tmp_path / "5").unlink()
    assert (ranking.best(), len(reads)) == ({tmp_path / "6"}, 20)


@pytest.mark.parametrize("is_private", [True, False])
def test_the_pages_of_quick_ticks_add_up_to_linear_work(tmp_path, monkeypatch, is_private):
    writer, shown = ReportWriter(), []
    monkeypatch.setattr("training.report.page.RunReader", lambda *_: SimpleNamespace(read=lambda: None))
    monkeypatch.setattr("training.report.page.write_page", lambda *_: shown.append(tick))
    for tick in range(1, 20_001):  # noqa: B007
        writer.on_tick(SimpleNamespace(folder=tmp_path, logs=SimpleNamespace(policy=Policy(is_private))))
    assert shown[:100] == list(range(1, 101))
    assert shown[-1] > 19_800 and sum(shown) < 110 * 20_000
