"""How far another machine's rounding may move a tabletop task's state in one step.

The bounds hold for ordinary contact. Steps that exceed them, such as hard impacts, are judged by their own
sensitivity in `storage/proof.py`.
"""

import mujoco
import numpy as np

from manipkit.tabletop.workcell import Workcell
from manipkit.world.dynamics import StepTolerances

_COPIED = 1e-9  # For values that no physics touches.
_TARGET = 1e-6  # Inverse kinematics stops at a residual of 1e-9.
_ARM_POSITION = 5e-5
_ARM_VELOCITY = 0.01
# An object that slides hops as its contact points come and go. That changes its tilt and spin far more than its place.
_OBJECT_POSITION_M = 1e-3
_OBJECT_VELOCITY_M_S = 0.1
_OBJECT_QUATERNION = 0.02
_OBJECT_SPIN_RAD_S = 3.0

# How many translations come before the rotation, in the joints that hold one.
_TRANSLATIONS = {int(mujoco.mjtJoint.mjJNT_FREE): 3, int(mujoco.mjtJoint.mjJNT_BALL): 0}


def step_tolerances(workcell: Workcell) -> StepTolerances:
    """Give the bound of each field of the state that the physics or an action mode writes."""
    model = workcell.model
    # Fingers, doors and drawers move under contact as free objects do.
    qpos = np.full(model.nq, _OBJECT_POSITION_M)
    qvel = np.full(model.nv, _OBJECT_VELOCITY_M_S)
    for joint, joint_type in enumerate(model.jnt_type.tolist()):
        if joint_type in _TRANSLATIONS:
            quaternion_start = model.jnt_qposadr[joint] + _TRANSLATIONS[joint_type]
            spin_start = model.jnt_dofadr[joint] + _TRANSLATIONS[joint_type]
            qpos[quaternion_start : quaternion_start + 4] = _OBJECT_QUATERNION
            qvel[spin_start : spin_start + 3] = _OBJECT_SPIN_RAD_S

    target_bounds: dict[str, float] = {}
    derived_bounds: dict[str, float] = {}
    for arm in workcell.arms.values():
        qpos[arm.qpos_indices] = _ARM_POSITION
        qvel[arm.qvel_indices] = _ARM_VELOCITY
        target_bounds |= {arm.prefix + field: _TARGET for field in ("joint_target", "tool_target")}
        if arm.motors.servos:
            target_bounds |= {name: _TARGET for name, *_ in arm.motors.servos.state_fields()}
        derived_bounds |= {arm.prefix + field: _ARM_POSITION for field in ("joint_pos", "tool_pose", "tool_pose_base")}
        derived_bounds[f"{arm.prefix}joint_vel"] = _ARM_VELOCITY

    # A proof names the first field that is off, so causes come before their effects.
    copied_bounds = dict.fromkeys(("actions", "step", "delay", "noise_seed", "mocap"), _COPIED)
    return {**copied_bounds, **target_bounds, "qpos": qpos, "qvel": qvel, **derived_bounds}
