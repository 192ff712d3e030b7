"""The camera parts of the visual observation modes, under ManiSkill2's names and conventions."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from manipkit.geometry import poses, space
from manipkit.runtime import buffers
from manipkit.runtime.errors import UsageError
from manipkit.runtime.jit import kernel
from manipkit.runtime.threads import map_rows
from manipkit.schema.signals import Signal
from manipkit.sensors.cameras import Camera
from manipkit.sensors.vision import Scene, Vision

VISUAL_MODES = ("image", "rgbd", "pointcloud", "rgbd+robot_seg", "pointcloud+robot_seg")

_CALIBRATION = "the camera's calibration, and forward kinematics"
_PARAMETERS = {"cam2world_gl": (4, 4), "extrinsic_cv": (4, 4), "intrinsic_cv": (3, 3)}
# Each channel's depth, dtype, bounds and unit.
_CHANNELS = {
    "Color": (4, "float32", 0, 1, "RGBA"),
    "Position": (4, "float32", -math.inf, math.inf, "m"),
    "xyzw": (4, "float32", -math.inf, math.inf, "m"),
    "rgb": (3, "uint8", 0, 255, "RGB"),
    "depth": (1, "float32", 0, math.inf, "m"),
    "Segmentation": (4, "uint32", 0, 2**32 - 1, "ids"),
    "robot_seg": (1, "bool", 0, 1, "mask"),
}
_OF_MODE = {"image": ("Color", "Position"), "rgbd": ("rgb", "depth"), "pointcloud": ("xyzw", "rgb")}


class VisualMode:
    def __init__(self, mode: str, cameras: Mapping[str, Camera], vision: Vision, is_robot: np.ndarray) -> None:
        """`is_robot` says so of each body."""
        if not cameras:
            raise UsageError(f"The obs_mode {mode} needs a camera, and all have been dropped.")
        (self._kind, _, with_mask), self._cameras, self._vision = mode.partition("+"), cameras, vision
        any_segmented = any(camera.add_segmentation for camera in cameras.values())
        self._channels = {
            name: (
                *_OF_MODE[self._kind],
                *["Segmentation"] * (any_segmented if self._kind == "pointcloud" else camera.add_segmentation),
                *["robot_seg"] * bool(with_mask),
            )
            for name, camera in cameras.items()
        }
        # Looked up by a pixel's id, which is its geom's plus one.
        bodies = vision.renderer.model.geom_bodyid
        self._tables = {
            "Segmentation": np.zeros((len(bodies) + 1, 4), np.uint32),
            "robot_seg": np.r_[False, is_robot[bodies]][:, None],
        }
        self._tables["Segmentation"][1:, :2] = np.stack([np.arange(len(bodies)), bodies], axis=1) + 1

    def signals(self) -> dict[str, Any]:
        def channels(name: str, shape: tuple[int, ...]) -> dict[str, Signal]:
            source = self._cameras[name].source
            return {
                key: Signal((*shape, _CHANNELS[key][0]), *_CHANNELS[key][1:], source) for key in self._channels[name]
            }

        if self._kind == "pointcloud":
            points = sum(camera.width * camera.height for camera in self._cameras.values())
            first = min(self._cameras, key=lambda name: not self._cameras[name].source.startswith("privileged:"))
            return {"pointcloud": channels(first, (points,))}
        matrices = {
            key: Signal(shape, "float32", -math.inf, math.inf, "m, px", _CALIBRATION)
            for key, shape in _PARAMETERS.items()
        }
        return {
            "camera_param": dict.fromkeys(self._cameras, matrices),
            "image": {name: channels(name, (camera.height, camera.width)) for name, camera in self._cameras.items()},
        }

    def observe(self, scene: Scene) -> dict[str, Any]:
        lenses = {name: self._vision.lenses(scene, name, camera) for name, camera in self._cameras.items()}
        images = {name: self._image(scene, name, lenses[name]) for name in self._cameras}
        if self._kind != "pointcloud":
            return {
                "camera_param": {name: _matrices(lenses[name], self._cameras[name]) for name in images},
                "image": images,
            }
        cloud = {}
        for key in next(iter(images.values())):
            parts = [image[key].reshape(len(scene.bodies), -1, image[key].shape[-1]) for image in images.values()]
            shape = (len(scene.bodies), sum(part.shape[1] for part in parts), parts[0].shape[2])
            cloud[key] = np.concatenate(parts, axis=1, out=buffers.empty(shape, parts[0].dtype))
        return {"pointcloud": cloud}

    def _image(self, scene: Scene, name: str, lenses: np.ndarray) -> dict[str, np.ndarray]:
        keys = self._channels[name]
        rgb, depth, ids = self._vision.shoot(scene, lenses, self._cameras[name], ids=len(keys) > 2)
        image = {}
        for key in keys:
            if key in ("rgb", "depth"):
                image[key] = rgb if key == "rgb" else depth[..., None]
                continue
            out = image[key] = buffers.empty((*depth.shape, _CHANNELS[key][0]), _CHANNELS[key][1])
            if key == "Color":
                map_rows(_to_rgba, rgb, out, grain=8)
            elif key in self._tables:
                np.take(self._tables[key], ids, axis=0, out=out, mode="clip")
            else:
                map_rows(_to_positions if key == "Position" else _to_points, lenses, depth, out, grain=8)
        return image


def world_points(lenses: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """For each pixel x, y, z and 1, or zeros where there is nothing."""
    _to_points(lenses, depth, points := np.empty((*depth.shape, 4), np.float32))
    return points


def _matrices(lenses: np.ndarray, camera: Camera) -> dict[str, np.ndarray]:
    position, axes = lenses["pose"][:, :3], poses.to_matrix(lenses["pose"][:, 3:])
    to_world, extrinsic, intrinsic = (
        np.tile(np.eye(size, dtype=np.float32), (len(lenses), 1, 1)) for size in (4, 4, 3)
    )
    to_world[:, :3, :3], to_world[:, :3, 3] = axes, position
    rows = (axes * [1, -1, -1]).transpose(0, 2, 1)
    extrinsic[:, :3, :3], extrinsic[:, :3, 3] = rows, -(rows * position[:, None]).sum(axis=2)
    intrinsic[:, 0, 0] = intrinsic[:, 1, 1] = lenses["focal"]
    intrinsic[:, :2, 2] = camera.width / 2, camera.height / 2
    return dict(zip(_PARAMETERS, (to_world, extrinsic, intrinsic), strict=True))


@kernel
def _to_rgba(rgb: np.ndarray, out: np.ndarray) -> None:
    source, destination = rgb.reshape(-1, 3), out.reshape(-1, 4)
    for pixel in range(len(source)):
        red, green, blue = space.vector(source[pixel])
        space.store((red / 255, green / 255, blue / 255, 1.0), destination[pixel])


@kernel
def _to_positions(lenses: np.ndarray, depth: np.ndarray, out: np.ndarray) -> None:
    worlds, height, width = depth.shape
    for world in range(worlds):
        pixel, far = 1 / lenses[world].focal, lenses[world].far * (1 + 1e-6)
        for row in range(height):
            for column in range(width):
                z = depth[world, row, column]
                x, y = (column + 0.5 - width / 2) * pixel * z, (height / 2 - row - 0.5) * pixel * z
                space.store((x, y, -1.0 * z, z / far if z else 1.0), out[world, row, column])


@kernel
def _to_points(lenses: np.ndarray, depth: np.ndarray, out: np.ndarray) -> None:
    worlds, height, width = depth.shape
    for world in range(worlds):
        pixel, eye, turn = (
            1 / lenses[world].focal,
            space.vector(lenses[world].pose),
            space.quaternion(lenses[world].pose[3:]),
        )
        right = space.rotate(turn, (pixel, 0.0, 0.0))
        for row in range(height):
            first = space.rotate(turn, ((0.5 - width / 2) * pixel, (height / 2 - row - 0.5) * pixel, -1.0))
            for column in range(width):
                z, ray = depth[world, row, column], space.add(first, space.scale(right, column))
                w = 1.0 if z else 0.0
                space.store((*space.add(space.scale(eye, w), space.scale(ray, z)), w), out[world, row, column])
