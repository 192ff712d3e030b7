"""Finds the original's robot, and where each of that robot's values lies in the original's vectors."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from manipkit.control.calibration import DEGREES_PER_STEP, check_motors
from manipkit.control.units import GRIPPER
from manipkit.datasets.form import Source
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.info import Feature
from manipkit.recording.like.notes import Note
from manipkit.recording.like.original import Original
from manipkit.recording.like.units import Readings, steps_in_full_scale, tell_unit
from manipkit.robots.catalog import ROBOTS
from manipkit.robots.robot import Robot
from manipkit.runtime.errors import UsageError

# The SO-100 has the joints of the SO-101, and LeRobot now gives the two one type.
_TYPES_OF_ROBOTS = {
    "so101": r"so[-_]?(10[01])?(_follower)?",
    "so101-dual": r"bi_so(10[01])?_follower|so101-dual",
    "panda": r"(franka[-_]?)?(emika[-_]?)?panda|franka",
    "ur5e": r"ur5e",
}
# LeRobot's first calibration named the motors `main_*`, and measured these two from the outstretched arm. Each pair
# is the factor and the offset that turn today's degrees into those.
_OLD_PREFIX = "main_"
_OLD_ZEROS = {"shoulder_lift": (-1.0, 90.0), "elbow_flex": (1.0, 90.0)}
_MOST_DEGREES_FROM_MIDDLE = 120
_NO_LIMIT_DEG = 360.0


def robot_name(dataset: Dataset) -> str:
    """Name the robot of a dataset's `robot_type`.

    Raises:
        UsageError: manipkit has no such robot.
    """
    robot_type = dataset.raw_info.get("robot_type")
    for name, pattern in _TYPES_OF_ROBOTS.items():
        if re.fullmatch(pattern, str(robot_type), re.IGNORECASE):
            return name
    raise UsageError(
        f"{dataset.root} has the robot_type {robot_type!r:.80}, and manipkit has no model of that robot. "
        "Describe it in a robot file, as docs/your-robot.md shows, and give --set robot=FILE.toml. "
        f"If it is one of {', '.join(ROBOTS)}, give --set robot=NAME."
    )


def motor_name(label: str) -> str:
    """Reduce the name of a value to that of its motor, however a version of LeRobot wrote it."""
    return label.removeprefix(_OLD_PREFIX).removesuffix(".pos")


def find_dimensions(feature: Feature, own_names: Sequence[str]) -> list[int] | None:
    """Give the place among `own_names` of each of a feature's values, or None if a name is not among them."""
    motors = [motor_name(name) for name in own_names]
    labels = [motor_name(label) for label in feature.dimension_names(feature.width)]
    if len(feature.shape) > 1 or not set(labels) <= set(motors):
        return None
    return [motors.index(label) for label in labels]


def match_vector(original: Original, name: str, source: str, own_names: Sequence[str], notes: list[Note]) -> Source:
    """Find the original's state or action in the robot's, whose column is `source`.

    Raises:
        UsageError: The robot does not have those values.
    """
    feature = original.dataset.info.features[name]
    labels = feature.dimension_names(feature.width)
    dimensions = find_dimensions(feature, own_names)
    is_only_numbered = all(re.fullmatch(r"(dimension|motor|joint|state|action)?[ _]?\d+", label) for label in labels)
    if dimensions is None and is_only_numbered and feature.shape == (len(own_names),):
        dimensions = list(range(feature.width))
        order = ", ".join(own_names)
        notes.append(Note("guessed", f"{name} only numbers its values. They are taken to be {order}, in that order."))
    if dimensions is None or len(dimensions) < len(own_names) or not feature.dtype.startswith("float"):
        raise UsageError(
            f"The dataset's {name} holds {', '.join(labels):.400} as {feature.dtype}, and the simulated robot has "
            f"{', '.join(own_names):.400}. Give another --set action_mode, or describe your robot with its own names "
            "in a robot file, as docs/your-robot.md shows."
        )
    if not _has_old_zeros(original):
        return Source(name=source, dimensions=dimensions)
    scale, offset = np.transpose([_OLD_ZEROS.get(motor_name(own_names[index]), (1.0, 0.0)) for index in dimensions])
    return Source(name=source, dimensions=dimensions, scale=scale.tolist(), offset=offset.tolist())


