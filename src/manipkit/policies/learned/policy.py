"""Runs an actor network as a policy, which executes chunks of actions."""

import pkgutil
from typing import Any

import numpy as np
import torch

from manipkit.policies.learned.card import Architecture
from manipkit.policies.learned.networks import Actor
from manipkit.policies.learned.processor import Processor, flatten_observation
from manipkit.policies.learned.threads import map_microbatches, one_torch_thread
from manipkit.registry.entries import Entry
from manipkit.runtime.errors import UsageError
from manipkit.schema.trees import named_leaves
from manipkit.tasks.devices import can_keep_images_on_device
from manipkit.world.observer import Arrays
from manipkit.world.policy import Policy
from manipkit.world.task import Task
from manipkit.world.world import World

_MICROBATCH_WITH_CAMERAS = 32
_MICROBATCH_WITHOUT_CAMERAS = 256
# These tasks have processors with better features than the one that suits any task.
_OWN_PROCESSORS = {"pusht": "manipkit.policies.learned.pusht_processor:PushTProcessor"}
# This one is named, and not imported, since it needs MuJoCo.
_ARM_PROCESSOR = "manipkit.policies.learned.arm_processor:AbsoluteTargetProcessor"


class LearnedPolicy(Policy):
    """A neural network policy for a single or a vector env. Call `reset` when episodes start.

    Attributes:
        actor: The network.
        processor: Converts observations to the network's inputs, and its outputs to actions.
        task: The task whose observations the policy expects.
        blank_cameras: Whether images are made black before the network sees them, to show that it depends on them.
    """

    _history: np.ndarray
    """(worlds, history size): what the processor kept from each world's previous step."""
    _chunks: np.ndarray
    """(worlds, steps, action size): the chunk of actions that each world is executing."""
    _next_steps: np.ndarray
    """(worlds,): the index of each world's next action in its chunk. At 0, a new chunk is predicted."""

    def __init__(self, actor: Actor, processor: Processor, task: Task) -> None:
        self.actor = actor
        self.processor = processor
        self.task = task
        self.blank_cameras = False
        self._observation_shapes = {name: signal.shape for name, signal in named_leaves(task.observer.signals)}
        self._clear_memory(worlds=0)

    @property
    def settings(self) -> dict[str, Any]:
        """The `gym.make` keywords of the env that the policy was trained for."""
        return self.task.settings.model_dump(mode="json")

    @property
    def has_cameras(self) -> bool:
        """Whether the network takes images."""
        return bool(self.processor.cameras)

    @property
    def can_keep_images_on_device(self) -> bool:
        """Whether the task can hand the network its images on the GPU, without a copy through the CPU."""
        return self.has_cameras and can_keep_images_on_device(self.task)

    @property
    def microbatch_size(self) -> int:
        """How many rows of a batch are enough work to be handed to another thread."""
        return _MICROBATCH_WITH_CAMERAS if self.has_cameras else _MICROBATCH_WITHOUT_CAMERAS

    def reset(self, mask: np.ndarray | None = None) -> None:
        """Forget the previous step and the remaining actions of the worlds that start a new episode.

        Args:
            mask: (worlds,) booleans, true where an episode starts. None means every world.
        """
        if mask is None or np.all(mask):
            self._clear_memory(worlds=0)  # The next observation tells how many worlds there are.
        elif len(self._history):
            self._history[mask] = np.nan
            self._next_steps[mask] = 0

    @one_torch_thread()
    def act(self, observation: Any) -> np.ndarray:
        """Choose the next action.

        Args:
            observation: The observation of a single env, or the batched observation of a vector env.

        Returns:
            An (action size,) or a (worlds, action size) float32 array, in the units of the env's action space.

        Raises:
            UsageError: If the observation lacks an input that the network needs, or has it in another shape.
        """
        leaves, is_single = self._as_batch(observation)
        worlds = len(next(iter(leaves.values())))
        if worlds != len(self._history):
            self._clear_memory(worlds)

        needs_chunk = self._next_steps == 0
        if needs_chunk.any():
            inputs = as_tensors(self.processor.inputs(leaves, self._history), self.actor.device)
            outputs = torch.cat(map_microbatches(self._predict, inputs, self.microbatch_size))
            new_chunks = self.processor.actions(leaves, self._history, outputs.cpu().numpy())
            self._chunks[needs_chunk] = new_chunks[needs_chunk]

        actions = self._chunks[np.arange(worlds), self._next_steps]
        architecture = self.actor.architecture
        executed_steps = min(architecture.execute, architecture.chunk)
        self._next_steps = (self._next_steps + 1) % executed_steps
        self._history = self.processor.next_history(leaves, actions)
        return actions[0] if is_single else actions

    def overruled(self, observation: Any, actions: np.ndarray) -> None:
        """Remember the (worlds, action size) actions that were really taken, in place of those that `act` chose."""
        if len(self._history) != len(actions):
            self._clear_memory(worlds=len(actions))
        self._history = self.processor.next_history(flatten_observation(observation), actions)

    @torch.no_grad()
    def _predict(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        return self.actor(inputs)

    def _clear_memory(self, worlds: int) -> None:
        self._history = self.processor.empty_history(worlds)
        self._next_steps = np.zeros(worlds, int)
        self._chunks = np.zeros((worlds, self.actor.architecture.chunk, self.processor.action_size), np.float32)

    def _as_batch(self, observation: Any) -> tuple[Arrays, bool]:
        """Check an observation. Return its leaves with a batch axis, and whether it came without one."""
        observed = flatten_observation(observation)
        leaves = {}
        is_single = False
        for name, shape in self._observation_shapes.items():
            if name not in observed:
                raise UsageError(
                    f"The policy needs {name}, and the observation has only {', '.join(observed)}. Make the env with "
                    "the policy's `settings`."
                )
            value = observed[name]
            if not isinstance(value, torch.Tensor):
                value = np.asarray(value)

            observed_shape = tuple(value.shape)
            is_single = observed_shape == shape
            if not is_single and observed_shape[1:] != shape:
                raise UsageError(
                    f"The policy needs {name} of shape {shape}, or a batch of those, not {observed_shape}. Make the "
                    "env with the policy's `settings`."
                )

            value = value.reshape(-1, *shape)
            if self.blank_cameras and len(shape) == 3:
                value = value * 0  # This works for both arrays and tensors.
            leaves[name] = value
        return leaves, is_single


def as_tensors(arrays: Arrays, device: torch.device) -> dict[str, torch.Tensor]:
    """Convert named arrays to tensors on a device, without copying those that are already there."""
    return {name: torch.as_tensor(array, device=device) for name, array in arrays.items()}


def processor_for(entry: Entry, task: Task) -> Processor:
    """Build the processor that suits a task."""
    if entry.name in _OWN_PROCESSORS:
        return pkgutil.resolve_name(_OWN_PROCESSORS[entry.name]).for_task(task)
    if entry.is_tabletop:
        return pkgutil.resolve_name(_ARM_PROCESSOR).for_task(task)
    return Processor(task)


def new_policy(entry: Entry, task: Task, architecture: Architecture) -> LearnedPolicy:
    """Build an untrained policy for a task. Its weights are drawn from torch's global generator."""
    processor = processor_for(entry, task)

    # A processor may derive features of its own, so the input shapes are read off one real observation.
    world = World(task, 1)
    world.reset_all([0])
    leaves = flatten_observation(task.observer.observe(world.state))
    inputs = processor.inputs(leaves, processor.empty_history(1))
    input_shapes = {name: batch.shape[1:] for name, batch in inputs.items()}

    actor = Actor(architecture, input_shapes, processor.action_size)
    return LearnedPolicy(actor, processor, task)
