"""Decodes a camera's frames once, at the size that a policy sees, and keeps them on disk for later trainings."""

import contextlib
import hashlib
import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.images import read_images
from manipkit.policies.learned.images import shrink
from manipkit.runtime.caches import cache_folders
from manipkit.runtime.errors import UsageError
from manipkit.runtime.progress import Progress
from manipkit.runtime.threads import usable_cores
from manipkit.runtime.workers import run_jobs
from manipkit.schema.sizes import Size

_MAX_CACHE_BYTES = 20 * 10**9  # Beyond this, the frames that were used longest ago are deleted.


def cached_frames(dataset: Dataset, camera: str, size: Size, progress: Progress) -> np.ndarray:
    """Give a camera's (frames, height, width, 3) images in all episodes, as a map of a file.

    Raises:
        UsageError: A video is damaged, or there is no folder to write in.
    """
    folder = _cache_folder()
    path = folder / f"{_cache_key(dataset, camera, size)}.rgb"
    shape = (int(dataset.episodes.length.sum()), size.height, size.width, 3)
    if not path.is_file() or path.stat().st_size != np.prod(shape):
        _make_room(folder, int(np.prod(shape)))
        _decode_into(path, dataset, camera, size, progress)
    path.touch()
    return np.memmap(path, np.uint8, "r", shape=shape)


def _decode_into(path: Path, dataset: Dataset, camera: str, size: Size, progress: Progress) -> None:
    count = len(dataset.episodes)
    jobs = (partial(_episode_frames, dataset, camera, row, size) for row in range(count))
    # Another training may be decoding the same frames, and a killed one must leave nothing that passes for them.
    with tempfile.TemporaryDirectory(dir=path.parent) as draft_folder:
        draft = Path(draft_folder, path.name)
        with draft.open("wb") as file, contextlib.closing(run_jobs(jobs, usable_cores(), warm_up=False)) as results:
            for done, frames in enumerate(results, start=1):
                file.write(frames.data)
                progress(f"Decoding {camera}", done, count)
        draft.replace(path)


def _episode_frames(dataset: Dataset, camera: str, row: int, size: Size) -> np.ndarray:
    images = read_images(dataset, camera, row, list(range(dataset.episodes.length[row])))
    return np.stack([shrink(image, *size) for image in images])


def _cache_key(dataset: Dataset, camera: str, size: Size) -> str:
    """Name the frames by all that they follow from, so that an edited dataset is decoded again."""
    episodes = dataset.episodes
    windows = episodes.videos.get(camera)
    files = (episodes.data_file or []) if windows is None else windows.files
    statuses = {file: (dataset.root / file).stat() for file in dict.fromkeys(files)}
    versions = [(status.st_size, status.st_mtime_ns) for status in statuses.values()]
    starts_s = [] if windows is None else windows.start_s.tolist()
    origin = (
        str(dataset.root.resolve()),
        camera,
        size,
        files,
        versions,
        starts_s,
        episodes.length.tolist(),
        dataset.fps,
    )
    return hashlib.sha256(repr(origin).encode()).hexdigest()[:32]


def _cache_folder() -> Path:
    for parent in cache_folders():
        with contextlib.suppress(OSError):
            folder = parent / "frames"
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    raise UsageError("There is no folder in which to keep the decoded frames. Make your cache folder writable.")


def _make_room(folder: Path, new_bytes: int) -> None:
    total = new_bytes
    with contextlib.suppress(OSError):  # Another training may be using a file, or deleting it.
        for path in sorted(folder.rglob("*.rgb"), key=lambda path: path.stat().st_mtime, reverse=True):
            total += path.stat().st_size
            if total > _MAX_CACHE_BYTES:
                path.unlink()
