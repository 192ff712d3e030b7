"""Presses, turns and pulls the moving parts of objects."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.robots.gripper import CLOSED
from manipkit.runtime.errors import UsageError
from manipkit.scene.choice import Choice
from manipkit.scene.manner import manner_of
from manipkit.scene.objects import Object
from manipkit.scene.parts import Mechanism, Part, mechanism_of
from manipkit.skills.routes import FUNNEL_M, route
from manipkit.skills.rules import Move, RuleSkill, angle_between, norm, ramp
from manipkit.skills.waiting import closing_gently

StateFunction = Callable[[np.ndarray], np.ndarray]
"""A function from a batch of states to a value for each world."""

_OUTWARDS = np.array([0.0, 0.0, 1.0])  # In the frame of a part's site.
# These turn a site's frame into the TCP's. The fingers are alike, so there are two ways to hold a part.
_FACING_SITE = np.array([(0.0, 0.0, 1.0, 0.0), (0.0, 1.0, 0.0, 0.0)])

# Heights are measured outwards from the part, and offsets across that direction.
_STANDOFF_M = 0.045  # The fingers line up with a part at this height.
_BESIDE_M = 0.03  # At this offset, the fingers are clear of a part at any height.
_MISALIGNMENT_RAMP_RAD = (0.1, 0.3)  # Over this range, the fingers' target rises from the part to the standoff.
_MAX_TILT_FROM_ABOVE_RAD = 0.8


class _Approach(NamedTuple):
    """Where the fingers are, relative to the place at which they work a part."""

    fingers: np.ndarray
    """(worlds, 3) the point between the pads."""
    goal: np.ndarray
    """(worlds, 3) where that point has to be."""
    outwards: np.ndarray
    """(worlds, 3) the unit vector from the part to the side that the fingers come from."""

    @property
    def height(self) -> np.ndarray:
        return ((self.fingers - self.goal) * self.outwards).sum(axis=1)

    @property
    def offset(self) -> np.ndarray:
        return norm(self.fingers - self.above(self.height))

    def above(self, height: float | np.ndarray) -> np.ndarray:
        return self.goal + np.reshape(height, (-1, 1)) * self.outwards


class _PartSkill(RuleSkill):
    """What the skills share that work a `Part`, or a choice of parts."""

    steers_grasp_point = True

    _DEPTH_M: float
    """The fingertips go nearly this far beyond the part's site."""
    _CLEAR_HEIGHT_M: float
    """From this height on, the fingers may move sideways."""

    def __init__(self, arm: Arm, part: Object) -> None:
        super().__init__(arm)
        self._part = part
        self._options = _options_of(part, type(self).__name__)
        # The tool keeps just clear of the table, so the fingertips lie a little less than this beyond the pads' middle.
        self._fingertips_m = arm.min_grasp_height - arm.surroundings.table_height

    def _require_range(self) -> None:
        for option in self._options:
            if not option.has_range:
                raise UsageError(f"The joint {option.name} has no range, so it has no end to go to. Give it a range.")

    def _approach(self, state: np.ndarray, site_poses: np.ndarray) -> _Approach:
        outwards = poses.rotate(site_poses[:, 3:], _OUTWARDS)
        goal = site_poses[:, :3] + (self._fingertips_m - self._DEPTH_M) * outwards
        return _Approach(self.arm.grasp_position(state), goal, outwards)

    def _is_clear(self, approach: _Approach) -> np.ndarray:
        return (approach.height > self._CLEAR_HEIGHT_M) | (approach.offset > _BESIDE_M)

    def _way_in(self, state: np.ndarray, approach: _Approach, not_ready: np.ndarray) -> np.ndarray:
        """Give the point to head for: the standoff, and then the part as `not_ready` falls from 1 to 0."""
        standoff = manner_of(state).clearance * _STANDOFF_M
        lined_up = approach.above(standoff * np.maximum(not_ready, ramp(approach.offset, *FUNNEL_M)))
        # A route suits a hand that points down. One that comes from the side first backs away to the standoff.
        is_from_above = approach.outwards[:, 2] > math.cos(_MAX_TILT_FROM_ABOVE_RAD)
        is_beside = (approach.offset > _BESIDE_M) & (approach.height < _STANDOFF_M / 2)
        backed_away = approach.fingers + (standoff - approach.height)[:, None] * approach.outwards
        from_side = np.where(is_beside[:, None], backed_away, lined_up)
        return np.where(is_from_above[:, None], route(self.arm, state, lined_up), from_side)


