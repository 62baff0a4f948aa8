import pytest
import torch

from dnnlib.errors import SteadyGANError
from dnnlib.ops import fir
from tests.recipes.cases import case_of
from tests.recipes.stylegan2.nvidia_files import dumps, open_reference
from tests.support import REFERENCE, as_flags, cli, make_zip, run, state_of, tensors_of
from training.engine.model import SavedModel
from training.inference.load import load_generator, read_network, trained_of
from training.networks.stylegan2.generator import Synthesis
from training.runs.launch import make_plan
from training.runs.request import make_request
from training.runs.transfer import start_values

PICKLE = REFERENCE / "sg3-cond-rgb32.pkl"
FROZEN = {"glr": 0, "dlr": 0, "batch": 4, "kimg": 0.004, "device": "cpu", "precision": "fp32"}


def test_weights_and_architecture_come_from_the_file_and_state_does_not(trained, tiny_zip, tmp_path):
    source = trained()
    folder = run(data=tiny_zip, outdir=tmp_path, init_from=source, cond=True, **FROZEN)
    before, after = tensors_of(source), tensors_of(folder)
    weights = [name for name in before if name.startswith(("G.", "D.")) and "w_avg" not in name]
    assert all(torch.equal(before[name], after[name]) for name in weights)
    assert (after["augment.p"], state_of(folder).progress.step, after["optimizer.G.steps"][0]) == (0, 1, 2)
    settings = read_network(folder)[1].model.settings
    assert (settings["generator.cmax"], settings["ema.ramp"], settings["augment.speed_kimg"]) == (8, 0, 100)


@pytest.mark.parametrize(
    ("data", "cond", "adapted", "initialised"),
    [
        ({"size": (64, 64)}, True, "G.synthesis.b64.torgb.weight", ["G.synthesis.b64.conv0", "D.b64"]),
        ({"size": (16, 16)}, True, None, ["D.b16.fromrgb"]),
        ({"size": (48, 32)}, True, None, ["G.synthesis.b4.const", "D.b4.fc.weight"]),
        ({"size": (32, 32), "channels": 1}, True, "D.b32.fromrgb.weight", []),
        ({"size": (32, 32), "channels": 4}, True, "G.synthesis.b4.torgb.weight", []),
        ({"size": (32, 32), "classes": 5}, True, None, ["G.mapping.embed.weight", "D.mapping.embed.weight"]),
        ({"size": (32, 32)}, False, "G.mapping.fc0.weight", ["D.b4.out"]),
    ],
)
def test_other_sizes_channels_and_classes(tmp_path, data, cond, adapted, initialised):
    zip_file = make_zip(tmp_path / "data.zip", count=10, **data)
    lean = {"aug": "noaug", "gamma": 0, "set": {"loss.pl_weight": 0}}  # nothing is learnt anyway
    folder = run(data=zip_file, outdir=tmp_path, init_from=PICKLE, cond=cond, **FROZEN | lean)
    listed = {
        line.split()[0]: line.split(": ")[1].split(", ")
        for line in (folder / "log.txt").read_text().splitlines()
        if " tensors: " in line
    }
    assert set(initialised) <= set(listed.get("Initialised", []))
    assert (adapted in listed["Adapted"]) if adapted else "Adapted" not in listed
    name = "G.synthesis.b16.conv1.weight"
    assert torch.equal(tensors_of(folder)[name], tensors_of(PICKLE)[name])


def test_adding_labels_and_colour_keeps_what_the_generator_makes(tmp_path):
    grey = REFERENCE / "ada-grey16.pkl"
    still = FROZEN | {"aug": "noaug", "set": {"ema.half_life_kimg": 1e9}}  # the file's G differs from its G_ema
    folder = run(data=make_zip(tmp_path / "rgb.zip"), outdir=tmp_path, init_from=grey, cond=True, **still)
    z = torch.randn(3, 32, generator=torch.Generator().manual_seed(0))
    before, after = load_generator(grey, "cpu")(z), load_generator(folder, "cpu")(z, torch.eye(3))
    assert (after - before).abs().max() < 1e-5 * before.abs().max()


@pytest.mark.parametrize(
    ("cfg", "side", "connections"), [("quick", 64, "skip"), ("auto", 32, "skip"), ("auto", 16, "resnet")]
)
def test_a_larger_and_wider_generator_starts_with_the_pictures_of_its_source(
    tiny_zip, tmp_path, cfg, side, connections
):
    flags = FROZEN | {"cfg": cfg, "outdir": tmp_path, "aug": "noaug"}
    small = {"cbase": 64, "cmax": 8, "glr": 0.1, "set": {"generator.connections": connections, "generator.w_dim": 8}}
    source = run(**flags | small, data=tiny_zip)
    data = make_zip(tmp_path / "large.zip", count=4, size=(side, side))
    grown = run(
        **flags, data=data, init_from=source, cbase=256, cmax=12, set={"ema.half_life_kimg": 1e9, "ema.ramp": 0}
    )
    before, after = load_generator(source, "cpu"), load_generator(grown, "cpu")
    assert tensors_of(grown)["G.synthesis.b16.conv1.weight"].shape == (12, 12, 3, 3)
    z = torch.randn(3, before.z_dim, generator=torch.Generator().manual_seed(0))
    expected = Synthesis.forward(before.synthesis, before.map(z))  # before quick's clamp
    while expected.shape[-1] < side:
        expected = fir.double(expected)
    torch.testing.assert_close(Synthesis.forward(after.synthesis, after.map(z)), expected, atol=1e-4, rtol=0)


