"""Takes learners through their rounds, with logs, validation and resumable checkpoints."""

import contextlib
import shutil
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

from manipkit.datasets.folder import OutputFolder, StagingArea, claim
from manipkit.files.json_files import write_json
from manipkit.policies.learned.card import CARD_FILE, WEIGHTS_FILE, Card, CurvePoint, read_card, without_local_folders
from manipkit.policies.learned.checkpoint import Checkpoint
from manipkit.policies.learned.lerobot_config import LEROBOT_CONFIG_FILE, lerobot_config
from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.policies.learned.tensor_files import read_tensors, with_attribute_names, with_stored_names, write_tensors
from manipkit.policies.learned.weights import read_network
from manipkit.runtime.assets import sha256_of
from manipkit.runtime.errors import ManipkitError, UsageError
from manipkit.runtime.progress import Progress
from manipkit.runtime.seeding import VALIDATION_SEEDS
from manipkit.storage.settings import carried_files, refuse_other_settings
from manipkit.storage.summary import is_solved
from manipkit.tasks.catalog import find
from manipkit.training.devices import seed_torch
from manipkit.training.learner import Learner
from manipkit.training.options import TrainingOptions
from manipkit.training.pipelines import Pipeline
from manipkit.training.video import VIDEO_FILE, write_video
from manipkit.world.observer import Arrays
from manipkit.world.rollout import rollout

_LOGS_FOLDER = "logs"
_RESUME_FOLDER = "resume"
_STATE_FILE = f"{_RESUME_FOLDER}/state.safetensors"
_SAVE_INTERVAL_S = 60
_SHOWN_BY_CONTRACT = {"see", "size"}  # Where these options are left out, the contract is compared in their place.


def run_training(out: Path, card: Card, pipeline: Pipeline, options: TrainingOptions, progress: Progress) -> Card:
    """Train a policy into a folder, or resume the same training there.

    Args:
        out: The checkpoint's folder.
        card: Describes the training, as it stands before the first round.
        pipeline: The policy to validate and store, and the learners that train its actor.
        options: The user's options.
        progress: Is told of each round.

    Returns:
        The card of the finished training.

    Raises:
        UsageError: If the folder holds other files or another training, or the state to resume from is incomplete.
        ManipkitError: If the training diverges.
    """
    with claim(out, CARD_FILE) as folder:
        if (out / CARD_FILE).exists():
            card = _card_to_resume(out, requested=card)
        run = _Run(folder, card, pipeline, options, progress)
        if not card.training.finished:
            run.train(pipeline.learners)
        run.finish()
        shutil.rmtree(out / _RESUME_FOLDER, ignore_errors=True)
    return card


def _card_to_resume(out: Path, requested: Card) -> Card:
    """Return the card in `out`, after checking that it describes the requested training."""
    card = read_card(out)
    card.training.plan = without_local_folders(card.training.plan)
    requested_plan = _only_stored_keys(requested.training.plan, stored=card.training.plan)
    for option in _SHOWN_BY_CONTRACT & requested_plan.keys():
        if requested_plan[option] is None:
            requested_plan[option] = card.training.plan[option]
    stored_fields = card.training.plan | _deciding_fields(card)
    requested_fields = requested_plan | _deciding_fields(requested)
    refuse_other_settings(out, requested.contract.task, stored_fields, requested_fields)
    if not card.training.finished:
        card.training.device = requested.training.device
        card.training.threads = requested.training.threads
    return card


def _deciding_fields(card: Card) -> dict[str, Any]:
    """Return what decides a training's result, beside its plan."""
    contract = card.contract
    if contract.task is not None:
        contract = contract.in_present_version(find(contract.task))
    return {**card.settings, **dict(card.architecture), "contract": contract}


def _only_stored_keys(requested: Any, stored: Any) -> Any:
    """Drop the keys, at any depth, that the stored plan lacks.

    The release that began a training may not have recorded them. They cannot be compared, and must not stop it.
    """
    if not isinstance(stored, dict) or not isinstance(requested, dict):
        return requested
    return {key: _only_stored_keys(value, stored[key]) for key, value in requested.items() if key in stored}


