"""How a run went."""

import numpy as np
import pytest

from tests.report.folders import add_grid, add_result, add_ticks, make_run, pictures, tick
from tests.support import as_flags, cli, tiny_options
from training.engine.logs import append_lines
from training.report.page import read_data

WHITE = np.full((64, 16, 16, 3), 255, np.uint8)
GREY = WHITE // 2


def copies_of(cells):
    return cells[np.arange(64) % len(cells)] + np.random.default_rng(0).integers(0, 6, (64, 16, 16, 3), np.uint8)


def faded(share, seed=1):
    return (pictures(seed=seed) * (1 - share) + 128 * share).astype(np.uint8)


ONE, TEN = copies_of(pictures(1, seed=5)), copies_of(pictures(10, seed=5))


@pytest.fixture
def summary_of(tmp_path):
    def summary(fakes, reals=True, curves=None, scores=(), **options):
        """`fakes` and `scores` are by kimg, in batches of 32."""
        folder = make_run(tmp_path / "run", **options)
        add_ticks(folder, list(fakes), curves)
        if reals is not None:
            add_grid(folder, "reals.png", pictures() if reals is True else reals)
        for kimg, cells in fakes.items():
            add_grid(folder, f"fakes{kimg:06d}.png", cells, noted=True)
        for kimg, value in dict(scores).items():
            add_result(folder, "fd8", kimg, {"fd8": value})
        return tick(folder)["runs"][0]["summary"]

    return summary


