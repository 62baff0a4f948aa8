"""Tiny runs of every recipe. Each recipe's folder here has a `tiny.py`, whose CASES the contract test runs."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import make_zip, settings_over

# They stand for all in `make test`: one with styles, one with batch norm and an average, and one that translates.
REPRESENTATIVE = ("auto", "dcgan", "pix2pix")


def pictures(folder):
    return {"data": make_zip(folder / "tiny.zip", count=20)}


@dataclass(frozen=True)
class Case:
    cfg: str
    options: dict  # flags; --kimg must give a handful of steps
    data: Callable[[Path], dict] = pictures  # writes the data, and gives the flags that name it
    command: str | None = "generate"  # what makes pictures from a snapshot: generate, translate or nothing
    frozen: tuple[str, ...] = ()  # prefixes of weights that are meant to stay as they are
    needs: tuple[str, ...] = ()  # modules from extras
    check: Callable[[Path], None] | None = None  # asserts on the run folder: stages crossed, pools full

    def flags(self, data, outdir, **options):
        """The options of a run. Skips the test if an extra is missing."""
        for module in self.needs:
            pytest.importorskip(module)
        given = {"cfg": self.cfg, "device": "cpu", "outdir": outdir} | data | self.options | options
        return given | {"set": settings_over(self.options.get("set", {}), options.get("set", {}), given)}


def all_cases():
    folders = sorted(path.parent.name for path in Path(__file__).parent.glob("*/tiny.py"))
    return [case for name in folders for case in importlib.import_module(f"tests.recipes.{name}.tiny").CASES]


def case_of(cfg):
    return next(case for case in all_cases() if case.cfg == cfg)


def params_of(cases, quick=REPRESENTATIVE):
    """For `parametrize`: each case under its preset's name, marked slow unless it is among the quick ones."""
    return [pytest.param(case, id=case.cfg, marks=() if case.cfg in quick else pytest.mark.slow) for case in cases]
