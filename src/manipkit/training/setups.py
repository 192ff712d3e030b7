"""Puts together the task, the actor and the learners of each kind of training."""

from collections.abc import Callable, Mapping
from typing import Any

from manipkit.datasets.folder import fingerprint
from manipkit.datasets.hub import dataset_path
from manipkit.datasets.manifest import archive_path, read_manifest
from manipkit.policies.learned.card import Architecture
from manipkit.policies.learned.checkpoint import open_checkpoint
from manipkit.policies.learned.loading import policy_in
from manipkit.policies.learned.policy import LearnedPolicy, codec_for, new_policy
from manipkit.runtime.errors import UsageError
from manipkit.runtime.progress import Progress
from manipkit.schema.sizes import video_size
from manipkit.storage.tasks import installed_task, refuse_other_episodes, withheld_settings
from manipkit.tasks import catalog
from manipkit.training.cloning import Cloning, refuse_unfit_dataset
from manipkit.training.dagger import Dagger
from manipkit.training.devices import training_device
from manipkit.training.learner import Learner
from manipkit.training.plans import BcPlan, Plan, StudentPlan, TeacherPlan
from manipkit.training.ppo import Ppo, widths
from manipkit.world.policy import Policy
from manipkit.world.task import Task

Keywords = Mapping[str, Any]


class Setup:
    """One actor in two roles: as it is judged and stored, and as a pupil, whose sensors may be noisy."""

    def __init__(self, entry: catalog.Entry, task: Task, design: Callable[[bool], Architecture], noisy: bool) -> None:
        self.entry, self.learners = entry, list[Learner]()
        self.sources: dict[str, Any] = {"training noise": noisy}
        """What else decides the result, such as its teacher or its dataset."""
        self.policy = new_policy(entry, task, design(bool(codec_for(entry, task).cameras)))
        self.policy.actor.to(training_device())
        self.pupil = LearnedPolicy(self.policy.actor, self.policy.codec, self._variant({}, float(noisy)))
        if self.pupil.can_see_on_device:
            self.pupil.task.keep_pictures_on_device()
        self.state_task = self._variant(task.state_keywords, 0.0)

    def expert(self, mend: str) -> Policy:
        return self.entry.expert_type(mend).for_task(self.pupil.task)

    def _variant(self, changes: Keywords, noise: float) -> Task:
        settings = {**dict(self.policy.task.settings), **changes}
        if "observation_noise" in settings and (changes or noise):
            settings["observation_noise"] = noise
        return catalog.make_task(self.entry.env_id, settings)


def setup_for(source: str, plan: Plan, settings: Keywords, progress: Progress) -> Setup:
    if isinstance(plan, TeacherPlan):
        return _teacher(source, plan, settings)
    if isinstance(plan, StudentPlan):
        return _student(source, plan, settings)
    assert isinstance(plan, BcPlan)
    return _bc(source, plan, settings, progress)


def _teacher(name: str, plan: TeacherPlan, settings: Keywords) -> Setup:
    entry, is_clone = catalog.find(name), plan.start == "expert"
    if not is_clone and not plan.frames:
        raise UsageError("From scratch, no frames would teach it nothing. Give more --frames.")
    task = catalog.make_task(entry.env_id, {**catalog.task_type(entry.env_id).state_keywords, **settings})
    setup = Setup(
        entry,
        task,
        lambda has_pictures: Architecture(hidden=widths(has_pictures)),
        noisy="observation_noise" not in settings,
    )
    pupil, state_task = setup.pupil, setup.state_task
    if is_clone:
        expert = setup.expert("Give --start scratch.")
        setup.learners.append(Dagger(pupil, state_task, plan.clone_updates, expert, plan.clone_episodes))
    if plan.frames:
        worlds = plan.worlds or (64 if pupil.codec.cameras else 256)
        annealed = {key: values for key, values in task.annealed.items() if key not in settings}
        setup.sources |= {"annealed": list(annealed)}
        setup.learners.append(Ppo(entry.env_id, pupil, state_task, plan.frames, worlds, is_clone, annealed))
    return setup


def _student(name: str, plan: StudentPlan, settings: Keywords) -> Setup:
    entry = catalog.find(name)
    kind, checkpoint = (
        catalog.task_type(entry.env_id),
        None if plan.teacher == "expert" else open_checkpoint(plan.teacher, name),
    )
    learned = checkpoint and policy_in(checkpoint, name, {})
    preset = checkpoint.settings if checkpoint else {}
    task = catalog.make_task(entry.env_id, kind.overlaid(preset, _with_cameras(kind, plan.size, preset, settings)))
    if checkpoint and learned:
        if learned.codec.cameras:
            raise UsageError(f"The policy in {checkpoint.folder} sees pictures. Give a teacher that sees the state.")
        for difference in task.beyond(checkpoint.task(name, checkpoint.card.training.reached)):
            raise UsageError(
                f"The teacher cannot label states outside its own range: the student's {difference}. "
                "Narrow the student's with --set, or train a teacher on the wider one."
            )
    has_own_noise = "observation_noise" in settings or preset.get("observation_noise")
    setup = Setup(entry, task, plan.architecture, noisy=not has_own_noise)
    setup.sources |= {"teacher": checkpoint.revision if checkpoint else "expert"}
    labeller = learned or setup.expert("Give a checkpoint as --teacher.")
    setup.learners = [Dagger(setup.pupil, setup.state_task, plan.updates, labeller, plan.episodes)]
    return setup


def _bc(dataset: str, plan: BcPlan, settings: Keywords, progress: Progress) -> Setup:
    manifest = read_manifest(root := dataset_path(dataset))
    if catalog.is_foreign(manifest.recipe.task):
        raise UsageError(
            f"{root} is of {manifest.recipe.task}, and only the tasks of `manipkit list` can be trained for."
        )
    if not manifest.solved:
        raise UsageError(f"{root} holds no solved episode to learn from. Record some with `manipkit collect`.")
    entry = catalog.find(manifest.recipe.task)
    recorded = installed_task(root, manifest, withheld_settings(manifest, settings))
    refuse_unfit_dataset(recorded, root, manifest, draws_pictures=plan.see == "cameras")
    if plan.see == "state":
        changes = {**recorded.state_keywords, **settings}
    else:
        changes = _with_cameras(type(recorded), plan.size, manifest.recipe.settings, settings)
    task = installed_task(root, manifest, changes)
    refuse_other_episodes(recorded, task, settings)
    setup = Setup(entry, task, plan.architecture, noisy=False)
    setup.sources |= {"dataset": manifest.recipe.model_dump(mode="json"), "episodes": manifest.episodes}
    # Two datasets of one recipe can differ, if the policy or the task was edited between them.
    setup.sources["first episodes"] = fingerprint(root / archive_path(0))
    setup.learners = [Cloning(setup.pupil, setup.state_task, plan.updates, root, manifest, progress)]
    return setup


def _with_cameras(kind: type[Task], size: Any, preset: Keywords, settings: Keywords) -> dict[str, Any]:
    """The changes to `preset` that show its cameras at that size, and then the user's own."""
    return kind.overlaid(kind.camera_keywords(video_size(size), kind.overlaid(preset, settings)), settings)
