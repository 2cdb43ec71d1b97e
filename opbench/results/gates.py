"""The conditions of `--fail-on`."""

from collections.abc import Callable, Iterable

from opbench.errors import unknown
from opbench.results.comparison import Comparison, Row
from opbench.terms import Status, Verdict
from opbench.units import counted

GATES: dict[str, Callable[[Row], bool]] = {
    "mismatch": lambda row: row.mismatched,
    "error": lambda row: row.status.failed,
    "worse": lambda row: any(timing and timing.verdict is Verdict.WORSE for timing in (row.wall, row.gpu)),
}
DEFAULT_GATES = ("mismatch", "error")


def parse_gates(names: Iterable[str]) -> tuple[str, ...]:
    """Checked names of conditions; `none` stands for no condition."""
    gates = [name.strip().lower() for name in names if name.strip()]
    for name in gates:
        if name != "none" and name not in GATES:
            raise unknown("condition", name, [*GATES, "none"])
    return tuple(name for name in gates if name != "none")


def breaches(comparison: Comparison, gates: Iterable[str]) -> list[str]:
    """Why the run should exit with status 1, if it should."""
    counts = {name: sum(map(GATES[name], comparison.rows)) for name in gates}
    found = [f"{name} in {counted(count, 'row')}" for name, count in counts.items() if count]
    if not any(map(_measured, comparison.rows)):
        found.append("nothing was measured")
    return found


def _measured(row: Row) -> bool:
    """A time of the baseline alone says nothing of the subject."""
    timings = (row.wall, row.gpu)
    return row.status is Status.OK or any(timing and timing.subject_ns is not None for timing in timings)
