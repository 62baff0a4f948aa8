"""`train.py` with the faults named in $FAULTS. Spawned processes import it again, so they have them too.

"forked-ranks" is no fault: it saves each process of --gpus its imports, where the test is not about how they start.
"""

import multiprocessing
import os
import signal
import time

import torch

from steadygan.cli.train import command
from training.engine import grids, loop, step
from training.runs import assemble, launch

FAULTS = os.environ.get("FAULTS", "").split()
plain_round, plain_grid, plain_fsync = step.run_round, grids.Grids.save_fakes, os.fsync
rounds = 0


def faulty_round(phase, inputs, scale):
    global rounds
    rounds += 1
    if torch.distributed.is_initialized() and torch.distributed.get_rank() == 1:
        if "raise" in FAULTS and rounds == 8:
            raise ValueError("a planted fault")
        if "slow-rounds" in FAULTS and rounds > 22:  # from the third step of --batch=32 --batch-gpu=4
            print("a slow round", flush=True)
            time.sleep(1.5)
        if "nan" in FAULTS and rounds == 5:
            scale = scale * float("nan")
        if "memory" in FAULTS and phase.name == "Dmain" and len(inputs["z"]) > 4:
            raise torch.OutOfMemoryError("a planted shortage")
    if "slow-step" in FAULTS and rounds > 8:
        time.sleep(60)
    return plain_round(phase, inputs, scale)


def faulty_grid(self, path):
    if "slow-grid" in FAULTS and path.name == "fakes000000.png":
        time.sleep(7)
    if "frozen-grid" in FAULTS and path.name.startswith("fakes000000_"):
        os.kill(os.getpid(), signal.SIGSTOP)
    plain_grid(self, path)


def freeze_at(stage, rank):
    name = multiprocessing.current_process().name  # ends with its number among its parent's children
    spawned = name.startswith(("SpawnProcess", "ForkProcess")) and name.endswith(str(rank + 1))
    is_meant = spawned or os.environ.get("RANK") == str(rank)
    if is_meant and f"frozen-{stage}" in FAULTS:
        os.kill(os.getpid(), signal.SIGSTOP)
    if is_meant and f"stuck-{stage}" in FAULTS:
        time.sleep(600)


def freezing(stage, rank, function):
    return lambda *arguments: (freeze_at(stage, rank), function(*arguments))[1]


freeze_at("import", 1)
assemble.process_device = freezing("device", 1, assemble.process_device)
assemble._stated_round_size = freezing("networks", 1, assemble._stated_round_size)
launch.make_plan = freezing("plan", 0, launch.make_plan)


def slow_fsync(descriptor):
    time.sleep(0.03)
    plain_fsync(descriptor)


step.run_round, grids.Grids.save_fakes = faulty_round, faulty_grid
if "patient" in FAULTS:  # on a busy machine, the last grid may take longer than a stop waits for it
    loop._GRID_SECONDS = 60
if "slow-disk" in FAULTS:
    os.fsync = slow_fsync

if __name__ == "__main__":
    if "spawn" in FAULTS:
        multiprocessing.set_start_method("spawn")
    if "forked-ranks" in FAULTS:
        forking = multiprocessing.get_context("fork")
        multiprocessing.get_context = lambda name=None: forking
    command()
