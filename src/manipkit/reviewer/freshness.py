"""Whether a MuJoCo env's observation is of its present state."""

import numpy as np

from manipkit.reviewer.probe import ROUNDING, Probe, Sighting
from manipkit.reviewer.subject import Subject
from manipkit.reviewer.values import Flat, changed


def check_freshness(subject: Subject) -> None:
    probe = Probe(subject)
    with probe.watching() as sightings:
        for step in probe.moments(seeds=2, steps=8):
            code, steady = "freshness-step" if step else "freshness-reset", probe.baseline()
            stale = {key: f"{how} once mj_forward is called" for key, how in probe.response(steady).items()}
            if not probe.has_ended:  # Some envs start the next episode at once.
                stale = _returned_too_early(probe, sightings, steady) | stale
            sightings.clear()
            for key, found in stale.items():
                if not subject.findings.has(code, feature=key):
                    subject.findings.add(code, found, "none", feature=key)


def _returned_too_early(probe: Probe, sightings: list[Sighting], steady: Flat) -> dict[str, str]:
    """The keys that the env took from a call of `_get_obs` after which its state moved on, or was refreshed."""
    present, stale, unexplained = probe.observe(), dict[str, str](), steady.keys() & probe.returned.keys()
    for data, observed in reversed(sightings):
        taken = {key for key in unexplained if np.array_equal(probe.returned[key], observed[key])}
        if taken:
            moved = changed(probe.observe_with(data), present, ROUNDING)
            stale |= {key: f"{moved[key]} between what was returned and the present" for key in taken & moved.keys()}
            unexplained -= taken
    return stale
