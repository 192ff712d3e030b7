"""A single arm env, whose MuJoCo model and data are there to be read and changed."""

from typing import Any

import mujoco

from manipkit.envs.single import TaskEnv
from manipkit.sim.mujoco.physics import LivePhysics
from manipkit.world.arm.sim import ArmSim
from manipkit.world.arm.task import ArmTask
from manipkit.world.task import Observation
from manipkit.world.world import World


class ArmEnv(TaskEnv):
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

    def _make_world(self) -> World:
        self._physics = LivePhysics(self.task.rig.model)
        self._sim = ArmSim(self.task, self._physics)
        return World(self.task, 1, self._sim)

    def _get_obs(self) -> Observation:
        self._notice_changes()
        return super()._get_obs()

    def _notice_changes(self) -> None:
        data, (state,) = self.data, self.world.state
        known = state["qpos"], state["qvel"], state["mocap"][:, :3], state["mocap"][:, 3:]
        present = data.qpos, data.qvel, data.mocap_pos, data.mocap_quat
        if any(old.tobytes() != new.tobytes() for old, new in zip(known, present, strict=True)):
            self._sim.refresh()
