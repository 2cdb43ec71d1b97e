"""Mathematical functions of one tensor."""

import numpy as np

from opbench.ops.registry import op

op(
    "abs",
    ["x"],
    reference=lambda c, x: np.abs(x),
    paddle="abs",
    torch="abs",
    tensorflow="abs",
    jax="numpy.abs",
)
