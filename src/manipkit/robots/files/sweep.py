"""Moves a gripper through its range in simulation, so that linkages and couplings act as they will in a task."""

import copy

import mujoco
import numpy as np

from manipkit.geometry import poses
from manipkit.robots.files import geometry
from manipkit.robots.files.parts import Parts
from manipkit.runtime.errors import UsageError

_SAMPLES = 33
_TIMESTEP_S = 0.002
_STEPS_TO_SETTLE = 60
_SOLVER_TOLERANCE = 1e-15  # With the usual one, the solver would leave light fingers short of their places.
_IMMOVABLE_ARMATURE = 1e9
_DAMPING_RATE_PER_S = 50.0
_FINGERTIP_M = 0.015


def sweep(
    model: mujoco.MjModel, parts: Parts, joint: str, ends: tuple[float, float], held: tuple[str, ...] = ()
) -> np.ndarray:
    """Move one joint in even steps between two positions, without gravity or contacts, and let the others follow.

    Args:
        model: The robot, without actuators.
        parts: The robot's parts. The arm stays in its reference pose.
        joint: The joint to move.
        ends: Its first and its last position.
        held: Other joints of the gripper that must not move.

    Returns:
        The (samples, nq) positions of all joints.
    """
    rest = rest_positions(model, parts)
    model = copy.copy(model)
    model.opt.timestep = _TIMESTEP_S
    model.opt.integrator = mujoco.mjtIntegrator.mjINT_DISCRETE
    model.opt.gravity = 0
    model.opt.tolerance = _SOLVER_TOLERANCE
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    model.dof_frictionloss = 0
    model.dof_damping = _DAMPING_RATE_PER_S * model.dof_M0
    for name in (*parts.arm_joints, *held, joint):
        model.joint(name).armature = _IMMOVABLE_ARMATURE
        model.joint(name).limited = False

    data = geometry.at_rest(model, rest)
    lead_in = np.linspace(data.joint(joint).qpos[0], ends[0], _SAMPLES // 2)
    samples = []
    for position in [*lead_in, *np.linspace(*ends, _SAMPLES)]:
        data.joint(joint).qpos = position
        data.joint(joint).qvel = 0
        mujoco.mj_step(model, data, _STEPS_TO_SETTLE)
        data.joint(joint).qpos = position
        samples.append(data.qpos.copy())
    if data.warning.number.any():
        raise UsageError(f"The gripper became unstable as {joint} moved. Check its masses and equality constraints.")
    return np.array(samples[-_SAMPLES:])


def rest_positions(model: mujoco.MjModel, parts: Parts) -> np.ndarray:
    """Give the model's (nq,) reference positions, with the gripper's joints brought within their limits."""
    qpos = model.qpos0.copy()
    for joint in map(model.joint, parts.gripper_joints):
        if joint.limited[0]:
            qpos[joint.qposadr] = qpos[joint.qposadr].clip(*joint.range)
    return qpos


def fingertips(model: mujoco.MjModel, parts: Parts, qpos: np.ndarray, rest_qpos: np.ndarray) -> np.ndarray:
    """Give the (samples, 2, 3) middle of each fingertip in the world, at (samples, nq) positions of the joints.

    The middle of a whole finger would mislead, since many fingers reach across each other near their roots. The
    tips are the parts that lie farthest from the wrist at the (nq,) positions `rest_qpos`.
    """
    rest = geometry.at_rest(model, rest_qpos)
    outlines = [geometry.outline(model, rest, geoms) for geoms in parts.pad_geoms(model)]
    middle = np.mean([_middle(points) for points in outlines], axis=0)
    outwards = geometry.unit(middle - rest.joint(parts.arm_joints[-1]).xanchor)

    samples = [geometry.at_rest(model, positions) for positions in qpos]
    tips = np.empty((len(qpos), 2, 3))
    for index, (pad, points) in enumerate(zip(parts.pads, outlines, strict=True)):
        distances = points @ outwards
        tip = _middle(points[distances > distances.max() - _FINGERTIP_M])
        tip_on_pad = poses.to_frame(geometry.body_pose(rest, pad), tip)
        tips[:, index] = [poses.from_frame(geometry.body_pose(data, pad), tip_on_pad) for data in samples]
    return tips


def _middle(points: np.ndarray) -> np.ndarray:
    return (points.min(axis=0) + points.max(axis=0)) / 2
