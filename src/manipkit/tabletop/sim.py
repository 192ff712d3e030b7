"""Physics, action modes and action delay as one `Sim`, whose commands are a policy's actions."""

from typing import Any, Protocol

import numpy as np

from manipkit.scene.variations import Variation
from manipkit.schema.records import copy_shared_fields
from manipkit.sim.mujoco.physics import LivePhysics, Physics
from manipkit.tabletop.actions import last_action
from manipkit.tabletop.workcell import Workcell


class SimulatedDynamics(Protocol):
    """What the simulator needs of a task's dynamics."""

    workcell: Workcell
    variation: Variation
    state_type: np.dtype

    def clip(self, actions: np.ndarray) -> np.ndarray:
        """Return actions as they take effect."""

    def track(self, state: np.ndarray) -> None:
        """Update the fields that depend on an episode's past."""


class TabletopSim:
    """A batch of worlds of one workcell."""

    def __init__(self, dynamics: SimulatedDynamics, physics: Physics) -> None:
        """Drive `physics`, which holds the workcell's model and sets the number of worlds."""
        self.physics = physics
        self.state = np.zeros(len(physics.qpos), dynamics.state_type)
        self._dynamics = dynamics
        self._worlds = np.arange(len(self.state))
        self._running: np.ndarray | None = None  # None stands for all worlds.

    def reset(self, worlds: np.ndarray, setups: np.ndarray) -> None:
        """Start the worlds with these indices afresh, with each arm holding the pose that the set-up gives."""
        physics = self.physics
        variation = self._dynamics.variation
        parameters = variation.parameters(setups)
        if isinstance(physics, LivePhysics):  # Users may cast rays in this model, or draw it themselves.
            parameters = {**parameters, **variation.scenery_parameters(setups)}
        physics.reset(worlds, parameters)
        physics.qpos[worlds] = setups["qpos"]
        physics.mocap_pos[worlds] = setups["mocap"][..., :3]
        physics.mocap_quat[worlds] = setups["mocap"][..., 3:]

        state: np.ndarray = np.zeros(len(worlds), self.state.dtype)
        copy_shared_fields(state, setups)
        self._read_physics(state, worlds)
        for arm in self._dynamics.workcell.arms.values():
            arm.controller.hold_still(state)
        physics.ctrl[worlds] = self._controls(state, last_action(state))
        physics.forward(worlds)
        self.state[worlds] = state
        if self._running is not None:
            self._running = np.union1d(self._running, worlds)

    def suspend(self, worlds: np.ndarray) -> None:
        """Stop simulating the worlds with these indices, until they are reset."""
        self._running = np.setdiff1d(self._worlds if self._running is None else self._running, worlds)

    def step(self, commands: np.ndarray) -> None:
        """Queue an action for each world, carry out the one that is due, and simulate one control step."""
        state = self.state
        queue = state["actions"]
        queue[:, 1:] = queue[:, :-1]
        queue[:, 0] = self._dynamics.clip(commands)
        self.physics.ctrl[:] = self._controls(state, queue[self._worlds, state["delay"]])

        state["unstable"] |= self.physics.step(self._dynamics.workcell.substeps, self._running)
        state["step"] += 1
        sensor_values = self.physics.sensordata
        state["sensors"][:, : sensor_values.shape[1]] = sensor_values
        self._refresh()
        self._dynamics.track(state)

    def set_state(self, states: np.ndarray) -> None:
        """Go on from these stored states."""
        copy_shared_fields(self.state, states)
        self.physics.qpos[:] = states["qpos"]
        self.physics.qvel[:] = states["qvel"]

    def snapshot(self) -> Any:
        """Save everything that the future depends on."""
        return self.state.copy(), self.physics.snapshot()

    def restore(self, snapshot: Any) -> None:
        """Go back to a snapshot."""
        state, physics_snapshot = snapshot
        self.state[:] = np.zeros((), self.state.dtype)  # Tuning may have added fields since.
        copy_shared_fields(self.state, state)
        self.physics.restore(physics_snapshot)

    def change_dynamics(self, dynamics: SimulatedDynamics) -> None:
        """Go on under other dynamics of the same model. Fields that only the new dynamics have start at zero."""
        self._dynamics = dynamics
        if dynamics.state_type != self.state.dtype:
            state = np.zeros(len(self.state), dynamics.state_type)
            copy_shared_fields(state, self.state)
            self.state = state

    def adopt_edited_state(self) -> None:
        """Read what someone wrote to the physics. A moved arm's targets move too, or the arm would spring back."""
        arms = self._dynamics.workcell.arms.values()
        old_positions = [arm.joint_positions(self.state).copy() for arm in arms]
        self._refresh()
        for arm, old in zip(arms, old_positions, strict=True):
            view = arm.view(self.state)
            moved = view.joint_positions - old
            if moved.any():
                view.joint_target[:] += moved
                view.tcp_target[:] = arm.chain.forward_kinematics(view.joint_target)
                if arm.motors.servos:
                    arm.motors.servos.shift(self.state, moved)

    def adopt_edited_kinematics(self) -> None:
        """Follow an edit of the arms' geometry. The joints stay where they are, and the TCPs' targets move."""
        self._refresh()
        for arm in self._dynamics.workcell.arms.values():
            view = arm.view(self.state)
            view.tcp_target[:] = arm.chain.forward_kinematics(view.joint_target)

    def _controls(self, state: np.ndarray, actions: np.ndarray) -> np.ndarray:
        workcell = self._dynamics.workcell
        controls = np.zeros((len(state), workcell.model.nu))
        for arm in workcell.arms.values():
            arm.controller.drive(state, actions, controls)
        return controls

    def _refresh(self) -> None:
        """Read the physics again. A world that became unstable keeps its last sound state."""
        if not self.state["unstable"].any():
            self._read_physics(self.state, slice(None))
            return
        is_sound = ~self.state["unstable"]
        sound_states = self.state[is_sound]
        self._read_physics(sound_states, is_sound)
        self.state[is_sound] = sound_states

    def _read_physics(self, state: np.ndarray, worlds: Any) -> None:
        physics = self.physics
        state["qpos"] = physics.qpos[worlds]
        state["qvel"] = physics.qvel[worlds]
        state["mocap"][..., :3] = physics.mocap_pos[worlds]
        state["mocap"][..., 3:] = physics.mocap_quat[worlds]
        for arm in self._dynamics.workcell.arms.values():
            arm.update(state)
