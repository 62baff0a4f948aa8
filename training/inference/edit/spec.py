"""What defines a picture, in plain values: `generate`'s flags, and the entries of the studio's file."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from dnnlib.options import Option, shown
from training.inference.options import MOVE, Seed, Shift, Truncation, number_list

Styles = Annotated[tuple[int, ...], Option(most=1024)]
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


def _mix(text: str) -> dict[str, Any]:
    if not (match := re.fullmatch(r"\s*(\d+)\s*(?:@(.+))?", text)):
        raise ValueError(f"takes a seed and maybe styles, as in 7 or 7@0-3; not {shown(text)}")
    return {"seed": match[1], "styles": match[2] and number_list(match[2])}


def _edit(text: str) -> dict[str, Any]:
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
            parse=_edit,
            repeatable=True,
            most=10_000,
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


UNCHANGED = Changes()
