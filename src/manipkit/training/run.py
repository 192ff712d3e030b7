"""Takes learners through their rounds, with logs, validation and checkpoints."""

import contextlib
import shutil
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch.utils.tensorboard import SummaryWriter

from manipkit.datasets.folder import Folder, StagingArea, claim
from manipkit.files.json_files import write_json
from manipkit.policies.learned.card import CARD, WEIGHTS, Card, Point, read_card, without_local_folders
from manipkit.policies.learned.checkpoint import Checkpoint
from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.policies.learned.weights import read_tensors, stored_policy
from manipkit.runtime.assets import sha256_of
from manipkit.runtime.errors import ManipkitError, UsageError
from manipkit.runtime.progress import Progress
from manipkit.runtime.seeding import VALIDATION_SEEDS
from manipkit.storage.tasks import carried_files, refuse_other_settings
from manipkit.training.devices import seed_torch
from manipkit.training.film import FILM, write_film
from manipkit.training.learner import Learner, Tensors
from manipkit.training.plans import Plan
from manipkit.world.episode import is_solved
from manipkit.world.rollout import rollout

_RESUME, _LOGS = "resume", "logs"
_STATE = f"{_RESUME}/state.safetensors"
_VALIDATIONS = 8  # In each stage.
_SAVE_EVERY_S = 60


def run(out: Path, card: Card, policy: LearnedPolicy, learners: list[Learner], plan: Plan, progress: Progress) -> Card:
    """Train the actor of `policy` into the folder `out`, or resume the same training there."""
    with claim(out, CARD) as folder:
        card = _resumed(out, card) if (out / CARD).exists() else card
        own = _Run(folder, card, policy, plan, progress)
        if not card.training.finished:
            own.train(learners)
        own.finish()
        shutil.rmtree(out / _RESUME, ignore_errors=True)
    return card


def _resumed(out: Path, wanted: Card) -> Card:
    """Return the card in `out`, if it is of the training that `wanted` describes."""
    card = read_card(out)
    card.training.plan = without_local_folders(card.training.plan)
    wanted_plan = _only_keys_of(card.training.plan, wanted.training.plan)
    stored = card.training.plan | _deciding_fields(card)
    asked = wanted_plan | _deciding_fields(wanted)
    refuse_other_settings(out, wanted.contract.task, stored, asked)
    if not card.training.finished:
        card.training.device = wanted.training.device
        card.training.threads = wanted.training.threads
    return card


def _deciding_fields(card: Card) -> dict[str, Any]:
    return {**card.settings, **dict(card.architecture), "contract": card.contract}


def _only_keys_of(stored: Any, wanted: Any) -> Any:
    """What the release that began a training did not record cannot be compared, and must not stop it resuming."""
    if not isinstance(stored, dict) or not isinstance(wanted, dict):
        return wanted
    return {key: _only_keys_of(stored[key], value) for key, value in wanted.items() if key in stored}


