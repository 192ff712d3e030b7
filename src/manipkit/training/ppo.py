"""Reinforcement learning, with rsl-rl's PPO and the curriculum."""

import collections
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from rsl_rl.algorithms import PPO
from rsl_rl.models import MLPModel
from rsl_rl.storage import RolloutStorage
from torch import nn

from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.runtime.seeding import training_seeds
from manipkit.scene.curriculum import LEVELS, Curriculum
from manipkit.training.adapter import CRITIC, Adapter, Explorer
from manipkit.training.learner import Learner, Tensors
from manipkit.world.task import Arrays, Task

_STEPS = 24
_SCRATCH = {"learning_rate": 1e-3, "entropy_coef": 0.005}
# A clone is good already, so it explores little and moves slowly, and not at all until the critic knows it.
_CLONED = {"learning_rate": 1e-5, "entropy_coef": 0.0}
_CLONE_DEVIATION, _CRITIC_ROUNDS = 0.1, 25


def widths(has_pictures: bool) -> tuple[int, ...]:
    """Of the actor's MLP, and of the critic."""
    return (128, 128) if has_pictures else (256, 128, 64)


class Ppo(Learner):
    stage, may_regress = "PPO", True

    def __init__(
        self,
        env_id: str,
        pupil: LearnedPolicy,
        state_task: Task,
        frames: int,
        worlds: int,
        is_clone: bool,
        annealed: Mapping[str, Sequence[float]],
    ) -> None:
        self.rounds, self._is_clone = -(-frames // (worlds * _STEPS)), is_clone
        self._annealed = annealed
        self._adapter = Adapter(env_id, pupil, state_task, worlds)
        self._adapter.start(list(range(worlds)), np.random.default_rng(0))
        self._task, self._has_started = self._adapter.env.task, False
        self._full_scale = getattr(self._task.settings, "dr_scale", None)
        self._curriculum = Curriculum(level=len(LEVELS) - 1 if is_clone else 0)
        self._recent = collections.deque[bool](maxlen=200)

        seen, device = self._adapter.get_observations(), pupil.actor.standardiser.mean.device
        self._ppo = PPO(
            Explorer(pupil.actor, _CLONE_DEVIATION if is_clone else 1.0, adapts=not is_clone),
            MLPModel(seen, {CRITIC: [CRITIC]}, CRITIC, 1, widths(bool(pupil.codec.cameras)), obs_normalization=True),
            RolloutStorage("rl", worlds, _STEPS, seen, [pupil.codec.action_size], device),
            num_learning_epochs=5,
            num_mini_batches=4,
            clip_param=0.2,
            gamma=0.99,
            lam=0.95,
            desired_kl=0.01,
            device=device,
            **(_CLONED if is_clone else _SCRATCH),
        )
        self.modules = nn.ModuleDict({"explorer": self._ppo.actor, "critic": self._ppo.critic})
        self.optimiser = self._ppo.optimizer

    def learn(self, number: int, rng: np.random.Generator) -> dict[str, float]:
        adapter, ppo, reward = self._adapter, self._ppo, 0.0
        annealed = {key: each[len(each) * number // self.rounds] for key, each in self._annealed.items()}
        self._task.tune(**annealed, **self._scaled())
        if not self._has_started:
            adapter.start(training_seeds(rng, adapter.num_envs), rng)
            self._has_started = True
        with torch.no_grad():
            for _ in range(_STEPS):
                seen, rewards, ended, extras = adapter.step(ppo.act(adapter.get_observations()))
                ppo.process_env_step(seen, rewards, ended, extras)
                reward += float(rewards.mean()) / _STEPS
                if finished := extras["finished"]:
                    self._count(finished)
            ppo.compute_returns(seen)
        self.frames += adapter.num_envs * _STEPS
        losses, figures = self._update(actor_waits=self._is_clone and number < _CRITIC_ROUNDS)
        solved = {"solved_in_training": statistics.fmean(self._recent)} if self._recent else {}
        return {"reward": reward, **solved, **self._scaled(), **losses, **figures}

    def reached(self) -> dict[str, Any]:
        return self._scaled() if self._curriculum.scale < 1 else {}

    def state(self) -> Tensors:
        own = {"level": self._curriculum.level, "rate": self._ppo.learning_rate}
        return super().state() | {name: torch.tensor(value) for name, value in own.items()}

    def restore(self, state: Tensors, gathered: list[Arrays]) -> None:
        super().restore(state, gathered)
        self._curriculum.level, self._ppo.learning_rate = int(state["level"]), float(state["rate"])

    def _scaled(self) -> dict[str, float]:
        return {} if self._full_scale is None else {"dr_scale": self._full_scale * self._curriculum.scale}

    def _count(self, finished: Arrays) -> None:
        self._recent.extend(finished["is_success"].tolist())
        if self._full_scale is not None:
            at_level = finished["is_success"][finished["dr_scale"] == self._scaled()["dr_scale"]]
            self._curriculum.update(at_level, [self._curriculum.scale] * len(at_level))

    def _update(self, actor_waits: bool) -> tuple[dict[str, float], dict[str, float]]:
        ppo = self._ppo
        ppo.actor.requires_grad_(not actor_waits)
        ppo.schedule = "fixed" if actor_waits else "adaptive"
        self.optimiser.param_groups[0]["lr"] = _SCRATCH["learning_rate"] if actor_waits else ppo.learning_rate
        return ppo.update()
