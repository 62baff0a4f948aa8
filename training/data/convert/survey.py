"""What a source holds, as far as that is known before a size is chosen."""

from collections.abc import Sequence
from pathlib import Path

from dnnlib.errors import SteadyGANError
from training.data.archives import Zip, is_npz, is_zip, starts_with
from training.data.containers import Container, Folder
from training.data.convert import arrays, downloads, sources
from training.data.convert.options import PictureOptions, parse_colour
from training.data.convert.sources import Source
from training.data.decode import Header, channels_needed
from training.data.formats import BadPictureError
from training.data.labels import Labels
from training.data.listing import user_path
from training.data.wording import listed, with_progress


def open_source(path: Path, destination: Path, scratch: Path) -> Source:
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
        sources.check_packed_start(path)
        raise SteadyGANError(
            f"{path} is not a source that can be read. --source takes a folder of pictures, a zip, a tar (plain, "
            "gzip, bzip2 or xz), a .npy or .npz file, IDX images, a Parquet file or an LMDB folder."
        )
    is_cifar = any(name.endswith(downloads.CIFAR_BATCHES[0]) for name in container.names)
    return downloads.read_cifar(container) if is_cifar else sources.PictureFiles(container)


class Survey:
    """Making one reads the headers. Pictures go by their index in the source."""

    def __init__(self, source: Source, options: PictureOptions) -> None:
        self.source, self.options = source, options
        count = min(len(source.names), options.max_images or len(source.names))
        found = dict(enumerate(with_progress("Checking", source.headers(count), count)))
        self.headers = {index: header for index, header in found.items() if isinstance(header, Header)}
        self.bad = {index: error for index, error in found.items() if isinstance(error, BadPictureError)}
        self.background = parse_colour(options.background or "white")
        self.channels = options.channels or self._natural_channels()

    def _natural_channels(self) -> int:
        headers = set(self.headers.values())
        if any(header.transparent for header in headers) and self.source.stated_channels() == 4:
            return 4
        if self.options.transform == "pad":  # the background shows there too
            headers = {header._replace(transparent=True) for header in headers}
        return channels_needed(list(headers), self.background)

    def read_labels(self, indices: Sequence[int]) -> Labels | None:
        source, choice, column = self.source, self.options.labels, self.options.label_column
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
