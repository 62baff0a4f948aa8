"""For the tests that drive the studio in headless Chromium."""

import base64
import io
import shutil

import pytest

from tests.inference.networks import pixels

pytest.importorskip("aiohttp")
expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
IN_BROWSER = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH"),
    pytest.mark.xdist_group("browser"),
]
MARKUP = "<img src=x onerror=alert(1)> & 'more'"
DROP = """(files) => {
    const dataTransfer = new DataTransfer();
    for (const [name, bytes] of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""


def drop(page, files):
    page.evaluate(DROP, [[name, list(content)] for name, content in files.items()])


def control(page, label):
    return page.get_by_label(label, exact=True)


def shows(page, *flags):
    """Waits for a picture whose command has these flags, and gives the command."""
    for flag in flags:
        expect(page.locator("#command")).to_contain_text(flag)
    return page.locator("#command").text_content()


def on_stage(page):
    return pixels(io.BytesIO(base64.b64decode(page.evaluate("picture.toDataURL().split(',')[1]"))))[..., :3]


def is_saved(page):
    expect(page.locator("#saved")).to_have_text("Saved")


def keep(page, button, *seeds):
    for seed in seeds:
        control(page, f"Seed {seed}").click()
        page.click(button)


def downloaded(page, link):
    with page.expect_download() as download:
        link.click()
    return download.value.path()
