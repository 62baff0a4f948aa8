"""`steadygan directions`."""

import click

from steadygan.cli import common
from training.inference.picture_options import DirectionOptions


@common.network_command("directions", DirectionOptions)
def command(network: str, options: DirectionOptions) -> None:
    """Find directions along which a network's pictures can be edited."""
    from dnnlib.shell import shell_line
    from training.inference.edit.sheet import save_directions
    from training.inference.load import load_generator

    names = save_directions(load_generator(network, options.device, "`directions`"), options)
    common.say_written(len(names), "direction", options.output)
    flags_to_try = shell_line([f"--directions={options.output}", f"--edit={names[0]}=1"])
    click.echo(f"{options.output.with_suffix('.png')} shows them. To use one, give `generate` {flags_to_try}")
