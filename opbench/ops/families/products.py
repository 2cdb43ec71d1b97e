"""Matrix products."""

from typing import Any

import numpy as np

from opbench.ops.calls import Call, bound, transposed
from opbench.ops.context import Context
from opbench.ops.registry import op
from opbench.ops.spec import Input, need
from opbench.terms import CallKind


def _flipped(c: Context) -> tuple[bool, bool]:
    return c.transpose_x and c.x.ndim > 1, c.transpose_y and c.y.ndim > 1


def _matmul(library: Any, c: Context) -> Any:
    return {
        (False, False): library.matmul,
        (True, False): lambda x, y: x.mT @ y,
        (False, True): lambda x, y: x @ y.mT,
        (True, True): lambda x, y: x.mT @ y.mT,
    }[_flipped(c)]


op(
    "matmul",
    ["x", "y"],
    {"transpose_x": False, "transpose_y": False},
    flops=lambda c, out: 2 * out * c.x.shape[-2 if _flipped(c)[0] else -1],
    backward_flops=2,
    reference=lambda c, x, y: _matmul(np, c)(x, y),
    paddle=bound("matmul", "transpose_x", "transpose_y"),
    torch=_matmul,
    tensorflow=bound("matmul", transpose_a="transpose_x", transpose_b="transpose_y"),
    jax=lambda jax, c: _matmul(jax.numpy, c),
)
op(
    "linear",
    ["x", "weight", Input("bias", optional=True)],
    check=lambda c: need(
        c.weight.ndim == 2 and c.x.shape[-1:] == c.weight.shape[:1],
        f"weight must be [in, out] with in as x's last size, but x is {c.x} and weight {c.weight}.",
    ),
    flops=lambda c, out: 2 * out * c.weight.shape[0],
    backward_flops=2,
    reference=lambda c, x, weight, bias: x @ weight + (0 if bias is None else bias),
    paddle="nn.functional.linear",
    torch=lambda torch, c: Call(torch.nn.functional.linear, inputs={"weight": transposed(1, 0)}),
    tensorflow=lambda tf, c: (
        Call(lambda x, w, b: tf.nn.bias_add(tf.matmul(x, w), b), kind=CallKind.COMPOSITE)
        if c.bias
        else lambda x, w, _: tf.matmul(x, w)
    ),
    jax=lambda jax, c: (
        Call(lambda x, w, b: x @ w + b, kind=CallKind.COMPOSITE) if c.bias else lambda x, w, _: x @ w
    ),
)
