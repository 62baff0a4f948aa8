"""The choice behind `generate --best-of`."""

import types

import pytest
import torch

from dnnlib.errors import SteadyGANError
from tests.inference.networks import CONDITIONAL_PICKLE, generated, levels_apart, names_in, pixels, refusal, succeed
from tests.support import REFERENCE
from training.data.shape import DataShape
from training.inference import realism
from training.inference.labels import class_label
from training.inference.load import load_sampler
from training.inference.realism import Realism, best_seeds
from training.networks.interfaces import Sampler, SamplingOptions

PLAIN, NO_LABEL = SamplingOptions(), torch.zeros(1, 0)


class MostlyBroken(Sampler):
    """One seed in four gives nearly the same picture; the others give noise, and seed 0 NaN."""

    def __init__(self):
        super().__init__()
        self.shape, self.unused = DataShape(4, 4, 1), torch.nn.Parameter(torch.zeros(()))

    def sample(self, seeds, labels, options):
        spreads = torch.tensor([0.01 if seed % 4 == 2 else 0.5 if seed else torch.nan for seed in seeds])
        return self.noise(seeds, None, 1, 4, 4) * spreads[:, None, None, None]


def describe(images):
    return images.flatten(1)


@pytest.fixture
def pixel_features(monkeypatch):
    monkeypatch.setattr(realism, "load_perceptual", lambda network, device: types.SimpleNamespace(pooled=describe))


@pytest.mark.usefixtures("pixel_features")
def test_each_seed_stands_for_its_own_candidates_and_the_sound_one_wins():
    seeds = [*range(70), 2**30 - 1, 5]
    assert best_seeds(MostlyBroken(), seeds, 4, NO_LABEL, PLAIN) == [4 * seed + 2 for seed in seeds]
    (kept,) = best_seeds(MostlyBroken(), [1], 300, NO_LABEL, PLAIN)
    assert 300 <= kept < 600 and kept % 4 == 2


def test_best_of_one_is_the_seed_itself():
    assert best_seeds(MostlyBroken(), [7, 2**32 - 1], 1, NO_LABEL, PLAIN, "no/such-model") == [7, 2**32 - 1]


@pytest.mark.usefixtures("pixel_features")
@pytest.mark.parametrize("file", [CONDITIONAL_PICKLE, REFERENCE / "sg3t-cond-rgb32.pkl"], ids=lambda file: file.stem)
def test_a_score_follows_the_seed_the_label_and_the_options_and_not_the_batch(file, monkeypatch):
    monkeypatch.setattr(realism, "REFERENCES", 6)
    G = load_sampler(file, "cpu")
    label, other_label = class_label(G, 0), class_label(G, 1)
    scorer = Realism(G, describe, label, PLAIN)
    scores = scorer.scores(range(3))
    assert torch.allclose(scorer.scores([2]), scores[2:], rtol=1e-4)
    assert best_seeds(G, [0], 3, label, PLAIN) == [scores.argmax()]
    for other in (Realism(G, describe, other_label, PLAIN), Realism(G, describe, label, SamplingOptions(trunc=0.5))):
        assert not torch.allclose(other.scores([2]), scores[2:], rtol=1e-4)


@pytest.mark.slow
def test_the_default_features_tell_noise_from_a_repeated_picture(monkeypatch):
    pytest.importorskip("timm")
    monkeypatch.setattr(realism, "REFERENCES", 32)
    assert best_seeds(MostlyBroken(), [1, 2], 4, NO_LABEL, PLAIN) == [6, 10]


@pytest.mark.parametrize(
    ("seeds", "best_of", "message"),
    [
        (range(1001), 1000, "would score 1,001,000 seeds"),
        ([2**30], 4, "from 0 to 1,073,741,823"),
    ],
)
def test_mistakes_are_named_before_the_features_are_loaded(seeds, best_of, message):
    with pytest.raises(SteadyGANError, match=message):
        best_seeds(MostlyBroken(), seeds, best_of, NO_LABEL, PLAIN, "absent")


@pytest.mark.usefixtures("pixel_features")
def test_the_command_saves_each_winner_under_its_own_seed(networks, tmp_path):
    kept = best_seeds(load_sampler(networks["rgb"]), [0, 2], 5, NO_LABEL, SamplingOptions(trunc=0.7))
    flags = f"--network={networks['rgb']}", "--seeds=0,2", "--best-of=5", "--trunc=0.7", f"--outdir={tmp_path / 'best'}"
    assert f"Kept the seeds {kept[0]},{kept[1]}" in succeed("generate", *flags)
    assert names_in(tmp_path / "best") == [f"seed{seed:04d}.png" for seed in kept]
    again = generated(networks["rgb"], tmp_path, kept, "--trunc=0.7")[1]
    assert levels_apart(again, pixels(tmp_path / "best" / f"seed{kept[1]:04d}.png")) == 0


def test_the_command_refuses_before_it_scores(networks, tmp_path, monkeypatch):
    monkeypatch.setattr(realism, "load_perceptual", lambda *_: pytest.fail("it began"))
    (tmp_path / "grid.png").write_text("mine")
    flags = "generate", f"--network={networks['rgb']}", "--best-of=5", f"--outdir={tmp_path}"
    assert "no earlier result" in refusal(*flags, "--seeds=0", "--grid")
    assert "does not go with" in refusal(*flags, "--projected-w=w.npz")
