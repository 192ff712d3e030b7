"""Gives a user's gripper one position servo, whatever drove it before: one actuator, two, or none."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import mujoco
import numpy as np

from manipkit.control.parameters import Servo
from manipkit.robots.arm_files import actuator_force_limit
from manipkit.robots.files import geometry
from manipkit.robots.files.assembly import Assembly
from manipkit.robots.files.description import GripperTable
from manipkit.robots.files.parts import Parts, find_name, joint_couplings
from manipkit.robots.files.sweep import fingertips, rest_positions, sweep
from manipkit.runtime.errors import UsageError

_USUAL_FORCE_N = 40.0
# A URDF's effort is often a placeholder, such as 1,000, which would push the pads through any object.
_MAX_STATED_FORCE_N = 100.0
_CLOSING_TIME_S = 0.6
_FULL_FORCE_SHARE = 0.08  # The servo gives its full force once it is this share of its travel from its target.
_MAX_FRICTION_SHARE = 0.05  # The joints' friction takes at most this share of the servo's force from the pads.
_SPEEDING_UP_S = 0.015  # The armature of a geared drive takes this long to reach its speed.
_RANGE_TOLERANCE = 1e-3
_STIFF_SOLREF = (0.01, 1.0)
_STIFF_SOLIMP = (0.99, 0.999, 0.001, 0.5, 2.0)
_JOINT_TRANSMISSIONS = (int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT))


@dataclass(frozen=True)
class Drive:
    """What drives a gripper in the user's model."""

    actuator: str
    """The name that the gripper's servo takes."""
    driver: str
    """The joint that the servo drives."""
    limits: tuple[float, float]
    """The driver's lowest and highest position."""
    uncoupled: tuple[str, ...]
    """The joints of the fingers that need a coupling in order to follow the driver."""
    efforts: dict[str, float]
    """The most force or torque that the model lets a motor put on each joint, where it states one."""


def find_drive(assembly: Assembly, parts: Parts, gripper: GripperTable) -> Drive:
    """Find what drives the gripper, while the model still has its actuators."""
    model = assembly.spec.compile()
    gears = {actuator: _gears(model, actuator) for actuator in range(model.nu)}
    gears = {actuator: gear for actuator, gear in gears.items() if gear and set(gear) <= set(parts.gripper_joints)}
    actuated = [joint for gear in gears.values() for joint in gear]

    named = [find_name(assembly, "joint", joint, "gripper joint") for joint in gripper.joints or ()]
    for joint in named:
        if joint not in parts.gripper_joints:
            raise UsageError(f"{joint} is not one of the gripper's joints: {', '.join(parts.gripper_joints)}.")
    if gripper.actuator is not None:
        actuator = model.actuator(find_name(assembly, "actuator", gripper.actuator, "actuator")).id
        if actuator not in gears:
            raise UsageError(
                f"The actuator {gripper.actuator} drives none of the gripper's joints, directly or by a fixed tendon. "
                f"Name one that does, or give joints in its place, from: {', '.join(parts.gripper_joints)}."
            )
        named = list(gears[actuator])

    candidates = [*named, *_finger_motors(model, parts, named + actuated)]
    if not candidates:
        raise UsageError(
            "The gripper has no actuator. Give joints under [gripper], with the joint that a motor would drive, from: "
            f"{', '.join(parts.gripper_joints)}."
        )
    driver, *uncoupled = _one_of_each_coupled_group(model, candidates)
    own_actuators = [actuator for actuator, gear in gears.items() if driver in gear]
    own_name = model.actuator(own_actuators[0]).name if own_actuators else ""
    return Drive(
        actuator=own_name or "gripper",
        driver=driver,
        limits=_limits(model, driver, own_actuators, gripper),
        uncoupled=tuple(uncoupled),
        efforts=_efforts(model, parts, gears),
    )


def couple_fingers(spec: mujoco.MjSpec, parts: Parts, drive: Drive) -> None:
    """Make every finger follow the driver, so that all are open together and closed together."""
    model = spec.compile()
    motors = (drive.driver, *drive.uncoupled)
    for joint in drive.uncoupled:
        if not model.joint(joint).limited[0]:
            raise UsageError(f"The finger's joint {joint} has no limits. Give it a range, or make it mimic another.")
        driver_closed, driver_open = _closed_and_open(model, parts, drive.driver, drive.limits, motors)
        closed, opened = _closed_and_open(model, parts, joint, tuple(model.joint(joint).range), motors)
        slope = (opened - closed) / (driver_open - driver_closed)
        # MuJoCo's polynomial relates the joints' distances from their reference positions.
        offset = closed - model.joint(joint).qpos0[0] - slope * (driver_closed - model.joint(drive.driver).qpos0[0])
        coupling = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=joint, name2=drive.driver)
        coupling.data[:5] = (offset, slope, 0, 0, 0)

    # One motor now pushes every finger through these couplings, so they must not give.
    for equality in spec.equalities:
        if equality.type == mujoco.mjtEq.mjEQ_JOINT:
            equality.solref = _STIFF_SOLREF
            equality.solimp = _STIFF_SOLIMP
    for joint in _coupled_with(spec.compile(), drive.driver) - {drive.driver}:
        spec.joint(joint).limited = False  # The limits of a mimic joint are often wrong, since ROS ignores them.


