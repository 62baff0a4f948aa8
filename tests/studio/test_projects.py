"""Uploads, and the trainer's process. A stand-in takes the trainer's place; the browser's test runs the real one."""

import json
import shlex
import shutil
import sys
from urllib.parse import urlencode

import pytest

from tests.inference.networks import names_in
from tests.studio.serving import eventually, photograph, serving
from training.studio import projects

pytest.importorskip("aiohttp")
WAITS = """
import signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit("saved"))
print("began")
time.sleep(60)
"""


@pytest.fixture
def served(tmp_path):
    with serving(None, tmp_path / "studio") as served:
        yield served


def query(served, path, body=None, headers=None, **asked):
    return served.ask(f"{path}?{urlencode({'asked': json.dumps({'project': 1} | asked)})}", body, headers)


def status(served):
    return json.loads(query(served, "status").body)


def stand_in(monkeypatch, code):
    monkeypatch.setattr(projects, "_STEADYGAN", (sys.executable, "-u", "-c", code))


def test_every_address_is_guarded(served):
    pages = dict.fromkeys(("", "train.js", "about", "status", "thumbnail", "grid", "1-00000/", "1-00000/about"))
    for path, body in (pages | dict.fromkeys(("add", "discard", "start", "stop", "1-00000/sync"), b"{}")).items():
        assert served.ask(f"/wrong/{path}", body).status == 403
        for headers in ({"Origin": "http://example.test"}, {"Host": "example.test"}):
            assert served.ask(path, body, headers).status == 403
        assert served.ask(path, body).status in (200, 400)


def test_uploads_are_checked_and_stay_in_their_folder(served, monkeypatch):
    for content, asked, reason in [
        (photograph()[:200], {"name": "cut.png"}, "Cannot read cut.png"),
        (photograph(), {"name": "dataset.json"}, "not named as a picture"),
        (photograph(), {"name": "a.png", "project": 7}, "no project 7"),
    ]:
        assert reason in query(served, "add", content, **asked).text
    assert query(served, "add", b"", {"Content-Length": str(1 << 30)}, name="a.png").status == 413
    assert "Drop some pictures" in served.ask("start", {"project": 1, "minutes": 1}).text
    assert names_in(served.folder) == []

    for seed, name in enumerate(["../../up.png", "IMG.PNG", "IMG.PNG"]):
        assert json.loads(query(served, "add", photograph(seed=seed), name=name).body)["isNew"]
    assert not json.loads(query(served, "add", photograph(), name="copy.png").body)["isNew"]
    stored = sorted(served.folder.rglob("*.png"))
    assert {path.parent for path in stored} == {served.folder / "project-001" / "pictures"}
    assert {path.read_bytes() for path in stored} == {photograph(seed=seed) for seed in range(3)}
    for limit, value in (("MOST_PICTURES", 3), ("MOST_BYTES", 1000)):
        with monkeypatch.context() as patch:
            patch.setattr(projects, limit, value)
            assert "holds up to" in query(served, "add", photograph(seed=9), name="more.png").text
    assert query(served, "thumbnail", name=stored[0].name).body.startswith(b"\x89PNG")
    assert "no picture" in served.ask("discard", {"project": 1, "name": f"../pictures/{stored[0].name}"}).text
    served.ask("discard", {"project": 1, "name": stored[0].name})
    assert status(served)["count"] == 2


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
def test_a_run_outlives_the_studio_and_is_stopped_and_continued(run_folder, tmp_path, monkeypatch):
    stand_in(monkeypatch, WAITS)
    project = tmp_path / "studio" / "project-001"
    with serving(None, tmp_path / "studio") as served:
        query(served, "add", photograph(), name="a.png")
        assert "minutes must be at least" in served.ask("start", {"project": 1, "minutes": 0}).text
        assert served.ask("start", {"project": 1, "minutes": 90}).status == 204
        eventually(lambda: "began" in status(served)["output"])
    with serving(None, tmp_path / "studio") as served:
        assert status(served)["state"] == "training"
        assert shlex.split(status(served)["command"])[1:4] == ["train", f"--data={project / 'pictures'}", "--time=90m"]
        assert "is training" in served.ask("start", {"project": 1, "minutes": 1}).text
        assert "Stop the run" in query(served, "add", photograph(seed=1), name="b.png").text
        assert "no network" in served.ask("1-00000/about").text
        served.ask("stop", {"project": 1})
        eventually(lambda: status(served)["state"] == "stopped")
        assert status(served)["output"] == "began\nsaved\n"

        run = shutil.copytree(run_folder, project / "runs" / "00000-pictures")
        stand_in(monkeypatch, "raise SystemExit('Error: the disk is full.')")
        served.ask("start", {"project": 1, "minutes": 1})
        eventually(lambda: status(served)["state"] == "failed")
        now = status(served)
        assert (now["error"], now["progress"], now["runs"]) == ("Error: the disk is full.\n", 1, ["00000"])
        assert f"--resume={run}" in shlex.split(now["command"])
        assert query(served, "grid").body == (run.parent / now["grid"]).read_bytes()
        assert served.ask("1-00000/picture", {"picture": {"label": "0"}}).status == 200
