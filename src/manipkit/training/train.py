"""`manipkit train`."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from manipkit.files.paths import user_path
from manipkit.policies.learned.card import Card, Training, without_local_folders
from manipkit.policies.learned.contract import Contract
from manipkit.runtime.errors import UsageError, unknown
from manipkit.runtime.extras import require
from manipkit.runtime.progress import Progress, silent
from manipkit.runtime.provenance import versions
from manipkit.runtime.threads import thread_count
from manipkit.storage.tasks import stored_settings
from manipkit.tasks.catalog import own_keywords
from manipkit.training.plans import BcPlan, Plan, StudentPlan, TeacherPlan

_PLANS: dict[str, type[Plan]] = {"teacher": TeacherPlan, "student": StudentPlan, "bc": BcPlan}


def train(
    kind: str,
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    settings: Mapping[str, Any] | None = None,
    progress: Progress = silent,
    **options: Any,
) -> dict[str, Any]:
    """Train a policy into the folder `out`, or resume the same training there. Returns the record of the training.

    `kind` is teacher or student, whose `source` is a task, or bc, whose source is a dataset.
    """
    if kind not in _PLANS:
        raise unknown("kind of training", kind, _PLANS)
    plan = _PLANS[kind].read({key: value for key, value in options.items() if value is not None})
    folder = user_path(out)
    source = os.fspath(source)
    settings, horizon = own_keywords(settings)
    if horizon is not None:
        raise UsageError("Training keeps to the task's own horizon. Set max_episode_steps when you evaluate.")
    require("train", "Training", "torch", "rsl_rl", "safetensors", "tensorboard")
    import torch

    from manipkit.policies.learned.threads import one_torch_thread
    from manipkit.training import setups
    from manipkit.training.devices import seed_torch, training_device, training_on
    from manipkit.training.run import run

    with one_torch_thread(), training_on(plan.device):
        seed_torch(plan.seed)
        setup = setups.setup_for(source, plan, settings, progress)
        task = setup.policy.task
        stored = stored_settings(task)
        training = Training(
            command=plan.command([kind, Path(source).name, folder.name], _as_given(settings, stored)),
            seed=plan.seed,
            plan=without_local_folders({"kind": kind, **plan.model_dump(mode="json"), **setup.sources}),
            device=training_device().type,
            threads=thread_count(),
        )
        card = Card(
            contract=Contract.of(setup.entry, task),
            settings=stored,
            architecture=setup.policy.actor.architecture,
            training=training,
            versions=versions() | {"torch": torch.__version__},
        )
        card = run(folder, card, setup.policy, setup.learners, plan, progress)
    return {"path": str(folder), "task": card.contract.task, **card.training.model_dump(mode="json")}


def _as_given(settings: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, str]:
    """The user's own settings, as `--set` takes them."""
    given = without_local_folders({key: stored[key] for key in settings if key in stored})
    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in given.items()}
