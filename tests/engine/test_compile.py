import pytest
import torch

from dnnlib.devices import Placement
from dnnlib.randomness import generator
from tests.support import assert_identical, largest_difference, read_lines, run_tiny, start, state_of, tiny_options
from training.engine.inputs import Share
from training.engine.progress import Progress, schedule
from training.engine.rounds import CompiledRounds, Trainables, run_round, trace_round
from training.runs.launch import make_plan
from training.runs.request import make_request

PHASES = ["Gmain", "Greg", "Dmain", "Dreg"]


def assert_agrees_with_eager(data, name, device, prepare):
    """`prepare` sees one round. Later ones have other draws, weights and state, which it must follow."""
    plan = make_plan(make_request(tiny_options(data, None, cond=True, precision="fp64")))
    placement = Placement(torch.device(device), "fp64")
    recipe, other = plan.build_recipe(placement.device), None
    recipe.initialise()
    trainables = Trainables(recipe.modules)
    for step in (0, 16, 32):
        update = next(u for u in schedule(recipe.phases(Progress()), Progress(step), 0)[0] if u.phase.name == name)
        items = torch.arange(step, step + 4)
        pictures = items, torch.from_numpy(plan.data.pictures(items.numpy()))
        inputs = Share(update, range(4), plan.data, lambda _, given=pictures: given, placement).round(range(4))
        for key, tensor in recipe.modules.state_dict().items():
            tensor += torch.tensor(generator(step, key).normal(0, 0.05, tensor.shape)).to(tensor)
        trainables.select(update.phase)
        scale = torch.tensor(step + 1.0, dtype=torch.float64, device=device)
        other = other or prepare(update.phase, inputs, scale)
        with torch.no_grad():
            gradients, statistics, observations = other(update.phase, inputs, scale)
        eager = run_round(update.phase, inputs, scale)
        torch.testing.assert_close(gradients, eager.gradients, rtol=1e-9, atol=1e-9)
        torch.testing.assert_close((statistics, observations), eager[1:], rtol=1e-9, atol=1e-9)
        assert max(gradient.abs().max() for gradient in gradients if gradient is not None) > 1e-5


@pytest.mark.cuda
@pytest.mark.parametrize("name", PHASES)
def test_compiled_gradients_equal_eager_ones(tiny_zip, name, capsys):
    assert_agrees_with_eager(tiny_zip, name, "cuda", lambda *_: CompiledRounds())
    assert "cannot be compiled" not in capsys.readouterr().err


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * ("main" in name)) for name in PHASES])
def test_traced_gradients_equal_eager_ones(tiny_zip, name):
    def traced(phase, inputs, scale):
        graph = trace_round(phase, inputs, scale)
        return lambda _, inputs, scale: graph(dict(inputs), scale)

    assert_agrees_with_eager(tiny_zip, name, "cpu", traced)


@pytest.mark.slow
def test_a_compiled_run_reaches_the_eager_weights(tiny_zip, tmp_path):
    options = {"cond": True, "precision": "fp64", "batch_gpu": 4}
    compiled = run_tiny(tiny_zip, tmp_path, 20, compile=True, **options)
    assert state_of(compiled).setup["compiled"]
    assert "cannot be compiled" not in (compiled / "log.txt").read_text()
    eager = run_tiny(tiny_zip, tmp_path, 20, **options)
    assert largest_difference(compiled, eager) < 1e-9
    losses = [
        {name: entry["mean"] for name, entry in read_lines(folder / "stats.jsonl")[-1].items() if "Loss/" in name}
        for folder in (compiled, eager)
    ]
    assert losses[0] == pytest.approx(losses[1], abs=1e-9) and losses[0]


@pytest.mark.slow
def test_without_a_compiler_it_says_so_and_runs_eagerly(tiny_zip, tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", str(tmp_path / "no-compiler"))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "cache"))
    output, _ = start(tiny_options(tiny_zip, tmp_path / "a", 2, compile=True)).communicate()
    assert "--compile found no working compiler" in output
    assert_identical(next((tmp_path / "a").iterdir()), run_tiny(tiny_zip, tmp_path / "b", 2))
