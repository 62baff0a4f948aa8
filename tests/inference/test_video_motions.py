"""The motions and effects of `steadygan video`, as films."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from dnnlib.errors import SteadyGANError
from dnnlib.images import tile
from tests.inference.networks import (
    CONDITIONAL_PICKLE,
    GREY_PICKLE,
    frames_at,
    levels_apart,
    make_film,
    names_in,
    refusal,
    succeed,
)
from tests.support import REFERENCE
from training.data.shape import DataShape
from training.inference.edit.pose import Pose
from training.inference.labels import class_label
from training.inference.load import load_sampler
from training.inference.sampling import seed_styles, to_pixels
from training.inference.video import curves, walk
from training.inference.video.curves import Pace
from training.inference.video.keyframes import through_keyframes
from training.networks.interfaces import LatentSampler, SamplingOptions, StyleSampler

EASINGS = ("spline", "linear", "smooth")
KINDS = ("snapshot", "stylegan2-pickle", "stylegan3-pickle", "no-styles")


class Plain(LatentSampler):
    """Has no styles, and its picture shows the latent, the label, the truncation and noise from the seed."""

    accepts = ("trunc",)

    def __init__(self):
        super().__init__()
        self.shape, self.z_dim = DataShape(4, 4, 3, 3), 16
        self.weight = torch.nn.Parameter(torch.randn(19, 48, generator=torch.Generator().manual_seed(0)) / 10)

    def render(self, z, labels, seeds, options):
        z = z if options.trunc is None else z * options.trunc
        return (torch.cat([z, 3 * labels], 1) @ self.weight + self.noise(seeds, None, 48) / 10).view(-1, 3, 4, 4)


@pytest.fixture(scope="module")
def loaded(networks):
    files = networks["named"], CONDITIONAL_PICKLE, REFERENCE / "sg3t-cond-rgb32.pkl"
    return dict(zip(KINDS, [*(load_sampler(path, "cpu") for path in files), Plain()], strict=True))


@pytest.fixture(params=KINDS)
def G(loaded, request):
    return loaded[request.param]


@pytest.fixture
def written(monkeypatch):
    """Runs the command, and gives its frames and their rate."""

    def run(network, *flags):
        kept = []
        monkeypatch.setattr(
            walk, "write_video", lambda _, frames, __, fps, ___: kept.extend([np.stack([*frames]), fps])
        )
        succeed("video", f"--network={network}", "--output=unwritten.webp", *flags)
        return kept

    return run


def picture(G, seed, label=1, **options):
    return to_pixels(G.sample([seed], class_label(G, label), SamplingOptions(**options)))[0]


def pose(G, seed, label=1, **options):
    vector, styled = class_label(G, label), isinstance(G, StyleSampler)
    point = seed_styles(G, [seed], vector, options.get("trunc", 1.0)) if styled else G.latents([seed])
    return Pose(point[0], vector[0], seed, SamplingOptions(**options))


def steps_of(values):
    """From each frame to the next, and last from the end to the start."""
    values = np.asarray(values, float).reshape(len(values), -1)
    return np.linalg.norm(np.roll(values, -1, 0) - values, axis=1)


def assert_closes(film):
    """The step across the join is like those on either side of it."""
    before, across, after, _ = steps_of(frames_at(film, [len(film) - 2, len(film) - 1, 0, 1]))
    assert 0 < across <= 1.5 * max(before, after)


def points_of(film):
    return np.stack([film.pose(frame, 0).point.numpy() for frame in range(len(film))])


@pytest.mark.parametrize("motion", ["circle", "noise"])
def test_a_loop_starts_at_its_seeds_leaves_them_and_closes(G, motion):
    film = make_film(G, seeds=[3, 4], motion=motion, frames=60, label=1, truncation=0.8)
    first, halfway = frames_at(film, [0, 30])
    assert len(film) == 60 and levels_apart(first, np.hstack([picture(G, seed, trunc=0.8) for seed in (3, 4)])) <= 1
    assert levels_apart(first, halfway) > 10
    assert_closes(film)


@pytest.mark.parametrize("diameter", [0.1, 1, 2])
def test_a_circle_has_its_diameter_an_even_speed_and_the_latents_length(diameter):
    z = np.random.default_rng(0).normal(size=16)
    points = np.stack(list(map(curves.circle(z, 0, diameter), np.arange(40) / 40))) / np.linalg.norm(z)
    assert np.allclose(np.linalg.norm(points, axis=1), 1)
    assert np.allclose(np.linalg.norm(points[:20] - points[20:], axis=1), diameter)
    assert np.allclose(steps_of(points), diameter * np.sin(np.pi / 40))


@pytest.mark.parametrize("diameter", [0.5, 3, 20])
def test_a_noise_loop_is_as_long_as_its_circle_and_has_no_jump(diameter):
    z = np.random.default_rng(0).normal(size=512)
    points = np.stack(list(map(curves.noise_loop(z, 0, diameter), np.arange(500) / 500))) / np.linalg.norm(z)
    steps = steps_of(points)
    assert np.allclose(np.linalg.norm(points, axis=1), 1) and steps.max() < 1.3 * steps.min()
    assert steps.sum() == pytest.approx(np.pi * diameter, rel=0.1)


def test_a_sweep_goes_to_the_other_truncation_and_back(G):
    film = make_film(G, seeds=[5], label=1, truncation=0.2, sweep=1.2, w_frames=4, easing="linear")
    expected = [picture(G, 5, trunc=trunc) for trunc in (0.2, 0.45, 1.2, 0.45)]
    assert len(film) == 8 and levels_apart(frames_at(film, [0, 1, 4, 7]), np.stack(expected)) <= 1


def test_a_sweep_in_a_morph_truncates_each_class_as_generate_does(loaded):
    G = loaded["snapshot"]
    film = make_film(G, seeds=[5], classes=["cat", "dog"], truncation=0.9, sweep=0.1, w_frames=2)
    assert (
        levels_apart(
            frames_at(film, [0, 2]), np.stack([picture(G, 5, "cat", trunc=0.9), picture(G, 5, "dog", trunc=0.1)])
        )
        <= 1
    )


def test_a_morph_shows_each_class_in_every_cell(G):
    film = make_film(G, seeds=[5, 6], grid=(1, 2), classes="2,0-1", w_frames=8, easing="linear")
    expected = [np.vstack([picture(G, seed, label) for seed in (5, 6)]) for label in (2, 0, 1)]
    if "0" in G.shape.class_names:  # the name wins over the number, but a range is of numbers
        assert levels_apart(frames_at(make_film(G, seeds=[5], classes="0,dog"), [0])[0], picture(G, 5, 2)) <= 1
    assert len(film) == 24 and levels_apart(frames_at(film, [0, 8, 16]), np.stack(expected)) <= 1
    assert_closes(film)


def test_seeds_and_classes_go_in_pairs(loaded):
    G = loaded["snapshot"]
    expected = [picture(G, seed, label) for seed, label in [(1, "cat"), (2, "dog"), (3, "cat")]]
    film = make_film(G, seeds=[1, 2, 3], classes=["cat", "dog"], w_frames=1)
    assert levels_apart(np.stack([*film]), np.stack(expected)) <= 1


@pytest.mark.parametrize("easing", EASINGS)
def test_a_keyframes_frame_is_its_picture(G, easing):
    moved = {"rotate": 20.0, "translate": (0.1, 0.0)} if "rotate" in G.accepts else {}
    stops = [(1, 0, {}), (2, 1, {"trunc": 0.5}), (3, 2, moved)]
    poses = [pose(G, seed, label, **options) for seed, label, options in stops]
    film = through_keyframes(G, poses, [30, 7, 40], easing)
    expected = np.stack([picture(G, seed, label, **options) for seed, label, options in stops])
    assert len(film) == 77 and levels_apart(frames_at(film, [37, 0, 30]), expected[[2, 0, 1]]) <= 1
    arrival, _ = steps_of(frames_at(film, [76, 0]))
    assert arrival <= 1.5 * max(steps_of(frames_at(film, [75, 76]))[0], steps_of(frames_at(film, [0, 1]))[0])


def test_options_and_noise_move_between_keyframes(loaded):
    def halfway(G, first, second):
        return frames_at(through_keyframes(G, [first, second], [2, 2], "linear"), [1])[0]

    G = loaded["stylegan3-pickle"]
    frame = halfway(G, pose(G, 1), pose(G, 1, rotate=40.0, translate=(0.2, -0.4)))
    assert levels_apart(frame, picture(G, 1, rotate=20.0, translate=(0.1, -0.2))) <= 1
    G = loaded["no-styles"]
    assert levels_apart(halfway(G, pose(G, 1), pose(G, 1, trunc=0.2)), picture(G, 1, trunc=0.6)) <= 1
    ends = [G.render(G.latents([1]), class_label(G, 1), [seed], SamplingOptions()) for seed in (1, 2)]
    frame = halfway(G, pose(G, 1), replace(pose(G, 1), seed=2))
    assert levels_apart(frame, to_pixels(sum(ends) / 2)[0]) <= 1 < levels_apart(frame, picture(G, 1))


def test_easings_differ_in_their_speed(loaded):
    G = loaded["snapshot"]
    poses = [pose(G, seed) for seed in range(3)]
    spline, *straight = (through_keyframes(G, poses, [100, 400, 200], easing) for easing in EASINGS)
    linear, smooth = (steps_of(points_of(film)) for film in straight)
    assert np.allclose(linear[:100], linear[0], rtol=1e-3)
    assert max(smooth[[0, 99, 100, 499, 500, 699]]) < 0.03 * smooth[50]
    for frame in (0, 100, 500):  # a tenth of a frame to each side, so that acceleration hardly shows
        before, after, _ = steps_of([spline.pose((frame + step) % 700, 0).point.numpy() for step in (-0.1, 0, 0.1)])
        assert before == pytest.approx(after, rel=0.01)


def test_very_uneven_keyframes_never_turn_time_back():
    pace = Pace([1, 500, 2, 3], "spline")
    assert (np.diff([*map(pace.time, range(pace.length)), 4]) > 0).all()


def test_layer_noise_loops_at_its_own_strength(loaded):
    G, seen = loaded["snapshot"], []
    film = make_film(G, seeds=[7], label=1, frames=24, loop_noise=True)
    assert levels_apart(frames_at(film, [0])[0], picture(G, 7, noise_mode="random")) <= 1
    assert_closes(film)
    with G.synthesis.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[1])):
        frames_at(film, range(24))
    assert np.allclose(seen[0].std(1), 1, atol=0.1) and steps_of(seen[0]).max() < 1.2 * steps_of(seen[0]).min()


@pytest.mark.parametrize("options", [{"motion": "circle"}, {"motion": "noise", "sweep": 0.5}, {"classes": [0, 1]}, {}])
def test_any_motion_can_be_steady(loaded, options):
    G = loaded["stylegan3-pickle"]
    source = {"seeds": [1], "label": None if "classes" in options else 1}
    options = options | (source if options else {"keyframes": seed_styles(G, [1, 2], class_label(G, 1), 1.0)})
    free, steady = (points_of(make_film(G, frames=4, steady=steady, **options)) for steady in (False, True))
    assert free[:, 0].std(0).max() > 1e-3 and not np.ptp(steady[:, 0], axis=0).any()
    assert np.array_equal(free[:, 1:], steady[:, 1:])


def test_the_steady_flag_holds_the_first_style(loaded, written):
    G = loaded["stylegan3-pickle"]
    ws = seed_styles(G, [1, 2], class_label(G, 1), 1.0).clone()
    ws[:, 0] = G.mapping.w_avg
    frames, _ = written(REFERENCE / "sg3t-cond-rgb32.pkl", "--seeds=1,2", "--class=1", "--w-frames=1", "--steady")
    assert levels_apart(frames, to_pixels(G.synthesize(ws))) <= 1 < levels_apart(frames[0], picture(G, 1))


def test_projections_are_dealt_to_cells_as_seeds_are(written, tmp_path):
    G = load_sampler(GREY_PICKLE, "cpu")
    ws = torch.randn(4, G.num_ws, G.w_dim, generator=torch.Generator().manual_seed(0))
    np.savez(tmp_path / "w.npz", w=ws.numpy())
    frames, fps = written(GREY_PICKLE, f"--keyframes={tmp_path / 'w.npz'}", "--grid=2x1", "--w-frames=3")
    expected = to_pixels(G.synthesize(ws))
    assert fps == 60 and levels_apart(frames[::3], np.stack([tile(expected[0::2], 2), tile(expected[1::2], 2)])) <= 1
    assert np.array_equal(frames, [*make_film(G, keyframes=ws, grid=(2, 1), w_frames=3)])


def test_the_studios_file_sets_easing_rate_and_frames_unless_flags_do(networks, loaded, written, tmp_path):
    shots = [{"picture": {"seed": seed, "label": "dog"}, "seconds": seconds} for seed, seconds in [(1, 0.3), (2, 0.5)]]
    (tmp_path / "x.json").write_text(json.dumps({"timeline": {"keyframes": shots, "easing": "linear", "fps": 10}}))
    G = loaded["snapshot"]
    for flags, frames, easing, fps in [
        ([], [3, 5], "linear", 10),
        (["--easing=smooth", "--fps=24", "--w-frames=4"], [4, 4], "smooth", 24),
    ]:
        film = through_keyframes(G, [pose(G, 1), pose(G, 2)], frames, easing)
        result, rate = written(networks["named"], f"--keyframes={tmp_path / 'x.json'}", *flags)
        assert rate == fps and np.array_equal(result, [*film])


def test_the_command_and_the_function_agree(networks, loaded, written):
    flags = "--seeds=0-5 --motion=noise --diameter=2 --frames=5 --sweep=0.3 --trunc=0.9 --class=dog --loop-noise"
    options = {"diameter": 2, "frames": 5, "sweep": 0.3, "truncation": 0.9, "label": "dog", "loop_noise": True}
    film = make_film(loaded["snapshot"], seeds=np.arange(6), motion="noise", **options)
    frames, _ = written(networks["named"], *flags.split())
    assert frames.shape == (5, 32, 48, 3) and levels_apart(frames[[4, 2]], frames_at(film, [4, 2])) <= 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--seeds=0 --keyframes=w.npz", "either --seeds"),
        ("--keyframes=w.npz --motion=circle", "--motion does not apply"),
        ("--keyframes=w.npz --trunc=0.5", "--trunc cannot change"),
        ("--keyframes=w.npz --class=0", "--class cannot change"),
        ("--keyframes=w.npz", "w.npz"),
        ("--keyframes=x.json --grid=2x1", "one timeline"),
        ("--seeds=0 --diameter=1", "--diameter is for"),
        ("--seeds=0 --motion=circle --diameter=3", "at most 2"),
        ("--seeds=0 --motion=noise --diameter=nan", "--diameter must be a number"),
        ("--seeds=0 --motion=noise --w-frames=3", "is --frames"),
        ("--seeds=0 --motion=noise --easing=smooth", "nothing to ease"),
        ("--seeds=0 --motion=circle --classes=0,1", "--classes is for a walk"),
        ("--seeds=0-2 --motion=circle --grid=2x2", "3 do not fill 2x2"),
        ("--seeds=0-899 --motion=noise --diameter=100", "smaller --diameter"),
        ("--seeds=0 --classes=cat,dog --class=cat", "both choose"),
        ("--seeds=0 --classes=cat", "two or more"),
        ("--seeds=0 --classes=cat,dgo", "Did you mean 'dog'"),
        ("--seeds=0 --classes=0-3", "no class '0-3'"),
        ("--seeds=0 --frames=9 --w-frames=3", "both set the length"),
        ("--seeds=0 --frames=9 --seconds=3", "both set the length"),
        ("--seeds=0 --bass=0-1", "--bass needs --sound"),
        ("--seeds=0 --bend=bass:turn=9@0", "needs --sound"),
        ("--seeds=0 --sound=a.wav --bass=0-1 --treble=1-2", "only one of"),
        ("--seeds=0 --sweep=inf", "--sweep must be a number"),
        ("--seeds=0 --follow=onsets", "needs --sound"),
        ("--seeds=0 --sound=a.wav --frames=9", "sets the length"),
        ("--timelapse --sound=a.wav", "--sound has no meaning"),
    ],
)
def test_flags_that_do_not_go_together_are_named(networks, flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert message in refusal("video", f"--network={networks['named']}", "--output=a.gif", *flags.split())
    assert names_in(tmp_path) == []


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("snapshot", {"seeds": [0], "trunc": 1}, "no option 'trunc'"),
        ("snapshot", {"seeds": 3}, "must be a list"),
        ("snapshot", {"seeds": [-1]}, "seeds must be at least 0"),
        ("snapshot", {"seeds": [0], "fps": 241}, "fps must be at most 240"),
        ("snapshot", {"seeds": [0], "grid": "2x2"}, "two numbers"),
        ("snapshot", {"seeds": [0], "easing": "fast"}, "one of spline, linear, smooth"),
        ("snapshot", {"seeds": [0], "force": "no"}, "true or false"),
        ("snapshot", {"seeds": [0], "edit": "a=1", "directions": {"a": torch.ones(8)}}, "must be text or a path"),
        ("snapshot", {"seeds": [0], "sound": 3}, "must be a path"),
        ("snapshot", {"keyframes": torch.zeros(2, 3)}, r"shape \[N, 6, 8\]"),
        ("snapshot", {"keyframes": torch.full((2, 6, 8), torch.nan)}, "finite"),
        ("snapshot", {"keyframes": torch.zeros(2, 6, 8), "num_keyframes": 50_000}, "limit of 41,666"),
        ("no-styles", {"keyframes": torch.zeros(2, 6, 8)}, "needs a generator that has styles"),
        ("stylegan3-pickle", {"seeds": [0], "label": 0, "loop_noise": True}, "layer noise"),
    ],
)
def test_the_function_checks_its_own_arguments(loaded, kind, options, message):
    with pytest.raises(SteadyGANError, match=message):
        make_film(loaded[kind], **options)