@pytest.mark.parametrize(
    ("fakes", "title", "words"),
    [
        ({0: GREY, 2: faded(0.3)}, "Still improving", "Train on"),
        ({0: GREY, 2: GREY}, "Too early to tell", "62 step(s)"),
        ({0: GREY, 8: ONE, 200: pictures(seed=2)}, "Still improving", "at 200 kimg"),
        ({0: GREY, 200: pictures(seed=1), 400: pictures(seed=1)}, "Levelled off", "metrics --all"),
        ({0: GREY, 20: pictures(seed=1), 40: faded(0.4), 60: faded(0.4)}, "Past its best", "from about 20 kimg"),
        ({0: pictures(seed=1), 1: ONE}, "Collapsed", "Start again"),
        ({8: pictures(seed=1), 16: TEN}, "Collapsed", "from 8 kimg"),
        ({200: ONE}, "Collapsed", "Start again"),
        ({0: pictures(seed=1), 1: WHITE}, "Diverged", "ends of the colour range"),
        ({0: GREY, 20: faded(0.8)}, "Still improving", "at 20 kimg"),  # far and alike as yet, but on its way
        ({0: GREY, 1: WHITE, 2: faded(0.7)}, "Diverged", "At 1 kimg"),
        ({0: GREY, 1: WHITE, 2: pictures(seed=1)}, "Still improving", "at 2 kimg"),
        ({0: GREY, 8: pictures(seed=1), 16: pictures(seed=1) // 8}, "Diverged", "from 8 kimg"),
        ({0: GREY, 8: copies_of(pictures()[::-1, :, ::-1])}, "Copying its training pictures", "--mirror=1"),
    ],
)
def test_from_grids_alone(summary_of, fakes, title, words):
    summary = summary_of(fakes)
    assert summary["title"] == title and words in summary["evidence"] + summary["advice"]
    assert summary["is_ruined"] == (title.split()[0] in ("Collapsed", "Diverged", "Copying"))


@pytest.mark.parametrize(
    ("scores", "title"),
    [([90, 60, 50, 40], "Still improving"), ([90, 41, 42, 40.5], "Levelled off"), ([90, 40, 45, 55], "Past its best")],
)
def test_scores_decide_where_there_are_any(summary_of, scores, title):
    summary = summary_of({0: GREY, 40: pictures(seed=1)}, scores=zip([10, 20, 30, 40], scores, strict=True))
    assert summary["title"] == title and "fd8 (lower is better)" in summary["evidence"]


def test_a_good_score_does_not_hide_a_collapse(summary_of):
    assert summary_of({0: GREY, 40: ONE}, scores={20: 9, 40: 1})["title"] == "Collapsed"


@pytest.mark.parametrize(
    ("leads", "options", "advice"),
    [
        ([0.3, -0.1, -0.5], {}, "higher --dlr"),
        ([-0.6, -0.5, -0.5], {}, None),  # a wrong start that is fading
        ([0, 1, 1], {"discriminator.lr": 0, "generator.lr": 0.002}, "higher --dlr"),
        ([0, 900, 400], {}, "lower --dlr"),
        ([0, 900, 400], {"loss.kind": "wgan"}, None),
    ],
)
def test_a_discriminator_that_is_frozen_or_explodes(summary_of, leads, options, advice):
    curves = {"Loss/scores/real": leads, "Loss/scores/fake": [0, 0, 0]}
    summary = summary_of({0: GREY, 1: faded(0.5), 2: faded(0.2)}, curves=curves, **options)
    assert advice in summary["advice"] if advice else summary["title"] == "Still improving"


def test_eight_pictures_can_only_be_learnt_by_heart(summary_of):
    summary = summary_of({0: GREY, 4: faded(0.2)}, pictures(8)[np.arange(64) % 8], pictures=8)
    assert summary["title"].startswith("Copying") and "8 pictures 500 times" in summary["evidence"]


def test_collapse_is_seen_though_a_small_data_set_repeats_in_its_grid(summary_of):
    assert summary_of({200: copies_of(pictures(2, seed=5))}, pictures(20)[np.arange(64) % 20])["title"] == "Collapsed"


def test_fakes_as_alike_as_the_reals_have_not_collapsed(summary_of):
    assert not summary_of({0: GREY, 200: pictures(seed=1) // 16}, pictures() // 16)["is_ruined"]


@pytest.mark.parametrize(
    ("last", "title"), [(WHITE, "Diverged"), (ONE, "Collapsed"), (pictures(seed=1), "Probably still improving")]
)
def test_a_run_that_shows_no_real_pictures(summary_of, last, title):
    assert summary_of({0: GREY, 20: last}, None)["title"] == title


@pytest.mark.parametrize(("output", "title"), [(pictures(), "Still improving"), (ONE, "Collapsed")])
def test_a_translators_outputs_are_compared_with_its_targets(summary_of, output, title):
    strips = {kimg: np.concatenate([WHITE, each, pictures()], 2) for kimg, each in {0: GREY, 20: output}.items()}
    assert summary_of(strips, recipe="pix2pix")["title"] == title


@pytest.mark.parametrize(("oldest", "advice"), [(10, "Go back to a snapshot from 10 kimg"), (20, "Start again")])
def test_no_advice_to_go_back_to_a_snapshot_that_is_gone(summary_of, tmp_path, oldest, advice):
    summary_of({10: pictures(seed=1), 20: ONE})
    (tmp_path / "run" / f"network-snapshot-{oldest:06d}.000.safetensors").touch()
    assert advice in tick(tmp_path / "run")["runs"][0]["summary"]["advice"]


def test_a_run_that_ended_on_gradients_that_were_not_finite(summary_of, tmp_path):
    summary_of({0: GREY, 1: faded(0.2)})
    append_lines(tmp_path / "run" / "log.txt", ["Error: Gmain's gradient was not finite 25 times in a row."])
    assert tick(tmp_path / "run")["runs"][0]["summary"]["title"] == "Diverged"


def test_a_real_run_at_far_too_high_a_rate_is_named_in_the_terminal_and_the_report(tiny_zip, tmp_path):
    output = cli("train", *as_flags(tiny_options(tiny_zip, tmp_path, 4, glr=5))).output
    summary = read_data(next(tmp_path.glob("0*/report.html")))["runs"][0]["summary"]
    assert summary["title"] == "Diverged" and f"Diverged. {summary['evidence']}" in output
