"""The formats that public data sets come in: MNIST's IDX, CIFAR-10's pickles, LSUN's LMDB, Hugging Face's Parquet."""

import contextlib
import gzip
import io
import json
import math
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dnnlib.errors import SteadyGANError, import_extra
from dnnlib.log import warn
from dnnlib.restricted_pickle import ARRAY_NAMES, as_array, parse
from training.data.archives import reporting_damage
from training.data.containers import Container, Folder
from training.data.convert.arrays import MAX_UNPACKED_BYTES, Arrays
from training.data.convert.sources import Source
from training.data.formats import BadPictureError, attempt, check_file_size, is_picture_suffix, suffix_of
from training.data.label_tables import find_column, one_label, wanted_columns
from training.data.labels import Labels, encode_labels, tidy_name

_IDX_OF_BYTES = b"\0\0\x08"
CIFAR_BATCHES = [f"data_batch_{number}" for number in range(1, 6)]
_ROWS_AT_ONCE = 64
_SPLIT = re.compile(r"(?<![a-z])(train|validation|test)(?![a-z])")


def is_idx(path: Path) -> bool:
    with _open_idx(path) as file:
        return file.read(3) == _IDX_OF_BYTES


def read_idx(path: Path) -> Arrays:
    """Labels come from the file beside it whose name has `labels` for `images`. 28×28 is padded to 32×32."""
    images = _read_idx_array(path, axes=3, content="images")[..., None]
    if images.shape[1:3] == (28, 28):
        images = np.pad(images, [(0, 0), (2, 2), (2, 2), (0, 0)])
        warn("The 28x28 pictures are padded with black to 32x32.")
    sibling = path.name.replace("images", "labels").replace("idx3", "idx1").removesuffix(".gz")
    candidates = [path.with_name(sibling + suffix) for suffix in (".gz", "")]
    label_file = next((file for file in candidates if file.is_file() and file != path), None)
    if label_file is None:
        warn(f"No IDX file of labels lies beside {path.name}.")
        return Arrays(images)
    labels = _read_idx_array(label_file, axes=1, content="labels")
    if len(labels) != len(images):
        raise SteadyGANError(
            f"{label_file} has {len(labels):,} labels, but {path.name} has {len(images):,} pictures. "
            "Use two files that belong together."
        )
    return Arrays(images, Labels(labels.astype(np.int64)))


def _read_idx_array(path: Path, axes: int, content: str) -> np.ndarray:
    with _open_idx(path) as file:
        if file.read(4) != _IDX_OF_BYTES + bytes([axes]):
            raise SteadyGANError(f"{path} is not an IDX file of {content}. --source takes the file of images.")
        shape = struct.unpack(f">{axes}I", file.read(4 * axes))
        size = math.prod(shape)
        if not 0 < size <= MAX_UNPACKED_BYTES:
            raise SteadyGANError(f"{path} claims {size:,} bytes, and 1 to {MAX_UNPACKED_BYTES:,} can be read.")
        data = file.read(size)
        if len(data) < size or file.read(1):  # reading on also makes gzip check its sum
            raise EOFError("its length is not what its header says")
    return np.frombuffer(data, np.uint8).reshape(shape)


@contextlib.contextmanager
def _open_idx(path: Path) -> Iterator[io.BufferedIOBase]:
    with path.open("rb") as file, reporting_damage(path):
        yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file


def read_cifar(container: Container) -> Arrays:
    """The training images of `cifar-10-python.tar.gz`, packed or unpacked. Its pickles can run no code here."""
    members = {name.rpartition("/")[2]: member for member, name in enumerate(container.names)}
    images, numbers, class_names = [], [], []
    name = "batches.meta"
    try:
        if name in members:
            class_names = [tidy_name(item) for item in _unpickled(container.read(members[name]))["label_names"]]
        for name in CIFAR_BATCHES:
            if name not in members:
                raise SteadyGANError("it is missing")
            batch = _unpickled(container.read(members[name]))
            images.append(as_array(batch["data"], "its data").reshape(len(batch["labels"]), 3, 32, 32))
            numbers += [int(number) for number in batch["labels"]]
    except (SteadyGANError, KeyError, TypeError, ValueError) as error:
        raise SteadyGANError(
            f"{name} in {container.path} is not as CIFAR-10 has it ({error}). Download the archive again."
        ) from None
    source = Arrays(np.concatenate(images).transpose(0, 2, 3, 1))
    source.own_labels = encode_labels(source.names, numbers, str(container.path), class_names)
    return source


def _unpickled(data: bytes) -> Any:
    return parse(data, {*ARRAY_NAMES, "_codecs.encode"}, python2=True)[0]


