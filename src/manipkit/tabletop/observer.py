"""What a tabletop task shows in each observation mode, and what datasets store of the task."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from manipkit.geometry import poses
from manipkit.render.spatial.renderer import Images
from manipkit.runtime.errors import UsageError
from manipkit.scene.axes import Axis
from manipkit.scene.shapes import Marker
from manipkit.schema.signals import Role, Signal
from manipkit.schema.sizes import Size
from manipkit.schema.trees import map_leaves, named_leaves
from manipkit.sensors.cameras import Camera
from manipkit.sensors.modes import VISUAL_MODES, VisualMode
from manipkit.sensors.terms import ColorImage, Concatenation, Layout, Observable, Readings, Term
from manipkit.sensors.vision import CameraScene
from manipkit.tabletop.dynamics import TabletopDynamics
from manipkit.tabletop.observations import (
    JOINT_NOISE_RAD,
    JOINT_SPEED_NOISE_RAD_S,
    Observations,
    by_name,
    last_action_term,
    robot_state_column,
    robot_terms,
    state_dict_layout,
)
from manipkit.world.observer import Arrays, CameraStream, Observation, Observer

_STATES_POSED_AT_ONCE = 128


class TabletopObserver(Observer):
    """Reads a task's terms and cameras in the observation mode that the user chose."""

    def __init__(self, dynamics: TabletopDynamics, observations: Observations, markers: Sequence[Marker] = ()) -> None:
        """Prepare to observe. `markers` are the floating ones, which only `render` shows."""
        self._dynamics = dynamics
        self._workcell = dynamics.workcell
        self._camera_rig = dynamics.workcell.camera_rig
        self._mode = dynamics.workcell.settings.obs_mode
        self._observations = observations
        self._markers = markers
        self.records_subtasks = dynamics.workcell.settings.subtasks

        self._robot_terms = robot_terms(self._workcell)
        self._real_scene_terms = [term for term in observations.terms if term.role is not Role.PRIVILEGED]
        robot_names = {term.name for term in self._robot_terms}
        robot_names |= {f"{arm.prefix}tcp_pose" for arm in self._workcell.arms.values()}
        _refuse_repeated_names(observations.terms, robot_names)

    @cached_property
    def signals(self) -> Any:
        """The description of an observation in the chosen mode."""
        signals = map_leaves(lambda observable: observable.signal, self._layout)
        if self._mode in VISUAL_MODES:
            signals |= self._visual_mode.signals()
        return signals

    @property
    def columns(self) -> dict[str, Signal]:
        """The vectors that a dataset stores, which are the same in every observation mode."""
        columns = {**self._columns, **self._observations.next_columns}
        return {name: observable.signal for name, observable in columns.items()}

    def observe(self, state: np.ndarray) -> Observation:
        """Give the observation of each world, with the sensors' noise."""
        readings = _SensorReadings(state, self._dynamics)
        observation = map_leaves(lambda observable: observable.read(readings), self._layout)
        if self._mode in VISUAL_MODES:
            observation |= self._visual_mode.observe(readings.visual_state)
        return observation

    def observe_without_images(self, state: np.ndarray) -> Observation:
        """Give the vectors of each world's observation."""
        readings = _SensorReadings(state, self._dynamics)
        vectors = {name: leaf for name, leaf in named_leaves(self._layout) if len(leaf.signal.shape) == 1}
        return {name: observable.read(readings) for name, observable in vectors.items()}

    def record(self, before: np.ndarray, after: np.ndarray) -> Arrays:
        """Give the values of `columns`, with the same noise as the observations had."""
        values: Arrays = {}
        for columns, states in ((self._columns, before), (self._observations.next_columns, after)):
            readings = _SensorReadings(states, self._dynamics)
            values |= {name: observable.read(readings) for name, observable in columns.items()}
        return values

    def info(self, state: np.ndarray) -> Arrays:
        """Give `invalid`, the `dr_scale` at which each episode began, and whatever the task adds."""
        info = {"invalid": state["unstable"].copy()}
        if "dr_scale" in (state.dtype.fields or ()):
            info["dr_scale"] = state["dr_scale"].copy()
        if self._observations.info:
            info |= self._observations.info(state)
        return info

    def camera_streams(self, size: Size | None) -> dict[str, CameraStream]:
        """List every camera's colour, and the depth too if the observation mode is a visual one."""
        cameras = self._camera_rig.cameras
        streams = {}
        for name, camera in cameras.items():
            resized = camera.model_copy(update=size._asdict()) if size else camera
            feature = f"observation.images.{name}"
            streams[feature] = self._stream(name, resized, depth=False)
            if self._mode in VISUAL_MODES:
                if f"{name}_depth" in cameras:
                    raise UsageError(f"The camera {name}_depth has the name of {name}'s depth. Give it another.")
                streams[f"{feature}_depth"] = self._stream(name, resized, depth=True)
        return streams

    def render(self, state: np.ndarray) -> np.ndarray:
        """Draw the overview, with shadows, antialiasing and the floating markers."""
        visual_state = self.visual_state(state)
        for marker in self._markers:
            visual_state.geoms["rgba"][:, visual_state.slots(marker.geom_ids.tolist())] = marker.rgba_for_people
        vision = self._camera_rig.cpu_vision
        camera = self._camera_rig.overview
        return vision.capture(visual_state, vision.aim(visual_state, "overview", camera), depth=False).rgb

    def camera_behind(self, key: str) -> str:
        """Name the camera whose image an observation has under this key, or whose images it nests under it."""
        leaf = dict(named_leaves(self._layout)).get(key)
        return leaf.name if isinstance(leaf, ColorImage) else key.rpartition("/")[2]

    def project(self, state: np.ndarray, points: np.ndarray) -> Arrays:
        """Find (worlds, points, 3) positions of the world in each camera's image.

        Returns:
            By the camera's name, (worlds, points, 2) columns and rows, which run from -1 to 1 across the image. A point
            behind the camera has NaN.
        """
        visual_state = self.visual_state(state)
        places = {}
        for name, camera in self._camera_rig.cameras.items():
            views = self._camera_rig.cpu_vision.aim(visual_state, name, camera).views
            local = poses.to_frame(views["pose"][:, None], points)
            depths = np.where(local[..., 2:] < -camera.near, -local[..., 2:], np.nan)
            pixels = views["center"][:, None] + views["focal"][:, None] * local[..., :2] * (1, -1) / depths
            places[name] = 2 * pixels / camera.size - 1
        return places

    def visual_state(self, state: np.ndarray) -> CameraScene:
        """Pose a batch of worlds for drawing, each with its own appearance."""
        return _SensorReadings(state, self._dynamics).visual_state

    @cached_property
    def _layout(self) -> Layout:
        if self._mode == "default":
            if self._observations.layout:
                return self._observations.layout(self._camera_rig.cameras)
            return by_name([*self._robot_terms, *self._real_scene_terms])

        if self._mode == "features":
            return self._feature_layout()

        terms = self._observations.terms
        if self._mode in VISUAL_MODES:  # The cameras take the tracker's place.
            terms = [term for term in terms if term.role in (Role.COMMAND, Role.PROPRIOCEPTION)]
        action = self._dynamics.action
        layout = state_dict_layout(self._workcell, last_action_term(action.names or (), action.unit), terms)
        if self._mode == "state":
            terms_by_path = dict(named_leaves(layout))
            return Concatenation(list(terms_by_path.values()), labels=list(terms_by_path))
        return map_leaves(Term.as_float32, layout)

    def _feature_layout(self) -> Layout:
        """Lay out those of a dataset's features that a real robot has: its state, any commands, and colour images."""
        layout = {"observation.state": self._columns["observation.state"]}
        scene = self._columns.get("observation.environment_state")
        if isinstance(scene, Concatenation):
            commands = [term for term in scene.terms if term.role is Role.COMMAND]
            if len(commands) == len(scene.terms):
                layout["observation.environment_state"] = scene
            elif commands:
                layout["observation.goal"] = Concatenation(commands)
        cameras = self._camera_rig.cameras
        return layout | {f"observation.images.{name}": ColorImage(name, camera) for name, camera in cameras.items()}

    @cached_property
    def _columns(self) -> Mapping[str, Observable]:
        if self._observations.columns is not None:
            return self._observations.columns
        columns = {"observation.state": robot_state_column(self._workcell)}
        if self._real_scene_terms:
            columns["observation.environment_state"] = Concatenation(self._real_scene_terms)
        return columns

    @cached_property
    def _visual_mode(self) -> VisualMode:
        camera_rig = self._camera_rig
        return VisualMode(self._mode, camera_rig.cameras, camera_rig.vision, self._workcell.scene_model.is_robot)

    def _stream(self, name: str, camera: Camera, depth: bool) -> CameraStream:
        draw = partial(self._draw, name, camera, depth)
        return CameraStream(camera.size, draw, camera.far if depth else None, partial(self._film, name, camera, depth))

    def _draw(self, name: str, camera: Camera, depth: bool, state: np.ndarray) -> np.ndarray:
        images = _SensorReadings(state, self._dynamics).capture(name, camera, depth)
        return images.depth if depth else images.rgb

    def _film(self, name: str, camera: Camera, depth: bool, states: np.ndarray) -> Iterator[np.ndarray]:
        vision = self._camera_rig.vision
        for start in range(0, len(states), _STATES_POSED_AT_ONCE):
            visual_state = self.visual_state(states[start : start + _STATES_POSED_AT_ONCE])
            yield from vision.film(visual_state, vision.aim(visual_state, name, camera), depth=depth)


