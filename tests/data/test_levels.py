"""One scale for a whole set of deep pictures."""

import numpy as np
import pytest

from dnnlib.errors import SteadyGANError
from dnnlib.options import from_flags
from tests.data.pictures import all_pixels, encoded, noise, raw_png, run, told, write_folder
from tests.support import cli
from training.data import inspection
from training.data.convert.options import PictureOptions
from training.data.dataset import open_dataset
from training.data.decode import read_picture
from training.data.levels import Extent, Range, infer_range
from training.engine.privacy.mechanism import PrivateSet

LEVELS = np.arange(256).reshape(16, 16)


def tiff(values, dtype):
    """Pillow writes no signed 8 or 16 bits, so those are unsigned ones with another tag."""
    values = np.asarray(values).astype(dtype)
    if dtype in ("i1", "i2"):
        return encoded(values.view(f"u{dtype[1]}"), "TIFF", tiffinfo={339: 2})
    return encoded(values, "TIFF")


def both_ways(folder):
    """As the tool converts it, and as training reads it."""
    report, converted = run(folder)
    direct = open_dataset(folder)
    assert np.array_equal(all_pixels(converted), all_pixels(direct))
    return all_pixels(direct)[..., 0], (told(report), "\n".join(direct.notes))


@pytest.mark.parametrize(
    ("dtype", "low", "step"), [("f4", -1000, 16), ("i4", -1000, 16), ("i2", -1000, 16), ("i1", -128, 1), ("f4", 0, 1)]
)
def test_a_value_is_one_grey_in_every_picture(tmp_path, dtype, low, step):
    files = {"a.tif": tiff(low + LEVELS % 2 * step, dtype), "b.tif": tiff(low + LEVELS * step, dtype)}
    pixels, messages = both_ways(write_folder(tmp_path / "in", files))
    assert np.array_equal(pixels, [LEVELS % 2, LEVELS])
    assert all(f"--range={low},{low + 255 * step}" in message for message in messages)


@pytest.mark.parametrize(
    ("extent", "expected"),
    [
        (Extent(-0.05, 1.3, True), (0, 1)),
        (Extent(0, 0.01, True), (0, 1)),
        (Extent(-0.9, 0.8, True), (-1, 1)),
        (Extent(-3, 3, True), (-3, 3)),
        (Extent(3, 250, True), (0, 255)),
        (Extent(5, 3000, True), (5, 3000)),
        (Extent(0, 30000, False), (0, 32767)),
        (Extent(0, 0, False), (0, 1)),
        (Extent(-5, -5, True), (-5, 1)),
    ],
)
def test_the_inferred_range(extent, expected):
    assert infer_range(extent) == expected


def test_marks_for_no_data_do_not_set_the_scale(tmp_path):
    values = LEVELS / 255
    values[0, :3] = -3.4e38, np.nan, -np.inf
    pixels, _ = both_ways(write_folder(tmp_path / "in", {"a.tif": tiff(values, "f4")}))
    assert np.array_equal(pixels[0], np.where(LEVELS < 3, 0, LEVELS))


def deep_png(values, kind="grey"):
    rows = [row.repeat(3).tobytes() for row in values.astype(">u2")]
    return raw_png(16, 16, 16, 2, rows) if kind == "colour" else values.astype("u2")


