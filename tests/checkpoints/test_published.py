"""Networks by name, against servers on this machine."""

import contextlib
import hashlib
import http.server
import json
import socket
import ssl
import sys
import threading
from pathlib import Path

import pytest
import trustme

import steadygan
from dnnlib.errors import SteadyGANError
from tests.inference.networks import SHAPES, write_network
from tests.support import REFERENCE, cli
from training.checkpoints import published
from training.checkpoints.published import address_of, fetch, published_networks
from training.engine.model import Source
from training.inference.export import export
from training.inference.export_options import ExportOptions
from training.inference.load import read_network
from training.runs.launch import make_plan
from training.runs.request import make_request

PICKLE = (REFERENCE / "ada-grey16.pkl").read_bytes()
REPOSITORIES = {
    "ann/one": {"siblings": ["README.md", "final.pkl"], "tags": ["gan", "license:cc-by-nc-4.0"]},
    "ann/two": {"siblings": ["a.pkl", "more/b.safetensors", "../outside.pkl"]},
    "ann/card": {"siblings": ["README.md", "generator.safetensors", "extra.pkl"], "tags": ["license:cc-by-sa-4.0"]},
    "ann/none": {"siblings": ["README.md"]},
}


class Handler(http.server.BaseHTTPRequestHandler):
    """The hub's description of a repository, and its `files`, and the same pickle at every other address."""

    def do_HEAD(self):
        self.server.requests.append(self.path)
        status, body = 200, self.server.files.get(self.path.rpartition("/")[2], PICKLE)
        if self.path.startswith("/api/"):
            name = self.path.removeprefix("/api/models/")
            found = REPOSITORIES.get(name, {"siblings": []})
            siblings = [{"rfilename": file} for file in found["siblings"]]
            status, body = 200 if siblings else 401, json.dumps(found | {"id": name, "siblings": siblings}).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def serving(context=None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url, server.requests = f"http{'s' if context else ''}://127.0.0.1:{server.server_port}", []
        server.files = {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def on_this_machine(monkeypatch, tmp_path):
    resolve = socket.getaddrinfo

    def only_loopback(host, *args, **kwargs):
        assert host == "127.0.0.1"
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("STEADYGAN_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def nvidia(monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    with serving(context) as server:

        def moved(address):
            return f"{server.url}/{address.split('/', 3)[3]}"

        for name in ("_ADA", "_NGC"):
            monkeypatch.setattr(published, name, moved(getattr(published, name)))
        monkeypatch.setattr(published, "_LICENCE_TEXTS", {moved(k): v for k, v in published._LICENCE_TEXTS.items()})
        yield server


@pytest.fixture
def hub(monkeypatch):
    constants = pytest.importorskip("huggingface_hub.constants")
    with serving() as server:
        # What HF_ENDPOINT sets when the client is imported; other tests share this process.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield server


def test_addresses_are_those_that_nvidia_documents():
    catalogue = "https://api.ngc.nvidia.com/v2/models/nvidia/research/"
    for family, file in (("stylegan3", "stylegan3-r-afhqv2-512x512.pkl"), ("stylegan2", "stylegan2-cifar10-32x32.pkl")):
        address = f"{catalogue}{family}/versions/1/files/{file}"
        assert address_of(file) == address_of(file.removesuffix(".pkl").upper()) == address
    assert address_of("ffhq256") == address_of("ffhq-res256-mirror-paper256-noaug.pkl") != "ffhq256"


@pytest.mark.parametrize("name", ["ffhq256", "stylegan2-ffhq-256x256.pkl", Path("stylegan3-t-ffhqu-256x256")])
def test_a_name_is_downloaded_once_and_then_shows_its_licence(nvidia, capsys, name):
    path = fetch(name)
    assert path.read_bytes() == PICKLE
    assert "NVIDIA Source Code License, non-commercial. See https://" in capsys.readouterr().err
    assert fetch(name) == fetch(address_of(str(name))) == path
    assert (len(nvidia.requests), capsys.readouterr().err) == (1, "")


def test_other_addresses_get_no_licence(nvidia, capsys):
    assert fetch(f"{nvidia.url}/mine.pkl").read_bytes() == PICKLE
    assert capsys.readouterr().err == ""


def test_a_path_wins_over_a_name():
    Path("ffhq256").touch()
    for source in ("ffhq256", "./ffhq512", "nets/ffhq512", "ffhq512.pkl", "ffhq.pkl", Path("absent.pkl")):
        assert fetch(source) == Path(source)


def test_the_list_has_each_name_with_its_size_and_licence():
    lines = {line.split()[0]: line.split() for line in cli("networks").output.splitlines()[1:]}
    assert list(lines) == [network.name for network in published_networks()]
    assert " ".join(lines["ffhq512"]) == "ffhq512 512x512 stylegan2 NVIDIA Source Code License, non-commercial"


def test_a_repository_stands_for_its_one_network_and_then_needs_no_connection(hub, capsys, monkeypatch):
    path = fetch("hf://ann/one")
    assert (path.name, path.read_bytes()) == ("final.pkl", PICKLE)
    assert "hf://ann/one/final.pkl. Its licence: cc-by-nc-4.0." in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert fetch("hf://ann/one/") == fetch("hf://ann/one/final.pkl") == fetch(Path("hf://ann/one")) == path
    assert capsys.readouterr().err == ""
    with pytest.raises(SteadyGANError, match="needs the 'hub' extra"):
        fetch("hf://ann/two")


def test_several_networks_are_listed_also_once_one_is_here(hub, capsys):
    assert fetch("hf://ann/two/more/b.safetensors").read_bytes() == PICKLE
    assert "Its licence: none stated." in capsys.readouterr().err
    for source, fault in (("hf://ann/two", "holds 2 network files"), ("hf://ann/two/c.pkl", "has no file c.pkl")):
        with pytest.raises(SteadyGANError, match=fault) as caught:
            fetch(source)
        assert str(caught.value).split()[-2:] == ["hf://ann/two/a.pkl", "hf://ann/two/more/b.safetensors"]


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("ann/none", "holds no network files"),
        ("ann/private", "does not exist, or it needs a login"),
        *((place, "Write hf://owner/repo") for place in ("", "ann", "../x", "ann/two/../outside.pkl", "a/b/c\\d")),
    ],
)
def test_what_cannot_be_had_is_explained(hub, tmp_path, place, message):
    with pytest.raises(SteadyGANError, match=message):
        fetch(f"hf://{place}")
    assert not list(tmp_path.iterdir())


def test_an_unwritable_cache(hub, tmp_path):
    (tmp_path / "cache").write_text("in the way")
    with pytest.raises(SteadyGANError, match="STEADYGAN_CACHE"):
        fetch("hf://ann/one")


def test_names_work_wherever_a_network_is_named(nvidia, hub, tiny_zip):
    assert steadygan.load_generator("hf://ann/one", device="cpu").width == 16
    assert "16x16 grey" in cli("inspect", "stylegan2-cifar10-32x32").output
    for flag, name in (("resume", "hf://ann/one"), ("init_from", "ffhq256")):
        assert make_plan(make_request({flag: name, "data": tiny_zip, "device": "cpu"})).weights == fetch(name)


def test_an_exported_folder_loads_from_the_hub_and_passes_on_its_cards_licence(hub, tmp_path):
    network = write_network(tmp_path / "g.safetensors", SHAPES["named"])
    options = ExportOptions(output=Path("out"), format="hub", licence="cc-by-sa-4.0")
    hub.files = {path.name: path.read_bytes() for path in export(network, options)}
    model = read_network("hf://ann/card")[1].model
    assert (model.shape, model.sources) == (SHAPES["named"], (Source("hf://ann/card", "cc-by-sa-4.0"),))
    assert read_network("hf://ann/two/a.pkl")[1].model.sources == (Source("hf://ann/two"),)


def test_a_transfer_records_who_published_its_start(nvidia, tiny_zip):
    for name in ("ffhq256", f"{published._ADA}metfaces.pkl"):
        plan = make_plan(make_request({"resume": name, "data": tiny_zip, "device": "cpu"}))
        assert [source.licence for source in plan.sources] == [published.NVIDIA_LICENCE]
    assert read_network(f"{nvidia.url}/mine.pkl?token=1")[1].model.sources == (Source("a downloaded network"),)
