"""Lays another model of an arm over ours, by the axes of their joints. Names and body frames play no part.

"Ours" is the model that is simulated, and "theirs" is the other. Their model may stand anywhere, and each of their
joints may have another zero or count the other way. Once every axis of theirs lies on ours, each of their links
keeps one fixed transform to our link, however the arm moves.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from manipkit.geometry import poses
from manipkit.robots.linkage import Axis, Linkage

# Published models round their lengths. MuJoCo Menagerie's UR5e is up to a millimetre from the maker's own table.
_MAX_DISTANCE_M = 0.002
_MAX_ANGLE_RAD = math.radians(0.5)
_PARALLEL_SINE = 0.05
_TRIAL_POSES = 8

# Two joints' limits are taken for the same stops if their spans agree to this share.
_SAME_SPAN_SHARE = 0.2
# Two zeros, or the middles of two ranges, count as different if they are this far apart.
_OTHER_ZERO_RAD = math.radians(20)
_OTHER_ZERO_M = 0.01

# A symmetric arm fits in several ways. The way with the least cost is taken, where a reversed joint costs 1.
_OTHER_ZERO_COST = 1.0
_OTHER_LIMITS_COST = 2.0
_MISPLACED_LINK_COST = 3.0
_OTHER_HAND_COST = 3.0
_UPSIDE_DOWN_COST = 100.0


class JointPair(NamedTuple):
    """A joint of ours, and the joint of theirs that is the same one."""

    ours: int
    theirs: int
    sign: int
    """1 if the two count the same way, and otherwise -1."""


@dataclass(frozen=True)
class Match:
    """The joints that two models share."""

    arm: list[JointPair]
    """The arm's joints, from the base outwards."""
    fingers: list[JointPair] | None
    """The joints beyond the arm's last, or None if the two hands do not move alike."""


class MismatchError(Exception):
    """Their model is of another arm. The message is a clause about their model.

    Attributes:
        matched_joints: How many joints from the base agreed.
        size: How far apart the next two are, as a multiple of the tolerance.
    """

    def __init__(self, message: str, matched_joints: int = 0, size: float = math.inf) -> None:
        super().__init__(message)
        self.matched_joints = matched_joints
        self.size = size


def match_arm(ours: Linkage, arm_joints: Sequence[int], theirs: Linkage) -> Match:
    """Find our arm in their model, and place and pose `theirs` so that it lies on `ours`.

    Args:
        ours: Our model, which ends in the pose that it had.
        arm_joints: The joints of our arm, from the base outwards.
        theirs: Their model, which may also hold a scene or other arms. The first arm that fits is taken.

    Raises:
        MismatchError: No arm of theirs moves as ours does.
    """
    count = len(arm_joints)
    chains = [theirs.chain_to(joint) for joint in theirs.parents]
    mismatches = []
    for chain in chains:
        if len(chain) >= count:
            try:
                return _Matcher(ours, theirs).match(arm_joints, chain[-count:])
            except MismatchError as mismatch:
                mismatches.append(mismatch)
    if mismatches:
        raise max(mismatches, key=lambda mismatch: mismatch.matched_joints)
    longest = max(map(len, chains), default=0)
    raise MismatchError(f"the robot's arm has {count} joints, and the file's longest chain has {longest}")


