"""From an empty folder to a film, with the real trainer and without the terminal."""

import re

import pytest

from tests.studio.browsing import IN_BROWSER, MARKUP, downloaded, drop, expect, keep, shows
from tests.studio.serving import photograph, serving

pytestmark = IN_BROWSER
PATIENTLY = {"timeout": 240_000}


@pytest.fixture
def served(tmp_path):
    with serving(None, tmp_path / "studio") as served:
        yield served
        if trainer := served.studio.at(1).trainer():
            trainer.kill()


def train_a_little(page, button):
    page.fill("#time", "2")  # too short for scores, which would need a download
    page.get_by_role("button", name=button, exact=True).click()
    expect(page.locator("#state")).to_contain_text("Training")
    page.reload()  # the run does not need the page
    expect(page.locator("#printed")).to_contain_text(re.compile(r"tick [1-9]|Error"), **PATIENTLY)
    expect(page.locator("#state")).to_contain_text("Training")
    page.click("#stop")
    expect(page.locator("#state")).to_contain_text("Stopped", **PATIENTLY)


def test_dropped_pictures_become_a_film(served, context):
    page = context.new_page()
    page.goto(served.url)
    expect(page.locator("#count")).to_have_text("0 pictures")
    drop(page, {f"{seed}.png": photograph((16, 16), seed) for seed in range(40)} | {f"{MARKUP}.png": b"%PDF"})
    expect(page.locator("#left-out")).to_contain_text(f"Cannot read {MARKUP}.png")
    expect(page.locator("#count")).to_have_text("40 pictures")
    train_a_little(page, "Train")
    expect(page.locator("#command")).to_contain_text("--time=2m")
    expect(page.locator("#grid")).not_to_have_js_property("naturalWidth", 0)
    before = served.studio.at(1).status()["grid"]
    train_a_little(page, "Continue")
    assert served.studio.at(1).status()["grid"] > before

    page.get_by_text("Open in the studio").click()
    shows(page, "steadygan generate")
    keep(page, "#add-keyframe", 1, 2)
    page.fill("#fps", "5")
    page.click("#render")
    assert downloaded(page, page.get_by_text("Download film-001.mp4")).read_bytes()[4:8] == b"ftyp"
    expect(page.locator("video")).to_have_js_property("duration", 4)
