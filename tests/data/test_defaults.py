"""What the converter chooses by itself, and what `train --time` learns from it."""

import dataclasses
import json
import os

import numpy as np
import pytest
from PIL import Image, ImageDraw

from dnnlib.errors import SteadyGANError
from tests.data.pictures import all_pixels, noise, run, scene, told, write_folder
from tests.support import cli
from training.data.convert.found import survey
from training.data.convert.report import describe_changes
from training.data.convert.tool import convert
from training.data.dataset import open_dataset
from training.data.training_set import TrainingSet

PALETTE = np.array([[20, 20, 40], [200, 50, 50], [60, 160, 80], [240, 220, 150]], np.uint8)


@pytest.fixture
def folder(tmp_path):
    return lambda pictures, name="in": write_folder(
        tmp_path / name, pictures if isinstance(pictures, dict) else {f"{n}.png": it for n, it in enumerate(pictures)}
    )


@pytest.fixture
def found(tmp_path):
    return lambda path, cond=False, **options: survey(path, options, tmp_path, cond)


def converted(found, size):
    options = dataclasses.replace(found.conversion(size, found.channels, found.path.parent), force=True)
    return convert(options), open_dataset(options.dest)


def lettering(colour):
    image = Image.new("RGBA", (48, 48), (*colour, 0))
    ImageDraw.Draw(image).text((5, 15), "Ab", fill=colour)
    return np.array(image)


def test_another_shape_is_cropped_and_the_loss_is_said(folder):
    source = folder([noise(0, 64, 16), noise(1, 16, 32), noise(2)])
    report, dataset = run(source, resolution=(16, 16))
    assert np.array_equal(all_pixels(dataset), [noise(0, 64, 16)[:, 24:40], noise(1, 16, 32)[8:24], noise(2)])
    assert "2 pictures cropped about the centre, losing 62% on average and 75% at most" in told(report)
    report, dataset = run(source, resolution=(16, 16), transform="stretch")
    assert np.array_equal(dataset.read(0), Image.fromarray(noise(0, 64, 16)).resize((16, 16), Image.LANCZOS))
    assert "2 pictures stretched" in told(report)


@pytest.mark.parametrize(
    ("colours", "background"),
    [
        ([(255,) * 3] * 2, 0),
        ([(240, 240, 230)] * 2, 0),
        ([(255,) * 3, (0,) * 3], 128),
        ([(0,) * 3, (255, 255, 0)], 255),
    ],
)
def test_artwork_gets_a_background_that_it_shows_on(folder, colours, background):
    source = folder(map(lettering, colours))
    for pixels in all_pixels(run(source)[1]):
        assert (pixels[0, 0] == background).all() and np.ptp(pixels) > 100
    if background != 255:
        with pytest.raises(SteadyGANError, match="would vanish on white"):
            open_dataset(source)


def test_a_timed_run_is_not_given_blank_pictures(folder, found):
    with pytest.raises(SteadyGANError, match="Every picture comes out blank"):
        converted(found(folder([lettering((255,) * 3)] * 2), background="white"), (16, 16))


@pytest.mark.parametrize(("zoom", "size", "factor"), [(1, (40, 32), 1), (4, (40, 32), 1), (3, (96, 64), 2)])
def test_pixel_art_keeps_every_cell(folder, found, zoom, size, factor):
    sprites = PALETTE[np.random.default_rng(0).integers(0, 4, (3, 30, 40))]
    pictures = found(folder(sprites.repeat(zoom, 1).repeat(zoom, 2)))
    assert pictures.sizes == [(40, 32)] * 3 and not pictures.as_data_set((40, 32))
    left, top = (size[0] - 40 * factor) // 2, (size[1] - 30 * factor) // 2
    inner = all_pixels(converted(pictures, size)[1])[:, top : top + 30 * factor, left : left + 40 * factor]
    assert np.array_equal(inner, sprites.repeat(factor, 1).repeat(factor, 2))
    assert np.array_equal(
        np.unique(all_pixels(converted(pictures, (16, 16))[1]).reshape(-1, 3), axis=0), PALETTE[[0, 2, 1, 3]]
    )


def test_photographs_and_masks_are_no_pixel_art(folder, found):
    disc = Image.new("L", (96, 48))
    ImageDraw.Draw(disc).circle((48, 24), 16, 255)
    for number, picture in enumerate([scene(64, 64), scene(64, 64)[..., :1], noise(0, 8, 8), np.array(disc)]):
        assert not found(folder([picture], str(number))).is_pixel_art


