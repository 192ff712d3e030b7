"""What an arm task need not write itself."""

import contextlib
import functools
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import mujoco
import numpy as np

from manipkit.control.chain import Chain
from manipkit.control.controllers import CONTROL_HZ
from manipkit.datasets.manifest import PRIVATE_SCENE, ArmDescription, TaskDescription
from manipkit.geometry import poses
from manipkit.render.splats.scan import scan_file
from manipkit.robots import gripper
from manipkit.robots.cell import Cell
from manipkit.robots.cell_source import CellSource
from manipkit.runtime.assets import Asset
from manipkit.runtime.errors import UsageError, check_count
from manipkit.runtime.extras import require
from manipkit.runtime.seeding import Streams
from manipkit.schema.signals import Signal
from manipkit.schema.sizes import Size
from manipkit.sensors.vision import Scene
from manipkit.sim.mujoco.physics import BatchPhysics, Parameters
from manipkit.world.arm import variations
from manipkit.world.arm.bounds import step_bounds
from manipkit.world.arm.home import find_home
from manipkit.world.arm.observer import Observer
from manipkit.world.arm.rig import Fields, Rig
from manipkit.world.arm.scenery import SCAN_SETTINGS, Scenery
from manipkit.world.arm.settings import ArmSettings, as_plain
from manipkit.world.arm.sim import ArmSim
from manipkit.world.task import Arrays, Bounds, CameraStream, Observation, Task

GOAL = "goal"
HIGHEST_FPS = 1000
POINTING_DOWN = np.array([0.0, 1.0, 0.0, 0.0])


