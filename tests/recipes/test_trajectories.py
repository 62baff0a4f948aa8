"""Every preset must keep taking the steps that it took when it was released, or old snapshots resume into other runs.

`trajectories.json` comes from release c9533a0: only add to it. `python -m tests.recipes.test_trajectories` adds the
presets that it lacks.
"""

import dataclasses
import json
import tempfile
from collections import defaultdict
from pathlib import Path

import pytest

from dnnlib.randomness import generator
from tests.recipes.cases import all_cases
from tests.support import run, tensors_of
from training.engine.folder import snapshots_in
from training.runs.preset import preset_names

FILE = Path(__file__).with_name("trajectories.json")
OWN_CASES = {case.cfg: case for case in all_cases()}
CASES = [OWN_CASES.get(cfg) or dataclasses.replace(OWN_CASES["auto"], cfg=cfg) for cfg in preset_names()]


def projections(snapshot):
    """One number for each network, optimiser and piece of running state. It moves as far as their values do."""
    totals = defaultdict(float)
    for name, tensor in sorted(tensors_of(snapshot).items()):
        direction = generator("trajectory", name).standard_normal(tensor.shape)
        totals[name.split(".")[0]] += float((tensor.numpy() * direction).sum())
    return dict(totals)


def trajectory(case, folder):
    flags = case.flags(case.data(folder), folder / "runs", precision="fp64", tick=0.001, snap=1)
    return [projections(snapshot) for snapshot in snapshots_in(run(**flags))]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.cfg)
def test_each_step_is_the_released_one(case, tmp_path):
    stored = json.loads(FILE.read_text())[case.cfg]
    assert len(stored) >= 3
    assert trajectory(case, tmp_path) == [pytest.approx(step, rel=0, abs=1e-9) for step in stored]


if __name__ == "__main__":
    known = json.loads(FILE.read_text())
    for new in (case for case in CASES if case.cfg not in known):
        with tempfile.TemporaryDirectory() as scratch:
            known[new.cfg] = trajectory(new, Path(scratch))
    steps = {cfg: ",\n".join(f"  {json.dumps(step)}" for step in each) for cfg, each in known.items()}
    FILE.write_text("{\n" + ",\n".join(f' "{cfg}": [\n{text}\n ]' for cfg, text in steps.items()) + "\n}\n")
