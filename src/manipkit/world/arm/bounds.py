"""How far another machine's rounding may move an arm task's state in one step.

The bounds hold for ordinary contact. Steps that exceed them, such as hard impacts, are judged by their own
sensitivity in `world/proof.py`.
"""

import mujoco
import numpy as np

from manipkit.world.arm.rig import Rig
from manipkit.world.task import Bounds

_COPIED = 1e-9  # Values that no physics touches.
_TARGET = 1e-6  # Inverse kinematics stops at a residual of 1e-9.
_ARM_POSITION, _ARM_VELOCITY = 5e-5, 0.01
# An object that slides hops as its contact points come and go. That changes its tilt and spin far more than its place.
_OBJECT_POSITION_M, _OBJECT_VELOCITY_M_S = 1e-3, 0.1
_OBJECT_QUATERNION, _OBJECT_SPIN_RAD_S = 0.02, 3.0


def step_bounds(rig: Rig) -> Bounds:
    """Give the bound of each field of the state that the physics or the controller writes."""
    model = rig.model
    # Fingers, doors and drawers move under contact as free objects do.
    qpos = np.full(model.nq, _OBJECT_POSITION_M)
    qvel = np.full(model.nv, _OBJECT_VELOCITY_M_S)
    for joint in map(model.joint, range(model.njnt)):
        is_free = joint.type[0] == int(mujoco.mjtJoint.mjJNT_FREE)
        if is_free or joint.type[0] == int(mujoco.mjtJoint.mjJNT_BALL):
            translations = 3 if is_free else 0
            qpos[joint.qposadr[0] + translations :][:4] = _OBJECT_QUATERNION
            qvel[joint.dofadr[0] + translations :][:3] = _OBJECT_SPIN_RAD_S
    qpos[rig.arm_qpos] = _ARM_POSITION
    qvel[rig.arm_dofs] = _ARM_VELOCITY
    return {
        **dict.fromkeys(("actions", "step", "delay", "noise_seed", "mocap"), _COPIED),
        **dict.fromkeys(("joint_target", "tool_target"), _TARGET),
        "qpos": qpos,
        "qvel": qvel,
        **dict.fromkeys(("joint_pos", "tool_pose", "tool_pose_base"), _ARM_POSITION),
        "joint_vel": _ARM_VELOCITY,
    }
