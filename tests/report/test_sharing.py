"""A report may be sent to someone."""

import shutil

import numpy as np
import pytest

from tests.report.folders import add_grid, add_ticks, make_run, pictures, tick
from tests.support import cli, run_tiny
from training.engine.logs import append_lines
from training.report.page import read_data


@pytest.fixture(scope="module")
def page(tiny_zip, tmp_path_factory):
    home = tmp_path_factory.mktemp("home") / "ann lee's secrets"
    home.mkdir()
    data = shutil.copy(tiny_zip, home / "my photos.zip")
    return run_tiny(data, home / "runs", 1, init_from=run_tiny(data, home / "runs", 1)) / "report.html"


def test_a_page_holds_no_training_picture(page):
    (run,) = read_data(page)["runs"]
    assert (run["reals"]["name"], run["reals"]["picture"]) == ("reals.png", None)
    assert page.read_text(encoding="utf-8").count("data:image/") == len(run["fakes"]) == 2


def test_a_page_names_no_folder(page):
    text, (run,) = page.read_text(encoding="utf-8"), read_data(page)["runs"]
    assert "secrets" not in text and page.parents[3].name not in text and "my photos.zip" in text
    assert run["link"] == "." and any(each.startswith("my photos.zip has labels") for each in run["warnings"])


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/home/ann/.cache/x.bin is locked (/srv/ann/y)", "x.bin is locked (y)"),
        (r"C:\Users\ann\a.zip and \\nas\ann\b.zip and ~/ann/c", "a.zip and b.zip and c"),
        ("</b> or '/home/ann/x'", "</b> or 'x'"),
        ("fd2k:/home/ann/net, --data=/home/ann/d", "fd2k:net, --data=d"),
        (
            "3 s/kimg, 1 / 2, timm/vgg16 at https://example.org/a/b",
            "3 s/kimg, 1 / 2, timm/vgg16 at https://example.org/a/b",
        ),
    ],
)
def test_paths_in_a_warning_lose_their_folders(tmp_path, text, shown):
    folder = make_run(tmp_path / "run")
    append_lines(folder / "log.txt", [f"Warning: {text}"])
    assert tick(folder)["runs"][0]["warnings"] == [shown]


@pytest.mark.parametrize("recipe", ["pix2pix", "cyclegan", "singan", "pix2pix+mine"])
def test_grids_that_show_training_pictures_are_only_linked(tmp_path, recipe):
    folder = make_run(tmp_path / "run", recipe=recipe)
    add_ticks(folder, [1])
    for name in ("fakes000001.png", "val000001.png"):
        add_grid(folder, name, np.tile(pictures(), (1, 1, 6, 1)), noted=True)
    assert tick(folder)["runs"][0]["files"] == ["fakes000001.png", "val000001.png"]
    assert "data:image/" not in (folder / "report.html").read_text(encoding="utf-8")


def test_a_page_elsewhere_links_to_the_run_by_a_relative_address(tmp_path):
    cli("report", make_run(tmp_path / "runs" / "a #1"), f"--output={tmp_path / 'pages' / 'all.html'}")
    (run,) = read_data(tmp_path / "pages" / "all.html")["runs"]
    assert run["link"] == "../runs/a%20%231" and "--network=../runs/a #1" in run["commands"][0][1]
