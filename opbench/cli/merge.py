"""`opbench merge`."""

import sys
from pathlib import Path

import click

from opbench.cli.console import say, stdout
from opbench.cli.report_options import with_report_options
from opbench.reports.options import ReportOptions
from opbench.reports.terminal import print_comparison
from opbench.reports.writing import write_reports
from opbench.results.comparison import compare_sides
from opbench.results.gates import breaches, parse_gates
from opbench.results.merging import merge_runs


@click.command("merge")
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out", required=True, type=click.Path(path_type=Path), metavar="RUN", help="The run folder to make."
)
@click.option(
    "--fail-on",
    default="none",
    show_default=True,
    metavar="LIST",
    help="Exit 1 on any of mismatch, error and worse, and then also on a missing or unfinished shard.",
)
@with_report_options
def command(folders: tuple[Path, ...], out: Path, fail_on: str, report_options: ReportOptions) -> None:
    """Join the shards of a run, or runs of different cases, and write the reports of the whole."""
    gates = parse_gates(fail_on.split(","))
    comparison = compare_sides(merge_runs(folders, out))
    paths = write_reports(comparison, out, report_options)
    print_comparison(comparison, stdout())
    say("Wrote " + ", ".join(map(str, paths)))
    found = breaches(comparison, gates)
    if gates and comparison.info.finished is None:
        found.append("a shard is missing or unfinished")
    if found:
        say(f"failed: {'; '.join(found)}.")
        sys.exit(1)
