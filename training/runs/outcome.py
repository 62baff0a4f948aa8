"""What a finished run says: its best snapshot, how it went, and the commands that come next."""

import contextlib
from pathlib import Path

from dnnlib.errors import SteadyGANError
from dnnlib.shell import shell_line
from training.data.wording import command_line
from training.engine.folder import Ranking, snapshots_in
from training.engine.logs import LOG_FILE
from training.inference.load import BEST
from training.networks.interfaces import LatentSampler, Translator
from training.recipes.base import Generative
from training.recipes.plugins import plugin_file
from training.report.page import summary_lines
from training.runs.plan import Plan, check_timeable


def finished(images: int) -> str:
    """How the log's line at the end of a run begins."""
    return f"Finished {images / 1000:.10g} kimg"


def has_ended(folder: Path, images: int) -> bool:
    """Whether a trainer has seen the run through to this length, with its last scores."""
    with contextlib.suppress(OSError):
        return f"\n{finished(images)}".encode() in b"\n" + (folder / LOG_FILE).read_bytes()
    return False


def closing_lines(plan: Plan, folder: Path) -> list[str]:
    best = None
    with contextlib.suppress(OSError):  # the run has warned of it
        best = Ranking(folder).winner()
    if best:
        choice = f"The best snapshot is {best.snapshot.name}: {best} ({best.direction})."
    else:
        choice = f"The run has no scores, so its newest snapshot stands for it: {snapshots_in(folder)[-1].name}."
    network = f"{folder}{BEST}" if best else str(folder)
    return [choice, *summary_lines(folder), *_uses(plan, network)]


def how_to_train_on(plan: Plan, place: Path) -> list[str]:
    if not plan.policy.allows("a longer run"):
        return []
    try:
        check_timeable(plan)
        length = "--time=1h"
    except SteadyGANError:
        length = f"--kimg={2 * max(plan.config.training.kimg, plan.progress.images / 1000):.10g}"
    command = command_line("train", [f"--resume={place}", length, *_plugin_flag(plan)])
    return ["To train on, for as long as you choose:", f"  {command}"]


def _uses(plan: Plan, network: str) -> list[str]:
    recipe = plan.blank
    if any(isinstance(each, Translator) for each in recipe.modules.values()):
        uses = {"To turn pictures of your own:": ["translate", "--source=pictures", "--outdir=out"]}
    elif isinstance(recipe, Generative):
        uses = {"To make pictures:": ["generate", "--seeds=0-15", "--outdir=out"]}
        if isinstance(recipe.G, LatentSampler):
            uses["To make a film:"] = ["video", "--seeds=0-7", "--output=film.mp4"]
    else:
        return []
    lines = []
    for purpose, (name, *flags) in uses.items():
        flags += ["--class=0"] * bool(plan.data.shape.label_dim) + _plugin_flag(plan)
        lines += [purpose, f"  {shell_line(['steadygan', name, f'--network={network}', *flags])}"]
    return lines


def _plugin_flag(plan: Plan) -> list[str]:
    path = plugin_file(plan.recipe.partition("+")[2])
    return [f"--plugin={path}"] if path else []
