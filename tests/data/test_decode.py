import struct
import sys

import numpy as np
import pytest
from PIL import Image, ImageCms

from dnnlib.errors import SteadyGANError
from tests.data.pictures import distance, encoded, noise, orientation_tag, raw_png, scene, write_folder
from training.data import decode
from training.data.containers import Folder
from training.data.convert.destination import encode_plain_png
from training.data.convert.options import parse_colour
from training.data.decode import read_header, read_picture
from training.data.formats import decode_plain_png
from training.data.inspection import member_header

# What a camera stores for each EXIF orientation, given the upright picture.
STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


@pytest.fixture
def view(tmp_path):
    def view(data, *arguments):
        (tmp_path / "picture.TXT").write_bytes(data)
        return read_picture(tmp_path / "picture.TXT", *arguments)

    return view


@pytest.mark.parametrize(
    ("format", "settings", "tolerance"),
    [
        ("PNG", {}, 0),
        ("BMP", {}, 0),
        ("TIFF", {"compression": "tiff_lzw"}, 0),
        ("WEBP", {"lossless": True}, 0),
        ("JPEG", {"quality": 98, "subsampling": 0, "progressive": True}, 2),
        ("AVIF", {"quality": 98, "subsampling": "4:4:4", "speed": 10}, 2),
        ("GIF", {}, 8),
    ],
)
def test_formats_are_decoded_by_content(view, format, settings, tolerance):
    assert distance(view(encoded(scene(48, 32), format, **settings)), scene(48, 32)) <= tolerance


def test_heic(view):
    pytest.importorskip("pillow_heif").register_heif_opener()
    assert distance(view(encoded(scene(64, 32), "HEIF", quality=-1, chroma=444)), scene(64, 32)) < 2


def test_heic_without_its_extra_says_how_to_install_it(view, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    decode._register_heif.cache_clear()
    with pytest.raises(SteadyGANError, match=r"pip install.*heic"):
        view(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "TIFF"])
def test_an_animation_gives_its_first_frame(view, format):
    red, blue = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    assert (view(encoded(red, format, save_all=True, append_images=[blue], lossless=True)) == (255, 0, 0)).all()


@pytest.mark.parametrize("format", ["PNG", "GIF", "BMP", "TIFF"])
@pytest.mark.parametrize("colours", [[[200, 10, 30], [0, 90, 250]], [[200], [40]]])
def test_a_palette_gives_colours_and_not_indices(view, format, colours):
    image = Image.fromarray(np.array([[0, 1]], np.uint8))
    image.putpalette(np.broadcast_to(colours, (2, 3)).ravel().tolist())
    assert view(encoded(image, format)).tolist() == [colours]


def test_one_bit(view):
    assert view(encoded(np.array([[True, False]]))).tolist() == [[[255], [0]]]


@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
def test_cmyk(view, format):
    assert distance(view(encoded(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), format))[0, 0], [255, 0, 0]) < 2


def test_lab(view):
    assert distance(view(encoded(Image.new("LAB", (8, 8), (128, 128, 128)), "TIFF"))[0, 0], [119] * 3) < 2


@pytest.mark.parametrize(
    ("format", "dtype", "white"),
    [
        ("PNG", "<u2", 65535),
        ("TIFF", "<u2", 65535),
        ("TIFF", ">u2", 65535),
        ("PPM", "<u2", 65535),
        ("TIFF", "<i4", 65535),
        ("TIFF", "<f4", 1),
        ("TIFF", "<f4", 255),
    ],
)
def test_deep_pixels_are_scaled_and_not_clipped(view, format, dtype, white):
    levels = np.arange(256).reshape(16, 16)
    assert np.array_equal(view(encoded((levels * white / 255).astype(dtype), format))[..., 0], levels)


def test_a_dark_8_bit_picture_that_was_saved_with_16_stays_dark(view):
    assert view(encoded(np.array([[0, 257, 2570]], np.uint16))).ravel().tolist() == [0, 1, 10]


def test_floats_out_of_range(view):
    values = np.array([[-0.1, np.nan, 0.2, 1.1, np.inf]], np.float32)
    assert view(encoded(values, "TIFF")).ravel().tolist() == [0, 0, 51, 255, 255]


def test_16_bit_colour(view):
    assert view(raw_png(1, 1, 16, 2, [struct.pack(">3H", 65535, 257 * 100, 0)])).tolist() == [[[255, 100, 0]]]


def srgb_profile():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def red_and_blue_swapped():
    return srgb_profile().replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_a_colour_profile_is_applied(view, mode):
    image = Image.new("RGB", (4, 4), (204, 102, 0)).convert(mode)
    assert distance(view(encoded(image, icc_profile=red_and_blue_swapped()))[0, 0], [0, 102, 204]) <= 1


def test_a_grey_profile_is_applied(view):
    linear_curve = b"curv" + bytes(8)
    body = struct.pack(">I4sII", 1, b"kTRC", 144, len(linear_curve)) + linear_curve
    header = srgb_profile()[4:128].replace(b"RGB ", b"GRAY")
    profile = struct.pack(">I", 128 + len(body)) + header + body
    shown = view(encoded(np.array([[0, 2, 55, 255]], np.uint8), icc_profile=profile))
    assert np.abs(shown.ravel().astype(int) - [0, 22, 128, 255]).max() <= 1


