"""A plugin: one new op, and a variant of a built-in one. See docs/plugins.md."""

from opbench.plugin import op, variant

op(
    "hypot",
    ["x", "y"],
    paddle=lambda paddle, c: lambda x, y: paddle.sqrt(x * x + y * y),
    torch="hypot",
    jax="numpy.hypot",
    flops=lambda c, outputs: 4 * outputs,
)


@variant("softmax", "by_hand", framework="torch")
def softmax_by_hand(torch, c):  # Runs once, untimed. Import Triton or your own extension here.
    def softmax(x):  # This is what gets timed.
        powers = torch.exp(x - x.amax(c.axis, keepdim=True))
        return powers / powers.sum(c.axis, keepdim=True)

    return softmax
