"""The options that several commands, the Python API and the studio share. Reading them does not import PyTorch."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from dnnlib.options import Option, shown

LARGEST_SEED = 2**32 - 1  # NumPy's legacy generator takes no more
MOST_SEEDS = 10_000_000
LARGEST_SIDE = 8192  # of a canvas, but for networks that draw at any size
MOST_STYLES = 1024
LONGEST_NAME = 200


def number_list(text: str) -> tuple[int, ...]:
    """`0,3,5-9`; ranges include both ends."""
    numbers: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,10})\s*(?:-\s*(\d{1,10})\s*)?", part)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
        if not first <= last <= LARGEST_SEED:
            raise ValueError(f"takes numbers and rising ranges up to {LARGEST_SEED}, as in 0,3,5-9; not {shown(part)}")
        if len(numbers) + last - first >= MOST_SEEDS:
            raise ValueError(f"must have at most {MOST_SEEDS:,} values")
        numbers += range(first, last + 1)
    return tuple(numbers)


def _some(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise ValueError("must not be empty")
    return values


NOT_EMPTY = AfterValidator(_some)


def numbers(help: str, most: int = MOST_SEEDS, **more: Any) -> Option:
    """For a list of seeds."""
    return Option(help, low=0, high=LARGEST_SEED, parse=number_list, metavar="LIST", most=most, **more)


def style_numbers(help: str, default: str = "") -> Option:
    """For a list of styles, whose range is the network's."""
    return Option(help, most=MOST_STYLES, default=default, parse=number_list, metavar="STYLES")


def pair(example: str) -> BeforeValidator:
    def check(value: Any) -> Any:
        if not isinstance(value, tuple | list) or len(value) != 2:
            raise ValueError(f"must be two numbers, as in {example}; not {shown(value)}")
        return tuple(value)

    return BeforeValidator(check)


def split_at(pattern: str) -> Callable[[str], Any]:
    return lambda text: parts if len(parts := re.split(pattern, text)) > 1 else text


def _square(value: Any) -> Any:
    return (value, value) if isinstance(value, int) or str(value).isdecimal() else value


def _one_line(name: str) -> str:
    if not name.strip() or len(name) > LONGEST_NAME or any(letter < " " for letter in name):
        raise ValueError(f"needs 1 to {LONGEST_NAME} characters, on one line; {shown(name)} will not do")
    return name


def _as_text(*kinds: type) -> BeforeValidator:
    """Python callers may give these in place of the flag's text."""
    return BeforeValidator(lambda value: str(value) if isinstance(value, kinds) else value)


SEED: dict[str, Any] = {"low": 0, "high": LARGEST_SEED}
FPS_LIMITS: dict[str, Any] = {"low": 1, "high": 240}
TRUNCATION: dict[str, Any] = {"low": -1000, "high": 1000}
MOVE: dict[str, Any] = {"low": -1_000_000, "high": 1_000_000}

Seed = Annotated[int, Option(**SEED)]
Numbers = Annotated[tuple[int, ...], NOT_EMPTY]
Seeds = Annotated[Numbers, numbers("One picture each, as in 0,3,5-9.")]
Name = Annotated[str, AfterValidator(_one_line)]
Shift = Annotated[tuple[float, float], pair("0.25,-0.1")]
Easing = Literal["spline", "linear", "smooth"]
Fps = Annotated[float, Option(**FPS_LIMITS)]
Truncation = Annotated[float, Option("Below 1, pictures are cleaner and less varied.", flag="--trunc", **TRUNCATION)]
Size = Annotated[
    tuple[int, int],
    pair("1920x1080"),
    BeforeValidator(_square),
    Option(
        "The canvas, in pixels; one number gives a square. Pictures are never stretched to fill it.",
        low=1,
        high=99_999,
        default="the network's",
        metavar="WxH",
        parse=split_at("[xX×]"),
    ),
]
Fit = Annotated[
    Literal["extend", "crop"],
    Option(
        "How to fill a --size of another shape: let the network draw more, or keep the middle.",
        default="extend, where the network can",
    ),
]
Steps = Annotated[int, Option("For ddpm: fewer denoising steps are faster.", low=1, high=100_000)]
Label = Annotated[
    int | str,
    _as_text(Path, list, tuple, float),
    Option(
        "For a conditional network: a class's number or name, or a vector such as 0.5,0,1.",
        flag="--class",
        metavar="LABEL",
    ),
]
NoiseMode = Annotated[
    Literal["const", "random", "none"], Option("StyleGAN2's layer noise. `random` follows each picture's seed.")
]
Features = Annotated[
    str,
    _as_text(Path),
    Option("The convolutional timm model that compares pictures.", default="a ResNet-18", metavar="NAME|DIR"),
]
DirectionFiles = Annotated[
    tuple[Path, ...], Option("A file of directions, for --edit.", metavar="FILE", repeatable=True)
]
Force = Annotated[bool, Option("Also replace files that are no earlier results.")]
Outdir = Annotated[Path, Option("Where to write.", metavar="DIR")]
Device = Annotated[Literal["auto", "cpu", "cuda", "mps"], Option("Where to compute.")]


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How `generate` and `video` draw."""

    truncation: Truncation = 1.0
    label: Label | None = None
    size: Size | None = None
    fit: Fit | None = None
    steps: Steps | None = None
