"""What `--time` chooses, from measured costs. It reads no clock and no file."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dnnlib.errors import SteadyGANError
from dnnlib.settings import Settings
from training.data.geometry import Size
from training.data.shape import trainable_sizes
from training.engine.grids import grid_layout
from training.metrics.names import DINOV2
from training.recipes.registry import base_name


class Tier(NamedTuple):
    side: int  # the shorter one, in pixels
    steps: int  # the fewest that are worth this cost
    settings: Settings  # --cbase and --cmax by their Python names, and keys of --set


def _widths(*rows: tuple[int, int, int, int]) -> list[Tier]:
    return [Tier(side, steps, {"cbase": cbase, "cmax": cmax}) for side, cbase, cmax, steps in rows]


def _with_half_of_D(tier: Tier) -> Tier:
    """quick's D is far wider than its G. At large sizes, a step would cost three times StyleGAN2's."""
    halves = {f"discriminator.{name}": width // 2 for name, width in tier.settings.items()}
    return tier._replace(settings=tier.settings | halves)


# A GAN needs updates more than width or pixels, so each tier asks for more steps than the one below.
_USUAL_TIERS = _widths(
    (32, 256, 64, 0),
    (64, 512, 64, 600),
    (128, 2048, 128, 6_000),
    (256, 4096, 256, 12_000),
    (512, 16384, 512, 24_000),
    (1024, 32768, 512, 48_000),
)
# In other recipes --cbase means something else, so they take only the sides and the steps.
TIERS = {
    "stylegan2": _USUAL_TIERS,
    "static": _USUAL_TIERS,
    "quick": [*_USUAL_TIERS[:2], *map(_with_half_of_D, _USUAL_TIERS[2:])],
    "prints": _widths((256, 1024, 64, 0), (256, 2048, 128, 4_000), (512, 4096, 128, 12_000), (1024, 8192, 256, 24_000)),
}
PRINTS_GROUP = 4  # samples for each process, at least
CODE_SECONDS, MOST_CODED = 0.01, 1024  # on a CPU, before its first step, prints fits codes to the pictures
BATCH, SMALLEST_BATCH = 32, 4
PREVIEWS, TICKS_PER_PREVIEW = 20, 2

ASPECT_WEIGHT = 3  # 1% of the aspect ratio is worth 3% of the side
THUMBNAIL_SHARE = 0.05  # so many of the smallest pictures do not hold the size down

# Shares of the time.
TIER_SHARE, LONGEST_TIER_SECONDS = 0.002, 5.0  # timing each tier that might be affordable
TRIAL_SHARE, LONGEST_TRIAL_SECONDS = 0.02, 120.0  # timing the chosen one
SCORING_SHARE = 0.085  # below the promised tenth, since a network's cost is an estimate
TRAINING_SHARE = 0.85  # what a tier can count on for its steps
DEADLINE_SHARE = 1.1  # a run that has fallen behind is saved and stopped at the next tick

# The best first, the cheapest last; each with the word that gives it away in the name of a critic's backbone.
FEATURE_NETWORKS = {DINOV2: "dinov2", "timm/resnet18.a1_in1k": "resnet18"}
FEWEST_SCORED, MOST_SCORED = 100, 1000  # pictures; above 1,000, `kd` compares a hundred subsets
FEWEST_SCORES = 5
SHORTEST_SCORED_SECONDS = 180  # below this, loading a feature network would take all the timing's share


@dataclass(frozen=True)
class Cost:
    """In seconds, of a run with this size and batch."""

    size: Size
    batch: int
    step: float
    start: float = 0.0  # of processes and networks
    picture: float = 0.0  # generating one, and saving it in a grid
    snapshot: float = 0.0


@dataclass(frozen=True)
class Scoring:
    metric: str | None  # for --metrics, if it is ours to choose
    previews: int
    note: str
    real_seconds: float = 0.0  # once: their features are cached
    score_seconds: float = 0.0  # at each snapshot


def size_for(side: int, sizes: Sequence[Size]) -> Size:
    """The trainable size that best keeps the pictures' detail and shape, with a shorter side of at most `side`."""
    widths, heights = np.array(sizes).T
    room = [np.quantile(lengths, THUMBNAIL_SHARE, method="lower") for lengths in (widths, heights)]
    # The squarest of the middle half, so that a mix of upright and wide pictures gives a square.
    aspect = np.clip(1, *np.quantile(widths / heights, [0.25, 0.75]))
    fitting = [(w, h) for w, h in trainable_sizes(side) if min(w, h) <= side and w <= room[0] and h <= room[1]]
    if not fitting:
        raise SteadyGANError("The pictures are under 8 pixels a side. To enlarge them, give --resolution=8.")
    return max(
        fitting, key=lambda size: math.log(min(size)) - ASPECT_WEIGHT * abs(math.log(size[0] / size[1] / aspect))
    )


