"""Builds the task, the policy and the learners that clone the stored episodes of a recording."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from manipkit.datasets.folder import fingerprint
from manipkit.datasets.manifest import archive_path
from manipkit.datasets.recordings import has_recordings
from manipkit.policies.learned.policy import processor_for
from manipkit.policies.learned.words import vocabulary_of
from manipkit.registry.entries import Entry
from manipkit.runtime.errors import UsageError
from manipkit.runtime.progress import Progress
from manipkit.schema.sizes import video_size
from manipkit.storage.settings import refuse_other_episodes, withheld_settings
from manipkit.storage.stored_task import StoredTask, stored_tasks
from manipkit.storage.tasks import installed_task
from manipkit.tabletop.workcell_settings import WorkcellSettings
from manipkit.tasks import catalog
from manipkit.training.cloning import BehaviorCloning
from manipkit.training.drawn_rows import DrawnRows
from manipkit.training.end_to_end import EndToEndCloning
from manipkit.training.labels import labeller_for
from manipkit.training.options import BcOptions
from manipkit.training.perceiving import ActingOnEstimates, PerceptionLearner
from manipkit.training.pipelines import Keywords, Pipeline, TaskSetup
from manipkit.training.stored_episodes import StoredEpisodes, check_dataset
from manipkit.training.task_settings import presets_of
from manipkit.validation.sole_recording import sole_recording
from manipkit.world.task import Task


def stores_states(roots: Sequence[Path], task: str | None) -> bool:
    """Tell whether some datasets are one recording of one of manipkit's tasks, or of several and `task` names one."""
    if len(roots) > 1 or not has_recordings(roots[0]):
        return False
    try:
        names = sole_recording(roots[0]).manifest.recipe.task_names
    except UsageError:
        return False
    return (len(names) == 1 or task is not None) and not any(map(catalog.is_foreign, names))


def states_pipeline(root: Path, options: BcOptions, settings: Keywords, progress: Progress) -> Pipeline:
    """Behaviour cloning, in the task that recorded the dataset."""
    recording = sole_recording(root)
    manifest = recording.manifest
    stored = _task_to_clone(stored_tasks(recording.root, manifest), options.task)
    if catalog.is_foreign(stored.name):
        raise UsageError(
            f"{root} was recorded in {stored.name}, and only the tasks of `manipkit list` can be learned from their "
            "states. Give --learn-from rows."
        )
    if not manifest.totals_by_task.get(stored.name, manifest).solved:
        raise UsageError(f"{root} holds no solved episode to learn from. Record some with `manipkit collect`.")

    entry = catalog.find(stored.name)
    has_cameras = options.see == "cameras"
    recorded_task = installed_task(stored, withheld_settings(stored.settings, settings))
    check_dataset(root, recorded_task, stored, renders_images=has_cameras)
    episodes = StoredEpisodes(stored, recorded_task, progress)

    presets = presets_of(type(recorded_task))
    # Disturbances are for the demonstrations, and not for the policy that has learned from them.
    calm = {"disturbance": 0} if stored.settings.get("disturbance") else {}
    if has_cameras:
        task = _task_with_cameras(stored, recorded_task, options, calm, settings)
    else:
        task = installed_task(stored, {**presets.state_keywords(), **calm, **settings})
    refuse_other_episodes(recorded_task, task, settings)

    if processor_for(entry, task).cameras:
        setup = _camera_setup(entry, task, options, episodes, manifest.instructions, progress)
    else:
        setup = TaskSetup(entry, task, options.architecture, adds_noise=False)
        setup.learners.append(BehaviorCloning(setup.student, setup.state_task, options.updates, episodes))
    setup.provenance["dataset"] = manifest.recipe.model_dump(mode="json", exclude={"tasks"})
    setup.provenance["dataset"] |= stored.recipe.model_dump(mode="json")
    setup.provenance["episodes"] = manifest.episodes
    # Two datasets of one recipe can differ, if the policy or the task was edited between them.
    setup.provenance["first episodes"] = fingerprint(recording.root / archive_path(0))
    return setup.pipeline()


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
    if size is not None or not isinstance(task.settings, WorkcellSettings) or "camera_cfgs" in settings:
        return task

    # A camera on the hand sees things large, and needs only a quarter of the pixels.
    tabletop_task: Any = task
    camera_cfgs = dict(task.settings.camera_cfgs)
    for name, camera in tabletop_task.dynamics.workcell.camera_rig.cameras.items():
        if camera.mount.endswith("tool"):
            camera_cfgs[name] = camera_cfgs.get(name, {}) | {"width": camera.width // 2, "height": camera.height // 2}
    return installed_task(stored, {**keywords, "camera_cfgs": camera_cfgs})


def _camera_setup(
    entry: Entry,
    task: Task,
    options: BcOptions,
    episodes: StoredEpisodes,
    instructions: Sequence[str],
    progress: Progress,
) -> TaskSetup:
    """Clone in two stages if the task has labels and the user wants them, and otherwise in one."""
    labeller = labeller_for(entry, task, list(processor_for(entry, task).cameras)) if options.labels else None
    architecture = options.keypoint_architecture(
        task.fps,
        has_perception=labeller is not None,
        vocabulary=vocabulary_of(instructions),
        labelled_points=labeller.point_count if labeller else 0,
        labelled_values=labeller.value_count if labeller else 0,
    )
    setup = TaskSetup(entry, task, lambda _: architecture, adds_noise=False)
    student = setup.student
    data = DrawnRows(student, episodes, labeller)
    if labeller is None:
        setup.learners.append(EndToEndCloning(student, data, options.updates))
        return setup
    perception_updates = options.perception_updates or options.updates
    setup.learners.append(PerceptionLearner(student, data, labeller, perception_updates))
    setup.learners.append(ActingOnEstimates(student, data, options.updates, perception_updates, progress))
    return setup


def _task_to_clone(tasks: list[StoredTask], name: str | None) -> StoredTask:
    """Pick the task that the user named, or else the dataset's only one."""
    by_name = {stored.name: stored for stored in tasks}
    first, *others = tasks
    if name is None and others:
        raise UsageError(
            f"{first.root} holds several tasks, and only one can be learned from its states. Give --task with one of "
            f"{', '.join(by_name)}. For one policy that follows all of the instructions, give --learn-from rows."
        )
    if name is not None and name not in by_name:
        raise UsageError(f"{first.root} does not hold the task {name}. Its tasks are {', '.join(by_name)}.")
    return by_name[name or first.name]
