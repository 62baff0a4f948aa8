"""Real trainer processes, for tests that signal or kill them."""

import contextlib
import os
import time

import psutil

from tests.support import ROOT, start
from training.engine.folder import images_of

FAULTY = ROOT / "tests" / "runs" / "faulty_train.py"


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
    return result


def saved_images(outdir):
    return max((images_of(path) for path in outdir.glob("*/*.safetensors")), default=0)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Trainer:
    """A context that ends whatever is left of the processes that it started."""

    def __init__(self, options, faults="", launcher=()):
        environment = os.environ | {"FAULTS": faults, "PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "lo"}
        self.outdir = options["outdir"]
        self.process = start(options, FAULTY, launcher, env=environment, start_new_session=True)
        self.family = [psutil.Process(self.process.pid)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.note_family()
        for member in self.family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        self.process.wait()
        self.process.stdout.close()

    def note_family(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            self.family += [child for child in self.family[0].children(recursive=True) if child not in self.family]

    def wait_for_save(self, beyond=0):
        wait_until(lambda: saved_images(self.outdir) > beyond or self.process.poll() is not None)
        assert self.process.poll() is None, self.process.stdout.read()
        self.note_family()

    def ranks(self):
        children = sorted(self.family[0].children(), key=lambda child: child.pid)
        return [child for child in children if "resource_tracker" not in " ".join(child.cmdline())]

    def finish(self, seconds=90):
        """Exit status and output. Nothing may be left behind."""
        output, _ = self.process.communicate(timeout=seconds)
        wait_until(lambda: all(is_gone(member) for member in self.family), 10)
        return self.process.returncode, output
