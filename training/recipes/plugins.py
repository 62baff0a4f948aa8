"""What a plug-in is, where it is found, and the checks that keep it within the engine's promises."""

import ast
import copy
import hashlib
import importlib.metadata
import math
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from dnnlib.errors import SteadyGANError
from dnnlib.randomness import Draws
from training.data.shape import DataShape
from training.engine.recipe import Recipe
from training.networks.interfaces import LatentGenerator
from training.recipes.losses import Loss, PairedLoss
from training.recipes.penalties import SIDES, Penalty, Scores

ENTRY_POINTS = "steadygan.plugins"
T = TypeVar("T")
Factory = Callable[[DataShape], nn.Module]
_loaded: dict[str, tuple["Plugin", Path]] = {}  # the files that this process was given, by their plug-in's name


@dataclass(frozen=True)
class Plugin:
    name: str  # snapshots know it by this
    extends: str = "auto"  # the preset of the GAN that it changes
    settings: Mapping[str, Any] = field(default_factory=dict)  # in place of the preset's
    loss: Loss | PairedLoss | None = None
    critics: Mapping[str, Factory] = field(default_factory=dict)  # beside the GAN's own, which one named "D" replaces
    generator: Factory | None = None
    recipe: type[Recipe] | None = None  # in place of the GAN
    penalties: Sequence[Penalty] = ()  # beside the GAN's own, of which one with the same name is replaced

    def __post_init__(self) -> None:
        for part in ("settings", "critics"):
            if not isinstance(getattr(self, part), Mapping):
                raise SteadyGANError(f"The {part} of a plug-in must be a dictionary.")
        for make in filter(None, (self.generator, *self.critics.values())):
            if isinstance(make, nn.Module) or not callable(make):
                raise SteadyGANError("A plug-in gives a network as a class, or a function from the shape to a module.")
        for name in (self.name, *self.critics.keys() - {"D"}):
            if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", name):
                raise SteadyGANError(
                    f"A plug-in's names have up to 40 small letters, digits, - and _, not {name!r:.60}."
                )
        if "pretrained" in self.critics:
            raise SteadyGANError("The critic that critic.backbone adds is named pretrained. Give yours another name.")
        if self.recipe and (self.loss or self.critics or self.penalties or not self.generator):
            raise SteadyGANError(
                f"The plug-in {self.name} has a recipe, so it needs a generator, and no loss, critic or penalty."
            )
        if not isinstance(self.penalties, Sequence) or not all(isinstance(one, Penalty) for one in self.penalties):
            raise SteadyGANError("The penalties of a plug-in must be a list of Penalty objects, such as [R2(0.5)].")
        if len({penalty.name for penalty in self.penalties}) < len(self.penalties):
            raise SteadyGANError("A penalty is named after its class, so each of a plug-in's needs a class of its own.")
        if self.loss is not None:
            if not isinstance(self.loss, Loss | PairedLoss):
                raise SteadyGANError(f"The loss of the plug-in {self.name} must be a Loss or a PairedLoss.")
            logits = torch.tensor([[0.3, -1.2, 2.0], [-0.5, 0.8, 0.1]]).unbind()
            for part, function in vars(self.loss).items():
                arguments = logits if isinstance(self.loss, PairedLoss) else logits[:1]
                check_per_sample(f"The {part} loss of the plug-in {self.name}", function, arguments)


class PluginGenerator(LatentGenerator):
    """A snapshot whose generator has tensors under `plugin.` cannot be used without its plug-in."""

    def __init__(self, network: nn.Module, shape: DataShape) -> None:
        z_dim = getattr(network, "z_dim", None)
        if not isinstance(z_dim, int):
            raise SteadyGANError("A plug-in's generator needs the attribute z_dim, the length of its latents.")
        super().__init__(shape, z_dim)
        self.plugin = network

    def forward(self, z: Tensor, labels: Tensor) -> Tensor:
        images, size = self.plugin(z, labels), [self.shape.channels, self.shape.height, self.shape.width]
        if list(images.shape[1:]) != size:
            raise SteadyGANError(f"The plug-in's generator gives {list(images.shape[1:])}, and the data has {size}.")
        return images


@torch.no_grad()
def check_per_sample(
    what: str, function: Callable[..., Tensor], batch: Sequence[Tensor], owner: nn.Module | None = None
) -> None:
    """Whatever mixes samples, draws or keeps state would make a run depend on its split."""
    module = function if owner is None else owner
    state = module.state_dict() if isinstance(module, nn.Module) else {}
    before, random = {name: tensor.clone() for name, tensor in state.items()}, torch.get_rng_state()
    whole = function(*batch)
    if not isinstance(whole, Tensor) or whole.shape[:1] != batch[0].shape[:1]:
        problem = "must give a tensor with one row for each sample; the trainer takes the mean"
    elif not torch.equal(random, torch.get_rng_state()):
        problem = "draws random numbers, as dropout does"
    elif any(not torch.equal(before[name], tensor) for name, tensor in state.items()):
        problem = "changes as it runs, as batch norm and spectral norm do unless frozen by eval(); GroupNorm does not"
    elif (function(*(part[:-1] for part in batch)) - whole[:-1]).norm() > 1e-3 * whole.norm():
        problem = "lets the samples of a batch change each other's results"
    else:
        return
    raise SteadyGANError(f"{what} {problem}.")


