"""What a source holds, as far as that is known before a size is chosen."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from dnnlib.errors import SteadyGANError
from training.data.appearance import pixel_art_zoom, visible_background
from training.data.archives import Zip, is_npz, is_zip, starts_with
from training.data.colour import WHITE
from training.data.containers import Container, Folder
from training.data.convert import arrays, downloads, films, sources
from training.data.convert.options import PictureOptions, parse_colour
from training.data.convert.sources import Source
from training.data.decode import Header, channels_needed
from training.data.formats import BadPictureError
from training.data.labels import Labels
from training.data.listing import is_film, user_path
from training.data.wording import counted, listed, with_progress


def open_source(path: Path, destination: Path, scratch: Path, options: PictureOptions) -> Source:
    """Recognised by content. `destination`, a resolved path, is never read. `scratch` outlives the source."""
    container: Container
    if path.is_dir():
        if (path / "data.mdb").is_file():
            return downloads.Lsun(path)
        container = Folder(path, leave_out=destination)
        if container.links_left_out and not destination.is_relative_to(path.resolve()):
            raise SteadyGANError(
                f"The source has links that lead into the destination:{listed(container.links_left_out)}\n"
                "Choose another --dest."
            )
        if files := downloads.parquet_files(container):
            return downloads.Parquet(files)
    elif not path.is_file():
        raise SteadyGANError(f"The source {path} is a pipe or a device. Save it as a file first.")
    elif is_film(path.name):
        container = Folder(path.parent, only=path.name)
    elif starts_with(path, b"PAR1"):
        return downloads.Parquet([path])
    elif starts_with(path, arrays.NPY_START):
        return arrays.NumpyFile(path)
    elif sources.is_tar(path):
        container = sources.Tar(path, scratch / "unpacked")
    elif is_zip(path):
        container = Zip(path)
        if is_npz(container):
            return arrays.NumpyFile(path)
    elif downloads.is_idx(path):
        return downloads.read_idx(path)
    else:
        raise SteadyGANError(
            f"{path} is not a source that can be read. That takes a folder of pictures, a film, a zip, a tar (plain, "
            "gzip, bzip2 or xz), a .npy or .npz file, IDX images, a Parquet file or an LMDB folder."
        )
    is_cifar = any(name.endswith(downloads.CIFAR_BATCHES[0]) for name in container.names)
    return (
        downloads.read_cifar(container) if is_cifar else sources.PictureFiles(container, scratch, options.film_fps != 0)
    )


class Survey:
    """Making one reads the headers and a few pictures. Pictures and films go by their index in the source."""

    def __init__(self, source: Source, options: PictureOptions) -> None:
        self.source, self.options = source, options
        count = min(len(source.names), options.max_images or len(source.names))
        found = dict(enumerate(with_progress("Checking", source.headers(count), count)))
        self.headers = {index: header for index, header in found.items() if isinstance(header, Header)}
        self.bad = {index: error for index, error in found.items() if isinstance(error, BadPictureError)}
        if not self.headers:
            raise SteadyGANError(
                f"{self.describe_bad()}\nThat leaves none to convert." if self.bad else "The source is empty."
            )
        stills = {index: header for index, header in self.headers.items() if index not in source.films}
        self.background = parse_colour(options.background) if options.background else WHITE
        if options.background is None and (options.channels or source.channels) != 4:
            self.background = visible_background(stills, source.contents)
        self.channels = options.channels or self._natural_channels()
        may_be_art = options.resize_filter in (None, "nearest") and not source.films
        self.zoom = pixel_art_zoom(stills, source.contents) if may_be_art else None
        self.film_rate = options.film_fps or films.default_rate(source.films.values())

    def names(self, indices: Iterable[int]) -> list[str]:
        return [self.source.names[index] for index in indices]

    def picture_count(self, index: int) -> int:
        return self.source.films[index].frame_count(self.film_rate) if index in self.source.films else 1

    def causes_of_bad(self) -> list[str]:
        return [f"{self.source.names[index]}: {self.bad[index]}" for index in sorted(self.bad)]

    def describe_bad(self) -> str:
        return f"{counted(len(self.bad), 'picture')} cannot be read:{listed(self.causes_of_bad())}"

    def _natural_channels(self) -> int:
        headers = set(self.headers.values())
        if any(header.transparent for header in headers) and self.source.channels == 4:
            return 4
        if self.options.transform == "pad":  # the background shows there too
            headers = {header._replace(transparent=True) for header in headers}
        return channels_needed(list(headers), self.background)

    def read_labels(self, indices: Sequence[int]) -> Labels | None:
        labels = self._labels_as_written(indices)
        return labels and labels.settled(self.options.label_names)

    def _labels_as_written(self, indices: Sequence[int]) -> Labels | None:
        source, choice, column = self.source, self.options.labels, ",".join(self.options.label_column or ()) or None
        if choice is not None and choice not in ("none", "folders"):
            path = user_path(choice)
            if path.suffix.lower() == ".npy" and column is None:
                return arrays.read_npy_labels(path, source, indices)
            return sources.read_label_file(path, column, source, indices)
        if column is not None and not (choice is None and source.has_columns):
            raise SteadyGANError(
                "--label-column needs --labels=FILE.csv, or a source with columns: Parquet, .npz, or a folder "
                "with a metadata.csv or a metadata.jsonl."
            )
        if choice == "folders":
            return sources.labels_from_folders([source.names[index] for index in indices], source.wrapper)
        return None if choice == "none" else source.labels(indices, column)
