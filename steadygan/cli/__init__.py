"""The `steadygan` command. It loads only the module of the subcommand that is asked for."""

import importlib

import click

from steadygan import __version__

# Each command's module, in the order of --help.
COMMANDS = {
    **{name: name for name in ("demo", "dataset")},
    **dict.fromkeys(("train", "sweep", "benchmark"), "train"),
    **dict.fromkeys(("report", "metrics"), "judging"),
    **dict.fromkeys(("explore", "generate", "translate", "mix", "video", "project", "directions"), "drawing"),
    **dict.fromkeys(("networks", "inspect", "blend", "export"), "networks"),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        members = vars(importlib.import_module(f"{__name__}.{COMMANDS[cmd_name]}")) if cmd_name in COMMANDS else {}
        return members.get(f"{cmd_name}_command", members.get("command"))


@click.group(cls=_Commands)
@click.version_option(__version__, prog_name="steadygan")
def main() -> None:
    """Train StyleGAN2 on your own pictures, and use the result."""
