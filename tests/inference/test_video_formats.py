"""Films for an editor: ProRes, numbered frames, colour tags and exact rates."""

import itertools
import subprocess
import sys
import time

import numpy as np
import pytest

from tests import forked
from tests.inference.networks import generated, levels_apart, names_in, pixels, refusal, succeed
from training.inference.video.encode import write_video

COLOURS = np.array([*itertools.product((0, 37, 128, 211, 255), repeat=3)], np.uint8)


def ffmpeg(path, *flags):
    program = pytest.importorskip("imageio_ffmpeg").get_ffmpeg_exe()
    return subprocess.run([program, "-nostdin", "-i", path, *flags], capture_output=True, check=True)


def decoded(path, height, width):
    """RGBA frames by the file's own tags, and what ffmpeg says of its stream."""
    exactly = "-vf", "showinfo,scale=flags=accurate_rnd+full_chroma_int,format=rgba"
    result = ffmpeg(path, *exactly, "-f", "rawvideo", "-")
    return np.frombuffer(result.stdout, np.uint8).reshape(-1, height, width, 4), result.stderr.decode()


@pytest.mark.parametrize(
    ("name", "channels", "codec"),
    [("a.mp4", 3, "h264 (High)"), ("a.mov", 3, "prores (4444)"), ("a.MOV", 4, "prores (4444)")],
)
def test_a_film_has_its_codec_rate_tags_and_colours(name, channels, codec, tmp_path):
    pytest.importorskip("imageio_ffmpeg")
    colours = np.c_[COLOURS, np.arange(0, 250, 2, np.uint8)][:, :channels]
    frames = colours[:, None, None].repeat(32, 1).repeat(48, 2)
    write_video(tmp_path / name, frames, len(frames), 29.97)
    found, description = decoded(tmp_path / name, 32, 48)
    assert f"Video: {codec}" in description and "frame_rate: 30000/1001" in description
    assert "color_range:tv color_space:bt709 color_primaries:bt709 color_trc:bt709" in description
    assert levels_apart(found[..., :channels], frames) <= 2


def test_an_odd_side_repeats_its_last_line(tmp_path):
    pytest.importorskip("imageio_ffmpeg")
    write_video(tmp_path / "a.mp4", np.full((2, 15, 17, 1), 200, np.uint8), 2, 10)
    assert levels_apart(decoded(tmp_path / "a.mp4", 16, 18)[0][..., :3], np.full((2, 16, 18, 3), 200)) <= 1


@pytest.mark.parametrize(("fps", "frames", "rate"), [("23.976", 12, "24000/1001"), ("60000/1001", 30, "60000/1001")])
def test_a_film_may_be_given_in_seconds(networks, fps, frames, rate, tmp_path):
    pytest.importorskip("imageio_ffmpeg")
    flags = "--seeds=0,1", "--seconds=0.5", f"--fps={fps}", "--class=1", f"--output={tmp_path / 'a.mov'}"
    assert "Warning" not in succeed("video", f"--network={networks['tall-rgba']}", *flags)
    found, description = decoded(tmp_path / "a.mov", 14, 10)
    assert len(found) == frames and f"frame_rate: {rate}" in description
    expected = generated(networks["tall-rgba"], tmp_path, [0, 1], "--class=1")
    assert levels_apart(found[:: frames // 2, ..., 3], expected[..., 3]) <= 1


def test_numbered_frames_are_generates_pictures_and_replace_a_longer_film(networks, tmp_path):
    folder = tmp_path / "50% {x}"
    video = "video", f"--network={networks['tall-rgba']}", "--class=1", f"--output={folder / 'f-%03d.png'}"
    succeed(*video, "--seeds=0-4", "--w-frames=1")
    (folder / "f-004.png").write_text("mine")
    assert "f-004.png exists" in refusal(*video, "--seeds=0-4", "--w-frames=1")
    assert "f-004.png is not of this film" in succeed(*video, "--seeds=7,8", "--w-frames=1")
    assert names_in(folder) == ["f-000.png", "f-001.png", "f-004.png"]
    frames = np.stack([pixels(folder / name) for name in names_in(folder)[:2]])
    assert levels_apart(frames, generated(networks["tall-rgba"], tmp_path, [7, 8], "--class=1")) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.mp4", "%d.png"])
def test_a_killed_film_leaves_nothing_once_it_is_made_again(networks, name, tmp_path):
    pytest.importorskip("imageio_ffmpeg")
    line = ["video", f"--network={networks['rgb']}", "--seeds=0,1", f"--output={tmp_path / name}"]
    with forked.Popen([sys.executable, "-m", "steadygan", *line, "--frames=100000"]) as child:
        while not names_in(tmp_path) and child.poll() is None:
            time.sleep(0.05)
        time.sleep(0.3)
        child.kill()
    assert [each[0] for each in names_in(tmp_path)] == ["."]
    succeed(*line, "--frames=1")
    assert names_in(tmp_path) == [name.replace("%d", "0")]
