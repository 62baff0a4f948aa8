"""`steadygan export --output=piece.html`, as far as it needs no browser."""

import hashlib
import tarfile

import pytest

from dnnlib.errors import SteadyGANError
from tests.inference.networks import SHAPES, names_in, refusal, write_network
from tests.support import REFERENCE
from training.inference.edit.spec import Bend, PictureSpec
from training.inference.edit.work import KeyframeSpec, TimelineSpec, Work, write_work
from training.inference.piece import page, runtime


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")  # no npm
    monkeypatch.setenv("STEADYGAN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(runtime, "CDN", "http://127.0.0.1/")  # refused before any connection
    page._embedded_runtime.cache_clear()
    (tmp_path / "other.tgz").write_bytes(b"another package")
    turned = KeyframeSpec(PictureSpec(label="0", rotate=10))
    write_work(tmp_path / "studio.json", Work(timeline=TimelineSpec((turned,))))
    bent = KeyframeSpec(PictureSpec(label="cat", bends=(Bend("mute", 1, 0),)))
    write_work(tmp_path / "bent.json", Work(timeline=TimelineSpec((bent,))))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "npm pack onnxruntime-web@"),
        (["--runtime=other.tgz"], "is no npm package"),
        (["--runtime=absent.tgz"], "No such file"),
        (["--studio=absent"], "No such file"),
        (["--class=bird"], "no class 'bird'"),
        (["--seeds=0-2000"], "at most 2,000 values"),
        (["--output=out/g.onnx", "--trunc=0.5"], "--trunc is for a piece"),
        (["--studio=bent.json"], "cannot shift, turn or bend"),
        (["--studio=.", f"--network={REFERENCE / 'sg3t-cond-rgb32.pkl'}"], "cannot shift, turn or bend"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(networks, flags, message, tmp_path):
    assert message in refusal("export", f"--network={networks['named']}", "--output=out/piece.html", *flags)
    assert names_in(tmp_path) == ["bent.json", "other.tgz", "studio.json"]


def test_the_runtime_must_have_its_checksum_from_either_source(tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "CDN", f"{tmp_path.as_uri()}/")
    monkeypatch.setattr(runtime, "FILES", {"ort.mjs": ("script", hashlib.sha256(b"true").hexdigest())})
    for content in (b"true", b"false"):
        (tmp_path / "ort.mjs").write_bytes(content)
        with tarfile.open("copy.tgz", "w:gz") as archive:
            archive.add("ort.mjs", "package/dist/ort.mjs")
        for copy in (None, "copy.tgz"):
            if content == b"true":
                assert runtime.runtime_files(copy) == {"script": b"true"}
            else:
                with pytest.raises(SteadyGANError, match=r"no ort\.mjs with the checksum"):
                    runtime.runtime_files(copy)


def test_a_large_network_is_refused_with_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "LARGEST_NETWORK", 2_000_000)
    settings = {"generator.cbase": 2048, "generator.cmax": 128}  # five convolutions of 128 × 128 × 9 values
    network = write_network(tmp_path / "g.safetensors", SHAPES["rgb"], settings)
    assert "weights take 3 MB, and the limit is 2 MB" in refusal("export", f"--network={network}", "--output=a.html")


def test_a_network_without_latents_is_refused(trained):
    assert "steadygan translate" in refusal("export", f"--network={trained('pix2pix')}", "--output=a.html")
