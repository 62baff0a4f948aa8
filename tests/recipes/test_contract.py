"""What every recipe must keep: fresh data, any split, exact resume, mixed precision, and use without the data."""

import functools
import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

from tests.recipes.cases import Case, all_cases, params_of
from tests.support import assert_identical, cli, largest_difference, read_lines, run, state_of, tensors_of
from training.engine.folder import snapshots_in
from training.engine.inputs import Share
from training.engine.phase import LATENTS
from training.engine.step import Stepper
from training.recipes.registry import RECIPES
from training.runs.launch import make_plan
from training.runs.preset import load_preset, preset_names
from training.runs.request import make_request

CASES = all_cases()


@dataclass
class Whole:
    """An fp64 run in one round per phase, with a snapshot after each step."""

    case: Case
    data: dict
    folder: Path
    rounds: list

    def run(self, outdir, **options):
        return run(**self.case.flags(self.data, outdir, **{"precision": "fp64"} | options))

    @functools.cached_property
    def start(self):
        """The recipe as it was before the first step, and its data."""
        plan = make_plan(make_request(self.case.flags(self.data, self.folder.parent, precision="fp64")))
        recipe = plan.build_recipe(torch.device("cpu"))
        recipe.initialise()
        return recipe, plan.data

    @property
    def smallest_round(self):
        return max(min(update.phase.group, update.phase.batch) for update, _ in self.rounds)


def recorded(train):
    """The run folder, and each round's update with the pictures' numbers and random values that it received."""
    rounds, plain = [], Share.round

    def recording(share, positions):
        inputs = plain(share, positions)
        kept = [name for name in inputs if name in (LATENTS, *share._noises) or name.endswith("_indices")]
        if share.update.key != ("sample",):
            rounds.append((share.update, {name: inputs[name].clone() for name in kept}))
        return inputs

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Share, "round", recording)
        return train(), rounds


# With --dist=loadgroup, one worker runs all of a case's tests, and so trains it once.
GROUPED = [pytest.param(*p.values, id=p.id, marks=[*p.marks, pytest.mark.xdist_group(p.id)]) for p in params_of(CASES)]


@pytest.fixture(scope="module", params=GROUPED)
def whole(request, tmp_path_factory):
    case, outdir = request.param, tmp_path_factory.mktemp("whole")
    data = case.data(tmp_path_factory.mktemp("data"))
    flags = case.flags(data, outdir, precision="fp64", batch_gpu=1024, tick=0.001, snap=1)
    return Whole(case, data, *recorded(lambda: run(**flags)))


@pytest.fixture(scope="module")
def split(whole, tmp_path_factory):
    return recorded(lambda: whole.run(tmp_path_factory.mktemp("split"), batch_gpu=whole.smallest_round))


def test_every_recipe_has_a_case_and_every_other_preset_is_stylegan2():
    covered = {case.cfg for case in CASES}
    assert {load_preset(cfg).recipe for cfg in covered} == set(RECIPES)
    assert {load_preset(cfg).recipe for cfg in set(preset_names()) - covered} == {"stylegan2"}


def test_every_weight_moves(whole):
    last = tensors_of(whole.folder)
    weights = dict(whole.start[0].modules.named_parameters())
    unmoved = [name for name, first in weights.items() if torch.equal(first, last[name])]
    assert [name for name in unmoved if not name.startswith(whole.case.frozen)] == []
    assert len(unmoved) < len(weights)
    assert state_of(whole.folder).health.skipped == 0
    if whole.case.check:
        whole.case.check(whole.folder)


