"""The options of `blend`: how much of each layer comes from the second network."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

from dnnlib.errors import SteadyGANError
from dnnlib.options import Option
from training.inference.options import Force

SHARE = {"low": 0, "high": 1}


@dataclass(frozen=True)
class Mix:
    """It needs exactly one of the first three."""

    ratio: Annotated[
        tuple[float, ...],
        BeforeValidator(lambda given: (given,) if isinstance(given, int | float) else given),
        Option("`--other`'s share of all weights, or of each layer.", metavar="R[,R...]", most=1024, **SHARE),
    ] = ()
    split: Annotated[
        int | None,
        Option("Layers up to this resolution are `--network`'s, and finer ones `--other`'s.", low=0, metavar="PIXELS"),
    ] = None
    split_layer: Annotated[
        int | None, Option("The same by number: the first N layers are `--network`'s.", low=0, metavar="N")
    ] = None
    soft: Annotated[
        float, Option("Fade over this many layers around the split.", low=0, high=1000, metavar="LAYERS")
    ] = 0.0
    mapping: Annotated[
        float | None, Option("`--other`'s share of the mapping network.", metavar="R", default="as of layer 0", **SHARE)
    ] = None

    def __post_init__(self) -> None:
        if bool(self.ratio) + (self.split is not None) + (self.split_layer is not None) != 1:
            raise SteadyGANError("Give exactly one of --split, --split-layer and --ratio.")
        if self.soft and self.ratio:
            raise SteadyGANError("--soft is for --split and --split-layer. With --ratio, give one for each layer.")

    def of_layers(self, resolutions: Sequence[int]) -> list[float]:
        """The second network's share of each layer."""
        count = len(resolutions)
        if self.ratio:
            if len(self.ratio) not in (1, count):
                raise SteadyGANError(f"Give one --ratio, or one for each of the {count} layers, not {len(self.ratio)}.")
            return list(self.ratio) * (count // len(self.ratio))
        border = self.split_layer if self.split is None else sum(side <= self.split for side in resolutions)
        assert border is not None
        if border > count:
            raise SteadyGANError(f"These networks have {count} layers, so --split-layer is at most {count}.")
        if not self.soft or border in (0, count):  # at either end there is no border to soften
            return [float(layer >= border) for layer in range(count)]
        return [min(max(0.5 + (layer + 0.5 - border) / (self.soft + 1), 0.0), 1.0) for layer in range(count)]


@dataclass(frozen=True, kw_only=True)
class BlendOptions(Mix):
    other: Annotated[str, Option("The second network, named in the same way.", metavar="RUN|FILE|URL|NAME")]
    output: Annotated[Path, Option("The .safetensors file to write.")]
    force: Force = False
