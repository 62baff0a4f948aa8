import json
import multiprocessing
import pickle
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dnnlib.errors import SteadyGANError
from tests.data.pictures import all_pixels, encoded, noise, orientation_tag, run, write_folder, write_zip
from training.data import dataset as dataset_module
from training.data.dataset import open_dataset
from training.data.shape import DataShape

PIXELS = np.stack([noise(seed, 64, 32) for seed in range(4)])
PICTURES = {f"{index}.png": pixels for index, pixels in enumerate(PIXELS)}


def with_labels(labels, **more):
    document = {"labels": list(zip(PICTURES, labels, strict=True)), **more}
    return PICTURES | {"dataset.json": json.dumps(document)}


@pytest.fixture(params=["folder", zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def store(request, tmp_path):
    if request.param == "folder":
        return lambda files, name="data": write_folder(tmp_path / name, files)
    return lambda files, name="data": write_zip(tmp_path / f"{name}.ZIP", files, request.param)


def test_pixels_shape_and_labels(store):
    dataset = open_dataset(store(with_labels([1, 0, 0, 1], class_names=["a", "b", "c"])))
    assert (dataset.name, len(dataset), dataset.path.is_absolute()) == ("data", 4, True)
    assert dataset.shape == DataShape(64, 32, 3, 3, ("a", "b", "c"))
    assert dataset.labels.dtype == np.int64 and dataset.labels.tolist() == [1, 0, 0, 1]
    assert np.array_equal(all_pixels(dataset), PIXELS) and dataset.read(0).flags.writeable


def test_label_vectors(store):
    dataset = open_dataset(store(with_labels([[0.5, index] for index in range(4)])))
    assert dataset.shape.label_dim == 2 and dataset.labels.dtype == np.float32
    assert dataset.labels[3].tolist() == [0.5, 3]


def test_pictures_are_decoded_as_the_tool_does_it(store):
    clear = np.zeros((8, 16, 4), np.uint8)
    turned = encoded(np.rot90(noise(0, 16, 8)), exif=orientation_tag(6))
    dataset = open_dataset(store({"a.png": clear, "b.jpg": turned, "c": noise(1, 16, 8, 1), "._a.png": b"x"}))
    expected = [np.full((8, 16, 3), 255), noise(0, 16, 8), noise(1, 16, 8, 1).repeat(3, axis=2)]
    assert np.array_equal(all_pixels(dataset), expected)


@pytest.mark.parametrize("broken", ["{", '{"labels": [["0.png", 1]]}'])
def test_broken_labels_stop_only_those_who_use_them(store, broken):
    path = store(PICTURES | {"dataset.json": broken})
    with pytest.raises(SteadyGANError, match=r"dataset\.json"):
        open_dataset(path)
    dataset = open_dataset(path, labels=False)
    assert dataset.labels is None and dataset.shape.label_dim == 0
    assert dataset.fingerprint == open_dataset(store(PICTURES, "plain")).fingerprint


def test_a_newer_format_is_refused(store):
    with pytest.raises(SteadyGANError, match="Update SteadyGAN"):
        open_dataset(store(with_labels([0] * 4, steadygan={"version": 2})), labels=False)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "no pictures.*empty"),
        ({"notes.txt": "x"}, r"no pictures.*\.txt \(1\)"),
        (PICTURES | {"z.png": noise(0)}, r"(?s)64x32: 4 pictures.*16x16: 1 picture, such as z\.png.*--resolution"),
        (PICTURES | {"z.png": b""}, r"z\.png: the file is empty"),
        (PICTURES | {"z.png": encoded(PIXELS[0])[:5000]}, r"z\.png: it is truncated"),
        (PICTURES | {"z.bmp": encoded(PIXELS[0], "BMP")[:5000]}, r"z\.bmp: it is truncated"),
    ],
)
def test_unusable_data_is_refused_on_opening(store, files, cause):
    with pytest.raises(SteadyGANError, match=cause):
        open_dataset(store(files))


