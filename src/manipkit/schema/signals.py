"""Describes the quantities that tasks observe and command."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from manipkit.schema.sizes import Size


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
    noise: float = 0.0
    """The bound of its uniform noise, when `observation_noise` is 1."""

    @property
    def privileged(self) -> bool:
        return self.source.startswith("privileged:")

    def single_precision(self) -> Self:
        return replace(self, dtype="float32")

    @classmethod
    def vector(cls, names: tuple[str, ...], unit: str, source: str, noise: float = 0.0) -> Self:
        return cls((len(names),), "float64", -math.inf, math.inf, unit, source, names, noise)

    @classmethod
    def joined(cls, parts: Mapping[str, "Signal"]) -> Self:
        """Vectors laid end to end. It is privileged if any of them is."""
        names = tuple(f"{part}.{name}" for part, signal in parts.items() for name in signal.names or ())
        units = ", ".join(dict.fromkeys(signal.unit for signal in parts.values()))
        sources = dict.fromkeys(
            signal.source for signal in sorted(parts.values(), key=lambda each: not each.privileged)
        )
        return cls.vector(names, units, "; ".join(sources))

    @classmethod
    def picture(cls, size: Size, source: str) -> Self:
        return cls((size.height, size.width, 3), "uint8", 0, 255, "RGB", source)
