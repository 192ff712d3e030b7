"""A network policy in one of manipkit's tasks."""

import pkgutil
from typing import Any

import numpy as np

from manipkit.policies.learned.card import Architecture
from manipkit.policies.learned.network_policy import NetworkPolicy
from manipkit.policies.learned.networks import Actor
from manipkit.policies.learned.perception import Perception
from manipkit.policies.learned.processor import ESTIMATES, Processor, flatten_observation
from manipkit.registry.entries import Entry
from manipkit.tasks.devices import can_keep_images_on_device
from manipkit.world.task import Task
from manipkit.world.world import World

# These are named, and not imported, since an arm's needs MuJoCo and Push-T's needs its kernels.
_PUSHT_PROCESSOR = "manipkit.policies.learned.pusht_processor:PushTProcessor"
_ARM_PROCESSOR = "manipkit.policies.learned.arm_processor:AbsoluteTargetProcessor"


class LearnedPolicy(NetworkPolicy):
    """A network policy, with the task whose observations it expects."""

    def __init__(self, actor: Actor, processor: Processor, task: Task) -> None:
        super().__init__(actor, processor)
        self.task = task

    @property
    def settings(self) -> dict[str, Any]:
        """The `gym.make` keywords of the env that the policy was trained for."""
        return self.task.settings.model_dump(mode="json")

    @property
    def can_keep_images_on_device(self) -> bool:
        """Whether the task can hand the network its images on the GPU, without a copy through the CPU."""
        return self.has_cameras and can_keep_images_on_device(self.task)


def processor_for(entry: Entry, task: Task, has_estimates: bool = False) -> Processor:
    """Build the processor that suits a task, for a policy with or without a perception stage."""
    if entry.name == "pusht":
        return pkgutil.resolve_name(_PUSHT_PROCESSOR).for_task(task, has_estimates)
    if entry.is_tabletop:
        return pkgutil.resolve_name(_ARM_PROCESSOR).for_task(task)
    return Processor(task)


def new_policy(entry: Entry, task: Task, architecture: Architecture) -> LearnedPolicy:
    """Build an untrained policy for a task. Its weights are drawn from torch's global generator."""
    processor = processor_for(entry, task, has_estimates=architecture.labelled_points > 0)

    # A processor may derive features of its own, so the input shapes are read off one real observation.
    world = World(task, 1)
    world.reset_all([0])
    leaves = flatten_observation(task.observer.observe(world.state))
    history = processor.empty_history(1)
    perception = None
    if architecture.labelled_points:
        perception = Perception(architecture, _shapes(processor.perception_inputs(leaves, history)))
        leaves[ESTIMATES] = np.zeros((1, architecture.labelled_values or 2 * architecture.labelled_points))

    actor = Actor(architecture, _shapes(processor.inputs(leaves, history)), processor.action_size, perception)
    return LearnedPolicy(actor, processor, task)


def _shapes(inputs: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(batch.shape[1:]) for name, batch in inputs.items()}
