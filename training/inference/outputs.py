"""What a command may replace: its own earlier results, which it knows by their marks."""

import contextlib
from collections.abc import Callable, Iterable
from pathlib import Path

from dnnlib.errors import SteadyGANError
from dnnlib.marks import source_in_mark
from training.engine.folder import images_of, policy_of
from training.engine.model import SavedModel
from training.engine.snapshot import Snapshot, read_snapshot, write_snapshot


def is_marked(path: Path) -> bool:
    """Whether it is a picture, a film or another result that is just as we wrote it, and tied to no source."""
    return source_in_mark(path) == ""


def made_from(source: str) -> Callable[[Path], bool]:
    """Weights and projections can take hours to make again, so only one of the same source replaces them."""
    return lambda path: _source_of(path) == source


def _source_of(path: Path) -> str | None:
    """safetensors allows nothing after the tensors, so there the mark is in the header, under the file's checksum."""
    if (source := source_in_mark(path)) is not None:
        return source
    with contextlib.suppress(SteadyGANError):
        return read_snapshot(path).made_from or None
    return None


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
            fault = (
                "was made from another network or picture"
                if _source_of(path)
                else "is no earlier result of this command"
            )
            raise SteadyGANError(
                f"{path} exists and {fault}, so nothing was written. Write elsewhere, or add --force to replace it."
            )


def write_generator(path: Path, model: SavedModel, source: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_snapshot(path, Snapshot(model, None, source))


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
