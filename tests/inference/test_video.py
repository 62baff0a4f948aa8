"""`steadygan video`."""

import errno
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence

from dnnlib.errors import SteadyGANError
from dnnlib.images import save_png, tile
from tests.inference.networks import SHAPES, class_flags, generated, levels_apart, names_in, pixels, refusal, succeed
from training.engine.folder import snapshots_in
from training.inference.video import timelapse, walk
from training.inference.video.curves import Loop
from training.inference.video.encode import write_video
from training.inference.video.motions import deal_seeds


@pytest.fixture
def frames_of(monkeypatch, tmp_path):
    """Runs the command, and gives the frames [N, H, W, C] as they reach the encoder, before it loses anything."""
    frames = []

    def record(path, given, count, *rest):
        frames[:] = given
        write_video(path, frames, count, *rest)

    def run(network, *flags):
        output = succeed("video", f"--network={network}", f"--output={tmp_path / 'recorded.webp'}", *flags)
        assert f"Wrote {len(frames)} frames" in output
        return np.stack(frames)

    monkeypatch.setattr(walk, "write_video", record)
    monkeypatch.setattr(timelapse, "write_video", record)
    return run


def read_animation(path, mode="RGB"):
    """Frames, and their durations in ms."""
    with Image.open(path) as image:
        assert image.info["loop"] == 0
        read = [(np.array(frame.convert(mode)), frame.info["duration"]) for frame in ImageSequence.Iterator(image)]
    return np.stack([frame for frame, _ in read]).astype(int), [duration for _, duration in read]


def read_mp4(path):
    metadata, *frames = pytest.importorskip("imageio_ffmpeg").read_frames(str(path))
    width, height = metadata["size"]
    return np.frombuffer(b"".join(frames), np.uint8).reshape(-1, height, width, 3).astype(int), metadata


def flat_frames(colours):
    return np.array(colours, np.uint8)[:, None, None].repeat(10, 1).repeat(14, 2)


@pytest.mark.parametrize("kind", SHAPES)
def test_each_cell_passes_through_its_seeds(networks, kind, frames_of, tmp_path):
    flags = ["--trunc=0.7", *class_flags(kind)]
    frames = frames_of(networks[kind], "--seeds=0-17", "--grid=3x2", "--w-frames=4", *flags)  # two batches
    pictures = generated(networks[kind], tmp_path, range(18), *flags)
    assert len(frames) == 12
    for keyframe in range(3):
        assert levels_apart(frames[4 * keyframe], tile(pictures[keyframe::3], 3)) <= 1
    assert min(levels_apart(frames[2], frames[0]), levels_apart(frames[2], frames[4])) > 10


def test_seeds_repeat_and_are_shuffled_as_in_nvidias_tool():
    assert deal_seeds([7, 8, 9], 2, 2, None).tolist() == [[7, 8], [9, 7]]
    assert deal_seeds(range(10), 2, None, 0).tolist() == [[2, 8, 4, 9, 1], [6, 7, 3, 0, 5]]


def test_the_loop_closes_without_a_jump_or_a_kink():
    keyframes = np.random.default_rng(0).normal(size=(5, 2, 3))
    loop, step = Loop(keyframes), 1e-4
    assert np.allclose([loop.at(time) for time in range(6)], [*keyframes, keyframes[0]])
    assert np.allclose((loop.at(5) - loop.at(5 - step)) / step, (loop.at(step) - loop.at(0)) / step, atol=1e-2)


@pytest.mark.parametrize("count", [1, 2, 3, 8])
def test_the_loop_is_scipys_periodic_spline(count):
    interpolate = pytest.importorskip("scipy.interpolate")
    keyframes, times = np.random.default_rng(0).normal(size=(count, 2, 3)), np.linspace(0, count, 50)
    expected = interpolate.CubicSpline(range(count + 1), [*keyframes, keyframes[0]], bc_type="periodic")(times)
    assert np.allclose([Loop(keyframes).at(time) for time in times], expected, atol=1e-12)


COLOURS = [(200, 30, 40), (20, 180, 60), (10, 50, 220), (128, 128, 128), (255, 255, 255), (0, 0, 0)]


@pytest.mark.parametrize(
    ("name", "fps", "total_ms", "levels"), [("a.gif", 30, 200, 0), ("a.GIF", 60, 120, 0), ("a.webp", 60, 100, 3)]
)
def test_animations_keep_colours_and_time(name, fps, total_ms, levels, tmp_path):
    write_video(tmp_path / name, flat_frames(COLOURS), 6, fps)
    frames, durations = read_animation(tmp_path / name)
    assert levels_apart(frames, flat_frames(COLOURS)) <= levels
    assert sum(durations) == total_ms


def test_a_webp_keeps_transparency_and_a_gif_does_not(tmp_path, capsys):
    frames = flat_frames([(0, 0, 0, 0), (0, 0, 0, 128), (0, 0, 0, 255)])
    write_video(tmp_path / "a.webp", frames, 3, 10)
    assert capsys.readouterr().err == ""
    assert np.array_equal(read_animation(tmp_path / "a.webp", "RGBA")[0][..., 3], frames[..., 3])
    write_video(tmp_path / "a.gif", frames, 3, 10)
    assert "on white" in capsys.readouterr().err
    assert read_animation(tmp_path / "a.gif")[0][:, 0, 0, 0].tolist() == [255, 127, 0]


