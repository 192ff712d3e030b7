"""Whether a MuJoCo env's observation is of its present state."""

from manipkit.reviewer.probe import Probe
from manipkit.reviewer.subject import Subject


def check_freshness(subject: Subject) -> None:
    probe = Probe(subject)
    with probe.watching() as stale:
        for step in probe.moments(seeds=2, steps=8):
            code = "freshness-step" if step else "freshness-reset"
            returned = {key: how for key, how in stale.items() if probe.returned_what_it_observed(key)}
            for key, how in (returned | probe.response(probe.baseline())).items():
                if not subject.findings.has(code, feature=key):
                    subject.findings.add(code, f"{how} once mj_forward is called", "none", feature=key)