def test_the_folders_of_a_split_are_no_classes(folder, found):
    names = [f"{split}/{kind}/1.png" for split in ("Test", "train", "val") for kind in ("cat", "dog")]
    report, dataset = converted(found(folder({name: noise(n) for n, name in enumerate(names)}), cond=True), (16, 16))
    assert dataset.labels.tolist() == [0, 1] * 3 and "0 = cat (3), 1 = dog (3)" in told(report)
    vehicles = folder({"bus/red/1.png": noise(0), "train/red/1.png": noise(1)}, "vehicles")
    assert found(vehicles, cond=True).labels.class_names == ("bus", "train")


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("t.csv", "file,day,hills\n0.png,1,0.5\n1.png,0,1\n", ["day,hills"]),
        ("t.csv", "Tags\nfile;hills;note;day\n0.png;0,5;a;TRUE\n1.png;1;b;no\n", ["day", "hills"]),
        ("t.csv", "0.png,1,0.5\n1.png,0,1\n", ["2,3"]),
        ("t.jsonl", '{"f": "0.png", "a": true, "b": 0.5}\n{"f": "1.png", "a": false, "b": 1}\n', ["a, b"]),
        ("t.json", json.dumps({"labels": [["0.png", ["1", "0.5"]], ["1.png", ["0", "1e0"]]]}), []),
    ],
)
def test_several_columns_and_quoted_numbers_give_vectors(folder, tmp_path, name, content, columns):
    flags = [f"--source={folder([noise(0), noise(1)])}", f"--dest={tmp_path}/o.zip", f"--labels={tmp_path / name}"]
    write_folder(tmp_path, {name: content})
    assert cli("dataset", *flags, *(f"--label-column={column}" for column in columns)).exit_code == 0
    assert open_dataset(tmp_path / "o.zip").labels.tolist() == [[1, 0.5], [0, 1]]


@pytest.mark.parametrize("cell", ["", "1,000", "perhaps"])
def test_a_tag_that_is_no_plain_number_is_refused(folder, tmp_path, cell):
    write_folder(tmp_path, {"t.csv": f"file;day;hills\n0.png;1;0\n1.png;0;{cell}\n"})
    with pytest.raises(SteadyGANError, match=r"label of 1\.png"):
        run(folder([noise(0), noise(1)]), labels=tmp_path / "t.csv", label_column="day,hills")


def test_a_run_knows_its_classes_without_pictures(folder):
    files = {"a.png": noise(0), "b.png": noise(1), "dataset.json": '{"labels": [["a.png", 1], ["b.png", 3]]}'}
    assert TrainingSet(open_dataset(folder(files)), cond=True).shape.empty_classes == (0, 2)


def test_folders_do_not_stand_in_for_faulty_metadata(folder, found, capsys):
    source = folder({"2023/a.png": noise(0), "2024/b.png": noise(1), "metadata.csv": "file_name,label\n2023/a.png,cat"})
    with pytest.raises(SteadyGANError, match="Correct the metadata"):
        found(source, cond=True)
    assert "no label for 1 of 2" in capsys.readouterr().err
    assert found(source, cond=True, labels="folders").labels.class_names == ("2023", "2024")


def test_what_is_found_used_and_left_out(folder, found):
    source = folder({"a.png": noise(0), "b.png": noise(1), "cut.png": b"", "notes.txt": "x"})
    assert found(source).sizes == [(16, 16)] * 2 and not found(source).as_data_set((16, 16))
    report = converted(found(source), (16, 16))[0]
    assert report.summary[0] == "Pictures: 3 found, 2 used, 1 left out: unreadable (1)" and ".txt (1)" in told(report)
    (source / "cut.png").unlink()
    assert found(source).as_data_set((16, 16)) and not found(source, channels=1).as_data_set((16, 16))


def test_how_the_pictures_changed(folder, found, tmp_path):
    source = folder({"cat/a.png": noise(0), "cat/b.png": noise(1), "dog/c.png": noise(2)})
    old, digest = run(source, tmp_path / "old.zip", labels="folders")[1].path, found(source).digest
    assert found(source).digest == digest != found(source, channels=1).digest
    os.utime(source / "cat/a.png", (0, 0))
    assert found(source).digest != digest and describe_changes(old, run(source, labels="folders")[1].path) == ""
    folder({"ant/d.png": noise(3), "ant/e.png": noise(4), "cat/b.png": noise(5)})
    (source / "cat/a.png").unlink()
    assert describe_changes(old, run(source, labels="folders")[1].path) == (
        "2 pictures were added (such as ant/d.png), "
        "1 picture was removed (cat/a.png), 1 picture was changed (cat/b.png)"
    )
