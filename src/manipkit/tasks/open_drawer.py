"""The arm opens one of the three drawers of a small chest, which the instruction names by its colour."""

import numpy as np

from manipkit.authoring import (
    LOW_KINDS,
    Chest,
    ClutterSettings,
    EpisodeRng,
    Item,
    Outcome,
    Pull,
    Retreat,
    Scene,
    Sequence,
    SuiteTask,
    Wordings,
    draw_props,
    has_moved_another,
    joint_position,
    phrase,
    prop_size,
    register,
    scatter,
)
from manipkit.skills.rules import norm
from manipkit.world.observer import Arrays

_GAP_M = 0.01
_OPEN_SHARE = 0.8  # Of the drawer's travel.
_MAX_WRONG_TRAVEL_M = 0.01  # Opening another drawer farther than this fails the episode.

_WORDINGS = Wordings(
    usual=(
        "Open the {drawer}.",
        "Pull the {drawer} open.",
        "Pull out the {drawer}.",
        "Slide the {drawer} open.",
        "Open the {drawer} all the way.",
        "Grab the handle of the {drawer} and pull it out.",
    ),
    held_out=(
        "Draw out the {drawer}.",
        "Could you get the {drawer} open?",
        "The {drawer} needs opening.",
    ),
)


@register("open-drawer", seconds=25, fps=30)
class OpenDrawer(SuiteTask):
    """Open the drawer of the named colour, and no other."""

    settings_type = ClutterSettings
    settings: ClutterSettings

    def build(self, scene: Scene) -> None:
        """Add the chest, of whose drawers each episode picks one, and some loose items."""
        self.chest = scene.add(Chest(size=prop_size(self.robot), drawers=3))
        self.target = scene.choice("target", self.chest.drawers)
        self.distractors = scene.leave_alone([scene.add(Item(LOW_KINDS)) for _ in range(self.settings.distractors)])

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Draw the chest's size, friction and colours, stand it to one side, and scatter the items on the other."""
        draw_props(setup, [self.chest], rng.stream("props"))
        other_side = self.chest.stand_aside(setup, self.robot, rng)
        scatter(setup, list(self.distractors), other_side, rng, gap=_GAP_M)

    def instruction(self, setup: np.ndarray) -> str:
        """Name the drawer."""
        return phrase(setup, _WORDINGS, drawer=self.target)

    def track(self, state: np.ndarray) -> None:
        """Have the chest note how far each drawer has been opened."""
        self.chest.track(state)

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once the drawer stands open and is let go, unless another has been opened."""
        opening = joint_position(state, self.target) / self.chest.travel
        is_open = opening > _OPEN_SHARE
        is_wrong = has_moved_another(state, self.target, _MAX_WRONG_TRAVEL_M) | self.distractors.were_taken(state)
        return Outcome(
            success=is_open & self.is_let_go(state, self.target) & ~is_wrong,
            milestones={"grasped": self.is_held(state, self.target), "opened": is_open},
            metrics={
                "open_share": opening,
                "mistake": is_wrong.astype(float),
                "distractor_shift": self.distractors.shift(state),
            },
        )

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward being near the handle until the drawer is open, and opening it."""
        reach = norm(self.arm.grasp_position(state) - self.target.position(state))
        return {
            "reach": np.where(outcome.milestones["opened"], 0.0, -reach),
            "open": outcome.metrics["open_share"],
            "mistake": -outcome.metrics["mistake"],
            "success": outcome.success.astype(float),
        }

    def expert(self) -> Sequence:
        """Pull the drawer all the way out."""
        return Sequence(Pull(self.arm, self.target), Retreat(self.arm))
