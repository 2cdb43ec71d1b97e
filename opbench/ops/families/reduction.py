"""Reductions."""

from functools import partial

from opbench.ops.registry import op
from opbench.ops.shapes import axes
from opbench.ops.spec import ints

op(
    "sum",
    ["x"],
    {"axis": ints(None), "keepdim": False},
    check=lambda c: axes(c.axis, c.x.ndim),
    flops=lambda c, out: c.x.size,
    linear=True,
    reference=lambda c, x: x.sum(axes(c.axis, x.ndim), keepdims=c.keepdim),
    paddle=lambda paddle, c: partial(paddle.sum, axis=c.axis, keepdim=c.keepdim),
    torch=lambda torch, c: partial(torch.sum, dim=axes(c.axis, c.x.ndim), keepdim=c.keepdim),
    tensorflow=lambda tf, c: partial(tf.reduce_sum, axis=axes(c.axis, c.x.ndim), keepdims=c.keepdim),
    jax=lambda jax, c: partial(jax.numpy.sum, axis=axes(c.axis, c.x.ndim), keepdims=c.keepdim),
)