class _Run:
    """One process's work on a training. It keeps the card up to date, and commits it with every save."""

    def __init__(
        self, folder: OutputFolder, card: Card, pipeline: Pipeline, options: TrainingOptions, progress: Progress
    ) -> None:
        self._folder = folder
        self._card = card
        self._record = card.training
        policy = pipeline.policy
        self._policy = policy
        self._task = policy.task if isinstance(policy, LearnedPolicy) else None
        self._in_each_task = [policy, *pipeline.in_other_tasks] if isinstance(policy, LearnedPolicy) else []
        self._options = options
        self._progress = progress
        self._log_writer: SummaryWriter | None = None
        self._saved_at = time.monotonic()
        self._started_at = self._saved_at - card.training.seconds  # Earlier runs count towards the training's time.

    def train(self, learners: list[Learner]) -> None:
        """Run every round that the card does not count as complete."""
        first_round = 0
        try:
            for learner in learners:
                self._train_stage(learner, first_round)
                first_round += learner.rounds
        finally:
            if self._log_writer is not None:
                self._log_writer.close()

    def finish(self) -> None:
        """Go back to the kept weights, record their video if one is wanted, and mark the training as finished."""
        root = self._folder.root
        kept_policy = read_network(Checkpoint(root, self._card), self._task)
        self._policy.actor.load_state_dict(kept_policy.actor.state_dict())

        needs_video = self._options.video and self._task is not None and not (root / VIDEO_FILE).exists()
        if self._record.finished and not needs_video:
            return
        with self._commit() as staging:
            if needs_video:
                assert isinstance(self._policy, LearnedPolicy)
                write_video(staging.path(VIDEO_FILE), self._policy, self._progress)
            config = lerobot_config(self._card.contract)
            if config is not None and not (root / LEROBOT_CONFIG_FILE).exists():
                write_json(staging.path(LEROBOT_CONFIG_FILE), config)
            self._record.finished = True

    def _train_stage(self, learner: Learner, first_round: int) -> None:
        """Run a stage's remaining rounds. `first_round` is the number of rounds in all earlier stages."""
        rounds_done = self._record.rounds - first_round
        was_saved_last = 0 < rounds_done <= learner.rounds
        if was_saved_last:
            self._restore(learner, first_round)
        for round_index in range(rounds_done, learner.rounds):
            self._report_progress(learner, round_index)
            metrics = self._train_round(learner, round_index)
            self._log(learner, metrics)
        self._report_progress(learner, learner.rounds)

    def _train_round(self, learner: Learner, round_index: int) -> dict[str, float]:
        record = self._record
        # Each round has a random stream of its own, so that a resumed run draws what an unbroken one does.
        rng = np.random.default_rng([record.seed, record.rounds])
        seed_torch(int(rng.integers(2**63)))
        metrics = learner.learn(round_index, rng)
        metrics["frames"] = learner.frames
        if not all(parameter.isfinite().all() for parameter in self._policy.actor.parameters()):
            raise ManipkitError("The training diverged: its weights are no longer finite. Try another --seed.")
        record.rounds += 1

        if _is_validation_due(round_index, learner):
            point = self._validate_and_save(learner)
            metrics |= point.model_dump(include={"success_rate", "held_out_error"}, exclude_none=True)
        elif record.rounds == 1 or time.monotonic() - self._saved_at > _SAVE_INTERVAL_S:
            self._save(learner, with_weights=False)
        return metrics

    def _validate_and_save(self, learner: Learner) -> CurvePoint:
        """Add a point to the learning curve, keep the weights unless they have regressed, and return the point."""
        record = self._record
        point = CurvePoint(
            stage=learner.stage,
            success_rate=self._success_rate(),
            held_out_error=learner.held_out_error(),
            seconds=self._elapsed_s(),
            frames=learner.frames,
        )
        record.curve.append(point)

        is_worse = record.kept is not None and (point.success_rate or 0) < (record.kept.success_rate or 0)
        keeps_weights = not (is_worse and learner.may_regress)
        if keeps_weights:
            record.kept = point
            record.reached = learner.curriculum_settings()
        self._save(learner, with_weights=keeps_weights)
        return point

    def _success_rate(self) -> float | None:
        seeds = VALIDATION_SEEDS[: self._options.validation_episodes]
        solved = []
        for policy in self._in_each_task:
            task = policy.task
            solved += [is_solved(task, each) for each in rollout(task, policy, seeds, task.horizon, task.ending.until)]
        return statistics.fmean(solved) if solved else None

    def _report_progress(self, learner: Learner, rounds_done: int) -> None:
        activity = learner.stage
        if self._record.curve and self._record.curve[-1].success_rate is not None:
            activity += f": {self._record.curve[-1].success_rate:.0%} solved"
        self._progress(activity, rounds_done, learner.rounds)

    def _log(self, learner: Learner, metrics: dict[str, float]) -> None:
        step = self._record.rounds
        if self._log_writer is None:
            # The log is opened only after the first round, whose save marks the folder as a training's.
            self._log_writer = SummaryWriter(self._folder.root / _LOGS_FOLDER, purge_step=step, flush_secs=10)
        for name, value in metrics.items():
            self._log_writer.add_scalar(f"{learner.stage}/{name}", value, step)

    def _save(self, learner: Learner, with_weights: bool) -> None:
        """Commit all that a resumed run needs. `with_weights` also makes the actor's weights the checkpoint's."""
        with self._commit() as staging:
            write_tensors(staging.path(_STATE_FILE), with_stored_names(learner.state_dict()))

            unsaved_rows = learner.take_unsaved_rows()
            first_unsaved_round = self._record.rounds - len(unsaved_rows)
            for round_number, rows in enumerate(unsaved_rows, first_unsaved_round):
                _write_rows(staging.path(_rows_file(round_number)), rows)

            if with_weights:
                write_tensors(staging.path(WEIGHTS_FILE), with_stored_names(self._policy.actor.state_dict()))
                self._card.sha256 = sha256_of(staging.path(WEIGHTS_FILE))

            # A checkpoint holds a copy of each file that its settings name, such as a scan.
            files = dict(file for policy in self._in_each_task for file in carried_files(policy.task).values())
            for name, file in files.items():
                if not (self._folder.root / name).exists():
                    staging.path(name).write_bytes(file.read())
        self._saved_at = time.monotonic()

    def _restore(self, learner: Learner, first_round: int) -> None:
        root = self._folder.root
        try:
            saved_rows = []
            if learner.collects_rows:
                for round_number in range(first_round, self._record.rounds):
                    saved_rows.append(_read_rows(root / _rows_file(round_number)))
            state = with_attribute_names(read_tensors(root / _STATE_FILE))
            learner.load_state_dict(state, saved_rows)
        except (FileNotFoundError, KeyError, RuntimeError):
            raise UsageError(
                f"The training cannot resume, as {root / _RESUME_FOLDER} is incomplete or belongs to another run. "
                "Restore it from a copy, or start again in a new folder."
            ) from None

    @contextlib.contextmanager
    def _commit(self) -> Iterator[StagingArea]:
        """Move the files that the block stages into the folder atomically, along with the current card."""
        with self._folder.commit(replacing={CARD_FILE, WEIGHTS_FILE, _STATE_FILE}) as staging:
            yield staging
            self._record.seconds = self._elapsed_s()
            write_json(staging.path(CARD_FILE), self._card)

    def _elapsed_s(self) -> float:
        return round(time.monotonic() - self._started_at, 1)


def _is_validation_due(round_index: int, learner: Learner) -> bool:
    """Spread a stage's validations evenly over its rounds, with one after the last."""
    due_before_round = round_index * learner.validations // learner.rounds
    due_after_round = (round_index + 1) * learner.validations // learner.rounds
    return due_after_round > due_before_round


def _rows_file(round_number: int) -> str:
    """Name the file of the replay buffer's rows from one round. The name is part of the stored format."""
    return f"{_RESUME_FOLDER}/lessons-{round_number:06d}.safetensors"


def _write_rows(path: Path, rows: Arrays) -> None:
    write_tensors(path, {key: torch.from_numpy(values) for key, values in rows.items()})


def _read_rows(path: Path) -> Arrays:
    return {key: tensor.numpy() for key, tensor in read_tensors(path).items()}
