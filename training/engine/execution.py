"""Where and how a run executes. None of it changes what the run computes, and None leaves a choice to the trainer."""

from dataclasses import dataclass
from typing import Annotated, Literal

from dnnlib.options import Option
from training.engine.limits import MAX_PROCESSES, MAX_WORKERS


@dataclass(frozen=True)
class Speed:
    gpus: Annotated[int, Option("Processes: one per GPU, or sharing the CPU.", low=1, high=MAX_PROCESSES)] = 1
    batch_gpu: Annotated[
        int | None, Option("The most pictures in one round of one process.", low=1, default="auto", metavar="INT|auto")
    ] = None
    device: Annotated[Literal["cpu", "cuda", "mps"] | None, Option("Where to train.", default="auto")] = None
    precision: Annotated[
        Literal["fp32", "bf16", "fp16", "fp64"] | None,
        Option("Of the largest layers; fp64 is for everything.", default="auto"),
    ] = None
    workers: Annotated[
        int | None,
        Option("Loader processes for each process.", low=0, high=MAX_WORKERS, default="3 on a GPU, 0 on a CPU"),
    ] = None
    kernels: Annotated[
        Literal["fused", "stock"] | None,
        Option("Triton kernels on CUDA, if they pass a check; or PyTorch's ops.", default="auto"),
    ] = None
    compile: Annotated[bool, Option("Compile each phase, which takes minutes.", metavar="[BOOL]")] = False
    deterministic: Annotated[
        bool, Option("Bit-identical results on a GPU too, at some cost in speed.", metavar="[BOOL]")
    ] = False
    nobench: Annotated[bool, Option("No cuDNN autotuning.", metavar="[BOOL]")] = False
    allow_tf32: Annotated[
        bool | None, Option("Let CUDA use TF32.", default="for convolutions, in bf16 and fp16 runs", metavar="[BOOL]")
    ] = None

    @property
    def tf32(self) -> Literal["none", "convolutions", "all"]:
        """Beside 16-bit layers, it costs the remaining convolutions nothing that matters. Products stay exact."""
        if self.allow_tf32 is None:
            return "convolutions" if self.precision in ("bf16", "fp16") else "none"
        return "all" if self.allow_tf32 else "none"


@dataclass(frozen=True)
class Watching:
    timeout: Annotated[float, Option("End the run if a process hangs for so many seconds.", low=1)] = 1800.0
    tick: Annotated[float, Option("kimg between status lines.", low=0.001)] = 4.0
    snap: Annotated[int, Option("Ticks between snapshots and grids.", low=1)] = 50
    save_minutes: Annotated[float, Option("Also save this often, replacing the last such save; 0: never.", low=0)] = (
        15.0
    )
    keep: Annotated[
        int | None, Option("Keep only the newest snapshots, and the best by each metric.", low=1, default="all")
    ] = None
    metrics: Annotated[tuple[str, ...], Option("Computed at each snapshot.", default="none", metavar="NAME,...")] = ()
    patience: Annotated[int, Option("Stop when this many scores in a row bring no gain; 0: never.", low=0)] = 0
    val_data: Annotated[
        str | None,
        Option("Held-out pictures, for losses at each tick and previews at each snapshot.", metavar="ZIP|DIR|none"),
    ] = None
    val_data_b: Annotated[str | None, Option("What --data-b is to --data.", metavar="ZIP|DIR")] = None


@dataclass(frozen=True)
class Execution(Watching, Speed):
    """A snapshot records it, and a resumed run inherits what its own flags leave out."""
