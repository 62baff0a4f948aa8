"""Run folders written without training, and what a page says of them."""

import json
from types import SimpleNamespace

import numpy as np

from dnnlib.images import save_png, tile
from dnnlib.log import listening
from training.engine.folder import snapshot_name
from training.engine.logs import append_lines
from training.engine.statistics import single
from training.metrics.records import append_record
from training.report.page import ReportWriter, read_data
from training.runs import worker

MARKUP = '</script><script>document.title="run"</script><!--<img src=x onerror=alert(1)> $style & "é"'


def make_run(folder, width=16, height=16, pictures=1000, desc="", recipe="stylegan2", **settings):
    folder.mkdir(parents=True)
    options = {
        "recipe": recipe,
        "desc": desc,
        "settings": {"augment.mode": "ada"} | settings,
        "shape": {"width": width, "height": height},
        "total_kimg": 25000,
        "training_set_kwargs": {"max_size": pictures},
    }
    (folder / "training_options.json").write_text(json.dumps(options))
    return folder


def add_ticks(folder, kimg, curves=None):
    columns = {"Progress/kimg": kimg} | (curves or {})
    rows = zip(*columns.values(), strict=True)
    records = [{name: single(float(value)) for name, value in zip(columns, row, strict=True)} for row in rows]
    append_lines(folder / "stats.jsonl", map(json.dumps, records))


def pictures(count=64, seed=0, width=16, height=16, channels=3):
    coarse = np.random.default_rng(seed).integers(16, 240, (count, 4, 4, channels), np.uint8)
    return coarse.repeat(height // 4, 1).repeat(width // 4, 2)


def add_grid(folder, name, cells, columns=8, noted=False):
    save_png(tile(cells, columns), folder / name, {"cell": f"{cells.shape[2]}x{cells.shape[1]}"} if noted else None)


def add_result(folder, metric, kimg, results):
    name = snapshot_name(round(kimg * 1000))
    (folder / name).touch()
    append_record({"metric": metric, "results": results, "kimg": kimg, "snapshot_pkl": name}, folder)


def tick(folder, writer=None):
    """What the page holds after one tick of the writer."""
    said = []
    with listening(said.append):
        (writer or ReportWriter()).on_tick(SimpleNamespace(folder=folder))
    assert said == []
    return read_data(folder / "report.html")


def lines_of(data):
    charts = [chart for section in data["sections"] for chart in section["charts"]]
    return {(chart["title"], line["label"]): (line["x"], line["y"]) for chart in charts for line in chart["lines"]}


def watch_with_a_writer(monkeypatch):
    monkeypatch.setattr(worker, "observers_for", lambda *_: [ReportWriter()])
