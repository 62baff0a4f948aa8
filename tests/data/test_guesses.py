"""Guesses and losses are said, ordinary inputs are taken, and "damaged" is said only of damage."""

import gzip
import json
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image

from dnnlib import log
from dnnlib.errors import SteadyGANError
from tests.data.pictures import all_pixels, encoded, noise, raw_png, run, told, write_folder, write_zip
from tests.support import cli
from training.data.convert.options import ConvertOptions
from training.data.convert.tool import convert
from training.data.dataset import open_dataset
from training.data.layouts import open_layout

PICTURES = {f"{seed}.png": noise(seed) for seed in range(3)}


def animation(format):
    return encoded(Image.fromarray(noise(7)), format, save_all=True, append_images=[Image.fromarray(noise(1))])


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("x.png", noise(0, channels=4), "alpha channel of x.png is flattened"),
        *[(f"x.{it}", animation(it), f"first frame or page of x.{it}") for it in ("png", "gif", "tiff", "webp")],
    ],
    ids=["alpha", "png", "gif", "tiff", "webp"],
)
def test_a_loss_is_said_once_and_before_the_work(tmp_path, name, content, text):
    folder, said = write_folder(tmp_path / "in", PICTURES | {name: content}), []
    with log.listening(
        lambda message: said.append((message.text, [it.stat().st_size for it in tmp_path.rglob("new")]))
    ):
        report = convert(ConvertOptions(str(folder), str(tmp_path / "o.zip")))
    assert [(text in line, written) for line, written in said] == [(True, [])] and report.warnings == [said[0][0]]
    assert open_dataset(tmp_path / "o.zip").notes == ()
    for dataset in (open_dataset(folder), open_layout("one picture", str(folder / name), None, False)):
        assert [text in note for note in dataset.notes] == [True]


def test_what_the_user_chose_is_no_guess(tmp_path):
    folder = write_folder(tmp_path / "in", {"x.png": noise(0, channels=4)})
    for options in ({"channels": 4}, {"background": "black"}):
        report, dataset = run(folder, **options)
        assert not report.warnings and dataset.notes == ()


def test_training_notes_unread_files_stray_labels_and_layouts(tmp_path):
    labels = json.dumps({"labels": [[name, 0] for name in (*PICTURES, "gone.png")]})
    folder = write_folder(tmp_path / "a", PICTURES | {"dataset.json": labels, "raw.nef": b"x", "notes.txt": "x"})
    stray, unread = open_dataset(folder).notes
    assert "gone.png" in stray and unread.endswith(": .nef (1).")
    assert "halves of 8x16" in open_layout("pairs", str(folder), None, False).notes[-1]
    grey = write_folder(tmp_path / "b", {"0.png": noise(0, channels=1)})
    notes = open_layout("two sets", str(folder), str(grey), False).notes
    assert notes[0] == unread and "read as RGB" in notes[1]
    assert open_dataset(folder, labels=False).has_labels and not open_dataset(grey, labels=False).has_labels


def converted(folder, names, first_seed=0):
    return run(write_folder(folder, {name: noise(seed) for seed, name in enumerate(names, first_seed)}))[1].path


def pairs_of(first, second):
    return open_layout("pairs", str(first), str(second), False)


def test_converted_pairs_are_matched_by_their_source_names(tmp_path):
    first = converted(tmp_path / "a", ["x.png", "x.k.png"])  # sorted, x.k.png is first here and last there
    second = converted(tmp_path / "b", ["top/x.bmp", "top/x.k.bmp"], 10)
    for other in (second, tmp_path / "b", run(second)[1].path):
        pairs = pairs_of(first, other)
        assert pairs.notes == () and np.array_equal(pairs.read(0), np.hstack([noise(1), noise(11)]))
    with pytest.raises(SteadyGANError, match=r"(?s)no partner.*x\.k\.png"):
        pairs_of(first, converted(tmp_path / "c", ["x.png", "y.png"]))


def test_pairs_by_position_are_asked_for_and_keep_their_fingerprint(tmp_path):
    first, second = converted(tmp_path / "a", ["1.png", "2.png"]), converted(tmp_path / "b", ["1.png", "2.png"], 10)
    with zipfile.ZipFile(second) as archive:
        old = write_zip(tmp_path / "old.zip", {name: archive.read(name) for name in archive.namelist()[:-1]})
    for other in (old, converted(tmp_path / "c", ["1_B.png", "2_B.png"], 10)):
        with pytest.raises(SteadyGANError, match="--pair-by-position"):
            pairs_of(first, other)
        assert (
            pairs_of(first, run(other, pair_by_position=True)[1].path).fingerprint
            == pairs_of(first, second).fingerprint
        )
    gap = write_folder(tmp_path / "gap", {"a.png": b"", "b.png": noise(0), "c.png": noise(1)})
    with pytest.raises(SteadyGANError, match="lacks pictures that the other has"):
        pairs_of(first, run(gap, pair_by_position=True, skip_bad=True)[1].path)


