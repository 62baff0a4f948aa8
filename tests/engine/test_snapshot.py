import json
import os
import shutil
import sys

import pytest
import safetensors
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dnnlib.errors import SteadyGANError
from tests.support import ROOT, cli, largest_difference, run, state_of
from training.engine import snapshot
from training.engine.folder import images_of, snapshot_name
from training.inference.load import read_network

FORMAT_1 = ROOT / "tests" / "engine" / "format-1"
EARLIER, LATER = FORMAT_1 / "step-10.safetensors", FORMAT_1 / "step-20.safetensors"


def test_a_format_1_snapshot_resumes_to_the_stored_weights(tmp_path):
    """Also guards the draws, streams and fingerprint: if one changes, old runs go on as other runs."""
    folder = run(resume=EARLIER, data=FORMAT_1 / "data.zip", outdir=tmp_path, kimg=0.16)
    assert state_of(folder).progress == state_of(LATER).progress
    assert largest_difference(folder, LATER) < 1e-9
    assert largest_difference(EARLIER, LATER) > 1e-3


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "network.safetensors"


@settings(max_examples=300, deadline=None, derandomize=True)
@given(data=st.data())
def test_a_truncated_or_garbled_snapshot_gets_a_clear_error(scratch, data):
    content = bytearray(EARLIER.read_bytes())
    header_end = 8 + len(content[8 : 8 + int.from_bytes(content[:8], "little")].rstrip())
    position = st.integers(0, header_end - 1) | st.integers(header_end + 8, len(content) - 1)
    if data.draw(st.booleans()):
        del content[data.draw(position) :]
    else:
        for place in data.draw(st.sets(position, min_size=1, max_size=4)):
            content[place] ^= data.draw(st.integers(1, 255))
    scratch.write_bytes(content)
    with pytest.raises(SteadyGANError, match=scratch.name):
        read_network(scratch)


def test_a_later_format_asks_for_an_upgrade_and_is_not_set_aside(tmp_path, monkeypatch):
    saved = snapshot.read_snapshot(EARLIER)
    shutil.copy(EARLIER, tmp_path / snapshot_name(80))
    with monkeypatch.context() as patch:
        patch.setattr(snapshot, "FORMAT", 2)
        snapshot.write_snapshot(tmp_path / snapshot_name(88), saved)
    assert "has format 2" in cli("train", f"--resume={tmp_path}").output


def test_another_programs_safetensors_file_is_named(tmp_path):
    safetensors.torch.save_file({"x": torch.ones(1)}, tmp_path / "model.safetensors")
    assert "no SteadyGAN snapshot" in cli("inspect", tmp_path / "model.safetensors").output


def test_safetensors_alone_reads_it():
    with safetensors.safe_open(EARLIER, "pt") as file:
        assert json.loads(file.metadata()["steadygan"])["format"] == 1
        assert file.get_tensor("G_ema.synthesis.b4.const").shape == (4, 4, 4)


def test_names_sort_in_training_order_and_never_collide(tmp_path):
    counts = [1, 8, 999, 1000, 1001, 25_000_000, 100_000_032]
    names = [snapshot_name(count) for count in counts]
    assert names == sorted(set(names))
    assert [images_of(tmp_path / name) for name in names] == counts


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_run_is_written_and_read_under_a_name_that_is_not_utf8(tmp_path):
    folder = run(resume=EARLIER, data=FORMAT_1 / "data.zip", outdir=tmp_path / os.fsdecode(b"caf\xe9"), kimg=0.088)
    assert state_of(folder).progress.step == 11 and (folder / "report.html").is_file()
