"""Two arms lift a loaded tray by its handles, and set it down on a support."""

import math
from dataclasses import replace

import numpy as np

from manipkit.authoring import (
    KINDS,
    SO101_DUAL,
    Arm,
    CarryTogether,
    EpisodeRng,
    GraspAt,
    Item,
    LetGo,
    Outcome,
    Region,
    Retreat,
    Scene,
    Sequence,
    ServingTray,
    SuiteTask,
    Together,
    Wordings,
    hand_width,
    horizontal_distance,
    is_upright,
    left_and_right,
    on_top_of,
    phrase,
    poses,
    register,
    scatter,
)
from manipkit.scene.fitting import show_all_arms
from manipkit.scene.tray import Handle
from manipkit.skills.rules import at_height, norm
from manipkit.world.observer import Arrays

_SPAN_SHARE = 0.66  # Of the distance between the arms.
# These sizes are in hand widths.
_TRAY_DEPTH = 1.5
_STAND = replace(
    KINDS["block"], nouns=("stand", "platform"), width=(1.8, 2.0), height=(0.25, 0.38), elongation=(0.64, 0.68)
)
_LOAD_KINDS = ("cube", "ball", "spool")  # A taller item beside a handle would be in the way of the hand.
_LOAD_SCALE = (0.65, 0.8)
# These places are in hand widths too, with x from the near edge of the workspace. Near the base there is less room to
# the sides, because the hands rest there.
_NEAR = Region(x=(-0.2, -0.05), y=(-0.1, 0.1))
_FAR = Region(x=(1.6, 1.8), y=(-0.4, 0.4))
_BEYOND = Region(x=(3.3, 3.7), y=(-3.5, 3.5))
_MAX_YAW_RAD = math.radians(7)

_LEVEL_RAD = 0.15
_AIRBORNE_M = 0.005
_MAX_DROP_M = 0.0015
_PRESS_M = 0.002  # The expert aims this far too low, so that the tray does touch the support.

_WORDINGS = Wordings(
    usual=(
        "Lift the tray with both hands and set it on the {support}.",
        "Put the tray on the {support} without spilling anything.",
        "Carry the tray onto the {support} with both arms.",
        "Take the tray by its handles and place it on the {support}.",
        "Lift the tray, keep it level, and put it on the {support}.",
        "Move the tray onto the {support} using both grippers.",
    ),
    held_out=(
        "The tray goes on the {support}, with everything still on it.",
        "Raise the tray by both handles and lower it onto the {support}.",
        "Could you rest the tray on the {support}?",
    ),
)


