"""An actor as a policy."""

import pkgutil
from typing import Any

import numpy as np
import torch

from manipkit.policies.learned.card import Architecture
from manipkit.policies.learned.networks import Actor
from manipkit.policies.learned.processor import Processor, leaves_of
from manipkit.policies.learned.threads import map_parts, one_torch_thread
from manipkit.runtime.errors import UsageError
from manipkit.schema.trees import named_leaves
from manipkit.tasks.catalog import Entry
from manipkit.world.policy import Policy
from manipkit.world.task import Arrays, Task
from manipkit.world.world import World

_ROWS_WITH_CAMERAS = 32
_ROWS_WITHOUT_CAMERAS = 256


class LearnedPolicy(Policy):
    """Acts on the observations of a single or a vector env. Call `reset` as episodes start."""

    _past: np.ndarray
    _chunks: np.ndarray
    _taken: np.ndarray
    """Of each world's chunk."""

    def __init__(self, actor: Actor, codec: Processor, task: Task) -> None:
        self.actor, self.codec, self.task = actor, codec, task
        self.blind = False
        """Whether its pictures are made black, to show that it depends on them."""
        self._shapes = {name: signal.shape for name, signal in named_leaves(task.observation)}
        self._start(0)

    @property
    def settings(self) -> dict[str, Any]:
        """The `gym.make` keywords of the env that it was trained for."""
        return self.task.settings.model_dump(mode="json")

    @property
    def can_see_on_device(self) -> bool:
        return bool(self.codec.cameras) and self.task.can_keep_pictures_on_device

    @property
    def rows_per_thread(self) -> int:
        """How many rows of a batch are enough work to be handed to another thread."""
        return _ROWS_WITH_CAMERAS if self.codec.cameras else _ROWS_WITHOUT_CAMERAS

    def reset(self, mask: np.ndarray | None = None) -> None:
        """New episodes start where `mask` is true, or everywhere."""
        if mask is None or np.all(mask):
            self._start(0)
        elif len(self._past):
            self._past[mask], self._taken[mask] = np.nan, 0

    @one_torch_thread()
    def act(self, observation: Any) -> np.ndarray:
        """Return the action for one observation, or a row of actions for each observation of a batch."""
        leaves, is_single = self._read(observation)
        worlds = len(next(iter(leaves.values())))
        if worlds != len(self._past):
            self._start(worlds)
        due = self._taken == 0
        if due.any():
            inputs = as_tensors(self.codec.inputs(leaves, self._past), self.actor)
            outputs = torch.cat(map_parts(self._predict, inputs, self.rows_per_thread))
            self._chunks[due] = self.codec.actions(leaves, outputs.cpu().numpy())[due]
        actions = self._chunks[np.arange(worlds), self._taken]
        self._taken = (self._taken + 1) % min(self.actor.architecture.execute, self.actor.architecture.chunk)
        self._past = self.codec.remember(leaves, actions)
        return actions[0] if is_single else actions

    def overruled(self, observation: Any, actions: np.ndarray) -> None:
        if len(self._past) != len(actions):
            self._start(len(actions))
        self._past = self.codec.remember(leaves_of(observation), actions)

    @torch.no_grad()
    def _predict(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        return self.actor(inputs)

    def _start(self, worlds: int) -> None:
        self._past, self._taken = self.codec.no_past(worlds), np.zeros(worlds, int)
        self._chunks = np.zeros((worlds, self.actor.architecture.chunk, self.codec.action_size), np.float32)

    def _read(self, observation: Any) -> tuple[Arrays, bool]:
        given, leaves = leaves_of(observation), {}
        for name, shape in self._shapes.items():
            if name not in given:
                raise UsageError(f"The policy needs {name}, and the observation has only {', '.join(given)}.")
            value = given[name] if isinstance(given[name], torch.Tensor) else np.asarray(given[name])
            if shape not in ((found := tuple(value.shape)), found[1:]):
                raise UsageError(f"The policy needs {name} of shape {shape}, or a batch of those, not {found}.")
            leaves[name] = value.reshape(-1, *shape)
            if self.blind and len(shape) == 3:
                leaves[name] = leaves[name] * 0
        return leaves, found == shape


def as_tensors(arrays: Arrays, actor: Actor) -> dict[str, torch.Tensor]:
    return {name: torch.as_tensor(each, device=actor.standardiser.mean.device) for name, each in arrays.items()}


def codec_for(entry: Entry, task: Task) -> Processor:
    return pkgutil.resolve_name(entry.codec).for_task(task)


def new_policy(entry: Entry, task: Task, architecture: Architecture) -> LearnedPolicy:
    codec, world = codec_for(entry, task), World(task, 1)
    world.reset_all([0])
    sample = codec.inputs(leaves_of(task.observe(world.state)), codec.no_past(1))
    shapes = {name: each.shape[1:] for name, each in sample.items()}
    return LearnedPolicy(Actor(architecture, shapes, codec.action_size), codec, task)
