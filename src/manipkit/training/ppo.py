"""Reinforcement learning with rsl-rl's PPO, under a curriculum that widens the domain randomisation."""

import collections
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from rsl_rl.algorithms import PPO
from rsl_rl.models import MLPModel
from rsl_rl.storage import RolloutStorage
from torch import nn

from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.policies.learned.tensor_files import Tensors
from manipkit.runtime.seeding import training_seeds
from manipkit.scene.curriculum import LEVELS, Curriculum
from manipkit.tabletop.tuning import tune
from manipkit.training.adapter import CRITIC, GaussianActor, VecEnvAdapter
from manipkit.training.learner import Learner
from manipkit.world.observer import Arrays
from manipkit.world.task import Task


class _Hyperparameters(NamedTuple):
    """The hyperparameters that depend on where PPO starts."""

    learning_rate: float
    entropy_weight: float
    action_std: float
    critic_warm_up_rounds: int
    """For this many rounds the actor is frozen, and only the critic learns."""


_FROM_SCRATCH = _Hyperparameters(learning_rate=1e-3, entropy_weight=0.005, action_std=1.0, critic_warm_up_rounds=0)
# A cloned expert is good already, so it explores little and moves slowly, and not at all until the critic knows it.
_FROM_CLONE = _Hyperparameters(learning_rate=1e-5, entropy_weight=0.0, action_std=0.1, critic_warm_up_rounds=25)

# This is the discount of one step at that rate or below. At a higher rate, a reward counts for the same time ahead.
_DISCOUNT = 0.99
_DISCOUNT_FPS = 20

_STEPS_PER_ROUND = 24
_LOGGED_EPISODES = 200  # The logged success rate is over this many of the latest episodes.


def hidden_widths(has_cameras: bool) -> tuple[int, ...]:
    """Return the widths of the hidden layers in the MLPs of both the actor and the critic."""
    return (128, 128) if has_cameras else (256, 128, 64)


