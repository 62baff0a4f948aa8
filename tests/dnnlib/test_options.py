"""One declaration gives the flag, the check of an argument and the check of JSON."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import click
import numpy as np
import pydantic
import pytest
from click.testing import CliRunner

from dnnlib.errors import SteadyGANError
from dnnlib.options import Option, explained, from_arguments
from steadygan.cli import common


@dataclass(frozen=True, kw_only=True)
class Options:
    output: Annotated[Path, Option("Where.")]
    rate: Annotated[float, Option("How fast.", low=1, high=240, flag="--fps")] = 60.0
    count: Annotated[int | None, Option("How many.", low=1, default="all")] = None
    sides: Annotated[tuple[int, ...], Option("Some.", high=9, most=3)] = ()
    mode: Annotated[Literal["a", "b"], Option("Which.")] = "a"
    words: Annotated[tuple[str, ...], Option("More.", repeatable=True)] = ()
    loud: Annotated[bool, Option("Plain.")] = False
    cond: Annotated[bool, Option("With a value.", metavar="[BOOL]")] = False


def run(*arguments, into="options"):
    got = {}
    command = click.command()(common.flags(Options, into)(lambda **given: got.update(given)))
    return CliRunner().invoke(command, arguments).output, got


def test_flags_and_arguments_give_the_same_options():
    flags = "--output=~/a --fps=29.97 --sides=1,2 --mode=B --words=x,y --words=z --loud --cond"
    given = {"rate": np.float64(29.97), "sides": np.arange(1, 3), "mode": "b", "words": iter(["x,y", "z"])}
    expected = Options(
        output=Path.home() / "a", rate=29.97, sides=(1, 2), mode="b", words=("x,y", "z"), loud=True, cond=True
    )
    assert run(*flags.split())[1] == {"options": expected}
    assert from_arguments(Options, given | {"output": "~/a", "count": None, "loud": True, "cond": True}) == expected
    assert run("--output=a", "--cond=0")[1] == {"options": Options(output=Path("a"))}


def test_a_command_may_take_the_text_of_only_what_was_given():
    given = {name: text for name, text in run("--output=a", "--count=auto", into=None)[1].items() if text is not None}
    assert given == {"output": "a", "count": "auto"}


def test_help_shows_defaults_and_choices():
    words = " ".join(run("--help")[0].split())
    for part in ("--fps FLOAT How fast. [60]", "--count INT How many. [all]", "--mode a|b Which. [a]", "[required]"):
        assert part in words


@pytest.mark.parametrize(
    ("flag", "name", "value", "problem"),
    [
        ("--fps=241", "rate", 241, "must be at most 240, not 241."),
        ("--fps=nan", "rate", float("nan"), "must be a number, not "),
        ("--count=1.000", "count", 1.0, "must be a whole number, not "),
        ("--count=True", "count", True, "must be a whole number, not "),
        ("--sides=1,10", "sides", [1, 10], "must be at most 9, not 10."),
        ("--sides=1,1,1,1", "sides", range(10**15), "must have at most 3 values."),
        ("--mode=c", "mode", "c", "must be one of a, b, not 'c'."),
        ("--cond=2", "cond", "no", "must be true or false, not "),
    ],
)
def test_a_mistake_is_named_in_the_callers_own_terms(flag, name, value, problem):
    assert f"Error: {flag.partition('=')[0]} {problem}" in run("--output=a", flag)[0]
    with pytest.raises(SteadyGANError) as caught:
        from_arguments(Options, {"output": "a", name: value})
    assert str(caught.value).startswith(f"{name} {problem}") and isinstance(caught.value, TypeError)


def test_json_meets_the_same_limits():
    with pytest.raises(pydantic.ValidationError) as caught:
        pydantic.TypeAdapter(Options).validate_json('{"output": "a", "rate": 0.5}')
    assert explained(caught.value) == ("rate", "must be at least 1, not 0.5")
