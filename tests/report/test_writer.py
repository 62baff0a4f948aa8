import base64
import io
import json
import os

import numpy as np
import pytest
from PIL import Image

from dnnlib.log import holding, warn
from tests.report.folders import MARKUP, add_grid, add_ticks, lines_of, make_run, pictures, tick, watch_with_a_writer
from tests.support import read_lines, run, run_tiny
from training.engine.logs import append_lines
from training.report import gallery
from training.report.page import ReportWriter, read_data


@pytest.fixture
def folder(tmp_path):
    return make_run(tmp_path / "00000-run")


@pytest.fixture
def decoded(monkeypatch):
    names, decode = [], gallery._decode
    monkeypatch.setattr(gallery, "_decode", lambda path, cell: (names.append(path.name), decode(path, cell))[1])
    return names


def picture_of(grid):
    return Image.open(io.BytesIO(base64.b64decode(grid["picture"].partition(",")[2])))


def test_a_resumed_run_is_reported_whole(tiny_zip, tmp_path, monkeypatch):
    watch_with_a_writer(monkeypatch)
    folder = run_tiny(tiny_zip, tmp_path, 2, tick=0.008, snap=1, desc=MARKUP)
    assert lines_of(read_data(folder / "report.html"))["Losses", "G"][0] == [0.008, 0.016]
    run(resume=folder, kimg=0.024)

    data = read_data(folder / "report.html")
    kimg, losses = lines_of(data)["Losses", "G"]
    assert kimg == [0.008, 0.016, 0.024]
    assert losses == pytest.approx([line["Loss/G/loss"]["mean"] for line in read_lines(folder / "stats.jsonl")], 1e-4)
    assert {grid["name"] for grid in data["runs"][0]["fakes"]} == {path.name for path in folder.glob("fakes*.png")}
    assert data["runs"][0]["description"] == MARKUP
    assert {"name": "generator.z_dim", "values": ["8"]} in data["settings"]


def test_a_failing_report_warns_once_and_the_run_ends_well(tiny_zip, tmp_path, monkeypatch):
    watch_with_a_writer(monkeypatch)
    monkeypatch.setattr("training.report.page.write_page", lambda runs, path: 1 / 0)
    log = (run_tiny(tiny_zip, tmp_path, 2, tick=0.008) / "log.txt").read_text()
    assert log.count("report.html was not updated") == 1
    assert "ZeroDivisionError" in log and "Finished" in log


def test_warnings_from_before_the_run_reach_its_log_and_page_once(tiny_zip, tmp_path):
    with holding():
        for _ in range(2):
            warn(f"while converting {tiny_zip}:\nsome were left out.")
        folder = run_tiny(tiny_zip, tmp_path, 1, aug="noaug")
    assert (folder / "log.txt").read_text().count("Warning: while converting") == 1
    (run,) = read_data(folder / "report.html")["runs"]
    assert run["warnings"][0] == "while converting tiny.zip: some were left out."


def test_text_adds_no_markup(tmp_path):
    plain, marked = make_run(tmp_path / "plain"), make_run(tmp_path / "a&b", desc=MARKUP, note=MARKUP)
    add_ticks(plain, [1], {"name": [1]})
    add_ticks(marked, [1], {MARKUP: [1]})
    tick(plain)
    assert (MARKUP, "") in lines_of(tick(marked))
    page = (marked / "report.html").read_text(encoding="utf-8")
    assert page.count("<") == (plain / "report.html").read_text(encoding="utf-8").count("<")
    assert "<h1>a&amp;b</h1>" in page


def test_damaged_lines_are_left_out_and_an_unfinished_one_is_awaited(folder):
    writer, path = ReportWriter(), folder / "stats.jsonl"
    add_ticks(folder, [1, 2, 3], {"Loss/cycle": [5, np.nan, np.inf]})
    append_lines(path, ["{", "[1]", '{"Progress/kimg": {"mean": "x"}, "Loss/cycle": {"mean": 1}}'])
    add_ticks(folder, [4], {"Loss/cycle": [6]})
    whole = path.read_bytes()
    path.write_bytes(whole[:-20])
    assert lines_of(tick(folder, writer)) == {("Cycle", "training"): ([1], [5])}
    path.write_bytes(whole)
    assert lines_of(tick(folder, writer)) == {("Cycle", "training"): ([1, 4], [5, 6])}


