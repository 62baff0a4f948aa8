import subprocess
import sys
import tarfile
import tracemalloc
import zipfile

import numpy as np
import pytest
from PIL import Image

from dnnlib.errors import SteadyGANError
from tests.data.pictures import all_pixels, distance, noise, run, told, write_folder, write_zip
from tests.support import cli
from training.data.convert import films
from training.data.convert.found import survey

FFMPEG = pytest.importorskip("imageio_ffmpeg").get_ffmpeg_exe()
LOSSLESS = ("-c:v", "ffv1", "-pix_fmt", "bgr0")
H264 = ("-c:v", "libx264", "-crf", "4", "-pix_fmt", "yuv420p")


def ffmpeg(*flags, **streams):
    subprocess.run([FFMPEG, "-v", "error", "-y", *map(str, flags)], check=True, **streams)


def frame(seed, width=64, height=32):
    return np.array(Image.fromarray(noise(seed, 4, 4)).resize((width, height), Image.BICUBIC))


def film(path, frames, *flags, fps=10):
    path.parent.mkdir(parents=True, exist_ok=True)
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "{1}x{0}".format(*frames[0].shape), "-r", fps, "-i", "-"]
    ffmpeg(*source, *(flags or LOSSLESS), path, input=np.stack(frames).tobytes())
    return path


FRAMES = [frame(seed) for seed in range(30)]


