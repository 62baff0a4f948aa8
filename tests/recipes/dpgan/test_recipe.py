import pytest

from dnnlib.errors import SteadyGANError
from tests.support import run


def test_the_preset_does_not_train_without_privacy_unless_that_is_asked_for(tiny_zip, tmp_path):
    flags = {"cfg": "dpgan", "data": tiny_zip, "outdir": tmp_path / "runs", "cmax": 4, "batch": 4, "kimg": 0.004}
    with pytest.raises(SteadyGANError, match=r"--dp-epsilon.*needs_privacy=0"):
        run(**flags, device="cpu")
    assert not (tmp_path / "runs").exists()
    assert run(**flags, device="cpu", set={"discriminator.needs_privacy": False}).is_dir()
