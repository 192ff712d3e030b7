"""The arm presses one of three buttons, which the instruction names by its colour."""

import numpy as np

from manipkit.authoring import (
    LOW_KINDS,
    Button,
    ClutterSettings,
    EpisodeRng,
    Item,
    Observations,
    Outcome,
    Press,
    Retreat,
    Scene,
    Sequence,
    SuiteTask,
    Term,
    Wordings,
    at_rest,
    draw_props,
    has_moved_another,
    joint_position,
    phrase,
    reachable_area,
    register,
    scatter,
)
from manipkit.world.observer import Arrays

_BUTTONS = 3
_GAP_M = 0.02
_NEAR_M = 0.04  # The fingers are at the button within this distance.
_MAX_WRONG_TRAVEL_M = Button.TRAVEL_M / 2  # Pressing another button farther than this fails the episode.
_RELEASED_M = 0.0005

_WORDINGS = Wordings(
    usual=(
        "Press the {button}.",
        "Push the {button}.",
        "Press the {button} once.",
        "Push down on the {button}.",
        "Press the {button} and let go.",
        "Tap the {button}.",
    ),
    held_out=(
        "Give the {button} a push.",
        "Could you hit the {button}?",
        "Make the {button} light up.",
    ),
)


@register("press-button", seconds=15, fps=30)
class PressButton(SuiteTask):
    """Press the button of the named colour, and no other."""

    settings_type = ClutterSettings
    settings: ClutterSettings

    def build(self, scene: Scene) -> None:
        """Add the buttons, of which each episode picks one, and some loose items."""
        # The buttons do not grow with the gripper, or a hand that wanders would too often press the right one.
        self.buttons = [scene.add(Button(f"button{number + 1}")) for number in range(_BUTTONS)]
        self.target = scene.choice("target", [button.cap for button in self.buttons])
        self.distractors = scene.leave_alone([scene.add(Item(LOW_KINDS)) for _ in range(self.settings.distractors)])

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Draw the buttons' sizes, springs and colours, and scatter them among the items."""
        draw_props(setup, self.buttons, rng.stream("props"))
        scatter(setup, [*self.buttons, *self.distractors], reachable_area(self.robot), rng, gap=_GAP_M)

    def instruction(self, setup: np.ndarray) -> str:
        """Name the button."""
        return phrase(setup, _WORDINGS, button=self.target)

    def track(self, state: np.ndarray) -> None:
        """Have the buttons note how far they have been pressed."""
        for button in self.buttons:
            button.track(state)

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once the named button has lit up and sprung back, unless another has been pressed."""
        is_pressed = self._is_pressed(state)
        is_released = (joint_position(state, self.target) < _RELEASED_M) & at_rest(state, self.target)
        is_wrong = has_moved_another(state, self.target, _MAX_WRONG_TRAVEL_M) | self.distractors.were_taken(state)
        reach = self.reach_distance(state, self.target)
        return Outcome(
            success=is_pressed & is_released & ~is_wrong,
            milestones={"reached": reach < _NEAR_M, "pressed": is_pressed},
            metrics={
                "reach": reach,
                "mistake": is_wrong.astype(float),
                "distractor_shift": self.distractors.shift(state),
            },
        )

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward being near the button until it has lit up, and pressing it."""
        is_pressed = outcome.milestones["pressed"]
        return {
            "reach": np.where(is_pressed, 0.0, -outcome.metrics["reach"]),
            "press": np.where(is_pressed, 1.0, joint_position(state, self.target) / Button.TRAVEL_M),
            "mistake": -outcome.metrics["mistake"],
            "success": outcome.success.astype(float),
        }

    def observations(self) -> Observations:
        """Also observe which lamps are lit."""
        names = tuple(button.name for button in self.buttons)
        lamps = Term("lamps", lambda state: self._lamps(state).astype(float), components=names, unit="", frame=None)
        return Observations([*super().observations().terms, lamps])

    def expert(self) -> Sequence:
        """Press the button until its lamp is lit."""
        return Sequence(Press(self.arm, self.target, until=self._is_pressed), Retreat(self.arm))

    def _lamps(self, state: np.ndarray) -> np.ndarray:
        return np.column_stack([button.is_lit(state) for button in self.buttons])

    def _is_pressed(self, state: np.ndarray) -> np.ndarray:
        return self._lamps(state)[np.arange(len(state)), self.target.index(state)]
