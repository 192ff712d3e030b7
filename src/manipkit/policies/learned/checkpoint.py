"""Finds a checkpoint, and checks that a task fits its contract. None of this needs torch."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from manipkit.files.paths import user_path
from manipkit.policies.learned.card import CARD_FILE, WEIGHTS_FILE, Card, read_card
from manipkit.policies.learned.contract import Contract
from manipkit.registry.entries import Entry
from manipkit.runtime.errors import UsageError
from manipkit.schema.sizes import Size
from manipkit.storage.scenes import implied_settings
from manipkit.storage.settings import with_carried_files, with_oldest_defaults, without_training_aids
from manipkit.tasks import catalog
from manipkit.world.task import Task

SHIPPED = Path(__file__).with_name("shipped")
"""The folder of the checkpoints that come with manipkit, each in `TASK/NAME`."""

_DECIDING_KEYS = {"robot", "fps"}  # The defaults of other settings follow from these.
_PICKLE_SUFFIXES = (".pt", ".pth", ".pkl", ".pickle", ".ckpt", ".bin")


@dataclass(frozen=True)
class Checkpoint:
    """A folder that `manipkit train` wrote, and its card."""

    folder: Path
    card: Card

    @property
    def revision(self) -> str:
        """A name for the weights that depends only on their content."""
        return f"weights-{self.card.sha256[:16]}"

    @property
    def entry(self) -> Entry:
        """The catalogue's entry for the task that the policy was trained for."""
        if self.card.contract.task is None:
            raise UsageError(f"The policy in {self.folder} learned from a dataset's rows, and belongs to no one task.")
        return catalog.find(self.card.contract.task)

    @property
    def settings(self) -> dict[str, Any]:
        """The task settings that the policy was trained for. Any file that they name is the copy in this folder."""
        settings_type = catalog.task_type(self.entry.env_id).settings_type
        stored = without_training_aids(with_oldest_defaults(self.entry.name, self.card.settings))
        return with_carried_files(settings_type, stored, self.folder)

    def _for_other_task(self, name: str) -> "Checkpoint":
        """Give the checkpoint as if it had been trained for just this one of its further tasks.

        Raises:
            UsageError: If the policy was trained for other tasks.
        """
        card = self.card
        if name not in card.other_tasks:
            trained = ", ".join([str(card.contract.task), *card.other_tasks])
            raise UsageError(f"The policy in {self.folder} was trained for {trained}, not {name}.")
        other = card.other_tasks[name]
        contract = card.contract.model_copy(update={"task": name, "env_id": other.env_id})
        fields = {"contract": contract, "settings": other.settings, "other_tasks": {}}
        return Checkpoint(self.folder, card.model_copy(update=fields))

    def make_task(self, name: str, overrides: Mapping[str, Any]) -> Task:
        """Build the task that the policy was trained for, with some settings overridden.

        Args:
            name: The name of the task that the user asked for.
            overrides: Settings that take the place of the checkpoint's.

        Raises:
            UsageError: If the policy was trained for another task, or the resulting task breaks its contract.
        """
        contract = self.card.contract
        entry = catalog.find(name)
        if contract.task not in (name, None):
            return self._for_other_task(name).make_task(name, overrides)

        settings = self.settings if contract.task else self._settings_for_features(entry, overrides)
        if contract.task and overrides.keys() & _DECIDING_KEYS:
            # What followed from the old robot or rate might be refused with the new one, which would hide the cause.
            implied = implied_settings(catalog.make_task(entry.env_id, settings))
            settings = {key: value for key, value in settings.items() if (key, value) not in implied.items()}
        settings = catalog.task_type(entry.env_id).settings_type.overlay(settings, overrides)
        try:
            task = catalog.make_task(entry.env_id, settings)
        except UsageError as error:
            if contract.task is not None:
                raise
            raise UsageError(
                f"The policy in {self.folder} takes {', '.join(contract.observation)}, and does not fit the task. "
                f"{error}"
            ) from None
        difference = contract.in_present_version(entry).first_difference(Contract.of(entry, task))
        if difference is None:
            return task

        if overrides:
            fix = f"Leave {', '.join(overrides)} as in the training, or train another policy."
        else:
            fix = "Train another policy."
        raise UsageError(f"The policy in {self.folder} does not fit the task: {difference}. {fix}")

    def _settings_for_features(self, entry: Entry, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Give the settings under which a task shows the features that a policy learned from."""
        contract = self.card.contract
        settings_type: Any = catalog.task_type(entry.env_id).settings_type
        recorded = (
            with_oldest_defaults(entry.name, self.card.recorded_settings[entry.name])
            if entry.name in self.card.recorded_settings
            else {}
        )
        # The checkpoint has no copy of a file that a dataset's settings name.
        settings = {
            key: value
            for key, value in without_training_aids(recorded).items()
            if not settings_type.names_file(key, value)
        }

        sizes = {name: Size(*contract.observation[name].shape[1::-1]) for name in contract.images}
        settings |= settings_type.feature_keywords(next(iter(sizes.values()), None), {**settings, **overrides})
        if entry.is_tabletop:
            cameras = {name.removeprefix("observation.images."): size for name, size in sizes.items()}
            cfgs = settings["camera_cfgs"]
            cfgs |= {name: cfgs.get(name, {}) | size._asdict() for name, size in cameras.items()}
            settings |= {"cameras": list(cameras), "fps": round(contract.fps)}
        return settings


def open_checkpoint(name_or_path: str | os.PathLike[str], task: str | None = None) -> Checkpoint:
    """Open the checkpoint of a finished training.

    Args:
        name_or_path: A checkpoint's folder, its card or weights file, or the name of a shipped policy.
        task: The task whose shipped policies may be named. With None, those of every task may be.

    Raises:
        UsageError: If there is no such checkpoint, if it is a pickle, or if its training has not finished.
    """
    folder = _locate(name_or_path, task)
    if not (folder / CARD_FILE).is_file():
        _refuse_pickles(folder)
        raise UsageError(
            f"{folder} is not a checkpoint: it has no {CARD_FILE}. Give a folder that `manipkit train` or "
            "lerobot-train wrote."
        )
    card = read_card(folder)
    if not card.training.finished:
        raise UsageError(
            f"The training in {folder} has not finished, so it holds no trained policy yet. Wait for it, or run the "
            "same `manipkit train` command again to resume it."
        )
    return Checkpoint(folder, card)


def is_shipped(name: str | os.PathLike[str]) -> bool:
    """Tell whether this is how a shipped policy of some task is named, with or without that task."""
    folders = _shipped_policies(None).values()
    return any(name in (folder.name, f"{folder.parent.name}/{folder.name}") for folder in folders)


def pickle_error(path: Path) -> UsageError:
    """Make the error that refuses a pickled checkpoint."""
    return UsageError(
        f"{path} is a pickle, which could run any code as it loads. Give a folder with {CARD_FILE} and {WEIGHTS_FILE}."
    )


def _locate(name_or_path: str | os.PathLike[str], task: str | None) -> Path:
    """Return the existing path that a user's name for a checkpoint stands for."""
    path = user_path(name_or_path)
    shipped = _shipped_policies(task)
    full_names = [name for name in shipped if name.endswith(f"/{name_or_path}")]
    if full_names and not path.exists():
        raise UsageError(f"Several tasks have a policy named {name_or_path}. Give one of {', '.join(full_names)}.")
    if isinstance(name_or_path, str) and name_or_path in shipped:
        if (path / CARD_FILE).exists():
            raise UsageError(
                f"{name_or_path} is both a shipped policy and a checkpoint in the working directory. Give "
                f"./{name_or_path} for yours, or run this elsewhere."
            )
        return shipped[name_or_path]
    if not path.exists():
        names = ", ".join(["expert", *shipped])
        raise UsageError(
            f"Unknown policy {os.fspath(name_or_path)!r}. Give {names}, a checkpoint's folder, a LeRobot policy's Hub "
            "id, or a function as module:callable."
        )
    if path.name in (CARD_FILE, WEIGHTS_FILE):
        return path.parent
    return path


def _shipped_policies(task: str | None) -> dict[str, Path]:
    """Return the folders of a task's shipped policies by name, or those of every task.

    A name that several of those tasks have becomes `TASK/NAME`.
    """
    task_pattern = task or "*"
    folders = [card.parent for card in sorted(SHIPPED.glob(f"{task_pattern}/*/{CARD_FILE}"))]
    counts = Counter(folder.name for folder in folders)
    return {
        folder.name if counts[folder.name] == 1 else f"{folder.parent.name}/{folder.name}": folder for folder in folders
    }


def _refuse_pickles(path: Path) -> None:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    for file in files:
        if file.suffix.lower() in _PICKLE_SUFFIXES:
            raise pickle_error(file)
