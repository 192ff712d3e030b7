"""The `leaks` check: whether a MuJoCo env's observation reveals what no real sensor could measure.

At one instant, a sensor can see where an object is, but not its mass, speed, friction or contact softness. The check
changes each of those hidden quantities at a fixed pose, and reports the observation keys that respond.
"""

import collections
import itertools

import mujoco
import numpy as np

from manipkit.reviewer.free_bodies import PERTURBATIONS, find_free_bodies, geom_mask
from manipkit.reviewer.probe import Probe
from manipkit.reviewer.snapshots import flatten
from manipkit.reviewer.sources import SourceCategory, classify_observations
from manipkit.reviewer.subject import SkipCheck, Subject

# Bodies are perturbed after the reset, and again after this many steps.
_STEPS_BEFORE_SECOND_PROBE = 12
_DISABLE_TOUCH = int(mujoco.mjtDisableBit.mjDSBL_CONTACT) | int(mujoco.mjtDisableBit.mjDSBL_FRICTIONLOSS)

# The search for copies of hidden quantities.
_COPY_SEARCH_EPISODES = 3
_COPY_SEARCH_STEPS = 3
_MAX_SEARCHED_SIZE = 10_000  # An observation with more values than this is an image.
_MIN_DISTINCT_VALUES = 3  # A quantity that varies less could match an observation by chance.


def check_leaks(subject: Subject) -> None:
    """Check that no observation key, unless it is privileged, responds to or copies a free body's hidden quantities."""
    probe = Probe(subject)
    sources = classify_observations(subject.env) or {}
    if not find_free_bodies(probe.model):
        raise SkipCheck("the scene has no free body that is not a robot")

    force_keys = set()
    ordinary_keys = set()
    for key in _visible_keys(subject, probe, set(sources)):
        category = sources[key].category if key in sources else SourceCategory.MISSING
        if category is SourceCategory.FORCE:
            force_keys.add(key)
        elif category is not SourceCategory.PRIVILEGED:
            ordinary_keys.add(key)
    checked_keys = force_keys | ordinary_keys
    if not checked_keys:
        raise SkipCheck("every observation key is privileged")

    for step in probe.drive(episodes=1, max_steps=_STEPS_BEFORE_SECOND_PROBE):
        if step in (0, _STEPS_BEFORE_SECOND_PROBE):
            _probe_free_bodies(subject, probe, ordinary_keys, force_keys)

    unreported_keys = {key for key in checked_keys if not subject.findings.has("leaks", feature=key)}
    _report_copies(subject, probe, unreported_keys)

    unprobed_keys = sorted(probe.noisy_keys & checked_keys)
    if unprobed_keys:
        raise SkipCheck(f"the noise of {', '.join(unprobed_keys)} could not be held fixed")


def _visible_keys(subject: Subject, probe: Probe, classified_keys: set[str]) -> set[str]:
    """Return the keys of `_get_obs` that reach the policy."""
    unwrapped_keys = set(probe.observe())
    outer_keys = classified_keys
    if not outer_keys:
        outer_keys = {key for key, _ in flatten(subject.env.observation_space)}

    # A wrapper may have left some keys out. If it has made new ones, any of the unwrapped keys may be in them.
    if outer_keys <= unwrapped_keys:
        return outer_keys
    return unwrapped_keys


def _probe_free_bodies(subject: Subject, probe: Probe, ordinary_keys: set[str], force_keys: set[str]) -> None:
    for body in find_free_bodies(probe.model):
        _report_responses(subject, probe, body, ordinary_keys)
        # A force sensor may rightly feel a body, but not a body that touches nothing.
        with probe.temporary_changes():
            probe.model.opt.disableflags |= _DISABLE_TOUCH
            _report_responses(subject, probe, body, force_keys, remark=", even while that body touches nothing")


def _report_responses(subject: Subject, probe: Probe, body: int, keys: set[str], remark: str = "") -> None:
    """Perturb each hidden quantity of a body in turn, and report those of `keys` that respond."""
    if not keys:
        return
    # The state is refreshed first, so that a stale observation is not taken for a leak.
    mujoco.mj_forward(probe.model, probe.data)
    baseline = {key: values for key, values in probe.baseline().items() if key in keys}

    for quantity, perturb in PERTURBATIONS.items():
        with probe.temporary_changes():
            perturb(probe.model, probe.data, body)
            for key, difference in probe.changes_after_forward(baseline).items():
                found = f"{difference} when the {quantity} of {_body_name(probe, body)} is changed{remark}"
                subject.findings.add("leaks", found, "no difference", feature=key)


def _report_copies(subject: Subject, probe: Probe, keys: set[str]) -> None:
    """Report those of `keys` that hold an exact copy of a hidden quantity throughout a few short episodes.

    A value that the env stored earlier does not respond to a perturbation, but it still equals its origin.
    """
    bodies = find_free_bodies(probe.model)
    observed_history: dict[str, list[np.ndarray]] = collections.defaultdict(list)
    hidden_history: dict[tuple[int, str], list[np.ndarray]] = collections.defaultdict(list)
    for _ in probe.drive(_COPY_SEARCH_EPISODES, _COPY_SEARCH_STEPS):
        for key, values in probe.observe().items():
            if key in keys and values.dtype.kind == "f" and values.size <= _MAX_SEARCHED_SIZE:
                observed_history[key].append(values.ravel())
        for body in bodies:
            for quantity, values in _hidden_quantities(probe, body).items():
                hidden_history[body, quantity].append(values)

    for key, (body, quantity) in itertools.product(sorted(observed_history), hidden_history):
        observed = np.array(observed_history[key])
        hidden = np.array(hidden_history[body, quantity])
        if _contains_copy(observed, hidden):
            found = f"a copy of the {quantity} of {_body_name(probe, body)}"
            subject.findings.add("leaks", found, "no such copy", feature=key)


def _hidden_quantities(probe: Probe, body: int) -> dict[str, np.ndarray]:
    """Copy a body's current mass, velocity and friction coefficients, each as a vector."""
    model = probe.model
    return {
        "mass": model.body_mass[[body]],
        "speed": probe.data.qvel[model.dof_bodyid == body],
        "friction": model.geom_friction[geom_mask(model, body)].ravel(),
    }


def _contains_copy(observed: np.ndarray, hidden: np.ndarray) -> bool:
    """Tell whether some component of an observation equals some varying component of a hidden quantity at all times.

    Args:
        observed: (times, n) values of one observation key.
        hidden: (times, m) values of one hidden quantity, at the same times.
    """
    is_varying = [len(set(component.astype(np.float32))) >= _MIN_DISTINCT_VALUES for component in hidden.T]
    varying = hidden[:, is_varying]
    matches = np.isclose(observed[:, :, None], varying[:, None, :], rtol=1e-6, atol=0)  # (times, n, varying)
    return bool(matches.all(axis=0).any())


def _body_name(probe: Probe, body: int) -> str:
    name = probe.model.body(body).name
    return name if name else f"body {body}"
