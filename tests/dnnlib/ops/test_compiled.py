"""The CPU's compiled kernels against stock ops: values, and first and second derivatives."""

import ctypes
import os
import sys
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

from dnnlib.errors import SteadyGANError
from dnnlib.ops import activation, conv, fir
from dnnlib.ops.cpu import programs
from dnnlib.ops.fused import activation as fused
from dnnlib.ops.fused import check
from dnnlib.ops.fused.check import CLAMP, cases, derivatives
from dnnlib.ops.modes import fixed_shapes
from tests.dnnlib.ops.test_ops import assert_twins, normal
from tests.recipes.stylegan2.test_fused import PHASES, assert_same_round, first_round
from tests.support import make_zip
from training.engine.rounds import run_round

pytestmark = pytest.mark.skipif(not programs.is_available(), reason="needs AVX2, and PyTorch 2.10 or later")
machine_code, winograd = (pytest.importorskip(f"dnnlib.ops.cpu.{name}") for name in ("machine_code", "winograd"))
GUARD = 64


@pytest.fixture
def ran(monkeypatch):
    """Maps of any size take the kernels, in many bands and chunks. It lists the programs that ran.

    Each program's own memory starts as NaN, and so does a margin after it, which must stay that way.
    """
    monkeypatch.setattr(programs, "FEWEST_VALUES", 1)
    monkeypatch.setattr(conv, "WINOGRAD_PIXELS", 0)
    monkeypatch.setattr(winograd, "LARGE_SIDE", 15)
    monkeypatch.setattr(winograd, "BAND_BYTES", 1)
    monkeypatch.setattr(winograd, "FEWEST_TILES", 7)
    programs._planned.cache_clear()
    seen, run, room = [], programs.Program.run, []

    def poisoned(self):
        room.append(torch.full((self.scratch(0) + GUARD,), torch.nan, dtype=self.dtype))
        return room[-1]

    def guarded(self, *tensors):
        run(self, *tensors)
        assert room.pop()[-GUARD:].isnan().all()
        seen.append(self)

    monkeypatch.setattr(programs.Program, "_room", poisoned)
    monkeypatch.setattr(programs.Program, "run", guarded)
    yield seen
    programs._planned.cache_clear()


@pytest.fixture(params=[1, 5])
def lanes(request, monkeypatch):
    """Five lanes over two pictures start and end inside them."""
    monkeypatch.setattr(torch, "get_num_threads", lambda: request.param)


