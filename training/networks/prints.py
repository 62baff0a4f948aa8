"""The generator of `prints`: a code, a layout from that code, StyleGAN2's layers, and an enlarger."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from dnnlib.errors import SteadyGANError
from dnnlib.randomness import Key
from dnnlib.settings import setting
from training.data.shape import LARGEST_GRID_AREA, DataShape, doublings
from training.engine.limits import MAX_CHANNELS
from training.networks.enlarger import Enlarger
from training.networks.interfaces import NoiseInput, StyleLayer
from training.networks.quick import QuickGenerator
from training.networks.stylegan2.generator import GeneratorConfig, LatentMapping, Synthesis
from training.networks.stylegan2.layers import Dense, tensors_of

LAYOUT_GAIN, LAYOUT_START = 2.0, 0.1  # the layout starts faint beside the constant, and learns fast
NOISE_SHARE = 0.2  # of quick's start value; the anchor has no use for noise, and more of it stays as grain
FREE_SHARE = 0.3  # at the start, of the latent's other values beside the code; to the anchor they are noise
TEMPERATURE = 0.15  # low enough that most latents mean one cluster, and high enough that films glide between them


@dataclass(frozen=True)
class PrintsGeneratorConfig(GeneratorConfig):
    code_dim: int = setting(12, low=1, high=256, shape=True)
    clusters: int = setting(32, low=1, high=1024, shape=True)
    directions: int = setting(0, low=0, high=256, shape=True)  # of each cluster, in which its pictures vary most
    enlarge: int = setting(2, low=1, high=4, shape=True)  # 1, 2 or 4
    enlarger_width: int = setting(8, low=1, high=MAX_CHANNELS, shape=True)


def small_shape(config: PrintsGeneratorConfig, shape: DataShape) -> DataShape:
    """Of the pictures before they are enlarged."""
    factor = config.enlarge
    if factor == 3 or 2 ** (doublings(shape.width, shape.height) - 1) < factor:
        raise SteadyGANError(
            f"generator.enlarge={factor} does not suit pictures of {shape.width}x{shape.height}. "
            "It must be 1, 2 or 4, and leave a size that the generator can reach."
        )
    return replace(shape, width=shape.width // factor, height=shape.height // factor)


class Prior(nn.Module):
    """A mixture of Gaussians over the pictures' codes, written as a continuous function of a Gaussian latent."""

    def __init__(self, config: PrintsGeneratorConfig, label_dim: int) -> None:
        super().__init__()
        self.centres = nn.Buffer(torch.zeros(config.clusters, config.code_dim))
        self.spread = nn.Buffer(torch.ones(config.code_dim))
        self.shares = nn.Buffer(torch.ones(max(label_dim, 1), config.clusters))  # of each label's pictures
        directions = torch.zeros(config.clusters, config.directions, config.code_dim)
        self.directions = nn.Buffer(directions) if config.directions else None

    def forward(self, z: Tensor, labels: Tensor | None) -> Tensor:
        """z's first values are noise, the next ones choose the cluster, and the next move along its directions."""
        clusters, code_dim = self.centres.shape
        shares = labels.relu() @ self.shares if labels is not None and labels.shape[1] else self.shares
        uniform = (0.5 + 0.5 * torch.erf(z[:, code_dim : code_dim + clusters] / math.sqrt(2))).clamp(1e-5, 1 - 1e-5)
        logits = (shares + 1e-6).log() - (-uniform.log()).log()  # the Gumbel-softmax (Jang et al., 2017)
        chosen = (logits / TEMPERATURE).softmax(1)
        codes = chosen @ self.centres + self.spread * z[:, :code_dim]
        if self.directions is None:
            return codes
        steps = z[:, code_dim + clusters :][:, : self.directions.shape[1]]
        return codes + (chosen[:, :, None] * steps[:, None]).flatten(1) @ self.directions.flatten(0, 1)


