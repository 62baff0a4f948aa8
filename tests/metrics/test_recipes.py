"""Metrics of other recipes, the classification accuracy score, and private runs."""

import json

import numpy as np
import pytest
import torch

from dnnlib.distributed.group import ProcessGroup
from dnnlib.errors import SteadyGANError
from tests.recipes.cases import all_cases
from tests.recipes.classifier.tiny import tinted
from tests.support import REFERENCE, assert_identical, cli, make_zip, read_lines, run, run_tiny
from training.data.dataset import open_dataset
from training.data.shape import DataShape
from training.data.training_set import TrainingSet
from training.engine.folder import Ranking
from training.metrics import accuracy, evaluator
from training.metrics.features import MetricGroup
from training.metrics.names import parse_metric
from training.metrics.records import append_record
from training.networks.interfaces import Sampler

CASES = {case.cfg: case for case in all_cases()}
pytestmark = pytest.mark.usefixtures("standin")


def train(cfg, folder, **options):
    return run(**CASES[cfg].flags(CASES[cfg].data(folder), folder / "runs", **options))


def measure(network, names, *flags):
    return cli("metrics", f"--network={network}", f"--metrics={names}", "--device=cpu", *flags)


def results_of(result):
    assert result.exit_code == 0, result.output
    return {name: value for line in result.stdout.splitlines() for name, value in json.loads(line)["results"].items()}


@pytest.mark.parametrize("cfg", ["ddpm", "pggan"])
def test_measuring_a_sampler_changes_nothing_and_repeats_afterwards(tmp_path, cfg):
    folder = train(cfg, tmp_path, metrics="fd8,mem8,cas9")
    assert_identical(folder, train(cfg, tmp_path))
    records = [read_lines(path)[-1] for path in folder.glob("metric-*.jsonl")]
    during = {name: value for record in records for name, value in record["results"].items()}
    assert len(during) == 4 and results_of(measure(folder, "fd8,mem8,cas9")) == pytest.approx(during, rel=1e-6)


@pytest.mark.parametrize(
    ("cfg", "name", "message"),
    [
        ("pix2pix", "fd8", "steadygan translate"),
        ("classifier", "fd8", "--val-data"),
        ("dcgan", "ppl2_wend", "StyleGAN's generator"),
        ("lsgan", "cas", "--cond=1"),
        ("dcgan", "cas2", "fewer pictures than there are classes"),
        ("dcgan", "cas:resnet", "takes no network"),
    ],
)
def test_a_metric_that_does_not_apply_is_refused_before_training(tmp_path, cfg, name, message):
    with pytest.raises(SteadyGANError, match=message):
        train(cfg, tmp_path, metrics=name)
    assert not (tmp_path / "runs").exists()


class Tinter(Sampler):
    """Draws class c with channel c + shift lit, as `tinted` does with no shift."""

    shape, device = DataShape(8, 8, 3, 3), torch.device("cpu")

    def __init__(self, shift):
        super().__init__()
        self.shift, self.asked = shift, []

    def sample(self, seeds, labels, options):
        self.asked += labels.argmax(1).tolist()
        return labels.roll(self.shift, 1)[:, :, None, None] - 0.5 + 0.1 * self.noise(seeds, "pixels", 3, 8, 8)


@pytest.mark.parametrize(("shift", "score"), [(0, 1), (1, 0)])
def test_cas_learns_from_even_fakes_and_is_tested_on_all_reals(tmp_path, monkeypatch, shift, score):
    G = Tinter(shift)
    monkeypatch.setattr(evaluator, "sampler_of", lambda *_: G)
    data = TrainingSet(open_dataset(tinted(tmp_path / "test", [0] * 70 + [1, 2])), cond=True, mirror=True, subset=5)
    team = MetricGroup(ProcessGroup(), torch.device("cpu"))
    ((_, outcome),) = evaluator.Evaluator([parse_metric("cas150")], data, team).evaluate(None)
    assert (outcome.values, outcome.details["num_real"]) == ({"cas150": score}, 72)
    assert np.bincount(G.asked).tolist() == [50, 50, 50]


def test_large_pictures_are_reduced_for_cas():
    pixels = torch.tensor([0, 200], dtype=torch.uint8).repeat(64).view(1, 1, 128, 1).expand(2, 96, -1, 3)
    assert torch.equal(accuracy.reduced(pixels.numpy(), DataShape(128, 96, 3)), torch.full((2, 48, 64, 3), 100))


def test_cas_needs_the_same_class_names(tmp_path):
    data = tinted(tmp_path / "train", [0, 1, 2] * 3)
    folder = run_tiny(data, tmp_path / "runs", 1, cond=True)
    result = measure(folder, "cas9", f"--data={tinted(tmp_path / 'test', [0, 1, 2], names='xyz')}")
    assert result.exit_code == 1 and "Class 0 is 'x'" in result.output


def test_the_highest_cas_is_the_best(tmp_path):
    assert (parse_metric("cas").count, parse_metric("cas2k").count) == (10_000, 2000)
    same = dict.fromkeys(("network_digest", "data_fingerprint", "mirror", "num_real", "kimg"))
    for name, score in {"a": 0.5, "b": 0.7, "c": 0.6}.items():
        (tmp_path / name).touch()
        append_record(same | {"metric": "cas", "snapshot_pkl": name, "results": {"cas": score}}, tmp_path)
    assert Ranking(tmp_path).best() == {tmp_path / "b"}


def test_nothing_is_written_into_a_private_runs_folder(tmp_path, monkeypatch):
    pytest.importorskip("opacus")
    folder = train("dpgan", tmp_path, dp_epsilon=10, cond=True)
    before = {path: path.read_bytes() for path in folder.rglob("*")}
    data = f"--data={make_zip(tmp_path / 'public.zip', seed=1)}"
    (tmp_path / "tiny.zip").unlink()
    monkeypatch.chdir(tmp_path)

    assert "name them with --data" in measure(folder, "cas9").output
    without_reals = measure(folder, "is20")
    assert results_of(without_reals) and "guarantee" not in without_reals.stderr
    with_reals = measure(folder, "cas9,mem8", data)
    assert results_of(with_reals) and "outside its guarantee" in with_reals.stderr
    assert len(list(tmp_path.glob("nearest-*.png"))) == 1
    described = cli("inspect", folder).output
    assert "budget of epsilon 10" in described and "skipped" not in described and "fingerprint" not in described

    monkeypatch.chdir(folder)
    styled = f"--network={REFERENCE / 'ada-grey16.pkl'}"
    for arguments in [
        ("metrics", "--network=.", "--metrics=mem8", data),
        ("generate", "--network=.", "--seeds=0", "--class=0", "--outdir=deep/out"),
        ("export", "--network=.", "--output=G.safetensors"),
        ("video", "--network=.", "--timelapse", "--output=run.gif"),
        ("mix", styled, "--rows=0", "--cols=1", "--outdir=."),
        ("project", styled, "--target=fakes_init.png", "--outdir=out"),
    ]:
        assert "private run's folder" in cli(*arguments).output, arguments
    assert {path: path.read_bytes() for path in folder.rglob("*")} == before
