import pytest

from tests.report.folders import add_ticks, make_run, tick

KIMG = [0, 10, 20, 30, 40]


def findings(folder):
    return [" ".join(map(str, finding.values())) for finding in tick(folder)["runs"][0]["findings"]]


def findings_for(tmp_path, name, values, kimg=KIMG, **options):
    folder = make_run(tmp_path / "run", **options)
    add_ticks(folder, kimg, {name: values})
    return findings(folder)


def test_p_stuck_high(tmp_path):
    (text,) = findings_for(tmp_path, "Progress/augment", [0, 0.5, 0.85, 0.9, 1])
    assert "p is stuck high" in text and "since 20 kimg" in text and "--mirror=1" in text


@pytest.mark.parametrize(
    ("values", "mode"), [([0, 0.2, 0.5, 0.9, 0.9], "ada"), ([0.9, 0.9, 0.9, 0.9, 0.7], "ada"), ([0.9] * 5, "fixed")]
)
def test_p_that_is_briefly_high_has_come_down_or_was_chosen(tmp_path, values, mode):
    assert findings_for(tmp_path, "Progress/augment", values, **{"augment.mode": mode}) == []


@pytest.mark.parametrize("mode", ["ada", "noaug"])
def test_overfitting(tmp_path, mode):
    (text,) = findings_for(tmp_path, "Loss/signs/real", [0, 0.6, 0.92, 0.95, 0.99], **{"augment.mode": mode})
    assert "overfitting" in text and "Since 20 kimg" in text
    assert ("--aug=ada" in text) == (mode == "noaug")


@pytest.mark.parametrize(
    ("sign", "kimg", "count"), [(0.6, KIMG, 1000), (0.95, KIMG, 60000), (0.95, [0, 1, 2, 3, 4], 50)]
)
def test_no_overfitting_if_balanced_unseen_or_young(tmp_path, sign, kimg, count):
    assert findings_for(tmp_path, "Loss/signs/real", [sign] * 5, kimg, pictures=count) == []


def test_skipped_updates(tmp_path):
    (text,) = findings_for(tmp_path, "Progress/skipped", [0, 1, 7, 7, 7])
    assert "7 update(s)" in text and "by 20 kimg" in text


def test_no_skipped_updates(tmp_path):
    assert findings_for(tmp_path, "Progress/skipped", [0] * 5) == []


def test_no_advice_to_mirror_a_mirrored_run(tmp_path):
    (text,) = findings_for(tmp_path, "Progress/augment", [0.9] * 5, **{"data.mirror": True})
    assert "--mirror" not in text