@register("lift-tray", seconds=40, fps=30, two_arms=True)
class LiftTray(SuiteTask):
    """Lift a loaded tray by both handles, and set it on a support with nothing spilt."""

    robot = SO101_DUAL

    def build(self, scene: Scene) -> None:
        """Add the tray with three items on it, the support, and two items beside them."""
        self.arm_names = left_and_right(self.robot)
        spacing = math.dist(*self.robot.arms.values())
        unit = hand_width(self.robot)
        self.tray = scene.add(ServingTray(_SPAN_SHARE * spacing, _TRAY_DEPTH * unit, opening=unit))
        self.support = scene.add(Item(_STAND, fixed=True, target=True, name="support"))
        self.load = [scene.add(Item(_LOAD_KINDS, scale=_LOAD_SCALE, name=f"load{n}")) for n in "123"]
        self.others = [scene.add(Item()) for _ in range(2)]
        self.distractors = scene.leave_alone(self.others)
        show_all_arms(scene)
        scene.variable("was_carried", bool)
        scene.variable("has_spilled", bool)

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Put the tray and the support one behind the other, in either order, and load the tray."""
        tray_is_near = rng.stream("order").random() < 0.5
        scatter(setup, [self.tray], self._region(_NEAR if tray_is_near else _FAR), rng, max_yaw=_MAX_YAW_RAD)
        scatter(setup, [self.support], self._region(_FAR if tray_is_near else _NEAR), rng, max_yaw=_MAX_YAW_RAD)
        scatter(setup, self.others, self._region(_BEYOND), rng)
        self._load_tray(setup, rng.stream("load"))

    def instruction(self, setup: np.ndarray) -> str:
        """Name the support."""
        return phrase(setup, _WORDINGS, support=self.support)

    def track(self, state: np.ndarray) -> None:
        """Note when both arms have the tray in the air over the support, if it stays level, and any spill."""
        is_over = horizontal_distance(state, self.tray, self.support) < self.support.size(state)[:, 0] / 2
        is_above = self.tray.bottom(state) > self.support.top(state)
        state["was_carried"] |= self._both_hold(state) & is_over & is_above
        state["was_carried"] &= is_upright(state, self.tray, _LEVEL_RAD) & is_over
        state["has_spilled"] |= ~np.all([self._is_on_tray(state, item) for item in self.load], axis=0)

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once both arms have carried the tray to the support, where it lies still with its whole load."""
        both_hold = self._both_hold(state)
        is_lifted = both_hold & (self.tray.bottom(state) > self.scene.arena.table_height + _AIRBORNE_M)
        is_placed = state["was_carried"] & self._is_down(state)
        is_spoiled = state["has_spilled"] | self.distractors.were_taken(state)
        return Outcome(
            success=is_placed & self.is_let_go(state, self.tray) & ~is_spoiled,
            milestones={"grasped": both_hold, "lifted": is_lifted, "placed": is_placed},
            metrics={
                "distance": norm(self._goal(state)[:, :3] - self.tray.position(state)),
                "distractor_shift": self.distractors.shift(state),
            },
        )

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward each hand for being near its handle, and the tray for being near its place. A spill costs."""
        reach = sum(norm(handle.position(state) - arm.grasp_position(state)) for arm, handle in self._grips)
        return {
            "reach": -np.where(outcome.milestones["placed"], 0.0, reach),
            "carry": -outcome.metrics["distance"],
            "spill": -state["has_spilled"].astype(float),
            "success": outcome.success.astype(float),
        }

    def expert(self) -> Together:
        """Have each arm grasp the handle on its side, carry the tray with the other, let go, and return to rest."""
        (left, left_handle), (right, right_handle) = self._grips
        return Together(self._skill_of(left, right, left_handle), self._skill_of(right, left, right_handle))

    def _skill_of(self, arm: Arm, partner: Arm, handle: Handle) -> Sequence:
        return Sequence(
            GraspAt(arm, handle, handle.grasp_pose),
            CarryTogether(arm, partner, self.tray, self._goal, until=self._is_down),
            LetGo(arm, handle),
            Retreat(arm),
        )

    @property
    def _grips(self) -> list[tuple[Arm, Handle]]:
        left, right = (self.scene.arms[name] for name in self.arm_names)
        return [(left, self.tray.handle(1)), (right, self.tray.handle(-1))]

    def _both_hold(self, state: np.ndarray) -> np.ndarray:
        holds = np.ones(len(state), bool)
        for arm, handle in self._grips:
            is_at_handle = norm(handle.position(state) - arm.grasp_position(state)) < handle.radius(state)
            holds &= is_at_handle & arm.is_grasping(state, handle)
        return holds

    def _is_down(self, state: np.ndarray) -> np.ndarray:
        is_touching = self.tray.bottom(state) < self.support.top(state) + _MAX_DROP_M
        return is_touching & on_top_of(state, self.tray, self.support) & is_upright(state, self.tray, _LEVEL_RAD)

    def _is_on_tray(self, state: np.ndarray, item: Item) -> np.ndarray:
        """Mark the worlds in which an item's centre is within the tray's walls and above its floor, at any tilt."""
        x, y, z = poses.to_frame(self.tray.pose(state), item.position(state)).T
        half_x, half_y, half_z = self.tray.bounds(state).half_size
        return (np.abs(x) < half_x) & (np.abs(y) < half_y) & (z > -half_z)

    def _goal(self, state: np.ndarray) -> np.ndarray:
        height = self.support.top(state) + self.tray.bounds(state).half_size[2] - _PRESS_M
        return poses.pose(at_height(self.support.position(state), height), self.support.orientation(state))

    def _region(self, in_hand_widths: Region) -> Region:
        unit = hand_width(self.robot)
        near_edge, _ = self.robot.workspace.x
        _, middle, _ = np.mean(list(self.robot.arms.values()), axis=0)
        near, far = near_edge + unit * np.array(in_hand_widths.x)
        right, left = middle + unit * np.array(in_hand_widths.y)
        return Region(x=(near, far), y=(right, left))

    def _load_tray(self, setup: np.ndarray, rng: np.random.Generator) -> None:
        """Stand each item at random in its own strip of the tray's floor."""
        half_x, half_y = self.tray.floor_half_size
        half_strip = half_y / len(self.load)
        for index, item in enumerate(self.load):
            room = np.maximum(np.array([half_x, half_strip]) - item.radius(setup), 0)
            x, y = rng.uniform(-room, room)
            y += (2 * index + 1) * half_strip - half_y
            position = poses.from_frame(self.tray.pose(setup), (x, y, 0.0))
            position[2] = self.tray.floor_height(setup) + item.half_height(setup)
            item.place(setup, position, rng.uniform(-math.pi, math.pi))