class _Run:
    def __init__(self, folder: Folder, card: Card, policy: LearnedPolicy, plan: Plan, progress: Progress) -> None:
        self._folder, self._card, self._training = folder, card, card.training
        self._policy, self._plan, self._progress = policy, plan, progress
        self._saved_at = time.monotonic()
        self._began_at = self._saved_at - card.training.seconds

    def train(self, learners: list[Learner]) -> None:
        training, first = self._training, 0
        with contextlib.ExitStack() as stack:
            log = None
            for learner in learners:
                if first < training.rounds <= first + learner.rounds:
                    self._restore(learner, first)
                for number in range(max(training.rounds - first, 0), learner.rounds):
                    self._show(learner, number)
                    figures = self._round(learner, number)
                    # Opened after the first checkpoint, which marks the folder as ours.
                    log = log or stack.enter_context(
                        SummaryWriter(self._folder.root / _LOGS, purge_step=training.rounds, flush_secs=10)
                    )
                    for name, value in figures.items():
                        log.add_scalar(f"{learner.stage}/{name}", value, training.rounds)
                self._show(learner, learner.rounds)
                first += learner.rounds

    def finish(self) -> None:
        root = self._folder.root
        kept = stored_policy(Checkpoint(root, self._card), self._policy.task)
        self._policy.actor.load_state_dict(kept.actor.state_dict())
        lacks_film = self._plan.video and not (root / FILM).exists()
        if lacks_film or not self._training.finished:
            with self._commit() as stage:
                if lacks_film:
                    write_film(stage.path(FILM), self._policy, self._progress)
                self._training.finished = True

    def _round(self, learner: Learner, number: int) -> dict[str, float]:
        training = self._training
        rng = np.random.default_rng([training.seed, training.rounds])
        seed_torch(int(rng.integers(2**63)))
        figures = learner.learn(number, rng) | {"frames": learner.frames}
        if not all(each.isfinite().all() for each in self._policy.actor.parameters()):
            raise ManipkitError("The training diverged: its weights are no longer finite. Try another --seed.")
        training.rounds += 1
        if (number + 1) * _VALIDATIONS // learner.rounds > number * _VALIDATIONS // learner.rounds:
            figures["success_rate"] = rate = self._validate()
            seconds = time.monotonic() - self._began_at
            point = Point(stage=learner.stage, seconds=round(seconds, 1), frames=learner.frames, success_rate=rate)
            training.curve.append(point)
            if not (learner.may_regress and training.kept and rate < training.kept.success_rate):
                training.kept, training.reached = point, learner.reached()
            self._save(learner, with_weights=training.kept is point)
        elif training.rounds == 1 or time.monotonic() - self._saved_at > _SAVE_EVERY_S:
            self._save(learner, with_weights=False)
        return figures

    def _validate(self) -> float:
        task, seeds = self._policy.task, VALIDATION_SEEDS[: self._plan.validation_episodes]
        episodes = rollout(task, self._policy, seeds, task.horizon, task.judged_until)
        return statistics.fmean(is_solved(task, episode) for episode in episodes)

    def _show(self, learner: Learner, number: int) -> None:
        curve = self._training.curve
        self._progress(
            learner.stage + (f": {curve[-1].success_rate:.0%} solved" if curve else ""), number, learner.rounds
        )

    def _save(self, learner: Learner, with_weights: bool) -> None:
        with self._commit() as stage:
            _write(stage.path(_STATE), learner.state())
            gathered = learner.take_gathered()
            for number, rows in enumerate(gathered, self._training.rounds - len(gathered)):
                _write(stage.path(_gathered(number)), {name: torch.from_numpy(each) for name, each in rows.items()})
            if with_weights:
                _write(stage.path(WEIGHTS), self._policy.actor.state_dict())
                self._card.sha256 = sha256_of(stage.path(WEIGHTS))
            for name, file in carried_files(self._policy.task).values():
                if not (self._folder.root / name).exists():
                    stage.path(name).write_bytes(file.read())
        self._saved_at = time.monotonic()

    def _restore(self, learner: Learner, first: int) -> None:
        root, numbers = self._folder.root, range(first, self._training.rounds if learner.gathers else 0)
        try:
            stored = (read_tensors(root / _gathered(number)) for number in numbers)
            gathered = [{name: each.numpy() for name, each in rows.items()} for rows in stored]
            learner.restore(read_tensors(root / _STATE), gathered)
        except (FileNotFoundError, KeyError, RuntimeError):
            raise UsageError(
                f"The training cannot resume, as {root / _RESUME} is incomplete or another run's. Restore it, or "
                "start again in a new folder."
            ) from None

    @contextlib.contextmanager
    def _commit(self) -> Iterator[StagingArea]:
        with self._folder.commit(replacing={CARD, WEIGHTS, _STATE}) as stage:
            yield stage
            self._training.seconds = round(time.monotonic() - self._began_at, 1)
            write_json(stage.path(CARD), self._card)


def _gathered(number: int) -> str:
    return f"{_RESUME}/lessons-{number:06d}.safetensors"


def _write(path: Path, tensors: Tensors) -> None:
    path.write_bytes(safetensors.torch.save({name: each.contiguous() for name, each in tensors.items()}))
