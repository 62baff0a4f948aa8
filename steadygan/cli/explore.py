"""`steadygan explore`."""

import click

from steadygan.cli import common
from training.studio.options import ExploreOptions


@click.command("explore", cls=common.Command)
@common.network_option
@common.flags(ExploreOptions, "options")
def command(network: str, options: ExploreOptions) -> None:
    """Browse, edit and animate a network's pictures in the browser."""
    from training.studio.serve import serve

    serve(network, options)
