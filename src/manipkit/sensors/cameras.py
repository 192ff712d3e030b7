"""The cameras of a scene, and the `camera_cfgs` that change, add and drop them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pydantic
from numpy.typing import ArrayLike
from pydantic import Field

from manipkit.geometry import poses
from manipkit.render.spatial.cameras import make_cameras
from manipkit.robots.robot import Point, name_prefix
from manipkit.runtime.errors import UsageError, unknown_name_error
from manipkit.schema.settings import POSE_DESCRIPTION, ImageSide, Number, Pose, PositiveInt, Settings
from manipkit.schema.signals import Role
from manipkit.schema.sizes import Size

MAX_CAMERAS = 64
PLACING_KEYS = {"pose", "eye", "target", "up", "mount", "based_on"}
"""The settings that place a camera. An unknown name with one of these makes a new camera."""
PRIVILEGED_PREFIX = "privileged:"
"""In `observation_sources`, and so in a camera's `source`, this marks what no real robot could sense."""

CameraSettings = Mapping[str, Any]

_WEBCAM_VIGNETTING = 0.22


class Intrinsics(Settings):
    """A calibrated pinhole camera, in pixels of the images that it was calibrated with. Pixel centres lie at +0.5."""

    fx: Number = Field(gt=0, description="the horizontal focal length in pixels, above 0")
    fy: Number = Field(gt=0, description="the vertical focal length in pixels, above 0")
    cx: Number = Field(description="the principal point's column")
    cy: Number = Field(description="the principal point's row")
    width: PositiveInt = Field(description="the width of the calibration's images, in pixels")
    height: PositiveInt = Field(description="the height of the calibration's images, in pixels")


class Camera(Settings):
    """The settings of one camera. The pose is in the mount's frame, and the camera looks along its -z axis."""

    width: ImageSide = 128
    height: ImageSide = 128
    fov: Number = Field(math.pi / 2, gt=0, lt=math.pi, description="the vertical angle in radians, between 0 and pi")
    min_horizontal_fov: Number = Field(0.0, ge=0, lt=math.pi, description="an angle in radians, from 0 to pi")
    intrinsics: Intrinsics | None = Field(None, description="a dict of fx, fy, cx, cy, width and height, in pixels")
    near: Number = Field(0.01, gt=0, description="a distance in metres, above 0")
    far: Number = Field(10.0, description="a distance in metres")
    add_segmentation: bool = Field(False, description="true or false")
    shadows: bool = Field(False, description="true or false")
    antialias: bool = Field(False, description="true or false")
    webcam: bool = Field(False, description="true or false")
    mount: str = Field("world", description="the name of what carries it")
    pose: Pose | None = Field(None, description=POSE_DESCRIPTION)
    eye: Point | None = Field(None, description="x, y, z")
    target: Point | None = Field(None, description="x, y, z")
    up: Point = Field((0, 0, 1), description="x, y, z")
    source: str = Field("a camera", description="its real-world source, in words")
    based_on: str | None = Field(None, description="the name of one of the scene's cameras")

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.near >= self.far:
            raise UsageError(f"Its near, {self.near}, must be less than its far, {self.far}.")
        is_aimed = self.eye is not None and self.target is not None and self.eye != self.target
        if self.pose is None and not is_aimed:
            raise UsageError("Give its pose, or an eye and a different target.")
        return self

    @property
    def size(self) -> Size:
        """The size of the camera's images."""
        return Size(self.width, self.height)

    @property
    def role(self) -> Role:
        """The role of the camera's images. A user writes in `source` that no real robot could have the camera."""
        return Role.PRIVILEGED if self.source.startswith(PRIVILEGED_PREFIX) else Role.CAMERA

    @property
    def is_on_hand(self) -> bool:
        """Whether the camera is mounted on the tool of an arm."""
        return self.mount.endswith("tool")

    @property
    def is_plain(self) -> bool:
        """Whether MuJoCo's own renderers can draw what the camera sees."""
        return not (self.webcam or self.intrinsics)

    @property
    def vertical_fov(self) -> float:
        """The vertical field of view in radians, as the lens or the image's shape makes it."""
        if self.intrinsics:
            return 2 * math.atan(self.intrinsics.height / 2 / self.intrinsics.fy)
        return max(self.fov, 2 * math.atan(math.tan(self.min_horizontal_fov / 2) * self.height / self.width))

    def records(self, camera_poses: np.ndarray, fov_factors: ArrayLike, gains: ArrayLike) -> np.ndarray:
        """Make the renderer's (worlds,) `CAMERA` records, from each world's pose and its factors on the settings."""
        lens = self.intrinsics
        fovs = np.multiply(self.vertical_fov, fov_factors)
        cameras = make_cameras(camera_poses, fovs, self.size, self.near, self.far)
        if lens:  # As with `fov`, an image of another shape shows the same rows, and more or fewer columns.
            cameras["focal"][:, 0] *= lens.fx / lens.fy
            cameras["center"] += (
                np.array([lens.cx - lens.width / 2, lens.cy - lens.height / 2]) * self.height / lens.height
            )
        if self.webcam:
            cameras["gain"] = gains
            cameras["vignetting"] = _WEBCAM_VIGNETTING
            cameras["is_webcam"] = True
        return cameras

    def mounted_pose(self) -> np.ndarray:
        """Give the camera's (7,) pose in the mount's frame."""
        if self.pose is None:
            return poses.look_at(self.eye, self.target, self.up)
        return poses.pose(self.pose[:3], np.divide(self.pose[3:], np.linalg.norm(self.pose[3:])))


