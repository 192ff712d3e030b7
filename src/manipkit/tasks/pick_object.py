"""The arm picks up the object that the instruction names."""

import numpy as np

from manipkit.authoring import (
    PICK_UP,
    ClutterSettings,
    EpisodeRng,
    Item,
    Lift,
    Outcome,
    Pick,
    Scene,
    Sequence,
    SuiteTask,
    at_rest,
    phrase,
    reachable_area,
    register,
    scatter,
)
from manipkit.world.observer import Arrays

_HEIGHT_M = 0.1  # How far above the table the object must be held by the UR5e. A smaller arm lifts it less.
_EXPERTS_HEIGHT_SHARE = 1.25


@register("pick-object", seconds=25, fps=30)
class PickObject(SuiteTask):
    """Pick up the named object from among others, and hold it still."""

    settings_type = ClutterSettings
    settings: ClutterSettings

    def build(self, scene: Scene) -> None:
        """Add the object and the distractors."""
        self.target = scene.add(Item(target=True))
        self.distractors = scene.leave_alone([scene.add(Item()) for _ in range(self.settings.distractors)])
        self.height = _HEIGHT_M * self.robot.scale

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Scatter the objects."""
        scatter(setup, [self.target, *self.distractors], reachable_area(self.robot), rng)

    def instruction(self, setup: np.ndarray) -> str:
        """Name the object."""
        return phrase(setup, PICK_UP, thing=self.target)

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once the object is held high and still, if no other was taken."""
        height = self.target.bottom(state) - self.scene.arena.table_height
        is_held = self.is_held(state, self.target)
        is_lifted = is_held & (height > self.height)
        return Outcome(
            success=is_lifted & at_rest(state, self.target) & ~self.distractors.were_taken(state),
            milestones={"grasped": is_held, "lifted": is_lifted},
            metrics={"height": height, "distractor_shift": self.distractors.shift(state)},
        )

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward being near the object, holding it, and raising it."""
        return {
            "reach": -self.reach_distance(state, self.target),
            "grasp": outcome.milestones["grasped"] / 4,
            "lift": (outcome.metrics["height"] / self.height).clip(0, 1) / 4,
            "success": outcome.success.astype(float),
        }

    def expert(self) -> Sequence:
        """Pick and lift."""
        return Sequence(Pick(self.arm, self.target), Lift(self.arm, self.target, _EXPERTS_HEIGHT_SHARE * self.height))
