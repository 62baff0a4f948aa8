"""`steadygan directions`, and the flags of `generate` that change a picture."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.inference.networks import (
    CONDITIONAL_PICKLE,
    SHAPES,
    class_flags,
    generated,
    levels_apart,
    pixels,
    refusal,
    succeed,
)
from tests.support import REFERENCE
from training.inference.arrays import write_styles
from training.inference.edit.directions import find_directions
from training.inference.edit.pose import Editor
from training.inference.edit.spec import Changes
from training.inference.load import load_generator
from training.inference.sampling import seed_styles
from training.networks.interfaces import SamplingOptions


def found(network, output, *flags):
    succeed("directions", f"--network={network}", f"--output={output}", *flags)
    with np.load(output) as content:
        return dict(zip(content["names"], content["directions"], strict=True))


def test_pca_gives_the_axes_of_fresh_styles_within_a_class_in_standard_deviations(networks):
    G, label = load_generator(networks["named"]), torch.tensor([[0.0, 1, 0]])
    vectors = torch.stack([vector[0] for vector in find_directions(G, count=4, label=label).values()])
    along = seed_styles(G, range(4000), label, 1.0)[:, 0] @ torch.linalg.pinv(vectors)
    assert torch.allclose(along.T.cov(), torch.eye(4), atol=0.1)
    assert (vectors.norm(dim=1).diff() < 0).all()


def test_sefa_finds_what_the_chosen_layers_respond_to(networks):
    G = load_generator(networks["rgb"])
    axis = F.normalize(torch.arange(8.0), dim=0)
    for style, weight in G.style_weights():
        if style in (1, 2):
            weight.mul_(0.01).add_(axis)
    vector = find_directions(G, "sefa", styles=[1, 2])["sefa-0"]
    assert F.cosine_similarity(vector[1], axis, 0) > 0.999
    assert vector.any(1).tolist() == [False, True, True, False, False, False]


@pytest.mark.parametrize("kind", SHAPES)
def test_the_sheet_shows_what_generate_makes(kind, networks, tmp_path):
    flags, shape = ["--trunc=0.8", *class_flags(kind)], SHAPES[kind]
    assert list(found(networks[kind], tmp_path / "d.npz", "--count=2", "--seed=3", *flags)) == ["pca-0", "pca-1"]
    edit = f"--directions={tmp_path / 'd.npz'}", "--edit=pca-1=3"
    (edited,) = generated(networks[kind], tmp_path / "out", [3], *flags, *edit)
    assert levels_apart(pixels(tmp_path / "d.png")[-shape.height :, -shape.width :], edited) <= 1
    assert levels_apart(generated(networks[kind], tmp_path / "out", [3], *flags)[0], edited) > 1


@pytest.mark.parametrize("network", [CONDITIONAL_PICKLE, REFERENCE / "sg3t-cond-rgb32.pkl"], ids=["sg2", "sg3"])
def test_pickles_take_every_method(network, tmp_path):
    assert len(found(network, tmp_path / "a.npz", "--method=sefa", "--count=1")) == 1
    assert list(found(network, tmp_path / "smile.npz", "--from=1", "--to=2", "--class=1")) == ["smile"]
    flags = "--class=1", *(f"--directions={tmp_path / name}" for name in ("a.npz", "smile.npz")), "--edit=smile=1"
    assert levels_apart(generated(network, tmp_path, [1], *flags), generated(network, tmp_path, [2], "--class=1")) <= 1


def test_a_mix_is_the_mix_commands(networks, tmp_path):
    for flag, styles in (("--mix=2", []), ("--mix=2@1,4-5", ["--styles=1,4-5"])):
        succeed("mix", f"--network={networks['rgb']}", "--rows=1", "--cols=2", f"--outdir={tmp_path}", *styles)
        assert levels_apart(generated(networks["rgb"], tmp_path, [1], flag)[0], pixels(tmp_path / "1-2.png")) <= 1


def test_a_projection_changes_as_the_seed_with_its_styles_does(networks, tmp_path):
    G = load_generator(networks["named"])
    write_styles(tmp_path / "w.npz", seed_styles(G, [0], torch.tensor([[0.0, 1, 0]]), 0.5), ["me"])
    found(networks["named"], tmp_path / "d.npz")
    flags = "--class=dog", "--trunc=0.5", "--mix=3@5", "--drag=0.5,0", f"--directions={tmp_path / 'd.npz'}"
    flags += ("--edit=pca-0=1@0-2",)
    given = f"--network={networks['named']}", f"--projected-w={tmp_path / 'w.npz'}", f"--outdir={tmp_path}"
    assert "Warning" not in succeed("generate", *given, *flags)
    assert levels_apart(pixels(tmp_path / "proj00.png"), generated(networks["named"], tmp_path, [0], *flags)[0]) <= 1


def test_a_drag_never_jumps_and_leads_to_other_pictures(networks):
    G = load_generator(networks["rgb"])

    def at(x, y):
        return Editor(G, torch.zeros(1, 0), SamplingOptions(), Changes((x, y))).points([4])

    for x, y in ((0, 0), (1, 0.5), (-1, -2)):
        assert (at(x - 1e-4, y - 1e-4) - at(x + 1e-4, y + 1e-4)).norm() < 1e-2 * (at(x, y) - at(x + 1, y)).norm()


@pytest.mark.parametrize("shape", [(8,), (1, 8), (6, 8), (1, 6, 8)])
def test_another_tools_direction_is_named_after_its_file(shape, networks, tmp_path):
    G = load_generator(networks["rgb"])
    first, second = seed_styles(G, [1, 2], torch.zeros(1, 0), 1.0)[:, 0].double().numpy()
    np.save(tmp_path / "age.npy", np.broadcast_to(second - first, shape))
    edited = generated(networks["rgb"], tmp_path, [1], f"--directions={tmp_path / 'age.npy'}", "--edit=age=1")
    assert levels_apart(edited, generated(networks["rgb"], tmp_path, [2])) <= 1


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (lambda step: step[None], "age"),  # e4e
        (lambda step: {"ckpt": "g.pt", "eigvec": torch.stack([-step, step, *torch.eye(8)[2:]], 1)}, "age-1"),
        (lambda step: {"comp": torch.stack([step, -step])[:, None], "mean": torch.zeros(1, 8)}, "age-0"),
        (lambda step: {"young": -step, "old": step}, "old"),
    ],
)
def test_directions_that_pytorch_saved(content, name, networks, tmp_path):
    first, second = seed_styles(load_generator(networks["rgb"]), [1, 2], torch.zeros(1, 0), 1.0)[:, 0]
    torch.save(content(second - first), tmp_path / "age.pt")
    edited = generated(networks["rgb"], tmp_path, [1], f"--directions={tmp_path / 'age.pt'}", f"--edit={name}=1")
    assert levels_apart(edited, generated(networks["rgb"], tmp_path, [2])) <= 1


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("directions --output=d.txt", "must end in .npz"),
        ("directions --output=d.npz --count=9", "at most 8 directions"),
        ("directions --output=d.npz --from=1", "go together"),
        ("directions --output=d.npz --from=1,2 --to=2,1", "the same mean"),
        ("directions --output=d.npz --from=1 --to=2 --method=pca", "leave out --method"),
        ("directions --output=d.npz --from=0-20000 --to=2", "at most 10,000"),
        ("directions --output=d.npz --styles=6", "styles 0 to 5"),
        ("directions --output=d.npz --method=sefa --styles=5", "No convolution"),
        ("directions --output=theirs.npz", "no earlier result"),
        ("generate --edit=age=1", "Give its file"),
        ("generate --directions=age.npy", "Say with --edit"),
        ("generate --directions=age.npy --edit=aeg=1", "Did you mean 'age'"),
        ("generate --directions=age.npy --edit=age", "takes a direction and an amount"),
        ("generate --directions=age.npy --edit=age=nan", "--edit must be"),
        ("generate --directions=age.npy --edit=age=1@9", "styles 0 to 5"),
        ("generate --directions=age.npy --directions=theirs.npz --edit=age=1", "has shape [512]"),
        ("generate --directions=age.npy --directions=age.npz --edit=age=1", "Two directions are named"),
        ("generate --directions=gone.npz --edit=age=1", "gone.npz"),
        ("generate --mix=x", "takes a seed"),
        ("generate --drag=1", "must be two numbers"),
    ],
)
def test_what_is_refused_writes_nothing(flags, reason, networks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("age.npy", np.ones(8))
    np.savez("age.npz", np.ones(8))
    np.savez("theirs.npz", np.ones(512))
    more = ["--seeds=0", "--outdir=out"] if flags.startswith("generate") else []
    assert reason in refusal(*flags.split(), f"--network={networks['rgb']}", *more)
    assert len(list(tmp_path.iterdir())) == 3
