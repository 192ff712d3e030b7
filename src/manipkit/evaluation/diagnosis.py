"""Tells, from an arm's states alone, at which stage an episode failed."""

from typing import NamedTuple

import numpy as np

from manipkit.evaluation.stages import Stage
from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.scene.bodies import Body
from manipkit.scene.items import hand_width
from manipkit.scene.objects import Object
from manipkit.scene.parts import Part
from manipkit.scene.shapes import Marker
from manipkit.tabletop.task import TabletopTask
from manipkit.world.episode import Episode

# These lengths are in widths of the hand.
_NEAR = 0.4
_MOVED = 0.2
_FALLEN = 0.8

_LEAST_HOLD_S = 0.15
_OPENED_CLOSURE = 0.05  # A gripper whose command falls by this much has been told to let go.
_TIME_TO_OPEN_S = 0.5


def failure_stage(task: TabletopTask, episode: Episode) -> Stage:
    """Find how far an episode got that was not solved."""
    states = episode.states
    if not task.dynamics.is_sound(states).all():
        return Stage.INVALID
    targets, others = _targets_and_others(task, episode.setup)
    if not targets:
        return Stage.UNFINISHED
    watch = _Watch(task, episode)

    is_reached = any(map(watch.is_reached, targets))
    if any(watch.last_hold(thing) for thing in others if _is_free(thing)) or watch.took_distractor():
        return Stage.WRONG_OBJECT
    if not is_reached:
        return Stage.WRONG_OBJECT if any(map(watch.is_reached, others)) else Stage.NEVER_REACHED
    if any(map(watch.has_moved, (thing for thing in others if isinstance(thing, Part)))):
        return Stage.WRONG_OBJECT

    holds = [hold for hold in map(watch.last_hold, targets) if hold]
    if holds:
        return watch.stage_after(max(holds, key=lambda hold: hold.end))
    milestones = task.evaluate(states[-1:]).milestones
    if "grasped" in milestones or (len(targets) > 1 and all(map(_is_free, targets))):
        return Stage.MISSED_GRASP
    return Stage.MISPLACED if any(_is_free(thing) and watch.has_moved(thing) for thing in targets) else Stage.UNFINISHED


class _Hold(NamedTuple):
    """A time for which an arm held an object, and moved it."""

    arm: Arm
    thing: Object
    end: int
    """The last state in which it did."""


class _Watch:
    """Reads off one episode what the hands did with each object."""

    def __init__(self, task: TabletopTask, episode: Episode) -> None:
        self._task = task
        self._states = episode.states
        self._actions = episode.actions
        self._arms = list(task.scene.arms.values())
        self._unit_m = hand_width(task.robot)

    def is_reached(self, thing: Object) -> bool:
        """Tell whether a hand ever came near the box around an object."""
        states = self._states
        center, half_size = thing.bounds(states)
        for arm in self._arms:
            hand = arm.grasp_position(states) if arm.has_gripper else arm.tcp_position(states)
            outside = np.maximum(np.abs(poses.to_frame(thing.pose(states), hand) - center) - half_size, 0)
            # What the hand merely starts beside, it has not reached.
            is_near = np.linalg.norm(outside, axis=1) < _NEAR * self._unit_m
            if (is_near[1:] & ~is_near[:-1]).any() or self.last_hold(thing):
                return True
        return False

    def has_moved(self, thing: Object, steps: slice = slice(None)) -> bool:
        """Tell whether an object was shifted or turned in these states."""
        states = self._states[steps]
        corners = poses.from_frame(thing.pose(states), sum(thing.bounds(states)))
        size_m = min(self._unit_m, 2 * float(np.max(thing.bounds(states).half_size)))
        return bool(np.linalg.norm(corners - corners[0], axis=1).max() > _MOVED * size_m)

    def took_distractor(self) -> bool:
        """Tell whether the task itself counts one of its distractors as taken."""
        distractors = self._task.scene.distractors
        return distractors is not None and bool(distractors.were_taken(self._states[-1:])[0])

    def last_hold(self, thing: Object) -> _Hold | None:
        """Find the last time that an object was held and moved, if there was one."""
        owner = thing.owner if isinstance(thing, Part) else thing
        if not isinstance(owner, Body) or not owner.is_graspable:
            return None
        least_steps = _LEAST_HOLD_S * self._task.fps
        holds = []
        for arm in (arm for arm in self._arms if arm.has_gripper):
            changes = np.diff(arm.is_grasping(self._states, thing), prepend=False, append=False)
            for start, stop in np.flatnonzero(changes).reshape(-1, 2).tolist():
                if stop - start >= least_steps and self.has_moved(thing, slice(start, stop)):
                    holds.append(_Hold(arm, thing, stop - 1))
        return max(holds, key=lambda hold: hold.end, default=None)

    def stage_after(self, hold: _Hold) -> Stage:
        """Judge a failed episode by what became of the object that was held last."""
        if hold.end == len(self._states) - 1 or not _is_free(hold.thing):
            return Stage.UNFINISHED
        heights = hold.thing.center(self._states[hold.end :])[:, 2]
        fall = (heights[0] - heights.min()) / self._unit_m

        reach = round(_TIME_TO_OPEN_S * self._task.fps)
        closures = hold.arm.controller.commanded_closures(self._actions[max(hold.end - reach, 0) : hold.end + 1])
        was_let_go = closures[-1] < closures.max() - _OPENED_CLOSURE
        return Stage.MISPLACED if was_let_go and fall < _FALLEN else Stage.DROPPED


def _targets_and_others(task: TabletopTask, setup: np.ndarray) -> tuple[list[Object], list[Object]]:
    """List what the hand should go to in one episode, and what it might go to by mistake."""
    scene = task.scene
    others: list[Object] = [*(scene.distractors or ()), *scene.clutter]
    chosen = [choice.chosen(setup) for choice in scene.choices]
    chosen = [thing for thing in chosen if not isinstance(thing, Marker)]
    others += [option for choice in scene.choices for option in choice.options if option not in chosen]
    others = [thing for thing in others if not isinstance(thing, Marker)]

    solids = [thing for thing in scene.task_objects if not isinstance(thing, Marker) and thing not in others]
    named = [item for item in scene.items if item.is_target]
    free = [thing for thing in solids if thing.is_free]
    if any(map(_is_free, chosen)):
        return chosen, others
    return [*(named or free), *chosen] or [*solids], others


def _is_free(thing: Object) -> bool:
    return isinstance(thing, Body) and thing.is_free
