"""The pictures to project, and where the results of each one go."""

import io
from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, ImageOps

from dnnlib.errors import SteadyGANError
from dnnlib.images import to_pillow
from training.data.colour import WHITE
from training.data.containers import Folder
from training.data.decode import Decoded, Header, decode, picture_file, to_array
from training.data.formats import is_picture_suffix, suffix_of
from training.data.geometry import Fit, apply_fit, plan_fit
from training.data.listing import natural_order
from training.data.shape import DataShape
from training.inference.changes import announce_changes, headers_of


@dataclass(frozen=True)
class Target:
    name: str
    path: Path
    outdir: Path

    def read(self, shape: DataShape) -> np.ndarray:
        return read_target(self.path, shape)


def fitted_target(content: bytes, shape: DataShape) -> np.ndarray:
    """A picture file, cropped and resized as `steadygan dataset --transform=center-crop` would: uint8 [H, W, C]."""
    image = to_pillow(to_array(decode(content, shape.channels, WHITE).image))
    return to_array(apply_fit(Decoded(image), _fit(image.size, shape), "lanczos", (0, 0, 0, 0)))


def read_target(picture: str | Path | Image.Image, shape: DataShape) -> np.ndarray:
    if not isinstance(picture, Image.Image):
        with picture_file(picture) as content:
            return fitted_target(content, shape)
    ImageOps.exif_transpose(picture).save(file := io.BytesIO(), "TIFF")  # it holds most modes, and a colour profile
    return fitted_target(file.getvalue(), shape)


def announce_fitting(targets: list[Target], shape: DataShape) -> None:
    def of_geometry(header: Header) -> list[str]:
        size, changes = (header.width, header.height), []
        kept = _fit(size, shape).crop[2:]
        if kept != size:
            changes.append("cropped about the centre, to the network's proportions")
        if kept != (shape.width, shape.height):
            changes.append(f"resized to the network's {shape.width}x{shape.height}")
        return changes

    announce_changes(headers_of(each.path for each in targets), shape.channels, of_geometry)


def _fit(size: tuple[int, int], shape: DataShape) -> Fit:
    fit = plan_fit(size, (shape.width, shape.height), "center-crop")
    assert fit is not None  # only center-crop-wide leaves pictures out
    return fit


def find_targets(source: Path, outdir: Path) -> list[Target]:
    """One picture's results go into `outdir`; those of a folder's into a folder each, named after the picture."""
    if not source.exists():
        raise SteadyGANError(f"{source} does not exist. Name a picture, or a folder of pictures.")
    if not source.is_dir():
        return [Target(source.name, source, outdir)]
    if source.resolve() == outdir.resolve():
        raise SteadyGANError(
            f"--outdir is {source} itself, where results would mix with the pictures. Write elsewhere."
        )
    files = Folder(source, outdir.resolve()).names
    names = sorted((name for name in files if is_picture_suffix(suffix_of(name))), key=natural_order)
    if not names:
        raise SteadyGANError(f"{source} holds no pictures.")
    folders = [str(PurePosixPath(name).with_suffix("")) for name in names]
    uses = Counter(folder.casefold() for folder in [*folders, *names])
    # cat.jpg and cat.png keep their suffixes, so as not to share a folder.
    return [
        Target(name, source / name, outdir / (folder if uses[folder.casefold()] == 1 else name))
        for name, folder in zip(names, folders, strict=True)
    ]
