"""A mark leaves a file valid, and holds only while the file is unchanged."""

import io
import pickle
import subprocess

import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence

from dnnlib.marks import digest, marked_write, source_in_mark

FRAMES = [Image.fromarray(np.random.RandomState(seed).randint(0, 255, (9, 7, 3), "u1")) for seed in range(2)]


def pictures(kind, count):
    return lambda file: FRAMES[0].save(file, kind, save_all=count > 1, append_images=FRAMES[1:count])


def frames_of(file):
    with Image.open(file) as image:
        return [frame.convert("RGB").tobytes() for frame in ImageSequence.Iterator(image)]


@pytest.mark.parametrize("source", ["", digest("a network")])
@pytest.mark.parametrize(
    ("container", "write", "read"),
    [
        ("png", pictures("PNG", 1), frames_of),
        ("gif", pictures("GIF", 2), frames_of),
        ("webp", pictures("WEBP", 1), frames_of),
        ("webp", pictures("WEBP", 2), frames_of),
        ("zip", lambda file: np.savez(file, w=np.arange(3)), lambda file: np.load(file)["w"].tolist()),
        ("zip", lambda file: torch.save(torch.arange(3), file), lambda file: torch.load(file).tolist()),
        ("pickle", lambda file: pickle.dump([1, 2], file), pickle.load),
        ("html", lambda file: file.write(b"<p>"), lambda file: file.read().partition(b"<!--")[0]),
    ],
)
def test_a_marked_file_reads_as_before_and_any_change_voids_the_mark(container, write, read, source, tmp_path):
    path, plain = tmp_path / "result", io.BytesIO()
    write(plain)
    with marked_write(path, container, source) as file:
        write(file)
    content = path.read_bytes()
    assert source_in_mark(path) == source
    assert read(io.BytesIO(content)) == read(io.BytesIO(plain.getvalue()))
    if container == "png":
        Image.open(io.BytesIO(content)).verify()
    for changed in (plain.getvalue(), b"?" + content[1:], content + b"<script>play()</script>", b""):
        path.write_bytes(changed)
        assert source_in_mark(path) is None


def test_an_edit_that_keeps_the_comment_is_no_result(tmp_path):
    with marked_write(path := tmp_path / "a.png", "png") as file:
        FRAMES[0].save(file, "PNG")
    with Image.open(path) as image:
        comment = image.text["Comment"]
    FRAMES[1].save(path, "GIF", comment=comment)
    assert comment.encode() in path.read_bytes() and source_in_mark(path) is None


def test_a_film_keeps_its_mark_until_it_is_dubbed(tmp_path):
    ffmpeg = pytest.importorskip("imageio_ffmpeg").get_ffmpeg_exe()

    def run(*flags):
        done = subprocess.run([ffmpeg, "-nostdin", "-v", "warning", "-y", *flags], check=True, capture_output=True)
        assert not done.stderr

    with marked_write(film := tmp_path / "a.mp4", "mp4") as file:
        run("-f", "lavfi", "-i", "testsrc=s=16x16:d=0.2", "-f", "mp4", file.name)
    run("-i", film, "-f", "lavfi", "-i", "sine=d=0.2", "-c:v", "copy", dubbed := tmp_path / "b.mp4")
    assert (source_in_mark(film), source_in_mark(dubbed)) == ("", None)
