"""Stands a lying object on its base. The object's z axis runs from its base to its top."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.robots.robot import POINTING_DOWN
from manipkit.scene.objects import Object
from manipkit.scene.relations import is_upright
from manipkit.skills.composition import Sequence
from manipkit.skills.pose_choice import Candidates, reach_costs
from manipkit.skills.posed_handling import APPROACH_AXIS, CarryTo, GraspAt, LetGo, TurnBack
from manipkit.skills.rules import norm

# Fingers that slant towards the object's base at the pick slant down by the same angle at the place, which keeps the
# wrist off the table. An arm of five joints can slant them only if the object lies along the arm.
_SLANT_RAD = math.radians(20)
_LEAN_RAD = math.radians(35)


class _Grasp(NamedTuple):
    """How a hand that points down at a lying object is turned from there, in radians, and how much that is disliked."""

    slant: float = 0.0
    roll: float = 0.0
    """About the fingers. Without a roll, the hand's x axis ends up on top, and so does a wrist camera."""
    lean: float = 0.0
    """About the object's axis. It lets a small arm reach an object that has rolled far away."""
    cost: float = 0.0


_GRASPS = (_Grasp(slant=_SLANT_RAD), _Grasp(slant=_SLANT_RAD, roll=math.pi, cost=0.01))
# An arm of five joints never rolls: under a level hand, the camera would hit the table.
_FIVE_JOINTS_GRASPS = (
    _Grasp(slant=_SLANT_RAD),
    _Grasp(cost=0.1),
    _Grasp(lean=_LEAN_RAD, cost=0.2),
    _Grasp(lean=-_LEAN_RAD, cost=0.2),
)

_GRASP_SHARE = 0.22  # The fingers hold the object this share of its half length above its centre.
_PRESS_M = 0.002  # The hand aims this far too low, so that the base does touch the table.
_MAX_DROP_M = 0.0015
_MAX_TILT_RAD = 0.35  # If a wrist is at its limit, the object is let go aslant. Should it topple, the arm tries again.

# An object is stood up at these places around the arm's first joint. Distances are in metres, times the arm's scale.
_SPOT_DISTANCES = (0.5, 0.55, 0.6)
_SPOT_BEARINGS_RAD = np.radians(np.linspace(-26, 26, 27))
# An arm of five joints may have to hold its hand level, which it can do only farther out. Straight ahead, that would
# be below the view of the SO-101's front camera.
_LEVEL_HANDS_SPOT_DISTANCES = (0.68,)
_LEVEL_HANDS_SPOT_BEARINGS_RAD = np.radians([*range(-70, -29, 2), *range(30, 71, 2)])
_HAND_LENGTH_M = 0.16
_COST_OF_CROWDING = 30.0  # A centimetre too little room is as bad as carrying the object this many farther.


