import os
import shlex
import shutil
from pathlib import Path

import pytest
from PIL import Image

from tests.report.browser import open_tab
from tests.report.folders import MARKUP, add_grid, add_ticks, make_run, pictures, tick, watch_with_a_writer
from tests.support import cli, run_tiny
from training.engine.folder import snapshot_name
from training.metrics.records import append_record

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM or os.name != "posix", reason="needs chromium on PATH")]


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with open_tab(CHROMIUM, tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture(scope="module")
def trained(tiny_zip, tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        watch_with_a_writer(monkeypatch)
        return run_tiny(tiny_zip, tmp_path_factory.mktemp("runs"), 3, tick=0.008, snap=1, desc=MARKUP)


def load_cleanly(tab, path, width):
    tab.load(path, width)
    tab.evaluate("Promise.all([...document.images].map((image) => image.decode()))")
    assert tab.events("Runtime.exceptionThrown", "Log.entryAdded") == []
    requested = [event["request"]["url"] for event in tab.events("Network.requestWillBeSent")]
    assert {url.rpartition(".")[2] for url in requested if not url.startswith("data:")} <= {"html", "png"}
    assert all(url.startswith(("data:", "file:")) for url in requested)
    assert tab.evaluate("document.scripts.length") == 2
    tab.evaluate("document.querySelector('details').open = true")
    assert tab.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("width", [360, 1280])
def test_a_run_with_a_script_in_its_description(tab, trained, width):
    load_cleanly(tab, trained / "report.html", width)
    assert tab.each(".description") == [MARKUP]
    assert tab.evaluate("document.title") == trained.name
    assert {"Losses", "Scores", "Augmentation p", "Seconds per kimg"} <= set(tab.each(".chart h3", "firstChild.data"))
    assert tab.each("polyline", "points.length")[:3] == [3, 3, 3]
    lines = zip(tab.each("polyline", "points.length"), tab.each("polyline", "getBBox().width"), strict=True)
    assert min(span for points, span in lines if points > 1) > 50  # the regularisers ran once, and get a dot


def test_the_slider_goes_through_the_grids(tab, trained):
    load_cleanly(tab, trained / "report.html", 1280)
    tab.evaluate("document.querySelector('input').focus()")
    shown = {}
    for _ in range(4):
        shown[tab.each("img", "alt")[0]] = tab.each("img", "src")[0]
        tab.call("Input.dispatchKeyEvent", type="keyDown", key="ArrowLeft", windowsVirtualKeyCode=37)
    assert list(shown) == ["fakes000000_024.png", "fakes000000_016.png", "fakes000000.png", "fakes_init.png"]
    assert len(set(shown.values())) == 4


def test_any_grid_opens_at_full_size_and_a_page_that_was_sent_alone_says_what_it_lacks(tab, trained, tmp_path):
    load_cleanly(tab, trained / "report.html", 1280)
    assert tab.each(".finding h3")[0] == "Too early to tell"
    tab.evaluate("document.querySelector('select').selectedIndex = 2")
    tab.evaluate("document.querySelector('select').dispatchEvent(new Event('change'))")
    tab.evaluate("document.querySelector('.whole img').decode()")
    with Image.open(trained / "fakes000000_016.png") as grid:
        assert (tab.each(".whole img", "src"), tab.each(".whole img", "width")) == (
            [Path(grid.filename).as_uri()],
            [grid.width],
        )

    tab.load(Path(shutil.copy(trained / "report.html", tmp_path)), 1280)
    assert tab.each(".frame", "hidden") == [False, True] and tab.each("figure > p", "hidden") == [True, False]


def test_a_comparison_with_markup_in_names_and_a_warning(tab, trained, tmp_path):
    other = make_run(tmp_path / "<script>alert(1)", note=MARKUP)
    add_ticks(other, [0, 4, 8], {MARKUP: [11, 22, 33], "Progress/skipped": [0, 0, 2]})
    cli("report", trained, other, make_run(tmp_path / "unstarted"), "--output", tmp_path / "all.html")
    load_cleanly(tab, tmp_path / "all.html", 360)
    assert tab.each(".run > h3") == [trained.name, other.name, "unstarted"]
    assert "Updates were skipped" in tab.each(".finding h3")
    assert "--precision=fp32" in tab.each(".finding code")
    assert MARKUP in tab.each("td")

    position = tab.each(".chart h3").index(MARKUP)
    assert tab.each(".legend")[position].endswith(" 33")
    tab.evaluate(f"document.querySelectorAll('svg')[{position}].scrollIntoView()")
    box = tab.each("svg", "getBoundingClientRect().toJSON()")[position]
    tab.call("Input.dispatchMouseEvent", type="mouseMoved", x=box["x"] + box["width"] / 2, y=box["y"] + 50)
    assert tab.each(".legend")[position].endswith(" 22at 4 kimg")


def test_held_out_grids_follow_the_slider_and_a_classifier_has_none(tab, tmp_path):
    translator, classifier = make_run(tmp_path / "a", recipe="pix2pix"), make_run(tmp_path / "b", recipe="classifier")
    add_ticks(translator, [0, 4])
    add_grid(classifier, "reals.png", pictures())
    for name in ("fakes000000.png", "fakes000004.png", "val000000.png", "val000004.png"):
        add_grid(translator, name, pictures(4, width=48), columns=2, noted=True)
    for folder in (translator, classifier):
        tick(folder)
    load_cleanly(tab, translator / "report.html", 1280)
    assert tab.each("img", "alt") == ["fakes000004.png", "val000004.png"]
    tab.evaluate("document.querySelector('input').focus()")
    tab.call("Input.dispatchKeyEvent", type="keyDown", key="ArrowLeft", windowsVirtualKeyCode=37)
    assert tab.each("img", "alt") == ["fakes000000.png", "val000000.png"]
    load_cleanly(tab, classifier / "report.html", 1280)
    assert (tab.each("img", "alt"), tab.each("input")) == (["reals.png"], [])


@pytest.mark.parametrize("width", [360, 1280])
def test_the_best_snapshot_comes_first_and_its_command_stays_text(tab, trained, tmp_path, width):
    folder, name = shutil.copytree(trained, tmp_path / "<img src=x> it's"), snapshot_name(16)
    append_record({"metric": "fd8", "results": {"fd8": 2}, "kimg": 0.016, "snapshot_pkl": name}, folder)
    tick(folder)
    load_cleanly(tab, folder / "report.html", width)
    assert (tab.each("dd")[:2], tab.each("img", "alt")[0]) == (["0.016 kimg", "2"], "fakes000000_016.png")
    assert shlex.split(tab.each(".command")[0])[2] == "--network=.:best"
