"""The `api` check: whether an env follows the Gymnasium API, and returns values that fit its spaces."""

import itertools
import math
import numbers
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

from manipkit.reviewer.snapshots import flatten
from manipkit.reviewer.subject import HIGHEST, LOWEST, Subject

# The random rollout lasts as long as the env's time limit, within these bounds.
_MIN_RANDOM_STEPS = 300
_MAX_RANDOM_STEPS = 2000
_EXTREME_STEPS = 80
_STEPS_PER_ALTERNATION = 4

# The attributes by which an env shows that its `dt` is a physics substep, and not a whole step.
_CONTROL_RATE_ATTRIBUTES = ("control_hz", "control_freq")
_SUBSTEP_COUNT_ATTRIBUTES = ("frame_skip", "n_substeps", "decimation")


class _Violation(NamedTuple):
    """One value that does not fit its declaration."""

    code: str
    key: str
    found: object
    expected: object


class _Returned(NamedTuple):
    """What one reset or step of a rollout returned. A reset counts as a reward of 0."""

    observation: Any
    reward: Any
    moment: str
    """When it was returned, in the words of a finding, such as "after 3 steps"."""


def check_api(subject: Subject) -> None:
    """Check the declared frame rate, the values of random and extreme rollouts, and Gymnasium's `check_env`."""
    _check_frame_rate(subject)
    _check_returned_values(subject)
    _run_gymnasium_checker(subject)


def _check_frame_rate(subject: Subject) -> None:
    """Check that `render_fps` is the control rate. Videos are played at it, and many tools assume that it is."""
    env = subject.env
    dt = _positive_attribute(env, "dt")
    if dt is None:
        return

    control_rates = _plausible_control_rates(env, dt)
    render_fps = env.metadata.get("render_fps")
    if not any(_matches_rate(render_fps, rate) for rate in control_rates):
        found = "no render_fps" if render_fps is None else f"a render_fps of {render_fps}"
        subject.findings.add("api-frame-rate", found, f"{1 / dt:.6g}, since dt is {dt:.6g} s")


def _plausible_control_rates(env: gym.Env, dt: float) -> list[float]:
    """List the rates in Hz that the env's attributes suggest, whether `dt` is a whole step or a substep."""
    rates = [1 / dt]
    for name in _CONTROL_RATE_ATTRIBUTES:
        rate = _positive_attribute(env, name)
        if rate is not None:
            rates.append(rate)
    for name in _SUBSTEP_COUNT_ATTRIBUTES:
        substeps = _positive_attribute(env, name)
        if substeps is not None:
            rates.append(1 / (dt * substeps))
    return rates


def _matches_rate(render_fps: object, rate: float) -> bool:
    if not isinstance(render_fps, numbers.Real):
        return False
    # Gymnasium's own MuJoCo envs round the rate.
    return render_fps == round(rate) or math.isclose(render_fps, rate, rel_tol=1e-3)


def _positive_attribute(env: gym.Env, name: str) -> float | None:
    """Read an attribute of the env or its wrappers, or return None unless it is a positive, finite number."""
    if not env.has_wrapper_attr(name):
        return None
    value = env.get_wrapper_attr(name)
    if isinstance(value, numbers.Real) and 0 < float(value) < math.inf:
        return float(value)
    return None


def _check_returned_values(subject: Subject) -> None:
    """Check every observation and reward of a few rollouts against the observation space."""
    action_sequences = _test_action_sequences(subject)
    spaces_by_key = dict(flatten(subject.env.observation_space))
    for seed, (description, actions) in enumerate(action_sequences.items()):
        for returned in _play(subject.env, seed, actions):
            for violation in _find_violations(returned.observation, returned.reward, spaces_by_key):
                found = f"{violation.found} {returned.moment} of {description}"
                subject.report_once(violation.code, found, violation.expected, violation.key)


