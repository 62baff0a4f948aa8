"""What the studio keeps, what it deletes, and work from an earlier release."""

import json
import shutil
from pathlib import Path

import pytest

from tests.inference.networks import CONDITIONAL_PICKLE, SHAPES, levels_apart, names_in, pixels, write_network
from tests.studio.serving import made_by, photograph, serving
from training.engine.folder import snapshots_in

pytest.importorskip("aiohttp")
RELEASED = Path(__file__).parent / "format-1"  # written by release 5f3a126; never regenerate it
PICTURE = {"seed": 3, "label": "1", "trunc": 0.6}
TIMELINE = {"keyframes": [{"picture": PICTURE, "seconds": 0.1}]}


def use(served, kind, snapshot):
    if kind == "favourite":
        served.save(favourites=[{"picture": PICTURE, "snapshot": snapshot}])
    elif kind == "keyframe":
        served.save(snapshot=snapshot, timeline=TIMELINE)
    elif kind == "direction":
        assert served.ask("directions", {"method": "sefa", "snapshot": snapshot}).status == 204
    else:
        if kind == "film":
            served.ask("render", {"timeline": TIMELINE, "suffix": "gif", "snapshot": snapshot})
        else:
            served.upload(photograph(), steps=1, label="1", snapshot=snapshot)
        assert served.ended_job()["state"] == "done"


@pytest.mark.parametrize("kind", ["favourite", "keyframe", "projection", "direction", "film"])
def test_a_generator_that_is_needed_outlasts_its_snapshot(kind, run_folder, tmp_path):
    first, second, _ = snapshots_in(run_folder)
    with serving(run_folder, tmp_path / "studio") as served:
        before, _ = served.picture(first.name, **PICTURE)
        first.unlink()  # between the look and the click
        use(served, kind, first.name)
    second.unlink()
    with serving(run_folder, tmp_path / "studio") as served:
        after, command = served.picture(first.name, **PICTURE)
        assert levels_apart(before, after) == 0 < levels_apart(before, served.picture(**PICTURE)[0])
        assert levels_apart(before, pixels(made_by(command, tmp_path / "again"))) <= 1
        assert second.name not in [each["name"] for each in served.sync()["snapshots"]]


@pytest.mark.parametrize("is_run", [True, False])
def test_other_weights_under_the_same_name_change_no_favourite(is_run, run_folder, tmp_path):
    other, _, path = snapshots_in(run_folder)
    if not is_run:
        path = shutil.copy(path, tmp_path / "mine.safetensors")
    network = run_folder if is_run else path
    with serving(network, tmp_path / "studio") as served:
        use(served, "favourite", None)
        before, expected = served.picture(**PICTURE)[0], served.picture(other.name if is_run else None, **PICTURE)[0]
    shutil.copy(other, path)
    with serving(network, tmp_path / "studio") as served:
        kept, command = served.picture(served.saved()["favourites"][0]["snapshot"], **PICTURE)
        assert levels_apart(before, kept) == 0
        assert levels_apart(before, pixels(made_by(command, tmp_path / "old"))) <= 1
        newest, command = served.picture(served.sync()["newest"], **PICTURE)
        assert levels_apart(newest, pixels(made_by(command, tmp_path / "new"))) <= 1 < levels_apart(newest, before)
        assert not is_run or levels_apart(newest, expected) == 0


def test_the_copy_of_another_trainers_generator_draws_the_same(tmp_path):
    with serving(CONDITIONAL_PICKLE, tmp_path / "studio") as served:
        assert not list(served.folder.glob("generator-*"))
        use(served, "favourite", None)
        before = served.picture(**PICTURE)[0]
    with serving(next(served.folder.glob("generator-*")), tmp_path / "other") as served:
        assert levels_apart(before, served.picture(**PICTURE)[0]) == 0


