"""What a conversion is asked to do. Reading this imports neither PyTorch nor NumPy."""

import os
import re
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from dnnlib.errors import SteadyGANError
from dnnlib.options import Option, declared, is_word, shown
from training.data.wording import command_line

_SIDE: dict[str, Any] = {"low": 1, "high": 65_536}


def parse_resolution(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,9})(?:\s*[xX×,]\s*([0-9]{1,9}))?\s*", text)
    size = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not all(1 <= side <= _SIDE["high"] for side in size):
        raise SteadyGANError(
            f"--resolution is written like 256 or 384x256, with at most {_SIDE['high']:,} a side, not {shown(text)}."
        )
    return size


def parse_colour(text: str) -> tuple[int, int, int]:
    """A CSS colour, such as `black` or `#ff8000`, or `255,128,0`."""
    from PIL import ImageColor

    for spelling in (text, f"rgb({text})", f"#{text}"):
        try:
            values = ImageColor.getrgb(spelling.strip())
        except ValueError:
            continue
        if len(values) == 3 and max(values) <= 255:
            return values[0], values[1], values[2]
    raise SteadyGANError(f"--background takes an opaque colour like black, '#ff8000' or 255,128,0, not {shown(text)}.")


def _path(value: Any) -> Any:
    if value == "":
        raise ValueError("is empty. Give it a path")
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _labels(value: Any) -> Any:
    return next((word for word in ("none", "folders") if is_word(value, word)), _path(value))


@dataclass(frozen=True, kw_only=True)
class PictureOptions:
    """The flags that `dataset` and `train --time` share."""

    transform: Annotated[
        Literal["center-crop", "center-crop-wide", "pad", "stretch"] | None,
        Option("How a picture of another shape is fitted.", default="center-crop"),
    ] = None
    resize_filter: Annotated[
        Literal["lanczos", "box", "nearest"] | None, Option("For resizing.", default="lanczos; nearest for pixel art")
    ] = None
    channels: Annotated[
        Literal[1, 3, 4] | None, Option("Grey, RGB, or RGB with transparency.", default="3; 1 if all are grey")
    ] = None
    background: Annotated[
        str | None,
        Option(
            "Behind transparency and padding: `black`, `'#ff8000'`, `255,128,0`.",
            default="white; darker for light artwork",
            metavar="COLOUR",
        ),
    ] = None
    range: Annotated[
        tuple[float, ...] | None,
        Option(
            "The values of black and white, in pictures of more than 8 bits and in arrays.",
            low=-1e30,
            high=1e30,
            default="found",
            metavar="LOW,HIGH",
        ),
    ] = None
    labels: Annotated[
        Annotated[str, BeforeValidator(_labels)] | None,
        Option(
            "FILE is a CSV, JSON, JSON lines or .npy file.", default="the source's own", metavar="folders|none|FILE"
        ),
    ] = None
    label_column: Annotated[
        tuple[str, ...] | None,
        Option(
            "A column's title or number, or an array's name in an .npz. Several, as in `day,hills`, give vectors.",
            default="found",
            metavar="NAME",
            repeatable=True,
        ),
    ] = None
    label_names: Annotated[
        Literal["exact", "loose"] | None,
        Option(
            "For labels that may be mistakes. `exact` makes a class of each; `loose` joins `CAT` and `cat`.",
            default="refuse them",
        ),
    ] = None
    max_images: Annotated[int | None, Option("Take only the first so many.", low=1, default="all")] = None
    film_fps: Annotated[
        float | None,
        Option(
            "Frames to take from each second of a film; 0 leaves films out.",
            low=0,
            high=1000,
            default="10, or fewer to stay at 3,000 frames",
        ),
    ] = None

    def __post_init__(self) -> None:
        if self.background is not None:
            parse_colour(self.background)
        if self.range is not None and not (len(self.range) == 2 and self.range[0] < self.range[1]):
            raise SteadyGANError("--range takes two rising numbers, as in 0,4095 or -1,1.")


@dataclass(frozen=True)
class ConvertOptions(PictureOptions):
    source: Annotated[
        str,
        BeforeValidator(_path),
        Option("A folder, film, zip, tar, .npy, .npz, IDX, CIFAR-10, LSUN or Parquet source.", metavar="PATH"),
    ] = ""
    dest: Annotated[
        str, BeforeValidator(_path), Option("The zip to write, or a folder if it does not end in .zip.", metavar="PATH")
    ] = ""
    _: KW_ONLY
    resolution: Annotated[
        tuple[int, int] | None,
        Option(
            "The size of the result.", default="the pictures' own", metavar="N|WxH", parse=parse_resolution, **_SIDE
        ),
    ] = None
    width: Annotated[int | None, Option("With --height, the same as --resolution.", **_SIDE)] = None
    height: Annotated[int | None, Option("If only one side is given, the other stays as it is.", **_SIDE)] = None
    skip_bad: Annotated[bool, Option("List unreadable pictures and go on, instead of failing.")] = False
    force: Annotated[bool, Option("Replace an existing --dest or --sheet.")] = False
    workers: Annotated[
        int | None,
        Option(
            "Decoding threads. Any number gives the same bytes.", low=1, high=1024, default="one per core, up to 16"
        ),
    ] = None
    pair_by_position: Annotated[
        bool, Option("Let pix2pix pair this set with another by the pictures' order, and not by their names.")
    ] = False
    refuse_blank: bool = False  # a set of nothing but blank pictures, for those who would train on it unseen

    def __post_init__(self) -> None:
        super().__post_init__()
        width, height = self.size
        if self.resolution and (self.width or self.height):
            raise SteadyGANError("Give either --resolution, or --width and --height.")
        if self.transform and not (width and height) and not (self.transform == "stretch" and (width or height)):
            command = self.command(resolution=(width or height or 256,) * 2)
            raise SteadyGANError(f"--transform needs a resolution. For example:\n  {command}")
        if self.transform == "center-crop-wide" and (height or 0) > (width or 0):
            raise SteadyGANError(
                "center-crop-wide needs a resolution that is no taller than wide. For a tall one, run:\n  "
                + self.command(transform="center-crop")
            )

    @property
    def size(self) -> tuple[int | None, int | None]:
        return self.resolution or (self.width, self.height)

    def command(self, **changes: Any) -> str:
        """The command line for these options, with `changes`."""
        values = vars(self) | changes | ({"width": None, "height": None} if "resolution" in changes else {})
        flags = []
        for field in sorted(declared(ConvertOptions).values(), key=lambda field: field.name not in ("source", "dest")):
            if isinstance(value := values[field.name], tuple):
                value = ("x" if field.name == "resolution" else ",").join(map(str, value))
            if value != field.default and field.option.help:
                flags.append(field.flag + ("" if value is True else f"={value}"))
        return command_line("dataset", flags)
