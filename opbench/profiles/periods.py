"""Time that overlapping events cover."""

from collections.abc import Iterable


def covered_ns(periods: Iterable[tuple[int, int]]) -> int:
    """How long at least one of the (start, end) periods lasts."""
    total, reached = 0, None
    for start, end in sorted(periods):
        start = start if reached is None else max(start, reached)
        if end > start:
            total, reached = total + end - start, end
    return total
