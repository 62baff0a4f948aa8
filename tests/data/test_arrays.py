import os

import numpy as np
import pytest

from dnnlib.errors import SteadyGANError
from tests.data.pictures import all_pixels, noise, run, told
from training.data.convert import arrays
from training.data.dataset import open_dataset
from training.data.levels import Range

RGB = np.stack([noise(seed) for seed in range(5)])
GREY = RGB[..., :1]
CLASSES = np.array([2, 0, 1, 0, 2])


def saved(path, array):
    np.save(path, array)
    return path


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (RGB, RGB),
        (np.asfortranarray(RGB), RGB),
        (RGB.transpose(0, 3, 1, 2), RGB),
        (RGB[0], RGB[:1]),
        (GREY[..., 0], GREY),
        (GREY.transpose(0, 3, 1, 2), GREY),
        (GREY.reshape(5, 256), GREY),
        (RGB / 255, RGB),
        ((RGB / 127.5 - 1).astype("f2"), RGB),
        (RGB.astype("f4"), RGB),
        (RGB.astype("i8"), RGB),
        ((RGB.astype("u2") * 257).astype(">u2"), RGB),
        (GREY > 99, (GREY > 99) * 255),
    ],
)
def test_arrays_as_people_save_them(tmp_path, stored, expected):
    np.savez_compressed(tmp_path / "a.npz", stored)
    for path in (saved(tmp_path / "a.npy", stored), tmp_path / "a.npz"):
        assert np.array_equal(all_pixels(run(path)[1]), expected)


def test_alpha_and_a_chosen_range(tmp_path):
    path = saved(tmp_path / "a.npy", noise(0, channels=4)[None])
    assert "alpha channel" in told(run(path)[0])
    assert np.array_equal(run(path, channels=4)[1].read(0), noise(0, channels=4))
    path = saved(tmp_path / "bits.npy", GREY % 2)
    assert "--range=0,1" in told(run(path)[0])
    assert np.array_equal(all_pixels(run(path, range=Range(0, 1))[1]), GREY % 2 * 255)


@pytest.mark.parametrize(
    "content",
    [
        {"images": RGB, "labels": CLASSES},
        {"arr_0": RGB, "arr_1": CLASSES.astype("f4")},
        {"x_test": RGB[::-1], "y_test": CLASSES * 0, "x_train": RGB, "y_train": CLASSES[:, None]},
        {"X": RGB, "y": np.array(list("cabac"), "S"), "ids": np.arange(5)},
    ],
)
def test_labels_in_an_npz(tmp_path, content):
    np.savez(tmp_path / "a.npz", **content)
    _, dataset = run(tmp_path / "a.npz")
    assert np.array_equal(all_pixels(dataset), RGB) and np.array_equal(dataset.labels, CLASSES)


def test_choosing_labels(tmp_path):
    np.savez(tmp_path / "a.npz", images=RGB, mood=CLASSES, pose=np.eye(5, 2), class_names=list("xyz"))
    report, dataset = run(tmp_path / "a.npz")
    assert dataset.labels is None and "one of: mood, pose" in told(report)
    assert run(tmp_path / "a.npz", label_column="mood")[1].shape.class_names == tuple("xyz")
    assert np.array_equal(run(tmp_path / "a.npz", label_column="pose")[1].labels, np.eye(5, 2))


def test_labels_beside_an_npy_or_named(tmp_path):
    path = saved(tmp_path / "x_train.npy", RGB)
    assert run(path)[1].labels is None
    saved(tmp_path / "y_train.npy", CLASSES)
    report, dataset = run(path, max_images=3)
    assert dataset.labels.tolist() == [2, 0, 1] and "y_train.npy" in told(report)
    assert run(path, labels=saved(tmp_path / "other.npy", 2 - CLASSES))[1].labels.tolist() == [0, 2, 1, 2, 0]
    with pytest.raises(SteadyGANError, match="each of 5 pictures"):
        run(path, labels=saved(tmp_path / "few.npy", CLASSES[:2]))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_nothing_is_unpickled(tmp_path):
    objects = np.array([Trap(tmp_path / "ran")] * 5)
    with pytest.raises(SteadyGANError, match="Python objects"):
        run(saved(tmp_path / "a.npy", objects))
    np.savez(tmp_path / "a.npz", images=RGB, labels=objects)
    assert "labels.npy holds Python objects" in told(run(tmp_path / "a.npz")[0])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("array", [np.zeros(7), np.zeros((2, 9, 9, 9)), RGB[:0], np.array(["a"]), np.float32(1)])
def test_other_arrays_are_refused_by_their_shape(tmp_path, array):
    with pytest.raises(SteadyGANError, match="the shape"):
        run(saved(tmp_path / "a.npy", array))


def test_cut_and_huge_files_and_training_straight_on_one(tmp_path, monkeypatch):
    np.savez(tmp_path / "a.npz", RGB)
    with monkeypatch.context() as patch, pytest.raises(SteadyGANError, match="the limit is 100"):
        patch.setattr(arrays, "MAX_UNPACKED_BYTES", 100)
        run(tmp_path / "a.npz")
    for path in (saved(tmp_path / "a.npy", RGB), tmp_path / "a.npz"):
        with pytest.raises(SteadyGANError, match="convert it first"):
            open_dataset(path)
        for size in (1000, 50):
            os.truncate(path, size)
            with pytest.raises(SteadyGANError, match="truncated"):
                run(path)
