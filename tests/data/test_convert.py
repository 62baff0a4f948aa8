import io
import json
import zipfile

import numpy as np
import pytest
from PIL import Image

from dnnlib.errors import SteadyGANError
from tests.data.pictures import (
    all_pixels,
    distance,
    encoded,
    noise,
    orientation_tag,
    raw_png,
    run,
    scene,
    told,
    write_folder,
)
from training.data.convert import tool as convert_module
from training.data.convert.threads import map_in_order
from training.data.dataset import open_dataset
from training.data.formats import MAX_FILE_BYTES
from training.data.shape import DataShape


@pytest.fixture
def folder(tmp_path):
    return lambda files: write_folder(tmp_path / "in", files)


def test_the_zip_is_as_specified(folder):
    _, dataset = run(folder({"dog/1.png": noise(1), "cät/1.png": noise(0)}), labels="folders")
    names = ["00000/img00000000.png", "00000/img00000001.png"]
    with zipfile.ZipFile(dataset.path) as archive:
        assert archive.namelist() == [*names, "dataset.json"]
        stamps = {(info.compress_type, info.date_time) for info in archive.infolist()}
        assert stamps == {(zipfile.ZIP_STORED, (1980, 1, 1, 0, 0, 0))}
        assert json.loads(archive.read("dataset.json")) == {
            "labels": [[names[0], 0], [names[1], 1]],
            "class_names": ["cät", "dog"],
            "steadygan": {
                "version": 1,
                "channels": 3,
                "source_names": {names[0]: "cät/1.png", names[1]: "dog/1.png"},
            },
        }
        assert np.array_equal(Image.open(io.BytesIO(archive.read(names[1]))), noise(1))


def test_the_same_bytes_whatever_the_workers(folder):
    source = folder({f"{seed}.jpg": encoded(noise(seed, 20 + seed, 40), "JPEG") for seed in range(150)})
    results = {run(source, width=16, height=16, workers=count)[1].path.read_bytes() for count in (1, 2, 5)}
    assert len(results) == 1


def test_threads_run_only_a_little_ahead():
    taken = []
    results = map_in_order(abs, (taken.append(n) or -n for n in range(10_000)), lambda _: 10**6, workers=2)
    assert [next(results) for _ in range(3)] == [0, 1, 2] and len(taken) < 12
    results.close()


def test_orientation_comes_before_the_crop(folder):
    upright = noise(0, 32, 16)
    source = folder({"a.png": encoded(np.rot90(upright), exif=orientation_tag(6))})
    assert np.array_equal(run(source, transform="center-crop", width=24, height=16)[1].read(0), upright[:, 4:28])


@pytest.mark.parametrize(("side", "reduction"), [(32, 8), (48, 4), (128, 2), (160, 1)])
def test_jpegs_are_reduced_only_while_twice_the_target_is_left(folder, monkeypatch, side, reduction):
    data, seen = encoded(np.array(Image.fromarray(scene(128, 128)).resize((512, 512))), "JPEG"), []
    apply_fit = convert_module.apply_fit
    monkeypatch.setattr(convert_module, "apply_fit", lambda it, *rest: seen.append(it) or apply_fit(it, *rest))
    _, dataset = run(folder({"a.jpg": data}), width=side, height=side)
    assert seen[0].reduction == reduction
    assert distance(dataset.read(0), Image.open(io.BytesIO(data)).resize((side, side), Image.LANCZOS)) < 2


def test_grey_unless_any_is_colour_or_forced(folder):
    grey = noise(0, channels=1)
    source = folder({"a.png": grey, "b.gif": encoded(grey, "GIF")})
    assert np.array_equal(all_pixels(run(source)[1]), [grey, grey])
    assert np.array_equal(run(source, channels=3)[1].read(0), grey.repeat(3, axis=2))
    folder({"c.png": np.full((16, 16, 3), (255, 0, 0), np.uint8)})
    assert np.array_equal(run(source)[1].read(0), grey.repeat(3, axis=2))
    assert np.array_equal(run(source, channels=1)[1].read(2), np.full((16, 16, 1), 76))


def test_transparency_is_composited_or_kept(folder):
    pixels = noise(0, channels=4)
    source = folder({"a.png": pixels})
    alpha = pixels[..., 3:] / 255
    for background, colour in (("white", 255), ("#0000ff", np.array([0, 0, 255]))):
        result = run(source, background=background)[1].read(0)
        assert np.abs(result - (pixels[..., :3] * alpha + colour * (1 - alpha))).max() <= 1
    _, kept = run(source, channels=4)
    assert kept.shape.channels == 4 and np.array_equal(kept.read(0), pixels)
    assert run(kept.path, width=8, height=8)[1].shape.channels == 4


def test_hidden_colours_do_not_bleed_when_resizing(folder):
    pixels = np.full((32, 32, 4), (0, 255, 0, 0), np.uint8)
    pixels[:, :15] = (255, 0, 0, 255)
    result = run(folder({"a.png": pixels}), channels=4, width=8, height=8)[1].read(0)
    assert result[result[..., 3] > 0][:, 1].max() == 0


@pytest.mark.parametrize(
    ("options", "border"), [({}, [255]), ({"background": "red"}, [255, 0, 0]), ({"channels": 4}, [255] * 3 + [0])]
)
def test_padding(folder, options, border):
    grey = noise(0, 16, 8, 1)
    result = run(folder({"a.png": grey}), transform="pad", width=16, height=16, **options)[1].read(0)
    assert np.array_equal(result[4:12, :, :1], grey)
    assert result[0, 0].tolist() == result[15, 15].tolist() == border


