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
_AT_HANDLE_M = 0.03  # Fingers that hold the chest within this distance of the handle are taken to hold the handle.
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


@register("open-drawer", seconds=20, fps=30)
class OpenDrawer(SuiteTask):
    """Open the drawer of the named colour by its handle, and no other."""

    settings_type = ClutterSettings
    settings: ClutterSettings

    def build(self, scene: Scene) -> None:
        """Add the chest, of whose drawers each episode picks one, and some loose items."""
        self.chest = scene.add(Chest(size=prop_size(self.robot), drawers=3))
        self.target = scene.choice("target", self.chest.drawers)
        scene.variable("has_held_handle", bool)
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
        """Have the chest note how far each drawer has been opened, and note whether the handle has been held."""
        self.chest.track(state)
        is_at_handle = self._to_handle(state) < _AT_HANDLE_M
        state["has_held_handle"] |= is_at_handle & self.is_held(state, self.target)

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once the drawer stands open and is let go, unless another has been opened.

        The handle must have been held, since a hand that wanders may hook a drawer open by chance.
        """
        was_grasped = state["has_held_handle"].copy()
        opening = joint_position(state, self.target) / self.chest.travel
        is_open = opening > _OPEN_SHARE
        is_wrong = has_moved_another(state, self.target, _MAX_WRONG_TRAVEL_M) | self.distractors.were_taken(state)
        return Outcome(
            success=was_grasped & is_open & self.is_let_go(state, self.target) & ~is_wrong,
            milestones={"grasped": was_grasped, "opened": is_open},
            metrics={
                "open_share": opening,
                "mistake": is_wrong.astype(float),
                "distractor_shift": self.distractors.shift(state),
            },
        )

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward being near the handle until the drawer is open, and opening it."""
        return {
            "reach": np.where(outcome.milestones["opened"], 0.0, -self._to_handle(state)),
            "open": outcome.metrics["open_share"],
            "mistake": -outcome.metrics["mistake"],
            "success": outcome.success.astype(float),
        }

    def expert(self) -> Sequence:
        """Pull the drawer all the way out."""
        return Sequence(Pull(self.arm, self.target), Retreat(self.arm))

    def _to_handle(self, state: np.ndarray) -> np.ndarray:
        return norm(self.arm.grasp_position(state) - self.target.position(state))
