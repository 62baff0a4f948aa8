"""Sources, in files that record them and in those from before."""

import dataclasses
import json
import shutil

import pytest
import safetensors
import safetensors.torch

from tests.support import REFERENCE, ROOT, run
from training.checkpoints.lineage import FOREIGN, as_note, of_foreign_file, with_sources
from training.checkpoints.nvidia.parts import ForeignModel
from training.checkpoints.published import NVIDIA_LICENCE
from training.engine import snapshot
from training.engine.model import UNRECORDED, Source
from training.inference.load import read_network

FORMAT_1 = ROOT / "tests" / "engine" / "format-1"
RELEASED = FORMAT_1 / "step-10.safetensors"
DOWNLOADED = "/gone/downloads/0123456789abcdef-ffhq-res256-mirror-paper256-noaug.pkl"


def sources_of(path):
    return read_network(path)[1].model.sources


def as_released(path, start):
    """A snapshot of a transfer from `start` without the key `sources`; with None, an exported generator."""
    with safetensors.safe_open(RELEASED, "pt") as file:
        description = json.loads(file.metadata()["steadygan"])
    description["run"]["record"]["history"] = [{"images": 0, "init_from": str(start)}]
    text, tensors = json.dumps(description | ({} if start else {"run": None})), safetensors.torch.load_file(RELEASED)
    safetensors.torch.save_file(tensors, path, {"steadygan": text, "sha256": snapshot._checksum(text, tensors)})
    return path


def test_an_older_run_is_traced_through_its_history_and_keeps_that_when_resumed(tmp_path):
    first = as_released(tmp_path / "first.safetensors", DOWNLOADED)
    second = as_released(tmp_path / "second.safetensors", first)
    resumed = run(resume=second, data=FORMAT_1 / "data.zip", outdir=tmp_path, kimg=0.088)
    first.unlink()
    assert [(source.name, source.licence) for source in sources_of(resumed)] == [("NVIDIA's ffhq256", NVIDIA_LICENCE)]


def test_an_older_run_from_scratch_has_no_sources(tmp_path):
    assert sources_of(RELEASED) == sources_of(as_released(tmp_path / "a.safetensors", RELEASED)) == ()


@pytest.mark.parametrize("start", [None, "gone.safetensors", "a.safetensors", REFERENCE / "ada-grey16.pkl"])
def test_what_cannot_be_traced_is_unknown(start, tmp_path):
    assert sources_of(as_released(tmp_path / "a.safetensors", start and tmp_path / start)) == (UNRECORDED,)


@pytest.mark.parametrize("name", ["ada-grey16.pkl", "r3gan-old-rgb16.pkl"])
def test_another_trainers_file_is_unknown_unless_it_has_a_published_name(name, tmp_path):
    assert sources_of(REFERENCE / name) == (FOREIGN,)
    (source,) = sources_of(shutil.copy(REFERENCE / name, tmp_path / "stylegan3-t-ffhq-1024x1024.pkl"))
    assert source.licence == NVIDIA_LICENCE and "stylegan3" in source.link


def test_a_note_carries_sources_through_other_formats():
    model, source = ForeignModel(**vars(read_network(RELEASED)[1].model)), Source("hf://owner/net", "mit")
    assert as_note(dataclasses.replace(model, settings={}, sources=(FOREIGN,))) == {}
    note = as_note(with_sources(model, [source]))
    assert of_foreign_file(model, note).sources == (source, FOREIGN)
    for damaged in ("[{}]", "{", "3", 3):
        assert of_foreign_file(model, dict.fromkeys(note, damaged)).sources == (FOREIGN,)
