import json
import shutil

import pytest
from PIL import Image

from tests.metrics.standin import EVERY_KIND
from tests.support import REFERENCE, cli, make_zip, read_lines, run_tiny
from training.engine.snapshot import write_snapshot
from training.inference.load import read_network
from training.metrics import features

GREY, CONDITIONAL = REFERENCE / "ada-grey16.pkl", REFERENCE / "sg3-cond-rgb32.pkl"
pytestmark = pytest.mark.usefixtures("standin")


def command(network, names, *flags):
    return cli("metrics", f"--network={network}", f"--metrics={names}", "--device=cpu", *flags)


def measured(*arguments):
    result = command(*arguments)
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture
def grey_zip(tmp_path):
    return make_zip(tmp_path / "grey.zip", channels=1)


@pytest.fixture
def folder(plain_run, tmp_path):
    return shutil.copytree(plain_run, tmp_path / "run")


def test_real_features_are_cached_by_content_and_network(standin, grey_zip, tmp_path, monkeypatch):
    monkeypatch.setattr(features, "PART_SIZE", 32)

    def distance_and_reals_seen(data, name="fd10_full"):
        standin.pictures_seen = 0
        (record,) = measured(GREY, name, f"--data={data}")
        return *record["results"].values(), standin.pictures_seen - 10

    first, seen = distance_and_reals_seen(grey_zip)
    assert seen == 50
    assert distance_and_reals_seen(shutil.copy(grey_zip, tmp_path / "moved.zip")) == (first, 0)
    assert distance_and_reals_seen(grey_zip, "fd10_full:other")[1] == 50

    for path in (tmp_path / "cache" / "features").iterdir():
        path.write_bytes(path.read_bytes()[:-4] + b"oops")
    assert distance_and_reals_seen(grey_zip) == (first, 50)

    replaced, seen = distance_and_reals_seen(make_zip(grey_zip, channels=1, seed=1))
    assert seen == 50 and replaced != pytest.approx(first, rel=1e-3)


def test_an_unwritable_cache_is_only_a_warning(grey_zip, tmp_path):
    (tmp_path / "cache").touch()
    result = command(GREY, "fd10", f"--data={grey_zip}")
    assert result.exit_code == 0 and "not cached" in result.stderr


def test_metrics_on_one_network_share_their_pictures(standin, grey_zip):
    measured(GREY, "fid20,kid20,is20", f"--data={grey_zip}")
    assert standin.pictures_seen == 20 + 20


def test_the_run_gives_the_data_and_takes_the_results(folder, tiny_zip):
    def reals_used(*arguments):
        return [(record["num_real"], record["mirror"]) for record in measured(folder, *arguments)]

    assert reals_used("fd200,fd20,fd20_full") == [(100, True), (20, True), (50, False)]
    assert reals_used("fd200", "--mirror=0") == reals_used("fd200", f"--data={tiny_zip}") == [(50, False)]
    with (folder / "metric-fd20.jsonl").open("a") as file:
        file.write('{"cut short')
    (printed,) = measured(folder, "fd20")
    assert json.loads((folder / "metric-fd20.jsonl").read_text().splitlines()[-1]) == printed
    assert [line["kimg"] for line in read_lines(folder / "metric-fd200.jsonl")] == [0.032] * 3


def test_rectangular_rgba_with_a_subset_and_changed_data(tmp_path):
    data = tmp_path / "wide.zip"

    def make_data(seed):
        source = make_zip(tmp_path / "source.zip", size=(16, 8), channels=4, seed=seed)
        assert cli("dataset", f"--source={source}", f"--dest={data}", "--channels=4", "--force").exit_code == 0

    make_data(0)
    folder = run_tiny(data, tmp_path, 1, subset=30, aug="noaug")
    records = {record["metric"]: record for record in measured(folder, EVERY_KIND)}
    assert list(records) == EVERY_KIND.split(",")
    assert (records["mem40"]["num_real"], records["fid40_full"]["num_real"]) == (30, 50)
    with Image.open(folder / records["mem40"]["picture"]) as picture:
        assert picture.mode == "RGBA"
    make_data(1)
    assert "has changed since training" in command(folder, "fd8").stderr
    data.unlink()
    assert "Give its place with --data" in command(folder, "fd8").stderr


def test_nvidia_pickles(grey_zip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(measured(GREY, "is20,ppl_wend_4")) == 2  # they need no data
    (record,) = measured(GREY, "mem8", f"--data={grey_zip}")
    assert record["kimg"] is None and (tmp_path / record["picture"]).is_file()
    assert not list(REFERENCE.glob("metric-*"))

    (tmp_path / "training_options.json").write_text("{}")
    classes = read_network(CONDITIONAL)[1].model.shape.label_dim
    data = make_zip(tmp_path / "labelled.zip", size=(32, 32), classes=classes)
    measured(shutil.copy(CONDITIONAL, tmp_path / "network-snapshot-000200.pkl"), "fd8", f"--data={data}")
    assert read_lines(tmp_path / "metric-fd8.jsonl")[0]["kimg"] == 200


def test_a_pickle_names_its_data(grey_zip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "data.zip is not there" in command(GREY, "fd8").stderr
    shutil.copy(grey_zip, "data.zip")
    assert measured(GREY, "fd8_full")[0]["results"] == measured(GREY, "fd8_full", f"--data={grey_zip}")[0]["results"]


def test_the_picture_spares_a_photograph(standin, grey_zip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (9, 9)).save("nearest-mem8-ada-grey16.png")
    assert "add --force" in command(GREY, "mem8", f"--data={grey_zip}").stderr and not standin.pictures_seen
    for flags in (["--force"], []):
        assert measured(GREY, "mem8", f"--data={grey_zip}", *flags)[0]["picture"] == "nearest-mem8-ada-grey16.png"


def test_missing_or_unfitting_data(tiny_zip, tmp_path):
    for pickle, name, words in [(GREY, "fd8", "Give one with --data"), (CONDITIONAL, "is20", "labels are drawn from")]:
        assert cli("export", f"--network={pickle}", f"--output={tmp_path / 'g.pkl'}", "--force").exit_code == 0
        assert words in command(tmp_path / "g.pkl", name).stderr
    assert "is 16x16 RGB, but the network makes 16x16 grey" in command(GREY, "fd8", f"--data={tiny_zip}").stderr


def test_a_failure_sets_the_exit_status_and_keeps_the_other_results(folder):
    result = command(folder, "fd8:broken,kd8")
    assert result.exit_code == 1 and "fd8-broken failed" in result.stderr
    assert json.loads(result.stdout)["metric"] == "kd8"


def test_a_diverged_generator_gets_no_figure(folder):
    path, snapshot = read_network(folder)
    snapshot.model.tensors["G_ema.mapping.fc0.bias"].fill_(float("nan"))
    write_snapshot(path, snapshot)
    result = command(folder, "fd8,ppl2_wend_4")
    assert result.stderr.count("not finite") == 2 and not result.stdout
