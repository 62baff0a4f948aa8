"""The plug-ins of docs/extending.md, and what happens to faulty ones."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import steadygan
from dnnlib.errors import SteadyGANError
from tests.recipes.cases import all_cases
from tests.support import (
    ROOT,
    as_flags,
    assert_identical,
    cli,
    largest_difference,
    read_lines,
    run,
    run_tiny,
    tensors_of,
    tiny_options,
)
from training.data.shape import DataShape
from training.engine.config import RunConfig
from training.engine.folder import snapshots_in
from training.engine.model import SavedModel
from training.engine.recipe import Loadable
from training.engine.snapshot import Snapshot, write_snapshot
from training.networks.blocks import Design
from training.networks.static import DCGANGenerator
from training.recipes import plugins
from training.recipes.registry import RECIPES

PAGE = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
EXAMPLES = dict(re.findall(r"`(\w+)\.py`:\n\n```python\n(.*?)```", PAGE, re.DOTALL))
PARTS = "\n".join([*EXAMPLES.values(), "from steadygan.plugins import Loss", ""])  # for the tests' own plug-ins
GANS = [case for case in all_cases() if case.cfg not in ("auto", "ddpm", "classifier", "prints")]


@pytest.fixture(autouse=True)
def forgetting():
    yield
    plugins._loaded.clear()


def written(folder, arguments, parts=""):
    path = folder / "mine.py"
    path.write_text(f"{PARTS}{parts}\nPLUGIN = Plugin({arguments})\n", encoding="utf-8")
    return path


def example_options(name, data, folder, **more):
    (path := folder / f"{name}.py").write_text(EXAMPLES[name], encoding="utf-8")
    options = {"cfg": path, "cond": True, "precision": "fp64", "tick": 0.001, "snap": 1}
    if name == "vae":
        return options | {"data": data, "outdir": folder / "runs", "device": "cpu", "batch": 8, "kimg": 0.032}
    return tiny_options(data, folder / "runs", 4, **options | more)


def two_pictures(network, outdir, *flags):
    result = cli("generate", f"--network={network}", "--seeds=0,1", "--class=2", f"--outdir={outdir}", *flags)
    assert result.exit_code == 0, result.output
    first, second = (np.array(Image.open(path)) for path in outdir.iterdir())
    assert first.shape == (16, 16, 3) and (first != second).any()


def test_changes_to_a_gan_take_few_lines():
    assert all(len(EXAMPLES[name].splitlines()) < 40 for name in ("relativistic", "patch_critic"))
    assert all(len(EXAMPLES[name].splitlines()) < 25 for name in ("lecam", "r2"))


@pytest.mark.parametrize(
    "name",
    ["lecam", *(pytest.param(name, marks=pytest.mark.slow) for name in ("patch_critic", "vae", "relativistic", "r2"))],
)
def test_an_example_splits_resumes_and_generates(name, tiny_zip, tmp_path):
    options = example_options(name, tiny_zip, tmp_path)
    whole = run(**options)
    first, *_, last = map(tensors_of, snapshots_in(whole))
    own = [key for key in first if key.startswith(("critic_", "encoder", "G.plugin", "penalty_"))]
    assert [key for key in own if first[key].equal(last[key])] == []
    if name != "vae":
        settings = options["set"] | {"loss.pl_weight": 2 * (name != "relativistic")}
        plain = tensors_of(run(**options | {"cfg": "auto", "set": settings, "tick": 1000}))
        assert not plain["G.mapping.fc0.weight"].equal(last["G.mapping.fc0.weight"])
    assert largest_difference(run(**options | {"batch_gpu": 4, "tick": 1000}), whole) < 1e-9

    plugins._loaded.clear()
    with pytest.raises(
        SteadyGANError, match=r"needs the plug-in '(relativistic|patch-critic|vae|lecam|r2)'.*--plugin=FILE"
    ):
        run(resume=snapshots_in(whole)[1])
    refused = cli("generate", f"--network={whole}", "--seeds=0", "--class=0", f"--outdir={tmp_path / 'alone'}")
    assert ("--plugin=FILE" in refused.output) == (name == "vae") == bool(refused.exit_code)
    assert cli("inspect", whole).exit_code == 0
    two_pictures(whole, tmp_path / "out", f"--plugin={options['cfg']}")
    plugins._loaded.clear()
    assert_identical(run(resume=snapshots_in(whole)[1], plugin=options["cfg"], tick=1000), whole)


@pytest.mark.slow
@pytest.mark.parametrize("case", GANS, ids=lambda case: case.cfg)
def test_any_gan_takes_each_augmentation_a_paired_loss_a_critic_and_penalties(case, tmp_path):
    # Without a squared term the loss would ignore D's last bias, whose gradient would be rounding noise.
    loss = "PairedLoss(lambda real, fake: F.softplus(fake - real) + real.square() / 9, loss.generator)"
    parts = "critics={'patch': PatchCritic}, penalties=[LeCam(0.3), R2(0.5, 2)]"
    data, plugin = case.data(tmp_path), written(tmp_path, f"'mine', {case.cfg!r}, loss={loss}, {parts}")

    def trained(**options):
        return run(**case.flags(data, tmp_path, precision="fp64", **{"batch_gpu": 1024} | options) | {"cfg": plugin})

    plain, smallest = trained(aug="noaug"), 1 if case.cfg in ("pix2pix", "cyclegan", "singan") else 4
    adapting = {"augment.start_p": 0.5, "augment.interval": 1, "augment.speed_kimg": 1}
    for aug, settings in (("ada", adapting), ("diffaugment", {})):
        whole = trained(aug=aug, set=settings, tick=0.001, snap=1)
        assert largest_difference_of_G(whole, plain) > 1e-6
        first, last = (tensors_of(snapshots_in(whole)[index]) for index in (0, -1))
        moving = [key for key in first if key.startswith("critic_") or re.fullmatch(r"augment\w*\.p", key)]
        assert moving and (aug == "ada") <= any(key.startswith("augment_patch") for key in moving)
        assert not any(first[key].equal(last[key]) for key in moving if key.startswith("critic_"))
        means = [last[key] for key in last if key.startswith("penalty_lecam")]  # each critic has its own
        assert len(means) == (4 if case.cfg == "cyclegan" else 2) and not means[0].equal(means[1])
        assert aug != "ada" or all(first[key] != 0.5 for key in moving if key.startswith("augment"))
        assert largest_difference(trained(aug=aug, set=settings, batch_gpu=smallest), whole) < 1e-9
        assert_identical(run(resume=snapshots_in(whole)[1], tick=1000), whole)


def largest_difference_of_G(first, second):
    first, second = tensors_of(first), tensors_of(second)
    return max(float((first[key] - second[key]).abs().max()) for key in first if key.startswith("G."))


def test_a_replaced_generator_and_d_train_export_and_need_their_plug_in(tiny_zip, tmp_path):
    path = written(tmp_path, "'mine', generator=Decoder, critics={'D': PatchCritic}")
    folder = run_tiny(tiny_zip, tmp_path, 3, cfg=path, cond=True, precision="bf16")
    assert {"G_ema.plugin.out.weight", "D.layers.0.weight"} <= tensors_of(folder).keys()
    assert "Loss/r1_penalty" in read_lines(folder / "stats.jsonl")[0]
    network = tmp_path / "G.safetensors"
    assert cli("export", f"--network={folder}", f"--output={network}").exit_code == 0
    shutil.rmtree(folder)
    plugins._loaded.clear()
    with pytest.raises(SteadyGANError, match="needs the plug-in 'mine'"):
        steadygan.load_generator(network)
    assert steadygan.load_generator(network, plugin=path).z_dim == 16
    two_pictures(network, tmp_path / "out")


@pytest.mark.slow
def test_start_values_follow_the_seed_alone(tiny_zip, tmp_path):
    options = example_options("patch_critic", tiny_zip, tmp_path) | {"kimg": 0.008, "dlr": 0}
    weights = []
    for seed, global_seed in ((1, 1), (1, 2), (2, 2)):
        torch.manual_seed(global_seed)
        weights.append(tensors_of(run(**options, seed=seed))["critic_patch.layers.0.weight"])
    assert weights[0].equal(weights[1]) and not weights[1].equal(weights[2])


def test_a_run_with_a_plug_in_starts_from_a_plain_network_and_the_reverse(tiny_zip, tmp_path):
    options = example_options("patch_critic", tiny_zip, tmp_path) | {"kimg": 0.008}
    frozen = options | {"glr": 0, "seed": 5}
    source = run(**options | {"cfg": "auto"})
    changed = run(**frozen, init_from=source)
    plugins._loaded.clear()
    back = run(**frozen | {"cfg": "auto"}, init_from=changed)
    assert tensors_of(back)["G.mapping.fc0.weight"].equal(tensors_of(source)["G.mapping.fc0.weight"])


def critic(*layers):
    return f"'mine', critics={{'x': lambda shape: With(nn.Conv2d(3, 2, 1), {', '.join(layers)})}}"


WITH = """
class With(nn.Sequential):
    def forward(self, images, labels):
        return super().forward(images)


