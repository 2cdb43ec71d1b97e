"""Paired rounds: the sides take turns in short blocks until the verdict is settled."""

import math
import random
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from opbench.measure.entrant import Entrant
from opbench.results.records import Settings
from opbench.results.statistics import BETTER_AT, FEWEST_SAMPLES, WORSE_AT, estimate, paired_ratio

ROUNDS_A_PLACEMENT = 3
"""Inputs are allocated anew, and the verdict looked at, after this many rounds."""
FEWEST_ROUNDS = 18
CLOSE_CALL_ROUNDS = 48
"""A difference of under `CLOSE` is measured for this long before it is believed."""
CLOSE = 1.25
MOST_ROUNDS = 240


@dataclass(frozen=True)
class Pace:
    warm_up_ns: float
    block_ns: float


CPU_PACE = Pace(warm_up_ns=5e6, block_ns=0.6e6)
# A card needs about 150 ms of work to reach its clocks, and a block must dwarf one synchronisation.
GPU_PACE = Pace(warm_up_ns=200e6, block_ns=5e6)


@dataclass(frozen=True)
class Samples:
    calls: int
    ns: list[float]


def warm_up(entrants: Sequence[Entrant], settings: Settings) -> dict[str, int]:
    """Warm each side up, and say how many calls make one of its blocks."""
    pace = GPU_PACE if settings.device == "gpu" else CPU_PACE
    call_ns = {entrant.label: ns for entrant in entrants if (ns := entrant.ask("warm_up", pace.warm_up_ns))}
    if settings.cache == "cold":  # Only a block's first call would find the caches empty.
        return dict.fromkeys(call_ns, 1)
    # Sides of like speed share one count, so that what a block costs beyond its calls is the same for each.
    fastest = min(call_ns.values(), default=0)
    return {
        label: math.ceil(pace.block_ns / (fastest if ns < 2 * fastest else ns))
        for label, ns in call_ns.items()
    }


def sample(
    entrants: Sequence[Entrant],
    settings: Settings,
    repeat: int | None,
    rng: random.Random,
    clock: Callable[[], float] = time.monotonic,
) -> dict[str, Samples]:
    """The samples of each side that did not fail. The first entrant is the subject."""
    samples = {label: Samples(calls, []) for label, calls in warm_up(entrants, settings).items()}
    wanted = max((math.ceil((repeat or 0) / side.calls) for side in samples.values()), default=0)
    begun, rounds = clock(), 0
    while playing := [entrant for entrant in entrants if not entrant.failure]:
        renew = rounds > 0 and rounds % ROUNDS_A_PLACEMENT == 0
        spent = clock() - begun
        if rounds and spent > settings.timeout_s:
            break
        if rounds >= FEWEST_SAMPLES and spent > settings.budget_s:
            break
        if renew and rounds >= wanted and settled({e.label: samples[e.label].ns for e in playing}, rounds):
            break
        for entrant in rng.sample(playing, len(playing)):
            side = samples[entrant.label]
            side.ns.append(entrant.ask("sample", side.calls, renew))
        rounds += 1
    return {entrant.label: samples[entrant.label] for entrant in playing}


def settled(samples: Mapping[str, Sequence[float]], rounds: int) -> bool:
    """Whether more rounds are unlikely to change any verdict."""
    if rounds < FEWEST_ROUNDS or rounds >= MOST_ROUNDS:
        return rounds >= MOST_ROUNDS
    subject, *baselines = samples.values()
    if not baselines:
        alone = estimate(subject)
        return alone.low is not None and alone.high is not None and alone.high <= alone.low * WORSE_AT
    for baseline in baselines:
        ratio = paired_ratio(subject, baseline)
        if ratio is None or ratio.low is None or ratio.high is None:
            return False
        equal = ratio.low > BETTER_AT and ratio.high < WORSE_AT
        far = ratio.low >= CLOSE or ratio.high <= 1 / CLOSE
        confirmed = rounds >= CLOSE_CALL_ROUNDS and (ratio.low >= WORSE_AT or ratio.high <= BETTER_AT)
        # A ratio that sits on a threshold would never leave it, however long it is measured.
        pinned = rounds >= CLOSE_CALL_ROUNDS and ratio.high <= ratio.low * 1.02
        if not (equal or far or confirmed or pinned):
            return False
    return True
