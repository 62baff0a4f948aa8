import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.data.pictures import distance, encoded, noise, orientation_tag, scene
from tests.data.test_decode import STORED
from training.data.decode import Decoded, decode
from training.data.geometry import apply_fit, plan_fit


def sizes(largest):
    return st.tuples(st.integers(1, largest), st.integers(1, largest))


def fitted(decoded, fit):
    return np.array(apply_fit(decoded, fit, "lanczos", (0, 0, 0, 255)))


@given(sizes(20_000), sizes(2048))
def test_the_crop_is_the_largest_centred_one_of_the_targets_shape(source, target):
    fit = plan_fit(source, target, "center-crop")
    left, top, width, height = fit.crop
    assert source[0] - width - 2 * left in (0, 1) and source[1] - height - 2 * top in (0, 1)
    assert min(left, top) >= 0 and (width == source[0] or height == source[1])
    assert abs(width - height * target[0] / target[1]) < 1 or abs(height - width * target[1] / target[0]) < 1
    assert fit.size == fit.canvas == target


@given(sizes(20_000), sizes(2048))
def test_padding_keeps_the_whole_picture_and_its_shape(source, target):
    fit = plan_fit(source, target, "pad")
    scale = min(target[0] / source[0], target[1] / source[1])
    assert fit.crop == (0, 0, *source) and fit.canvas == target
    for side, size, limit in zip(source, fit.size, target, strict=True):
        assert 1 <= size <= limit and abs(size - side * scale) < 1


@settings(deadline=None)
@given(sizes(60), sizes(24), st.sampled_from(["stretch", "center-crop", "center-crop-wide", "pad"]))
def test_any_picture_fills_exactly_its_place_on_the_canvas(source, target, transform):
    target = (max(target), min(target)) if transform == "center-crop-wide" else target
    fit = plan_fit(source, target, transform)
    if fit is None:
        assert transform == "center-crop-wide"
        assert source[0] < target[0] or source[1] * target[0] < target[1] * source[0]
        return
    pixels = fitted(Decoded(Image.new("L", source, 255)), fit)
    assert pixels.shape == fit.canvas[::-1]
    assert (pixels == 255).sum() == (pixels > 0).sum() == fit.size[0] * fit.size[1]


@settings(deadline=None, max_examples=50)
@given(sizes(60), st.integers(1, 24))
def test_a_square_crop_is_the_middle_square_resized(source, side):
    pixels = noise(0, *source)
    kept = min(source)
    left, top = (source[0] - kept) // 2, (source[1] - kept) // 2
    square = Image.fromarray(pixels[top : top + kept, left : left + kept])
    result = fitted(Decoded(Image.fromarray(pixels)), plan_fit(source, (side, side), "center-crop"))
    assert np.array_equal(result, square.resize((side, side), Image.Resampling.LANCZOS))


def test_a_wide_crop_keeps_a_square_square():
    pixels = np.zeros((400, 400), np.uint8)
    pixels[150:250, 150:250] = 255
    result = fitted(Decoded(Image.fromarray(pixels)), plan_fit((400, 400), (64, 48), "center-crop-wide")) > 127
    assert result.shape == (64, 64)
    assert result[24:40, 24:40].all() and result.sum() == 16 * 16


@pytest.mark.parametrize("orientation", STORED)
def test_reduced_jpeg_decoding_does_not_shift_the_picture(orientation):
    # Sides of 8n + 1 leave the most surplus at the edge of a picture decoded at an eighth.
    stored = STORED[orientation](np.array(Image.fromarray(scene(192, 128)).resize((777, 521))))
    data = encoded(stored, "JPEG", quality=95, exif=orientation_tag(orientation))
    fit = plan_fit((777, 521), (32, 32), "center-crop")
    reduced = decode(data, 3, may_reduce_by=fit.shrinkage / 2)
    assert reduced.reduction == 8 and max(reduced.image.size) == 98
    assert max(Image.open(io.BytesIO(data)).size) == 777
    assert distance(fitted(reduced, fit), fitted(decode(data, 3), fit)) < 2
