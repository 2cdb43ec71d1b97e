"""What changed since earlier runs. It is kept in the run folder, so that reports need no history."""

import json
from dataclasses import dataclass
from pathlib import Path

import msgspec

from opbench.errors import OpbenchError
from opbench.files import read_text, write_text
from opbench.results.summary import Metric, positive
from opbench.terms import Direction, Word

FORMAT = 1
CHANGES_FILE = "changes.json"
_MAX_BYTES = 2**28


class ChangeKind(Word):
    """In the order that reports list them."""

    NEW_FAILURE = "new_failure"
    NEW_MISMATCH = "new_mismatch"
    REGRESSION = "regression"
    IMPROVEMENT = "improvement"
    FIXED = "fixed"


@dataclass(frozen=True)
class TrendPoint:
    started: str
    """When its run started, in ISO 8601."""
    ns: float | None
    """None for a run that gave no time."""


@dataclass(frozen=True)
class Change:
    kind: ChangeKind
    case: str
    """The case's name."""
    direction: Direction
    side: str
    metric: Metric | None = None
    """Which time stepped, for a regression or an improvement."""
    before_ns: float | None = None
    after_ns: float | None = None
    since: str | None = None
    """The `started` of the first run that showed it."""
    version: str | None = None
    """The side's framework version in that run."""
    version_before: str | None = None
    reason: str | None = None
    """The failure or mismatch that came or went, or anything else a reader should know."""
    trend: tuple[TrendPoint, ...] = ()
    """Oldest first."""

    @property
    def ratio(self) -> float | None:
        """After over before, so above 1 is slower."""
        after, before = positive(self.after_ns), positive(self.before_ns)
        return after / before if after and before else None

    @property
    def versions(self) -> str | None:
        """The version, after the one before it if that differs."""
        return " → ".join(dict.fromkeys(filter(None, [self.version_before, self.version]))) or None


@dataclass(frozen=True)
class Changes:
    items: tuple[Change, ...] = ()
    earlier_runs: int | None = None
    """How many runs this one was compared with."""
    notes: tuple[str, ...] = ()
    """Findings about the whole run, such as a machine that was slow for every side."""


def save_changes(folder: Path, changes: Changes) -> None:
    write_text(folder / CHANGES_FILE, json.dumps({"format": FORMAT, **msgspec.to_builtins(changes)}) + "\n")


def load_changes(folder: Path) -> Changes | None:
    """None for a run that was never compared with its past."""
    path = folder / CHANGES_FILE
    if not path.is_file():
        return None
    try:
        data = json.loads(read_text(path, _MAX_BYTES))
        version = data.get("format") if isinstance(data, dict) else None
        if not isinstance(version, int):
            raise OpbenchError(f"{path}: opbench did not write this file: it has no format number.")
        if version > FORMAT:
            raise OpbenchError(
                f"{path}: its format is {version}, and this opbench reads up to {FORMAT}. Upgrade opbench."
            )
        return msgspec.convert(data, Changes)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise OpbenchError(f"{path}: the record is damaged: {error}.") from None
