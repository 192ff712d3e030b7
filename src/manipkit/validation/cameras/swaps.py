"""Finds episodes in which two cameras have each other's pictures, as when their USB ports are numbered anew.

An episode's first picture is compared, because the robot starts each episode in about the same pose.
"""

from collections.abc import Mapping

import numpy as np
from PIL import Image

_SIGNATURE_SIDE = 16
# Between the two cameras, a swapped episode's difference must point against the usual one by at least this cosine.
_LEAST_COSINE = 0.35
# Each of its pictures must also be this much nearer to the other camera's pictures than to its own camera's.
_NEARER = 0.7
_MOST_EPISODES_COMPARED = 200
_MOST_UNCLEAR_SHARE = 0.35
_POWER_ITERATIONS = 8


def signature_of(thumbnail: np.ndarray) -> np.ndarray:
    """Describe a uint8 RGB image by a short vector, of where it is light and where it has edges, in any lighting."""
    image = Image.fromarray(thumbnail).resize((2 * _SIGNATURE_SIDE,) * 2, Image.Resampling.BOX)
    values = np.asarray(image, np.float32)
    edges = np.sqrt(np.hypot(*np.gradient(values, axis=(0, 1))).sum(axis=2))
    colors = values.reshape(_SIGNATURE_SIDE, 2, _SIGNATURE_SIDE, 2, 3).mean(axis=(1, 3))
    return np.concatenate([_standardized(colors), _standardized(edges)]).astype(np.float16)


def find_swaps(one: Mapping[int, np.ndarray], other: Mapping[int, np.ndarray]) -> list[int]:
    """Give the episodes in which two cameras are swapped, from each one's signatures by episode.

    They are the smaller of two groups. Of equal groups, they are the later.
    """
    episodes = np.array([episode for episode in one if episode in other])
    if len(episodes) < 2:
        return []
    ones = np.array([one[episode] for episode in episodes], np.float32)
    others = np.array([other[episode] for episode in episodes], np.float32)
    differences = ones - others
    differences /= np.maximum(np.linalg.norm(differences, axis=1, keepdims=True), 1e-6)

    compared = differences[:: -(-len(episodes) // _MOST_EPISODES_COMPARED)]
    direction = _main_direction(compared)
    cosines = differences @ direction / max(np.linalg.norm(direction), 1e-6)
    balance = np.sign(cosines).sum()
    cosines *= np.sign(balance) or np.sign(cosines[0])

    is_swapped = cosines < -_LEAST_COSINE
    is_usual = cosines > _LEAST_COSINE
    if not is_swapped.any() or not is_usual.any() or (~is_swapped & ~is_usual).mean() > _MOST_UNCLEAR_SHARE:
        return []
    for own, crossed in ((ones, others), (others, ones)):
        is_swapped &= _nearest(own, crossed[is_usual]) < _NEARER * _nearest(own, own[is_usual])
    return episodes[is_swapped].tolist()


def shows_other_view(one: Mapping[int, np.ndarray], other: Mapping[int, np.ndarray]) -> bool:
    """Tell whether one camera may show another's view in some episode, given only a few signatures of the other."""
    if not one or not other:
        return False
    signatures = np.array(list(one.values()), np.float32)
    own_known = signatures[np.isin(list(one), list(other))]
    if len(own_known) == 0 or find_swaps(one, other):
        return True
    return bool(
        (_nearest(signatures, np.array(list(other.values()), np.float32)) < _nearest(signatures, own_known)).any()
    )


def _main_direction(vectors: np.ndarray) -> np.ndarray:
    """Find the line that (count, size) vectors lie along, by power iteration."""
    direction = vectors[0]
    for _ in range(_POWER_ITERATIONS):
        direction = np.einsum("c,cs->s", np.einsum("cs,s->c", vectors, direction), vectors)
        direction /= max(np.linalg.norm(direction), 1e-6)
    return direction


def _standardized(values: np.ndarray) -> np.ndarray:
    deviations = (values - values.mean()).ravel()
    return deviations / max(np.linalg.norm(deviations), 1e-3)


def _nearest(signatures: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Give each signature's squared distance to the nearest of some known ones."""
    known = known[:: -(-len(known) // _MOST_EPISODES_COMPARED)]
    squares = np.square(signatures).sum(axis=1)[:, None] + np.square(known).sum(axis=1)
    return (squares - 2 * signatures @ known.T).min(axis=1)
