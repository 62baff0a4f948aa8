"""`--size`, `--fit` and `--dpi`, on networks that draw at one size."""

import json
import threading
import tracemalloc

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

import steadygan
from tests.inference.networks import (
    SHAPES,
    class_flags,
    frames_at,
    generated,
    levels_apart,
    make_film,
    names_in,
    pixels,
    refusal,
    succeed,
)
from tests.support import REFERENCE
from training.inference.canvas import extended, on_canvas
from training.inference.load import load_sampler
from training.inference.sampling import sample, sampling_options

STYLEGAN3 = REFERENCE / "sg3r-rgb32.pkl"


def middle(picture, box, size):
    image = Image.fromarray(picture.astype(np.uint8).squeeze())
    return np.atleast_3d(np.array(image.resize(size, Image.Resampling.LANCZOS, box)))


@pytest.mark.parametrize("size", [(192, 108), (50, 201), (24, 20), (64, 64)])
def test_a_circle_stays_round(size):
    image = Image.new("L", (96, 64))
    ImageDraw.Draw(image).ellipse((42, 26, 53, 37), 255)
    picture = on_canvas(np.atleast_3d(np.array(image)), size)
    disc, zoom = picture[..., 0] > 128, max(size[0] / 96, size[1] / 64)
    assert picture.shape == (size[1], size[0], 1)
    assert [disc.any(axis).sum() for axis in (0, 1)] == pytest.approx([12 * zoom] * 2, abs=1.5)


def test_strips_leave_no_seam(monkeypatch):
    picture = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    monkeypatch.setattr("training.inference.canvas.STRIP_PIXELS", 700)
    assert levels_apart(on_canvas(picture, (100, 75)), middle(picture, (0, 2, 16, 14), (100, 75))) <= 1


@pytest.mark.parametrize(
    ("kind", "box"), [("rgb", (0, 4, 16, 12)), ("wide-grey", (0, 2, 24, 14)), ("tall-rgba", (0, 4.5, 10, 9.5))]
)
def test_the_command_and_the_api_enlarge_the_middle(networks, kind, box, tmp_path):
    (plain,) = generated(networks[kind], tmp_path, [3], *class_flags(kind))
    (large,) = generated(networks[kind], tmp_path, [3], "--size=90x45", "--fit=crop", "--grid", *class_flags(kind))
    assert np.array_equal(large, middle(plain, box, (90, 45))) and np.array_equal(pixels(tmp_path / "grid.png"), large)
    G = steadygan.load_generator(networks[kind], device="cpu")
    images = G.generate([3], 1 if SHAPES[kind].label_dim else None, size=(90, 45), fit="crop")
    assert np.array_equal(np.atleast_3d(G.to_pictures(images)[0]), large)


@pytest.mark.parametrize(
    ("size", "drawn"), [((64, 32), (32, 16)), ((20, 30), (16, 24)), ((8000, 8), (64, 16)), ((42, 40), (16, 16))]
)
@pytest.mark.parametrize("noise_mode", ["const", "random"])
def test_an_extended_canvas_is_drawn_in_its_own_shape_up_to_a_limit(networks, size, drawn, noise_mode):
    G = load_sampler(networks["rgb"], "cpu")
    options = sampling_options(G, size, noise_mode=noise_mode)
    assert next(sample(G, [0, 1], torch.zeros(1, 0), options)).shape == (2, 3, drawn[1], drawn[0])


def test_an_extended_picture_has_the_plain_one_in_its_middle(networks, tmp_path):
    plain = generated(networks["rgb"], tmp_path, range(8), "--noise-mode=none")
    wide = generated(networks["rgb"], tmp_path, range(8), "--noise-mode=none", "--size=32x16")
    errors = [np.abs(wide[:, :, left : left + 16] - plain).mean() for left in range(17)]
    assert np.argmin(errors) == 8 and errors[8] < 0.6 * np.median(errors)


def test_another_thread_draws_as_before_meanwhile(networks):
    G, shapes = load_sampler(networks["rgb"], "cpu"), []

    def draw():
        shapes.append(G.sample([0], torch.zeros(1, 0), sampling_options(G)).shape[2:])

    with extended(G, sampling_options(G, (32, 16), fit="extend")):
        draw()
        (thread := threading.Thread(target=draw)).start()
        thread.join()
    draw()
    assert shapes == [(16, 32), (16, 16), (16, 16)]


@pytest.mark.parametrize("fit", ["crop", "extend"])
def test_every_source_of_a_film_takes_the_canvas(networks, fit, tmp_path):
    G = load_sampler(networks["rgb"], "cpu")
    expected = generated(networks["rgb"], tmp_path, [1, 2], "--size=50x21", f"--fit={fit}")
    shots = [{"picture": {"seed": seed}, "seconds": 1} for seed in (1, 2)]
    (tmp_path / "plain.json").write_text(json.dumps({"timeline": {"keyframes": shots}}))
    canvas = {"size": (50, 21), "fit": fit}
    for shot in shots:
        shot["picture"] |= canvas
    (tmp_path / "sized.json").write_text(json.dumps({"timeline": {"keyframes": shots}}))
    for options in (
        {"seeds": [1, 2], **canvas},
        {"keyframes": G.map(G.latents([1, 2])), **canvas},
        {"keyframes": tmp_path / "plain.json", **canvas},
        {"keyframes": tmp_path / "sized.json"},
    ):
        assert levels_apart(frames_at(make_film(G, w_frames=2, **options), [0, 2]), expected) <= 2
    assert frames_at(make_film(G, seeds=[1, 2], grid=(2, 1), loop_noise=True, **canvas), [0]).shape == (1, 21, 100, 3)


def test_a_print_is_tagged_srgb_and_has_its_size(networks, tmp_path):
    generated(networks["rgb"], tmp_path, [0], "--size=60x30", "--dpi=300", "--grid")
    for name in ("seed0000.png", "grid.png"):
        with Image.open(tmp_path / name) as image:
            assert "srgb" in image.info and image.info["dpi"] == pytest.approx((300, 300), abs=0.01)


def test_memory_does_not_grow_with_the_number_of_large_pictures(networks, tmp_path, monkeypatch):
    monkeypatch.setattr("training.inference.background.MOST_WAITING_BYTES", 1 << 20)
    monkeypatch.setattr("training.inference.generate.save_png", lambda *_, **__: threading.Event().wait(0.02))
    tracemalloc.start()
    try:
        succeed("generate", f"--network={networks['rgb']}", f"--outdir={tmp_path}", "--seeds=0-15", "--size=1024")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 6 * 1024 * 1024 * 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--size=8193x10", "at most 8,192 pixels a side"),
        ("--size=0x10", "--size must be at least 1"),
        ("--size=1x2x3", "as in 1920x1080"),
        ("--fit=crop", "No --size was given"),
        ("--size=64x32 --fit=extend", "cannot extend"),
        ("--dpi=0", "--dpi must be at least 1"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(flags, message, tmp_path):
    assert message in refusal("generate", f"--network={STYLEGAN3}", f"--outdir={tmp_path}", "--seeds=0", *flags.split())
    assert names_in(tmp_path) == []