class Press(_PartSkill):
    """Presses a part to the far end of its range, with the tips of the closed fingers or of a rod."""

    revision = "press1"

    _DEPTH_M = 0.005
    _CLEAR_HEIGHT_M = 0.012
    _PRESSED_SHARE = 0.9  # Of the joint's range.
    _MAX_OFFSET_M = 0.01
    _MAX_STEP_M = 0.003  # Fingertips that have not yet pressed the part home go on by this much at a time.
    _WIDTH_RAMP_M = (0.009, 0.02)  # Over this range of the fingers' width, their target rises to the standoff.

    def __init__(self, arm: Arm, part: Object, *, until: StateFunction | None = None) -> None:
        """Take the part, and perhaps a function that marks the worlds in which the press has had its effect.

        A sprung button keeps no trace of a press. So without `until` the skill holds the part down, and is done while
        the part is down. With `until`, such as a lamp's state, the skill then lets go, and is done once it is clear.
        """
        super().__init__(arm, part)
        self._require_range()
        self._until = _checked_function(until, "until")

    def subtask(self, setup: np.ndarray) -> str:
        """Say which part is pressed."""
        return f"press the {self._part.description(setup)}"

    def is_done(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which the part is down, or in which `until` holds and the fingers are clear."""
        mechanism = mechanism_of(state, self._part)
        if self._until is None:
            return self._is_down(mechanism)
        return self._until(state) & self._is_clear(self._approach(state, mechanism.grip_pose))

    def orientation(self, state: np.ndarray) -> np.ndarray:
        """Point at the part, with the least turn from the orientation that the hand prefers."""
        home = poses.compose(poses.from_yaw(manner_of(state).twist), super().orientation(state))
        pointing = poses.rotate(home, _OUTWARDS)
        inwards = -poses.rotate(self._part.orientation(state), _OUTWARDS)
        normal = np.cross(pointing, inwards)
        angles = np.arctan2(norm(normal), (pointing * inwards).sum(axis=1))
        rotvecs = normal * (angles / np.maximum(norm(normal), 1e-9))[:, None]
        return poses.compose(poses.from_rotvec(rotvecs), home)

    def moves(self, state: np.ndarray) -> list[Move]:
        """Line up over the part with the fingers closed, press it, and withdraw."""
        mechanism = mechanism_of(state, self._part)
        approach = self._approach(state, mechanism.grip_pose)
        grip = closing_gently(self.arm, state)
        not_ready = np.zeros(len(state))  # A rod's round tip presses at any angle.
        if self.arm.has_gripper:
            not_aligned = ramp(self.arm.misalignment(state, self.orientation(state)), *_MISALIGNMENT_RAMP_RAD)
            not_ready = np.maximum(not_aligned, ramp(self.arm.gripper.width(state), *self._WIDTH_RAMP_M))

        pressed_pose = mechanism.moved(mechanism.grip_pose, mechanism.far_end - mechanism.position)
        pressing = self._approach(state, pressed_pose)
        # How far the fingertips reach is known only roughly, so they feel their way for the last of the travel.
        deeper = np.minimum(pressing.height - self._MAX_STEP_M, 0.0)
        height = np.where(self._is_down(mechanism), np.minimum(pressing.height, 0.0), deeper)
        is_over = (approach.offset < self._MAX_OFFSET_M) & (approach.height < self._CLEAR_HEIGHT_M)
        has_worked = self._until(state) if self._until else False
        return [
            Move("withdraw", has_worked, approach.above(_STANDOFF_M), grip),
            Move("press", is_over & (not_ready < 1), pressing.above(height), grip),
            Move("approach", True, self._way_in(state, approach, not_ready), grip),
        ]

    def _is_down(self, mechanism: Mechanism) -> np.ndarray:
        return mechanism.position / mechanism.far_end > self._PRESSED_SHARE


class _GraspAndMove(_PartSkill):
    """Grasps a part, takes it along its joint to a position, lets go, and withdraws."""

    _moving_phase: str

    _DEPTH_M = 0.01
    _CLEAR_HEIGHT_M = 0.025
    _FINGER_ROOM_M = 0.022  # The fingers open this much wider than the part.
    _NOT_OPEN_RAMP_M = (0.008, 0.015)  # Of the width by which they have yet to open.
    # The fingers are around the part within these limits.
    _MAX_OFFSET_M = 0.01
    _MAX_HEIGHT_M = 0.005
    _MAX_MISALIGNMENT_RAD = 0.35
    _MAX_SQUEEZE_M = 0.006  # How much narrower than the part the fingers may be.
    # On a hinge, the fingers' target runs no farther ahead of the part than this, so that they follow the arc.
    _MAX_LEAD_M = 0.025
    _MAX_LEAD_RAD = 0.35
    # The fingers let go once the part is this near to its goal. They come back only if it ends up thrice as far away.
    _TOLERANCE_M = 0.0015
    _TOLERANCE_RAD = 0.05
    _REGRASP_FACTOR = 3
    _IK_ITERATIONS = 24
    _MISFIT_COST = 10.0  # How many radians of a joint's travel are as bad as missing a grasp's orientation by one.

    def __init__(self, arm: Arm, part: Object, to: float | StateFunction | None, unless: StateFunction | None) -> None:
        super().__init__(arm, part)
        if not (to is None or callable(to) or (isinstance(to, int | float | np.number) and math.isfinite(to))):
            raise UsageError(f"to= is a position of the joint, or a function of the state, and not {to!r:.80}.")
        if to is None:
            self._require_range()
        for option in self._options:
            if not option.owner.is_graspable:
                raise UsageError(f"To grasp a part of {option.owner.name}, make that object with graspable=True.")
        self._gripper = arm.gripper
        self._to = to
        self._unless = _checked_function(unless, "unless")

    def is_done(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which the part is at its goal and the fingers are clear, and those that `unless` marks."""
        mechanism = mechanism_of(state, self._part)
        has_arrived = self._is_near_goal(state, mechanism, self._REGRASP_FACTOR)
        is_done = has_arrived & self._is_clear(self._approach(state, mechanism.grip_pose))
        return is_done | self._unless(state) if self._unless else is_done

    def moves(self, state: np.ndarray) -> list[Move]:
        """Come in and close the fingers, move the part, and then open them and withdraw."""
        mechanism = mechanism_of(state, self._part)
        approach = self._approach(state, mechanism.grip_pose)
        grasp = self._grasp_orientation(state, mechanism)
        room = manner_of(state).opening * self._FINGER_ROOM_M
        open_width = np.minimum(mechanism.grip_width + room, self._gripper.max_width)
        width = self._gripper.width(state)
        not_open = ramp(open_width - width, *self._NOT_OPEN_RAMP_M)
        misalignment = self.arm.misalignment(state, grasp)
        not_aligned = ramp(misalignment, *_MISALIGNMENT_RAMP_RAD)

        # Fingers that have begun to close go on, even if a soft arm gives a little as they do.
        is_in = (approach.height < self._MAX_HEIGHT_M * (1 + not_open)) & (approach.offset < self._MAX_OFFSET_M)
        is_wide_enough = width > mechanism.grip_width - self._MAX_SQUEEZE_M
        is_around = is_in & is_wide_enough & (misalignment < self._MAX_MISALIGNMENT_RAD)
        # A part that is being led may bear on one pad alone.
        is_squeezing = self._gripper.pad_forces(state, self._part).max(axis=1) > self._gripper.firm_grasp
        is_holding = is_around & is_squeezing & (width < mechanism.grip_width + self._MAX_SQUEEZE_M / 2)
        is_moving = is_holding & ~self._is_near_goal(state, mechanism)
        has_arrived = self._is_near_goal(state, mechanism, self._REGRASP_FACTOR)
        leading = self._leading_pose(state, mechanism, poses.pose(approach.goal, grasp))
        moves = [
            Move("release", has_arrived & (not_open > 0) & ~self._is_clear(approach), approach.goal, open_width),
            Move("withdraw", has_arrived, approach.above(_STANDOFF_M), open_width),
            Move("grasp", is_around, approach.goal, CLOSED),
            Move("approach", True, self._way_in(state, approach, np.maximum(not_open, not_aligned)), open_width),
        ]
        return [
            Move(self._moving_phase, is_moving, leading[:, :3], CLOSED, leading[:, 3:]),
            *(move._replace(orientation=grasp) for move in moves),
        ]

    def _goal(self, state: np.ndarray, mechanism: Mechanism) -> np.ndarray:
        """Give the (worlds,) position that the joint should have, within its range."""
        if self._to is None:
            return mechanism.far_end
        goal = self._to(state) if callable(self._to) else self._to
        return np.clip(goal, mechanism.limits[:, 0], mechanism.limits[:, 1])

    def _tolerance(self, mechanism: Mechanism) -> np.ndarray:
        return np.where(mechanism.is_hinge, self._TOLERANCE_RAD, self._TOLERANCE_M)

    def _is_near_goal(self, state: np.ndarray, mechanism: Mechanism, factor: float = 1.0) -> np.ndarray:
        return np.abs(self._goal(state, mechanism) - mechanism.position) < factor * self._tolerance(mechanism)

    def _leading_pose(self, state: np.ndarray, mechanism: Mechanism, holding: np.ndarray) -> np.ndarray:
        """Move the poses in which the fingers hold the part on along the joint, allowing for any slip."""
        fingers = poses.pose(self.arm.grasp_position(state), self.arm.tcp_pose(state)[:, 3:])
        slip = mechanism.travel_between(holding, fingers)
        radius = norm(np.cross(holding[:, :3] - mechanism.anchor, mechanism.axis))
        max_turn = self._MAX_LEAD_M / np.maximum(radius, self._MAX_LEAD_M / self._MAX_LEAD_RAD)
        max_lead = np.where(mechanism.is_hinge, max_turn, np.inf)
        remaining = self._goal(state, mechanism) - mechanism.position
        # A hand slows as it nears its target, so it aims a little beyond the goal.
        lead = np.clip(remaining + np.sign(remaining) * self._tolerance(mechanism) / 2, -max_lead, max_lead)
        return mechanism.moved(holding, slip + lead)

    def _grasp_orientation(self, state: np.ndarray, mechanism: Mechanism) -> np.ndarray:
        """Of the two ways to hold the part, give the one that the arm holds best at the joint's zero and at its goal.

        The part's present position has no say, so the choice does not change on the way.
        """
        arm = self.arm
        from_home = np.broadcast_to(arm.home, (len(state), len(arm.home)))
        costs = np.zeros((len(state), len(_FACING_SITE)))
        for position in (0.0, self._goal(state, mechanism)):
            site_poses = mechanism.moved(mechanism.grip_pose, position - mechanism.position)
            in_base = poses.to_frame(arm.base_pose(state), site_poses)
            for index, facing in enumerate(_FACING_SITE):
                targets = poses.pose(in_base[:, :3], poses.compose(in_base[:, 3:], facing))
                joints = arm.chain.inverse_kinematics(from_home, targets, self._IK_ITERATIONS).joint_positions
                misfit = angle_between(arm.chain.forward_kinematics(joints)[:, 3:], targets[:, 3:])
                costs[:, index] += self._MISFIT_COST * misfit + norm(joints - arm.home)
        return poses.compose(mechanism.grip_pose[:, 3:], _FACING_SITE[costs.argmin(axis=1)])


class Turn(_GraspAndMove):
    """Grasps a part that is on a hinge, such as a knob or a tap, turns it to an angle, and lets go."""

    revision = "turn1"
    _moving_phase = "turn"

    def __init__(
        self, arm: Arm, part: Object, *, to: float | StateFunction, unless: StateFunction | None = None
    ) -> None:
        """Take the part, and the angle `to` in radians, or a function that gives each world's.

        In the worlds that the function `unless` marks, the skill counts as done wherever the part is.
        """
        super().__init__(arm, part, to, unless)
        for option in self._options:
            if not option.is_hinge:
                raise UsageError(f"The joint {option.name} is a slide, so it cannot be turned. Use Pull.")

    def subtask(self, setup: np.ndarray) -> str:
        """Say which part is turned, and which way as the fingers see it."""
        state = setup[None]
        mechanism = mechanism_of(state, self._part)
        outwards = poses.rotate(mechanism.grip_pose[:, 3:], _OUTWARDS)
        turn = (self._goal(state, mechanism) - mechanism.position) * (mechanism.axis * outwards).sum(axis=1)
        return f"turn the {self._part.description(setup)} {'anticlockwise' if turn[0] > 0 else 'clockwise'}"


class Pull(_GraspAndMove):
    """Grasps the handle of a drawer or a door, pulls it open or pushes it shut, and lets go."""

    revision = "pull1"

    def __init__(
        self, arm: Arm, part: Object, *, to: float | StateFunction | None = None, unless: StateFunction | None = None
    ) -> None:
        """Take the part, and the joint's position `to`: by default the far end of its range, and 0 to shut it.

        In the worlds that the function `unless` marks, the skill counts as done wherever the part is. A sequence that
        shuts a drawer again needs this, or the skill that opened the drawer would take over once more.
        """
        super().__init__(arm, part, to, unless)
        self._moving_phase = "push" if to == 0 else "pull"

    def subtask(self, setup: np.ndarray) -> str:
        """Say which part is opened or closed."""
        return f"{'close' if self._to == 0 else 'open'} the {self._part.description(setup)}"


def _options_of(part: Object, skill_name: str) -> list[Part]:
    """List the parts that a part or a choice can stand for."""
    if isinstance(part, Choice):
        return [leaf for option in part.options for leaf in _options_of(option, skill_name)]
    if not isinstance(part, Part):
        raise UsageError(
            f"{skill_name} takes a Part, such as Part(object, joint, site) or a Button's cap, or a choice of parts. "
            f"It cannot take {part!r:.80}."
        )
    return [part]


def _checked_function(function: StateFunction | None, keyword: str) -> StateFunction | None:
    if function is not None and not callable(function):
        raise UsageError(f"{keyword}= is a function of the state, and not {function!r:.80}.")
    return function
