"""Descriptions of the quantities that tasks observe and command."""

import enum
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from manipkit.schema.sizes import Size


class Role(enum.Enum):
    """How a real robot would come to know a quantity. It decides in which observation modes the quantity appears."""

    PROPRIOCEPTION = "proprioception"
    """The robot senses or commands it itself, as with its joint positions."""
    COMMAND = "command"
    """It is part of what the robot is told to do, as a goal is."""
    TRACKED = "tracked"
    """A tracker could measure it, as with an object's position."""
    CAMERA = "camera"
    """A camera sees it."""
    PRIVILEGED = "privileged"
    """Only a simulator knows it."""


class Frame(enum.Enum):
    """The coordinate frame of a position, an orientation or a velocity."""

    WORLD = "world"
    """Its origin is on the floor, and z points up."""
    BASE = "base"
    """It is fixed to the robot's base."""


@dataclass(frozen=True)
class Signal:
    """The description of one array, from which Gymnasium spaces, dataset features and checkpoint contracts derive."""

    shape: tuple[int, ...]
    dtype: str
    low: float | Sequence[float]
    high: float | Sequence[float]
    unit: str
    source: str
    """Where a real robot would get it, in words. This is only ever shown to people."""
    names: tuple[str, ...] | None = None
    """The name of each component of a vector."""
    role: Role | None = None
    """It is None if it is not known, or if the components differ in it."""
    frame: Frame | None = None
    """It is None if the quantity is not spatial, or if the components differ in it."""

    def as_float32(self) -> Self:
        """Return the same signal in single precision."""
        return replace(self, dtype="float32")

    @classmethod
    def vector(
        cls, names: tuple[str, ...], unit: str, source: str, role: Role | None = None, frame: Frame | None = None
    ) -> Self:
        """Describe an unbounded float64 vector that has one component for each name."""
        return cls((len(names),), "float64", -math.inf, math.inf, unit, source, names, role, frame)

    @classmethod
    def concatenate(cls, parts: Mapping[str, "Signal"]) -> Self:
        """Describe vectors that are laid end to end. The whole is privileged if any part is."""
        names: list[str] = []
        for part_name, part in parts.items():
            names += [f"{part_name}.{component}" for component in part.names or ()]
        unit = ", ".join(dict.fromkeys(part.unit for part in parts.values()))

        # A privileged source comes first, since readers of `observation_sources` look at how the text begins.
        privileged_first = sorted(parts.values(), key=lambda part: part.role is not Role.PRIVILEGED)
        source = "; ".join(dict.fromkeys(part.source for part in privileged_first))

        roles = {part.role for part in parts.values()}
        role = roles.pop() if len(roles) == 1 else None
        if Role.PRIVILEGED in roles:
            role = Role.PRIVILEGED
        frames = {part.frame for part in parts.values() if part.frame}
        frame = frames.pop() if len(frames) == 1 else None
        return cls.vector(tuple(names), unit, source, role, frame)

    @classmethod
    def image(cls, size: Size, source: str, role: Role = Role.CAMERA) -> Self:
        """Describe an RGB image of shape (height, width, 3)."""
        return cls((size.height, size.width, 3), "uint8", 0, 255, "RGB", source, role=role)