class ArmTask(Task):
    """A subclass gives a scene, draws its episodes, and says what is measured, rewarded and a success."""

    tool: ClassVar[str]
    home_base: ClassVar[tuple[float, float, float]]
    home_axes: ClassVar[np.ndarray] = POINTING_DOWN
    """The tool's position and orientation at the start, in the base frame."""
    rotates: ClassVar[bool] = False
    """Whether `ee_delta` also turns the tool."""
    observer_type: ClassVar[type[Observer]] = Observer
    signals: ClassVar[dict[str, Signal]]
    """What is known of the scene, beside the arm."""
    cameras: ClassVar[dict[str, dict[str, Any]]] = {}
    """Changes to the standard cameras."""

    settings_type: ClassVar[type[ArmSettings]] = ArmSettings
    reset_options = ()
    looks: ClassVar[tuple[str, ...]] = ("obs_mode", "camera_cfgs", "cameras", *SCAN_SETTINGS)
    file_settings = ("arm_mjcf", "splat")
    state_keywords: ClassVar[dict[str, Any]] = {"obs_mode": "state"}
    fps = CONTROL_HZ

    settings: ArmSettings
    live_model: mujoco.MjModel | None = None
    """A single env's own model, which its pictures follow."""

    def __init__(self, settings: ArmSettings) -> None:
        self.settings = settings
        if self.uses_a_device:
            require("gpu", "The warp backend", "mujoco_warp")
        check_count(f"The fps of {type(self).__name__}", self.fps, 1, HIGHEST_FPS)
        self.rig = Rig(settings, self._cell_source(), self.tool, self.rotates, self.fps, self._find_home)
        self.robot, self.state_type = self.rig.arm.name, self.rig.state_type(self.episode_fields())
        self._nominal = self.rig.nominal_setup(self.episode_fields())
        names, unit = self.rig.action_names, self.rig.controller.unit
        self.action = Signal((len(names),), "float32", -1, 1, unit, "the policy", names)
        self.scenery = None if settings.splat is None else Scenery(settings, self.rig.model, scan_file(settings.splat))
        self.observer: Any = self.observer_type(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker compiles the scene once, and is not sent it with every job."""
        parts = type(self), self.settings.model_dump_json(), *map(self.files().get, ArmTask.file_settings)
        return (_shared, parts) if self.live_model is None else (_rebuilt, parts, {"live_model": self.live_model})

    @classmethod
    def overlaid(cls, settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
        """A change to `camera_cfgs` keeps the keys that it does not name."""
        old, new = settings.get("camera_cfgs"), changes.get("camera_cfgs")
        merged = {"camera_cfgs": {**old, **new}} if isinstance(old, Mapping) and isinstance(new, Mapping) else {}
        return {**settings, **changes, **merged}

    @classmethod
    def camera_keywords(cls, size: Size, settings: Mapping[str, Any]) -> dict[str, Any]:
        cfgs = cls.settings_type.read(settings).camera_cfgs
        resized = {name: own | size._asdict() for name, own in cfgs.items() if isinstance(own, dict)}
        return {"obs_mode": "rgbd", "camera_cfgs": resized | size._asdict()}

    @functools.cached_property
    def observation(self) -> Any:  # type: ignore[override]
        return self.observer.signals()

    @functools.cached_property
    def recorded(self) -> dict[str, Signal]:  # type: ignore[override]
        return self.observer.recorded()

    @abstractmethod
    def objects(self) -> str:
        """MJCF of all that is not the arm, its tool or the table."""

    @abstractmethod
    def place(self, setup: np.ndarray, streams: Streams) -> None:
        """Turn the nominal set-up into one episode's."""

    @abstractmethod
    def sense(self, state: np.ndarray) -> Arrays:
        """The value of each of `signals`, free of noise."""

    def episode_fields(self) -> Fields:
        """What its set-ups and states hold, other than joint positions and mocap poses."""
        return []

    def track(self, state: np.ndarray) -> None:
        """After each step, bring up to date those fields that depend on the episode's past."""

    def parameters(self, setups: np.ndarray) -> Parameters:
        """The fields of the model that differ from episode to episode."""
        return {}

    def dress(self, state: np.ndarray, scene: Scene) -> None:
        """Change how each world looks."""

    def annotate(self, scene: Scene) -> None:
        """Show what people should see in `render`, and cameras should not."""

    def obeyed(self, actions: np.ndarray) -> np.ndarray:
        return actions.clip(-1, 1)

    def step_bounds(self) -> Bounds:
        return step_bounds(self.rig)

    def variations(self, states: np.ndarray) -> Arrays:
        described = variations.of_parameters(self.rig.model, self.parameters(states), len(states))
        if type(self).dress is not ArmTask.dress:
            described |= variations.of_appearance(self.observer.undressed_scene(states), self.observer.scene(states))
        return described

    def make_sim(self, worlds: int) -> ArmSim:
        if self.fps != self.rig.fps:
            raise UsageError(f"{type(self).__name__} changed its fps after its scene was built. Set it on the class.")
        if self.settings.backend == "cpu":
            return ArmSim(self, BatchPhysics(self.rig.model, worlds))
        from manipkit.sim.warp.physics import WarpPhysics

        varied = {field for field, _ in self.parameters(self.sample(Streams(np.random.default_rng(0)), {})[None])}
        return ArmSim(self, WarpPhysics(self.rig.model, worlds, varied))

    @property
    def uses_a_device(self) -> bool:
        return self.settings.backend == "warp"

    @property
    def can_keep_pictures_on_device(self) -> bool:
        return self.observer.can_keep_pictures_on_device

    def keep_pictures_on_device(self) -> None:
        self.observer.keep_pictures_on_device()

    def sample(self, streams: Streams, options: Mapping[str, Any]) -> np.ndarray:
        setup, (least, most) = self._nominal.copy(), self.settings.action_delay
        self.place(setup, streams)
        setup["delay"] = least if least == most else streams.of("delay").integers(least, most + 1)
        setup["noise_seed"] = streams.of("noise").integers(2**53) if self.settings.observation_noise else 0
        return setup

    def observe(self, state: np.ndarray) -> Observation:
        return self.observer.observe(state)

    def record(self, before: np.ndarray, after: np.ndarray) -> Arrays:
        return self.observer.record(before, after)

    def camera_streams(self, size: Size | None) -> dict[str, CameraStream]:
        return self.observer.camera_streams(size)

    def opening(self, state: np.ndarray) -> np.ndarray:
        """Of the gripper, in metres."""
        return gripper.opening(state["qpos"][:, self.rig.qpos(gripper.DRIVER)][:, 0])

    def base_pose(self, state: np.ndarray) -> np.ndarray:
        return state["mocap"][..., self.rig.base, :]

    @property
    def has_goal_body(self) -> bool:
        """Whether its goal is the mocap body of that name, which the viewer lets people move."""
        body = mujoco.mj_name2id(self.rig.model, mujoco.mjtObj.mjOBJ_BODY, GOAL)
        return body >= 0 and self.rig.model.body_mocapid[body] >= 0

    def goal_position(self, state: np.ndarray) -> np.ndarray:
        """Where the viewer marks the goal, or NaN."""
        return state["mocap"][:, self.rig.mocap(GOAL), :3] if self.has_goal_body else np.full((len(state), 3), np.nan)

    def action_towards(self, state: np.ndarray, wanted: np.ndarray, grip: np.ndarray) -> np.ndarray:
        """The action, in this task's mode, that moves the tool towards poses in the world."""
        controller, is_queued = self.rig.controller, np.arange(state["actions"].shape[1]) < state["delay"][:, None]
        queued = state["actions"][..., : len(controller.names)] * is_queued[..., None]
        actions = controller.towards(state, poses.to_frame(self.base_pose(state), wanted), queued)
        return np.column_stack([actions, grip]) if self.rig.has_gripper else actions

    def solved(self, state: np.ndarray) -> np.ndarray:
        return self.success(state)

    def aborted(self, state: np.ndarray) -> np.ndarray:
        return state["unstable"].copy()

    def valid(self, state: np.ndarray) -> np.ndarray:
        return ~state["unstable"]

    def info(self, state: np.ndarray) -> Arrays:
        return {"invalid": self.aborted(state)}

    def description(self) -> TaskDescription:
        (scene,) = self.scene_files()
        cameras = as_plain(self.observer.known_cameras())
        arm = ArmDescription(
            tool=self.tool, rotates=self.rotates, home=self.rig.home.tolist(), cameras=cameras, scene=scene
        )
        return super().description().model_copy(update={"arm": arm})

    def scene_files(self) -> dict[str, Asset]:
        stem = PRIVATE_SCENE if self.rig.source.has_meshes_or_files else "scene"
        return {self.scene_file.name(stem): self.scene_file}

    @functools.cached_property
    def scene_file(self) -> Asset:
        """Its cell's source, as a dataset carries it."""
        return Asset.of_bytes(self.rig.source.archive(), ".zip")

    def files(self) -> dict[str, Asset]:
        files = {"arm_mjcf": self.rig.arm.bundle, "splat": self.scenery and self.scenery.file}
        return {key: file for key, file in files.items() if file}

    def render(self, state: np.ndarray) -> np.ndarray:
        return self.observer.render(state)

    def _cell_source(self) -> CellSource:
        return CellSource.of(self.tool, self.objects())

    def _find_home(self, cell: Cell, chain: Chain) -> np.ndarray:
        # A rod is the same at any roll, which gives the wrist more room.
        return find_home(cell, chain, poses.pose(self.home_base, self.home_axes), any_roll=self.tool != "gripper")


def rebuilt(make: Callable[[Any], ArmTask], settings: ArmSettings, arm: Asset | None, scan: Asset | None) -> ArmTask:
    """Make a task again in a worker. Its files come along, since the worker may be on another machine."""
    with arm.on_disk() if arm else contextlib.nullcontext() as path:
        task = make(settings.model_copy(update={"arm_mjcf": path and str(path), "splat": None}))
    task.settings = settings
    task.scenery = Scenery(settings, task.rig.model, scan) if scan else None
    return task


def _rebuilt(task_type: type[ArmTask], stated: str, arm: Asset | None, scan: Asset | None) -> ArmTask:
    return rebuilt(task_type, task_type.settings_type.model_validate_json(stated), arm, scan)


@functools.lru_cache(4)
def _shared(*parts: Any) -> ArmTask:
    return _rebuilt(*parts)
