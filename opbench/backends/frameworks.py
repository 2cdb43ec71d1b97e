"""The frameworks that can be sides. Looking one up imports none of them."""

import shlex
from dataclasses import dataclass

from opbench.backends.base import Backend
from opbench.backends.jax import JaxBackend
from opbench.backends.paddle import PaddleBackend
from opbench.backends.tensorflow import TensorFlowBackend
from opbench.backends.torch import TorchBackend


@dataclass(frozen=True)
class Framework:
    backend: type[Backend]
    modes: tuple[str, ...]
    """The first is the default. Every mode but `eager` compiles."""
    package: str
    gpu_package: str
    has_events: bool

    def install_command(self, python: str, gpu: bool) -> str:
        return shlex.join([python, "-m", "pip", "install", self.gpu_package if gpu else self.package])


FRAMEWORKS = {
    "paddle": Framework(PaddleBackend, ("eager", "static"), "paddlepaddle", "paddlepaddle-gpu", True),
    "torch": Framework(TorchBackend, ("eager", "compile"), "torch", "torch", True),
    "tensorflow": Framework(
        TensorFlowBackend, ("eager", "graph", "xla"), "tensorflow", "tensorflow[and-cuda]", False
    ),
    "jax": Framework(JaxBackend, ("jit", "eager"), "jax", "jax[cuda13]", False),
}
ALIASES = {"pytorch": "torch", "tf": "tensorflow", "paddlepaddle": "paddle"}
