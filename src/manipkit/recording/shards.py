"""Commits shards to a dataset's folder, and then the summary files that describe the whole dataset."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from manipkit.datasets.folder import OutputFolder, StagingArea, fingerprint
from manipkit.datasets.manifest import (
    FORMAT_VERSION,
    MANIFEST_PATH,
    MANIPKIT_FOLDER,
    SHARD_EPISODES,
    Manifest,
    ShardRecord,
    TaskDescription,
    TaskTotals,
    read_shard_record,
    shard_record_path,
)
from manipkit.files.json_files import write_json
from manipkit.recording.card import CARD_PATH, card_text
from manipkit.recording.encoding import EncodedEpisode
from manipkit.recording.layouts.base import Layout, ShardEntry
from manipkit.recording.source import Source
from manipkit.runtime.assets import Asset
from manipkit.runtime.progress import Progress
from manipkit.runtime.provenance import versions
from manipkit.storage.archive import write_archive
from manipkit.storage.derivation import derived_of
from manipkit.storage.scenes import scene_files
from manipkit.storage.settings import carried_files
from manipkit.storage.tasks import describe_task, task_table
from manipkit.world.episode import Episode


class ShardWriter:
    """Writes a dataset in atomic commits, each of which also updates the manifest.

    Attributes:
        manifest: The manifest as of the last commit. It never counts an episode that is not on disk.
    """

    def __init__(self, folder: OutputFolder, manifest: Manifest, layout: Layout, source: Source) -> None:
        self.manifest = manifest
        self._folder = folder
        self._layout = layout
        self._source = source

    @property
    def root(self) -> Path:
        """The path of the dataset's folder."""
        return self._folder.root

    def commit(
        self, shard: int, first_frame: int, committed_count: int, encoded_episodes: Iterable[EncodedEpisode]
    ) -> None:
        """Write a new shard, or replace an existing one, in one commit.

        Args:
            shard: The shard's index.
            first_frame: The index of the shard's first frame in the whole dataset.
            committed_count: The number of the shard's episodes that the dataset already holds.
            encoded_episodes: All of the shard's episodes, starting with the committed ones. They are written as they
                arrive.
        """
        old_files = read_shard_record(self.root, shard).files if committed_count > 0 else {}
        # The tasks are stored by a dataset's first commit, or by the first one that upgrades it from format 1.
        must_store_tasks = not self.manifest.descriptions

        with self._folder.commit(replacing={MANIFEST_PATH, shard_record_path(shard), *old_files}) as stage:
            episodes, totals = self._write_episodes(stage, shard, first_frame, encoded_episodes)
            if must_store_tasks:
                self._write_task_assets(stage)
                files = stage.fingerprints()
            else:
                # The tasks' assets are listed with the first shard, but are not written again as that shard grows.
                files = old_files | stage.fingerprints()

            shard_record = ShardRecord(
                format_version=FORMAT_VERSION, files=dict(sorted(files.items())), versions=versions(), totals=totals
            )
            write_json(stage.path(shard_record_path(shard)), shard_record)
            manifest = self._manifest_after_adding(episodes[committed_count:])
            write_json(stage.path(MANIFEST_PATH), manifest)

        self.manifest = manifest
        self._delete_replaced_assets(old_files.keys() - files.keys())

    def note_end_of_source(self) -> None:
        """Let a source that has run out amend the manifest. If it does, the dataset needs to be finished again."""
        manifest = self.manifest.model_copy()
        self._source.note_end(manifest)
        if manifest != self.manifest:
            self.manifest = manifest.model_copy(update={"finished": False})

    def finish(self, progress: Progress) -> None:
        """Commit the summary files, which loaders need to open the dataset. A card that the user edited is kept."""
        manifest = self.manifest.model_copy(update={"finished": True, "versions": versions()})
        card_path = self.root / CARD_PATH
        is_card_edited = card_path.exists() and fingerprint(card_path) != manifest.files.get(CARD_PATH)

        with self._folder.commit(replacing={MANIFEST_PATH, *manifest.files}) as stage:
            self._layout.write_summary_files(stage, self.root, manifest, progress)
            if not is_card_edited:
                stage.path(CARD_PATH).write_text(card_text(manifest, self._layout), "utf-8", newline="\n")
            manifest.files = stage.fingerprints()
            write_json(stage.path(MANIFEST_PATH), manifest)
        self.manifest = manifest

    def _write_episodes(
        self, stage: StagingArea, shard: int, first_frame: int, encoded_episodes: Iterable[EncodedEpisode]
    ) -> tuple[list[Episode], dict[str, Any]]:
        """Write a shard's layout files and its archive. Return its episodes, and the layout's totals."""
        episodes: list[Episode] = []
        task_indices = {text: index for index, text in enumerate(task_table(self._layout.tasks, self.manifest))}

        def entries() -> Iterator[ShardEntry]:
            # Only the episodes are kept for the archive. Their encoded images are freed once they are written.
            frame = first_frame
            for index, (episode, encoded) in enumerate(encoded_episodes, start=shard * SHARD_EPISODES):
                task_index = task_indices.setdefault(episode.instruction, len(task_indices))
                yield ShardEntry(index, frame, task_index, episode, encoded)
                episodes.append(episode)
                frame += len(episode)

        totals = self._layout.write_shard(stage, self.root, shard, entries(), self.manifest.recipe)
        write_archive(stage, shard, episodes)
        return episodes, totals

    def _write_task_assets(self, stage: StagingArea) -> None:
        """Copy each task's scene, and the files that its settings name, so that the dataset replays anywhere."""
        assets_by_name: dict[str, Asset] = {}
        for task in self._layout.tasks.values():
            assets_by_name |= dict(carried_files(task).values()) | scene_files(task)
        for name, asset in assets_by_name.items():
            stage.path(f"{MANIPKIT_FOLDER}/{name}").write_bytes(asset.read())

    def _delete_replaced_assets(self, unlisted_files: Iterable[str]) -> None:
        """Delete the assets that an upgraded shard no longer lists: format 1 stored an arm under another name."""
        for name in unlisted_files:
            if Path(name).parent == Path(MANIPKIT_FOLDER):
                (self.root / name).unlink()

    def _manifest_after_adding(self, new_episodes: list[Episode]) -> Manifest:
        tasks = self._layout.tasks
        manifest = self.manifest.model_copy(update={"format_version": FORMAT_VERSION, "finished": False})
        manifest.versions = versions()
        instructions = task_table(tasks, self.manifest) + [episode.instruction for episode in new_episodes]
        manifest.instructions = list(dict.fromkeys(instructions))
        manifest.episodes += len(new_episodes)
        manifest.frames += sum(len(episode) for episode in new_episodes)
        manifest.solved += self._count_solved(new_episodes)
        if manifest.recipe.has_several_tasks:
            manifest.totals_by_task = {name: self._totals_after_adding(name, new_episodes) for name in tasks}
        if not manifest.descriptions:
            manifest.descriptions = [self._describe(name) for name in tasks]
        if new_episodes:
            self._source.add_provenance(manifest, new_episodes)
        return manifest

    def _totals_after_adding(self, task: str, new_episodes: list[Episode]) -> TaskTotals:
        before = self.manifest.totals_by_task.get(task, TaskTotals())
        added = [episode for episode in new_episodes if episode.task == task]
        return TaskTotals(episodes=before.episodes + len(added), solved=before.solved + self._count_solved(added))

    def _count_solved(self, episodes: list[Episode]) -> int:
        return sum(derived_of(self._layout.tasks[episode.task], episode).solved for episode in episodes)

    def _describe(self, name: str) -> TaskDescription:
        task = self._layout.tasks[name]
        description = describe_task(task)
        description.options = self._source.non_default_settings(name, task)
        return description
