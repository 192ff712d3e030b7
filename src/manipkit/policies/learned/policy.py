"""An actor as a policy."""

import pkgutil
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from manipkit.core.errors import UsageError
from manipkit.core.parcels import sha256_of
from manipkit.core.trees import named_leaves
from manipkit.policies.learned.card import WEIGHTS, Architecture
from manipkit.policies.learned.checkpoint import NO_PICKLES, Checkpoint
from manipkit.policies.learned.codec import Codec, leaves_of
from manipkit.policies.learned.networks import Actor
from manipkit.tasks.catalog import Entry
from manipkit.world.policy import Policy
from manipkit.world.task import Arrays, Task
from manipkit.world.world import World

_PICKLE_STARTS = (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


class LearnedPolicy(Policy):
    """Acts on the observations of a single or a vector env. Call `reset` as episodes start."""

    _past: np.ndarray
    _chunks: np.ndarray
    _taken: np.ndarray
    """Of each world's chunk."""

    def __init__(self, actor: Actor, codec: Codec, task: Task) -> None:
        self.actor, self.codec, self.task = actor, codec, task
        self.blind = False
        """Whether its pictures are made black, to show that it depends on them."""
        self._shapes = {name: signal.shape for name, signal in named_leaves(task.observation)}
        self._start(0)

    @property
    def settings(self) -> dict[str, Any]:
        """The `gym.make` keywords of the env that it was trained for."""
        return self.task.settings.model_dump(mode="json")

    def reset(self, mask: np.ndarray | None = None) -> None:
        """New episodes start where `mask` is true, or everywhere."""
        if mask is None or np.all(mask):
            self._start(0)
        elif len(self._past):
            self._past[mask], self._taken[mask] = np.nan, 0

    def act(self, observation: Any) -> np.ndarray:
        leaves, is_single = self._read(observation)
        worlds = len(next(iter(leaves.values())))
        if worlds != len(self._past):
            self._start(worlds)
        if (due := self._taken == 0).any():
            with torch.no_grad():
                outputs = self.actor(as_tensors(self.codec.inputs(leaves, self._past), self.actor))
            self._chunks[due] = self.codec.actions(leaves, outputs.cpu().numpy())[due]
        actions = self._chunks[np.arange(worlds), self._taken]
        self._taken = (self._taken + 1) % min(self.actor.architecture.execute, self.actor.architecture.chunk)
        self._past = self.codec.remember(leaves, actions)
        return actions[0] if is_single else actions

    def overruled(self, observation: Any, actions: np.ndarray) -> None:
        if len(self._past) != len(actions):
            self._start(len(actions))
        self._past = self.codec.remember(leaves_of(observation), actions)

    def _start(self, worlds: int) -> None:
        self._past, self._taken = np.full((worlds, self.codec.past_size), np.nan), np.zeros(worlds, int)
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


def codec_for(entry: Entry, task: Task) -> Codec:
    return pkgutil.resolve_name(entry.codec).for_task(task)


def new_policy(entry: Entry, task: Task, architecture: Architecture) -> LearnedPolicy:
    codec, world = codec_for(entry, task), World(task, 1)
    world.reset([0], [np.random.default_rng(0)])
    sample = codec.inputs(leaves_of(task.observe(world.state)), np.full((1, codec.past_size), np.nan))
    shapes = {name: each.shape[1:] for name, each in sample.items()}
    return LearnedPolicy(Actor(architecture, shapes, codec.action_size), codec, task)


def stored_policy(checkpoint: Checkpoint, task: Task) -> LearnedPolicy:
    path, weights = checkpoint.folder / WEIGHTS, read_tensors(checkpoint.folder / WEIGHTS)
    with torch.device("meta"):  # The sizes that a card states allocate nothing until the weights bear them out.
        policy = new_policy(checkpoint.entry, task, checkpoint.card.architecture)
    expected = policy.actor.state_dict()
    for name in sorted(expected.keys() | weights.keys()):
        found, needed = (
            (each[name].dtype, *each[name].shape) if name in each else None for each in (weights, expected)
        )
        if found != needed:
            raise UsageError(f"{path} is of another network than its card: {name} is {found}, and should be {needed}.")
    if sha256_of(path) != checkpoint.card.sha256:
        raise UsageError(
            f"{path} is damaged: it does not have the sha256 that its card states. Restore it from a copy."
        )
    policy.actor.load_state_dict(weights, assign=True)
    return policy


def read_tensors(path: Path) -> dict[str, torch.Tensor]:
    content = path.read_bytes()
    try:
        return safetensors.torch.load(content)
    except safetensors.SafetensorError as error:
        if content.startswith(_PICKLE_STARTS):
            raise UsageError(f"{path} {NO_PICKLES}") from None
        raise UsageError(f"{path} is cut short or damaged ({error}). Restore it from a copy.") from None
