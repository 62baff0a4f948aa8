"""A performance without a browser: its signals, its moments, and its recording."""

import asyncio
import json
import math
import wave
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageSequence

from tests.inference.networks import levels_apart
from tests.studio.serving import RATE, osc, serving, tone
from training.engine.folder import snapshots_in
from training.inference.edit.spec import Bend, Edit, PictureSpec
from training.inference.edit.work import Control, LiveSpec, Scene
from training.studio.live.microphone import Microphone
from training.studio.live.performance import MOST_SOURCES, Moment, Part, Performance
from training.studio.live.recording import Recorder, read_moments

aiohttp = pytest.importorskip("aiohttp")
PICTURE = PictureSpec(seed=1, label="a", edits=(Edit("smile", 1, (0, 1)),), bends=(Bend("mute", 0.5, 1),))
BUNDLE = b"#bundle\0" + bytes(8)


def performing(*controls, **live):
    performance = Performance("abc", True, lambda: ["smile"])
    performance.show(PICTURE, "one", LiveSpec(**{"speed": 0, "controls": controls} | live))
    return performance


def test_a_signal_drives_its_target_through_its_range():
    performance = performing(
        Control("x", "truncation", low=1, high=0.5),
        Control("x", "direction", "smile", -2, 2),
        Control("x", "direction", "deleted"),
        Control("x", "bend", high=2, bend=Bend("mute", 0, 1)),
        Control("x", "class", high=2),
        Control("x", "speed", high=8),
    )
    assert performance.step(1) == Moment((Part(PICTURE, "one"),))
    performance.hear("x", 0.625)
    driven = replace(PICTURE, trunc=0.6875, edits=(Edit("smile", 0.5, (0, 1)),), drag=(1, 0.5))
    driven = replace(driven, bends=(Bend("mute", 1, 1),))
    parts = {Part(replace(driven, label="b"), "one", 0.75), Part(replace(driven, label="c"), "one", 0.25)}
    assert set(performance.step(0.2).parts) == parts


