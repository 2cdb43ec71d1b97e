"""What the tests of real runs share."""

import json
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
FAULTS = ROOT / "tests" / "faults.py"


def fragile(*faults):
    """One case for each fault of faults.py, named by its position."""
    return [
        {"op": "fragile", "name": f"{index}_{fault}", "inputs": {"x": [index + 1]}, "attrs": {"fault": fault}}
        for index, fault in enumerate(faults)
    ]


def report_rows(folder):
    return json.loads((folder / "report.json").read_text())["rows"]


def stored_names(folder):
    path = folder / "results.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line)["case"]["name"] for line in lines]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
