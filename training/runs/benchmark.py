"""`steadygan benchmark`: how fast whole cycles of real training steps, and drawing, run on this machine."""

import math
import statistics
import time
import zipfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dnnlib.devices import Placement, describe, synchronize
from dnnlib.distributed.group import ProcessGroup
from dnnlib.distributed.launch import run_processes
from dnnlib.errors import SteadyGANError
from dnnlib.files import scratch_folder
from dnnlib.memory import GIB, forget_device_peak, peak_device_bytes, peak_resident_bytes
from dnnlib.ops.modes import widened
from dnnlib.randomness import generator
from dnnlib.settings import keys_of
from training.data.convert.destination import encode_plain_png, format_manifest
from training.data.convert.options import parse_resolution
from training.data.labels import Labels
from training.data.listing import MANIFEST
from training.engine.inputs import sample_inputs
from training.engine.model import SavedModel
from training.engine.phase import Phase
from training.engine.rounds import Trainables, run_round
from training.engine.step import Stepper
from training.inference.sampling import BATCH_PIXELS
from training.networks.interfaces import LatentSampler, SamplingOptions
from training.recipes.plugins import with_plugin
from training.recipes.registry import recipe_class
from training.runs.assemble import assembled
from training.runs.launch import make_plan
from training.runs.plan import Plan
from training.runs.preset import DEFAULT_PRESET, load_preset
from training.runs.request import make_request, naming_flags

MAX_SECONDS, MAX_CYCLE_STEPS = 1_000_000, 10_000
WORKLOADS = {
    "small": {"resolution": "32", "cbase": 1024, "cmax": 64, "batch": 32, "batch_gpu": 32},
    "medium": {"resolution": "64", "cbase": 4096, "cmax": 128, "batch": 16, "batch_gpu": 8},
    "large": {"resolution": "256", "cbase": 8192, "cmax": 256, "batch": 4, "batch_gpu": 4},
}
MAX_NOISE_SIDE = 8192
_TIMED_CONVOLUTIONS = 20
_DRAWING_SHARE = 0.1  # of --seconds
_PICTURES, _PIXELS = 64, 2**26  # larger pictures are fewer


@dataclass(frozen=True)
class Measurement:
    workload: str
    shape: str
    batch: int
    batch_gpu: int
    processes: int
    device: str
    precision: str
    kernels: str
    torch: str
    steps: int
    sec_per_kimg: float
    phase_ms: dict[str, float]
    drawing_ms: float | None  # for a picture
    peak_cpu_mem_gb: float  # of the main process
    peak_gpu_mem_gb: float
    gflops: float
    convolution_gflops: float  # of all processes together
    share_of_convolution_rate: float
    notes: list[str]

    def __str__(self) -> str:
        gpu = f", {self.peak_gpu_mem_gb:.2f} GiB on the GPU" if self.peak_gpu_mem_gb else ""
        lines = [
            f"{self.workload}: {self.shape}, batch {self.batch} in rounds of {self.batch_gpu}, "
            f"{self.processes} x {self.device}, {self.precision}, {self.kernels} kernels, {self.steps} steps",
            f"{self.sec_per_kimg:.2f} s per kimg",
            ", ".join(f"{name} {milliseconds:.1f} ms" for name, milliseconds in self.phase_ms.items()),
            *([f"{self.drawing_ms:.3g} ms to draw a picture"] if self.drawing_ms else []),
            f"peak memory {self.peak_cpu_mem_gb:.2f} GiB{gpu}",
            f"{self.gflops:.0f} GFLOP/s, {self.share_of_convolution_rate:.0%} of a lone convolution's "
            f"{self.convolution_gflops:.0f}",
        ]
        return "\n  ".join(lines + self.notes)


