"""Finds an author's mistakes when a task is made, so that each gets a message and none spoils an episode later."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from manipkit.registry.entries import MAX_ARM_FPS, MIN_ARM_FPS
from manipkit.robots.robot import Robot
from manipkit.runtime.errors import UsageError, check_count
from manipkit.runtime.seeding import Streams
from manipkit.schema.records import copy_shared_fields
from manipkit.sensors.terms import Readings
from manipkit.tabletop.dynamics import TabletopDynamics
from manipkit.tabletop.observations import Observations
from manipkit.world.task import Ending, Task, judge

_TRIAL_WORLDS = 5  # No vector has this many components, so a value that lacks its batch axis stands out.
_MIN_ARM_SPACING_M = 0.16
_CLASS_ATTRIBUTES = ("robot", "ending", "settings_type", "fps", "horizon")
# An env's info and a report's rows have these keys of their own.
_RESERVED_KEYS = {"seed", "length", "valid", "solved", "solved_step", "first_success_step"}
_RESERVED_KEYS |= {"is_success", "invalid", "dr_scale", "final_obs", "final_info"}


def check_class(task_type: Any) -> None:
    """Check the attributes that a task's class sets."""
    name = task_type.__name__
    robot = task_type.robot
    if not isinstance(robot, Robot) or not robot.arms:
        raise UsageError(f"{name}.robot must be a Robot with at least one arm, such as UR5E, and not {robot!r:.60}.")
    if getattr(task_type, "fps", None) is not None:
        check_count(f"The fps of {name}", task_type.fps, MIN_ARM_FPS, MAX_ARM_FPS)
    for first, second in itertools.combinations(robot.arms, 2):
        if math.dist(robot.arms[first], robot.arms[second]) < _MIN_ARM_SPACING_M:
            raise UsageError(f"The arms {first} and {second} overlap. Set them {_MIN_ARM_SPACING_M} m apart or more.")
    if task_type.ending not in (Ending.ON_SUCCESS, Ending.AT_TIME_LIMIT):
        raise UsageError(f"{name}.ending must be Ending.ON_SUCCESS or Ending.AT_TIME_LIMIT, not {task_type.ending!r}.")


def check_build(task: Task, before: Mapping[str, Any]) -> None:
    """Check that `build` has not set an attribute that was read before `build` ran. `before` is `vars(task)` then."""
    for attribute in _CLASS_ATTRIBUTES:
        if vars(task).get(attribute) is not before.get(attribute):
            raise UsageError(
                f"{type(task).__name__} sets self.{attribute} in `build`, which is too late. Give fps and seconds to "
                "`register`, and set the robot, the ending and the settings_type on the class."
            )


def check_first_state(task: Task, dynamics: TabletopDynamics, observations: Observations) -> None:
    """Call every hook on the state in which seed 0 starts, and check what each returns. Nothing is simulated."""
    name = type(task).__name__
    setup = task.sample(Streams(np.random.default_rng(0)), {})
    instruction = task.instruction(setup)
    if not isinstance(instruction, str) or not instruction.strip():
        raise UsageError(f"{name}.instruction must return text, and returned {instruction!r:.80}.")

    state: np.ndarray = np.zeros(_TRIAL_WORLDS, dynamics.state_type)
    copy_shared_fields(state, setup)
    for arm in dynamics.workcell.arms.values():
        arm.update(state)
    dynamics.track(state)
    for term in observations.terms:
        term.measure(Readings(state))

    outcome = judge(task, state)
    _check_arrays(f"{name}.evaluate", {"success": outcome.success}, "booleans")
    _check_arrays(f"{name}.evaluate, as its milestones,", outcome.milestones, "booleans")
    _check_arrays(f"{name}.evaluate, as its metrics,", outcome.metrics, "numbers")
    for key in [*outcome.milestones, *outcome.metrics]:
        if key in _RESERVED_KEYS or (key in outcome.milestones and key in outcome.metrics):
            raise UsageError(f"An env's info or a report already has the key {key}. Rename that milestone or metric.")

    rewards = task.rewards(state, outcome)
    _check_arrays(f"{name}.rewards", rewards, "numbers")
    if not rewards:
        raise UsageError(f"{name}.rewards must give at least one term.")


def _check_arrays(source: str, arrays: Any, content: str) -> None:
    if not isinstance(arrays, Mapping):
        raise UsageError(f"{source} must give a dict of arrays by name, and gave {arrays!r:.80}.")
    allowed_kinds = "b" if content == "booleans" else "biuf"
    for key, values in arrays.items():
        is_array = isinstance(values, np.ndarray)
        if not is_array or values.shape != (_TRIAL_WORLDS,) or values.dtype.kind not in allowed_kinds:
            found = f"{values.dtype} of shape {values.shape}" if is_array else f"{values!r:.80}"
            raise UsageError(
                f"{source} must give {key} as an array of {content}, with one for each world. For {_TRIAL_WORLDS} "
                f"worlds it gave {found}."
            )
