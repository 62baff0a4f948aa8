"""A tiny private run of each family that offers privacy."""

import contextlib
import dataclasses

import pytest

from dnnlib.distributed.group import ProcessGroup
from tests.recipes.cases import all_cases
from training.engine.privacy.accounting import Ledger
from training.engine.privacy.mechanism import Budget
from training.runs.assemble import assembled
from training.runs.request import make_request
from training.runs.start import plan_new_run

FAMILIES = ["auto", "fastgan_lite", "dpgan"]


def private_flags(cfg, folder, **options):
    case = next(case for case in all_cases() if case.cfg == cfg)
    for module in case.needs:
        pytest.importorskip(module)
    data = {"data": options.pop("data")} if "data" in options else case.data(folder)
    return case.flags(data, folder / "runs", **{"dp_epsilon": 10} | options)


@contextlib.contextmanager
def private_stepper(flags, folder, noise=1.0, rate=0.3, group=None):
    """With the noise and the rate given, so that it needs no accountant."""
    plan = plan_new_run(make_request(flags), None)
    budget = Budget(Ledger("test", 10, 1e-5, noise, folder=str(folder)), rate, 1000, plan.settings["privacy.clip_norm"])
    with assembled(dataclasses.replace(plan, budget=budget), group or ProcessGroup(), print) as stepper:
        yield stepper


def private_phase(stepper):
    return next(phase for phase in stepper.recipe.every_phase() if phase.records)
