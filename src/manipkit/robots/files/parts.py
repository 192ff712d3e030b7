"""Finds the parts that a robot file names, and leaves the model with only the joints that we drive."""

from dataclasses import dataclass

import mujoco
import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm_files import SIMPLE_JOINTS, find_arm_joints, joints_to_body, subtree, torque_limit
from manipkit.robots.files import geometry
from manipkit.robots.files.assembly import Assembly
from manipkit.robots.files.description import Description, TcpTable
from manipkit.runtime.errors import UsageError, unknown_name_error

# A joint that states no armature gets this many kg m^2 for each newton metre of its torque, as geared motors have.
_ARMATURE_PER_TORQUE = 0.004
_SERVO_TOP_SPEED_RAD_S = 5.0
_LONGEST_RANGE_RAD = 30.0


@dataclass(frozen=True)
class Parts:
    """The names of a robot's parts in its spec. Unlike ids, names outlast edits."""

    arm_joints: tuple[str, ...]
    wrist: str
    """The body that the arm's last joint moves. It and all that it carries are the hand."""
    gripper_joints: tuple[str, ...]
    """Every joint within the hand."""
    pads: tuple[str, str]
    tcp_pose: np.ndarray
    """The (7,) pose of the TCP on the wrist, with the axes of the user's site or body."""

    def hand_geoms(self, model: mujoco.MjModel) -> np.ndarray:
        """Give the ids of the hand's geoms."""
        return np.flatnonzero(subtree(model, model.body(self.wrist).id)[model.geom_bodyid])

    def pad_geoms(self, model: mujoco.MjModel) -> list[np.ndarray]:
        """Give the ids of the geoms that collide, for each pad and what is fixed to it."""
        geoms = []
        for pad in map(model.body, self.pads):
            is_pad = subtree(model, pad.id) & (model.body_weldid == pad.weldid[0])
            geoms.append(np.flatnonzero(is_pad[model.geom_bodyid] & geometry.can_collide(model)))
        return geoms

    def finger_joints(self, model: mujoco.MjModel) -> list[str]:
        """Name the joints between the wrist and the pads."""
        joints = [model.joint(joint).name for pad in self.pads for joint in joints_to_body(model, model.body(pad).id)]
        return [joint for joint in dict.fromkeys(joints) if joint in self.gripper_joints]


def find_parts(assembly: Assembly, description: Description) -> Parts:
    """Find the arm's joints, the hand and the TCP, and check that they fit together."""
    model = assembly.spec.compile()
    data = geometry.at_rest(model)
    pads = tuple(find_name(assembly, "body", pad, "pad body") for pad in description.gripper.pads)
    tcp_body, tcp_pose = _find_tcp(assembly, model, data, description.tcp)
    tcp_name = description.tcp.site or description.tcp.body

    chains = [joints_to_body(model, model.body(pad).id) for pad in pads]
    shared_joints = [joint for joint in chains[0] if joint in chains[1]]
    if chains[0] == chains[1]:
        raise UsageError(
            f"The pads {' and '.join(pads)} do not move apart, since no joint lies between them. Name a body of each "
            "finger."
        )
    if joints_to_body(model, tcp_body) != shared_joints:
        last_joint = model.joint(shared_joints[-1]).name if shared_joints else "none"
        raise UsageError(
            f"The TCP {tcp_name} must be fixed to the hand that carries the pads {' and '.join(pads)}: after the last "
            f"joint that moves them both ({last_joint}), and not on a moving finger."
        )
    joint_ids = find_arm_joints(model, tcp_body, f"the TCP {tcp_name}", description.joints, "joints")

    wrist = model.jnt_bodyid[joint_ids[-1]]
    hand_joints = np.flatnonzero(subtree(model, wrist)[model.jnt_bodyid])
    parts = Parts(
        arm_joints=tuple(model.joint(joint).name for joint in joint_ids),
        wrist=model.body(wrist).name,
        gripper_joints=tuple(model.joint(joint).name for joint in hand_joints if joint not in joint_ids),
        pads=(pads[0], pads[1]),
        tcp_pose=poses.to_frame(geometry.body_pose(data, wrist), tcp_pose),
    )
    _check_parts(model, parts, description)
    return parts


def find_name(assembly: Assembly, kind: str, name: str, noun: str) -> str:
    """Give the spec's name for a body, site, joint or actuator that the user named. The gripper's model comes first."""
    spec = assembly.spec
    elements = {"body": spec.bodies[2:], "site": spec.sites, "joint": spec.joints, "actuator": spec.actuators}[kind]
    names = {element.name.removeprefix(assembly.gripper_prefix): element.name for element in elements if element.name}
    if name not in names:
        raise unknown_name_error(noun, name, names)
    return names[name]


def joint_couplings(model: mujoco.MjModel) -> list[tuple[str, str]]:
    """List the pairs of joints that an equality or a URDF's mimic ties together, each with the follower first."""
    is_coupling = (model.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)) & model.eq_active0.astype(bool)
    is_coupling &= model.eq_obj2id >= 0
    pairs = zip(model.eq_obj1id[is_coupling], model.eq_obj2id[is_coupling], strict=True)
    return [(model.joint(follower).name, model.joint(leader).name) for follower, leader in pairs]


