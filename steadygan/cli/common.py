"""What the commands share. They import PyTorch only once they run, so that `--help` is quick."""

import dataclasses
import functools
import io
import sys
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import click

from dnnlib.errors import SteadyGANError, describe_memory_error, describe_os_error, is_out_of_memory
from dnnlib.garbage import loading_for_good
from dnnlib.options import Declared, declared, from_flags, user_path
from dnnlib.shared_cpu import yielding_when_crowded

# What needs less memory, by the parameter that must have been given for it to apply.
_LIGHTER = {
    "size": "give a smaller --size",
    "grid": "ask for fewer pictures in the --grid",
    "rows": "give fewer --rows and --cols",
    "num_keyframes": "give a smaller --num-keyframes",
    "features": "choose a smaller --features network",
}


class Command(click.Command):
    """Reports expected failures as one message, with no traceback."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.context_settings.setdefault("max_content_width", 110)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if isinstance(sys.stdout, io.TextIOWrapper):  # redirected, it may lack the letters of a name, or of --help
            sys.stdout.reconfigure(errors="backslashreplace")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with yielding_when_crowded():
                return super().invoke(ctx)
        except SteadyGANError as error:
            raise click.ClickException(str(error)) from None
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            ctx.exit(130)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(describe_os_error(error)) from None
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            raise click.ClickException(describe_memory_error(error, _remedies(ctx.params))) from None


def _remedies(params: dict[str, Any]) -> list[str]:
    remedies = [remedy for name, remedy in _LIGHTER.items() if params.get(name)]
    if "fps" in params and str(params.get("output")).lower().endswith((".gif", ".webp")):
        remedies.append("write an .mp4 file")
    if str(params.get("save_video", "0")).lower() not in ("0", "false"):
        remedies.append("give --save-video=0")
    return remedies


def network_command(name: str, options_class: type) -> Callable[[Callable[[Any, Any], None]], click.Command]:
    """For a function of --network and of the checked options."""

    def decorate(function: Callable[[Any, Any], None]) -> click.Command:
        @functools.wraps(function)
        def call(network: str, options: Any) -> None:
            with loading_for_good():
                import training.inference.load  # noqa: F401 (most of what any of them imports)
                from dnnlib.switches import keep_freed_memory
            keep_freed_memory()
            function(network, options)

        return click.command(name, cls=Command)(network_option(flags(options_class, "options")(call)))

    return decorate


def say_written(count: int, noun: str, place: Path) -> None:
    click.echo(f"Wrote {count} {noun}s to {place}" if count > 1 else f"Wrote {count} {noun} to {place}")


def stacked(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Several options as one decorator."""

    def decorate(function: Any) -> Any:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def flags(options_class: type, into: str | None = None) -> Callable[[Any], Any]:
    """A flag for each field that has help.

    The command gets a checked instance as its argument `into`. Without `into`, it gets each flag's text, or None.
    """
    fields = [field for field in declared(options_class).values() if field.option.help]

    def decorate(command: Callable[..., None]) -> Any:
        @functools.wraps(command)
        def call(**given: Any) -> None:
            try:
                options: Any = from_flags(options_class, {field.name: given.pop(field.name) for field in fields})
            except SteadyGANError as error:
                raise click.UsageError(str(error)) from None
            command(**given, **{str(into): options})

        return stacked(*map(_flag, fields))(call if into else command)

    return decorate


def _flag(field: Declared) -> Callable[[Any], Any]:
    option, text = field.option, field.option.help.replace("`", "")
    if typing.get_origin(field.kind) is Literal:
        usual = "|".join(map(str, typing.get_args(field.kind)))
    else:
        usual = {int: "INT", float: "FLOAT", Path: "FILE"}.get(field.kind, "TEXT")
    form: dict[str, Any] = {"metavar": option.metavar or usual}
    if option.repeatable:  # None where it is not given, like any other
        form |= {"multiple": True, "callback": lambda _ctx, _param, texts: texts or None}
    elif field.kind is bool and not option.metavar:
        form = {"is_flag": True, "default": None}
    elif option.metavar == "[BOOL]":  # takes a value as NVIDIA's flags do, and stands alone too
        form |= {"is_flag": False, "flag_value": "1"}
    text += " Repeatable." * option.repeatable + (f" [{field.default_text}]" if field.default_text else "")
    return click.option(
        *field.flag.split(), field.name, required=field.default is dataclasses.MISSING, help=text, **form
    )


def _plugin(_ctx: click.Context, _param: click.Parameter, text: str | None) -> None:
    if text is not None:
        from training.recipes.plugins import load_plugin

        try:
            load_plugin(user_path(text))
        except SteadyGANError as error:
            raise click.BadParameter(str(error)) from None


network_option = stacked(
    click.option(
        "--network",
        metavar="RUN|FILE|URL|NAME",
        required=True,
        help="A run folder, RUN:best, a snapshot, an export, another trainer's file, or one of `steadygan networks`.",
    ),
    click.option("--plugin", metavar="FILE", callback=_plugin, expose_value=False, help="If the network needs one."),
)
