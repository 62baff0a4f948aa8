"""A generator as an ONNX graph, with constant noise and any batch size."""

import contextlib
import json
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from dnnlib.errors import SteadyGANError, first_line, import_extra
from dnnlib.log import warn
from dnnlib.ops.modes import stock_ops
from training.checkpoints.convert import portable_generator
from training.checkpoints.mean_style import MeanStyle, is_class
from training.networks import pggan
from training.networks.interfaces import LatentSampler, Network, SamplingOptions, StyleSampler, Translator
from training.networks.stylegan3.generator import Generator as AliasFree

OPSET = 18
EXAMPLE_BATCH = 2  # tracing takes a size of 1 for a constant
NOISE_SEED = 0  # for networks whose noise follows the seed


def onnx_bytes(G: LatentSampler | Translator) -> bytes:
    graph = _translating(G) if isinstance(G, Translator) else _sampling(G)
    if fixed := graph.graph.input[0].type.tensor_type.shape.dim[0].dim_value:
        warn(f"The graph takes batches of exactly {fixed}. For any size, the network must use x.shape[0], not len(x).")
    if G.shape.class_names:
        graph.metadata_props.add(key="class_names", value=json.dumps(G.shape.class_names))
    return bytes(graph.SerializeToString())


def _translating(G: Translator) -> Any:
    """It has an output for each direction, the first under the usual name."""
    picture = torch.zeros(EXAMPLE_BATCH, G.shape.channels, G.shape.height, G.shape.width)

    def translate(picture: Tensor) -> list[Tensor]:
        return [G.translate(picture, direction, NOISE_SEED) for direction in G.directions]

    return traced(G, translate, {"picture": picture}, ["image", *G.directions[1:]])


def _sampling(G: LatentSampler) -> Any:
    inputs = {"z": torch.zeros(EXAMPLE_BATCH, G.z_dim)}
    if "trunc" in G.accepts:
        inputs["truncation"] = torch.ones(())
    if G.shape.label_dim:
        inputs["label"] = torch.zeros(EXAMPLE_BATCH, G.shape.label_dim)
    for styled in G.modules():
        if isinstance(styled, StyleSampler) and isinstance(styled.mean_style, MeanStyle):
            styled.mean_style = _traceable(styled, styled.mean_style)

    def draw(z: Tensor, truncation: Any = None, label: Tensor | None = None) -> Tensor:
        return G.render(z, z[:, :0] if label is None else label, [NOISE_SEED], SamplingOptions(trunc=truncation))

    return traced(G, draw, inputs)


def _traceable(G: StyleSampler, mean_style: MeanStyle) -> Callable[[Tensor | None], Tensor]:
    """The means of the classes are stored. Those of other label vectors are measured in the graph."""
    classes = G.shape.label_dim
    stored, latents = mean_style(torch.eye(classes) if classes else None), mean_style.latents()

    def measured(labels: Tensor) -> Tensor:
        z = torch.cat([latents, -latents])[None].expand(labels.shape[0], -1, -1)  # [N, samples, z_dim]
        w = G.map(z.flatten(0, 1), labels[:, None].expand(-1, z.shape[1], -1).flatten(0, 1))[:, 0]
        return torch.where(is_class(labels), labels @ stored, w.reshape(labels.shape[0], z.shape[1], G.w_dim).mean(1))

    def mean(labels: Tensor | None) -> Tensor:
        if labels is None or not classes:
            return stored
        return torch.cond(is_class(labels).all(), lambda labels: labels @ stored, measured, (labels,))

    return mean


def _make_traceable(network: Network) -> None:
    if isinstance(network, AliasFree):  # our own filtering is tuned for speed, and traces to a vast graph
        plain = portable_generator(network.config, network.shape, network.state_dict()).synthesis
        network.add_module("synthesis", plain)
    if isinstance(network, pggan.Generator):  # it branches on these buffers, whose values tracing cannot see
        vars(network).update(stage=float(network.stage), fade=float(network.fade))


class _Call(nn.Module):
    def __init__(self, network: Network, function: Callable[..., Any], names: Sequence[str]) -> None:
        super().__init__()
        self.network, self.function, self.names = network, function, names

    def forward(self, inputs: list[Tensor]) -> Any:
        return self.function(**dict(zip(self.names, inputs, strict=True)))


def traced(
    network: Network, function: Callable[..., Any], examples: Mapping[str, Tensor], outputs: Sequence[str] = ("image",)
) -> Any:
    """An `onnx.ModelProto` of a function that uses `network`. Examples with EXAMPLE_BATCH rows stand for any batch.

    It may change `network`, which is then good for nothing else.
    """
    for module in ("onnx", "onnxscript"):
        import_extra(module, "onnx", "This format")
    _make_traceable(network)
    batch = torch.export.Dim("batch")
    shapes = [{0: batch} if example.shape[:1] == (EXAMPLE_BATCH,) else None for example in examples.values()]
    try:
        with _quiet_exporter(), stock_ops(), torch.no_grad():
            program = torch.onnx.export(
                _Call(network, function, list(examples)).eval(),
                (list(examples.values()),),
                input_names=list(examples),
                output_names=list(outputs),
                dynamic_shapes=[shapes],
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:  # a plug-in's network may do anything
        reason = first_line(error.__cause__ or error)
        raise SteadyGANError(f"PyTorch cannot trace this network for ONNX ({reason}). Use safetensors.") from None
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program.model_proto


@contextlib.contextmanager
def _quiet_exporter() -> Iterator[None]:
    """It remarks on its own deprecations, and on optional packages that this graph has no use for."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
