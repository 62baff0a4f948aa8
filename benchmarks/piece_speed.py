"""A piece's size and frame rate in headless Chromium, without a GPU or a connection.

python -m benchmarks.piece_speed piece.html
"""

import shutil
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

WARM_UP_SECONDS, SECONDS = 10, 20  # the browser optimises WebAssembly only once it has run for a while


def main(piece: Path) -> None:
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page, started = browser.new_context(offline=True).new_page(), time.monotonic()
        page.goto(f"{piece.absolute().as_uri()}#backend=wasm")
        canvas = page.wait_for_selector("canvas[data-frames]", timeout=300_000)
        assert canvas is not None
        loading, counts = time.monotonic() - started, []
        for seconds in (WARM_UP_SECONDS, SECONDS):
            page.wait_for_timeout(1000 * seconds)
            counts.append(canvas.evaluate("canvas => [Number(canvas.dataset.frames), performance.now()]"))
        size = canvas.evaluate("canvas => `${canvas.width}x${canvas.height}`")
    frames, milliseconds = (after - before for before, after in zip(*counts, strict=True))
    print(f"{piece.stat().st_size / 1e6:.1f} MB; the first picture after {loading:.1f} s")
    print(f"{1000 * frames / milliseconds:.1f} frames a second at {size}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