def check_penalty(penalty: Penalty, shape: DataShape) -> None:
    """Tries a copy on three made-up samples."""
    what, penalty = f"The plug-in's penalty {penalty.name}", copy.deepcopy(penalty).float()
    if not penalty.sides or not set(penalty.gradient_at) <= set(penalty.sides) <= set(SIDES):
        raise SteadyGANError(f'{what} needs sides among ("real", "fake"), and gradient_at among its sides.')
    if not isinstance(penalty.weight, int | float) or not math.isfinite(penalty.weight):
        raise SteadyGANError(f"{what} needs a number as its weight, not {penalty.weight!r:.60}.")
    if penalty.interval is not None and not (isinstance(penalty.interval, int) and penalty.interval >= 1):
        raise SteadyGANError(f"{what} needs a whole interval of 1 or more, or None, not {penalty.interval!r:.60}.")
    if any(weight.requires_grad for weight in penalty.parameters()):
        raise SteadyGANError(f"{what} has parameters, which nothing would train. Keep its state in buffers.")
    draws, size = Draws(("check",), 3), (shape.channels, shape.height, shape.width)
    drawn = {name: torch.as_tensor(values).float() for name, values in penalty.draw(draws, shape).items()}
    made_up = [torch.from_numpy(draws.normal(side, *size)).float() for side in penalty.sides]

    def judge(images: Tensor) -> Tensor:
        return 9 * images.flatten(1)[:, :4].sin().mean(1)

    @torch.enable_grad()
    def loss(*batch: Tensor) -> Tensor:
        pictures = dict(zip(penalty.sides, batch, strict=False))
        logits = {side: judge(images) for side, images in pictures.items()}
        gradients = {side: pictures[side].cos() for side in penalty.gradient_at}
        return penalty(
            Scores(pictures, logits, gradients, judge, dict(zip(drawn, batch[len(pictures) :], strict=True)))
        )

    check_per_sample(what, loss, [*made_up, *drawn.values()], penalty)


def load_plugin(path: Path) -> Plugin:
    """Runs the file. Its own errors keep their tracebacks."""
    path = path.resolve()
    module_name = f"steadygan_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if not path.is_file() or path.suffix.lower() != ".py":
        raise SteadyGANError(f"{path} is no Python file. A plug-in is a .py file that sets PLUGIN.")
    sys.modules[module_name] = module = ModuleType(module_name)
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for its own helpers
    exec(compile(path.read_bytes(), path, "exec"), vars(module))  # no cached bytecode: people edit these between runs
    plugin = _checked(getattr(module, "PLUGIN", None), f"PLUGIN in {path}")
    _loaded[plugin.name] = plugin, path
    return plugin


def find_plugin(name: str) -> Plugin | None:
    """Among the files that were given, and then the installed packages. No name leads to any other code."""
    if name in _loaded:
        return _loaded[name][0]
    for entry in importlib.metadata.entry_points(group=ENTRY_POINTS, name=name):
        plugin = _checked(entry.load(), f"The entry point {name}")
        if plugin.name != name:
            raise SteadyGANError(f"The entry point {name} must have the name of its plug-in, {plugin.name}.")
        return plugin
    return None


def plugin_file(name: str) -> Path | None:
    return _loaded[name][1] if name in _loaded else None


def plugin_digest(recipe: str) -> str | None:
    """A hash of a plug-in's code and of the modules beside it that it imports. Comments and layout do not count."""
    name = recipe.partition("+")[2]
    if not name:
        return None
    first = plugin_file(name)
    if first is not None:
        home = first.parent, ""
    else:
        entry, *_ = importlib.metadata.entry_points(group=ENTRY_POINTS, name=name)
        module = importlib.import_module(entry.module)
        first = Path(str(module.__file__))
        depth = module.__name__.count(".") + (first.stem == "__init__")
        home = first.parents[depth], module.__name__.partition(".")[0]  # of all that is installed, its own package
    files, digest = [first], hashlib.sha256()
    for path in files:  # which grows
        tree = ast.parse(path.read_bytes())
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
                del node.body[0]
            files += [found for found in _imported(node, path, home) if found not in files]
        digest.update(ast.unparse(tree).encode())
    return digest.hexdigest()[:16]


def _imported(node: ast.AST, source: Path, home: tuple[Path, str]) -> list[Path]:
    """The files that this statement imports from the folder in `home`; from the package there, if it names one."""
    (root, package), names = home, []
    if isinstance(node, ast.Import):
        names = [alias.name.split(".") for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        names = [[*filter(None, (node.module or "").split(".")), alias.name] for alias in node.names]
        root, package = (source.parents[node.level - 1], "") if node.level else home
    names = [parts for parts in names if parts[0] == (package or parts[0]) and parts[0] != "steadygan"]
    stems = dict.fromkeys(root.joinpath(*parts[: end + 1]) for parts in names for end in range(len(parts)))
    return [path for stem in stems for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()]


def with_plugin(recipe: str, work: Callable[..., T]) -> Callable[..., T]:
    """`work` for a new process, which must first load the file that this recipe came from."""
    path = plugin_file(recipe.partition("+")[2])
    return work if path is None else partial(_after_loading, path, work)


def _after_loading(path: Path, work: Callable[..., T], *arguments: Any) -> T:
    if all(path != known for _, known in _loaded.values()):
        load_plugin(path)
    return work(*arguments)


def _checked(plugin: object, origin: str) -> Plugin:
    if not isinstance(plugin, Plugin):
        raise SteadyGANError(f"{origin} must be a steadygan.plugins.Plugin. docs/extending.md has examples.")
    return plugin