def measure(workload: str, given: Mapping[str, Any], seconds: float) -> Measurement:
    """In processes of its own, so that each workload has its own peak memory."""
    if not 0 <= seconds <= MAX_SECONDS:
        raise SteadyGANError(f"--seconds must be from 0 to {MAX_SECONDS:,}, not {seconds:g}.")
    options = workload_options(workload, given)
    with scratch_folder() as folder:
        plan = plan_workload(options, folder)
        plan.policy.require("benchmark")
        cycle = _cycle_steps(plan.build_recipe().phases(plan.progress))
        if cycle > MAX_CYCLE_STEPS:
            raise SteadyGANError(
                f"The phases repeat every {cycle:,} steps, and a benchmark times at most {MAX_CYCLE_STEPS:,} for "
                "that. Lower loss.r1_interval or loss.pl_interval."
            )
        work = with_plugin(plan.recipe, partial(_measure, workload, plan, seconds))
        return run_processes(plan.execution.gpus, work, always_spawn=True)


def _measure(workload: str, plan: Plan, seconds: float, group: ProcessGroup) -> Measurement:
    notes = list(plan.notes)
    with assembled(plan, group, notes.append) as stepper:
        steps, images, elapsed, phase_seconds = _time_cycles(stepper, seconds)
        device = stepper.placement.device
        peaks = peak_resident_bytes() / GIB, peak_device_bytes(device)[0] / GIB
        drawing_ms = _drawing_ms(plan, stepper, seconds * _DRAWING_SHARE)
        possible = sum(group.gather(convolution_rate(stepper.placement)))
    achieved = flops_per_step(plan) * steps / elapsed
    return Measurement(
        workload,
        str(plan.data.shape),
        plan.config.training.batch,
        stepper.round_size,
        group.size,
        describe(device),
        stepper.placement.precision,
        "fused" if stepper.fused else "stock",
        str(torch.__version__),
        steps,
        elapsed / images * 1000,
        {name: statistics.median(times) * 1000 for name, times in phase_seconds.items()},
        drawing_ms,
        *peaks,
        achieved / 1e9,
        possible / 1e9,
        achieved / possible,
        notes,
    )


@torch.no_grad()
def _drawing_ms(plan: Plan, stepper: Stepper, seconds: float) -> float | None:
    """For a picture, in the batches and the precision that `generate` takes. None unless one pass makes a picture."""
    if not isinstance(getattr(stepper.recipe, "G_ema", None), LatentSampler):
        return None
    model = SavedModel("benchmark", plan.recipe, plan.settings, plan.data.shape, stepper.recipe.tensors())
    G: Any = stepper.recipe.load_generator(plan.config, model).to(stepper.placement.device)
    count = max(BATCH_PIXELS // (G.shape.width * G.shape.height), 1)
    labels, times = torch.eye(1, G.shape.label_dim, device=G.device).expand(count, -1), list[float]()
    while len(times) < 2 or sum(times[1:]) < seconds:  # the first warms up
        start = time.perf_counter()
        G.sample(range(count), labels, SamplingOptions()).cpu()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]) * 1000 / count


def _cycle_steps(phases: Sequence[Phase]) -> int:
    return math.lcm(*(phase.every for phase in phases))


def _time_cycles(stepper: Stepper, seconds: float) -> tuple[int, int, float, dict[str, list[float]]]:
    """Steps, images, seconds, and each phase's times. A cycle holds every phase at its true frequency."""
    phases = stepper.recipe.phases(stepper.progress)
    cycle = _cycle_steps(phases)
    # Step 0 runs every phase. A CUDA graph is recorded on a later call than its first.
    for _ in range(1 if stepper.placement.device.type == "cpu" else 2 * cycle + 1):
        stepper.step()
    forget_device_peak(stepper.placement.device)
    first, start, phase_seconds = stepper.progress, time.perf_counter(), defaultdict(list)
    done = False
    while not done:
        for _ in range(cycle):
            due = [phase.name for phase in phases if stepper.progress.step % phase.every == 0]
            stepper.step()
            done = bool(stepper.group.largest([int(time.perf_counter() - start >= seconds)])[0])
            for name in due:
                phase_seconds[name].append(stepper.phase_seconds[name])
    synchronize(stepper.placement.device)
    elapsed, last = time.perf_counter() - start, stepper.progress
    in_order = {phase.name: phase_seconds[phase.name] for phase in phases}
    return last.step - first.step, last.images - first.images, elapsed, in_order


