"""The tables of an nsys SQLite export. A table is absent if nothing of its kind was traced."""

from collections.abc import Iterator
from functools import partial

from opbench.profiles.database import Database, Layout, Source
from opbench.profiles.model import Kind
from opbench.profiles.names import MEMSET, api_name, copy_name
from opbench.units import counted

_PREFIX = "CUPTI_ACTIVITY_KIND_"
# Push/pop and start/end ranges, from NVTX and from imported NVTXT files.
_IS_RANGE = "eventType IN (59, 60, 70, 71)"
_IS_MARK = "eventType = 34"
_IS_DOMAIN = "eventType = 75"


def recognises(database: Database) -> bool:
    return "StringIds" in database.tables


def describe(database: Database) -> Layout:
    warnings = []
    if graphs := database.count(f"{_PREFIX}GRAPH_TRACE"):
        warnings.append(
            f"the work inside {counted(graphs, 'CUDA graph run')} was not traced and is in no total. "
            "Profile with --cuda-graph-trace=node."
        )
    if unclosed := database.count("NVTX_EVENTS", f"{_IS_RANGE} AND end IS NULL"):
        warnings.append(f"{counted(unclosed, 'NVTX range')} never closed: timed up to the last NVTX event.")
    return Layout("nsys SQLite export", (*_cuda(database), *_nvtx(database)), tuple(warnings))


def _process(global_id: str) -> str:
    return f"({global_id} >> 24) & 0xFFFFFF"


def _cuda(database: Database) -> Iterator[Source]:
    string = partial(database.string, "StringIds", "id")
    on_device = partial(
        Source,
        process=_process("globalPid"),
        device="deviceId",
        stream="streamId",
        correlation="correlationId",
    )
    sources = (
        on_device(Kind.KERNEL, f"{_PREFIX}KERNEL", "demangledName", string),
        on_device(Kind.MEMCPY, f"{_PREFIX}MEMCPY", "copyKind", copy_name),
        on_device(Kind.MEMSET, f"{_PREFIX}MEMSET", "NULL", lambda _: MEMSET),
        Source(
            Kind.API,
            f"{_PREFIX}RUNTIME",  # It holds the driver's calls too.
            "nameId",
            lambda key: api_name(string(key)),
            process=_process("globalTid"),
            thread="globalTid & 0xFFFFFF",
            correlation="correlationId",
        ),
    )
    return (source for source in sources if source.table in database.tables)


def _nvtx(database: Database) -> Iterator[Source]:
    if "NVTX_EVENTS" not in database.tables:
        return
    columns = database.columns("NVTX_EVENTS")
    # Python's nvtx registers its strings; most other callers pass the text itself.
    text = (
        "coalesce((SELECT value FROM StringIds WHERE id = textId), text)" if "textId" in columns else "text"
    )
    table, name = "NVTX_EVENTS", f"coalesce({text}, '')"
    if "domainId" in columns:
        table += (
            f" LEFT JOIN (SELECT domainId AS domain, {_process('globalTid')} AS owner, {text} AS domainName"
            f" FROM NVTX_EVENTS WHERE {_IS_DOMAIN} GROUP BY 1, 2)"
            f" ON domain = domainId AND owner = {_process('globalTid')}"
        )
        name = f"coalesce(nullif(domainName, '') || ':', '') || {name}"
    on_host = partial(
        Source, table=table, key=name, name=str, process=_process("globalTid"), thread="globalTid & 0xFFFFFF"
    )
    last = "(SELECT max(coalesce(end, start)) FROM NVTX_EVENTS)"
    yield on_host(Kind.RANGE, end=f"coalesce(end, {last})", where=_IS_RANGE)
    yield on_host(Kind.MARK, end="start", where=_IS_MARK)
