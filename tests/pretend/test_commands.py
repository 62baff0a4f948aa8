"""Every command that takes a device. Those that only use a network compute in fp32, whatever the card."""

import json
import math

import numpy as np
import pytest
from PIL import Image

from dnnlib.distributed.group import ProcessGroup
from steadygan.cli import COMMANDS, main
from tests.inference.networks import CONDITIONAL_PICKLE, SHAPES, levels_apart, names_in, pixels, succeed, write_network
from tests.metrics.standin import EVERY_KIND, load_standin
from tests.pretend.device import pretend
from tests.pretend.setups import BF16, MPS, on_each
from tests.support import cli, make_zip, read_lines, run_tiny, state_of, tensors_of
from training.data.shape import DataShape
from training.inference.edit.spec import Edit, PictureSpec
from training.inference.edit.work import KeyframeSpec, TimelineSpec
from training.inference.project import results
from training.runs import demo
from training.studio.messages import AskFrame
from training.studio.networks import Networks
from training.studio.studio import Studio

on_both = pytest.mark.parametrize("setup", [BF16, MPS], ids=lambda setup: setup.kind)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return write_network(tmp_path_factory.mktemp("network") / "network.safetensors", SHAPES["named"])


@pytest.fixture(scope="module")
def short_run(tiny_zip, tmp_path_factory):
    return run_tiny(tiny_zip, tmp_path_factory.mktemp("runs"), 2, cond=True, glr=0.02, tick=0.008, snap=1)


def on_device_and_cpu(setup, work):
    with setup.working("fp32"):
        on_device = work(setup.kind)
    return on_device, work("cpu")


def measured(network, names, device, *flags):
    output = succeed("metrics", f"--network={network}", f"--metrics={names}", f"--device={device}", *flags)
    lines = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    assert len(lines) == len(names.split(","))
    return {name: value for line in lines for name, value in line["results"].items()}


def test_no_command_with_a_device_is_left_out():
    options = {name: {option.name for option in main.get_command(None, name).params} for name in COMMANDS}
    here = {"demo", "benchmark", "metrics", "generate", "mix", "video", "project", "directions", "explore"}
    assert {name for name in COMMANDS if "device" in options[name]} == here | {"train", "translate"}


@on_both
@pytest.mark.usefixtures("host_noise")
@pytest.mark.parametrize(
    "command",
    [
        ["generate", "--seeds=0-2", "--trunc=0.7", "--noise-mode=random", "--grid"],
        ["generate", "--seeds=0", f"--network={CONDITIONAL_PICKLE}"],
        ["generate", "--seeds=0-1", "--drag=0.4,-1.5", "--mix=3@0,2"],
        ["mix", "--rows=0,1", "--cols=2", "--trunc=0.7"],
    ],
    ids=["generate", "generate from a pickle", "changed", "mix"],
)
def test_pictures_are_the_cpus(command, setup, network, tmp_path):
    def work(device):
        name, *flags = command
        flags += ["--class=1", f"--outdir={tmp_path / device}", f"--device={device}"]
        succeed(name, f"--network={network}", *flags)
        return np.concatenate([pixels(tmp_path / device / file).ravel() for file in names_in(tmp_path / device)])

    assert levels_apart(*on_device_and_cpu(setup, work)) <= 1


@on_both
@pytest.mark.parametrize("flags", ["--method=pca", "--method=sefa --styles=0-2", "--from=1,2 --to=3 --class=1"])
def test_a_sheet_of_directions_is_the_cpus(flags, setup, network, tmp_path):
    def work(device):
        succeed(
            "directions", f"--network={network}", f"--output={tmp_path / 'd.npz'}", f"--device={device}", *flags.split()
        )
        return pixels(tmp_path / "d.png")

    assert levels_apart(*on_device_and_cpu(setup, work)) <= 1


