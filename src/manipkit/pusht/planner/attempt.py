"""A push attempt, and the plan record that it leaves. Datasets and the docs call an attempt a *bout*."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from manipkit.pusht import tee
from manipkit.pusht.plane import clamp, cross, wrap_angle
from manipkit.pusht.planner.pose import PX_PER_RADIAN, Pose
from manipkit.pusht.planner.search import Push

TRIM_DISTANCE_PX = 12.0
"""A push is a *trim*, a slow and fine correction, if the T starts within this pose distance of the goal."""

EDGE_NAMES = (
    "bar_top",
    "bar_right",
    "bar_under_right",
    "stem_right",
    "stem_end",
    "stem_left",
    "bar_under_left",
    "bar_left",
)
"""The name of the edge from each corner of `tee.OUTLINE` to the next."""

ReleaseReason = Literal["goal_reached", "stroke_done", "prediction_met", "slipped_off", "disturbed", "episode_ended"]
"""Why an attempt stopped pushing. docs/pusht.md explains each value."""


@dataclass
class PushAttempt:
    """One push, from when it is chosen until the pusher has backed away."""

    push: Push
    start: Pose
    """The T's pose when the push was chosen."""
    goal: Pose
    cog: complex
    """The T's centre of gravity in its body frame, in px."""
    gain: float
    """The controller's estimate of how far the T really moves, as a multiple of the prediction."""
    is_fallback: bool
    """Whether the push was chosen greedily after a stall, or the pusher was hemmed in."""
    latency_s: float
    """The wall-clock time that choosing the push took."""
    steps: int = 0
    """The control steps that the attempt has taken so far."""
    pose_at_touch: Pose | None = None
    """The T's pose just before the push first moved it, or None if the push has not moved it."""
    release_reason: ReleaseReason = "episode_ended"

    @property
    def is_trim(self) -> bool:
        """Whether the T started within `TRIM_DISTANCE_PX` of the goal."""
        return self.start.distance(self.goal) < TRIM_DISTANCE_PX

    def record(self, end: Pose) -> dict[str, Any]:
        """Make the attempt's plan record, whose fields docs/pusht.md describes.

        Args:
            end: The T's pose when the attempt ended.
        """
        push = self.push
        start = self.start
        goal = self.goal
        pose_at_touch = end if self.pose_at_touch is None else self.pose_at_touch

        edge, contact_point = _nearest_edge(push.touch_body)
        to_contact = contact_point - push.touch_body
        normal = to_contact / abs(to_contact)
        return {
            "edge": edge,
            "lever_px": cross(contact_point - self.cog, normal),
            "orbit": self._orbit_direction(),
            "release_alignment_deg": math.degrees(_angle_error(push.predicted, goal)),
            "intent": self._intent(),
            "reasoning": self._reasoning(edge),
            "fallback": self.is_fallback,
            "latency_s": self.latency_s,
            "model": None,
            "outcome.angle_error_before": _angle_error(start, goal),
            "outcome.angle_error_after": _angle_error(end, goal),
            "outcome.position_error_before": abs(start.origin - goal.origin),
            "outcome.position_error_after": abs(end.origin - goal.origin),
            "outcome.coverage_before": start.coverage(goal),
            "outcome.coverage_after": end.coverage(goal),
            "outcome.frames": self.steps,
            "outcome.touched": self.pose_at_touch is not None,
            "outcome.contact_turn": end.angle - pose_at_touch.angle,
            "outcome.contact_travel": abs(end.center - pose_at_touch.center),
            "outcome.release_reason": self.release_reason,
        }

    def _orbit_direction(self) -> str:
        """Name the way that the route goes around the T, as seen on the screen."""
        route = self.push.route
        if len(route) == 1:
            return "direct"
        first, second = route[:2]
        center = self.start.center
        return "clockwise" if cross(first - center, second - center) > 0 else "counterclockwise"

    def _intent(self) -> str:
        """Name what the push is mainly for."""
        if self.is_trim:
            return "trim"
        predicted = self.push.predicted
        arc_px = PX_PER_RADIAN * abs(predicted.angle - self.start.angle)
        shift_px = abs(predicted.center - self.start.center)
        return "rotate" if arc_px > shift_px else "translate"

    def _reasoning(self, edge: str) -> str:
        """Put the prediction into words. Datasets store this text."""
        predicted = self.push.predicted
        shift_px = abs(predicted.center - self.start.center)
        turn_deg = math.degrees(predicted.angle - self.start.angle)
        error_before = self.start.distance(self.goal)
        error_after = predicted.distance(self.goal)
        trim_note = "Trim: push slowly and release early." if self.is_trim else "No trim: full speed."
        return (
            f"A {self.push.stroke_px:.1f} px stroke on {edge} should move the T {shift_px:.1f} px and turn it "
            f"{turn_deg:+.1f} deg, taking its error from {error_before:.1f} to {error_after:.1f} px. "
            f"Gain {self.gain:.2f}. {trim_note}"
        )


def _nearest_edge(point_body: complex) -> tuple[str, complex]:
    """Return the name of the T's edge that is nearest to a point of the body frame, and that edge's nearest point."""
    nearest_points = {}
    for index, name in enumerate(EDGE_NAMES):
        start = tee.OUTLINE[index]
        edge = tee.OUTLINE[(index + 1) % len(tee.OUTLINE)] - start
        fraction = ((point_body - start) / edge).real
        nearest_points[name] = start + edge * clamp(fraction, 0.0, 1.0)
    nearest = min(nearest_points, key=lambda name: abs(nearest_points[name] - point_body))
    return nearest, nearest_points[nearest]


def _angle_error(pose: Pose, goal: Pose) -> float:
    return abs(wrap_angle(pose.angle - goal.angle))
