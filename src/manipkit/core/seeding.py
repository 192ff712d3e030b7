"""Which seeds a dataset uses, and the random streams of one episode."""

import itertools
import random
import zlib
from collections.abc import Iterator

import numpy as np

EVALUATION_SEEDS = 100_000  # No dataset uses a seed below this.
VALIDATION_SEEDS = range(2**40 - 1000, 2**40)  # Training chooses its checkpoint on these, and plays those above.
_SPAN = 900_000
_DRAWN = 500_000  # Past this, too many draws would be repeats.


def seed_sequence(text: str) -> Iterator[int]:
    """The endless sequence of distinct seeds that `text` names."""
    generator, seen, drawn = random.Random(text), bytearray(_SPAN), 0
    while drawn < _DRAWN:
        value = generator.randrange(_SPAN)
        if not seen[value]:
            seen[value] = True
            drawn += 1
            yield EVALUATION_SEEDS + value
    yield from itertools.count(EVALUATION_SEEDS + _SPAN)


def training_seeds(rng: np.random.Generator, count: int) -> list[int]:
    return rng.integers(VALIDATION_SEEDS.stop, 2**62, count).tolist()


def uniform_noise(seeds: np.ndarray, steps: np.ndarray, purpose: str, width: int) -> np.ndarray:
    """(worlds, width) values in [-1, 1), each a hash of its arguments (SplitMix64), so that no state is kept."""
    counters = (steps[:, None] * width + np.arange(width) + (zlib.crc32(purpose.encode()) << 30)).astype(np.uint64)
    bits = seeds[:, None].astype(np.uint64) + counters * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return (bits >> np.uint64(11)) / 2**52 - 1


class Streams:
    """One stream a purpose, so that drawing more for one never changes another.

    All follow from the generator's state when the episode starts. `layout` is that generator
    itself, which is how seeds, and unseeded resets after them, agree with gym-pusht's.
    """

    def __init__(self, generator: np.random.Generator) -> None:
        self.layout = generator
        self._start = generator.bit_generator.state["state"]

    @property
    def seed(self) -> int:
        """That the generator was made from."""
        return self.layout.bit_generator.seed_seq.entropy  # type: ignore[attr-defined]

    def of(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([zlib.crc32(purpose.encode()), *self._start.values()])
