"""Pieces, opened from the disk in headless Chromium with the network off."""

import base64
import gzip
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.inference.networks import (
    SHAPES,
    class_flags,
    frames_at,
    generated,
    levels_apart,
    make_film,
    succeed,
    write_network,
)
from tests.recipes.cases import case_of
from tests.support import REFERENCE, ROOT, run
from training.inference.edit.direction_files import write_directions
from training.inference.edit.spec import Edit, PictureSpec
from training.inference.edit.work import Deleted, KeyframeSpec, TimelineSpec, Work, write_work
from training.inference.load import load_generator

pytest.importorskip("onnxscript")
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (CHROMIUM and shutil.which("npm")), reason="needs chromium and npm on PATH"),
    pytest.mark.xdist_group("piece"),
]
MARKUP = "</script><img src=x onerror=alert(1)> & $title"
PIXELS = """() => {
    const canvas = document.querySelector("canvas"), {width, height} = canvas;
    return [height, width, Array.from(canvas.getContext("2d").getImageData(0, 0, width, height).data)];
}"""


def export(network, output, *flags):
    """The first call has npm fetch the runtime."""
    succeed("export", f"--network={network}", f"--output={output}", *flags)
    return output


@pytest.fixture(scope="module")
def browser():
    """It has a GPU in software, which a piece uses only when it is told to."""
    flags = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def visit(browser):
    """Opens a piece. None may raise an error, open a dialog, or ask for anything but its own parts."""
    context, faults = browser.new_context(viewport={"width": 900, "height": 600}, offline=True), []
    context.set_default_timeout(120_000)
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("dialog", faults.append)
    context.on("request", lambda asked: re.match(r"blob:|file:.*\.html", asked.url) or faults.append(asked.url))

    def open_page(file, address="", drawn=True):
        for earlier in context.pages:
            earlier.close()
        page = context.new_page()
        page.goto(f"{file.as_uri()}#{address}")
        if drawn:
            page.wait_for_selector("canvas[data-frames], #status:has-text('cannot')")
            assert page.locator("#status").is_hidden(), page.inner_text("#status")
        return page

    yield open_page
    context.close()
    assert faults == []


def shown(page, channels=3):
    height, width, values = page.evaluate(PIXELS)
    return np.reshape(values, (height, width, 4))[..., :channels]


def comes_to_show(page, is_right):
    for _ in range(600):
        if is_right(shown(page)):
            return True
        page.wait_for_timeout(50)
    return False


def is_close_to(picture):
    return lambda found: levels_apart(found, picture) <= 2


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    """A conditional StyleGAN2, the folder of its studio, and its piece."""
    folder = tmp_path_factory.mktemp("studio")
    network = write_network(folder / "g.safetensors", SHAPES["named"], {"training.kimg": 1.0})
    vectors = torch.randn(2, 6, 8, generator=torch.Generator().manual_seed(0)) / 4
    write_directions(folder / "found.npz", {"gone": vectors[0], MARKUP: vectors[1]})
    pictures = [
        PictureSpec(seed=1, label="cat"),
        PictureSpec(seed=2, label="dog", trunc=0.5, edits=(Edit("gone", 1.0),)),
        PictureSpec(seed=3, label="dog", drag=(0.3, 0.1)),
    ]
    timeline = TimelineSpec(tuple(map(KeyframeSpec, pictures, (1.0, 3.0, 0.5))), fps=10)
    work = Work(network=str(network), timeline=timeline, directions=("found.npz",))
    write_work(folder / "studio.json", replace(work, trash=(Deleted("direction", "gone"),)))
    return network, folder, export(network, folder / "piece.html", f"--studio={folder}", f"--title={MARKUP}")


@pytest.mark.parametrize("cond", [False, True])
def test_quick_matches_generate_and_wanders(visit, cond, tmp_path):
    case = case_of("quick")
    network = run(**case.flags(case.data(tmp_path), tmp_path / "runs", precision="fp32", kimg=0.016, cond=cond))
    flags = ["--trunc=0.6", *["--class=1"] * cond]
    piece = export(network, tmp_path / "piece.html", "--seeds=5,9,2", "--seconds=1", *flags)
    first, second = generated(network, tmp_path, [5, 9], *flags)
    assert levels_apart(first, second) > 10
    page = visit(piece, "seed=9")
    assert levels_apart(shown(page, second.shape[2]), second) <= 2
    page.click("#play")
    assert comes_to_show(page, lambda found: levels_apart(found[..., : second.shape[2]], second) > 10)


