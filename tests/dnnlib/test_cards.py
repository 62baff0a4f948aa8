"""Cards, drivers and builds of PyTorch, all mocked."""

import contextlib
import io
import subprocess
import warnings

import pytest
import torch

from dnnlib.devices import choose_device
from dnnlib.errors import SteadyGANError
from tests.support import REFERENCE, as_flags, cli, tiny_options
from training.engine.execution import Execution
from training.runs.hardware import process_device, settle_execution

CU130 = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120"
CU126 = "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90"
TOO_OLD = "The NVIDIA driver on your system is too old (found version 12040)."
WARNING = "this runs on the CPU"


@pytest.fixture
def machine(monkeypatch):
    def set_up(*cards, build="13.0", targets=CU130, driver="580.65", failure=None, hip=None, unknown=()):
        """`cards` are capabilities. `unknown` are the fields that nvidia-smi refuses."""
        works = bool(cards) and bool(build or hip) and not failure

        def is_available():
            if failure:
                warnings.warn(f"CUDA initialization: {failure}", stacklevel=1)
            return works

        def init():
            raise RuntimeError(failure or "Found no NVIDIA driver on your system.")

        def nvidia_smi(command, **_):
            field = command[1].partition("=")[2]
            if not cards:
                raise FileNotFoundError(command[0])
            if field in unknown:
                raise subprocess.CalledProcessError(2, command)
            rows = [{"name": "Card", "driver_version": driver, "compute_cap": f"{a}.{b}"} for a, b in cards]
            return subprocess.CompletedProcess(command, 0, "".join(f"{row[field]}\n" for row in rows))

        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        for name, value in {
            "dnnlib.cards.subprocess.run": nvidia_smi,
            "torch.version.cuda": build,
            "torch.version.hip": hip,
            "torch.backends.mps.is_available": lambda: False,
            "torch.cuda.is_available": is_available,
            "torch.cuda.init": init,
            "torch.cuda.get_arch_list": targets.split,
            "torch.cuda.device_count": lambda: len(cards) * works,
            "torch.cuda.get_device_capability": lambda index=0: cards[index],
            "torch.cuda.get_device_name": lambda index=0: "Card",
            "torch.cuda.set_device": lambda index: None,
        }.items():
            monkeypatch.setattr(name, value)

    return set_up


def chosen(wanted="auto"):
    # PyTorch's own warning would be a second message.
    with warnings.catch_warnings(action="error"), contextlib.redirect_stderr(io.StringIO()) as said:
        return choose_device(wanted), [said.getvalue().rstrip()] if said.getvalue() else []


@pytest.mark.parametrize(
    ("card", "targets"),
    [
        ((9, 0), CU130),
        ((9, 0), "sm_90a"),
        ((8, 9), "sm_80"),
        ((6, 1), CU126),
        ((12, 1), "sm_100f sm_120f"),
        ((12, 0), "sm_80 compute_80"),
        ((13, 0), CU130),
        ((9, 0), ""),
    ],
)
def test_a_card_that_works_is_taken_in_silence(machine, card, targets):
    machine(card, targets=targets)
    assert chosen() == chosen("cuda") == ("cuda", [])


def test_rocm_is_taken_in_silence(machine):
    machine((9, 4), build=None, hip="7.0", targets="gfx90a gfx942")
    assert chosen() == ("cuda", [])


@pytest.mark.parametrize(
    ("card", "set_up", "parts"),
    [
        ((7, 0), {}, ["no kernels", "sm_70", "whl/cu126"]),
        ((8, 0), {"targets": "sm_86 compute_86"}, ["no kernels", "whl/cu130"]),
        ((12, 0), {"build": "12.6", "targets": CU126, "driver": "570.1"}, ["driver to 580", "whl/cu130"]),
        ((3, 7), {}, ["so old a card"]),
        ((13, 0), {"targets": "sm_120"}, ["get-started"]),
        ((8, 6), {"build": None}, ["without CUDA", "whl/cu130"]),
        ((6, 1), {"build": None}, ["without CUDA", "whl/cu126"]),
        ((8, 6), {"failure": TOO_OLD, "driver": "550.54"}, ["too old", "card, run:", "whl/cu126"]),
        ((8, 6), {"failure": TOO_OLD, "driver": "470.8", "unknown": ["compute_cap"]}, ["driver to 525", "whl/cu126"]),
        ((8, 6), {"failure": "Error 803: mismatch", "unknown": ["name"]}, ["Error 803", "Restart"]),
    ],
)
def test_a_card_that_cannot_work_gets_one_message(machine, card, set_up, parts):
    machine(card, **set_up)
    device, (note,) = chosen()
    assert device == "cpu" and WARNING in note
    assert [part for part in parts if part not in note] == []
    with pytest.raises(SteadyGANError, match=parts[-1]):
        chosen("cuda")
    assert chosen("cpu") == ("cpu", [])


@pytest.mark.parametrize("set_up", [{}, {"build": None}, {"failure": "Error 34: CUDA driver is a stub library"}])
def test_nothing_is_said_without_a_card(machine, set_up):
    machine(**set_up)
    assert chosen() == ("cpu", [])
    with pytest.raises(SteadyGANError, match="finds no cuda device"):
        chosen("cuda")


@pytest.mark.parametrize(("visible", "notes"), [("", 0), ("-1", 0), ("none", 0), ("2", 0), ("1,0", 1), ("GPU-5e", 1)])
def test_nothing_is_said_of_hidden_cards(machine, monkeypatch, visible, notes):
    machine((8, 6), (8, 6), build=None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert len(chosen()[1]) == notes


def test_an_old_second_card_matters_only_to_its_own_process(machine):
    machine((8, 6), (6, 1))
    assert process_device(Execution(), 0) == torch.device("cuda", 0)
    with pytest.raises(SteadyGANError, match=r"card 1, sm_61.*CUDA_VISIBLE_DEVICES"):
        process_device(Execution(), 1)


def test_commands_go_on_and_say_it_once(machine, tiny_zip, tmp_path):
    machine((8, 6), build=None)
    trained = cli("train", *as_flags(tiny_options(tiny_zip, tmp_path / "runs", 1, device="auto", resume="latest")))
    (log,) = tmp_path.glob("runs/*/log.txt")
    drawn = cli("generate", f"--network={REFERENCE / 'ada-grey16.pkl'}", "--seeds=0", f"--outdir={tmp_path / 'out'}")
    assert (trained.exit_code, drawn.exit_code) == (0, 0)
    assert [text.count(WARNING) for text in (trained.output, log.read_text(), drawn.stderr)] == [1, 1, 1]


def test_fp64_on_a_mac_says_that_it_takes_the_cpu(machine, monkeypatch, capsys):
    machine(build=None)
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: True)
    settle_execution({"precision": "fp64"}, {}, None)
    assert capsys.readouterr().err.count(WARNING) == 1
