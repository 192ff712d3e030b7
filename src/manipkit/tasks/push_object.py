"""The arm pushes the named object to a mark on the table."""

import numpy as np

from manipkit.authoring import (
    ClutterSettings,
    EpisodeRng,
    Item,
    Marker,
    Outcome,
    Push,
    Retreat,
    Scene,
    Sequence,
    SuiteTask,
    Wordings,
    at_rest,
    hand_width,
    horizontal_distance,
    is_upright,
    phrase,
    reachable_area,
    register,
    scatter,
)
from manipkit.world.observer import Arrays

_KINDS = ("cube", "block", "book", "spool")  # These are too squat to topple, and do not roll.
_FRICTION = 0.5

# These lengths are in hand widths.
_MARK_RADIUS = 0.55
_MAX_MISS = 0.25  # Between the centres of the object and of the mark.
_MAX_PUSH_LENGTH = 3.0
_GAP = 0.7  # This leaves room for closed fingers between any two objects.

_LAYOUT_ATTEMPTS = 30
_MAX_LIFT_M = 0.005
_MAX_DISTRACTOR_SHIFT_M = 0.02

_WORDINGS = Wordings(
    usual=(
        "Push the {thing} onto the {mark}.",
        "Slide the {thing} to the {mark}.",
        "Push the {thing} over to the {mark}.",
        "Without lifting it, move the {thing} onto the {mark}.",
        "Slide the {thing} across the table to the {mark}.",
    ),
    held_out=("Nudge the {thing} along until it is on the {mark}.", "Could you shove the {thing} onto the {mark}?"),
)


@register("push-object", seconds=40, fps=30)
class PushObject(SuiteTask):
    """Push the named object onto a mark, without lifting it."""

    settings_type = ClutterSettings
    settings: ClutterSettings

    def build(self, scene: Scene) -> None:
        """Add the objects and the mark, and the variables that remember a foul."""
        self.hand_width = hand_width(self.robot)
        self.target = scene.add(Item(_KINDS, friction=_FRICTION, target=True))
        self.others = [scene.add(Item(_KINDS, friction=_FRICTION)) for _ in range(self.settings.distractors)]
        self.distractors = scene.leave_alone(self.others)
        self.mark = scene.add(Marker(_MARK_RADIUS * self.hand_width, "gray", name="mark", words="grey mark"))
        self.touch = scene.contact(self.target, "robot")
        scene.variable("was_lifted", bool)
        scene.variable("pushed_distractor", bool)

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Put the object within a short push of the mark, and the distractors anywhere else, even between the two."""
        gap = _GAP * self.hand_width
        for _ in range(_LAYOUT_ATTEMPTS):
            scatter(setup, [self.mark, self.target], self.robot.workspace_of(self.arm.name), rng, gap=gap)
            if horizontal_distance(setup, self.target, self.mark) < _MAX_PUSH_LENGTH * self.hand_width:
                break
        scatter(setup, self.others, reachable_area(self.robot), rng, gap=gap, avoid=[self.mark, self.target])

    def instruction(self, setup: np.ndarray) -> str:
        """Name the object."""
        return phrase(setup, _WORDINGS, thing=self.target, mark=("mark", "grey mark", "grey circle", "grey spot"))

    def track(self, state: np.ndarray) -> None:
        """Remember if the object has left the table, or if a distractor has been pushed away."""
        state["was_lifted"] |= self.target.bottom(state) > self.scene.arena.table_height + _MAX_LIFT_M
        state["pushed_distractor"] |= self.distractors.shift(state) > _MAX_DISTRACTOR_SHIFT_M

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once the object stands still on the mark, untouched, and unless there has been a foul."""
        miss = horizontal_distance(state, self.target, self.mark)
        has_arrived = miss < _MAX_MISS * self.hand_width
        is_touched = self.touch.is_touching(state)
        is_settled = at_rest(state, self.target) & is_upright(state, self.target) & ~is_touched
        is_foul = state["was_lifted"] | state["pushed_distractor"] | self.distractors.were_taken(state)
        return Outcome(
            success=has_arrived & is_settled & ~is_foul,
            milestones={"touched": is_touched, "arrived": has_arrived},
            metrics={"distance": miss, "distractor_shift": self.distractors.shift(state)},
        )

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward being near the object, and having the object near the mark."""
        return {
            "reach": np.where(outcome.milestones["arrived"], 0.0, -0.5 * self.reach_distance(state, self.target)),
            "push": -outcome.metrics["distance"],
            "success": outcome.success.astype(float),
        }

    def expert(self) -> Sequence:
        """Push the object to well within the distance that counts."""
        push = Push(self.arm, self.target, self.mark, tolerance=0.7 * _MAX_MISS * self.hand_width)
        return Sequence(push, Retreat(self.arm))
