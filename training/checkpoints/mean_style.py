"""What truncation pulls towards: the generator's own mean style under each label.

The running mean `w_avg` in a snapshot is the same for all labels, follows G and not its average, and lags far behind
in a short run. So it serves only other trainers' networks, which must draw the pictures that they draw at home.
"""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dnnlib.randomness import generator
from training.checkpoints.class_colour import PICTURES, with_class_colour
from training.checkpoints.nvidia.parts import ForeignModel
from training.data.shape import DataShape
from training.engine.model import SavedModel
from training.networks.interfaces import StyleSampler
from training.recipes.registry import base_name

TRAINED_HERE = "training.kimg"  # a setting that every run of ours has, and that no other trainer's file gives
PAIRS = 1024
MOST_REMEMBERED = 4096
_CLIPPING_RECIPES = ("quick", "prints")


class MeanStyle:
    """From labels [N, label_dim] to their means [N, w_dim]. Each is measured when it is first asked for."""

    def __init__(self, G: StyleSampler, keeps_colour: bool) -> None:
        self._G, self._keeps_colour = G, keeps_colour
        self._known: dict[tuple[float, ...], Tensor] = {}

    def __call__(self, labels: Tensor | None) -> Tensor:
        if labels is None or not self._G.shape.label_dim:
            return self._remembered(())[None]
        means = torch.stack([self._remembered(tuple(label)) for label in labels.tolist()])
        if labels.requires_grad:
            measured = torch.stack([self.over(label[None]) for label in labels])
            return means + (measured - measured.detach())
        return means

    def latents(self) -> Tensor:
        """[PAIRS, z_dim]. Each is also used negated, which cancels most of the error of so small a sample."""
        z = generator("mean style").standard_normal((PAIRS, self._G.z_dim))
        return torch.from_numpy(z).to(next(self._G.parameters()))

    def over(self, labels: Tensor) -> Tensor:
        """[w_dim]: the mean over these labels alike."""
        z = self.latents()
        labels = labels[torch.arange(PAIRS, device=z.device) % len(labels)].to(z)
        return self._G.map(torch.cat([z, -z]), torch.cat([labels, labels]))[:, 0].mean(0)

    @torch.no_grad()
    def _remembered(self, label: tuple[float, ...]) -> Tensor:
        if (mean := self._known.get(label)) is None:
            if len(self._known) >= MOST_REMEMBERED:
                self._known = {}
            mean = self._known[label] = self._centre(torch.tensor([label], device=self._G.device))
        return mean

    def _centre(self, label: Tensor) -> Tensor:
        if not (self._keeps_colour and label.shape[1] and is_class(label)):
            return self.over(label)
        z = self.latents()[: PICTURES // 2]
        styles = self._G.map(torch.cat([z, -z]), label.expand(PICTURES, -1))[:, 0]
        return with_class_colour(self._G, self.over(label), styles)


def is_class(labels: Tensor) -> Tensor:
    """[N, 1]: whether each of the labels [N, label_dim] is one class, and no other vector."""
    return (labels.amax(1, keepdim=True) == 1) & (labels.abs().sum(1, keepdim=True) == 1)


def learned_classes(shape: DataShape) -> list[int]:
    return sorted(set(range(shape.label_dim)).difference(shape.empty_classes))


def classes_in_turn(shape: DataShape, turns: Iterable[int]) -> Tensor:
    """Labels [turns, label_dim] that go round the classes, but for those that had no pictures."""
    if not (learned := learned_classes(shape)):
        return torch.zeros(len(list(turns)), 0)
    return F.one_hot(torch.tensor([learned[turn % len(learned)] for turn in turns]), shape.label_dim).float()


def trained_clipped(model: SavedModel) -> bool:
    """Whether its generator's pictures were clipped in training. A pickle of ours says so in a note."""
    return model.was_clipped if isinstance(model, ForeignModel) else base_name(model.recipe) in _CLIPPING_RECIPES


def use_true_means(network: nn.Module, model: SavedModel) -> None:
    """`network` was built from `model`."""
    for G in network.modules():
        if isinstance(G, StyleSampler) and TRAINED_HERE in model.settings:
            G.mean_style = MeanStyle(G, trained_clipped(model))


@torch.no_grad()
def exported_tensors(G: StyleSampler) -> dict[str, Tensor]:
    """Its state, for a format that truncates towards `w_avg`. That becomes the true mean, over all classes alike."""
    if not isinstance(G.mean_style, MeanStyle):
        return G.state_dict()
    return G.state_dict() | {"mapping.w_avg": G.mean_style.over(classes_in_turn(G.shape, range(PAIRS)))}
