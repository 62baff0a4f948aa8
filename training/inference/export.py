"""Choosing a format, and writing it."""

import dataclasses
from pathlib import Path

from dnnlib.log import warn
from dnnlib.marks import Container, marked_write
from training.checkpoints.lineage import without_paths
from training.checkpoints.nvidia.parts import EVERY_PART, GENERATOR_ONLY
from training.checkpoints.nvidia.writer import pickle_bytes
from training.checkpoints.onnx import onnx_bytes
from training.checkpoints.rosinality_writer import rosinality_bytes
from training.engine.model import SavedModel
from training.engine.snapshot import Snapshot
from training.inference.export_options import ExportOptions
from training.inference.hub.folder import write_hub_folder
from training.inference.load import generator_tensors, lacks_of, read_network, trained_of, weights_digest
from training.inference.outputs import check_export_name, check_outputs, made_from, write_generator
from training.inference.piece.page import piece_bytes
from training.inference.sampling import required
from training.networks.interfaces import LatentSampler, StyleSampler, Translator


def export(source: str | Path, options: ExportOptions) -> list[Path]:
    """Gives the files that it wrote."""
    needs_D = options.discriminator or options.chosen_format == "nvidia-pkl"
    path, snapshot = read_network(source, EVERY_PART if needs_D else GENERATOR_ONLY)
    return export_snapshot(snapshot, options, path)


def export_snapshot(snapshot: Snapshot, options: ExportOptions, path: Path | None = None) -> list[Path]:
    """`path` is the file that holds these very weights, if one does: it is not replaced, and a card gets its scores."""
    check_export_name(options.output)
    if options.chosen_format == "hub":
        return write_hub_folder(_generator_alone(snapshot.model), snapshot.run, options, path)
    model, output, source = snapshot.model, options.output, weights_digest(snapshot.model)
    check_outputs([output], made_from(source), options.force, [path] if path else [])
    for lack in lacks_of(model):
        warn(lack)
    if options.chosen_format == "safetensors":
        write_generator(output, _generator_alone(model), source)
    else:
        container, content = _encoded(model, options)
        with marked_write(output, container, source) as file:
            file.write(content)
    return [output]


def _encoded(model: SavedModel, options: ExportOptions) -> tuple[Container, bytes]:
    file_format, network = options.chosen_format, trained_of(model)
    user = f"The format {file_format}"
    if file_format == "piece":
        return "html", piece_bytes(required(LatentSampler, network, "A piece"), model.sources, options)
    if file_format == "onnx":
        return "onnx", onnx_bytes(
            network if isinstance(network, Translator) else required(LatentSampler, network, user)
        )
    G = required(StyleSampler, network, user)
    if file_format == "rosinality":
        return "zip", rosinality_bytes(model, G, options.discriminator, options.force)
    return "pickle", pickle_bytes(model, G)


def _generator_alone(model: SavedModel) -> SavedModel:
    alone = dataclasses.replace(model, settings=without_paths(model.settings), tensors=generator_tensors(model))
    trained_of(alone)  # a file that would not load is never written
    return alone
