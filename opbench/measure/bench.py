"""One device, with a worker for each side."""

import logging
import socket
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from opbench.cases.model import Case
from opbench.errors import OpbenchError
from opbench.measure.admission import refusal
from opbench.measure.cards import Card, visible_cards
from opbench.measure.close_calls import doubtful_directions, with_second_opinion
from opbench.measure.cores import CoreClaim
from opbench.measure.launching import launch_for, worker_for
from opbench.measure.machine import cpu_model, host_details, measure_ceilings
from opbench.measure.messages import Failure
from opbench.measure.profiled_pass import CASES_A_SESSION, Profiling
from opbench.measure.timers import choose_timer
from opbench.measure.trial import Trial, all_sides
from opbench.results.records import CaseResult, Machine, Settings
from opbench.terms import Status, Task

MOST_GROWTH_BYTES = 2**30
"""Frameworks keep caches that cannot be emptied. A worker that has grown by this much is started anew."""
_CORES_A_CARD = 4
"""For the threads of autograd and of the driver, beside the one that launches."""

_log = logging.getLogger(__name__)


class Bench:
    def __init__(self, settings: Settings, position: int | None, folder: Path) -> None:
        """`position` is a card's among the visible ones, or None for the CPU. Logs go under `folder`."""
        self._settings, self._folder = settings, folder
        self._position = position or 0
        self._card = None if position is None else _card_at(position)
        self._host = socket.gethostname()
        self._device = f"gpu:{self._card.index}" if self._card else "cpu"
        self._claim = CoreClaim(max(settings.threads, _CORES_A_CARD if self._card else 1))
        uuid = self._card.uuid if self._card else None
        self._launches = [launch_for(side, settings, self._claim.cores, uuid) for side in settings.sides]
        self._log_suffix = f"-gpu{self._card.index}" if self._card else ""
        self.workers = [worker_for(launch, folder / "logs", self._log_suffix) for launch in self._launches]
        self._profiling: Profiling | None = None
        self._fresh_bytes: list[int] = []

    def open(self, dtypes: Sequence[str] = ()) -> Machine:
        """Start the workers and describe the machine, with its ceilings in `dtypes`."""
        settings, card = self._settings, self._card
        timer = choose_timer(settings, card, self._position)
        if timer.explanation:
            _log.info(timer.explanation)
        if timer.name:
            self._profiling = Profiling(timer, settings, self._launches, self._folder, self._log_suffix)
        warnings = card.warnings(own_processes=0) if card else []
        if self._claim.shared and not card and settings.task is not Task.ACCURACY:
            warnings.append("Another opbench was measuring on the same cores.")
        self._start_workers()
        sides = tuple(worker.ready() for worker in self.workers)
        ceilings = measure_ceilings(self.workers, dtypes) if settings.task is not Task.ACCURACY else None
        details = host_details(self._claim.cores) | (card.details() if card else {})
        hardware = card.name if card else cpu_model()
        return Machine(
            self._host, self._device, hardware, sides, details, timer.name, ceilings, tuple(warnings)
        )

    def run(self, cases: Iterable[Case]) -> Iterator[CaseResult]:
        """Each case's result as it ends and, if it is incomplete then, again when the rest has been measured.

        The rest is a second look at a close call, and GPU time. Both start workers, so cases share them.
        """
        waiting: list[CaseResult] = []
        batch = self._profiling.cases_a_session if self._profiling else CASES_A_SESSION
        for case in cases:
            result = self.measure(case)
            timed = any(item.samples_ns for item in result.measurements)
            if timed and (self._profiling or doubtful_directions(result)):
                waiting.append(result := replace(result, complete=False))
            yield result
            if len(waiting) >= batch:
                yield from self._complete(waiting)
                waiting = []
        yield from self._complete(waiting)

    def measure(self, case: Case, settings: Settings | None = None) -> CaseResult:
        """Wall time and accuracy, by the run's settings unless others are given."""
        settings = settings or self._settings
        if failure := refusal(case, settings, self._card.memory_bytes() if self._card else None):
            return failed_case(case, settings, self._host, self._device, failure)
        self._start_workers()
        for worker in self.workers:
            worker.log.begin(case.name)
        warnings: dict[str, None] = {}

        def watch_card() -> None:
            if self._card:
                warnings.update(dict.fromkeys(self._card.warnings(sum(w.running for w in self.workers))))

        try:
            trial = Trial(case, self.workers, settings)
        except Exception as error:  # A plugin's domain, or a file that has gone, costs this case alone.
            return failed_case(case, settings, self._host, self._device, _drawing_failure(error))
        trial.run(after_timing=watch_card)
        # After a first case, since that is when the framework's libraries have been loaded.
        self._fresh_bytes = self._fresh_bytes or [worker.memory_bytes() for worker in self.workers]
        logs = {
            worker.side.label: worker.log.path.relative_to(self._folder).as_posix() for worker in self.workers
        }
        measurements = (replace(m, log_file=logs[m.side]) if m.log else m for m in trial.measurements)
        return CaseResult(
            case, self._host, self._device, tuple(measurements), tuple(trial.accuracies), tuple(warnings)
        )

    def close(self) -> None:
        """End every process. Any thread may call this."""
        for worker in self.workers:
            worker.close()
        if self._profiling:
            self._profiling.close()
        self._claim.release()

    def _start_workers(self) -> None:
        sizes = [worker.memory_bytes() for worker in self.workers]
        if any(now - fresh > MOST_GROWTH_BYTES for now, fresh in zip(sizes, self._fresh_bytes, strict=False)):
            for worker in self.workers:  # All of them, so that no side has an older heap than another.
                worker.kill()
        for worker in self.workers:
            if not worker.running:
                worker.spawn()
                self._fresh_bytes = []
        for worker in self.workers:
            worker.ready()

    def _complete(self, waiting: Sequence[CaseResult]) -> list[CaseResult]:
        if any(map(doubtful_directions, waiting)):
            for worker in self.workers:
                worker.kill()
        results = []
        for result in waiting:
            if directions := doubtful_directions(result):
                again = self.measure(
                    result.case, replace(self._settings, directions=directions, task=Task.SPEED)
                )
                result = with_second_opinion(result, again)
            results.append(replace(result, complete=True))
        return self._profiling.add_to(results, self.workers) if self._profiling and results else results


def failed_case(case: Case, settings: Settings, host: str, device: str, failure: Failure) -> CaseResult:
    """The result of a case that reached no side."""
    measurements = (
        item for direction in settings.directions for item in all_sides(settings, direction, failure)
    )
    return CaseResult(case, host, device, tuple(measurements))


def _drawing_failure(error: Exception) -> Failure:
    status = Status.OUT_OF_MEMORY if isinstance(error, MemoryError) else Status.ERROR
    return Failure(status, f"its inputs could not be made: {error or type(error).__name__}")


def _card_at(position: int) -> Card:
    cards = visible_cards()
    if position >= len(cards):
        raise OpbenchError(f"there is no gpu:{position}: the cards here are 0 to {len(cards) - 1}.")
    return cards[position]