def workload_options(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Training flags, and `resolution` if there is no `data`. A name outside WORKLOADS adds no settings."""
    options: dict[str, Any] = {"cfg": "stylegan2", **WORKLOADS[name]} if name in WORKLOADS else {}
    if "aug" not in given and _augments(given.get("cfg") or DEFAULT_PRESET):
        options |= {"aug": "fixed", "p": 0.3}  # left to itself, a new run's p would stay near 0
    if "data" in given and "resolution" in given:
        raise SteadyGANError("--resolution is for made-up pictures; with --data, leave it out.")
    return options | dict(given)


def _augments(cfg: str) -> bool:
    with naming_flags():
        return "augment.mode" in keys_of(recipe_class(load_preset(cfg).recipe).config_class)


def plan_workload(options: dict[str, Any], folder: Path) -> Plan:
    """Without `data`, on made-up pictures of the options' `resolution`, which it writes into `folder`."""
    flags = {name: value for name, value in options.items() if name != "resolution"}
    if flags.get("data") is None:
        flags["data"] = write_noise_pictures(folder / "noise.zip", *parse_resolution(options["resolution"]))
    return make_plan(make_request(flags))


def write_noise_pictures(path: Path, width: int, height: int, channels: int = 3, labels: Labels | None = None) -> Path:
    """A data set as `dataset_tool.py` writes it, so that loading costs what it does in training."""
    if max(width, height) > MAX_NOISE_SIDE:
        raise SteadyGANError(f"--resolution must be at most {MAX_NOISE_SIDE:,} pixels a side, not {width}x{height}.")
    random = generator("benchmark")
    names = [f"00000/img{index:08d}.png" for index in range(min(_PICTURES, _PIXELS // (width * height)))]
    if labels is not None:  # from all over, since a data set is often sorted by class
        labels = labels.select([index * len(labels.values) // len(names) for index in range(len(names))])
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            archive.writestr(name, encode_plain_png(random.integers(0, 256, (height, width, channels), "uint8")))
        if labels is not None or channels == 4:  # the files alone tell the rest
            archive.writestr(MANIFEST, format_manifest(names, labels, channels, None))
    return path


def flops_per_step(plan: Plan) -> float:
    """Of convolutions and matrix products done the textbook way, with phases at their true frequencies."""
    from torch.utils.flop_counter import FlopCounterMode  # loads parts of PyTorch that training keeps out of memory

    placement, recipe = Placement(torch.device("meta")), plan.build_recipe()
    trainables, total = Trainables(recipe.modules), 0.0
    for phase in recipe.phases(plan.progress):
        trainables.select(phase)
        inputs = sample_inputs(phase, phase.batch, plan.data, placement)
        with FlopCounterMode(display=False) as counter:
            run_round(phase, inputs, torch.ones((), device=placement.device))
        total += counter.get_total_flops() * phase.repeats / phase.every
    return total


def convolution_rate(placement: Placement) -> float:
    """FLOP/s of PyTorch's own 3×3 convolution, alone and at a size that suits it."""
    count, channels, side = (8, 64, 64) if placement.device.type == "cpu" else (32, 256, 64)

    def filled(*shape: int) -> Tensor:
        values = torch.linspace(-1, 1, math.prod(shape)).view(shape).to(placement.device, placement.activation_dtype)
        return widened(values).contiguous(memory_format=torch.channels_last)

    x, weight = filled(count, channels, side, side), filled(channels, channels, 3, 3)
    seconds = []
    for _ in range(_TIMED_CONVOLUTIONS):
        start = time.perf_counter()
        torch.nn.functional.conv2d(x, weight, padding=1)
        synchronize(placement.device)
        seconds.append(time.perf_counter() - start)
    return 2 * x.numel() * channels * 9 / min(seconds)
