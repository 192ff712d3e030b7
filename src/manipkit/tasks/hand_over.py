"""One arm picks up a bar, and passes it through the air to the other, which puts it on a plate."""

import math
from dataclasses import replace

import numpy as np

from manipkit.authoring import (
    KINDS,
    SO101_DUAL,
    Arm,
    EpisodeRng,
    HandOver,
    Item,
    LayIn,
    OnlyWhere,
    Outcome,
    Pick,
    Region,
    Retreat,
    Scene,
    Sequence,
    SuiteTask,
    Together,
    Wordings,
    hand_width,
    horizontal_distance,
    inside,
    left_and_right,
    phrase,
    poses,
    register,
    scatter,
)
from manipkit.scene.fitting import show_all_arms
from manipkit.world.observer import Arrays

# Sizes are in hand widths. A bar is long enough for two hands.
_BARS = (
    replace(KINDS["pen"], width=(0.3, 0.32), elongation=(5.9, 6.1)),
    replace(KINDS["block"], nouns=("bar", "long block"), width=(0.34, 0.37), height=None, elongation=(5.2, 5.3)),
)
_PLATE = replace(KINDS["plate"], width=(3.0, 3.1), height=(0.29, 0.32))
_GAP = 0.25

# Places are in metres from the robot's base, times the robot's scale. Outwards is measured from an arm's own base.
_BAR_X = (0.08, 0.5)
_PLATE_X = (0.32, 0.42)
_OUTWARDS = (0.42, 0.48)
_DISTRACTOR_X = (0.68, 0.82)
_DISTRACTOR_OUTWARDS = (-0.25, 0.3)
_MAX_SIDEWAYS_M = 0.36  # The table ends not far beyond this.
_MEETING_BOX = np.array([(0.45, -0.03, 0.12), (0.5, 0.03, 0.15)])
# At the meeting, the bar points from the right arm's hand to the left's at this angle, so neither wrist turns far.
_MEETING_YAW_RAD = (math.radians(40), math.radians(60))

_AIRBORNE_M = 0.01
# The usual overview, from one side, would not show the table's whole width.
_OVERVIEW_EYE = (0.72, -0.3, 1.3)
_OVERVIEW_TARGET = (-0.08, -0.02, 0.78)

_WORDINGS = Wordings(
    usual=(
        "Hand the {thing} to the other arm and put it {plate:in}.",
        "Pass the {thing} from the {giver} hand to the {taker} hand and put it {plate:in}.",
        "Give the {thing} to the {taker} arm and place it {plate:in}.",
        "Pick up the {thing}, hand it over, and set it down {plate:in}.",
        "Pass the {thing} to the other gripper and move it {plate:into}.",
        "Hand over the {thing} and leave it {plate:in}.",
    ),
    held_out=(
        "The {thing} goes from hand to hand, and then {plate:into}.",
        "Transfer the {thing} between the grippers and lay it {plate:in}.",
        "Could you switch the {thing} to your {taker} hand and put it {plate:in}?",
    ),
)


