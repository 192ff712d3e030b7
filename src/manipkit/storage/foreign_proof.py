"""Replays someone else's env. It cannot be put into a stored state, so it is played from its seed, open loop."""

from dataclasses import replace

import numpy as np

from manipkit.datasets.manifest import Manifest
from manipkit.runtime.errors import ManipkitError
from manipkit.runtime.math_library import math_fingerprint
from manipkit.storage.proof import OPEN_LOOP_TOLERANCE, Proof, does_not_replay
from manipkit.world.episode import Episode
from manipkit.world.replay import Difference, first_difference, replay
from manipkit.world.task import Task

_ROUNDING = 1e-6
_NOT_REPEATABLE = "the env does not follow from its seed and actions alone"


class UnprovedError(ManipkitError):
    """A replay that disagrees for a reason which says nothing against the data."""


def prove_foreign(task: Task, episode: Episode, manifest: Manifest, must_repeat: bool = False) -> tuple[Proof, Episode]:
    """Replay the episode, and return how it was proved, and its stored states with the replay's pictures.

    The stored states may say little of the pictures. So an env that `must_repeat`, and that was not seen to when it was
    recorded, is replayed twice.

    Raises:
        UnprovedError: The env does not repeat itself, or this machine's rounding led it elsewhere.
        IntegrityError: The states do not follow from the actions, and neither of those explains it.
    """
    if manifest.replays is False:
        raise UnprovedError(_NOT_REPEATABLE)
    replayed = replay(task, episode)
    if must_repeat and not manifest.replays:
        require_repeatable(task, replayed)
    departure = first_difference(replayed.states, episode.states, 0)
    difference = first_difference(replayed.states, episode.states, OPEN_LOOP_TOLERANCE)
    if departure is None or difference is None:
        return Proof.OPEN_LOOP if departure else Proof.BIT_EXACT, _with_stored_numbers(replayed, episode)
    require_repeatable(task, replayed)
    if _is_rounding(departure) or set(manifest.maths) - {math_fingerprint()}:
        raise UnprovedError(f"this machine rounds differently, and {difference}")
    raise does_not_replay(episode, difference)


def require_repeatable(task: Task, episode: Episode) -> None:
    """Raise `UnprovedError` unless an episode that was just played, pictures included, comes out the same again."""
    if not repeats(task, episode):
        raise UnprovedError(_NOT_REPEATABLE)


def repeats(task: Task, episode: Episode) -> bool:
    """Whether an episode that was just played, pictures included, comes out the same again."""
    again = replay(task, episode).states
    pictures = [name for name in again.dtype.names or () if again.dtype[name].hasobject]
    same_pictures = all(again[name].tolist() == episode.states[name].tolist() for name in pictures)
    return same_pictures and first_difference(again, episode.states, 0) is None


def _is_rounding(departure: Difference) -> bool:
    """Rounding starts in the last bits, where damage starts at full size."""
    is_comparable = np.shape(departure.simulated) == np.shape(departure.stored)
    return is_comparable and np.allclose(departure.simulated, departure.stored, rtol=_ROUNDING, atol=_ROUNDING)


def _with_stored_numbers(replayed: Episode, stored: Episode) -> Episode:
    states = replayed.states.copy()
    for name in stored.states.dtype.names or ():
        states[name] = stored.states[name]
    return replace(stored, states=states)
