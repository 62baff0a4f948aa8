"""The model card: Markdown under the YAML front matter that the Hugging Face hub reads.

Text from a file appears only as code, where Markdown and HTML have no effect.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from training.checkpoints.mean_style import learned_classes
from training.checkpoints.published import HUB_GENERATOR, NVIDIA_LICENCE
from training.engine.model import SavedModel, Source
from training.engine.policy import guarantee_section
from training.engine.snapshot import RunState, Snapshot
from training.inference.export_options import LICENCE_IDENTIFIER
from training.inference.hub.licence import Terms
from training.inference.hub.scores import Result

CARD_FILE, SAMPLES_FILE = "README.md", "samples.png"
_SEAL = "<!-- While this checksum fits the text above, `steadygan export` may replace this card: {} -->\n"
_LINK = re.compile(r"https://[\w./-]+", re.ASCII)
_REPOSITORY = re.compile(r"hf://([\w.-]+/[\w.-]+)", re.ASCII)
_MOST_CLASSES = 100


def card_of(snapshot: Snapshot, terms: Terms, results: Sequence[Result], caption: str) -> str:
    """`caption` is that of the samples. It is empty for a network that translates pictures."""
    model = snapshot.model
    blocks = [
        _front_matter(model, terms, not caption),
        *_opening(model, snapshot.run, caption),
        *_use(model, not caption),
        *_licence(model.sources, terms),
        *(guarantee_section(snapshot) or _scores(results)),
        *_classes(model.shape.class_names),
        "## Settings",
        _fenced(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in model.settings.items()),
    ]
    return _sealed("\n\n".join(blocks) + "\n\n")


def is_unedited_card(path: Path) -> bool:
    text = path.read_text(encoding="utf-8", errors="replace")  # also undoes the line endings of a Git on Windows
    return text == _sealed(text.rpartition("<!--")[0])


def _sealed(text: str) -> str:
    return text + _SEAL.format(hashlib.sha256(text.encode()).hexdigest()[:16])


def _front_matter(model: SavedModel, terms: Terms, translates: bool) -> str:
    fields: dict[str, Any] = {"library_name": "steadygan"}
    if translates or not model.shape.label_dim:  # the hub has no task for pictures of a class
        fields["pipeline_tag"] = "image-to-image" if translates else "unconditional-image-generation"
    fields["tags"] = ["steadygan", "image-generation", model.recipe]
    if parents := [match[1] for source in model.sources if (match := _REPOSITORY.fullmatch(source.name))]:
        fields["base_model"] = parents
    fields |= _licence_fields(model.sources, terms)
    return "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in fields.items()), "---"])  # JSON is YAML


def _licence_fields(sources: Sequence[Source], terms: Terms) -> dict[str, str]:
    match terms.licences:
        case ():
            return {"license": "unknown"} if terms.unknown else {}
        case (name,) if LICENCE_IDENTIFIER.fullmatch(name):
            return {"license": name}
        case (name,) if name == NVIDIA_LICENCE:
            links = [source.link for source in sources if source.licence == name and _LINK.fullmatch(source.link)]
            fields = {"license": "other", "license_name": "nvidia-source-code-license-non-commercial"}
            return fields | ({"license_link": links[0]} if links else {})
    return {"license": "other", "license_name": "those-of-its-sources"}


def _opening(model: SavedModel, run: RunState | None, caption: str) -> list[str]:
    blocks = [f"# SteadyGAN generator: {model.shape}"]
    recipe = _code(model.recipe)
    if run:
        start = "from another network's weights" if run.record.started_from or model.sources else "from scratch"
        blocks.append(
            f"Trained with the recipe {recipe}, {start}, on a set of {run.record.data.count:,} pictures, "
            f"for {run.progress.images / 1000:,.10g} kimg (thousands of pictures shown)."
        )
    else:
        blocks.append(f"A network of the recipe {recipe}. Its file does not record its data, or how long it trained.")
    if not caption:
        return [*blocks, "It turns pictures into pictures. There are no samples, since they would show its data."]
    return [*blocks, f"![Samples]({SAMPLES_FILE})", caption]


def _use(model: SavedModel, translates: bool) -> list[str]:
    if translates:
        commands = ["steadygan translate --network=NETWORK --source=pictures --outdir=out"]
    else:
        wanted = f" --class={learned_classes(model.shape)[0]}" if model.shape.label_dim else ""
        commands = [f"steadygan generate --network=NETWORK --seeds=0-15{wanted} --grid --outdir=out"]
    blocks = [
        "## Use",
        _fenced([*commands, "steadygan inspect NETWORK"], "sh"),
        "`NETWORK` is this folder, or `hf://OWNER/NAME` for its repository on the hub. "
        f"The weights are in `{HUB_GENERATOR}`, and loading them runs no code.",
    ]
    base, _, plugin = model.recipe.partition("+")
    if base == "plugin":
        blocks.append(f"It needs the plug-in {_code(plugin)}, which is not included. Give its file as `--plugin`.")
    return blocks


def _licence(sources: Sequence[Source], terms: Terms) -> list[str]:
    names = " and ".join(map(_code, terms.licences))
    if terms.is_chosen:
        summary = f"Its publisher offers it under {names}."
    elif terms.licences:
        summary = f"It comes under {names}, which it takes from its sources."
    else:
        summary = "Its licence is **unknown**." if terms.unknown else "Its publisher has not chosen a licence."
    if NVIDIA_LICENCE in terms.licences:
        summary += " **It is not for commercial use.**"
    if terms.unknown:
        summary += " The licence of a source is unknown, and may restrict its use."
    blocks = ["## Licence", summary]
    if sources:
        lines = [_source_line(source, source in terms.unknown) for source in sources]
        blocks += ["Its weights derive from these sources:", "\n".join(lines)]
    return blocks


def _source_line(source: Source, is_unknown: bool) -> str:
    link = f" ([text]({source.link}))" if _LINK.fullmatch(source.link) else ""
    return f"- {_code(source.name)}: {'licence unknown' if is_unknown else _code(source.licence)}{link}"


def _scores(results: Sequence[Result]) -> list[str]:
    if not results:
        return ["## Scores", "None were recorded for these weights."]
    rows = [["Result", "Value", "Feature network", "Generated pictures", "Real pictures"], ["---"] * 5]
    for result in results:
        generated, real = (f"{count:,}" if count else "" for count in (result.generated, result.real))
        if result.is_of_other_data:
            real += ", not from its training set"
        features = _code(result.features) if result.features else ""
        rows.append([_code(result.name), f"{result.value:.5g}", features, generated, real])
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return ["## Scores", table, "Scores compare only at the same counts, data and feature network."]


def _classes(names: Sequence[str]) -> list[str]:
    if not names:
        return []
    blocks = ["## Classes", _fenced(f"{number}: {name}" for number, name in enumerate(names[:_MOST_CLASSES]))]
    if len(names) > _MOST_CLASSES:
        blocks.append(f"`steadygan inspect` lists all {len(names):,}.")
    return blocks


def _fenced(lines: Iterable[str], language: str = "text") -> str:
    return "\n".join([f"```{language}", *map(_on_one_line, lines), "```"])


def _code(text: str) -> str:
    """A backtick would end the code, and a bar a table's cell."""
    return "`{}`".format(_on_one_line(text).replace("`", r"\x60").replace("|", r"\x7c") or " ")


def _on_one_line(text: str) -> str:
    return "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in text)
