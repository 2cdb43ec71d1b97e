"""How often verdicts are wrong: the same code on both sides, and a planted 10% slowdown.

Usage: python scripts/bench_verdicts.py [same|planted] [RUNS]. Each run starts fresh workers.
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import opbench
from opbench.units import duration

PLUGIN = Path(__file__).with_name("planted_slowdown.py")


def cases(largest):
    rows = [1, 16, 128, largest]
    return [
        {"op": "abs", "inputs": {"x": ["n", 1024]}, "sweep": {"n": rows}},
        {"op": "add", "inputs": {"x": ["n", 1024], "y": ["n", 1024]}, "sweep": {"n": rows}},
        {"op": "softmax", "inputs": {"x": ["n", 256]}, "sweep": {"n": rows[1:]}},
        {"op": "gelu", "inputs": {"x": [4, 4]}},
        {"op": "linear", "inputs": {"x": ["n", 256], "weight": [256, 256]}, "sweep": {"n": rows[1:]}},
    ]


def measure(title, runs, config, sides, **options):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cases.json")
        path.write_text(json.dumps(config))
        for run in range(runs):
            framework = ("torch", "paddle")[run % 2]
            frameworks = [side.format(framework) for side in sides]
            out = Path(folder, str(run))
            rows += opbench.run(path, frameworks=frameworks, task="speed", seed=run, out=out, **options).rows
    times = [row.wall.baseline_ns for row in rows]
    print(f"{title}: {len(rows)} comparisons, from {duration(min(times))} to {duration(max(times))} a call")
    counts = Counter(row.wall.verdict for row in rows)
    for verdict, count in counts.most_common():
        print(f"  {verdict}: {count} ({count / len(rows):.1%})")
    for row in rows:
        if row.wall.verdict is not counts.most_common(1)[0][0]:
            wall, rounds = row.wall, len(row.subject.samples_ns)
            print(
                f"    {row.subject.side} {row.case.name} {row.direction}: {wall.verdict}, {wall.ratio:.3f} "
                f"({wall.ratio_low:.3f} to {wall.ratio_high:.3f}) "
                f"in {rounds} rounds of {duration(wall.baseline_ns)}"
            )


if __name__ == "__main__":
    which = sys.argv[1:2] or ["same", "planted"]
    runs = int(sys.argv[2]) if len(sys.argv) > 2 else 8
    if "same" in which:
        measure("Same code", runs, cases(2048), ["{}", "{}"], device="cpu")
    if "planted" in which:
        sides = ["{}:eleven", "{}:ten"]
        measure("10% slower", runs, cases(512), sides, device="cpu", direction="forward", plugins=[PLUGIN])
