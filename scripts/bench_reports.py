"""How long 10,000 rows take to render and to open: python scripts/bench_reports.py [--gpu] [--rows N]

The run is synthetic. It has 30 samples a side and, with --gpu, three kernels a side with long names.
"""

import argparse
import random
import resource
import shutil
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from opbench.reports.report import Report
from opbench.reports.writing import write_report
from opbench.results.comparison import compare_sides

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests import builders


def large_run(rows, gpu):
    rng = random.Random(0)
    results = []
    for number in range(rows // 2):
        op = f"op{number % 200}"
        size = 2 ** (4 + number // 200 % 12)
        case = builders.case(f"{op}/sweep{number // 2400}[n={size}]", (size, number % 200 + 1))
        sides = []
        for direction in (builders.FORWARD, builders.BACKWARD):
            for label in ("paddle", "torch"):
                ns = (5e3 + 40 * size) * rng.lognormvariate(0, 0.5)
                kernels = {f"void {label}::{op}_{part}<{'float, ' * 20}int>": ns / 4 for part in range(3)}
                figures = {
                    "samples_ns": tuple(ns * rng.lognormvariate(0, 0.03) for _ in range(30)),
                    "first_call_ns": 3 * ns,
                    "flops": 50.0 * size * rng.uniform(1, 9),
                    "bytes_moved": 200.0 * size,
                }
                sides.append(builders.side(label, ns, direction, kernels if gpu else None, **figures))
        results.append(builders.result(case, *sides, device="gpu:0" if gpu else "cpu"))
    return builders.run(*results)


def timed(name, action):
    start = time.perf_counter()
    result = action()
    print(f"{name:<26}{time.perf_counter() - start:6.2f} s")
    return result


def time_page(path):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

        def until_painted(name, action):
            painted = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
            timed(name, lambda: (action(), page.evaluate(painted)))

        until_painted(
            "open the page", lambda: (page.goto(path.as_uri()), page.wait_for_selector("#sort-case"))
        )
        until_painted("sort", lambda: page.click("#sort-case"))
        until_painted("search", lambda: page.fill("[name=q]", "op1"))
        until_painted("open a case", lambda: page.click("#table tbody a"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--gpu", action="store_true")
    options = parser.parse_args()
    run = large_run(options.rows, options.gpu)
    with tempfile.TemporaryDirectory() as folder:
        paths = timed(
            "HTML and Excel", lambda: write_report(Report(compare_sides(run)), Path(folder), ["html", "xlsx"])
        )
        print(f"{'peak memory':<26}{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:6.0f} MB")
        for path in paths:
            print(f"{path.name:<26}{path.stat().st_size / 2**20:6.1f} MB")
        time_page(paths[0])


if __name__ == "__main__":
    main()
