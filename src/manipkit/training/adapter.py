"""Presents a task as rsl-rl's vector env, and an actor as rsl-rl's stochastic model."""

from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from rsl_rl.env import VecEnv
from rsl_rl.models import MLPModel
from rsl_rl.modules import GaussianDistribution
from tensordict import TensorDict
from torch import Tensor, nn

from manipkit.envs.vector import TaskVectorEnv
from manipkit.policies.learned.network_policy import as_tensors
from manipkit.policies.learned.networks import Actor
from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.policies.learned.processor import VECTOR, Processor, flatten_observation
from manipkit.world.task import Task

CRITIC = "critic"
"""The key of the critic's privileged input, in an env's `info` and in the adapter's observations."""


class VecEnvAdapter(VecEnv):  # type: ignore[misc]
    """A task's vector env, with the network's inputs as observations and its outputs as actions.

    The critic sees `info["critic"]` if the task gives it, and otherwise the state without noise.
    """

    def __init__(self, env_id: str, student: LearnedPolicy, state_task: Task, worlds: int) -> None:
        """Make the env. Call `reset` before the first step.

        Args:
            env_id: The task's Gymnasium id.
            student: The policy being trained. The env takes its task's settings.
            state_task: The same task, observed as a state without noise.
            worlds: How many worlds are stepped at once.
        """
        settings: dict[str, Any] = dict(student.task.settings, pictures_on_device=student.can_keep_images_on_device)
        self.env = TaskVectorEnv(env_id, worlds, student.task.horizon, AutoresetMode.SAME_STEP, **settings)
        self.num_envs = worlds
        self.num_actions = student.processor.action_size
        self.max_episode_length = student.task.horizon
        self._processor = student.processor
        self._device = student.actor.device
        self._state_task = state_task
        self._state_processor = Processor(state_task)

    def reset(self, seeds: list[int], rng: np.random.Generator) -> None:
        """Start an episode in every world, from one seed each.

        These first episodes are cut to lengths drawn from `rng`, so that the worlds do not stay in phase ever after.
        """
        self._history = self._processor.empty_history(self.num_envs)
        observation, info = self.env.reset(seed=seeds)
        self._set_observations(observation, info)
        self.env.world.steps[:] = rng.integers(self.max_episode_length, size=self.num_envs)
        self._has_full_horizon = np.zeros(self.num_envs, bool)

    def get_observations(self) -> TensorDict:
        """Return the actor's inputs and, under `CRITIC`, the critic's. Each has a row for each world."""
        return self._observations

    def step(self, actions: Tensor) -> tuple[TensorDict, Tensor, Tensor, dict[str, Any]]:
        """Step every world. A world whose episode ends starts another in the same step.

        Args:
            actions: (worlds, action size) network outputs, in the normalised units of `Processor.encode`.

        Returns:
            What rsl-rl expects: the observations, the (worlds,) rewards, a (worlds,) mask of the episodes that ended,
            and extras. `extras["time_outs"]` marks the endings whose value is bootstrapped. `extras["finished"]` holds
            the final info of each episode that ended, apart from the shortened first ones.
        """
        one_step_chunks = actions.cpu().numpy()[:, None]
        env_actions = self._processor.actions(self._leaves, self._history, one_step_chunks)[:, 0]
        observation, rewards, terminated, truncated, info = self.env.step(env_actions)
        ended = terminated | truncated

        history = self._processor.next_history(self._leaves, env_actions)
        self._history = np.where(ended[:, None], np.nan, history)
        self._set_observations(observation, info)

        final_info = info.get("final_info", {})
        finished = {name: values[ended & self._has_full_horizon] for name, values in final_info.items()}
        self._has_full_horizon |= ended

        # A success is valued as if the episode went on, or a policy could earn more by stopping just short of it.
        is_invalid = final_info.get("invalid", np.zeros_like(ended))
        time_outs = torch.as_tensor(ended & ~is_invalid, device=actions.device)
        return (
            self._observations,
            torch.as_tensor(rewards, dtype=torch.float32, device=actions.device),
            torch.as_tensor(ended, device=actions.device),
            {"time_outs": time_outs, "finished": finished},
        )

    def _set_observations(self, observation: Any, info: dict[str, Any]) -> None:
        self._leaves = flatten_observation(observation)
        critic_input = info.get(CRITIC)
        if critic_input is None:
            state_leaves = flatten_observation(self._state_task.observer.observe(self.env.world.state))
            critic_input = self._state_processor.vector(state_leaves, self._history)
        inputs = self._processor.inputs(self._leaves, self._history)
        inputs[CRITIC] = critic_input.astype(np.float32)
        self._observations = TensorDict(as_tensors(inputs, self._device), batch_size=[self.num_envs])


class GaussianActor(MLPModel):  # type: ignore[misc]
    """A stochastic policy for PPO: a Gaussian with a learned deviation, whose mean is an actor's action."""

    def __init__(self, actor: Actor, initial_std: float, updates_normalizer: bool) -> None:
        """Wrap an actor.

        Args:
            actor: The network that gives the mean.
            initial_std: The starting standard deviation, in the normalised units of `Processor.encode`.
            updates_normalizer: Whether the actor's input statistics follow the rollouts. Those of a cloned expert
                must not, since that alone would change its actions.
        """
        nn.Module.__init__(self)  # MLPModel's own constructor would build an MLP, whose place the actor takes.
        self.actor = actor
        self.mlp = nn.Identity()
        self.distribution = GaussianDistribution(actor.action_size, initial_std, std_type="log")
        self._updates_normalizer = updates_normalizer

    def get_latent(self, obs: TensorDict, masks: Any = None, hidden_state: Any = None) -> Tensor:
        """Return the (worlds, action size) mean, which is the first action of the actor's chunk."""
        return self.actor(obs)[:, 0]

    def update_normalization(self, obs: TensorDict) -> None:
        """Add a batch of observations to the actor's input statistics, unless those are frozen."""
        if self._updates_normalizer:
            self.actor.normalizer.update(obs[VECTOR])
