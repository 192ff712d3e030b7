"""A policy's contract: the observations and actions that its network was trained for."""

import hashlib
from collections.abc import Iterator
from typing import Any, Self

from pydantic import BaseModel, model_validator

from manipkit.registry.entries import Entry
from manipkit.schema.signals import Signal
from manipkit.schema.trees import named_leaves
from manipkit.tabletop.workcell_settings import WorkcellSettings
from manipkit.world.task import Task

# Cards of format 1 do not state their control rate. These are the rates of the tasks that they can be for.
_FORMAT_1_PUSHT_FPS = 10
_FORMAT_1_ARM_FPS = 20
_FORMAT_1_ROBOT = "ur5e"
_DIGEST_LENGTH = 8

FEATURES_OF_KEYS = {"agent_pos": "observation.state", "pixels": "observation.image"}
"""What a dataset calls the keys of Push-T's observation. A policy takes an input under either name."""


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

    task: str | None
    """The task's name, or None if the policy learned from a dataset's rows. It then fits any task with its inputs."""
    env_id: str | None
    """The task's Gymnasium id, which ends in the task's version."""
    observation: dict[str, SignalSpec]
    """Each input, with nested keys joined by `/`."""
    action: SignalSpec
    fps: int | float = 0
    """The control rate in Hz."""
    robot: str | None = None
    """The robot's name, or None in a task without an arm. That of a user's robot ends in a digest of its models."""
    calibration: dict[str, float] | None = None
    """The span of each motor in degrees, if the robot was calibrated. The spans scale its readings and actions."""

    @model_validator(mode="after")
    def _fill_in_format_1(self) -> Self:
        if not self.fps:
            is_pusht = self.action.unit.endswith("px")
            self.fps = _FORMAT_1_PUSHT_FPS if is_pusht else _FORMAT_1_ARM_FPS
            self.robot = None if is_pusht else _FORMAT_1_ROBOT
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
            robot=_robot_identity(task) if entry.is_tabletop else None,
            calibration=task.settings.calibration if isinstance(task.settings, WorkcellSettings) else None,
        )

    def in_present_version(self, entry: Entry) -> Self:
        """Name the task's present id in place of an older one that it still has, which differs only in its defaults."""
        if self.env_id not in entry.older_env_ids:
            return self
        return self.model_copy(update={"env_id": entry.env_id})

    @property
    def images(self) -> list[str]:
        """The names of the inputs that are images."""
        return [name for name, spec in self.observation.items() if len(spec.shape) == 3]

    def first_difference(self, task: "Contract") -> str | None:
        """Compare this contract, a policy's, with a task's.

        Returns:
            The most important difference, as a clause whose "it" is the policy, or None if the task fits.
        """
        return next(self._differences(task) if self.task else self._differences_in_features(task), None)

    def _differences_in_features(self, task: "Contract") -> Iterator[str]:
        """Compare the shapes and the names alone, since a dataset states no units."""
        if self.fps != task.fps:
            yield f"it acts {self.fps:g} times a second, and the task runs at {task.fps} Hz"
        given = {FEATURES_OF_KEYS.get(name, name): spec for name, spec in task.observation.items()}
        given["action"] = task.action
        for name, spec in {**self.observation, "action": self.action}.items():
            if name not in given:
                yield f"it needs the input {name}, and the task gives only {', '.join(given)}"
            else:
                named = {"names": spec.names} if spec.names and given[name].names else {}
                needed = given[name].model_copy(update={"shape": spec.shape, **named})
                yield from needed.differences(given[name], f"its {name}")

    def _differences(self, task: "Contract") -> Iterator[str]:
        if self.env_id != task.env_id:
            yield f"it was trained for {self.env_id}, and this is {task.env_id}"
        if self.robot and task.robot and self.robot != task.robot:
            yield f"it was trained for the robot {self.robot}, and this is {task.robot}"
        if self.calibration != task.calibration:
            yield _calibration_difference(self.calibration, task.calibration)
        if self.fps != task.fps:
            yield f"it acts {self.fps} times a second, and the task runs at {task.fps} Hz"
        if task.images and not self.images:
            yield f"it is a state policy, and these settings make a visual task, which shows {', '.join(task.images)}"
        if self.images and not task.images:
            yield f"it needs the images {', '.join(self.images)}, and these settings give none"
        yield from self.action.differences(task.action, "its action")
        for name in task.observation:
            if name not in self.observation:
                yield f"it has no {name} input, which the task gives"
        for name in self.observation:
            if name not in task.observation:
                yield f"it needs the input {name}, and the task gives only {', '.join(task.observation)}"
        for name, spec in self.observation.items():
            if name in task.observation:
                yield from spec.differences(task.observation[name], f"its input {name}")


def _robot_identity(tabletop_task: Any) -> str:
    """Name a task's robot. Two files of a user's may give the same name to different robots."""
    robot = tabletop_task.robot
    if tabletop_task.dynamics.workcell.blueprint.robot_file is None:
        return robot.name
    digest = hashlib.sha256((robot.arm_mjcf + robot.tool.mjcf).encode()).hexdigest()
    return f"{robot.name}-{digest[:_DIGEST_LENGTH]}"


def _calibration_difference(trained: dict[str, float] | None, present: dict[str, float] | None) -> str:
    if trained is None:
        return "it was trained without a calibration, and the task has one"
    if present is None:
        return "it was trained with a calibration, and the task has none"
    motors = [motor for motor in trained | present if trained.get(motor) != present.get(motor)]
    return f"it was trained with another calibration of {', '.join(motors)}"
