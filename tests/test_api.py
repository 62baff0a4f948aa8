import re
import shutil
import sys
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch

import steadygan
from tests.recipes.cases import case_of
from tests.support import REFERENCE, ROOT, assert_identical, make_zip, read_lines, run, state_of, tiny_options
from training.data.dataset import open_dataset

PAGE = (ROOT / "docs" / "api.md").read_text()


@pytest.fixture(scope="module")
def G():
    return steadygan.load_generator(REFERENCE / "sg3-cond-rgb32.pkl", device="cpu")


def test_the_examples_run(tiny_zip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(tiny_zip, "photos.zip")
    names, wandb = {}, MagicMock()
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), names)
    assert state_of(names["run"]).progress.step == 3
    assert (tmp_path / "first.png").exists()
    tracker, folder = wandb.init.return_value.__enter__.return_value, names["tracked"]
    logged = [(call.args[0]["Loss/G/loss"], call.kwargs["step"]) for call in tracker.log.call_args_list]
    ticks = read_lines(folder / "stats.jsonl")
    assert logged == [(tick["Loss/G/loss"]["mean"], step) for tick, step in zip(ticks, (8, 16), strict=True)]
    assert [call.args[0] for call in tracker.log_model.call_args_list] == sorted(folder.glob("*.safetensors"))
    assert state_of(names["stopped"]).progress.step == 1


@pytest.mark.parametrize("cfg", ["dcgan", "ddpm"])
def test_a_generator_has_latents_if_one_vector_makes_its_picture(cfg, trained, tmp_path):
    if cfg == "ddpm":
        G = steadygan.load_generator(trained(cfg))
        assert G.z_dim == 0
        with pytest.raises(steadygan.SteadyGANError, match="this has none"):
            G.latents([0])
    else:
        case = case_of(cfg)
        flags = case.flags(case.data(tmp_path), tmp_path / "runs", kimg=0.001)
        G = steadygan.load_generator(run(**flags | {"set": flags["set"] | {"generator.z_dim": 5}}))
        assert (G.z_dim, G.w_dim, G.num_ws) == (5, 0, 0)
        assert G.latents([3, 4])[1].equal(torch.tensor(np.random.RandomState(4).randn(5)).float())


def test_the_page_lists_everything_public(G):
    assert [name for name in steadygan.__all__ if f"steadygan.{name}" not in PAGE] == []
    assert [name for name in dir(G) if not name.startswith("_") and f"`{name}" not in PAGE] == []


@pytest.mark.parametrize("labels", [[0, 1, 2, 0], np.arange(4) % 3, torch.arange(4) % 3, torch.eye(3)[[0, 1, 2, 0]]])
def test_it_gives_the_reference_pixels(G, labels):
    pictures = G.to_pictures(G.synthesize(G.map(G.latents(range(4)), labels, truncation=0.7)))
    stored = np.load(REFERENCE / "sg3-cond-rgb32.npz")["pixels_psi07"]
    assert np.abs(np.stack(pictures).astype(int) - stored).max() <= 1


def test_noise_modes_differ_and_repeat(G):
    ws = G.map(G.latents([0]), 1)
    images = [G.synthesize(ws, noise_mode=mode) for mode in ("const", "none", "random")]
    images.append(G.synthesize(ws, noise_mode="random", noise_seed=1))
    assert len({image.numpy().tobytes() for image in images}) == 4
    assert torch.equal(G.synthesize(ws, noise_mode="random"), images[2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda G: G.map(G.latents([0])), "needs labels"),
        (lambda G: G.map(G.latents([0]), 3), "no class 3"),
        (lambda G: G.map(G.latents([0]), [0, 1]), "2 labels for 1"),
        (lambda G: G.map(torch.zeros(24), 0), r"z must have shape \[N, 24\]"),
        (lambda G: G.latents([-1]), "seed"),
        (lambda G: G.synthesize(G.map(G.latents([0]), 0), noise_mode="some"), "noise_mode"),
        (lambda G: steadygan.train("data.zip", bach=4), "no option 'bach'"),
    ],
)
def test_mistakes_are_named(G, call, message):
    with pytest.raises(steadygan.SteadyGANError, match=message):
        call(G)


