"""Draws a task's cameras over the frames of a real recording, and saves where a person has moved those cameras."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from manipkit.datasets.hub import dataset_path
from manipkit.datasets.reader.images import read_images
from manipkit.files.settings_file import write_settings_file
from manipkit.geometry import poses
from manipkit.recording.like.habits import motor_positions
from manipkit.recording.like.match import match_dataset
from manipkit.recording.like.original import FILES_WITHOUT_VIDEOS
from manipkit.runtime.errors import UsageError
from manipkit.scene.backdrops import photo_paths
from manipkit.sensors.cameras import Camera, read_camera
from manipkit.tabletop.task import TabletopTask
from manipkit.tasks.catalog import find, make_task, split_keywords
from manipkit.world.world import World

_OUTLINE_RGB = (0, 255, 120)
_PIVOT_DISTANCE_M = 0.3


@dataclass(frozen=True)
class Viewpoint:
    """Where a camera stands in the frame of its mount, in the terms in which a person moves it."""

    eye: tuple[float, ...]
    target: tuple[float, ...]
    up: tuple[float, ...]
    fov_deg: float
    """The vertical field of view."""
    roll_deg: float = 0.0
    """A turn about the line of sight, from where `up` is upright."""

    @classmethod
    def of(cls, camera: Camera) -> Self:
        """Describe a camera as its settings place it."""
        fov_deg = round(math.degrees(camera.vertical_fov), 1)
        if camera.pose is None and camera.eye and camera.target:
            return cls(camera.eye, camera.target, camera.up, fov_deg)
        pose = camera.mounted_pose()
        target = poses.from_frame(pose, (0.0, 0.0, -_PIVOT_DISTANCE_M))
        return cls(tuple(pose[:3]), tuple(target), tuple(poses.rotate(pose[3:], (0.0, 1.0, 0.0))), fov_deg)

    def settings(self) -> dict[str, Any]:
        """Give the camera's settings for `camera_cfgs`."""
        sight = np.subtract(self.target, self.eye)
        roll = poses.from_rotvec(math.radians(self.roll_deg) * sight / np.linalg.norm(sight))
        points: dict[str, Any] = {"eye": self.eye, "target": self.target, "up": poses.rotate(roll, self.up)}
        settings = {key: np.round(point, 4).tolist() for key, point in points.items()}
        return settings | {"fov": round(math.radians(self.fov_deg), 4)}


