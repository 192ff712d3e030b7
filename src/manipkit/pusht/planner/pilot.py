"""The expert in one world: choose a push, orbit to it, push, release, look again."""

import math
import time
from collections.abc import Generator, Iterator
from typing import Any

from manipkit.pusht import tee
from manipkit.pusht.plane import box_distance, clamp, dot, pusher_gap
from manipkit.pusht.planner import steering
from manipkit.pusht.planner.bout import Bout
from manipkit.pusht.planner.lane import CLEARANCE_PX
from manipkit.pusht.planner.pose import Pose
from manipkit.pusht.planner.search import ORBIT_SPEED, PUSH_SPEED, search_for

_TRIM_SPEED = 7.0  # px a step
_MOVED_PX = 2.0  # A T that shifts this far with no push spoils the plan,
_OFF_COURSE_PX = 10.0  # and so does a pusher this far from where it was sent.
_SLIPPED_PX = 5.0
_RELEASE_STEPS = 6
_PATIENCE = 2  # Bouts without a new best, before it falls back on the greediest push.

Move = tuple[str, complex]  # A phase, and the pusher's target.


class Pilot:
    """Its script is a generator, which reads the latest observation each time that it resumes."""

    def __init__(self, friction: float, cog: complex, threshold: float) -> None:
        self._search = search_for(friction, cog)
        self._cog, self._threshold = cog, threshold
        self._gain = 1.0
        self._records: list[dict[str, Any]] = []
        self._bout: Bout | None = None
        self._script = self._play()
        self._poses: tuple[list[float], list[float]] = [], []

    @property
    def plan_index(self) -> int:
        """Of the bout under way, or -1."""
        return len(self._records) if self._bout else -1

    def act(self, pusher: complex, velocity: complex, block: list[float], goal: list[float]) -> Move:
        self._pusher, self._velocity = pusher, velocity
        if (block, goal) != self._poses:
            self._poses, self._block, self._goal = (block, goal), Pose(*block), Pose(*goal)
            self._coverage = self._block.coverage(self._goal)
        move = next(self._script)
        if self._bout:
            self._bout.frames += 1
        return move

    def plans(self, block: list[float]) -> list[dict[str, Any]]:
        return [*self._records, self._bout.record(Pose(*block))] if self._bout else list(self._records)

    def _play(self) -> Iterator[Move]:
        best_error, stalled = math.inf, 0
        while True:
            yield from self._release()
            if self._bout:
                self._records.append(self._bout.record(self._block))
                self._bout = None
            if self._coverage >= self._threshold:
                yield from self._hold()
                continue
            error = self._block.distance(self._goal)
            best_error, stalled = (error, 0) if error < 0.95 * best_error else (best_error, stalled + 1)
            bout = self._bout = self._choose(greedy=stalled >= _PATIENCE)
            arrived = yield from self._orbit(bout)
            bout.release_reason = (yield from self._push(bout)) if arrived else "disturbed"

    def _choose(self, greedy: bool) -> Bout:
        started = time.perf_counter()
        # Near the goal, each px of error costs about 2.5% of the coverage.
        tolerance_px = (1 - self._threshold) * 36
        push = self._search.choose(self._anchor, self._block, self._goal, tolerance_px, greedy)
        return Bout(
            push=push,
            before=self._block,
            goal=self._goal,
            cog=self._cog,
            gain=self._gain,
            fallback=push.forced or greedy,
            latency_s=time.perf_counter() - started,
        )

    def _orbit(self, bout: Bout) -> Generator[Move, None, bool]:
        for waypoint in self._glide(bout.push.route, ORBIT_SPEED):
            yield self._towards("orbit", waypoint)
            if self._lost(bout, waypoint) or self._block.distance(bout.before) > _MOVED_PX:
                return False
        return True

    def _push(self, bout: Bout) -> Generator[Move, None, str]:
        """Returns why it stopped."""
        push, start = bout.push, bout.push.route[-1]
        end = start + push.direction * (push.approach_px + push.stroke_px / self._gain)
        # Its last waypoint comes twice, because the pusher is a step behind.
        for waypoint in [*self._glide([end], _TRIM_SPEED if bout.is_trim else PUSH_SPEED), end]:
            block, coverage = self._block, self._coverage
            touching = dot(waypoint - start, push.direction) > push.approach_px
            yield self._towards("push" if touching else "approach", waypoint)
            if bout.at_touch is None and touching and self._block is not block:
                bout.at_touch = block
            if self._lost(bout, waypoint):
                return "disturbed"
            if self._coverage >= self._threshold and self._coverage < coverage + 1e-9:
                return "goal_reached"
            if self._block.progress(bout.before, push.predicted) > 1.02:
                self._correct_gain(bout)
                return "prediction_met"
            if bout.at_touch and self._gap > _SLIPPED_PX:
                return "slipped_off"
        self._correct_gain(bout)
        return "goal_reached" if self._coverage >= self._threshold else "stroke_done"

    def _correct_gain(self, bout: Bout) -> None:
        """Compare how far the T went with how far it should have, for the stroke that was made."""
        push = bout.push
        stroke = dot(self._pusher - push.route[-1], push.direction) - push.approach_px
        if stroke > 3:
            seen = self._block.progress(bout.before, push.predicted) * push.stroke_px / stroke
            self._gain = clamp((self._gain + seen) / 2, 0.7, 1.5)

    def _release(self) -> Iterator[Move]:
        """Back away until the lane is reached, or the arena's edge prevents it."""
        for _ in range(_RELEASE_STEPS):
            if self._gap >= tee.SOLVED_GAP_PX:
                return
            clear = self._block.to_body(self._anchor)
            for piece in tee.PIECES * 2:
                distance, outward = box_distance(piece, clear)
                clear += outward * max(tee.PUSHER_RADIUS + CLEARANCE_PX - distance, 0)
            waypoint = steering.inside_arena(self._block.to_world(clear))
            yield self._towards("release", next(self._glide([waypoint], PUSH_SPEED), waypoint))

    def _hold(self) -> Iterator[Move]:
        target = steering.within_limits(self._anchor, self._pusher)
        while True:
            yield "hold", target
            displaced = abs(target - self._pusher) > _OFF_COURSE_PX
            if self._coverage < self._threshold or self._gap < tee.SOLVED_GAP_PX or displaced:
                return

    @property
    def _anchor(self) -> complex:
        return steering.anchor(self._pusher, self._velocity)

    @property
    def _gap(self) -> float:
        return pusher_gap(self._block.to_body(self._pusher))

    def _glide(self, path: list[complex], top_speed: float) -> Iterator[complex]:
        heading = path[0] - self._anchor
        speed = max(dot(self._velocity, heading), 0) / max(abs(heading), 1e-9) / tee.CONTROL_HZ
        return steering.glide([self._anchor, *path], speed, top_speed)

    def _towards(self, phase: str, waypoint: complex) -> Move:
        return phase, steering.target_for(waypoint, self._pusher, self._velocity)

    def _lost(self, bout: Bout, waypoint: complex) -> bool:
        return abs(self._anchor - waypoint) > _OFF_COURSE_PX or self._goal.distance(bout.goal) > 0
