"""Applying a translating network to a picture or a folder."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

from dnnlib.errors import SteadyGANError, is_out_of_memory
from dnnlib.images import save_png, to_pillow
from training.data.decode import Header, read_picture, to_array
from training.data.wording import with_progress
from training.engine.inputs import to_unit_range
from training.inference.inputs import announce_changes, find_pictures, headers_of
from training.inference.load import read_network, torch_device, trained_of
from training.inference.outputs import check_outputs, is_marked
from training.inference.picture_options import TranslationOptions
from training.inference.sampling import MOST_PIXELS, required, to_pixels
from training.networks.interfaces import Translator

_LISTED_FAILURES = 10


def translate(network: str | Path, options: TranslationOptions) -> int:
    """Writes a PNG for each picture, and says how many. One that fails does not stop the others."""
    outputs = _plan_outputs(options.source, options.outdir, options.force)
    check_outputs(outputs.values(), is_marked, options.force, outputs)
    model = read_network(network)[1].model
    G = required(Translator, trained_of(model, torch_device(options.device)), "`translate`")
    _check_options(G, options, model.recipe)
    _announce(G, options, headers_of(outputs))

    failures = []
    for path, output in with_progress("Translating", outputs.items()):
        try:
            result = _translated(G, read_picture(path, G.shape.channels), options, path)
        except SteadyGANError as error:
            failures.append(str(error))
            continue
        save_png(result, output)
    if failures:
        lines = [*failures[:_LISTED_FAILURES], *["…"] * (len(failures) > _LISTED_FAILURES)]
        summary = f"{len(failures)} of {len(outputs)} pictures failed; any others are in {options.outdir}."
        raise SteadyGANError("\n  ".join([summary, *lines]) if len(outputs) > 1 else failures[0])
    return len(outputs)


def _plan_outputs(source: Path, outdir: Path, force: bool) -> dict[Path, Path]:
    """Each picture's output."""
    if source.is_dir() and outdir.resolve().is_relative_to(source.resolve()) and not force:
        raise SteadyGANError(
            f"--outdir is within {source}, so results would mix with the sources. Write elsewhere, or add --force."
        )
    outputs = {path: outdir / f"{name}.png" for path, name in find_pictures(source, outdir).items()}
    sources = {path.resolve() for path in outputs}
    for path, output in outputs.items():
        if output.resolve() in sources and output.resolve() != path.resolve():  # it may not have been read by then
            raise SteadyGANError(f"The result for {path} would replace the input {output}. Write elsewhere.")
    return outputs


def _check_options(G: Translator, options: TranslationOptions, recipe: str) -> None:
    if options.direction not in (None, *G.directions):
        raise SteadyGANError(
            f"--direction={options.direction} does not apply to this {recipe} network, which has learned "
            f"{' and '.join(G.directions)} only."
        )
    if options.seed and not hasattr(G, "noise_size"):
        raise SteadyGANError(f"--seed does not apply to this {recipe} network, which has no dropout. Leave it out.")
    if options.pairs and not G.source_half:
        raise SteadyGANError(f"--pairs does not apply to this {recipe} network, which did not learn from pairs.")


def _announce(G: Translator, options: TranslationOptions, headers: dict[Path, Header]) -> None:
    def of_geometry(header: Header) -> list[str]:
        shorter = min(header.width // 2 if options.pairs else header.width, header.height)
        return [] if options.short_side in (None, shorter) else [f"resized to a shorter side of {options.short_side}"]

    sizes = {(header.width, header.height) for header in headers.values()}
    if G.source_half and options.pairs is None and (2 * G.shape.width, G.shape.height) in sizes:
        raise SteadyGANError(
            "Some pictures have the size of this network's pairs. If they are pairs, add --pairs; if not, --pairs=0."
        )
    announce_changes(headers, G.shape.channels, of_geometry)


@torch.no_grad()
def _translated(G: Translator, picture: np.ndarray, options: TranslationOptions, path: Path) -> np.ndarray:
    """uint8 [H, W, C]. Pictures run one at a time, so not even the rounding depends on the others."""
    if options.pairs:
        if picture.shape[1] % 2:
            raise SteadyGANError(f"{path} is {picture.shape[1]} pixels wide, so it is no side-by-side pair.")
        picture = np.hsplit(picture, 2)[G.source_half == "right"]
    try:
        if options.short_side is not None:
            picture = _resized(picture, options.short_side, path)
        pixels = to_unit_range(torch.from_numpy(picture)[None].to(G.device), torch.float32)
        return to_pixels(G.translate(pixels, options.direction or G.directions[0], options.seed))[0]
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        side = min(G.shape.width, G.shape.height)
        now = options.short_side or min(picture.shape[:2])
        advice = f"as with --short-side={side}" if now > side else f"below --short-side={now}"
        raise SteadyGANError(f"Out of memory on {path}. Scale it down, {advice}.") from None


def _resized(picture: np.ndarray, short_side: int, path: Path) -> np.ndarray:
    height, width = (round(side * short_side / min(picture.shape[:2])) for side in picture.shape[:2])
    if width * height > MOST_PIXELS:
        raise SteadyGANError(
            f"{path} would become {width}x{height}, over the limit of {MOST_PIXELS:,} pixels. "
            "Give a smaller --short-side."
        )
    return to_array(to_pillow(picture).resize((width, height), Image.Resampling.LANCZOS))
