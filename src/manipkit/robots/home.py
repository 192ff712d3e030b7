"""Finds the joint positions in which a task starts, for any arm."""

import math
from collections.abc import Sequence

import mujoco
import numpy as np

from manipkit.control.kinematics import KinematicChain
from manipkit.geometry import poses
from manipkit.robots.arm import ArmParts
from manipkit.robots.arm_files import ArmModel
from manipkit.runtime.errors import UsageError

_RANDOM_GUESSES = 60
_ITERATIONS = 60
_CLEAR_OF_LIMITS_RAD = 0.35
# Solutions whose joints' heights sum to within this of the highest count as high. A hanging elbow loses far more.
_HEIGHT_TOLERANCE_M = 0.15
_JOINTS_FOR_ANY_POSE = 6
_SAME_POSTURE_RAD = 0.01
_SAME_START_RAD = 0.001
_MAX_DEPTH_UNDER_TABLE_M = 0.01
_APPROACH_AXIS = (0.0, 0.0, 1.0)
_MAX_TILT_RAD = 0.05


def find_home(
    model: mujoco.MjModel,
    arm: ArmModel,
    arms: Sequence[ArmParts],
    tcp_pose: np.ndarray,
    *,
    is_robot: np.ndarray,
    table_height: float,
    any_roll: bool,
) -> np.ndarray:
    """Find joint positions that give the TCP a pose with nothing in the way, a high elbow, and room to move.

    Args:
        model: The compiled scene.
        arm: The model of the arm.
        arms: Each copy of the arm in the scene. All start with the same joint positions.
        tcp_pose: (7,) in the arm's base frame, or (poses, 7) of which the first that the arm can take is used.
        is_robot: (bodies,) whether each body belongs to the robot.
        table_height: The height of the table top in the world, in metres.
        any_roll: Whether the tool is round, so that it may be turned about its own axis to give the wrist more room.

    Returns:
        The (joints,) positions, in radians.
    """
    chain = arms[0].read_chain(model)
    data = mujoco.MjData(model)
    candidates = np.atleast_2d(tcp_pose)
    guesses = np.tile(arm.initial_guess, (len(candidates), 1))
    own_postures = chain.inverse_kinematics(guesses, candidates, _ITERATIONS)
    # With a joint to spare, an arm can twist itself into many poses, and the highest solution is such a twisted one.
    # So what the robot's own posture leads to comes first, and counts as high.
    keeps_posture = arm.bundle is None and len(chain) > _JOINTS_FOR_ANY_POSE
    for index in np.argsort(~(own_postures.reached & keeps_posture), kind="stable"):
        pose = candidates[index]
        clear_solutions = []
        total_heights = []
        for joint_positions in solutions_for(chain, arm.initial_guess, pose, any_roll):
            for parts in arms:
                data.qpos[model.jnt_qposadr[parts.joint_ids]] = joint_positions
            mujoco.mj_fwdPosition(model, data)
            robot_geoms_in_contact = is_robot[model.geom_bodyid[data.contact.geom]].sum(axis=1)
            touches_the_scene = (robot_geoms_in_contact == 1).any()
            joint_heights = data.xanchor[arms[0].joint_ids, 2]
            if not touches_the_scene and joint_heights.min() > table_height - _MAX_DEPTH_UNDER_TABLE_M:
                clear_solutions.append(joint_positions)
                total_heights.append(joint_heights.sum())
        if not clear_solutions:
            continue
        # A robot file's reader has found this start already, and has also checked it for tilt and self-collision.
        from_guess = np.abs(np.array(clear_solutions) - arm.initial_guess).max(axis=1)
        if arm.bundle is None and from_guess.min() < _SAME_START_RAD:
            return clear_solutions[from_guess.argmin()]
        if keeps_posture:
            differences = np.abs(np.array(clear_solutions) - own_postures.joint_positions[index]).max(axis=1)
            total_heights = np.where(differences < _SAME_POSTURE_RAD, max(total_heights), total_heights).tolist()
        return best_solution(chain, arm.initial_guess, clear_solutions, total_heights)
    raise UsageError(
        f"The arm {arm.name} cannot point its tool as it must at {pose[:3]} m from its base, where the task starts, "
        f"without touching anything. Check that z of {arm.flange_site} points out of the flange, or use a larger arm."
    )


def best_solution(
    chain: KinematicChain, initial_guess: np.ndarray, solutions: Sequence[np.ndarray], total_heights: Sequence[float]
) -> np.ndarray:
    """Choose the joint positions with a high elbow and room to move that are nearest to the guess.

    Args:
        chain: The arm's kinematics.
        initial_guess: The (joints,) positions to stay near.
        solutions: The (joints,) positions to choose from.
        total_heights: For each solution, the sum of the heights of the arm's joints, in metres.
    """

    def cost(joint_positions: np.ndarray) -> tuple[bool, float]:
        room = np.minimum(joint_positions - chain.low, chain.high - joint_positions).min()
        return room < _CLEAR_OF_LIMITS_RAD, np.abs(joint_positions - initial_guess).sum()

    is_high = np.array(total_heights) > max(total_heights) - _HEIGHT_TOLERANCE_M
    return min(np.array(solutions)[is_high], key=cost)


def points_along(chain: KinematicChain, joint_positions: np.ndarray, tcp_poses: np.ndarray) -> np.ndarray:
    """Mark the (solutions, joints) positions in which the TCP's z axis points as it does in these poses."""
    approaches = poses.rotate(chain.forward_kinematics(joint_positions)[:, 3:], _APPROACH_AXIS)
    wanted = poses.rotate(tcp_poses[..., 3:], _APPROACH_AXIS)
    return (approaches * wanted).sum(axis=-1) > math.cos(_MAX_TILT_RAD)


def solutions_for(chain: KinematicChain, initial_guess: np.ndarray, tcp_pose: np.ndarray, any_roll: bool) -> np.ndarray:
    """Solve the inverse kinematics from many guesses, and return the distinct (solutions, joints) positions."""
    rng = np.random.default_rng(0)
    random_guesses = rng.uniform(initial_guess - math.pi, initial_guess + math.pi, (_RANDOM_GUESSES, len(chain)))
    guesses = np.vstack([initial_guess, random_guesses]).clip(chain.low, chain.high)

    rolls = np.arange(4 if any_roll else 1) * math.pi / 2
    targets = poses.pose(tcp_pose[:3], poses.compose(tcp_pose[3:], poses.from_yaw(rolls)))
    solutions, reached = chain.inverse_kinematics(
        np.repeat(guesses, len(rolls), axis=0), np.tile(targets, (len(guesses), 1)), _ITERATIONS
    )
    # They are rounded so that the same pose is chosen on any processor.
    return np.unique(solutions[reached].round(7), axis=0)
