"""The promises on a GPU. `make gpu-check` runs these."""

import pytest
import torch

from dnnlib import devices as transfers
from dnnlib.distributed.group import ProcessGroup
from dnnlib.secure_noise import add_noise
from tests.recipes.cases import all_cases
from tests.support import assert_identical, largest_difference, run, run_tiny, state_of, tensors_of, tiny_options
from training.engine import step
from training.runs import assemble
from training.runs.launch import make_plan
from training.runs.request import make_request

pytestmark = pytest.mark.cuda
ON_GPU = {"device": "cuda", "cond": True, "augpipe": "bgcfnc", "batch": 16}


@pytest.mark.parametrize("split", [{"batch_gpu": 4}, {"gpus": 2}])
def test_split_invariance(tiny_zip, tmp_path, split):
    if split.get("gpus", 1) > torch.cuda.device_count():
        pytest.skip("needs two GPUs")
    whole, parts = (run_tiny(tiny_zip, tmp_path, 20, precision="fp64", **ON_GPU, **given) for given in ({}, split))
    assert largest_difference(whole, parts) < 1e-9


@pytest.mark.parametrize("precision", ["fp32", "fp16", "auto"])
def test_exact_resume(tiny_zip, tmp_path, precision):
    options = ON_GPU | {"deterministic": True, "precision": precision}
    resumed = run(resume=run_tiny(tiny_zip, tmp_path, 7, **options), kimg=0.32)
    assert_identical(resumed, run_tiny(tiny_zip, tmp_path, 20, **options))
    assert state_of(resumed).health.skipped < 10


def test_a_gpu_run_goes_on_on_a_cpu(tiny_zip, tmp_path):
    folder = run(resume=run_tiny(tiny_zip, tmp_path, 2, **ON_GPU), kimg=0.064, device="cpu")
    assert state_of(folder).setup["device"] == "cpu"
    assert all(tensor.isfinite().all() for tensor in tensors_of(folder).values())


def test_rounds_shrink_when_the_card_is_full(tiny_zip, tmp_path):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2**30 / torch.cuda.mem_get_info()[1])
    try:
        folder = run_tiny(tiny_zip, tmp_path, 2, **ON_GPU | {"batch": 1024, "cbase": 4096, "cmax": 256})
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert state_of(folder).setup["round_size"] < 1024


def test_fused_and_stock_kernels_are_the_same_run(tiny_zip, tmp_path):
    fused, stock = (run_tiny(tiny_zip, tmp_path, 20, precision="fp64", kernels=k, **ON_GPU) for k in ("fused", "stock"))
    assert [state_of(folder).setup["kernels"] for folder in (fused, stock)] == ["fused", "stock"]
    assert largest_difference(fused, stock) < 1e-9


@pytest.mark.parametrize("case", all_cases(), ids=lambda case: case.cfg)
def test_graphs_change_no_bit_of_any_recipe(case, tmp_path, monkeypatch, capsys):
    for module in case.needs:
        pytest.importorskip(module)
    flags, replays = case.flags(case.data(tmp_path), tmp_path, device="cuda", deterministic=True), []
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g, f=torch.cuda.CUDAGraph.replay: replays.append(f(g)))
    graphed = run(**flags)
    assert replays and "CUDA graph" not in capsys.readouterr().err
    monkeypatch.setattr(step, "GraphedRounds", lambda run: run)
    assert_identical(graphed, run(**flags))


def test_a_round_that_cannot_be_a_graph_still_runs(tiny_zip, tmp_path, monkeypatch, capsys):
    options = ON_GPU | {"deterministic": True}
    expected = run_tiny(tiny_zip, tmp_path, 3, **options)
    monkeypatch.setattr(step, "run_round", lambda *a, f=step.run_round: (a[2].item(), f(*a))[1])
    assert_identical(run_tiny(tiny_zip, tmp_path, 3, **options), expected)
    assert capsys.readouterr().err.count("cannot be a CUDA graph") == 1


def test_the_host_waits_once_in_each_phase(tiny_zip, monkeypatch):
    plan, waits = make_plan(make_request(tiny_options(tiny_zip, None, **ON_GPU))), []

    def wait(_device):
        torch.cuda.set_sync_debug_mode("default")
        waits.append(torch.cuda.synchronize())
        torch.cuda.set_sync_debug_mode("error")

    with assemble.assembled(plan, ProcessGroup(), print) as stepper:
        for _ in range(17):
            stepper.step()
        monkeypatch.setattr(transfers, "synchronize", wait)
        torch.cuda.set_sync_debug_mode("error")
        try:
            for _ in range(16):
                stepper.step()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert len(waits) == 16 + 4 + 16 + 1


def test_a_private_run(tiny_zip, tmp_path):
    pytest.importorskip("opacus")
    folder = run_tiny(tiny_zip, tmp_path, 3, device="cuda", precision="auto", dp_epsilon=10)
    assert state_of(folder).ledger.steps == 3
    assert all(tensor.isfinite().all() for tensor in tensors_of(folder).values())


def test_secure_noise_is_fresh_and_has_unit_spread():
    values = torch.zeros(2, 1_000_001, device="cuda")
    add_noise(values.view(-1), 1.0)
    assert (torch.cov(values).cpu() - torch.eye(2)).abs().max() < 0.01
