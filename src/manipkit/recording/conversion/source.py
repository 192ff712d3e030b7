"""The source of a conversion: another dataset's episodes, followed in another action mode or at another rate."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from manipkit.datasets.manifest import Conversion, ConversionResult, Manifest, Recipe
from manipkit.recording.conversion.follower import FOLLOWER_REVISION, Follower
from manipkit.recording.conversion.tasks import CONTROL_KEYS
from manipkit.recording.restoring import upgrade_episode
from manipkit.recording.resume import check_same_task
from manipkit.recording.source import Source
from manipkit.registry.entries import MAX_EPISODE_STEPS
from manipkit.runtime.errors import UsageError
from manipkit.storage.archive import stored_episodes
from manipkit.storage.derivation import derived_of
from manipkit.storage.jobs import Job, Pace, split_into_jobs
from manipkit.storage.settings import stored_settings
from manipkit.tabletop.task import TabletopTask
from manipkit.world.episode import Episode
from manipkit.world.task import Task, checked_horizon


class _SentEpisode(NamedTuple):
    """What is remembered of an episode of the source while a job converts it."""

    seed: int
    was_solved: bool
    digest: str
    """The hash of the source's episodes up to and including this one."""


class ConversionSource(Source):
    """The episodes of another dataset, each simulated again in a task with another action mode or rate.

    Args:
        source_root: The folder of the dataset to convert.
        source_manifest: That dataset's manifest.
        original: The installed task, with the source's settings.
        converted: The task to convert to.
        max_episode_steps: The user's step limit, or None to keep the source's in seconds.
        keep_lost: Whether to keep the episodes that were solved and no longer are.
    """

    def __init__(
        self,
        source_root: Path,
        source_manifest: Manifest,
        original: Task,
        converted: Task,
        max_episode_steps: Any,
        keep_lost: bool,
    ) -> None:
        assert isinstance(original, TabletopTask)
        assert isinstance(converted, TabletopTask)
        source_recipe = source_manifest.recipe
        source_horizon = source_recipe.max_episode_steps
        if max_episode_steps is None and source_horizon != original.horizon:
            same_seconds = round(source_horizon * converted.fps / original.fps)
            max_episode_steps = min(max(same_seconds, 1), MAX_EPISODE_STEPS)

        self._source_root = source_root
        self._source_manifest = source_manifest
        self._follower = Follower(
            original=original,
            converted=converted,
            original_horizon=source_horizon,
            horizon=checked_horizon(converted, max_episode_steps),
            until=source_recipe.until,
            keep_lost=keep_lost,
        )
        self._earlier_result = ConversionResult()
        # These are the episodes that this run has put into jobs, by their index in the source.
        self._sent: dict[int, _SentEpisode] = {}

    def recipe(self, exported: Recipe) -> Recipe:
        """Add this conversion to the source's recipe, which has been given the export's settings and layout."""
        follower = self._follower
        conversion = Conversion(
            before=_control_keywords(follower.original, follower.original_horizon),
            after=_control_keywords(follower.converted, follower.horizon),
            source_solved_only=exported.solved_only,
            keep_lost=follower.keep_lost,
            follower=FOLLOWER_REVISION,
        )
        return exported.model_copy(
            update={
                "max_episode_steps": follower.horizon,
                "solved_only": exported.solved_only and not follower.keep_lost,
                "conversions": [*exported.conversions, conversion],
            }
        )

    def check_can_extend(self, root: Path, manifest: Manifest) -> None:
        """Check that the dataset in `root` was made from the source's first episodes, and go on after those."""
        result = manifest.conversion_results[-1]
        digest = ""
        episodes = stored_episodes(self._source_root, self._source_manifest)
        for episode in itertools.islice(episodes, result.source_episodes):
            digest = _extend_digest(digest, episode)
        if digest != result.source_digest:
            raise UsageError(
                f"{root} was converted from other episodes than those of {self._source_root}. "
                "Export into another folder."
            )
        check_same_task(self._follower.converted, root, manifest)
        self._earlier_result = result

    def jobs(self, first_index: int, previous_episode: Episode | None, pace: Pace) -> Iterable[Job]:
        """Return jobs that convert the episodes that earlier runs neither converted nor lost."""
        return split_into_jobs(self._follower.convert, self._remaining_episodes(), pace)

    def add_provenance(self, manifest: Manifest, new_episodes: Sequence[Episode]) -> None:
        """Also note how far the conversion has come, and which episodes it lost on the way."""
        super().add_provenance(manifest, new_episodes)
        result = self._result_so_far(manifest)
        index = result.source_episodes
        lost = list(result.lost)
        for episode in new_episodes:
            # The jobs leave lost episodes out, and no two episodes of a dataset have the same seed.
            while self._sent[index].seed != episode.seed:
                lost.append(index)
                index += 1
            if self._sent[index].was_solved and not derived_of(self._follower.converted, episode).solved:
                lost.append(index)
            index += 1
        self._store_result(manifest, index, lost)

    def note_end(self, manifest: Manifest) -> None:
        """Note the episodes that were lost after the last one that was kept.

        Raises:
            UsageError: Every episode was lost, so there is no dataset.
        """
        total = self._source_manifest.episodes
        if manifest.episodes == 0:
            raise UsageError(
                f"The conversion lost every episode of {self._source_root}, from index 0 to {total - 1}: none is "
                f"solved within {self._follower.horizon} steps. Nothing was written. Try a higher fps or "
                "max_episode_steps, or give --keep-lost to keep them as unsolved."
            )
        result = self._result_so_far(manifest)
        if result.source_episodes < total:
            self._store_result(manifest, total, [*result.lost, *range(result.source_episodes, total)])

    def _remaining_episodes(self) -> Iterator[Episode]:
        original = self._follower.original
        first_index = self._earlier_result.source_episodes
        digest = self._earlier_result.source_digest
        episodes = stored_episodes(self._source_root, self._source_manifest, first_index)
        for index, stored in enumerate(episodes, start=first_index):
            episode = upgrade_episode(original, stored)
            digest = _extend_digest(digest, episode)
            self._sent[index] = _SentEpisode(episode.seed, derived_of(original, episode).solved, digest)
            yield episode

    def _result_so_far(self, manifest: Manifest) -> ConversionResult:
        return manifest.conversion_results[-1] if manifest.conversion_results else ConversionResult()

    def _store_result(self, manifest: Manifest, source_episodes: int, lost: list[int]) -> None:
        digest = self._sent[source_episodes - 1].digest
        result = ConversionResult(source_episodes=source_episodes, source_digest=digest, lost=lost)
        manifest.conversion_results = [*self._source_manifest.conversion_results, result]


def _control_keywords(task: Task, horizon: int) -> dict[str, Any]:
    settings = stored_settings(task)
    return {key: settings[key] for key in CONTROL_KEYS} | {"max_episode_steps": horizon}


def _extend_digest(digest: str, episode: Episode) -> str:
    """Add an episode to a hash. Only its seed and states count, since they stay as they are if a format is upgraded."""
    content = hashlib.sha256(f"{digest} {episode.seed}".encode())
    for field in ("qpos", "mocap", "actions"):
        content.update(episode.states[field].tobytes())
    return content.hexdigest()
