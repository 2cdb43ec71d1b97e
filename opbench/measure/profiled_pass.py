"""GPU time, from a pass of its own: a profiler slows the launches that wall time is made of."""

import os
import random
import shutil
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import fmean

from opbench.cases.inputs import draw_inputs
from opbench.errors import OpbenchError
from opbench.files import writing
from opbench.measure.entrant import Entrant
from opbench.measure.launching import file_stem, worker_for
from opbench.measure.messages import Failure
from opbench.measure.process import Launch, Worker
from opbench.measure.sampling import warm_up
from opbench.measure.timers import Timer
from opbench.measure.trial import with_failure
from opbench.profiles.collectors import Collector
from opbench.profiles.environment import profiler_environment
from opbench.profiles.model import RangeWork
from opbench.results.records import CaseResult, GpuActivity, Measurement, ProfiledPass, Settings
from opbench.terms import CallKind, Direction, Status

CASES_A_SESSION = 32
"""How many share one session of a profiler, whose start and export cost seconds."""
ROUNDS = 15
MOST_CALLS = 50
"""In one range. More would only make the trace larger."""


@dataclass
class _Blocks:
    """What one side ran of one case in one direction."""

    calls: int = 0
    ranges: list[str] = field(default_factory=list)
    event_ns: list[float] = field(default_factory=list)
    failure: Failure | None = None


_Ran = dict[tuple[str, Direction], _Blocks]


