"""What a dataset layout defines."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from manipkit.datasets.folder import StagingArea
from manipkit.datasets.manifest import Manifest, Recipe
from manipkit.runtime.progress import Progress
from manipkit.schema.sizes import video_size
from manipkit.world.episode import Episode
from manipkit.world.task import Task, Until

SizeSpec = int | str | tuple[int, int] | None


@dataclass(frozen=True)
class Entry:
    """An episode and its place in the dataset."""

    index: int
    first_frame: int
    episode: Episode
    encoded: Any


class Layout(ABC):
    """Copies of it are sent to the workers, so `encode` must not rely on anything that it has been given before."""

    default_until: ClassVar[Until]

    def __init__(self, task: Task, size: SizeSpec) -> None:
        self.task = task
        size = task.picture_size if size is None else size
        self.size = None if size is None else video_size(size)

    @abstractmethod
    def encode(self, episode: Episode) -> Any:
        """The heavy work, done in a worker, which cannot know the episode's place."""

    @abstractmethod
    def read_encoded(self, root: Path, shard: int, episodes: Sequence[Episode]) -> Iterator[Any] | None:
        """Give back what `encode` made of a committed shard's episodes, so that it can grow without drawing them again.

        It returns None if the videos that this machine encodes could not be joined to the shard's.
        """

    @abstractmethod
    def write_shard(
        self, stage: StagingArea, root: Path, shard: int, entries: Iterable[Entry], recipe: Recipe
    ) -> dict[str, Any]:
        """Write a shard's files as its entries arrive. Returns totals to keep for `describe`."""

    @abstractmethod
    def describe(self, stage: StagingArea, root: Path, manifest: Manifest, progress: Progress) -> None:
        """Write the files that span the whole dataset, from the shards committed under `root`."""

    @abstractmethod
    def card(self, manifest: Manifest) -> tuple[str, str]:
        """The YAML header of the dataset card, and the part of its text that is this layout's."""