class Lsun(Source):
    """An LMDB folder whose values are picture files."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._transaction() as transaction:
            self._keys = [bytes(key) for key in transaction.cursor().iternext(values=False)]
        super().__init__([key.decode(errors="backslashreplace") for key in self._keys])

    def contents(self, indices: Sequence[int]) -> Iterator[bytes | BadPictureError]:
        with self._transaction() as transaction:
            for index in indices:
                yield attempt(_stored_file, transaction.get(self._keys[index]))

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[Any]:
        lmdb = import_extra("lmdb", "lmdb", "Reading an LMDB folder")
        try:
            with lmdb.open(str(self._path), readonly=True, lock=False) as database:
                # LMDB maps the file into memory, so reading past a cut would kill the process.
                needed = (database.info()["last_pgno"] + 1) * database.stat()["psize"]
                if (self._path / "data.mdb").stat().st_size < needed:
                    raise lmdb.Error("data.mdb is truncated")
                with database.begin(buffers=True) as transaction:
                    yield transaction
        except lmdb.Error as error:
            raise SteadyGANError(f"Cannot read {self._path} ({error}). Download or unpack it again.") from None


def parquet_files(folder: Folder) -> list[Path]:
    """Empty if the folder is rather one of pictures with a table beside them."""
    sizes = dict(zip(folder.names, folder.sizes, strict=True))
    tables = sorted(name for name in sizes if suffix_of(name) == ".parquet" and not name.endswith("metadata.parquet"))
    picture_bytes = sum(size for name, size in sizes.items() if is_picture_suffix(suffix_of(name)))
    return [folder.path / name for name in tables] if sum(sizes[name] for name in tables) > picture_bytes else []


class Parquet(Source):
    """A column of picture files, and perhaps one of labels."""

    has_columns = True

    def __init__(self, files: list[Path]) -> None:
        self._files = files
        names = []
        for path in files:
            with _open_parquet(path) as table:
                names += [f"{path.name}, row {row}" for row in range(table.metadata.num_rows)]
        super().__init__(names)
        with _open_parquet(files[0]) as table:
            self._schema = table.schema_arrow
        columns = [field.name for field in self._schema if _holds_files(field.type)]
        if not columns:
            raise SteadyGANError(
                f"{files[0]} has no column of picture files, only {', '.join(self._schema.names)}. "
                "If it lists paths or addresses, gather those pictures in a folder first."
            )
        self._picture_column = "image" if "image" in columns else columns[0]
        if len(columns) > 1:
            warn(f"Of the columns {', '.join(columns)}, {self._picture_column} is used.")
        splits = {split for path in files for split in _SPLIT.findall(f"{path.parent.name}/{path.name}")}
        if len(splits) > 1:
            warn(f"The splits {', '.join(sorted(splits))} are joined. For one, give it a folder.")

    def contents(self, indices: Sequence[int]) -> Iterator[bytes | BadPictureError]:
        for cell in self._cells(self._picture_column, indices):
            yield attempt(_stored_file, cell["bytes"] if isinstance(cell, dict) else cell)

    def labels(self, indices: Sequence[int], column: str | None) -> Labels | None:
        origin = str(self._files[0] if len(self._files) == 1 else self._files[0].parent)
        others = [name for name in self._schema.names if name != self._picture_column]
        places = [find_column(others, each, origin) for each in wanted_columns(column, others)]
        if not (chosen := [others[place] for place in places if place is not None]):
            if others:
                warn(f"For labels, give --label-column one of: {', '.join(others)}.")
            return None
        rows = zip(*(self._cells(name, indices) for name in chosen), strict=True)
        cells = [None if row == (-1,) else one_label(row) for row in rows]  # -1 is Hugging Face's mark for no label
        if all(cell is None for cell in cells) and column is None:
            return None
        return encode_labels([self.names[index] for index in indices], cells, origin, self._class_names(chosen[0]))

    def _class_names(self, column: str) -> list[str]:
        try:
            features = json.loads(self._schema.metadata[b"huggingface"])["info"]["features"]
            return [tidy_name(name) for name in features[column]["names"]]
        except (TypeError, KeyError, ValueError):  # the file is from elsewhere, or the column has no names
            return []

    def _cells(self, column: str, indices: Sequence[int]) -> Iterator[Any]:
        wanted, last, index = set(indices), max(indices, default=0), 0
        for path in self._files:
            with _open_parquet(path) as table:
                if column not in table.schema_arrow.names:
                    raise SteadyGANError(
                        f"{path} lacks the column {column}, which {self._files[0].name} has. "
                        "Name one Parquet file, or a folder of files with the same columns."
                    )
                for batch in table.iter_batches(_ROWS_AT_ONCE, columns=[column]):
                    for cell in batch.column(0).to_pylist():
                        if index in wanted:
                            yield cell
                        index += 1
                    if index > last:
                        return


def _stored_file(data: Any) -> bytes:
    if data is None:
        raise BadPictureError("the row holds no picture, at most a path")
    check_file_size(len(data))
    return bytes(data)


def _holds_files(kind: Any) -> bool:
    if str(kind).startswith("struct") and kind.get_field_index("bytes") >= 0:
        kind = kind.field("bytes").type
    return str(kind) in ("binary", "large_binary", "binary_view")


@contextlib.contextmanager
def _open_parquet(path: Path) -> Iterator[Any]:
    arrow, parquet = (import_extra(name, "parquet", "Reading Parquet") for name in ("pyarrow", "pyarrow.parquet"))
    try:
        with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as table:
            yield table
    except (arrow.ArrowException, OSError) as error:
        raise SteadyGANError(f"Cannot read {path} ({error}). Download it again.") from None
