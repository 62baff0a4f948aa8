"""Pictures that a program holds become an ordinary data set."""

import io
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, TensorDataset

import steadygan
from dnnlib import log
from dnnlib.errors import SteadyGANError
from tests.data.pictures import all_pixels, encoded, noise, orientation_tag, run, tree
from training.data.convert.objects import saved_dataset
from training.data.dataset import open_dataset
from training.engine.folder import read_options

PIXELS = np.stack([noise(seed, 32, 16) for seed in range(5)])
TENSOR = torch.from_numpy(PIXELS).permute(0, 3, 1, 2)
IMAGES = [Image.fromarray(pixels) for pixels in PIXELS]
LABELS = [1, 0, 0, 1, 1]


class Items(Dataset):
    def __init__(self, items, **attributes):
        self.items, self.reads = list(items), 0
        vars(self).update(attributes)

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        self.reads += 1
        return self.items[index]


class Stream(IterableDataset):
    def __iter__(self):
        return iter(IMAGES)

    def __len__(self):
        return 5


@pytest.fixture
def said():
    texts = []
    with log.listening(lambda message: texts.append(message.text)):
        yield texts


@pytest.fixture
def save(tmp_path):
    return lambda data: open_dataset(saved_dataset(data, tmp_path / "out"))


@pytest.mark.parametrize(
    "data", [PIXELS, TENSOR, TENSOR.numpy(), IMAGES, tuple(IMAGES), list(PIXELS), list(TENSOR), TensorDataset(TENSOR)]
)
def test_every_form_gives_the_bytes_of_the_dataset_tool(tmp_path, save, said, data):
    np.save(tmp_path / "a.npy", PIXELS)
    dataset = save(data)
    assert dataset.path.read_bytes() == run(tmp_path / "a.npy")[1].path.read_bytes()
    assert np.array_equal(all_pixels(dataset), PIXELS) and not said


@pytest.mark.parametrize(
    "data",
    [
        (PIXELS, np.array(LABELS)),
        (PIXELS, np.array(LABELS)[:, None]),
        (TENSOR, torch.tensor(LABELS)),
        (IMAGES, ["dog", "cat", "cat", "dog", "dog"]),
        TensorDataset(TENSOR, torch.tensor(LABELS)),
        list(zip(IMAGES, LABELS, strict=True)),
        [{"img": image, "label": label} for image, label in zip(IMAGES, LABELS, strict=True)],
    ],
)
def test_labels(save, data):
    dataset = save(data)
    assert dataset.labels.tolist() == LABELS and np.array_equal(all_pixels(dataset), PIXELS)


def test_label_vectors(save):
    vectors = torch.arange(10).reshape(5, 2) / 4
    assert save(TensorDataset(TENSOR, vectors)).labels.tolist() == vectors.tolist()


def test_class_names_and_one_reading_of_each_item(save):
    names = ["b", "a", "unused"]
    pairs = Items(zip(IMAGES, LABELS, strict=True), classes=names)
    assert save(pairs).shape.class_names == tuple(names) and pairs.reads == 5
    rows = [{"image": image, "label": 0} for image in IMAGES]
    for data in (Subset(pairs, [0, 1]), Items(rows, features={"label": SimpleNamespace(names=names)})):
        assert save(data).shape.class_names == tuple(names)


def test_unused_keys_are_named_once_and_minus_one_is_no_label(save, said):
    assert save([{"photo": image, "label": -1, "text": "a"} for image in IMAGES]).labels is None
    assert len(said) == 1 and "'photo'" in said[0] and "['text']" in said[0]


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, list])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1, 1), (0, 255)])
def test_floats_say_their_range(save, said, wrap, low, high):
    floats = (TENSOR / 255 * (high - low) + low).requires_grad_()
    assert np.array_equal(all_pixels(save(wrap(floats))), PIXELS)
    assert len(said) == 1 and f"taken to be {low} to {high}." in said[0] and "--range" not in said[0]


def test_bfloat16(save):
    assert np.array_equal(all_pixels(save(TENSOR.bfloat16())), PIXELS)


def test_grey_arrays_and_a_single_picture(save):
    for data in (PIXELS[..., 0], list(PIXELS[..., 0]), TENSOR[:, :1]):
        assert np.array_equal(all_pixels(save(data)), PIXELS[..., :1])
    assert np.array_equal(all_pixels(save(IMAGES[:1])), PIXELS[:1])


