"""Chooses the seeds of episodes, and derives each episode's random streams from its seed.

| Seeds | Used by |
|---|---|
| 0 to 99,999 | Evaluation |
| From 100,000 | Datasets in the seed space `published` |
| 2**27 to 2**31 | Datasets in the seed space `31-bit` |
| The 1,000 below 2**40 | Validation during training |
| 2**40 to 2**62, drawn at random | Training |
| 2**52 to 2**53 | Datasets in the seed space `52-bit` |
"""

import hashlib
import itertools
import random
import zlib
from collections.abc import Iterator
from typing import Literal

import numpy as np

NUM_EVALUATION_SEEDS = 100_000
"""How many seeds, counting from 0, are reserved for evaluation. No dataset uses them."""

VALIDATION_SEEDS = range(2**40 - 1000, 2**40)
"""The seeds on which training chooses its best checkpoint. It learns only from higher seeds."""

SeedSpace = Literal["52-bit", "31-bit", "published"]
"""A rule that turns a dataset's seed text, which is any text that the user chooses, into the seeds of its episodes."""

# This seed text names the reference LeWM dataset, whose seeds are published.
_REFERENCE_SEED_TEXT = "pusht-wall05-contact2"

_SEED_RANGES = {
    # A float64 holds each of these seeds exactly, as pandas and JavaScript need.
    "52-bit": range(2**52, 2**53),
    # Envs that pass their seed to NumPy's RandomState, or to C, take only 32 bits.
    "31-bit": range(2**27, 2**31),
}
_PUBLISHED_SPAN = 900_000
_MAX_PUBLISHED_DRAWS = 500_000  # Past this, too many draws would be repeats.

# The constants of the SplitMix64 generator.
_SPLITMIX_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_SPLITMIX_FIRST_FACTOR = np.uint64(0xBF58476D1CE4E5B9)
_SPLITMIX_SECOND_FACTOR = np.uint64(0x94D049BB133111EB)


def default_seed_space(text: str) -> SeedSpace:
    """Return the seed space that a new dataset with this seed text uses, unless the user chooses another."""
    return "published" if text == _REFERENCE_SEED_TEXT else "52-bit"


def seed_sequence(text: str, space: SeedSpace) -> Iterator[int]:
    """Yield the seeds of a dataset's episodes, in order. No seed comes twice.

    Except in the space `published`, the seeds count up from a hash of the text. Two such runs are far less likely to
    overlap than two sets of random draws.

    Args:
        text: The dataset's seed text.
        space: The rule that turns the text into seeds.
    """
    if space == "published":
        return _published_sequence(text)
    seeds = _SEED_RANGES[space]
    text_hash = int.from_bytes(hashlib.sha256(text.encode()).digest())
    start = text_hash % len(seeds)
    return itertools.chain(seeds[start:], seeds[:start])


def _published_sequence(text: str) -> Iterator[int]:
    """Draw distinct six-digit seeds at random, as the reference dataset did, and then count up from a million."""
    generator = random.Random(text)
    is_taken = bytearray(_PUBLISHED_SPAN)
    num_drawn = 0
    while num_drawn < _MAX_PUBLISHED_DRAWS:
        offset = generator.randrange(_PUBLISHED_SPAN)
        if not is_taken[offset]:
            is_taken[offset] = True
            num_drawn += 1
            yield NUM_EVALUATION_SEEDS + offset
    yield from itertools.count(NUM_EVALUATION_SEEDS + _PUBLISHED_SPAN)


def training_seeds(rng: np.random.Generator, count: int) -> list[int]:
    """Draw the seeds of `count` training episodes. They lie above the seeds of evaluation and validation."""
    return rng.integers(VALIDATION_SEEDS.stop, 2**62, count).tolist()


def uniform_noise(seeds: np.ndarray, steps: np.ndarray, purpose: str, width: int) -> np.ndarray:
    """Return uniform noise that is a pure function of the arguments, so that no generator has to be stored.

    Args:
        seeds: (worlds,) the noise seed of each world's episode.
        steps: (worlds,) how many steps each episode has taken.
        purpose: What the noise is for, such as an observation's name. Each purpose gets different noise.
        width: How many values each world needs.

    Returns:
        (worlds, width) float64 values in [-1, 1).
    """
    purpose_offset = zlib.crc32(purpose.encode()) << 30
    counters = (steps[:, None] * width + np.arange(width) + purpose_offset).astype(np.uint64)

    # Hash each counter with SplitMix64.
    bits = seeds[:, None].astype(np.uint64) + counters * _SPLITMIX_INCREMENT
    bits = (bits ^ (bits >> np.uint64(30))) * _SPLITMIX_FIRST_FACTOR
    bits = (bits ^ (bits >> np.uint64(27))) * _SPLITMIX_SECOND_FACTOR

    top_53_bits = bits >> np.uint64(11)  # As many as a float64 holds.
    return top_53_bits / 2**52 - 1


class Streams:
    """The random streams of one episode. Each purpose has its own, so drawing more for one never changes another.

    Args:
        generator: The env's generator. Every stream derives from the state that it has when the episode starts.

    Attributes:
        layout_rng: The stream for placing objects. It is `generator` itself, so that seeded resets, and the unseeded
            resets after them, agree with gym-pusht's.
    """

    def __init__(self, generator: np.random.Generator) -> None:
        self.layout_rng = generator
        self._initial_state = generator.bit_generator.state["state"]

    @property
    def seed(self) -> int:
        """The seed from which the env's generator was made."""
        return self.layout_rng.bit_generator.seed_seq.entropy  # type: ignore[attr-defined]

    def rng(self, purpose: str) -> np.random.Generator:
        """Return a new generator for one purpose, such as `goal`. Asking again restarts the same sequence."""
        purpose_hash = zlib.crc32(purpose.encode())
        return np.random.default_rng([purpose_hash, *self._initial_state.values()])
