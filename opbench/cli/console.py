"""Where commands print: data on stdout, progress and messages on stderr."""

import sys

import click
from rich.console import Console


def stdout() -> Console:
    """A console for tables. Users' text is never read as markup, and a pipe gets unwrapped lines."""
    width = None if sys.stdout.isatty() else 200
    return Console(markup=False, highlight=False, emoji=False, width=width)


def stderr() -> Console:
    """A console for progress."""
    return Console(stderr=True, markup=False, highlight=False, emoji=False)


def say(message: str) -> None:
    click.echo(message, err=True)


def warn(message: str) -> None:
    say(f"warning: {message}")
