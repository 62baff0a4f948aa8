"""The options of `export`. Reading them does not import PyTorch."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator

from dnnlib.errors import SteadyGANError
from dnnlib.options import Option, declared, shown
from training.inference.options import TRUNCATION, Force, Label, Name, Numbers, numbers

Format = Literal["safetensors", "onnx", "nvidia-pkl", "rosinality", "hub", "piece"]
FORMAT_OF_SUFFIX = {
    ".safetensors": "safetensors",
    ".onnx": "onnx",
    ".pkl": "nvidia-pkl",
    ".pt": "rosinality",
    ".html": "piece",
}
MOST_PICTURES = 2000  # seeds or keyframes of a piece
LICENCE_IDENTIFIER = re.compile(r"[a-z0-9][a-z0-9.+-]{0,63}")
UNNAMED_LICENCES = ("", "unknown", "other")  # the last is the hub's word for terms that only a card's text gives


def _identifier(licence: str) -> str:
    if not LICENCE_IDENTIFIER.fullmatch(licence.lower()) or licence.lower() in UNNAMED_LICENCES:
        raise ValueError(
            f"{shown(licence)} is no licence's identifier, such as mit, apache-2.0 or cc-by-nc-4.0. "
            "For terms of your own, leave it out and edit the card"
        )
    return licence.lower()


@dataclass(frozen=True, kw_only=True)
class PieceOptions:
    studio: Annotated[
        Path | None,
        Option("For a piece: play this studio's timeline, and offer its directions as sliders.", metavar="DIR|FILE"),
    ] = None
    directions: Annotated[
        tuple[Path, ...], Option("For a piece: offer this file's directions too.", metavar="FILE", repeatable=True)
    ] = ()
    seeds: Annotated[
        Numbers, numbers("For a piece: the pictures that it wanders through.", most=MOST_PICTURES, default="0-255")
    ] = tuple(range(256))
    label: Annotated[
        Label | None,
        Option("For a piece: their class or label vector.", flag="--class", metavar="LABEL", default="all in turn"),
    ] = None
    truncation: Annotated[float, Option("For a piece: their truncation.", flag="--trunc", **TRUNCATION)] = 1.0
    seconds: Annotated[float, Option("For a piece: the time from one to the next.", low=0.1, high=3600)] = 4.0
    title: Annotated[Name | None, Option("For a piece: the page's title.", default="the file's name")] = None
    runtime: Annotated[
        str | None,
        Option("For a piece: a copy of ONNX Runtime Web's package.", metavar="FILE|URL", default="downloaded once"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class ExportOptions(PieceOptions):
    output: Annotated[Path, Option("The file or folder to write.", metavar="FILE|DIR")]
    format: Annotated[
        Format | None,
        Option(
            "The generator alone, an ONNX graph, a pickle for NVIDIA's tools, a checkpoint for "
            "rosinality/stylegan2-pytorch, a folder for a model hub, or a web page that draws the network.",
            default="by the output's suffix",
        ),
    ] = None
    discriminator: Annotated[bool, Option("For rosinality: add what its trainer resumes from.")] = False
    licence: Annotated[
        Annotated[str, AfterValidator(_identifier)] | None,
        Option(
            "For hub: the card's licence, such as mit or cc-by-nc-4.0.",
            flag="--licence --license",
            metavar="ID",
            default="a starting network's, or none",
        ),
    ] = None
    force: Force = False

    def __post_init__(self) -> None:
        implied, chosen = FORMAT_OF_SUFFIX.get(self.output.suffix.lower()), self.chosen_format
        if not chosen:
            raise SteadyGANError(f"Give --format, or an output that ends in one of {', '.join(FORMAT_OF_SUFFIX)}.")
        if implied not in (None, chosen, "rosinality"):  # .pt is a common suffix for files of any kind
            raise SteadyGANError(
                f"The format is {chosen}, but the name {self.output.name} says {implied}. Change one of them."
            )
        if self.discriminator and chosen != "rosinality":
            reason = "always holds D" if chosen == "nvidia-pkl" else "holds the generator alone"
            raise SteadyGANError(f"--discriminator is for the format rosinality; {chosen} {reason}.")
        if self.licence and chosen != "hub":
            raise SteadyGANError(f"--licence is for the format hub; {chosen} has no card to state it in.")
        for name, field in declared(PieceOptions).items():
            if chosen != "piece" and getattr(self, name) != field.default:
                raise SteadyGANError(f"{field.flag} is for a piece, whose name ends in .html, and not for {chosen}.")

    @property
    def chosen_format(self) -> str:
        return self.format or FORMAT_OF_SUFFIX.get(self.output.suffix.lower(), "")
