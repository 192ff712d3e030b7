"""The camera parts of the visual observation modes, under ManiSkill2's names and conventions."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from manipkit.geometry import poses, space
from manipkit.runtime import buffers
from manipkit.runtime.errors import UsageError
from manipkit.runtime.jit import kernel
from manipkit.runtime.threads import map_rows
from manipkit.schema.signals import Role, Signal
from manipkit.sensors.cameras import Camera
from manipkit.sensors.vision import CameraScene, Shot, Vision

VISUAL_MODES = ("image", "rgbd", "pointcloud", "rgbd+robot_seg", "pointcloud+robot_seg")


class _Channel(NamedTuple):
    components: int
    dtype: str
    low: float
    high: float
    unit: str


_CHANNELS = {
    "Color": _Channel(4, "float32", 0, 1, "RGBA"),
    "Position": _Channel(4, "float32", -math.inf, math.inf, "m"),
    "xyzw": _Channel(4, "float32", -math.inf, math.inf, "m"),
    "rgb": _Channel(3, "uint8", 0, 255, "RGB"),
    "depth": _Channel(1, "float32", 0, math.inf, "m"),
    "Segmentation": _Channel(4, "uint32", 0, 2**32 - 1, "ids"),
    "robot_seg": _Channel(1, "bool", 0, 1, "mask"),
}
_BASIC_CHANNELS = {"image": ("Color", "Position"), "rgbd": ("rgb", "depth"), "pointcloud": ("xyzw", "rgb")}
_MATRIX_SIZES = {"cam2world_gl": 4, "extrinsic_cv": 4, "intrinsic_cv": 3}
_MATRIX_SOURCE = "the camera's calibration, and forward kinematics"
_WORLDS_PER_THREAD = 8


class VisualMode:
    """Makes the `image`, `camera_param` and `pointcloud` parts of an observation."""

    def __init__(self, mode: str, cameras: Mapping[str, Camera], vision: Vision, is_robot: np.ndarray) -> None:
        """Prepare one of `VISUAL_MODES`. `is_robot` is a (bodies,) mask of the model's bodies that are the robot's."""
        if not cameras:
            raise UsageError(f"The obs_mode {mode} needs a camera, and all have been dropped.")
        self._cameras = cameras
        self._vision = vision
        basic_mode, _, extra_channel = mode.partition("+")
        self._is_point_cloud = basic_mode == "pointcloud"

        # A point cloud joins all cameras, so each must have the same channels.
        segments_all = self._is_point_cloud and any(camera.add_segmentation for camera in cameras.values())
        self._channels = {}
        for name, camera in cameras.items():
            channels = list(_BASIC_CHANNELS[basic_mode])
            if segments_all or camera.add_segmentation:
                channels.append("Segmentation")
            if extra_channel:
                channels.append(extra_channel)
            self._channels[name] = channels
        self._id_tables = _id_tables(vision.renderer.model.geom_bodyid, is_robot)

    def signals(self) -> dict[str, Any]:
        """Describe what `observe` gives."""
        if self._is_point_cloud:
            points = sum(camera.width * camera.height for camera in self._cameras.values())
            # One privileged camera makes the whole cloud privileged.
            privileged = [name for name, camera in self._cameras.items() if camera.role is Role.PRIVILEGED]
            source_camera = [*privileged, *self._cameras][0]
            return {"pointcloud": self._channel_signals(source_camera, (points,))}
        matrices = {key: _matrix_signal(size) for key, size in _MATRIX_SIZES.items()}
        images = {
            name: self._channel_signals(name, (camera.height, camera.width)) for name, camera in self._cameras.items()
        }
        return {"camera_param": dict.fromkeys(self._cameras, matrices), "image": images}

    def observe(self, visual_state: CameraScene) -> dict[str, Any]:
        """Draw a batch of worlds through every camera."""
        shots = [self._vision.aim(visual_state, name, camera) for name, camera in self._cameras.items()]
        images = {shot.name: self._capture(visual_state, shot) for shot in shots}
        if self._is_point_cloud:
            return {"pointcloud": _join_pixels(list(images.values()))}
        matrices = {shot.name: _camera_matrices(shot.views) for shot in shots}
        return {"camera_param": matrices, "image": images}

    def _channel_signals(self, name: str, shape: tuple[int, ...]) -> dict[str, Signal]:
        camera = self._cameras[name]
        signals = {}
        for key in self._channels[name]:
            channel = _CHANNELS[key]
            signals[key] = Signal(
                (*shape, channel.components),
                channel.dtype,
                low=channel.low,
                high=channel.high,
                unit=channel.unit,
                source=camera.source,
                role=camera.role,
            )
        return signals

    def _capture(self, visual_state: CameraScene, shot: Shot) -> dict[str, np.ndarray]:
        keys = self._channels[shot.name]
        views = shot.views
        needs_ids = any(key in self._id_tables for key in keys)
        rgb, depth, ids = self._vision.capture(visual_state, shot, ids=needs_ids)
        image = {}
        for key in keys:
            if key == "rgb":
                image[key] = rgb
            elif key == "depth":
                image[key] = depth[..., None]
            else:
                image[key] = buffers.empty((*depth.shape, _CHANNELS[key].components), _CHANNELS[key].dtype)
                if key == "Color":
                    map_rows(_write_rgba, rgb, image[key], min_rows_per_thread=_WORLDS_PER_THREAD)
                elif key == "Position":
                    map_rows(_write_camera_positions, views, depth, image[key], min_rows_per_thread=_WORLDS_PER_THREAD)
                elif key == "xyzw":
                    map_rows(_write_world_points, views, depth, image[key], min_rows_per_thread=_WORLDS_PER_THREAD)
                else:
                    look_up = partial(_look_up, self._id_tables[key])
                    map_rows(look_up, ids, image[key], min_rows_per_thread=_WORLDS_PER_THREAD)
        return image


def world_points(views: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Turn (worlds, height, width) depths into x, y, z and 1 in the world, or into zeros where nothing is seen."""
    points = np.empty((*depth.shape, 4), np.float32)
    _write_world_points(views, depth, points)
    return points


