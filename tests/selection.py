"""Lets CI run each test once: `--record=FILE` lists the tests that passed, and `--except=FILE` runs all the others.

Whatever did not pass in the first run, because it is slow or needs an extra, thus runs in the second.
"""

from pathlib import Path

import pytest

# These depend on PyTorch's own arithmetic, so they run on each version of it.
EVERY_TORCH = ("tests/recipes/test_trajectories.py", "tests/dnnlib/ops/")


def pytest_addoption(parser):
    parser.addoption("--record", type=Path, metavar="FILE", help="write the names of the tests that passed to FILE")
    parser.addoption("--except", type=Path, metavar="FILE", help="leave out the tests that --record wrote to FILE")


@pytest.hookimpl(tryfirst=True)  # before -m selects, and before xdist adds a group's name to the test's
def pytest_collection_modifyitems(config, items):
    for item in items:
        item.user_properties.append(("name", item.nodeid))
        if item.nodeid.startswith(EVERY_TORCH):
            item.add_marker(pytest.mark.every_torch)
    if record := config.getoption("except"):
        passed = set(record.read_text(encoding="utf-8").splitlines())
        done = {item for item in items if item.nodeid in passed and not item.get_closest_marker("every_torch")}
        config.hook.pytest_deselected(items=list(done))
        items[:] = [item for item in items if item not in done]


def pytest_terminal_summary(terminalreporter, config):
    if record := config.getoption("record"):
        names = [dict(report.user_properties)["name"] for report in terminalreporter.stats.get("passed", [])]
        record.write_text("".join(f"{name}\n" for name in sorted(names)), encoding="utf-8")
