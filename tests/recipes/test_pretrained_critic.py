"""`critic.backbone`, with timm's smallest network."""

import pytest

from dnnlib.errors import SteadyGANError
from tests.recipes.cases import all_cases
from tests.support import assert_identical, largest_difference, read_lines, run, run_tiny, tensors_of
from training.engine.folder import snapshots_in

pytest.importorskip("timm")
CRITIC = {"critic.backbone": "test_resnet", "critic.backbone_weights": "random"}
LEFT_OUT = ("ddpm", "classifier", "lsgan", "sngan", "fastgan_lite", "prints")  # the last always has such a critic
GANS = [case for case in all_cases() if case.cfg not in LEFT_OUT]


@pytest.mark.slow
@pytest.mark.parametrize("case", GANS, ids=lambda case: case.cfg)
def test_it_teaches_any_gan_on_any_split_and_its_backbone_stays(case, tmp_path):
    data = case.data(tmp_path)
    flags = case.flags(data, tmp_path, precision="fp64", set=CRITIC)
    whole = run(**flags, batch_gpu=1024, tick=0.001, snap=1)
    first, last = (tensors_of(snapshots_in(whole)[index]) for index in (0, -1))
    moved = {key for key in first if not first[key].equal(last[key])}
    assert {key for key in first if key.startswith("critic_pretrained") and key.endswith("weight")} <= moved
    backbone = {key for key in first if key.startswith("pretrained") and first[key].any()}
    assert backbone and not backbone & moved
    plain = tensors_of(run(**case.flags(data, tmp_path, precision="fp64")))
    assert max(float((plain[key] - last[key]).abs().max()) for key in plain if key.startswith("G.")) > 1e-6
    smallest = 1 if case.cfg in ("pix2pix", "cyclegan", "singan") else 4
    assert largest_difference(run(**flags, batch_gpu=smallest), whole) < 1e-9
    assert_identical(run(resume=snapshots_in(whole)[1], tick=1000), whole)


def test_it_has_statistics_of_its_own_and_no_r1(tiny_zip, tmp_path):
    names = read_lines(run_tiny(tiny_zip, tmp_path, 1, set=CRITIC) / "stats.jsonl")[0]
    assert "Loss/pretrained/signs/real" in names and "Loss/r1_penalty" in names
    assert "Loss/pretrained/r1_penalty" not in names


def test_a_wrong_name_is_blamed_on_its_setting(tiny_zip, tmp_path):
    with pytest.raises(SteadyGANError, match=r"critic\.backbone=nothing is not among timm's"):
        run_tiny(tiny_zip, tmp_path, 1, set={"critic.backbone": "nothing"})
