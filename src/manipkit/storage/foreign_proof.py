"""Proves the episodes of a third-party env.

Such an env cannot be put into a stored state, so each episode is replayed open loop from its seed. A replay that
disagrees is then not always a sign of damage: the env may not be deterministic, or this machine may round differently.
"""

from dataclasses import replace

import numpy as np

from manipkit.datasets.manifest import Manifest
from manipkit.runtime.errors import ManipkitError
from manipkit.runtime.math_library import math_fingerprint
from manipkit.storage.proof import OPEN_LOOP_TOLERANCE, Proof, replay_error
from manipkit.world.episode import Episode
from manipkit.world.replay import Difference, first_difference, replay
from manipkit.world.task import Task

_ROUNDING_TOLERANCE = 1e-6  # Both absolute and relative.
_NOT_REPEATABLE = "the env does not follow from its seed and actions alone"


class UnprovedError(ManipkitError):
    """Raised when a replay disagrees for a reason that says nothing against the data. The message is a clause."""


def prove_foreign(task: Task, episode: Episode, manifest: Manifest, must_repeat: bool = False) -> tuple[Proof, Episode]:
    """Replay an episode of a third-party env, to show that its stored states follow from its seed and actions.

    Args:
        task: The env, as a task.
        episode: A stored episode, whose states hold no images.
        manifest: The manifest of the episode's dataset.
        must_repeat: Whether the caller relies on the replay's images. Matching states say little about those, so the
            episode is then replayed twice, unless the env was seen to be deterministic when it was recorded.

    Returns:
        The proof, and the stored episode with the replay's images added to its states.

    Raises:
        UnprovedError: The env is not deterministic, or this machine's rounding led the replay elsewhere.
        IntegrityError: The states do not follow from the actions, and neither of those explains it.
    """
    if manifest.replays is False:
        raise UnprovedError(_NOT_REPEATABLE)
    replayed = replay(task, episode)
    if must_repeat and manifest.replays is None:
        require_repeatable(task, replayed)

    first_departure = first_difference(replayed.states, episode.states, tolerance=0)
    if first_departure is None:
        return Proof.BIT_EXACT, _with_replayed_images(episode, replayed)
    first_mismatch = first_difference(replayed.states, episode.states, OPEN_LOOP_TOLERANCE)
    if first_mismatch is None:
        return Proof.OPEN_LOOP, _with_replayed_images(episode, replayed)

    # The data is blamed only once the env and the machine have been ruled out.
    require_repeatable(task, replayed)
    used_another_math_library = any(fingerprint != math_fingerprint() for fingerprint in manifest.maths)
    if _looks_like_rounding(first_departure) or used_another_math_library:
        raise UnprovedError(f"this machine rounds differently, and {first_mismatch}")
    raise replay_error(episode, first_mismatch)


def require_repeatable(task: Task, episode: Episode) -> None:
    """Raise `UnprovedError` unless `is_repeatable` holds for an episode that was just played."""
    if not is_repeatable(task, episode):
        raise UnprovedError(_NOT_REPEATABLE)


def is_repeatable(task: Task, episode: Episode) -> bool:
    """Replay an episode that was just played, and tell whether its states and images come out exactly the same."""
    replayed = replay(task, episode).states

    # A state holds its compressed images as Python objects, which `first_difference` skips.
    image_fields = [name for name in replayed.dtype.names or () if replayed.dtype[name].hasobject]
    has_same_images = all(replayed[name].tolist() == episode.states[name].tolist() for name in image_fields)
    return has_same_images and first_difference(replayed, episode.states, tolerance=0) is None


def _looks_like_rounding(first_departure: Difference) -> bool:
    """Tell rounding, which starts in the last bits, from damage, which starts at its full size."""
    simulated = first_departure.simulated
    stored = first_departure.stored
    if np.shape(simulated) != np.shape(stored):
        return False
    return np.allclose(simulated, stored, rtol=_ROUNDING_TOLERANCE, atol=_ROUNDING_TOLERANCE)


def _with_replayed_images(stored: Episode, replayed: Episode) -> Episode:
    """Return the stored episode with the fields of the replay's states that the archive leaves out."""
    states = replayed.states.copy()
    for name in stored.states.dtype.names or ():
        states[name] = stored.states[name]
    return replace(stored, states=states)