class Alignment:
    """The cameras of a task that is matched to a dataset, beside the first episode of that dataset.

    Attributes:
        dataset: The real dataset.
        notes: What was matched and guessed.
        frame_count: The length of the dataset's first episode.
        viewpoints: Where each camera stands now, by name.
        fixed_cameras: The names of the cameras that can have a backdrop.
        backdrops: For each camera that has a backdrop, the photo's file, or the number of the frame to use.
    """

    def __init__(
        self, task_name: str, like: str | os.PathLike[str], keywords: Mapping[str, Any], places: Mapping[str, str]
    ) -> None:
        """Match the dataset `like`, as `collect` does with the same keywords and places of cameras."""
        match = match_dataset(like, keywords, places)
        original = match.original
        self.dataset = original.dataset
        self.notes = match.notes
        if not match.cameras or not original.episodes:
            raise UsageError(f"{like} has no rows or no camera, so there is no frame to line a camera up with.")
        self._settings = match.settings
        self._features = {camera.name: feature for feature, camera in match.cameras.items()}
        self._table_row = original.first_table_row
        first_videos = [windows.files[self._table_row] for windows in self.dataset.episodes.videos.values()]
        self.dataset = replace(self.dataset, root=dataset_path(like, only=[*FILES_WITHOUT_VIDEOS, *first_videos]))

        task_keywords, _ = split_keywords(task_name, match.settings | {"dr_scale": 0, "backdrop": None})
        task = make_task(find(task_name).env_id, task_keywords)
        assert isinstance(task, TabletopTask)
        self._task = task
        self._rig = task.dynamics.workcell.camera_rig
        world = World(task, 1)
        world.reset_all([0])
        self._state = world.state.copy()
        self._readings = match.form.sources[original.state].from_feature(original.episodes[0][original.state])
        self.frame_count = len(self._readings)

        self._first_viewpoints = {name: Viewpoint.of(camera) for name, camera in self._rig.cameras.items()}
        self.viewpoints = dict(self._first_viewpoints)
        self.fixed_cameras = self._rig.fixed_cameras
        self.backdrops: dict[str, Path | int] = {}
        if match.settings.get("backdrop") and self.fixed_cameras:
            self.backdrops |= photo_paths(os.fspath(match.settings["backdrop"]), self.fixed_cameras[0])
        self._real_frames = {name: (0, self._decode(name, 0)) for name in self._features}

    def reset(self, name: str) -> None:
        """Put a camera back where it was at the start."""
        self.viewpoints[name] = self._first_viewpoints[name]

    def overlay(self, name: str, frame: int, real_share: float) -> np.ndarray:
        """Blend a real frame with the simulated one at the same pose, and outline the simulated robot in green."""
        scene = self._task.observer.visual_state(self._state_at(frame))
        # The task's objects are not where the real ones were, so they would only mislead.
        for thing in self._task.scene.objects:
            scene.geoms["rgba"][:, scene.slots(thing.geom_ids.tolist()), 3] = 0
        vision = self._rig.cpu_vision
        images = vision.capture(scene, vision.aim(scene, name, self._camera(name)), depth=False, ids=True)

        blend = Image.blend(Image.fromarray(images.rgb[0]), Image.fromarray(self._real_frame(name, frame)), real_share)
        scene_model = self._rig.scene_model
        # In an image the ids count from 1, and 0 is the background.
        is_robot = np.append(False, scene_model.is_robot[scene_model.model.geom_bodyid])[images.ids[0]]
        is_edge = np.zeros_like(is_robot)
        is_edge[1:] |= is_robot[1:] != is_robot[:-1]
        is_edge[:, 1:] |= is_robot[:, 1:] != is_robot[:, :-1]
        return np.where(is_edge[..., None], np.array(_OUTLINE_RGB, np.uint8), np.asarray(blend))

    def save(self, path: Path) -> None:
        """Write the settings file, and beside it each frame that is to be a backdrop."""
        path.parent.mkdir(parents=True, exist_ok=True)
        camera_cfgs = dict(self._settings["camera_cfgs"])
        for name, viewpoint in self.viewpoints.items():
            if viewpoint != self._first_viewpoints[name]:
                camera_cfgs[name] = self._moved_settings(name, camera_cfgs[name])

        for name, backdrop in self.backdrops.items():
            if isinstance(backdrop, int):
                photo = path.with_name(re.sub(r"[^\w.-]", "_", f"{path.stem}-{name}.png"))
                Image.fromarray(self._real_frame(name, backdrop)).save(photo)
                self.backdrops[name] = photo
        photos = ",".join(f"{name}={photo}" for name, photo in self.backdrops.items())
        write_settings_file(path, self._settings | {"camera_cfgs": camera_cfgs, "backdrop": photos or None})

    def _camera(self, name: str) -> Camera:
        settings = self._rig.cameras[name].model_dump()
        return read_camera(name, settings, self._moved_settings(name, {}))

    def _moved_settings(self, name: str, earlier: Mapping[str, Any]) -> dict[str, Any]:
        """Put a camera's viewpoint in place of what placed it before. A calibrated lens stays unless it was changed."""
        viewpoint = self.viewpoints[name]
        settings = {key: value for key, value in earlier.items() if key != "pose"} | viewpoint.settings()
        if self._rig.cameras[name].intrinsics and viewpoint.fov_deg == self._first_viewpoints[name].fov_deg:
            del settings["fov"]
        else:
            settings.pop("intrinsics", None)
        return settings

    def _state_at(self, frame: int) -> np.ndarray:
        arms = list(self._task.scene.arms.values())
        readings = self._readings[frame : frame + 1]
        model = self._rig.scene_model.model
        if self._task.robot.motor_units:
            for arm, positions in zip(arms, motor_positions(arms, readings)[0], strict=True):
                self._state["qpos"][:, model.jnt_qposadr[arm.motors.joint_ids]] = positions
        else:  # Each arm's part of the state begins with its joints.
            for arm, values in zip(arms, np.split(readings, len(arms), axis=1), strict=True):
                self._state["qpos"][:, arm.qpos_indices] = values[:, : len(arm.joint_names)]
        return self._state

    def _real_frame(self, name: str, frame: int) -> np.ndarray:
        decoded_frame, image = self._real_frames[name]
        if decoded_frame != frame:
            image = self._decode(name, frame)
            self._real_frames[name] = (frame, image)
        return image

    def _decode(self, name: str, frame: int) -> np.ndarray:
        (image,) = read_images(self.dataset, self._features[name], self._table_row, [frame])
        return np.asarray(Image.fromarray(image).resize(self._rig.cameras[name].size))
