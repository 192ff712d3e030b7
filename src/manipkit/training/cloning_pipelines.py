"""Builds the tasks, the policy and the learners that clone the stored episodes of a recording."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from manipkit.datasets.folder import fingerprint
from manipkit.datasets.manifest import archive_path
from manipkit.datasets.recordings import has_recordings
from manipkit.policies.learned.card import OtherTask
from manipkit.policies.learned.contract import Contract
from manipkit.policies.learned.policy import LearnedPolicy, processor_for
from manipkit.policies.learned.words import vocabulary_of
from manipkit.registry.entries import Entry
from manipkit.runtime.errors import UsageError
from manipkit.runtime.progress import Progress
from manipkit.schema.sizes import video_size
from manipkit.storage.settings import refuse_other_episodes, stored_settings, withheld_settings
from manipkit.storage.stored_task import StoredTask, stored_tasks
from manipkit.storage.tasks import installed_task
from manipkit.tasks import catalog
from manipkit.tasks.selection import keywords_of_tasks
from manipkit.training.cloning import BehaviorCloning
from manipkit.training.drawn_rows import DrawnRows, TaskEpisodes
from manipkit.training.end_to_end import EndToEndCloning
from manipkit.training.estimated_rows import EstimatedRows
from manipkit.training.labels import labellers_for
from manipkit.training.options import BcOptions
from manipkit.training.perceiving import IMAGE_BATCH, ActingOnEstimates, PerceptionLearner
from manipkit.training.pipelines import Keywords, Pipeline, TaskSetup
from manipkit.training.stored_episodes import StoredEpisodes, check_dataset, check_task
from manipkit.training.task_settings import presets_of, with_small_hand_cameras
from manipkit.validation.sole_recording import sole_recording
from manipkit.world.task import Task


class _ClonedTask(NamedTuple):
    """One of a dataset's tasks, as the policy will observe it."""

    entry: Entry
    task: Task
    episodes: StoredEpisodes


def stores_states(roots: Sequence[Path]) -> bool:
    """Tell whether some datasets are one recording of manipkit's tasks."""
    if len(roots) > 1 or not has_recordings(roots[0]):
        return False
    try:
        names = sole_recording(roots[0]).manifest.recipe.task_names
    except UsageError:
        return False
    return not any(map(catalog.is_foreign, names))


def states_pipeline(root: Path, options: BcOptions, settings: Keywords, progress: Progress) -> Pipeline:
    """Behaviour cloning, in the tasks that recorded the dataset."""
    recording = sole_recording(root)
    manifest = recording.manifest
    all_stored = _tasks_to_clone(stored_tasks(recording.root, manifest), options)
    check_dataset(root, manifest)
    has_cameras = options.see == "cameras" or len(all_stored) > 1
    shares = keywords_of_tasks([stored.name for stored in all_stored], settings)
    cloned = [_cloned_task(root, stored, has_cameras, options, shares[stored.name], progress) for stored in all_stored]
    first, *others = cloned
    for other in others:
        _require_same_contract(first, other)

    if processor_for(first.entry, first.task).cameras:
        pipeline = _camera_pipeline(cloned, options, manifest.instructions, progress)
    else:
        setup = TaskSetup(first.entry, first.task, options.architecture, adds_noise=False)
        setup.learners.append(BehaviorCloning(setup.student, setup.state_task, options.updates, first.episodes))
        pipeline = setup.pipeline()
    provenance = pipeline.provenance
    provenance["dataset"] = manifest.recipe.model_dump(mode="json", exclude={"tasks"})
    provenance["dataset"] |= all_stored[0].recipe.model_dump(mode="json")
    provenance["episodes"] = manifest.episodes
    # Two datasets of one recipe can differ, if the policy or the task was edited between them.
    provenance["first episodes"] = fingerprint(recording.root / archive_path(0))
    return pipeline


def _tasks_to_clone(tasks: list[StoredTask], options: BcOptions) -> list[StoredTask]:
    """Pick the task that the user named, or else all of the dataset's."""
    root = tasks[0].root
    names = ", ".join(stored.name for stored in tasks)
    chosen = [stored for stored in tasks if options.task in (None, stored.name)]
    if not chosen:
        raise UsageError(f"{root} does not hold the task {options.task}. Its tasks are {names}.")
    if len(chosen) > 1 and options.see == "state":
        raise UsageError(
            f"{root} holds several tasks, and each has another state. Give --task with one of {names}. For one policy "
            "that follows all of the instructions, give --see cameras."
        )
    for stored in chosen:
        if catalog.is_foreign(stored.name):
            raise UsageError(
                f"{root} was recorded in {stored.name}, and only the tasks of `manipkit list` can be learned from "
                "their states. Give --learn-from rows."
            )
        if not stored.manifest.totals_by_task.get(stored.name, stored.manifest).solved:
            raise UsageError(
                f"{root} holds no solved episode of {stored.name} to learn from. Record some with `manipkit collect`."
            )
    return chosen


