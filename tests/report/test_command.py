import json

import pytest

from tests.report.folders import add_grid, add_ticks, lines_of, make_run, pictures
from tests.support import cli
from training.report.page import read_data


@pytest.fixture
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = [make_run(tmp_path / "runs" / f"0000{number}-x", **{"loss.gamma": number}) for number in range(2)]
    add_ticks(folders[0], [0, 4], {"Loss/G/loss": [1, 2]})
    add_ticks(folders[1], [0, 4, 8], {"Loss/G/loss": [3, 4, 5], "Loss/cycle": [9, 8, 7]})
    return folders


def test_one_run_gets_its_own_report_again_and_again(runs):
    for _ in range(2):
        assert str(runs[0] / "report.html") in cli("report", runs[0]).output
    assert lines_of(read_data(runs[0] / "report.html")) == {("Losses", "G"): ([0, 4], [1, 2])}


def test_runs_are_compared(runs, tmp_path):
    assert cli("report", *runs).exit_code == 0
    data = read_data(tmp_path / "comparison.html")
    assert lines_of(data) == {
        ("Losses: G", "00000"): ([0, 4], [1, 2]),
        ("Losses: G", "00001"): ([0, 4, 8], [3, 4, 5]),
        ("Cycle: training", "00001"): ([0, 4, 8], [9, 8, 7]),
    }
    assert {"name": "loss.gamma", "values": ["0", "1"]} in data["settings"]
    assert not list(tmp_path.glob("runs/*/*.html"))

    assert cli("report", "runs", runs[1], "--output=new/all.html").exit_code == 0
    assert read_data(tmp_path / "new" / "all.html")["sections"] == data["sections"]


def test_runs_with_the_same_number_are_told_apart(runs, tmp_path):
    cli("report", runs[0], make_run(tmp_path / "other" / runs[0].name))
    assert [run["label"] for run in read_data(tmp_path / "comparison.html")["runs"]] == ["run 1", "run 2"]


def test_a_folder_in_nvidias_layout(runs):
    folder = runs[0]
    (folder / "training_options.json").write_text(json.dumps({"training_set_kwargs": {"resolution": 16}}))
    result = {"results": {"fid50k_full": 12.5}, "snapshot_pkl": "network-snapshot-000004.pkl"}
    (folder / "metric-fid50k_full.jsonl").write_text(json.dumps(result) + "\n")
    for name in ("reals.png", "fakes000004.png"):
        add_grid(folder, name, pictures())
    cli("report", folder)
    data = read_data(folder / "report.html")
    assert lines_of(data)["fid50k_full", ""] == ([4], [12.5])
    assert lines_of(data)["Variety", ""] == ([4], [1])
    assert data["settings"] == [{"name": "training_set_kwargs.resolution", "values": ["16"]}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "missing does not exist"),
        (["notes.html"], "notes.html is no folder"),
        (["."], "is no run and holds none"),
        (["damaged"], "training_options.json is damaged"),
        (["runs", "--output=runs"], "runs is a folder"),
        (["runs", "--output=notes.html"], "notes.html exists and is no earlier result"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(runs, tmp_path, arguments, message):
    (tmp_path / "notes.html").write_text("mine")
    (make_run(tmp_path / "damaged") / "training_options.json").write_text("{")
    result = cli("report", *arguments)
    assert result.exit_code == 1 and message in result.output
    assert [path.read_text() for path in tmp_path.rglob("*.html")] == ["mine"]
