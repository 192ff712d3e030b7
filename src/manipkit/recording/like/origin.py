"""Works out the set-up that a policy came from: by `--like`, or by the dataset that its checkpoint names."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from manipkit.datasets.form import Source
from manipkit.datasets.hub import SCHEME, dataset_name, dataset_path
from manipkit.datasets.lerobot import INFO_PATH
from manipkit.datasets.manifest import MANIPKIT_FOLDER
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.info import CAMERA_DTYPES
from manipkit.datasets.reader.opening import read_declarations
from manipkit.datasets.recordings import has_recordings, read_recordings
from manipkit.files.paths import user_path
from manipkit.files.privacy import WITHHELD
from manipkit.policies.lerobot.checkpoint import LeRobotCheckpoint
from manipkit.policies.origin import Origin
from manipkit.recording.like.notes import Note
from manipkit.runtime.errors import UsageError
from manipkit.runtime.findings import Fault, Findings
from manipkit.storage.settings import with_carried_files, with_oldest_defaults, without_training_aids
from manipkit.tabletop.workcell_settings import WorkcellSettings
from manipkit.tasks import catalog
from manipkit.validation.codes import CODES

_FILES_FETCHED = ["meta/*"]
# In a task that the dataset does not hold, these still describe the robot and its surroundings.
_SHARED_KEYS = (*WorkcellSettings.model_fields, "look", "pace", "rest_deg", "work_area", "object_poses")


def find_origin(
    policy: Any,
    like: str | os.PathLike[str] | None,
    tasks: Sequence[str],
    keywords: Mapping[str, Any],
    camera_places: Mapping[str, str],
) -> tuple[Origin, list[Note]]:
    """Find the set-up in which a policy is to play, and say what was matched or guessed.

    Args:
        policy: The policy, as `open_policy` gives it.
        like: The dataset that the user named, if any.
        tasks: The names of the tasks that will be played.
        keywords: The user's keywords, which are not guessed.
        camera_places: The place of some of the dataset's cameras, by name.
    """
    if like is not None:
        return _origin_of_dataset(like, tasks, keywords, camera_places)
    root = _local_training_data(policy) if isinstance(policy, LeRobotCheckpoint) else None
    if root is not None:
        return _origin_of_dataset(root, tasks, keywords, camera_places)
    if camera_places:
        raise UsageError("--camera places the cameras of the dataset that --like names. Give --like too.")
    return _guessed_origin(policy) if isinstance(policy, LeRobotCheckpoint) else (Origin(), [])


def origin_with_features(dataset: Dataset, sources: Mapping[str, Source] | None) -> Origin:
    """Give an origin that has a dataset's features and rate, and no settings."""
    sizes = {name: feature.image_size for name, feature in dataset.cameras(*CAMERA_DTYPES).items()}
    return Origin(sources=sources, image_sizes=sizes, fps=dataset.fps)


def _guessed_origin(checkpoint: LeRobotCheckpoint) -> tuple[Origin, list[Note]]:
    """A checkpoint states neither its rate nor its robot. One from the Hub may name a dataset there that does."""
    repo_id = checkpoint.training_data.repo_id
    if checkpoint.is_from_hub and isinstance(repo_id, str):
        location = SCHEME + repo_id
        with contextlib.suppress(UsageError, Fault):
            dataset = _declarations(dataset_path(location, only=[INFO_PATH]))
            origin = replace(origin_with_features(dataset, None), settings={"fps": round(dataset.fps)})
            text = f"The rate is that of {location}, and the robot and the cameras' places are the task's."
            return origin, [Note("guessed", f"{text} To match those too, give --like {location}.")]
    text = "The policy's dataset is not on this machine, so the rate, the robot and the cameras' places are the task's."
    return Origin(), [Note("guessed", f"{text} Give --like with the dataset that the policy was trained on.")]


def _local_training_data(checkpoint: LeRobotCheckpoint) -> Path | None:
    """Find the checkpoint's dataset where `lerobot-train` read it, if what lies there now has the policy's vectors."""
    data = checkpoint.training_data
    if data.root:
        root = user_path(data.root)
    else:
        home = os.environ.get("HF_LEROBOT_HOME") or f"{os.environ.get('HF_HOME') or '~/.cache/huggingface'}/lerobot"
        root = user_path(home) / str(data.repo_id)
    with contextlib.suppress(UsageError, Fault, OSError):
        shapes = {name: feature.shape for name, feature in _declarations(root).info.features.items()}
        needed = {**checkpoint.features.vectors, "action": checkpoint.features.action_shape}
        if all(shapes.get(name) == shape for name, shape in needed.items()):
            return root
    return None


def _origin_of_dataset(
    location: str | os.PathLike[str],
    tasks: Sequence[str],
    keywords: Mapping[str, Any],
    camera_places: Mapping[str, str],
) -> tuple[Origin, list[Note]]:
    root = dataset_path(location, only=_FILES_FETCHED)
    dataset = _declarations(root)
    note = Note("matched", f"The set-up is that of the dataset {dataset_name(root)}.")
    if has_recordings(root) and not camera_places:
        return _origin_of_recordings(dataset), [note]
    if not any(catalog.find_or_adopt(name).is_tabletop for name in tasks):
        return origin_with_features(dataset, None), [note]

    from manipkit.recording.like.match import match_dataset  # This needs MuJoCo.

    match = match_dataset(location, keywords, camera_places)
    return replace(origin_with_features(dataset, match.form.sources), settings=match.settings), [note, *match.notes]


def _origin_of_recordings(dataset: Dataset) -> Origin:
    """Take the settings with which manipkit recorded some or all of a dataset's episodes."""
    recordings = read_recordings(dataset.root)
    settings_by_task: dict[str, dict[str, Any]] = {}
    for recording in recordings:
        for recipe in recording.manifest.recipe.tasks:
            if recipe.task not in settings_by_task and not catalog.is_foreign(recipe.task):
                stored = without_training_aids(with_oldest_defaults(recipe.task, recipe.settings))
                stored = {key: value for key, value in stored.items() if value != WITHHELD and key != "obs_mode"}
                settings_type = catalog.task_type(catalog.find(recipe.task).env_id).settings_type
                files = recording.root / MANIPKIT_FOLDER
                settings_by_task[recipe.task] = with_carried_files(settings_type, stored, files)
    first = next(iter(settings_by_task.values()), {})
    shared = {key: value for key, value in first.items() if key in _SHARED_KEYS}
    origin = origin_with_features(dataset, recordings[0].sources)
    return replace(origin, settings=shared, settings_by_task=settings_by_task)


def _declarations(root: Path) -> Dataset:
    return read_declarations(root, Findings(CODES))