@pytest.mark.parametrize("name", ["prints", "sg3t-cond-rgb32.pkl", "r3gan-old-rgb16.pkl"])
def test_other_networks_match_generate(trained, visit, name, tmp_path):
    network = REFERENCE / name if name.endswith(".pkl") else trained(name)
    flags = ["--trunc=0.7", *["--class=1"] * ("r3gan" not in name)]
    (picture,) = generated(network, tmp_path, [7], *flags)
    assert levels_apart(shown(visit(export(network, tmp_path / "piece.html", *flags), "seed=7")), picture) <= 2


@pytest.mark.parametrize("kind", ["wide-grey", "tall-rgba"])
def test_grey_and_transparent_pictures_are_drawn(networks, visit, kind, tmp_path):
    (picture,) = generated(networks[kind], tmp_path, [1], *class_flags(kind))
    found = shown(visit(export(networks[kind], tmp_path / "piece.html", "--seeds=1"), "seed=1"), 4)
    expected = picture if kind == "tall-rgba" else np.dstack([picture] * 3 + [np.full_like(picture, 255)])
    assert levels_apart(found[..., 3], expected[..., 3]) <= 2
    on_black = (each[..., :3] * each[..., 3:] / 255 for each in (found, expected))  # all that a canvas keeps
    assert levels_apart(*map(np.rint, on_black)) <= 2


@pytest.mark.parametrize(("address", "backend"), [("", "WebAssembly"), ("&backend=webgpu", "WebGPU")])
def test_stylegan2_matches_generate_on_either_backend(studio, visit, address, backend, tmp_path):
    network, _, piece = studio
    page = visit(piece, f"seed=4{address}")
    assert levels_apart(shown(page), generated(network, tmp_path, [4], "--class=dog")[0]) <= 2  # 4 mod 3 classes
    assert backend in page.text_content("#backend")


def test_it_plays_the_timeline_as_a_film_does(studio, visit):
    network, folder, piece = studio
    G = load_generator(network, "cpu")
    film = make_film(G, keyframes=folder / "studio.json")
    for frame in (17, 43):
        assert levels_apart(shown(visit(piece, f"frame={frame}")), frames_at(film, [frame])[0]) <= 2


def test_a_visitor_can_slide_drag_reset_and_go_full_screen(studio, visit, tmp_path):
    network, folder, piece = studio
    plain, edited = (
        generated(network, tmp_path, [0], "--class=cat", *flags)[0]
        for flags in ([], [f"--directions={folder / 'found.npz'}", f"--edit={MARKUP}=2"])
    )
    assert levels_apart(plain, edited) > 10
    page = visit(piece, "seed=0")
    page.click("#adjust")
    assert page.title() == MARKUP and page.locator("#sliders label").all_text_contents() == [MARKUP]
    page.get_by_label(MARKUP, exact=True).fill("2")
    assert comes_to_show(page, is_close_to(edited))
    page.click("#reset")
    assert comes_to_show(page, is_close_to(plain))

    page.mouse.move(200, 200)
    page.mouse.down()
    page.mouse.move(450, 300, steps=3)
    page.mouse.up()
    assert comes_to_show(page, lambda found: levels_apart(found, plain) > 10)
    page.click("#full")
    page.wait_for_selector("html:fullscreen")
    page.click("#open-about")
    expect(page.locator("dialog")).to_contain_text("Copyright (c) Microsoft Corporation")

    page = visit(piece, "seed=999", drawn=False)
    page.wait_for_selector("#status:has-text('exported without the seed 999')")


def test_it_plays_in_another_pages_frame_on_a_phone(studio, visit, tmp_path):
    shutil.copy(studio[2], tmp_path)
    frame = '<iframe src="piece.html" sandbox="allow-scripts" width="320" height="480"></iframe>'
    (tmp_path / "site.html").write_text(frame)
    inner = visit(tmp_path / "site.html", drawn=False).frame_locator("iframe")
    expect(inner.locator("canvas")).to_have_attribute("data-frames", re.compile(r"\d\d"), timeout=120_000)
    boxes = inner.locator("nav button:visible").evaluate_all("all => all.map(each => each.getBoundingClientRect())")
    assert len(boxes) >= 4 and all(box["left"] >= 0 and box["right"] <= 320 for box in boxes)
    assert len({box["top"] for box in boxes}) == 1  # a second row would cover the sliders


def test_the_page_holds_no_path_and_no_picture(studio):
    _, folder, piece = studio
    text = piece.read_text(encoding="utf-8")
    packed = dict(re.findall(r'id="file-([\w-]+)">([^<]*)<', text))
    assert len(packed) == 8 and packed.keys() > {"network", "pictures", "keyframes", "directions"}
    for content in (text.encode(), *(gzip.decompress(base64.b64decode(each)) for each in packed.values())):
        assert not any(str(place).encode() in content for place in (ROOT, folder, torch.__path__[0]))
    assert "data:image" not in text
