"""A task as a natively batched Gymnasium vector env."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv

from manipkit.envs.spaces import RENDER_MODES, batched, checked_render_mode, sources_of, space_of
from manipkit.runtime.errors import UsageError, check_count, unknown
from manipkit.schema.trees import map_leaves
from manipkit.tasks.catalog import make_task
from manipkit.world.task import Arrays, Observation
from manipkit.world.world import World, as_numbers

MOST_WORLDS = 1_000_000


class TaskVectorEnv(VectorEnv):
    """Each world behaves as the single env would inside Gymnasium's `SyncVectorEnv`."""

    def __init__(
        self,
        env_id: str,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = "rgb_array",
        pictures_on_device: bool = False,
        **settings: Any,
    ) -> None:
        check_count("num_envs", num_envs, 1, MOST_WORLDS)
        # As for `gym.make`, -1 means no limit.
        self.max_episode_steps = None if max_episode_steps == -1 else max_episode_steps
        if self.max_episode_steps is not None:
            check_count("max_episode_steps", self.max_episode_steps, 1, 2**62)
        self.num_envs = num_envs
        self.env_id, self.task = env_id, make_task(env_id, settings)
        if pictures_on_device:
            self.task.keep_pictures_on_device()
        self.observation_sources = sources_of(self.task.observation)
        self.world = World(self.task, num_envs)
        self.render_mode = checked_render_mode(render_mode)
        self.autoreset_mode = _read_mode(autoreset_mode)
        self.metadata = {
            "render_modes": RENDER_MODES,
            "render_fps": self.task.fps,
            "autoreset_mode": self.autoreset_mode,
        }
        self.single_observation_space = space_of(self.task.observation)
        self.single_action_space = space_of(self.task.action)
        self.observation_space = batched(self.single_observation_space, num_envs)
        self.action_space = batched(self.single_action_space, num_envs)
        self._generators: dict[int, np.random.Generator] = {}
        self._ended = np.zeros(num_envs, bool)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """An integer seeds world i with `seed + i`. An option may have a row for each world."""
        options = dict(options or {})
        mask = self._read_mask(options.pop("reset_mask", None))
        seeds, worlds = self._read_seeds(seed), np.flatnonzero(mask).tolist()
        generators = [
            self._generators[world]
            if seeds[world] is None and world in self._generators
            else seeding.np_random(seeds[world])[0]
            for world in worlds
        ]
        if worlds:
            self.world.reset(worlds, generators, self._split_options(options, worlds))
        self._generators.update(zip(worlds, generators, strict=True))
        self._ended[mask] = False
        info = self.task.info(self.world.state) | {"is_success": np.zeros(self.num_envs, bool)}
        return self.task.observe(self.world.state), _masked(info, mask)

    def step(self, actions: Any) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        self._require_reset()
        task, state = self.task, self.world.state
        self.world.step(actions)
        # A world that ended last time starts again now, and its step does not count.
        stepped = ~self._ended
        self._restart(self._ended)
        reward, success = np.where(stepped, task.reward(state), 0.0), task.success(state) & stepped
        terminated = success & task.ends_on_success
        truncated = (self.world.steps >= (self.max_episode_steps or np.inf)) | task.aborted(state)
        ended = terminated | truncated

        final: dict[str, Any] = {}
        if self.autoreset_mode == AutoresetMode.NEXT_STEP:
            self._ended = ended
        elif self.autoreset_mode == AutoresetMode.SAME_STEP and ended.any():
            final_info = self._info(success, ended, ended)
            final = _masked({"final_obs": self._final_observations(ended), "final_info": final_info}, ended)
            self._restart(ended)
            stepped = ~ended
        info = self._info(success & stepped, np.ones(self.num_envs, bool), stepped)
        return task.observe(state), reward, terminated, truncated, info | final

    def render(self) -> Any:
        self._require_reset()
        return tuple(self.task.render(self.world.state)) if self.render_mode else None

    def _restart(self, mask: np.ndarray) -> None:
        if worlds := np.flatnonzero(mask).tolist():
            self.world.reset(worlds, [self._generators[world] for world in worlds])

    def _info(self, success: np.ndarray, reported: np.ndarray, stepped: np.ndarray) -> dict[str, Any]:
        info = self.task.info(self.world.state) | {"is_success": success.copy()}
        return _masked(info, reported) | _masked(self.task.metrics(self.world.state), stepped)

    def _final_observations(self, ended: np.ndarray) -> np.ndarray:
        batch = self.task.observe(self.world.state[ended])
        observations = np.full(self.num_envs, None, object)
        for row, world in enumerate(np.flatnonzero(ended)):
            observations[world] = map_leaves(itemgetter(row), batch)
        return observations

    def _require_reset(self) -> None:
        if not self._generators:
            raise gym.error.ResetNeeded("Call reset() on all worlds first.")

    def _read_mask(self, given: Any) -> np.ndarray:
        mask = np.ones(self.num_envs, bool) if given is None else np.array(given)
        if mask.dtype != bool or mask.shape != (self.num_envs,):
            raise UsageError(f"reset_mask must be {self.num_envs} booleans, not {mask.dtype} of {mask.shape}.")
        if not mask.all():
            self._require_reset()
        return mask

    def _read_seeds(self, seed: Any) -> list[int | None]:
        if seed is None:
            return [None] * self.num_envs
        if np.ndim(seed) == 0:
            seed = range(seed, seed + self.num_envs)
        if len(seed) != self.num_envs:
            raise UsageError(f"Give one seed, or one for each of the {self.num_envs} worlds, not {len(seed)}.")
        return [each.item() if isinstance(each, np.integer) else each for each in seed]

    def _split_options(self, options: dict[str, Any], worlds: list[int]) -> list[dict[str, Any]]:
        per_world: Arrays = {}
        for key in options.keys() & self.task.reset_options:
            if (values := as_numbers(options[key], f"The reset option {key}")).ndim == 2:
                if len(values) != self.num_envs:
                    raise UsageError(f"The reset option {key} has {len(values)} rows for {self.num_envs} worlds.")
                per_world[key] = values
        return [options | {key: values[world] for key, values in per_world.items()} for world in worlds]


def _read_mode(mode: AutoresetMode | str) -> AutoresetMode:
    for known in AutoresetMode:
        if mode in (known, known.value, known.name, known.name.lower()):
            return known
    raise unknown("autoreset_mode", mode, (known.value for known in AutoresetMode))


def _masked(info: dict[str, Any], mask: np.ndarray) -> dict[str, Any]:
    """Gymnasium pairs each key with `_key`, the worlds for which it holds."""
    return info | {f"_{name}": mask.copy() for name in info}
