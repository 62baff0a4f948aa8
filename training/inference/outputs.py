"""Telling our earlier results from other files, by the way in which they were encoded.

Most results carry no mark, so those of every release are known by the same signs.
"""

import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

from PIL import Image

from dnnlib.errors import SteadyGANError
from dnnlib.marks import source_in_mark
from training.checkpoints.rosinality import EXPORT_MARK
from training.engine.folder import images_of, policy_of
from training.engine.snapshot import read_snapshot

VIDEO_MARK = b'<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="SteadyGAN"/>'
SOUND_MARK = "SteadyGAN"  # names the sound track: a comment on the file would outlast a user's change of the sound
_OUR_SOUND = b"soun" + bytes(12) + SOUND_MARK.encode()


def is_marked(path: Path) -> bool:
    """Whether it is a picture, a film or another result that is just as we wrote it, and tied to no source."""
    return source_in_mark(path) == ""


def is_picture(path: Path, size: tuple[int, int] | None = None) -> bool:
    return is_marked(path)


def is_video(path: Path) -> bool:
    head = _head(path, 1 << 25)  # an MP4's index comes first, and takes up to 16 bytes a frame, and more with sound
    if head[4:8] == b"ftyp":
        index, settings, _ = head.partition(b" crf=16.0 ")  # x264 notes its settings in the first frame
        return bool(settings) and b"moov" in index and b"soun" not in index.replace(_OUR_SOUND, b"")
    try:
        with Image.open(path, formats=["GIF", "WEBP"]) as image:
            if image.info.get("xmp") == VIDEO_MARK:  # a WebP of equal frames is stored as a still picture
                return True
            if image.info.get("loop") != 0 or image.info.keys() & {"comment", "exif", "xmp", "icc_profile"}:
                return False
            # Pillow leaves a GIF's colour depth, and a WebP's background, at zero.
            return not head[10] & 0x70 if image.format == "GIF" else image.info.get("background") == (0, 0, 0, 0)
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def is_styles(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist() in (["w.npy"], ["w.npy", "names.npy"])
    except zipfile.BadZipFile:
        return False


def is_export(path: Path) -> bool:
    """In any format. A whole snapshot is none, and nor is another trainer's file."""
    head = _head(path, 1 << 20)
    if head[4:9] == b"\0\0\0\0{":
        try:
            return read_snapshot(path, tensors=False).run is None
        except SteadyGANError:
            return False
    if head.startswith(b"PK"):
        return EXPORT_MARK.encode() in head[:256]  # the first value in its pickle, which comes first
    is_pickle = head.startswith(b"\x80\x03") and b"Part of SteadyGAN" in head  # in the source that it embeds
    return is_pickle or (b"\x12\x07pytorch" in head[:16] and b"\n\ntruncation" in head)  # ONNX's producer, and an input


def _head(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def check_outputs(
    outputs: Iterable[Path], is_result: Callable[[Path], bool], force: bool, inputs: Iterable[Path] = ()
) -> None:
    """An output may replace an earlier result or an empty file; with `force` any file, and even an input."""
    read = {_identity(path): path for path in inputs if path.exists()}
    folders: set[Path] = set()
    for path in outputs:
        if path.parent not in folders:
            _check_folder(path.parent)
            folders.add(path.parent)
        if not path.exists():
            continue
        if not path.is_file():
            kind = "a folder" if path.is_dir() else "a device or a pipe"
            raise SteadyGANError(f"{path} is {kind}, so no file of that name can be written.")
        if force:
            continue
        if _identity(path) in read:
            raise SteadyGANError(
                f"Writing {path} would replace the input {read[_identity(path)]}. Write elsewhere, or add --force."
            )
        if path.stat().st_size and not is_result(path):
            raise SteadyGANError(
                f"{path} exists and is no earlier result of this command, so nothing was written. "
                "Write elsewhere, or add --force to replace it."
            )


def check_export_name(output: Path) -> None:
    if images_of(output) is not None:
        raise SteadyGANError(f"Names like {output.name} are kept for a run's own snapshots. Choose another.")


def _check_folder(folder: Path) -> None:
    for place in (folder.resolve(), *folder.resolve().parents):
        policy_of(place).require("results", place)
    for place in (folder, *folder.parents):
        if place.exists() and not place.is_dir():
            raise SteadyGANError(f"{place} is a file, and the results need a folder there. Write elsewhere.")


def _identity(path: Path) -> tuple[int, int] | Path:
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()  # some network drives have no inodes