@pytest.mark.parametrize("fps", [10, 60])
def test_smoothing_takes_its_seconds_at_any_rate(fps):
    performance = performing(Control("x", "truncation", smoothing=0.5))
    performance.hear("x", 0)
    performance.step(1)
    performance.hear("x", 1)
    last = [performance.step(1 / fps) for _ in range(fps // 2)][-1]
    assert last.parts[0].picture.trunc == pytest.approx(1 - 1 / math.e, abs=1e-4)


def test_wandering_never_rests_or_jumps():
    performance = performing(speed=1)
    steps = np.diff([performance.step(0.01).parts[0].picture.drag for _ in range(500)], axis=0)[50:]
    assert np.linalg.norm(steps, axis=1).min() > 0.01
    assert np.abs(np.diff(steps, axis=0)).max() < 0.001


def test_a_fade_that_is_interrupted_goes_on_from_where_it_was():
    performance, weights = performing(fade=2), []
    for seed in (2, 3):
        performance.show(replace(PICTURE, seed=seed), "one", performance.live)
        weights += [{part.picture.seed: part.weight for part in performance.step(t).parts} for t in (0, 1)]
    assert weights == [{1: 1}, {1: 0.5, 2: 0.5}, {1: 0.5, 2: 0.5}, {2: 0.5, 3: 0.5}]
    assert [part.picture.seed for part in performance.step(1).parts] == [3]


def test_a_scene_is_called_once_for_each_press_and_sources_are_bounded():
    scene = Scene("night", PICTURE)
    performance = performing(Control("key", "scene", "night"), scenes=(scene,))
    assert [performance.hear("key", value) for value in (0.2, 0.9, 1, 0, 1)] == [None, scene, None, None, scene]
    for number in range(2 * MOST_SOURCES):
        performance.hear(str(number), 1)
    assert len(performance.signals) == MOST_SOURCES


def heard(sound):
    microphone = Microphone(RATE)
    rows = [microphone.signals(sound[at : at + 1024]) for at in range(0, len(sound) - 1023, 1024)]
    return {source.removeprefix("mic "): np.array([row[source] for row in rows]) for source in rows[0]}


@pytest.mark.parametrize(("hertz", "band"), [(80, "bass"), (1000, "middle"), (8000, "treble")])
@pytest.mark.parametrize("loudness", [0.03, 0.9])
def test_a_note_fills_its_band_at_any_loudness(hertz, band, loudness):
    last = {name: values[-1] for name, values in heard(tone(hertz, 1, loudness)).items()}
    assert last == pytest.approx({"level": 1, "bass": 0, "middle": 0, "treble": 0, "onsets": 0} | {band: 1}, abs=0.07)


def test_beats_are_onsets_and_a_quiet_room_is_quiet():
    hiss = np.random.default_rng(0).normal(0, 20, (2 * RATE, 2)).astype("<i2")
    assert max(values.max() for values in heard(hiss).values()) < 0.1
    beat = (tone(200, 0.5) * np.exp(-np.arange(RATE // 2) / 3000)[:, None]).astype("<i2")
    struck = heard(hiss + np.tile(beat, (4, 1)))["onsets"] == 1
    starts = np.flatnonzero(np.diff(struck.astype(int), prepend=0) == 1)
    assert (starts + 1) * 1024 / RATE == pytest.approx([0, 0.5, 1, 1.5], abs=0.045)


def received(*packets):
    from training.studio.live.osc import Receiver

    signals, notices = [], []
    show = SimpleNamespace(hear=lambda *signal: signals.append(signal), tell=notices.append)
    for packet in packets:
        Receiver(lambda: [show]).datagram_received(packet, ("127.0.0.1", 1))
    return signals, notices


def test_osc_values_buttons_and_bundles():
    inner = osc("/xy", 0.25, 1)
    signals, notices = received(BUNDLE + len(inner).to_bytes(4) + inner, osc("/go"), osc("/loud", 64))
    assert signals == [("osc /xy", 0.25), ("osc /xy 2", 1), ("osc /go", 1), ("osc /go", 0), ("osc /loud", 1)]
    assert ["from 0 to 1" in notice for notice in notices] == [True]


def test_a_malformed_osc_packet_gets_a_message():
    packets = [b"", b"hello", b"/\xff\xfe\0", b"/a\0\0,i\0\0\1", osc("/a", math.nan), osc("/a", "text"), osc("/a\n")]
    packets += [BUNDLE[:11], BUNDLE + (-4).to_bytes(4, signed=True), BUNDLE + bytes(4), osc("/" + "a" * 999, 1)]
    for packet in packets:
        signals, notices = received(packet)
        assert (signals, len(notices)) == ([], 1), packet


def test_recorded_sound_stays_in_step_and_a_crash_leaves_it_readable(tmp_path):
    recorder, moment = Recorder(tmp_path / "take.jsonl", 10), Moment((Part(PICTURE, "one"),))
    for frame in range(10):
        recorder.add(moment)
        if frame in (3, 4):
            recorder.add_sound(tone(110, 0.1), RATE)
        elif frame == 5:  # a burst, of which only the first is in time
            for _ in range(3):
                recorder.add_sound(tone(110, 0.1), RATE)
        elif frame == 7:  # another microphone
            recorder.pause_sound()
            recorder.add_sound(tone(110, 0.1, rate=44_100), 44_100)
    assert list(read_moments(recorder.path)) == [moment] * 10
    recorder.close()
    with wave.open(str(tmp_path / "take.wav")) as file:
        tenths = np.frombuffer(file.readframes(2 * RATE), "<i2").reshape(10, RATE // 10, 2)
    assert np.flatnonzero(tenths.any((1, 2))).tolist() == [3, 4, 5, 7]
    recorder.path.write_bytes(recorder.path.read_bytes()[:-9])
    assert len(list(read_moments(recorder.path))) == 9


class Window:
    def __init__(self, socket):
        self.socket, self.frame, self.status = socket, None, None

    async def until(self, condition):
        async with asyncio.timeout(30):
            while self.frame is None or self.status is None or not condition():
                data = (await self.socket.receive()).data
                if isinstance(data, str):
                    self.status = json.loads(data)
                else:
                    width = int.from_bytes(data[:4], "little")
                    self.frame = np.frombuffer(data[4:], np.uint8).reshape(-1, width, 4)[..., :3]
                    await self.socket.send_json({"shown": True})

    async def shows(self, pixels):
        await self.until(lambda: levels_apart(self.frame, pixels) <= 1)


def attend(served, act):
    async def main():
        async with aiohttp.ClientSession() as session, session.ws_connect(f"{served.url}live") as socket:
            await act(Window(socket))

    asyncio.run(main())


def test_an_output_window_alone_follows_osc_through_faults(run_folder, tmp_path):
    first = snapshots_in(run_folder)[0].name
    picture, night = {"seed": 1, "label": "0"}, {"seed": 2, "label": "1", "trunc": 0.5}
    controls = [{"source": "osc /t", "target": "truncation"}, {"source": "osc /go", "target": "scene", "name": "night"}]
    scenes = [{"name": "night", "picture": night, "snapshot": first}]
    with serving(run_folder, tmp_path / "studio") as served:
        served.save(picture=picture, live={"speed": 0, "fade": 0.2, "controls": controls, "scenes": scenes})

        async def act(window):
            await window.shows(served.picture(**picture)[0])
            served.send_osc(b"nonsense")
            await window.until(lambda: "malformed" in window.status["notice"][1])
            await window.socket.send_json({"look": {"picture": {"projection": "pca-001.npz"}, "live": {}}})
            await window.until(lambda: "no projection" in window.status["notice"][1])
            served.send_osc(osc("/t", 0.5))
            await window.shows(served.picture(**picture, trunc=0.5)[0])
            served.send_osc(osc("/go"))
            await window.shows(served.picture(first, **night)[0])
            await window.until(lambda: served.saved()["picture"] == night)

        attend(served, act)


def test_a_recording_renders_every_frame_with_its_own_generator(run_folder, tmp_path):
    first = snapshots_in(run_folder)[0]
    picture = {"seed": 1, "label": "0", "edits": [{"direction": "pca-0", "amount": 2}]}
    with serving(run_folder, tmp_path / "studio") as served:

        async def act(window):
            look = {"picture": picture, "snapshot": first.name, "live": {"speed": 3, "fade": 0, "fps": 10}}
            await window.socket.send_json({"look": look, "record": True})
            await window.until(lambda: (window.status["recording"] or {}).get("seconds", 0) > 0.4)
            assert "End the recording first" in served.ask("empty", {}).text
            await window.socket.send_json({"record": False})
            await window.until(lambda: not window.status["recording"] and len(served.saved()["generators"]) == 2)

        attend(served, act)
        served.ask("delete", {"kind": "direction", "name": "pca-0"})
        assert served.ask("empty", {}).status == 204
    first.unlink()
    with serving(run_folder, tmp_path / "studio") as served:
        assert served.ask("render_recording", {"recording": "recording-001.jsonl", "suffix": "gif"}).status == 204
        job, moments = served.ended_job(), list(read_moments(served.folder / "recording-001.jsonl"))
        with Image.open(served.folder / job["result"]) as film:  # a GIF holds all 256 pixels' colours
            frames = [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(film)]
        for frame, moment in zip(frames, moments, strict=True):
            assert levels_apart(frame, served.picture(first.name, **picture, drag=moment.parts[0].picture.drag)[0]) <= 1
        assert "no recording" in served.ask("render_recording", {"recording": "studio.json"}).text
        served.ask("delete", {"kind": "recording", "name": "recording-001.jsonl"})
        served.ask("empty", {})
        assert not list(served.folder.glob("recording-*"))
