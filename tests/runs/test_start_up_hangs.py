"""A process that freezes before the first step ends the run, which names it."""

import sys

import pytest

from tests.runs.test_torchrun import free_port
from tests.runs.trainers import Trainer
from tests.support import tiny_options

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")]


@pytest.mark.parametrize("fault", ["frozen-import", "stuck-import", "stuck-device forked-ranks"])
def test_under_our_launcher(tiny_zip, tmp_path, fault):
    with Trainer(tiny_options(tiny_zip, tmp_path, 2, gpus=2, timeout=4), fault) as trainer:
        status, output = trainer.finish(60)
    assert (status, "Traceback" in output) == (1, False), output
    assert "Process 1 has not answered for 4 s" in output


@pytest.mark.parametrize(("fault", "frozen"), [("frozen-import", 1), ("frozen-plan", 0), ("frozen-networks", 1)])
def test_in_torchruns_environment(tiny_zip, tmp_path, monkeypatch, fault, frozen):
    """Without its agent, which would only end the frozen process, half a minute later."""
    place = {"WORLD_SIZE": 2, "LOCAL_RANK": 0, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}

    def start(rank):
        for name, value in (place | {"RANK": rank}).items():
            monkeypatch.setenv(name, str(value))
        return Trainer(tiny_options(tiny_zip, tmp_path, 2, timeout=4), fault)

    with start(0) as first, start(1) as second:
        status, output = (second, first)[frozen].finish(60)
    assert (status, "Traceback" in output) == (1, False), output
    assert f"Process {frozen} has not answered for 4 s" in output
