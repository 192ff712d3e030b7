"""The cameras of a cell, and the `camera_cfgs` that change, add and drop them."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pydantic
from pydantic import Field

from manipkit.geometry import poses
from manipkit.runtime.errors import UsageError, unknown
from manipkit.schema.settings import POSE, Number, Pose, Settings, Side
from manipkit.schema.sizes import Size

DEFAULT_CAMERAS = ("base_camera", "hand_camera")
MOST_CAMERAS = 64

Point = tuple[float, float, float]
_PLACING = {"pose", "eye", "target", "up", "mount"}


class Camera(Settings):
    width: Side = 128
    height: Side = 128
    fov: Number = Field(math.pi / 2, gt=0, lt=math.pi, description="the vertical angle in radians, between 0 and pi")
    near: Number = Field(0.01, gt=0, description="a distance in metres, above 0")
    far: Number = Field(10.0, description="a distance in metres")
    add_segmentation: bool = Field(False, description="true or false")
    shadows: bool = Field(False, description="true or false")
    antialias: bool = Field(False, description="true or false")
    mount: str = Field("world", description="the name of what carries it")
    pose: Pose | None = Field(None, description=POSE)
    eye: Point | None = Field(None, description="x, y, z")
    target: Point | None = Field(None, description="x, y, z")
    up: Point = Field((0, 0, 1), description="x, y, z")
    source: str = Field("a camera", description="its real-world source, in words")

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.near >= self.far:
            raise UsageError(f"Its near, {self.near}, must be less than its far, {self.far}.")
        if self.pose is None and (self.eye is None or self.target is None or self.eye == self.target):
            raise UsageError("Give its pose, or an eye and a different target.")
        return self

    @property
    def size(self) -> Size:
        return Size(self.width, self.height)

    def mounted_pose(self) -> np.ndarray:
        if self.pose is None:
            return poses.looking_at(self.eye, self.target, self.up)
        return poses.pose(self.pose[:3], np.divide(self.pose[3:], np.linalg.norm(self.pose[3:])))


STANDARD: dict[str, dict[str, Any]] = {
    "base_camera": {"mount": "base", "eye": (0.92, 0.0, 0.4), "target": (0.52, 0.0, 0.05)},
    "hand_camera": {"mount": "tool", "eye": (0.09, 0.0, 0.045), "target": (0.02, 0.0, 0.22), "up": (1, 0, 0)},
    "overview": {"eye": (0.85, -1.35, 1.65), "target": (-0.12, 0.0, 0.92), "fov": 0.72},
    **{
        f"overhead_camera_{number}": {
            "eye": (0.55 * math.cos(angle), 0.55 * math.sin(angle), 1.35),
            "target": (0, 0, 0.75),
        }
        for number, angle in enumerate((0, math.tau / 3, -math.tau / 3))
    },
}


def read_cameras(
    cfgs: Mapping[str, Any], chosen: Sequence[str] | None, known: Mapping[str, Mapping[str, Any]]
) -> dict[str, Camera]:
    """A key of `cfgs` is a setting for every camera, or a camera's name with its settings, or with None to drop it."""
    shared = {key: value for key, value in cfgs.items() if key in Camera.model_fields}
    named = {key: value for key, value in cfgs.items() if key not in shared}
    for name, own in named.items():
        is_new = isinstance(own, Mapping) and own.keys() & _PLACING
        if name not in known and not is_new:
            error = unknown("camera or camera setting", name, [*known, *Camera.model_fields])
            raise UsageError(f"{error} A new camera needs a pose.")
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) or not isinstance(own, Mapping | bool | None):
            raise UsageError(
                f"camera_cfgs[{name!r}] must be a dict of settings, or None, under a name of letters, digits, _ and -."
            )
    for name in chosen or ():
        if name not in known and name not in named:
            raise unknown("camera", name, dict.fromkeys([*known, *named]))

    names = [
        name
        for name in dict.fromkeys([*DEFAULT_CAMERAS, *named] if chosen is None else chosen)
        if named.get(name, {}) not in (None, False)
    ]
    if len(names) > MOST_CAMERAS:
        raise UsageError(f"There are {len(names)} cameras, and at most {MOST_CAMERAS} are allowed.")
    own_settings = {name: own for name, own in named.items() if isinstance(own, Mapping)}
    return {name: read_camera(name, known.get(name, {}), shared, own_settings.get(name, {})) for name in names}


def read_camera(name: str, *layers: Mapping[str, Any]) -> Camera:
    """Later layers win."""
    settings: dict[str, Any] = {}
    for layer in layers:
        settings |= {"pose": None} if layer.keys() & {"eye", "target"} else {}
        settings |= layer
    try:
        return Camera.read(settings)
    except UsageError as error:
        raise UsageError(f"In camera_cfgs, for {name}: {error}") from None
