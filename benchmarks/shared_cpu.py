"""Times a small StyleGAN2's step on an idle machine, and beside programs that keep half of its cores busy.

python benchmarks/shared_cpu.py [PRECISION]
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import torch

from dnnlib.distributed.group import ProcessGroup
from dnnlib.shared_cpu import yielding_when_crowded
from training.data.convert.options import ConvertOptions
from training.data.convert.tool import convert
from training.engine.step import Stepper
from training.runs.assemble import assembled
from training.runs.launch import make_plan
from training.runs.request import make_request

PICTURES = Path(__file__).parents[1] / "steadygan" / "demo_data" / "train-images-idx3-ubyte.gz"
REPEATS, STEPS = 5, 16
# Small operations in small rounds, where threads wait for each other most.
OPTIONS = {
    "cfg": "stylegan2",
    "cond": True,
    "cbase": 512,
    "cmax": 64,
    "map_depth": 2,
    "batch": 8,
    "batch_gpu": 4,
    "aug": "noaug",
    "set": {"generator.z_dim": 128, "generator.w_dim": 128, "discriminator.map_depth": 2},
}


@contextlib.contextmanager
def busy_programs(count: int) -> Iterator[None]:
    programs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for program in programs:
            program.kill()
            program.wait()


def step_seconds(stepper: Stepper, threads: int, yielding: bool) -> float:
    torch.set_num_threads(threads)
    with yielding_when_crowded() if yielding else contextlib.nullcontext():
        start = time.perf_counter()
        for _ in range(STEPS):
            stepper.step()
        return (time.perf_counter() - start) / STEPS


def compare(stepper: Stepper) -> None:
    threads = torch.get_num_threads()
    ways = {"one thread": (1, False), "always spinning": (threads, False), "SteadyGAN": (threads, True)}
    for machine, programs in (("idle", 0), ("busy", max((os.cpu_count() or 2) // 2, 1))):
        times = defaultdict(list)
        with busy_programs(programs):
            for _ in range(REPEATS):
                for name, way in ways.items():
                    times[name].append(step_seconds(stepper, *way) * 1000)
        for name, each in times.items():
            print(f"{machine}, {name}: {statistics.median(each):.0f} ms a step ({min(each):.0f} to {max(each):.0f})")


def main(folder: Path, precision: str = "auto") -> None:
    convert(ConvertOptions(PICTURES, folder / "demo.zip", workers=1))
    options = OPTIONS | {"data": folder / "demo.zip", "device": "cpu", "precision": precision}
    with assembled(make_plan(make_request(options)), ProcessGroup(), print) as stepper:
        stepper.step()
        compare(stepper)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:2])
