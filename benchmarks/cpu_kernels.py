"""How much longer a step of each standard workload takes without each CPU kernel. Run it on an idle machine."""

import statistics
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from dnnlib.distributed.group import ProcessGroup
from training.runs.assemble import assembled
from training.runs.benchmark import WORKLOADS, plan_workload, workload_options

REPEATS = 7
INTERVALS = {"Gmain": 1, "Greg": 4, "Dmain": 1, "Dreg": 16}  # every step runs all phases, and is weighted by these
WITHOUT = {
    "nothing": patch.dict({}),
    "compiled kernels": patch("dnnlib.ops.cpu.programs.FEWEST_VALUES", 2**62),
    "Winograd": patch("dnnlib.ops.conv.WINOGRAD_PIXELS", 2**62),
    "sparse resampling": patch("dnnlib.ops.separable.sparse", SimpleNamespace(suits=lambda x: False)),
}


def slowdowns(workload: str, folder: Path) -> dict[str, float]:
    """Medians of ratios between neighbouring steps, so that a drift of the machine's speed cancels."""
    eager = {"loss.r1_interval": 1, "loss.pl_interval": 1}
    options = workload_options(workload, {"device": "cpu", "precision": "fp32", "set": eager})
    seconds: dict[str, list[float]] = {name: [] for name in WITHOUT}
    with assembled(plan_workload(options, folder), ProcessGroup(), print) as stepper:
        for _ in range(1 + REPEATS):  # the first fills caches
            for name, switch in WITHOUT.items():
                with switch:
                    stepper.step()
                seconds[name].append(sum(stepper.phase_seconds[phase] / every for phase, every in INTERVALS.items()))
    whole = seconds.pop("nothing")[1:]
    return {
        name: statistics.median(a / b for a, b in zip(own[1:], whole, strict=True)) for name, own in seconds.items()
    }


if __name__ == "__main__":
    for workload in WORKLOADS:
        with tempfile.TemporaryDirectory() as scratch:
            ratios = slowdowns(workload, Path(scratch))
        print(f"{workload}:", ", ".join(f"{name} {ratio - 1:+.0%}" for name, ratio in ratios.items()), flush=True)
