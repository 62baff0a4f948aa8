"""`steadygan.Generator`: a narrow, lasting face on the internal packages."""

import os
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from dnnlib.errors import BadArgumentError, SteadyGANError
from dnnlib.images import to_pillow
from dnnlib.options import checked, from_arguments
from steadygan import _checks as checks
from training.checkpoints.nvidia.parts import GENERATOR_ONLY
from training.engine.snapshot import Snapshot
from training.inference import load, sampling
from training.inference.blend.shares import Mix
from training.inference.blend.weights import blend
from training.inference.edit.directions import find_directions
from training.inference.export import export_snapshot
from training.inference.export_options import ExportOptions
from training.inference.labels import class_label
from training.inference.options import Features, NoiseMode, Sampling, Seeds, Truncation
from training.inference.picture_options import BestOf, DirectionSearch
from training.inference.project.options import SearchOptions, Tuning
from training.inference.project.search import Search, Start
from training.inference.project.targets import read_target
from training.inference.project.tune import tune, tuned_model
from training.inference.realism import best_seeds
from training.inference.video.options import FilmOptions
from training.inference.video.walk import write_film
from training.networks.interfaces import LatentSampler, Sampler, StyleSampler
from training.networks.pretrained.perceptual import load_perceptual
from training.runs.request import make_request

Picture = str | Path | Image.Image
Labels = int | str | Sequence[int | str] | Sequence[float] | Sequence[Sequence[float]] | Tensor | None