class CodeMapping(LatentMapping):
    def __init__(self, config: PrintsGeneratorConfig, label_dim: int) -> None:
        super().__init__(config, label_dim)
        self.prior = Prior(config, label_dim)

    def forward(self, z: Tensor | None, labels: Tensor | None) -> Tensor:
        assert z is not None
        return self.of_codes(self.prior(z, labels), z, labels)

    def of_codes(self, codes: Tensor, z: Tensor, labels: Tensor | None) -> Tensor:
        """The codes take the place of z's first values. Its others vary what a code leaves open."""
        return super().forward(torch.cat([codes, z[:, codes.shape[1] :]], 1), labels)


class PrintsSynthesis(Synthesis):
    """StyleGAN2 can only switch the channels of one constant, and so takes long to learn where things are.

    Here a dense layer draws the first maps. It holds most of the weights, and costs almost no arithmetic.
    """

    def __init__(self, config: PrintsGeneratorConfig, shape: DataShape, low_dtype: torch.dtype | None) -> None:
        super().__init__(config, shape, low_dtype)
        self.layout = Dense(config.w_dim, self.blocks[0].const.numel())
        self.enlarger = Enlarger(shape.channels, config.enlarger_width, config.enlarge) if config.enlarge > 1 else None

    def start(self, ws: Tensor) -> Tensor:
        channels, height, width = self.blocks[0].const.shape
        layout = self.layout(ws[:, 0]).view(-1, height, width, channels).permute(0, 3, 1, 2)
        return (LAYOUT_GAIN * layout).add(super().start(ws))

    def small(self, ws: Tensor, noise: NoiseInput = "const") -> Tensor:
        """Before the clamp and the enlarger."""
        return super().forward(ws, noise)

    def enlarged(self, small: Tensor) -> Tensor:
        images = small.clamp(-1, 1)
        return images if self.enlarger is None else self.enlarger(images, self.low_dtype).clamp(-1, 1)

    def forward(self, ws: Tensor, noise: NoiseInput = "const") -> Tensor:
        return self.enlarged(self.small(ws, noise))


class PrintsGenerator(QuickGenerator):
    mapping: CodeMapping
    synthesis: PrintsSynthesis
    synthesis_class = PrintsSynthesis
    extends = False  # its layout reaches the edges, so repeated edges would show rows of petals or other parts

    def __init__(self, config: PrintsGeneratorConfig, shape: DataShape, low_dtype: torch.dtype | None = None) -> None:
        if config.z_dim < config.code_dim + config.clusters + config.directions:
            raise SteadyGANError("generator.z_dim must be at least its code_dim + clusters + directions.")
        small = small_shape(config, shape)
        super().__init__(_from_a_finer_grid(config, small), small, low_dtype)
        self.shape, self.mapping = shape, CodeMapping(config, shape.label_dim)

    def synthesize_with_unclipped(self, ws: Tensor) -> tuple[Tensor, Tensor]:
        small = self.synthesis.small(ws)
        images = self.synthesis.enlarged(small)
        return images, images + nn.functional.interpolate(small - small.clamp(-1, 1), images.shape[2:])

    def style_layers(self) -> list[StyleLayer]:
        first, *inner, last = super().style_layers()
        enlarger = tensors_of(self.synthesis.enlarger) if self.synthesis.enlarger else ()
        first = replace(first, tensors=first.tensors + tensors_of(self.synthesis.layout))
        return [first, *inner, replace(last, tensors=last.tensors + enlarger)]

    @torch.no_grad()
    def draw_weights(self, key: Key) -> None:
        super().draw_weights(key)
        self.mapping.get_parameter("fc0.weight")[:, self.config.code_dim : self.z_dim].mul_(FREE_SHARE)
        self.synthesis.layout.weight.mul_(LAYOUT_START)
        for block in self.synthesis.blocks:
            for conv in block.convs:
                conv.noise_strength.mul_(NOISE_SHARE)


def _from_a_finer_grid(config: PrintsGeneratorConfig, shape: DataShape) -> PrintsGeneratorConfig:
    """The layout is about 8×8 cells. StyleGAN2 counts a level's side from 4, so cbase shrinks to keep its meaning."""
    count = doublings(shape.width, shape.height)
    if count > 1 and 4 * (shape.width >> count) * (shape.height >> count) <= LARGEST_GRID_AREA:
        count -= 1
    return replace(config, doublings=count, cbase=config.cbase * 4 // (min(shape.width, shape.height) >> count))
