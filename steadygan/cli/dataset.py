"""`steadygan dataset`, also known as dataset_tool.py."""

from typing import Any

import click

from dnnlib.options import from_flags
from steadygan.cli.common import Command, flags
from training.data.convert.options import ConvertOptions
from training.data.convert.report import describe
from training.data.convert.sheet import check_sheet_path, write_contact_sheet
from training.data.convert.tool import convert
from training.data.dataset import open_dataset
from training.data.wording import command_line


@click.command("dataset", cls=Command, no_args_is_help=True)
@flags(ConvertOptions)
@click.option("--describe", "existing", metavar="PATH", help="Describe this data set, and convert nothing.")
@click.option("--sheet", metavar="FILE.png", help="Also draw a contact sheet of the data set.")
def command(existing: str | None, sheet: str | None, **texts: Any) -> None:
    """Turn pictures into a data set, or describe one.

    \b
    steadygan dataset --source=photos --dest=photos.zip --resolution=256
    steadygan dataset --describe=photos.zip --sheet=photos.png
    """
    options = from_flags(ConvertOptions, texts)
    if existing is None and not (options.source and options.dest):
        raise click.UsageError("Give both --source and --dest to convert, or --describe to look at a data set.")
    for name, value in vars(options).items():
        if existing is not None and value and name != "force" and (name, value) != ("labels", "none"):
            raise click.UsageError(f"--describe converts nothing. Leave out --{name.replace('_', '-')}.")
    data = options.dest if existing is None else existing
    sheet_path = None if sheet is None else check_sheet_path(sheet, [data, options.source or data], options.force)
    if existing is None:
        report = convert(options)
        train = command_line("train", [f"--data={data}", *["--cond=1"] * report.has_labels, "--time=1h"])
        click.echo("\n  ".join([f"Wrote {data}", *report.summary]))
        click.echo(f"To train on it, for as long as you choose:\n  {train}")
    if existing is not None or sheet_path:
        dataset = open_dataset(data, labels=options.labels != "none")
        if existing is not None:
            click.echo(describe(dataset))
        if sheet_path:
            write_contact_sheet(dataset, sheet_path)
            click.echo(f"Contact sheet: {sheet_path}")
