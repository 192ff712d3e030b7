"""The UR5e, with a two-finger gripper or with a rod for pushing."""

from dataclasses import replace
from pathlib import Path

from manipkit.robots.robot import Fingers, Region, Robot, Tool


def _read_model(name: str) -> str:
    return Path(__file__).with_name("models").joinpath(f"{name}.xml").read_text("utf-8")


GRIPPER = Tool(
    name="gripper",
    mjcf=_read_model("gripper"),
    min_height_m=0.023,
    fingers=Fingers(
        actuator="fingers",
        driver_joint="left_driver",
        pads=("left_pad", "right_pad"),
        max_width_m=0.085,
        link_m=(0.043, 0.0375),
    ),
)
PUSHER = Tool(name="pusher", mjcf=_read_model("pusher"), min_height_m=0.012)
TOOLS = {tool.name: tool for tool in (GRIPPER, PUSHER)}

UR5E = Robot(
    name="ur5e",
    arm_mjcf=_read_model("ur5e"),
    flange_site="flange",
    tool=GRIPPER,
    rotates_tcp=True,
    mount=(-0.508274, -0.032741, 0.722606),
    home=(0.52, 0.0, 0.25),
    workspace=Region(x=(0.40, 0.70), y=(-0.22, 0.22)),
    cameras={
        "base_camera": {"mount": "base", "eye": (0.92, 0.0, 0.4), "target": (0.52, 0.0, 0.05)},
        "hand_camera": {"mount": "tool", "eye": (0.09, 0.0, 0.045), "target": (0.02, 0.0, 0.22), "up": (1, 0, 0)},
    },
)
"""A UR5e with a two-finger gripper in the style of the 2F-85."""

UR5E_PUSHER = replace(UR5E, tool=PUSHER, rotates_tcp=False)
"""A UR5e with a rod in place of the gripper. Actions move the rod's tip, and do not turn the rod."""
