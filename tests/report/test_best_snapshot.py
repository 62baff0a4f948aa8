import shlex

import pytest

from tests.report.folders import add_grid, add_result, add_ticks, make_run, pictures, tick


@pytest.fixture
def folder(tmp_path):
    """Its best snapshot is from 3.5 kimg, whose grid the slider leaves out."""
    folder = make_run(tmp_path / "it's $(a) run")
    add_ticks(folder, [0, 40])
    for name in [*(f"fakes{kimg:06d}.png" for kimg in range(1, 41)), "fakes000003_500.png"]:
        add_grid(folder, name, pictures(4), columns=2)
    for kimg, value in {3: 5, 3.5: 2, 40: 3}.items():
        add_result(folder, "fd8", kimg, {"fd8": value})
    return folder


def test_the_page_has_the_best_grid_its_score_and_its_commands(folder):
    (run,) = tick(folder)["runs"]
    assert run["best"]["facts"] == [["Best snapshot", "3.5 kimg"], ["fd8 (lower is better)", "2"]]
    assert run["best"]["grid"]["name"] == "fakes000003_500.png" and run["best"]["grid"] not in run["fakes"]
    generate, check = (shlex.split(command) for _, command in run["commands"])
    assert generate == ["steadygan", "generate", "--network=.:best", "--seeds=0-63", "--outdir=out"]
    assert check == ["steadygan", "metrics", "--network=.:best", "--metrics=mem1k"]


@pytest.mark.parametrize(
    ("kimg", "ratio", "copies", "evidence"),
    [(3.5, 1.1, 0, None), (3.5, 0.9, 0.05, "At 3.5 kimg, the best snapshot, 5.0%"), (40, 0.5, 0, "At 40 kimg, 0.0%")],
)
def test_copying(folder, kimg, ratio, copies, evidence):
    add_result(folder, "mem1k", kimg, {"mem1k_ratio": ratio, "mem1k_copies": copies})
    (run,) = tick(folder)["runs"]
    assert run["summary"]["title"].startswith("Copying") == bool(evidence)
    assert run["summary"]["evidence"].startswith(evidence or "fd8")
    assert ("mem1k" in run["commands"][-1][1]) == (kimg != 3.5)


def test_every_result_says_which_way_is_better(tmp_path):
    folder = make_run(tmp_path / "run")
    ways = dict.fromkeys(("fid2k", "kid2k", "fd2k-net", "kd2k", "ppl2_wend", "mem1k_copies"), "Lower")
    ways |= dict.fromkeys(("is1k_mean", "pr2k_recall", "cas"), "Higher") | {"mem1k_ratio": "About", "is1k_std": "The"}
    add_result(folder, "x", 1, dict.fromkeys(ways, 1))
    assert {chart["title"]: chart["hint"].split()[0] for chart in tick(folder)["sections"][0]["charts"]} == ways


def test_a_run_without_scores_says_how_to_get_them_where_it_can(tmp_path):
    assert tick(make_run(tmp_path / "a"))["runs"][0]["commands"][0][1].endswith(" --all")
    assert tick(make_run(tmp_path / "b", recipe="pix2pix"))["runs"][0]["commands"] == []
    assert tick(make_run(tmp_path / "c", **{"privacy.epsilon": 1}))["runs"][0]["commands"] == []
