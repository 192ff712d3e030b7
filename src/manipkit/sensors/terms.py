"""Observation terms. One declaration gives a quantity's space, value, and place in a dataset's columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from manipkit.runtime.errors import UsageError
from manipkit.runtime.seeding import uniform_noise
from manipkit.schema.signals import Frame, Role, Signal
from manipkit.sensors.cameras import PRIVILEGED_PREFIX, Camera

XYZ = ("x", "y", "z")
QUATERNION = ("w", "x", "y", "z")
POSE = ("x", "y", "z", "qw", "qx", "qy", "qz")

TRACKER_NOISE_M = 0.002

_DEFAULT_SOURCES = {
    Role.PROPRIOCEPTION: "joint encoders",
    Role.COMMAND: "the task command",
    Role.TRACKED: "an object tracker",
    Role.CAMERA: "a camera",
    Role.PRIVILEGED: "only the simulator knows it",
}


class Readings:
    """What terms are read from: one batch of states, free of noise and without cameras."""

    noise_scale = 0.0
    """The factor on every term's noise."""

    def __init__(self, state: np.ndarray) -> None:
        self.state = state

    @property
    def encoder_state(self) -> np.ndarray:
        """The states as the robot's encoders report them."""
        return self.state

    def color_image(self, name: str, camera: Camera) -> np.ndarray:
        """Draw (worlds, height, width, 3) RGB through a camera."""
        raise UsageError(f"The image of {name} can be part of an observation, but not of a column or of info.")

    def add_noise(self, values: np.ndarray, bound: float, purpose: str) -> np.ndarray:
        """Return (worlds, n) values with uniform noise. The same state always gets the same noise."""
        noise = uniform_noise(self.state["noise_seed"], self.state["step"], purpose, values.shape[1])
        return values + self.noise_scale * bound * noise


class Observable(Protocol):
    """A leaf of an observation."""

    @property
    def signal(self) -> Signal:
        """The signal: shape, unit, role and frame."""

    def read(self, readings: Readings) -> np.ndarray:
        """Give a new array of the observable's values, with a row for each world."""


Layout = Observable | dict[str, Any]
"""The form of an observation: an observable, or a dict of layouts."""


@dataclass(frozen=True)
class Term:
    """One vector that a task observes. The defaults describe the tracked position of an object."""

    name: str
    value: Callable[[np.ndarray], np.ndarray]
    """A function from a batch of states to (worlds, components) values, or to (worlds,) values for one component."""
    components: tuple[str, ...] = XYZ
    """The name of each component."""
    unit: str = "m"
    role: Role = Role.TRACKED
    frame: Frame | None = Frame.WORLD
    """The frame of the values, or None if they are not spatial."""
    noise: float = 0.0
    """The bound of the uniform noise when `observation_noise` is 1, in the term's unit."""
    source: str | None = None
    """Where a real robot would get the values, in words. The default follows from `role`."""
    from_encoders: bool = False
    """Whether `value` is given the robot's joints with the encoders' noise, so that the term agrees with the joints."""
    dtype: str = "float64"

    def __post_init__(self) -> None:
        if not callable(self.value):
            raise UsageError(f"The value of the term {self.name} must be a function, such as cube.position.")
        if not isinstance(self.role, Role) or not isinstance(self.frame, Frame | None):
            raise UsageError(
                f"The term {self.name} needs a Role such as Role.TRACKED, and a Frame or None, not {self.role!r} and "
                f"{self.frame!r}."
            )

    @cached_property
    def signal(self) -> Signal:
        """The term's signal: shape, unit, role and frame."""
        source = self.source or _DEFAULT_SOURCES[self.role]
        if self.role is Role.PRIVILEGED:
            source = f"{PRIVILEGED_PREFIX} {source}"
        signal = Signal.vector(self.components, self.unit, source, role=self.role, frame=self.frame)
        return replace(signal, dtype=self.dtype)

    def as_float32(self) -> Self:
        """Return the same term in single precision."""
        return replace(self, dtype="float32")

    def read(self, readings: Readings) -> np.ndarray:
        """Give a new array of the term's (worlds, components) values."""
        return np.array(self.measure(readings), self.dtype)

    def measure(self, readings: Readings) -> np.ndarray:
        """Give the term's (worlds, components) values with their noise, perhaps as a view of the state."""
        state = readings.encoder_state if self.from_encoders else readings.state
        values = self.value(state)
        shape = (len(state), len(self.components))
        if getattr(values, "shape", None) != shape:
            if np.shape(values) != (len(state),) or len(self.components) != 1:
                raise UsageError(
                    f"The term {self.name} has the components {self.components}, so for {len(state)} worlds its "
                    f"value must have the shape {shape}, and not {np.shape(values)}. Give it other `components`."
                )
            values = values[:, None]
        if self.noise and readings.noise_scale:
            return readings.add_noise(values, self.noise, self.name)
        return values


@dataclass(frozen=True)
class Concatenation:
    """Terms that are laid end to end in one float32 vector."""

    terms: Sequence[Term]
    labels: Sequence[str] | None = None
    """What the names of each term's components begin with. By default that is the term's name."""

    @cached_property
    def signal(self) -> Signal:
        """The whole vector's signal: shape, units, role and frame."""
        labels = self.labels or [term.name for term in self.terms]
        parts = {label: term.signal for label, term in zip(labels, self.terms, strict=True)}
        return Signal.concatenate(parts).as_float32()

    def read(self, readings: Readings) -> np.ndarray:
        """Give the vector's (worlds, components) values."""
        return np.concatenate([term.measure(readings) for term in self.terms], axis=1, dtype=np.float32)


@dataclass(frozen=True)
class ColorImage:
    """The RGB image of one camera."""

    name: str
    camera: Camera

    @property
    def signal(self) -> Signal:
        """The image's signal: size, source and role."""
        return Signal.image(self.camera.size, self.camera.source, self.camera.role)

    def read(self, readings: Readings) -> np.ndarray:
        """Draw the (worlds, height, width, 3) RGB images."""
        return readings.color_image(self.name, self.camera)
