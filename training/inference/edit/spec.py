"""What defines a picture, in plain values: `generate`'s flags, and the entries of the studio's file."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from dnnlib.options import Option, shown
from training.inference.options import MOST_STYLES, MOVE, Fit, Seed, Shift, Size, Truncation, number_list

Styles = Annotated[tuple[int, ...], Option(most=MOST_STYLES)]
Translation = Annotated[
    Shift, Option("StyleGAN3: move the picture right and down, in widths and heights.", metavar="X,Y", **MOVE)
]
Rotation = Annotated[
    float, Option("StyleGAN3: first turn the picture anticlockwise about its centre.", metavar="DEGREES", **MOVE)
]


class Record:
    """Read from JSON, it takes no unknown key: a misspelt one would be dropped at the next save."""

    __pydantic_config__: ClassVar[dict[str, object]] = {"extra": "forbid"}


@dataclass(frozen=True)
class Edit(Record):
    direction: str
    amount: Annotated[float, Option(low=-1000, high=1000)]
    styles: Styles | None = None  # None: all


@dataclass(frozen=True)
class Mix(Record):
    seed: Seed
    styles: Styles | None = None  # None: the coarse ones


BendKind = Literal["scale", "turn", "shift-x", "shift-y", "threshold", "invert", "mute"]
# In the order in which they are applied: the usual least amount, the one that changes nothing, and the usual most.
BENDS: dict[str, tuple[float, float, float]] = {
    "scale": (0.25, 1, 4),
    "turn": (-180, 0, 180),
    "shift-x": (-1, 0, 1),
    "shift-y": (-1, 0, 1),
    **dict.fromkeys(("threshold", "invert", "mute"), (0, 0, 1)),
}
BEND_LIMITS = {"scale": (0.01, 100), "turn": (-1e6, 1e6), "shift-x": (-100, 100), "shift-y": (-100, 100)}


@dataclass(frozen=True)
class Bend(Record):
    kind: BendKind
    amount: float
    layer: Annotated[int, Option(low=0)]
    channels: Annotated[tuple[int, ...], Option(low=0, most=1 << 16)] | None = None  # None: all

    def __post_init__(self) -> None:
        low, high = self.limits
        if not low <= self.amount <= high:
            raise ValueError(f"needs an amount from {low:,.7g} to {high:,.7g} for {self.kind}, not {self.amount:g}")

    def __str__(self) -> str:
        return f"{self.kind}={self.amount}@{self.layer}" + (f":{list_text(self.channels)}" if self.channels else "")

    def with_amount(self, amount: float) -> "Bend":
        """Held within its limits."""
        low, high = self.limits
        return Bend(self.kind, min(max(amount, low), high), self.layer, self.channels)

    @property
    def limits(self) -> tuple[float, float]:
        return BEND_LIMITS.get(self.kind, (0, 1))

    @property
    def neutral(self) -> float:
        return BENDS[self.kind][1]

    @property
    def is_neutral(self) -> bool:
        return self.amount == self.neutral or self.channels == ()


def list_text(numbers: Iterable[int]) -> str:
    """As in 0-3,6."""
    runs = itertools.groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def parse_bend(text: str) -> dict[str, Any]:
    if not (match := re.fullmatch(r"([^=]+)=([^@]+)@(\d+)(?::(.+))?", text)):
        raise ValueError(f"takes a kind, an amount and a layer, as in turn=30@2 or mute=1@4:0-15; not {shown(text)}")
    channels = match[4] and number_list(match[4])
    return {"kind": match[1].lower(), "amount": match[2], "layer": match[3], "channels": channels}


def _mix(text: str) -> dict[str, Any]:
    if not (match := re.fullmatch(r"\s*(\d+)\s*(?:@(.+))?", text)):
        raise ValueError(f"takes a seed and maybe styles, as in 7 or 7@0-3; not {shown(text)}")
    return {"seed": match[1], "styles": match[2] and number_list(match[2])}


def parse_edit(text: str) -> dict[str, Any]:
    if not (match := re.fullmatch(r"(.+)=([^=@]+)(?:@([^=]+))?", text)):
        raise ValueError(f"takes a direction and an amount, as in pca-0=2 or smile=-1.5@0-3; not {shown(text)}")
    return {"direction": match[1], "amount": match[2], "styles": match[3] and number_list(match[3])}


@dataclass(frozen=True)
class Changes(Record):
    """Made to a seed or a projection, in this order."""

    drag: Annotated[
        Shift, Option("Move through latent space. A whole step away lies another picture.", metavar="X,Y", **MOVE)
    ] = (0.0, 0.0)
    mix: Annotated[
        Mix | None,
        Option(
            "Take these styles from another seed; without `@`, the coarse ones.", metavar="SEED[@STYLES]", parse=_mix
        ),
    ] = None
    edits: Annotated[
        tuple[Edit, ...],
        Option(
            "Add this multiple of a direction to these styles; without `@`, to all.",
            flag="--edit",
            metavar="NAME=AMOUNT[@STYLES]",
            parse=parse_edit,
            repeatable=True,
            most=10_000,
        ),
    ] = ()
    bends: Annotated[
        tuple[Bend, ...],
        Option(
            "Bend these channels of a layer; without `:`, all. The kinds are " + ", ".join(BENDS) + ".",
            flag="--bend",
            metavar="KIND=AMOUNT@LAYER[:CHANNELS]",
            parse=parse_bend,
            repeatable=True,
        ),
    ] = ()

    @property
    def uses_other_seeds(self) -> bool:
        return any(self.drag) or self.mix is not None


@dataclass(frozen=True)
class PictureSpec(Changes):
    seed: Seed = 0
    projection: str | None = None  # a file of styles, whose first picture takes the seed's place
    label: str | None = None  # as --class takes it
    trunc: Truncation = 1.0
    translate: Translation = (0.0, 0.0)
    rotate: Rotation = 0.0
    size: Size | None = None
    fit: Fit | None = None