def doubled_within(size: Size, side: int) -> Size:
    """`size`, doubled as often as its shorter side then stays within `side`."""
    doublings = max((side // min(size)).bit_length() - 1, 0)
    return size[0] << doublings, size[1] << doublings


def tiers_for(recipe: str, size: Size | None) -> list[Tier]:
    """For a size that is given, those that are wide enough."""
    tiers = TIERS.get(base_name(recipe)) or [tier._replace(settings={}) for tier in _USUAL_TIERS]
    return [tier for tier in tiers if size is None or tier.side >= min(size)] or tiers[-1:]


def trial_seconds(seconds: float) -> float:
    return min(seconds * TRIAL_SHARE, LONGEST_TRIAL_SECONDS)


def highest_affordable(
    tiers: Sequence[Tier], seconds: float, kimg: float, measure: Callable[[Tier], Cost | None]
) -> tuple[Tier, Cost]:
    """The lowest at least. `kimg` must fit too. `measure` gives None for a tier that does not fit in memory."""

    def affords(tier: Tier, cost: Cost) -> bool:
        return cost.step * max(tier.steps, 1000 * kimg / cost.batch) <= seconds * TRAINING_SHARE

    chosen, cost = tiers[0], measure(tiers[0])
    if cost is None:
        raise SteadyGANError("This run does not fit in memory. Lower --resolution, --cbase, --cmax or --batch.")
    for tier in tiers[1:]:
        higher = measure(tier) if affords(tier, cost) else None  # it cannot be cheaper than the one below
        if higher is None or not affords(tier, higher):
            break
        chosen, cost = tier, higher
    return chosen, cost


def choose_scoring(
    seconds: float,
    cost: Cost,
    reals: int,
    backbones: Sequence[str],
    previews: int | None,
    measure: Callable[[str], float],
) -> Scoring:
    """`previews` is None if their number is free. `measure` gives a feature network's seconds for one picture."""
    wanted, allowed = previews or PREVIEWS, seconds * SCORING_SHARE
    if seconds < SHORTEST_SCORED_SECONDS or reals < 2:
        return Scoring(None, wanted, f"Not scored: there is too little {'data' if reals < 2 else 'time'} for it.")

    def scoring(network: str, count: int, scores: int, remark: str) -> Scoring:
        metric = f"kd{count}" if network == DINOV2 else f"kd{count}:{network}"
        note = f"Scored at {scores} snapshots by {metric}; lower is better.{remark}"
        return Scoring(metric, scores, note, count * costs[network], count * (costs[network] + cost.picture))

    costs: dict[str, float] = {}
    obstacle = "each feature network is a critic's too."
    for network, word in FEATURE_NETWORKS.items():
        if any(word in backbone.lower() for backbone in backbones):
            continue
        try:
            costs[network] = measure(network)
        except SteadyGANError as error:  # the extra, or the download
            obstacle = str(error)
            continue
        count = int(allowed / (costs[network] + wanted * (costs[network] + cost.picture)))
        if count >= FEWEST_SCORED:
            remark = " A better feature network would take too long." if len(costs) > 1 else ""
            return scoring(network, min(count, MOST_SCORED, max(reals, FEWEST_SCORED)), wanted, remark)
    if not costs:
        return Scoring(None, wanted, f"Not scored: {obstacle}")
    network = min(costs, key=costs.__getitem__)
    scores = int((allowed / FEWEST_SCORED - costs[network]) / (costs[network] + cost.picture))
    if previews is None and scores >= FEWEST_SCORES:
        return scoring(network, FEWEST_SCORED, scores, " More snapshots would take too long to score.")
    return Scoring(None, wanted, "Not scored: a meaningful score would take over a tenth of the time.")


def given_scoring(seconds: float, real_seconds: float, score_seconds: float, previews: int | None) -> Scoring:
    """For the user's own --metrics, only the number of snapshots can give way."""
    fitting = int((seconds * SCORING_SHARE - real_seconds) / score_seconds) if score_seconds else PREVIEWS
    scores = previews or min(max(fitting, 1), PREVIEWS)
    note = (
        f"--metrics takes long, so it runs at {scores} snapshot(s) only." if not previews and scores < PREVIEWS else ""
    )
    return Scoring(None, scores, note, real_seconds, score_seconds)


def affordable_steps(seconds: float, cost: Cost, scoring: Scoring) -> int:
    """In what the start, the grids, the snapshots and the scores leave."""
    seconds -= cost.start + scoring.real_seconds + scoring.previews * (scoring.score_seconds + cost.snapshot)
    if seconds <= 0:
        return 0
    cells = math.prod(grid_layout(*cost.size, int(seconds / cost.step * cost.batch / scoring.previews)))
    grids = scoring.previews + 3  # the reals, the untrained network, and the first step
    return max(int((seconds - grids * cells * cost.picture) / cost.step), 0)


def schedule(steps: int, batch: int, previews: int, tick: float | None, snap: int | None) -> dict[str, float]:
    """--kimg, and the --tick and --snap that give at most so many previews. One that is given stays."""
    kimg = steps * batch / 1000
    if tick is None:
        snap = snap or (TICKS_PER_PREVIEW * PREVIEWS) // previews
        tick = math.ceil(steps / previews / snap) * batch / 1000
    return {"kimg": kimg, "tick": tick, "snap": snap or math.ceil(kimg / previews / tick)}
