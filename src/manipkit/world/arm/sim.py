"""Physics, controller and action delay as one `Sim`. Its commands are a policy's actions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np

from manipkit.geometry import poses
from manipkit.schema.records import copy_shared_fields
from manipkit.sim.mujoco.physics import Physics

if TYPE_CHECKING:
    from manipkit.world.arm.task import ArmTask


class ArmSim:
    def __init__(self, task: ArmTask, physics: Physics) -> None:
        self.physics, self._task = physics, task
        self.state = np.zeros(len(physics.qpos), task.state_type)
        self._worlds = np.arange(len(self.state))

    def reset(self, worlds: np.ndarray, setups: np.ndarray) -> None:
        physics = self.physics
        fresh: np.ndarray = np.zeros(len(worlds), self.state.dtype)
        copy_shared_fields(fresh, setups)
        physics.clear(worlds, self._task.parameters(setups))
        physics.qpos[worlds] = setups["qpos"]
        physics.mocap_pos[worlds], physics.mocap_quat[worlds] = setups["mocap"][..., :3], setups["mocap"][..., 3:]
        self._read(fresh, worlds)
        fresh["joint_target"], fresh["tool_target"] = fresh["joint_pos"], fresh["tool_pose_base"]
        physics.ctrl[worlds] = self._task.rig.controls(fresh, fresh["actions"][:, 0])
        physics.forward(worlds)
        self.state[worlds] = fresh

    def step(self, commands: np.ndarray) -> None:
        state, actions = self.state, self.state["actions"]
        actions[:, 1:] = actions[:, :-1]
        actions[:, 0] = self._task.obeyed(commands)
        self.physics.ctrl[:] = self._task.rig.controls(state, actions[self._worlds, state["delay"]])
        state["unstable"] |= self.physics.step(self._task.settings.frame_skip)
        state["step"] += 1
        state["sensors"][:, : self.physics.sensordata.shape[1]] = self.physics.sensordata
        self._refresh()
        self._task.track(state)

    def resume(self, states: np.ndarray) -> None:
        copy_shared_fields(self.state, states)
        self.physics.qpos[:] = states["qpos"]
        self.physics.qvel[:] = states["qvel"]

    def adopt_changes(self) -> None:
        """Someone has written to the physics. The targets go with an arm that was moved, or it would spring back."""
        state, before = self.state, self.state["joint_pos"].copy()
        self._refresh()
        if (moved := state["joint_pos"] - before).any():
            state["joint_target"] += moved
            state["tool_target"] = self._task.rig.chain.tool_pose(state["joint_target"])

    def adopt_kinematics(self, model: mujoco.MjModel) -> None:
        """Someone has edited the model's geometry. The joints stay where they are, and the tool's target follows."""
        rig = self._task.rig
        rig.follow(model)
        self._refresh()
        self.state["tool_target"] = rig.chain.tool_pose(self.state["joint_target"])

    def _refresh(self) -> None:
        """Read the physics again. A world that became unstable keeps its last sound state."""
        if not self.state["unstable"].any():
            self._read(self.state, slice(None))
        else:
            sound = ~self.state["unstable"]
            self._read(rows := self.state[sound], sound)
            self.state[sound] = rows

    def snapshot(self) -> Any:
        return self.state.copy(), self.physics.snapshot()

    def restore(self, snapshot: Any) -> None:
        self.state[:] = snapshot[0]
        self.physics.restore(snapshot[1])

    def _read(self, state: np.ndarray, worlds: Any) -> None:
        physics, rig = self.physics, self._task.rig
        state["qpos"], state["qvel"] = physics.qpos[worlds], physics.qvel[worlds]
        state["mocap"][..., :3], state["mocap"][..., 3:] = physics.mocap_pos[worlds], physics.mocap_quat[worlds]
        state["joint_pos"], state["joint_vel"] = state["qpos"][:, rig.arm_qpos], state["qvel"][:, rig.arm_dofs]
        state["tool_pose_base"] = rig.chain.tool_pose(state["joint_pos"])
        state["tool_pose"] = poses.from_frame(state["mocap"][:, rig.base], state["tool_pose_base"])