def test_every_round_gets_fresh_data(whole, split):
    batches = defaultdict(lambda: defaultdict(list))  # by phase and key, then by input
    for update, inputs in split[1]:
        for name, values in inputs.items():
            batches[update.phase.name, update.phase.replays, update.key][name] += list(values)
    random, streams = [], defaultdict(list)
    for (phase, replays, key), batch in batches.items():
        for name, values in batch.items():
            if replays:
                assert torch.equal(torch.stack(values), torch.stack(batches[replays, "", key][name]))
            elif name.endswith("_indices"):
                streams[phase, name] += [int(index) for index in values]
            else:
                random += [row.numpy().tobytes() for row in values if row.numel()]
    assert random or streams
    assert len(set(random)) == len(random), "a latent or a noise map repeats"

    data = whole.start[1]
    for indices in streams.values():
        span = data.span(second=indices[0] not in data.span())
        for start in range(0, len(indices), len(span)):
            epoch = indices[start : start + len(span)]
            assert len(set(epoch) & set(span)) == len(epoch), "an epoch repeats a picture"
    orders = [tuple(indices[:4]) for indices in streams.values() if len(data) > 1]
    assert len(set(orders)) == len(orders), "two phases read the same pictures"


def test_smaller_rounds_are_the_same_run(whole, split):
    assert len(split[1]) > len(whole.rounds)
    assert largest_difference(split[0], whole.folder) < 1e-9


@pytest.mark.slow
@pytest.mark.usefixtures("fast_children")
def test_two_processes_are_the_same_run(whole, tmp_path):
    folder = whole.run(tmp_path, gpus=2, trace=tmp_path / "trace.jsonl")
    working = {(line["phase"], line["rank"]) for line in read_lines(tmp_path / "trace.jsonl")}
    assert working == {(update.phase.name, rank) for update, _ in whole.rounds for rank in (0, 1)}
    assert largest_difference(folder, whole.folder) < 1e-9


@pytest.mark.slow
def test_loading_and_drawing_ahead_as_on_a_gpu_change_nothing(whole, tmp_path, monkeypatch):
    """Workers read across changes of stage. ADA's p moves, so draws from before the move must be made again."""
    monkeypatch.setattr(Stepper, "draws_ahead", True)
    counts = []

    def counting(*args, num_workers, **options):
        counts.append(num_workers)
        return DataLoader(*args, num_workers=num_workers, **options)

    monkeypatch.setattr("training.data.loading.DataLoader", counting)
    assert_identical(whole.run(tmp_path, batch_gpu=1024, workers=2), whole.folder)
    assert 2 in counts


@pytest.mark.parametrize("thirds", [1, 2])
def test_a_resumed_run_is_bit_identical(whole, tmp_path, thirds):
    snapshots = snapshots_in(whole.folder)
    assert len(snapshots) >= 3
    middle = snapshots[len(snapshots) * thirds // 3 - 1]
    assert_identical(run(resume=middle, outdir=tmp_path, tick=1000), whole.folder)


@pytest.mark.slow
def test_bf16_trains_and_keeps_weights_in_fp32(whole, trained, tmp_path):
    folders = [whole.run(tmp_path, precision="bf16"), trained(whole.case.cfg)]
    tensors = tensors_of(folders[0])
    assert state_of(folders[0]).health.skipped == 0
    assert all(tensor.isfinite().all() and tensor.dtype != torch.bfloat16 for tensor in tensors.values())
    assert largest_difference(*folders) > 0, "--precision=bf16 changed nothing"


def test_the_snapshot_alone_makes_pictures(whole, tmp_path):
    network = shutil.copy(snapshots_in(whole.folder)[-1], tmp_path / "alone.safetensors")
    (tmp_path / "in").mkdir()
    for seed in range(2):
        pixels = np.random.default_rng(seed).integers(0, 256, (32, 32, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / "in" / f"{seed}.png")
    conditional = ["--class=1"] * bool(whole.start[1].shape.label_dim)
    commands = {"generate": ["--seeds=0,1", *conditional], "translate": [f"--source={tmp_path / 'in'}"]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("training.data.dataset.Dataset.__init__", None)  # no data set can be opened
        results = {
            name: cli(name, f"--network={network}", f"--outdir={tmp_path / name}", "--device=cpu", *flags)
            for name, flags in commands.items()
        }
    for name, result in results.items():
        assert (result.exit_code == 0) == (name == whole.case.command), result.output
        assert name == whole.case.command or "Error:" in result.output
    if whole.case.command:
        first, second = (np.array(Image.open(path)) for path in sorted((tmp_path / whole.case.command).iterdir()))
        assert first.shape == second.shape and (first != second).any()
