import pytest

from tests.support import run_tiny
from training.engine.grids import Grids, grid_layout


def test_a_short_run_of_large_pictures_gets_a_small_grid_and_a_long_one_a_whole_screen():
    assert grid_layout(64, 64, 3000) == (27, 27)
    assert grid_layout(256, 256, 3000) == (11, 6)
    assert grid_layout(1024, 1024, 300) == (7, 4)
    assert grid_layout(256, 256, 200_000) == (30, 16)


@pytest.mark.parametrize("lost", ["fakes000000.png", "fakes000000_016.png"])
def test_a_grid_that_a_kill_cut_off_is_made_up(lost, tiny_zip, tmp_path, monkeypatch):
    def save_fakes(grids, path, plain=Grids.save_fakes):
        if path.name == lost:
            raise KeyboardInterrupt  # nothing saves after this
        plain(grids, path)

    def grids_of(outdir):
        folder = run_tiny(tiny_zip, outdir, 3, tick=0.008, snap=1, aug="noaug", resume="latest")
        return {path.name: path.read_bytes() for path in folder.glob("fakes*.png")}

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Grids, "save_fakes", save_fakes)
        grids_of(tmp_path / "cut")
    assert grids_of(tmp_path / "cut") == grids_of(tmp_path / "whole")
