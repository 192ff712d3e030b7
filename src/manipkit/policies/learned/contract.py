"""A policy's contract: the observations and actions that its network was trained for."""

from collections.abc import Iterator
from typing import Self

from pydantic import BaseModel, model_validator

from manipkit.registry.entries import Entry
from manipkit.schema.signals import Signal
from manipkit.schema.trees import named_leaves
from manipkit.world.task import Task

# Cards of format 1 do not state their control rate. These are the rates of the tasks that they can be for.
_FORMAT_1_PUSHT_FPS = 10
_FORMAT_1_ARM_FPS = 20


class SignalSpec(BaseModel):
    """The properties of one observation or action that a trained network depends on."""

    shape: tuple[int, ...]
    dtype: str
    unit: str
    names: tuple[str, ...] | None
    """The name of each component, if they have names."""

    @classmethod
    def of(cls, signal: Signal) -> Self:
        """Describe one of a task's signals."""
        return cls(shape=signal.shape, dtype=signal.dtype, unit=signal.unit, names=signal.names)

    def differences(self, task_spec: "SignalSpec", subject: str) -> Iterator[str]:
        """Yield a clause for each field in which the task's signal differs. `subject` starts each clause."""
        for field, trained_value in self:
            task_value = getattr(task_spec, field)
            if trained_value != task_value:
                yield f"{subject} has the {field} {trained_value!r:.200}, and the task's has {task_value!r:.200}"


class Contract(BaseModel):
    """What a task must provide for a trained policy to run in it."""

    task: str
    """The task's name."""
    env_id: str
    """The task's Gymnasium id, which ends in the task's version."""
    observation: dict[str, SignalSpec]
    """Each input, with nested keys joined by `/`."""
    action: SignalSpec
    fps: int = 0
    """The control rate in Hz."""

    @model_validator(mode="after")
    def _fill_in_fps_of_format_1(self) -> Self:
        if not self.fps:
            is_pusht = self.action.unit.endswith("px")
            self.fps = _FORMAT_1_PUSHT_FPS if is_pusht else _FORMAT_1_ARM_FPS
        return self

    @classmethod
    def of(cls, entry: Entry, task: Task) -> Self:
        """Describe a task with its current settings."""
        return cls(
            task=entry.name,
            env_id=entry.env_id,
            observation={name: SignalSpec.of(signal) for name, signal in named_leaves(task.observer.signals)},
            action=SignalSpec.of(task.dynamics.action),
            fps=task.fps,
        )

    @property
    def images(self) -> list[str]:
        """The names of the inputs that are images."""
        return [name for name, spec in self.observation.items() if len(spec.shape) == 3]

    def first_difference(self, task: "Contract") -> str | None:
        """Compare this contract, a policy's, with a task's.

        Returns:
            The most important difference, as a clause whose "it" is the policy, or None if the task fits.
        """
        return next(self._differences(task), None)

    def _differences(self, task: "Contract") -> Iterator[str]:
        if self.env_id != task.env_id:
            yield f"it was trained for {self.env_id}, and this is {task.env_id}"
        if self.fps != task.fps:
            yield f"it acts {self.fps} times a second, and the task runs at {task.fps} Hz"
        if task.images and not self.images:
            yield f"it is a state policy, and these settings make a visual task, which shows {', '.join(task.images)}"
        if self.images and not task.images:
            yield f"it needs the images {', '.join(self.images)}, and these settings give none"
        for name in task.observation:
            if name not in self.observation:
                yield f"it has no {name} input, which the task gives"
        for name in self.observation:
            if name not in task.observation:
                yield f"it needs the input {name}, and the task gives only {', '.join(task.observation)}"
        yield from self.action.differences(task.action, "its action")
        for name, spec in self.observation.items():
            if name in task.observation:
                yield from spec.differences(task.observation[name], f"its input {name}")
