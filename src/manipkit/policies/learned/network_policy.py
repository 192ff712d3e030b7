"""Runs an actor network as a policy, which executes chunks of actions. It needs no simulator."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from manipkit.policies.learned.contract import FEATURES_OF_KEYS
from manipkit.policies.learned.images import fitted_images
from manipkit.policies.learned.networks import Actor
from manipkit.policies.learned.processor import ESTIMATES, WORDS, Processor, flatten_observation
from manipkit.policies.learned.threads import map_microbatches, one_torch_thread
from manipkit.policies.learned.words import Vocabulary
from manipkit.runtime.errors import UsageError
from manipkit.world.observer import Arrays, Observer
from manipkit.world.policy import Policy

_OTHER_NAMES = FEATURES_OF_KEYS | {feature: key for key, feature in FEATURES_OF_KEYS.items()}
_MICROBATCH_WITH_CAMERAS = 32
_MICROBATCH_WITHOUT_CAMERAS = 256


class _Unobserved:
    """A batch of states, whose cameras are drawn only if a new chunk is needed."""

    def __init__(self, observer: Observer, state: np.ndarray) -> None:
        self.worlds = len(state)
        self.observe = partial(observer.observe, state.copy())


class NetworkPolicy(Policy):
    """A neural network policy for a single or a vector env, or for a robot. Call `reset` when episodes start.

    Attributes:
        actor: The network.
        processor: Converts observations to the network's inputs, and its outputs to actions.
        blank_cameras: Whether images are made black before the network sees them, to show that it depends on them.
    """

    _history: np.ndarray
    """(worlds, history size): what the processor kept from each world's previous step."""
    _chunks: np.ndarray
    """(worlds, steps, action size): the chunk of actions that each world is executing."""
    _next_steps: np.ndarray
    """(worlds,): the index of each world's next action in its chunk. At 0, a new chunk is predicted."""

    def __init__(self, actor: Actor, processor: Processor) -> None:
        self.actor = actor
        self.processor = processor
        self.blank_cameras = False
        self._instructions: Sequence[str] = ()
        self._clear_memory(worlds=0)

    @property
    def has_cameras(self) -> bool:
        """Whether the network takes images."""
        return bool(self.processor.cameras)

    @property
    def actor_sees_images(self) -> bool:
        """Whether the images go to the actor itself, and not to a perception stage whose estimates it acts on."""
        return self.has_cameras and self.actor.perception is None

    @cached_property
    def vocabulary(self) -> Vocabulary | None:
        """The words that the policy knows, or None if it takes no instruction."""
        words = self.actor.architecture.vocabulary
        return Vocabulary(words) if words else None

    @property
    def microbatch_size(self) -> int:
        """How many rows of a batch are enough work to be handed to another thread."""
        return _MICROBATCH_WITH_CAMERAS if self.has_cameras else _MICROBATCH_WITHOUT_CAMERAS

    def see(self, observer: Observer, state: np.ndarray) -> Any:
        """Put off observing, since most steps only execute a chunk."""
        return _Unobserved(observer, state)

    def reset(self, mask: np.ndarray | None = None) -> None:
        """Forget the previous step and the remaining actions of the worlds that start a new episode.

        Args:
            mask: (worlds,) booleans, true where an episode starts. None means every world.
        """
        if mask is None or np.all(mask):
            self._clear_memory(worlds=0)  # The next observation tells how many worlds there are.
            self._instructions = ()
        elif len(self._history):
            self._history[mask] = np.nan
            self._next_steps[mask] = 0
            self._is_running[mask] = True

    def begin(self, seeds: Sequence[int], instructions: Sequence[str]) -> None:
        """Take each world's instruction."""
        self._instructions = list(instructions)

    def finish(self, worlds: Sequence[int]) -> None:
        """Leave these worlds out of the network's batches from now on."""
        self._is_running[worlds] = False

    @one_torch_thread()
    def act(self, observation: Any, instruction: str | Sequence[str] | None = None) -> np.ndarray:
        """Choose the next action.

        Args:
            observation: The observation of a single env, or the batched observation of a vector env.
            instruction: The instruction of all worlds, or of each. It holds until another is given, or until `reset`.
                A policy that was trained on a single instruction ignores it.

        Returns:
            An (action size,) or a (worlds, action size) float32 array, in the units of the env's action space.

        Raises:
            UsageError: If the observation lacks an input that the network needs, or has it in another shape.
        """
        if instruction is not None:
            self._instructions = [instruction] if isinstance(instruction, str) else list(instruction)
        leaves: Arrays = {}
        is_single = False
        if self._can_act_blindly(observation):
            worlds = observation.worlds
        else:
            leaves, is_single = self._as_batch(observation)
            worlds = len(next(iter(leaves.values())))
        self._fit_memory(worlds)

        needs_chunk = self._next_steps == 0
        if needs_chunk.any() or self.processor.history_needs_observation:
            leaves = self._with_estimates(leaves)
        if needs_chunk.any():
            outputs = self._run(self.actor, self.processor.inputs(leaves, self._history))
            self._chunks[needs_chunk] = self.processor.actions(leaves, self._history, outputs)[needs_chunk]

        actions = self._chunks[np.arange(worlds), self._next_steps]
        architecture = self.actor.architecture
        executed_steps = min(architecture.execute, architecture.chunk)
        self._next_steps = (self._next_steps + 1) % executed_steps
        self._history = self.processor.next_history(leaves, actions)
        return actions[0] if is_single else actions

    @one_torch_thread()
    def perceive(self, observation: Any) -> Arrays:
        """Give a batched observation's leaves with the perception stage's `ESTIMATES`, which `act` then reuses."""
        leaves, _ = self._as_batch(observation)
        self._fit_memory(worlds=len(next(iter(leaves.values()))))
        return self._with_estimates(leaves)

    def overruled(self, observation: Any, actions: np.ndarray) -> None:
        """Remember the (worlds, action size) actions that were really taken, in place of those that `act` chose."""
        self._fit_memory(worlds=len(actions))
        leaves: Arrays = {}
        if self.processor.history_needs_observation:
            leaves = self._with_estimates(self._as_batch(observation)[0])
        self._history = self.processor.next_history(leaves, actions)

    def _can_act_blindly(self, observation: Any) -> bool:
        if not isinstance(observation, _Unobserved) or self.processor.history_needs_observation:
            return False
        return observation.worlds == len(self._next_steps) and bool(self._next_steps.all())

    def _with_estimates(self, leaves: Arrays) -> Arrays:
        perception = self.actor.perception
        if perception is None or ESTIMATES in leaves:
            return leaves
        return leaves | {ESTIMATES: self._run(perception, self.processor.perception_inputs(leaves, self._history))}

    def _run(self, network: torch.nn.Module, inputs: dict[str, Any]) -> np.ndarray:
        if self.vocabulary is not None:
            inputs[WORDS] = self.vocabulary.encode(self._instruction_of_each_world())
        is_running = self._is_running
        if not is_running.all():
            inputs = {name: rows[is_running] for name, rows in inputs.items()}
        tensors = as_tensors(inputs, self.actor.device)
        outputs = map_microbatches(torch.no_grad()(network.__call__), tensors, self.microbatch_size)
        # An ended world takes the row of one that is running.
        return torch.cat(outputs).cpu().numpy()[np.maximum(is_running.cumsum() - 1, 0)]

    def _instruction_of_each_world(self) -> Sequence[str]:
        worlds = len(self._history)
        if len(self._instructions) not in (1, worlds):
            raise UsageError(
                f"This policy follows an instruction, and has {len(self._instructions)} for {worlds} worlds. Call "
                'act(observation, info["instruction"]), or give your own text there.'
            )
        return list(self._instructions) * (worlds // len(self._instructions))

    def _fit_memory(self, worlds: int) -> None:
        """Start afresh if this batch has another size than the last."""
        if worlds != len(self._history):
            self._clear_memory(worlds)

    def _clear_memory(self, worlds: int) -> None:
        self._history = self.processor.empty_history(worlds)
        self._next_steps = np.zeros(worlds, int)
        self._is_running = np.ones(worlds, bool)
        self._chunks = np.zeros((worlds, self.actor.architecture.chunk, self.processor.action_size), np.float32)

    def _as_batch(self, observation: Any) -> tuple[Arrays, bool]:
        """Check an observation. Return its leaves with a batch axis, and whether it came without one."""
        observed = flatten_observation(observation.observe() if isinstance(observation, _Unobserved) else observation)
        leaves = {}
        is_single = False
        for name, shape in self.processor.shapes.items():
            value = observed.get(name, observed.get(_OTHER_NAMES.get(name, name)))
            if value is None:
                raise UsageError(
                    f"The policy needs {name}, and the observation has only {', '.join(observed)}. Make the env with "
                    "the policy's `settings`."
                )
            if not isinstance(value, torch.Tensor):
                value = np.asarray(value)
            if len(shape) == 3 and self.actor.architecture.encoder == "keypoints":
                value = fitted_images(value, shape)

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
        if ESTIMATES in observed:
            leaves[ESTIMATES] = observed[ESTIMATES]
        return leaves, is_single


def as_tensors(arrays: Mapping[str, Any], device: torch.device) -> dict[str, torch.Tensor]:
    """Convert named arrays to tensors on a device, without copying those that are already there."""
    return {name: torch.as_tensor(array, device=device) for name, array in arrays.items()}
