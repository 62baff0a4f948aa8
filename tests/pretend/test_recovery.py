"""A full card leads to smaller rounds, and a fused kernel that fails to stock ops. Neither ends the run."""

import platform
from types import SimpleNamespace

import pytest
import torch

from dnnlib.errors import SteadyGANError
from dnnlib.ops.fused import launch
from tests.pretend.device import pretend
from tests.support import assert_identical, run_tiny, state_of
from training.engine import rounds, step
from training.runs import assemble

OPTIONS = {"device": "cuda", "workers": 0, "aug": "noaug", "gamma": 0, "set": {"loss.pl_weight": 0}}
NO_ENGINE = "FIND was unable to find an engine to execute this computation after trying 0 plans."


def train(data, outdir, steps=1, free_bytes=16 << 30, **options):
    with pretend("cuda", free_bytes=free_bytes):
        return run_tiny(data, outdir, steps, **OPTIONS | options)


def fail_above(monkeypatch, samples, message):
    def run_round(phase, inputs, scale):
        if len(inputs["z"]) > samples:
            raise RuntimeError(message)
        return rounds.run_round(phase, inputs, scale)

    monkeypatch.setattr(step, "run_round", run_round)


@pytest.mark.parametrize("message", [NO_ENGINE, "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"])
def test_what_cudnn_says_of_a_full_card_leads_to_smaller_rounds(message, tiny_zip, tmp_path, monkeypatch, capsys):
    fail_above(monkeypatch, 4, message)
    assert state_of(train(tiny_zip, tmp_path)).setup["round_size"] == 4
    assert "goes on with rounds of 4" in capsys.readouterr().out


def test_if_the_smallest_round_fails_too_the_original_error_is_shown(tiny_zip, tmp_path, monkeypatch):
    fail_above(monkeypatch, 0, NO_ENGINE)
    with pytest.raises(SteadyGANError, match=r"with 4 samples in a round.*FIND was unable"):
        train(tiny_zip, tmp_path)


@pytest.mark.parametrize(
    ("system", "release", "limits"),
    [("Windows", "11", [0.6, 1]), ("Linux", "5.15.1-microsoft-standard-WSL2", [0.6, 1]), ("Linux", "6.8.0", [])],
)
def test_a_card_that_would_spill_into_main_memory_gets_a_limit(
    system, release, limits, tiny_zip, tmp_path, monkeypatch
):
    seen = []
    monkeypatch.setattr(
        rounds, "platform", SimpleNamespace(uname=lambda: platform.uname_result(system, "", release, "", ""))
    )
    monkeypatch.setattr(torch.cuda, "set_per_process_memory_fraction", lambda share, _device: seen.append(share))
    with pretend("cuda"), pytest.MonkeyPatch.context() as patch:  # which has 2 GiB reserved
        patch.setattr(torch.cuda, "mem_get_info", lambda _device: (8 << 30, 16 << 30))
        if system == "Windows":
            run_tiny(tiny_zip, tmp_path, 1, **OPTIONS)
        else:  # one whole run shows that the trainer asks
            with rounds.without_spilling(torch.device("cuda", 0)):
                pass
    assert seen == pytest.approx(limits)


class CompilationError(Exception):
    pass


@pytest.fixture
def broken_kernels(monkeypatch):
    """They pass the check at the start, which tries only some variants."""

    def has_values(_tensor):
        raise CompilationError("at 12:4: unsupported conversion\nand pages of source")

    monkeypatch.setattr(assemble, "_obstacle_to_fused", lambda *_: None)
    monkeypatch.setattr(launch, "_has_values", has_values)


@pytest.mark.usefixtures("broken_kernels")
def test_a_fused_kernel_that_fails_leads_to_stock_ops_and_a_note(tiny_zip, tmp_path):
    folder = train(tiny_zip, tmp_path, 2, kernels="fused")
    note = "a fused kernel failed in Gmain, so the run goes on with stock ops (at 12:4: unsupported conversion)"
    assert (folder / "log.txt").read_text().count(note) == 1
    assert state_of(folder).setup["kernels"] == "stock"
    assert_identical(folder, train(tiny_zip, tmp_path, 2, kernels="stock"))


@pytest.mark.usefixtures("broken_kernels")
def test_a_fault_that_stock_ops_have_too_is_not_blamed_on_the_kernels(tiny_zip, tmp_path, monkeypatch, capsys):
    fail_above(monkeypatch, 0, "a fault in a plug-in")
    with pytest.raises(RuntimeError, match="a fault in a plug-in"):
        train(tiny_zip, tmp_path, kernels="fused")
    assert "fused kernel failed" not in capsys.readouterr().err