class Centred(nn.Module):
    def forward(self, x):
        return x - x.mean(0)


class Spread(Penalty):
    def forward(self, scores):
        return (scores.logits["real"] - scores.logits["real"].mean()).square()


class Restless(LeCam):
    def forward(self, scores):
        self.update(scores.logits)
        return super().forward(scores)
"""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'My plug-in'", "small letters"),
        ("'mine', 'nothing'", "`extends` must name one of"),
        ("'mine', 'ddpm'", "no GAN"),
        ("'mine', 'pggan', generator=Decoder", "cannot replace the generator of pggan"),
        ("'mine', settings={'loss.gama': 1}", "Did you mean loss.gamma"),
        ("'mine', settings=[1]", "settings .* must be a dictionary"),
        ("'mine', loss=F.softplus", "must be a Loss or a PairedLoss"),
        ("'mine', loss=Loss(torch.mean, torch.neg, torch.neg)", "one row for each sample"),
        ("'mine', loss=PairedLoss(lambda real, fake: fake - real.mean(), torch.sub)", "change each other's results"),
        ("'mine', generator=PatchCritic", "needs the attribute z_dim"),
        ("'mine', critics={'x': nn.Identity()}", "a function from the shape"),
        ("'mine', recipe=VAE", "needs a generator"),
        ("'mine', recipe=int, generator=Decoder", "subclass of steadygan.plugins.Recipe"),
        ("'mine', penalties=[R2]", "list of Penalty objects"),
        ("'mine', penalties=[R2(1), R2(2)]", "a class of its own"),
        ("'mine', penalties=[R2(1, 0)]", "whole interval"),
        ("'mine', penalties=[R2('1')]", "a number as its weight"),
        ("'mine', penalties=[Spread()]", "penalty spread lets the samples"),
        ("'mine', penalties=[Restless(1)]", "penalty restless changes as it runs"),
        (critic("nn.BatchNorm2d(2)"), "critic x changes as it runs"),
        (critic("nn.Dropout()"), "draws random numbers"),
        (critic("Centred()"), "change each other's results"),
    ],
)
def test_a_faulty_plug_in_is_refused_before_anything_is_written(arguments, message, tiny_zip, tmp_path):
    with pytest.raises(SteadyGANError, match=message):
        run(cfg=written(tmp_path, arguments, WITH), data=tiny_zip, outdir=tmp_path / "runs", cmax=4, device="cpu")
    assert not (tmp_path / "runs").exists()


def test_the_digest_follows_the_code_and_its_helpers_but_not_comments(tmp_path):
    def digest(own, helper, unused=""):
        (tmp_path / "digested_helper.py").write_text(helper)
        (tmp_path / "unused.py").write_text(unused)
        plugins.load_plugin(written(tmp_path, "'mine'", f"from digested_helper import A\n{own}"))
        return plugins.plugin_digest("stylegan2+mine")

    first = digest("B = 1", "A = 1")
    assert digest("B  =  (1)  # one", '"""Helps."""\r\nA = 1', "C = 2") == first
    assert len({first, digest("B = 2", "A = 1"), digest("B = 1", "A = 2")}) == 3
    assert plugins.plugin_digest("stylegan2") is None


def test_a_frozen_batch_norm_is_accepted(tiny_zip, tmp_path):
    path = written(tmp_path, critic("nn.BatchNorm2d(2).eval()"), WITH)
    assert not tensors_of(run_tiny(tiny_zip, tmp_path, 1, cfg=path))["critic_x.1.running_mean"].any()


def test_a_file_that_is_no_plug_in_is_named(tiny_zip, tmp_path):
    (tmp_path / "empty.py").touch()
    for name, message in (("empty.py", "PLUGIN in .*empty.py must be"), ("absent.py", "absent.py is no Python file")):
        with pytest.raises(SteadyGANError, match=message):
            run_tiny(tiny_zip, tmp_path, 1, cfg=tmp_path / name)


def test_a_private_run_takes_a_critic_but_no_paired_loss(tiny_zip, tmp_path):
    pytest.importorskip("opacus")
    private = {"dp_epsilon": 10, "precision": "fp32"}
    with pytest.raises(SteadyGANError, match="cannot have a paired loss"):
        run(**example_options("relativistic", tiny_zip, tmp_path, **private))
    with pytest.raises(SteadyGANError, match="cannot have the penalty lecam"):
        run(**example_options("lecam", tiny_zip, tmp_path, **private))
    path = written(tmp_path, "'mine', critics={'patch': PatchCritic}, penalties=[R2(0.5, 2)]")
    folder = run(**example_options("patch_critic", tiny_zip, tmp_path, **private) | {"cfg": path})
    first, *_, last = map(tensors_of, snapshots_in(folder))
    assert not first["critic_patch.layers.0.weight"].equal(last["critic_patch.layers.0.weight"])
    assert "real" not in (folder / "stats.jsonl").read_text()


def test_a_network_can_be_loaded_without_being_trainable(tiny_zip, tmp_path, monkeypatch):
    class Foreign(Loadable):
        config_class = RunConfig

        @classmethod
        def load_generator(cls, config, model):
            G = DCGANGenerator(model.shape, 4, Design(32, 4))
            for weight in G.parameters():
                weight.data.normal_(0, 0.3, generator=torch.Generator().manual_seed(0))
            return G

    monkeypatch.setitem(RECIPES, "foreign", Foreign)
    network = tmp_path / "foreign.safetensors"
    write_snapshot(network, Snapshot(SavedModel("", "foreign", {}, DataShape(16, 16, 3, 3), {}), None))
    two_pictures(network, tmp_path / "out")
    (tmp_path / "foreign.toml").write_text('recipe = "foreign"')
    with pytest.raises(SteadyGANError, match="cannot train one"):
        run(cfg=tmp_path / "foreign.toml", data=tiny_zip)


COMMANDS = """
import json, runpy, sys
for sys.argv[1:] in json.loads(sys.argv[1]):
    try:
        runpy.run_module("steadygan", run_name="__main__")
    except SystemExit as end:
        assert not end.code
