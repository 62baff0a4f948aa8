"""The options of `project` and of tuning. Reading them does not import PyTorch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from dnnlib.errors import SteadyGANError
from dnnlib.options import Option
from training.inference.options import Device, Features, Force, Label, Outdir

SEED, TUNE_STEPS = 303, 300
STEPS = {"low": 1, "high": 100_000}

Space = Literal["w", "w+"]
SearchSeed = Annotated[int, Option("Seeds the jitter that is added to the styles.", low=-(2**128), high=2**128)]
TuneSteps = Annotated[int, Option("Steps of the tuning. Each visits every picture.", default=str(TUNE_STEPS), **STEPS)]
TuneRate = Annotated[float, Option("Its peak learning rate.", low=1e-12, high=1, default="by the network's size")]
Locality = Annotated[float, Option("How firmly it keeps other seeds as they were.", low=0, high=1000, default="1")]


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    space: Annotated[
        Space, Option("One style for all layers, or one for each, which matches closer but is harder to edit.")
    ] = "w"
    num_steps: Annotated[int, Option("Steps of the search.", **STEPS)] = 1000
    seed: SearchSeed = SEED
    features: Features | None = None


@dataclass(frozen=True)
class Tuning:
    num_steps: TuneSteps = TUNE_STEPS
    locality: Locality = 1.0  # the weight of other seeds' change, beside that of the pictures' distance
    lr: TuneRate | None = None
    seed: SearchSeed = SEED


@dataclass(frozen=True, kw_only=True)
class ProjectOptions(SearchOptions):
    target: Annotated[Path, Option("A picture, or a folder of them.", metavar="FILE|DIR")]
    outdir: Outdir
    label: Annotated[
        Label | None,
        Option("Start at the mean style of this class or vector.", flag="--class", metavar="LABEL", default="of all"),
    ] = None
    save_video: Annotated[bool | None, Option("Film the search.", metavar="BOOL", default="1 with the video extra")] = (
        None
    )
    tune: Annotated[bool, Option("Then adapt the network to the pictures, and save it as `tuned.safetensors`.")] = False
    tune_steps: TuneSteps | None = None
    tune_lr: TuneRate | None = None
    locality: Locality | None = None
    force: Force = False
    device: Device = "auto"

    def __post_init__(self) -> None:
        if not self.tune and (self.tune_steps, self.tune_lr, self.locality) != (None, None, None):
            raise SteadyGANError("--tune-steps, --tune-lr and --locality need --tune.")

    @property
    def tuning(self) -> Tuning:
        locality = Tuning.locality if self.locality is None else self.locality
        return Tuning(self.tune_steps or TUNE_STEPS, locality, self.tune_lr, self.seed)
