"""The arm opens a drawer, puts an object in it, and closes it. The instruction names the object and the drawer."""

import numpy as np

from manipkit.authoring import (
    Chest,
    ClutterSettings,
    EpisodeRng,
    Item,
    Outcome,
    Pick,
    Place,
    Pull,
    Retreat,
    Scene,
    Sequence,
    SuiteTask,
    Wordings,
    at_rest,
    draw_props,
    has_moved_another,
    inside,
    joint_position,
    phrase,
    prop_size,
    register,
    scatter,
)
from manipkit.scene.fitting import look_closer
from manipkit.skills.rules import norm
from manipkit.world.observer import Arrays

# Items of these kinds, at this scale, are low enough for a drawer to close over them.
_KINDS = ("cube", "block", "ball", "spool", "book")
_ITEM_SCALE = 0.67
_OPEN_SHARE = 0.8  # Of the drawer's travel.
_SHUT_M = 0.006
_STAGE_REWARD = 0.5  # This outweighs the longer reach that the next stage begins with.
_MAX_WRONG_TRAVEL_M = 0.01  # Opening the other drawer farther than this fails the episode.

_WORDINGS = Wordings(
    usual=(
        "Put the {thing} in the {drawer} and close it.",
        "Open the {drawer}, put the {thing} in it, and close it.",
        "Put the {thing} away in the {drawer}, and shut the drawer.",
        "Place the {thing} inside the {drawer}, then close the drawer.",
        "Store the {thing} in the {drawer} and push it shut.",
    ),
    held_out=(
        "Shut the {thing} away in the {drawer}.",
        "The {thing} belongs in the {drawer}, which should end up closed.",
    ),
)


@register("put-in-drawer", seconds=60, fps=30)
class PutInDrawer(SuiteTask):
    """Open the named drawer, put the named object in it, and close it."""

    settings_type = ClutterSettings
    settings: ClutterSettings

    def build(self, scene: Scene) -> None:
        """Add the chest, of whose drawers each episode picks one, and the objects."""
        self.chest = scene.add(Chest(size=prop_size(self.robot), drawers=2))
        self.drawer = scene.choice("drawer", self.chest.drawers)
        self.target = scene.add(Item(_KINDS, scale=_ITEM_SCALE, target=True))
        others = [scene.add(Item(_KINDS, scale=_ITEM_SCALE)) for _ in range(self.settings.distractors)]
        self.distractors = scene.leave_alone(others)
        if self.robot.is_clamped:
            look_closer(scene, share=0.86, elevation_deg=52)
        else:
            look_closer(scene, share=0.72, elevation_deg=63)

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Stand the chest to one side, and scatter the objects on the other."""
        draw_props(setup, [self.chest], rng.stream("props"))
        other_side = self.chest.stand_aside(setup, self.robot, rng)
        scatter(setup, [self.target, *self.distractors], other_side, rng)

    def instruction(self, setup: np.ndarray) -> str:
        """Name the object and the drawer."""
        return phrase(setup, _WORDINGS, thing=self.target, drawer=self.drawer)

    def track(self, state: np.ndarray) -> None:
        """Have the chest note how far each drawer has been opened."""
        self.chest.track(state)

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once the object lies still in the shut drawer, and the handle is let go."""
        travel = joint_position(state, self.drawer)
        is_placed = inside(state, self.target, self.drawer)
        is_closed = is_placed & (travel < _SHUT_M)
        is_wrong = has_moved_another(state, self.drawer, _MAX_WRONG_TRAVEL_M) | self.distractors.were_taken(state)
        return Outcome(
            success=is_closed & self.is_let_go(state, self.drawer) & at_rest(state, self.target) & ~is_wrong,
            milestones={
                "opened": self._is_open(state),
                "grasped": self.is_held(state, self.target),
                "placed": is_placed,
                "closed": is_closed,
            },
            metrics={
                "open_share": travel / self.chest.travel,
                "mistake": is_wrong.astype(float),
                "distractor_shift": self.distractors.shift(state),
            },
        )

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward opening the drawer, then bringing the object to it, and then closing it. Each stage keeps its gain."""
        is_placed = outcome.milestones["placed"]
        opening = outcome.metrics["open_share"]
        remaining = norm(self.target.center(state) - self.drawer.center(state))
        terms = self.carrying_rewards(state, self.target, remaining, is_placed)
        needs_handle = is_placed | ~outcome.milestones["opened"]
        to_handle = norm(self.drawer.position(state) - self.arm.grasp_position(state))
        return terms | {
            "reach": np.where(needs_handle, -to_handle, terms["reach"]),
            "open": np.where(is_placed, 1.0, opening),
            "close": np.where(is_placed, 1 - opening, 0.0),
            "stages": _STAGE_REWARD * np.where(is_placed, 2, outcome.milestones["opened"]),
            "mistake": -outcome.metrics["mistake"],
            "success": outcome.success.astype(float),
        }

    def expert(self) -> Sequence:
        """Open the drawer, pick and place the object, and push the drawer shut."""
        arm = self.arm
        return Sequence(
            Pull(arm, self.drawer, unless=self._needs_no_opening),
            Pick(arm, self.target),
            Place(arm, self.target, into=self.drawer),
            Pull(arm, self.drawer, to=0),
            Retreat(arm),
        )

    def _is_open(self, state: np.ndarray) -> np.ndarray:
        return joint_position(state, self.drawer) > _OPEN_SHARE * self.chest.travel

    def _needs_no_opening(self, state: np.ndarray) -> np.ndarray:
        """Mark where the drawer holds the object already, or the hand does and has only nudged the drawer."""
        return inside(state, self.target, self.drawer) | (self._is_open(state) & self.is_held(state, self.target))
