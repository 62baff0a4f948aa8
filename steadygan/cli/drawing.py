"""The commands that draw with a trained network."""

import click

from steadygan.cli.common import network_command, say_written
from training.inference.picture_options import DirectionOptions, GenerateOptions, MixOptions, TranslationOptions
from training.inference.project.options import ProjectOptions
from training.inference.video.options import VideoOptions
from training.studio.options import ExploreOptions


@network_command("generate", GenerateOptions)
def generate_command(network: str, options: GenerateOptions) -> None:
    """Make pictures with a trained network."""
    from training.inference.generate import generate

    numbers = generate(network, options)
    if options.best_of:
        click.echo(f"Kept the seeds {','.join(map(str, numbers))}")
    say_written(len(numbers), "picture", options.outdir)


@network_command("translate", TranslationOptions)
def translate_command(network: str, options: TranslationOptions) -> None:
    """Apply a pix2pix or CycleGAN network to pictures."""
    from training.inference.translate import translate

    say_written(translate(network, options), "picture", options.outdir)


@network_command("mix", MixOptions)
def mix_command(network: str, options: MixOptions) -> None:
    """Mix the styles of some seeds with those of others."""
    from training.inference.load import load_generator
    from training.inference.mix import mix

    mix(load_generator(network, options.device, "`mix`"), options)
    click.echo(f"Wrote {options.outdir / 'grid.png'}, and each of its pictures beside it")


@network_command("video", VideoOptions)
def video_command(network: str, options: VideoOptions) -> None:
    """Make a video that loops through seeds or keyframes, or a time-lapse of a run."""
    from training.inference.load import load_sampler
    from training.inference.video.timelapse import write_timelapse
    from training.inference.video.walk import write_film

    if options.timelapse:
        count = write_timelapse(network, options)
    else:
        count = write_film(load_sampler(network, options.device, "`video`"), options.output, options)
    say_written(count, "frame", options.output)


@network_command("project", ProjectOptions)
def project_command(network: str, options: ProjectOptions) -> None:
    """Find the styles with which a network draws a picture."""
    from training.inference.project.results import TUNED_FILE, project

    for name, start, final, tuned in project(network, options):
        if tuned is None:
            click.echo(f"{click.format_filename(name)}: distance {start:.4g} at the start, {final:.4g} at the end")
        else:
            click.echo(f"{click.format_filename(name)}: distance {final:.4g} before tuning, {tuned:.4g} after")
    click.echo(f"Wrote the results to {options.outdir}")
    if options.tune:
        click.echo(f"To draw them again, give --network={options.outdir / TUNED_FILE}")


@network_command("directions", DirectionOptions)
def directions_command(network: str, options: DirectionOptions) -> None:
    """Find directions along which a network's pictures can be edited."""
    from dnnlib.shell import shell_line
    from training.inference.edit.sheet import save_directions
    from training.inference.load import load_generator

    names = save_directions(load_generator(network, options.device, "`directions`"), options)
    say_written(len(names), "direction", options.output)
    flags_to_try = shell_line([f"--directions={options.output}", f"--edit={names[0]}=1"])
    click.echo(f"{options.output.with_suffix('.png')} shows them. To use one, give `generate` {flags_to_try}")


@network_command("explore", ExploreOptions)
def explore_command(network: str | None, options: ExploreOptions) -> None:
    """Browse, edit and animate a network's pictures in the browser, or perform with them.

    Without --network, the page trains one on pictures that you drop on it.
    """
    from training.studio.serve import serve

    serve(network, options)


next(param for param in explore_command.params if param.name == "network").required = False
