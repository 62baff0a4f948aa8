"""`steadygan explore`."""

from steadygan.cli import common
from training.studio.options import ExploreOptions


@common.network_command("explore", ExploreOptions)
def command(network: str | None, options: ExploreOptions) -> None:
    """Browse, edit and animate a network's pictures in the browser, or perform with them.

    Without --network, the page trains one on pictures that you drop on it.
    """
    from training.studio.serve import serve

    serve(network, options)


next(param for param in command.params if param.name == "network").required = False