@pytest.mark.parametrize(("rate", "step"), [(None, 3), (5, 6), (30, 1), (100, 1), (0.01, 30)])
def test_frames_are_taken_evenly(tmp_path, rate, step):
    path = film(tmp_path / "a.avi", FRAMES, fps=30)
    assert np.array_equal(all_pixels(run(path, film_fps=rate)[1]), FRAMES[::step])
    assert survey(path, {"film_fps": rate}, tmp_path).sizes == [(64, 32)] * (30 // step)


def test_long_films_share_a_lower_rate(tmp_path, monkeypatch):
    monkeypatch.setattr(films, "DEFAULT_FRAMES", 6)
    film(tmp_path / "in/a.mkv", FRAMES[:10])
    film(tmp_path / "in/b.mkv", FRAMES[10:])
    assert np.array_equal(all_pixels(run(tmp_path / "in")[1]), FRAMES[::5])


def test_blank_frames_and_near_duplicates_are_left_out_and_a_small_motion_is_not(tmp_path):
    grainy = (FRAMES[0] + np.random.default_rng(0).integers(-4, 5, FRAMES[0].shape)).clip(0, 255).astype(np.uint8)
    moved, blue = FRAMES[0].copy(), np.full_like(FRAMES[0], (0, 0, 200))
    moved[10:13, 10:13] ^= 128
    report, dataset = run(film(tmp_path / "a.mkv", [blue * 0, FRAMES[0], grainy, moved, blue, FRAMES[1], FRAMES[0]]))
    assert np.array_equal(all_pixels(dataset), [FRAMES[0], moved, FRAMES[1]])
    assert "7 found, 3 used, 4 left out: blank frames (2), near-duplicate frames (2)" in told(report)
    with pytest.raises(SteadyGANError, match="is blank"):
        run(film(tmp_path / "blank.mkv", [blue] * 3))


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("pixel_aspect", [1, 2])
def test_rotation_and_pixel_aspect(tmp_path, turns, pixel_aspect):
    stored = film(tmp_path / "stored.mp4", [frame(0, 64 // pixel_aspect)], "-vf", f"setsar={pixel_aspect}", *H264)
    ffmpeg("-display_rotation", 90 * turns, "-i", stored, "-c", "copy", tmp_path / "phone.MOV")
    assert distance(run(tmp_path / "phone.MOV")[1].read(0), np.rot90(FRAMES[0], turns)) < 5


@pytest.mark.parametrize("curve", [None, "smpte2084", "arib-std-b67"])
def test_untagged_hd_and_hdr_keep_their_colours(tmp_path, curve):
    picture = frame(0, 650, 640) // 4 * 3
    hdr = f"format=gbrp,zscale=pin=bt709:tin=iec61966-2-1:p=bt2020:t={curve}:m=bt2020nc:r=tv:npl=203,format=yuv420p10le"
    untagged = "scale=out_color_matrix=bt709,setparams=colorspace=unknown"
    path = film(tmp_path / "a.mkv", [picture], *(["-vf", hdr, "-c:v", "ffv1"] if curve else ["-vf", untagged, *H264]))
    expected = Image.fromarray(picture[:, 5:-5]).resize((32, 32))
    assert distance(run(path, resolution=(32, 32))[1].read(0), expected) < 3


def test_clips_and_stills_together_in_a_folder_or_an_archive(tmp_path):
    clip = film(tmp_path / "clip.mkv", FRAMES[:3]).read_bytes()
    files = {"a/1.png": FRAMES[9], "a/1.MOV": clip, "a/2.mkv": clip, "b/1.png": FRAMES[8]}  # 1.MOV is a Live Photo's
    report, dataset = run(source := write_folder(tmp_path / "in", files), labels="folders")
    assert np.array_equal(all_pixels(dataset), [FRAMES[9], *FRAMES[:3], FRAMES[8]]) and ".mov (1)" in told(report)
    assert dataset.labels.tolist() == [0, 0, 0, 0, 1] and dataset.original_names[2] == "a/2.mkv/000001"
    with tarfile.open(tmp_path / "in.tgz", "w:gz") as archive:
        archive.add(source, "in")
    for packed in (tmp_path / "in.tgz", write_zip(tmp_path / "in.zip", files, zipfile.ZIP_DEFLATED)):
        assert run(packed, labels="folders")[1].path.read_bytes() == dataset.path.read_bytes()
    assert len(run(source, film_fps=0)[1]) == len(run(source, max_images=2)[1]) == 2


def test_a_recording_that_states_no_length(tmp_path):
    with (tmp_path / "live.mkv").open("wb") as file:
        ffmpeg("-i", film(tmp_path / "a.mkv", FRAMES), "-c", "copy", "-live", 1, "-f", "matroska", "-", stdout=file)
    assert films.open_film(tmp_path / "live.mkv").seconds == pytest.approx(3, abs=0.11)


def test_films_that_cannot_be_read_are_named(tmp_path, monkeypatch):
    whole = film(tmp_path / "a.mp4", FRAMES, *H264).read_bytes()
    ffmpeg("-f", "lavfi", "-i", "sine=d=0.1", tmp_path / "song.mp4")
    files = {"a.png": FRAMES[0], "cut.mp4": whole[:2000], "song.mp4": (tmp_path / "song.mp4").read_bytes()}
    files |= {"good.mp4": whole, "list.mp4": "ffconcat version 1.0\nfile good.mp4\n"}
    with pytest.raises(
        SteadyGANError, match=r"(?s)^3 .*cut\.mp4: it is trunc.*list\.mp4.*song\.mp4: it has only sound"
    ):
        run(source := write_folder(tmp_path / "in", files))
    assert len(run(source, skip_bad=True)[1]) == 31
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    with pytest.raises(SteadyGANError, match=r"good\.mp4: .*'video' extra.*--film-fps=0"):
        run(source)


def test_a_film_that_is_cut_short_gives_its_start_and_a_warning(tmp_path):
    path = film(tmp_path / "a.mkv", FRAMES)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    report, dataset = run(path)
    assert 10 < len(dataset) < 20 and np.array_equal(dataset.read(9), FRAMES[9]) and "cut short" in report.warnings[0]


def test_frames_are_not_kept_in_memory(tmp_path):
    path, peaks = film(tmp_path / "a.avi", [frame(seed, 256, 256) for seed in range(40)], "-c:v", "rawvideo"), []
    for count in (10, 40):
        tracemalloc.start()
        assert len(run(path, max_images=count, workers=1)[1]) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 30 * 256 * 256 * 3 / 10


@pytest.mark.slow
def test_a_clip_trains_with_the_converters_flags(tmp_path):
    clip = film(tmp_path / "clip.mp4", FRAMES, *H264)
    flags = "--time=1m --kimg=0.008 --batch=8 --cbase=128 --cmax=8 --metrics=none --device=cpu --resolution=16"
    result = cli("train", f"--data={clip}", f"--outdir={tmp_path / 'runs'}", "--film-fps=5", *flags.split())
    assert result.exit_code == 0, result.output
    log = next((tmp_path / "runs").glob("*/log.txt")).read_text()
    assert "15 pictures of 16x16 RGB" in log and "cropped about the centre, losing 50%" in log