def test_pil_images_look_as_in_a_viewer(save, said):
    turned = Image.fromarray(np.rot90(PIXELS[0]))
    turned.info["exif"] = orientation_tag(6)
    others = [IMAGES[1].convert("L"), IMAGES[2].quantize(16)]
    expected = [PIXELS[0], *(image.convert("RGB") for image in others), np.full((16, 32, 3), 255)]
    assert np.array_equal(all_pixels(save([turned, *others, Image.new("LA", (32, 16))])), expected)
    assert "flattened onto white" in said[0]
    deep = Image.fromarray(PIXELS[0, ..., 0].astype(np.uint16) * 257)
    assert np.array_equal(save([deep]).read(0), PIXELS[0, ..., :1])


def test_the_name_follows_the_content_and_nothing_is_overwritten(tmp_path):
    path = saved_dataset(PIXELS, tmp_path)
    stamp = path.stat().st_mtime_ns
    assert saved_dataset(IMAGES, tmp_path) == path and path.stat().st_mtime_ns == stamp
    others = {saved_dataset(data, tmp_path) for data in (PIXELS[::-1], (PIXELS, LABELS))}
    assert set(tmp_path.iterdir()) == {path, *others} and len({path, *others}) == 3
    path.write_text("theirs")
    before = tree(tmp_path)
    with pytest.raises(SteadyGANError, match="holds something else"):
        saved_dataset(PIXELS, tmp_path)
    assert tree(tmp_path) == before


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (Stream(), "Stream cannot be read by index"),
        (DataLoader(TensorDataset(TENSOR)), r"DataLoader its \.dataset"),
        (iter(IMAGES), "by index"),
        ({"train": IMAGES}, "one split"),
        (np.array(3), "by index"),
        ([], "empty"),
        (PIXELS[:0], "empty"),
        (["a.png"], "Found a str"),
        ([(IMAGES[0], 0, 0)], "Found a tuple"),
        ([{"text": "a"}], "no pictures under the keys"),
        ([PIXELS[0], noise(0)], "Picture 1 is 16x16 uint8, and picture 0 is 32x16"),
        ([PIXELS[0], PIXELS[1] / 255], "one size and type"),
        (PIXELS[:, :15], "cannot take 32x15.*Resize them to"),
        (PIXELS[..., :2], "1, 3 or 4 channels"),
        (np.where(PIXELS == 7, np.nan, PIXELS / 255), "NaN"),
        ((PIXELS / 255 - 0.45) / 0.225, "no known range"),
        ((PIXELS, LABELS[:4]), "5 pictures and 4 labels"),
        ((PIXELS, [0, 1, None, 1, 0]), r"(?s)no label for 1 of 5.*picture 2"),
        ([(IMAGES[0], IMAGES[1])], "label of picture 0"),
        (Items([(IMAGES[0], 0)], classes=["a", "a"]), "same name"),
    ],
)
def test_refusals_leave_nothing_behind(tmp_path, save, data, cause):
    with pytest.raises(SteadyGANError, match=cause):
        save(data)
    assert not tree(tmp_path)


def test_normalised_pictures_are_refused_without_reading_them_all(save):
    data = Items([(TENSOR[0] / 255 - 0.13) / 0.31] * 100_000)
    with pytest.raises(SteadyGANError, match="normalises"):
        save(data)
    assert data.reads <= 256


def test_an_unreadable_item_is_named(save):
    cut = Image.open(io.BytesIO(encoded(PIXELS[0])[:500]))
    with pytest.raises(SteadyGANError, match=r"Cannot read item 1 of the data.*truncated"):
        save([IMAGES[0], cut])


def test_labels_that_look_alike_need_a_choice_in_python_too(tmp_path):
    options = {"data": (np.zeros((3, 8, 8), np.uint8), ["a", "A", "b"]), "cond": True, "cmax": 4, "kimg": 0.001}
    with pytest.raises(SteadyGANError, match="look alike"):
        steadygan.train(**options, outdir=tmp_path)
    folder = steadygan.train(**options, outdir=tmp_path, label_names="exact", cfg="dcgan", batch=2, device="cpu")
    assert read_options(folder)["shape"]["class_names"] == ["A", "a", "b"]
