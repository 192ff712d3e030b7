"""The `freshness` check: whether a MuJoCo env's observation describes its current state.

`mj_step` leaves derived quantities, such as site positions, one substep behind the state, and writing to `qpos` does
not update them at all. An env that reads them without calling `mj_forward` first returns a stale observation.
"""

from collections.abc import Iterator

import numpy as np

from manipkit.reviewer.probe import ROUNDING_TOLERANCE, GetObsCall, Probe
from manipkit.reviewer.snapshots import Snapshot, differences
from manipkit.reviewer.subject import Subject

_EPISODES = 2
_STEPS_PER_EPISODE = 8
# A lag of one substep, among two or more, is at most half of a step. A lag of a whole step is an error.
_MOST_SHARE_OF_A_STEP = 0.75

_Errors = dict[str, np.ndarray]
"""For each key of an observation, the size of a difference in each of its values."""


def check_freshness(subject: Subject) -> None:
    """Check after each reset and step that the observation was computed from the current, up-to-date state."""
    probe = Probe(subject)
    after_reset: _Errors = {}
    after_step: _Errors = {}
    step_changes: _Errors = {}
    previous: Snapshot = {}
    with probe.record_get_obs_calls() as calls:
        for step in probe.drive(_EPISODES, _STEPS_PER_EPISODE):
            returned = probe.last_observation
            for stale, fresh in _observations_to_compare(probe, calls):
                _keep_largest(after_step if step else after_reset, stale, fresh)
            if step:
                _keep_largest(step_changes, previous, returned)
            previous = returned
            calls.clear()

    for key, errors in after_reset.items():
        subject.findings.add("freshness-reset", f"an error of up to {errors.max():.3g}", "none", feature=key)
    for key, errors in after_step.items():
        change = step_changes.get(key, np.zeros(1))
        # A stale value may be small beside the others of its key, so each is weighed by its own change.
        is_step_behind = errors > _MOST_SHARE_OF_A_STEP * change if change.shape == errors.shape else errors > 0
        is_error = is_step_behind.sum() > np.count_nonzero(errors) / 2
        found = f"an error of up to {errors.max():.3g}, where one step changes it by up to {change.max():.3g}"
        subject.findings.add("freshness-step", found, "none", feature=key, severity="error" if is_error else "warning")


def _keep_largest(largest: _Errors, one: Snapshot, other: Snapshot) -> None:
    """Raise `largest` to the differences between two snapshots, for each key in which they differ."""
    for key in differences(one, other, ROUNDING_TOLERANCE).keys() & one.keys() & other.keys():
        is_comparable = one[key].shape == other[key].shape and one[key].dtype.kind in "biuf"
        sizes = np.abs(one[key].astype(float) - other[key]) if is_comparable else np.array(np.inf)
        sizes = np.where(sizes <= ROUNDING_TOLERANCE, 0, np.nan_to_num(sizes, nan=np.inf))
        earlier = largest.get(key, sizes)
        largest[key] = np.maximum(earlier, sizes) if earlier.shape == sizes.shape else np.array(np.inf)


def _observations_to_compare(probe: Probe, calls: list[GetObsCall]) -> Iterator[tuple[Snapshot, Snapshot]]:
    """Yield what may be stale in the latest reset or step, which made these calls of `_get_obs`, and what is fresh."""
    baseline = probe.baseline()
    yield baseline, probe.observe_after_forward()

    # Some envs start the next episode at once, so after a last step the state may rightly have moved on.
    if probe.episode_ended:
        return
    current = probe.observe()
    returned = probe.last_observation
    untraced_keys = baseline.keys() & returned.keys()

    # The env may have stepped after it observed, so each returned value is traced to the latest call that gave it.
    for call in reversed(calls):
        traced_keys = {key for key in untraced_keys if np.array_equal(returned[key], call.observation[key])}
        if not traced_keys:
            continue
        untraced_keys -= traced_keys
        # The call's state is observed again, so that both sides of the comparison have the same noise.
        at_call = probe.observe_with(call.data)
        yield {key: at_call[key] for key in traced_keys}, current
