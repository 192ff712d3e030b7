"""Plays stored episodes again in a task with another action mode or rate, and judges the results."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from manipkit.recording.conversion.object_drift import ObjectDrift
from manipkit.recording.conversion.schedule import Pacing, Schedule, make_schedule
from manipkit.recording.conversion.tracking import ArmTracker
from manipkit.runtime.provenance import git_commit
from manipkit.schema.records import shared_fields
from manipkit.storage.derivation import derived_of
from manipkit.storage.summary import is_solved
from manipkit.storage.tasks import setup_of_seed
from manipkit.tabletop.task import TabletopTask
from manipkit.world.episode import Episode
from manipkit.world.task import Until, judge
from manipkit.world.world import World

FOLLOWER_REVISION = "1"
"""The name by which datasets know this follower. Change it whenever the follower's actions change."""

_MAX_HOLD_S = 3.0  # An episode that was solved waits this long for its success after the stored motion has ended.


class _Attempt(NamedTuple):
    """One way to follow an episode."""

    pacing: Pacing
    correction_per_s: float = 2.0
    """The rate at which drift from the stored motion is corrected."""
    follows_objects: bool = False
    """Whether the arms leave their stored paths to meet objects that have left theirs."""


# The first attempt is the most faithful. The others are for an episode that was solved and so far no longer is.
_ATTEMPTS = (
    _Attempt(Pacing()),
    _Attempt(Pacing(overrun_s=0.2), correction_per_s=0.0),
    _Attempt(Pacing(follows_commands=False, overrun_s=0.2)),
    _Attempt(Pacing(follows_commands=False, smoothing_s=0.15, overrun_s=0.2)),
    _Attempt(Pacing(follows_commands=False, overrun_s=0.2), follows_objects=True),
    _Attempt(Pacing(follows_commands=False, smoothing_s=0.15, overrun_s=0.2), follows_objects=True),
    _Attempt(Pacing(overrun_s=0.2), follows_objects=True),
    _Attempt(Pacing(speed=0.7, overrun_s=0.2)),
    _Attempt(Pacing(follows_commands=False, speed=0.6, overrun_s=0.2), correction_per_s=5.0),
    _Attempt(Pacing(follows_commands=False, smoothing_s=0.3, speed=1.3, overrun_s=0.2), correction_per_s=0.0),
    _Attempt(Pacing(speed=0.4, overrun_s=0.2), correction_per_s=0.0),
)


