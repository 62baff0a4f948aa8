"""The commands on networks other than StyleGAN2's."""

import numpy as np
import pytest
import torch
from PIL import Image

import steadygan
from dnnlib.images import save_png, tile
from tests.support import cli, tensors_of
from training.data.shape import DataShape
from training.inference.load import load_sampler, read_network
from training.inference.video import timelapse, walk


@pytest.fixture
def frames(monkeypatch):
    written = []
    for module in (walk, timelapse):
        monkeypatch.setattr(module, "write_video", lambda _output, frames, *_: written.extend(frames))
    return written


def succeed(command, network, *flags):
    result = cli(command, f"--network={network}", *flags)
    assert result.exit_code == 0, result.output
    return result


def generated(network, outdir, *flags):
    succeed("generate", network, f"--outdir={outdir}", "--device=cpu", *flags)
    return np.stack([np.array(Image.open(path)) for path in sorted(outdir.glob("seed*"))])


def assert_close(first, second):
    assert np.shape(first) == np.shape(second)
    assert np.abs(np.array(first, int) - np.array(second, int)).max() <= 1


@pytest.mark.parametrize(
    ("cfg", "flags", "options", "size"),
    [
        ("dcgan", ["--class=1", "--size=30x20"], {"labels": 1, "size": (30, 20)}, (30, 20)),
        ("ddpm", ["--class=2", "--steps=3"], {"labels": 2, "steps": 3}, (8, 8)),
        ("singan", ["--size=40x30"], {"size": (40, 30)}, (40, 30)),
        ("mspie", ["--class=0", "--size=24", "--trunc=0.5"], {"labels": 0, "size": 24, "truncation": 0.5}, (24, 24)),
        ("auto", ["--class=0", "--trunc=0.5"], {"labels": 0, "truncation": 0.5}, (16, 16)),
    ],
)
def test_the_command_the_api_and_the_exported_file_agree(trained, tmp_path, cfg, flags, options, size):
    pictures = generated(trained(cfg), tmp_path / "run", "--seeds=3-5", *flags)
    assert pictures.shape == (3, size[1], size[0], 3)
    succeed("export", trained(cfg), f"--output={tmp_path / 'G.safetensors'}")
    assert {name.partition(".")[0] for name in tensors_of(tmp_path / "G.safetensors")} in ({"G_ema"}, {"G"})
    assert cli("inspect", tmp_path / "G.safetensors").exit_code == 0
    G = steadygan.load_generator(tmp_path / "G.safetensors", device="cpu")
    assert np.array_equal(G.to_pictures(G.generate(range(3, 6), **options)), pictures)
    assert_close(G.to_pictures(G.generate([4], **options)), pictures[1:2])
    if len(options) > 1:
        assert not torch.equal(G.generate([4], **options), G.generate([4], options["labels"]))


@pytest.mark.parametrize(
    ("cfg", "arguments", "message"),
    [
        ("auto", "generate --seeds=0 --class=0 --outdir=out --steps=3", "--steps does not apply"),
        ("dcgan", "generate --seeds=0 --class=0 --outdir=out --trunc=0.5", "--trunc does not apply"),
        ("dcgan", "generate --seeds=0 --class=0 --outdir=out --noise-mode=none", "--noise-mode does not apply"),
        ("singan", "generate --seeds=0 --outdir=out --steps=5", "which takes --size"),
        ("singan", "generate --seeds=0 --outdir=out --size=3x", "--size must be a whole number"),
        ("singan", "generate --seeds=0 --outdir=out --size=99999", "too large"),
        ("singan", "generate --seeds=0 --outdir=out --size=32 --fit=crop", "draws at any --size"),
        ("ddpm", "generate --seeds=0 --class=0 --outdir=out --bend=turn=9@0", "no layers to bend"),
        ("mspie", "generate --seeds=0 --class=0 --outdir=out --size=17", "cannot make 17x17"),
        ("dcgan", "generate --projected-w=w.npz --outdir=out", "--projected-w needs a generator that has styles"),
        ("dcgan", "mix --rows=0 --cols=1 --outdir=out", "`mix` needs a generator that has styles"),
        ("mspie", "export --output=G.pkl", "nvidia-pkl needs a generator that has styles"),
        ("ddpm", "video --seeds=0-1 --class=0 --output=walk.gif", "`video --timelapse`"),
        ("pix2pix", "generate --seeds=0 --outdir=out", "`steadygan translate`"),
        ("pix2pix", "video --timelapse --seeds=0 --output=run.gif", "`steadygan translate`"),
        ("pix2pix", "metrics --metrics=fd10", "`steadygan translate`"),
        ("singan", "metrics --metrics=fd10", "learns from one picture"),
        ("dcgan", "metrics --metrics=ppl2_wend", "such as fd2k"),
        ("classifier", "export --output=G.safetensors", "makes no pictures"),
        ("classifier", "video --timelapse --output=run.gif", "makes no pictures"),
    ],
)
def test_what_does_not_apply_is_named_and_writes_nothing(trained, tmp_path, monkeypatch, cfg, arguments, message):
    monkeypatch.chdir(tmp_path)
    result = cli(*arguments.split(), f"--network={trained(cfg)}")
    assert result.exit_code != 0 and message in result.output, result.output
    assert list(tmp_path.iterdir()) == []


