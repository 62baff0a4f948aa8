"""`steadygan export --format=hub`, and the licences that follow a network into it."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
import torch

import steadygan
from dnnlib.errors import SteadyGANError
from tests.inference.networks import (
    GREY_PICKLE,
    export_model,
    generated,
    levels_apart,
    names_in,
    pixels,
    refusal,
    succeed,
    write_network,
)
from tests.recipes.cases import all_cases
from tests.support import REFERENCE, cli, run, run_tiny
from training.checkpoints.lineage import derived, with_sources
from training.data.shape import DataShape
from training.engine.folder import snapshots_in
from training.engine.model import Source
from training.engine.privacy.accounting import Ledger
from training.engine.snapshot import Snapshot
from training.inference.load import read_generator, read_network, trained_of

FILES = ["README.md", "generator.safetensors", "samples.png"]
NVIDIAS = "nvidia-source-code-license-non-commercial"


def shared(network, folder, *flags):
    succeed("export", f"--network={network}", f"--output={folder}", "--format=hub", *flags)
    return card_in(folder)


def card_in(folder):
    return (folder / "README.md").read_text(encoding="utf-8")


def front_matter(card):
    lines = card.split("\n---\n")[0].splitlines()[1:]
    return {key: json.loads(value) for key, value in (line.split(": ", 1) for line in lines)}


def model_of(network):
    return read_network(network)[1].model


def test_a_run_becomes_a_folder_that_draws_the_same_pictures(short_run, tmp_path):
    folder = tmp_path / "new" / "hub"
    card = shared(short_run, folder)
    assert names_in(folder) == FILES
    assert "from scratch, on a set of 50 pictures, for 0.024 kimg" in card and "generator.cmax = 8" in card
    assert "license" not in front_matter(card) and "has not chosen a licence" in card
    assert not any(str(tmp_path.parent).encode() in (folder / name).read_bytes() for name in FILES)
    ours, theirs = (generated(network, tmp_path, [17], "--class=2") for network in (short_run, folder))
    assert np.array_equal(ours, theirs)
    assert levels_apart(pixels(folder / "samples.png")[32:48, 16:32], ours[0]) <= 1  # third row, second column
    assert "--init-from" in refusal("train", f"--resume={folder}")


@pytest.mark.parametrize("name", ["ada-grey16", "sg3t-cond-rgb32"])
def test_a_pickle_of_unknown_origin_is_said_to_be_so(name, tmp_path):
    pickle, folder = REFERENCE / f"{name}.pkl", tmp_path / "hub"
    card = shared(pickle, folder)
    assert front_matter(card)["license"] == "unknown" and "licence unknown" in card and name not in card
    assert np.array_equal(
        *(generated(network, tmp_path, [3], *["--class=1"] * ("cond" in name)) for network in (pickle, folder))
    )


def test_nvidias_licence_follows_a_chain_of_transfers_exports_and_resumes(tiny_zip, short_run, tmp_path):
    (start,) = export_model(model_of(short_run), tmp_path / "stylegan2-ffhq-256x256.pkl")
    for name in ("a.safetensors", "b.pkl"):
        folder = run_tiny(tiny_zip, tmp_path / "runs", 1, aug="noaug", init_from=str(start))
        start.unlink()
        start = tmp_path / name
        succeed("export", f"--network={run(resume=folder, kimg=0.016)}", f"--output={start}")
    card = shared(start, tmp_path / "hub")
    assert front_matter(card).items() >= {"license": "other", "license_name": NVIDIAS}.items()
    assert "NVIDIA's stylegan2-ffhq-256x256" in card and "not for commercial use" in card
    flags = f"--output={tmp_path / 'mit'}", "--format=hub", "--licence=mit"
    assert "cannot be shared as mit" in refusal("export", f"--network={tmp_path / 'hub'}", *flags)
    assert not (tmp_path / "mit").exists()
    assert "Source:   NVIDIA's stylegan2-ffhq-256x256 (NVIDIA Source" in succeed("inspect", tmp_path / "hub")


@pytest.mark.parametrize(
    ("licences", "wanted", "stated"),
    [
        ([], "MIT", "mit"),
        ([""], "mit", "mit"),
        (["mit"], None, "mit"),
        (["mit"], "cc-by-nc-4.0", "cc-by-nc-4.0"),
        (["mit", ""], None, "unknown"),
        (["other"], None, "unknown"),
        (["mit", "cc-by-nc-4.0"], None, "cc-by-nc-4.0"),
        (["cc-by-sa-4.0"], "cc-by-sa-4.0", "cc-by-sa-4.0"),
        (["cc-by-sa-4.0", "cc-by-nc-4.0"], None, "other"),
    ],
)
def test_a_blend_comes_under_its_parents_licences(networks, licences, wanted, stated, tmp_path):
    model = model_of(networks["rgb"])
    parents = [with_sources(model, [Source(f"hf://owner/net{n}", licence)]) for n, licence in enumerate(licences)]
    export_model(derived(model, *parents), tmp_path, "hub", licence=wanted)
    card = card_in(tmp_path)
    assert front_matter(card)["license"] == stated
    assert front_matter(card).get("base_model", []) == [f"owner/net{n}" for n in range(len(licences))]
    assert ("licence unknown" in card) == bool({"", "other"} & set(licences))


def test_the_samples_and_the_command_skip_a_class_without_pictures(tmp_path):
    network = write_network(tmp_path / "g.safetensors", DataShape(8, 8, 3, 3, empty_classes=(0,)))
    card = shared(network, tmp_path / "hub")
    grid = pixels(tmp_path / "hub" / "samples.png")
    assert "--class=1 " in card and "from 1 to 2" in card and len(grid) == 16
    assert levels_apart(grid[:8, :8], generated(network, tmp_path, [0], "--class=1")[0]) <= 1


def test_a_chosen_licence_follows_the_folder(networks, tmp_path):
    shared(networks["rgb"], tmp_path / "first", "--license=cc-by-nc-4.0")
    assert front_matter(shared(tmp_path / "first", tmp_path / "second"))["license"] == "cc-by-nc-4.0"


def test_the_scores_are_the_snapshots_own_and_newest(short_run, tmp_path):
    earlier, newest = (shutil.copy(path, tmp_path / path.name) for path in snapshots_in(short_run)[-2:])
    base = {"metric": "fd2k", "snapshot_pkl": newest.name, "network": "facebook/dinov2-small", "num_generated": 2000}
    records = [
        base | {"results": {"fd2k": 111.0}},
        base | {"results": {"fd2k": 222.0}},
        base | {"results": {"fd2k": 333.0}, "snapshot_pkl": earlier.name},
        base | {"results": {"fd2k": 444.0}, "num_real": 9, "data_fingerprint": "other", "network": "/home/ann/net"},
        base | {"results": {"fd2k-net": 555.0}, "metric": "fd2k-net", "network": "ann/net"},
        [],
    ]
    (tmp_path / "metric-fd2k.jsonl").write_text("\n".join(map(json.dumps, records)) + '\n{"resu')
    card = shared(tmp_path, tmp_path / "hub")
    assert [line for line in card.splitlines() if line.startswith("| `")] == [
        "| `fd2k` | 222 | `facebook/dinov2-small` | 2,000 |  |",
        "| `fd2k` | 444 | `(a local file)` | 2,000 | 9, not from its training set |",
        "| `fd2k-net` | 555 |  | 2,000 |  |",
    ]


def test_a_private_runs_card_has_its_guarantee_and_no_scores(short_run, tmp_path):
    path, snapshot = read_network(short_run)
    settings = snapshot.model.settings | {"privacy.epsilon": 8.0, "privacy.delta": 1e-5}
    model = dataclasses.replace(snapshot.model, settings=settings)
    state = dataclasses.replace(snapshot.run, ledger=Ledger("secret", 8.0, 1e-5, 1.0, folder="/home/ann"))
    record = {"metric": "fd2k", "snapshot_pkl": path.name, "results": {"fd2k": 1.0}}
    (tmp_path / "metric-fd2k.jsonl").write_text(json.dumps(record))
    export_model(Snapshot(model, state), tmp_path / "hub", "hub", path=tmp_path / path.name)
    card = card_in(tmp_path / "hub")
    assert "differentially private at epsilon 8 and delta 1e-05" in card
    assert not any(word in card for word in ("fd2k", "secret", "/home/ann", state.record.data.fingerprint))
    export_model(derived(model, model), tmp_path / "tuned", "hub")
    assert "differentially private" not in card_in(tmp_path / "tuned")


def test_users_text_stays_text(tmp_path):
    markdown, hub = pytest.importorskip("markdown_it"), pytest.importorskip("huggingface_hub")
    names = ("<script>x</script>", "a\n```\n# b", "![c](https://d.invalid) | `e`", "---\nlicense: mit", "猫\ud800")
    model = model_of(write_network(tmp_path / "g.safetensors", DataShape(8, 8, 3, 5, names)))
    sources = [Source(name, "", "https://a.invalid/) <b>") for name in names]
    export_model(with_sources(model, sources), tmp_path, "hub")
    card = hub.ModelCard(card_in(tmp_path))
    assert card.data.to_dict() == front_matter(card_in(tmp_path)) and card.data.license == "unknown"
    html = markdown.MarkdownIt().render(card.text)
    assert [html.count(tag) for tag in ("<script", "<h1", "<img", "<a ", "<b>", "<hr")] == [0, 1, 1, 0, 0, 0]
    assert "0: &lt;script&gt;x&lt;/script&gt;\n1: a\\n```\\n# b\n" in html and "4: 猫\\ud800" in html


def test_a_setting_that_is_a_path_is_withheld(tmp_path):
    case = next(case for case in all_cases() if case.cfg == "quick")
    model = model_of(run(**case.flags(case.data(tmp_path), tmp_path, kimg=0.001)))
    model.settings["critic.backbone_weights"] = "ann/weights.safetensors"
    files = export_model(model, tmp_path / "hub", "hub") + export_model(model, tmp_path / "g.safetensors")
    assert "ann/weights" not in str(derived(model, model).settings)
    assert len(files) == 4 and not any(b"ann/weights" in file.read_bytes() for file in files)


def test_only_an_earlier_export_is_replaced(networks, tmp_path):
    shared(networks["rgb"], tmp_path)
    (tmp_path / "LICENSE").write_text("mine")
    (tmp_path / "README.md").write_bytes(card_in(tmp_path).replace("\n", "\r\n").encode())
    card = shared(networks["rgb"], tmp_path, "--licence=mit")
    assert front_matter(card)["license"] == "mit" and model_of(tmp_path).sources
    flags = f"--network={networks['rgb']}", f"--output={tmp_path}", "--format=hub"
    for edited in (card.replace("## Use", "## Usage"), card + "Thanks.\n", "# Mine\n"):
        (tmp_path / "README.md").write_text(edited, encoding="utf-8")
        assert "README.md exists and is no earlier result" in refusal("export", *flags)
        assert card_in(tmp_path) == edited and model_of(tmp_path).sources
    assert "16x16" in shared(networks["rgb"], tmp_path, "--force")
    assert (tmp_path / "LICENSE").read_text() == "mine"
    assert "would replace the input" in refusal("export", f"--network={tmp_path}", *flags[1:])
    generated(networks["rgb"], tmp_path, [0, 1], "--grid")
    (tmp_path / "grid.png").replace(tmp_path / "samples.png")
    assert "samples.png exists and is no earlier result" in refusal("export", *flags)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"output": 3}, "must be a path"),
        ({"output": GREY_PICKLE.with_suffix(".npz")}, "is a file"),
        ({"format": "zip"}, "format must be one of"),
        ({"format": "safetensors", "licence": "mit"}, "is for the format hub"),
        ({"licence": "mit\nx: y"}, "no licence's identifier"),
        ({"licence": 1}, "licence must be text"),
        ({"force": "no"}, "true or false"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(networks, arguments, message, tmp_path):
    G = steadygan.load_generator(networks["rgb"])
    with pytest.raises(SteadyGANError, match=message):
        G.export(**{"output": tmp_path / "hub", "format": "hub"} | arguments)
    assert names_in(tmp_path) == []


def test_a_folder_has_no_place_for_a_discriminator(networks, tmp_path):
    flags = f"--network={networks['rgb']}", f"--output={tmp_path}", "--format=hub", "--discriminator"
    assert "generator alone" in refusal("export", *flags)


def test_a_runs_own_folder_is_refused(short_run):
    assert "is a run's folder" in refusal("export", f"--network={short_run}", f"--output={short_run}", "--format=hub")


@pytest.mark.slow
@pytest.mark.parametrize("case", [case for case in all_cases() if case.command], ids=lambda case: case.cfg)
def test_every_recipes_folder_holds_its_network_and_a_command_that_works(case, trained, tmp_path, monkeypatch):
    for module in case.needs:
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    folder = trained(case.cfg)
    card = shared(folder, tmp_path / "NETWORK")
    assert names_in(tmp_path / "NETWORK") == (FILES if case.command == "generate" else FILES[:2])
    (tmp_path / "pictures").mkdir()
    shutil.copy(folder / "fakes_init.png", tmp_path / "pictures")
    words = card.partition("```sh\n")[2].splitlines()[0].split()
    assert words[1] == case.command and cli(*words[1:]).exit_code == 0 and names_in(tmp_path / "out")
    whole, alone = (trained_of(read_generator(each), torch.device("cpu")).state_dict() for each in (folder, "NETWORK"))
    torch.testing.assert_close(alone, whole, rtol=0, atol=0)
