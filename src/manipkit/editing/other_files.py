"""Copies the other files in a dataset's folder, except those that would bring back a dropped episode.

The other files are all that the copy does not get written afresh: the card, the files from which manipkit replays
its recordings, and whatever the user keeps there.
"""

import collections
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import pyarrow as pa

from manipkit.datasets import lerobot
from manipkit.datasets.manifest import MANIPKIT_FOLDER
from manipkit.datasets.reader.files import glob_names, is_dataset_file
from manipkit.datasets.reader.rows import read_batches
from manipkit.datasets.repair_log import REPAIR_LOG_PATH
from manipkit.editing.modality import MODALITY_PATH
from manipkit.editing.output import Output
from manipkit.editing.plan import Plan
from manipkit.runtime.errors import IntegrityError
from manipkit.validation.metadata import TEXT_DTYPES

_TOOL_FOLDER = re.compile(r"\.git|\.cache|\.manipkit(\..*)?")
_EPISODE_IN_NAME = re.compile(r"(?P<prefix>episode[-_ ]?)(?P<index>\d+)", re.IGNORECASE)
# A file in one of these folders, or with one of these suffixes, may show what happened in an episode.
_RECORDING_FOLDERS = ("data", "videos", "images", "audio")
_RECORDING_SUFFIXES = {
    *(".mp4", ".mkv", ".mov", ".avi", ".webm", ".gif", ".wav", ".flac", ".mp3", ".m4a"),
    *(".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".html"),
    *(".h5", ".hdf5", ".rrd", ".mcap", ".bag", ".zip", ".tar", ".gz", ".tgz"),
}
_MAX_LISTED_PER_FOLDER = 5


@dataclass
class OtherFiles:
    """What became of the other files. Each is listed by its name in the original."""

    left_out: list[str] = field(default_factory=list)
    """The files that the copy lacks."""
    renamed: list[str] = field(default_factory=list)
    """The files whose names were given their episodes' new indices."""
    not_renumbered: list[str] = field(default_factory=list)
    """The files that refer to episodes, but could not be given the new indices."""

    def describe(self, is_repair: bool) -> list[str]:
        """Describe what became of the files in a few sentences, however many files there are."""
        left_out_by_folder = collections.defaultdict(list)
        for name in self.left_out:
            left_out_by_folder[_top_folder(name)].append(name)

        changes = []
        for folder, names in left_out_by_folder.items():
            if len(names) > _MAX_LISTED_PER_FOLDER:
                changes.append(f"Left out {len(names):,} files in {folder}/, such as {names[0]}.")
            else:
                changes += [f"Left out {name}." for name in names]
        if self.renamed:
            changes.append(
                f"Renamed {len(self.renamed):,} files of yours to match their episodes' new numbers, "
                f"such as {self.renamed[0]}."
            )
        if self.not_renumbered:
            record = REPAIR_LOG_PATH if is_repair else "The episode table"
            changes.append(
                f"Renumbered the episodes, but not in {len(self.not_renumbered):,} files of yours, such as "
                f"{self.not_renumbered[0]}. {record} gives each episode's number in the original."
            )
        return changes


def copy_file(source: Path, destination: Path) -> None:
    """Copy a file's content to `destination`, and make the folders that lead to it."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, destination)


def require_copyable_metadata(plan: Plan) -> None:
    """Check that every file in `meta/` can be copied, since the copy would pass validation without it.

    Raises:
        IntegrityError: A file in `meta/` is a link that is broken or leads out of the dataset.
    """
    root = plan.dataset.root
    for name in _other_file_names(plan):
        is_hidden = "/." in name
        if name.startswith("meta/") and not is_hidden and not is_dataset_file(root / name, root):
            raise IntegrityError(
                f"Nothing was written. {name} is a link that is broken or leads out of the dataset, so the copy would "
                "lack it. Replace the link with the file itself, or delete the link."
            )


def copy_other_files(output: Output, plan: Plan, out: Path) -> OtherFiles:
    """Copy one source's other files to `out`. A file that is named after an episode is dropped or renumbered with it.

    Of several sources' files with one name, the first is kept.
    """
    root = plan.dataset.root
    new_indices = {original: index for index, original in enumerate(plan.original_indices, plan.first_episode)}
    indices_are_distinct = len(new_indices) == len(plan.kept)
    renames_files = plan.renumbers_episodes and indices_are_distinct and not _tables_refer_to_episode_files(plan)

    result = OtherFiles()
    for name in _other_file_names(plan):
        is_written_afresh = name in (lerobot.STATS_PATH, MODALITY_PATH) and (out / name).exists()
        if is_written_afresh:
            continue
        named_episodes = {int(match["index"]) for match in _EPISODE_IN_NAME.finditer(name)}
        belongs_to_kept_episode = bool(named_episodes) and named_episodes <= new_indices.keys()
        is_replay_file = name.startswith(MANIPKIT_FOLDER)
        if is_replay_file and not output.has_replay_files_of_source:
            continue  # The copy's own have been written.
        is_wanted = is_replay_file or not _is_outdated(output, plan, name, named_episodes, belongs_to_kept_episode)
        if not is_wanted or not is_dataset_file(root / name, root):
            result.left_out.append(name)
            continue

        gets_new_index = renames_files and belongs_to_kept_episode
        new_name = _with_new_indices(name, new_indices) if gets_new_index else name
        if (out / new_name).exists():
            # A video that no episode uses may have the name that a cut video was given.
            result.left_out.append(name)
            continue

        copy_file(root / name, out / new_name)
        if new_name != name:
            result.renamed.append(name)
        elif plan.renumbers_episodes and not gets_new_index and "episode" in name.lower():
            result.not_renumbered.append(name)
    return result


def _other_file_names(plan: Plan) -> Iterator[str]:
    rewritten = _rewritten_file_names(plan)
    for name in _walk_dataset(plan.dataset.root):
        if name not in rewritten:
            yield name


def _rewritten_file_names(plan: Plan) -> set[str]:
    """Name the files of the original that the copy gets written afresh, or that the validator reported as stray."""
    dataset = plan.dataset
    names = {REPAIR_LOG_PATH, lerobot.INFO_PATH, *dataset.data_files, *plan.placement.files}
    names.update(glob_names(dataset.root, lerobot.EPISODES_GLOB))
    if dataset.layout == "v3.0":
        names.add(lerobot.TASKS_PATH)
    else:
        names.update([lerobot.V2_TASKS_PATH, lerobot.V2_EPISODES_PATH])
    names.add(lerobot.V2_STATS_PATH if dataset.layout == "v2.1" else lerobot.STATS_PATH)
    for windows in plan.video_windows.values():
        names.update(windows.files)
    return names


def _walk_dataset(root: Path) -> Iterator[str]:
    """Name every file under `root`. A tool's folder or a linked folder is named, with a closing slash, as a whole."""
    # LeRobot's loader reads through these three even if they are links, which a walk of the root does not enter.
    standard_folders = [root / "data", root / "videos", root / "meta"]
    linked_standard_folders = [folder for folder in standard_folders if folder.is_symlink()]

    for top in [root, *linked_standard_folders]:
        for folder, subfolder_names, file_names in os.walk(top):
            subfolders = [Path(folder, name) for name in sorted(subfolder_names)]
            skipped = [path for path in subfolders if _TOOL_FOLDER.fullmatch(path.name) or path.is_symlink()]
            subfolder_names[:] = [path.name for path in subfolders if path not in skipped]

            for path in skipped:
                name = f"{path.relative_to(root).as_posix()}/"
                holds_rewritten_files = name.startswith(("data/", "videos/", "meta/episodes/"))
                if path not in linked_standard_folders and not holds_rewritten_files:
                    yield name
            for file_name in sorted(file_names):
                yield Path(folder, file_name).relative_to(root).as_posix()


def _is_outdated(
    output: Output, plan: Plan, name: str, named_episodes: set[int], belongs_to_kept_episode: bool
) -> bool:
    """Tell whether a file may hold part of a dropped episode, or could be taken for another episode's file."""
    suffix = PurePosixPath(name).suffix
    top_folder = _top_folder(name)
    is_unused_video = top_folder == "videos" and suffix == ".mp4"
    if is_unused_video and (output.changes_rows or not output.keeps_form or output.layout != "v3.0"):
        return True
    if not output.dropped_features.isdisjoint(PurePosixPath(name).parts):
        return True
    if belongs_to_kept_episode:
        return False
    names_reused_index = any(index < len(output.lengths) for index in named_episodes)
    if (plan.renumbers_episodes or output.is_merged) and names_reused_index:
        return True
    if name == lerobot.STATS_PATH and not output.keeps_form:
        return True
    if not output.changes_rows:
        return False

    if not named_episodes.isdisjoint(plan.left_out):
        return True
    # v2.1 does not need this file, so it is not recomputed, and it would still cover the dropped episodes.
    if name == lerobot.STATS_PATH:
        return True
    # A table such as `lerobot-score` writes is joined to the rows by their indices, which have changed.
    if suffix == ".parquet" and top_folder != "meta":
        return True
    # Nothing tells which episodes any other recording shows.
    return top_folder in _RECORDING_FOLDERS or suffix.lower() in _RECORDING_SUFFIXES


def _with_new_indices(name: str, new_indices: dict[int, int]) -> str:
    """Replace each episode index in a file's name. An index keeps its padding with zeros, if it has any."""

    def replace_index(match: re.Match[str]) -> str:
        digits = match["index"]
        width = len(digits) if digits.startswith("0") else 1
        new_index = new_indices[int(digits)]
        return f"{match['prefix']}{new_index:0{width}d}"

    return _EPISODE_IN_NAME.sub(replace_index, name)


def _tables_refer_to_episode_files(plan: Plan) -> bool:
    """Tell whether a cell may name a file by its episode's index. Renaming the file would break that reference."""
    dataset = plan.dataset
    records = dataset.episodes.records
    if isinstance(records, pa.Table):
        column_names = [name for name in records.column_names if not name.startswith("stats/")]
        records = records.select(column_names).to_pylist()
    if any(_mentions_episode(list(record.values())) for record in records):
        return True

    text_features = [name for name, feature in dataset.info.features.items() if feature.dtype in TEXT_DTYPES]
    for file in plan.placement.files:
        for batch in read_batches(dataset.root, file, text_features):
            if any(_mentions_episode(column.to_pylist()) for column in batch.columns):
                return True
    return False


def _mentions_episode(cells: list[object]) -> bool:
    return _EPISODE_IN_NAME.search(str(cells)) is not None


def _top_folder(name: str) -> str:
    return PurePosixPath(name).parts[0]
