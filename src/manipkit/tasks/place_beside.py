"""The arm puts one named object to the left of, to the right of, or behind another."""

import math

import numpy as np

from manipkit.authoring import (
    ClutterSettings,
    EpisodeRng,
    Item,
    Marker,
    Outcome,
    Pick,
    Place,
    Retreat,
    Scene,
    Sequence,
    SuiteTask,
    Wordings,
    hand_width,
    has_room,
    horizontal_distance,
    phrase,
    poses,
    reachable_area,
    register,
    scatter,
)
from manipkit.world.observer import Arrays

# The sides are as the robot sees them. Each has its direction in the base frame, and its words.
_SIDES = (
    ((0.0, 1.0, 0.0), ("to the left of", "on the left of", "left of")),
    ((0.0, -1.0, 0.0), ("to the right of", "on the right of", "right of")),
    ((1.0, 0.0, 0.0), ("behind", "just behind")),
)
_DIRECTIONS = np.array([direction for direction, _ in _SIDES])
_MAX_ANGLE_RAD = math.radians(30)
# These gaps between the circles around the two objects are in hand widths.
_EXPERTS_GAP = 0.35
_MAX_GAP = 0.8
_ON_TABLE_M = 0.005

_WORDINGS = Wordings(
    usual=(
        "Put the {thing} {side} the {reference}.",
        "Place the {thing} {side} the {reference}.",
        "Move the {thing} so that it is {side} the {reference}.",
        "Pick up the {thing} and set it down {side} the {reference}.",
    ),
    held_out=("The {thing} belongs {side} the {reference}.", "Could you leave the {thing} {side} the {reference}?"),
)


@register("place-beside", seconds=40, fps=30)
class PlaceBeside(SuiteTask):
    """Put the named object to the left of, to the right of, or behind another."""

    settings_type = ClutterSettings
    settings: ClutterSettings

    def build(self, scene: Scene) -> None:
        """Add the objects, and a point that cameras do not see, which keeps room for the object."""
        self.hand_width = hand_width(self.robot)
        self.target = scene.add(Item(target=True))
        self.reference = scene.add(Item(name="reference"))
        self.others = [scene.add(Item()) for _ in range(self.settings.distractors)]
        # To move the reference beside the object is to act on the wrong one.
        self.distractors = scene.leave_alone([self.reference, *self.others])
        self.spot = scene.add(Marker(self.hand_width / 4, floating=True, name="spot"))
        scene.variable("side", np.int64)

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Pick a side, put the reference where there is room on that side, and scatter the rest elsewhere."""
        setup["side"] = rng.stream("side").integers(len(_SIDES))
        area = reachable_area(self.robot)
        offset = self._offset_in_base(setup)[:2]
        scatter(setup, [self.reference], area, rng, where=lambda at: has_room(setup, self.target, area, at + offset))
        self.spot.place(setup, self._spot(setup))
        # With this gap, no episode starts solved.
        gap = _MAX_GAP * self.hand_width
        scatter(setup, [self.target, *self.others], area, rng, gap, avoid=[self.reference, self.spot])

    def instruction(self, setup: np.ndarray) -> str:
        """Name the two objects and the side."""
        _, side = _SIDES[setup["side"]]
        return phrase(setup, _WORDINGS, thing=self.target, side=side, reference=self.reference)

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once the object has been let go on the table, near the reference and on the right side of it."""
        offset = (self.target.center(state) - self.reference.center(state))[:, :2]
        separation = np.linalg.norm(offset, axis=1)
        directions = poses.rotate(self.scene.base_pose(state)[:, 3:], _DIRECTIONS[state["side"]])[:, :2]
        is_on_side = (offset * directions).sum(axis=1) > separation * math.cos(_MAX_ANGLE_RAD)
        is_near = separation < self._touching_distance(state) + _MAX_GAP * self.hand_width
        is_on_table = self.target.bottom(state) < self.scene.arena.table_height + _ON_TABLE_M
        is_placed = is_on_side & is_near & is_on_table
        return Outcome(
            success=is_placed & self.is_let_go(state, self.target) & ~self.distractors.were_taken(state),
            milestones={"grasped": self.is_held(state, self.target), "placed": is_placed},
            metrics={
                "distance": horizontal_distance(state, self.target, self.spot),
                "distractor_shift": self.distractors.shift(state),
            },
        )

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward bringing the object to the spot."""
        progress = self.carrying_rewards(state, self.target, outcome.metrics["distance"], outcome.milestones["placed"])
        return progress | {"success": outcome.success.astype(float)}

    def expert(self) -> Sequence:
        """Pick and place."""
        return Sequence(Pick(self.arm, self.target), Place(self.arm, self.target, at=self._spot), Retreat(self.arm))

    def _spot(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 3) places beside the reference, wherever that now lies."""
        base_orientation = self.scene.base_pose(state)[..., 3:]
        return self.reference.center(state) + poses.rotate(base_orientation, self._offset_in_base(state))

    def _offset_in_base(self, state: np.ndarray) -> np.ndarray:
        spacing = self._touching_distance(state) + _EXPERTS_GAP * self.hand_width
        return spacing[..., None] * _DIRECTIONS[state["side"]]

    def _touching_distance(self, state: np.ndarray) -> np.ndarray:
        return self.target.radius(state) + self.reference.radius(state)
