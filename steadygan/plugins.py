"""What plug-ins import. `docs/extending.md` describes every name here."""

from training.engine.phase import REALS, Outcome, Phase
from training.recipes.base import Generative as Recipe
from training.recipes.losses import Loss, PairedLoss
from training.recipes.penalties import Penalty
from training.recipes.plugins import Plugin

__all__ = ["REALS", "Loss", "Outcome", "PairedLoss", "Penalty", "Phase", "Plugin", "Recipe"]
