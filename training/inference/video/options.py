"""What a film may be asked for, checked as far as can be without the network. Reading this does not import PyTorch."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from dnnlib.errors import SteadyGANError
from dnnlib.options import Option, declared, shown, user_path
from training.inference.edit.spec import Bend, Edit, parse_bend, parse_edit
from training.inference.options import (
    FPS_LIMITS,
    NOT_EMPTY,
    SEED,
    TRUNCATION,
    Device,
    DirectionFiles,
    Easing,
    Force,
    Label,
    Numbers,
    Sampling,
    numbers,
    pair,
    split_at,
    style_numbers,
)

W_FRAMES, ORBIT_FRAMES, FPS, TIMELAPSE_FPS, EASING = 120, 480, 60, 10, "spline"
DIAMETERS = {"circle": 1.0, "noise": 3.0}
MOST_FRAMES = 1_000_000  # over four hours at 60 a second


@dataclass(frozen=True)
class DrivenEdit(Edit):
    band: str | None = None  # whose level scales the amount


@dataclass(frozen=True)
class DrivenBend(Bend):
    band: str | None = None


def _driven(parse: Callable[[str], dict[str, Any]]) -> Callable[[str], dict[str, Any]]:
    def parse_with_band(text: str) -> dict[str, Any]:
        band = re.match(r"(sound|bass|middle|treble):", text)
        return parse(text[band.end() :]) | {"band": band[1]} if band else parse(text)

    return parse_with_band


def _rate(text: str) -> Any:
    ratio = re.fullmatch(r"(\d{1,9})/([1-9]\d{0,8})", text)
    return int(ratio[1]) / int(ratio[2]) if ratio else text


def _file_or_styles(value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return user_path(value)
    if not hasattr(value, "shape"):
        raise ValueError(f"must be a path, or a tensor of styles; not {shown(value)}")
    return value


@dataclass(frozen=True, kw_only=True)
class _Motion:
    seeds: Annotated[Numbers | None, numbers("The pictures to pass through, as in 0,3,5-9.")] = None
    keyframes: Annotated[
        Any,  # a Path, or styles [N, num_ws, w_dim]
        BeforeValidator(_file_or_styles),
        Option("In place of seeds: a file of styles, or the studio's `.json` file.", metavar="FILE"),
    ] = None
    motion: Annotated[
        Literal["walk", "circle", "noise"],
        Option("From seed to seed, or a circle or a random loop from each seed and back."),
    ] = "walk"
    diameter: Annotated[
        float | None,
        Option(
            "How far a loop roams, in lengths of the latent. A circle's is at most 2.",
            low=0.001,
            high=100,
            default=", ".join(f"{motion} {diameter:g}" for motion, diameter in DIAMETERS.items()),
        ),
    ] = None
    grid: Annotated[
        tuple[int, int] | None,
        pair("4x2"),
        Option(
            "Columns and rows of pictures. Cells take consecutive seeds, row by row.",
            low=1,
            high=9999,
            default="1x1; a loop for each seed",
            metavar="WxH",
            parse=split_at("[xX×,]"),
        ),
    ] = None
    num_keyframes: Annotated[
        int | None,
        Option(
            "Seeds for each cell. The list is repeated or cut to fit.", low=1, high=100_000, default="seeds ÷ cells"
        ),
    ] = None
    shuffle_seed: Annotated[int | None, Option("Shuffle the seeds first, with this one.", **SEED)] = None
    w_frames: Annotated[
        int | None, Option("Frames from one keyframe to the next.", low=1, high=100_000, default=str(W_FRAMES))
    ] = None
    easing: Annotated[
        Easing | None,
        Option("Pass through keyframes on a curve, in straight lines, or coming to rest at each.", default=EASING),
    ] = None


@dataclass(frozen=True, kw_only=True)
class FilmOptions(Sampling, _Motion):
    """The arguments of `Generator.video`."""

    frames: Annotated[
        int | None,
        Option(
            "Stretch the loop to this many frames.",
            low=1,
            high=MOST_FRAMES,
            default=f"a walk's own; other motions {ORBIT_FRAMES}",
        ),
    ] = None
    seconds: Annotated[float | None, Option("Stretch the loop to this length.", low=0.01, high=1_000_000)] = None
    fps: Annotated[
        float | None,
        Option(
            "Frames per second, such as 24, 29.97 or 30000/1001.",
            parse=_rate,
            default=f"{FPS}; a time-lapse {TIMELAPSE_FPS}",
            **FPS_LIMITS,
        ),
    ] = None
    sweep: Annotated[
        float | None, Option("Move the truncation from --trunc to this and back.", metavar="TRUNC", **TRUNCATION)
    ] = None
    classes: Annotated[
        tuple[Label, ...] | None,
        NOT_EMPTY,
        BeforeValidator(lambda value: tuple(value.split(",")) if isinstance(value, str) else value),
        Option("Morph through these classes, as in cat,dog or 0-9.", metavar="LIST", most=10_000),
    ] = None
    sound: Annotated[Path | None, Option("Move to this sound, for as long as it lasts.")] = None
    follow: Annotated[
        Literal["loudness", "onsets"] | None,
        Option("What in the sound drives the speed, and any --sweep.", default="loudness"),
    ] = None
    bass: Annotated[Numbers | None, style_numbers("The styles that move to the sound below 250 Hz, as in 0-3.")] = None
    middle: Annotated[Numbers | None, style_numbers("The styles that move to the sound from 250 to 4,000 Hz.")] = None
    treble: Annotated[Numbers | None, style_numbers("The styles that move to the sound above 4,000 Hz.")] = None
    directions: DirectionFiles = ()
    edit: Annotated[
        tuple[DrivenEdit, ...],
        Option(
            "As for `generate`. After `bass:`, `middle:`, `treble:` or `sound:`, that level scales the amount.",
            metavar="[BAND:]NAME=AMOUNT[@STYLES]",
            parse=_driven(parse_edit),
            repeatable=True,
        ),
    ] = ()
    bend: Annotated[
        tuple[DrivenBend, ...],
        Option(
            "As for `generate`, and a band can drive it in the same way.",
            metavar="[BAND:]KIND=AMOUNT@LAYER[:CHANNELS]",
            parse=_driven(parse_bend),
            repeatable=True,
        ),
    ] = ()
    steady: Annotated[bool, Option("StyleGAN3: keep the picture from drifting and turning.")] = False
    loop_noise: Annotated[
        bool, Option("StyleGAN2: move the layer noise in a loop too, so that texture does not stick to the screen.")
    ] = False
    force: Force = False

    @property
    def timeline(self) -> Path | None:
        """The studio's file, if that is what the keyframes are."""
        return self.keyframes if isinstance(self.keyframes, Path) and self.keyframes.suffix.lower() == ".json" else None

    @property
    def band_styles(self) -> dict[str, tuple[int, ...]]:
        bands = {"bass": self.bass, "middle": self.middle, "treble": self.treble}
        return {band: styles for band, styles in bands.items() if styles}

    @property
    def driving_bands(self) -> set[str]:
        return {band for band in [edit.band for edit in self.edit] + [bend.band for bend in self.bend] if band}

    def __post_init__(self) -> None:
        given, refuse = self._given, self._refuse
        if given("seeds") == given("keyframes"):
            raise SteadyGANError("Give either --seeds, as in --seeds=0-9, or --keyframes.")
        if given("keyframes"):
            refuse(["motion"], "does not apply to --keyframes, which are walked through")
            refuse(
                ["truncation", "sweep", "label", "classes", "steps"],
                "cannot change the pictures of --keyframes",
            )
        if self.timeline:
            refuse(
                ["grid", "num_keyframes", "shuffle_seed"], "does not apply to the studio's file, which is one timeline"
            )
        if self.motion == "walk":
            refuse(["diameter"], "is for --motion=circle and --motion=noise")
        else:
            motion = f"--motion={self.motion}"
            refuse(["num_keyframes", "shuffle_seed", "classes"], f"is for a walk, and {motion} has no keyframes")
            refuse(["w_frames"], f"is for a walk, and the length of {motion} is --frames or --seconds")
            if not given("sweep") or given("sound"):
                refuse(["easing"], f"has nothing to ease in {motion}")
        if self.motion == "circle" and (self.diameter or 0) > 2:
            raise SteadyGANError(
                "A circle's --diameter is at most 2, which reaches the opposite side of the latent space."
            )
        if given("classes"):
            refuse(["label"], "and --classes both choose the class")
        if given("sound"):
            refuse(["frames", "seconds", "w_frames"], "does not apply with --sound, which sets the length")
        else:
            refuse(["follow", "bass", "middle", "treble"], "needs --sound")
            if self.driving_bands:
                raise SteadyGANError(f"An --edit or a --bend that follows {min(self.driving_bands)}: needs --sound.")
        for length in filter(given, ["frames", "seconds"]):
            refuse({"frames", "seconds", "w_frames"} - {length}, f"and --{length} both set the length")
        if sum(map(len, map(set, self.band_styles.values()))) > len(set().union(*self.band_styles.values())):
            raise SteadyGANError("A style can follow only one of --bass, --middle and --treble.")
        if not self.edit:
            refuse(["directions"], "needs --edit")

    def _given(self, name: str) -> bool:
        value, default = getattr(self, name), declared(type(self))[name].default
        return value is not None if default is None else value != default

    def _refuse(self, names: Iterable[str], reason: str) -> None:
        for name in filter(self._given, names):
            raise SteadyGANError(f"{declared(type(self))[name].flag} {reason}. Leave it out.")


@dataclass(frozen=True, kw_only=True)
class VideoOptions(FilmOptions):
    """The flags of `steadygan video`."""

    output: Annotated[
        Path, Option("An `.mp4`, `.mov`, `.gif` or `.webp` file, or numbered frames as in `frames/%04d.png`.")
    ]
    timelapse: Annotated[bool, Option("Show a run's progress: its grids, or --seeds at each snapshot.")] = False
    device: Device = "auto"

    def __post_init__(self) -> None:
        if not self.timelapse:
            super().__post_init__()
            return
        shared = {"seeds", "grid", "fps", "force", *declared(Sampling)}
        self._refuse([name for name in declared(FilmOptions) if name not in shared], "has no meaning in a time-lapse")
        if self.seeds is None:
            self._refuse(declared(Sampling), "cannot change the grids that a run saved, but only --seeds")