def adam():
    return torch.optim.Adam([torch.zeros(1, requires_grad=True)])


@pytest.mark.parametrize(
    "call",
    [
        lambda G: steadygan.load_generator(None),
        lambda G: steadygan.Generator("network.pkl"),
        lambda G: G.generate(5, 0),
        lambda G: G.generate([1.5], 0),
        lambda G: G.generate("0-3", 0),
        lambda G: G.generate([0], object()),
        lambda G: G.generate([0], []),
        lambda G: G.generate([0], 0, truncation="0.7"),
        lambda G: G.generate([0], 0, size=2.5),
        lambda G: G.generate([0], 0, steps="9"),
        lambda G: G.map(None, 0),
        lambda G: G.map([[0], [0, 1]], 0),
        lambda G: G.map(G.latents([0]), 0, truncation=torch.ones(5)),
        lambda G: G.synthesize(G.map(G.latents([0]), 0), noise_seed=0.5),
        lambda G: G.to_pictures("a.png"),
        lambda G: steadygan.accumulate_step(torch.nn.Linear(1, 1), torch.sum, rounds=1),
        lambda G: steadygan.accumulate_step(adam(), torch.ones(1), rounds=1),
        lambda G: steadygan.accumulate_step(adam(), lambda: 0.5, rounds=1),
        lambda G: steadygan.accumulate_step(adam(), lambda: torch.ones(1), rounds=1),
        lambda G: steadygan.AccumulatingOptimizer(adam(), 2).step(count=None),
        lambda G: steadygan.AccumulatingOptimizer(adam(), 2).step(8),
        lambda G: steadygan.AccumulatingOptimizer(adam(), 2).load_state_dict(None),
    ],
)
def test_a_wrong_type_raises_our_error_which_is_a_type_error(G, call):
    with pytest.raises(steadygan.SteadyGANError) as caught:
        call(G)
    assert isinstance(caught.value, TypeError)


def test_limits_hold_and_messages_name_arguments(G):
    with pytest.raises(steadygan.SteadyGANError, match="seeds must have at most 10,000,000 values"):
        G.latents(range(2**32))
    with pytest.raises(steadygan.SteadyGANError, match="truncation must be"):
        G.generate([0], 0, truncation=float("nan"))
    with pytest.raises(
        steadygan.SteadyGANError, match=r"^steps does not apply to this network, which takes size, trunc"
    ):
        G.generate([0], 0, steps=np.int64(64))


def test_truncation_may_be_a_tensor_with_gradients(G):
    truncation = torch.tensor([[0.5], [1.0]], requires_grad=True)
    ws = G.map(G.latents([0, 1]), 0, truncation=truncation)
    assert ws.requires_grad and ws[0].equal(G.map(G.latents([0, 1]), 0, truncation=0.5)[0])


def test_a_dataset_trains_as_its_files_do_and_resumes_as_the_latest(tmp_path):
    files = open_dataset(make_zip(tmp_path / "a.zip", count=10))
    pictures = torch.from_numpy(np.stack([files.read(index) for index in range(10)])).permute(0, 3, 1, 2) / 255
    objects = torch.utils.data.TensorDataset(pictures, torch.from_numpy(files.labels))
    outdir = tmp_path / "runs"
    steadygan.train(**tiny_options(objects, outdir, 1, dry_run=True))
    with pytest.raises(steadygan.SteadyGANError, match="private run takes no array"):
        steadygan.train(**tiny_options(objects, outdir, 1, dp_epsilon=1))
    assert not outdir.exists()
    first, second = (steadygan.train(**tiny_options(objects, outdir, n, cond=True, resume="latest")) for n in (1, 2))
    assert first == second
    assert_identical(second, steadygan.train(**tiny_options(files.path, tmp_path, 2, cond=True)))
    with pytest.raises(steadygan.SteadyGANError, match="private run takes no array"):
        steadygan.train(**tiny_options(next(outdir.glob("*.zip")), outdir, 1, dp_epsilon=1))
