"""Every recipe, under the name that presets and snapshots use.

A GAN that a plug-in changes is named `BASE+NAME`, and a plug-in's own recipe `plugin+NAME`.
"""

from dnnlib.errors import SteadyGANError
from training.engine.model import SavedModel
from training.engine.recipe import Loadable, Recipe
from training.recipes.base import GAN, Generative
from training.recipes.classifier import Classifier
from training.recipes.cyclegan import CycleGAN
from training.recipes.ddpm import DDPM
from training.recipes.dpgan import DPGAN
from training.recipes.pggan import PGGAN
from training.recipes.pix2pix import Pix2Pix
from training.recipes.plugins import find_plugin
from training.recipes.prints import Prints
from training.recipes.projected import Projected
from training.recipes.quick import Quick
from training.recipes.r3gan import R3GAN
from training.recipes.singan import SinGAN
from training.recipes.static import Static
from training.recipes.stylegan2 import MSPIE, StyleGAN2
from training.recipes.stylegan3 import StyleGAN3

RECIPES: dict[str, type[Loadable]] = {
    "stylegan2": StyleGAN2,
    "stylegan3": StyleGAN3,
    "r3gan": R3GAN,
    "quick": Quick,
    "prints": Prints,
    "projected": Projected,
    "static": Static,
    "dpgan": DPGAN,
    "mspie": MSPIE,
    "pggan": PGGAN,
    "pix2pix": Pix2Pix,
    "cyclegan": CycleGAN,
    "singan": SinGAN,
    "ddpm": DDPM,
    "classifier": Classifier,
}


def base_name(name: str) -> str:
    """Without a plug-in that only changes it."""
    return name if name.startswith("plugin+") else name.partition("+")[0]


def recipe_class(name: str) -> type[Recipe]:
    found = _with_plugin(name) if "+" in name else _built_in(name)
    if not issubclass(found, Recipe):
        raise SteadyGANError(f"SteadyGAN can use a {name} network, but cannot train one.")
    return found


def loader_of(model: SavedModel) -> type[Loadable]:
    """It needs a plug-in only if the generator is the plug-in's."""
    if any(name.startswith("G_ema.plugin.") for name in model.tensors) or model.recipe.startswith("plugin+"):
        return _with_plugin(model.recipe)
    return _built_in(base_name(model.recipe))


def _built_in(name: str) -> type[Loadable]:
    if name not in RECIPES:
        raise SteadyGANError(f"This version has no recipe {name!r}. It has: {', '.join(RECIPES)}.")
    return RECIPES[name]


def _with_plugin(name: str) -> type[Loadable]:
    base, _, own = name.partition("+")
    plugin = find_plugin(own)
    if plugin is None:
        raise SteadyGANError(f"This needs the plug-in {own!r:.60}. Give its file with --plugin=FILE, or install it.")
    parent = plugin.recipe if base == "plugin" else _built_in(base)
    if base == "plugin" and not (isinstance(parent, type) and issubclass(parent, Generative)):
        raise SteadyGANError(f"The recipe of the plug-in {own} must be a subclass of steadygan.plugins.Recipe.")
    assert parent is not None
    if base != "plugin":
        if not issubclass(parent, GAN):
            raise SteadyGANError(f"The plug-in {own} extends {base}, which is no GAN.")
        for part, given in (("generator", plugin.generator), ("D", plugin.critics.get("D"))):
            if given and part not in parent.replaceable:
                raise SteadyGANError(
                    f"The plug-in {own} cannot replace the {part} of {base}, which depends on its own."
                )
    return type(parent.__name__, (parent,), {"plugin": plugin})
