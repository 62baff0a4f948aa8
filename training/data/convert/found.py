"""The pictures that `train --time` is given, before it has chosen their size."""

import contextlib
import dataclasses
import hashlib
import itertools
from pathlib import Path

from dnnlib import log
from dnnlib.errors import SteadyGANError
from dnnlib.options import declared
from training.data.containers import Folder
from training.data.convert.options import ConvertOptions, PictureOptions
from training.data.convert.sources import PictureFiles, labels_from_folders
from training.data.convert.survey import Survey, open_source
from training.data.dataset import open_dataset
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
    are_files: bool  # and no arrays, which often hold digits or letters
    is_pixel_art: bool
    has_films: bool
    digest: str  # changes with the files, the labels and the options

    def is_ready(self, size: Size) -> bool:
        """Whether a run at this size can read the pictures as they are."""
        is_plain = self.options in (PictureOptions(), PictureOptions(labels="none")) and not self.has_films
        if set(self.sizes) == {size} and self.are_files and is_plain:
            with contextlib.suppress(SteadyGANError), log.silenced():
                shape = open_dataset(self.path, labels=self.labels is not None).shape
                return (shape.width, shape.height) == size
        return False

    def conversion(self, size: Size, dest: Path) -> ConvertOptions:
        values = dict(vars(self.options))
        if self.is_pixel_art and 2 * sum(w <= size[0] and h <= size[1] for w, h in self.sizes) > len(self.sizes):
            values["transform"] = values["transform"] or "pad"  # which keeps every cell
        return ConvertOptions(str(self.path), str(dest), **values, resolution=size, skip_bad=True, refuse_blank=True)


def survey(data: str | Path, options: PictureOptions, scratch: Path, cond: bool = False) -> Found:
    """Reads headers, labels and a few pictures, and leaves warning to the conversion. `scratch` is for unpacking."""
    path = user_path(data)
    if not data or not path.exists():
        raise SteadyGANError(f"--data={data} does not exist. Name a folder, an archive or a film.")
    options = PictureOptions(**{name: getattr(options, name) for name in declared(PictureOptions)})
    if not (cond or options.labels or options.label_column):
        options = dataclasses.replace(options, labels="none")
    with collected_warnings():
        found = Survey(source := open_source(path, scratch / "unwritten.zip", scratch, options), options)
        labels, names = found.read_labels(list(found.headers)), found.names(found.headers)
        if cond and labels is None:
            if options.labels or not any("/" in name.removeprefix(source.wrapper) for name in names):
                raise SteadyGANError(
                    f"--cond needs labels, and {path} has none. Put each class in a folder of its own, "
                    "or give --labels=FILE."
                )
            labels, options = labels_from_folders(names, source.wrapper), dataclasses.replace(options, labels="folders")

    def size_of(index: int) -> Size:
        width, height = found.headers[index][:2]
        return trainable_size_around(width // found.zoom, height // found.zoom) if found.zoom else (width, height)

    every_size = (size for index in found.headers for size in [size_of(index)] * found.picture_count(index))
    sizes, are_files = list(itertools.islice(every_size, options.max_images)), isinstance(source, PictureFiles)
    files = [path / name for name in (names if are_files else sorted(Folder(path).names))] if path.is_dir() else [path]
    stamps = [(str(file), (status := file.stat()).st_size, status.st_mtime_ns) for file in files]
    classes = (labels.values.tolist(), labels.class_names) if labels else None
    digest = hashlib.sha256(ascii((stamps, classes, options, len(sizes))).encode()).hexdigest()[:10]
    return Found(path, options, sizes, found.channels, labels, are_files, bool(found.zoom), bool(source.films), digest)
