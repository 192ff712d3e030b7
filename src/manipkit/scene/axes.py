"""The axes along which the `vary` keyword changes episodes, one thing on each. This needs no MuJoCo."""

import enum
import re
from collections.abc import Mapping
from typing import Any

from manipkit.runtime.errors import UsageError, unknown_name_error

ALL_AXES = "all"
MAX_STRENGTH = 3

# What one unit of strength draws at most, either way where that makes sense.
CAMERA_SHIFT_M = 0.02
HAND_CAMERA_SHIFT_M = 0.002
CAMERA_TURN_DEG = 3
LIGHT_STOPS = 1 / 3
LIGHT_TINT_SHARE = 0.07
LIGHT_TURN_DEG = 10
SURFACE_COLOR_SHIFT = 0.12
START_TURN_DEG = 8
START_SHIFT_M = 0.04  # For the UR5e. It shrinks with a robot's reach.
DELAY_S = 1 / 15
JOINT_OFFSET_DEG = 1.5
SERVO_LOSS_SHARE = 0.15


class Axis(enum.StrEnum):
    """One thing that may differ between a policy's training and its use."""

    CAMERA_POSE = "camera-pose"
    LIGHTING = "lighting"
    TEXTURES = "textures"
    CLUTTER = "clutter"
    UNSEEN_OBJECTS = "unseen-objects"
    UNSEEN_WORDING = "unseen-wording"
    START_POSITIONS = "start-positions"
    ACTION_DELAY = "action-delay"
    CALIBRATION_OFFSET = "calibration-offset"
    SERVO_STRENGTH = "servo-strength"

    @property
    def strengths(self) -> range:
        """The strengths that the axis has. An object or a wording is either unseen or not."""
        return range(1, 2 if self in (Axis.UNSEEN_OBJECTS, Axis.UNSEEN_WORDING) else MAX_STRENGTH + 1)

    def describe(self, strength: int, fps: int) -> str:
        """Say in a few words how far this strength goes."""
        descriptions = {
            Axis.CAMERA_POSE: f"up to {100 * CAMERA_SHIFT_M * strength:g} cm and {CAMERA_TURN_DEG * strength} degrees",
            Axis.LIGHTING: f"up to {2 ** (LIGHT_STOPS * strength):.1f} times darker or brighter",
            Axis.TEXTURES: f"other surfaces in {strength} of {MAX_STRENGTH} episodes",
            Axis.CLUTTER: f"{strength} more object{'s' if strength > 1 else ''}",
            Axis.UNSEEN_OBJECTS: "a held-out colour and kind",
            Axis.UNSEEN_WORDING: "a held-out form of sentence",
            Axis.START_POSITIONS: f"up to {START_TURN_DEG * strength} degrees around the base",
            Axis.ACTION_DELAY: f"up to {extra_delay_steps({self: strength}, fps) / fps:.2f} s more",
            Axis.CALIBRATION_OFFSET: f"up to {JOINT_OFFSET_DEG * strength:g} degrees on each joint",
            Axis.SERVO_STRENGTH: f"up to {SERVO_LOSS_SHARE * strength:.0%} weaker",
        }
        return descriptions[self]


HELD_OUT_AXES = {"pairs": Axis.UNSEEN_OBJECTS, "wordings": Axis.UNSEEN_WORDING}
"""The axis that does the same as each value of the `held_out` keyword."""


def read_axis(name: Any) -> Axis:
    """Find an axis by its name, in which a user may put spaces or underscores for the hyphen."""
    try:
        return Axis(re.sub(r"[\s_]+", "-", str(name).strip().lower()))
    except ValueError:
        raise unknown_name_error("axis", name, map(str, Axis)) from None


def read_strengths(keyword: Any) -> dict[str, int]:
    """Read the `vary` keyword: a dict of strengths by axis, or text such as "camera-pose:2,lighting".

    An axis without a number has its greatest strength. "all" is every axis but those that are held out.
    The result is in the order of `Axis`, and has no zeros.
    """
    if keyword == ALL_AXES:
        keyword = [axis for axis in Axis if axis not in HELD_OUT_AXES.values()]
    if isinstance(keyword, str):
        keyword = [part for part in keyword.split(",") if part.strip()]
    if isinstance(keyword, list | tuple):
        parts = [str(entry).partition(":") for entry in keyword]
        given = [(name, text.strip() if colon else None) for name, colon, text in parts]
    elif isinstance(keyword, Mapping) or keyword is None:
        given = list((keyword or {}).items())
    else:
        raise UsageError(
            f"vary takes axes with their strengths, such as camera-pose:2,lighting:1, not {keyword!r:.80}."
        )

    strengths: dict[Axis, int] = {}
    for name, strength in given:
        axis = read_axis(name)
        greatest = axis.strengths[-1]
        if axis in strengths:
            raise UsageError(f"vary has the axis {axis} twice. Give it once.")
        if strength is not None and str(strength) not in map(str, range(greatest + 1)):
            raise UsageError(
                f"The strength of {axis} is a whole number from 0 to {greatest}, and not {strength!r:.80}."
            )
        strengths[axis] = greatest if strength is None else int(strength)
    return {axis.value: strengths[axis] for axis in Axis if strengths.get(axis)}


def extra_delay_steps(strengths: Mapping[str, int], fps: int) -> int:
    """Give the most steps that `Axis.ACTION_DELAY` adds to an episode's delay."""
    strength = strengths.get(Axis.ACTION_DELAY, 0)
    return max(round(strength * DELAY_S * fps), strength)
