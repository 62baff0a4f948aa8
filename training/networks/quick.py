"""StyleGAN2's generator and DCGAN's discriminator, changed to learn in few steps. G's tensors are StyleGAN2's."""

import math
from typing import ClassVar

import torch
from torch import Tensor

from dnnlib.ops.modes import channels_last
from dnnlib.randomness import Key
from training.data.shape import DataShape
from training.networks.blocks import Design
from training.networks.interfaces import NoiseInput
from training.networks.layers import ZEROS, Linear
from training.networks.static import DCGANDiscriminator
from training.networks.stylegan2.generator import Generator, Synthesis

IMAGE_GAIN = 0.3  # at 1, most pixels would start outside the range, where they have no gradient
LABEL_GAIN = 0.3  # at 1, G learns one picture for each class and overlooks z
NOISE_STRENGTH = 0.05  # from 0, textures come late, and photographs turn into swirls
IDENTITY_SHARE = 0.7  # of each filter's length, in the layers that keep their width
SHORTCUT_GAIN = 30.0  # the first layer's maps are small, and the shortcut has few steps to grow in


class BoundedSynthesis(Synthesis):
    """D sees pictures as they are saved. Otherwise G spends its first thousands of steps on pure black and white."""

    def forward(self, ws: Tensor, noise: NoiseInput = "const") -> Tensor:
        return super().forward(ws, noise).clamp(-1, 1)


class QuickGenerator(Generator):
    synthesis_class: ClassVar[type[Synthesis]] = BoundedSynthesis

    def synthesize_with_unclipped(self, ws: Tensor) -> tuple[Tensor, Tensor]:
        images = Synthesis.forward(self.synthesis, ws)
        return images.clamp(-1, 1), images

    @torch.no_grad()
    def draw_weights(self, key: Key) -> None:
        super().draw_weights(key)
        self.mapping.get_parameter("fc0.weight")[:, self.z_dim :].mul_(LABEL_GAIN)
        for block in self.synthesis.blocks:
            if block.draws:
                block.torgb.weight.mul_(IMAGE_GAIN)
            for conv in block.convs:
                conv.noise_strength.fill_(NOISE_STRENGTH)
            # Near the identity, the network starts as if it were half as deep.
            weight = block.conv1.weight.mul_(math.sqrt(1 - IDENTITY_SHARE**2))  # [C, C, 3, 3]
            weight[:, :, 1, 1].diagonal().add_(IDENTITY_SHARE * math.sqrt(weight[0].numel()))
        self.synthesis.blocks[-1].conv1.noise_strength.zero_()  # there it would be plain grain


class QuickDiscriminator(DCGANDiscriminator):
    """Batch norm hides a group's contrast and tint, so G's would drift. A shortcut shows them to the logit."""

    def __init__(self, shape: DataShape, design: Design) -> None:
        super().__init__(shape, design)
        self.shortcut = Linear(design.levels(shape)[-2].channels, 1, bias=False, init=ZEROS)

    def forward(self, pictures: Tensor, labels: Tensor) -> Tensor:
        first, *rest = self.layers
        x = first(channels_last(pictures.to(self.design.activation_dtype or pictures.dtype)))
        means = x.permute(0, 2, 3, 1).mean((1, 2)).to(pictures.dtype)  # [N, C]; so its gradient is channels-last too
        for layer in rest:
            x = layer(x)
        return self.verdict(self.features(x.to(pictures.dtype)), labels) + SHORTCUT_GAIN * self.shortcut(means)[:, 0]
