"""What a tabletop task observes: the robot's own terms, the scene's, and how each observation mode lays them out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from manipkit.robots.arm import Arm
from manipkit.scene.bodies import Body
from manipkit.scene.choice import Choice
from manipkit.scene.items import Item
from manipkit.scene.scene import Scene
from manipkit.scene.shapes import Marker
from manipkit.schema.signals import Frame, Role
from manipkit.sensors.cameras import Camera
from manipkit.sensors.terms import POSE, QUATERNION, TRACKER_NOISE_M, XYZ, Concatenation, Layout, Observable, Term
from manipkit.tabletop.actions import last_action
from manipkit.tabletop.workcell import Workcell
from manipkit.world.observer import Arrays

JOINT_NOISE_RAD = 0.01
JOINT_SPEED_NOISE_RAD_S = 0.05

TWIST = (*XYZ, "rx", "ry", "rz")
_KINEMATICS = "forward kinematics"
_CONTROLLER = "the controller"


@dataclass(frozen=True)
class Observations:
    """What a task observes beside the robot. Most tasks give only `terms`, from which all the rest follows."""

    terms: Sequence[Term]
    """The terms that describe the scene. A term's role decides which observation modes and columns have the term."""
    layout: Callable[[Mapping[str, Camera]], Layout] | None = None
    """A function from the cameras to the `default` mode's layout, in place of the usual dict of terms."""
    columns: Mapping[str, Observable] | None = None
    """A dataset's vectors, in place of `observation.state` and `observation.environment_state`."""
    next_columns: Mapping[str, Observable] = field(default_factory=dict)
    """More of a dataset's vectors, which are read from the state after each step, and not the state before."""
    info: Callable[[np.ndarray], Arrays] | None = None
    """A function from a batch of states to new arrays, which are added to an env's `info`."""


def scene_terms(scene: Scene) -> list[Term]:
    """Give the usual terms of a scene: the pose and motion of each object, and what each episode chose."""
    terms = []
    for thing in scene.task_objects:
        terms += _object_terms(thing)
    for choice in scene.choices:
        terms += _choice_terms(choice)
    return terms


def proprioceptive_term(
    name: str, value: Callable[[np.ndarray], np.ndarray], components: tuple[str, ...], unit: str, **options: Any
) -> Term:
    """Make a term that the robot senses itself. Unless `options` say otherwise, the encoders' noise applies."""
    options = {"frame": None, "from_encoders": True, **options}
    return Term(name, value, components=components, unit=unit, role=Role.PROPRIOCEPTION, **options)


def motor_term(arms: Sequence[Arm]) -> Term:
    """Give what LeRobot records as a robot's state: each arm's joints and then its gripper, in the robot's units."""
    names = tuple(arm.prefix + name for arm in arms for name in arm.motors.names)
    unit = f"{arms[0].motors.joint_units.unit}, and 0 to 100 for a gripper"

    def readings(state: np.ndarray) -> np.ndarray:
        return np.concatenate([arm.motors.readings(state) for arm in arms], axis=1)

    return proprioceptive_term("agent_pos", readings, names, unit, dtype="float32")


def robot_terms(workcell: Workcell) -> list[Term]:
    """Give the robot's terms in the `default` mode."""
    arms = list(workcell.arms.values())
    if workcell.blueprint.robot.motor_units:
        return [motor_term(arms), *(_tcp_position_term(arm) for arm in arms)]
    return [term for arm in arms for term in arm_terms(arm).values()]


def robot_state_column(workcell: Workcell) -> Observable:
    """Give a dataset's `observation.state`. For a robot that LeRobot drives, that is just what LeRobot records."""
    if workcell.blueprint.robot.motor_units:
        return motor_term(list(workcell.arms.values()))
    return Concatenation(robot_terms(workcell))


def with_robot_columns_only(observations: Observations, workcell: Workcell) -> Observations:
    """Leave a dataset no vector but the robot's own state, which is the same in every task."""
    return replace(observations, columns={"observation.state": robot_state_column(workcell)}, next_columns={})


def arm_terms(arm: Arm) -> dict[str, Term]:
    """Give an arm's joints, its gripper's width and its TCP's position in SI units, by their names."""
    terms = [
        proprioceptive_term(f"{arm.prefix}joint_pos", arm.joint_positions, arm.joint_names, "rad"),
        proprioceptive_term(f"{arm.prefix}joint_vel", arm.joint_velocities, arm.joint_names, "rad/s"),
    ]
    if arm.has_gripper:
        source = "the gripper's encoder"
        terms.append(proprioceptive_term(f"{arm.prefix}opening", arm.gripper.width, ("m",), "m", source=source))
    return by_name([*terms, _tcp_position_term(arm)])