@pytest.mark.parametrize("kind", ["grey", "colour"])
@pytest.mark.parametrize(("low", "high"), [(0, 255), (0, 1023), (0, 4095), (0, 16383), (30_000, 34_000)])
def test_the_depth_of_scans_in_16_bit_files_is_found(tmp_path, kind, low, high):
    levels = [LEVELS // 3, LEVELS]
    files = {f"{at}.png": deep_png(np.rint(low + it * (high - low) / 255), kind) for at, it in enumerate(levels)}
    pixels, messages = both_ways(folder := write_folder(tmp_path / "in", files))
    assert np.array_equal(pixels, levels)
    assert all(f"taken to be {low} to {high}." in message and "--range=" in message for message in messages)
    assert np.array_equal(read_picture(folder / "1.png")[..., 0], LEVELS)


def test_held_out_scans_must_have_the_range_of_the_training_set(tmp_path):
    def scans(name, factor):
        files = {f"{at}.png": deep_png(LEVELS * factor) for at in range(2)}
        return write_folder(tmp_path / name, files | {"dataset.json": '{"labels": {"0.png": 0, "1.png": 1}}'})

    command = "train", "--cfg=classifier", f"--data={scans('train', 16)}", "-n"
    assert cli(*command, f"--val-data={scans('same', 15)}").exit_code == 0
    assert "another range" in cli(*command, f"--val-data={scans('darker', 4)}").output


def test_a_range_overrules_the_depth_that_is_found(tmp_path):
    folder = write_folder(tmp_path / "in", {"a.png": deep_png(LEVELS * 8)})
    result = cli("dataset", f"--source={folder}", f"--dest={tmp_path / 'o.zip'}", "--range=0,4080")
    assert result.exit_code == 0 and "Warning" not in result.output
    assert np.abs(open_dataset(tmp_path / "o.zip").read(0)[..., 0] - LEVELS / 2).max() <= 0.5


@pytest.mark.parametrize("odd_one", ["0.png", "9.png"])
def test_one_stray_value_does_not_darken_a_set_of_scans(tmp_path, odd_one):
    files = {f"{n}.png": deep_png(LEVELS * 16) for n in range(1, 4)}
    folder = write_folder(tmp_path / "in", files | {odd_one: deep_png(np.where(LEVELS == 7, 65535, LEVELS * 16))})
    for read in (run, open_dataset):
        with pytest.raises(SteadyGANError, match=r"(?s)3 of the 16-bit pictures.*--range=0,4095"):
            read(folder)
    assert np.abs(run(folder, range=(0, 4095))[1].read(1)[..., 0] - LEVELS).max() <= 1


def test_a_bright_picture_that_keeps_the_others_dark_couples_them(tmp_path):
    assert not open_dataset(write_folder(tmp_path, {"a.png": deep_png(LEVELS * 16)})).couples_pictures
    assert open_dataset(write_folder(tmp_path, {"b.png": deep_png(LEVELS * 257)})).couples_pictures


def test_a_full_16_bit_set_costs_three_decodings_and_no_warning(tmp_path, monkeypatch):
    calls, read_extent = [], inspection.read_extent
    monkeypatch.setattr(inspection, "read_extent", lambda data: calls.append(1) or read_extent(data))
    folder = write_folder(tmp_path, {f"{n}.png": (LEVELS * 257).astype("u2") for n in range(9)})
    assert open_dataset(folder).notes == () and len(calls) == 3


def test_a_chosen_range_clips_and_spares_8_bit_pictures(tmp_path):
    folder = write_folder(tmp_path / "in", {"a.png": noise(0, channels=1)})
    with pytest.raises(SteadyGANError, match="These have 8 bits"):
        run(folder, range=Range(0, 9))
    report, dataset = run(write_folder(folder, {"b.tif": tiff(LEVELS * 2 - 200, "f4")}), range=Range(-100, 155))
    assert np.array_equal(dataset.read(0), noise(0, channels=1)) and "does not apply" in told(report)
    assert np.array_equal(dataset.read(1)[..., 0], (LEVELS * 2 - 100).clip(0, 255))


@pytest.mark.parametrize("text", ["5", "1,1", "2,1", "0,inf", "nan,1", "0,1e31", "a,b", "0,1,2"])
def test_ranges_that_are_refused(text):
    with pytest.raises(SteadyGANError, match="--range"):
        from_flags(PictureOptions, {"range": text})


def test_a_private_run_lets_no_picture_scale_another(tmp_path):
    folder = write_folder(tmp_path, {"a.tif": tiff(LEVELS / 255, "f4"), "b.tif": tiff(LEVELS / 999, "f4")})
    assert len(PrivateSet(open_dataset(folder), cond=False, mirror=False)) == 2
    write_folder(folder, {"c.tif": tiff(LEVELS, "f4")})
    with pytest.raises(SteadyGANError, match="--range"):
        PrivateSet(open_dataset(folder), cond=False, mirror=False)
