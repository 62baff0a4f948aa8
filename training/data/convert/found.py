"""The pictures that `train --time` is given, before it has chosen their size."""

import contextlib
import dataclasses
import hashlib
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dnnlib import log
from dnnlib.errors import SteadyGANError
from dnnlib.options import declared, from_flags
from training.data.archives import stamp_of
from training.data.containers import Folder
from training.data.convert.options import ConvertOptions, PictureOptions
from training.data.convert.sources import PictureFiles
from training.data.convert.survey import Survey, open_source
from training.data.dataset import Dataset, open_dataset
from training.data.geometry import Size
from training.data.labels import Labels
from training.data.listing import user_path
from training.data.shape import trainable_size_around
from training.data.wording import collected_warnings


@dataclasses.dataclass(frozen=True)
class Found:
    path: Path
    options: PictureOptions  # those that were given, with the source of the labels settled
    sizes: list[Size]  # of each picture or frame; for pixel art, the trainable size that holds its grid
    channels: int
    labels: Labels | None  # of each file
    is_pixel_art: bool
    digest: str  # changes with the files, the labels and the options

    def as_data_set(self, size: Size) -> Dataset | None:
        """If a run at this size can read the pictures as they are."""
        is_plain = self.options in (PictureOptions(), PictureOptions(labels="none")) and set(self.sizes) == {size}
        dataset = data_set_at(self.path, size, labels=self.labels is not None) if is_plain else None
        return dataset if dataset and len(dataset) == len(self.sizes) else None  # it would leave films out

    def conversion(self, size: Size, channels: int, outdir: Path) -> ConvertOptions:
        values, name = dict(vars(self.options)), (self.path.name if self.path.is_dir() else self.path.stem)[:40]
        if self.is_pixel_art and 2 * sum(w <= size[0] and h <= size[1] for w, h in self.sizes) > len(self.sizes):
            values["transform"] = values["transform"] or "pad"  # which keeps every cell
        if channels != self.channels:
            values["channels"], name = channels, f"{name}-{channels}ch"
        dest = outdir / f"{name}-{size[0]}x{size[1]}-{self.digest}.zip"
        return ConvertOptions(str(self.path), str(dest), **values, resolution=size, skip_bad=True, refuse_blank=True)


def data_set_at(path: str | Path, size: Size, labels: bool = False) -> Dataset | None:
    with contextlib.suppress(SteadyGANError), log.silenced():
        dataset = open_dataset(path, labels)
        return dataset if dataset.shape.size == size else None
    return None


def survey(data: str | Path, flags: Mapping[str, Any], scratch: Path, cond: bool = False) -> Found:
    """Reads headers, labels and a few pictures, and leaves warning to the conversion.

    `flags` may hold others beside those of PictureOptions. `scratch` is for unpacking.
    """
    path = user_path(data)
    if not data or not path.exists():
        raise SteadyGANError(f"--data={data} does not exist. Name a folder, an archive or a film.")
    options = from_flags(PictureOptions, {name: flags.get(name) for name in declared(PictureOptions)})
    if not (cond or options.labels or options.label_column):
        options = dataclasses.replace(options, labels="none")
    with collected_warnings():
        found = Survey(source := open_source(path, scratch / "unwritten.zip", scratch, options), options)
        labels, names = found.read_labels(list(found.headers)), found.names(found.headers)
        if cond and labels is None:
            if source.offers_labels and not options.labels:
                # They are faulty, as the warnings will say, and folders are no stand-in.
                raise SteadyGANError(f"--cond needs labels. Correct the metadata in {path}, or give --labels.")
            if options.labels or not any("/" in name.removeprefix(source.wrapper) for name in names):
                raise SteadyGANError(
                    f"--cond needs labels, and {path} has none. Put each class in a folder of its own, "
                    "or give --labels=FILE."
                )
            options = found.options = dataclasses.replace(options, labels="folders")
            labels = found.read_labels(list(found.headers))

    def size_of(index: int) -> Size:
        width, height = found.headers[index][:2]
        return trainable_size_around(width // found.zoom, height // found.zoom) if found.zoom else (width, height)

    every_size = (size for index in found.headers for size in [size_of(index)] * found.picture_count(index))
    sizes, are_files = list(itertools.islice(every_size, options.max_images)), isinstance(source, PictureFiles)
    files = [path / name for name in (names if are_files else sorted(Folder(path).names))] if path.is_dir() else [path]
    stamps = [(str(file), *stamp_of(file)) for file in files]
    classes = (labels.values.tolist(), labels.class_names) if labels else None
    digest = hashlib.sha256(ascii((stamps, classes, options, len(sizes))).encode()).hexdigest()[:10]
    return Found(path, options, sizes, found.channels, labels, bool(found.zoom), digest)
