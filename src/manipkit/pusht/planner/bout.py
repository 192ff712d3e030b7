"""The record that each bout leaves."""

import math
from dataclasses import dataclass
from typing import Any

from manipkit.pusht.plane import cross, wrapped
from manipkit.pusht.planner.lane import nearest_edge
from manipkit.pusht.planner.pose import TURN_PX, Pose
from manipkit.pusht.planner.search import Push

TRIM_PX = 12.0  # A push is a trim if the T is this close to the goal.


@dataclass
class Bout:
    """One push, from its choice to its release."""

    push: Push
    before: Pose
    goal: Pose
    cog: complex
    gain: float
    fallback: bool
    latency_s: float
    frames: int = 0
    at_touch: Pose | None = None
    release_reason: str = "episode_ended"

    @property
    def is_trim(self) -> bool:
        return self.before.distance(self.goal) < TRIM_PX

    def record(self, after: Pose) -> dict[str, Any]:
        """Angles are in radians, unless their name says degrees. Positions are the T's origin."""
        push, before, goal = self.push, self.before, self.goal
        edge, point = nearest_edge(push.touch_body)
        normal = (point - push.touch_body) / abs(point - push.touch_body)
        touched = self.at_touch or after
        return {
            "edge": edge,
            "lever_px": cross(point - self.cog, normal),
            "orbit": self._orbit(),
            "release_alignment_deg": math.degrees(_angle_error(push.predicted, goal)),
            "intent": self._intent(),
            "reasoning": self._reasoning(edge),
            "fallback": self.fallback,
            "latency_s": self.latency_s,
            "model": None,
            "outcome.angle_error_before": _angle_error(before, goal),
            "outcome.angle_error_after": _angle_error(after, goal),
            "outcome.position_error_before": abs(before.origin - goal.origin),
            "outcome.position_error_after": abs(after.origin - goal.origin),
            "outcome.coverage_before": before.coverage(goal),
            "outcome.coverage_after": after.coverage(goal),
            "outcome.frames": self.frames,
            "outcome.touched": self.at_touch is not None,
            "outcome.contact_turn": after.angle - touched.angle,
            "outcome.contact_travel": abs(after.centre - touched.centre),
            "outcome.release_reason": self.release_reason,
        }

    def _orbit(self) -> str:
        """The way round the T, as seen on the screen."""
        if len(self.push.route) == 1:
            return "direct"
        first, second = (station - self.before.centre for station in self.push.route[:2])
        return "clockwise" if cross(first, second) > 0 else "counterclockwise"

    def _intent(self) -> str:
        if self.is_trim:
            return "trim"
        predicted = self.push.predicted
        arc = TURN_PX * abs(predicted.angle - self.before.angle)
        return "rotate" if arc > abs(predicted.centre - self.before.centre) else "translate"

    def _reasoning(self, edge: str) -> str:
        push, before = self.push, self.before
        trim = "Trim: push slowly and release early." if self.is_trim else "No trim: full speed."
        return (
            f"A {push.stroke_px:.1f} px stroke on {edge} should move the T "
            f"{abs(push.predicted.centre - before.centre):.1f} px and turn it "
            f"{math.degrees(push.predicted.angle - before.angle):+.1f} deg, taking its error from "
            f"{before.distance(self.goal):.1f} to {push.predicted.distance(self.goal):.1f} px. "
            f"Gain {self.gain:.2f}. {trim}"
        )


def _angle_error(pose: Pose, goal: Pose) -> float:
    return abs(wrapped(pose.angle - goal.angle))
