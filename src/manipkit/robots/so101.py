"""The SO-101 follower arm, alone and as a pair."""

import math
from dataclasses import replace

from manipkit.control.parameters import MotorUnits, Servo, Speeds
from manipkit.robots.robot import Fingers, Region, Robot, Tool, WidthCurve, builtin_mjcf

_JAW_TRAVEL_RAD = (math.radians(100), math.radians(-10))
_WEBCAM = {"width": 640, "height": 480, "fov": math.radians(48.5), "min_horizontal_fov": math.radians(61.5)}
_SQRT_HALF = math.sqrt(0.5)

SO101 = Robot(
    name="so101",
    robot_type="so_follower",
    arm_mjcf=builtin_mjcf("so101"),
    flange_site="tip",
    tool=Tool(
        mjcf="",
        min_height_m=0.01,
        fingers=Fingers(
            actuator="gripper",
            controls=_JAW_TRAVEL_RAD,
            driver_joint="gripper",
            travel=_JAW_TRAVEL_RAD,
            # Up to the widest grasp, this is within 2 mm of the gap that the jaws leave 1 cm behind the TCP.
            width=WidthCurve(offset=0.0166, slope=0.0675),
            max_width_m=0.06,
            pads=("gripper", "moving_jaw"),
            start={"gripper": math.radians(25)},
            fixed_jaw_y_m=0.0,
            grasp_depth_m=0.005,
        ),
    ),
    mount=(-0.24, 0.0, 0.7224),
    is_clamped=True,
    scale=0.42,
    home=(0.2, 0.0, 0.075),
    # With the wrist's roll near zero, the jaw opens away from the base.
    home_orientation=(0.0, _SQRT_HALF, _SQRT_HALF, 0.0),
    # People fold the arm against its stops. This is a little short of them, so that no action saturates.
    rest_deg=(-1.0, -101.0, 94.5, 51.0, -3.0, -7.8),
    workspace=Region(x=(0.16, 0.25), y=(-0.13, 0.13)),
    cameras={
        "front": {"mount": "base", "eye": (0.56, 0.0, 0.34), "target": (0.18, 0.0, 0.085), **_WEBCAM},
        "wrist": {
            "mount": "tool",
            "eye": (0.045, 0.055, 0.0),
            "target": (0.1308, 0.0, 0.0),
            "up": (0.54, 0.84, 0.0),
            **_WEBCAM,
        },
    },
    action_mode="joint_position",
    fps=30,
    timestep_s=1 / 180,  # With longer steps, an object creeps by over a millimetre while it is carried.
    speeds=Speeds(tcp_m_s=0.18, tcp_rad_s=1.8, joint_rad_s=2.4, max_joint_rad_s=5.2),
    # `make bench-servos` fitted the stiffness and the delay, with the friction and the damping in the MJCF.
    servo=Servo(stiffness=7.8, delay_s=0.018, backlash_deg=0.7, encoder_steps=4096),
    motor_units=MotorUnits(half_spans_deg=(110, 103, 96, 100, 165)),
)
"""An SO-101 that is clamped to the table, with the rate, the names and the units that LeRobot records."""

SO101_DUAL = replace(
    SO101,
    name="so101-dual",
    robot_type="bi_so_follower",
    arms={"left": (0.0, 0.15, 0.0), "right": (0.0, -0.15, 0.0)},
    workspace=Region(x=(0.16, 0.25), y=(0.02, 0.28)),
    cameras={**SO101.cameras, "front": {**SO101.cameras["front"], "eye": (0.72, 0.0, 0.4)}},
    webcams={"front": {"eye": (0.56, 0.15, 0.34), "target": (0.18, 0.15, 0.085)}},
)
"""Two SO-101s side by side, 30 cm apart."""
