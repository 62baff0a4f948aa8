"""Lets CI run each test once: `--record=FILE` lists the tests that passed, and `--except=FILE` runs all the others.

Whatever did not pass in the first run, because it is slow or needs an extra, thus runs in the second.
"""

from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--record", type=Path, metavar="FILE", help="write the names of the tests that passed to FILE")
    parser.addoption("--except", type=Path, metavar="FILE", help="leave out the tests that --record wrote to FILE")


@pytest.hookimpl(tryfirst=True)  # before xdist adds a group's name to the test's
def pytest_collection_modifyitems(config, items):
    for item in items:
        item.user_properties.append(("name", item.nodeid))
    if record := config.getoption("except"):
        passed = set(record.read_text(encoding="utf-8").splitlines())
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in passed])
        items[:] = [item for item in items if item.nodeid not in passed]


def pytest_terminal_summary(terminalreporter, config):
    if record := config.getoption("record"):
        names = [dict(report.user_properties)["name"] for report in terminalreporter.stats.get("passed", [])]
        record.write_text("".join(f"{name}\n" for name in sorted(names)), encoding="utf-8")
