"""The options of `generate`, `mix`, `directions` and `translate`. Reading them does not import PyTorch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from dnnlib.errors import SteadyGANError
from dnnlib.options import Option
from training.inference.edit.spec import Changes, Rotation, Translation
from training.inference.options import (
    SEED,
    Device,
    DirectionFiles,
    Features,
    Force,
    Label,
    Name,
    NoiseMode,
    Numbers,
    Outdir,
    Sampling,
    Seeds,
    Truncation,
    numbers,
    style_numbers,
)

MOST_CANDIDATES = 1_000_000  # that --best-of scores, over all seeds
MOST_EXAMPLES = 10_000
DIRECTIONS = 8

BestOf = Annotated[
    int,
    Option(
        "For each seed s, keep the most realistic of N seeds from s × N on.", low=1, high=MOST_CANDIDATES, metavar="N"
    ),
]


@dataclass(frozen=True, kw_only=True)
class _Pictures:
    seeds: Seeds | None = None
    projected_w: Annotated[Path | None, Option("In place of seeds: a file of styles.")] = None
    outdir: Outdir
    dpi: Annotated[
        float | None, Option("Pixels per inch. It sets the size of a print, and changes no pixel.", low=1, high=100_000)
    ] = None
    grid: Annotated[bool, Option("Also put all pictures into `grid.png`.")] = False
    force: Force = False


@dataclass(frozen=True, kw_only=True)
class GenerateOptions(Changes, Sampling, _Pictures):
    directions: DirectionFiles = ()
    noise_mode: NoiseMode = "const"
    translate: Translation = (0.0, 0.0)
    rotate: Rotation = 0.0
    best_of: BestOf | None = None
    features: Features | None = None
    device: Device = "auto"

    def __post_init__(self) -> None:
        if self.seeds is None and self.projected_w is None:
            raise SteadyGANError("Give --seeds, as in --seeds=0-9, or --projected-w.")
        if self.seeds and self.projected_w:
            raise SteadyGANError("--projected-w takes the place of --seeds. Give one of them.")
        if self.projected_w and not self.uses_other_seeds and (self.truncation != 1 or self.label is not None):
            raise SteadyGANError(
                "--projected-w draws styles as they were saved, so --trunc and --class do not apply. Leave them out."
            )
        if self.best_of and self.projected_w:
            raise SteadyGANError("--best-of chooses among seeds, so it does not go with --projected-w.")
        if self.features and not self.best_of:
            raise SteadyGANError("--features is for --best-of.")
        if self.directions and not self.edits:
            raise SteadyGANError("Say with --edit which of the --directions to move along, as in --edit=pca-0=2.")


@dataclass(frozen=True, kw_only=True)
class MixOptions:
    rows: Annotated[Numbers, numbers("A seed for each row, as in 0,3,5-9.")]
    cols: Annotated[Numbers, numbers("A seed for each column.")]
    styles: Annotated[
        Numbers | None,
        style_numbers("The styles that come from the column's seed.", default="0-6; below 256 pixels, the first half"),
    ] = None
    outdir: Outdir
    force: Force = False
    truncation: Truncation = 1.0
    label: Label | None = None
    noise_mode: NoiseMode = "const"
    device: Device = "auto"


@dataclass(frozen=True, kw_only=True)
class DirectionSearch:
    method: Annotated[
        Literal["pca", "sefa"] | None,
        Option("Look where the styles vary most, or where the layers respond most.", default="pca"),
    ] = None
    count: Annotated[int | None, Option("How many, the strongest first.", low=1, default=str(DIRECTIONS))] = None
    styles: Annotated[
        Numbers | None,
        style_numbers("The directions move only these styles, and `sefa` reads only their layers.", default="all"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class DirectionOptions(DirectionSearch):
    start: Annotated[
        Numbers | None, numbers("In place of a method: seeds that lack a feature.", flag="--from", most=MOST_EXAMPLES)
    ] = None
    end: Annotated[Numbers | None, numbers("Seeds that have the feature.", flag="--to", most=MOST_EXAMPLES)] = None
    name: Annotated[
        Name | None,
        Option("What --edit calls them.", default="the method; for two sets of seeds, the output's name"),
    ] = None
    output: Annotated[Path, Option("An `.npz` file. The sheet goes beside it.")]
    force: Force = False
    seed: Annotated[int, Option("The picture on the sheet.", **SEED)] = 0
    truncation: Truncation = 1.0
    label: Label | None = None
    device: Device = "auto"

    def __post_init__(self) -> None:
        if self.output.suffix != ".npz":
            raise SteadyGANError(f"A file of directions must end in .npz, and {self.output.name!r} does not.")
        if (self.start is None) != (self.end is None):
            raise SteadyGANError("--from and --to go together.")
        if self.start and (self.method or self.count):
            raise SteadyGANError("Two sets of seeds give one direction, so leave out --method and --count.")


@dataclass(frozen=True, kw_only=True)
class TranslationOptions:
    source: Annotated[Path, Option("A picture, or a folder of them.", metavar="FILE|DIR")]
    outdir: Outdir
    force: Force = False
    direction: Annotated[
        Literal["a2b", "b2a"] | None, Option("CycleGAN: `a2b` is from --data to --data-b.", default="a2b")
    ] = None
    pairs: Annotated[
        bool | None,
        Option("pix2pix: the pictures are side-by-side pairs; take the half that was the source.", metavar="[BOOL]"),
    ] = None
    short_side: Annotated[
        int | None,
        Option(
            "First scale each picture's shorter side to this.", low=1, high=16384, default="as it is", metavar="PIXELS"
        ),
    ] = None
    seed: Annotated[int, Option("pix2pix: chooses the dropout.", low=0, high=float("inf"))] = 0
    device: Device = "auto"
