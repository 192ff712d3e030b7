"""The arm picks up the named ring, and puts it over a peg."""

import numpy as np

from manipkit.authoring import (
    ClutterSettings,
    EpisodeRng,
    Insert,
    Outcome,
    Pick,
    Post,
    Retreat,
    Ring,
    Scene,
    Sequence,
    SuiteTask,
    Wordings,
    insertion,
    is_inserted,
    phrase,
    reachable_area,
    register,
    scatter,
    vary_set,
)
from manipkit.scene.items import hand_width
from manipkit.scene.mating import lower_end
from manipkit.skills.rules import norm
from manipkit.world.observer import Arrays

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
class RingOnPeg(SuiteTask):
    """Put the named ring over an upright peg."""

    settings_type = ClutterSettings
    settings: ClutterSettings

    def build(self, scene: Scene) -> None:
        """Add the post, and rings that all fit over it."""
        width = hand_width(self.robot)
        hole_radius = _HOLE_RADIUS * width
        self.post = scene.add(Post(hole_radius - CLEARANCE_M, _PLATE_RADIUS * width, _POST_HEIGHT * width, name="post"))
        size = (hole_radius, _RING_RADIUS * width, _RING_HEIGHT * width)
        self.target = scene.add(Ring(*size, name="target"))
        others = [scene.add(Ring(*size, name=f"ring{number + 1}")) for number in range(self.settings.distractors)]
        self.distractors = scene.leave_alone(others)
        self.rings = [self.target, *others]

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Draw the parts' colours and sizes, and scatter the parts."""
        vary_set(setup, [self.post, *self.rings], rng.stream("parts"))
        gap = _GAP * hand_width(self.robot)
        scatter(setup, [self.post], self.robot.workspace_of(self.arm.name), rng)
        scatter(setup, self.rings, reachable_area(self.robot), rng, gap=gap, avoid=[self.post])

    def instruction(self, setup: np.ndarray) -> str:
        """Name the ring by its colour."""
        return phrase(setup, _WORDINGS, ring=self.target, post=self.post)

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once the ring lies still at the foot of the post, untouched, unless another ring has been taken."""
        depth = insertion(state, self.target, self.post)
        is_seated = is_inserted(state, self.target, self.post)
        return Outcome(
            success=is_seated & self.is_let_go(state, self.target) & ~self.distractors.were_taken(state),
            milestones={"grasped": self.is_held(state, self.target), "entered": depth > 0, "seated": is_seated},
            metrics={"insertion": depth, "distractor_shift": self.distractors.shift(state)},
        )

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward being near the ring, having the ring near the post, and how far down the post the ring is."""
        remaining = norm(lower_end(state, self.target) - self.post.position(state))
        return self.carrying_rewards(state, self.target, remaining, outcome.milestones["entered"]) | {
            "insert": 0.5 * outcome.metrics["insertion"],
            "success": outcome.success.astype(float),
        }

    def expert(self) -> Sequence:
        """Pick and insert."""
        insert = Insert(self.arm, self.target, over=self.post, tolerance=CLEARANCE_M)
        return Sequence(Pick(self.arm, self.target), insert, Retreat(self.arm))
