"""Where an input's random values come from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from opbench import dtypes
from opbench.dtypes import Array
from opbench.ops.context import Context
from opbench.tensors import TensorSpec


@dataclass(frozen=True)
class Draw:
    """A request for one tensor's values. They are rounded to its dtype afterwards."""

    rng: np.random.Generator
    spec: TensorSpec
    c: Context
    earlier: Mapping[str, Any]
    """The values of the inputs that the op declares before this one."""


Domain = Callable[[Draw], Array]


def uniform(low: float, high: float, integers: tuple[int, int] | None = None) -> Domain:
    """Even over [low, high). Integer dtypes draw from `integers`, or else [low, high], ends included."""
    least, most = integers or (int(np.ceil(low)), int(np.floor(high)))

    def draw(d: Draw) -> Array:
        shape, dtype = d.spec.shape, d.spec.dtype
        if dtype == "bool":
            return d.rng.integers(max(least, 0) > 0, min(most, 1) > 0, shape, dtype=bool, endpoint=True)
        if dtype in dtypes.INTEGERS:
            limits = np.iinfo(dtype)
            ends = max(least, limits.min), min(most, limits.max)
            return d.rng.integers(*ends, shape, dtype=np.dtype(dtype), endpoint=True)
        if dtype in dtypes.COMPLEX:
            return np.asarray(d.rng.uniform(low, high, shape) + 1j * d.rng.uniform(low, high, shape))
        values: Array = np.asarray(
            d.rng.random(shape, dtype=np.float64 if dtype == "float64" else np.float32)
        )
        values *= high - low
        values += low
        return values

    return draw


ANY = uniform(-1, 1, integers=(-100, 100))
POSITIVE = uniform(0.1, 2, integers=(1, 100))
UNIT = uniform(-0.95, 0.95)
PROBABILITY = uniform(0.02, 0.98, integers=(0, 1))


def index(bound: Callable[[Context], int]) -> Domain:
    """Whole numbers from 0 to below `bound(c)`."""
    return lambda d: np.asarray(d.rng.integers(0, bound(d.c), d.spec.shape))
