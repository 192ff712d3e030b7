"""Builds the task, the policy and the learners of a student."""

from typing import Any

from manipkit.policies.learned.card import Architecture
from manipkit.policies.learned.checkpoint import Checkpoint, open_checkpoint
from manipkit.policies.learned.loading import load_for_task
from manipkit.policies.learned.policy import LearnedPolicy, processor_for
from manipkit.policies.learned.words import vocabulary_of
from manipkit.registry.entries import Entry
from manipkit.runtime.errors import UsageError
from manipkit.runtime.progress import Progress
from manipkit.schema.sizes import video_size
from manipkit.tasks import catalog
from manipkit.training.dagger import Dagger
from manipkit.training.drawn_rows import DrawnRows, TaskEpisodes
from manipkit.training.estimated_rows import EstimatedRows
from manipkit.training.labels import labellers_for
from manipkit.training.options import StudentOptions
from manipkit.training.perceiving import IMAGE_BATCH, PerceptionLearner
from manipkit.training.pipelines import NOISE, Keywords, Pipeline, TaskSetup
from manipkit.training.task_settings import differences_beyond, presets_of, with_small_hand_cameras
from manipkit.training.teacher_play import TeacherEpisodes, typical_instructions
from manipkit.world.policy import Policy
from manipkit.world.task import Task

_DEMONSTRATIONS_FOR_AN_EPISODE = 3  # The teacher plays these with no images, so they cost far less than DAgger's.
_SIZE_WITHOUT_LABELS = 64  # An actor that sees the images itself is trained on far more of them.


def student_pipeline(task_name: str, options: StudentOptions, settings: Keywords, progress: Progress) -> Pipeline:
    """A perception stage if the task has labels, and then DAgger on the scripted expert or on a learned teacher."""
    entry = catalog.find(task_name)
    checkpoint = None if options.teacher == "expert" else open_checkpoint(options.teacher, task_name)
    teacher_settings = checkpoint.settings if checkpoint else {}
    task = _task_with_cameras(entry, options, teacher_settings, settings)
    teacher: Policy | None = _load_teacher(checkpoint, task_name, student_task=task) if checkpoint else None

    cameras = list(processor_for(entry, task).cameras)
    labellers = labellers_for(entry, [task], cameras) if options.labels and cameras else []

    def architecture(has_cameras: bool) -> Architecture:
        if not labellers:
            return options.architecture(has_cameras)
        return options.keypoint_architecture(
            task.fps,
            has_perception=True,
            vocabulary=vocabulary_of(typical_instructions(task, options.episodes)),
            labelled_points=labellers[0].point_count,
            labelled_values=labellers[0].value_count,
        )

    is_noise_chosen = NOISE in settings or bool(teacher_settings.get(NOISE))
    setup = TaskSetup(entry, task, architecture, adds_noise=not is_noise_chosen)
    student = setup.student
    setup.provenance["teacher"] = checkpoint.revision if checkpoint else "expert"
    if teacher is None:
        teacher = setup.make_expert("Give a checkpoint as --teacher.")
    demonstrations = None
    if labellers:
        count = _DEMONSTRATIONS_FOR_AN_EPISODE * options.episodes
        episodes = TeacherEpisodes(student, teacher, labellers[0], count, options.seed, progress)
        data = DrawnRows([TaskEpisodes(student, episodes, labellers[0])])
        perception_updates = options.perception_updates or max(options.updates // 2, 1)
        setup.learners.append(PerceptionLearner(student, data, labellers, perception_updates))
        demonstrations = EstimatedRows(student, data, perception_updates * IMAGE_BATCH, progress)
    setup.learners.append(Dagger(student, setup.state_task, options.updates, teacher, options.episodes, demonstrations))
    return setup.pipeline()


def _task_with_cameras(entry: Entry, options: StudentOptions, inherited: Keywords, user_settings: Keywords) -> Task:
    """Turn on the cameras of the teacher's task. The user's settings win."""
    task_type = catalog.task_type(entry.env_id)
    overlay = task_type.settings_type.overlay
    size: Any = options.size or (None if options.labels else _SIZE_WITHOUT_LABELS)
    cameras = presets_of(task_type).camera_keywords(size and video_size(size), overlay(inherited, user_settings))
    keywords = overlay(inherited, overlay(cameras, user_settings))
    task = catalog.make_task(entry.env_id, keywords)
    if size is not None or "camera_cfgs" in user_settings:
        return task
    return catalog.make_task(entry.env_id, {**keywords, **with_small_hand_cameras(task)})


def _load_teacher(checkpoint: Checkpoint, task_name: str, student_task: Task) -> LearnedPolicy:
    """Load a learned teacher, and check that it can label every state of the student's task."""
    teacher = load_for_task(checkpoint, task_name, overrides={})
    if teacher.has_cameras:
        raise UsageError(f"The policy in {checkpoint.folder} sees images. Give a teacher that sees the state.")

    # A teacher has been trained only as far as its curriculum got.
    trained_task = checkpoint.make_task(task_name, checkpoint.card.training.reached)
    difference = next(differences_beyond(student_task, trained_task), None)
    if difference is not None:
        raise UsageError(
            f"The teacher cannot label states outside the range that it was trained on: the student's {difference}. "
            "Narrow the student's range with --set, or train a teacher on the wider one."
        )
    return teacher
