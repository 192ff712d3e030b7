"""Any task, and our actor, as rsl-rl's PPO wants them."""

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
from manipkit.policies.learned.networks import Actor
from manipkit.policies.learned.policy import LearnedPolicy, as_tensors
from manipkit.policies.learned.processor import VECTOR, Processor, leaves_of
from manipkit.world.task import Task

CRITIC = "critic"


class Adapter(VecEnv):  # type: ignore[misc]
    """The critic sees `info["critic"]`, or else the task's clean state."""

    def __init__(self, env_id: str, pupil: LearnedPolicy, state_task: Task, worlds: int) -> None:
        settings: dict[str, Any] = dict(pupil.task.settings, pictures_on_device=pupil.can_see_on_device)
        self.env = TaskVectorEnv(env_id, worlds, pupil.task.horizon, AutoresetMode.SAME_STEP, **settings)
        self._pupil, self._state_task, self._state_codec = pupil, state_task, Processor(state_task)
        self.num_envs, self.num_actions, self.max_episode_length = worlds, pupil.codec.action_size, pupil.task.horizon

    def start(self, seeds: list[int], rng: np.random.Generator) -> None:
        self._past = np.full((self.num_envs, self._pupil.codec.past_size), np.nan)
        self._show(*self.env.reset(seed=seeds))
        # First episodes are cut short, so that the worlds are not all in the same phase ever after.
        self.env.world.steps[:] = rng.integers(self.max_episode_length, size=self.num_envs)
        self._is_whole = np.zeros(self.num_envs, bool)

    def get_observations(self) -> TensorDict:
        return self._observations

    def step(self, actions: Tensor) -> tuple[TensorDict, Tensor, Tensor, dict[str, Any]]:
        """The extras' `finished` holds the final info of each whole episode that ended."""
        codec, device = self._pupil.codec, actions.device
        taken = codec.actions(self._leaves, actions.cpu().numpy()[:, None])[:, 0]
        observation, rewards, terminated, truncated, info = self.env.step(taken)
        ended, final = terminated | truncated, info.get("final_info", {})
        self._past = np.where(ended[:, None], np.nan, codec.remember(self._leaves, taken))
        self._show(observation, info)
        finished = {name: values[ended & self._is_whole] for name, values in final.items()}
        self._is_whole |= ended
        # A success is valued as if it went on, or a policy could earn more by stopping just short of it.
        goes_on = torch.as_tensor(ended & ~final.get("invalid", np.zeros_like(ended)), device=device)
        return (
            self._observations,
            torch.as_tensor(rewards, dtype=torch.float32, device=device),
            torch.as_tensor(ended, device=device),
            {"time_outs": goes_on, "finished": finished},
        )

    def _show(self, observation: Any, info: dict[str, Any]) -> None:
        self._leaves, critic = leaves_of(observation), info.get(CRITIC)
        if critic is None:
            critic = self._state_codec.vector(leaves_of(self._state_task.observe(self.env.world.state)), self._past)
        arrays = self._pupil.codec.inputs(self._leaves, self._past) | {CRITIC: critic.astype(np.float32)}
        self._observations = TensorDict(as_tensors(arrays, self._pupil.actor), batch_size=[self.num_envs])


class Explorer(MLPModel):  # type: ignore[misc]
    """An actor's action, as the mean of a Gaussian."""

    def __init__(self, actor: Actor, deviation: float, adapts: bool) -> None:
        """A clone keeps its standardiser, and does not adapt it: that alone would change its actions."""
        nn.Module.__init__(self)
        self.actor, self._adapts = actor, adapts
        self.mlp, self.distribution = nn.Identity(), GaussianDistribution(actor.action_size, deviation, std_type="log")

    def get_latent(self, obs: TensorDict, masks: Any = None, hidden_state: Any = None) -> Tensor:
        return self.actor(obs)[:, 0]

    def update_normalization(self, obs: TensorDict) -> None:
        if self._adapts:
            self.actor.standardiser.show(obs[VECTOR])
