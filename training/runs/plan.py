"""Everything that is settled, and checked, before a run touches the disk."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from dnnlib.accumulation import share_of
from dnnlib.devices import Placement
from dnnlib.distributed.torchrun import started_by_torchrun
from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from dnnlib.memory import GIB, capacity_bytes
from dnnlib.randomness import Draws, Noise
from dnnlib.settings import Settings, as_settings, build
from training.data.layouts import open_layout
from training.data.shape import PictureSet
from training.data.training_set import TrainingSet
from training.engine.config import RunConfig
from training.engine.execution import Execution
from training.engine.model import Source
from training.engine.phase import Phase
from training.engine.policy import Policy
from training.engine.privacy.mechanism import Budget, PrivateSet
from training.engine.progress import Progress
from training.engine.recipe import Recipe
from training.engine.snapshot import DataRecord, RunRecord, RunState
from training.recipes.registry import recipe_class
from training.runs.hardware import device_type
from training.runs.request import Request

DEFAULT_OUTDIR = Path("runs")
_META = torch.device("meta")
MAX_STATE_BYTES = MAX_BATCH_BYTES = 256 * GIB
_PROCESS_BYTES = 100 << 20  # the least that a further process with PyTorch keeps to itself
_NARROWER = "Lower --cbase, --cmax, or the size that --set raised."
_FEWER = "Lower --batch, or the size that --set raised."


@dataclass(frozen=True)
class Plan:
    request: Request
    recipe: str
    settings: Settings
    data: TrainingSet
    record: RunRecord
    execution: Execution
    outdir: Path
    notes: tuple[str, ...] = ()
    folder: Path | None = None  # an existing one to continue in
    snapshots_seen: tuple[Path, ...] = ()  # in that folder, when this was planned
    weights: Path | None = None  # a snapshot to resume, or a network to transfer from
    sources: tuple[Source, ...] = ()  # of those weights
    earlier: RunState | None = None  # of the snapshot, when resuming
    changed: tuple[str, ...] = ()  # the settings that differ from the snapshot's
    has_new_data: bool = False  # accepted in place of the snapshot's
    held_out: TrainingSet | None = None
    budget: Budget | None = None  # of a private run
    is_exhausted: bool = False  # whether that budget is used up

    @cached_property
    def config(self) -> RunConfig:
        return build(recipe_class(self.recipe).config_class, self.settings)

    @cached_property
    def blank(self) -> Recipe:
        """Without memory, for checks that only look at it."""
        return self.build_recipe()

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, whose classes may be those of a plug-in which a new process has yet to load."""
        return {name: value for name, value in vars(self).items() if name not in ("config", "blank")}

    @property
    def policy(self) -> Policy:
        return Policy.of(self.settings)

    @property
    def progress(self) -> Progress:
        return self.earlier.progress if self.earlier else Progress()

    @property
    def is_complete(self) -> bool:
        return self.is_exhausted or self.progress.images >= self.config.training.total_images

    @property
    def description(self) -> str:
        """The run folder's name, after its number."""
        batch, gamma = self.config.training.batch, self.settings.get("loss.gamma")
        own = "" if gamma is None else f"gamma{gamma:g}"
        sizes = f"gpus{self.execution.gpus}-batch{batch}" if batch else f"gpus{self.execution.gpus}"
        return "-".join(filter(None, (self.record.preset, self.data.dataset.name, sizes, own, self.record.desc)))

    def noting(self, *notes: str) -> "Plan":
        return replace(self, notes=(*self.notes, *notes))

    def build_recipe(self, device: torch.device = _META) -> Recipe:
        """By default without memory, which still raises whatever the recipe has against the settings."""
        placement = Placement(device, self.execution.precision or "fp32")
        recipe = recipe_class(self.recipe)(self.config, self.data.shape, placement)
        return recipe.with_recovery(self.config.training.recovery_kimg)


def open_data(recipe: str, config: RunConfig, path: str, second_path: str | None, flag: str = "--data") -> PictureSet:
    layout = recipe_class(recipe).layout
    for name in ("cond", "mirror", "subset"):
        if layout != "pictures" and getattr(config.data, name):
            raise SteadyGANError(f"--{name} does not apply to {recipe}, which reads {layout}.")
    return open_layout(layout, path, second_path, config.data.cond, flag)


def open_held_out(plan: Plan) -> TrainingSet | None:
    path, second_path, config = plan.execution.val_data, plan.execution.val_data_b, plan.config
    if path is None:
        if "val_data_b" in plan.request.execution and second_path is not None:
            raise SteadyGANError("--val-data-b needs --val-data too.")
        return None
    if not plan.blank.validation():
        raise SteadyGANError(f"--val-data does not apply to {plan.recipe}, which has no loss on held-out data.")
    for flag, known in (("--val-data", path), ("--val-data-b", second_path)):
        if plan.earlier and known is not None and not Path(known).exists():
            raise SteadyGANError(f"{known} does not exist. Say where it is with {flag}, or give --val-data=none.")
    data = TrainingSet(open_data(plan.recipe, config, path, second_path, "--val-data"), cond=config.data.cond)
    if data.shape != plan.data.shape:
        names = " (or the classes' names differ)" if data.shape.label_dim else ""
        raise SteadyGANError(f"--val-data holds {data.shape}, and --data holds {plan.data.shape}{names}.")
    if data.dataset.scale != plan.data.dataset.scale:
        raise SteadyGANError(
            "The values in --val-data have another range than those in --data, so one value would be two greys. "
            "Convert both with the same `steadygan dataset --range`."
        )
    return data


