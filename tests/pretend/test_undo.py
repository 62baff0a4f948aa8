"""Taking a step back on a card, with and without room for the copy."""

import pytest

from dnnlib.errors import SteadyGANError
from tests.pretend.setups import BF16
from tests.runs.test_stops import during, fail
from tests.support import assert_identical, run_tiny

OPTIONS = {"device": "cuda", "workers": 0, "batch_gpu": 8}


@pytest.fixture(scope="module")
def whole(tiny_zip, tmp_path_factory):
    with BF16.working("fp32"):
        return run_tiny(tiny_zip, tmp_path_factory.mktemp("whole"), 2, **OPTIONS)


@pytest.mark.slow
@pytest.mark.parametrize("free_bytes", [0, 1 << 40])
def test_half_a_step_is_taken_back(whole, tiny_zip, tmp_path, monkeypatch, free_bytes):
    monkeypatch.setattr("training.engine.stopping.free_bytes", lambda device: free_bytes)
    during(monkeypatch, 2, "Dmain", fail)
    with BF16.working("fp32"), pytest.raises(SteadyGANError, match="planted"):
        run_tiny(tiny_zip, tmp_path / "cut", 3, **OPTIONS)
    assert_identical(next((tmp_path / "cut").iterdir()), whole)