@pytest.mark.parametrize("profile", [srgb_profile(), b"not a profile"], ids=["sRGB", "broken"])
def test_profiles_that_change_nothing(view, profile):
    assert np.array_equal(view(encoded(noise(0), icc_profile=profile)), noise(0))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_orientation(view, format, orientation):
    upright = scene(48, 32)
    settings = {"JPEG": {"quality": 98, "subsampling": 0}, "WEBP": {"lossless": True}}.get(format, {})
    data = encoded(STORED[orientation](upright), format, exif=orientation_tag(orientation), **settings)
    assert distance(view(data), upright) < 2
    assert read_header(data)[:2] == (48, 32)


def test_a_broken_exif_block_is_passed_over(view):
    assert view(encoded(scene(48, 32), "JPEG", exif=b"Exif\0\0garbage")).shape == (32, 48, 3)


def test_transparency(view):
    pixels = np.array([[[255, 0, 0, 255], [0, 0, 0, 128], [9, 9, 9, 0]]], np.uint8)
    assert view(encoded(pixels)).tolist() == [[[255, 0, 0], [127, 127, 127], [255, 255, 255]]]
    assert view(encoded(pixels), 3, (0, 0, 200)).tolist() == [[[255, 0, 0], [0, 0, 100], [0, 0, 200]]]
    assert np.array_equal(view(encoded(pixels), 4), pixels)


@pytest.mark.parametrize(
    ("depth", "colour_type", "row", "key"),
    [
        (1, 0, b"\x80", b"\0\1"),
        (2, 0, b"\x60", b"\0\1"),
        (4, 0, b"\x31", b"\0\3"),
        (8, 0, b"\5\6", b"\0\5"),
        (16, 0, b"\5\5\5\6", b"\5\5"),
        (8, 2, b"\1\2\3\1\2\4", b"\0\1\0\2\0\3"),
        (16, 2, b"\1\7\2\7\3\7" + b"\7" * 6, b"\1\7\2\7\3\7"),
    ],
)
def test_one_transparent_colour_at_any_depth(view, depth, colour_type, row, key):
    assert view(raw_png(2, 1, depth, colour_type, [row], tRNS=key), 4)[0, :, 3].tolist() == [0, 255]


def test_a_200_megapixel_photograph_is_accepted_and_a_bomb_is_refused_by_its_header(view):
    assert read_header(raw_png(16384, 12288, 8, 2, []))[:2] == (16384, 12288)
    for side in (16000, 1_000_000):
        with pytest.raises(SteadyGANError, match="250 million pixels"):
            view(raw_png(side, side, 8, 2, []))


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "AVIF"])
def test_a_truncated_file_is_named(view, format):
    data = encoded(noise(0, 32, 32), format)
    with pytest.raises(SteadyGANError, match=r"picture\.TXT: .*truncated"):
        view(data[: len(data) * 2 // 3])


@pytest.mark.parametrize(
    ("data", "cause"), [(b"", "empty"), (b"<html>", "not a picture"), (b"version https://git-lfs", "LFS")]
)
def test_what_is_no_picture(view, data, cause):
    with pytest.raises(SteadyGANError, match=cause):
        view(data)


@pytest.mark.parametrize("cut", [1, 20, 33, 40, 100, 300, 700, None])
def test_a_header_is_the_same_from_any_start_of_its_file(tmp_path, cut):
    grey = Image.fromarray(noise(0, 16, 8, 1)[..., 0])
    files = [encoded(grey.convert("P")), encoded(grey, transparency=3)]
    files.append(encoded(Image.fromarray(noise(0, 16, 8)).quantize(256)))
    for format in ("PNG", "JPEG"):
        files += [encoded(grey, format), encoded(noise(0, 16, 8), format), encoded(noise(0, 8, 16), format)]
        files += [encoded(grey, format, exif=orientation_tag(value)) for value in (1, 6)]
    files.append(encoded(grey, "JPEG", exif=orientation_tag(6), icc_profile=bytes(300_000)))
    files.append(encoded(grey, "GIF", save_all=True, append_images=[grey.rotate(180)]))
    folder = Folder(write_folder(tmp_path, {str(at): data for at, data in enumerate(files)}))
    for member, name in enumerate(folder.names):
        data = files[int(name)]
        assert member_header(folder, member, data[:cut]) == read_header(data)


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_plain_pngs_are_ordinary_pngs(view, channels):
    pixels = noise(0, 200, 120, channels)
    data = encode_plain_png(pixels)
    assert np.array_equal(view(data, channels), pixels)
    assert np.array_equal(decode_plain_png(data, 120, 200, channels), pixels)
    assert decode_plain_png(data, 200, 120, channels) is None
    assert decode_plain_png(data[:500] + bytes([data[500] ^ 1]) + data[501:], 120, 200, channels) is None
    assert decode_plain_png(encoded(scene(32, 32), compress_level=0), 32, 32, 3) is None  # filtered


def test_colours_are_spelled_in_several_ways():
    assert {parse_colour(text) for text in ("red", "#f00", "ff0000", "255, 0, 0")} == {(255, 0, 0)}
    for text in ("reddish", "#ff000080", "300,0,0"):
        with pytest.raises(SteadyGANError, match="colour"):
            parse_colour(text)
