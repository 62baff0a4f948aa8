"""`steadygan explore`."""

import click

from steadygan.cli import common
from training.studio.options import ExploreOptions


@click.command("explore", cls=common.Command)
@common.network_option
@common.flags(ExploreOptions, "options")
def command(network: str | None, options: ExploreOptions) -> None:
    """Browse, edit and animate a network's pictures in the browser, or perform with them.

    Without --network, the page trains one on pictures that you drop on it.
    """
    from training.studio.serve import serve

    serve(network, options)


next(param for param in command.params if param.name == "network").required = False
