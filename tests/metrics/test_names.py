import pytest

from dnnlib.errors import SteadyGANError
from training.metrics.names import parse_metric, parse_metrics


@pytest.mark.parametrize(
    ("name", "kind", "count", "full"),
    [
        ("fid50k_full", "fid", 50_000, True),
        ("fid2k", "fid", 2000, False),
        ("kid50k_full", "kid", 50_000, True),
        ("is50k", "is", 50_000, False),
        ("pr50k3_full", "pr", 50_000, True),
        ("pr503", "pr", 503, False),
        ("ppl2_wend", "ppl", 50_000, False),
        ("ppl_zfull_2k", "ppl", 2000, False),
        ("fd500", "fd", 500, False),
        ("mem1k", "mem", 1000, False),
        ("eqt50k_int", "eqt", 50_000, False),
        ("eqt500_frac", "eqt", 500, False),
        ("eqr50k", "eqr", 50_000, False),
    ],
)
def test_names_carry_their_counts(name, kind, count, full):
    metric = parse_metric(name)
    assert (metric.label, metric.kind, metric.count, metric.full) == (name, kind, count, full)


def test_a_name_may_be_in_any_case_and_a_network_keeps_its_own():
    assert parse_metric("FID50K_Full") == parse_metric("fid50k_full")
    assert parse_metric("FD2k:My/Net").network == "My/Net"


def test_the_neighbour_follows_the_count():
    assert [parse_metric(name).neighbour for name in ("pr2k5", "pr2k", "pr505")] == [5, 3, 3]


def test_another_network_gets_a_label_of_its_own():
    metric = parse_metric("fd2k:C:\\nets\\my net\\")
    assert (metric.label, metric.network, metric.kind) == ("fd2k-my_net", "C:\\nets\\my net\\", "fd")
    assert parse_metric("fd2k:facebook/dinov2-small") == parse_metric("fd2k")
    assert parse_metric("fid2k:weights.pth").label == "fid2k"


@pytest.mark.parametrize("name", ["", "fid", "fid2k:", "is2k_full", "eqt50k", "eqr0", "fd1", "is19", "fd99999k"])
def test_bad_names(name):
    with pytest.raises(SteadyGANError, match=r"There is no metric|must be from"):
        parse_metric(name)


def test_repeats_merge_and_clashes_are_refused():
    assert len(parse_metrics(["fd2k", " fd2k"])) == 1
    with pytest.raises(SteadyGANError, match="both be called fd2k-net"):
        parse_metrics(["fd2k:a/net", "fd2k:b/net"])
