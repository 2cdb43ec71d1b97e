"""The description of a tensor, apart from its values."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from opbench.dtypes import itemsize

T = TypeVar("T")


@dataclass(frozen=True)
class TensorSpec:
    shape: tuple[int, ...]
    dtype: str
    range: tuple[float, float] | None = None
    """Draw values from here instead of the op's own domain."""
    file: str | None = None
    """Take values from this .npy or .npz file."""
    key: str | None = None
    """The array within an .npz file."""
    digest: str | None = None
    """A hash of the file's array. It stands for the file in a case's identity, so a move changes nothing."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * itemsize(self.dtype)

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


def flatten(values: Iterable[T | tuple[T, ...] | list[T] | None]) -> Iterator[T]:
    """The single items among `values`, which may hold lists of them and gaps."""
    for value in values:
        if isinstance(value, tuple | list):
            yield from flatten(value)
        elif value is not None:
            yield value
