"""Pictures that a program holds: an array, a tensor, a PyTorch `Dataset` or any other sequence."""

import filecmp
import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch.utils.data import IterableDataset, Subset

from dnnlib.errors import SteadyGANError, describe_os_error
from dnnlib.files import PARTIAL_PREFIX, once_released, scratch_folder
from dnnlib.log import warn
from dnnlib.options import from_flags
from training.data.colour import to_srgb
from training.data.convert.arrays import Arrays, as_pictures
from training.data.convert.destination import reporting_failure, zip_writer
from training.data.convert.options import ConvertOptions
from training.data.convert.tool import Conversion
from training.data.label_tables import LABEL_TITLES
from training.data.labels import encode_labels, tidy_name
from training.data.levels import Extent, Scale, customary_range, extent_of, joined_extent
from training.data.shape import is_trainable_size, nearest_trainable_size
from training.data.wording import collected_warnings, counted, with_progress

_PICTURE_KEYS = ("image", "img", "picture", "pixel_values")
_ENOUGH_TO_JUDGE_RANGE = 256  # pictures; normalised ones are refused without reading the rest


def saved_dataset(data: Any, folder: Path, label_names: str | None = None) -> Path:
    """Writes `data` as a zip in `folder`, named by its content."""
    with reporting_failure(folder), scratch_folder(folder) as scratch, collected_warnings(show=True):
        built = scratch / "new.zip"
        options = from_flags(ConvertOptions, {"source": "the data", "label_names": label_names})
        conversion = Conversion(options, _read(data, folder))
        with zip_writer(built) as add:
            conversion.write(add)
        with built.open("rb") as file:
            path = folder / f"data-{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}.zip"
        if not os.path.lexists(path):
            once_released(built.replace, path)
        elif not filecmp.cmp(built, path, shallow=False):
            raise SteadyGANError(f"{path} exists, and holds something else. Move or delete it.")
    return path


def _read(data: Any, folder: Path) -> Arrays:
    data, given = data if isinstance(data, tuple) and len(data) == 2 else (data, None)
    count = _length(data)
    if given is not None and _length(given) != count:
        raise SteadyGANError(f"The data has {counted(count, 'picture')} and {counted(len(given), 'label')}.")
    found: list[Any] = []
    if isinstance(data, np.ndarray | torch.Tensor):
        pictures = list(_checked(as_pictures(_as_array(data, "the data"), "the data")))
    else:
        pictures = _spooled(_checked(_items(data, found)), folder)
    source = Arrays(pictures)
    if given is not None:
        found = list(map(_label, given))
    if any(label not in (None, -1) for label in found):  # -1 is Hugging Face's mark for no label
        source.own_labels = encode_labels(source.names, found, "The data", _class_names(data))
    source.range_advice = "To choose the range, give uint8 pictures."
    source.alpha_advice = "To keep it, make a data set with `steadygan dataset --channels=4`."
    return source


def _length(data: Any) -> int:
    indexed = hasattr(data, "__len__") and hasattr(data, "__getitem__") and getattr(data, "ndim", 1) > 0
    if not indexed or isinstance(data, IterableDataset | Mapping | str | bytes):
        raise SteadyGANError(
            f"Data of the type {type(data).__name__} cannot be read by index. Give an array, a list or a map-style "
            "Dataset: of a DataLoader its .dataset, of a dict of splits one split, of a stream a list of its items."
        )
    if not len(data):
        raise SteadyGANError("The data is empty.")
    return len(data)


def _items(data: Any, labels: list[Any]) -> Iterator[np.ndarray]:
    """Reads each item once, since a transform may be slow or random. Adds to `labels`."""
    for index in with_progress("Reading", range(len(data))):
        origin = f"item {index} of the data"
        try:
            picture, label = _picture_and_label(data[index])
            values = _as_array(picture, origin)
        except OSError as error:
            raise SteadyGANError(f"Cannot read {origin}: {describe_os_error(error)}") from error
        labels.append(_label(label))
        yield as_pictures(values[None], origin)[0]


