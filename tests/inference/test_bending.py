"""`--bend`, in pictures, in films and on the timeline."""

import json

import numpy as np
import pytest
import torch

from tests.inference.networks import frames_at, generated, levels_apart, make_film, names_in, refusal
from tests.support import REFERENCE
from training.inference.edit.bending import bent
from training.inference.edit.spec import BENDS, Bend
from training.inference.load import load_sampler
from training.networks.interfaces import FeatureLayer

MAPS = torch.randn(2, 3, 4, 8, generator=torch.Generator().manual_seed(0))


class OneLayer(torch.nn.Identity):
    def feature_layers(self):
        return [FeatureLayer(self, 3)]


def bent_maps(*bends, maps=MAPS):
    with bent(G := OneLayer(), [bends] * len(maps)):
        return G(maps)


def test_each_kind_does_what_its_name_says():
    close = torch.testing.assert_close
    close(bent_maps(Bend("shift-x", 0.25, 0))[..., 2:], MAPS[..., :-2])
    close(bent_maps(Bend("shift-y", 0.25, 0))[..., 1:, :], MAPS[..., :-1, :])
    close(bent_maps(Bend("turn", 90, 0))[..., 2:6], MAPS[..., 2:6].rot90(1, (2, 3)))  # anticlockwise, and not skewed
    ramp = torch.linspace(-1, 1, 8).expand(1, 3, 4, 8)
    close(bent_maps(Bend("scale", 2, 0), maps=ramp), ramp / 2)
    close(bent_maps(Bend("mute", 0.75, 0)), MAPS / 4)
    close(bent_maps(Bend("invert", 1, 0), maps=ramp + 3), 3 - ramp)
    close(bent_maps(Bend("threshold", 0.5, 0), maps=5 * ramp), 5 * ramp * torch.tensor([1, 1, 0, 0, 0, 0, 1, 1]))


@pytest.mark.parametrize("kind", BENDS)
def test_only_the_chosen_channels_change_and_a_small_amount_changes_little(kind):
    changed = bent_maps(Bend(kind, 0.5, 0, (0, 2)))
    assert changed[:, 1].equal(MAPS[:, 1]) and changed[:, ::2].equal(bent_maps(Bend(kind, 0.5, 0))[:, ::2])
    assert not changed.equal(MAPS)
    torch.testing.assert_close(bent_maps(Bend(kind, BENDS[kind][1] + 1e-5, 0)), MAPS, atol=1e-3, rtol=0)


def test_the_order_in_which_bends_are_listed_does_not_matter():
    bends = Bend("shift-x", 0.3, 0), Bend("turn", 40, 0)
    assert bent_maps(*bends).equal(bent_maps(*reversed(bends)))


@pytest.mark.parametrize("name", ["ada-grey16.pkl", "sg3r-rgb32.pkl"])
def test_a_film_is_bent_as_a_picture_is(name, tmp_path):
    network, bends = REFERENCE / name, [str(Bend("turn", 30, 1)), str(Bend("mute", 1, 2, (0, 1, 3)))]
    plain = generated(network, tmp_path, [1, 2])
    pictures = generated(network, tmp_path, [1, 2], *(f"--bend={bend}" for bend in bends))
    film = make_film(load_sampler(network, "cpu"), seeds=[1, 2], w_frames=1, bend=bends)
    assert bends[1] == "mute=1@2:0-1,3" and levels_apart(frames_at(film, [0, 1]), pictures) <= 1 < levels_apart(
        plain, pictures
    )
    assert np.array_equal(generated(network, tmp_path, [1, 2], "--bend=scale=1@0", "--bend=turn=0@1"), plain)


@pytest.mark.parametrize("easing", ["linear", "spline"])
def test_on_the_timeline_a_bend_grows_from_nothing(networks, easing, tmp_path):
    bends = [{"kind": "scale", "amount": 2, "layer": 2}, {"kind": "mute", "amount": 1, "layer": 1, "channels": [0, 1]}]
    shots = [{"picture": {"seed": 1, "bends": own}, "seconds": 4} for own in ([], bends, bends)]
    (tmp_path / "x.json").write_text(json.dumps({"timeline": {"keyframes": shots, "easing": easing, "fps": 1}}))
    frames = np.stack([*make_film(load_sampler(networks["rgb"], "cpu"), keyframes=tmp_path / "x.json")])  # one batch
    amounts = {0: (1, 0), 4: (2, 1)} | ({2: (1.5, 0.5)} if easing == "linear" else {6: (2.25, 1)})
    for frame, (scale, mute) in amounts.items():
        expected = generated(networks["rgb"], tmp_path, [1], f"--bend=scale={scale}@2", f"--bend=mute={mute}@1:0-1")
        assert levels_apart(frames[frame], expected[0]) <= 1


@pytest.mark.parametrize(
    ("bend", "message"),
    [
        ("turn=30", "as in turn=30@2"),
        ("twist=1@0", "must be one of scale, turn"),
        ("turn=30@5", "this network has 0 to 4"),
        ("mute=1@4:4", "layer 4 has 0 to 3"),
        ("scale=0@1", "from 0.01 to 100"),
        ("mute=nan@1", "from 0 to 1"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(networks, bend, message, tmp_path):
    for line in (["generate", f"--outdir={tmp_path}"], ["video", f"--output={tmp_path / 'a' / 'a.gif'}"]):
        assert message in refusal(*line, f"--network={networks['rgb']}", "--seeds=0", f"--bend={bend}")
    assert names_in(tmp_path) == []
