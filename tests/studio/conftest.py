import shutil
import wave

import pytest

from tests.inference.networks import SHAPES, write_network
from tests.studio.serving import RATE, tone
from tests.support import run_tiny
from training.inference.project import results
from training.studio import studio


@pytest.fixture(autouse=True)
def pixel_loss(monkeypatch):
    """The search works with any embedding, and this one needs no download."""
    for module in (results, studio):
        monkeypatch.setattr(module, "load_perceptual", lambda network, device: lambda images: images.flatten(1))


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    return write_network(tmp_path_factory.mktemp("networks") / "it's plain.safetensors", SHAPES["rgb"])


@pytest.fixture(scope="session")
def three_steps(tiny_zip, tmp_path_factory):
    options = {"cond": True, "aug": "noaug", "tick": 0.008, "snap": 1, "glr": 0.1}
    return run_tiny(tiny_zip, tmp_path_factory.mktemp("runs"), 3, **options)


@pytest.fixture
def run_folder(three_steps, tmp_path):
    """A conditional run with three snapshots, which a test may change."""
    return shutil.copytree(three_steps, tmp_path / "run")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Its microphone plays a bass note for half of each second."""
    from playwright.sync_api import sync_playwright

    from tests.studio.browsing import CHROMIUM

    with wave.open(str(sound := tmp_path_factory.mktemp("sound") / "bass.wav"), "wb") as file:
        file.setparams((2, 2, RATE, 0, "NONE", ""))
        file.writeframes(tone(100, 0.5).tobytes() + tone(0, 0.5).tobytes())
    flags = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={sound}"]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def context(browser):
    """No page may raise an error, open a dialog, or ask anything of another host."""
    context, faults = browser.new_context(viewport={"width": 1366, "height": 768}), []
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("dialog", faults.append)
    context.on("request", lambda asked: "://127.0.0.1:" in asked.url or faults.append(asked.url))
    yield context
    context.close()
    assert faults == []


@pytest.fixture
def visit(context):
    def open_page(served):
        page = context.new_page()
        page.goto(served.url)
        page.locator("#command", has_text="steadygan generate").wait_for()
        return page

    return open_page