def _picture_and_label(item: Any) -> tuple[Any, Any]:
    if isinstance(item, tuple | list) and len(item) in (1, 2):
        return item[0], item[1] if len(item) == 2 else None
    if not isinstance(item, Mapping):
        return item, None
    images = [key for key, value in item.items() if isinstance(value, Image.Image) or getattr(value, "ndim", 0) > 1]
    picture = next((key for key in (*_PICTURE_KEYS, *images) if key in item), None)
    if picture is None:
        raise SteadyGANError(f"The data has no pictures under the keys {list(item)}. Call them 'image'.")
    label = next((key for key in LABEL_TITLES if key in item), "")
    if unused := [key for key in item if key not in (picture, label)]:
        labels = f"labels from {label!r}" if label else "there is no 'label'"
        warn(f"Pictures are taken from {picture!r}, and {labels}. Not used: {unused}.")
    return item[picture], item.get(label)


def _as_array(picture: Any, origin: str) -> np.ndarray:
    if isinstance(picture, torch.Tensor):
        picture = picture.float() if picture.dtype == torch.bfloat16 else picture  # NumPy has no such type
        return picture.numpy(force=True)
    if isinstance(picture, Image.Image):
        picture = ImageOps.exif_transpose(picture)
        if picture.mode != "F" and not picture.mode.startswith("I"):  # deep ones get one scale for the whole set
            picture = to_srgb(picture, Scale())
            picture = picture.convert("RGBA") if picture.mode == "LA" else picture
    elif not isinstance(picture, np.ndarray):
        raise SteadyGANError(
            f"Found a {type(picture).__name__} for a picture in {origin}. Each item must be a PIL image, "
            "an array or a tensor, a pair of that and a label, or a dict with an 'image'."
        )
    return np.asarray(picture)


def _label(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    is_column = isinstance(value, list) and len(value) == 1 and isinstance(value[0], int | str)  # as Keras keeps them
    return value[0] if is_column else value


def _class_names(data: Any) -> list[str]:
    if isinstance(data, Subset):
        return _class_names(data.dataset)
    names = getattr(data, "classes", None)
    if names is None and isinstance(features := getattr(data, "features", None), Mapping):  # Hugging Face's
        names = next((getattr(features[key], "names", None) for key in LABEL_TITLES if key in features), None)
    tidied = [tidy_name(str(name)) for name in names] if isinstance(names, Iterable) else []
    if len(set(tidied)) < len(tidied):
        raise SteadyGANError("Some classes of the data have the same name. Give each its own in `classes`.")
    return tidied


def _checked(pictures: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    extents: list[Extent] = []
    for index, picture in enumerate(pictures):
        height, width, _ = picture.shape
        kind = f"{width}x{height} {picture.dtype}"
        if index == 0:
            first_kind = kind
            if not is_trainable_size(width, height):
                width, height = nearest_trainable_size(width, height)
                raise SteadyGANError(f"The trainer cannot take {kind} pictures. Resize them to {width}x{height}.")
        if kind != first_kind:
            raise SteadyGANError(
                f"Picture {index} is {kind}, and picture 0 is {first_kind}. Give all one size and type."
            )
        if picture.dtype.kind == "f":
            if not np.isfinite(picture).all():
                raise SteadyGANError(f"Picture {index} holds NaN or infinite values. Replace them, or leave it out.")
            extents.append(extent_of(picture[..., :3], None))
            if len(extents) == _ENOUGH_TO_JUDGE_RANGE:
                _check_range(extents)
        yield picture
    if extents:
        _check_range(extents)


def _check_range(extents: list[Extent]) -> None:
    if customary_range(extent := joined_extent(extents)) is None:
        raise SteadyGANError(
            f"The pictures' values run from {extent.low:g} to {extent.high:g}, which is no known range. Give uint8, or "
            "floats from 0 to 1 or from -1 to 1. If a transform normalises by mean and deviation, leave that out."
        )


def _spooled(pictures: Iterable[np.ndarray], folder: Path) -> list[np.ndarray]:
    """The same pictures, mapped from a file, since they may not fit in memory."""
    with tempfile.TemporaryFile(prefix=PARTIAL_PREFIX, dir=folder) as spool:  # gone once it is unmapped
        places = []
        for picture in pictures:
            places.append((picture.shape, picture.dtype, spool.tell()))
            spool.write(picture.tobytes())
        spool.flush()
        mapped = np.memmap(spool, mode="r")
    return [np.ndarray(shape, dtype, mapped, offset) for shape, dtype, offset in places]
