"""Fresh data in every round, and a result that does not depend on the split."""

import random
from collections import Counter, defaultdict

import numpy as np
import pytest
import torch

from tests.support import largest_difference, read_lines, run_tiny, tensors_of
from training.data.training_set import stream_items
from training.engine.inputs import Share

STEPS, BATCH, PICTURES = 20, 32, 50
EVERYTHING = {"batch": BATCH, "cond": True, "mirror": False, "precision": "fp64", "augpipe": "bgcfnc"}


def traced_run(data, outdir, steps=STEPS, **options):
    folder = run_tiny(data, outdir, steps, trace=outdir / "trace.jsonl", **EVERYTHING | options)
    return folder, read_lines(outdir / "trace.jsonl")


def batches(trace, field):
    """Each (step, phase)'s whole batch, in order."""
    joined = defaultdict(list)
    for line in sorted(trace, key=lambda line: (line["step"], line["rank"], line["round"])):
        joined[line["step"], line["phase"]] += line[field]
    return joined


def assert_fresh(trace, steps):
    latents, reals = batches(trace, "latent_hashes"), batches(trace, "real_indices")
    for phase, every, latent_count, real_count in [
        ("Gmain", 1, BATCH, 0),
        ("Greg", 4, BATCH // 2, 0),
        ("Dmain", 1, BATCH, BATCH),
        ("Dreg", 16, 0, BATCH),
    ]:
        sizes = {key[0]: (len(latents[key]), len(reals[key])) for key in latents if key[1] == phase}
        assert sizes == dict.fromkeys(range(0, steps, every), (latent_count, real_count))

    every_latent = [latent for batch in latents.values() for latent in batch]
    assert len(set(every_latent)) == len(every_latent), "a latent repeats"
    seen = {name: [i for key, batch in reals.items() if key[1] == name for i in batch] for name in ("Dmain", "Dreg")}
    epochs = [seen["Dmain"][start : start + PICTURES] for start in range(0, steps * BATCH - PICTURES + 1, PICTURES)]
    assert all(sorted(epoch) == list(range(PICTURES)) for epoch in epochs), "an epoch misses a picture"
    assert len({tuple(epoch) for epoch in epochs}) == len(epochs)
    assert seen["Dreg"] == stream_items(0, "Dreg/real", PICTURES, 0, len(seen["Dreg"])).tolist()
    assert reals[0, "Dreg"] != reals[0, "Dmain"]


@pytest.fixture(scope="module")
def whole(tiny_zip, tmp_path_factory):
    return traced_run(tiny_zip, tmp_path_factory.mktemp("whole"), batch_gpu=BATCH)


def test_the_baseline_moves_everything(whole):
    first, last = tensors_of(min(whole[0].glob("*.safetensors"))), tensors_of(whole[0])
    unmoved = {name.split(".")[-1] for name in last if torch.equal(first[name], last[name])}
    assert unmoved == {"noise_const"}
    assert all(tensor.dtype == torch.float64 for name, tensor in last.items() if not name.endswith(".steps"))
    assert 0 < last["augment.p"] < 1


@pytest.mark.parametrize(
    ("gpus", "batch_gpu", "dmain_rounds"),
    [
        pytest.param(1, 8, [[8, 8, 8, 8]], marks=pytest.mark.slow),
        (1, 13, [[12, 12, 8]]),
        (2, 8, [[8, 8], [8, 8]]),
        pytest.param(3, 11, [[8, 4], [8, 4], [8]], marks=pytest.mark.slow),
    ],
)
def test_every_split_is_the_same_run_on_fresh_data(
    whole, tiny_zip, tmp_path, gpus, batch_gpu, dmain_rounds, fast_children
):
    folder, trace = traced_run(tiny_zip, tmp_path, gpus=gpus, batch_gpu=batch_gpu)
    first = [line for line in trace if (line["step"], line["phase"]) == (0, "Dmain")]
    assert [[len(x["real_indices"]) for x in first if x["rank"] == rank] for rank in range(gpus)] == dmain_rounds
    assert_fresh(trace, STEPS)
    for field in ("latent_hashes", "real_indices"):
        assert batches(trace, field) == batches(whole[1], field)
    assert largest_difference(folder, whole[0]) < 1e-9


def test_another_seed_is_another_run(whole, tiny_zip, tmp_path):
    folder, trace = traced_run(tiny_zip, tmp_path, 1, seed=1)
    assert largest_difference(folder, min(whole[0].glob("*.safetensors"))) > 0.1
    assert set(batches(trace, "latent_hashes")[0, "Gmain"]).isdisjoint(batches(whole[1], "latent_hashes")[0, "Gmain"])


@pytest.mark.slow
def test_a_short_last_group_and_an_idle_process(tiny_zip, tmp_path):
    alone = run_tiny(tiny_zip, tmp_path, 5, **EVERYTHING | {"batch": 7})
    spread, trace = traced_run(tiny_zip, tmp_path, 5, batch=7, gpus=3)
    assert Counter((x["rank"], len(x["real_indices"])) for x in trace if x["phase"] == "Dmain") == {
        (0, 4): 5,
        (1, 3): 5,
    }
    assert "1 of 3 processes get no work in Gmain" in (spread / "log.txt").read_text()
    assert "--mbstd-group" in (spread / "log.txt").read_text()
    assert largest_difference(alone, spread) < 1e-9


def test_the_check_catches_a_round_that_reuses_the_first_rounds_batch(tiny_zip, tmp_path, monkeypatch):
    fresh_round = Share.round
    monkeypatch.setattr(Share, "round", lambda share, positions: fresh_round(share, share.positions[: len(positions)]))
    with pytest.raises(AssertionError, match="a latent repeats"):
        assert_fresh(traced_run(tiny_zip, tmp_path, 2, batch_gpu=8)[1], 2)


def test_the_check_catches_a_phase_that_reuses_anothers_reals(tiny_zip, tmp_path, monkeypatch):
    monkeypatch.setattr("training.engine.progress.stream_name", lambda phase, read: read.name)
    with pytest.raises(AssertionError, match="an epoch misses a picture"):
        assert_fresh(traced_run(tiny_zip, tmp_path, 4)[1], 4)


def test_no_global_generator_is_read(tiny_zip, tmp_path):
    def states():
        return torch.get_rng_state().tolist(), repr(np.random.get_state()), random.getstate()

    before = states()
    run_tiny(tiny_zip, tmp_path, 2, augpipe="bgcfnc", cond=True)
    assert states() == before
