"""The mark at the end of each result, by which a command knows what it may replace.

A mark holds a checksum of all that comes before it. Editors often keep a file's metadata, and the checksum keeps
their work from passing for ours. It may also hold a digest of what the file was made from, and never holds a name.
"""

import contextlib
import hashlib
import os
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Literal

from dnnlib.files import atomic_write

Container = Literal["png", "gif", "webp", "mp4", "zip", "onnx", "pickle", "html"]  # mp4 also serves QuickTime
DIGITS = 16
_MARK = "Made by SteadyGAN from [{}], checksum {}"
_PATTERN = re.compile(rb"Made by SteadyGAN from \[([0-9a-f]*)\], checksum ([0-9a-f]{16})")
_TAIL_BYTES = 128
_PNG_TEXT, _PNG_END = b"tEXtComment\0", b"\0\0\0\0IEND\xaeB`\x82"
_LONGEST_ENDING = 4 + len(_PNG_END)


def digest(*parts: bytes | memoryview | str) -> str:
    """Stands for the source of a result in its mark."""
    each = (hashlib.sha256(part.encode() if isinstance(part, str) else part).digest() for part in parts)
    return hashlib.sha256(b"".join(each)).hexdigest()[:DIGITS]


@contextlib.contextmanager
def marked_write(path: Path, container: Container, source: str = "") -> Iterator[BinaryIO]:
    """As `atomic_write`, in a folder that need not exist. The mark goes where the format allows a remark."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        yield file
        file.flush()
        with Path(file.name).open("r+b") as written:  # another program may have written it, by that name
            _add_mark(written, container, source)


def source_in_mark(path: Path) -> str | None:
    """Empty if the mark names none. None if the file has no mark, or has been changed since."""
    with path.open("rb") as file:
        start = file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        tail = file.read()
        found = _PATTERN.search(tail)
        if found is None or len(tail) - found.end() > _LONGEST_ENDING:
            return None
        return found[1].decode() if _checksum(file, start + found.start()) == found[2].decode() else None


def _add_mark(file: BinaryIO, container: Container, source: str) -> None:
    size, length = file.seek(0, os.SEEK_END), len(_MARK.format(source, "0" * DIGITS))
    padding = bytes(length % 2)
    # How many closing bytes the remark goes in front of or replaces, and what comes before and after its text.
    overwritten, before, after = {
        "png": (len(_PNG_END), struct.pack(">I", len(_PNG_TEXT) - 4 + length) + _PNG_TEXT, _PNG_END),
        "gif": (1, b"!\xfe" + bytes([length]), b"\0;"),  # a comment extension
        "webp": (0, b"note" + struct.pack("<I", length), padding),  # readers skip a chunk that they do not know
        "mp4": (0, struct.pack(">I", 8 + length) + b"free", b""),
        "zip": (2, struct.pack("<H", length), b""),  # the archive's comment
        "onnx": (0, b"\x32" + bytes([length]), b""),  # the model's doc_string
        "pickle": (0, b"", b""),  # readers stop at the end of the pickle
        "html": (0, b"<!-- ", b" -->\n"),
    }[container]
    if container == "webp":
        file.seek(4)
        file.write(struct.pack("<I", size + length + len(padding)))
    file.seek(size - overwritten)
    file.write(before)
    mark = _MARK.format(source, _checksum(file, file.tell())).encode()
    crc = struct.pack(">I", zlib.crc32(_PNG_TEXT + mark)) if container == "png" else b""
    file.write(mark + crc + after)


def _checksum(file: BinaryIO, count: int) -> str:
    """Of the first `count` bytes. It leaves the file at their end."""
    file.seek(0)
    checksum = hashlib.sha256()
    while chunk := file.read(min(count - file.tell(), 1 << 20)):
        checksum.update(chunk)
    return checksum.hexdigest()[:DIGITS]
