from training.engine.grids import grid_layout


def test_a_short_run_of_large_pictures_gets_a_small_grid_and_a_long_one_a_whole_screen():
    assert grid_layout(64, 64, 3000) == (27, 27)
    assert grid_layout(256, 256, 3000) == (11, 6)
    assert grid_layout(1024, 1024, 300) == (7, 4)
    assert grid_layout(256, 256, 200_000) == (30, 16)
