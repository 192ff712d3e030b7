"""Recovers from dropping a peg, which then lies on its side, so that `Insert` can still take it on."""

import math
from collections.abc import Callable

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.robots.robot import POINTING_DOWN
from manipkit.scene.mating import upward_axis
from manipkit.scene.objects import Object
from manipkit.skills.composition import OnlyWhere
from manipkit.skills.pose_choice import Candidates, reach_costs
from manipkit.skills.posed_handling import APPROACH_AXIS, GraspAt, LetGo
from manipkit.skills.skill import Skill
from manipkit.skills.standing import StandUp

_MAX_TILT_RAD = 0.7  # An object that leans more has fallen, and a hand that leans more is standing it up.
_SLANT_RAD = math.pi / 4  # Fingers that slant this much at the grasp slant as much the other way once it is upright.
_GRASP_SHARE = 0.5  # Of half of the object's length. It is held this far from its centre.
_RUN_IN_M = 0.09  # The hand must also be able to line up this far behind the grasp.
_UPRIGHT_HEIGHT_M = 0.07  # The hand is about this much higher with the object upright than at the grasp.


def fetching_if_fallen(thing: Object, spot: Callable[[np.ndarray], np.ndarray], skill: Skill) -> OnlyWhere:
    """Run a skill that picks an object from above and inserts it, but first fetch the object if it has fallen over.

    An arm of six joints or more grasps the object at a slant, and `Insert` turns it upright. An arm of five joints
    cannot slant its hand sideways, so it stands the object up on the (worlds, 2) x and y that `spot` gives.
    """
    arm = skill.arm
    least_cosine = math.cos(_MAX_TILT_RAD)
    grasping = GraspAt(arm, thing, lambda state: _slanted_grasps(arm, state, thing))
    letting_go = LetGo(arm, thing)

    def is_lying(state: np.ndarray) -> np.ndarray:
        return upward_axis(state, thing)[:, 2] < least_cosine

    def needs_grasping(state: np.ndarray) -> np.ndarray:
        return is_lying(state) & ~grasping.is_done(state)

    def needs_standing(state: np.ndarray) -> np.ndarray:
        is_hand_sideways = -poses.rotate(arm.tcp_pose(state)[:, 3:], APPROACH_AXIS)[:, 2] < least_cosine
        return is_lying(state) | (is_hand_sideways & ~letting_go.is_done(state))

    if arm.chain.holds_orientation:
        return OnlyWhere(needs_grasping, grasping, otherwise=skill)
    return OnlyWhere(needs_standing, StandUp(arm, thing, spot), otherwise=skill)


def _slanted_grasps(arm: Arm, state: np.ndarray, thing: Object) -> Candidates:
    """Give two grasps near each end of a lying object, with costs for how well the arm can line up, and turn it."""
    axis = poses.rotate(thing.orientation(state), (0.0, 0.0, 1.0))
    to_end = _GRASP_SHARE * thing.bounds(state).half_size[..., 2:] * axis
    grasps = []
    upright = []
    for end in (1, -1):
        position = thing.center(state) + end * to_end
        along_object = poses.compose(poses.from_yaw(np.arctan2(end * axis[:, 1], end * axis[:, 0])), POINTING_DOWN)
        for roll in (0.0, math.pi):
            grasps.append(poses.pose(position, _slanted(along_object, -_SLANT_RAD, roll)))
            raised = position + np.array([0.0, 0.0, _UPRIGHT_HEIGHT_M])
            upright.append(poses.pose(raised, _slanted(along_object, math.pi / 2 - _SLANT_RAD, roll)))
    grasp_poses = np.stack(grasps, axis=1)
    lined_up = poses.pose(poses.from_frame(grasp_poses, (0.0, 0.0, -_RUN_IN_M)), grasp_poses[..., 3:])
    costs = reach_costs(arm, state, lined_up) + reach_costs(arm, state, np.stack(upright, axis=1))
    return Candidates(grasp_poses, costs)


def _slanted(orientations: np.ndarray, slant: float, roll: float) -> np.ndarray:
    return poses.compose(orientations, poses.compose(poses.from_rotvec([0.0, slant, 0.0]), poses.from_yaw(roll)))
