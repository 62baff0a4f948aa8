"""From a seed or a projection, and the changes made to it, to the point that a network draws.

A point is styles [num_ws, w_dim] where the network has them, and otherwise a latent [z_dim].
"""

import difflib
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.randomness import generator
from training.inference.arrays import read_styles
from training.inference.canvas import drawn_shape, extended
from training.inference.edit.bending import bent, check_bends
from training.inference.edit.spec import Bend, Changes, Edit, PictureSpec
from training.inference.labels import class_label
from training.inference.options import LARGEST_SEED
from training.inference.sampling import batch_size, required, sampling_options, seed_points, to_canvas
from training.networks.interfaces import LatentSampler, Sampler, SamplingOptions, StyleSampler

COARSE_STYLES = 7  # NVIDIA's 0-6, which is half of the styles at 256 pixels
Directions = Mapping[str, Tensor]  # each [num_ws, w_dim]


@dataclass(frozen=True)
class Pose:
    point: Tensor  # styles are truncated already
    label: Tensor = torch.zeros(0)  # [label_dim]; styles need none
    seed: int = 0  # of any layer noise
    options: SamplingOptions = SamplingOptions()
    bends: tuple[Bend, ...] = ()
    fade: tuple[int, float] | None = None  # another seed, and the share of the picture that has its noise
    noise_angle: float | None = None  # radians along a circle of StyleGAN2's layer noise, which starts at the seed's


