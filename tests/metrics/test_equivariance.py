import json
import math

import numpy as np
import pytest
import torch

from dnnlib.distributed.group import ProcessGroup
from dnnlib.errors import SteadyGANError
from tests.support import REFERENCE, cli, make_zip, read_lines, run_tiny
from training.data.shape import DataShape
from training.inference.load import load_generator
from training.metrics import equivariance, evaluator
from training.metrics.features import MetricGroup
from training.metrics.names import parse_metric, parse_metrics
from training.networks.interfaces import MovableSampler

SHIFT, ANGLE = (0.07, -0.11), 0.6  # of the reference values
NAMES = ["eqt6_int", "eqt6_frac", "eqr6"]


class Waves(MovableSampler):
    """Draws a slow wave of amplitude 1, exactly where it is asked to. `stuck` is added, and never moves."""

    z_dim = w_dim = 2
    num_ws, noise_size = 1, 0
    device = torch.device("cpu")

    def __init__(self, width, height, stuck=0.0):
        super().__init__()
        self.shape, self.stuck, self.moves = DataShape(width=width, height=height, channels=1), stuck, []

    def map(self, z, labels=None, truncation=1.0):
        return z[:, None]

    def moved(self, ws, translate, rotate):
        self.moves.append((*translate, rotate))
        width, height = self.shape.width, self.shape.height
        x = torch.arange(width) - (width - 1) / 2 - translate[0] * width
        y = torch.arange(height)[:, None] - (height - 1) / 2 - translate[1] * height
        cos, sin = math.cos(math.radians(rotate)), math.sin(math.radians(rotate))
        fx, fy = 0.3 * ws[:, 0].tanh().T[:, :, None, None, None]
        is_moved = any((*translate, rotate))
        return torch.sin(fx * (cos * x - sin * y) + fy * (sin * x + cos * y)) + self.stuck * is_moved


def measured(G, monkeypatch):
    monkeypatch.setattr(evaluator, "sampler_of", lambda *_: G)
    judge = evaluator.Evaluator(parse_metrics(NAMES), None, MetricGroup(ProcessGroup(), torch.device("cpu")))
    return [result.values[metric.label] for metric, result in judge.evaluate(None)]


def test_the_operators_match_the_reference():
    known = {name: torch.from_numpy(value) for name, value in np.load(REFERENCE / "equivariance.npz").items()}
    results = {
        "shifted": equivariance.shifted(known["input"], 40 * SHIFT[0], 40 * SHIFT[1]),
        "rotated": equivariance.rotated(known["input"], ANGLE),
        "pseudo": equivariance.band_limited(known["input"], ANGLE),
    }
    for name, (images, valid) in results.items():
        assert torch.equal(valid, known[f"{name}_mask"][0, 0].bool())
        assert ((images - known[name]) * valid).abs().max() < 1e-4 * known[name].abs().max()
    for name, taps in (("rotated", (ANGLE, 4)), ("pseudo", (-ANGLE, 1))):
        found = equivariance.rotation_filter(*taps) / taps[1] ** 2
        assert (found - known[f"{name}_filter"]).abs().max() < 1e-6 * known[f"{name}_filter"].abs().max()


@pytest.mark.parametrize("size", [(40, 16), (16, 40)])
def test_exact_waves_score_high_and_a_known_error_gives_its_psnr(monkeypatch, size):
    whole, fractional, turned = measured(Waves(*size), monkeypatch)
    assert whole > 120 and fractional > 55 and turned > 55
    assert measured(Waves(*size, stuck=1.5), monkeypatch) == pytest.approx([10 * math.log10(4 / 1.5**2)] * 3, abs=0.05)


def test_each_four_pictures_have_their_own_move(monkeypatch):
    G = Waves(80, 40)
    measured(G, monkeypatch)
    whole, fractional, turned = np.array(G.moves[1::2]).reshape(3, 2, 3)  # metric, group, (right, down, degrees)
    assert np.allclose(whole[:, :2] * (80, 40), np.round(fractional[:, :2] * (80, 40)))
    assert 0 < np.abs(fractional).max() <= 0.125 and not turned[:, :2].any()
    assert fractional[0, 0] != fractional[1, 0] and turned[0, 2] != turned[1, 2]


def test_no_error_at_all_is_still_a_number():
    assert json.loads(json.dumps(equivariance.psnr(torch.tensor([[0.0, 9.0]])), allow_nan=False)) == 300


def test_other_networks_and_feature_networks_are_refused():
    result = cli("metrics", f"--network={REFERENCE / 'ada-grey16.pkl'}", "--metrics=eqt50k_int")
    assert (result.exit_code, "eqt50k_int needs an alias-free generator" in result.output) == (1, True)
    with pytest.raises(SteadyGANError, match="takes no network"):
        parse_metric("eqr50k:timm/vgg16")


@pytest.mark.parametrize("name", ["sg3t-cond-rgb32", "sg3r-rgb32"])
def test_the_figures_match_the_reference(name):
    known, G = np.load(REFERENCE / f"{name}.npz"), load_generator(REFERENCE / f"{name}.pkl", "cpu")
    ws = torch.from_numpy(known["ws"])
    errors = {
        "int": equivariance.shift_errors(G, ws, 3, -2),
        "frac": equivariance.shift_errors(G, ws, 32 * SHIFT[0], 32 * SHIFT[1]),
        "rot": equivariance.rotation_errors(G, ws, ANGLE),
    }
    for move, found in errors.items():
        assert equivariance.psnr(found) == pytest.approx(known[f"eq/{move}"], abs=0.05)


def test_a_run_and_the_command_agree_on_rectangular_pictures(tmp_path):
    data = make_zip(tmp_path / "data.zip", count=4, size=(32, 16))
    small = {"generator.layers": 3, "generator.margin": 2, "discriminator.map_depth": 2}
    options = {"cfg": "stylegan3-t", "batch": 2, "aug": "noaug", "gamma": 0, "cond": True, "set": small}
    folder = run_tiny(data, tmp_path, 2, metrics="eqt2_frac", **options)
    assert cli("metrics", f"--network={folder}", "--metrics=eqt2_frac").exit_code == 0
    during, afterwards = read_lines(folder / "metric-eqt2_frac.jsonl")
    assert during["results"] == afterwards["results"]
    assert (afterwards["num_generated"], afterwards["num_real"]) == (2, 0)
