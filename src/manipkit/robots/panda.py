"""The Franka Panda with its hand."""

from manipkit.control.parameters import Speeds
from manipkit.robots.robot import STAND, STAND_WEBCAMS, Fingers, Region, Robot, Tool, WidthCurve, builtin_mjcf

_FINGER_TRAVEL_M = 0.04

PANDA = Robot(
    name="panda",
    robot_type="panda",
    arm_mjcf=builtin_mjcf("panda"),
    flange_site="tip",
    tool=Tool(
        mjcf="",
        min_height_m=0.012,
        fingers=Fingers(
            actuator="fingers",
            controls=(_FINGER_TRAVEL_M, 0.0),
            driver_joint="finger_joint1",
            travel=(_FINGER_TRAVEL_M, 0.0),
            width=WidthCurve(offset=0.0, slope=2.0),
            max_width_m=2 * _FINGER_TRAVEL_M,
            pads=("left_finger", "right_finger"),
            start={"finger_joint1": _FINGER_TRAVEL_M, "finger_joint2": _FINGER_TRAVEL_M},
        ),
    ),
    mount=STAND,
    home=(0.48, 0.0, 0.25),
    workspace=Region(x=(0.40, 0.66), y=(-0.22, 0.22)),
    cameras={
        "base_camera": {"mount": "base", "eye": (0.92, 0.0, 0.4), "target": (0.52, 0.0, 0.05)},
        "hand_camera": {"mount": "tool", "eye": (0.06, 0.0, 0.03), "target": (0.015, 0.0, 0.18), "up": (1, 0, 0)},
    },
    webcams=STAND_WEBCAMS,
    speeds=Speeds(max_joint_rad_s=2.175),
)
"""A Franka Panda on a stand beside the table."""
