"""The arm clears several objects into a bin, and leaves the one that the instruction names."""

import numpy as np

from manipkit.authoring import (
    COMPACT,
    EpisodeRng,
    Item,
    Outcome,
    Retreat,
    Scene,
    Sequence,
    Stow,
    SuiteTask,
    Wordings,
    inside,
    phrase,
    reachable_area,
    register,
    scatter,
)
from manipkit.world.observer import Arrays

_OBJECTS = 3
_BIN_SCALE = 1.35
_WORDINGS = Wordings(
    usual=(
        "Put everything except the {kept} {bin:in}.",
        "Clear the table {bin:into}, but leave the {kept}.",
        "Leave the {kept}, and put all the other things {bin:in}.",
        "Move all objects but the {kept} {bin:into}.",
    ),
    held_out=("Only the {kept} stays out. The rest goes {bin:in}.", "Could you tidy all but the {kept} {bin:into}?"),
)


@register("clear-table", seconds=90, fps=30)
class ClearTable(SuiteTask):
    """Put three objects in a bin, and leave the named one where it is."""

    def build(self, scene: Scene) -> None:
        """Add the bin, the objects to clear, and the one to leave."""
        self.bin = scene.add(Item("bin", scale=_BIN_SCALE, fixed=True, name="bin"))
        self.kept = scene.add(Item(COMPACT, target=True, name="kept"))
        self.things = [scene.add(Item(COMPACT)) for _ in range(_OBJECTS)]
        self.distractors = scene.leave_alone([self.kept])

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Scatter the bin and the objects."""
        scatter(setup, [self.bin, self.kept, *self.things], reachable_area(self.robot), rng)

    def instruction(self, setup: np.ndarray) -> str:
        """Name the object to leave."""
        return phrase(setup, _WORDINGS, kept=self.kept, bin=self.bin)

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once every object but the named one has been let go in the bin."""
        cleared = np.sum([inside(state, thing, self.bin) for thing in self.things], axis=0)
        are_let_go = np.all([self.is_let_go(state, thing) for thing in self.things], axis=0)
        is_left = ~self.distractors.were_taken(state) & ~inside(state, self.kept, self.bin)
        return Outcome(
            success=(cleared == _OBJECTS) & are_let_go & is_left,
            milestones={f"cleared_{count}": cleared >= count for count in range(1, _OBJECTS + 1)},
            metrics={"distractor_shift": self.distractors.shift(state)},
        )

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward bringing each object to the bin."""
        progress = self.stowing_rewards(state, [(thing, self.bin) for thing in self.things])
        return progress | {"success": outcome.success.astype(float)}

    def expert(self) -> Sequence:
        """Stow one object after another."""
        return Sequence(*(Stow(self.arm, thing, self.bin) for thing in self.things), Retreat(self.arm))