class Ppo(Learner):
    """In each round, steps every world a few times and then makes one PPO update."""

    stage = "PPO"
    may_regress = True

    def __init__(
        self,
        env_id: str,
        student: LearnedPolicy,
        state_task: Task,
        frames: int,
        worlds: int,
        starts_from_clone: bool,
        schedules: Mapping[str, Sequence[float]],
    ) -> None:
        """Build the envs, the critic and rsl-rl's algorithm.

        Args:
            env_id: The task's Gymnasium id.
            student: The policy to train.
            state_task: The student's task, observed as a state without noise, for the critic.
            frames: The total number of env steps. It is rounded up to whole rounds.
            worlds: How many worlds are stepped at once.
            starts_from_clone: Whether an earlier stage clones the expert. The curriculum then starts at its top level.
            schedules: Task settings to anneal. Each takes its values in turn, for equal shares of the rounds.
        """
        self.rounds = math.ceil(frames / (worlds * _STEPS_PER_ROUND))
        self._hyperparameters = _FROM_CLONE if starts_from_clone else _FROM_SCRATCH
        self._schedules = schedules

        # rsl-rl takes the sizes of its networks and storage from real observations. These episodes are never played.
        self._env = VecEnvAdapter(env_id, student, state_task, worlds)
        self._env.reset(list(range(worlds)), np.random.default_rng(0))
        self._has_training_episodes = False

        self._full_dr_scale = getattr(student.task.settings, "dr_scale", None)  # None if the task is not randomised.
        self._curriculum = Curriculum(level=len(LEVELS) - 1 if starts_from_clone else 0)
        self._recent_successes = collections.deque[bool](maxlen=_LOGGED_EPISODES)

        self._algorithm = self._build_algorithm(student, updates_normalizer=not starts_from_clone)
        self.modules = nn.ModuleDict({"gaussian_actor": self._algorithm.actor, "critic": self._algorithm.critic})
        self.optimizer = self._algorithm.optimizer

    def _build_algorithm(self, student: LearnedPolicy, updates_normalizer: bool) -> PPO:
        observations = self._env.get_observations()
        device = student.actor.device
        actor = GaussianActor(student.actor, self._hyperparameters.action_std, updates_normalizer)
        critic = MLPModel(
            observations,
            obs_groups={CRITIC: [CRITIC]},
            obs_set=CRITIC,
            output_dim=1,
            hidden_dims=hidden_widths(student.has_cameras),
            obs_normalization=True,
        )
        storage = RolloutStorage(
            "rl", self._env.num_envs, _STEPS_PER_ROUND, observations, [self._env.num_actions], device
        )
        return PPO(
            actor,
            critic,
            storage,
            num_learning_epochs=5,
            num_mini_batches=4,
            clip_param=0.2,
            gamma=_DISCOUNT ** min(_DISCOUNT_FPS / student.task.fps, 1),
            lam=0.95,
            desired_kl=0.01,
            learning_rate=self._hyperparameters.learning_rate,
            entropy_coef=self._hyperparameters.entropy_weight,
            device=device,
        )

    def learn(self, round_index: int, rng: np.random.Generator) -> dict[str, float]:
        """Collect one rollout from every world, and update the actor and the critic on it."""
        tune(self._env.env.world, self._scheduled_settings(round_index) | self._randomization_settings())
        if not self._has_training_episodes:
            self._env.reset(training_seeds(rng, self._env.num_envs), rng)
            self._has_training_episodes = True

        metrics = {"reward": self._collect_rollout()}
        self.frames += self._env.num_envs * _STEPS_PER_ROUND
        losses, update_metrics = self._update(round_index)

        if self._recent_successes:
            metrics["solved_in_training"] = statistics.fmean(self._recent_successes)
        return {**metrics, **self._randomization_settings(), **losses, **update_metrics}

    def curriculum_settings(self) -> dict[str, Any]:
        """Return the current `dr_scale`, unless the curriculum has reached its top level."""
        if self._curriculum.scale < 1:
            return self._randomization_settings()
        return {}

    def state_dict(self) -> Tensors:
        """Return the networks and the optimiser, with the curriculum's level and the adapted learning rate."""
        state = super().state_dict()
        state["level"] = torch.tensor(self._curriculum.level)
        state["rate"] = torch.tensor(self._algorithm.learning_rate)
        return state

    def load_state_dict(self, state: Tensors, saved_rows: list[Arrays]) -> None:
        """Continue from a saved round. The episodes that were under way are not restored, and new ones start."""
        super().load_state_dict(state, saved_rows)
        self._curriculum.level = int(state["level"])
        self._algorithm.learning_rate = float(state["rate"])

    def _scheduled_settings(self, round_index: int) -> dict[str, float]:
        return {name: values[len(values) * round_index // self.rounds] for name, values in self._schedules.items()}

    def _randomization_settings(self) -> dict[str, float]:
        if self._full_dr_scale is None:
            return {}
        return {"dr_scale": self._full_dr_scale * self._curriculum.scale}

    @torch.no_grad()
    def _collect_rollout(self) -> float:
        """Fill rsl-rl's storage with one round of steps, and return the mean reward of a step."""
        mean_reward = 0.0
        for _ in range(_STEPS_PER_ROUND):
            actions = self._algorithm.act(self._env.get_observations())
            observations, rewards, ended, extras = self._env.step(actions)
            self._algorithm.process_env_step(observations, rewards, ended, extras)
            mean_reward += float(rewards.mean()) / _STEPS_PER_ROUND
            if extras["finished"]:
                self._count_successes(extras["finished"])
        self._algorithm.compute_returns(observations)
        return mean_reward

    def _count_successes(self, final_info: Arrays) -> None:
        successes = final_info["is_success"]
        self._recent_successes.extend(successes.tolist())
        if self._full_dr_scale is None:
            return
        # An episode that began at an earlier level says nothing of this one.
        began_at_this_level = final_info["dr_scale"] == self._randomization_settings()["dr_scale"]
        successes = successes[began_at_this_level]
        self._curriculum.update(successes, [self._curriculum.scale] * len(successes))

    def _update(self, round_index: int) -> tuple[dict[str, float], dict[str, float]]:
        """Make one PPO update, and return rsl-rl's losses and its other statistics."""
        algorithm = self._algorithm
        is_actor_frozen = round_index < self._hyperparameters.critic_warm_up_rounds
        algorithm.actor.requires_grad_(not is_actor_frozen)
        if is_actor_frozen:
            # The critic starts from random weights, so it needs the learning rate of a run from scratch.
            algorithm.schedule = "fixed"
            self.set_learning_rate(_FROM_SCRATCH.learning_rate)
        else:
            algorithm.schedule = "adaptive"
            self.set_learning_rate(algorithm.learning_rate)
        return algorithm.update()
