"""A task as a natively batched Gymnasium vector env."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any, Literal

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv

from manipkit.envs.single import MAX_TIME_LIMIT
from manipkit.envs.spaces import batch_space, sources_of, space_of
from manipkit.runtime.errors import UsageError, check_count, unknown_name_error
from manipkit.schema.trees import map_leaves
from manipkit.tasks.catalog import default_time_limit, make_task
from manipkit.tasks.devices import with_images_on_device
from manipkit.world.observer import RENDER_MODES, Arrays, Observation, checked_render_mode
from manipkit.world.task import Ending, Outcome, Task, judge, total_reward
from manipkit.world.world import World, as_numbers

MAX_WORLDS = 1_000_000
_NO_TIME_LIMIT = -1  # As for `gym.make`.


class TaskVectorEnv(VectorEnv):
    """The vector env of any task. Each world behaves as the single env would inside Gymnasium's `SyncVectorEnv`.

    Attributes:
        world: The batch of worlds that the env steps.
        observation_signals: The unit, component names, role and frame of each part of one world's observation.
        observation_sources: For each key of an observation, where a real robot would get the values.
    """

    def __init__(
        self,
        env_id: str,
        num_envs: int = 1,
        max_episode_steps: int | Literal["default"] | None = "default",
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = "rgb_array",
        pictures_on_device: bool = False,
        **settings: Any,
    ) -> None:
        """Make the task and a batch of worlds. Users call `gym.make_vec`, which passes its keywords on.

        Args:
            env_id: The Gymnasium id of a registered task.
            num_envs: The number of worlds.
            max_episode_steps: The number of steps after which an episode is truncated, or None or -1 for no limit.
                By default an episode lasts as long as the task was registered for.
            autoreset_mode: When a world whose episode has ended starts again. With "next_step", the next step resets
                the world and ignores the action. With "same_step", the reset comes at once, and `info` holds
                `final_obs` and `final_info`. With "disabled", the caller resets the world with a `reset_mask`.
            render_mode: With "rgb_array", `render` gives images. With None, `render` gives None.
            pictures_on_device: Whether observed images are torch tensors that stay on the GPU. That needs
                `backend="warp"`, the default or the rgbd `obs_mode`, and no antialiasing, segmentation, splat or
                `robot_meshes`.
            **settings: The task's keywords.
        """
        check_count("num_envs", num_envs, 1, MAX_WORLDS)
        task = make_task(env_id, settings)
        if max_episode_steps == "default":
            max_episode_steps = default_time_limit(env_id, task)
        self.max_episode_steps = None if max_episode_steps == _NO_TIME_LIMIT else max_episode_steps
        if self.max_episode_steps is not None:
            check_count("max_episode_steps", self.max_episode_steps, 1, MAX_TIME_LIMIT)
        if pictures_on_device:
            task = with_images_on_device(task)

        self.env_id = env_id
        self.num_envs = num_envs
        self.render_mode = checked_render_mode(render_mode)
        self.autoreset_mode = _read_autoreset_mode(autoreset_mode)
        self.metadata = {"render_modes": RENDER_MODES, "render_fps": task.fps, "autoreset_mode": self.autoreset_mode}
        self.observation_signals = task.observer.signals
        self.observation_sources = sources_of(self.observation_signals)
        self.single_observation_space = space_of(self.observation_signals)
        self.single_action_space = space_of(task.dynamics.action)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

        self.world = World(task, num_envs)
        self._generators: dict[int, np.random.Generator] = {}
        self._awaits_reset = np.zeros(num_envs, bool)
        self._all_worlds = np.ones(num_envs, bool)

    @property
    def task(self) -> Task:
        """The task that the env runs."""
        return self.world.task

    @property
    def instructions(self) -> list[str]:
        """What the robot should do in each world's present episode, in words."""
        return [self.world.instruction(world) for world in range(self.num_envs)]

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start new episodes, and return the observations and the info.

        Args:
            seed: A seed for each world. A single integer seeds world i with `seed + i`.
            options: The task's reset options, each of which may have a row for each world. `reset_mask` holds a
                boolean for each world, and resets only those that are true.
        """
        options = dict(options or {})
        mask = self._read_mask(options.pop("reset_mask", None))
        seeds = self._read_seeds(seed)
        worlds = np.flatnonzero(mask).tolist()
        generators = [self._generator_for(world, seeds[world]) for world in worlds]
        if worlds:
            self.world.reset(worlds, generators, self._split_options(options, worlds))
        self._generators.update(zip(worlds, generators, strict=True))
        self._awaits_reset[mask] = False

        info = self._state_info() | {"is_success": np.zeros(self.num_envs, bool)}
        return self._observe(), _with_masks(info, mask)

    def step(self, actions: Any) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Take an action in each world, and return observations, rewards, `terminated`, `truncated` and the info."""
        self._require_reset()
        task = self.task
        state = self.world.state
        self.world.step(actions)
        # A world that ended last time starts again now, and its step does not count.
        stepped = ~self._awaits_reset
        self._restart(self._awaits_reset)

        outcome = judge(task, state)
        rewards = np.where(stepped, total_reward(task, state, outcome), 0.0)
        success = outcome.success & stepped
        terminated = success.copy() if task.ending is Ending.ON_SUCCESS else np.zeros(self.num_envs, bool)
        truncated = (self.world.steps >= (self.max_episode_steps or np.inf)) | task.dynamics.has_stopped(state)
        ended = terminated | truncated

        final: dict[str, Any] = {}
        if self.autoreset_mode == AutoresetMode.NEXT_STEP:
            self._awaits_reset = ended
        elif self.autoreset_mode == AutoresetMode.SAME_STEP and ended.any():
            final_info = self._info(outcome, success, reported=ended, stepped=ended)
            final = _with_masks({"final_obs": self._final_observations(ended), "final_info": final_info}, ended)
            self._restart(ended)
            stepped = ~ended
            outcome = judge(task, state)
        info = self._info(outcome, success & stepped, reported=self._all_worlds, stepped=stepped)
        return self._observe(), rewards, terminated, truncated, info | final

    def render(self) -> Any:
        """Draw each world for people, as a tuple of (height, width, 3) RGB images."""
        self._require_reset()
        return tuple(self.task.observer.render(self.world.state)) if self.render_mode else None

    def _observe(self) -> Observation:
        return self.world.task.observer.observe(self.world.state)

    def _generator_for(self, world: int, seed: int | None) -> np.random.Generator:
        if seed is None and world in self._generators:
            return self._generators[world]
        generator, _ = seeding.np_random(seed)
        return generator

    def _restart(self, mask: np.ndarray) -> None:
        worlds = mask.nonzero()[0].tolist()
        if worlds:
            self.world.reset(worlds, [self._generators[world] for world in worlds])

    def _info(self, outcome: Outcome, success: np.ndarray, reported: np.ndarray, stepped: np.ndarray) -> dict[str, Any]:
        """Make the info. The metrics and milestones hold only for the worlds that `stepped`."""
        info = self._state_info() | {"is_success": success.copy()}
        # A task may hand out views of the state, which the next step would change.
        progress = {name: values.copy() for name, values in (outcome.metrics | outcome.milestones).items()}
        return _with_masks(info, reported) | _with_masks(progress, stepped)

    def _state_info(self) -> Arrays:
        return self.task.observer.info(self.world.state)

    def _final_observations(self, ended: np.ndarray) -> np.ndarray:
        batch = self.task.observer.observe(self.world.state[ended])
        observations = np.full(self.num_envs, None, object)
        for row, world in enumerate(np.flatnonzero(ended)):
            observations[world] = map_leaves(itemgetter(row), batch)
        return observations

    def _require_reset(self) -> None:
        if not self._generators:
            raise gym.error.ResetNeeded("Call reset() on all worlds first.")

    def _read_mask(self, reset_mask: Any) -> np.ndarray:
        mask = np.ones(self.num_envs, bool) if reset_mask is None else np.array(reset_mask)
        if mask.dtype != bool or mask.shape != (self.num_envs,):
            raise UsageError(f"reset_mask must be {self.num_envs} booleans, not {mask.dtype} of {mask.shape}.")
        if not mask.all():
            self._require_reset()
        return mask

    def _read_seeds(self, seed: Any) -> list[int | None]:
        if seed is None:
            return [None] * self.num_envs
        seeds = range(seed, seed + self.num_envs) if np.ndim(seed) == 0 else seed
        if len(seeds) != self.num_envs:
            raise UsageError(f"Give one seed, or one for each of the {self.num_envs} worlds, not {len(seeds)}.")
        return [value.item() if isinstance(value, np.integer) else value for value in seeds]

    def _split_options(self, options: dict[str, Any], worlds: list[int]) -> list[dict[str, Any]]:
        """Give the options of each of these worlds. An option with a row for each world is split into those rows."""
        per_world: Arrays = {}
        for key in options.keys() & self.task.settings.reset_options:
            values = as_numbers(options[key], f"The reset option {key}")
            if values.ndim == 2:
                if len(values) != self.num_envs:
                    raise UsageError(f"The reset option {key} has {len(values)} rows for {self.num_envs} worlds.")
                per_world[key] = values
        return [options | {key: values[world] for key, values in per_world.items()} for world in worlds]


def _read_autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    for known in AutoresetMode:
        if mode in (known, known.value, known.name, known.name.lower()):
            return known
    raise unknown_name_error("autoreset_mode", mode, (known.value for known in AutoresetMode))


def _with_masks(info: dict[str, Any], mask: np.ndarray) -> dict[str, Any]:
    """Pair each key with `_key`, which in Gymnasium marks the worlds that the key holds for."""
    return info | {f"_{name}": mask.copy() for name in info}
