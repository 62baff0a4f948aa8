"""Writing the folder, which names nothing on this machine and replaces nothing of the user's."""

from pathlib import Path

import numpy as np

from dnnlib.errors import SteadyGANError
from dnnlib.files import remove, write_text
from dnnlib.images import save_png, tile
from dnnlib.marks import source_in_mark
from training.checkpoints.lineage import SHARED, with_sources, without_paths
from training.checkpoints.mean_style import classes_in_turn, learned_classes
from training.checkpoints.published import HUB_GENERATOR
from training.data.wording import with_progress
from training.engine.folder import OPTIONS_FILE
from training.engine.model import SavedModel, Source
from training.engine.snapshot import RunState, Snapshot
from training.inference.export_options import ExportOptions
from training.inference.hub.card import CARD_FILE, SAMPLES_FILE, card_of, is_unedited_card
from training.inference.hub.licence import terms_of, warn_if_unsettled
from training.inference.hub.scores import results_of
from training.inference.load import trained_of, weights_digest
from training.inference.outputs import check_outputs, made_from, write_generator
from training.inference.sampling import fitted, sample, to_pixels
from training.networks.interfaces import Sampler, SamplingOptions

_FILES = HUB_GENERATOR, SAMPLES_FILE, CARD_FILE
_GRID_SIDE = 1024  # pixels, roughly
_FEWEST_COLUMNS, _MOST_COLUMNS = 2, 8


def write_hub_folder(
    generator: SavedModel, run: RunState | None, options: ExportOptions, path: Path | None
) -> list[Path]:
    """`generator` holds nothing else. `path` is the file that it was read from, beside which its scores are."""
    folder, terms = options.output, terms_of(generator.sources, options.licence)
    source = weights_digest(generator)
    _check_replaceable(folder, source, options.force, [path] if path else [])
    network = trained_of(generator)
    samples, caption = _draw_samples(network) if isinstance(network, Sampler) else (None, "")
    snapshot = Snapshot(generator, run)
    results = [each._replace(features=without_paths(each.features)) for each in results_of(snapshot, path)]
    card = card_of(snapshot, terms, results, caption)
    if terms.is_chosen:  # so that it follows whatever others make of the file
        generator = with_sources(generator, [*generator.sources, Source(SHARED, terms.licences[0])])

    write_generator(folder / HUB_GENERATOR, generator, source)
    grid = folder / SAMPLES_FILE
    if samples is not None:
        save_png(samples, grid, source=source)
    elif grid.exists() and source_in_mark(grid):
        remove(grid)  # of the network that this one replaces
    write_text(folder / CARD_FILE, card)
    warn_if_unsettled(terms)
    return [folder / name for name in _FILES if caption or name != SAMPLES_FILE]


def _check_replaceable(folder: Path, source: str, force: bool, inputs: list[Path]) -> None:
    if (folder / OPTIONS_FILE).exists():
        raise SteadyGANError(f"{folder} is a run's folder, whose other files are not for sharing. Write elsewhere.")
    for name, is_ours in zip(_FILES, (made_from(source), made_from(source), is_unedited_card), strict=True):
        check_outputs([folder / name], is_ours, force, inputs)


def _draw_samples(G: Sampler) -> tuple[np.ndarray, str]:
    """A grid of the first seeds, unchosen and untruncated, and its caption. The first classes get a row each."""
    shape = G.shape
    columns = min(max(_GRID_SIDE // max(shape.width, shape.height), _FEWEST_COLUMNS), _MOST_COLUMNS)
    shown = learned_classes(shape)[: 2 * columns]
    rows = len(shown) or columns
    count = rows * columns
    labels = classes_in_turn(shape, range(rows)).to(G.device).repeat_interleave(columns, 0)
    batches = sample(G, range(count), labels, SamplingOptions())
    pictures = (picture for images in batches for picture in to_pixels(fitted(images, shape)))
    order = f"with a row for each class from {shown[0]} to {shown[-1]}" if shown else "row by row"
    caption = f"Seeds 0 to {count - 1}, {order}, without truncation."
    return tile(np.stack([*with_progress("Drawing", pictures, count)]), columns), caption
