"""The preset that `--time` takes where no --cfg names one: `prints` if it suits, and otherwise `quick`."""

from dnnlib.errors import SteadyGANError
from dnnlib.settings import keys_of
from training.data.convert.found import Found
from training.data.geometry import Size
from training.networks.anchor import FeatureCriticConfig
from training.networks.pretrained.backbone import Backbone
from training.recipes.prints import PrintsConfig
from training.runs.request import Request
from training.runs.timed import rule

LARGE, SMALL = "prints", "quick"
SHORTEST_SECONDS, SMALLEST_SIDE = 300, 192


def suits_command(request: Request, seconds: float) -> bool:
    """A command that was written for `quick` keeps it. There, critic.backbone adds a second critic."""
    try:
        given = request.settings(PrintsConfig)
    except SteadyGANError:
        return False
    known = {key for key in keys_of(PrintsConfig) if not key.startswith("critic.backbone")}
    return seconds >= SHORTEST_SECONDS and given.keys() <= known


def suits_pictures(found: Found, size: Size | None) -> bool:
    return found.channels in (1, 3) and min(size or rule.size_for(256, found.sizes)) >= SMALLEST_SIDE


def missing_backbone() -> str | None:
    """Why the pretrained network of `prints` cannot be had. If it can, it is in the cache afterwards."""
    try:
        Backbone(FeatureCriticConfig().backbone, "critic").load("pretrained", 0)
    except SteadyGANError as error:
        return str(error)
    return None