def prepare_arm(spec: mujoco.MjSpec, parts: Parts, has_soft_servos: bool) -> None:
    """Move the torque limits from the actuators to the joints, remove the actuators, and lock all other joints."""
    model = spec.compile()
    for name in parts.arm_joints:
        limit = torque_limit(model, model.joint(name).id)
        joint = spec.joint(name)
        joint.actfrclimited = True
        joint.actfrcrange = (-limit, limit)
        if not model.joint(name).armature[0]:
            joint.armature = limit * _ARMATURE_PER_TORQUE
        if has_soft_servos and not model.joint(name).damping[0]:
            joint.damping[0] = limit / _SERVO_TOP_SPEED_RAD_S

    is_gripper_joint = np.array([model.joint(joint).name in parts.gripper_joints for joint in range(model.njnt)])
    is_hand = subtree(model, model.body(parts.wrist).id)
    tendon_is_in_hand = np.array([_is_in_hand(model, tendon.id, is_gripper_joint, is_hand) for tendon in spec.tendons])
    is_in_hand = {
        "body": is_hand,
        "site": is_hand[model.site_bodyid],
        "joint": is_gripper_joint,
        "tendon": tendon_is_in_hand,
    }
    unwanted = list(spec.actuators)
    for equality in spec.equalities:
        ends = [end for end in (model.eq_obj1id[equality.id], model.eq_obj2id[equality.id]) if end >= 0]
        if not is_in_hand[_kind_of_ends(model, equality)][ends].all():
            unwanted.append(equality)
    unwanted += [tendon for tendon in spec.tendons if not tendon_is_in_hand[tendon.id]]
    unwanted += [joint for joint in spec.joints if joint.name not in parts.arm_joints + parts.gripper_joints]
    for element in unwanted:
        spec.delete(element)


def _kind_of_ends(model: mujoco.MjModel, equality: mujoco.MjsEquality) -> str:
    if equality.type == mujoco.mjtEq.mjEQ_JOINT:
        return "joint"
    if equality.type == mujoco.mjtEq.mjEQ_TENDON:
        return "tendon"
    return "site" if model.eq_objtype[equality.id] == int(mujoco.mjtObj.mjOBJ_SITE) else "body"


def _is_in_hand(model: mujoco.MjModel, tendon: int, is_gripper_joint: np.ndarray, is_hand: np.ndarray) -> bool:
    wraps = slice(model.tendon_adr[tendon], model.tendon_adr[tendon] + model.tendon_num[tendon])
    types = model.wrap_type[wraps]
    joints = model.wrap_objid[wraps][types == int(mujoco.mjtWrap.mjWRAP_JOINT)]
    sites = model.wrap_objid[wraps][types == int(mujoco.mjtWrap.mjWRAP_SITE)]
    return is_gripper_joint[joints].all() and is_hand[model.site_bodyid[sites]].all()


def _find_tcp(assembly: Assembly, model: mujoco.MjModel, data: mujoco.MjData, tcp: TcpTable) -> tuple[int, np.ndarray]:
    """Give the body that carries the TCP, and the TCP's pose in the world."""
    if tcp.site is not None:
        site = data.site(find_name(assembly, "site", tcp.site, "TCP site"))
        body = model.site_bodyid[site.id]
        frame = poses.pose(site.xpos, poses.from_matrix(site.xmat))
    else:
        assert tcp.body is not None
        body = model.body(find_name(assembly, "body", tcp.body, "TCP body")).id
        frame = geometry.body_pose(data, body)
    return body, poses.pose(poses.from_frame(frame, tcp.offset), frame[3:])


def _check_parts(model: mujoco.MjModel, parts: Parts, description: Description) -> None:
    for pad, geoms in zip(parts.pads, parts.pad_geoms(model), strict=True):
        if not len(geoms):
            raise UsageError(
                f"The pad {pad} has no shape that collides, so it could hold nothing. Name the body that has the "
                "finger's collision shapes, or give it some."
            )
    for follower, leader in joint_couplings(model):
        if follower in parts.arm_joints and leader in parts.arm_joints:
            raise UsageError(f"The arm's joint {follower} mimics {leader}. Each joint of the arm needs its own motor.")
    for joint in map(model.joint, parts.arm_joints + parts.gripper_joints):
        if joint.type[0] not in SIMPLE_JOINTS:
            raise UsageError(f"The gripper's joint {joint.name} must be a hinge or a slide.")
        if joint.limited[0] and _LONGEST_RANGE_RAD < np.abs(joint.range).max() <= 360:
            low, high = joint.range
            raise UsageError(f"The joint {joint.name} ranges from {low:g} to {high:g}. Give radians or metres.")
    slides = [name for name in parts.arm_joints if geometry.is_slide(model, name)]
    if slides and (description.servo or description.motor_units):
        raise UsageError(f"[servo] and [motor_units] are for motors that turn, and the joint {slides[0]} slides.")
