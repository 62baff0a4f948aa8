from functools import partial

import pytest

from dnnlib.distributed.group import ProcessGroup
from dnnlib.distributed.launch import run_processes
from tests.metrics.standin import EVERY_KIND, measure


@pytest.mark.slow
@pytest.mark.usefixtures("fast_children")
def test_two_processes_get_one_s_results_and_survive_each_other_s_failures(plain_run, tiny_zip, tmp_path, monkeypatch):
    names = f"{EVERY_KIND},cas20,fd5"  # in fd5 the second process has nothing to do
    (alone,) = measure(plain_run, tiny_zip, names, ProcessGroup())
    monkeypatch.setenv("STEADYGAN_CACHE", str(tmp_path / "another"))
    first, second = run_processes(2, partial(measure, plain_run, tiny_zip, f"fd40:fails-on-0,fd40:fails-on-1,{names}"))
    assert first == second
    for label in ("fd40-fails-on-0", "fd40-fails-on-1"):
        assert first.pop(label) == f"{label} failed: RuntimeError: a wheel came off"
    assert all(isinstance(results, dict) for results in alone.values())
    assert first == alone