def test_deleting_can_be_undone_until_the_trash_is_emptied(run_folder, tmp_path):
    with serving(run_folder, tmp_path / "studio") as served:
        start = names_in(served.folder)
        for kind in ("projection", "direction", "film"):
            use(served, kind, snapshots_in(run_folder)[0].name)
        entries = [{"kind": "film", "name": "film-001.gif"}, {"kind": "photograph", "name": "photo-001.npz"}]
        entries += [{"kind": "direction", "name": name} for name in ("pca-1", *(f"sefa-{n}" for n in range(8)))]
        before, edit = served.saved(), {"label": "1", "edits": [{"direction": "pca-2", "amount": 3}]}
        edited = served.picture(**edit)[0]
        assert {served.ask("delete", entry).status for entry in entries} == {204}
    with serving(run_folder, tmp_path / "studio") as served:
        assert {served.ask("restore", entry).status for entry in entries} == {204}
        assert served.saved() == before
        assert served.ask("files/film-001.gif").status == 200
        for entry in entries:
            served.ask("delete", entry)
        assert served.ask("empty", {}).status == 204
        assert names_in(served.folder) == start
        assert "trash emptied" in served.ask("restore", entries[0]).text
        assert "has no film" in served.ask("delete", {"kind": "film", "name": "studio.json"}).text
    with serving(run_folder, tmp_path / "studio") as served:
        assert [each["name"] for each in served.sync()["directions"]] == [f"pca-{n}" for n in range(8) if n != 1]
        assert levels_apart(edited, served.picture(**edit)[0]) == 0


@pytest.mark.parametrize("user", ["favourite", "film"])
def test_what_is_still_used_survives_emptying(user, plain, tmp_path):
    with serving(plain, tmp_path / "studio") as served:
        served.upload(photograph(), steps=1)
        picture = {"projection": served.ended_job()["result"], "edits": [{"direction": "pca-0", "amount": 2}]}
        before, command = served.picture(**picture)
        if user == "film":
            served.ask("render", {"timeline": {"keyframes": [{"picture": picture, "seconds": 0.1}]}, "suffix": "gif"})
            served.ended_job()
            command = served.saved()["films"][0]["command"]
        served.ask("delete", {"kind": "photograph", "name": picture["projection"]})
        for name in ("pca-0", "pca-1"):
            served.ask("delete", {"kind": "direction", "name": name})
        if user == "favourite":  # from a page that has not heard of the deletions yet
            served.save(favourites=[{"picture": picture}])
        served.ask("empty", {})
        assert [each["name"] for each in served.saved()["trash"]] == [picture["projection"], "pca-0"]
        assert levels_apart(before, served.picture(**picture)[0]) == 0
        assert made_by(command, tmp_path / "again").stat().st_size


def test_a_label_vector_is_drawn_and_no_other_text_is_taken_for_one(tmp_path):
    with serving(write_network(tmp_path / "named.safetensors", SHAPES["named"]), tmp_path / "studio") as served:
        assert levels_apart(served.picture(label="0, 1, 0")[0], served.picture(label="dog")[0]) == 0
        shown, command = served.picture(label="0.5,-0.25,1e-1")
        assert levels_apart(shown, pixels(made_by(command, tmp_path / "again"))) <= 1
        assert "have 3 values" in served.ask("picture", {"picture": {"label": "1,2"}}).text
        assert "no list of numbers" in served.ask("picture", {"picture": {"label": "1.npy"}}).text


def holds(new, old):
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("has_moved", [True, False])
def test_work_of_an_earlier_release_opens_whole(has_moved, tmp_path):
    folder = shutil.copytree(RELEASED / "work", tmp_path / "work")
    old = json.loads((folder / "studio.json").read_text(encoding="utf-8"))
    if not has_moved:
        (folder / "studio.json").write_text(json.dumps(old | {"network": str(RELEASED / "network.safetensors")}))
    with serving(RELEASED / "network.safetensors", folder) as served:
        served.save()
        assert len(list(folder.glob("generator-*"))) == (not has_moved)  # moved, these may be other weights
        assert holds(served.saved(), old | {"network": str(RELEASED / "network.safetensors")})
        assert len(served.sync()["directions"]) == 9
        assert {served.ask(f"files/{name}").status for name in ("film-001.gif", "photo-001.png")} == {200}
        for index, favourite in enumerate(served.saved()["favourites"]):
            shown, _ = served.picture(favourite.get("snapshot"), **favourite["picture"])
            assert levels_apart(shown, pixels(RELEASED / f"favourite-{index}.png")) <= 1
