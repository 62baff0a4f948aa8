"""The pictures to project, and where the results of each one go."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from dnnlib.errors import SteadyGANError
from dnnlib.images import to_pillow
from training.data.colour import WHITE
from training.data.decode import Decoded, Header, decode, picture_file, to_array
from training.data.geometry import Fit, apply_fit, plan_fit
from training.data.listing import natural_order
from training.data.shape import DataShape
from training.inference.inputs import announce_changes, find_pictures, headers_of


@dataclass(frozen=True)
class Target:
    name: str
    path: Path
    outdir: Path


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
    found = find_pictures(source, outdir)
    if not source.is_dir():
        return [Target(source.name, source, outdir)]
    if source.resolve() == outdir.resolve():
        raise SteadyGANError(
            f"--outdir is {source} itself, where results would mix with the pictures. Write elsewhere."
        )
    targets = [Target(path.relative_to(source).as_posix(), path, outdir / name) for path, name in found.items()]
    return sorted(targets, key=lambda target: natural_order(target.name))