def test_mp4_keeps_colours_size_and_time_under_any_name(tmp_path, monkeypatch):
    pytest.importorskip("imageio_ffmpeg")
    monkeypatch.chdir(tmp_path)
    name = "-y pipe:1 $(x) 50%d" if sys.platform != "win32" else "-y $(x) 50%d"
    write_video(Path(name, "a.mp4"), flat_frames(COLOURS), 6, 60)
    frames, metadata = read_mp4((tmp_path / name / "a.mp4").rename(tmp_path / "plain.mp4"))
    assert (metadata["codec"], metadata["fps"]) == ("h264", 60)
    assert levels_apart(frames, flat_frames(COLOURS)) <= 4


@pytest.mark.parametrize("kind", SHAPES)
def test_every_shape_makes_an_mp4(networks, kind, tmp_path):
    pytest.importorskip("imageio_ffmpeg")
    flags = ["--seeds=0-5", "--grid=3,1", "--w-frames=5", "--fps=25", *class_flags(kind)]
    succeed("video", f"--network={networks[kind]}", f"--output={tmp_path / 'a.mp4'}", *flags)
    frames, metadata = read_mp4(tmp_path / "a.mp4")
    assert (frames.shape, metadata["fps"]) == ((10, SHAPES[kind].height, 3 * SHAPES[kind].width, 3), 25)


@pytest.mark.parametrize("suffix", [".mp4", ".gif", ".webp"])
def test_an_interruption_leaves_the_earlier_video(suffix, tmp_path):
    def interrupted():
        yield from flat_frames(COLOURS[:3])
        raise KeyboardInterrupt

    if suffix == ".mp4":
        pytest.importorskip("imageio_ffmpeg")
    path = tmp_path / f"a{suffix}"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_video(path, interrupted(), 6, 10)
    assert names_in(tmp_path) == [path.name] and path.read_text() == "earlier"


def test_a_failure_of_ffmpeg_is_reported(tmp_path):
    pytest.importorskip("imageio_ffmpeg")
    with pytest.raises(SteadyGANError, match=r"ffmpeg failed with status \d+, and no video was saved\. \S"):
        write_video(tmp_path / "a.mp4", np.zeros((500, 32, 32, 3), np.uint8), 500, fps=-1)
    assert names_in(tmp_path) == []


def test_ffmpegs_reason_survives_the_way_that_windows_reports_a_closed_pipe(tmp_path, monkeypatch):
    pytest.importorskip("imageio_ffmpeg")

    class ClosedPipe:
        def write(self, _):
            raise OSError(errno.EINVAL, "Invalid argument")

        def close(self):
            self.write(b"")

    class Popen(subprocess.Popen):
        def __init__(self, *args, **options):
            super().__init__(*args, **options)
            if self.stdin:
                self.stdin.close()
                self.stdin = ClosedPipe()

    monkeypatch.setattr(subprocess, "Popen", Popen)
    with pytest.raises(SteadyGANError, match=r"ffmpeg failed with status \d+, and no video was saved\. \S"):
        write_video(tmp_path / "a.mp4", flat_frames(COLOURS), 6, fps=-1)


def test_a_timelapse_shows_the_runs_grids_in_order(short_run, frames_of):
    names = ["fakes_init.png", "fakes000000.png", "fakes000000_016.png", "fakes000000_024.png"]
    assert np.array_equal(frames_of(short_run, "--timelapse"), [pixels(short_run / name) for name in names])


def test_a_timelapse_keeps_what_grids_of_different_layouts_share(short_run, frames_of, tmp_path):
    run = shutil.copytree(short_run, tmp_path / "run")
    height, width, _ = pixels(run / "fakes_init.png").shape
    later = np.random.default_rng(0).integers(0, 256, (16, width + 32, 3), np.uint8)
    save_png(later, run / "fakes1000000.png")
    save_png(255 - later, run / "fakes999999.png")
    assert height > 16
    assert np.array_equal(frames_of(run, "--timelapse")[-2:], [255 - later[:, :width], later[:, :width]])
    assert np.array_equal(frames_of(run, "--timelapse", "--grid=1x1")[-1], later[:, :16])


def test_a_timelapse_of_seeds_draws_them_at_each_snapshot(short_run, frames_of, tmp_path):
    flags = ["--class=2", "--trunc=0.8"]
    expected = [tile(generated(path, tmp_path, [4, 5, 6], *flags), 2) for path in snapshots_in(short_run)]
    assert np.array_equal(frames_of(short_run, "--timelapse", "--seeds=4-6", *flags), expected)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Give either --seeds"),
        (["--seeds=0-2"], "conditional"),
        (["--seeds=0-2", "--class=0", "--grid=2x1"], "3 seeds cannot be shared evenly among 2 cells"),
        (["--seeds=0-2", "--class=0", "--grid=4"], "as in 4x2"),
        (["--seeds=0-2", "--class=0", "--grid=2000x1", "--num-keyframes=1"], "smaller --grid"),
        (["--seeds=0-99", "--class=0", "--w-frames=100000"], "Write an .mp4"),
        (["--seeds=0-2", "--class=0", "--output=a.avi"], "must end in .mp4, .mov, .gif or .webp"),
        (["--seeds=0-2", "--class=0", "--output=a.png"], "as %04d.png does"),
        (["--seeds=0-2", "--class=0", "--output=a.mp4"], 'pip install ".[video]"'),
        (["--timelapse", "--w-frames=3"], "--w-frames has no meaning"),
        (["--timelapse", "--trunc=0.5"], "--trunc cannot change the grids"),
        (["--timelapse", "--grid=50x50"], "too few for 50x50"),
        (["--timelapse", "--seeds=0-2", "--class=0", "--grid=2x2"], "3 do not fill 2x2"),
        (["--timelapse", "--network=absent"], "needs a run folder"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(short_run, flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    assert message in refusal("video", f"--network={short_run}", "--output=a.gif", *flags)
    assert names_in(tmp_path) == []
