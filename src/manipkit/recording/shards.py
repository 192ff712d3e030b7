"""Commits shards, and the files that describe the whole dataset, to a folder."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from manipkit.datasets.folder import Folder, fingerprint
from manipkit.datasets.manifest import (
    FORMAT_VERSION,
    MANIFEST_PATH,
    OWN_FOLDER,
    SHARD_EPISODES,
    Manifest,
    ShardRecord,
    read_record,
    record_path,
)
from manipkit.files.json_files import write_json
from manipkit.recording.card import CARD_PATH, card_text
from manipkit.recording.encoding import Encoded
from manipkit.recording.layouts.base import Entry, Layout
from manipkit.recording.source import Source
from manipkit.runtime.assets import Asset
from manipkit.runtime.progress import Progress
from manipkit.runtime.provenance import versions
from manipkit.storage.archive import write_archive
from manipkit.storage.tasks import carried_files
from manipkit.world.episode import Episode, derived_of


class ShardWriter:
    """Its `manifest` always says what is committed."""

    def __init__(self, folder: Folder, manifest: Manifest, layout: Layout, source: Source) -> None:
        self.manifest = manifest
        self._folder = folder
        self._layout = layout
        self._source = source

    @property
    def root(self) -> Path:
        return self._folder.root

    def commit(self, shard: int, first_frame: int, held: int, encoded: Iterable[Encoded]) -> None:
        """Write a shard, or write it again.

        Args:
            shard: Its number.
            first_frame: The dataset's index of its first row.
            held: How many of its episodes the dataset holds already. They come first.
            encoded: All of its episodes, which are written as they arrive.
        """
        episodes: list[Episode] = []

        def entries() -> Iterator[Entry]:
            frame = first_frame
            for index, (episode, encoding) in enumerate(encoded, shard * SHARD_EPISODES):
                yield Entry(index, frame, episode, encoding)
                episodes.append(episode)
                frame += len(episode)

        earlier = read_record(self.root, shard).files if held else {}
        is_first_description = self.manifest.task is None
        with self._folder.commit(replacing={MANIFEST_PATH, record_path(shard), *earlier}) as stage:
            totals = self._layout.write_shard(stage, self.root, shard, entries(), self.manifest.recipe)
            write_archive(stage, shard, episodes)
            if is_first_description:
                for name, file in self._carried_files().items():
                    stage.path(f"{OWN_FOLDER}/{name}").write_bytes(file.read())
            # The carried files are listed with the first shard, and are not written again as it grows.
            files = stage.fingerprints() if is_first_description else earlier | stage.fingerprints()
            record = ShardRecord(
                format_version=FORMAT_VERSION, files=dict(sorted(files.items())), versions=versions(), totals=totals
            )
            write_json(stage.path(record_path(shard)), record)
            manifest = self._manifest_with(episodes[held:])
            write_json(stage.path(MANIFEST_PATH), manifest)
        self.manifest = manifest
        for name in earlier.keys() - files.keys():
            if Path(name).parent == Path(OWN_FOLDER):  # Format 1 carried an arm under another name.
                (self.root / name).unlink()

    def finish(self, progress: Progress) -> None:
        """Write the files that span the dataset, which make it one that loaders open."""
        manifest = self.manifest.model_copy(update={"finished": True, "versions": versions()})
        card = self.root / CARD_PATH
        card_is_users = card.exists() and fingerprint(card) != manifest.files.get(CARD_PATH)
        with self._folder.commit(replacing={MANIFEST_PATH, *manifest.files}) as stage:
            self._layout.describe(stage, self.root, manifest, progress)
            if not card_is_users:
                stage.path(CARD_PATH).write_text(card_text(manifest, self._layout), "utf-8", newline="\n")
            manifest.files = stage.fingerprints()
            write_json(stage.path(MANIFEST_PATH), manifest)
        self.manifest = manifest

    def _carried_files(self) -> dict[str, Asset]:
        task = self._layout.task
        return dict(carried_files(task).values()) | task.scene_files()

    def _manifest_with(self, added: list[Episode]) -> Manifest:
        task = self._layout.task
        manifest = self.manifest.model_copy(update={"format_version": FORMAT_VERSION, "finished": False})
        manifest.versions = versions()
        manifest.episodes += len(added)
        manifest.frames += sum(map(len, added))
        manifest.solved += sum(derived_of(task, episode).solved for episode in added)
        if manifest.task is None:
            manifest.task = task.description()
            manifest.task.options = self._source.options(task)
        if added:
            self._source.sign(manifest)
        return manifest
