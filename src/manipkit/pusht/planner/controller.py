"""The expert's closed loop in one world: choose a push, orbit to its start, push, back away, and look again.

Points are in px in the world frame, unless their name ends in `_body`.
"""

import math
import time
from collections.abc import Generator, Iterator
from typing import Any, Literal

from manipkit.pusht import tee
from manipkit.pusht.plane import box_distance, clamp, dot, pusher_gap
from manipkit.pusht.planner import steering
from manipkit.pusht.planner.attempt import PushAttempt, ReleaseReason
from manipkit.pusht.planner.pose import Pose
from manipkit.pusht.planner.roadmap import NODE_GAP_PX
from manipkit.pusht.planner.search import ORBIT_SPEED, PUSH_SPEED, shared_search

_TRIM_SPEED = 7.0  # px per control step
_MAX_RELEASE_STEPS = 6

# The search's tolerance is this many px times the coverage that may be missing. Near the goal, each px of error costs
# about 2.5% of the coverage.
_TOLERANCE_PX_PER_COVERAGE = 36

# When to abandon or end an attempt.
_BLOCK_DISTURBED_PX = 2.0  # The T has moved this far, although it was not being pushed.
_OFF_COURSE_PX = 10.0  # The pusher is this far from where it was sent.
_SLIPPED_GAP_PX = 5.0  # The pusher has lost the T by this much in mid-push.
_MAX_PROGRESS = 1.02  # The T has made this multiple of the predicted motion.

# An attempt has stalled unless it brings the error under this fraction of the best so far. After enough stalls in a
# row, the search turns greedy.
_IMPROVEMENT_RATIO = 0.95
_STALLS_BEFORE_GREEDY = 2

_MIN_GAIN = 0.7
_MAX_GAIN = 1.5
_MIN_STROKE_FOR_GAIN_PX = 3  # A shorter stroke says too little about the gain.

Phase = Literal["orbit", "approach", "push", "release", "hold"]
"""What the expert is doing in a step. docs/pusht.md explains each value."""
Command = tuple[Phase, complex]
"""One control step: its phase, and the pusher's PD target."""