def test_a_larger_and_wider_prints_starts_with_the_pictures_of_its_source(tmp_path):
    def options(side, **more):
        data = make_zip(tmp_path / f"{side}.zip", count=8, size=(side, side))
        return case_of("prints").flags({"data": data}, tmp_path, precision="fp32", kimg=0.008, **more)

    source = run(**options(32))
    model, flags = read_network(source)[1].model, options(64, init_from=source, cbase=128, cmax=12)
    recipe = make_plan(make_request(flags)).build_recipe(torch.device("cpu"))
    recipe.initialise()
    values = start_values(recipe, recipe.shape, model)[0]
    recipe.modules.load_state_dict({name: value for name, value in values.items() if value is not None}, strict=False)
    before, after = trained_of(model, torch.device("cpu")), recipe.G_ema
    w = torch.randn(2, 1, before.w_dim, generator=torch.Generator().manual_seed(0))
    small, large = (G.synthesis.small(w.expand(-1, G.num_ws, -1)) for G in (before, after))
    assert len(after.synthesis.blocks[0].const) > len(before.synthesis.blocks[0].const)
    torch.testing.assert_close(large, fir.double(small), atol=1e-4, rtol=0)


def test_resuming_a_pickle_transfers_and_says_so(tmp_path):
    data = make_zip(tmp_path / "data.zip", count=10, size=(32, 32))
    result = cli("train", f"--resume={PICKLE}", f"--data={data}", f"--outdir={tmp_path}", "--batch=4", "--kimg=0.004")
    assert result.exit_code == 0
    assert "--resume acts as --init-from" in result.output
    assert "Copied" in result.output


def test_a_flag_that_contradicts_the_file_is_refused(tiny_zip, tmp_path):
    result = cli("train", f"--init-from={PICKLE}", f"--data={tiny_zip}", f"--outdir={tmp_path}", "--cmax=2")
    assert (result.exit_code, "Leave --cmax out" in result.output) == (1, True)
    assert list(tmp_path.iterdir()) == []


def transfer_lines(text):
    return [line for line in text.splitlines() if line.startswith(("Transfer ", "The source ")) or " tensors: " in line]


def test_a_dry_run_says_what_the_run_then_keeps(tmp_path):
    source, data = REFERENCE / "ada-grey16.pkl", make_zip(tmp_path / "data.zip", count=4, size=(32, 32), channels=1)
    options = FROZEN | {"data": data, "init_from": source, "aug": "noaug", "outdir": tmp_path / "runs"}
    said = transfer_lines(cli("train", "--dry-run", *as_flags(options)).output)
    assert not options["outdir"].exists()
    folder = run(**options)
    assert said == transfer_lines((folder / "log.txt").read_text())
    before, after = tensors_of(source), tensors_of(folder)
    weights = {name: weight.numel() for name, weight in load_generator(folder, "cpu").named_parameters("G")}
    kept = sum(size for name, size in weights.items() if name in before and torch.equal(before[name], after[name]))
    assert said[0].startswith("Transfer from 16x16 grey to 32x32 grey: keeps ")
    assert f"keeps {kept / sum(weights.values()):.0%} of G's weights and " in said[0]


@pytest.mark.parametrize("held", ["G", "G_ema"])
def test_a_generator_alone_serves_as_both_copies_in_any_recipe(tiny_zip, held):
    plan = make_plan(make_request({"data": tiny_zip, "cfg": "dcgan", "device": "cpu"}))
    recipe = plan.build_recipe()
    tensors = recipe.modules["G"].state_dict(prefix=f"{held}.")
    source = SavedModel("a test", plan.recipe, plan.settings, plan.data.shape, tensors)
    values, lines = start_values(recipe, plan.data.shape, source)
    assert all((value is None) == name.startswith("D.") for name, value in values.items())
    assert lines[:2] == [
        "Transfer at 16x16 RGB: keeps all of G's weights.",
        "The source gives no D, so D starts afresh.",
    ]


def test_a_source_of_another_recipe_names_the_presets_that_fit(tiny_zip):
    with pytest.raises(SteadyGANError, match=r"is stylegan2, and the preset dcgan trains static.*: auto, cifar, "):
        make_plan(make_request({"data": tiny_zip, "cfg": "dcgan", "resume": PICKLE}))


def test_a_network_that_is_left_out_of_the_file_is_named(tiny_zip, tmp_path, capsys):
    contents = open_reference(REFERENCE / "ada-grey16.pkl")
    (tmp_path / "odd.pkl").write_bytes(dumps(contents | {"D": contents["G"]}))
    make_plan(make_request({"data": tiny_zip, "init_from": tmp_path / "odd.pkl", "device": "cpu"}))
    assert capsys.readouterr().err.startswith("Warning: The file's D is left out")
