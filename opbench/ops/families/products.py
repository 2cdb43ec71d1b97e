"""Matrix products."""

from opbench.ops.calls import Call, transposed
from opbench.ops.registry import op
from opbench.ops.spec import Input, need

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
)