def match_units(
    original: Original,
    robot: Robot,
    motors: Sequence[str],
    sources: Mapping[str, Source],
    given: Mapping[str, Any],
    notes: list[Note],
) -> dict[str, Any]:
    """Give the `joint_units` of a robot that LeRobot calibrates, and its `calibration` if the readings show that.

    Args:
        original: The dataset to be like.
        robot: The robot.
        motors: The names of its motors.
        sources: The sources of the original's state and action.
        given: The user's own `joint_units` and the spans of their `calibration`, as far as they gave them.
        notes: Where the decisions are noted.
    """
    if _has_old_zeros(original):
        notes.append(Note("matched", "The joints are in degrees from the outstretched arm, as LeRobot first had them."))
        return {"joint_units": "degrees"}

    def in_own_order(feature: str, values: np.ndarray) -> np.ndarray:
        return sources[feature].from_feature(values.reshape(-1, len(motors)))

    largest_states, largest_actions = (
        np.abs(in_own_order(feature, original.extremes(feature))).max(axis=0, initial=0)
        for feature in (original.state, original.action)
    )
    differences = in_own_order(original.state, original.state_differences())
    readings = Readings(motors, largest_states, largest_actions, differences)
    steps = steps_in_full_scale(readings)

    unit = given.get("joint_units")
    spans_deg = given.get("calibration")
    if spans_deg is not None:
        check_motors(spans_deg, list(motors), robot.name)
    if unit is None:
        unit, reason = tell_unit(readings, steps, spans_deg)
        in_words = "are in degrees" if unit == "degrees" else "run from -100 to 100"
        notes.append(Note("matched", f"The joints {in_words}, since {reason}."))
    if "calibration" in given:
        return {"joint_units": unit}
    if unit == "degrees":
        steps[readings.is_joint] = np.nan
    return {"joint_units": unit, "calibration": _calibration(robot, readings, steps, unit, notes)}


def _calibration(
    robot: Robot, readings: Readings, steps: np.ndarray, unit: str, notes: list[Note]
) -> dict[str, float] | None:
    """Give each motor's span in degrees: from its number of steps where that is known, or else a typical one."""
    assert robot.motor_units is not None
    assert robot.tool.fingers is not None
    joint_spans = [_NO_LIMIT_DEG if unit == "degrees" else 2 * half for half in robot.motor_units.half_spans_deg]
    typical_spans = [*joint_spans, np.degrees(np.ptp(robot.tool.fingers.travel))] * len(robot.arms)
    spans = np.where(np.isnan(steps), typical_spans, steps * DEGREES_PER_STEP)

    is_needed = ~readings.is_joint if unit == "degrees" else np.ones(len(steps), bool)
    unknown = np.array(readings.motors)[is_needed & np.isnan(steps)].tolist()
    if unknown:
        fix = "Give your follower's file with --set calibration=FILE."
        notes.append(Note("guessed", f"The range of {', '.join(unknown)} is a typical arm's. {fix}"))
    if np.isnan(steps).all():
        return None
    known = [
        f"{motor} {span:.0f}" for motor, span, count in zip(readings.motors, spans, steps, strict=True) if count > 0
    ]
    notes.append(Note("matched", f"The encoder's steps give the calibrated ranges, in degrees: {', '.join(known)}."))
    return dict(zip(readings.motors, spans.round(2).tolist(), strict=True))


def _has_old_zeros(original: Original) -> bool:
    """Tell whether the motors have their old names, and the values lie where only the old zeros can put them."""
    feature = original.dataset.info.features[original.state]
    labels = feature.dimension_names(feature.width)
    if f"{_OLD_PREFIX}{GRIPPER}" not in labels:
        return False
    has_old_zero = [motor_name(label) in _OLD_ZEROS for label in labels]
    return bool(original.extremes(original.state)[:, :, has_old_zero].max(initial=0) > _MOST_DEGREES_FROM_MIDDLE)