def data_record(data: TrainingSet, settings: Settings) -> DataRecord:
    dataset = data.dataset
    fingerprint = dataset.fingerprint if Policy.of(settings).allows("fingerprint") else ""  # it confirms a guess
    second_path = None if dataset.second_path is None else str(dataset.second_path)
    return DataRecord(str(dataset.path), dataset.name, len(dataset), fingerprint, second_path)


def training_set(dataset: PictureSet, config: RunConfig) -> TrainingSet:
    data = config.data
    if Policy.of(as_settings(config)).is_private:
        return PrivateSet(dataset, cond=data.cond, mirror=data.mirror)
    return TrainingSet(dataset, cond=data.cond, mirror=data.mirror, subset=data.subset, seed=config.training.seed)


def check_timeable(plan: Plan) -> None:
    """Refuses a run whose length does not follow from the cost of a few steps."""
    plan.policy.require("--time")
    recipe = plan.blank
    if len(recipe.every_phase()) > len(recipe.phases(plan.progress)) or not plan.config.training.batch:
        raise cannot_time(plan.recipe, "its sizes, and so the cost of its steps, change as it goes")
    if recipe.preview_passes > 1:
        raise cannot_time(plan.recipe, "each of its pictures takes many passes through the network")


def cannot_time(recipe: str, reason: str) -> SteadyGANError:
    return SteadyGANError(f"--time cannot plan a {recipe} run: {reason}. Give --kimg instead.")


def check_split(plan: Plan) -> None:
    limit, processes = plan.execution.batch_gpu, plan.execution.gpus
    warned = set()
    for phase in plan.blank.every_phase():
        group = min(phase.group, phase.batch)
        if limit is not None and limit < group:
            raise SteadyGANError(
                f"--batch-gpu={limit} is below the group of {group} samples that {phase.name} must see together. "
                f"Use --batch-gpu={group} or more, or {phase.group_setting}={limit} (which changes the run)."
            )
        idle = sum(not share_of(phase.batch, phase.group, rank, processes) for rank in range(processes))
        if idle and phase.group_setting not in warned:
            warned.add(phase.group_setting)
            lower = f"lower {phase.group_setting}, " if group > 1 else ""
            warn(
                f"{idle} of {processes} processes get no work in {phase.name}, whose {phase.batch} samples "
                f"form {processes - idle} group(s). To use them all, {lower}raise --batch, or start fewer.",
                public=True,
            )


def options_of(plan: Plan, folder: Path) -> dict[str, Any]:
    """`training_options.json`: the resolved options, for people and for `--resume=latest`."""
    config, execution = plan.config, plan.execution
    return {
        "recipe": plan.recipe,
        "settings": plan.settings,
        "shape": asdict(plan.data.shape),
        **asdict(plan.record),
        # Under the names that scripts written for NVIDIA's trainer look for.
        "run_dir": str(folder),
        "num_gpus": execution.gpus,
        "batch_size": config.training.batch,
        "batch_gpu": execution.batch_gpu,
        "total_kimg": config.training.kimg,
        "kimg_per_tick": execution.tick,
        "image_snapshot_ticks": execution.snap,
        "network_snapshot_ticks": execution.snap,
        "random_seed": config.training.seed,
        "metrics": execution.metrics,
        "training_set_kwargs": {
            "path": plan.record.data.path,
            "use_labels": config.data.cond,
            "max_size": len(plan.data.chosen),
            "xflip": config.data.mirror,
            "resolution": plan.data.shape.width,
        },
    }


def check_limits(plan: Plan) -> None:
    """Refuses settings that, each within its own limit, cannot work together. docs/limits.md states the limits."""
    largest = torch.finfo(torch.float16).max
    for key in ("generator.clamp", "discriminator.clamp"):
        if plan.execution.precision == "fp16" and plan.settings.get(key, 0) > largest:
            raise SteadyGANError(f"In fp16, {key} must be at most {largest:,.0f}. For no clamp, use --set={key}=0.")

    # Only what is certain to be held counts, so that no run that would fit is refused.
    recipe = plan.blank
    state = sum(tensor.nbytes for tensor in recipe.tensors().values())
    batch = max(_batch_bytes(phase, plan) for phase in recipe.every_phase())
    _refuse_over("The networks and their state", state, "the limit is", MAX_STATE_BYTES, _NARROWER)
    _refuse_over("The inputs of a batch", batch, "the limit is", MAX_BATCH_BYTES, _FEWER)
    if plan.request.dry_run or plan.is_complete:  # a dry run may be meant for another machine
        return
    on_host = state if device_type(plan.execution) == "cpu" else 0
    one, capacity = on_host + batch, capacity_bytes()
    _refuse_over("The networks and a batch", one, "there is", capacity, _NARROWER if on_host > batch else _FEWER)
    others = 0 if started_by_torchrun() else plan.execution.gpus - 1
    _refuse_over("The processes", one + others * (one + _PROCESS_BYTES), "there is", capacity, "Lower --gpus.")


def _batch_bytes(phase: Phase, plan: Plan) -> int:
    """In one process: the whole batch's small draws, one sample's noise, and its share of the pictures and labels."""
    drawn = phase.draw(Draws(("sample",), 1)).values()
    noise = sum(4 * math.prod(each.shape) for each in drawn if isinstance(each, Noise))
    small = sum(each.nbytes for each in drawn if not isinstance(each, Noise))
    shape = plan.data.shape
    picture = shape.width * shape.height * shape.channels
    read = sum((picture if each.pictures else 0) + 4 * shape.label_dim for each in phase.reads)
    return noise + phase.batch * (small + read // plan.execution.gpus)


def _refuse_over(what: str, needed: int, wording: str, limit: int, fix: str) -> None:
    if needed > limit:
        raise SteadyGANError(
            f"{what} need at least {needed / GIB:,.1f} GiB of memory, and {wording} {limit / GIB:,.1f} GiB. {fix}"
        )
