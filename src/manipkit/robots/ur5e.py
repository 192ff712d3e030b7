"""The UR5e, with a two-finger gripper or with a rod for pushing."""

import math
from dataclasses import replace

from manipkit.robots.robot import STAND, STAND_WEBCAMS, Fingers, Region, Robot, Tool, WidthCurve, builtin_mjcf

_MAX_WIDTH_M = 0.085
# The link that carries a pad reaches this far along the tool and across it, when the gripper is open.
_LINK_ALONG_M = 0.043
_LINK_ACROSS_M = 0.0375

GRIPPER = Tool(
    mjcf=builtin_mjcf("gripper"),
    min_height_m=0.023,
    fingers=Fingers(
        actuator="fingers",
        controls=(0.0, 0.805),
        driver_joint="left_driver",
        travel=(0.0, 0.805),
        width=WidthCurve(
            offset=_MAX_WIDTH_M - 2 * _LINK_ACROSS_M,
            amplitude=2 * math.hypot(_LINK_ALONG_M, _LINK_ACROSS_M),
            phase=math.atan2(_LINK_ACROSS_M, _LINK_ALONG_M),
        ),
        max_width_m=_MAX_WIDTH_M,
        pads=("left_finger", "right_finger"),
    ),
)
PUSHER = Tool(mjcf=builtin_mjcf("pusher"), min_height_m=0.012)

UR5E = Robot(
    name="ur5e",
    robot_type="ur5e",
    arm_mjcf=builtin_mjcf("ur5e"),
    flange_site="flange",
    tool=GRIPPER,
    mount=STAND,
    home=(0.52, 0.0, 0.25),
    workspace=Region(x=(0.40, 0.70), y=(-0.22, 0.22)),
    cameras={
        "base_camera": {"mount": "base", "eye": (0.92, 0.0, 0.4), "target": (0.52, 0.0, 0.05)},
        "hand_camera": {"mount": "tool", "eye": (0.09, 0.0, 0.045), "target": (0.02, 0.0, 0.22), "up": (1, 0, 0)},
    },
    webcams=STAND_WEBCAMS,
)
"""A UR5e with a two-finger gripper in the style of the 2F-85."""

UR5E_PUSHER = replace(UR5E, tool=PUSHER, rotates_tcp=False)
"""A UR5e with a rod in place of the gripper. Actions move the rod's tip, and do not turn the rod."""
