"""The frozen timm network whose features D judges."""

import contextlib
import copy
import itertools
import logging
import math
from collections.abc import Mapping
from typing import Any, Self

import safetensors.torch
import torch
from torch import Tensor, nn

from dnnlib.download import local_file
from dnnlib.errors import SteadyGANError, import_extra
from dnnlib.ops.modes import channels_last, is_eager_cpu, widened
from dnnlib.randomness import Key, generator
from training.networks.layers import contiguous_on_mps

PRETRAINED, RANDOM, TRANSFERRED = "pretrained", "random", "init-from"
STRIDES = (4, 8, 16, 32)
_EXAMPLES = "such as tf_efficientnet_lite0 or resnet18.a1_in1k"
# In these, a batch norm that is declared just after a convolution is that convolution's only reader.
_FOLDABLE = ("MobileNetV3Features", "EfficientNetFeatures")


class Backbone(nn.Module):
    """Building it reads neither a file nor the network; `load` does."""

    _twin: nn.Module

    def __init__(self, name: str, section: str = "discriminator", weights: str | None = None) -> None:
        """`section` holds its settings, for messages. With `weights`, `init_weights` loads those."""
        super().__init__()
        self.section, self._weights = section, weights
        try:
            model = _create(name, section, pretrained=False)
        except (RuntimeError, AssertionError, TypeError) as error:
            raise SteadyGANError(
                f"timm cannot take features from {section}.backbone={name} ({error}). Name one {_EXAMPLES}."
            ) from None
        tap_of = {stride: tap for tap, stride in enumerate(model.feature_info.reduction())}
        if not tap_of.keys() >= set(STRIDES) or model.pretrained_cfg.get("fixed_input_size"):
            raise SteadyGANError(
                f"{section}.backbone={name} does not give maps at strides 4, 8, 16 and 32 for pictures of any "
                f"size. Name a convolutional network, {_EXAMPLES}."
            )
        self.name, self.taps = name, [tap_of[stride] for stride in STRIDES]
        self.channels: list[int] = [model.feature_info.channels()[tap] for tap in self.taps]
        device = torch.get_default_device()
        # A convolution's result takes its weight's layout, and on mps the batch norms need a contiguous one.
        layout = torch.contiguous_format if device.type == "mps" else torch.channels_last
        self.model = model.to(device, memory_format=layout)
        # Its own normalisation, restated for pictures in −1 … 1.
        self.mean = nn.Buffer(torch.tensor(model.pretrained_cfg["mean"]).view(-1, 1, 1) * 2 - 1)
        self.std = nn.Buffer(torch.tensor(model.pretrained_cfg["std"]).view(-1, 1, 1) * 2)
        self._versions: list[tuple[int, int]] = []
        self.eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, images: Tensor, dtype: torch.dtype) -> list[Tensor]:
        """Grey or RGB pictures to one map of type `dtype` for each stride."""
        x = channels_last(widened(torch.addcmul(-self.mean / self.std, images, 1 / self.std).to(dtype)))
        is_low = x.dtype.itemsize == 2 and not x.is_meta
        with torch.autocast(x.device.type, x.dtype) if is_low else contextlib.nullcontext():
            model = self._folded() if is_eager_cpu(x) and not is_low else self.model
            maps = model(contiguous_on_mps(x).to(images.dtype))
        return [maps[tap].to(dtype) for tap in self.taps]

    def _folded(self) -> nn.Module:
        """It is made again whenever the weights have changed, and is no part of a snapshot."""
        versions = [(id(each), each._version) for each in (*self.model.parameters(), *self.model.buffers())]
        if versions != self._versions:
            self._versions, self.__dict__["_twin"] = versions, _with_norms_folded(self.model)
        return self._twin

    def draw_weights(self, key: Key) -> None:
        if self._weights is not None:
            self.load(self._weights, int(key[0]))

    @torch.no_grad()
    def load(self, weights: str, seed: int) -> None:
        if weights == RANDOM:
            self._randomise(seed)
        elif weights == PRETRAINED:
            self.model.load_state_dict(self._download())
        else:
            self._read(weights)

    def _randomise(self, seed: int) -> None:
        for name, parameter in self.model.named_parameters():
            if parameter.ndim > 1:
                spread = math.sqrt(2 / parameter[0].numel())
                parameter.copy_(torch.from_numpy(generator(seed, "backbone", name).normal(0, spread, parameter.shape)))
            else:
                parameter.fill_(not name.endswith("bias"))

    def _download(self) -> Mapping[str, Tensor]:
        loader = logging.getLogger("timm.models._builder")  # it warns of the classifier's weights, which we do not want
        was_disabled, loader.disabled = loader.disabled, True
        try:
            return _create(self.name, self.section, pretrained=True).state_dict()
        except Exception as error:  # the hub client's errors share no base class
            raise SteadyGANError(
                f"Cannot download the weights of {self.name} ({type(error).__name__}). Check the connection to "
                f"huggingface.co, name another network with --set={self.section}.backbone=NAME, or give a copy of this "
                f"one's with --set={self.section}.backbone_weights=model.safetensors."
            ) from None
        finally:
            loader.disabled = was_disabled

    def _read(self, source: str) -> None:
        try:
            saved = safetensors.torch.load_file(local_file(source))
        except (OSError, safetensors.SafetensorError) as error:
            raise SteadyGANError(
                f"{self.section}.backbone_weights must be {PRETRAINED}, {RANDOM} or a safetensors file, "
                f"and {source} cannot be read as one ({error})."
            ) from None
        saved = {name.replace("_", "."): tensor for name, tensor in saved.items()}  # timm renames stages.0 stages_0
        for name, live in self.model.state_dict().items():
            found = saved.get(name.replace("_", "."))
            if found is not None and found.shape == live.shape:
                live.copy_(found)
            elif live.is_floating_point():  # the others only count batches
                raise SteadyGANError(
                    f"{source} does not hold the weights of {self.name}: it has no {name} of shape "
                    f"{list(live.shape)}. Name the file's network with --set={self.section}.backbone=NAME."
                )


@torch.no_grad()
def _with_norms_folded(model: nn.Module) -> nn.Module:
    """A copy whose batch norms are part of its convolutions, which saves a pass over every map, each way."""
    if type(model).__name__ not in _FOLDABLE:
        return model
    twin = copy.deepcopy(model).requires_grad_(False)
    for parent in list(twin.modules()):
        for (_, conv), (name, norm) in itertools.pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                fused = nn.utils.fuse_conv_bn_eval(conv, norm)
                conv.weight, conv.bias = fused.weight, fused.bias
                parent.add_module(name, getattr(norm, "act", nn.Identity()))  # timm's norms hold their activation
    return twin


def _create(name: str, section: str, pretrained: bool) -> Any:
    timm = import_extra("timm", "projected", "A pretrained backbone")
    if ":" in name or not timm.is_model(name):  # a hub address would need the hub at every resume
        raise SteadyGANError(f"{section}.backbone={name} is not among timm's networks. Name one {_EXAMPLES}.")
    with torch.device("cpu"), torch.random.fork_rng(devices=[]):  # timm draws from the global generator
        return timm.create_model(name, pretrained=pretrained, features_only=True)