def test_a_wide_crop_leaves_out_small_pictures_and_their_labels(folder):
    source = folder({"a/small.png": noise(0, 8, 8), "b/wide.png": noise(1, 16, 12)})
    report, dataset = run(source, transform="center-crop-wide", width=16, height=8, labels="folders")
    assert "too flat for center-crop-wide:\n  a/small.png" in told(report)
    assert dataset.shape == DataShape(16, 16, 3, 1, ("b",))
    assert np.array_equal(dataset.read(0), np.pad(noise(1, 16, 12)[2:10], [(4, 4), (0, 0), (0, 0)]))
    with pytest.raises(SteadyGANError, match="Every picture is too small"):
        run(source, transform="center-crop-wide", width=64, height=32)


def test_one_side_and_the_box_filter(folder):
    result = run(folder({"a.png": noise(0, 32, 16)}), width=16, transform="stretch", resize_filter="box")[1].read(0)
    assert distance(result, noise(0, 32, 16).reshape(16, 16, 2, 3).mean(axis=2)) <= 0.5


def test_other_files_are_ignored_and_counted(folder):
    junk = ["._a.png", "__MACOSX/a.png", ".DS_Store", "Thumbs.db", ".cache/b.png"]
    others = {"BMW.txt": "BMW pictures are in here", "raw.NEF": encoded(noise(3), "TIFF")}
    pictures = {"a.PNG": noise(0), "b": noise(1), "c.dat": encoded(noise(2), "BMP")}
    report, dataset = run(folder(dict.fromkeys(junk, noise(9)) | others | pictures))
    assert np.array_equal(all_pixels(dataset), [noise(0), noise(1), noise(2)])
    assert all(part in told(report) for part in ("7 other files: hidden or system (5)", ".txt (1)", ".nef (1)"))


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("more", [{}, {"b/empty.png": b"", "b/page.jpg": b"<html>"}])
def test_bad_pictures_are_all_named_or_skipped(folder, workers, more):
    cut = {"a/cut.png": encoded(noise(5))[:300], "c/cut.jpg": encoded(noise(5), "JPEG")[:-50]}
    bad = cut | more
    source = folder({"a/good.png": noise(0), "c/good.png": noise(1)} | bad)
    with pytest.raises(SteadyGANError, match="--skip-bad") as failure:
        run(source, workers=workers)
    report, dataset = run(source, skip_bad=True, labels="folders", workers=workers)
    assert all(name in str(failure.value) and name in told(report) for name in bad)
    assert np.array_equal(all_pixels(dataset), [noise(0), noise(1)])
    assert [dataset.shape.class_names[label] for label in dataset.labels] == ["a", "c"]


def test_skipping_everything_is_an_error(folder):
    with pytest.raises(SteadyGANError, match="leaves none"):
        run(folder({"cut.png": encoded(noise(5))[:300]}), skip_bad=True)


def test_huge_files_are_refused_before_they_are_decoded(folder):
    source = folder({"bomb.png": raw_png(20_000, 20_000, 8, 2, []), "huge.png": noise(0)})
    with (source / "huge.png").open("r+b") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(SteadyGANError, match=r"(?s)bomb\.png: it is 20000x20000.*huge\.png: .*limit for one file"):
        run(source)


def test_warnings(folder):
    files = {"a.png": noise(0), "b.bmp": encoded(noise(0), "BMP"), "small.png": noise(1, 8, 8)}
    files |= {"wide.png": noise(2, 32, 16), "dark.png": np.full((16, 16), 300, np.uint16)}
    report, dataset = run(folder(files), width=16, height=16)
    named = {"enlarged": "small.png", "blank": "dark.png", "duplicate": "b.bmp = a.png"}
    for word, name in named.items():
        assert [text.splitlines()[1:] for text in report.warnings if word in text] == [[f"  {name}"]]
    assert (len(dataset), len(report.warnings)) == (5, 4)


def test_labels_from_the_source_a_file_or_nowhere(folder, tmp_path):
    manifest = {"labels": [["a.png", "x"], ["b.png", "X"], ["c.png", "y"]]}
    source = folder({f"{name}.png": noise(0) for name in "abc"} | {"dataset.json": json.dumps(manifest)})
    write_folder(tmp_path, {"l.csv": "c.png;0\nb.png;1\na.png;3\ngone.png;1", "l.json": json.dumps(manifest)})
    for read in (run, open_dataset):
        with pytest.raises(SteadyGANError, match=r"(?s)look alike.*'X' and 'x'"):
            read(source)
    assert run(source, label_names="exact")[1].labels.tolist() == [1, 0, 2]  # and the converted set opens as it is
    assert run(source, labels=tmp_path / "l.json", label_names="loose")[1].shape.class_names == ("x", "y")
    report, dataset = run(source, labels=tmp_path / "l.csv")
    assert dataset.labels.tolist() == [3, 1, 0]
    assert "gone.png" in told(report) and "1 class has no pictures" in told(report)
    assert run(source, labels="none")[1].labels is None
    folder({"d.png": noise(1)})
    assert len(run(source, max_images=3, label_names="exact")[1]) == 3
    with pytest.raises(SteadyGANError, match=r"(?s)no label for 1 of 4.*d\.png"):
        run(source)
