"""Builds the policy and the learner that clone the rows and videos of any LeRobot datasets, with no simulator."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from manipkit.datasets.hub import dataset_name
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.recordings import has_recordings, read_recordings
from manipkit.policies.learned.card import ActionCoding
from manipkit.policies.learned.contract import Contract, SignalSpec
from manipkit.policies.learned.dataset_policy import new_dataset_policy
from manipkit.policies.learned.words import vocabulary_of
from manipkit.runtime.errors import UsageError
from manipkit.runtime.progress import Progress
from manipkit.schema.sizes import Size, video_size
from manipkit.tasks.catalog import is_foreign
from manipkit.training.dataset_steps import ENVIRONMENT_STATE, DatasetSteps, read_steps
from manipkit.training.devices import training_device
from manipkit.training.end_to_end import EndToEndCloning
from manipkit.training.options import BcOptions
from manipkit.training.pipelines import Pipeline
from manipkit.training.recorded_rows import RecordedRows
from manipkit.validation.content.pairing import Pairs

_DEFAULT_PIXELS = 128 * 96
_SIDE_MULTIPLE_PX = 4
_LEAST_SIDE_PX = 16
_ROWS_FOR_CODING = 20_000
# An action is a target for a reading if it lies this near to it, in its own standard deviations.
_MOST_TRACKING_ERROR = 0.6


def rows_pipeline(roots: Sequence[Path], options: BcOptions, progress: Progress) -> Pipeline:
    """Behaviour cloning from datasets that have the same features.

    Raises:
        UsageError: The datasets differ in their features, or lack what the policy is to see.
    """
    if options.task is not None:
        raise UsageError("--task is for learning from states. To learn from one task's rows, use `manipkit select`.")
    if options.dataset_weights is not None and len(options.dataset_weights) != len(roots):
        raise UsageError(
            f"There are {len(roots)} datasets and {len(options.dataset_weights)} weights. Give one for each."
        )
    datasets = [read_steps(root, options.see != "state", options.seed, progress) for root in roots]

    first, *others = (_contract(steps, options) for steps in datasets)
    for root, other in zip(roots[1:], others, strict=True):
        difference = _first_difference(first, other)
        if difference is not None:
            raise UsageError(
                f"One policy cannot learn from both {roots[0]} and {root}: {difference}. "
                "`manipkit collect --like` records such data, and `manipkit convert` renames features."
            )

    sizes = {name: Size(*first.observation[name].shape[1::-1]) for name in first.images}
    instructions = [
        steps.instructions[index] for steps in datasets for index in np.unique(steps.task_indices[steps.training_rows])
    ]
    vocabulary = vocabulary_of(instructions) if sizes else ()
    architecture = options.keypoint_architecture(first.fps, has_perception=False, vocabulary=vocabulary)
    coding = _action_coding(datasets, architecture.chunk)
    policy = new_dataset_policy(first, coding, architecture)
    policy.actor.to(training_device())

    weights = options.dataset_weights or [len(steps.training_rows) for steps in datasets]
    examples = RecordedRows(policy, datasets, weights, sizes, progress)
    provenance = {"datasets": [_identity(steps) for steps in datasets]}
    card_fields = {"action_coding": coding, "recorded_settings": _recorded_settings(roots)}
    return Pipeline(policy, first, [EndToEndCloning(policy, examples, options.updates)], provenance, card_fields)


def _first_difference(contract: Contract, other: Contract) -> str | None:
    if contract.fps != other.fps:
        return f"they have {contract.fps:g} and {other.fps:g} frames a second"
    other_specs = {**other.observation, "action": other.action}
    for name, spec in {**contract.observation, "action": contract.action}.items():
        if name not in other_specs:
            return f"only the first has {name}"
        if spec != other_specs[name]:
            return (
                f"their {name} is {spec.names or spec.shape} and {other_specs[name].names or other_specs[name].shape}"
            )
    return None


def _contract(steps: DatasetSteps, options: BcOptions) -> Contract:
    """Describe the features of a dataset that the policy takes and gives."""
    dataset = steps.dataset
    features = dataset.info.features
    cameras = [] if options.see == "state" else [name for name in dataset.shown_cameras if not features[name].is_depth]
    if options.see == "cameras" and not cameras:
        raise UsageError(f"{dataset.root} has no colour camera. Give --see state.")
    # The cameras take the place of a tracker, which a robot does not have.
    vectors = [name for name in steps.vectors if not (cameras and name == ENVIRONMENT_STATE)]
    if not vectors and not cameras:
        raise UsageError(f"{dataset.root} has no state that a policy could observe.")

    observation = {name: _vector_spec(dataset, name) for name in vectors}
    for camera in cameras:
        size = video_size(options.size) if options.size else _default_size(features[camera].image_size)
        observation[camera] = SignalSpec(shape=(size.height, size.width, 3), dtype="uint8", unit="", names=None)
    assert dataset.action is not None
    robot = dataset.raw_info.get("robot_type")
    return Contract(
        task=None,
        env_id=None,
        observation=observation,
        action=_vector_spec(dataset, dataset.action),
        fps=dataset.fps,
        robot=robot if isinstance(robot, str) else None,
    )


def _vector_spec(dataset: Dataset, name: str) -> SignalSpec:
    feature = dataset.info.features[name]
    names = tuple(feature.dimension_names(feature.width))
    are_named = not all(label.startswith("dimension") for label in names)
    return SignalSpec(shape=(feature.width,), dtype="float32", unit="", names=names if are_named else None)


def _default_size(recorded: Size) -> Size:
    """Shrink an image to about `_DEFAULT_PIXELS`, and keep its proportions."""
    factor = (_DEFAULT_PIXELS / (recorded.width * recorded.height)) ** 0.5
    if factor >= 1:
        return recorded
    return Size(
        *(max(round(factor * side / _SIDE_MULTIPLE_PX) * _SIDE_MULTIPLE_PX, _LEAST_SIDE_PX) for side in recorded)
    )


def _action_coding(datasets: Sequence[DatasetSteps], chunk_steps: int) -> ActionCoding:
    """Find which actions are targets for the state, and scale the chunks to a deviation of 1."""
    dataset = datasets[0].dataset
    samples = [(steps, steps.training_rows[:: len(steps.training_rows) // _ROWS_FOR_CODING + 1]) for steps in datasets]
    chunks = np.concatenate([steps.chunks(rows, chunk_steps) for steps, rows in samples]).astype(float)
    follows: list[int | None] = [None] * chunks.shape[2]
    if dataset.state is not None and dataset.action is not None:
        states = np.concatenate([steps.vectors[dataset.state][rows] for steps, rows in samples])
        pairs = Pairs.of_features(dataset.info.features[dataset.state], dataset.info.features[dataset.action])
        pairs = pairs.only(~pairs.is_gripper)
        for in_state, in_action in zip(pairs.in_state.tolist(), pairs.in_action.tolist(), strict=True):
            targets = chunks[:, 0, in_action]
            if np.std(targets - states[:, in_state]) < _MOST_TRACKING_ERROR * targets.std():
                follows[in_action] = in_state
                chunks[:, :, in_action] -= states[:, in_state, None]

    deviations = chunks.std(axis=(0, 1))
    return ActionCoding(
        state=dataset.state,
        follows=follows,
        center=chunks.mean(axis=(0, 1)).tolist(),
        scale=np.where(deviations > 0, deviations, 1).tolist(),
        low=np.min([steps.actions.min(axis=0) for steps in datasets], axis=0).tolist(),
        high=np.max([steps.actions.max(axis=0) for steps in datasets], axis=0).tolist(),
    )


def _identity(steps: DatasetSteps) -> dict[str, Any]:
    """Describe a dataset well enough for a resumed run to notice another."""
    dataset = steps.dataset
    return {
        "name": dataset_name(dataset.root),
        "episodes": len(dataset.episodes),
        "actions": zlib.crc32(steps.actions.data),
    }


def _recorded_settings(roots: Sequence[Path]) -> dict[str, dict[str, Any]]:
    settings: dict[str, dict[str, Any]] = {}
    for root in filter(has_recordings, roots):
        for recording in read_recordings(root):
            for recipe in recording.manifest.recipe.tasks:
                if not is_foreign(recipe.task):
                    settings.setdefault(recipe.task, recipe.settings)
    return settings
