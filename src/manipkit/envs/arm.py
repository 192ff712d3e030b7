"""The envs of the arm tasks."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from manipkit.runtime.extras import require_mujoco

# Gymnasium imports this module before any other code of ours runs, so this is where `gym.make` gives the install line.
require_mujoco("An arm task")

import mujoco

from manipkit.envs.single import TaskEnv
from manipkit.envs.vector import TaskVectorEnv
from manipkit.sensors.parts import Articulation, Link, Parts
from manipkit.sim.mujoco.physics import LivePhysics
from manipkit.world.arm.sim import ArmSim
from manipkit.world.arm.task import ArmTask
from manipkit.world.task import Observation
from manipkit.world.world import World

_KINEMATICS = ("body_pos", "body_quat", "site_pos", "site_quat", "jnt_pos", "jnt_axis", "jnt_range", "jnt_limited")


class _ArmAccess:
    """What both envs have. Each articulation is also an attribute, such as `cabinet`."""

    task: Any

    @cached_property
    def _parts(self) -> Parts:
        return Parts(self.task.rig.model, self.task.rig.is_robot)

    @property
    def agent(self) -> SimpleNamespace:
        return SimpleNamespace(robot=self._parts.robot)

    def get_actors(self) -> list[Link]:
        return list(self._parts.actors)

    def get_articulations(self) -> list[Articulation]:
        return list(self._parts.articulations)

    def group_segmentation(self, segmentation: np.ndarray, groups: Mapping[str, str | Sequence[str]]) -> np.ndarray:
        """For each pixel or point, the number of the first group whose names or patterns match it, or 0."""
        return self._parts.group(segmentation, groups)

    def tune(self, **changes: Any) -> None:
        """Change settings such as `dr_scale`. Episodes that are under way keep their scene."""
        self.task.tune(**changes)

    def __getattr__(self, name: str) -> Articulation:
        for articulation in self._parts.articulations if "task" in vars(self) and not name.startswith("_") else ():
            if articulation.name == name:
                return articulation
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


class ArmVectorEnv(_ArmAccess, TaskVectorEnv):
    task: ArmTask


class ArmEnv(_ArmAccess, TaskEnv):
    """Its MuJoCo model and data are there to be read and changed, on the CPU backend."""

    task: ArmTask

    @property
    def model(self) -> mujoco.MjModel:
        return self._physics.model

    @property
    def data(self) -> mujoco.MjData:
        return self._physics.data

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        self._notice_changes()
        return super().step(action)

    def render(self) -> Any:
        self._notice_changes()
        return super().render()

    def present_state(self) -> np.ndarray:
        self._notice_changes()
        return self.world.state

    def _make_world(self) -> World:
        if self.task.uses_a_device:
            return super()._make_world()
        self._physics = LivePhysics(self.task.rig.model)
        self.task.live_model = self._physics.model
        self._sim = ArmSim(self.task, self._physics)
        self._known_kinematics = self._kinematics()
        return World(self.task, 1, self._sim)

    def _kinematics(self) -> list[bytes]:
        return [getattr(self.model, field).tobytes() for field in _KINEMATICS]

    def _get_obs(self) -> Observation:
        self._notice_changes()
        return super()._get_obs()

    def _notice_changes(self) -> None:
        if self.task.uses_a_device:
            return
        kinematics = self._kinematics()
        if kinematics != self._known_kinematics:
            self._known_kinematics = kinematics
            self._sim.adopt_kinematics(self.model)
        data, (state,) = self.data, self.world.state
        known = state["qpos"], state["qvel"], state["mocap"][:, :3], state["mocap"][:, 3:]
        present = data.qpos, data.qvel, data.mocap_pos, data.mocap_quat
        if any(old.tobytes() != new.tobytes() for old, new in zip(known, present, strict=True)):
            self._sim.adopt_changes()
