"""`opbench parse`: summarise the output of any profiler."""

from pathlib import Path

import click

from opbench.cli.profile_view import TOP, print_profile, profile_json, warn_about
from opbench.errors import located
from opbench.jsonfile import strict_json
from opbench.profiles.attribution import within_range
from opbench.profiles.reading import read_profile


@click.command("parse")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--range", "range_name", metavar="NAME", help="Only what the ranges of this name launched.")
@click.option(
    "--top", type=click.IntRange(min=0), default=TOP, show_default=True, help="Rows in each table; 0 for all."
)
@click.option("--json", "as_json", is_flag=True, help="Print the totals and every row as JSON.")
def command(file: Path, range_name: str | None, top: int, as_json: bool) -> None:
    """Summarise FILE: output of nsys or nvprof, or a Chrome trace from PyTorch, TensorFlow or JAX."""
    profile = read_profile(file)
    if range_name is not None:
        with located(file):
            profile = within_range(profile, range_name)
    warn_about(file, profile)
    if as_json:
        click.echo(strict_json(profile_json(file, profile) | {"range": range_name}, indent=2))
    else:
        print_profile(str(file) if range_name is None else f'{file}, range "{range_name}"', profile, top)