@register("hand-over", seconds=50, fps=30, two_arms=True)
class HandOverTask(SuiteTask):
    """Pass the named object from one gripper to the other in the air, and put it on the plate."""

    robot = SO101_DUAL

    def build(self, scene: Scene) -> None:
        """Add two bars, two other items and the plate, and the variables that follow the hand-over."""
        self.arm_names = left_and_right(self.robot)
        self.target = scene.add(Item(_BARS, target=True))
        self.rival = scene.add(Item(_BARS, name="rival"))
        self.others = [scene.add(Item(("cube", "ball", "book", "spool"))) for _ in range(2)]
        self.plate = scene.add(Item(_PLATE, fixed=True, name="plate"))
        self.distractors = scene.leave_alone([self.rival, *self.others])
        show_all_arms(scene)
        scene.camera("overview", eye=_OVERVIEW_EYE, target=_OVERVIEW_TARGET)
        scene.variable("giver", np.int64)  # 0 for the left arm, and 1 for the right.
        scene.variable("meeting", shape=7)
        scene.variable("was_shared", bool)
        scene.variable("was_passed", bool)

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Pick the giver, and put both bars on that arm's outer side and the plate on the other's."""
        unit = hand_width(self.robot)
        giver = int(rng.stream("giver").integers(2))
        setup["giver"] = giver
        scatter(setup, [self.plate], self._beside(1 - giver, _PLATE_X, _OUTWARDS), rng)
        bars = [self.target, self.rival]
        rng.stream("order").shuffle(bars)
        scatter(setup, bars, self._beside(giver, _BAR_X, _OUTWARDS), rng, gap=_GAP * unit)
        scatter(setup, self.others, self._beside(giver, _DISTRACTOR_X, _DISTRACTOR_OUTWARDS), rng, avoid=bars)

        meetings = rng.stream("meeting")
        position = self.robot.scale * meetings.uniform(*_MEETING_BOX)
        yaw = meetings.uniform(*_MEETING_YAW_RAD) + math.pi * giver
        setup["meeting"] = poses.from_frame(self.scene.base_pose(setup), poses.pose(position, poses.from_yaw(yaw)))

    def instruction(self, setup: np.ndarray) -> str:
        """Name the bar and the plate."""
        giver, taker = ("right", "left") if setup["giver"] else ("left", "right")
        return phrase(setup, _WORDINGS, thing=self.target, plate=self.plate, giver=giver, taker=taker)

    def track(self, state: np.ndarray) -> None:
        """Note when both grippers hold the bar in the air, and when the taker then holds it alone, still in the air."""
        givers_pads, takers_pads = self._pad_forces(state)
        taker_holds = takers_pads.all(axis=1)
        is_airborne = self.target.bottom(state) > self.scene.arena.table_height + _AIRBORNE_M
        state["was_shared"] = is_airborne & (state["was_shared"] | (givers_pads.all(axis=1) & taker_holds))
        state["was_passed"] |= state["was_shared"] & taker_holds & ~givers_pads.any(axis=1)

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once the bar has been handed over, and lies still on the plate with no finger on it."""
        is_placed = inside(state, self.target, self.plate)
        was_passed = state["was_passed"].copy()
        is_released = self.is_let_go(state, self.target)
        return Outcome(
            success=was_passed & is_placed & is_released & ~self.distractors.were_taken(state),
            milestones={
                "grasped": self.is_held(state, self.target),
                "passed": was_passed,
                "placed": was_passed & is_placed,
            },
            metrics={
                "distance": horizontal_distance(state, self.target, self.plate),
                "distractor_shift": self.distractors.shift(state),
            },
        )

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward carrying the bar towards the plate, and the hands for coming together until it is passed."""
        was_passed = outcome.milestones["passed"]
        left, right = (arm.grasp_position(state) for arm in self._arms)
        terms = self.carrying_rewards(state, self.target, outcome.metrics["distance"], outcome.milestones["placed"])
        return terms | {
            "meet": np.where(was_passed, 0.0, -np.linalg.norm(left - right, axis=1)),
            "success": outcome.success.astype(float),
        }

    def expert(self) -> Together:
        """Have each arm give or take, as the episode has it. The taker then puts the bar on the plate."""
        left, right = self._arms
        rightwards = HandOver(left, right, self.target, _meeting, _was_passed)
        leftwards = HandOver(right, left, self.target, _meeting, _was_passed)
        return Together(
            OnlyWhere(_left_gives, rightwards.give(), otherwise=leftwards.take(then=self._deliver(left))),
            OnlyWhere(_left_gives, rightwards.take(then=self._deliver(right)), otherwise=leftwards.give()),
        )

    def _deliver(self, arm: Arm) -> Sequence:
        return Sequence(Pick(arm, self.target), LayIn(arm, self.target, self.plate), Retreat(arm))

    @property
    def _arms(self) -> list[Arm]:
        return [self.scene.arms[name] for name in self.arm_names]

    def _pad_forces(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the (worlds, 2) forces on the bar of the giver's pads, and of the taker's."""
        left, right = (arm.gripper.pad_forces(state, self.target) for arm in self._arms)
        left_gives = _left_gives(state)[:, None]
        return np.where(left_gives, left, right), np.where(left_gives, right, left)

    def _beside(self, arm_index: int, x: tuple[float, float], outwards: tuple[float, float]) -> Region:
        """Give a region on the outer side of the left arm for 0, or of the right arm for 1."""
        base_x, base_y, _ = self.robot.arms[self.arm_names[arm_index]]
        side = -1 if arm_index else 1
        near, far = base_x + self.robot.scale * np.array(x)
        inner, outer = side * base_y + self.robot.scale * np.array(outwards)
        excess = max(outer - _MAX_SIDEWAYS_M, 0)
        low, high = sorted([side * (inner - excess), side * (outer - excess)])
        return Region(x=(near, far), y=(low, high))


def _left_gives(state: np.ndarray) -> np.ndarray:
    return state["giver"] == 0


def _meeting(state: np.ndarray) -> np.ndarray:
    return state["meeting"]


def _was_passed(state: np.ndarray) -> np.ndarray:
    return state["was_passed"]
