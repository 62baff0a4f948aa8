"""Private runs as users see them: the folder, the budget and the ledger."""

import random
import shutil

import pytest
import torch

import steadygan
from dnnlib.files import cache_folder
from tests.engine.privacy.families import FAMILIES, private_flags
from tests.runs.trainers import Trainer, wait_until
from tests.support import as_flags, cli, largest_difference, make_zip, read_lines, run, state_of
from training.data.dataset import open_dataset
from training.engine.folder import snapshots_in
from training.engine.privacy import mechanism
from training.engine.privacy.accounting import LEDGER_FILE, epsilon_spent, read_ledger
from training.engine.snapshot import read_snapshot

pytest.importorskip("opacus")
STEADY = {"set": {"pace.accuracy": 0}, "batch": 4}  # one private update per step


def contents(folder):
    def content(path):
        if path.suffix != ".safetensors":
            return path.read_bytes()
        saved = read_snapshot(path)  # the file orders its two notes by chance
        return saved.run, saved.model.settings, {name: t.numpy().tobytes() for name, t in saved.model.tensors.items()}

    return {path.relative_to(folder): content(path) for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("cfg", FAMILIES)
def test_the_data_reaches_the_folder_through_the_clipped_gradients_alone(cfg, tmp_path, monkeypatch):
    """With those gradients zeroed and the noise fixed, other pictures, labels and draws give the very same files."""
    flags = private_flags(cfg, tmp_path, cond=True, tick=0.001, snap=2, save_minutes=1e-9)
    data = open_dataset(flags["data"])
    count, size = len(data), (data.shape.width, data.shape.height)
    plain_round, muted = mechanism.Mechanism.run_round, []

    def run_round(self, phase, inputs, scale):
        result = plain_round(self, phase, inputs, scale)
        is_muted = muted and "real" in inputs
        return result._replace(gradients=[torch.zeros_like(g) for g in result.gradients]) if is_muted else result

    monkeypatch.setattr(mechanism.Mechanism, "run_round", run_round)
    monkeypatch.setattr("ssl.RAND_bytes", lambda count: random.Random(1).randbytes(count))
    monkeypatch.setattr("secrets.token_hex", lambda size, plain=mechanism.secrets.token_hex: plain(size) * (size > 8))

    def folder_for(seed, labels):
        make_zip(flags["data"], count, size, seed=seed, labels=labels)
        shutil.rmtree(flags["outdir"], ignore_errors=True)
        shutil.rmtree(cache_folder("private-runs"), ignore_errors=True)  # with token_hex fixed, all share one identity
        return contents(run(**flags))

    even, skewed = [index % 3 for index in range(count)], [0, 1] + [2] * (count - 2)
    heard = folder_for(1, even)
    muted.append(True)
    first, second = folder_for(1, even), folder_for(2, skewed)
    assert [name for name in first if first[name] != second[name]] == []
    assert first.keys() == second.keys() and len(first) >= 8
    assert heard != first


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    flags = private_flags("dpgan", tmp_path_factory.mktemp("private"), kimg=0.04, tick=0.001, snap=3, **STEADY)
    return run(**flags), flags


def test_epsilon_rises_to_the_budget_and_is_all_that_is_logged_of_the_data(finished):
    ticks = read_lines(finished[0] / "stats.jsonl")
    spent = [tick["Privacy/epsilon"]["mean"] for tick in ticks]
    assert len(spent) == 10 and spent == sorted(set(spent)) and 9.9 < spent[-1] <= 10
    assert {name.split("/")[0] for tick in ticks for name in tick} == {"Loss", "Progress", "Privacy"}
    assert [name for tick in ticks for name in tick if "real" in name or "skipped" in name] == []
    assert not (finished[0] / "reals.png").exists()
    assert (state_of(finished[0]).record.data.fingerprint, state_of(finished[0]).ticks.seconds) == ("", 0)
    assert read_ledger(finished[0]).delta == 1e-5


def test_the_same_command_gives_another_run(finished, tmp_path):
    assert largest_difference(run(**finished[1] | {"outdir": tmp_path}), finished[0]) > 1e-5


def test_a_higher_kimg_buys_no_more_steps(finished):
    before = contents(finished[0])
    assert "used up its privacy budget" in cli("train", f"--resume={finished[0]}", "--kimg=1").output
    assert "cannot change" in cli("train", f"--resume={finished[0]}", "--dp-epsilon=20", "--kimg=1").output
    assert contents(finished[0]) == before


def test_a_fork_inherits_the_latest_ledger_even_from_a_copied_snapshot(finished, tmp_path):
    early = shutil.copy(snapshots_in(finished[0])[1], tmp_path)
    assert state_of(early).ledger.steps == 4
    assert "used up its privacy budget" in cli("train", f"--resume={early}", f"--outdir={tmp_path}").output


def test_init_from_inherits_what_was_spent(finished, tmp_path):
    flags = finished[1] | {"outdir": tmp_path, "init_from": snapshots_in(finished[0])[0]}
    assert "Earlier runs have spent" in cli("train", *as_flags(flags | {"dp_epsilon": 9})).output
    ledger = read_ledger(run(**flags | {"dp_epsilon": 12}))
    assert [entry.steps for entry in ledger.spent] == [10, 10]
    assert 11.9 < epsilon_spent(ledger) <= 12


def test_a_lost_or_damaged_ledger_stops_the_run(tmp_path):
    folder = run(**private_flags("dpgan", tmp_path, kimg=0.008, **STEADY))
    (folder / LEDGER_FILE).write_text("{")
    assert "is damaged" in cli("train", f"--resume={folder}", "--kimg=1").output
    (folder / LEDGER_FILE).unlink()
    assert "copy it next to the snapshot" in cli("train", f"--resume={folder}", "--kimg=1").output


def test_other_pictures_of_the_same_count_are_noticed_and_the_folder_does_not_hold_their_fingerprint(
    tmp_path, monkeypatch
):
    flags = private_flags("dpgan", tmp_path, kimg=0.04, tick=0.001, **STEADY)
    folder = steadygan.train(**flags, callbacks=[lambda stats: True])
    data = open_dataset(flags["data"])
    other = make_zip(
        tmp_path / "other.zip", len(data), (data.shape.width, data.shape.height), seed=9, labels=data.labels.tolist()
    )
    assert not any(data.fingerprint.encode() in path.read_bytes() for path in flags["outdir"].rglob("*.*"))

    def resumed(*more):
        return cli("train", f"--resume={folder}", *more)

    assert "is not the data that this run trained on" in resumed(f"--data={other}").output
    assert "is not the data that this run trained on" in resumed(f"--data={other}", "--accept-data").output
    assert resumed("--dry-run").exit_code == 0
    monkeypatch.setenv("STEADYGAN_CACHE", str(tmp_path / "another machine"))
    assert "Copy that file" in resumed().output and state_of(folder).progress.step == 1
    assert resumed("--accept-data").exit_code == 0 and state_of(folder).progress.step == 10
    assert "is not the data that this run trained on" in resumed(f"--data={other}").output


@pytest.mark.slow
@pytest.mark.parametrize("gpus", [1, 2])
def test_steps_lost_to_a_kill_are_counted(tmp_path, gpus):
    flags = private_flags("dpgan", tmp_path, kimg=1.2, gpus=gpus, **STEADY)
    with Trainer(flags) as trainer:
        trainer.wait_for_save()
        (folder,) = flags["outdir"].iterdir()
        wait_until(lambda: read_ledger(folder).steps >= 20)
    lost = read_ledger(folder).steps - state_of(folder).progress.step
    assert lost >= 19
    run(**flags | {"resume": "latest"})
    ledger = read_ledger(folder)
    assert state_of(folder).progress.step == ledger.steps - lost < 300
    assert 9.9 < epsilon_spent(ledger) <= 10
    assert "at the end of its budget" in (folder / "log.txt").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trace": "trace.jsonl"}, "--trace lists"),
        ({"metrics": "fd100"}, "--metrics looks"),
        ({"subset": 10}, "--subset chooses"),
        ({"batch": 21}, "cannot draw --batch=21"),
        ({"dp_delta": 0.05}, "below 1/20"),
        ({"dp_epsilon": None, "dp_delta": 1e-6}, "needs --dp-epsilon"),
        ({"dp_epsilon": 0}, "--dp-epsilon must be at least"),
    ],
)
def test_what_would_leak_is_refused(tmp_path, options, message):
    result = cli("train", *as_flags(private_flags("dpgan", tmp_path, **options)))
    assert result.exit_code and message in result.output
    assert not (tmp_path / "runs").exists()


def test_weights_trained_openly_on_the_same_data_are_refused(tmp_path):
    flags = private_flags("dpgan", tmp_path)
    parent = run(**flags | {"dp_epsilon": None})
    assert "this very data" in cli("train", *as_flags(flags | {"init_from": parent})).output


def test_what_couples_samples_is_swapped_and_said(tmp_path):
    output = cli("train", *as_flags(private_flags("auto", tmp_path)), "--dry-run").output
    assert "discriminator.mbstd_group is 1, not 4" in output and "augment.mode is fixed, not ada" in output
    assert "--dp-epsilon does not apply" in cli("train", "--cfg=dcgan", "--data=x", "--dp-epsilon=1").output
