"""Builds the task, the policy and the learners of a teacher, and what other trainings share with it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from manipkit.policies.learned.card import Architecture
from manipkit.policies.learned.contract import Contract
from manipkit.policies.learned.network_policy import NetworkPolicy
from manipkit.policies.learned.policy import LearnedPolicy, new_policy, processor_for
from manipkit.registry.entries import Entry
from manipkit.runtime.errors import UsageError
from manipkit.tasks import catalog
from manipkit.tasks.devices import with_images_on_device
from manipkit.training.dagger import Dagger
from manipkit.training.devices import training_device
from manipkit.training.learner import Learner
from manipkit.training.options import TeacherOptions
from manipkit.training.task_settings import annealing_of, presets_of
from manipkit.world.policy import Policy
from manipkit.world.task import Task

Keywords = Mapping[str, Any]
"""A task's settings, as `gym.make` takes them."""

NOISE = "observation_noise"
_PPO_WORLDS_WITH_CAMERAS = 64
_PPO_WORLDS_WITHOUT_CAMERAS = 256


@dataclass
class Pipeline:
    """A new policy, and how it is trained."""

    policy: NetworkPolicy
    """The policy as it is validated and stored."""
    contract: Contract
    learners: list[Learner]
    """The stages of the training, in order."""
    provenance: dict[str, Any]
    """What decides the result beside the options and the settings, such as the teacher or the dataset.

    It goes into the card, and a resumed run must match it.
    """
    card_fields: dict[str, Any] = field(default_factory=dict)
    """The fields of the card that only some kinds of policy have."""
    in_other_tasks: list[LearnedPolicy] = field(default_factory=list)
    """The same actor in each further task that it is trained for."""


class TaskSetup:
    """A new actor, the tasks in which it is trained and judged, and the learners that train it.

    Attributes:
        entry: The task's entry in the catalogue.
        policy: The actor in the task that it is validated in and stored for.
        student: The same actor in the task that it is trained in, whose observations may be noisy.
        state_task: The task observed as a state without noise, for the critic and the auxiliary loss.
        learners: As in `Pipeline`.
        provenance: As in `Pipeline`.
    """

    def __init__(
        self, entry: Entry, task: Task, architecture_for: Callable[[bool], Architecture], adds_noise: bool
    ) -> None:
        """Build the actor on the training device. The caller adds the learners.

        Args:
            entry: The task's entry in the catalogue.
            task: The task that the policy is for.
            architecture_for: Chooses the network, given whether the task has cameras.
            adds_noise: Whether the student trains with `observation_noise` at 1, if the task has that setting.
        """
        self.entry = entry
        self.learners: list[Learner] = []
        self.provenance: dict[str, Any] = {"training noise": adds_noise}

        has_cameras = bool(processor_for(entry, task).cameras)
        self.policy = new_policy(entry, task, architecture_for(has_cameras))
        self.policy.actor.to(training_device())

        settings = dict(task.settings)
        student_settings = _with_noise(settings, 1.0) if adds_noise else settings
        student_task = catalog.make_task(entry.env_id, student_settings)
        self.student = LearnedPolicy(self.policy.actor, self.policy.processor, student_task)
        if self.student.can_keep_images_on_device:
            self.student.task = with_images_on_device(student_task)

        state_settings = _with_noise({**settings, **presets_of(type(task)).state_keywords()}, 0.0)
        self.state_task = catalog.make_task(entry.env_id, state_settings)

    def pipeline(self) -> Pipeline:
        """Give the pipeline, once the learners have been added."""
        return Pipeline(self.policy, Contract.of(self.entry, self.policy.task), self.learners, self.provenance)

    def make_expert(self, fix: str) -> Policy:
        """Build the task's scripted expert. If there is none, the error ends with the advice in `fix`."""
        return catalog.make_expert(self.entry, self.student.task, fix)


def teacher_pipeline(task_name: str, options: TeacherOptions, settings: Keywords) -> Pipeline:
    """DAgger on the scripted expert, and then PPO. Either stage may be left out."""
    from manipkit.training.ppo import Ppo, hidden_widths  # rsl-rl takes seconds to load.

    entry = catalog.find(task_name)
    clones_expert = options.start == "expert"
    if not clones_expert and options.frames == 0:
        raise UsageError("A teacher that starts from scratch learns nothing in 0 frames. Give more --frames.")

    state_settings = presets_of(catalog.task_type(entry.env_id)).state_keywords()
    task = catalog.make_task(entry.env_id, {**state_settings, **settings})
    setup = TaskSetup(
        entry,
        task,
        lambda has_cameras: Architecture(hidden=hidden_widths(has_cameras)),
        adds_noise=NOISE not in settings,
    )
    student = setup.student

    if clones_expert:
        expert = setup.make_expert("Give --start scratch.")
        dagger = Dagger(student, setup.state_task, options.clone_updates, expert, options.clone_episodes)
        setup.learners.append(dagger)

    if options.frames > 0:
        default_worlds = _PPO_WORLDS_WITH_CAMERAS if student.has_cameras else _PPO_WORLDS_WITHOUT_CAMERAS
        worlds = options.worlds or default_worlds
        # A setting that the user gave keeps its value.
        schedules = {name: values for name, values in annealing_of(task).items() if name not in settings}
        setup.provenance["annealed"] = list(schedules)
        ppo = Ppo(entry.env_id, student, setup.state_task, options.frames, worlds, clones_expert, schedules)
        setup.learners.append(ppo)
    return setup.pipeline()


def _with_noise(settings: Keywords, level: float) -> dict[str, Any]:
    """Set the observation noise, if the task has that setting."""
    if NOISE in settings:
        return {**settings, NOISE: level}
    return dict(settings)
