"""Putting a network, its runtime and the player into one HTML file."""

import base64
import functools
import gzip
import html
import json
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

import torch
from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.log import warn
from training.checkpoints.onnx import traced
from training.engine.model import Source
from training.inference.edit.direction_files import read_directions
from training.inference.edit.pose import file_within
from training.inference.edit.work import WORK_FILE, Work, read_work
from training.inference.export_options import MOST_PICTURES, ExportOptions
from training.inference.piece.points import image_at, point_of, wandering_points
from training.inference.piece.runtime import VERSION, runtime_files
from training.inference.video.keyframes import keyframes_of
from training.networks.interfaces import LatentSampler, StyleSampler

LARGEST_NETWORK = 64_000_000  # bytes of weights; a visitor waits for all of them before the first picture


def piece_bytes(G: LatentSampler, sources: tuple[Source, ...], options: ExportOptions) -> bytes:
    _check_size(G)
    description, arrays = _content(G, options)
    runtime = _embedded_runtime(options.runtime)  # after everything that may be refused, since it may be a download
    graph = traced(G, lambda point: image_at(G, point), {"point": arrays["pictures"][:1]})
    files = {"network": graph.SerializeToString()}
    files |= {name: values.numpy().astype("<f4").tobytes() for name, values in arrays.items()}
    credits = [f"Its weights derive from {each.name} ({each.licence or 'licence unknown'})." for each in sources]
    page = Template(_asset("page.html")).substitute(
        title=html.escape(options.title or options.output.stem),
        credits=html.escape(" ".join(credits)),
        version=VERSION,
        licence=html.escape(_asset("onnxruntime-licence.txt")),
        description=json.dumps(description).replace("<", r"\u003c"),  # a name must not end the script
        files=runtime + _embedded(files),
        style=_asset("piece.css"),
        worker=_asset("worker.js"),
        script="\n".join(_asset(name) for name in ("motion.js", "painters.js", "player.js")),
    )
    return page.encode(errors="replace")


def _check_size(G: LatentSampler) -> None:
    """The mapping network stays behind, since the page holds styles."""
    weights = G.synthesis_parameters() if isinstance(G, StyleSampler) else list(G.parameters())
    if (size := sum(weight.nbytes for weight in weights)) > LARGEST_NETWORK:
        raise SteadyGANError(
            f"This network is too large for a web page: its weights take {size / 1e6:,.0f} MB, and the limit is "
            f"{LARGEST_NETWORK / 1e6:,.0f} MB. Train a smaller one, as with --time or a lower --cmax, or make a film "
            "with `steadygan video`."
        )


def _content(G: LatentSampler, options: ExportOptions) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """What the page is told, and its points and directions, each [count, values]."""
    work, folder = _studio(options.studio)
    directions = read_directions([*(file_within(folder, name) for name in work.directions), *options.directions], G)
    arrays = {"pictures": wandering_points(G, options.seeds, options.label, options.truncation)}
    deleted = {each.name for each in work.trash if each.kind == "direction"}
    sliders = {name: vector for name, vector in directions.items() if name not in deleted}
    description: dict[str, Any] = {
        "width": G.shape.width,
        "height": G.shape.height,
        "values": arrays["pictures"].shape[1],
        "seeds": options.seeds,
        "seconds": options.seconds,
        "directions": list(sliders),
    }
    if sliders:
        arrays["directions"] = torch.stack(list(sliders.values())).flatten(1)
    if (count := len(work.timeline.keyframes)) > MOST_PICTURES:
        raise SteadyGANError(f"A piece plays up to {MOST_PICTURES:,} keyframes, and this timeline has {count:,}.")
    if count:
        poses, frames = keyframes_of(G, work.timeline, directions, folder)
        arrays["keyframes"] = torch.stack([point_of(G, pose) for pose in poses])
        if any(pose.options.size for pose in poses):
            warn(f"A piece has the network's own size, {G.shape.width}x{G.shape.height}, and not the timeline's.")
        description["timeline"] = {"frames": frames, "easing": work.timeline.easing, "fps": work.timeline.fps}
    return description, arrays


def _studio(path: Path | None) -> tuple[Work, Path]:
    if path is None:
        return Work(), Path()
    file = path / WORK_FILE if path.is_dir() else path
    return read_work(file), file.parent


@functools.lru_cache(1)  # packing it takes seconds, and a program may export many pieces
def _embedded_runtime(copy: str | None) -> str:
    return _embedded(runtime_files(copy))


def _embedded(files: dict[str, bytes]) -> str:
    packed = {name: base64.b64encode(gzip.compress(content, 6, mtime=0)).decode() for name, content in files.items()}
    return "".join(
        f'<script type="application/gzip" id="file-{name}">{text}</script>\n' for name, text in packed.items()
    )


def _asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")
