"""Who gets an answer, what may be read, and what happens to bad input."""

import errno
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import urllib.request

import psutil
import pytest

from tests import forked
from tests.inference.networks import SHAPES, names_in, refusal, write_network
from tests.studio.serving import photograph, serving
from tests.support import ROOT
from training.data.shape import DataShape
from training.inference.edit import work

pytest.importorskip("aiohttp")
FAVOURITE = {"snapshot": None, "picture": {"seed": 4}, "timeline": {}}
FAVOURITE["favourites"] = [{"picture": {"seed": 7}, "snapshot": "it's plain.safetensors"}]


@pytest.fixture
def served(plain, tmp_path):
    with serving(plain, tmp_path / "studio") as served:
        yield served


def test_every_address_needs_the_token(served):
    for path in ("", "main.js", "about", "files/x", "preview", "live", "output.html"):
        assert served.ask(f"/wrong/{path}").status == served.ask(f"/{path}").status == 403
    assert served.ask("/toke/sync", {"revision": 0}).status == 403
    assert served.ask("").status == 200
    assert served.ask("/token").headers["Location"] == "/token/"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),  # through a tunnel
        ({"Host": "[::1]:9000"}, 200),
        ({"Host": "example.test"}, 403),
        ({"Host": "localhost.example.test:80"}, 403),
        ({"Origin": "http://example.test"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_other_hosts_and_origins_are_refused(served, headers, status):
    assert served.ask("sync", {"revision": 0}, headers).status == status
    upgrade = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13"}
    upgrade["Sec-WebSocket-Key"] = "A" * 22 + "=="
    assert served.ask("live", None, headers | upgrade).status == (101 if status == 200 else 403)


def test_only_what_the_studio_made_is_read(served, tmp_path):
    other = write_network(tmp_path / "network-snapshot-000001.000.safetensors", SHAPES["rgb"])
    (served.folder / "notes.txt").write_text("private")
    for path in ("files/notes.txt", "files/studio.json", "files/..%2Fstudio%2Fnotes.txt", "..%2Froutes.py", ".."):
        assert served.ask(path).status in (400, 404)
    for asked, reason in [
        ({"picture": {"projection": "pca-001.npz"}}, "no projection"),
        ({"picture": {"label": str(served.folder / "pca-001.npz")}}, "no class"),
        ({"picture": {}, "snapshot": str(other)}, "no snapshot"),
    ]:
        assert reason in served.ask("picture", asked).text
    assert "no known key" in served.ask("sync", {"revision": 0, "work": FAVOURITE | {"films": []}}).text


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"{", "Invalid JSON"),
        (b'{"picture": {"seed": -1}}', "must be at least 0"),
        (b'{"picture": {"trunc": NaN}}', "must be at most 1,000"),
        (b'{"picture": {"drag": [1]}}', "must be two numbers"),
        (b'{"picture": {"mix": {"seed": 1, "styles": [99]}}}', "styles 0 to 5"),
        (b'{"picture": {"edits": [{"direction": "pca0", "amount": 1}]}}', "Did you mean 'pca-0'"),
    ],
)
def test_a_bad_request_is_told_why(served, body, reason):
    reply = served.ask("picture", body)
    assert (reply.status, reply.headers.get_content_type()) == (400, "text/plain")
    assert reason in reply.text


def test_wrong_uploads_are_named_and_leave_nothing(served):
    before = names_in(served.folder)
    for content in (b"", b"%PDF-1.4 a letter", photograph()[:200]):
        assert served.upload(content, name="my file.png").text.startswith("Cannot read my file.png: ")
    announced = served.ask("project", b"", {"Content-Length": str(1 << 30)})
    assert (announced.status, "32 MiB" in announced.text) == (413, True)
    assert "32 MiB" in served.upload(iter([bytes(1 << 20)] * 33)).text  # in chunks, with no length announced
    assert names_in(served.folder) == before


def test_work_is_saved_unless_the_page_has_missed_a_change(served):
    revision = served.sync()["revision"]
    assert served.sync(revision, FAVOURITE)["saved"]
    late = served.sync(revision, FAVOURITE | {"favourites": []})
    assert not late["saved"]
    assert late["work"]["favourites"][0]["picture"]["seed"] == 7
    assert served.saved()["favourites"] == FAVOURITE["favourites"]


