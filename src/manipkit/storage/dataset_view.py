"""Shows a task's states as a LeRobot dataset's features, for policies that were trained on those."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from manipkit.datasets.form import Source
from manipkit.schema.signals import Signal
from manipkit.schema.sizes import Size
from manipkit.world.observer import Arrays, Observer

_OBSERVATION = "observation."
_OF_THE_NEXT_STEP = "next_"


class DatasetView:
    """Gives the vectors and the colour images that a recording stores for a state, under the features' names.

    Attributes:
        signals: The description of each feature.
    """

    def __init__(self, observer: Observer, sources: Mapping[str, Source], sizes: Mapping[str, Size | None]) -> None:
        """Show those of the `sources` that the observer has. An image that is not in `sizes` has its usual size."""
        self._vectors: dict[str, Source] = {}
        self._images: dict[str, tuple[str, Size | None]] = {}
        self.signals: dict[str, Signal] = {}
        for name, source in sources.items():
            size = sizes.get(name) or observer.image_size
            stream = observer.camera_streams(size).get(source.name)
            column = observer.columns.get(source.name)
            if stream is not None and stream.max_depth_m is None:
                self._images[name] = (source.name, size)
                self.signals[name] = Signal.image(stream.size, "a camera")
            elif column is not None:
                self._vectors[name] = source
                shape = column.shape if source.dimensions is None else (len(source.dimensions),)
                self.signals[name] = Signal(shape, "float32", -np.inf, np.inf, unit="", source=column.source)

    @classmethod
    def own(cls, observer: Observer, size: Size | None) -> Self:
        """Show all that manipkit's own recordings have, with every image at this size."""
        sources = own_sources(observer)
        return cls(observer, sources, dict.fromkeys(sources, size))

    def observe(self, observer: Observer, state: np.ndarray) -> Arrays:
        """Give each feature of a batch of states."""
        columns = observer.record(state, state)
        vectors = {name: source.to_feature(columns[source.name]) for name, source in self._vectors.items()}
        return {name: values.astype(np.float32) for name, values in vectors.items()} | self.images(observer, state)

    def images(self, observer: Observer, state: np.ndarray) -> Arrays:
        """Draw the (worlds, height, width, 3) images of a batch of states."""
        return {
            name: observer.camera_streams(size)[camera].draw(state) for name, (camera, size) in self._images.items()
        }


def own_sources(observer: Observer) -> dict[str, Source]:
    """Give the source of each feature that a policy can observe in one of manipkit's own recordings."""
    names = [name for name in observer.columns if not name.startswith(_OF_THE_NEXT_STEP)]
    names += observer.camera_streams(observer.image_size)
    return {_OBSERVATION + name.removeprefix(_OBSERVATION): Source(name=name) for name in names}