@pytest.mark.parametrize("limit", [0, dataset_module.FULLY_READ_FOLDER_BYTES])
def test_a_cut_jpeg_is_found_without_decoding_and_a_trailer_is_no_fault(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(dataset_module, "_TRIAL_PICTURES", 0)
    monkeypatch.setattr(dataset_module, "FULLY_READ_FOLDER_BYTES", limit)
    data = encoded(noise(0, 128, 128), "JPEG")
    write_folder(tmp_path, {"cut.jpg": data[:-2000], "trailer.jpg": data + b"a video"})
    with pytest.raises(SteadyGANError, match=r"(?s)^1 picture .*cut\.jpg"):
        open_dataset(tmp_path)


def test_paths_that_are_no_data_set(tmp_path):
    whole = write_zip(tmp_path / "whole.zip", PICTURES).read_bytes()
    flipped = whole[:1000] + bytes([whole[1000] ^ 1]) + whole[1001:]
    write_folder(tmp_path, {"cut.zip": whole[:-100], "flipped.zip": flipped, "one.png": PIXELS[0]})
    causes = {"absent": "does not exist", "cut.zip": "truncated", "flipped.zip": "checksum", "one.png": "neither"}
    for name, cause in causes.items():
        with pytest.raises(SteadyGANError, match=cause):
            open_dataset(tmp_path / name)


def test_a_picture_added_to_a_converted_zip_is_checked(tmp_path):
    _, dataset = run(write_folder(tmp_path / "in", PICTURES))
    with zipfile.ZipFile(dataset.path, "a") as archive:
        archive.writestr("added.png", encoded(noise(0)))
    with pytest.raises(SteadyGANError, match="differ in size"):
        open_dataset(dataset.path)


def test_a_file_lost_during_a_run_is_named(tmp_path):
    dataset = open_dataset(write_folder(tmp_path, PICTURES))
    (tmp_path / "2.png").unlink()
    with pytest.raises(SteadyGANError, match=r"2\.png: it cannot be read"):
        dataset.read(2)


def test_the_fingerprint_survives_moving_zipping_and_unzipping(tmp_path):
    _, converted = run(write_folder(tmp_path / "in", with_labels([0, 1, 0, 1])))
    shutil.unpack_archive(converted.path, tmp_path / "unzipped")
    again = shutil.make_archive(tmp_path / "again", "zip", tmp_path, "unzipped")
    assert {open_dataset(path).fingerprint for path in (tmp_path / "unzipped", again)} == {converted.fingerprint}


@pytest.mark.parametrize("limit", [0, dataset_module.FULLY_READ_FOLDER_BYTES])
def test_the_fingerprint_follows_content_order_and_labels(store, monkeypatch, limit):
    monkeypatch.setattr(dataset_module, "FULLY_READ_FOLDER_BYTES", limit)
    retouched = PIXELS[0].copy()
    retouched[28, 5, 0] ^= 1
    versions = [
        PICTURES,
        PICTURES | {"0.png": retouched},
        PICTURES | {"0.png": PIXELS[1], "1.png": PIXELS[0]},
        with_labels([0, 1, 0, 1]),
        with_labels([1, 0, 0, 1]),
    ]
    assert len({open_dataset(store(files, f"v{at}")).fingerprint for at, files in enumerate(versions)}) == 5


def test_the_fingerprint_is_stable_because_snapshots_store_it(tmp_path):
    files = {"a.pgm": b"P5 2 1 255 ab", "dataset.json": '{"labels": [["a.pgm", 1]]}'}
    assert open_dataset(write_folder(tmp_path, files)).fingerprint == "226f618e3694bf4464be82a17730802a"


def test_threads_and_pickled_copies_read_the_same(store):
    dataset = pickle.loads(pickle.dumps(open_dataset(store(PICTURES))))
    dataset.read(0)
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(dataset.read, [0, 1, 2, 3] * 25)), np.tile(PIXELS, (25, 1, 1, 1)))


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_worker_processes_read_the_same(tmp_path, method):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this system cannot {method}")
    dataset = open_dataset(write_zip(tmp_path / "data.zip", PICTURES))
    context = multiprocessing.get_context(method)
    readers = [context.Process(target=_read_often, args=(dataset,)) for _ in range(2)]
    for reader in readers:
        reader.start()
    for reader in readers:
        reader.join()
    assert [reader.exitcode for reader in readers] == [0, 0]


def _read_often(dataset):
    for _ in range(100):
        assert np.array_equal(all_pixels(dataset), PIXELS)