@on_both
def test_the_studios_pictures_are_the_cpus(setup, network, tmp_path):
    first = PictureSpec(label="cat", drag=(0.2, 0.1), edits=(Edit("pca-0", 2, (0, 1)),))
    timeline = TimelineSpec((KeyframeSpec(first), KeyframeSpec(PictureSpec(seed=1, label="dog"))))

    def work(device):
        (tmp_path / device).mkdir()
        studio = Studio(Networks(str(network), device), tmp_path / device)
        return np.stack([studio.picture(None, first)[0], studio.frame(AskFrame(timeline=timeline, frame=30))])

    assert levels_apart(*on_device_and_cpu(setup, work)) <= 1


@on_both
@pytest.mark.parametrize(
    ("module", "flag"),
    [
        ("walk", "--w-frames=2"),
        ("walk", "--frames=4 --motion=circle --grid=2x1 --sweep=0.3"),
        ("walk", "--frames=4 --motion=noise --grid=2x1"),
        ("timelapse", "--timelapse"),
    ],
)
def test_a_videos_frames_are_the_cpus(module, flag, setup, short_run, tmp_path, monkeypatch):
    """Before encoding, which is lossy."""

    def work(device):
        kept = []
        monkeypatch.setattr(
            f"training.inference.video.{module}.write_video", lambda _, frames, *__: kept.extend(frames)
        )
        flags = ["--seeds=0,1", "--class=1", f"--output={tmp_path / 'video.gif'}", f"--device={device}"]
        succeed("video", f"--network={short_run}", *flag.split(), *flags)
        return np.stack(kept)

    on_device, on_cpu = on_device_and_cpu(setup, work)
    assert levels_apart(on_cpu[0], on_cpu[1]) > 1 >= levels_apart(on_device, on_cpu)


def projected(network, target, folder, device, *flags):
    given = [f"--network={network}", f"--outdir={folder / device}", f"--device={device}"]
    succeed("project", *given, f"--target={target}", "--num-steps=3", "--save-video=0", *flags)
    styles = folder / device / "projected_w.npz"
    succeed("generate", *given, f"--projected-w={styles}")
    return np.load(styles)["w"]


@on_both
def test_a_projection_is_the_cpus(setup, network, tmp_path, monkeypatch):
    monkeypatch.setattr(results, "load_perceptual", lambda network, device: lambda images: images.flatten(1))
    Image.new("RGB", (16, 16), "teal").save(target := tmp_path / "target.png")
    found = on_device_and_cpu(setup, lambda device: projected(network, target, tmp_path, device, "--space=w+"))
    np.testing.assert_allclose(*found, atol=1e-4)


@pytest.mark.slow
@pytest.mark.usefixtures("host_noise")
@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_the_perceptual_network_at_384_pixels(kind, timm_folder, tmp_path):
    """It shrinks them to 256, which does not divide, and it has batch norm and pooling."""
    network = write_network(tmp_path / "large.safetensors", DataShape(384, 384, 3), {"generator.cbase": 1024})
    Image.new("RGB", (384, 384), "teal").save(target := tmp_path / "target.png")

    def work(device):
        styles = projected(network, target, tmp_path, device, f"--features={timm_folder}")
        return styles, measured(network, f"ppl2_wend_2:{timm_folder}", device)

    with pretend(kind) as card:
        styles, lengths = work(kind)
    assert card.convolutions and card.host_convolutions < card.convolutions.total() / 4  # loading tries it once
    cpu_styles, cpu_lengths = work("cpu")
    np.testing.assert_allclose(styles, cpu_styles, atol=1e-3)
    assert lengths == pytest.approx(cpu_lengths, rel=0.05)  # a step of 1e-4 in fp32 leaves few digits