def _overhead_camera(angle: float) -> dict[str, Any]:
    return {"eye": (0.55 * math.cos(angle), 0.55 * math.sin(angle), 1.35), "target": (0, 0, 0.75)}


ROOM_CAMERAS: dict[str, dict[str, Any]] = {
    "overview": {"eye": (0.85, -1.35, 1.65), "target": (-0.12, 0.0, 0.92), "fov": 0.72},
    "overhead_camera_0": _overhead_camera(0),
    "overhead_camera_1": _overhead_camera(math.tau / 3),
    "overhead_camera_2": _overhead_camera(-math.tau / 3),
}
"""The cameras that are fixed in the world, and are on only when they are asked for."""


def robot_cameras(cameras: Mapping[str, CameraSettings], arm_names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Give the settings of a robot's cameras by name. Each arm gets its own copy of a camera on the tool."""
    expanded = {}
    for name, settings in cameras.items():
        if settings.get("mount") == "tool":
            for prefix in map(name_prefix, arm_names):
                expanded[prefix + name] = {**settings, "mount": f"{prefix}tool"}
        else:
            expanded[name] = dict(settings)
    return expanded


def read_cameras(
    camera_cfgs: Mapping[str, Any],
    chosen: Sequence[str] | None,
    known: Mapping[str, CameraSettings],
    defaults: Sequence[str],
    common: CameraSettings | None = None,
) -> dict[str, Camera]:
    """Work out which cameras an env has, and their settings.

    Args:
        camera_cfgs: The user's changes. A key is a setting for every camera, or it is a camera's name, with that
            camera's settings or with None to drop it.
        chosen: The user's `cameras`, which lists exactly the cameras that are wanted.
        known: The settings of the cameras that the scene has, by name.
        defaults: The names of those that are on unless `chosen` is given.
        common: The settings that any camera of the scene has unless it or the user says otherwise.
    """
    shared = {key: value for key, value in camera_cfgs.items() if key in Camera.model_fields}
    named = {key: value for key, value in camera_cfgs.items() if key not in shared}
    for name, settings in named.items():
        _check_named_camera(name, settings, known)
    for name in chosen or ():
        if name not in known and name not in named:
            raise unknown_name_error("camera", name, dict.fromkeys([*known, *named]))

    wanted = dict.fromkeys([*defaults, *named] if chosen is None else chosen)
    names = [name for name in wanted if named.get(name, {}) not in (None, False)]
    if len(names) > MAX_CAMERAS:
        raise UsageError(f"There are {len(names)} cameras, and at most {MAX_CAMERAS} are allowed.")
    own_settings = {name: settings for name, settings in named.items() if isinstance(settings, Mapping)}
    cameras = {}
    for name in names:
        own = own_settings.get(name, {})
        base_name = own.get("based_on") or name
        if base_name != name and base_name not in list(known):
            raise unknown_name_error(f"camera to base {name} on", base_name, known)
        cameras[name] = read_camera(name, common or {}, known.get(base_name, {}), shared, own)
    return cameras


def read_camera(name: str, *layers: CameraSettings) -> Camera:
    """Make a camera from layers of settings, of which the later ones win."""
    settings: dict[str, Any] = {}
    for layer in layers:
        if layer.keys() & {"eye", "target"}:
            settings["pose"] = None
        if "fov" in layer:
            settings |= {"intrinsics": None, "min_horizontal_fov": 0.0}
        settings |= layer
    try:
        return Camera.from_keywords(settings)
    except UsageError as error:
        raise UsageError(f"In camera_cfgs, for {name}: {error}") from None


def _check_named_camera(name: str, settings: Any, known: Mapping[str, CameraSettings]) -> None:
    is_placed = isinstance(settings, Mapping) and settings.keys() & PLACING_KEYS
    if name not in known and not is_placed:
        error = unknown_name_error("camera or camera setting", name, [*known, *Camera.model_fields])
        raise UsageError(f"{error} A new camera needs a pose.")
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) or not isinstance(settings, Mapping | bool | None):
        raise UsageError(
            f"camera_cfgs[{name!r}] must be a dict of settings, or None, under a name of letters, digits, _ and -."
        )
