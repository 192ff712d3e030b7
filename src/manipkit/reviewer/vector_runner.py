"""Plays batches of worlds in an env's native vector version, for the `vector` check."""

import contextlib
import copy
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array

from manipkit.reviewer.snapshots import (
    HAS_FINAL_OBS,
    TERMINATED,
    TRUNCATED,
    Snapshot,
    Trajectory,
    snapshot_step,
    take_snapshot,
)
from manipkit.reviewer.subject import Subject

_SHORT_TIME_LIMIT = 6  # The env is asked for this limit, so that autoresets come soon.
_MAX_EPISODE_STEPS = 1000  # An env that keeps its own limit is played for no longer than this.
_EXTRA_STEPS = 4  # A run goes on past the limit, to show the start of the next episode.


class WorldSeeds(NamedTuple):
    """The two seeds that should decide all that happens in one world of a batch."""

    reset_seed: int
    action_seed: int
    """The seed of the world's random actions."""


class UnsupportedOptionError(Exception):
    """Raised when the vector env does not accept a keyword, such as an autoreset mode."""


class VectorRunner:
    """Plays each batch of worlds in a new vector env.

    Args:
        subject: The env under review.
        spec: The spec of the unwrapped env, which must have a vector entry point.
        trial_seeds: Seeds with which to find out whether `reset` takes one for each world.

    Attributes:
        steps: The number of steps in each run.
        accepts_seed_list: Whether `reset` takes a seed for each world. If not, a batch gets its first world's seed.
    """

    def __init__(self, subject: Subject, spec: EnvSpec, trial_seeds: Sequence[int]) -> None:
        self._subject = subject
        self._spec = spec
        self._common_options: dict[str, Any] = {"max_episode_steps": _SHORT_TIME_LIMIT}
        self.steps = 2 * _SHORT_TIME_LIMIT + _EXTRA_STEPS
        try:
            self._make_envs(1).close()
        except UnsupportedOptionError:
            self._common_options = {}
            self.steps = _steps_in_one_episode(subject.env) + _EXTRA_STEPS
        self.accepts_seed_list = self._try_seed_list(trial_seeds)

    def declared_autoreset_mode(self, **options: Any) -> AutoresetMode:
        """Return the autoreset mode in the metadata of a vector env that is made with these keywords.

        Raises:
            UnsupportedOptionError: The vector env does not accept the keywords.
        """
        with contextlib.closing(self._make_envs(1, **options)) as envs:
            declared = envs.metadata.get("autoreset_mode")
        if not declared:
            return AutoresetMode.NEXT_STEP  # This is Gymnasium's default.
        return AutoresetMode(declared)

    def run(self, worlds: Sequence[WorldSeeds], **options: Any) -> list[Trajectory]:
        """Play a batch of worlds for `steps` steps, across the ends of their episodes.

        Args:
            worlds: The seeds of each world, in the order of their slots.
            **options: Further keywords for the vector env.

        Returns:
            Each world's trajectory. A step has what `snapshot_step` copies, and `HAS_FINAL_OBS`, which says whether
            the info held a final observation for that world.

        Raises:
            UnsupportedOptionError: The vector env does not accept the keywords.
        """
        with contextlib.closing(self._make_envs(len(worlds), **options)) as envs:
            batched_trajectory = self._play(envs, worlds)
        return [_select_world(batched_trajectory, slot) for slot in range(len(worlds))]

    def _make_envs(self, count: int, **options: Any) -> VectorEnv:
        spec = dataclasses.replace(self._spec, kwargs=copy.deepcopy(self._spec.kwargs), additional_wrappers=())
        options = self._common_options | options
        try:
            return gym.make_vec(spec, count, "vector_entry_point", **options)
        except (TypeError, ValueError) as error:
            if options:
                raise UnsupportedOptionError(f"The vector env cannot be made with {options}: {error}") from None
            raise

    def _try_seed_list(self, seeds: Sequence[int]) -> bool:
        with contextlib.closing(self._make_envs(len(seeds))) as envs:
            try:
                envs.reset(seed=list(seeds))  # type: ignore[arg-type]
            except (TypeError, ValueError, AssertionError, gym.error.Error):
                return False
        return True

    def _play(self, envs: VectorEnv, worlds: Sequence[WorldSeeds]) -> Trajectory:
        """Play one run, and return snapshots whose arrays have a row for each world."""
        reset_seeds = [world.reset_seed for world in worlds]
        seed: Any = reset_seeds if self.accepts_seed_list else reset_seeds[0]
        observations, _ = envs.reset(seed=seed)
        trajectory = [take_snapshot(observations)]
        needs_manual_reset = envs.metadata.get("autoreset_mode") == AutoresetMode.DISABLED

        for actions in self._batched_actions(envs, worlds):
            try:
                observations, rewards, terminated, truncated, info = envs.step(actions)
            except (AssertionError, gym.error.ResetNeeded):
                # Without autoreset, an env may refuse to step until its finished worlds are reset.
                if needs_manual_reset and any(is_done(step).any() for step in trajectory[1:]):
                    break
                raise
            snapshot = snapshot_step(observations, rewards, terminated, truncated)
            snapshot[HAS_FINAL_OBS] = np.array(_final_observation_mask(info, len(worlds)))
            trajectory.append(snapshot)
        return trajectory

    def _batched_actions(self, envs: VectorEnv, worlds: Sequence[WorldSeeds]) -> Iterator[Any]:
        space = envs.single_action_space
        action_streams = [self._subject.random_actions(world.action_seed) for world in worlds]
        for actions in itertools.islice(zip(*action_streams, strict=True), self.steps):
            batch: Any = create_empty_array(space, len(worlds))
            yield concatenate(space, actions, batch)


def is_done(step: Snapshot) -> np.ndarray:
    """Tell whether a step ended the episode, as a scalar for one world's step, or a (worlds,) mask for a batch's."""
    return step[TERMINATED] | step[TRUNCATED]


def _steps_in_one_episode(env: gym.Env) -> int:
    """Return how many steps to wait for the end of an episode under the env's registered time limit."""
    if env.spec is None or not env.spec.max_episode_steps:
        return _MAX_EPISODE_STEPS
    return min(env.spec.max_episode_steps, _MAX_EPISODE_STEPS)


def _final_observation_mask(info: dict[str, Any], world_count: int) -> Sequence[bool]:
    """Tell for each world whether the info holds a final observation, with or without Gymnasium's own mask."""
    if "_final_obs" in info:
        return info["_final_obs"]
    if "final_obs" in info:
        return [observation is not None for observation in info["final_obs"]]
    return [False] * world_count


def _select_world(batched_trajectory: Trajectory, slot: int) -> Trajectory:
    trajectory = []
    for snapshot in batched_trajectory:
        trajectory.append({key: values[slot] for key, values in snapshot.items()})
    return trajectory