def _matrix_signal(size: int) -> Signal:
    return Signal(
        (size, size),
        "float32",
        low=-math.inf,
        high=math.inf,
        unit="m, px",
        source=_MATRIX_SOURCE,
        role=Role.PROPRIOCEPTION,
    )


def _id_tables(geom_bodies: np.ndarray, is_robot: np.ndarray) -> dict[str, np.ndarray]:
    """Make the tables in which a pixel's id, which is its geom's id plus one, finds the value of a channel."""
    segmentation = np.zeros((len(geom_bodies) + 1, 4), np.uint32)
    segmentation[1:, 0] = np.arange(len(geom_bodies)) + 1
    segmentation[1:, 1] = geom_bodies + 1
    robot_mask = np.concatenate([[False], is_robot[geom_bodies]])
    return {"Segmentation": segmentation, "robot_seg": robot_mask[:, None]}


def _join_pixels(images: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Lay the pixels of all cameras end to end, as (worlds, points, components) for each channel."""
    cloud = {}
    for key, first in images[0].items():
        worlds = len(first)
        components = first.shape[-1]
        parts = [image[key].reshape(worlds, -1, components) for image in images]
        points = sum(part.shape[1] for part in parts)
        cloud[key] = np.concatenate(parts, axis=1, out=buffers.empty((worlds, points, components), first.dtype))
    return cloud


def _camera_matrices(views: np.ndarray) -> dict[str, np.ndarray]:
    positions = views["pose"][:, :3]
    axes = poses.as_matrix(views["pose"][:, 3:])
    matrices = {}
    for key, size in _MATRIX_SIZES.items():
        identity = np.eye(size, dtype=np.float32)
        matrices[key] = np.tile(identity, (len(views), 1, 1))

    to_world = matrices["cam2world_gl"]
    to_world[:, :3, :3] = axes
    to_world[:, :3, 3] = positions

    # OpenCV's camera looks along +z with y down, where OpenGL's looks along -z with y up.
    rotations = (axes * [1, -1, -1]).transpose(0, 2, 1)
    extrinsic = matrices["extrinsic_cv"]
    extrinsic[:, :3, :3] = rotations
    extrinsic[:, :3, 3] = -(rotations * positions[:, None]).sum(axis=2)

    intrinsic = matrices["intrinsic_cv"]
    intrinsic[:, 0, 0] = views["focal"][:, 0]
    intrinsic[:, 1, 1] = views["focal"][:, 1]
    intrinsic[:, :2, 2] = views["center"]
    return matrices


def _look_up(table: np.ndarray, ids: np.ndarray, out: np.ndarray) -> None:
    """Write each id's row of a table. The row is copied as one value, of 1 byte or of 16."""
    row_type = np.complex128 if table[0].nbytes == 16 else np.uint8
    _take(table.view(row_type).reshape(-1), ids.reshape(-1), out.view(row_type).reshape(-1))


@kernel
def _take(table: np.ndarray, indices: np.ndarray, out: np.ndarray) -> None:
    for pixel in range(len(indices)):
        out[pixel] = table[np.uint32(indices[pixel])]


@kernel
def _write_rgba(rgb: np.ndarray, out: np.ndarray) -> None:
    """Convert RGB bytes to opaque RGBA from 0 to 1."""
    source = rgb.reshape(-1, 3)
    destination = out.reshape(-1, 4)
    for pixel in range(len(source)):
        red, green, blue = space.vector(source[pixel])
        space.store((red / 255, green / 255, blue / 255, 1.0), destination[pixel])


@kernel
def _write_camera_positions(views: np.ndarray, depth: np.ndarray, out: np.ndarray) -> None:
    """Write x, y and z in the OpenGL camera frame, and a fourth value that is 1 only on the background."""
    worlds, height, width = depth.shape
    for world in range(worlds):
        focal_x, focal_y = views[world].focal
        center_x, center_y = views[world].center
        beyond_far = views[world].far * (1 + 1e-6)
        for row in range(height):
            for column in range(width):
                z = depth[world, row, column]
                x = (column + 0.5 - center_x) * (1 / focal_x) * z
                y = (center_y - row - 0.5) / focal_y * z
                space.store((x, y, -1.0 * z, z / beyond_far if z else 1.0), out[world, row, column])


@kernel
def _write_world_points(views: np.ndarray, depth: np.ndarray, out: np.ndarray) -> None:
    """Write x, y, z and 1 in the world, or zeros on the background."""
    worlds, height, width = depth.shape
    for world in range(worlds):
        focal_x, focal_y = views[world].focal
        center_x, center_y = views[world].center
        eye = space.vector(views[world].pose)
        orientation = space.quaternion(views[world].pose[3:])
        column_step = space.rotate(orientation, (1 / focal_x, 0.0, 0.0))
        for row in range(height):
            x = (0.5 - center_x) / focal_x
            y = (center_y - row - 0.5) / focal_y
            first_ray = space.rotate(orientation, (x, y, -1.0))
            for column in range(width):
                z = depth[world, row, column]
                ray = space.add(first_ray, space.scale(column_step, column))
                w = 1.0 if z else 0.0
                space.store((*space.add(space.scale(eye, w), space.scale(ray, z)), w), out[world, row, column])
