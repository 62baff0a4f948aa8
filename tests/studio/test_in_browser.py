"""Each of the studio's tasks, with a mouse and a keyboard in headless Chromium."""

import time

import pytest

from tests.inference.networks import generated, levels_apart, pixels, write_network
from tests.studio.browsing import IN_BROWSER, MARKUP, control, downloaded, drop, expect, is_saved, keep, on_stage, shows
from tests.studio.serving import eventually, made_by, photograph, serving
from tests.support import REFERENCE, run
from training.data.shape import DataShape
from training.engine.folder import snapshots_in

pytestmark = IN_BROWSER


def kept_seeds(served):
    return sorted(each["picture"]["seed"] for each in served.saved().get("favourites", []))


@pytest.mark.parametrize("network", ["snapshot", "sg3-cond-rgb32.pkl", "sg3t-cond-rgb32.pkl"])
def test_browsing_and_editing_show_what_the_command_makes(network, three_steps, visit, tmp_path):
    with serving(three_steps if network == "snapshot" else REFERENCE / network, tmp_path / "studio") as served:
        page = visit(served)
        control(page, "Later seeds").click()
        control(page, "Seed 30").click()
        page.select_option("#class", "2")
        shows(page, "--seeds=30 --class=2")
        plain = on_stage(page)
        control(page, "Truncation").fill("0.6")
        control(page, "Mix with seed 25").click()
        control(page, "Style 0").click()
        control(page, "Layers of pca-1").select_option("coarse")
        control(page, "pca-1").fill("-2")
        is_movable = "sg3t" in network
        expect(control(page, "Turn")).to_have_count(int(is_movable))
        expect(page.locator("#snapshot")).to_have_count(int(network == "snapshot"))
        if is_movable:
            control(page, "Turn").fill("45")
        box = page.locator("#picture").bounding_box()
        page.mouse.move(x := box["x"] + box["width"] / 2, y := box["y"] + box["height"] / 2)
        page.mouse.down()
        page.mouse.move(x + box["height"] / 4, y, steps=5)
        shows(page, "--drag=0.")  # before the button is released
        page.mouse.up()
        page.keyboard.press("ArrowDown")
        command = shows(page, ",0.05 ", "--trunc=0.6", "--mix=25@0,", "--edit=pca-1=-2.0@0-")
        again = pixels(made_by(command, tmp_path / "again"))
        assert levels_apart(on_stage(page), again) <= 1 < levels_apart(plain, again)
        assert levels_apart(pixels(downloaded(page, page.locator("#download"))), again) <= 1

        page.click("#reset")
        shows(page, "--class=2 --outdir")
        assert levels_apart(on_stage(page), plain) == 0
        page.click("#undo")
        assert shows(page, "--drag") == command


def test_bends_and_a_canvas_reach_the_command_and_the_timeline(plain, visit, tmp_path):
    with serving(plain, tmp_path / "studio") as served:
        page = visit(served)
        page.click("#add-keyframe")
        page.click("#add-bend")
        control(page, "Kind of bend 1").select_option("shift-x")
        control(page, "Layer of bend 1").select_option("layer 2")
        for label, text in {"Channels of bend 1": "0-99", "Width": "64", "Height": "32"}.items():
            control(page, label).fill(text)
            page.keyboard.press("Enter")
        control(page, "Bend 1").fill("0.25")
        shows(page, "--bend=shift-x=0.25@2 ")
        control(page, "Channels of bend 1").fill("5, 0-2")
        page.keyboard.press("Enter")
        control(page, "Fit").select_option("crop")
        command = shows(page, "--bend=shift-x=0.25@2:0-2,5 --size=64x32 --fit=crop")
        expect(control(page, "Channels of bend 1")).to_have_value("0-2,5")
        again = pixels(made_by(command, tmp_path / "again"))
        assert levels_apart(pixels(downloaded(page, page.locator("#download"))), again) <= 1
        bent = on_stage(page)
        page.click("#add-keyframe")
        control(page, "Frame").fill("30")
        eventually(lambda: levels_apart(on_stage(page), bent) > 1)
        page.click("#render")
        expect(page.locator("video")).to_have_js_property("videoWidth", 64)


