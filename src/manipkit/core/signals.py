"""Describes the quantities that tasks observe and command."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from manipkit.core.sizes import Size


@dataclass(frozen=True)
class Signal:
    """Gymnasium spaces and dataset features are both derived from these."""

    shape: tuple[int, ...]
    dtype: str
    low: float | Sequence[float]
    high: float | Sequence[float]
    unit: str
    source: str
    """Where a real robot would get it, or `privileged:` and why it could not."""
    names: tuple[str, ...] | None = None

    @classmethod
    def picture(cls, size: Size, source: str) -> Self:
        return cls((size.height, size.width, 3), "uint8", 0, 255, "RGB", source)