class _Matcher:
    """Moves their model until it lies on ours."""

    def __init__(self, ours: Linkage, theirs: Linkage) -> None:
        self._ours = ours
        self._theirs = theirs

    def match(self, our_chain: Sequence[int], their_chain: Sequence[int]) -> Match:
        """Try the ways in which their joints may count, from the fewest reversed joints upwards."""
        best_arm = None
        best_cost = math.inf
        mismatches = []
        for signs in _sign_choices(len(our_chain)):
            if signs.count(-1) >= best_cost:
                break
            arm = list(map(JointPair, our_chain, their_chain, signs))
            try:
                cost = self._cost(self._fit(arm))
            except MismatchError as mismatch:
                mismatches.append(mismatch)
                continue
            if cost < best_cost:
                best_arm = arm
                best_cost = cost

        if best_arm is None:
            raise max(mismatches, key=lambda mismatch: (mismatch.matched_joints, -round(mismatch.size, 1)))
        match = self._fit(best_arm)
        self._check_moves_alike(match.arm)
        return match

    def _fit(self, arm: list[JointPair]) -> Match:
        """Place their base, and then turn each of their joints so that the next axis lies on ours."""
        for pair in arm:
            self._move_by_limits(pair)
        self._place_base(arm)
        self._check_axes(arm[:2])
        for count in range(3, len(arm) + 1):
            previous, pair = arm[count - 2 : count]
            self._move_to_align(previous, pair)
            self._check_axes(arm[:count], start=count - 1)
        return Match(arm, self._fit_hand(arm[-1]))

    def _place_base(self, arm: list[JointPair]) -> None:
        """Put their first axis on ours, at the height and the turn that suit the later axes."""
        theirs = self._theirs
        theirs.placement = poses.pose(np.zeros(3), (1, 0, 0, 0))
        our_axes = [self._ours.axis(pair.ours) for pair in arm]
        their_frame = _first_axis_frame([theirs.axis(pair.theirs, pair.sign) for pair in arm])
        world_in_their_frame = poses.to_frame(their_frame, theirs.placement)

        our_frame = _first_axis_frame(our_axes)
        theirs.placement = poses.from_frame(our_frame, world_in_their_frame)
        their_second_axis = theirs.axis(arm[1].theirs, arm[1].sign)
        turn = _turn_to_align(our_axes[0], their_second_axis, our_axes[1])
        turned_frame = poses.from_frame(our_frame, poses.pose(np.zeros(3), poses.from_yaw(turn)))
        theirs.placement = poses.from_frame(turned_frame, world_in_their_frame)

    def _fit_hand(self, wrist: JointPair) -> list[JointPair] | None:
        """Turn their last joint until their fingers lie on ours. No later axis of the arm says where its zero is."""
        theirs = self._theirs
        start = theirs.position(wrist.theirs)
        positions = [start]
        for our_finger in self._ours.children(wrist.ours)[:1]:
            for their_finger, sign in itertools.product(theirs.children(wrist.theirs), (1, -1)):
                self._move_to_align(wrist, JointPair(our_finger, their_finger, sign))
                positions.append(theirs.position(wrist.theirs))
                theirs.move(wrist.theirs, start)

        for position in sorted(positions, key=lambda position: abs(position - start)):
            theirs.move(wrist.theirs, position)
            fingers = self._pair_fingers(wrist)
            if fingers is not None:
                return fingers
        theirs.move(wrist.theirs, start)
        return None

    def _pair_fingers(self, parent: JointPair) -> list[JointPair] | None:
        """Pair all the joints beyond `parent`, or return None if one of either model has no partner."""
        our_joints = self._ours.children(parent.ours)
        unpaired = self._theirs.children(parent.theirs)
        if len(unpaired) != len(our_joints):
            return None
        fingers = []
        for our_joint in our_joints:
            candidates = [JointPair(our_joint, joint, sign) for sign in (1, -1) for joint in unpaired]
            candidates = [pair for pair in candidates if self._is_same_finger(pair)]
            if not candidates:
                return None
            # Two fingers may slide along one line. Then only their shapes tell the left from the right.
            pair = min(candidates, key=self._finger_gap)
            unpaired.remove(pair.theirs)
            self._move_by_limits(pair)
            later_fingers = self._pair_fingers(pair)
            if later_fingers is None:
                return None
            fingers += [pair, *later_fingers]
        return fingers

    def _is_same_finger(self, pair: JointPair) -> bool:
        if self._axis_difference(pair):
            return False
        # A slide has no line of its own, so its travel is what tells one hand from another. A finger that only follows
        # another may have no limits.
        has_limits = self._ours.limits(pair.ours) is not None and self._theirs.limits(pair.theirs) is not None
        return self._ours.is_hinge(pair.ours) or not has_limits or self._limits_shift(pair) is not None

    def _finger_gap(self, pair: JointPair) -> float:
        self._move_by_limits(pair)
        gap, _ = self._link_gap(pair)
        return gap

    def _move_to_align(self, joint: JointPair, later: JointPair) -> None:
        """Move one of their joints so that a later axis of theirs comes as near as it can to ours."""
        theirs = self._theirs
        axis = theirs.axis(joint.theirs)
        change_to_align = _turn_to_align if axis.is_hinge else _shift_to_align
        change = change_to_align(axis, theirs.axis(later.theirs, later.sign), self._ours.axis(later.ours))
        theirs.move(joint.theirs, theirs.position(joint.theirs) + change)

    def _move_by_limits(self, pair: JointPair) -> None:
        """Give their joint the position of ours, as far as that can be told without the other axes."""
        self._theirs.move(pair.theirs, pair.sign * self._ours.position(pair.ours) + self._zero_by_limits(pair))

    def _zero_by_limits(self, pair: JointPair) -> float:
        """Give their joint's position when ours is 0. It is 0 too, unless the limits show another calibration."""
        shift = self._limits_shift(pair)
        return shift if shift is not None and self._is_large(pair, shift) else 0.0

    def _limits_shift(self, pair: JointPair) -> float | None:
        """Give how far their limits lie from ours, or None if the two joints do not have the same travel."""
        our_limits = self._ours.limits(pair.ours)
        their_limits = self._theirs.limits(pair.theirs)
        if our_limits is None or their_limits is None:
            return None
        if not math.isclose(np.ptp(our_limits), np.ptp(their_limits), rel_tol=_SAME_SPAN_SHARE):
            return None
        return float(their_limits.mean() - pair.sign * our_limits.mean())

    def _is_large(self, pair: JointPair, change: float) -> bool:
        if self._ours.is_hinge(pair.ours):
            return abs(math.remainder(change, math.tau)) > _OTHER_ZERO_RAD
        return abs(change) > _OTHER_ZERO_M

    def _cost(self, match: Match) -> float:
        """Add up how much their model would differ from ours if this fit were the true one."""
        cost = 0.0
        for pair in match.arm:
            zero = self._theirs.position(pair.theirs) - pair.sign * self._ours.position(pair.ours)
            limits_shift = self._limits_shift(pair)
            if pair.sign < 0:
                cost += 1
            if self._is_large(pair, zero):
                cost += _OTHER_ZERO_COST
            if limits_shift is not None and self._is_large(pair, zero - limits_shift):
                cost += _OTHER_LIMITS_COST
            gap, our_radius = self._link_gap(pair)
            if gap > our_radius:  # The axes of a wrist also agree when it is fitted back to front.
                cost += _MISPLACED_LINK_COST
        their_wrist = match.arm[-1].theirs
        if match.fingers is None and self._theirs.children(their_wrist):
            cost += _OTHER_HAND_COST
        first = match.arm[0]
        if _base_up(self._ours, first.ours) @ _base_up(self._theirs, first.theirs) < -0.5:
            cost += _UPSIDE_DOWN_COST
        return cost

    def _link_gap(self, pair: JointPair) -> tuple[float, float]:
        """Give the distance between the middles of two links, and the radius of ours. Both are 0 if one is empty."""
        our_sphere = self._ours.bounding_sphere(pair.ours)
        their_sphere = self._theirs.bounding_sphere(pair.theirs)
        if our_sphere is None or their_sphere is None:
            return 0.0, 0.0
        our_center, our_radius = our_sphere
        their_center, _ = their_sphere
        return float(np.linalg.norm(their_center - our_center)), our_radius

    def _check_moves_alike(self, arm: list[JointPair]) -> None:
        """Move both arms by the same random amounts, since small differences add up in some poses and not in others."""
        our_start = [self._ours.position(pair.ours) for pair in arm]
        their_start = [self._theirs.position(pair.theirs) for pair in arm]

        def move_both(changes: np.ndarray) -> None:
            for index, pair in enumerate(arm):
                self._ours.move(pair.ours, our_start[index] + changes[index])
                self._theirs.move(pair.theirs, their_start[index] + pair.sign * changes[index])

        try:
            for changes in np.random.default_rng(0).uniform(-math.pi, math.pi, (_TRIAL_POSES, len(arm))):
                move_both(changes)
                self._check_axes(arm)
        finally:
            move_both(np.zeros(len(arm)))

    def _check_axes(self, arm: list[JointPair], start: int = 0) -> None:
        for index in range(start, len(arm)):
            difference = self._axis_difference(arm[index])
            if difference:
                message, size = difference
                raise MismatchError(message, index, size)

    def _axis_difference(self, pair: JointPair) -> tuple[str, float] | None:
        """Say how their joint differs from ours, and by how many tolerances, or return None if the two agree."""
        our_axis = self._ours.axis(pair.ours)
        their_axis = self._theirs.axis(pair.theirs, pair.sign)
        their_joint = f"its joint {self._theirs.joint_name(pair.theirs)}"
        our_joint = f"the robot's {self._ours.joint_name(pair.ours)}"
        if our_axis.is_hinge != their_axis.is_hinge:
            return f"only one of {their_joint} and {our_joint} is a hinge", math.inf

        angle = math.acos(np.clip(our_axis.direction @ their_axis.direction, -1, 1))
        if angle > _MAX_ANGLE_RAD:
            message = f"the axis of {their_joint} is turned by {math.degrees(angle):.1f} degrees from {our_joint}"
            return message, angle / _MAX_ANGLE_RAD
        distance = float(np.linalg.norm(_across(their_axis, our_axis.point - their_axis.point)))
        if our_axis.is_hinge and distance > _MAX_DISTANCE_M:
            message = f"the axis of {their_joint} lies {1000 * distance:.1f} mm from {our_joint}"
            return message, distance / _MAX_DISTANCE_M
        return None


