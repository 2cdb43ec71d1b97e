"""Time what a tag adds to a call, off and on.

    python scripts/bench_tags.py

It exits 1 if a tag that is off costs 0.5 microseconds or more, or if importing it loads NumPy or a framework.
"""

import json
import os
import subprocess
import sys

MAX_OFF_NS = 500

PROGRAM = """
import json, sys, timeit
import opbench

def plain():
    pass

def block():
    with opbench.record("block"):
        pass

decorated = opbench.record_function("decorated")(plain)
heavy = sorted({"numpy", "paddle", "torch", "tensorflow", "jax"} & set(sys.modules))

CALLS = 100_000
rounds = [[timeit.timeit(f, number=CALLS) / CALLS * 1e9 for f in (plain, block, decorated)] for _ in range(9)]
added = [sorted(times[index] - times[0] for times in rounds)[len(rounds) // 2] for index in (1, 2)]
print(json.dumps([*added, heavy]))
"""


def main() -> int:
    met = True
    for state, switch in (("off", "0"), ("on", "1")):
        environment = os.environ | {"OPBENCH_TAGS": switch}
        printed = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment)
        block, decorated, heavy = json.loads(printed)
        print(f"{state}: `with` adds {block:,.0f} ns and the decorator {decorated:,.0f} ns (medians of 9)")
        if state == "off":
            print(f"     target: under {MAX_OFF_NS} ns. Heavy modules loaded: {', '.join(heavy) or 'none'}")
            met = max(block, decorated) < MAX_OFF_NS and not heavy
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
