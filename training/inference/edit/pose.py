"""From a seed or a projection, and the changes made to it, to the point that a network draws.

A point is styles [num_ws, w_dim] where the network has them, and otherwise a latent [z_dim].
"""

import difflib
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from dnnlib.errors import SteadyGANError
from dnnlib.randomness import generator
from training.inference.arrays import read_styles
from training.inference.canvas import extended
from training.inference.edit.bending import bent, check_bends
from training.inference.edit.spec import Bend, Changes, Edit, PictureSpec
from training.inference.labels import class_label
from training.inference.options import LARGEST_SEED
from training.inference.sampling import sampling_options, seed_styles
from training.networks.interfaces import LatentSampler, Sampler, SamplingOptions, StyleSampler

COARSE_STYLES = 7  # NVIDIA's 0-6, which is half of the styles at 256 pixels
Directions = Mapping[str, Tensor]  # each [num_ws, w_dim]


@dataclass(frozen=True)
class Pose:
    point: Tensor  # styles are truncated already
    label: Tensor  # [label_dim]
    seed: int  # of any layer noise
    options: SamplingOptions
    bends: tuple[Bend, ...] = ()


@dataclass(frozen=True)
class Keyframe:
    pose: Pose
    frames: int  # until the next one


def coarse_styles(G: StyleSampler) -> range:
    return range(min(COARSE_STYLES, G.num_ws // 2))


def style_mask(G: StyleSampler, styles: Sequence[int], flag: str) -> Tensor:
    """[num_ws, 1]."""
    chosen = set(styles)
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
        step = edit.amount * directions[edit.direction]
        ws = ws + (step if edit.styles is None else step * style_mask(G, edit.styles, "--edit"))
    return ws


@dataclass(frozen=True)
class Editor:
    """Makes the same changes to any seed or projection."""

    G: Sampler
    label: Tensor  # [1, label_dim]
    options: SamplingOptions
    changes: Changes = field(default_factory=Changes)
    directions: Directions = field(default_factory=dict)

    @torch.no_grad()
    def points(self, seeds: Sequence[int], projected: Tensor | None = None) -> Tensor:
        """With `projected` [N, num_ws, w_dim], the seeds only choose what lies around each for a drag."""
        G, changes = latent_sampler(self.G), self.changes
        points = self._of_seeds(seeds) if projected is None else projected
        if any(changes.drag):
            points = self._dragged(points, seeds)
        if not isinstance(G, StyleSampler):
            if changes.mix or changes.edits:
                raise SteadyGANError("--mix and --edit need a generator that has styles, and this has none.")
            return points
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
        if isinstance(self.G, StyleSampler):
            return seed_styles(self.G, seeds, self.label, 1.0 if self.options.trunc is None else self.options.trunc)
        return latent_sampler(self.G).latents(seeds)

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
    images = []
    for options, group in itertools.groupby(poses, lambda pose: pose.options):
        alike = list(group)
        points = torch.stack([pose.point for pose in alike]).to(G.device)
        labels = torch.stack([pose.label for pose in alike]).to(G.device)
        with extended(G, options), bent(G, [pose.bends for pose in alike]):
            images.append(_render(G, points, labels, [pose.seed for pose in alike], options))
    return images[0] if len(images) == 1 else torch.cat(images)


def latent_sampler(G: Sampler) -> LatentSampler:
    if not isinstance(G, LatentSampler):
        raise SteadyGANError("This network's pictures follow from no latent, so they cannot be changed or blended.")
    return G


def file_within(folder: Path, name: str) -> Path:
    if "\0" in name or not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise SteadyGANError(f"{name!r:.200} is not in {folder}. Copy it there, and name the copy.")
    return folder / name


def _editor_of(G: Sampler, spec: PictureSpec, directions: Directions) -> Editor:
    options = sampling_options(G, spec.size, None, spec.trunc, "const", spec.translate, spec.rotate, spec.fit)
    check_bends(G, spec.bends)
    return Editor(G, class_label(G, spec.label), options, spec, directions)


def _start_of(G: Sampler, spec: PictureSpec, folder: Path) -> tuple[list[int], Tensor | None]:
    if spec.projection is None:
        return [spec.seed], None
    if not isinstance(G, StyleSampler):
        raise SteadyGANError("A projection needs a generator that has styles, and this has none.")
    return [0], read_styles(file_within(folder, spec.projection), G)[:1]  # `generate` gives it its row for a seed


def pose_of(G: LatentSampler, spec: PictureSpec, directions: Directions, folder: Path) -> Pose:
    """`folder` holds any projection."""
    editor = _editor_of(G, spec, directions)
    seeds, projected = _start_of(G, spec, folder)
    return Pose(editor.points(seeds, projected)[0], editor.label[0], seeds[0], editor.options, spec.bends)


def image_of(G: Sampler, spec: PictureSpec, directions: Directions, folder: Path) -> Tensor:
    """[1, C, H, W], as the network draws it; `to_canvas` gives it its size."""
    return _editor_of(G, spec, directions).images(*_start_of(G, spec, folder))