def test_the_api_has_styles_for_stylegan2_only(trained):
    G = steadygan.load_generator(trained("singan"), device="cpu")
    for call, message in [
        (lambda: G.latents([0]), r"Use generate\(\)"),
        (lambda: G.generate([0], size=(0, 8)), "size must be"),
        (lambda: G.generate([0], 1), "takes no labels"),
        (lambda: steadygan.load_generator(trained("pix2pix")), "steadygan translate"),
    ]:
        with pytest.raises(steadygan.SteadyGANError, match=message):
            call()


def test_a_latent_walk_meets_its_seeds_and_keeps_the_latents_length(trained, frames, tmp_path, monkeypatch):
    network, flags = trained("dcgan"), ["--seeds=0-3", "--class=1"]
    expected, G, seen = generated(network, tmp_path, *flags), load_sampler(network, "cpu"), []
    render = type(G).render
    monkeypatch.setattr(type(G), "render", lambda G, z, *rest: seen.append(z) or render(G, z, *rest))
    succeed("video", network, *flags, "--grid=2x1", "--w-frames=2", f"--output={tmp_path / 'walk.gif'}", "--device=cpu")
    assert_close(frames[::2], [np.hstack(expected[[0, 2]]), np.hstack(expected[[1, 3]])])
    z, keyframes = torch.cat(seen), G.latents(range(4)).view(2, 2, -1)  # [cell, keyframe, z_dim]
    torch.testing.assert_close(z[:2], keyframes[:, 0])
    torch.testing.assert_close(z[2:4].norm(dim=1), keyframes.norm(dim=2).mean(1))


def test_a_timelapse_of_seeds_takes_the_networks_options(trained, frames, tmp_path):
    flags = ["--seeds=0,1", "--size=30x26"]
    succeed("video", trained("singan"), "--timelapse", *flags, f"--output={tmp_path / 'run.gif'}", "--device=cpu")
    assert np.array_equal(frames[-1], np.hstack(generated(trained("singan"), tmp_path, *flags)))
    assert frames[0].shape == frames[-1].shape and (frames[0] != frames[-1]).any()


def test_a_timelapse_shows_a_translators_whole_strips(trained, frames, tmp_path):
    succeed("video", trained("pix2pix"), "--timelapse", "--grid=1x2", f"--output={tmp_path / 'run.gif'}")
    assert np.array_equal(frames[0], np.array(Image.open(trained("pix2pix") / "fakes_init.png"))[:32, :48])


def test_a_timelapse_enlarges_an_early_stages_cells(tmp_path):
    early = np.random.default_rng(0).integers(0, 256, (4, 4, 4, 1), np.uint8)
    for name, cells in {"fakes_init.png": early, "fakes000001.png": early.repeat(2, 1).repeat(2, 2)}.items():
        save_png(tile(cells, 2), tmp_path / name, {"cell": f"{cells.shape[2]}x{cells.shape[1]}"})
    grids = [tmp_path / "fakes_init.png", tmp_path / "fakes000001.png"]
    _, (first, second) = timelapse._of_grids(grids, DataShape(8, 8, 1), None)
    assert first.shape == (16, 16, 1) and np.array_equal(first, second)


@pytest.mark.slow
def test_a_projected_stylegan2_becomes_a_pickle_with_an_untrained_discriminator(trained, tmp_path):
    folder, flags = trained("projected-stylegan2"), ["--seeds=0,1", "--class=2"]
    assert "D is untrained" in succeed("export", folder, f"--output={tmp_path / 'G.pkl'}").stderr
    assert_close(
        generated(tmp_path / "G.pkl", tmp_path / "pickle", *flags), generated(folder, tmp_path / "run", *flags)
    )


@pytest.mark.slow
@pytest.mark.parametrize("cfg", ["quick", "pggan", "r3gan", "fastgan", "ddpm", "stylegan3-t"])
def test_every_kind_of_network_fills_any_canvas(trained, tmp_path, cfg):
    network = trained(cfg)
    flags = ["--seeds=0,1", "--size=37x21", *["--class=1"] * bool(read_network(network)[1].model.shape.label_dim)]
    plain = generated(network, tmp_path, *flags)
    assert plain.shape[:3] == (2, 21, 37)
    if cfg != "ddpm":
        bent = generated(network, tmp_path, *flags, "--bend=turn=90@0", "--bend=invert=1@1")
        assert bent.shape == plain.shape and not np.array_equal(bent, plain)


@pytest.mark.slow
def test_a_projected_stylegan2_runs_in_onnx(trained, tmp_path):
    runtime, folder = pytest.importorskip("onnxruntime"), trained("projected-stylegan2")
    succeed("export", folder, f"--output={tmp_path / 'G.onnx'}")
    G = steadygan.load_generator(folder, device="cpu")
    inputs = {"z": G.latents([7]), "truncation": torch.ones(()), "label": torch.eye(3)[1:2]}
    (image,) = runtime.InferenceSession(tmp_path / "G.onnx").run(None, {k: v.numpy() for k, v in inputs.items()})
    assert_close(G.to_pictures(image), G.to_pictures(G.generate([7], 1)))
