"""The arm picks up the named ring, and puts it over a peg."""

import numpy as np

from manipkit.authoring import (
    EpisodeRng,
    Insert,
    Pick,
    Post,
    Retreat,
    Ring,
    Scene,
    Sequence,
    Wordings,
    hand_width,
    phrase,
    reachable_area,
    register,
    scatter,
    vary_set,
)
from manipkit.tabletop.insertion import InsertionTask

CLEARANCE_M = 0.002
"""How much larger the radius of a ring's hole is than that of the peg, at their nominal size."""

# These lengths are in hand widths.
_RING_RADIUS = 0.32
_HOLE_RADIUS = 0.17
_RING_HEIGHT = 0.24
_PLATE_RADIUS = 0.42
_POST_HEIGHT = 0.55  # The palm must clear the post while the fingers set the ring down.
_GAP = 0.55  # This leaves room for open fingers between any two parts.

_WORDINGS = Wordings(
    usual=(
        "Put the {ring} on the {post}.",
        "Slide the {ring} over the {post}.",
        "Pick up the {ring} and put it over the {post}.",
        "Place the {ring} onto the {post}.",
        "Take the {ring} and lower it over the {post}.",
    ),
    held_out=("The {ring} goes on the {post}.", "Could you thread the {ring} onto the {post}?"),
)


@register("ring-on-peg", seconds=45, fps=30)
class RingOnPeg(InsertionTask):
    """Put the named ring over an upright peg."""

    def build(self, scene: Scene) -> None:
        """Add the post, and rings that all fit over it."""
        width = hand_width(self.robot)
        hole_radius = _HOLE_RADIUS * width
        self.mate = scene.add(Post(hole_radius - CLEARANCE_M, _PLATE_RADIUS * width, _POST_HEIGHT * width, name="post"))
        size = (hole_radius, _RING_RADIUS * width, _RING_HEIGHT * width)
        self.target = scene.add(Ring(*size, name="target"))
        others = [scene.add(Ring(*size, name=f"ring{number + 1}")) for number in range(self.settings.distractors)]
        self.distractors = scene.leave_alone(others)
        self.rings = [self.target, *others]

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Draw the parts' colours and sizes, and scatter the parts."""
        vary_set(setup, [self.mate, *self.rings], rng.stream("parts"))
        gap = _GAP * hand_width(self.robot)
        scatter(setup, [self.mate], self.robot.workspace_of(self.arm.name), rng)
        scatter(setup, self.rings, reachable_area(self.robot), rng, gap=gap, avoid=[self.mate])

    def instruction(self, setup: np.ndarray) -> str:
        """Name the ring by its colour."""
        return phrase(setup, _WORDINGS, ring=self.target, post=self.mate)

    def expert(self) -> Sequence:
        """Pick and insert."""
        insert = Insert(self.arm, self.target, over=self.mate, tolerance=CLEARANCE_M)
        return Sequence(Pick(self.arm, self.target), insert, Retreat(self.arm))