@on_both
@pytest.mark.usefixtures("host_noise")
def test_metrics_are_the_cpus(setup, short_run, tmp_path, monkeypatch):
    monkeypatch.setattr("training.metrics.evaluator.load_network", load_standin)

    def work(device):
        monkeypatch.setenv("STEADYGAN_CACHE", str(tmp_path / device))
        return measured(short_run, EVERY_KIND + ",cas30", device)

    on_device, on_cpu = on_device_and_cpu(setup, work)
    assert on_device.keys() == on_cpu.keys()
    for name, value in on_cpu.items():
        assert on_device[name] == pytest.approx(value, rel=0.05 if name.startswith("ppl") else 1e-3), name


@pytest.mark.slow
@pytest.mark.usefixtures("host_noise")
@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_a_pooled_network_and_cas_on_pictures_that_need_resizing(kind, timm_folder, tmp_path, monkeypatch):
    network = write_network(tmp_path / "96.safetensors", DataShape(96, 96, 3, 3), {"generator.cbase": 256})
    data = make_zip(tmp_path / "96.zip", count=6, size=(96, 96))

    def work(device):
        monkeypatch.setenv("STEADYGAN_CACHE", str(tmp_path / device))
        return measured(network, f"fd6:{timm_folder},cas6", device, f"--data={data}")

    with pretend(kind) as card:
        on_device = work(kind)
    assert card.convolutions and card.host_convolutions < card.convolutions.total() / 4
    assert on_device == pytest.approx(work("cpu"), rel=1e-3)


@on_each()
def test_metrics_during_training(setup, tiny_zip, tmp_path, monkeypatch):
    monkeypatch.setattr("training.metrics.evaluator.load_network", load_standin)
    with setup.working():
        folder = run_tiny(tiny_zip, tmp_path, 2, device=setup.kind, precision=None, workers=0, metrics="fid20")
    assert 0 < read_lines(folder / "metric-fid20.jsonl")[-1]["results"]["fid20"] < math.inf


@on_each()
def test_the_demo(setup, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "DEMO_OPTIONS", demo.DEMO_OPTIONS | {"cbase": 128, "cmax": 8})
    with setup.working():
        succeed("demo", f"--outdir={tmp_path}", "--kimg=0.064")
    (folder,) = (path for path in tmp_path.iterdir() if path.is_dir())
    state = state_of(folder)
    assert (state.setup["device"], state.progress.step, state.health.skipped) == (setup.kind, 2, 0)
    assert pixels(max(folder.glob("fakes[0-9]*.png"))).std() > 0


@on_each()
def test_the_benchmark(setup, monkeypatch):
    # A process of its own would not have the device.
    monkeypatch.setattr("training.runs.benchmark.run_processes", lambda _, work, **__: work(ProcessGroup()))
    # The lone convolution is sized for a card, so it is timed once only.
    monkeypatch.setattr("training.runs.benchmark._TIMED_CONVOLUTIONS", 1)
    flags = ["--resolution=8", "--cbase=32", "--cmax=8", "--batch=4", "--map-depth=2", "--seconds=0", "--json"]
    with setup.working():
        finished = cli("benchmark", *flags, "--workers=0")
    assert finished.exit_code == 0, finished.output
    result = json.loads(finished.stdout)  # warnings go to stderr
    assert result["device"].startswith(setup.kind) and result["precision"] == setup.precision
    assert list(result["phase_ms"]) == ["Gmain", "Greg", "Dmain", "Dreg"]
    assert result["sec_per_kimg"] > 0 and result["gflops"] > 0
    assert result["peak_gpu_mem_gb"] == (1 if setup.kind == "cuda" else 0)


@on_each()
def test_what_a_device_trained_is_exported(setup, tiny_zip, tmp_path):
    """`export` takes no device, and must not mind one."""
    with setup.working():
        folder = run_tiny(tiny_zip, tmp_path, 1, device=setup.kind, precision=None, workers=0)
        succeed("export", f"--network={folder}", f"--output={tmp_path / 'G.safetensors'}")
    trained, exported = tensors_of(folder), tensors_of(tmp_path / "G.safetensors")
    assert exported and all(tensor.equal(trained[name]) for name, tensor in exported.items())