class Generator:
    """A trained generator; get one from `load_generator`. Gradients reach its inputs, not its weights."""

    def __init__(self, sampler: Sampler, saved: Snapshot | None = None, path: Path | None = None) -> None:
        if not isinstance(sampler, Sampler) or saved is None:
            raise BadArgumentError("A Generator is not built directly. Call steadygan.load_generator().")
        self._sampler, self._saved, self._path, shape = sampler, saved, path, sampler.shape
        self.width, self.height, self.channels = shape.width, shape.height, shape.channels
        self.label_dim, self.class_names = shape.label_dim, shape.class_names
        self.device = sampler.device
        self.z_dim = sampler.z_dim if isinstance(sampler, LatentSampler) else 0
        self.w_dim, self.num_ws = (sampler.w_dim, sampler.num_ws) if isinstance(sampler, StyleSampler) else (0, 0)

    @checks.explained("ask for fewer or smaller pictures at a time")
    def generate(
        self,
        seeds: Iterable[int],
        labels: Labels = None,
        *,
        truncation: float = 1.0,
        size: int | tuple[int, int] | None = None,
        fit: str | None = None,
        steps: int | None = None,
    ) -> Tensor:
        """Images [N, channels, height, width], nominally in −1 … 1: those of `steadygan generate`, for any recipe."""
        seeds = checked("seeds", seeds, Seeds)
        asked = from_arguments(Sampling, {"truncation": truncation, "size": size, "fit": fit, "steps": steps})
        options = sampling.sampling_options(self._sampler, asked.size, asked.steps, asked.truncation, fit=asked.fit)
        images, done = torch.empty(0), 0
        for batch in sampling.sample(self._sampler, seeds, self._label_vectors(labels, len(seeds)), options):
            if asked.size not in (None, batch.shape[:1:-1]):
                batch = sampling.to_images(np.stack([*sampling.to_canvas(batch, asked.size)]), self.device)
            if not done:  # all at once, so that too many fail now and not after hours
                images = batch.new_empty(len(seeds), *batch.shape[1:])
            images[done : done + len(batch)] = batch
            done += len(batch)
        return images

    @checks.explained("ask for fewer seeds at a time")
    def latents(self, seeds: Iterable[int]) -> Tensor:
        """[N, z_dim]: the same as `steadygan generate` and NVIDIA's tools use."""
        if not isinstance(self._sampler, LatentSampler):
            raise SteadyGANError("latents() needs a generator that has latents, and this has none. Use generate().")
        return self._sampler.latents(checked("seeds", seeds, Seeds))

    @checks.explained("pass fewer latents at a time")
    def map(self, z: Tensor, labels: Labels = None, *, truncation: float = 1.0) -> Tensor:
        """Styles [N, num_ws, w_dim]. `labels`: a class number or name, one for each latent, or [N, label_dim]."""
        G, z = self._styled("map"), self._checked("z", z, self.z_dim)
        labels, psi = self._label_vectors(labels, len(z)), checks.truncation(truncation, len(z), self.w_dim)
        return G.map(z, labels, psi).contiguous()

    @checks.explained("pass fewer styles at a time")
    def synthesize(self, ws: Tensor, *, noise_mode: NoiseMode = "const", noise_seed: int = 0) -> Tensor:
        """Images [N, channels, height, width], nominally in −1 … 1."""
        G, ws = self._styled("synthesize"), self._checked("ws", ws, self.num_ws, self.w_dim)
        noise_mode, noise_seed = checked("noise_mode", noise_mode, NoiseMode), checked("noise_seed", noise_seed, int)
        return G.synthesize(ws, noise_mode, range(noise_seed, noise_seed + len(ws))).contiguous()

    @checks.explained("pass fewer images at a time")
    def to_pictures(self, images: Tensor) -> list[Image.Image]:
        """8-bit, rounded as `steadygan generate` rounds."""
        images = checks.tensor("images", images)
        size = images.shape[2:] if images.ndim == 4 else (self.height, self.width)
        images = self._checked("images", images, self.channels, *size)
        return [to_pillow(pixels) for pixels in sampling.to_pixels(images)]

    @checks.explained()
    def best_seeds(
        self,
        seeds: Iterable[int],
        best_of: int,
        label: Labels = None,
        *,
        truncation: float = 1.0,
        features: str | Path | None = None,
    ) -> list[int]:
        """The seeds that `generate --best-of` keeps."""
        options = sampling.sampling_options(self._sampler, truncation=checked("truncation", truncation, Truncation))
        seeds, best_of = checked("seeds", seeds, Seeds), checked("best_of", best_of, BestOf)
        vector, name = self._label_vectors(label, 1), checked("features", features, Features | None)
        return best_seeds(self._sampler, seeds, best_of, vector, options, name)

    @checks.explained()
    def directions(
        self,
        method: str = "pca",
        *,
        count: int | None = None,
        styles: Iterable[int] | None = None,
        label: Labels = None,
    ) -> dict[str, Tensor]:
        """Each [num_ws, w_dim], by name. Add a multiple of one to styles."""
        asked = from_arguments(DirectionSearch, {"method": method, "count": count, "styles": styles})
        return find_directions(self._styled("directions"), **vars(asked), label=self._optional_label(label))

    @checks.explained("pass fewer pictures at a time")
    def project(self, pictures: Picture | Sequence[Picture], *, label: Labels = None, **options: Any) -> Tensor:
        """Styles [N, num_ws, w_dim] that draw these pictures. Options: space, num_steps, seed, features."""
        G, asked, targets = self._styled("project"), from_arguments(SearchOptions, options), self._targets(pictures)
        start, perceptual = Start.measure(G, self._optional_label(label)), load_perceptual(asked.features, G.device)
        search = Search(G, perceptual, start, asked.space, asked.num_steps, asked.seed)
        return torch.cat([deque(search.path(batch), maxlen=1)[0] for batch in targets.split(search.batch_size)])

    @checks.explained("pass fewer pictures")
    def tune(
        self, pictures: Picture | Sequence[Picture], ws: Tensor, *, features: str | Path | None = None, **options: Any
    ) -> "Generator":
        """A new generator that draws the pictures more exactly from `ws`. Options: num_steps, locality, lr, seed."""
        G, targets = self._styled("tune"), self._targets(pictures)
        pivots = self._checked("ws", ws, self.num_ws, self.w_dim)
        perceptual = load_perceptual(checked("features", features, Features | None), G.device)
        tuned = tune(G, perceptual, pivots, targets, from_arguments(Tuning, options))
        return Generator(tuned, Snapshot(tuned_model(self._saved.model, tuned), None))

    @checks.explained()
    def blend(self, other: "Generator", **options: Any) -> "Generator":
        """A new generator. Options are the flags of `steadygan blend`."""
        if not isinstance(other, Generator):
            raise BadArgumentError(f"other must be a Generator, not a {type(other).__name__}.")
        model = blend(self._saved.model, other._saved.model, from_arguments(Mix, options))[0]
        return Generator(load.sampler_of(model, self.device), Snapshot(model, None))

    @checks.explained("write an .mp4 file")
    def video(self, output: str | Path, **options: Any) -> int:
        """Writes a loop, and gives its number of frames. Options are the flags of `steadygan video`."""
        return write_film(self._sampler, checked("output", output, Path), from_arguments(FilmOptions, options))

    @checks.explained()
    def export(
        self, output: str | Path, format: str | None = None, *, licence: str | None = None, force: bool = False
    ) -> None:
        """As `steadygan export`, without a discriminator."""
        given = {"output": checked("output", output, Path), "format": format, "licence": licence, "force": force}
        export_snapshot(self._saved, from_arguments(ExportOptions, given), self._path)

    def _targets(self, pictures: Any) -> Tensor:
        fitted = [read_target(picture, self._sampler.shape) for picture in checks.pictures(pictures)]
        return sampling.to_images(np.stack(fitted), self.device)

    def _optional_label(self, label: Labels) -> Tensor | None:
        return None if label is None else self._label_vectors(label, 1)

    def _styled(self, method: str) -> StyleSampler:
        if not isinstance(self._sampler, StyleSampler):
            raise SteadyGANError(f"{method}() needs a generator that has styles, and this has none. Use generate().")
        return self._sampler

    def _checked(self, name: str, values: Any, *shape: int) -> Tensor:
        values = checks.tensor(name, values)
        if values.shape[1:] != shape or not len(values):
            raise SteadyGANError(f"{name} must have shape [N, {', '.join(map(str, shape))}], not {list(values.shape)}.")
        return values.to(self.device, torch.float32)

    def _label_vectors(self, labels: Any, count: int) -> Tensor:
        if (labels is None) == bool(self.label_dim):
            raise SteadyGANError(f"This network {'needs' if self.label_dim else 'takes no'} labels.")
        if labels is None:
            return torch.zeros(count, 0, device=self.device)
        if getattr(labels, "ndim", 1) != 2:
            labels = checks.label_list(labels, count)
        if not isinstance(labels, list) or isinstance(labels[0], list | tuple):
            vectors = self._checked("labels", labels, self.label_dim)
        elif any(isinstance(value, float) for value in labels):
            vectors = self._checked("labels", [labels], self.label_dim).expand(count, -1)
        else:
            vectors = torch.cat([class_label(self._sampler, wanted) for wanted in labels])
        if len(vectors) != count:
            raise SteadyGANError(f"There are {len(vectors)} labels for {count} latents.")
        return vectors


@checks.explained()
def load_generator(source: str | Path, *, device: str = "auto", plugin: str | Path | None = None) -> Generator:
    """From a run folder, a snapshot, an exported generator or another trainer's file; by path, https URL or name."""
    if not isinstance(source, str | os.PathLike):
        raise BadArgumentError(f"source must be a path or a URL, not a {type(source).__name__}.")
    make_request({"plugin": plugin})  # loads it
    path, snapshot = load.read_network(source, GENERATOR_ONLY)
    place = load.torch_device("auto" if device is None else str(device))
    sampler = load.sampler_of(snapshot.model, place, "load_generator()")
    # Copies, since the file's own tensors would hold it open.
    tensors = {name: tensor.clone() for name, tensor in load.generator_tensors(snapshot.model).items()}
    return Generator(sampler, replace(snapshot, model=replace(snapshot.model, tensors=tensors)), path.absolute())
