"""A studio on a thread of this process, on loopback, and a client for it."""

import contextlib
import http.client
import io
import json
import shlex
import socket
import threading
import time
from dataclasses import dataclass
from urllib.parse import unquote, urlencode

import numpy as np
from PIL import Image

from tests.inference.networks import succeed
from training.studio.drawing import Turns
from training.studio.messages import PagesWork
from training.studio.networks import Networks
from training.studio.projects import Projects
from training.studio.serve import _listen_for_osc
from training.studio.studio import Studio

RATE = 48_000


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()


class Served:
    def __init__(self, studio, folder, port, token, osc):
        self.studio, self.folder, self.port, self.token, self.osc = studio, folder, port, token, osc
        self.url = f"http://127.0.0.1:{port}/{token}/"

    def ask(self, path, body=None, headers=None):
        """A path that starts with / gets no token."""
        content = json.dumps(body) if isinstance(body, dict) else body
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            target = path if path.startswith("/") else f"/{self.token}/{path}"
            connection.request("GET" if body is None else "POST", target, content, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def picture(self, snapshot=None, **spec):
        """Its pixels and its command."""
        reply = self.ask("picture", {"picture": spec, "snapshot": snapshot})
        assert reply.status == 200, reply.text
        return self.pixels_of(reply), unquote(reply.headers["Command"])

    def pixels_of(self, reply):
        rgba = np.frombuffer(reply.body, np.uint8).reshape(-1, int(reply.headers["Width"]), 4)
        return rgba[..., : self.studio.networks.first.shape.channels].astype(int)

    def sync(self, revision=-1, work=None):
        reply = self.ask("sync", {"revision": revision, "work": work})
        assert reply.status == 200, reply.text
        return json.loads(reply.body)

    def save(self, **changes):
        """As a page does: it sends all that it owns."""
        state = self.sync()
        work = {key: state["work"][key] for key in PagesWork.__dataclass_fields__} | changes
        assert self.sync(state["revision"], work)["saved"]

    def upload(self, content, **asked):
        return self.ask("project?" + urlencode({"asked": json.dumps({"name": "me.png"} | asked)}), content)

    def send_osc(self, packet):
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            sender.sendto(packet, self.osc)

    def ended_job(self):
        self.studio.job.wait()
        return self.sync()["job"]

    def saved(self):
        return json.loads((self.folder / "studio.json").read_text(encoding="utf-8"))


@contextlib.contextmanager
def serving(network, folder, port=0, token="token"):
    """Without a network, it serves the page that trains one."""
    from training.studio.routes import answering

    folder.mkdir(exist_ok=True)
    studio = Studio(Networks(str(network), "cpu"), folder) if network else Projects(folder, "cpu", None)
    turns = Turns()
    thread = threading.Thread(target=turns.work)
    thread.start()
    try:
        with socket.create_server(("127.0.0.1", port)) as listener, _listen_for_osc("127.0.0.1", 0) as osc:
            served = Served(studio, folder, listener.getsockname()[1], token, osc.getsockname())
            with answering(studio, turns, token, listener, osc):
                yield served
    finally:
        turns.close()
        thread.join()


def made_by(command, folder):
    """Runs one of the studio's commands in an empty folder, and gives the file that it wrote."""
    folder.mkdir()
    with contextlib.chdir(folder):
        succeed(*shlex.split(command)[1:])
    (path,) = (folder / "out").iterdir()
    return path


def photograph(size=(40, 30), seed=0):
    content = io.BytesIO()
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC).save(content, "PNG")
    return content.getvalue()


def tone(hertz, seconds, loudness=0.3, rate=RATE):
    """int16 [N, 2]."""
    wave = loudness * 32767 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)
    return np.stack([wave, wave], 1).astype("<i2")


def osc(address, *values):
    from pythonosc.osc_message_builder import build_msg

    return build_msg(address, list(values)).dgram


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