class Profiling:
    def __init__(
        self, timer: Timer, settings: Settings, launches: Sequence[Launch], folder: Path, log_suffix: str
    ) -> None:
        self._timer, self._settings, self._launches = timer, settings, launches
        self._folder, self._log_suffix = folder, log_suffix
        self._workers: list[Worker] = []
        # CUPTI's records, those of the warm-up too, are objects in the worker's memory.
        self.cases_a_session = 4 if timer.name == "cupti" else CASES_A_SESSION

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    def add_to(self, results: Sequence[CaseResult], workers: Sequence[Worker]) -> list[CaseResult]:
        """The results with their GPU time. Under a profiler they share one session, in workers of its own."""
        collector = self._timer.collector
        if collector is None:
            return [self._joined(result, self._run(result, workers), {}) for result in results]
        if self._settings.device == "gpu":  # TensorFlow and JAX give a card's memory back only by ending.
            for worker in workers:
                worker.kill()
        done: dict[str, CaseResult] = {}
        while waiting := [result for result in results if result.case.name not in done]:
            with self._session(collector) as stems:
                try:
                    for worker in self._workers:
                        worker.ready()
                except OpbenchError as error:
                    raise OpbenchError(
                        f"under {collector.name}, {error}. Choose another --profiler."
                    ) from None
                ran = {}
                for result in waiting:
                    ran[result.case.name] = blocks = self._run(result, self._workers)
                    if not all(worker.running for worker in self._workers):
                        # A process that dies takes its trace with it, so the others are run again.
                        lost = {key: _Blocks(failure=item.failure) for key, item in blocks.items()}
                        done[result.case.name] = self._joined(result, lost, {})
                        break
                else:
                    work = self._collect(collector, stems)
                    done |= {r.case.name: self._joined(r, ran[r.case.name], work) for r in waiting}
        return [done[result.case.name] for result in results]

    @contextmanager
    def _session(self, collector: Collector) -> Iterator[list[Path]]:
        with tempfile.TemporaryDirectory(prefix="opbench-") as scratch:
            session, stems = uuid.uuid4().hex[:8], []
            self._workers = []
            for launch in self._launches:
                stems.append(stem := Path(scratch, f"{file_stem(launch.setup.side.label)}-{session}"))
                # What the user's shell holds is filtered, since a report embeds the environment.
                ours = {name: value for name, value in launch.environment.items() if name not in os.environ}
                profiled = replace(
                    launch,
                    setup=replace(launch.setup, collector=collector.name, stem=str(stem)),
                    environment=profiler_environment(launch.environment) | ours,
                    wrap=partial(collector.command, stem=stem),
                )
                self._workers.append(worker_for(profiled, self._folder / "logs", self._log_suffix))
            try:
                for worker in self._workers:
                    worker.spawn()
                yield stems
            finally:
                self.close()

    def _run(self, result: CaseResult, workers: Sequence[Worker]) -> _Ran:
        case, settings = result.case, self._settings
        timed = [(item.side, item.direction) for item in result.measurements if item.samples_ns]
        for worker in workers:
            worker.ready()
            worker.log.begin(f"{case.name}, under {self._timer.name}")
        entrants = [Entrant(w, settings.threads > 1 and not self._timer.collector) for w in workers]
        entrants = [entrant for entrant in entrants if any(entrant.label == side for side, _ in timed)]
        sources, ran = draw_inputs(case, settings.seed), {key: _Blocks() for key in timed}
        for entrant in entrants:
            entrant.load(case, sources, settings.seed, case.dtype)
        for direction in settings.directions:
            playing = [entrant for entrant in entrants if (entrant.label, direction) in ran]
            for entrant in playing:
                entrant.start(direction, False)
            calls = warm_up(playing, settings)
            for round_ in range(ROUNDS):
                for entrant in random.Random(round_).sample(playing, len(playing)):
                    blocks = ran[entrant.label, direction]
                    blocks.calls = min(calls.get(entrant.label, 0), MOST_CALLS)
                    blocks.ranges.append(name := f"{case.name} {direction} round {round_ + 1}")
                    if (ns := entrant.ask("run_in_range", blocks.calls, name)) is not None:
                        blocks.event_ns.append(ns)
                    blocks.failure = entrant.failure
        for entrant in entrants:
            entrant.leave()
        return ran

    def _collect(self, collector: Collector, stems: Sequence[Path]) -> dict[str, dict[str, RangeWork] | str]:
        """By side: the work of each range, or why there is none."""
        work: dict[str, dict[str, RangeWork] | str] = {}
        for worker, stem in zip(self._workers, stems, strict=True):
            worker.finish()
            try:
                work[worker.side.label] = collector.read(stem)
            except OpbenchError as error:
                work[worker.side.label] = str(error)
            if self._settings.keep_profiles:
                with writing(kept := self._folder / "profiles"):
                    kept.mkdir(exist_ok=True)
                    for file in collector.shareable(stem):
                        shutil.move(file, kept / file.name)
        return work

    def _joined(
        self, result: CaseResult, ran: _Ran, work: dict[str, dict[str, RangeWork] | str]
    ) -> CaseResult:
        measurements = tuple(
            self._measured(
                item, ran[item.side, item.direction], work.get(item.side, "another side ended the session")
            )
            if (item.side, item.direction) in ran
            else item
            for item in result.measurements
        )
        return replace(result, measurements=measurements)

    def _measured(self, found: Measurement, blocks: _Blocks, work: dict[str, RangeWork] | str) -> Measurement:
        timer = str(self._timer.name)
        if blocks.failure:
            return with_failure(
                found, replace(blocks.failure, reason=f"under {timer}: {blocks.failure.reason}")
            )
        if blocks.event_ns:
            # Between two events a view would show the host's time, which no GPU ran.
            idle = found.kind is CallKind.VIEW
            seen = ProfiledPass(timer, problem=_IDLE) if idle else ProfiledPass(timer, tuple(blocks.event_ns))
        elif isinstance(work, str):
            seen = ProfiledPass(timer, problem=work)
        elif not all(name in work for name in blocks.ranges):
            seen = ProfiledPass(timer, problem="the profiler lost some of this case's ranges")
        else:
            on_gpu = self._settings.device == "gpu"
            seen = summarise(timer, [work[name] for name in blocks.ranges], blocks.calls, on_gpu)
        if seen.problem and seen.problem != _IDLE and blocks.ranges:
            return replace(found, profiled=seen, status=Status.ERROR, reason=f"no GPU time: {seen.problem}")
        # A call that gives a GPU no work is a view, though not every framework shows its memory there.
        return replace(found, profiled=seen, kind=CallKind.VIEW if seen.problem == _IDLE else found.kind)


_IDLE = "it gave the GPU no work"


def summarise(timer: str, rounds: Sequence[RangeWork], calls: int, on_gpu: bool) -> ProfiledPass:
    """Per call, from one range a round."""
    seen = ProfiledPass(timer, range_ns=fmean(item.range_ns for item in rounds) / calls)
    busy = [item for item in rounds if item.activities]
    if not on_gpu:
        return seen
    if stray := sum(item.unattributed for item in rounds):
        return replace(seen, problem=f"the profiler lost the launches of {stray} of its activities")
    if not busy:
        return replace(seen, problem=_IDLE)
    if len(busy) < len(rounds):
        return replace(seen, problem=f"the profiler saw GPU work in only {len(busy)} of {len(rounds)} rounds")
    counts: Counter[tuple[str, str]] = Counter()
    times: Counter[tuple[str, str]] = Counter()
    for activity in (activity for item in rounds for activity in item.activities):
        counts[activity.name, activity.kind.value] += activity.count
        times[activity.name, activity.kind.value] += activity.total_ns
    total = calls * len(rounds)
    return replace(
        seen,
        samples_ns=tuple(sum(activity.total_ns for activity in item.activities) / calls for item in rounds),
        activities=tuple(
            GpuActivity(*key, counts[key] / total, ns / total) for key, ns in times.most_common()
        ),
    )
