"""The source of `manipkit collect`: episodes that a policy plays."""

import itertools
import operator
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from manipkit.datasets.manifest import Manifest, Recipe
from manipkit.foreign.task import ForeignTask
from manipkit.policies.changes import policy_change
from manipkit.policies.player import DEFAULT_BATCH_SIZE, Player
from manipkit.recording.resume import check_same_task
from manipkit.recording.source import Source
from manipkit.runtime.errors import UsageError
from manipkit.runtime.seeding import seed_sequence
from manipkit.storage.archive import stored_episodes
from manipkit.storage.foreign_proof import is_repeatable
from manipkit.storage.jobs import PAUSE, Job, Pace
from manipkit.world.episode import Episode

_EXPERT_EPISODES_COMPARED = 4

# A third-party env's first episodes are replayed, to learn whether it is deterministic. Either limit ends that test.
_MAX_TEST_REPLAYS = 8
_MAX_TEST_REPLAY_S = 3.0


class PolicySource(Source):
    """The episodes that a policy plays, one for each seed of the recipe.

    Args:
        player: The task and the policy.
        recipe: The recipe of the recording, which names the seeds and says when an episode ends.
        total_episodes: The number of episodes that the dataset should hold in the end.
    """

    def __init__(self, player: Player, recipe: Recipe, total_episodes: int) -> None:
        self._player = player
        self._recipe = recipe
        self._total_episodes = total_episodes
        self._replay_matches: list[bool] = []
        self._replay_seconds = 0.0

    def check_can_extend(self, root: Path, manifest: Manifest) -> None:
        """Check that the task and the policy still behave as they did in the dataset, and adopt its batch size."""
        player = self._player
        player.batch_size = manifest.batch_size or DEFAULT_BATCH_SIZE
        check_same_task(player.task, root, manifest)
        # A checkpoint's hash is part of the recipe, which has been compared already.
        if not player.has_content_hash:
            self._check_same_policy(root, manifest)

    def jobs(self, first_index: int, previous_episode: Episode | None, pace: Pace) -> Iterator[Job | None]:
        """Yield the jobs that play the seeds after that of `previous_episode`."""
        # With `solved_only`, seeds are skipped. An episode's index then says nothing of its seed's position, and the
        # number of seeds that will be needed is not known.
        start = 0 if previous_episode is None else self._position_of(previous_episode.seed) + 1
        stop = None if self._recipe.solved_only else self._total_episodes

        is_new_dataset = first_index == 0
        jobs = self._player.jobs(
            self._seeds(), self._recipe.until, start, stop, pace, may_shrink_batches=is_new_dataset
        )
        for job in jobs:
            if job is not PAUSE and self._needs_test_replay():
                # A third-party env has been played in this process already, so calling its job only fetches episodes.
                self._test_replay(job())
            yield job

    def add_provenance(self, manifest: Manifest, new_episodes: Sequence[Episode]) -> None:
        """Also note a reduced batch size, and whether a third-party env proved to be deterministic."""
        super().add_provenance(manifest, new_episodes)
        if self._player.batch_size != DEFAULT_BATCH_SIZE:
            manifest.batch_size = self._player.batch_size
        if self._replay_matches:
            failed_in_earlier_run = manifest.replays is False
            manifest.replays = all(self._replay_matches) and not failed_in_earlier_run

    def _check_same_policy(self, root: Path, manifest: Manifest) -> None:
        """Show the policy the dataset's first episodes, and check that it chooses the stored actions."""
        player = self._player
        count = player.batch_size if player.plays_in_fixed_batches else _EXPERT_EPISODES_COMPARED
        first_episodes = list(itertools.islice(stored_episodes(root, manifest), count))
        episodes_by_seed = {episode.seed: episode for episode in first_episodes}

        seeds = list(episodes_by_seed)
        if player.plays_in_fixed_batches:
            # An action may depend on the rest of its batch, so the policy is shown the batch that it saw then.
            seeds = self._batch_containing(seeds[0])

        change = policy_change(player.task, player.make_policy(), seeds, episodes_by_seed)
        if change:
            raise UsageError(
                f"The policy {player.policy_name} is not the one that acted in {root}: {change}. "
                "Record into another folder."
            )

    def _needs_test_replay(self) -> bool:
        return (
            isinstance(self._player.task, ForeignTask)
            and len(self._replay_matches) < _MAX_TEST_REPLAYS
            and self._replay_seconds < _MAX_TEST_REPLAY_S
        )

    def _test_replay(self, episodes: list[Episode]) -> None:
        started = time.monotonic()
        self._replay_matches += [is_repeatable(self._player.task, episode) for episode in episodes]
        self._replay_seconds += time.monotonic() - started

    def _seeds(self) -> Iterator[int]:
        return seed_sequence(self._recipe.seed, self._recipe.seed_space)

    def _position_of(self, seed: int) -> int:
        return operator.indexOf(self._seeds(), seed)

    def _batch_containing(self, seed: int) -> list[int]:
        batch_size = self._player.batch_size
        position = self._position_of(seed)
        batch_start = position - position % batch_size
        return list(itertools.islice(self._seeds(), batch_start, batch_start + batch_size))