def test_favourites_make_a_slider_and_survive_a_reload(plain, visit, tmp_path):
    with serving(plain, tmp_path / "studio") as served:
        page = visit(served)
        keep(page, "#favourite", 1, 2, 3)
        page.get_by_role("tab", name="Favourites").click()
        control(page, "Remove favourite 3").click()
        control(page, "Favourite 1 lacks it").click()
        control(page, "Favourite 2 has it").click()
        page.fill("#direction-name", "smile")
        page.get_by_text("Make slider").click()
        control(page, "Favourite 1").click()
        control(page, "smile").fill("1")
        page.reload()  # at once, before the last change can have been saved
        shows(page, "--seeds=1", "--edit=smile=1")
        assert levels_apart(on_stage(page), generated(plain, tmp_path / "out", [2])[0]) <= 1
        page.get_by_text("SeFa").click()
        expect(control(page, "sefa-7")).to_be_visible()
        is_saved(page)
        assert kept_seeds(served) == [1, 2]


def test_a_photograph_is_dropped_cancelled_projected_and_edited(plain, visit, tmp_path):
    with serving(plain, tmp_path / "studio") as served:
        page = visit(served)
        page.get_by_role("tab", name="Photographs").click()
        page.set_input_files("#upload", {"name": "cv.png", "mimeType": "image/png", "buffer": b"%PDF-1.4"})
        expect(page.locator("#problem")).to_contain_text("Cannot read cv.png")
        (large := tmp_path / "large.png").write_bytes(bytes(33 << 20))
        page.set_input_files("#upload", large)
        expect(page.locator("#problem")).to_contain_text("large.png: That is over 32 MiB")

        page.fill("#steps", "100000")
        drop(page, {"me.png": photograph()})
        job = page.locator("#projection-job")
        expect(job.locator("img")).to_be_visible()
        expect(job.locator("progress")).not_to_have_js_property("value", 0)
        job.get_by_text("Cancel").click()
        expect(job).to_be_hidden()
        assert "projections" not in served.saved()

        page.fill("#steps", "10")
        drop(page, {"me.png": photograph()})
        shows(page, "--projected-w")
        expect(page.locator("#origin")).to_have_text("me.png")
        control(page, "pca-0").fill("2")
        again = made_by(shows(page, "--edit=pca-0=2"), tmp_path / "again")
        assert levels_apart(on_stage(page), pixels(again)) <= 1
        expect(page.locator("#problem")).to_be_hidden()


def test_a_timeline_is_arranged_previewed_and_rendered(plain, visit, tmp_path):
    with serving(plain, tmp_path / "studio") as served:
        page = visit(served)
        expect(page.locator("#render")).to_be_disabled()
        keep(page, "#add-keyframe", 1, 2, 3, 4)
        control(page, "Remove keyframe 4").click()
        control(page, "Seconds after keyframe 1").fill("0.5")
        control(page, "Move keyframe 3 earlier").click()
        control(page, "Easing").select_option("smooth")
        page.fill("#fps", "10")
        page.keyboard.press("Tab")
        control(page, "Frame").fill("5")
        third = generated(plain, tmp_path / "out", [3])[0]
        eventually(lambda: levels_apart(on_stage(page), third) <= 1)

        page.click("#play")
        eventually(lambda: int(control(page, "Frame").input_value()) > 10)
        eventually(lambda: int(control(page, "Frame").input_value()) < 10)  # it loops
        page.click("#play")
        shows(page, "--seeds=4")

        page.click("#render")
        film = downloaded(page, page.get_by_text("Download film-001.mp4"))
        expect(page.locator("video")).to_have_js_property("duration", 4.5)
        control(page, "Remove keyframe 1").click()  # the film's command must not follow
        is_saved(page)
        assert film.read_bytes() == made_by(page.locator(".film code").text_content(), tmp_path / "again").read_bytes()


