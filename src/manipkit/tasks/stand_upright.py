"""The arm stands a lying bottle or can on its base."""

from dataclasses import replace

import numpy as np

from manipkit.authoring import (
    KINDS,
    EpisodeRng,
    Item,
    Outcome,
    Retreat,
    Scene,
    Sequence,
    StandUp,
    SuiteTask,
    Wordings,
    hand_width,
    is_upright,
    phrase,
    poses,
    reachable_area,
    register,
    scatter,
    standing_spot,
)
from manipkit.world.observer import Arrays

# Sizes are in hand widths. Both kinds are taller than usual, so that a level hand can stand them on the table.
_TALL_KINDS = (replace(KINDS["can"], height=(1.0, 1.15)), replace(KINDS["bottle"], height=(1.2, 1.45)))
_LOW_KINDS = ("cube", "block", "book", "spool")
_GAP = 0.6

_MAX_TILT_RAD = 0.05
_MAX_HOVER_M = 0.002
_LIFTED_M = 0.01

_WORDINGS = Wordings(
    usual=(
        "Stand the {thing} up.",
        "Stand the {thing} upright.",
        "Set the {thing} upright.",
        "Stand the {thing} on its base.",
        "Pick up the {thing} and stand it up.",
        "Put the {thing} upright on the table.",
    ),
    held_out=(
        "The {thing} has fallen over, so stand it up again.",
        "Turn the {thing} the right way up.",
        "Could you get the {thing} standing?",
    ),
)


@register("stand-upright", seconds=40, fps=30)
class StandUpright(SuiteTask):
    """Stand the named bottle or can, which lies on its side, on its base."""

    def build(self, scene: Scene) -> None:
        """Add two bottles or cans, two other items, and the place where the expert stands the named one."""
        self.target = scene.add(Item(_TALL_KINDS, target=True))
        self.rival = scene.add(Item(_TALL_KINDS, name="rival"))
        self.others = [scene.add(Item(_LOW_KINDS)) for _ in range(2)]
        self.distractors = scene.leave_alone([self.rival, *self.others])
        scene.variable("spot", shape=2)

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Lay both bottles or cans down in any direction, and scatter them with the other items."""
        self.target.lay_down(setup)
        self.rival.lay_down(setup)
        things = [self.target, self.rival, *self.others]
        scatter(setup, things, reachable_area(self.robot), rng, gap=_GAP * hand_width(self.robot))
        setup["spot"] = standing_spot(self.arm, setup, self.target, [self.rival, *self.others])

    def instruction(self, setup: np.ndarray) -> str:
        """Name the bottle or the can."""
        return phrase(setup, _WORDINGS, thing=self.target)

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once the named object, and not the other, stands still on the table with no finger on it."""
        height = self.target.bottom(state) - self.scene.arena.table_height
        is_standing = is_upright(state, self.target, _MAX_TILT_RAD) & (np.abs(height) < _MAX_HOVER_M)
        is_mistaken = self.distractors.were_taken(state) | is_upright(state, self.rival)
        is_held = self.is_held(state, self.target)
        axis = poses.rotate(self.target.orientation(state), (0.0, 0.0, 1.0))
        return Outcome(
            success=is_standing & self.is_let_go(state, self.target) & ~is_mistaken,
            milestones={"grasped": is_held, "lifted": is_held & (height > _LIFTED_M), "standing": is_standing},
            metrics={"tilt": np.arccos(axis[:, 2].clip(-1, 1)), "distractor_shift": self.distractors.shift(state)},
        )

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward being near the object, and having the object upright and on the table."""
        # This is the arc along which the object's top has yet to swing.
        remaining = outcome.metrics["tilt"] * self.target.size(state)[:, 2]
        terms = self.carrying_rewards(state, self.target, remaining, outcome.milestones["standing"])
        return terms | {"success": outcome.success.astype(float)}

    def expert(self) -> Sequence:
        """Stand the object on the free spot, and return to rest."""
        return Sequence(StandUp(self.arm, self.target, lambda state: state["spot"]), Retreat(self.arm))
