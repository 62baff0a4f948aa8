"""What `steadygan inspect` says of a snapshot, or of another trainer's file."""

import json
from pathlib import Path

from training.engine.logs import format_duration
from training.engine.policy import guarantee_facts
from training.inference.load import lacks_of, read_network


def describe_network(source: str | Path) -> str:
    path, snapshot = read_network(source)
    model, run = snapshot.model, snapshot.run
    facts = {"File": str(path), "Kind": model.origin, "Recipe": model.recipe, "Shape": str(model.shape)}
    if model.shape.class_names:
        facts["Classes"] = ", ".join(model.shape.class_names)
    if run is None:
        facts["Holds"] = ", ".join(dict.fromkeys(name.partition(".")[0] for name in model.tensors))
        facts["Progress"] = "not recorded"
    else:
        data = run.record.data
        fingerprint = f", fingerprint {data.fingerprint}" if data.fingerprint else ""
        effort = f", {format_duration(run.ticks.seconds)}, {run.health.skipped} skipped updates"
        facts |= {
            "Progress": f"{run.progress.images / 1000:g} of {model.settings['training.kimg']:g} kimg, "
            f"{run.progress.step} steps{effort if run.ticks.seconds else ''}",
            "Preset": run.record.preset,
            "Data": f"{data.path} ({data.count} pictures{fingerprint})",
            "Set-up": ", ".join(f"{name} {value}" for name, value in run.setup.items()),
        }
        if data.second_path:
            facts["Data B"] = data.second_path
    facts |= guarantee_facts(snapshot)
    lines = [f"{name + ':':<10}{value}" for name, value in facts.items()]
    lines += [f"{'Source:':<10}{each.name} ({each.licence or 'licence unknown'})" for each in model.sources]
    lines += [f"{'Note:':<10}{lack}" for lack in lacks_of(model)]
    lines += ["Settings:", *(f"  {key} = {json.dumps(value)}" for key, value in model.settings.items())]
    if run and run.record.history:
        lines += ["History:", *(f"  {json.dumps(event, ensure_ascii=False)}" for event in run.record.history)]
    return "\n".join(lines)