def test_snapshots_are_followed_during_training_and_a_damaged_one_is_passed_over(run_folder, visit, tmp_path):
    first, second, _ = snapshots_in(run_folder)
    second.write_bytes(second.read_bytes()[:-10])
    with serving(run_folder, tmp_path / "studio") as served:
        page = visit(served)
        keep(page, "#favourite", 1)
        chosen = shows(page, "--seeds=1") and on_stage(page)
        run(resume=run_folder, kimg=0.032)
        shows(page, "000000.032")
        page.locator("#snapshot").fill("0")
        again = made_by(shows(page, first.name), tmp_path / "again")
        assert levels_apart(on_stage(page), pixels(again)) <= 1
        expect(page.locator("#follow")).not_to_be_checked()
        page.locator("#snapshot").fill("1")
        expect(page.locator("#problem")).to_contain_text(f"{second.name} is damaged")
        shows(page, "000000.032")
        page.get_by_role("tab", name="Favourites").click()
        control(page, "Favourite 1").click()
        eventually(lambda: levels_apart(on_stage(page), chosen) == 0)


def test_work_done_while_the_studio_is_stopped_is_saved_after_a_restart(plain, visit, tmp_path):
    with serving(plain, tmp_path / "studio") as served:
        page = visit(served)
        keep(page, "#favourite", 1)
        is_saved(page)
    keep(page, "#favourite", 2)
    expect(page.locator("#offline")).to_contain_text("The studio has stopped")
    expect(page.locator("#saved")).to_have_text("Not saved yet")
    with serving(plain, tmp_path / "studio", served.port):  # as when a tunnel comes back
        is_saved(page)
        expect(page.locator("#offline")).to_be_hidden()
        shows(page, "--seeds=2")
    keep(page, "#favourite", 3)
    with serving(plain, tmp_path / "studio", served.port, token="another") as restarted:
        expect(page.locator("#offline")).to_contain_text("new address")
        page.close()
        page = visit(restarted)
        shows(page, "--seeds=3")
        is_saved(page)
        assert kept_seeds(restarted) == [1, 2, 3]


def test_two_pages_lose_none_of_each_others_work(plain, visit, tmp_path):
    with serving(plain, tmp_path / "studio") as served:
        one, other = visit(served), visit(served)
        keep(one, "#favourite", 1)
        expect(other.locator("#favourite")).to_have_attribute("aria-pressed", "true")
        other.route("**/sync", lambda route: route.abort())
        one.click("#favourite")
        keep(one, "#favourite", 2)
        is_saved(one)
        keep(other, "#favourite", 3)
        other.unroute("**/sync")
        is_saved(other)
        assert kept_seeds(served) == [2, 3]


def test_two_pages_lose_none_of_each_others_keyframes(plain, visit, tmp_path):
    with serving(plain, tmp_path / "studio") as served:
        one, other = visit(served), visit(served)
        keep(one, "#add-keyframe", 1, 2, 3)
        expect(other.locator(".keyframe")).to_have_count(3)
        other.route("**/sync", lambda route: route.abort())
        control(one, "Move keyframe 3 earlier").click()
        keep(one, "#add-keyframe", 4)
        is_saved(one)
        control(other, "Seconds after keyframe 1").fill("5")
        keep(other, "#add-keyframe", 2)  # a second time
        other.unroute("**/sync")
        is_saved(other)
        keyframes = [(each["picture"]["seed"], each["seconds"]) for each in served.saved()["timeline"]["keyframes"]]
        assert keyframes == [(1, 5), (3, 2), (2, 2), (4, 2), (2, 2)]


def test_a_favourite_outlasts_its_snapshot_and_a_label_is_typed(run_folder, visit, tmp_path):
    first = snapshots_in(run_folder)[0]
    with serving(run_folder, tmp_path / "studio") as served:
        served.save(favourites=[{"picture": {"label": "0"}, "snapshot": "pruned long ago"}])
        page = visit(served)
        page.locator("#snapshot").fill("0")
        control(page, "Label vector").fill("1, 2")
        page.keyboard.press("Enter")
        expect(page.locator("#problem")).to_contain_text("have 3 values")
        control(page, "Label vector").fill("0.5,0.5,0")
        page.keyboard.press("Enter")
        shows(page, first.name, "--class=0.5,0.5,0")
        before = on_stage(page)
        page.click("#favourite")
        is_saved(page)
        first.unlink()
        page.get_by_role("tab", name="Favourites").click()
        expect(page.locator(".gone")).to_have_count(1)
        control(page, "Favourite 1").click()
        expect(page.locator("#problem")).to_contain_text("which is gone")
        shows(page, "--class=0 ")
        control(page, "Favourite 2").click()
        shows(page, "--class=0.5,0.5,0")
        assert levels_apart(before, on_stage(page)) == 0


