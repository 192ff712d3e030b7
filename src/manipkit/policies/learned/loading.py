"""`manipkit.load_policy`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from manipkit.policies.learned.checkpoint import Checkpoint, open_checkpoint
from manipkit.runtime.extras import require
from manipkit.tasks.catalog import split_keywords

if TYPE_CHECKING:
    from manipkit.policies.learned.policy import LearnedPolicy


def load_policy(policy: str | os.PathLike[str], *, settings: Mapping[str, Any] | None = None) -> LearnedPolicy:
    """A shipped policy or a checkpoint's, for those who step an env themselves. It runs on the CPU."""
    checkpoint = open_checkpoint(policy)
    return policy_in(checkpoint, checkpoint.entry.name, split_keywords(checkpoint.entry.name, settings)[0])


def policy_in(checkpoint: Checkpoint, task_name: str, changes: Mapping[str, Any]) -> LearnedPolicy:
    task = checkpoint.task(task_name, changes)
    require("train", "A learned policy", "torch", "safetensors")
    from manipkit.policies.learned.weights import stored_policy

    return stored_policy(checkpoint, task)
