"""Arithmetic on two tensors."""

from opbench.ops.registry import op
from opbench.ops.shapes import broadcast

op(
    "add",
    ["x", "y"],
    check=lambda c: broadcast(c.x, c.y),
    flops=lambda c, out: out,
    linear=True,
    reference=lambda c, x, y: x + y,
    paddle="add",
    torch="add",
    tensorflow="add",
    jax="numpy.add",
)
