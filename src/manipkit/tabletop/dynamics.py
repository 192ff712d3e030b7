"""How a tabletop task's worlds move, and what a dataset needs in order to move them again."""

import collections
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from manipkit.datasets.manifest import PRIVATE_SCENE_PREFIX, ArmDescription
from manipkit.geometry import poses
from manipkit.robots.arm import Arm, Fields
from manipkit.runtime.assets import Asset
from manipkit.runtime.errors import UsageError
from manipkit.scene.axes import Axis, extra_delay_steps
from manipkit.scene.source import write_archive
from manipkit.scene.variations import Variation, describe_appearance, describe_parameters
from manipkit.schema.signals import Signal
from manipkit.sensors.vision import CameraScene
from manipkit.sim.mujoco.physics import BatchPhysics
from manipkit.tabletop.actions import last_action, previous_action
from manipkit.tabletop.comparison import workcell_difference
from manipkit.tabletop.disturbances import Disturbances
from manipkit.tabletop.robot_choice import implied_settings
from manipkit.tabletop.sim import TabletopSim
from manipkit.tabletop.tolerances import step_tolerances
from manipkit.tabletop.workcell import Workcell
from manipkit.tabletop.workcell_settings import as_json_values
from manipkit.world.dynamics import Dynamics, StepTolerances
from manipkit.world.observer import Arrays
from manipkit.world.task import Task

# The fields of the model that change what cameras see, and the renderer's names for them.
_DRAWN_FIELDS = {"geom_size": "size", "geom_pos": "pos", "geom_quat": "quat", "geom_rgba": "rgba"}


