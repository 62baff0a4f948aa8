"""What the page leads with: the best snapshot, and the commands that use it, check it or find it."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from dnnlib.shell import shell_line
from training.engine.folder import takes_results
from training.inference.load import BEST
from training.recipes.plugins import plugin_file
from training.report.gallery import WITHOUT_A_SET
from training.report.reader import RunView
from training.report.summary import memorisation


def best_of(run: RunView) -> dict[str, Any] | None:
    if run.best is None:
        return None
    score = f"{run.best.metric} ({run.best.direction})", f"{run.best.value:.4g}"
    facts = [("Best snapshot", f"{run.best.kimg:.10g} kimg"), score]
    return {"facts": facts, "file": run.best.snapshot.name, "grid": run.best_grid and asdict(run.best_grid)}


def commands_of(run: RunView, place: str) -> list[tuple[str, str]]:
    """What each is for, and the command. `place` leads from the page's folder to the run's."""
    recipe, _, plugin = str(run.options.get("recipe", "")).partition("+")
    has_metrics = recipe not in (*WITHOUT_A_SET, "classifier") and takes_results(run.folder)

    def line(command: str, suffix: str, *flags: str) -> str:
        needed = [f"--plugin={Path(file).name}"] if (file := plugin_file(plugin)) else []
        return shell_line(["steadygan", command, f"--network={place}{suffix}", *needed, *flags])

    commands = []
    if run.best:
        labels = ["--class=0"] if run.number("shape.label_dim") else []
        commands.append(("To generate from it:", line("generate", BEST, *labels, "--seeds=0-63", "--outdir=out")))
        if has_metrics and run.best.kimg not in memorisation(run):
            purpose = "To see the training pictures that are nearest to its own:"
            commands.append((purpose, line("metrics", BEST, "--metrics=mem1k")))
    elif has_metrics and recipe:  # NVIDIA's folders name no recipe, and --all does not read them
        commands.append(("No snapshot has a score yet. To find the best:", line("metrics", "", "--all")))
        if not memorisation(run):
            purpose = "To see the training pictures that are nearest to the newest snapshot's:"
            commands.append((purpose, line("metrics", "", "--metrics=mem1k")))
    return commands
