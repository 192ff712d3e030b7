"""What the tasks share in which one part goes into or over another."""

import numpy as np

from manipkit.scene.distractors import Distractors
from manipkit.scene.mating import MatingPart, insertion, is_inserted, lower_end
from manipkit.tabletop.suite import ClutterSettings, SuiteTask
from manipkit.world.observer import Arrays
from manipkit.world.task import Outcome


class InsertionTask(SuiteTask):
    """Judges and rewards seating the part `target` in or on the part `mate`. A subclass adds the parts in `build`."""

    settings_type = ClutterSettings
    settings: ClutterSettings

    target: MatingPart
    mate: MatingPart
    distractors: Distractors

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once the part rests untouched on its mate's floor, unless another part has been taken."""
        depth = insertion(state, self.target, self.mate)
        is_seated = is_inserted(state, self.target, self.mate)
        return Outcome(
            success=is_seated & self.is_let_go(state, self.target) & ~self.distractors.were_taken(state),
            milestones={"grasped": self.is_held(state, self.target), "entered": depth > 0, "seated": is_seated},
            metrics={"insertion": depth, "distractor_shift": self.distractors.shift(state)},
        )

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward being near the part, having the part's lower end near its mate, and how far in the part is."""
        remaining = np.linalg.norm(lower_end(state, self.target) - self.mate.position(state), axis=1)
        return self.carrying_rewards(state, self.target, remaining, outcome.milestones["entered"]) | {
            "insert": 0.5 * outcome.metrics["insertion"],
            "success": outcome.success.astype(float),
        }