def test_deleting_is_undone_from_the_notice_or_from_another_pages_trash(plain, visit, tmp_path):
    with serving(plain, tmp_path / "studio") as served:
        served.upload(photograph(), steps=1)
        served.ended_job()
        served.ask("render", {"timeline": {"keyframes": [{"picture": {}, "seconds": 0.1}]}, "suffix": "gif"})
        page, other = visit(served), visit(served)
        page.get_by_role("tab", name="Photographs").click()
        for name in ("film-001.gif", "me.png", "pca-3"):
            control(page, f"Delete {name}").click()
            expect(control(page, f"Delete {name}")).to_have_count(0)
        control(page, "Undo the removal").click()
        expect(control(page, "pca-3")).to_be_visible()
        other.click("#trash summary")
        control(other, "Restore me.png").click()
        expect(control(page, "Edit me.png")).to_be_visible()
        other.click("#empty-trash")
        eventually(lambda: not list(served.folder.glob("film-*")))
        assert (served.folder / "photo-001.png").exists()

        thumbnail = control(page, "Edit me.png").locator("img[src]").get_attribute("src")
        control(page, "Delete me.png").click()
        expect(page.locator("#trash-count")).to_have_text("1")
        page.click("#trash summary")
        page.click("#empty-trash")
        expect(page.locator("#trash-count")).to_have_text("0")
        served.upload(photograph(seed=1), steps=1)  # it is photo-001 again
        expect(control(page, "Edit me.png").locator("img[src]")).not_to_have_attribute("src", thumbnail)


def test_a_fast_slider_asks_only_for_its_newest_value(plain, visit, tmp_path, monkeypatch):
    with serving(plain, tmp_path / "studio") as served:
        page, draw, amounts = visit(served), served.studio.picture, []

        def noted(snapshot, spec, _in_full):
            amounts.extend(edit.amount for edit in spec.edits)
            time.sleep(0.05)
            return draw(snapshot, spec)

        monkeypatch.setattr(served.studio, "picture", noted)
        control(page, "pca-0").evaluate(
            "(input) => { for (let i = 1; i <= 60; i++) { input.value = i / 20; input.oninput(); } }"
        )
        shows(page, "pca-0=3.0")
        assert amounts == [0.05, 3]


@pytest.mark.parametrize("width", [1366, 320])
def test_names_stay_text_and_the_page_fits(width, visit, tmp_path):
    network = write_network(tmp_path / "a & b.safetensors", DataShape(16, 16, 3, 2, (MARKUP, "x" * 300)))
    with serving(network, tmp_path / "studio") as served:
        served.ask(
            "directions",
            {"method": "sets", "name": MARKUP, "start": [{"label": MARKUP}], "end": [{"label": "x" * 300}]},
        )
        page = visit(served)
        page.set_viewport_size({"width": width, "height": 700})
        drop(page, {MARKUP: photograph()})
        expect(page.locator("#origin")).to_have_text(MARKUP)
        expect(page.locator("#class option").first).to_have_text(MARKUP)
        control(page, MARKUP).fill("1")
        page.click("#add-keyframe")
        made_by(shows(page, "--edit"), tmp_path / "again")
        expect(page.locator("img[src=x]")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        control(page, MARKUP).scroll_into_view_if_needed()
        expect(page.locator("#picture")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("cfg", ["dcgan", "ddpm"])
def test_controls_that_a_network_lacks_are_absent(cfg, trained, visit, tmp_path):
    with serving(trained(cfg), tmp_path / "studio") as served:
        page = visit(served)
        expect(page.locator("#sliders *, #mix-seed, #directions, #photos, .corner")).to_have_count(0)
        expect(page.locator("#class")).to_have_count(int(bool(served.studio.about()["classes"])))
        expect(page.locator("#show")).to_have_count(int(cfg == "dcgan"))
        keep(page, "#favourite", 2)
        shows(page, "--seeds=2")
        expect(page.locator("#problem")).to_be_hidden()
