"""What a dataset layout defines."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from manipkit.core.progress import Progress
from manipkit.core.sizes import Size, video_size
from manipkit.datasets.folder import Stage
from manipkit.datasets.manifest import Manifest, Recipe
from manipkit.world.episode import Episode
from manipkit.world.rollout import Until
from manipkit.world.task import Task

SizeSpec = int | str | tuple[int, int] | None

_BYTES_AT_ONCE = 1 << 20  # Of pictures, so that they are still in the CPU's cache when they are read.


@dataclass(frozen=True)
class Entry:
    """An episode and its place in the dataset."""

    index: int
    first_frame: int
    episode: Episode
    encoded: Any


class Layout(ABC):
    """Stateless, because copies of it are sent to the workers."""

    default_until: ClassVar[Until]

    def __init__(self, task: Task, size: SizeSpec) -> None:
        self.task = task
        self.size = video_size(task.picture_size if size is None else size)

    @abstractmethod
    def encode(self, episode: Episode) -> Any:
        """The heavy work, done in a worker, which cannot know the episode's place."""

    @abstractmethod
    def write_shard(self, stage: Stage, shard: int, entries: Iterable[Entry], recipe: Recipe) -> dict[str, Any]:
        """Write a shard's files as its entries arrive. Returns totals to keep for `describe`."""

    @abstractmethod
    def describe(self, stage: Stage, root: Path, manifest: Manifest, progress: Progress) -> None:
        """Write the files that span the whole dataset, from the shards committed under `root`."""

    @abstractmethod
    def card(self, manifest: Manifest) -> tuple[str, str]:
        """The YAML header of the dataset card, and the part of its text that is this layout's."""


def frames(draw: Callable[[np.ndarray, Size], np.ndarray], states: np.ndarray, size: Size) -> Iterator[np.ndarray]:
    """The picture of each state, drawn a few at a time."""
    step = max(_BYTES_AT_ONCE // (size.width * size.height * 3), 1)
    for start in range(0, len(states), step):
        yield from draw(states[start : start + step], size)
