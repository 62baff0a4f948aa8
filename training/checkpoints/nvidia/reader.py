"""From a plain pickle of any flavour to a `SavedModel`."""

from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from dnnlib.errors import SteadyGANError
from dnnlib.restricted_pickle import ARRAY_NAMES, Call, DamagedPickle, UnusualPickle, parse
from dnnlib.signatures import HEAD_BYTES, TORCH_SAVE, kind_of_file
from training.checkpoints import r3gan
from training.checkpoints.lineage import of_foreign_file
from training.checkpoints.nvidia import foreign, pytorch, tensorflow
from training.checkpoints.nvidia.parts import EVERY_PART, Reader, assemble
from training.engine.model import SavedModel

ALLOWED_NAMES = ARRAY_NAMES | r3gan.NAMES | {pytorch.MODULE, tensorflow.NETWORK, "builtins.set"}
DICT_CLASSES = ("collections.OrderedDict", "dnnlib.util.EasyDict")


class TrainingData(NamedTuple):
    path: str
    mirror: bool
    most: int | None  # pictures used


def read_pickle(path: Path, parts: Collection[str] = EVERY_PART) -> SavedModel:
    """A file without a generator that we can build raises `SteadyGANError`."""
    with foreign.errors_about(path):
        with path.open("rb") as file:
            foreign.check_is_pickle(file.read(HEAD_BYTES))
        contents, size = parse(path.read_bytes(), ALLOWED_NAMES, DICT_CLASSES)
        try:
            return of_foreign_file(assemble(*_readers(contents), parts, size), contents)
        except DamagedPickle as error:  # it parsed to its end, so it is more likely a fork's
            raise UnusualPickle(error.problem) from None


def is_torch_save(path: Path) -> bool:
    with path.open("rb") as file:
        return kind_of_file(file.read(HEAD_BYTES)) == TORCH_SAVE


def read_training_data(path: Path) -> TrainingData | None:
    """The data set that a file names, if any. Its network has been read."""
    if is_torch_save(path):
        return None
    match parse(path.read_bytes(), ALLOWED_NAMES, DICT_CLASSES)[0]:
        case {"training_set_kwargs": {"path": str(data)} as options} if data and data.isprintable():
            most = options.get("max_size")
            return TrainingData(data, options.get("xflip") is True, most if type(most) is int and most > 0 else None)
    return None


def _readers(contents: Any) -> tuple[str, dict[str, Reader]]:
    """The flavour in words, and a reader for each network that is there."""
    found = _networks(contents)
    match found.get("G_ema"):
        case Call(pytorch.MODULE) as average:
            origin, flavour = pytorch.origin_of(average), (pytorch.read_generator, pytorch.read_discriminator)
        case Call(tensorflow.NETWORK):
            origin, flavour = "NVIDIA pickle (TensorFlow)", (tensorflow.read_generator, tensorflow.read_discriminator)
        case average if r3gan.is_network(average):
            return "R3GAN pickle", {name: partial(r3gan.read_network, value, name) for name, value in found.items()}
        case _:
            raise foreign.explain_contents(contents)
    generator, discriminator = flavour
    readers: dict[str, Reader] = {
        name: partial(discriminator if name == "D" else generator, value, name) for name, value in found.items()
    }
    # Trainers and converters add further keys. A blend has none, and keeps the G of one of its parents.
    if "G" in found and isinstance(contents, dict) and contents.keys() == set(EVERY_PART):
        readers["G"] = _distrust
    return origin, readers


def _networks(contents: Any) -> dict[str, Any]:
    match contents:
        case dict():
            found = {name: contents.get(name) for name in EVERY_PART}
        case (G, D, G_ema):
            found = {"G": G, "D": D, "G_ema": G_ema}
        case _:
            found = {"G_ema": contents}
    if found["G_ema"] is None:
        found["G_ema"] = found.pop("G", None)
    return {name: value for name, value in found.items() if value is not None}


def _distrust() -> NoReturn:
    raise SteadyGANError("A script put this pickle together, as for a blend, so G may be another network.")
