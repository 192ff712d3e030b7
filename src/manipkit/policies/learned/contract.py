"""What a network was trained to see and to do."""

from collections.abc import Iterator
from typing import Self

from pydantic import BaseModel, model_validator

from manipkit.schema.signals import Signal
from manipkit.schema.trees import named_leaves
from manipkit.tasks.catalog import Entry
from manipkit.world.task import Task


class Port(BaseModel):
    shape: tuple[int, ...]
    dtype: str
    unit: str
    names: tuple[str, ...] | None

    @classmethod
    def of(cls, signal: Signal) -> Self:
        return cls(shape=signal.shape, dtype=signal.dtype, unit=signal.unit, names=signal.names)

    def differences(self, other: "Port", what: str) -> Iterator[str]:
        for field, own in self:
            if own != (theirs := getattr(other, field)):
                yield f"{what} has the {field} {own!r:.200}, and the task's has {theirs!r:.200}"


class Contract(BaseModel):
    task: str
    env_id: str
    """Its ending is the task's version."""
    observation: dict[str, Port]
    action: Port
    fps: int = 0
    """How many actions it gives in a second."""

    @model_validator(mode="after")
    def _with_the_rate_of_format_1(self) -> Self:
        """That format does not state it. Push-T, whose actions are in pixels, ran at 10 Hz and every arm at 20."""
        if not self.fps:
            self.fps = 10 if self.action.unit.endswith("px") else 20
        return self

    @classmethod
    def of(cls, entry: Entry, task: Task) -> Self:
        ports = {name: Port.of(signal) for name, signal in named_leaves(task.observation)}
        return cls(task=entry.name, env_id=entry.env_id, observation=ports, action=Port.of(task.action), fps=task.fps)

    @property
    def pictures(self) -> list[str]:
        return [name for name, port in self.observation.items() if len(port.shape) == 3]

    def differences(self, task: "Contract") -> Iterator[str]:
        """The weightiest first, each as the end of a sentence about the policy."""
        if self.env_id != task.env_id:
            yield f"it was trained for {self.env_id}, and this is {task.env_id}"
        if self.fps != task.fps:
            yield f"it acts {self.fps} times a second, and the task runs at {task.fps}"
        if task.pictures and not self.pictures:
            yield f"it is a state policy, and these settings make a visual task, which shows {', '.join(task.pictures)}"
        if self.pictures and not task.pictures:
            yield f"it needs the pictures {', '.join(self.pictures)}, and these settings give none"
        for name in task.observation:
            if name not in self.observation:
                yield f"it has no {name} input, which the task gives"
        for name in self.observation:
            if name not in task.observation:
                yield f"it needs the input {name}, and the task gives only {', '.join(task.observation)}"
        yield from self.action.differences(task.action, "its action")
        for name in self.observation.keys() & task.observation.keys():
            yield from self.observation[name].differences(task.observation[name], f"its input {name}")