class PushController:
    """Plays one episode in one world.

    The behaviour is written as a generator, `_run`, which yields one command for each control step. `act` stores the
    observation in attributes and resumes the generator, so after every `yield` those attributes hold new values.

    The controller adapts to a wrong model with one number, the *gain*: how far the T really moves, as a multiple of the
    prediction. It divides the length of each stroke by the gain.

    Args:
        friction: The Coulomb coefficient between the pusher and the T.
        cog: The T's centre of gravity in its body frame, in px.
        success_threshold: The coverage to reach.
    """

    # The latest observation.
    _pusher: complex
    _velocity: complex
    _block: Pose
    _goal: Pose
    _coverage: float

    def __init__(self, friction: float, cog: complex, success_threshold: float) -> None:
        self._search = shared_search(friction, cog)
        self._cog = cog
        self._success_threshold = success_threshold
        self._gain = 1.0
        self._attempt: PushAttempt | None = None
        self._records: list[dict[str, Any]] = []
        self._observed_block_pose: list[float] = []
        self._observed_goal_pose: list[float] = []
        self._commands = self._run()

    @property
    def plan_index(self) -> int:
        """The index in `plans` of the attempt that is under way, or -1 if there is none."""
        return -1 if self._attempt is None else len(self._records)

    def act(self, pusher: complex, velocity: complex, block_pose: list[float], goal_pose: list[float]) -> Command:
        """Choose the command for one control step.

        Args:
            pusher: The pusher's centre, in px.
            velocity: The pusher's velocity, in px/s.
            block_pose: The T's x, y and angle, in px and radians.
            goal_pose: The goal's x, y and angle.
        """
        self._pusher = pusher
        self._velocity = velocity
        # In most steps only the pusher moves, and the poses and the coverage can be kept.
        if block_pose != self._observed_block_pose or goal_pose != self._observed_goal_pose:
            self._observed_block_pose = block_pose
            self._observed_goal_pose = goal_pose
            self._block = Pose(*block_pose)
            self._goal = Pose(*goal_pose)
            self._coverage = self._block.coverage(self._goal)

        command = next(self._commands)
        if self._attempt is not None:
            self._attempt.steps += 1
        return command

    def plans(self, block_pose: list[float]) -> list[dict[str, Any]]:
        """Return the record of every attempt so far.

        Args:
            block_pose: The T's latest x, y and angle, at which an attempt that is still under way is taken to end.
        """
        records = list(self._records)
        if self._attempt is not None:
            records.append(self._attempt.record(Pose(*block_pose)))
        return records

    def _run(self) -> Iterator[Command]:
        """Make attempts until the goal is covered, then hold still, and start again if anything is disturbed."""
        best_error = math.inf
        stalls = 0
        while True:
            yield from self._release()
            if self._attempt is not None:
                self._records.append(self._attempt.record(self._block))
                self._attempt = None

            if self._coverage >= self._success_threshold:
                yield from self._hold()
                continue

            error = self._block.distance(self._goal)
            if error < _IMPROVEMENT_RATIO * best_error:
                best_error = error
                stalls = 0
            else:
                stalls += 1

            attempt = self._plan(greedy=stalls >= _STALLS_BEFORE_GREEDY)
            self._attempt = attempt
            arrived = yield from self._orbit(attempt)
            if arrived:
                attempt.release_reason = yield from self._push(attempt)
            else:
                attempt.release_reason = "disturbed"

    def _plan(self, greedy: bool) -> PushAttempt:
        """Search for the next push."""
        started = time.perf_counter()
        tolerance_px = (1 - self._success_threshold) * _TOLERANCE_PX_PER_COVERAGE
        push = self._search.choose(self._lookahead(), self._block, self._goal, tolerance_px, greedy)
        return PushAttempt(
            push=push,
            start=self._block,
            goal=self._goal,
            cog=self._cog,
            gain=self._gain,
            is_fallback=push.is_route_blocked or greedy,
            latency_s=time.perf_counter() - started,
        )

    def _orbit(self, attempt: PushAttempt) -> Generator[Command, None, bool]:
        """Travel around the T to the start of the push. Return whether the pusher got there undisturbed."""
        for waypoint in self._waypoints(attempt.push.route, ORBIT_SPEED):
            yield "orbit", self._target_for(waypoint)
            if self._is_interrupted(attempt, waypoint) or self._block.distance(attempt.start) > _BLOCK_DISTURBED_PX:
                return False
        return True

    def _push(self, attempt: PushAttempt) -> Generator[Command, None, ReleaseReason]:
        """Approach the T and push it in a straight line. Return why the push ended."""
        push = attempt.push
        start = push.route[-1]
        end = start + push.direction * (push.approach_px + push.stroke_px / self._gain)
        speed = _TRIM_SPEED if attempt.is_trim else PUSH_SPEED
        # The end comes twice, because the pusher is a step behind its look-ahead point.
        waypoints = [*self._waypoints([end], speed), end]

        for waypoint in waypoints:
            block_before = self._block
            coverage_before = self._coverage
            is_past_touch = dot(waypoint - start, push.direction) > push.approach_px
            phase: Phase = "push" if is_past_touch else "approach"
            yield phase, self._target_for(waypoint)

            block_moved = self._block is not block_before  # `act` makes a new Pose only if a pose has changed.
            if attempt.pose_at_touch is None and is_past_touch and block_moved:
                attempt.pose_at_touch = block_before

            if self._is_interrupted(attempt, waypoint):
                return "disturbed"
            # Past the threshold, the push goes on for as long as the coverage still rises.
            if self._coverage >= self._success_threshold and self._coverage < coverage_before + 1e-9:
                return "goal_reached"
            if self._block.progress(attempt.start, push.predicted) > _MAX_PROGRESS:
                self._update_gain(attempt)
                return "prediction_met"
            if attempt.pose_at_touch is not None and self._gap() > _SLIPPED_GAP_PX:
                return "slipped_off"

        self._update_gain(attempt)
        return "goal_reached" if self._coverage >= self._success_threshold else "stroke_done"

    def _update_gain(self, attempt: PushAttempt) -> None:
        """Move the gain halfway to this push's: the T's motion over the motion predicted for the stroke so far."""
        push = attempt.push
        stroke_made_px = dot(self._pusher - push.route[-1], push.direction) - push.approach_px
        if stroke_made_px > _MIN_STROKE_FOR_GAIN_PX:
            progress = self._block.progress(attempt.start, push.predicted)
            measured_gain = progress * push.stroke_px / stroke_made_px
            self._gain = clamp((self._gain + measured_gain) / 2, _MIN_GAIN, _MAX_GAIN)

    def _release(self) -> Iterator[Command]:
        """Back away until the pusher is clear of the T. Give up after a few steps, as the arena may leave no room."""
        for _ in range(_MAX_RELEASE_STEPS):
            if self._gap() >= tee.SOLVED_GAP_PX:
                return
            retreat_body = _retreat_point(self._block.to_body(self._lookahead()))
            retreat = steering.clip_to_arena(self._block.to_world(retreat_body))
            waypoint = next(self._waypoints([retreat], PUSH_SPEED), retreat)
            yield "release", self._target_for(waypoint)

    def _hold(self) -> Iterator[Command]:
        """Keep one target for as long as the episode stays solved and the pusher stays near that target."""
        target = steering.clip_target(self._lookahead(), self._pusher)
        while True:
            yield "hold", target
            is_displaced = abs(target - self._pusher) > _OFF_COURSE_PX
            if self._coverage < self._success_threshold or self._gap() < tee.SOLVED_GAP_PX or is_displaced:
                return

    def _lookahead(self) -> complex:
        return steering.lookahead_point(self._pusher, self._velocity)

    def _gap(self) -> float:
        """Return the gap between the pusher's rim and the T, in px."""
        return pusher_gap(self._block.to_body(self._pusher))

    def _waypoints(self, path: list[complex], top_speed: float) -> Iterator[complex]:
        """Time a path from the look-ahead point, starting at the speed that the pusher has along its first leg."""
        start = self._lookahead()
        first_leg = path[0] - start
        px_per_second = max(dot(self._velocity, first_leg), 0) / max(abs(first_leg), 1e-9)
        return steering.waypoints_along([start, *path], px_per_second / tee.CONTROL_HZ, top_speed)

    def _target_for(self, waypoint: complex) -> complex:
        return steering.target_for(waypoint, self._pusher, self._velocity)

    def _is_interrupted(self, attempt: PushAttempt, waypoint: complex) -> bool:
        """Test whether the pusher missed the waypoint that it was sent to, or the goal has moved."""
        return abs(self._lookahead() - waypoint) > _OFF_COURSE_PX or self._goal.distance(attempt.goal) > 0


def _retreat_point(pusher_body: complex) -> complex:
    """Move a pusher position out from the T to the distance of the roadmap's nodes, in the body frame."""
    standoff = tee.PUSHER_RADIUS + NODE_GAP_PX
    # There are two passes, since leaving one piece can bring the pusher closer to the other.
    for piece in (*tee.PIECES, *tee.PIECES):
        distance, outward = box_distance(piece, pusher_body)
        pusher_body += outward * max(standoff - distance, 0)
    return pusher_body
