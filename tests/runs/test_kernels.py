"""`--kernels`: the choice, its record, and the fallback."""

import json

import pytest

from dnnlib.errors import SteadyGANError
from dnnlib.ops.modes import wants_fused_kernels
from tests.pretend.device import pretend
from tests.support import FUSED_DEVICES, largest_difference, make_zip, run, run_tiny, state_of
from training.engine import step
from training.runs import assemble

LEAN = {"aug": "noaug", "gamma": 0, "set": {"loss.pl_weight": 0}}  # the choice is made before any phase


@pytest.fixture
def rounds(monkeypatch):
    """Whether each round was told to be fused. They all run on stock ops, and the check passes."""
    told, plain = [], step.run_round

    def run_round(*arguments):
        told.append(wants_fused_kernels())
        with step.fused_kernels(False):
            return plain(*arguments)

    monkeypatch.setattr(step, "run_round", run_round)
    monkeypatch.setattr(assemble, "_obstacle_to_fused", lambda *_: None)
    return told


def on_card(data, outdir, **options):
    with pretend("cuda"):
        return run_tiny(data, outdir, 1, device="cuda", workers=0, batch_gpu=8, **options)


def resumed(folder, steps, **options):
    with pretend("cuda"):
        return state_of(run(resume=folder, kimg=steps * 0.008, **options)).setup["kernels"]


@pytest.mark.parametrize(("asked", "used"), [(None, "fused"), ("stock", "stock")])
def test_the_choice_is_recorded_and_a_resume_keeps_it(tiny_zip, tmp_path, rounds, asked, used):
    folder = on_card(tiny_zip, tmp_path, kernels=asked, **LEAN)
    assert json.loads((folder / "training_options.json").read_text())["kernels"] == resumed(folder, 2) == used
    assert set(rounds) == {used == "fused"}


def test_a_fallback_is_said_once_and_kept_until_a_flag_changes_it(tiny_zip, tmp_path, rounds, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(assemble, "_obstacle_to_fused", lambda *_: "no C compiler")
        folder = on_card(tiny_zip, tmp_path, **LEAN)
    assert (folder / "log.txt").read_text().count("slower than the fused kernels: no C compiler.\n") == 1
    assert resumed(folder, 2) == "stock" and not any(rounds)
    assert resumed(folder, 3, kernels="auto") == "fused"
    assert "kernels was stock, is fused" in (folder / "log.txt").read_text()


@pytest.mark.parametrize("elsewhere", [{"device": "cpu"}, {}], ids=["cpu", "card"])
def test_a_fused_run_goes_on_where_the_kernels_cannot(tiny_zip, tmp_path, rounds, monkeypatch, elsewhere):
    folder = on_card(tiny_zip, tmp_path, kernels="fused", **LEAN)
    monkeypatch.setattr(assemble, "_obstacle_to_fused", lambda *_: "no C compiler")
    assert resumed(folder, 2, **elsewhere) == "stock"


def test_a_cpu_takes_stock_ops_without_a_word(tiny_zip, tmp_path, rounds):
    assert "kernels" not in (run_tiny(tiny_zip, tmp_path, 1) / "log.txt").read_text().replace(str(tmp_path), "")
    assert rounds and not any(rounds)


@pytest.mark.parametrize("installed", [False, True])
def test_insisting_on_kernels_that_cannot_run_is_an_error_and_leaves_no_run(tiny_zip, tmp_path, monkeypatch, installed):
    def fails(*_):
        raise RuntimeError("Failed to find C compiler.\nPages of detail")

    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.setattr(assemble, "find_spec", lambda _: installed or None)
    monkeypatch.setattr(assemble, "check", fails)
    cause = "Failed to find C compiler" if installed else "Triton is not installed .*"
    with pytest.raises(SteadyGANError, match=f"--kernels=fused cannot run here: {cause}. Use --kernels=stock.$"):
        run_tiny(tiny_zip, tmp_path, 1, kernels="fused")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("device", FUSED_DEVICES[:1])
def test_a_whole_step_in_the_interpreter(tmp_path, device):
    pytest.importorskip("triton")
    data = make_zip(tmp_path / "a.zip", count=4, size=(8, 8), channels=1)
    options = {"batch": 4, "precision": "fp64", "device": device}
    fused, stock = (run_tiny(data, tmp_path, 1, kernels=name, **options) for name in ("fused", "stock"))
    assert state_of(fused).setup["kernels"] == "fused"
    assert 0 < largest_difference(fused, stock) < 1e-9


@pytest.mark.parametrize("device", FUSED_DEVICES[:1])
def test_a_fused_step_in_fp16_on_the_pretend_card(tmp_path, device):
    pytest.importorskip("triton")
    data = make_zip(tmp_path / "a.zip", count=4, size=(8, 8), channels=1)
    state = state_of(on_card(data, tmp_path, kernels="fused", batch=2, precision="fp16", aug="ada"))
    assert (state.setup["kernels"], state.health.skipped) == ("fused", 0)
