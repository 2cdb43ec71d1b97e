"""What `opbench doctor` finds: each thing is tried, not merely looked for."""

import importlib.util
import shlex
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from opbench.cases.model import Case
from opbench.errors import OpbenchError
from opbench.measure.bench import Bench
from opbench.measure.cards import Card, visible_cards
from opbench.measure.timers import choose_timer
from opbench.results.records import Settings, Side
from opbench.tensors import TensorSpec
from opbench.terms import Status, Task

_TRIAL = Case("abs/trial", "abs", "float32", {"x": TensorSpec((16,), "float32")})
_EXTRAS = {
    "Dask clusters": ("distributed", "distributed"),
    "MySQL history": ("pymysql", "pymysql"),
    "PostgreSQL history": ("psycopg", "psycopg[binary]"),
}


@dataclass(frozen=True)
class Finding:
    subject: str
    works: bool
    detail: str


def examine(sides: Sequence[Side]) -> Iterator[Finding]:
    try:
        cards = visible_cards()
    except OpbenchError as error:
        cards = []
        yield Finding("GPU", False, str(error))
    for position, card in enumerate(cards):
        yield Finding(f"gpu:{position}", True, " ".join([f"{card.name}.", *card.warnings(own_processes=0)]))
    working = []
    for side in sides:
        yield (found := try_side(side, None))
        if found.works:
            working.append(side)
            if cards:
                yield try_side(side, 0)
    for profiler in ("nsys", "cupti", "nvprof") if cards else ("nsys",):
        yield _try_profiler(profiler, working or sides, cards[0] if cards else None)
    for feature, (module, package) in _EXTRAS.items():
        command = shlex.join([sys.executable, "-m", "pip", "install", package])
        present = importlib.util.find_spec(module) is not None
        yield Finding(
            feature, present, f"{module} is installed." if present else f"Install it with: {command}"
        )


def try_side(side: Side, position: int | None) -> Finding:
    """Run one small case, on the CPU or on the card at `position`."""
    subject = f"{side.label} on the {'CPU' if position is None else 'GPU'}"
    settings = Settings(
        (replace(side, variant=None),), "cpu" if position is None else "gpu", task=Task.ACCURACY
    )
    with (
        tempfile.TemporaryDirectory(prefix="opbench-") as folder,
        closing(Bench(settings, position, Path(folder))) as bench,
    ):
        try:
            (info,) = bench.open().sides
        except OpbenchError as error:
            return Finding(subject, False, str(error).removeprefix(f'side "{side.label}": '))
        for item in bench.measure(_TRIAL).measurements:
            if item.status is not Status.OK:
                return Finding(subject, False, f"{info.version} starts, but abs failed: {item.reason}")
    return Finding(subject, True, f"{info.version}, Python {info.python_version} at {info.executable}")


def _try_profiler(name: str, sides: Sequence[Side], card: Card | None) -> Finding:
    try:
        timer = choose_timer(Settings(tuple(sides), profiler=name), card, 0)
    except OpbenchError as error:
        return Finding(name, False, str(error))
    return Finding(name, True, timer.explanation or "")
