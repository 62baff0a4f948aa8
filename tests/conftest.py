import contextlib
import dataclasses
import functools
import gc
import importlib.util
import io
import multiprocessing
import os
import shutil
import signal

import pytest
import torch

from tests.recipes.cases import case_of
from tests.support import make_zip, run

pytest_plugins = ["tests.selection"]

# The tests run two at a time, and tiny tensors gain nothing from threads.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
torch.backends.cudnn.allow_tf32 = False  # the stored values are plain fp32
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it as it is imported
if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)  # under nohup, the trainers that tests start would ignore it too


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")


def on_a_roomy_stack(function):
    """CPython maps its frames' memory in chunks of 16 KiB, anew at each call that crosses an edge.

    That can cost Triton's interpreter a third of its time. A large frame gets a chunk with room to spare.
    """
    return function()


on_a_roomy_stack.__code__ = on_a_roomy_stack.__code__.replace(co_stacksize=2**16)


def pytest_collection_finish(session):
    for item in session.items:
        item.runtest = functools.partial(on_a_roomy_stack, item.runtest)
    gc.freeze()  # the modules stay, and every collection would visit them


@pytest.fixture(scope="session", autouse=True)
def lean_interpreter():
    """Triton's interpreter spends a quarter of its time on overflow checks whose results only `debug` reads."""
    if importlib.util.find_spec("triton"):
        from triton.runtime import interpreter

        builder = interpreter.interpreter_builder
        builder.options = dataclasses.replace(builder.options, sanitize_overflow=builder.options.debug)
        # It also patches its language anew at each inner call, and builds a table of types for each value.
        patch, plain = functools.cache(interpreter._patch_lang), interpreter._get_np_dtype
        numpy_type = functools.cache(plain)

        def call(function, *arguments, **named):
            patch(function.fn)
            return function.rewrite()(*arguments, **named)

        interpreter.InterpretedFunction.__call__ = call
        interpreter._get_np_dtype = lambda kind: plain(kind) if kind.scalar.is_ptr() else numpy_type(kind.scalar)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["STEADYGAN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def tiny_zip(tmp_path_factory):
    """50 RGB pictures of 16×16 in 3 classes."""
    return make_zip(tmp_path_factory.mktemp("data") / "tiny.zip")


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """`trained("dcgan")` gives a copy of that preset's tiny fp32 run, which has a snapshot of each step.

    The first call trains it, so call this before patching anything. "auto" is StyleGAN2 at 16×16, with 3 classes.
    """

    @functools.cache
    def original(cfg):
        case, folder = case_of(cfg), tmp_path_factory.mktemp(cfg)
        with contextlib.redirect_stdout(io.StringIO()):
            return run(**case.flags(case.data(folder), folder / "runs", precision="fp32", tick=0.001, snap=1))

    return lambda cfg="auto": shutil.copytree(original(cfg), tmp_path_factory.mktemp("trained") / original(cfg).name)


@pytest.fixture
def fast_children(monkeypatch):
    """The processes of `run(gpus=2)` fork from a server that has imported PyTorch, which saves two seconds each.

    They still get their work by pickle, but they have the server's environment, output and parent process.
    """
    if "forkserver" in multiprocessing.get_all_start_methods():
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["training.runs.launch"])
        plain = multiprocessing.get_context
        monkeypatch.setattr(
            "multiprocessing.get_context", lambda name=None: context if name == "spawn" else plain(name)
        )
