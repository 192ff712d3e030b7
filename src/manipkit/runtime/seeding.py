"""Which seeds a dataset uses, and the random streams of one episode."""

import hashlib
import itertools
import random
import zlib
from collections.abc import Iterator
from typing import Literal

import numpy as np

EVALUATION_SEEDS = 100_000  # No dataset uses a seed below this.
VALIDATION_SEEDS = range(2**40 - 1000, 2**40)  # Training chooses its checkpoint on these, and plays those above.
REFERENCE_TEXT = "pusht-wall05-contact2"
"""It names the reference LeWM dataset, whose seeds are published."""

SeedSpace = Literal["52-bit", "31-bit", "published"]

# A float64 holds every seed exactly, as pandas and JavaScript need. Envs that pass their seed to NumPy's
# RandomState, or to C, take only 32 bits.
_SPACES = {"52-bit": range(2**52, 2**53), "31-bit": range(2**27, 2**31)}
_PUBLISHED_SPAN = 900_000
_PUBLISHED_DRAWS = 500_000  # Past this, too many draws would be repeats.


def usual_seed_space(text: str) -> SeedSpace:
    """Give the space that a new dataset draws its seeds from."""
    return "published" if text == REFERENCE_TEXT else "52-bit"


def seed_sequence(text: str, space: SeedSpace) -> Iterator[int]:
    """Yield the distinct seeds that `text` names.

    They count up from a hash of the text. Two such runs are far less likely to meet than two sets of random draws.
    """
    if space == "published":
        return _published_sequence(text)
    seeds = _SPACES[space]
    start = int.from_bytes(hashlib.sha256(text.encode()).digest()) % len(seeds)
    return itertools.chain(seeds[start:], seeds[:start])


def _published_sequence(text: str) -> Iterator[int]:
    generator = random.Random(text)
    is_taken = bytearray(_PUBLISHED_SPAN)
    drawn = 0
    while drawn < _PUBLISHED_DRAWS:
        value = generator.randrange(_PUBLISHED_SPAN)
        if not is_taken[value]:
            is_taken[value] = True
            drawn += 1
            yield EVALUATION_SEEDS + value
    yield from itertools.count(EVALUATION_SEEDS + _PUBLISHED_SPAN)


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
