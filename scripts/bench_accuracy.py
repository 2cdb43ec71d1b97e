"""The scaled errors that rounding alone gives in each dtype, and those of real differences.

The limits in opbench/measure/accuracy.py must lie between the two. Usage: python scripts/bench_accuracy.py
"""

import json
import tempfile
from collections import defaultdict
from pathlib import Path

import opbench
from opbench.plugin import variant

DTYPES = ("float32", "float16", "bfloat16")
RIGHT = [
    {"op": "softmax", "inputs": {"x": [8, 30000]}},
    {"op": "matmul", "inputs": {"x": [64, 4096], "y": [4096, 64]}},
    {"op": "conv2d", "inputs": {"x": [4, 32, 28, 28], "weight": [32, 32, 3, 3]}},
    {"op": "layer_norm", "inputs": {"x": [64, 768]}},
    {"op": "gelu", "inputs": {"x": [65536]}},
    {"op": "tanh", "inputs": {"x": [65536]}},
    {"op": "sum", "inputs": {"x": [64, 4096]}, "attrs": {"axis": 1}},
]
WRONG = [
    {"op": "gelu", "name": "tanh form", "inputs": {"x": [65536]}},
    {
        "op": "avg_pool2d",
        "name": "counts padding",
        "inputs": {"x": [2, 8, 16, 16]},
        "attrs": {"kernel_size": 3, "padding": 1},
    },
    {"op": "matmul", "name": "drops a term", "inputs": {"x": [64, 256], "y": [256, 64]}},
]

variant("gelu", "wrong", "torch")(lambda torch, c: lambda x: torch.nn.functional.gelu(x, approximate="tanh"))
variant("avg_pool2d", "wrong", "torch")(
    lambda torch, c: lambda x: torch.nn.functional.avg_pool2d(x, 3, padding=1)
)
variant("matmul", "wrong", "torch")(lambda torch, c: lambda x, y: x[:, 1:] @ y[1:])


def table(title, config, **options):
    worst = defaultdict(dict)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cases.json")
        path.write_text(json.dumps(config))
        found = opbench.run(
            path, dtype=DTYPES, task="accuracy", device="cpu", out=Path(folder, "run"), **options
        )
    for row in found.rows:
        if (error := row.accuracy.scaled_error) is not None:
            key = row.case.op, row.baseline.side
            worst[key][row.case.dtype] = max(error, worst[key].get(row.case.dtype, 0))
    print(f"{title:<28}" + "".join(f"{dtype:>12}" for dtype in DTYPES))
    for key, errors in worst.items():
        cells = (f"{errors[dtype]:,.1f}" if dtype in errors else "-" for dtype in DTYPES)
        print(f"  {' '.join(key):<26}" + "".join(f"{cell:>12}" for cell in cells))


if __name__ == "__main__":
    table("Rounding: torch against", RIGHT, frameworks="torch,paddle,jax")
    table("Real differences", WRONG, frameworks="torch:wrong,torch", direction="forward", plugins=[__file__])
