"""Forward kinematics of every body in a batch of worlds.

Computing the poses from joint positions means that an image follows from a stored state alone, and is never stale.
"""

import mujoco
import numpy as np

from manipkit.geometry import space
from manipkit.runtime.jit import Record, inline, kernel

_BODY = np.dtype(
    [
        ("parent_id", "i4"),
        ("mocap_id", "i4"),  # -1 unless it is a mocap body.
        ("first_joint", "i4"),
        ("end_joint", "i4"),
        ("pos", "f8", 3),  # In the parent's frame, as is `quat`.
        ("quat", "f8", 4),
    ],
    align=True,
)
_JOINT = np.dtype(
    [
        ("type", "i4"),
        ("qpos_address", "i4"),
        ("pos", "f8", 3),  # In the body's frame, as is `axis`.
        ("axis", "f8", 3),
        ("qpos0", "f8"),  # The position at which a hinge or a slide leaves its body where the model put it.
    ],
    align=True,
)
_FREE = int(mujoco.mjtJoint.mjJNT_FREE)
_BALL = int(mujoco.mjtJoint.mjJNT_BALL)
_SLIDE = int(mujoco.mjtJoint.mjJNT_SLIDE)
_WORLD_BODY_POSE = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)


class KinematicTree:
    """A copy of a model's kinematic tree, which gives the body poses that `mj_kinematics` does, for a whole batch."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._bodies = np.zeros(model.nbody, _BODY)
        self._bodies["parent_id"] = model.body_parentid
        self._bodies["mocap_id"] = model.body_mocapid
        self._bodies["first_joint"] = model.body_jntadr
        self._bodies["end_joint"] = model.body_jntadr + model.body_jntnum
        self._bodies["pos"] = model.body_pos
        self._bodies["quat"] = model.body_quat

        self._joints = np.zeros(model.njnt, _JOINT)
        self._joints["type"] = model.jnt_type
        self._joints["qpos_address"] = model.jnt_qposadr
        self._joints["pos"] = model.jnt_pos
        self._joints["axis"] = model.jnt_axis
        self._joints["qpos0"] = model.qpos0[model.jnt_qposadr]

    def body_poses(self, qpos: np.ndarray, mocap: np.ndarray) -> np.ndarray:
        """Compute the pose of every body. A pose is x, y, z in metres, then a wxyz quaternion.

        Args:
            qpos: (worlds, nq) joint positions, laid out as MuJoCo's.
            mocap: (worlds, mocap bodies, 7) poses in the world frame.

        Returns:
            (worlds, bodies, 7) poses in the world frame.
        """
        body_poses = np.empty((len(qpos), len(self._bodies), 7))
        # Fresh copies are contiguous and writable, so that one compiled version of the kernel serves every caller.
        qpos = np.array(qpos, order="C")
        mocap = np.array(mocap, order="C")
        _forward_kinematics(self._bodies, self._joints, qpos, mocap, body_poses)
        return body_poses


@kernel
def _forward_kinematics(
    bodies: np.ndarray, joints: np.ndarray, qpos: np.ndarray, mocap: np.ndarray, body_poses: np.ndarray
) -> None:
    """Fill `body_poses`: each is its parent's pose, then its own fixed offset, then the motion of each of its joints.

    One pass is enough, since MuJoCo numbers every body after its parent. `KinematicTree.body_poses` gives the shapes.
    """
    for world in range(len(qpos)):
        space.store(_WORLD_BODY_POSE, body_poses[world, 0])
        for body_id in range(1, len(bodies)):
            body = bodies[body_id]
            if body.mocap_id >= 0:
                pos = space.vector(mocap[world, body.mocap_id])
                quat = space.unit_quaternion(mocap[world, body.mocap_id, 3:])
            else:
                parent_pose = body_poses[world, body.parent_id]
                parent_quat = space.quaternion(parent_pose[3:])
                pos = space.add(space.vector(parent_pose), space.rotate(parent_quat, space.vector(body.pos)))
                quat = space.compose(parent_quat, space.quaternion(body.quat))
            for joint in joints[body.first_joint : body.end_joint]:
                pos, quat = _apply_joint(joint, qpos[world, joint.qpos_address :], pos, quat)
            space.store(pos + quat, body_poses[world, body_id])


@inline
def _apply_joint(
    joint: Record, qpos: np.ndarray, pos: space.Vector, quat: space.Quaternion
) -> tuple[space.Vector, space.Quaternion]:
    """Move a body's pose in the world frame by one joint, whose values are at the start of `qpos`."""
    if joint.type == _FREE:
        return space.vector(qpos), space.unit_quaternion(qpos[3:])

    axis = space.vector(joint.axis)
    displacement = qpos[0] - joint.qpos0
    if joint.type == _SLIDE:
        return space.add(pos, space.scale(space.rotate(quat, axis), displacement)), quat

    # A ball or a hinge rotates the body about the joint's anchor, which stays where it is.
    anchor = space.add(pos, space.rotate(quat, space.vector(joint.pos)))
    rotation = space.unit_quaternion(qpos) if joint.type == _BALL else space.from_axis_angle(axis, displacement)
    quat = space.compose(quat, rotation)
    return space.subtract(anchor, space.rotate(quat, space.vector(joint.pos))), quat