def pad_force(drive: Drive, joint_travels: dict[str, float], width_travel_m: float) -> float:
    """Give the force in newtons with which the model's motors press each pad, from the work that they can do.

    Args:
        drive: What drives the gripper.
        joint_travels: How far each joint moves while the pads close.
        width_travel_m: How far the pads close in that movement.
    """
    work = sum(effort * joint_travels[joint] for joint, effort in drive.efforts.items())
    return min(work / width_travel_m, _MAX_STATED_FORCE_N) if work else _USUAL_FORCE_N


def add_servo(
    spec: mujoco.MjSpec,
    drive: Drive,
    travel: tuple[float, float],
    joint_travels: dict[str, float],
    effort: float,
    soft_servo: Servo | None,
) -> None:
    """Put a position servo on the driver, and give the fingers the damping and the inertia of a geared drive.

    Args:
        spec: The robot.
        drive: What drives the gripper.
        travel: The driver's positions when the fingers are open, and when they are closed.
        joint_travels: How far each joint moves in one and the same movement of the fingers.
        effort: The most force or torque on the driver.
        soft_servo: The servo of a hobby arm, if the robot is one.
    """
    model = spec.compile()
    low, high = sorted(travel)
    if soft_servo and geometry.is_slide(model, drive.driver):
        raise UsageError(f"[servo] is for motors that turn, and the gripper's joint {drive.driver} slides.")

    driver = spec.joint(drive.driver)
    driver.limited = True
    driver.range = (low, high)
    driver.solref_limit = _STIFF_SOLREF
    driver.solimp_limit = _STIFF_SOLIMP
    driver.actfrclimited = True
    driver.actfrcrange = (-effort, effort)

    coupled = [joint for joint in _coupled_with(model, drive.driver) if joint_travels[joint]]
    keeps_own_damping = soft_servo is not None and driver.damping[0] > 0
    total_damping = effort * _CLOSING_TIME_S / (high - low)
    for joint in map(spec.joint, coupled):
        if not keeps_own_damping:
            gearing = joint_travels[joint.name] / joint_travels[drive.driver]
            joint.damping[0] = total_damping / len(coupled) / gearing**2
            joint.frictionloss = min(joint.frictionloss, _MAX_FRICTION_SHARE * effort / len(coupled) / gearing)
        joint.armature = max(joint.armature, joint.damping[0] * _SPEEDING_UP_S)

    stiffness = soft_servo.stiffness if soft_servo else effort / (_FULL_FORCE_SHARE * (high - low))
    actuator = spec.add_actuator(name=drive.actuator, target=drive.driver, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    actuator.set_to_position(kp=stiffness)
    # The model's defaults for actuators must not apply.
    actuator.biasprm[:3] = (0, -stiffness, 0)
    actuator.dyntype = mujoco.mjtDyn.mjDYN_NONE
    actuator.gear[0] = 1
    actuator.forcelimited = False
    actuator.ctrllimited = True
    actuator.ctrlrange = (low, high)


def _gears(model: mujoco.MjModel, actuator: int) -> dict[str, float]:
    """Give the force on each joint for a unit force of an actuator. It is empty for other kinds of transmission."""
    target = model.actuator_trnid[actuator, 0]
    gear = model.actuator_gear[actuator, 0]
    if model.actuator_trntype[actuator] in _JOINT_TRANSMISSIONS:
        return {model.joint(target).name: gear}
    if model.actuator_trntype[actuator] != int(mujoco.mjtTrn.mjTRN_TENDON):
        return {}
    wraps = range(model.tendon_adr[target], model.tendon_adr[target] + model.tendon_num[target])
    joint_wraps = [wrap for wrap in wraps if model.wrap_type[wrap] == int(mujoco.mjtWrap.mjWRAP_JOINT)]
    return {model.joint(model.wrap_objid[wrap]).name: gear * model.wrap_prm[wrap] for wrap in joint_wraps}


def _finger_motors(model: mujoco.MjModel, parts: Parts, actuated: list[str]) -> list[str]:
    """Name the joints that need a motor if the pads are to move, with those that mimic no other joint first."""
    finger_joints = parts.finger_joints(model)
    has_linkage = (model.eq_type != int(mujoco.mjtEq.mjEQ_JOINT)).any()
    if has_linkage:  # In a closed linkage, a motor's joint need not carry a pad, and most joints are passive.
        return actuated
    motors = [joint for joint in actuated if _coupled_with(model, joint) & set(finger_joints)]
    is_passive = {joint: bool(motors) and _has_spring_or_tendon(model, joint) for joint in finger_joints}
    unactuated = [other for joint in finger_joints if not is_passive[joint] for other in _coupled_with(model, joint)]
    followers = {follower for follower, _ in joint_couplings(model)}
    in_order = [joint for joint in parts.gripper_joints if joint in unactuated]
    return motors + sorted(in_order, key=followers.__contains__)


def _has_spring_or_tendon(model: mujoco.MjModel, joint: str) -> bool:
    tendon_joints = model.wrap_objid[model.wrap_type == int(mujoco.mjtWrap.mjWRAP_JOINT)]
    return model.joint(joint).stiffness[0] > 0 or model.joint(joint).id in tendon_joints


def _coupled_with(model: mujoco.MjModel, joint: str) -> set[str]:
    """Name a joint and all that move with it, directly or by way of others."""
    couplings = [set(pair) for pair in joint_couplings(model)]
    group = {joint}
    for _ in couplings:
        group = group.union(*(pair for pair in couplings if pair & group))
    return group


def _one_of_each_coupled_group(model: mujoco.MjModel, joints: Iterable[str]) -> list[str]:
    chosen: list[str] = []
    for joint in joints:
        if _coupled_with(model, joint).isdisjoint(chosen):
            chosen.append(joint)
    return chosen


def _limits(model: mujoco.MjModel, driver: str, actuators: list[int], gripper: GripperTable) -> tuple[float, float]:
    """Give the driver's range: the user's, or else what the joint and its own servo allow."""
    joint = model.joint(driver)
    low, high = joint.range if joint.limited[0] else (-math.inf, math.inf)
    if gripper.open is not None and gripper.closed is not None:
        for key, position in (("open", gripper.open), ("closed", gripper.closed)):
            if not low - _RANGE_TOLERANCE <= position <= high + _RANGE_TOLERANCE:
                unit = "metres" if geometry.is_slide(model, driver) else "radians"
                raise UsageError(
                    f"{key} cannot be {position:g}, since {driver} ranges from {low:g} to {high:g} {unit}."
                )
        return min(gripper.open, gripper.closed), max(gripper.open, gripper.closed)

    for actuator in map(model.actuator, actuators):
        offset, spring, _ = actuator.biasprm[:3]
        is_servo = actuator.biastype[0] and spring < 0 and actuator.dyntype[0] != int(mujoco.mjtDyn.mjDYN_INTEGRATOR)
        if not joint.limited[0] and is_servo and actuator.ctrllimited[0]:
            lengths = (actuator.gainprm[0] * actuator.ctrlrange + offset) / -spring
            low, high = sorted(lengths / _gears(model, actuator.id)[driver] / len(_gears(model, actuator.id)))
    if not math.isfinite(high - low):
        raise UsageError(f"The gripper's joint {driver} has no limits. Give open and closed under [gripper].")
    return low, high


def _efforts(model: mujoco.MjModel, parts: Parts, gears: dict[int, dict[str, float]]) -> dict[str, float]:
    from_actuators: dict[str, float] = {}
    for actuator, gear in gears.items():
        for joint, ratio in gear.items():
            from_actuators[joint] = from_actuators.get(joint, 0.0) + abs(ratio) * actuator_force_limit(model, actuator)

    efforts = {}
    for joint in from_actuators or parts.gripper_joints:
        own_limit = np.abs(model.jnt_actfrcrange[model.joint(joint).id]).max() or math.inf
        efforts[joint] = min(from_actuators.get(joint, math.inf), own_limit)
    return {joint: effort for joint, effort in efforts.items() if math.isfinite(effort)}


def _closed_and_open(
    model: mujoco.MjModel, parts: Parts, joint: str, limits: tuple[float, ...], motors: tuple[str, ...]
) -> tuple[float, float]:
    """Sort the ends of a joint's range by how far apart each leaves the pads."""
    low, high = limits
    ends = sweep(model, parts, joint, (low, high), held=motors)[[0, -1]]
    rest = rest_positions(model, parts)
    tips = fingertips(model, parts, np.vstack([rest, ends]), rest)
    gaps = tips[:, 0] - tips[:, 1]
    gap_at_rest, gap_at_low, gap_at_high = gaps
    return (low, high) if (gap_at_high - gap_at_low) @ gap_at_rest > 0 else (high, low)
