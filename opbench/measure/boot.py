"""The script that a side's interpreter runs. It sees opbench, and nothing else of the parent's."""

import fcntl
import importlib.util
import os
import signal
import sys


def _die_with_parent(lifeline: int) -> None:
    """Have the kernel kill this process group when the parent's end of the pipe closes.

    Unlike a watching thread, this works while a kernel hangs with the interpreter's lock held.
    """
    os.set_inheritable(lifeline, False)
    if hasattr(fcntl, "F_SETSIG"):
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _main(channel: str, lifeline: str, cores: str) -> None:
    if sys.version_info[:2] < (3, 10):  # noqa: UP036  A side may name any interpreter.
        sys.exit("opbench needs Python 3.10 or later")
    _die_with_parent(int(lifeline))
    if cores:  # Before any import, since thread pools size themselves by it.
        os.sched_setaffinity(0, map(int, cores.split(",")))
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    spec = importlib.util.spec_from_file_location(
        "opbench", os.path.join(os.path.dirname(here), "__init__.py")
    )
    assert spec is not None and spec.loader is not None
    sys.modules["opbench"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["opbench"])
    importlib.import_module("opbench.measure.worker").serve(int(channel))


if __name__ == "__main__":
    _main(*sys.argv[1:])
