"""Running a profiler's own programs."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from opbench.errors import OpbenchError
from opbench.units import printable

_CHATTER = re.compile(r"\s*(\[[\d=]|Processing|Collecting data|Generat|Importing|/|$)")


def run_program(
    argv: Sequence[str | Path], timeout_s: float | None = None, environment: Mapping[str, str] | None = None
) -> tuple[int, str]:
    """The exit status of a program, and the last lines it printed that are not progress."""
    try:
        process = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment
        )
    except OSError as error:
        raise OpbenchError(f"cannot run {argv[0]}: {error.strerror}.") from None
    with process:
        try:
            output = process.communicate(timeout=timeout_s)[0].decode(errors="replace")
        except subprocess.TimeoutExpired:
            raise OpbenchError(f"{Path(argv[0]).name} did not finish in {timeout_s:g} s.") from None
        finally:
            if process.poll() is None:
                _kill_tree(process.pid)
    lines = [line.strip(" =") for line in output.splitlines() if not _CHATTER.match(line)]
    return process.returncode, printable(" ".join(lines[-3:]), 400)


def _kill_tree(pid: int) -> None:
    # nsys starts its target in a process group of its own, where it would outlive nsys.
    parent = psutil.Process(pid)
    for process in [*parent.children(recursive=True), parent]:
        try:
            process.kill()
        except psutil.NoSuchProcess:
            continue
