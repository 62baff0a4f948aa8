"""`steadygan video --sound`."""

import subprocess
import wave
from pathlib import Path

import numpy as np
import pytest

from tests.inference.networks import make_film, names_in, refusal, succeed
from training.inference.load import load_sampler
from training.inference.outputs import is_marked
from training.inference.video import sound
from training.inference.video.sound import RATE, levels_of, read_sound

imageio_ffmpeg = pytest.importorskip("imageio_ffmpeg")

TIMES = np.arange(2 * RATE) / RATE
NOTE = (8000 * np.sin(2 * np.pi * 440 * TIMES) * ((TIMES >= 0.5) & (TIMES < 1.25))).astype(np.int16)[:, None]


def write_wav(path, samples):
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1], 2, RATE, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())


def ffmpeg(line):
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-loglevel", "error", *line.split()]
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL)


@pytest.fixture
def video(networks, tmp_path, monkeypatch):
    """The start of a command, run beside `note.wav`."""
    monkeypatch.chdir(tmp_path)
    write_wav("note.wav", NOTE)
    return "video", f"--network={networks['rgb']}", "--seeds=0,1", "--fps=20"


@pytest.mark.parametrize("fps", [20, 60])
def test_loudness_follows_a_held_note_and_onsets_its_start(fps):
    loudness, onsets = (levels_of(NOTE, fps, follow) for follow in ("loudness", "onsets"))
    assert len(loudness) == len(onsets) == 2 * fps
    assert max(loudness[: int(0.45 * fps)].max(), onsets[: int(0.45 * fps)].max()) < 0.01
    assert abs(onsets.argmax() / fps - 0.5) < 0.05
    assert loudness[fps] > 0.9 and onsets[fps] < 0.1


def test_levels_depend_neither_on_the_volume_nor_on_how_the_work_is_cut(monkeypatch):
    expected = levels_of(NOTE, 30, "onsets")
    monkeypatch.setattr(sound, "_WINDOWS_AT_ONCE", 7)
    assert np.allclose(levels_of(NOTE, 30, "onsets"), expected)
    assert np.allclose(levels_of(NOTE * 4, 30, "onsets"), expected)
    assert len(levels_of(NOTE[-RATE : 1 - RATE], 30, "onsets")) == 1


@pytest.mark.parametrize("signs", [(1, -1), (0, 1), (1, 0, 0, 0, -1, 0)])
@pytest.mark.parametrize("follow", ["loudness", "onsets"])
def test_channels_that_are_out_of_phase_do_not_cancel(signs, follow, tmp_path):
    write_wav(tmp_path / "a.wav", NOTE * np.array(signs))
    assert np.allclose(levels_of(read_sound(tmp_path / "a.wav"), 30, follow), levels_of(NOTE, 30, follow))


def test_a_gif_lasts_as_long_as_its_sound_although_it_cannot_play_at_60(video):
    assert "Wrote 100 frames" in succeed(*video, "--fps=60", "--sound=note.wav", "--output=a.gif")


def test_sound_sets_the_speed_and_the_sweep_and_the_loop_closes(networks, video):
    G = load_sampler(networks["rgb"], "cpu")

    def styles(**options):
        film = make_film(G, sound="note.wav", fps=20, **options)
        return np.stack([film.pose(frame, 0).point[0] for frame in range(len(film))])

    ws = styles(seeds=[0, 1], easing="linear")
    steps = np.linalg.norm(np.roll(ws, -1, 0) - ws, axis=1)
    assert len(ws) == 40 and steps[22] > 15 * steps[5] > 0
    assert steps[-1] == pytest.approx(steps[0], rel=0.05)
    ws, mean, full = styles(seeds=[0], truncation=0, sweep=1), styles(seeds=[0], truncation=0), styles(seeds=[0])
    assert np.allclose(ws, mean + levels_of(NOTE, 20, "loudness")[:, None] * (full - mean), atol=1e-5)


def test_an_mp4_carries_the_sound_in_time_and_is_an_earlier_result(video):
    name = "-i $(x) 50%d.wav"
    Path("note.wav").rename(name)
    for _ in range(2):
        assert "Wrote 40 frames" in succeed(*video, f"--sound={name}", "--output=a.mp4")
    carried = read_sound(Path("a.mp4"))
    assert 0 <= len(carried) - len(NOTE) < 2048  # AAC fills its last block
    assert np.abs(carried[: len(NOTE)] - NOTE.astype(float)).mean() < 0.01 * 8000
    assert imageio_ffmpeg.count_frames_and_secs("a.mp4")[0] == 40

    both = "-i a.mp4 -f lavfi -i sine=d=2 -c:v copy -movflags +faststart -map 0:v"
    ffmpeg(f"{both} -map 0:a -map 1:a more.mp4")
    ffmpeg(f"{both} -map 1:a dubbed.mp4")
    assert not is_marked(Path("more.mp4")) and not is_marked(Path("dubbed.mp4"))
    assert "would replace the input" in refusal(*video, "--sound=a.mp4", "--output=a.mp4")


def test_prores_carries_the_sound_without_loss(video):
    succeed(*video, "--sound=note.wav", "--output=a.mov")
    assert np.array_equal(read_sound(Path("a.mov")), NOTE)


def test_each_band_drives_its_own_styles_directions_and_bends(networks, video):
    """A low, a middle and a high note, for a second each."""
    times = np.arange(3 * RATE) / RATE
    write_wav("three.wav", 8000 * np.sin(2 * np.pi * np.repeat([80, 1000, 7000], RATE) * times)[:, None])
    np.save("age.npy", np.ones(8))
    G, late = load_sampler(networks["rgb"], "cpu"), [9, 19, 29]  # the last frame of each note

    def poses(**options):
        film = make_film(G, sound="three.wav", fps=10, **options)
        return [film.pose(frame, 0) for frame in range(len(film))]

    moving = poses(seeds=[0, 1], easing="linear", bass=[0], middle=[1, 2], treble=[3])
    ws = np.stack([pose.point for pose in moving])
    speeds = np.linalg.norm(ws - np.roll(ws, 1, 0), axis=2)[late]  # [notes, styles]
    for style, note in enumerate([0, 1, 1, 2]):
        assert speeds[note, style] > 8 * np.delete(speeds[:, style], note).max()
    assert np.ptp(speeds[:, 4]) < 0.1 * speeds[0, 4]

    still, driven = (
        poses(seeds=[0]),
        poses(seeds=[0], directions="age.npy", edit="middle:age=2", bend="treble:scale=3@1"),
    )
    assert [(driven[at].point - still[at].point).mean() for at in late] == pytest.approx([0, 2, 0], abs=0.1)
    assert [driven[at].bends[0].amount for at in late] == pytest.approx([1, 1, 3], abs=0.1)


def test_a_gif_says_that_it_is_silent(video):
    assert "only .mp4 and .mov keep the sound" in succeed(*video, "--sound=note.wav", "--output=a.gif")


def test_unusable_sounds_are_named_and_nothing_is_written(video, tmp_path, monkeypatch):
    write_wav("silent.wav", np.zeros((100, 1)))
    Path("text.mp3").write_text("no sound")
    monkeypatch.setattr(sound, "LONGEST_SECONDS", 1)
    before = names_in(tmp_path)
    for name, message in {
        "absent.wav": "does not exist",
        ".": "is no file",
        "text.mp3": "holds no sound",
        "silent.wav": "is silent",
        "note.wav": "longer than the limit",
    }.items():
        assert message in refusal(*video, f"--sound={name}", "--output=a.mp4")
    assert names_in(tmp_path) == before
