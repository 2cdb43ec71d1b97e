"""Where commands print: data on stdout, progress and messages on stderr."""

import sys
from collections.abc import Iterable, Sequence

import click
from rich import box
from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.table import Table

from opbench.units import encodable, printable


class _Console(Console):
    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterable[Segment]:
        segments = super().render(renderable, options)
        if self.encoding.startswith("utf"):
            return segments
        return (segment._replace(text=encodable(segment.text, self.encoding)) for segment in segments)

    def on_broken_pipe(self) -> None:
        # rich would exit with 1, which here means that a gate held.
        self.quiet = True
        raise BrokenPipeError


def stdout() -> Console:
    """A console for tables. Users' text is never read as markup, and a pipe gets unwrapped lines."""
    width = None if sys.stdout.isatty() else 200
    return _Console(markup=False, highlight=False, emoji=False, width=width)


def stderr() -> Console:
    """A console for progress."""
    return _Console(stderr=True, markup=False, highlight=False, emoji=False)


def say(message: str) -> None:
    click.echo(message, err=True)


def warn(message: str) -> None:
    say(f"warning: {message}")


def print_table(titles: Sequence[str], lines: Iterable[Sequence[str]], text_column: int) -> None:
    console, table = stdout(), Table(box=box.SIMPLE_HEAD, show_edge=False)
    lines = [[printable(cell, 1000) for cell in line] for line in lines]
    text_column %= len(titles)
    # Only the names give way on a narrow terminal: a clipped number would be a wrong one.
    numbers = [
        column for index, column in enumerate(zip(titles, *lines, strict=True)) if index != text_column
    ]
    room = max(10, console.width - sum(max(map(len, column)) + 3 for column in numbers) - 2)
    for index, title in enumerate(titles):
        if index == text_column:
            table.add_column(title, no_wrap=True, overflow="ellipsis", max_width=room)
        else:
            table.add_column(title, justify="right", overflow="fold")
    for line in lines:
        table.add_row(*line)
    console.print()
    console.print(table)


def print_rest(count: int) -> None:
    """Say how many rows `--top` kept out of a table."""
    if count:
        stdout().print(f" and {count:,} more (--top 0 shows all)")
