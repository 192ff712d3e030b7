"""Copies whatever else lies in the folder, except what would bring back a dropped episode."""

import collections
import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import pyarrow as pa

from manipkit.datasets import lerobot
from manipkit.datasets.manifest import OWN_FOLDER, read_manifest
from manipkit.datasets.reader.files import is_own, matching
from manipkit.datasets.reader.rows import batches
from manipkit.datasets.repair_log import REPAIR_LOG_PATH
from manipkit.editing.plan import Plan
from manipkit.runtime.errors import IntegrityError, UsageError
from manipkit.validation.metadata import TEXT

_TOOL_FOLDERS = re.compile(r"\.git|\.cache|\.manipkit(\..*)?")
_EPISODE_IN_NAME = re.compile(r"(?P<word>episode[-_ ]?)(?P<number>\d+)", re.IGNORECASE)
_FOLDERS_OF_RECORDINGS = ("data", "videos", "images", "audio")
_SUFFIXES_OF_RECORDINGS = {
    *(".mp4", ".mkv", ".mov", ".avi", ".webm", ".gif", ".wav", ".flac", ".mp3", ".m4a"),
    *(".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".html"),
    *(".h5", ".hdf5", ".rrd", ".mcap", ".bag", ".zip", ".tar", ".gz", ".tgz"),
}
_MOST_NAMED_IN_A_FOLDER = 5


@dataclass
class OtherFiles:
    """What became of the files that repair does not write itself, by their names in the original."""

    left_out: list[str] = field(default_factory=list)
    renamed: list[str] = field(default_factory=list)
    numbered_as_before: list[str] = field(default_factory=list)
    """These speak of episodes, but could not be given the new numbers."""

    def changes(self) -> list[str]:
        """Describe it in a few sentences, however many files there are."""
        by_folder = collections.defaultdict(list)
        for name in self.left_out:
            by_folder[PurePosixPath(name).parts[0]].append(name)
        changes = []
        for folder, names in by_folder.items():
            if len(names) > _MOST_NAMED_IN_A_FOLDER:
                changes.append(f"Left out {len(names):,} files in {folder}/, such as {names[0]}.")
            else:
                changes += [f"Left out {name}." for name in names]
        if self.renamed:
            changes.append(
                f"Gave {len(self.renamed):,} files of yours their episodes' new numbers, such as {self.renamed[0]}."
            )
        if self.numbered_as_before:
            changes.append(
                f"Numbered the episodes again, but not in {len(self.numbered_as_before):,} files of yours, such as "
                f"{self.numbered_as_before[0]}. {REPAIR_LOG_PATH} gives each episode's earlier number."
            )
        return changes


def copy_file(source: Path, destination: Path) -> None:
    """Copy a file's content, into a folder that may not exist yet."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, destination)


def refuse_unreachable_metadata(plan: Plan) -> None:
    """Refuse a dataset with a file in `meta/` that cannot be copied. The copy would validate without it."""
    root = plan.dataset.root
    rewritten = _rewritten_files(plan)
    for name in _entries(root):
        if name.startswith("meta/") and name not in rewritten and "/." not in name and not is_own(root / name, root):
            raise IntegrityError(
                f"Nothing was written. {name} is a link that is broken or leads out of the dataset, so the copy would "
                "lack it. Put the file itself in its place, or delete the link."
            )


def copy_the_rest(plan: Plan, out: Path) -> OtherFiles:
    """Copy the user's own files. One that is named after an episode follows that episode."""
    root = plan.dataset.root
    rewritten = _rewritten_files(plan)
    new_numbers = {index: episode for episode, index in enumerate(plan.earlier_numbers)}
    renames = plan.renumbers and len(new_numbers) == len(plan.kept) and not _tables_name_files(plan)
    keeps_replay_files = _replay_files_still_fit(plan)

    others = OtherFiles()
    for name in _entries(root):
        if name in rewritten:
            continue
        episodes = {int(match["number"]) for match in _EPISODE_IN_NAME.finditer(name)}
        is_of_kept_episode = bool(episodes) and episodes <= new_numbers.keys()
        if name.startswith(OWN_FOLDER):
            is_wanted = keeps_replay_files
        else:
            is_wanted = not _is_outdated(plan, name, episodes, is_of_kept_episode)
        if not is_wanted or not is_own(root / name, root):
            others.left_out.append(name)
            continue

        new_name = _renumbered(name, new_numbers) if renames and is_of_kept_episode else name
        if (out / new_name).exists():
            # A video that no episode uses may have the name that a cut one was given.
            others.left_out.append(name)
            continue
        copy_file(root / name, out / new_name)
        if new_name != name:
            others.renamed.append(name)
        elif plan.renumbers and "episode" in name.lower() and not (renames and is_of_kept_episode):
            others.numbered_as_before.append(name)
    return others


def _entries(root: Path) -> Iterator[str]:
    """Name every file, and with a closing slash every folder that is not entered."""
    # The loader reads through these three even if they are links, which a walk of the root does not enter.
    linked = [root / name for name in ("data", "videos", "meta") if (root / name).is_symlink()]
    for top in [root, *linked]:
        for folder, inner, names in os.walk(top):
            paths = [Path(folder, name) for name in sorted(inner)]
            closed = [path for path in paths if _TOOL_FOLDERS.fullmatch(path.name) or path.is_symlink()]
            inner[:] = [path.name for path in paths if path not in closed]
            for path in closed:
                name = path.relative_to(root).as_posix()
                if path not in linked and not _holds_rewritten_files(name):
                    yield f"{name}/"
            for name in sorted(names):
                yield Path(folder, name).relative_to(root).as_posix()


def _holds_rewritten_files(folder: str) -> bool:
    return f"{folder}/".startswith(("data/", "videos/", "meta/episodes/"))


def _rewritten_files(plan: Plan) -> set[str]:
    """Name the files of the original whose content repair writes itself, or has reported as stray."""
    dataset = plan.dataset
    names = {REPAIR_LOG_PATH, lerobot.INFO_PATH, *dataset.data_files, *plan.placement.files}
    names.update(matching(dataset.root, lerobot.EPISODES_GLOB))
    if dataset.layout == "v3.0":
        names.add(lerobot.TASKS_PATH)
    else:
        names.update([lerobot.V2_TASKS_PATH, lerobot.V2_EPISODES_PATH])
    names.add(lerobot.V2_STATS_PATH if dataset.layout == "v2.1" else lerobot.STATS_PATH)
    for windows in plan.windows.values():
        names.update(windows.files)
    return names


def _replay_files_still_fit(plan: Plan) -> bool:
    """They hold every recorded episode under its first number, so `export` would bring back one that is gone."""
    if plan.dropped or plan.renumbers:
        return False
    with contextlib.suppress(UsageError, OSError):
        return read_manifest(plan.dataset.root).episodes <= len(plan.kept)
    return True


def _is_outdated(plan: Plan, name: str, episodes: set[int], is_of_kept_episode: bool) -> bool:
    """Tell whether a file may hold something of a dropped episode, or could be taken for another episode's."""
    path = PurePosixPath(name)
    is_unused_video = path.parts[0] == "videos" and path.suffix == ".mp4"
    if is_unused_video and (plan.dropped or plan.dataset.layout != "v3.0"):
        return True
    if is_of_kept_episode:
        return False
    if plan.renumbers and any(episode < len(plan.kept) for episode in episodes):
        return True
    if not plan.dropped:
        return False
    if name == lerobot.STATS_PATH or not episodes.isdisjoint(plan.dropped):
        return True
    # A table such as `lerobot-score` writes is joined to the rows by their indices, which have changed.
    if path.suffix == ".parquet" and path.parts[0] != "meta":
        return True
    # Nothing tells which episodes such a file shows.
    return path.parts[0] in _FOLDERS_OF_RECORDINGS or path.suffix.lower() in _SUFFIXES_OF_RECORDINGS


def _renumbered(name: str, new_numbers: dict[int, int]) -> str:
    def with_new_number(match: re.Match[str]) -> str:
        # A number that was not padded with zeros stays so.
        width = len(match["number"]) if match["number"].startswith("0") else 1
        return f"{match['word']}{new_numbers[int(match['number'])]:0{width}d}"

    return _EPISODE_IN_NAME.sub(with_new_number, name)


def _tables_name_files(plan: Plan) -> bool:
    """Tell whether a cell may refer to a file by its episode's number. Renaming the file would break that."""
    dataset = plan.dataset
    records = dataset.episodes.records
    if isinstance(records, pa.Table):
        records = records.select([name for name in records.column_names if not name.startswith("stats/")]).to_pylist()
    if any(_EPISODE_IN_NAME.search(str(list(record.values()))) for record in records):
        return True

    texts = [name for name, feature in dataset.info.features.items() if feature.dtype in TEXT]
    for file in plan.placement.files:
        for batch in batches(dataset.root, file, texts):
            if any(_EPISODE_IN_NAME.search(str(column.to_pylist())) for column in batch.columns):
                return True
    return False
