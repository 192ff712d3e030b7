"""Turns instructions into the numbers of their words. Stored weights depend on how a text is split."""

import collections
import re
from collections.abc import Iterable, Sequence

import numpy as np

from manipkit.policies.learned.card import MAX_WORDS

PADDING = 0
"""The number that fills up a short instruction. Words count from 1."""

_MAX_INSTRUCTION_WORDS = 64


def split_words(text: str) -> list[str]:
    """Give a text's first words, in lower case and without punctuation."""
    return re.findall(r"\w+", text.casefold())[:_MAX_INSTRUCTION_WORDS]


def vocabulary_of(instructions: Iterable[str]) -> tuple[str, ...]:
    """List the words of some instructions. If all are the same, there is nothing to learn from them, and no word."""
    sentences = {tuple(split_words(instruction)) for instruction in instructions}
    if len(sentences) < 2:
        return ()
    counts = collections.Counter(word for sentence in sorted(sentences) for word in sentence)
    return tuple(sorted(word for word, _ in counts.most_common(MAX_WORDS)))


class Vocabulary:
    """Numbers the words of instructions. A word that it does not know is left out."""

    def __init__(self, words: Sequence[str]) -> None:
        self._numbers = {word: number for number, word in enumerate(words, start=PADDING + 1)}

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Give the (texts, words of the longest) numbers."""
        rows = [[self._numbers[word] for word in split_words(text) if word in self._numbers] for text in texts]
        numbers = np.full((len(rows), max([1, *map(len, rows)])), PADDING, np.int64)
        for padded, row in zip(numbers, rows, strict=True):
            padded[: len(row)] = row
        return numbers
