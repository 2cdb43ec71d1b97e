"""Activation functions."""

import math
from functools import partial
from typing import Any

import numpy as np

from opbench.dtypes import FLOATS, Array
from opbench.ops.calls import bound
from opbench.ops.context import Context
from opbench.ops.domains import uniform
from opbench.ops.registry import op
from opbench.ops.shapes import axes
from opbench.ops.spec import Input

_WIDE = Input("x", uniform(-4, 4))


def _gelu(c: Context, x: Array) -> Any:
    if c.approximate:
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))


op(
    "gelu",
    [_WIDE],
    {"approximate": False},
    dtypes=FLOATS,
    reference=_gelu,
    paddle=bound("nn.functional.gelu", "approximate"),
    torch=lambda torch, c: partial(torch.nn.functional.gelu, approximate="tanh" if c.approximate else "none"),
    tensorflow=bound("nn.gelu", "approximate"),
    jax=bound("nn.gelu", "approximate"),
)
op(
    "softmax",
    [_WIDE],
    {"axis": -1},
    dtypes=FLOATS,
    check=lambda c: axes(c.axis, c.x.ndim),
    reference=lambda c, x: np.exp(x) / np.exp(x).sum(c.axis, keepdims=True),
    paddle=bound("nn.functional.softmax", "axis"),
    torch=bound("softmax", dim="axis"),
    tensorflow=bound("nn.softmax", "axis"),
    jax=bound("nn.softmax", "axis"),
)
op(
    "relu",
    [_WIDE],
    reference=lambda c, x: np.maximum(x, 0),
    paddle="nn.functional.relu",
    torch="relu",
    tensorflow="nn.relu",
    jax="nn.relu",
)