class TabletopDynamics(Dynamics):
    """A workcell, with the variation that changes its scene from episode to episode.

    A set-up has `qpos`, `mocap` (a pose for each fixed body), `delay`, `noise_seed`, and the variation's fields. A
    state has those, and `qvel`, each arm's fields, the latest `actions`, `sensors`, `step` and `unstable`.
    """

    def __init__(
        self,
        task: Task,
        workcell: Workcell,
        variation: Variation,
        track: Callable[[np.ndarray], None] | None = None,
        scene_arms: Mapping[str, Arm] | None = None,
    ) -> None:
        """Make the dynamics of a task.

        After each step, `track` updates the fields that depend on the past. The `scene_arms` know where they rest.
        Without them, the nominal set-up has the workcell's arms at home.
        """
        self.workcell = workcell
        self.variation = variation
        self.robot_name = workcell.robot_name
        self.uses_device = workcell.camera_rig.uses_device
        self._task = task
        self._track = track

        arms = list(workcell.arms.values())
        action_names: list[str] = []
        for arm in arms:
            action_names += [arm.prefix + name for name in arm.controller.action_names]
        self._is_absolute = arms[0].controller.mode.is_absolute
        # An action space is in float32. Clipping to its bounds must change no action that lies within them.
        bounds = np.hstack([arm.controller.action_bounds() for arm in arms]).astype(np.float32).astype(float)
        self._action_low, self._action_high = bounds
        self.action = Signal(
            shape=(len(action_names),),
            dtype="float32",
            low=tuple(self._action_low.tolist()) if self._is_absolute else -1,
            high=tuple(self._action_high.tolist()) if self._is_absolute else 1,
            unit=arms[0].controller.mode.unit,
            source="the policy",
            names=tuple(action_names),
        )

        self._disturbances = None
        strength = workcell.settings.disturbance
        if strength:
            self._disturbances = Disturbances(arms, len(action_names), strength, workcell.settings.style, workcell.fps)

        setup_fields = self._setup_fields()
        state_fields = setup_fields + self._step_fields()
        _refuse_repeated_names(state_fields)
        self.state_type = np.dtype(state_fields, align=True)
        self._nominal_setup = self._make_nominal_setup(np.dtype(setup_fields), scene_arms or workcell.arms)

    def __reduce__(self) -> tuple[Any, ...]:
        """Be pickled as part of the task, which knows how to compile the scene again."""
        return getattr, (self._task, "dynamics")

    def nominal_setup(self) -> np.ndarray:
        """Give a new set-up in which the arms are at rest, and everything else has its pose from the model."""
        return self._nominal_setup.copy()

    def make_sim(self, worlds: int) -> TabletopSim:
        """Make a simulator on the backend that the settings name."""
        model = self.workcell.model
        if not self.uses_device:
            return TabletopSim(self, BatchPhysics(model, worlds))
        from manipkit.sim.warp.physics import WarpPhysics

        return TabletopSim(self, WarpPhysics(model, worlds, self.varied_fields()))

    def varied_fields(self) -> set[str]:
        """Name the fields of the model that differ from episode to episode."""
        return {field for field, _ in self.variation.parameters(self._nominal_setup[None])}

    def clip(self, actions: np.ndarray) -> np.ndarray:
        """Clip actions to the bounds of the action space."""
        return np.minimum(np.maximum(actions, self._action_low), self._action_high)

    def command(self, state: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Add the episodes' disturbances, if they have any."""
        if self._disturbances is None:
            return actions
        return self.clip(actions) + self._disturbances(state)

    def action_change(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, values) change from the previous action to the last, as if each value lay in [-1, 1]."""
        return (last_action(state) - previous_action(state)) / ((self._action_high - self._action_low) / 2)

    def effort(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, values) motion that the last action asked for, as if each value lay in [-1, 1]."""
        return self.action_change(state) if self._is_absolute else last_action(state)

    def track(self, state: np.ndarray) -> None:
        """Update the fields that depend on an episode's past."""
        if self._track:
            self._track(state)

    def step_tolerances(self) -> StepTolerances:
        """Say how far rounding may move each field in one step."""
        return step_tolerances(self.workcell)

    def has_stopped(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds that MuJoCo found unstable."""
        return state["unstable"].copy()

    def is_sound(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds that MuJoCo has not found unstable."""
        return ~state["unstable"]

    def pose_scene(self, state: np.ndarray) -> CameraScene:
        """Pose a batch of worlds for drawing, with each world's own sizes and with the nominal appearance."""
        visual_state = self.workcell.camera_rig.vision.pose_scene(state["qpos"], state["mocap"])
        if self.workcell.scene_model.live_model is None:  # A live model has been given its episode's sizes.
            slot_by_id = self.workcell.camera_rig.vision.renderer.geom_slots(np.arange(self.workcell.model.ngeom))
            for (field, geoms), values in self.variation.shape_parameters(state).items():
                if field in _DRAWN_FIELDS and np.min(slot_by_id[geoms]) >= 0:
                    visual_state.geoms[_DRAWN_FIELDS[field]][:, slot_by_id[geoms]] = values
        return visual_state

    # The next six methods are `PortableDynamics` in `storage/scenes.py`: what a dataset needs to carry the scene.

    def describe_scene(self) -> ArmDescription:
        """Give what a dataset must know beside the scene's file."""
        blueprint = self.workcell.blueprint
        (scene_file_name,) = self.scene_files()
        return ArmDescription(
            home=self.workcell.home.tolist(),
            cameras=as_json_values(dict(blueprint.cameras)),
            default_cameras=blueprint.default_cameras,
            scene=scene_file_name,
        )

    def scene_files(self) -> dict[str, Asset]:
        """Give the scene's file, by the name that the file has in a dataset."""
        blueprint = self.workcell.blueprint
        holds_robot_meshes = bool(blueprint.robot.assets) and blueprint.robot_file is None
        stem = PRIVATE_SCENE_PREFIX if blueprint.source.has_meshes_or_files or holds_robot_meshes else "scene"
        return {self._scene_file.file_name(stem): self._scene_file}

    def setting_files(self) -> Mapping[str, Asset]:
        """For each setting that names a file, give a copy to use in that file's place."""
        return self.workcell.files

    def implied_settings(self) -> Mapping[str, Any]:
        """Give the values that settings take if a user leaves them to the robot."""
        blueprint = self.workcell.blueprint
        return implied_settings(blueprint.robot, self.workcell.fps, blueprint.default_fps)

    def describe_variations(self, states: np.ndarray) -> Arrays:
        """Describe how one episode's physics and appearance differ from the scene's."""
        arrays = describe_parameters(self.workcell.model, self.variation.parameters(states), len(states))
        if self.variation.changes_appearance(states):
            arrays |= describe_appearance(self.variation, states, self.pose_scene(states))
        return arrays

    def scene_difference(self, stored: Self) -> str | None:
        """Say how this scene differs from that of a dataset's dynamics, or return None if they agree."""
        return workcell_difference(self.workcell, stored.workcell)

    @cached_property
    def _scene_file(self) -> Asset:
        blueprint = self.workcell.blueprint
        robot = None if blueprint.robot_file else blueprint.robot
        return blueprint.file or Asset.from_bytes(write_archive(blueprint.source, robot), ".zip")

    def _setup_fields(self) -> Fields:
        model = self.workcell.model
        arm_fields = [field for arm in self.workcell.arms.values() for field in arm.setup_fields()]
        if Axis.CALIBRATION_OFFSET in self.workcell.settings.vary:
            arm_fields += [(arm.joint_offsets_field, "f8", len(arm.joint_names)) for arm in self.workcell.arms.values()]
        return [
            ("qpos", "f8", model.nq),
            ("mocap", "f8", (model.nmocap, 7)),
            ("delay", "i8"),
            ("noise_seed", "i8"),
            *arm_fields,
            *self.variation.fields(),
        ]

    def _step_fields(self) -> Fields:
        model = self.workcell.model
        fields: Fields = [("qvel", "f8", model.nv)]
        for arm in self.workcell.arms.values():
            fields += arm.state_fields()
        # The queue holds the actions as they were sent, with the latest first. A reward may need the one before.
        _, longest_delay = self.workcell.settings.action_delay
        longest_delay += extra_delay_steps(self.workcell.settings.vary, self.workcell.fps)
        queue_length = max(longest_delay, 1) + 1
        return [
            *fields,
            ("actions", "f8", (queue_length, *self.action.shape)),
            ("sensors", "f8", max(model.nsensordata, 1)),
            ("step", "i8"),
            ("unstable", "?"),
        ]

    def _make_nominal_setup(self, setup_type: np.dtype, arms: Mapping[str, Arm]) -> np.ndarray:
        model = self.workcell.model
        setup = np.zeros((), setup_type)
        setup["qpos"] = model.qpos0
        for arm in arms.values():
            arm.write_nominal(setup)
        is_mocap = model.body_mocapid >= 0
        setup["mocap"] = poses.pose(model.body_pos[is_mocap], model.body_quat[is_mocap])
        return setup


def _refuse_repeated_names(fields: Fields) -> None:
    counts = collections.Counter(name for name, *_ in fields)
    for name, count in counts.items():
        if count > 1:
            raise UsageError(f"A state already has a field named {name}. Give the variable or choice another name.")
