"""Finds a checkpoint, and holds it to its contract. None of this needs torch."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from manipkit.files.paths import user_path
from manipkit.policies.learned.card import CARD, WEIGHTS, Card, read_card
from manipkit.policies.learned.contract import Contract
from manipkit.runtime.errors import UsageError
from manipkit.storage.tasks import with_carried_files
from manipkit.tasks import catalog
from manipkit.world.task import Task

SHIPPED = Path(__file__).with_name("shipped")
NO_PICKLES = f"is a pickle, which could run any code as it loads. Give a folder with {CARD} and {WEIGHTS}."
_PICKLE_SUFFIXES = (".pt", ".pth", ".pkl", ".pickle", ".ckpt", ".bin")


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    card: Card

    @property
    def revision(self) -> str:
        return f"weights-{self.card.sha256[:16]}"

    @property
    def entry(self) -> catalog.Entry:
        return catalog.find(self.card.contract.task)

    @property
    def settings(self) -> dict[str, Any]:
        return with_carried_files(catalog.task_type(self.entry.env_id), self.card.settings, self.folder)

    def task(self, name: str, changes: Mapping[str, Any]) -> Task:
        """The task that it was trained for, with changes that keep to its contract."""
        own, entry = self.card.contract, catalog.find(name)
        if own.task != name:
            raise UsageError(f"The policy in {self.folder} was trained for {own.task}, not {name}.")
        task = catalog.make_task(entry.env_id, catalog.task_type(entry.env_id).overlaid(self.settings, changes))
        for difference in own.differences(Contract.of(entry, task)):
            mend = f"Leave {', '.join(changes)} as it was trained, or train" if changes else "Train"
            raise UsageError(f"The policy in {self.folder} does not fit: {difference}. {mend} another.")
        return task


def shipped_for(task: str | None) -> dict[str, Path]:
    return {card.parent.name: card.parent for card in sorted(SHIPPED.glob(f"{task or '*'}/*/{CARD}"))}


def open_checkpoint(given: str | os.PathLike[str], task: str | None = None) -> Checkpoint:
    """Open a finished training. `given` is its folder, or the name of a policy that ships for `task`."""
    path = user_path(given)
    shipped = shipped_for(task)
    if isinstance(given, str) and given in shipped:
        if (path / CARD).exists():
            raise UsageError(
                f"{given} is both a shipped policy and a checkpoint in the working directory. Give ./{given} for "
                "yours, or run this elsewhere."
            )
        path = shipped[given]
    if not path.exists():
        names = "".join(f"{name}, " for name in shipped)
        raise UsageError(
            f"Unknown policy {os.fspath(given)!r}. Give expert, {names}a checkpoint's folder, or a function as "
            "module:callable."
        )
    if path.name in (CARD, WEIGHTS):
        path = path.parent
    if not (path / CARD).is_file():
        for file in sorted(path.iterdir()) if path.is_dir() else [path]:
            if file.suffix.lower() in _PICKLE_SUFFIXES:
                raise UsageError(f"{file} {NO_PICKLES}")
        raise UsageError(f"{path} is not a checkpoint: it has no {CARD}. Give a folder that `manipkit train` wrote.")
    card = read_card(path)
    if not card.training.finished:
        raise UsageError(
            f"The training in {path} has not finished, so it holds no trained policy yet. Wait for it, or run the "
            "same `manipkit train` command again to resume it."
        )
    return Checkpoint(path, card)
