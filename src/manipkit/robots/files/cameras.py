"""Places the two cameras that a user's robot has by default."""

import math
from typing import Any

import mujoco
import numpy as np

from manipkit.geometry import poses
from manipkit.robots.files import geometry
from manipkit.robots.files.description import Description
from manipkit.robots.files.parts import Parts
from manipkit.robots.robot import Region
from manipkit.runtime.errors import UsageError, unknown_name_error

_FRONT_FOV = math.radians(60)
_FRONT_DISTANCE = 1.25  # This is the distance forwards and the height, as multiples of the width to be shown.
_FRONT_SLOPE = 0.7
_FRONT_MARGIN_M = 0.1
# The wrist camera sits this far behind the TCP and aims this far beyond it, as multiples of the widest grasp.
_WRIST_BEHIND = 1.1
_WRIST_AIM = 0.6
_WRIST_CLEARANCE_M = 0.015
_PLACING_KEYS = ("pose", "eye", "target", "up")


def front_camera(workspaces: list[Region]) -> dict[str, Any]:
    """Give the settings of a camera that faces the robot, and shows every arm's workspace."""
    corners = np.array(workspaces)
    low = corners[:, :, 0].min(axis=0)
    high = corners[:, :, 1].max(axis=0)
    x, y = (low + high) / 2
    distance = _FRONT_DISTANCE * ((high - low).max() + _FRONT_MARGIN_M) * math.cos(math.atan(_FRONT_SLOPE))
    target = np.array([x, y, x / 5])
    eye = target + distance * np.array([1, 0, _FRONT_SLOPE])
    return {"mount": "base", "eye": geometry.rounded(eye, 3), "target": geometry.rounded(target, 3), "fov": _FRONT_FOV}


def wrist_camera(model: mujoco.MjModel, parts: Parts, tcp_body: str, max_width_m: float) -> dict[str, Any]:
    """Give the settings of a camera beside the hand, that looks past the fingertips. Its frame is the TCP's."""
    data = geometry.at_rest(model)
    hand = poses.to_frame(geometry.body_pose(data, tcp_body), geometry.outline(model, data, parts.hand_geoms(model)))
    z = -_WRIST_BEHIND * max_width_m
    # A box or a long triangle can pass the camera with no vertex beside it, so the hand behind it counts too.
    x = hand[hand[:, 2] > 1.5 * z, 0].max() + _WRIST_CLEARANCE_M
    return {
        "mount": "tool",
        "eye": geometry.rounded((x, 0, z), 3),
        "target": geometry.rounded((0, 0, _WRIST_AIM * max_width_m), 3),
        "up": (1.0, 0.0, 0.0),
    }


def with_users_cameras(defaults: dict[str, dict[str, Any]], description: Description) -> dict[str, dict[str, Any]]:
    """Apply the robot file's camera tables, which change, add or drop cameras."""
    cameras = dict(defaults)
    for name, settings in description.cameras.items():
        if settings is False:
            if name not in defaults:
                raise unknown_name_error("camera", name, defaults)
            del cameras[name]
        elif name in defaults or settings.keys() & _PLACING_KEYS:
            cameras[name] = defaults.get(name, {"mount": "base"}) | settings
        else:
            error = unknown_name_error("camera", name, defaults)
            raise UsageError(f"{error} A new camera needs a pose, or an eye and a target.")
    return cameras