def coarse_styles(G: StyleSampler) -> range:
    return range(min(COARSE_STYLES, G.num_ws // 2))


def style_mask(G: StyleSampler, styles: Sequence[int] | None, flag: str) -> Tensor:
    """[num_ws, 1]. None chooses all."""
    chosen = set(range(G.num_ws) if styles is None else styles)
    if beyond := chosen.difference(range(G.num_ws)):
        raise SteadyGANError(f"{flag} names {min(beyond)}, but this network has the styles 0 to {G.num_ws - 1}.")
    return torch.tensor([[index in chosen] for index in range(G.num_ws)], device=G.device)


def edited(G: StyleSampler, ws: Tensor, edits: Sequence[Edit], directions: Directions) -> Tensor:
    for edit in edits:
        if edit.direction not in directions:
            close = difflib.get_close_matches(edit.direction[:200], directions, n=1)
            known = f"There are: {', '.join(list(directions)[:20])}." if directions else "Give its file: --directions."
            hint = f"Did you mean {close[0]!r}?" if close else known
            raise SteadyGANError(f"There is no direction {edit.direction!r:.200}. {hint}")
        ws = ws + edit.amount * directions[edit.direction] * style_mask(G, edit.styles, "--edit")
    return ws


@dataclass(frozen=True)
class Editor:
    """Makes the same changes to any seed or projection."""

    G: Sampler
    label: Tensor  # [1, label_dim]
    options: SamplingOptions
    changes: Changes = field(default_factory=Changes)
    directions: Directions = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_bends(self.G, self.changes.bends)

    @torch.no_grad()
    def points(self, seeds: Sequence[int], projected: Tensor | None = None) -> Tensor:
        """With `projected` [N, num_ws, w_dim], the seeds only choose what lies around each for a drag."""
        changes = self.changes
        points = self._of_seeds(seeds) if projected is None else projected
        if any(changes.drag):
            points = self._dragged(points, seeds)
        if not (changes.mix or changes.edits):
            return points
        G = required(StyleSampler, self.G, "--mix" if changes.mix else "--edit")
        if mix := changes.mix:
            mask = style_mask(G, coarse_styles(G) if mix.styles is None else mix.styles, "--mix")
            points = torch.where(mask, self._of_seeds([mix.seed]), points)
        return edited(G, points, changes.edits, self.directions)

    @torch.no_grad()
    def images(self, seeds: Sequence[int], projected: Tensor | None = None) -> Tensor:
        """As the network draws them; `to_canvas` gives them their size."""
        labels = self.label.expand(len(seeds), -1)
        with extended(self.G, self.options), bent(self.G, [self.changes.bends] * len(seeds)):
            if projected is None and not (self.changes.uses_other_seeds or self.changes.edits):
                return self.G.sample(seeds, labels, self.options)
            return _render(latent_sampler(self.G), self.points(seeds, projected), labels, seeds, self.options)

    def _of_seeds(self, seeds: Sequence[int]) -> Tensor:
        return seed_points(latent_sampler(self.G), seeds, self.label, self.options)

    def _dragged(self, points: Tensor, seeds: Sequence[int]) -> Tensor:
        """Each picture lies at 0,0 of an endless grid of other seeds. This blends the four around the drag's end."""
        x, y = self.changes.drag
        total, squares = torch.zeros_like(points), 0.0
        for column, row in itertools.product(*((math.floor(at), math.floor(at) + 1) for at in (x, y))):
            weight = (1 - abs(x - column)) * (1 - abs(y - row))
            others = [int(generator("drag", seed, column, row).integers(LARGEST_SEED)) for seed in seeds]
            total += weight * (points if column == row == 0 else self._of_seeds(others))
            squares += weight**2
        # A blend of normal draws is shorter than the ones that G was trained on.
        return total if isinstance(self.G, StyleSampler) else total / math.sqrt(squares)


def _render(G: LatentSampler, points: Tensor, labels: Tensor, seeds: Sequence[int], options: SamplingOptions) -> Tensor:
    if isinstance(G, StyleSampler):
        return G.render_styles(points, seeds, options)
    return G.render(points, labels, seeds, options)


@torch.no_grad()
def draw_poses(G: LatentSampler, poses: Sequence[Pose]) -> Tensor:
    """As the network draws them. One call of it takes one set of options, so only neighbours that agree share one."""
    parts = [_draw_alike(G, list(alike)) for _, alike in itertools.groupby(poses, lambda pose: pose.options)]
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _draw_alike(G: LatentSampler, poses: list[Pose]) -> Tensor:
    points = torch.stack([pose.point for pose in poses]).to(G.device)
    labels = torch.stack([pose.label for pose in poses]).to(G.device)
    seeds, options = [pose.seed for pose in poses], poses[0].options
    with extended(G, options), bent(G, [pose.bends for pose in poses]):
        if isinstance(G, StyleSampler) and poses[0].noise_angle is not None:
            # cos · a + sin · b is as strong as either draw, where a plain blend would be weaker.
            first, second = (G.noise(seeds, purpose, G.noise_size) for purpose in (None, "noise_loop"))
            angles = torch.tensor([[pose.noise_angle] for pose in poses]).to(first)
            return G.synthesis(points, angles.cos() * first + angles.sin() * second)
        images = _render(G, points, labels, seeds, options)
        if any(pose.fade for pose in poses):
            others, shares = zip(*(pose.fade or (pose.seed, 0.0) for pose in poses), strict=True)
            images.lerp_(_render(G, points, labels, others, options), images.new_tensor(shares).view(-1, 1, 1, 1))
        return images


def pictures_of(G: LatentSampler, poses: Iterable[Pose]) -> Iterator[np.ndarray]:
    """uint8 [H, W, C], on the canvas that they share. They are drawn a batch at a time, as they are asked for."""
    poses = iter(poses)
    for first in poses:
        batch = [first, *itertools.islice(poses, batch_size(drawn_shape(G, first.options)) - 1)]
        yield from to_canvas(draw_poses(G, batch), first.options.size)


def picture_of(G: StyleSampler, ws: Tensor) -> np.ndarray:
    """Of the styles [num_ws, w_dim]."""
    return next(pictures_of(G, [Pose(ws)]))


def latent_sampler(G: Sampler) -> LatentSampler:
    return required(LatentSampler, G, "Changing or blending pictures")


def file_within(folder: Path, name: str) -> Path:
    if "\0" in name or not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise SteadyGANError(f"{name!r:.200} is not in {folder}. Copy it there, and name the copy.")
    return folder / name


def _editor_of(G: Sampler, spec: PictureSpec, directions: Directions) -> Editor:
    options = sampling_options(G, spec.size, None, spec.trunc, "const", spec.translate, spec.rotate, spec.fit)
    return Editor(G, class_label(G, spec.label), options, spec, directions)


def _start_of(G: Sampler, spec: PictureSpec, folder: Path) -> tuple[list[int], Tensor | None]:
    if spec.projection is None:
        return [spec.seed], None
    ws = read_styles(file_within(folder, spec.projection), required(StyleSampler, G, "A projection"))
    return [0], ws[:1]  # `generate` gives it its row for a seed


def pose_of(G: LatentSampler, spec: PictureSpec, directions: Directions, folder: Path) -> Pose:
    """`folder` holds any projection."""
    editor = _editor_of(G, spec, directions)
    seeds, projected = _start_of(G, spec, folder)
    return Pose(editor.points(seeds, projected)[0], editor.label[0], seeds[0], editor.options, spec.bends)


def image_of(G: Sampler, spec: PictureSpec, directions: Directions, folder: Path) -> Tensor:
    """[1, C, H, W], as the network draws it; `to_canvas` gives it its size."""
    return _editor_of(G, spec, directions).images(*_start_of(G, spec, folder))
