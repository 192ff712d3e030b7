"""Grasps an object at a given pose, carries it to a given pose, and lets go. The hand may point in any direction."""

from collections.abc import Callable

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.robots.gripper import CLOSED
from manipkit.scene.objects import Object
from manipkit.skills.grasp_choice import CLOSING_AXIS
from manipkit.skills.pick_and_place import checked_object
from manipkit.skills.pose_choice import Candidates, PoseFunction, as_candidates, choose_pose
from manipkit.skills.reach import Retreat
from manipkit.skills.routes import route
from manipkit.skills.rules import Move, RuleSkill, angle_between, at_height, norm, ramp
from manipkit.skills.skill import Skill, Target

APPROACH_AXIS = (0.0, 0.0, 1.0)
"""The direction in which the fingers point, in the TCP's frame."""

Condition = Callable[[np.ndarray], np.ndarray]
"""A function from a batch of states to (worlds,) booleans."""

_UP = np.array([0.0, 0.0, 1.0])
_FINGER_ROOM_M = 0.024  # The fingers open this much wider than the object.
# Over each of these ranges of error, the hand's target backs away from its goal. Beyond the first, the hand travels.
_OFFSET_RAMP_M = (0.006, 0.03)
_MISALIGNMENT_RAMP_RAD = (0.1, 0.35)


def hand_pose(arm: Arm, state: np.ndarray) -> np.ndarray:
    """Give the (worlds, 7) pose of the point between the pads, which has the TCP's axes, in the world."""
    return poses.pose(arm.grasp_position(state), arm.tcp_pose(state)[:, 3:])


def holds_firmly(arm: Arm, state: np.ndarray, thing: Object) -> np.ndarray:
    """Mark the worlds in which both pads press on an object hard enough to lift it."""
    # A load from the side, such as another arm's pull, takes from one pad what it adds to the other.
    forces = arm.gripper.pad_forces(state, thing)
    return forces.all(axis=1) & (forces.mean(axis=1) > arm.gripper.firm_grasp)


