"""Episodes that a person played, on their way into a dataset.

Writing one into the dataset can take a minute. So it is first stored as it is, in `.manipkit.takes`, from where
another thread, or the next run, takes it.
"""

import contextlib
import operator
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import filelock

from manipkit.datasets.folder import TAKES, StagingArea, claim
from manipkit.datasets.manifest import Manifest, Recipe
from manipkit.files.json_files import read_model, write_json
from manipkit.recording.layouts.base import Layout
from manipkit.recording.recorder import Recorded, record
from manipkit.recording.resume import committed_so_far, earlier_manifest, refuse_another_recipe
from manipkit.recording.source import Source, refuse_another_task
from manipkit.runtime.errors import UsageError
from manipkit.runtime.progress import Progress, silent
from manipkit.runtime.seeding import seed_sequence
from manipkit.storage.archive import read_archive, stored_episodes, write_archive
from manipkit.storage.jobs import Job, Pace, as_jobs
from manipkit.storage.task_changes import physics_change
from manipkit.world.episode import Episode

_RECIPE = "recipe.json"


class _KeptTakes(Source):
    def __init__(self, read: Callable[[int], Episode], total: int) -> None:
        self._read = read
        self._total = total

    def refuse_to_mix(self, root: Path, manifest: Manifest) -> None:
        """The task was checked before the first take, so that nobody plays in vain."""

    def jobs(self, held: int, last: Episode | None, pace: Pace) -> Iterable[Job]:
        return as_jobs(list, map(self._read, range(held, self._total)), pace)


class Takes:
    def __init__(self, root: Path, recipe: Recipe, layout: Layout, writer: ThreadPoolExecutor) -> None:
        self._root = root
        self._layout = layout
        self._writer = writer
        self._writes = list[Future[None]]()
        self.longest = recipe.max_episode_steps
        self.recorded: Recorded | None = None
        with claim(root):
            self._recipe = recipe = self._with_earlier_seeds(recipe)
            manifest = committed_so_far(root, recipe)
            if manifest.episodes:
                refuse_another_task(layout.task, root, manifest)
        self.kept = self.written = manifest.episodes
        while self._folder(self.kept).exists():
            refuse_another_recipe(root, read_model(self._folder(self.kept) / _RECIPE, Recipe), recipe)
            self.kept += 1
        self.seeds = seed_sequence(recipe.seed, recipe.seed_space)
        if self.kept:
            is_waiting = self.kept > self.written
            last = self._read(self.kept - 1) if is_waiting else next(stored_episodes(root, manifest, self.kept - 1))
            operator.indexOf(self.seeds, last.seed)
            change = physics_change(layout.task, [last], manifest) if is_waiting else None
            if change:
                raise UsageError(f"The takes that wait in {root} were played in another task: {change}.")
            if is_waiting or not manifest.finished:
                self._writes.append(writer.submit(self._write))

    def keep(self, episode: Episode) -> None:
        """Once this returns, it cannot be lost."""
        shutil.rmtree(draft := self._root / TAKES / "draft", ignore_errors=True)
        write_archive(stage := StagingArea(draft), 0, [episode])
        write_json(stage.path(_RECIPE), self._recipe)
        stage.sync()
        draft.rename(self._folder(self.kept))
        self.kept += 1
        self._writes.append(self._writer.submit(self._write))

    def check(self) -> None:
        """Raise what went wrong in writing, if anything did."""
        while self._writes and self._writes[0].done():
            self._writes.pop(0).result()

    def _with_earlier_seeds(self, recipe: Recipe) -> Recipe:
        """A dataset, or a take that is waiting to begin one, keeps the seed space that it has."""
        manifest = earlier_manifest(self._root)
        waiting = self._folder(0) / _RECIPE
        if manifest is None and not waiting.exists():
            return recipe
        earlier = manifest.recipe if manifest else read_model(waiting, Recipe)
        return recipe.model_copy(update={"seed_space": earlier.seed_space})

    def _folder(self, index: int) -> Path:
        return self._root / TAKES / f"{index:08d}"

    def _read(self, index: int) -> Episode:
        return read_archive(self._folder(index), 0)[0]

    def _write(self) -> None:
        total = self.kept
        source = _KeptTakes(self._read, total)
        if self.recorded is None or total > self.written:
            self.recorded = record(self._root, self._recipe, self._layout, source, total, 1, silent)
            self.written = total
        for folder in (self._root / TAKES).glob("[0-9]*"):
            if int(folder.name) < total:
                shutil.rmtree(folder)


@contextlib.contextmanager
def open_takes(root: Path, recipe: Recipe, layout: Layout, progress: Progress = silent) -> Iterator[Takes]:
    """On leaving, it waits until all that were kept are in the dataset."""
    existed, lock = root.exists(), filelock.FileLock(root / TAKES / "lock", timeout=0)
    with claim(root):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise UsageError(f"Another manipkit is recording into {root}. Give another folder.") from None
    try:
        with ThreadPoolExecutor(1) as writer:
            yield (takes := Takes(root, recipe, layout, writer))
            progress("Writing the kept takes", takes.written, takes.kept)
        takes.check()
        progress("Writing the kept takes", takes.kept, takes.kept)
    finally:
        Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()
        with contextlib.suppress(OSError):
            (root / TAKES).rmdir()
            if not existed:
                root.rmdir()
