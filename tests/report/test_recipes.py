"""Folders of recipes other than StyleGAN2, and of private runs."""

import os

import numpy as np
import pytest

from tests.report.folders import add_grid, add_ticks, lines_of, make_run, pictures, tick
from tests.support import cli

KIMG = [0, 10, 20, 30, 40]


def test_training_and_held_out_figures_share_a_chart(tmp_path):
    folder = make_run(tmp_path / "run", recipe="pix2pix")
    add_ticks(folder, [0, 1], {"Loss/G/l1": [4, 2], "Validation/l1": [5, 3], "Progress/noise_weight": [1, 0]})
    page = tick(folder)
    assert {place: values for place, (_, values) in lines_of(page).items()} == {
        ("L1", "held out"): [5, 3],
        ("L1", "training"): [4, 2],
        ("Noise weight", ""): [1, 0],
    }
    assert ["Held-out l1", "3"] in page["runs"][0]["facts"]


def test_strips_are_cut_at_their_own_cells(tmp_path):
    folder = make_run(tmp_path / "run", recipe="cyclegan")
    add_ticks(folder, [0, 200])
    add_grid(folder, "reals.png", pictures(), noted=True)
    strips = np.zeros((20, 16, 400, 3), np.uint8)
    for name in ("fakes000200.png", "val000000.png", "val000200.png", "val000300.png"):
        add_grid(folder, name, strips, columns=4, noted=True)
    (run,) = tick(folder)["runs"]
    assert [grid["name"] for grid in run["held_out"]] == ["val000000.png", "val000200.png"]
    assert (run["fakes"][0]["corner"], run["fakes"][0]["resemblance"], run["findings"]) == ([800, 80], None, [])


@pytest.mark.parametrize(("recipe", "count"), [("mspie", 1), ("static", 0), ("projected", 0)])
def test_signs_mean_overfitting_only_under_stylegan2s_loss(tmp_path, recipe, count):
    folder = make_run(tmp_path / "run", recipe=recipe)
    add_ticks(folder, KIMG, {"Loss/signs/real": [1] * 5})
    assert len(tick(folder)["runs"][0]["findings"]) == count


def test_advice_names_only_flags_that_the_recipe_takes(tmp_path):
    folder = make_run(tmp_path / "run", recipe="ddpm", **{"network.lr": 0.001})
    add_ticks(folder, [0, 200], {"Progress/skipped": [0, 1]})
    add_grid(folder, "reals.png", pictures())
    add_grid(folder, "fakes000200.png", pictures(1).repeat(64, 0))
    (run,) = tick(folder)["runs"]
    collapse, skipped = (finding["advice"] for finding in [run["summary"], *run["findings"]])
    assert all("--glr" in text and "--dlr" not in text and "--gamma" not in text for text in (collapse, skipped))


@pytest.fixture
def private(tmp_path):
    folder = make_run(tmp_path / "run", recipe="dpgan", **{"privacy.epsilon": 10})
    add_ticks(folder, [0, 1], {"Privacy/epsilon": [2, 3.5]})
    add_grid(folder, "fakes000001.png", pictures())
    return folder


def test_a_private_runs_page_draws_epsilon_and_holds_no_time(private):
    page = tick(private)
    assert lines_of(page) == {("Epsilon", ""): ([0, 1], [2, 3.5])}
    assert page["runs"][0]["facts"] == [["Progress", "1 of 25000 kimg"], ["Epsilon", "3.5 of 10"]]
    assert len(page["runs"][0]["fakes"]) == 1
    os.utime(private / "fakes000001.png", (1, 1))
    assert tick(private) == page


def test_the_command_leaves_a_private_runs_folder_alone(private, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("report", private).exit_code == 0
    assert "private run's folder" in cli("report", private, f"--output={private / 'mine.html'}").output
    assert [path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.html")] == ["comparison.html"]
