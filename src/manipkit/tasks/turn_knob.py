"""The arm gives one of three knobs a quarter turn. The instruction names the knob's colour, and the direction."""

import math

import numpy as np

from manipkit.authoring import (
    LOW_KINDS,
    ClutterSettings,
    EpisodeRng,
    Item,
    Knob,
    Observations,
    Outcome,
    Retreat,
    Role,
    Scene,
    Sequence,
    SuiteTask,
    Term,
    Turn,
    Wordings,
    draw_props,
    has_moved_another,
    joint_position,
    phrase,
    prop_size,
    reachable_area,
    register,
    scatter,
)
from manipkit.world.observer import Arrays

_KNOBS = 3
_GAP_M = 0.02
_QUARTER_TURN_RAD = math.pi / 2
_TOLERANCE_RAD = math.radians(12)
_MAX_WRONG_TURN_RAD = math.radians(20)  # Turning another knob this far, or this one the wrong way, fails the episode.

_CLOCKWISE = ("clockwise", "to the right")
_ANTICLOCKWISE = ("anticlockwise", "counterclockwise", "to the left")
_WORDINGS = Wordings(
    usual=(
        "Turn the {knob} a quarter turn {direction}.",
        "Turn the {knob} {direction} to the next mark.",
        "Rotate the {knob} 90 degrees {direction}.",
        "Give the {knob} a quarter turn {direction}.",
        "Twist the {knob} {direction} by 90 degrees.",
    ),
    held_out=(
        "The {knob} needs a quarter turn {direction}.",
        "Could you turn the {knob} {direction} through a right angle?",
    ),
)


@register("turn-knob", seconds=25, fps=30)
class TurnKnob(SuiteTask):
    """Give the knob of the named colour a quarter turn, clockwise or anticlockwise."""

    settings_type = ClutterSettings
    settings: ClutterSettings

    def build(self, scene: Scene) -> None:
        """Add the knobs, of which each episode picks one, some loose items, and the angle that is asked for."""
        size = prop_size(self.robot)
        self.knobs = [scene.add(Knob(f"knob{number + 1}", size)) for number in range(_KNOBS)]
        self.target = scene.choice("target", [knob.dial for knob in self.knobs])
        self.distractors = scene.leave_alone([scene.add(Item(LOW_KINDS)) for _ in range(self.settings.distractors)])
        scene.variable("goal_angle")

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Draw the knobs' sizes, friction and colours, scatter them, and draw the direction."""
        draw_props(setup, self.knobs, rng.stream("props"))
        scatter(setup, [*self.knobs, *self.distractors], reachable_area(self.robot), rng, gap=_GAP_M)
        setup["goal_angle"] = rng.stream("direction").choice([-_QUARTER_TURN_RAD, _QUARTER_TURN_RAD])

    def instruction(self, setup: np.ndarray) -> str:
        """Name the knob, and the direction as seen from above."""
        direction = _CLOCKWISE if _goal_angle(setup) < 0 else _ANTICLOCKWISE
        return phrase(setup, _WORDINGS, knob=self.target, direction=direction)

    def track(self, state: np.ndarray) -> None:
        """Have the knobs note how far they have been turned."""
        for knob in self.knobs:
            knob.track(state)

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once the knob points at its mark and is let go, unless a wrong turn has been made."""
        angle_error = np.abs(joint_position(state, self.target) - _goal_angle(state))
        is_turned = angle_error < _TOLERANCE_RAD
        is_wrong = has_moved_another(state, self.target, _MAX_WRONG_TURN_RAD) | self._has_turned_backwards(state)
        is_wrong |= self.distractors.were_taken(state)
        return Outcome(
            success=is_turned & self.is_let_go(state, self.target) & ~is_wrong,
            milestones={"grasped": self.is_held(state, self.target), "turned": is_turned},
            metrics={
                "angle_error": angle_error,
                "mistake": is_wrong.astype(float),
                "distractor_shift": self.distractors.shift(state),
            },
        )

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward being near the knob until it is turned, and turning it towards its mark."""
        return {
            "reach": np.where(outcome.milestones["turned"], 0.0, -self.reach_distance(state, self.target)),
            "turn": 1 - outcome.metrics["angle_error"] / _QUARTER_TURN_RAD,
            "mistake": -outcome.metrics["mistake"],
            "success": outcome.success.astype(float),
        }

    def observations(self) -> Observations:
        """Also observe the angle that is asked for."""
        goal = Term("goal_angle", _goal_angle, components=("angle",), unit="rad", role=Role.COMMAND, frame=None)
        return Observations([*super().observations().terms, goal])

    def expert(self) -> Sequence:
        """Turn the knob to the episode's angle."""
        return Sequence(Turn(self.arm, self.target, to=_goal_angle), Retreat(self.arm))

    def _has_turned_backwards(self, state: np.ndarray) -> np.ndarray:
        is_clockwise = _goal_angle(state) < 0
        turns = [np.where(is_clockwise, knob.dial.highest(state), -knob.dial.lowest(state)) for knob in self.knobs]
        return np.max(turns, axis=0) > _MAX_WRONG_TURN_RAD


def _goal_angle(state: np.ndarray) -> np.ndarray:
    return state["goal_angle"]
