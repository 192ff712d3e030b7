"""The arm stacks one named block on another."""

import numpy as np

from manipkit.authoring import (
    ClutterSettings,
    EpisodeRng,
    Item,
    Outcome,
    Pick,
    Place,
    Retreat,
    Scene,
    Sequence,
    SuiteTask,
    Wordings,
    at_rest,
    horizontal_distance,
    on_top_of,
    phrase,
    reachable_area,
    register,
    scatter,
)
from manipkit.world.observer import Arrays

_BLOCKS = ("cube", "block")
_WORDINGS = Wordings(
    usual=(
        "Stack the {top} on the {base}.",
        "Put the {top} on top of the {base}.",
        "Place the {top} on the {base}.",
        "Pick up the {top} and stack it on the {base}.",
        "Set the {top} down on the {base}.",
    ),
    held_out=("Build a tower with the {base} below the {top}.", "Could you balance the {top} on the {base}?"),
)


@register("stack-blocks", seconds=40, fps=30)
class StackBlocks(SuiteTask):
    """Stack one named block on another, among blocks of other colours."""

    settings_type = ClutterSettings
    settings: ClutterSettings

    def build(self, scene: Scene) -> None:
        """Add the two blocks, and others."""
        self.top = scene.add(Item(_BLOCKS, target=True))
        self.base = scene.add(Item(_BLOCKS, name="base_block"))
        self.target = self.top  # An evaluation then knows that taking the base is a mistake.
        self.distractors = scene.leave_alone([scene.add(Item(_BLOCKS)) for _ in range(self.settings.distractors)])

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Scatter the blocks."""
        scatter(setup, [self.base, self.top, *self.distractors], reachable_area(self.robot), rng)

    def instruction(self, setup: np.ndarray) -> str:
        """Name the two blocks."""
        return phrase(setup, _WORDINGS, top=self.top, base=self.base)

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once the stack stands by itself, if no other block was taken."""
        is_stacked = on_top_of(state, self.top, self.base)
        stands = is_stacked & self.is_let_go(state, self.top) & at_rest(state, self.base)
        return Outcome(
            success=stands & ~self.distractors.were_taken(state),
            milestones={"grasped": self.is_held(state, self.top), "stacked": is_stacked},
            metrics={
                "distance": np.hypot(
                    horizontal_distance(state, self.top, self.base), self.top.bottom(state) - self.base.top(state)
                ),
                "distractor_shift": self.distractors.shift(state),
            },
        )

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward bringing the block onto the other."""
        progress = self.carrying_rewards(state, self.top, outcome.metrics["distance"], outcome.milestones["stacked"])
        return progress | {"success": outcome.success.astype(float)}

    def expert(self) -> Sequence:
        """Pick and place."""
        return Sequence(Pick(self.arm, self.top), Place(self.arm, self.top, onto=self.base), Retreat(self.arm))