def test_a_hugging_face_folder_brings_its_labels(tmp_path):
    files = {f"{split}/{name}": pixels for split in ("test", "train") for name, pixels in PICTURES.items()}
    for split, labels in (("test", "aab"), ("train", "bba")):
        rows = [f"{name},{label},{split}" for name, label in zip(PICTURES, labels, strict=True)]
        files[f"{split}/metadata.csv"] = "\n".join(["file_name,label,part", *rows])
    for source in (write_folder(tmp_path / "in", files), write_zip(tmp_path / "in.zip", files)):
        assert run(source)[1].labels.tolist() == open_dataset(source).labels.tolist() == [0, 0, 1, 1, 1, 0]
        assert run(source, label_column="part")[1].shape.class_names == ("test", "train")
        assert open_dataset(source, labels=False).has_labels


def test_captions_are_no_classes(tmp_path):
    captions = "file_name,text\n" + "".join(f"{name},a label on {name}\n" for name in PICTURES)
    folder = write_folder(tmp_path / "in", PICTURES | {"metadata.csv": captions})
    report, dataset = run(folder)
    assert dataset.labels is None and "--label-column" in told(report)
    assert not open_dataset(folder, labels=False).has_labels
    with pytest.raises(SteadyGANError, match="no column 'mood'"):
        run(folder, label_column="mood")


@pytest.mark.parametrize("format", ["PCX", "SGI", "DDS", "ICO", "DIB", "TGA"])
def test_rarer_formats(tmp_path, format):
    folder = write_folder(tmp_path / "in", {f"a.{format}": encoded(noise(7), format)})
    assert np.array_equal(all_pixels(run(folder)[1]), [noise(7)])
    assert len(open_dataset(write_folder(folder, PICTURES))) == (4 if format == "TGA" else 3)


def tiff_of_64_bits():
    bits = b"\x02\x01\x03\x00\x01\x00\x00\x00"  # the entry for BitsPerSample
    return encoded(np.zeros((16, 16), "f4"), "TIFF").replace(bits + b"\x20", bits + b"\x40")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("one.png", noise(0), "not a source"),
        ("notes.gz", gzip.compress(b"words"), "not a source"),
        ("page.zip", b"<html>", "is no zip"),
        ("empty.zip", b"", "is empty"),
        ("in/wide.tif", tiff_of_64_bits(), "64 bits"),
        ("in/chatty.png", raw_png(1, 1, 8, 0, [b"\0"], zTXt=b"k\0\0" + zlib.compress(bytes(1 << 21))), "variant"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_damaged(tmp_path, name, content, cause):
    write_folder(tmp_path, {name: content})
    with pytest.raises(SteadyGANError, match=cause) as failure:
        run(tmp_path / name.partition("/")[0])
    assert "damaged" not in str(failure.value).replace(str(tmp_path), "")


@pytest.mark.parametrize(
    "flags",
    [
        "--workers=1025",
        f"--max-images={10**30}",
        "--width=65537",
        "--resolution=100000x8",
        "--resolution=16384",
        "--resolution=65536x8 --transform=center-crop-wide",
    ],
)
def test_every_number_has_a_limit(tmp_path, flags):
    folder = write_folder(tmp_path / "in", PICTURES)
    result = cli("dataset", f"--source={folder}", f"--dest={tmp_path / 'o.zip'}", *flags.split())
    assert result.exit_code == 1 and ("at most" in result.output or "limit" in result.output)


def test_words_in_any_case_and_empty_files_in_the_way(tmp_path):
    folder = write_folder(tmp_path / "in", PICTURES)
    write_folder(tmp_path, {"o.zip": b"", "s.png": b""})
    flags = ["--labels=None", "--transform=Pad", "--resolution=16", "--resize-filter=BOX", f"--sheet={tmp_path}/s.png"]
    assert cli("dataset", f"--source={folder}", f"--dest={tmp_path / 'o.zip'}", *flags).exit_code == 0
    assert len(open_dataset(tmp_path / "o.zip")) == 3 and Image.open(tmp_path / "s.png").width > 16


def test_metadata_as_json_lines(tmp_path):
    lines = [json.dumps({"file_name": name, "label": at % 2, "text": "a cat"}) for at, name in enumerate(PICTURES)]
    folder = write_folder(tmp_path / "in", PICTURES | {"metadata.jsonl": "\n".join(lines)})
    assert run(folder)[1].labels.tolist() == open_dataset(folder).labels.tolist() == [0, 1, 0]
    assert open_dataset(folder, labels=False).has_labels
