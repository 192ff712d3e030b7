"""The arm sorts objects into two bins by their colours."""

import numpy as np

from manipkit.authoring import (
    COMPACT,
    ITEM_COLORS,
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

_BIN_OF_OBJECT = (0, 1, 0)
_WORDINGS = Wordings(
    usual=(
        "Sort the {first} and the {second} objects into the bins of their colours.",
        "Put the {first} things in the {first} bin, and the {second} one in the {second} bin.",
        "Put each {first} or {second} object in the bin of the same colour.",
        "Sort the {second} and the {first} things by colour.",
    ),
    held_out=(
        "Whatever is {first} or {second} goes in the matching bin.",
        "Could you separate the {first} things from the {second} one, into their bins?",
    ),
)


@register("sort-objects", seconds=90, fps=30)
class SortObjects(SuiteTask):
    """Put three objects in the bins of their colours, and leave one of another colour."""

    def build(self, scene: Scene) -> None:
        """Add the bins, the objects to sort, and one that belongs in neither bin."""
        self.bins = [
            scene.add(Item("bin", scale=1.15, fixed=True, name="bin")),
            scene.add(Item("bin", scale=0.9, fixed=True, name="bin2")),
        ]
        things = [scene.add(Item(COMPACT, target=index == 0)) for index in range(len(_BIN_OF_OBJECT))]
        self.pairs = [(thing, self.bins[index]) for thing, index in zip(things, _BIN_OF_OBJECT, strict=True)]
        self.stray = scene.add(Item(COMPACT, name="stray"))
        self.distractors = scene.leave_alone([self.stray])

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Give each bin and its objects a colour, and scatter them all."""
        first_thing, _ = self.pairs[0]
        first_color = first_thing.color(setup)
        other_colors = [color for color in ITEM_COLORS if color != first_color]
        second_color, stray_color, *_ = rng.permutation(other_colors).tolist()
        for bin_, color in zip(self.bins, (first_color, second_color), strict=True):
            bin_.draw(setup, rng, colors=color)
        for thing, bin_ in self.pairs:
            thing.draw(setup, rng, colors=bin_.color(setup))
        self.stray.draw(setup, rng, colors=stray_color)
        things = [thing for thing, _ in self.pairs]
        scatter(setup, [*self.bins, *things, self.stray], reachable_area(self.robot), rng)

    def instruction(self, setup: np.ndarray) -> str:
        """Name the two colours."""
        first, second = (bin_.color(setup) for bin_ in self.bins)
        return phrase(setup, _WORDINGS, first=first, second=second)

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once every object has been let go in its bin, if the stray one was not taken."""
        sorted_count = np.sum([inside(state, thing, bin_) for thing, bin_ in self.pairs], axis=0)
        are_let_go = np.all([self.is_let_go(state, thing) for thing, _ in self.pairs], axis=0)
        return Outcome(
            success=(sorted_count == len(self.pairs)) & are_let_go & ~self.distractors.were_taken(state),
            milestones={f"sorted_{count}": sorted_count >= count for count in range(1, len(self.pairs) + 1)},
            metrics={"distractor_shift": self.distractors.shift(state)},
        )

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward bringing each object to its bin."""
        return self.stowing_rewards(state, self.pairs) | {"success": outcome.success.astype(float)}

    def expert(self) -> Sequence:
        """Stow one object after another."""
        return Sequence(*(Stow(self.arm, thing, bin_) for thing, bin_ in self.pairs), Retreat(self.arm))