print(*(sys.modules[name] for name in ("dnnlib", "steadygan", "training")))
"""


@pytest.mark.slow
def test_on_the_installed_wheel_as_a_file_and_as_a_package(tiny_zip, tmp_path):
    package, site = tmp_path / "package", tmp_path / "site"
    (package / "my_package").mkdir(parents=True)
    (package / "my_package" / "relativistic.py").write_text(EXAMPLES["relativistic"])
    entry_point = re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1]
    backend = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
    (package / "my_package" / "__init__.py").touch()
    (package / "pyproject.toml").write_text(f'{backend}[project]\nname = "my-package"\nversion = "1"\n{entry_point}')
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--no-compile",
        f"--target={site}",
        ROOT,
        package,
    ]
    subprocess.run(install, check=True)

    def train(*commands):
        """In one new process, which must find only the installed packages."""
        flags = json.dumps([["train", *as_flags(options)] for options in commands])
        environment = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(
            [sys.executable, "-c", COMMANDS, flags], cwd=tmp_path, env=environment, capture_output=True
        )
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
        assert done.stdout.decode().splitlines()[-1].count(str(site)) == 3
        return sorted((tmp_path / "runs").glob("0*"))[-len(commands) :]

    installed = example_options("relativistic", tiny_zip, tmp_path) | {"cfg": "relativistic"}
    from_file, split = example_options("patch_critic", tiny_zip, tmp_path), {"gpus": 2, "batch_gpu": 4, "tick": 1000}
    folders = train(installed, installed | split, from_file, from_file | split)
    starts = [{"resume": snapshots_in(whole)[1]} for whole in folders[::2]]
    resumed = train(starts[0], starts[1] | {"plugin": from_file["cfg"]})
    for whole, in_two, again in zip(folders[::2], folders[1::2], resumed, strict=True):
        assert json.loads((whole / "training_options.json").read_text())["recipe"].startswith("stylegan2+")
        assert largest_difference(in_two, whole) < 1e-9
        assert again not in folders
        assert_identical(again, whole)
