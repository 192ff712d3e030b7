"""What an arm task shows in each observation mode, and what datasets store of it."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from manipkit.geometry import poses
from manipkit.render.spatial.renderer import Pictures, Renderer
from manipkit.render.splats.backdrop import Backdrop
from manipkit.robots import gripper
from manipkit.runtime.errors import UsageError, unknown
from manipkit.runtime.extras import require
from manipkit.runtime.seeding import uniform_noise
from manipkit.schema.signals import Signal
from manipkit.schema.sizes import Size
from manipkit.schema.trees import map_leaves, named_leaves
from manipkit.sensors.cameras import STANDARD, Camera, read_camera, read_cameras
from manipkit.sensors.modes import VISUAL_MODES, VisualMode
from manipkit.sensors.vision import Scene, Vision
from manipkit.world.task import Arrays, CameraStream, Observation

if TYPE_CHECKING:
    from manipkit.world.arm.task import ArmTask

JOINT_NOISE_RAD, SPEED_NOISE_RAD_S, TRACKER_NOISE_M = 0.01, 0.05, 0.002
ENCODERS, KINEMATICS, TRACKER, COMMAND = "joint encoders", "forward kinematics", "an object tracker", "the task command"
XYZ, POSE = ("x", "y", "z"), ("x", "y", "z", "qw", "qx", "qy", "qz")

_FOR_PEOPLE = {"width": 640, "height": 480, "shadows": True, "antialias": True}


class Observer:
    def __init__(self, task: ArmTask) -> None:
        self._task, self._rig, self._mode = task, task.rig, task.settings.obs_mode
        known = self.known_cameras()
        self.cameras = read_cameras(task.settings.camera_cfgs, task.settings.cameras, known)
        for camera in self.cameras.values():
            if camera.mount not in task.rig.mounts:
                raise unknown("camera mount", camera.mount, filter(None, task.rig.mounts))
        self._for_people = read_camera(
            "overview", known["overview"], _FOR_PEOPLE, {"far": 1000} if task.settings.splat else {}
        )
        joints = task.rig.joint_names
        self.robot_signals = {
            "joint_pos": Signal.vector(joints, "rad", ENCODERS),
            "joint_vel": Signal.vector(joints, "rad/s", ENCODERS),
            **({"opening": Signal.vector(("m",), "m", "the gripper's encoder")} if task.rig.has_gripper else {}),
            "tool_pos": Signal.vector(XYZ, "m", KINEMATICS),
        }
        self._commands = [name for name, signal in task.signals.items() if signal.source == COMMAND]
        self._scene_signals = {name: signal for name, signal in task.signals.items() if not signal.privileged}

    def for_task(self, task: ArmTask) -> Self:
        """Copy it for a copy of its task. The two share their renderer."""
        observer = copy.copy(self)
        observer._task = task
        if self.cameras:
            observer.vision = self.vision
        return observer

    def known_cameras(self) -> dict[str, dict[str, Any]]:
        return {name: own | self._task.cameras.get(name, {}) for name, own in STANDARD.items()}

    @cached_property
    def vision(self) -> Vision:
        """Built on first use, so that an env without cameras never has a renderer."""
        if not self._task.uses_a_device:
            return self._cpu_vision
        from manipkit.render.warp.renderer import WarpRenderer

        return Vision(WarpRenderer(self._rig.model, self._rig.spec), self._rig.mounts, False, self._backdrop)

    @cached_property
    def _cpu_vision(self) -> Vision:
        live = self._task.live_model
        return Vision(Renderer(live or self._rig.model), self._rig.mounts, live is not None, self._backdrop)

    @property
    def _backdrop(self) -> Backdrop | None:
        return self._task.scenery.backdrop if self._task.scenery else None

    @property
    def can_keep_pictures_on_device(self) -> bool:
        is_plain = not any(camera.antialias or camera.add_segmentation for camera in self.cameras.values())
        return self._task.uses_a_device and self._mode in ("default", "rgbd") and is_plain and not self._task.scenery

    def keep_pictures_on_device(self) -> None:
        if not self.can_keep_pictures_on_device:
            raise UsageError(
                "Pictures can stay on the device only with backend=warp, the default or the rgbd obs_mode, and no "
                "antialias, add_segmentation or splat."
            )
        require("train", "Keeping pictures on the device", "torch")
        self.vision.renderer.on_device = True  # type: ignore[attr-defined]

    @cached_property
    def _visual_mode(self) -> VisualMode:
        return VisualMode(self._mode, self.cameras, self.vision, self._rig.is_robot)

    def noisy(self, state: np.ndarray, values: Arrays, bounds: Mapping[str, float]) -> Arrays:
        """Copies. Their noise follows from the state, so asking twice changes nothing."""
        scale, seeds, steps = self._task.settings.observation_noise, state["noise_seed"], state["step"]
        return {
            name: each + size * uniform_noise(seeds, steps, name, each.shape[1])
            if (size := scale * bounds.get(name, 0))
            else each.copy()
            for name, each in values.items()
        }

    def measure(self, state: np.ndarray) -> Arrays:
        """The robot's signals and the task's."""
        rig, task = self._rig, self._task
        values = {
            "qpos": state["qpos"][:, rig.robot_qpos],
            "qvel": state["qvel"][:, rig.robot_dofs],
            "tool_pose": state["tool_pose"],
        }
        bounds = {"qpos": JOINT_NOISE_RAD, "qvel": SPEED_NOISE_RAD_S} | {
            name: each.noise for name, each in task.signals.items()
        }
        values = self.noisy(state, values | task.sense(state), bounds)
        values["joint_pos"], values["joint_vel"] = (
            values[name][:, : len(rig.chain)].copy() for name in ("qpos", "qvel")
        )
        if task.settings.observation_noise:
            values["tool_pose"] = poses.from_frame(task.base_pose(state), rig.chain.tool_pose(values["joint_pos"]))
        if rig.has_gripper:
            values["opening"] = gripper.opening(values["qpos"][:, len(rig.chain), None])
        return values | {"tool_pos": values["tool_pose"][:, :3].copy()}

    def signals(self) -> Any:
        if self._mode == "default":
            return self.robot_signals | self._scene_signals
        rig, is_visual = self._rig, self._mode in VISUAL_MODES
        controller = {"last_action": Signal.vector(rig.action_names, rig.controller.unit, "the controller")}
        controller |= {
            name: Signal.vector(rig.joint_names if "joint" in name else POSE, "rad, m", "the controller")
            for name in rig.controller.targets
        }
        tree = {
            "agent": {
                "qpos": Signal.vector(rig.robot_joint_names, "rad", ENCODERS),
                "qvel": Signal.vector(rig.robot_joint_names, "rad/s", ENCODERS),
                "base_pose": Signal.vector(POSE, "m", "the cell's calibration"),
                "controller": controller,
            },
            "extra": {
                "tcp_pose": Signal.vector(POSE, "m", KINEMATICS),
                **{
                    name: signal
                    for name, signal in self._task.signals.items()
                    if name in self._commands or not is_visual
                },
            },
        }
        if self._mode == "state":
            return Signal.joined(dict(named_leaves(tree))).single_precision()
        return map_leaves(Signal.single_precision, tree) | (self._visual_mode.signals() if is_visual else {})

    def observe(self, state: np.ndarray) -> Observation:
        values, is_visual = self.measure(state), self._mode in VISUAL_MODES
        if self._mode == "default":
            return {name: values[name] for name in (*self.robot_signals, *self._scene_signals)}
        controller = {
            "last_action": state["actions"][:, 0],
            **{name: state[name] for name in self._rig.controller.targets},
        }
        tree = {
            "agent": {
                "qpos": values["qpos"],
                "qvel": values["qvel"],
                "base_pose": self._task.base_pose(state),
                "controller": controller,
            },
            "extra": {
                "tcp_pose": values["tool_pose"],
                **{name: values[name] for name in (self._commands if is_visual else self._task.signals)},
            },
        }
        if self._mode == "state":
            return np.concatenate([leaf for _, leaf in named_leaves(tree)], axis=1, dtype=np.float32)
        tree = map_leaves(lambda leaf: leaf.astype(np.float32), tree)
        return tree | (self._visual_mode.observe(self.scene(state)) if is_visual else {})

    def recorded(self) -> dict[str, Signal]:
        return {column: Signal.joined(signals) for column, signals in self._columns().items()}

    def record(self, before: np.ndarray, after: np.ndarray) -> Arrays:
        measured = self.measure(before)
        return {column: np.hstack([measured[name] for name in names]) for column, names in self._columns().items()}

    def _columns(self) -> dict[str, dict[str, Signal]]:
        columns = {"observation.state": self.robot_signals, "observation.environment_state": self._scene_signals}
        return {name: signals for name, signals in columns.items() if signals}

    def scene(self, state: np.ndarray) -> Scene:
        scene = self.undressed_scene(state)
        self._task.dress(state, scene)
        return scene

    def undressed_scene(self, state: np.ndarray) -> Scene:
        """Pose the scene, with each world's own sizes and with the nominal look."""
        scene = self.vision.scene(state["qpos"], state["mocap"])
        for (field, index), values in self._task.parameters(state).items() if self._task.live_model is None else ():
            if field in ("geom_size", "geom_pos") and (slot := self.vision.renderer.slots(index)) >= 0:
                scene.geoms[field.removeprefix("geom_")][:, slot] = values
        return scene

    def camera_streams(self, size: Size | None) -> dict[str, CameraStream]:
        """Every camera's colour, and its depth too if the observation mode has depth."""
        feeds = {}
        for name, camera in self.cameras.items():
            sized = camera.model_copy(update=size._asdict()) if size else camera
            feeds[f"observation.images.{name}"] = CameraStream(sized.size, partial(self._colour, name, sized))
            if self._mode in VISUAL_MODES:
                if f"{name}_depth" in self.cameras:
                    raise UsageError(f"The camera {name}_depth has the name of {name}'s depth. Give it another.")
                feeds[f"observation.images.{name}_depth"] = CameraStream(
                    sized.size, partial(self._depth, name, sized), camera.far
                )
        return feeds

    def render(self, state: np.ndarray) -> np.ndarray:
        self._task.annotate(scene := self.scene(state))
        vision, camera = self._cpu_vision, self._for_people
        return vision.shoot(scene, vision.lenses(scene, "overview", camera), camera).rgb

    def shoot(self, scene: Scene, name: str, camera: Camera, **channels: bool) -> Pictures:
        return self.vision.shoot(scene, self.vision.lenses(scene, name, camera), camera, **channels)

    def _colour(self, name: str, camera: Camera, state: np.ndarray) -> np.ndarray:
        return self.shoot(self.scene(state), name, camera).rgb

    def _depth(self, name: str, camera: Camera, state: np.ndarray) -> np.ndarray:
        return self.shoot(self.scene(state), name, camera, colour=False).depth