def _cloned_task(
    root: Path, stored: StoredTask, has_cameras: bool, options: BcOptions, settings: Keywords, progress: Progress
) -> _ClonedTask:
    recorded_task = installed_task(stored, withheld_settings(stored.settings, settings))
    check_task(root, recorded_task, stored, renders_images=has_cameras)

    # Disturbances are for the demonstrations, and not for the policy that has learned from them.
    calm = {"disturbance": 0} if stored.settings.get("disturbance") else {}
    if has_cameras:
        task = _task_with_cameras(stored, recorded_task, options, calm, settings)
    else:
        task = installed_task(stored, {**presets_of(type(recorded_task)).state_keywords(), **calm, **settings})
    refuse_other_episodes(recorded_task, task, settings)
    return _ClonedTask(catalog.find(stored.name), task, StoredEpisodes(stored, recorded_task, progress))


def _task_with_cameras(
    stored: StoredTask, recorded_task: Task, options: BcOptions, calm: Keywords, settings: Keywords
) -> Task:
    settings_type = type(recorded_task).settings_type
    size = None if options.size is None else video_size(options.size)
    if stored.settings.get("cameras") == []:  # Recording is far quicker without images, which are drawn again anyway.
        settings = {"cameras": None, **settings}
    keywords = presets_of(type(recorded_task)).feature_keywords(size, settings_type.overlay(stored.settings, settings))
    keywords = settings_type.overlay({**keywords, **calm}, settings)
    task = installed_task(stored, keywords)
    if size is not None or "camera_cfgs" in settings:
        return task
    return installed_task(stored, {**keywords, **with_small_hand_cameras(task)})


def _require_same_contract(first: _ClonedTask, other: _ClonedTask) -> None:
    contract = Contract.of(first.entry, first.task).model_copy(update={"env_id": other.entry.env_id})
    difference = contract.first_difference(Contract.of(other.entry, other.task))
    if difference is None and not contract.images:
        difference = "without cameras it cannot follow an instruction"
    if difference is not None:
        raise UsageError(
            f"A policy for {first.entry.name} cannot also learn {other.entry.name}: {difference}. Give --task with "
            "one of them."
        )


def _camera_pipeline(
    cloned: Sequence[_ClonedTask], options: BcOptions, instructions: Sequence[str], progress: Progress
) -> Pipeline:
    """Clone in two stages if the tasks have labels and the user wants them, and otherwise in one."""
    first, *others = cloned
    cameras = list(processor_for(first.entry, first.task).cameras)
    labellers = labellers_for(first.entry, [each.task for each in cloned], cameras) if options.labels else []
    architecture = options.keypoint_architecture(
        first.task.fps,
        has_perception=bool(labellers),
        vocabulary=vocabulary_of(instructions),
        labelled_points=labellers[0].point_count if labellers else 0,
        labelled_values=labellers[0].value_count if labellers else 0,
    )
    setup = TaskSetup(first.entry, first.task, lambda _: architecture, adds_noise=False)
    student = setup.student
    in_other_tasks = [LearnedPolicy(student.actor, processor_for(each.entry, each.task), each.task) for each in others]
    data = DrawnRows(
        [
            TaskEpisodes(policy, cloned[number].episodes, labellers[number] if labellers else None)
            for number, policy in enumerate([student, *in_other_tasks])
        ]
    )
    if labellers:
        perception_updates = options.perception_updates or options.updates
        setup.learners.append(PerceptionLearner(student, data, labellers, perception_updates))
        rows = EstimatedRows(student, data, perception_updates * IMAGE_BATCH, progress)
        setup.learners.append(ActingOnEstimates(student, rows, options.updates))
    else:
        setup.learners.append(EndToEndCloning(student, data, options.updates))

    pipeline = setup.pipeline()
    pipeline.in_other_tasks = in_other_tasks
    pipeline.card_fields["other_tasks"] = {
        each.entry.name: OtherTask(env_id=each.entry.env_id, settings=stored_settings(each.task)) for each in others
    }
    return pipeline
