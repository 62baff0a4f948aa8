"""The options of `steadygan metrics`. Nothing here imports PyTorch, so that `--help` is quick."""

from dataclasses import dataclass
from typing import Annotated

from dnnlib.options import Option
from training.inference.options import Device, Force


@dataclass(frozen=True, kw_only=True)
class MetricOptions:
    metrics: Annotated[
        tuple[str, ...] | None,
        Option("What to measure.", default="fid50k_full; with --all the run's, or fd2k", metavar="NAME,..."),
    ] = None
    all: Annotated[bool, Option("Score every snapshot that lacks a result, and name the best.")] = False
    data: Annotated[str | None, Option("The real pictures.", default="the run's", metavar="ZIP|DIR")] = None
    mirror: Annotated[
        bool | None, Option("Add their mirror images.", default="the run's; off with --data", metavar="BOOL")
    ] = None
    gpus: Annotated[int, Option("Processes that share the work.", low=1, high=64)] = 1
    device: Device = "auto"
    verbose: Annotated[bool, Option("Show progress.", metavar="BOOL")] = True
    force: Force = False
