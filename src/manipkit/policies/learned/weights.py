"""Reads a checkpoint's weights, and checks them against its card."""

from pathlib import Path

import torch

from manipkit.policies.learned.card import WEIGHTS_FILE
from manipkit.policies.learned.checkpoint import Checkpoint
from manipkit.policies.learned.dataset_policy import new_dataset_policy
from manipkit.policies.learned.network_policy import NetworkPolicy
from manipkit.policies.learned.policy import LearnedPolicy, new_policy
from manipkit.policies.learned.tensor_files import Tensors, read_tensors, with_attribute_names, with_stored_names
from manipkit.runtime.assets import sha256_of
from manipkit.runtime.errors import UsageError
from manipkit.world.task import Task


def read_policy(checkpoint: Checkpoint, task: Task) -> LearnedPolicy:
    """Load a checkpoint's policy for a task that fits its contract."""
    policy = read_network(checkpoint, task)
    return LearnedPolicy(policy.actor, policy.processor, task)


def read_network(checkpoint: Checkpoint, task: Task | None) -> NetworkPolicy:
    """Build the network that a checkpoint's card describes, on the CPU, and load its weights.

    Only a policy that learned from rows can do without a task.

    Raises:
        UsageError: If the weights are missing or damaged, or belong to another network.
    """
    path = checkpoint.folder / WEIGHTS_FILE
    if not path.is_file():
        raise UsageError(f"{checkpoint.folder} has lost its {WEIGHTS_FILE}. Restore it from a copy.")
    weights = read_tensors(path)

    # On the meta device, the sizes that a card states allocate nothing until the weights bear them out.
    with torch.device("meta"):
        card = checkpoint.card
        if card.action_coding is not None:
            policy = new_dataset_policy(card.contract, card.action_coding, card.architecture)
        else:
            assert task is not None
            policy = new_policy(checkpoint.entry, task, card.architecture)
    _check_shapes(path, weights, expected=with_stored_names(policy.actor.state_dict()))
    if sha256_of(path) != checkpoint.card.sha256:
        raise UsageError(
            f"{path} is damaged: it does not have the sha256 that its card states. Restore it from a copy."
        )

    policy.actor.load_state_dict(with_attribute_names(weights), assign=True)
    return policy


def _check_shapes(path: Path, weights: Tensors, expected: Tensors) -> None:
    for name in sorted(expected.keys() | weights.keys()):
        found = _describe(weights.get(name))
        needed = _describe(expected.get(name))
        if found != needed:
            raise UsageError(
                f"{path} holds another network than its card describes: the tensor {name} is {found}, and should be "
                f"{needed}. Restore both files from one copy."
            )


def _describe(tensor: torch.Tensor | None) -> str:
    if tensor is None:
        return "absent"
    return f"{tensor.dtype} of shape {tuple(tensor.shape)}"