@dataclass(frozen=True)
class Follower:
    """Converts stored episodes. It is pickled and sent to the workers, and no result depends on the rest of a batch."""

    original: TabletopTask
    """The task that the episodes were recorded in."""
    converted: TabletopTask
    """The task to play them in."""
    original_horizon: int
    """The step limit of the stored episodes."""
    horizon: int
    """The step limit of the new episodes."""
    until: Until
    keep_lost: bool
    """Whether to keep an episode that was solved, and that no attempt solves."""

    def convert(self, stored: list[Episode]) -> list[Episode]:
        """Convert a batch of episodes, and return them in order, less the lost ones unless those are kept."""
        first_attempt, *further_attempts = _ATTEMPTS
        episodes = self._play(stored, first_attempt)
        lost = [
            index
            for index, episode in enumerate(episodes)
            if self._was_solved(stored[index]) and not is_solved(self.converted, episode)
        ]
        for attempt in further_attempts:
            if not lost:
                break
            retried = dict(zip(lost, self._play([stored[index] for index in lost], attempt), strict=True))
            for index, episode in retried.items():
                if is_solved(self.converted, episode):
                    episodes[index] = episode
                    lost.remove(index)
        return [episode for index, episode in enumerate(episodes) if self.keep_lost or index not in lost]

    def _play(self, stored: list[Episode], attempt: _Attempt) -> list[Episode]:
        """Follow each stored episode once, in one batch."""
        task = self.converted
        schedules = [make_schedule(self.original, task, episode.states, attempt.pacing) for episode in stored]
        trackers = self._trackers(stored, schedules, attempt)
        setups = np.array([self._setup(episode) for episode in stored])
        fewest_steps, most_steps = np.array(list(map(self._length_range, stored, schedules))).T

        world = World(task, len(stored))
        world.start(range(world.size), setups)
        states = [world.state.copy()]
        actions = []
        lengths = np.zeros(world.size, int)  # A length is 0 until its episode has ended.
        while not lengths.all():
            actions.append(world.step_as_stored(np.hstack([tracker.act(world.state) for tracker in trackers])))
            states.append(world.state.copy())
            has_ended = judge(task, world.state).solved & (world.steps >= fewest_steps)
            has_ended |= task.dynamics.has_stopped(world.state) | (world.steps >= most_steps)
            lengths[has_ended & (lengths == 0)] = len(actions)

        states_by_world = np.stack(states, axis=1, dtype=world.state.dtype)
        actions_by_world = np.stack(actions, axis=1)
        return [
            replace(
                episode,
                setup=setups[index],
                states=states_by_world[index, : length + 1].copy(),
                actions=actions_by_world[index, :length].copy(),
                notes=_resampled_notes(episode, schedules[index], length),
                commit=git_commit(),
                derived=None,
            )
            for index, (episode, length) in enumerate(zip(stored, lengths, strict=True))
        ]

    def _trackers(self, stored: list[Episode], schedules: list[Schedule], attempt: _Attempt) -> list[ArmTracker]:
        task = self.converted
        free_objects = [thing for thing in task.scene.objects if thing.is_free]
        trackers = []
        for index, arm in enumerate(task.scene.arms.values()):
            object_drift = None
            if attempt.follows_objects and free_objects:
                stored_states = list(map(_scheduled_states, stored, schedules))
                object_drift = ObjectDrift(arm, free_objects, stored_states, task.fps)
            arm_schedules = [schedule.arms[index] for schedule in schedules]
            trackers.append(ArmTracker(arm, arm_schedules, attempt.correction_per_s / task.fps, object_drift))
        return trackers

    def _setup(self, stored: Episode) -> np.ndarray:
        """Give the stored set-up, except for the fields that the new settings draw otherwise, such as an appearance."""
        old_draw = setup_of_seed(self.original, stored.seed)
        setup = setup_of_seed(self.converted, stored.seed)
        for field in shared_fields(setup, old_draw):
            if setup[field].tobytes() == old_draw[field].tobytes():
                setup[field] = stored.setup[field]
        return setup

    def _length_range(self, stored: Episode, schedule: Schedule) -> tuple[int, int]:
        """Give the number of steps from which on success ends the new episode, and the most steps that it may take."""
        length = len(schedule.stored_steps) + int(stored.setup["delay"])
        # A person may have ended a teleoperated episode before the limit.
        if self.until == "horizon" and len(stored) == self.original_horizon:
            length = self.horizon
        # An expert that puts its arm away goes on after the success, and so does the new episode.
        went_on = self.until == "horizon" or judge(self.original, stored.states[-2:-1]).solved[0]
        fewest_steps = length if went_on else 1
        hold_steps = round(_MAX_HOLD_S * self.converted.fps) if self._was_solved(stored) else 0
        return fewest_steps, min(length + hold_steps, self.horizon)

    def _was_solved(self, stored: Episode) -> bool:
        return derived_of(self.original, stored).solved


def _scheduled_states(stored: Episode, schedule: Schedule) -> np.ndarray:
    """Give, for each step of a schedule, the stored state in which that step's action had taken effect."""
    return stored.states[np.minimum(schedule.stored_steps + stored.setup["delay"] + 1, len(stored))]


def _resampled_notes(stored: Episode, schedule: Schedule, length: int) -> dict[str, np.ndarray]:
    """Give each new step the notes of the stored action that it carries out. Steps past the end take the last ones."""
    rows = np.full(length, len(stored) - 1)
    scheduled_steps = schedule.stored_steps[:length]
    rows[: len(scheduled_steps)] = scheduled_steps
    return {name: values[rows] for name, values in stored.notes.items()}
