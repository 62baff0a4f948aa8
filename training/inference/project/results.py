"""Projecting a picture or a folder, and saving what was found."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dnnlib.accumulation import groups_of
from dnnlib.errors import SteadyGANError
from dnnlib.ffmpeg import find_ffmpeg
from dnnlib.images import save_png
from dnnlib.log import warn
from dnnlib.marks import digest
from training.checkpoints.nvidia.parts import GENERATOR_ONLY
from training.data.wording import with_progress
from training.engine.model import SavedModel
from training.inference.arrays import write_styles
from training.inference.edit.pose import Pose, picture_of, pictures_of
from training.inference.labels import class_label
from training.inference.load import read_network, torch_device, trained_of, weights_digest
from training.inference.outputs import check_outputs, is_marked, made_from, write_generator
from training.inference.project.options import ProjectOptions
from training.inference.project.search import Search, Start
from training.inference.project.targets import Target, announce_fitting, find_targets, read_target
from training.inference.project.tune import check_count, check_tunable, tune, tuned_model
from training.inference.sampling import required, to_images
from training.inference.video.encode import write_video
from training.networks.interfaces import StyleSampler
from training.networks.pretrained.perceptual import load_perceptual

TARGET_FILE, RESULT_FILE, STYLES_FILE, VIDEO_FILE = "target.png", "proj.png", "projected_w.npz", "proj.mp4"
PIVOT_FILE, TUNED_FILE = "pivot.png", "tuned.safetensors"
VIDEO_FPS = 10


class Outcome(NamedTuple):
    name: str
    start_distance: float
    final_distance: float
    tuned_distance: float | None = None


def project(source: str | Path, options: ProjectOptions) -> Iterator[Outcome]:
    """Each picture's outcome, once its files are saved.

    With `options.tune`, one network is then tuned to all the pictures, and each outcome comes again with that distance.
    """
    outdir, num_steps = options.outdir, options.num_steps
    targets = find_targets(options.target, outdir)
    if options.tune:
        check_count(len(targets))
    save_video = _wants_video(options.save_video)
    network_file, snapshot = read_network(source, GENERATOR_ONLY)
    G = required(StyleSampler, trained_of(snapshot.model, torch_device(options.device)), "`project`")
    if options.tune:
        check_tunable(G)
    label = None if options.label is None else class_label(G, options.label)
    # Reading every picture now also shows a bad one at once, and not after hours of work.
    weights = weights_digest(snapshot.model)
    sources = {each: digest(weights, read_target(each.path, G.shape).tobytes()) for each in targets}
    of_all = digest(*sources.values())
    _check_outputs(sources, of_all, options, save_video, network_file)
    announce_fitting(targets, G.shape)
    embed = load_perceptual(options.features, G.device)
    search = Search(G, embed, Start.measure(G, label), options.space, num_steps, options.seed)
    outdir.mkdir(parents=True, exist_ok=True)  # if it cannot be made, that shows before the search

    found, outcomes = [], []
    for rows in groups_of(range(len(targets)), search.batch_size):
        batch = targets[rows.start : rows.stop]
        pictures = np.stack([read_target(each.path, G.shape) for each in batch])
        images = to_images(pictures, G.device)
        title = f"Pictures {rows.start + 1}-{rows.stop} of {len(targets)}" if len(targets) > 1 else None
        steps = with_progress(title, search.path(images), num_steps + 1, " steps")
        path = [ws for step, ws in enumerate(steps) if save_video or step in (0, num_steps)]
        before, after = search.distances(path[0], images), search.distances(path[-1], images)
        for row, each in enumerate(batch):
            _save(G, each, sources[each], pictures[row], torch.stack([ws[row] for ws in path]), save_video)
            outcomes.append(Outcome(each.name, before[row], after[row]))
            yield outcomes[-1]
        found.append(path[-1])
    if options.target.is_dir():
        write_styles(outdir / STYLES_FILE, torch.cat(found), [each.name for each in targets], of_all)
    if options.tune:
        distances = _tune(search, snapshot.model, targets, torch.cat(found), options, of_all)
        for outcome, distance in zip(outcomes, distances, strict=True):
            yield outcome._replace(tuned_distance=distance)


def _tune(
    search: Search, model: SavedModel, targets: list[Target], pivots: Tensor, options: ProjectOptions, source: str
) -> Iterator[float]:
    """The search's files are whole by now, so an interruption here loses only the tuning."""
    G = search.G
    images = to_images(np.stack([read_target(each.path, G.shape) for each in targets]), torch.device("cpu"))
    progress = partial(with_progress, "Tuning", unit=" steps")
    tuned = tune(G, search.embed, pivots, images, options.tuning, progress)
    write_generator(options.outdir / TUNED_FILE, tuned_model(model, tuned), source)
    for each, ws, image in zip(targets, pivots.split(1), images.split(1), strict=True):
        save_png(picture_of(G, ws[0]), each.outdir / PIVOT_FILE)
        save_png(picture_of(tuned, ws[0]), each.outdir / RESULT_FILE)
        yield from replace(search, G=tuned).distances(ws, image.to(G.device))


def _check_outputs(
    sources: dict[Target, str], of_all: str, options: ProjectOptions, video: bool, network_file: Path
) -> None:
    """Styles and tuned weights are tied to their pictures and network. The other files only show them."""
    shown = [TARGET_FILE, RESULT_FILE, *[VIDEO_FILE] * video, *[PIVOT_FILE] * options.tune]
    kinds = {each.outdir / STYLES_FILE: made_from(source) for each, source in sources.items()}
    kinds |= {each.outdir / name: is_marked for each in sources for name in shown}
    kinds.setdefault(options.outdir / STYLES_FILE, made_from(of_all))
    if options.tune:
        kinds[options.outdir / TUNED_FILE] = made_from(of_all)
    check_outputs(
        kinds, lambda path: kinds[path](path), options.force, [network_file, *(each.path for each in sources)]
    )


def _wants_video(asked: bool | None) -> bool:
    if asked is False:
        return False
    try:
        find_ffmpeg()
    except SteadyGANError as error:
        if asked:
            raise
        warn(f"{VIDEO_FILE} is left out. {error}")
        return False
    return True


def _save(G: StyleSampler, target: Target, source: str, picture: np.ndarray, path: Tensor, video: bool) -> None:
    """path: [steps, num_ws, w_dim], from the start to the result."""
    write_styles(target.outdir / STYLES_FILE, path[-1:], [target.name], source)
    save_png(picture, target.outdir / TARGET_FILE)
    save_png(picture_of(G, path[-1]), target.outdir / RESULT_FILE)
    if video:
        frames = (np.hstack([picture, drawn]) for drawn in pictures_of(G, map(Pose, path[1:])))
        write_video(target.outdir / VIDEO_FILE, frames, len(path) - 1, VIDEO_FPS)
