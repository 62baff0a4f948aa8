"""A performance in headless Chromium, with its fake microphone, real OSC packets and a stand-in for MIDI."""

import re

import numpy as np
import pytest

from tests.inference.networks import levels_apart
from tests.studio.browsing import IN_BROWSER, MARKUP, control, downloaded, expect, is_saved, on_stage, shows
from tests.studio.serving import eventually, osc, serving
from training.inference.video.sound import RATE, read_sound
from training.studio.live.recording import read_moments

pytestmark = IN_BROWSER
STAND_INS = """
    window.keys = {name: "Keys", type: "input", state: "connected"};
    window.midiAccess = {inputs: new Map([["1", keys]])};
    navigator.requestMIDIAccess = async () => midiAccess;
    const connect = AudioContext.prototype.createMediaStreamSource;
    AudioContext.prototype.createMediaStreamSource = function (stream) {
        return connect.call(this, (window.stream = stream));
    };
"""


@pytest.fixture
def served(plain, tmp_path):
    with serving(plain, tmp_path / "studio") as served:
        served.save(live={"speed": 0, "fade": 0.3, "fps": 20})
        yield served


@pytest.fixture
def page(context, visit, served):
    context.add_init_script(STAND_INS)
    page = visit(served)
    page.get_by_role("tab", name="Live").click()
    return page


def comes_to(page, pixels):
    eventually(lambda: (shown := on_stage(page)).shape == pixels.shape and levels_apart(shown, pixels) <= 1)


def add_control(page, number, target):
    page.click("#add-control")
    control(page, f"Target of control {number}").select_option(target)


def keeps_moving(page):
    control(page, "Speed").fill("2")
    before = on_stage(page)
    eventually(lambda: levels_apart(on_stage(page), before) > 5)


def test_learned_controls_and_scenes_reach_the_output_window(page, context, served):
    with context.expect_page() as opened:
        page.click("#open-output")
    output = opened.value
    output.wait_for_selector("#picture[width]")
    comes_to(output, served.picture(seed=0)[0])
    assert output.inner_text("body") == ""
    page.click("#midi")

    add_control(page, 1, "Direction pca-0")
    control(page, "Learn control 1").click()
    page.evaluate("keys.onmidimessage({data: [0xb1, 7, 127]})")
    expect(control(page, "Source of control 1")).to_have_value("midi 2 cc 7")
    control(page, "High end of control 1").fill("3")
    add_control(page, 2, "Truncation")
    control(page, "Learn control 2").click()
    served.send_osc(osc("/<b>fader", 0.25))
    expect(control(page, "Source of control 2")).to_have_value("osc /<b>fader")
    page.click("#add-bend")
    add_control(page, 3, "Bend: turn, layer 1")
    control(page, "Source of control 3").select_option("osc /<b>fader")
    driven = {"trunc": 0.6, "edits": [{"direction": "pca-0", "amount": 3}]}
    driven["bends"] = [{"kind": "turn", "amount": 45, "layer": 1}]
    comes_to(output, served.picture(seed=0, **driven)[0])

    page.fill("#scene-name", MARKUP)
    page.get_by_text("+ Scene").click()
    for seed, go_back in ((5, control(page, f"Go to {MARKUP}").click), (6, None)):
        control(page, f"Seed {seed}").click()
        comes_to(output, served.picture(seed=seed, **driven)[0])
        if go_back:
            go_back()
            comes_to(output, served.picture(seed=0, **driven)[0])
    control(page, "Remove control 3").click()
    add_control(page, 3, f"Go to {MARKUP}")
    control(page, "Learn control 3").click()
    page.evaluate("keys.onmidimessage({data: [0x80, 60, 0]})")
    expect(control(page, "Source of control 3")).to_have_value("midi 1 note 60")
    is_saved(page)
    page.evaluate("keys.onmidimessage({data: [0x90, 60, 100]})")
    expect(page.locator("#origin")).to_have_text("Seed 0")

    served.send_osc(b"/cut\0\0\0\0,i\0\0\1")
    expect(page.locator("#problem")).to_contain_text("malformed OSC packet")
    page.evaluate("keys.state = 'disconnected'; midiAccess.onstatechange({port: keys})")
    expect(page.locator("#problem")).to_contain_text("Keys was unplugged")
    page.close()
    served.send_osc(osc("/<b>fader", 0.75))
    comes_to(output, served.picture(seed=0, **driven | {"trunc": 1, "bends": []})[0])


def test_the_microphone_drives_a_recording_that_is_rendered_with_its_sound(page, context, served):
    page.click("#microphone")
    expect(page.locator("#problem")).to_contain_text("not allowed to use the microphone")
    keeps_moving(page)
    context.grant_permissions(["microphone"])
    page.click("#microphone")
    add_control(page, 1, "Truncation")
    control(page, "Source of control 1").select_option("mic bass")
    control(page, "Smoothing of control 1").fill("0")
    eventually(lambda: control(page, "mic bass").evaluate("(meter) => meter.value") > 0.8)
    page.click("#record")
    expect(page.locator("#record")).to_contain_text(re.compile("0:(0[3-9]|[1-9])"))
    page.click("#record")
    page.evaluate("stream.getTracks()[0].dispatchEvent(new Event('ended'))")
    expect(page.locator("#problem")).to_contain_text("unplugged")
    keeps_moving(page)
    page.click("#go-live")
    control(page, "Width").fill("48")
    page.keyboard.press("Enter")
    shows(page, "--seeds=0", "--size=48x16")

    control(page, "Render recording-001.jsonl").click()
    sound = read_sound(downloaded(page, page.get_by_text("Download film-001.mp4"))).mean(1)
    expect(page.locator("video")).to_have_js_property("videoWidth", 48)
    truncations = [each.parts[0].picture.trunc for each in read_moments(served.folder / "recording-001.jsonl")]
    assert page.wait_for_function("document.querySelector('video').duration").json_value() == pytest.approx(
        len(truncations) / 20, abs=0.05
    )
    assert (min(truncations), max(truncations)) == pytest.approx((0.4, 1.2), abs=0.1)
    assert np.abs(np.fft.rfft(sound)).argmax() * RATE / len(sound) == pytest.approx(100, abs=3)
    loudness = [np.abs(part).mean() for part in np.array_split(sound, len(truncations))]
    assert np.corrcoef(loudness, truncations)[0, 1] > 0.3  # a quarter of a second out of step would give 0
