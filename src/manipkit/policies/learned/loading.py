"""`manipkit.load_policy`. This module imports torch only once a checkpoint has been found to fit its task."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from manipkit.policies.learned.checkpoint import Checkpoint, open_checkpoint
from manipkit.runtime.extras import require_extra
from manipkit.tasks.catalog import split_keywords

if TYPE_CHECKING:
    from manipkit.policies.learned.network_policy import NetworkPolicy
    from manipkit.policies.learned.policy import LearnedPolicy


def load_policy(
    policy: str | os.PathLike[str], *, task: str | None = None, settings: Mapping[str, Any] | None = None
) -> NetworkPolicy:
    """Load a trained policy onto the CPU, to act in an env that you step yourself, or on a robot.

    Args:
        policy: The name of a shipped policy, or a folder that `manipkit train` wrote.
        task: The task to act in, if the policy was trained for several. The default is the first.
        settings: `gym.make` keywords that override those the policy was trained with. They must leave its
            observations and actions as they were.

    Returns:
        The policy. Pass its `settings` to `gym.make`, call `reset` when episodes start, and call `act` at each step.

    Raises:
        UsageError: If the checkpoint is missing, unfinished or damaged, or does not fit the settings.
    """
    checkpoint = open_checkpoint(policy, task)
    if checkpoint.card.contract.task is None and not task and not settings:
        require_extra("train", "A learned policy", "torch", "safetensors")
        from manipkit.policies.learned.weights import read_network

        return read_network(checkpoint, None)
    task_name = task or checkpoint.entry.name
    overrides, _horizon = split_keywords(task_name, settings)
    return load_for_task(checkpoint, task_name, overrides)


def load_for_task(checkpoint: Checkpoint, task_name: str, overrides: Mapping[str, Any]) -> LearnedPolicy:
    """Build a checkpoint's policy, in the named task with some of the checkpoint's settings overridden."""
    task = checkpoint.make_task(task_name, overrides)
    require_extra("train", "A learned policy", "torch", "safetensors")
    from manipkit.policies.learned.weights import read_policy

    return read_policy(checkpoint, task)