class _SensorReadings(Readings):
    """A batch of states as the robot's sensors report them. What several terms need is worked out once."""

    def __init__(self, state: np.ndarray, dynamics: TabletopDynamics) -> None:
        super().__init__(state)
        self.noise_scale = dynamics.workcell.settings.observation_noise
        self._dynamics = dynamics
        has_errors = self.noise_scale or Axis.CALIBRATION_OFFSET in dynamics.workcell.settings.vary
        self._encoder_state = None if has_errors else state
        self._visual_state: CameraScene | None = None

    @property
    def encoder_state(self) -> np.ndarray:
        if self._encoder_state is None:
            self._encoder_state = self._with_encoder_errors()
        return self._encoder_state

    @property
    def visual_state(self) -> CameraScene:
        if self._visual_state is None:
            self._visual_state = self._dynamics.pose_scene(self.state)
            self._dynamics.variation.apply_appearance(self.state, self._visual_state)
        return self._visual_state

    def color_image(self, name: str, camera: Camera) -> np.ndarray:
        return self.capture(name, camera, depth=False).rgb

    def capture(self, name: str, camera: Camera, depth: bool) -> Images:
        vision = self._dynamics.workcell.camera_rig.vision
        shot = vision.aim(self.visual_state, name, camera)
        return vision.capture(self.visual_state, shot, color=not depth, depth=depth)

    def _with_encoder_errors(self) -> np.ndarray:
        workcell = self._dynamics.workcell
        qpos_indices, qvel_indices = workcell.robot_indices
        noisy = self.state.copy()
        noisy["qpos"][:, qpos_indices] = self.add_noise(noisy["qpos"][:, qpos_indices], JOINT_NOISE_RAD, "qpos")
        noisy["qvel"][:, qvel_indices] = self.add_noise(noisy["qvel"][:, qvel_indices], JOINT_SPEED_NOISE_RAD_S, "qvel")
        for arm in workcell.arms.values():
            noisy["qpos"][:, arm.qpos_indices] += arm.joint_offsets(noisy)
            arm.update(noisy)
        return noisy


def _refuse_repeated_names(terms: Sequence[Term], robot_names: set[str]) -> None:
    for name, count in collections.Counter(term.name for term in terms).items():
        if name in robot_names:
            raise UsageError(f"The robot has an observation named {name}. Rename the task's term, or its object.")
        if count > 1:
            raise UsageError(f"Two observation terms are named {name}. Rename one, or its object.")
