"""Copies what needs no rewriting: the videos, and whatever else lies in the folder."""

import collections
import os
import shutil
from pathlib import Path

from manipkit.datasets import lerobot
from manipkit.datasets.manifest import OWN_FOLDER
from manipkit.datasets.reader.files import is_own, matching
from manipkit.datasets.repair_log import REPAIR_LOG_PATH
from manipkit.mending.plan import Plan

_TOOLS = (".git", ".cache")


def copy_videos(plan: Plan, out: Path) -> dict[str, int]:
    """None is encoded again. Returns, for each, how many of its frames belong to no kept episode."""
    dataset, spare, copies = plan.dataset, collections.Counter[str](), {}
    for camera, windows in plan.windows.items():
        for episode, row in enumerate(plan.listed.tolist()):
            name = windows.files[row]
            if dataset.layout != "v3.0" and (template := dataset.info.video_path):
                name = lerobot.v2_path(template, episode, dataset.info.chunks_size, video_key=camera)
            copies[name] = windows.files[row]
            spare[name] -= int(plan.lengths[episode])
        for row in plan.listed[~plan.videos.sound[camera][plan.listed]].tolist():
            spare.pop(windows.files[row], None)
    for name, source in copies.items():
        # One that could not be read may be a link to anything.
        if source in plan.videos.frames or (
            (dataset.root / source).is_file() and is_own(dataset.root / source, dataset.root)
        ):
            _copy(dataset.root / source, out / name)
    # Only dropping explains frames that nothing uses.
    frames = plan.videos.frames
    explained = {
        name: frames[name] + count for name, count in spare.items() if name in frames and dataset.layout == "v3.0"
    }
    return {name: count for name, count in explained.items() if count > 0} if plan.dropped else plan.videos.spare


def copy_the_rest(plan: Plan, out: Path) -> tuple[list[str], list[str]]:
    """Returns what was copied, and what was left out, other than the files that findings name."""
    root, copied, left_out = plan.dataset.root, [], []
    handled = {REPAIR_LOG_PATH, *plan.dataset.data_files, *plan.placement.files, *matching(root, lerobot.EPISODES_GLOB)}
    handled.update(name for windows in plan.windows.values() for name in windows.files)
    for folder, inner, names in os.walk(root):
        left_out += [
            f"{Path(folder, name).relative_to(root).as_posix()}/"
            for name in inner
            if name in _TOOLS or _is_extra_link(Path(folder, name), root)
        ]
        inner[:] = sorted(set(inner) - set(_TOOLS))
        for path in sorted(Path(folder, name) for name in names):
            name = path.relative_to(root).as_posix()
            if name in handled or (out / name).exists():
                continue
            # The seeds and actions that replay needs are numbered as the episodes were.
            outdated = bool(plan.dropped) and (name.startswith(OWN_FOLDER) or name == lerobot.STATS_PATH)
            # The videos of v2 are numbered again, so one that no episode uses could be taken for an episode's.
            stray = plan.dataset.layout != "v3.0" and name.startswith("videos/") and name.endswith(".mp4")
            if outdated or stray or not is_own(path, root):
                left_out.append(name)
            else:
                _copy(path, out / name)
                copied.append(name)
    return copied, left_out


def _is_extra_link(folder: Path, root: Path) -> bool:
    """What a linked data or video folder holds has been copied."""
    return folder.is_symlink() and folder.relative_to(root).parts[0] not in ("data", "videos", "meta")


def _copy(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, destination)
