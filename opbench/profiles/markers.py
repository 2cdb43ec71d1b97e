"""Marking ranges inside a profiled process. Workers import this, so it needs only the standard library."""

import importlib
import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any, Protocol

from opbench.errors import OpbenchError, unknown
from opbench.files import replacing
from opbench.profiles.model import Event, Kind
from opbench.profiles.names import CATEGORIES, MEMSET, api_name, copy_name, demangled

_BUFFER_BYTES = 8 * 2**20


class Marker(Protocol):
    """Named ranges for a collector. Synchronise the device before `pop`, and exit normally after `close`."""

    def push(self, name: str) -> None: ...

    def pop(self) -> None: ...

    def close(self) -> None: ...


def open_marker(collector_name: str, stem: Path) -> Marker:
    """The marker that the collector of this name reads, in a process started by its `command(argv, stem)`."""
    if collector_name in ("nsys", "nvprof"):
        return _NvtxMarker(_load("nvtx", "nvtx"))
    if collector_name == "cupti":
        return _CuptiMarker(_load("cupti.cupti", "cupti-python"), cupti_file(stem))
    raise unknown("profiler", collector_name, ("nsys", "nvprof", "cupti"))


def cupti_file(stem: Path) -> Path:
    return Path(f"{stem}.cupti.json")


def write_trace(path: Path, events: list[Event]) -> None:
    """Write one process's events as a Chrome trace, in the words of PyTorch's profiler."""
    # Counted from 1970, microseconds would not keep their nanoseconds in a float.
    origin = min((event.start_ns for event in events), default=0)
    with replacing(path) as scratch, scratch.open("w") as file:
        file.write('{"schemaVersion": 1, "traceEvents": [')
        for index, event in enumerate(events):
            on_host = event.device is None
            record = {
                "ph": "X",
                "cat": CATEGORIES[event.kind],
                "name": event.name,
                "pid": os.getpid() if on_host else event.device,
                "tid": (event.thread if on_host else event.stream) or 0,
                "ts": (event.start_ns - origin) / 1000,
                "dur": event.duration_ns / 1000,
                "args": {"device": event.device, "stream": event.stream, "correlation": event.correlation},
            }
            file.write((",\n" if index else "\n") + json.dumps(record))
        file.write("\n]}\n")


def _load(module: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        command = shlex.join([sys.executable, "-m", "pip", "install", package])
        raise OpbenchError(f"cannot import {package} ({error}). Install it: {command}") from None


class _NvtxMarker:
    def __init__(self, nvtx: Any) -> None:
        self._nvtx = nvtx

    def push(self, name: str) -> None:
        self._nvtx.push_range(name)

    def pop(self) -> None:
        self._nvtx.pop_range()

    def close(self) -> None:
        """The profiler writes its file when the process exits."""


class _CuptiMarker:
    """Records CUPTI's activities itself, with ranges timed by CUPTI's clock."""

    def __init__(self, cupti: Any, path: Path) -> None:
        self._cupti, self._path = cupti, path
        self._events: list[Event] = []
        self._open: list[tuple[str, int]] = []
        kinds = cupti.ActivityKind
        self._domains = {
            kinds.RUNTIME: cupti.CallbackDomain.RUNTIME_API,
            kinds.DRIVER: cupti.CallbackDomain.DRIVER_API,
        }
        self._kinds = (*self._domains, kinds.CONCURRENT_KERNEL, kinds.MEMCPY, kinds.MEMCPY2, kinds.MEMSET)
        try:
            for kind in self._kinds:
                cupti.activity_enable(kind)
            cupti.activity_register_callbacks(lambda: (_BUFFER_BYTES, 0), self._receive)
        except Exception as error:  # The binding's errors share no base class, and differ by version.
            raise OpbenchError(
                f"CUPTI cannot start: {error}. It needs a driver, a cupti-python for the CUDA version of "
                "the framework, and no other profiler in the process."
            ) from None

    def push(self, name: str) -> None:
        self._open.append((name, self._cupti.get_timestamp()))

    def pop(self) -> None:
        end = self._cupti.get_timestamp()
        name, start = self._open.pop()
        self._events.append(Event(Kind.RANGE, name, start, end - start))

    def close(self) -> None:
        self._cupti.activity_flush_all(1)  # Forced: buffers that are not yet full come too.
        for kind in self._kinds:
            self._cupti.activity_disable(kind)
        # CUPTI gives 0 for the times of work that it failed to time.
        if any(event.start_ns == 0 and event.device is not None for event in self._events):
            raise OpbenchError("CUPTI could not time some GPU work, most likely for lack of device memory.")
        write_trace(
            self._path, [event for event in self._events if event.start_ns and event.duration_ns >= 0]
        )

    def _receive(self, records: list[Any]) -> None:
        # The records point into a buffer that CUPTI takes back, so their fields are copied now.
        self._events.extend([self._event(record) for record in records if record.kind in self._kinds])

    def _event(self, record: Any) -> Event:
        kinds, times = self._cupti.ActivityKind, (record.start, record.end - record.start)
        if record.kind in self._domains:
            name = api_name(self._cupti.get_callback_name(self._domains[record.kind], record.cbid))
            return Event(Kind.API, name, *times, thread=record.thread_id, correlation=record.correlation_id)
        if record.kind == kinds.CONCURRENT_KERNEL:
            kind, name = Kind.KERNEL, demangled(record.name)
        elif record.kind == kinds.MEMSET:
            kind, name = Kind.MEMSET, MEMSET
        else:
            kind, name = Kind.MEMCPY, copy_name(record.copy_kind)
        return Event(
            kind,
            name,
            *times,
            device=record.device_id,
            stream=record.stream_id,
            correlation=record.correlation_id,
        )
