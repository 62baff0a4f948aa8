"""`steadygan generate`."""

import click

from steadygan.cli import common
from training.inference.picture_options import GenerateOptions


@common.network_command("generate", GenerateOptions)
def command(network: str, options: GenerateOptions) -> None:
    """Make pictures with a trained network."""
    from training.inference.generate import generate

    numbers = generate(network, options)
    if options.best_of:
        click.echo(f"Kept the seeds {','.join(map(str, numbers))}")
    common.say_written(len(numbers), "picture", options.outdir)
