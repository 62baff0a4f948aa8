"""Real Python processes that start at once, because they fork from a server that has imported PyTorch and SteadyGAN.

`Popen` and `run` take `[sys.executable, SCRIPT or -m MODULE or -c CODE, *arguments]`. The process has its own
arguments, environment, folder, streams and exit status, and takes signals. It is no child of the test's process, and
it ignores variables that are read at start-up or on import. Tests of start-up, or of imports, need `subprocess`.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PRELOADED = "steadygan.cli", "training.runs.timed", "training.runs.sweep", "training.metrics.afterwards"
PIPE, STDOUT, DEVNULL = subprocess.PIPE, subprocess.STDOUT, subprocess.DEVNULL


@functools.cache
def _server():
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-c", "from tests.forked import serve; serve()"]
        server = subprocess.Popen(command, stdin=theirs, cwd=Path(__file__).parents[1])
    atexit.register(lambda: (ours.close(), server.wait()))
    return ours


class _Popen:
    """The part of `subprocess.Popen` that tests use. Pipes carry text, and the input is empty."""

    def __init__(self, args, stdout=None, stderr=None, env=None, cwd=None, start_new_session=False, text=True):
        assert args[0] == sys.executable and text
        self.args, self.returncode = args, None
        self._line, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as ends:
            self.stdout, out = _stream(stdout, 1, ends)
            self.stderr, err = (None, out) if stderr == STDOUT else _stream(stderr, 2, ends)
            socket.send_fds(_server(), [b"+"], [theirs.fileno(), out, err])
        job = [list(map(str, args[1:])), dict(env or os.environ), str(Path(cwd or ".").absolute()), start_new_session]
        self._line.sendall(json.dumps(job).encode() + b"\n")
        self.pid = int(self._line.recv(16, socket.MSG_WAITALL))

    def wait(self, timeout=None):
        if self.returncode is None:
            self._line.settimeout(timeout)
            try:
                self.returncode = int(self._line.recv(16))
            except (TimeoutError, BlockingIOError):
                raise subprocess.TimeoutExpired(self.args, timeout) from None
            self._line.close()
        return self.returncode

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def communicate(self, timeout=None):
        readers = ThreadPoolExecutor(2)
        texts = [pipe and readers.submit(pipe.read) for pipe in (self.stdout, self.stderr)]
        readers.shutdown(wait=False)
        self.wait(timeout)
        return tuple(text and text.result(timeout) for text in texts)

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pipe in filter(None, (self.stdout, self.stderr)):
            pipe.close()
        self.wait()


Popen = _Popen if sys.platform == "linux" else subprocess.Popen  # macOS cannot fork safely, and Windows not at all


def run(args, *, check=False, timeout=None, **options):
    """As `subprocess.run` with `capture_output=True, text=True`."""
    with Popen(args, **{"stdout": PIPE, "stderr": PIPE, "text": True} | options) as process:
        try:
            output = process.communicate(timeout=timeout)
        finally:
            process.kill()
    assert not (check and process.returncode), output
    return subprocess.CompletedProcess(args, process.returncode, *output)


def _stream(target, inherited, ends):
    """What the test reads, if anything, and the descriptor that the process writes to."""
    if target == PIPE:
        reading, writing = os.pipe()
        ends.callback(os.close, writing)
        return os.fdopen(reading), writing
    if target == DEVNULL:
        target = ends.enter_context(Path(os.devnull).open("wb"))  # noqa: SIM115
    return None, inherited if target is None else target.fileno()


def serve():
    """Forks a waiter for each request. That forks the process, and sends its number and later its status."""
    for name in PRELOADED:
        importlib.import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the waiters need no waiting for
    requests = socket.socket(fileno=os.dup(0))
    while (descriptors := socket.recv_fds(requests, 1, 3)[1]) and os.fork():
        for descriptor in descriptors:
            os.close(descriptor)
    if not descriptors:  # the tests are over
        os._exit(0)
    requests.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    line, *streams = descriptors
    with socket.socket(fileno=line) as test, test.makefile() as reader:
        job = json.loads(reader.readline())
        if pid := os.fork():
            for descriptor in streams:
                os.close(descriptor)
            with contextlib.suppress(OSError):
                test.sendall(b"%16d" % pid)
                test.sendall(b"%16d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            os._exit(0)
    _become(streams, *job)


def _become(streams, arguments, environment, folder, new_session):
    if new_session:
        os.setsid()
    for number, descriptor in enumerate([os.open(os.devnull, os.O_RDONLY), *streams]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    sys.stdout = os.fdopen(1, "w", encoding="utf-8", closefd=False)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    sys.path[1:1] = [*filter(None, environment.get("PYTHONPATH", "").split(os.pathsep)), str(Path(__file__).parents[1])]
    first, *rest = arguments
    if first == "-c":
        sys.argv = [first, *rest[1:]]
        exec(rest[0], {"__name__": "__main__"})
    elif first == "-m":
        sys.argv = rest
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    else:
        sys.argv, sys.path[0] = arguments, str(Path(first).absolute().parent)
        runpy.run_path(first, run_name="__main__")
