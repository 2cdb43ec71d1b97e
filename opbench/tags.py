"""Tags in a user's code: `record`, `record_function` and `time_summary`.

Training scripts import this, so it loads only light modules. Whether tags are on is settled once, at import,
which is what lets a tag that is off do nothing.
"""

import functools
import importlib
import json
import math
import os
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeVar, cast, overload

SWITCH = "OPBENCH_TAGS"
LOG = "OPBENCH_TAG_LOG"
"""Names an open Chrome trace that takes every tag. nsys loses those of forked and of killed processes."""

F = TypeVar("F", bound=Callable[..., Any])


class TagTimes(NamedTuple):
    """The host's time inside one tag. The deviation is the sample's, and None for a single time."""

    count: int  # type: ignore[assignment]  # It hides tuple's method.
    total_ns: int
    mean_ns: float
    deviation_ns: float | None
    min_ns: int
    max_ns: int


class Times:
    """Sums of the durations under one name. They are integers, so no precision is lost in a long run."""

    def __init__(self) -> None:
        self._count = self._total = self._squares = self._low = self._high = 0

    def add(self, ns: int) -> None:
        self._low = min(self._low, ns) if self._count else ns
        self._high = max(self._high, ns)
        self._count += 1
        self._total += ns
        self._squares += ns * ns

    def summary(self) -> TagTimes:
        count, total = self._count, self._total
        spread = count * self._squares - total * total
        deviation = math.sqrt(spread / (count * (count - 1))) if count > 1 else None
        return TagTimes(count, total, total / count, deviation, self._low, self._high)


def record(name: str) -> AbstractContextManager[None]:
    """Tag a block: `with opbench.record("load"): ...`."""
    return _OFF if _recorder is None else _Tag(str(name), _recorder)


@overload
def record_function(name: F) -> F: ...
@overload
def record_function(name: str | None = None) -> Callable[[F], F]: ...
def record_function(name: Any = None) -> Any:
    """Tag each call of a function, with `name` or else with the function's own."""
    return _tagged(name, None) if callable(name) else functools.partial(_tagged, name=name)


def time_summary() -> dict[str, TagTimes]:
    """The times of every tag that has closed in this process, longest total first."""
    if _recorder is None:
        warnings.warn(f"tags are off, so none was timed. Set {SWITCH}=1 before the first tag.", stacklevel=2)
        return {}
    return _recorder.summary()


def _tagged(function: F, name: str | None) -> F:
    import inspect

    label = name or getattr(function, "__qualname__", type(function).__name__)
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(
            f"{label} is a generator, whose call does none of its work. Use `with opbench.record(...)` in it."
        )
    if _recorder is None:
        return function

    def call(*args: Any, **kwargs: Any) -> Any:
        with record(label):
            return function(*args, **kwargs)

    async def call_and_wait(*args: Any, **kwargs: Any) -> Any:
        with record(label):
            return await function(*args, **kwargs)

    wrapper = call_and_wait if inspect.iscoroutinefunction(function) else call
    return cast(F, functools.wraps(function)(wrapper))


class _Off:
    __slots__ = ()

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        pass


class _Recorder:
    """Where a closed tag goes: into the sums, and to any profiler and log."""

    nvtx: Any

    def __init__(self, profiled: bool) -> None:
        self._log = os.environ.get(LOG)
        self._descriptor: int | None = None
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)
        if profiled:
            try:
                self.nvtx = importlib.import_module("nvtx")
            except ImportError:
                warnings.warn("the profiler cannot see opbench's tags: pip install nvtx", stacklevel=1)

    def _start_afresh(self) -> None:
        # After a fork the lock may be held by a thread that is gone, and nsys does not follow the child.
        self.lock = threading.RLock()
        self.nvtx = None
        self._times: dict[str, Times] = {}

    def add(self, name: str, start_ns: int, duration_ns: int) -> None:
        with self.lock:
            times = self._times.get(name) or Times()
            times.add(duration_ns)
            self._times[name] = times
            if self._log:
                self._append(self._log, name, start_ns, duration_ns)

    def summary(self) -> dict[str, TagTimes]:
        with self.lock:
            found = [(name, times.summary()) for name, times in list(self._times.items())]
        return dict(sorted(found, key=lambda item: -item[1].total_ns))

    def _append(self, log: str, name: str, start_ns: int, duration_ns: int) -> None:
        process, thread = os.getpid(), threading.get_native_id()
        line = (
            f',\n{{"ph":"X","cat":"user_annotation","name":{json.dumps(name)},"pid":{process},"tid":{thread},'
            f'"ts":{start_ns}e-3,"dur":{duration_ns}e-3,"args":{{"process":{process},"thread":{thread}}}}}'
        )
        try:
            if self._descriptor is None:
                self._descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
            # One unbuffered write: processes share the file, and a data loader's workers exit unflushed.
            os.write(self._descriptor, line.encode())
        except OSError as error:
            self._log = None
            warnings.warn(f"opbench's tags are no longer logged to {log}: {error.strerror}.", stacklevel=1)


class _Tag:
    """One name. The same object may be open several times at once, in one thread or in many."""

    __slots__ = ("_name", "_open", "_recorder")

    def __init__(self, name: str, recorder: _Recorder) -> None:
        # A name made from a file's may hold surrogates, which NVTX cannot encode.
        self._name = name if name.isascii() else name.encode(errors="backslashreplace").decode()
        self._recorder = recorder
        self._open: list[tuple[int, Any, int]] = []

    def __enter__(self) -> None:
        nvtx = self._recorder.nvtx
        # Not push and pop, which mix up the tags of coroutines and generators that take turns in a thread.
        handle = nvtx and nvtx.start_range(self._name)
        with self._recorder.lock:
            self._open.append((threading.get_ident(), handle, time.perf_counter_ns()))

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        end, thread, recorder = time.perf_counter_ns(), threading.get_ident(), self._recorder
        with recorder.lock:
            # A generator may be resumed by another thread than the one that opened its tag.
            entry = next((entry for entry in reversed(self._open) if entry[0] == thread), self._open[-1])
            self._open.remove(entry)
        _, handle, start = entry
        if recorder.nvtx:
            recorder.nvtx.end_range(handle)
        recorder.add(self._name, start, end - start)


def _recorder_if_on() -> _Recorder | None:
    profiled = "NVTX_INJECTION64_PATH" in os.environ or "NSYS_PROFILING_SESSION_ID" in os.environ
    switch = os.environ.get(SWITCH, "").strip().lower()
    is_on = switch not in ("0", "false", "no", "off") if switch else profiled
    return _Recorder(profiled) if is_on else None


_OFF = _Off()
_recorder = _recorder_if_on()
