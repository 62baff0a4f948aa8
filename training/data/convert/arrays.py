"""Pictures in arrays, and in NumPy's `.npy` and `.npz` files. Nothing is ever unpickled."""

import contextlib
import math
import re
import tokenize
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from training.data.archives import DAMAGE, starts_with
from training.data.colour import MODE_OF_CHANNELS
from training.data.convert.destination import encode_plain_png
from training.data.convert.sources import Source
from training.data.decode import Header
from training.data.formats import BadPictureError, check_pixel_count
from training.data.label_tables import find_column, wanted_columns
from training.data.labels import Labels, encode_labels, tidy_name
from training.data.levels import Range, Scale, choose_scale, extent_of, to_8_bits
from training.data.wording import with_progress

MAX_UNPACKED_BYTES = 8 << 30  # of an .npz; an .npy is mapped into memory, and has no limit
_LABEL_NAME = re.compile(r"label|class|target|(^|_)y($|_)|^arr_1$")
_CLASS_NAMES = ("class_names", "label_names", "classes")
_SPLITS = ("train", "val", "test")
_LABEL_FILE_WORDS = {"images": "labels", "image": "label", "imgs": "labels", "data": "labels", "x": "y", "X": "y"}
NPY_START = b"\x93NUMPY"


class Arrays(Source):
    def __init__(self, images: np.ndarray | list[np.ndarray], labels: Labels | None = None) -> None:
        """Each of `images` is [height, width, 1, 3 or 4]. All hold one kind of real number."""
        super().__init__([f"picture {index}" for index in range(len(images))])
        self._images, self.own_labels = images, labels
        self._white = {"b1": 1, "u1": 255, "u2": 65535}.get(images[0].dtype.str[1:])  # where the type states one
        self._scale = Scale()

    def contents(self, indices: Sequence[int]) -> Iterator[bytes]:
        return (encode_plain_png(self._pixels(self._images[index])) for index in indices)

    def headers(self, count: int) -> Iterator[Header]:
        for height, width, channels in (image.shape for image in self._images[:count]):
            yield Header(width, height, grey=channels == 1, transparent=channels == 4)

    def choose_scale(self, headers: Mapping[int, Header], chosen: Range | None) -> Scale:
        self._scale = Scale(chosen)
        if chosen is None:
            indices = with_progress("Measuring", headers, len(headers))
            extents = (extent_of(self._images[index][..., :3], self._white) for index in indices)
            stated, unstated = (extents, []) if self._white else ([], list(extents))
            self._scale = choose_scale(stated, unstated, self.range_advice)
        return Scale()  # the contents have 8 bits

    def _pixels(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == np.uint8 and self._scale.chosen is None:
            return values
        pixels = to_8_bits(values, self._scale.range_for(self._white))
        if values.shape[2] == 4 and self._white:  # a chosen range is for the colours
            pixels[..., 3] = to_8_bits(values[..., 3], Range(0, self._white))
        return pixels


class NumpyFile(Arrays):
    has_columns = True

    def __init__(self, path: Path) -> None:
        self._path = path
        if starts_with(path, NPY_START):
            self._key, self._others = "", _beside(path)
            stored = _load_npy(path)
        else:
            self._others = _load_npz(path)
            self._key = _picture_key(self._others, path)
            stored = self._others.pop(self._key)
        super().__init__(as_pictures(stored, path))

    def labels(self, indices: Sequence[int], column: str | None) -> Labels | None:
        count = len(self.names)
        fitting = [key for key, array in self._others.items() if array.ndim in (1, 2) and len(array) == count]
        if column is not None:
            keys = [fitting[find_column(fitting, it, str(self._path)) or 0] for it in wanted_columns(column, fitting)]
        else:
            keys = [key for key in fitting if not self._key or _LABEL_NAME.search(key.lower())]
            keys = [key for key in keys if _split(key) in (_split(self._key), "") or not self._key]
            keys = [key for key in keys if key not in _CLASS_NAMES] or keys
        if len(keys) != 1 and column is None:
            if self._others:
                hint = f"Give --label-column one of: {', '.join(fitting)}." if fitting else "None has one per picture."
                warn(f"No labels were taken from {', '.join(self._others)}. {hint}")
            return None
        if not self._key:
            warn(f"The labels are taken from {keys[0]}. To do without, give --labels=none.")
        listed = next((self._others[key] for key in _CLASS_NAMES if key in self._others and key != keys[0]), None)
        class_names = [] if listed is None or listed.dtype.kind not in "SU" else _as_list(listed.ravel())
        origin = f"{keys[0]} in {self._path}" if self._key else keys[0]
        values = self._others[keys[0]] if len(keys) == 1 else np.column_stack([self._others[key] for key in keys])
        return _labels_of(values, self, indices, origin, list(map(tidy_name, class_names)))


def read_npy_labels(path: Path, source: Source, indices: Sequence[int]) -> Labels:
    array, count = _load_npy(path), len(source.names)
    if array.ndim not in (1, 2) or len(array) != count:
        raise SteadyGANError(f"{path} has the shape {array.shape}, and needs a row for each of {count:,} pictures.")
    return _labels_of(array, source, indices, str(path), [])


def _labels_of(
    array: np.ndarray, source: Source, indices: Sequence[int], origin: str, class_names: Sequence[str]
) -> Labels:
    if array.shape[1:] == (1,) and (array.dtype.kind != "f" or (array == array.round()).all()):
        array = array[:, 0]  # Keras keeps class numbers in a column
    return encode_labels(
        [source.names[index] for index in indices], _as_list(array[list(indices)]), origin, class_names
    )


def _as_list(array: np.ndarray) -> list:
    return (np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array).tolist()


def as_pictures(array: np.ndarray, path: Path | str) -> np.ndarray:
    """A view as [N, height, width, channels]."""
    shape, side = array.shape, math.isqrt(array.shape[-1] if array.ndim else 0)
    if array.dtype.kind not in "buif" or not array.size:
        raise SteadyGANError(f"{path} holds no pictures, but an array of {array.dtype} with the shape {shape}.")
    if array.ndim == 4 and shape[3] in MODE_OF_CHANNELS:
        pictures = array
    elif array.ndim == 4 and shape[1] in MODE_OF_CHANNELS:
        pictures = array.transpose(0, 2, 3, 1)
    elif array.ndim == 3 and shape[2] in MODE_OF_CHANNELS:
        pictures = array[None]
        warn(f"The shape {shape} is taken for a single picture.")
    elif array.ndim == 3:
        pictures = array[..., None]
        if shape[0] in (3, 4):
            warn(f"The shape {shape} is taken for {shape[0]} grey pictures, not for the channels of one.")
    elif array.ndim == 2 and side * side == shape[1]:
        pictures = array.reshape(-1, side, side, 1)
        warn(f"Each row of the shape {shape} is taken for a grey picture of {side}x{side}.")
    else:
        raise SteadyGANError(
            f"The array in {path} has the shape {shape}. Save pictures as N×H×W×C or N×C×H×W, "
            "with 1, 3 or 4 channels, or as N×H×W."
        )
    try:
        check_pixel_count(pictures.shape[2], pictures.shape[1])
    except BadPictureError as error:
        raise SteadyGANError(f"Cannot use a picture of {path}: {error}.") from None
    return pictures


def _picture_key(arrays: dict[str, np.ndarray], path: Path) -> str:
    if not arrays:
        raise SteadyGANError(f"{path} holds no array that can be read.")
    keys = [key for key, array in arrays.items() if array.ndim >= 3] or list(arrays)
    best = max(keys, key=lambda key: (arrays[key].ndim > 1, _split(key) == "train", arrays[key].size))
    if len(keys) > 1 and arrays[best].ndim >= 3:
        warn(f"Of the arrays {', '.join(keys)}, only {best} is used.")
    return best


def _split(key: str) -> str:
    return next((split for split in _SPLITS if split in key.lower()), "")


def _beside(path: Path) -> dict[str, np.ndarray]:
    """The labels of images.npy are in labels.npy, and those of x_train.npy in y_train.npy."""
    name = re.sub(r"[A-Za-z]+", lambda word: _LABEL_FILE_WORDS.get(word[0], word[0]), path.name)
    with contextlib.suppress(SteadyGANError, OSError):  # the file was not asked for
        if name != path.name:
            return {name: _load_npy(path.with_name(name))}
    return {}


def _load_npy(path: Path) -> np.ndarray:
    if not starts_with(path, NPY_START):
        raise SteadyGANError(f"{path} is not an array that numpy.save wrote.")
    with _reporting(path):
        return np.load(path, mmap_mode="r", allow_pickle=False)


def _load_npz(path: Path) -> dict[str, np.ndarray]:
    arrays = {}
    with _reporting(path), zipfile.ZipFile(path) as archive:
        if (size := sum(info.file_size for info in archive.infolist())) > MAX_UNPACKED_BYTES:
            raise SteadyGANError(
                f"{path} unpacks to {size:,} bytes, and the limit is {MAX_UNPACKED_BYTES:,}. "
                "Unzip it, and name the .npy file of the pictures."
            )
        for name in archive.namelist():
            try:
                with archive.open(name) as file:
                    arrays[name.removesuffix(".npy")] = np.lib.format.read_array(file, allow_pickle=False)
            except ValueError as error:
                if not _is_about_objects(error):
                    raise
                warn(f"{name} holds Python objects, which are never loaded, as that could run code.")
    return arrays


def _is_about_objects(error: Exception) -> bool:
    return "object" in str(error).lower()


@contextlib.contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise SteadyGANError(f"{path} does not fit in memory. Unzip it, and name the pictures' .npy file.") from None
    except (*DAMAGE, ValueError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        if _is_about_objects(error):
            raise SteadyGANError(
                f"{path} holds Python objects, which are never loaded, as that could run code. "
                "Save one array of numbers, as numpy.stack makes it."
            ) from None
        raise SteadyGANError(f"{path} is truncated or damaged ({error}). Copy or save it again.") from None
