"""The `freshness` check: whether a MuJoCo env's observation describes its current state.

`mj_step` leaves derived quantities, such as site positions, one substep behind the state, and writing to `qpos` does
not update them at all. An env that reads them without calling `mj_forward` first returns a stale observation.
"""

import numpy as np

from manipkit.reviewer.probe import ROUNDING_TOLERANCE, GetObsCall, Probe
from manipkit.reviewer.snapshots import Snapshot, differences
from manipkit.reviewer.subject import Subject

_EPISODES = 2
_STEPS_PER_EPISODE = 8


def check_freshness(subject: Subject) -> None:
    """Check after each reset and step that the observation was computed from the current, up-to-date state."""
    probe = Probe(subject)
    with probe.record_get_obs_calls() as calls:
        for step in probe.drive(_EPISODES, _STEPS_PER_EPISODE):
            code = "freshness-reset" if step == 0 else "freshness-step"
            for key, found in _find_stale_keys(probe, calls).items():
                subject.report_once(code, found, "no difference", key)
            calls.clear()


def _find_stale_keys(probe: Probe, calls: list[GetObsCall]) -> dict[str, str]:
    """Describe each stale key of the latest reset or step, during which the env made these calls of `_get_obs`."""
    baseline = probe.baseline()
    changes = probe.changes_after_forward(baseline)
    stale_keys = {key: f"{difference} once mj_forward is called" for key, difference in changes.items()}

    # Some envs start the next episode at once, so after a last step the state may rightly have moved on.
    if probe.episode_ended:
        return stale_keys
    return _keys_observed_too_early(probe, calls, baseline) | stale_keys


def _keys_observed_too_early(probe: Probe, calls: list[GetObsCall], baseline: Snapshot) -> dict[str, str]:
    """Describe the keys that the env took from a call of `_get_obs` after which it stepped or refreshed its state."""
    current = probe.observe()
    returned = probe.last_observation
    untraced_keys = baseline.keys() & returned.keys()
    stale_keys = {}

    # Each returned value is traced to the latest call that gave it.
    for call in reversed(calls):
        traced_keys = {key for key in untraced_keys if np.array_equal(returned[key], call.observation[key])}
        if not traced_keys:
            continue
        untraced_keys -= traced_keys

        # The call's state is observed again, so that both sides of the comparison have the same noise.
        at_call = probe.observe_with(call.data)
        for key, difference in differences(at_call, current, ROUNDING_TOLERANCE).items():
            if key in traced_keys:
                stale_keys[key] = f"{difference} between the returned observation and that of the current state"
    return stale_keys