def _sign_choices(count: int) -> Iterator[list[int]]:
    for reversed_count in range(count + 1):
        for reversed_joints in itertools.combinations(range(count), reversed_count):
            yield [-1 if joint in reversed_joints else 1 for joint in range(count)]


def _base_up(linkage: Linkage, first_joint: int) -> np.ndarray:
    """Give the z axis of the body that carries an arm's first link."""
    base = linkage.model.body_parentid[linkage.model.jnt_bodyid[first_joint]]
    return poses.rotate(linkage.body_poses(base)[3:], (0, 0, 1))


def _first_axis_frame(axes: Sequence[Axis]) -> np.ndarray:
    """Give a pose whose z lies along an arm's first axis, at the point nearest to the next hinge that is not parallel.

    Unlike a joint's anchor, which may be anywhere on its axis, that point is the same in every model of the arm.
    """
    first, *later_axes = axes
    origin = first.point
    for axis in later_axes:
        if axis.is_hinge and not _are_parallel(first, axis):
            origin = first.point + _shift_to_align(first, axis._replace(point=first.point), axis) * first.direction
            break
    orientation = np.empty(4)
    mujoco.mju_quatZ2Vec(orientation, first.direction)
    return poses.pose(origin, orientation)


def _turn_to_align(about: Axis, moving: Axis, target: Axis) -> float:
    """Give the turn about an axis that brings `moving` nearest to `target`, or 0 if any turn is as good."""
    if not _are_parallel(about, target):
        start = _across(about, moving.direction)
        end = _across(about, target.direction)
    else:
        start = _across(about, moving.point - about.point)
        end = _across(about, target.point - about.point)
        if not target.is_hinge or np.linalg.norm(end) < _MAX_DISTANCE_M:
            return 0.0
    return math.atan2(np.cross(start, end) @ about.direction, start @ end)


def _shift_to_align(along: Axis, moving: Axis, target: Axis) -> float:
    """Give the shift along an axis that brings `moving` nearest to `target`, or 0 if any shift is as good."""
    if not target.is_hinge or _are_parallel(along, target):
        return 0.0
    motion = _across(target, along.direction)
    return float((target.point - moving.point) @ motion / (motion @ motion))


def _are_parallel(first: Axis, second: Axis) -> bool:
    return bool(np.linalg.norm(_across(first, second.direction)) < _PARALLEL_SINE)


def _across(axis: Axis, vector: np.ndarray) -> np.ndarray:
    """Give the part of a vector that is perpendicular to an axis."""
    return vector - (vector @ axis.direction) * axis.direction
