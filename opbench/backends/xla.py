"""The switches of the compiler that TensorFlow and JAX share."""

import os

from opbench.backends.base import Policy


def set_xla_policy(policy: Policy) -> None:
    """Call this before the import: XLA reads its flags once."""
    if policy.gpu and not policy.autotune:
        os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_gpu_autotune_level=0".strip()