def test_ticks_and_grids_that_were_taken_back_go(folder):
    writer = ReportWriter()
    add_ticks(folder, [1, 9], {"loss": [5, 6]})
    add_grid(folder, "fakes000009.png", pictures())
    assert len(tick(folder, writer)["runs"][0]["fakes"]) == 1
    (folder / "stats.jsonl").unlink()
    add_ticks(folder, [1, 2, 3], {"loss": [5, 7, 8]})
    data = tick(folder, writer)
    assert lines_of(data)["loss", ""] == ([1, 2, 3], [5, 7, 8])
    assert data["runs"][0]["fakes"] == []


def test_metrics_are_in_order_and_a_repeat_replaces_the_earlier_result(folder):
    records = [{"kimg": kimg, "results": {"fid2k": value}} for kimg, value in [(8, 50), (4, 90), (8, 40)]]
    append_lines(folder / "metric-fid2k.jsonl", map(json.dumps, records))
    data = tick(folder)
    assert lines_of(data)["fid2k", ""] == ([4, 8], [90, 40])
    assert ["Newest fid2k (lower is better)", "40"] in data["runs"][0]["facts"]


@pytest.mark.parametrize("channels", [1, 3])
def test_small_pictures_are_shown_exactly_and_in_training_order(tmp_path, channels):
    folder = make_run(tmp_path / "run", width=32, height=16)
    add_ticks(folder, [1e6])
    names = ["fakes_init.png", "fakes000000.png", "fakes000000_504.png", "fakes999999.png", "fakes1000000.png"]
    for seed, name in enumerate(names):
        add_grid(folder, name, pictures(240, seed, 32, 16, channels), columns=20)
    (folder / "fakes000002.png").write_bytes((folder / names[0]).read_bytes()[:200])
    (folder / "fakes000003.png").write_text("no picture")
    grids = tick(folder)["runs"][0]["fakes"]
    assert [grid["name"] for grid in grids] == names
    for grid in grids:
        with Image.open(folder / grid["name"]) as whole:
            assert np.array_equal(picture_of(grid), np.asarray(whole)[: 10 * 16, : 16 * 32])


def test_each_grid_is_decoded_once_even_across_a_resume(folder, decoded):
    writer = ReportWriter()
    add_grid(folder, "reals.png", pictures(4), columns=2)
    for kimg in range(28):
        add_ticks(folder, [kimg])
        add_grid(folder, f"fakes{kimg:06d}.png", pictures(4, kimg), columns=2)
        before = tick(folder, writer)
    assert tick(folder) == before
    assert len(decoded) == len(set(decoded)) == 29

    add_grid(folder, "fakes000027.png", pictures(4, 99), columns=2)
    assert tick(folder, writer)["runs"][0]["fakes"][-1]["picture"] != before["runs"][0]["fakes"][-1]["picture"]


def test_5000_ticks_with_a_grid_of_noise_at_each_stay_under_20_megabytes(tmp_path):
    folder, random = make_run(tmp_path / "run", width=72, height=72), np.random.default_rng(0)
    kimg = np.arange(5000) * 4
    add_ticks(folder, kimg, {"rising": kimg + 1} | {f"Loss/{n}": random.normal(size=5000) for n in range(24)})
    add_grid(folder, "reals.png", random.integers(0, 256, (160, 72, 72, 3), np.uint8), columns=16)  # fills a thumbnail
    for number in kimg:
        if number % 4000 == 0:  # some file systems allow only 1,023 links
            source = folder / f"noise{number}"
            source.write_bytes((folder / "reals.png").read_bytes())
        os.link(source, folder / f"fakes{number:06d}.png")

    data = tick(folder)
    assert (folder / "report.html").stat().st_size < 20e6
    grids = data["runs"][0]["fakes"]
    assert (grids[0]["kimg"], grids[-1]["kimg"]) == (0, 19996) and 12 <= len(grids) <= 24
    x, y = lines_of(data)["rising", ""]
    assert (x[0], x[-1], len(x)) == (0, 19996, 300)
    assert y == pytest.approx(np.add(x, 1), rel=1e-4)