class StandUp(Sequence):
    """Grasps a lying object, turns it upright in the air, sets it on the table, and lets go.

    Of several grasps, it takes the one with which the arm can reach both the pick and the place.
    """

    def __init__(self, arm: Arm, thing: Object, spot: Callable[[np.ndarray], np.ndarray]) -> None:
        """Take the object, and a function from a batch of states to the (worlds, 2) x and y where it is to stand."""
        self._thing = thing
        self._spot = spot
        super().__init__(
            GraspAt(arm, thing, self._grasps),
            CarryTo(arm, thing, self._goals, until=self._is_standing, verb="stand up"),
            LetGo(arm, thing),
            TurnBack(arm),
        )

    def _grasps(self, state: np.ndarray) -> Candidates:
        """Give the grasps across the object, each at a cost that includes how well the arm could then place it."""
        object_pose = self._thing.pose(state)
        axis = poses.rotate(object_pose[:, 3:], (0.0, 0.0, 1.0))
        half_length = self._thing.bounds(state).half_size[..., 2:]
        position = self._thing.center(state) + _GRASP_SHARE * half_length * axis
        along_object = poses.compose(poses.from_yaw(np.arctan2(axis[:, 1], axis[:, 0])), POINTING_DOWN)

        grasps = []
        costs = []
        for slant, roll, lean, cost in _GRASPS if self.arm.chain.holds_orientation else _FIVE_JOINTS_GRASPS:
            turn = poses.compose(poses.from_rotvec([0.0, -slant, 0.0]), poses.from_yaw(roll))
            leaning = poses.compose(along_object, poses.from_rotvec([lean, 0.0, 0.0]))
            grasp = poses.pose(position, poses.compose(leaning, turn))
            hand_on_object = poses.to_frame(object_pose, grasp)
            goals = self._upright_poses(state, hand_on_object[:, 3:])
            placing_costs = reach_costs(self.arm, state, poses.from_frame(goals.poses, hand_on_object[:, None]))
            grasps.append(grasp)
            costs.append(cost + placing_costs.min(axis=1))
        return Candidates(np.stack(grasps, axis=1), np.stack(costs, axis=1))

    def _goals(self, state: np.ndarray) -> Candidates:
        hand_on_object = poses.to_frame(self._thing.pose(state), self.arm.tcp_pose(state))
        return self._upright_poses(state, hand_on_object[:, 3:])

    def _upright_poses(self, state: np.ndarray, hand_orientations: np.ndarray) -> Candidates:
        """Give poses of the object on its spot, for the hand's (worlds, 4) quaternions in the object's frame."""
        spot = self._spot(state)
        outwards = spot - poses.from_frame(self.arm.base_pose(state), self.arm.chain.first_anchor)[:, :2]
        approach = poses.rotate(hand_orientations, APPROACH_AXIS)
        yaw = np.arctan2(outwards[:, 1], outwards[:, 0]) - np.arctan2(approach[:, 1], approach[:, 0])
        turns = _placing_turns(self.arm)

        bounds = self._thing.bounds(state)
        origin_above_base = bounds.half_size[..., 2] - bounds.center[..., 2]
        height = np.broadcast_to(self.arm.surroundings.table_height + origin_above_base - _PRESS_M, len(state))
        positions = np.column_stack([spot, height])[:, None].repeat(len(turns), axis=1)
        return Candidates(poses.pose(positions, poses.from_yaw(yaw[:, None] + turns)))

    def _is_standing(self, state: np.ndarray) -> np.ndarray:
        is_down = self._thing.bottom(state) < self.arm.surroundings.table_height + _MAX_DROP_M
        return is_down & is_upright(state, self._thing, _MAX_TILT_RAD)


def standing_spot(arm: Arm, setup: np.ndarray, thing: Object, others: Iterable[Object]) -> np.ndarray:
    """Give an x and y in the world near a lying object, at which the arm can stand it up clear of other objects.

    Call this in a task's `reset`, once all objects are placed.
    """
    base_pose = arm.base_pose(setup)
    pivot = arm.chain.first_anchor[:2]
    spot_distances = _SPOT_DISTANCES if arm.chain.holds_orientation else _LEVEL_HANDS_SPOT_DISTANCES
    spot_bearings = _SPOT_BEARINGS_RAD if arm.chain.holds_orientation else _LEVEL_HANDS_SPOT_BEARINGS_RAD
    distances, bearings = (grid.ravel() for grid in np.meshgrid(spot_distances, spot_bearings))
    spots = pivot + arm.scale * distances[:, None] * _unit_vectors(bearings)

    # The hand lies low behind the spot.
    room = np.full(len(spots), np.inf)
    for other in others:
        offsets = poses.to_frame(base_pose, other.position(setup))[:2] - spots
        for turn in _placing_turns(arm):
            directions = _unit_vectors(bearings + turn)
            along_hand = (offsets * directions).sum(axis=1).clip(-_HAND_LENGTH_M, 0)
            room = np.minimum(room, norm(offsets - along_hand[:, None] * directions) - other.radius(setup))
    crowding = np.maximum(arm.outline.radius(np.array(_HAND_LENGTH_M)) - room, 0)

    travel = norm(spots - poses.to_frame(base_pose, thing.position(setup))[:2])
    x, y = spots[(travel + _COST_OF_CROWDING * crowding).argmin()]
    return poses.from_frame(base_pose, (x, y, 0.0))[:2]


def _placing_turns(arm: Arm) -> np.ndarray:
    """Give the angles from straight away from the arm's base, along which the fingers may point at the place.

    An arm that can does so from the side. A hand in line with the forearm would put its wrist near a singularity.
    """
    return np.radians([-90, 90] if arm.chain.holds_orientation else [0])


def _unit_vectors(angles: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(angles), np.sin(angles)])
