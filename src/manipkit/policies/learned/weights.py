"""Reads a checkpoint's weights, and holds them to its card."""

from pathlib import Path

import safetensors.torch
import torch

from manipkit.policies.learned.card import WEIGHTS
from manipkit.policies.learned.checkpoint import NO_PICKLES, Checkpoint
from manipkit.policies.learned.policy import LearnedPolicy, new_policy
from manipkit.runtime.assets import sha256_of
from manipkit.runtime.errors import UsageError
from manipkit.world.task import Task

_PICKLE_STARTS = (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


def stored_policy(checkpoint: Checkpoint, task: Task) -> LearnedPolicy:
    """Build the network that the card describes, with the checkpoint's weights."""
    path = checkpoint.folder / WEIGHTS
    if not path.is_file():
        raise UsageError(f"{checkpoint.folder} has lost its {WEIGHTS}. Restore it from a copy.")
    weights = read_tensors(path)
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
