import math
from datetime import timedelta

import pytest

from dnnlib.errors import SteadyGANError
from training.data.shape import is_trainable_size
from training.runs.timed import rule
from training.runs.timed.command import parse_duration
from training.runs.timed.rule import Cost, Scoring

DINOV2, RESNET = rule.FEATURE_NETWORKS
COST = Cost((64, 64), 32, step=0.1, start=2, picture=0.001, snapshot=0.1)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        *{"90s": 90, "15m": 900, "2h": 7200, "1h30m": 5400, "1.5h": 5400, "2d": 172800}.items(),
        *{" 1H 30 min ": 5400, ".5h": 1800, "2 hours": 7200, timedelta(minutes=2): 120}.items(),
    ],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "90", 90, "h", "-1h", "1h30", "30m1h", "1,5h", "1e3s", "nan", "9" * 5000 + "s"])
def test_a_wrong_duration_gets_examples(text):
    with pytest.raises(SteadyGANError, match="written like 90s"):
        parse_duration(text)


@pytest.mark.parametrize("text", ["0s", "9s", "366d", timedelta(days=-1)])
def test_durations_have_limits(text):
    with pytest.raises(SteadyGANError, match="from 10s to 365d"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("side", "sizes", "expected"),
    [
        (64, [(256, 256)], (64, 64)),
        (64, [(4000, 3000)], (88, 64)),
        (64, [(2000, 3000)] * 9 + [(3000, 2000)], (64, 96)),
        (64, [(2000, 3000), (3000, 2000)] * 5, (64, 64)),
        (256, [(28, 28)], (28, 28)),
        (256, [(100, 100)], (96, 96)),
        (256, [(500, 500)] * 99 + [(16, 16)], (256, 256)),
        (256, [(500, 500)] * 9 + [(64, 64)] * 2, (64, 64)),
    ],
)
def test_the_size_keeps_the_usual_shape_and_does_not_enlarge(side, sizes, expected):
    assert rule.size_for(side, sizes) == expected
    assert is_trainable_size(*expected)


def test_the_highest_tier_that_affords_its_steps_wins():
    def climb(seconds, kimg=0, fits=1024):
        timed = []

        def measure(tier):
            timed.append(tier)
            return Cost((tier.side, tier.side), 32, 0.01 * tier.side) if tier.side <= fits else None

        return rule.highest_affordable(rule.tiers_for("stylegan2", None), seconds, kimg, measure)[0], len(timed)

    first, second, *_, last = rule.tiers_for("stylegan2", None)
    enough = 0.01 * second.side * second.steps / rule.TRAINING_SHARE
    assert climb(10) == (first, 1)
    assert climb(0.99 * enough) == (first, 2)
    assert climb(1.01 * enough) == (second, 2)
    assert climb(1.01 * enough, kimg=2 * second.steps * 32 / 1000)[0] == first
    assert climb(1e9)[0] == last
    assert climb(1e9, fits=second.side)[0] == second
    with pytest.raises(SteadyGANError, match="does not fit in memory"):
        climb(1e9, fits=0)


def scoring_for(seconds, backbones=(), reals=5000, previews=None):
    return rule.choose_scoring(seconds, COST, reals, backbones, previews, {DINOV2: 0.3, RESNET: 0.1}.__getitem__)


def test_scoring_gives_way_by_degrees_and_keeps_to_a_tenth():
    kinds = []
    for seconds in (round(10 ** (power / 20)) for power in range(120, 20, -1)):
        scoring = scoring_for(seconds)
        assert scoring.real_seconds + scoring.previews * scoring.score_seconds <= seconds / 10
        kinds.append((scoring.metric and (scoring.metric.partition(":")[2] or DINOV2), scoring.previews == 20))
    assert list(dict.fromkeys(kinds)) == [(DINOV2, True), (RESNET, True), (RESNET, False), (None, True)]
    assert scoring_for(1e6, reals=680).metric == "kd680"


def test_no_score_comes_from_a_critic():
    assert scoring_for(1e6, ["vit_small_patch14_dinov2.lvd142m"]).metric == f"kd1000:{RESNET}"
    assert scoring_for(3000, ["resnet18"]).metric == "kd100"
    assert scoring_for(1e6, ["resnet18", "vit_base_patch14_dinov2"]).metric is None


def test_all_costs_add_up_to_the_time():
    scoring = Scoring(None, 20, "", real_seconds=5, score_seconds=3)
    others = 2 + 5 + 20 * (3 + 0.1) + 23 * 1024 * 0.001
    assert rule.affordable_steps(1000, COST, scoring) * COST.step + others == pytest.approx(1000, abs=COST.step)
    assert rule.affordable_steps(60, COST, scoring) == 0


@pytest.mark.parametrize("steps", [700, 3001, 1_000_003])
@pytest.mark.parametrize(("tick", "snap"), [(None, None), (0.064, None), (None, 1)])
def test_there_are_about_as_many_previews_as_planned(steps, tick, snap):
    flags = rule.schedule(steps, 32, 20, tick, snap)
    assert (flags["kimg"], flags["tick"], flags["snap"]) == (
        steps * 32 / 1000,
        tick or flags["tick"],
        snap or flags["snap"],
    )
    assert 18 <= math.ceil(round(flags["kimg"] / flags["tick"] / flags["snap"], 6)) <= 20