@pytest.mark.parametrize(
    ("size", "kernel", "stride", "padding"),
    [
        ((13, 10), 3, 1, 1),
        ((1, 2), 3, 1, 1),
        ((20, 15), 3, 1, 1),  # in tiles of 6
        ((11, 8), 3, 1, 0),
        ((9, 6), 3, 1, 2),
        ((27, 17), 3, 2, 0),
        ((22, 8), 4, 2, 1),
        pytest.param((19, 11), 5, 2, 2, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=["planar", "channels-last"])
def test_convolution_and_its_transpose(ran, lanes, size, kernel, stride, padding, layout):
    x, weight, bias = normal("cpu", (2, 8, *size), (24, 8, kernel, kernel), (24,))
    weight = weight.contiguous(memory_format=layout) / 8
    assert_twins("cpu", *(lambda *a, f=f: f(*a, stride, padding) for f in (conv.conv2d, F.conv2d)), [x, weight, bias])
    inputs = [F.conv2d(x, weight, None, stride, padding), weight]
    transposes = conv.conv_transpose2d, F.conv_transpose2d
    assert_twins("cpu", *(lambda *a, f=f: f(*a, stride=stride, padding=padding) for f in transposes), inputs)
    assert ran


def test_a_weight_gradient_alone(ran, lanes):
    x, weight = normal("cpu", (2, 8, 9, 9), (16, 8, 3, 3))
    weight.requires_grad_()
    ours, plain = (torch.autograd.grad(f(x, weight, stride=2).sin().sum(), weight) for f in (conv.conv2d, F.conv2d))
    torch.testing.assert_close(ours, plain, rtol=1e-11, atol=1e-11)
    assert len(ran) == 2


def test_maps_that_do_not_fit_the_weight_are_refused(ran):
    with pytest.raises(ValueError, match="do not fit"):
        conv.conv2d(*normal("cpu", (2, 16, 8, 8), (8, 8, 3, 3)), padding=1)


@pytest.mark.parametrize("register_bytes", [32, 64], ids=["AVX2", "as wide as AVX-512"])
@pytest.mark.parametrize(
    ("side", "kernel", "stride", "padding"), [(12, 3, 1, 1), (24, 3, 1, 1), (33, 3, 2, 0), (32, 4, 2, 1)]
)
def test_a_wide_layer_in_fp32_stays_accurate(ran, monkeypatch, side, kernel, stride, padding, register_bytes):
    name = torch.backends.cpu.get_cpu_capability()
    monkeypatch.setitem(programs.INSTRUCTION_SETS, name, (programs.INSTRUCTION_SETS[name][0], register_bytes))
    x, weight = normal("cpu", (2, 64, side, side), (96, 64, kernel, kernel), dtype=torch.float32)
    twins = (lambda *a, f=f: f(*a, None, stride, padding) for f in (conv.conv2d, F.conv2d))
    assert_twins("cpu", *twins, [x, weight / (11 * kernel)], 1e-4)
    assert ran


@pytest.mark.parametrize("function", [lambda x: fir.blur(x, 1, 4), lambda x: fir.blur(x, 2), fir.halve, fir.double])
def test_filters(ran, lanes, function):
    assert_twins("cpu", function, fixed_shapes()(function), normal("cpu", (2, 8, 10, 6)))
    assert ran


@pytest.mark.parametrize("name", ["doubling layer", "layer with toRGB", "activation and blur", "residual", "fromRGB"])
def test_activation(ran, name, monkeypatch):
    """The cases of the Triton kernels, with more than one chunk of pixels in a sample."""
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    case = next(case for case in cases(2, 16, 36, 30) if case.name == name)
    inputs = normal("cpu", *case.maps, *case.others)
    with fixed_shapes():
        expected = derivatives(case, inputs)
    assert not ran
    monkeypatch.setattr(check, "wants_fused_kernels", lambda: True)
    monkeypatch.setattr(check, "fused", SimpleNamespace(Operands=fused.Operands, activate=activation.activate_fused))
    for ours, theirs in zip(derivatives(case, inputs), expected, strict=True):
        assert (ours - theirs).abs().max() <= 1e-11 * theirs.abs().max()
    assert ran


def test_a_nan_survives_the_clamp(ran):
    x = torch.tensor([torch.nan, 9, -99, -1] * 2).view(1, 8, 1, 1)
    maps, _ = activation.activate_fused(fused.Operands(x), CLAMP, x.dtype)
    torch.testing.assert_close(maps.flatten()[:4], torch.tensor([torch.nan, CLAMP, -CLAMP, -0.2]), equal_nan=True)


@pytest.mark.parametrize("name", PHASES)
def test_a_whole_phase_of_stylegan2(ran, tmp_path, name):
    data = make_zip(tmp_path / "a.zip", count=4, size=(24, 16))
    round_ = first_round(data, name, "cpu", "fp64", cbase=128, cmax=16, set={"generator.clamp": 2.0})
    with fixed_shapes():
        stock = run_round(*round_)
    assert not ran
    assert_same_round(run_round(*round_), stock, 1e-9)
    assert ran


def test_machine_code_is_kept_and_compiled_again_if_it_is_damaged_or_cannot_be_kept(tmp_path, monkeypatch):
    written = []

    def write():
        written.append(None)
        return "define double @kernel() { ret double 4.2 }"  # which it reads from a constant

    def compilations_after_a_new_process():
        assert ctypes.CFUNCTYPE(ctypes.c_double)(machine_code.function_address("test", write))() == 4.2
        return len(written)

    monkeypatch.setenv("STEADYGAN_CACHE", str(tmp_path))
    assert [compilations_after_a_new_process() for _ in range(2)] == [1, 1]
    (path,) = (tmp_path / "kernels").iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    assert [compilations_after_a_new_process() for _ in range(2)] == [2, 2]
    monkeypatch.setenv("STEADYGAN_CACHE", str(path))  # a file, so nothing can be written under it
    assert [compilations_after_a_new_process() for _ in range(2)] == [3, 4]


def test_llvm_stays_out_of_this_process_and_its_own_ends_when_it_is_idle(monkeypatch):
    monkeypatch.setattr(machine_code, "IDLE_SECONDS", 0.5)
    machine_code.function_address("idle", lambda: "define void @kernel() { ret void }")
    compiler, timer = machine_code._compilers[os.getpid()]
    timer.join()
    assert compiler.returncode is not None and "llvmlite.binding" not in sys.modules
    with pytest.raises(SteadyGANError, match="did not compile"):
        machine_code.function_address("wrong", lambda: "no instructions")
