"""The switches of the compiler that TensorFlow and JAX share."""

import os

from opbench.backends.base import Policy

# Untuned, a Triton matmul gets one small fixed tile. Without Triton, XLA calls cuBLAS as the other sides do.
_UNTUNED = "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false"


def set_xla_policy(policy: Policy) -> None:
    """Call this before the import: XLA reads its flags once."""
    if policy.gpu and not policy.autotune:
        os.environ["XLA_FLAGS"] = f"{_UNTUNED} {os.environ.get('XLA_FLAGS', '')}".strip()
