"""What the studio shows and saves, against the commands."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageSequence

from tests.inference.networks import CONDITIONAL_PICKLE, SHAPES, levels_apart, names_in, pixels, succeed, write_network
from tests.studio.serving import eventually, made_by, photograph, serving
from tests.support import REFERENCE
from training.engine.folder import snapshots_in

pytest.importorskip("aiohttp")
SLOW = pytest.mark.slow
CHANGES = {
    "trunc": 0.7,
    "drag": [0.3, -1.25],
    "mix": {"seed": 9, "styles": [0, 1, 3]},
    "edits": [{"direction": "pca-0", "amount": -1.5}, {"direction": "pca-2", "amount": 2, "styles": [2, 3]}],
    "bends": [
        {"kind": "turn", "amount": 30, "layer": 1},
        {"kind": "mute", "amount": 1, "layer": 0, "channels": [0, 1, 3]},
    ],
}


@pytest.fixture(
    params=[
        "snapshot",
        pytest.param("StyleGAN2 pickle", marks=SLOW),
        pytest.param("StyleGAN3 pickle", marks=SLOW),
        "transparent",
    ]
)
def served(request, three_steps, tmp_path):
    network = {
        "snapshot": three_steps,
        "StyleGAN2 pickle": CONDITIONAL_PICKLE,
        "StyleGAN3 pickle": REFERENCE / "sg3t-cond-rgb32.pkl",
        "transparent": write_network(tmp_path / "rgba.safetensors", SHAPES["tall-rgba"]),
    }[request.param]
    with serving(network, tmp_path / "my studio") as served:
        yield served


def test_a_pictures_command_makes_it_again(served, tmp_path):
    moves = {"translate": [0.1, -0.2], "rotate": 30} if served.studio.about()["movable"] else {}
    spec, seen = {"seed": 5, "label": "1"}, []
    for key, value in [("seed", 5), *CHANGES.items(), *moves.items()]:
        spec[key] = value
        shown, command = served.picture(**spec)
        assert levels_apart(shown, pixels(made_by(command, tmp_path / key))) <= 1
        assert all(levels_apart(shown, earlier) > 0 for earlier in seen)
        seen.append(shown)


@pytest.mark.parametrize(("fit", "previewed"), [("crop", (8, 16)), (None, (16, 32))])
def test_a_canvas_is_previewed_small_and_downloaded_in_full(fit, previewed, plain, tmp_path):
    with serving(plain, tmp_path / "studio") as served:
        spec = {"seed": 2, "size": [200, 100], "fit": fit}
        shown, command = served.picture(**spec)
        assert levels_apart(shown, served.picture(**spec | {"size": previewed[::-1]})[0]) == 0
        assert shown.shape[:2] == previewed
        whole = pixels(io.BytesIO(served.ask("picture", {"picture": spec, "use": "download"}).body))
        assert whole.shape[:2] == (100, 200)
        assert levels_apart(whole, pixels(made_by(command, tmp_path / "again"))) <= 1
        timeline = {"keyframes": [{"picture": spec, "seconds": 0.05}], "fps": 60}
        assert levels_apart(shown, served.pixels_of(served.ask("frame", {"timeline": timeline, "frame": 0}))) <= 1
        assert "at most 50 frames" in served.ask("render", {"timeline": timeline, "suffix": "gif"}).text
        served.ask("render", {"timeline": timeline, "suffix": "mov"})
        film = served.ask(f"files/{served.ended_job()['result']}").body
        assert film == made_by(served.saved()["films"][0]["command"], tmp_path / "film").read_bytes()
        assert "at most 8,192" in served.ask("picture", {"picture": {"size": [9000, 10]}}).text


def test_a_projection_is_the_commands_and_can_be_edited(served, tmp_path):
    (tmp_path / "me.png").write_bytes(photograph())
    assert served.upload(photograph(), steps=4, space="w+", label="1").status == 204
    job = served.ended_job()
    assert (job["state"], job["done"]) == ("done", job["total"])
    flags = f"--target={tmp_path / 'me.png'}", f"--outdir={tmp_path / 'cli'}", "--num-steps=4", "--save-video=0"
    succeed("project", f"--network={served.studio.networks.source}", *flags, "--space=w+", "--class=1")
    assert levels_apart(served.picture(projection=job["result"], label="1")[0], pixels(tmp_path / "cli/proj.png")) <= 1
    target = served.ask(f"files/{served.saved()['projections'][0]['target']}")
    assert levels_apart(pixels(io.BytesIO(target.body)), pixels(tmp_path / "cli/target.png")) == 0
    shown, command = served.picture(projection=job["result"], label="1", **CHANGES)
    assert levels_apart(shown, pixels(made_by(command, tmp_path / "again"))) <= 1


def test_a_films_command_makes_it_again_and_its_preview_meets_the_keyframes(served, tmp_path):
    specs = [{"seed": 1, "label": "0"}, {"seed": 2, "label": "1"} | CHANGES]
    timeline = {"keyframes": [{"picture": specs[0], "seconds": 0.2}, {"picture": specs[1], "seconds": 0.3}], "fps": 10}
    for frame, spec in ((0, specs[0]), (2, specs[1]), (5, specs[0])):
        shown = served.ask("frame", {"timeline": timeline, "frame": frame})
        assert levels_apart(served.pixels_of(shown), served.picture(**spec)[0]) <= 1
    assert served.ask("render", {"timeline": timeline, "suffix": "webp"}).status == 204
    assert served.ended_job()["state"] == "done"
    (film,) = served.saved()["films"]
    content = served.ask(f"files/{film['file']}").body
    assert content == made_by(film["command"], tmp_path / "again").read_bytes()
    assert len(list(ImageSequence.Iterator(Image.open(io.BytesIO(content))))) == 5


@pytest.mark.parametrize(
    ("cfg", "changes"),
    [
        ("dcgan", {"drag": [0.5, 0.2]}),
        pytest.param("r3gan", {"trunc": 0.5}, marks=SLOW),
        pytest.param("ddpm", {}, marks=SLOW),
    ],
)
def test_networks_without_styles(cfg, changes, trained, tmp_path):
    with serving(trained(cfg), tmp_path / "studio") as served:
        about = served.studio.about()
        assert (about["styles"], about["latent"], about["truncation"]) == (0, cfg != "ddpm", cfg == "r3gan")
        spec = {"seed": 3, "label": next(iter(about["classes"]), None)}
        shown, command = served.picture(**spec, **changes)
        assert levels_apart(shown, pixels(made_by(command, tmp_path / "again"))) <= 1
        assert "has styles" in served.upload(photograph()).text
        assert served.ask("picture", {"picture": spec | {"mix": {"seed": 1}}}).status == 400


def test_each_snapshot_has_its_own_picture_and_command(run_folder, tmp_path):
    with serving(run_folder, tmp_path / "studio") as served:
        names = [each["name"] for each in served.sync()["snapshots"]]
        assert names == [path.name for path in snapshots_in(run_folder)]
        shown = [served.picture(name, label="0") for name in names]
        assert len({picture.tobytes() for picture, _ in shown}) == 3
        assert levels_apart(shown[0][0], pixels(made_by(shown[0][1], tmp_path / "again"))) <= 1


def test_a_snapshot_that_was_being_copied_is_offered_once_it_is_whole(run_folder, tmp_path):
    newest = snapshots_in(run_folder)[-1]
    whole = newest.read_bytes()
    newest.write_bytes(whole[:5000])
    with serving(run_folder, tmp_path / "studio") as served:
        assert len(served.sync()["snapshots"]) == 2
        newest.write_bytes(whole)
        assert served.sync()["snapshots"][-1]["name"] == newest.name
        assert newest.name in served.picture(newest.name, label="0")[1]


def test_a_slider_from_two_sets_leads_from_one_to_the_other(plain, tmp_path):
    with serving(plain, tmp_path / "studio") as served:
        asked = {"method": "sets", "name": "a=b @'$(x)", "start": [{"seed": 1}], "end": [{"seed": 2, "trunc": 0.5}]}
        assert served.ask("directions", asked).status == 204
        shown, command = served.picture(seed=1, edits=[{"direction": asked["name"], "amount": 1}])
        assert levels_apart(shown, served.picture(seed=2, trunc=0.5)[0]) <= 1
        assert levels_apart(shown, pixels(made_by(command, tmp_path / "again"))) <= 1
        assert "already" in served.ask("directions", asked).text
        assert served.ask("directions", {"method": "pca"}).status == 204
        assert {"pca-0", "pca2-0"} < {each["name"] for each in served.sync()["directions"]}


def test_requests_that_a_newer_one_overtakes_are_never_drawn(plain, tmp_path, monkeypatch):
    with serving(plain, tmp_path / "studio") as served, ThreadPoolExecutor(8) as clients:
        drawn, release, draw = [], threading.Event(), served.studio.picture

        def held(snapshot, spec, _in_full):
            drawn.append(spec.seed)
            assert release.wait(30)
            return draw(snapshot, spec)

        def ask(seed):
            return clients.submit(served.ask, "picture", {"picture": {"seed": seed}, "page": "one"})

        monkeypatch.setattr(served.studio, "picture", held)
        first = ask(0)
        eventually(lambda: drawn)
        later = [ask(seed) for seed in range(1, 6)]
        eventually(lambda: sum(each.done() for each in later) == 4)
        release.set()
        assert first.result().status == 200
        assert sorted(each.result().status for each in later) == [200, 204, 204, 204, 204]
        assert len(drawn) == 2


@pytest.mark.parametrize("kind", ["projection", "film"])
def test_a_cancelled_job_leaves_nothing_and_pictures_go_on_meanwhile(kind, plain, tmp_path):
    with serving(plain, tmp_path / "studio") as served:
        before = names_in(served.folder)
        if kind == "film":
            served.ask("render", {"timeline": {"keyframes": [{"picture": {}, "seconds": 600}], "fps": 240}})
        else:
            served.upload(photograph(), steps=100_000)
        eventually(lambda: served.sync()["job"]["done"] > 1)
        assert np.ptp(served.picture(seed=1)[0]) > 0
        assert f"busy with a {kind}" in served.upload(photograph()).text
        served.ask("cancel", {})
        assert served.ended_job()["state"] == "cancelled"
        assert names_in(served.folder) == before