def robot_joint_terms(workcell: Workcell) -> tuple[Term, Term]:
    """Give `qpos` and `qvel`, which hold every joint of the robot, the fingers' included."""
    names = tuple(workcell.robot_joints)
    qpos_indices, qvel_indices = workcell.robot_indices
    return (
        proprioceptive_term("qpos", lambda state: state["qpos"][:, qpos_indices], names, "rad"),
        proprioceptive_term("qvel", lambda state: state["qvel"][:, qvel_indices], names, "rad/s"),
    )


def last_action_term(names: tuple[str, ...], unit: str) -> Term:
    """Give the action that was sent last."""
    return proprioceptive_term("last_action", last_action, names, unit, source=_CONTROLLER, from_encoders=False)


def state_dict_layout(workcell: Workcell, action_term: Term, extra_terms: Sequence[Term]) -> dict[str, Any]:
    """Lay out the `agent` and `extra` parts that ManiSkill2's observation modes have."""
    qpos, qvel = robot_joint_terms(workcell)
    mount = workcell.scene_model.mount_mocap
    base_pose = proprioceptive_term(
        "base_pose",
        lambda state: state["mocap"][:, mount],
        POSE,
        "m",
        frame=Frame.WORLD,
        source="the cell's calibration",
    )
    controller = [action_term]
    extra = []
    for arm in workcell.arms.values():
        controller += _target_terms(arm)
        name = f"{arm.prefix}tcp_pose"
        extra.append(proprioceptive_term(name, arm.tcp_pose, POSE, "m", frame=Frame.WORLD, source=_KINEMATICS))
    return {
        "agent": {**by_name([qpos, qvel, base_pose]), "controller": by_name(controller)},
        "extra": by_name([*extra, *extra_terms]),
    }


def by_name(terms: Sequence[Term]) -> dict[str, Term]:
    """Make a dict of terms by their names."""
    return {term.name: term for term in terms}


def _tcp_position_term(arm: Arm) -> Term:
    name = f"{arm.prefix}tool_pos"
    return proprioceptive_term(name, arm.tcp_position, XYZ, "m", frame=Frame.WORLD, source=_KINEMATICS)


def _target_terms(arm: Arm) -> list[Term]:
    """Give the target that the arm's action mode moves, if the mode has one."""
    target_field = arm.controller.mode.target_field
    if target_field is None:
        return []
    name = arm.prefix + target_field
    is_pose = target_field == "tool_target"
    components = POSE if is_pose else arm.joint_names
    frame = Frame.BASE if is_pose else None
    return [proprioceptive_term(name, lambda state: state[name], components, "rad, m", frame=frame, source=_CONTROLLER)]


def _object_terms(thing: Body) -> list[Term]:
    if isinstance(thing, Marker):
        return [Term(f"{thing.name}_pos", thing.position, role=Role.COMMAND)]
    terms = [
        Term(f"{thing.name}_pos", thing.position, noise=TRACKER_NOISE_M),
        Term(f"{thing.name}_quat", thing.orientation, components=QUATERNION, unit=""),
    ]
    for joint in thing.joints:
        terms.append(Term(f"{joint.name}_joint", joint.position, components=("position",), unit="rad or m", frame=None))
    if thing.is_free:
        twist = Term(
            f"{thing.name}_twist",
            thing.twist,
            components=TWIST,
            unit="m/s, rad/s",
            role=Role.PRIVILEGED,
            frame=None,
            source=f"the velocity of {thing.name}",
        )
        terms.append(twist)
    if isinstance(thing, Item):
        terms += _item_terms(thing)
    return terms


def _item_terms(item: Item) -> list[Term]:
    return [
        Term(f"{item.name}_size", item.size, components=("length", "width", "height"), frame=None),
        Term(f"{item.name}_kind", item.kind_one_hot, components=item.kinds, unit="", frame=None),
        Term(f"{item.name}_color", item.rgb, components=("red", "green", "blue"), unit="", frame=None),
    ]


def _choice_terms(choice: Choice) -> list[Term]:
    names = tuple(option.name for option in choice.options)
    one_hot = np.eye(len(names))

    def picked(state: np.ndarray) -> np.ndarray:
        return one_hot[choice.index(state)]

    which = Term(choice.name, picked, components=names, unit="", role=Role.COMMAND, frame=None)
    if all(isinstance(option, Marker) for option in choice.options):
        return [which, Term(f"{choice.name}_pos", choice.position, role=Role.COMMAND)]
    return [which, Term(f"{choice.name}_pos", choice.position, noise=TRACKER_NOISE_M)]
