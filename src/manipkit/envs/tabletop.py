"""The envs of the tabletop tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from manipkit.runtime.extras import require_mujoco

# Gymnasium imports this module before any other code of ours runs, so this is where `gym.make` gives the install line.
require_mujoco("An arm task")

import mujoco

from manipkit.envs.single import TaskEnv
from manipkit.envs.vector import TaskVectorEnv
from manipkit.sensors.parts import Articulation, Link, Parts
from manipkit.sim.mujoco.physics import LivePhysics
from manipkit.tabletop.sim import TabletopSim
from manipkit.tabletop.task import with_live_model
from manipkit.tabletop.tuning import replace_task, tune
from manipkit.world.observer import Arrays, Observation
from manipkit.world.world import World

_KINEMATIC_FIELDS = (
    "body_pos",
    "body_quat",
    "site_pos",
    "site_quat",
    "jnt_pos",
    "jnt_axis",
    "jnt_range",
    "jnt_limited",
)


class _TabletopAccess:
    """What the single and the vector env both have. Each articulation is also an attribute, such as `cabinet`."""

    world: Any

    @cached_property
    def _parts(self) -> Parts:
        scene_model = self.world.task.dynamics.workcell.scene_model
        return Parts(scene_model.model, scene_model.is_robot)

    @property
    def agent(self) -> SimpleNamespace:
        """What holds the robot's articulation as `robot`, as in ManiSkill2."""
        return SimpleNamespace(robot=self._parts.robot)

    def get_actors(self) -> list[Link]:
        """List the objects that have no joints of their own, free or fixed."""
        return list(self._parts.actors)

    def get_articulations(self) -> list[Articulation]:
        """List the objects that have hinges or slides."""
        return list(self._parts.articulations)

    def group_segmentation(self, segmentation: np.ndarray, groups: Mapping[str, str | Sequence[str]]) -> np.ndarray:
        """Label each pixel or point with the number of the first group whose patterns match, from 1, or with 0."""
        return self._parts.group(segmentation, groups)

    def tune(self, **changes: Any) -> None:
        """Change settings such as `dr_scale`. Episodes that are under way keep their scene."""
        tune(self.world, changes)

    def _state_info(self) -> Arrays:
        world = self.world
        return world.task.observer.info(world.state) | {"instruction": world.instructions()}

    def __getattr__(self, name: str) -> Articulation:
        is_made = "world" in vars(self)
        if is_made and not name.startswith("_"):
            for articulation in self._parts.articulations:
                if articulation.name == name:
                    return articulation
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


class TabletopVectorEnv(_TabletopAccess, TaskVectorEnv):
    """The vector env of a tabletop task."""

    _spec: EnvSpec | None = None

    @property
    def spec(self) -> EnvSpec | None:
        """What `gym.make_vec` made the env from, with the time limit that holds at the env's rate."""
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = spec and replace(spec, max_episode_steps=self.max_episode_steps)


class TabletopEnv(_TabletopAccess, TaskEnv):
    """The single env of a tabletop task. On the CPU backend, the MuJoCo model and data can be read and changed."""

    @property
    def model(self) -> mujoco.MjModel:
        """The model that the env simulates."""
        return self._physics.model

    @property
    def data(self) -> mujoco.MjData:
        """The data that the next step starts from."""
        return self._physics.data

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start a new episode in the model, with any edits. A mass or a friction that was edited is not randomised."""
        self._adopt_edits()
        edited_physics = self._edited_physics()
        observation, info = super().reset(seed=seed, options=options)
        if edited_physics:
            for (field, index), value in edited_physics.items():
                getattr(self.model, field)[index] = value
            mujoco.mj_setConst(self.model, mujoco.MjData(self.model))
            mujoco.mj_forward(self.model, self.data)
        return observation, info

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Take one action, from the model and the data as they are now."""
        self._adopt_edits()
        return super().step(action)

    def render(self) -> Any:
        """Draw the model and the data as they are now."""
        self._adopt_edits()
        return super().render()

    def present_state(self) -> np.ndarray:
        """Give the env's batch of one state, with any edits of the model and the data."""
        self._adopt_edits()
        return self.world.state

    def _make_world(self, task: Any) -> World:
        if task.dynamics.uses_device:
            return super()._make_world(task)
        self._physics = LivePhysics(task.dynamics.workcell.model)
        self._known_kinematics = self._read_kinematics()
        live_task = with_live_model(task, self.model)
        return World(live_task, 1, TabletopSim(live_task.dynamics, self._physics))

    def _get_obs(self) -> Observation:
        self._adopt_edits()
        return super()._get_obs()

    def _edited_physics(self) -> dict[tuple[str, int], np.ndarray]:
        """Find the randomised values of the model that are no longer those of the present episode."""
        dynamics = self.world.task.dynamics
        if dynamics.uses_device:
            return {}
        edited = {}
        for (field, index), (drawn,) in dynamics.variation.randomized_physics(self.world.state).items():
            present = getattr(self.model, field)[index]
            if not np.array_equal(present, drawn):
                edited[field, index] = present.copy()
        return edited

    def _read_kinematics(self) -> list[bytes]:
        model = self.model
        return [getattr(model, field).tobytes() for field in _KINEMATIC_FIELDS]

    def _adopt_edits(self) -> None:
        world = self.world
        if world.task.dynamics.uses_device:
            return
        kinematics = self._read_kinematics()
        if kinematics != self._known_kinematics:
            self._known_kinematics = kinematics
            replace_task(world, with_live_model(world.task, self.model))
            world.sim.adopt_edited_kinematics()

        data = self.data
        state = world.state[0]
        known = (state["qpos"], state["qvel"], state["mocap"][:, :3], state["mocap"][:, 3:])
        present = (data.qpos, data.qvel, data.mocap_pos, data.mocap_quat)
        if any(old.tobytes() != new.tobytes() for old, new in zip(known, present, strict=True)):
            world.sim.adopt_edited_state()
