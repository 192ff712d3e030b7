"""The random numbers of one episode."""

import numpy as np

from manipkit.runtime.seeding import Streams


class EpisodeRng(np.random.Generator):
    """The random generator of one episode: an ordinary NumPy generator, which also has named streams."""

    def __init__(self, streams: Streams) -> None:
        super().__init__(streams.layout_rng.bit_generator)
        self._streams = streams
        self._generators: dict[str, np.random.Generator] = {}

    def stream(self, purpose: str) -> np.random.Generator:
        """Give the generator for one purpose, whose draws stay the same however many are taken from the others."""
        if purpose not in self._generators:
            self._generators[purpose] = self._streams.rng(purpose)
        return self._generators[purpose]