class GraspAt(RuleSkill):
    """Comes in along the fingers to a given pose, and closes them. The skill is done while the grasp is firm."""

    revision = "graspat1"
    steers_grasp_point = True
    minds_wrist_limits = True

    # The fingers are around the object within these limits.
    _MAX_OFFSET_M = 0.008
    _MAX_MISALIGNMENT_RAD = 0.2
    _MAX_SHORT_M = 0.004
    _LEAST_WIDTH_SHARE = 0.25  # Of the object's outline. It may be much narrower between the pads, as a neck is.
    _ROOM_RAMP_M = (0.016, 0.008)  # As the fingers' room falls over this range, the target backs away.

    def __init__(self, arm: Arm, thing: Object, grasps: PoseFunction) -> None:
        """Take the object, and a function that gives the pose of the point between the pads, or candidates for it."""
        super().__init__(arm)
        self._thing = checked_object(thing, "The object of a skill")
        self._grasps = grasps

    def subtask(self, setup: np.ndarray) -> str:
        """Name the object."""
        return f"grasp the {self._thing.description(setup)}"

    def is_done(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which both pads press on the object."""
        return holds_firmly(self.arm, state, self._thing)

    def moves(self, state: np.ndarray) -> list[Move]:
        """Close if the fingers are around the object. Otherwise line up at a distance from the object, and come in."""
        arm = self.arm
        grasp = choose_pose(arm, state, as_candidates(self._grasps(state), len(state)))
        goal = at_height(grasp.pose[:, :3], np.maximum(grasp.pose[:, 2], arm.min_grasp_height))
        approach = poses.rotate(grasp.orientation, APPROACH_AXIS)
        to_goal = goal - arm.grasp_position(state)
        short = (to_goal * approach).sum(axis=1)
        offset = norm(to_goal - short[:, None] * approach)
        misalignment = arm.misalignment(state, grasp.orientation)

        object_width = _width_across(state, self._thing, grasp.pose[:, 3:])
        open_width = _open_width(arm, object_width)
        # Fingers that have begun to close go on, even if the object or a soft arm gives a little as they do.
        slack = 1 + ramp(open_width - arm.gripper.width(state), _FINGER_ROOM_M / 8, _FINGER_ROOM_M / 4)
        is_around = (
            (offset < self._MAX_OFFSET_M * slack)
            & (short < self._MAX_SHORT_M * slack)
            & (misalignment < self._MAX_MISALIGNMENT_RAD * slack)
            & (arm.gripper.width(state) > self._LEAST_WIDTH_SHARE * object_width)
        )

        not_centered = ramp(offset, *_OFFSET_RAMP_M)
        not_aligned = ramp(misalignment, *_MISALIGNMENT_RAMP_RAD)
        not_open = ramp(_FINGER_ROOM_M - (open_width - arm.gripper.width(state)), *self._ROOM_RAMP_M)
        not_ready = np.maximum.reduce([not_centered, not_aligned, not_open])
        lined_up = goal - approach * (_standoff(arm) * not_ready)[:, None]
        return [
            Move("grasp", is_around, goal, CLOSED, grasp.orientation),
            Move("approach", not_centered < 1, lined_up, open_width, grasp.turn_towards),
            Move("reach", True, route(arm, state, lined_up), open_width, grasp.turn_towards),
        ]


class CarryTo(RuleSkill):
    """Lifts a held object, turns and carries it, and comes down with it to a given pose, where it holds still."""

    revision = "carryto1"
    steers_grasp_point = True
    minds_wrist_limits = True

    _LIFT_M = 0.005  # The object rises this far above the table before it is turned or carried.

    def __init__(
        self, arm: Arm, thing: Object, goals: PoseFunction, *, until: Condition | None = None, verb: str = "carry"
    ) -> None:
        """Take the object, and a function that gives the object's goal pose, or candidates for it.

        The skill is done in the worlds that `until` marks, which must stay marked once the fingers let go. Without
        `until`, it is never done. `verb` begins the subtask.
        """
        super().__init__(arm)
        self._thing = checked_object(thing, "The object of a skill")
        self._goals = goals
        self._until = until
        self._verb = verb

    def subtask(self, setup: np.ndarray) -> str:
        """Name the object."""
        return f"{self._verb} the {self._thing.description(setup)}"

    def is_done(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds that `until` marks."""
        return self._until(state) if self._until else super().is_done(state)

    def is_finishing(self, state: np.ndarray) -> np.ndarray:
        """Keep the grasp from starting again once the object has arrived."""
        return self.is_done(state)

    def moves(self, state: np.ndarray) -> list[Move]:
        """Keep the object high until it is turned and over its goal."""
        arm = self.arm
        hand = hand_pose(arm, state)
        object_pose = self._thing.pose(state)
        goals = as_candidates(self._goals(state), len(state))
        hand_goals = poses.from_frame(goals.poses, poses.to_frame(object_pose, hand)[:, None])
        chosen = choose_pose(arm, state, Candidates(hand_goals, goals.costs))
        # Where the arm cannot hold the orientation, it is the object that should keep its position, and not the hand.
        object_goal = goals.poses[np.arange(len(state)), chosen.number, :3]
        goal = object_goal - poses.rotate(chosen.orientation, poses.to_frame(hand, object_pose[:, :3]))

        not_centered = ramp(norm((goal - hand[:, :3])[:, :2]), *_OFFSET_RAMP_M)
        not_aligned = ramp(arm.misalignment(state, chosen.orientation), *_MISALIGNMENT_RAMP_RAD)
        not_ready = np.maximum(not_centered, not_aligned)
        height = self._thing.bottom(state) - arm.surroundings.table_height
        travel_height = np.maximum(goal[:, 2], hand[:, 2] - height + _standoff(arm))
        lined_up = at_height(goal, goal[:, 2] + (travel_height - goal[:, 2]) * not_ready)

        must_lift = (height < self._LIFT_M) & (not_ready == 1)
        return [
            Move("lift", must_lift, hand[:, :3] + _standoff(arm) * _UP, CLOSED, hand[:, 3:]),
            Move("lower", not_centered < 1, lined_up, CLOSED, chosen.turn_towards),
            Move("carry", True, route(arm, state, lined_up, load=self._thing), CLOSED, chosen.turn_towards),
        ]


class LetGo(RuleSkill):
    """Opens the fingers around an object, and draws them back and up. It is done once they are clear of the object."""

    revision = "letgo1"
    steers_grasp_point = True
    minds_wrist_limits = True

    _BACKWARDS_SHARE = 0.25  # The hand mostly rises, since a small arm has little room to draw back.
    _CLEAR_SHARE = 0.7  # Of the standoff.

    def __init__(self, arm: Arm, thing: Object) -> None:
        super().__init__(arm)
        self._thing = checked_object(thing, "The object of a skill")

    def subtask(self, setup: np.ndarray) -> str:
        """Name the object."""
        return f"let go of the {self._thing.description(setup)}"

    def is_done(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which the point between the pads is well outside the box around the object."""
        bounds = self._thing.bounds(state)
        hand = poses.to_frame(self._thing.pose(state), self.arm.grasp_position(state))
        outside = np.maximum(np.abs(hand - bounds.center) - bounds.half_size, 0)
        return norm(outside) > self._CLEAR_SHARE * _standoff(self.arm)

    def orientation(self, state: np.ndarray) -> np.ndarray:
        """Keep the hand turned as it is."""
        return self.arm.tcp_pose(state)[:, 3:]

    def moves(self, state: np.ndarray) -> list[Move]:
        """Keep the object midway between the pads, so that a fixed finger also comes away from it."""
        arm = self.arm
        hand = arm.grasp_position(state)
        orientation = self.orientation(state)
        closing_axis = poses.rotate(orientation, CLOSING_AXIS)
        aside = ((self._thing.center(state) - hand) * closing_axis).sum(axis=1)
        centered = hand + closing_axis * aside.clip(-_FINGER_ROOM_M, _FINGER_ROOM_M)[:, None]

        open_width = _open_width(arm, _width_across(state, self._thing, orientation))
        is_touching = arm.gripper.pad_forces(state, self._thing).min(axis=1) > 0
        is_open = arm.gripper.width(state) > open_width - _FINGER_ROOM_M / 2
        away = _UP - self._BACKWARDS_SHARE * poses.rotate(orientation, APPROACH_AXIS)
        return [
            Move("release", is_touching | ~is_open, centered, open_width),
            Move("withdraw", True, centered + _standoff(arm) * away, open_width),
        ]


def _standoff(arm: Arm) -> float:
    """Give the distance in metres at which the hand lines up with its goal."""
    return max(0.07 * arm.scale, 0.04)


def _width_across(state: np.ndarray, thing: Object, tcp_orientations: np.ndarray) -> np.ndarray:
    closing_axes = poses.rotate(tcp_orientations, CLOSING_AXIS)
    return 2 * thing.half_extent(state, poses.rotate(poses.inverse(thing.orientation(state)), closing_axes))


def _open_width(arm: Arm, object_widths: np.ndarray) -> np.ndarray:
    return np.minimum(object_widths + _FINGER_ROOM_M, arm.gripper.max_width)


class TurnBack(Skill):
    """Turns a hand that is far from its orientation at rest most of the way back, joint by joint, and no lower.

    Put this before `Retreat`. On that skill's straight way, such a hand could drive the arm into a joint's limit.
    """

    revision = "turnback1"
    minds_wrist_limits = True

    _NEAR_REST_RAD = 0.8
    _LEAD_RAD = 0.8

    def subtask(self, setup: np.ndarray) -> str:
        """Name the move as `Retreat` does, whose first part it is."""
        return Retreat(self.arm).subtask(setup)

    def is_done(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which the hand is turned about as it is at rest."""
        turn_left = angle_between(self.arm.tcp_pose_in_base(state)[:, 3:], self.arm.rest_pose[None, 3:])
        return turn_left < self._NEAR_REST_RAD

    def target(self, state: np.ndarray) -> Target:
        """Head for where the TCP would be if every joint moved towards its position at rest."""
        arm = self.arm
        present = arm.joint_positions(state)
        waypoint = present + poses.clip_norm(arm.rest - present, self._LEAD_RAD)
        tcp_pose = poses.from_frame(arm.base_pose(state), arm.chain.forward_kinematics(waypoint))
        tcp_pose[:, 2] = np.maximum(tcp_pose[:, 2], arm.tcp_position(state)[:, 2])
        return Target(tcp_pose, arm.gripper.width(state), np.full(len(state), "retreat"))
