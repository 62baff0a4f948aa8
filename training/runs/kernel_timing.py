"""Whether the fused kernels pay on this card. Before Ampere some of them spill registers, and may lose to stock ops."""

from time import perf_counter

import torch

from dnnlib.devices import Placement, synchronize
from dnnlib.memory import is_out_of_memory
from dnnlib.ops.modes import fused_kernels
from training.data.training_set import TrainingSet
from training.engine.inputs import sample_inputs
from training.engine.recipe import Recipe
from training.engine.rounds import Trainables, run_round

AMPERE = (8, 0)
SAMPLES, REPEATS = 8, 4  # the first repeat compiles and autotunes
MARGIN = 1.1  # within this, the fused kernels stay, since they need less memory


def why_stock_is_faster(recipe: Recipe, data: TrainingSet, placement: Placement) -> str | None:
    """Times a round of the first phase both ways. Losses are pure, so this leaves no mark on the run."""
    if placement.device.type != "cuda" or torch.cuda.get_device_capability(placement.device) >= AMPERE:
        return None
    try:
        fused, stock = (_round_seconds(recipe, data, placement, on) for on in (True, False))
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        return None
    if fused <= MARGIN * stock:
        return None
    return f"on this card a round takes {fused * 1000:.0f} ms with the fused kernels, and {stock * 1000:.0f} ms without"


def _round_seconds(recipe: Recipe, data: TrainingSet, placement: Placement, fused: bool) -> float:
    phase, seconds = recipe.every_phase()[0], []
    Trainables(recipe.modules).select(phase)
    scale = torch.ones((), dtype=placement.dtype, device=placement.device)
    with fused_kernels(fused):
        inputs = sample_inputs(phase, min(phase.batch, max(phase.group, SAMPLES)), data, placement)
        for _ in range(REPEATS):
            synchronize(placement.device)
            start = perf_counter()
            run_round(phase, inputs, scale)
            synchronize(placement.device)
            seconds.append(perf_counter() - start)
    return min(seconds)