def _test_action_sequences(subject: Subject) -> dict[str, Iterable[Any]]:
    """Return the actions of each rollout, under the words that a finding uses for them."""
    lowest = subject.constant_action(LOWEST)
    highest = subject.constant_action(HIGHEST)
    alternation = [lowest] * _STEPS_PER_ALTERNATION + [highest] * _STEPS_PER_ALTERNATION
    random_steps = int(np.clip(subject.time_limit or 0, _MIN_RANDOM_STEPS, _MAX_RANDOM_STEPS))
    return {
        "random actions": itertools.islice(subject.random_actions(0), random_steps),
        "the lowest action": [lowest] * _EXTREME_STEPS,
        "the highest action": [highest] * _EXTREME_STEPS,
        "alternating extreme actions": itertools.islice(itertools.cycle(alternation), _EXTREME_STEPS),
    }


def _play(env: gym.Env, seed: int, actions: Iterable[Any]) -> Iterator[_Returned]:
    """Take all the actions, with a reset whenever an episode ends, and yield what every reset and step returns."""
    observation = env.reset(seed=seed)[0]
    yield _Returned(observation, 0.0, "after 0 steps")
    for step, action in enumerate(actions, start=1):
        observation, reward, terminated, truncated, _ = env.step(action)
        yield _Returned(observation, reward, f"after {step} steps")
        if terminated or truncated:
            observation = env.reset()[0]
            yield _Returned(observation, 0.0, f"at the reset after {step} steps")


def _find_violations(observation: Any, reward: Any, spaces_by_key: dict[str, spaces.Space]) -> Iterator[_Violation]:
    values = dict(flatten(observation))
    if not np.isfinite(reward):
        yield _Violation("api-not-finite", "reward", reward, "a finite number")

    for key, space in spaces_by_key.items():
        if key not in values:
            # A value of these spaces may be a tuple, which is flattened to other keys than its space.
            if not isinstance(space, spaces.Graph | spaces.Sequence | spaces.OneOf):
                yield _Violation("api-wrong-form", key, "no value", space)
        elif isinstance(space, spaces.Box):
            violation = _box_violation(key, np.asarray(values[key]), space)
            if violation is not None:
                yield violation
        elif not space.contains(values[key]):
            yield _Violation("api-out-of-space", key, values[key], space)


def _box_violation(key: str, value: np.ndarray, space: spaces.Box) -> _Violation | None:
    """Return the most serious way in which an array does not fit its Box, or None if it fits."""
    if value.shape != space.shape or not np.can_cast(value.dtype, space.dtype):
        found = f"{value.dtype} of shape {value.shape}"
        expected = f"{space.dtype} of shape {space.shape}"
        return _Violation("api-wrong-form", key, found, expected)

    is_finite = np.isfinite(value)
    if not is_finite.all():
        return _Violation("api-not-finite", key, value[~is_finite][0], "a finite number")

    is_outside = (value < space.low) | (value > space.high)
    if is_outside.any():
        found = f"{value[is_outside][0]:.6g}"
        expected = f"{space.low[is_outside][0]:.6g} to {space.high[is_outside][0]:.6g}"
        return _Violation("api-out-of-space", key, found, expected)
    return None


def _run_gymnasium_checker(subject: Subject) -> None:
    with subject.fresh_env() as env:
        try:
            check_env(_UnboundedObservations(env), skip_render_check=True)
        except (AssertionError, gym.error.Error) as error:
            message = " ".join(str(error).split())
            subject.findings.add("api-check-env", message or "a failed assertion", "check_env to pass")


class _UnboundedObservations(gym.Wrapper):
    """Removes the bounds of the observation space.

    Leaving the bounds is only a warning in a review, and must not stop the rest of `check_env`.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.observation_space = _without_bounds(env.observation_space)

    @property
    def spec(self) -> Any:  # type: ignore[override]
        """The wrapped env's spec, with no mention of this wrapper."""
        return self.env.spec


def _without_bounds(space: Any) -> Any:
    if isinstance(space, spaces.Box) and space.dtype.kind == "f":
        return spaces.Box(-np.inf, np.inf, space.shape, space.dtype.type)
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _without_bounds(subspace)) for key, subspace in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([_without_bounds(subspace) for subspace in space])
    return space
