"""A network that turns each picture into one vector, and the colours that such networks expect."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class FeatureNetwork:
    name: str
    module: nn.Module  # from images [N, C, H, W] in −1 … 1 to [N, D]
    preparation: str = ""  # what is done to a picture that the weights do not show, such as resizing
    classifier: Tensor | None = None  # [classes, D]; it turns features into logits

    @cached_property
    def digest(self) -> str:
        """The same for the same network under any name, and different once a folder's content changes."""
        digest = hashlib.sha256(self.preparation.encode())
        for tensor in self.module.state_dict().values():
            digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()[:16]


def to_rgb(images: Tensor, background: float = 1.0) -> Tensor:
    """[N, 1, 3 or 4, H, W] to [N, 3, H, W], in 0 … 1. What is transparent shows the background's grey level."""
    if images.shape[1] == 4:
        return background + images[:, 3:] * (images[:, :3] - background)
    return images.expand(-1, 3, -1, -1)


class Standardise(nn.Module):
    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.tensor(mean).view(-1, 1, 1))
        self.std = nn.Buffer(torch.tensor(std).view(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std