def test_a_full_disk_is_reported_and_the_work_can_be_sent_again(served, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    revision, before = served.sync()["revision"], served.saved()
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        assert "disk is full" in served.ask("sync", {"revision": revision, "work": FAVOURITE}).text
    assert served.saved() == before
    assert served.sync(revision, FAVOURITE)["saved"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ('{"favourites": [{"picture": {"seed": 1}}', "Invalid JSON"),
        ('{"favorites": []}', "favorites is no known key"),
        ('{"timeline": {"fps": "fast"}}', "timeline.fps must be a number"),
        ('{"format": 2, "layers": []}', "Upgrade SteadyGAN"),
        ('{"favourites": [{"picture": {}}], "favourites": []}', "favourites stands twice"),
        ("[1, 2]", "Its content is wrong"),
    ],
)
def test_a_file_that_cannot_be_read_is_left_as_it_is(content, reason, plain, tmp_path):
    (tmp_path / "studio.json").write_text(content)
    assert reason in refusal("explore", f"--network={plain}", f"--outdir={tmp_path}", "--port=0")
    assert (tmp_path / "studio.json").read_text() == content


def test_the_manuals_example_is_a_studios_file():
    example = re.search(r"```json\n(.*?)```", (ROOT / "docs" / "studio.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    assert work.parsed(work.Work, example).timeline.keyframes[0].picture.edits[0].amount == 2
    example = re.search(r"```json\n(.*?)```", (ROOT / "docs" / "live.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    assert work.parsed(work.Work, example).live.controls[1].name == "Night"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_a_windows_editor_reads_the_same(encoding, tmp_path):
    original = work.parsed(work.Work, json.dumps(FAVOURITE | {"network": "Bäume [\n1]"}))
    work.write_work(path := tmp_path / "studio.json", original)
    path.write_bytes(path.read_text(encoding="utf-8").replace("\n", "\r\n").encode(encoding))
    assert work.read_work(path) == original


def test_lost_directions_are_reported_and_stay_listed(plain, tmp_path, capsys):
    with serving(plain, tmp_path / "studio") as served:
        (served.folder / "pca-001.npz").unlink()
    with serving(plain, tmp_path / "studio") as served:
        assert "directions are left out" in capsys.readouterr().err
        assert served.ask("directions", {"method": "pca"}).status == 204
        assert served.saved()["directions"] == ["pca-001.npz", "pca-002.npz"]


def test_work_follows_a_network_that_has_moved_but_not_one_that_it_does_not_fit(plain, tmp_path):
    with serving(plain, tmp_path / "studio") as served:
        served.sync(served.sync()["revision"], FAVOURITE)
    before = served.saved()
    for shape in (SHAPES["named"], DataShape(32, 32, 3)):
        other = write_network(tmp_path / "other.safetensors", shape)
        assert "another --outdir" in refusal("explore", f"--network={other}", f"--outdir={served.folder}", "--port=0")
    assert served.saved() == before
    with serving(shutil.copy(plain, tmp_path / "moved.safetensors"), served.folder) as served:
        assert served.sync()["newest"] == plain.name  # known again by its content
        assert served.saved()["favourites"] == FAVOURITE["favourites"]


def test_what_keeps_it_from_starting(plain, tmp_path):
    (cut := tmp_path / "cut.safetensors").write_bytes(plain.read_bytes()[:-50])
    assert "damaged or cut short" in refusal("explore", f"--network={cut}", f"--outdir={tmp_path / 'studio'}")
    assert not (tmp_path / "studio").exists()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = f"--network={plain}", f"--outdir={tmp_path}", f"--port={taken.getsockname()[1]}"
        assert "is in use. Give another --port" in refusal("explore", *flags)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as taken:
        taken.bind(("127.0.0.1", 0))
        assert "Give another --osc" in refusal("explore", *flags[:2], "--port=0", f"--osc={taken.getsockname()[1]}")
    assert "must be a port" in refusal("explore", "--osc=loud")
    assert "at most 65,535" in refusal("explore", "--osc=70000")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_the_command_listens_on_loopback_alone_and_ends_at_a_signal(stop, plain, tmp_path):
    command = [sys.executable, "-m", "steadygan", "explore", f"--network={plain}", "--port=0", "--browser=0"]
    command.append("--osc=0")
    with forked.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            url = re.search(r"http://\S+/[\w-]{32}/", process.stdout.readline())[0]
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
                assert "default-src 'self'" in page.headers["Content-Security-Policy"]
            sockets = psutil.Process(process.pid).net_connections()
            assert [each.laddr.ip for each in sockets if each.status in ("LISTEN", "NONE")] == ["127.0.0.1"] * 2
            (saved,) = tmp_path.glob("studio/*/studio.json")
            assert "Another studio" in refusal("explore", f"--network={plain}", f"--outdir={saved.parent}", "--port=0")
            process.send_signal(stop)
            assert "Traceback" not in process.communicate(timeout=30)[0]
            assert process.returncode == 0
        finally:
            process.kill()
