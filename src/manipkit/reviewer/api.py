"""The checks that any Gymnasium env can be given: its API, and whether what it returns is the caller's to keep."""

import itertools
import math
import numbers
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

from manipkit.reviewer.subject import Skip, Subject
from manipkit.reviewer.values import Flat, changed, frozen, leaves

_RANDOM_STEPS, _EXTREME_STEPS = (300, 2000), 80
_CONTROL_RATES = ("control_hz", "control_freq")
_SUBSTEP_COUNTS = ("frame_skip", "n_substeps", "decimation")


def check_api(subject: Subject) -> None:
    env, findings = subject.env, subject.findings
    _check_frame_rate(subject)
    low, high = subject.steady_action(-1), subject.steady_action(1)
    rollouts = {
        "random": itertools.islice(subject.random_actions(0), int(np.clip(subject.limit or 0, *_RANDOM_STEPS))),
        "the least": [low] * _EXTREME_STEPS,
        "the greatest": [high] * _EXTREME_STEPS,
        "alternating extreme": ([low] * 4 + [high] * 4) * (_EXTREME_STEPS // 8),
    }
    declared, reported = dict(leaves(env.observation_space)), set[tuple[str, str]]()
    for seed, (name, actions) in enumerate(rollouts.items()):
        for step, (observation, reward) in enumerate(_results(env, seed, actions)):
            for code, key, found, expected in _faults(dict(leaves(observation)), reward, declared):
                if (code, key) not in reported:
                    reported.add((code, key))
                    findings.add(code, f"{found} after {step} steps of {name} actions", expected, feature=key)

    with subject.fresh() as fresh:
        try:
            check_env(_Unbounded(fresh), skip_render_check=True)
        except (AssertionError, gym.error.Error) as error:
            findings.add("api-check-env", " ".join(str(error).split()) or "a failed assertion", "it to pass")


def check_copies(subject: Subject) -> None:
    env, kept = subject.env, list[tuple[str, Any, Flat, str]]()

    def keep(call: str, observation: Any, info: Any) -> None:
        kept.extend((call, value, frozen(value, key), key) for key, value in (("", observation), ("info", info)))

    for seed in 0, 1:
        keep("reset", *env.reset(seed=seed))
        for action in itertools.islice(subject.random_actions(seed), 10):
            observation, _, terminated, truncated, info = env.step(action)
            keep("step", observation, info)
            if terminated or truncated:
                break
    for call, value, copy, key in kept:
        for name, how in changed(copy, frozen(value, key)).items():
            if not subject.findings.has("copies-reused", feature=name):
                subject.findings.add("copies-reused", f"{how} in what {call} had returned", "no change", feature=name)
    if not any(isinstance(value, np.ndarray | list) or (isinstance(value, dict) and value) for _, value, *_ in kept):
        raise Skip("it returns nothing that could be changed")


def _check_frame_rate(subject: Subject) -> None:
    """Videos are played at `render_fps`, and many tools take it for the control rate too."""
    env = subject.env
    dt = _positive_attribute(env, "dt")
    if dt is None:
        return
    # An env whose dt is a physics substep says how those make up a step.
    rates = [1 / dt]
    for name in _CONTROL_RATES:
        rate = _positive_attribute(env, name)
        if rate is not None:
            rates.append(rate)
    for name in _SUBSTEP_COUNTS:
        substeps = _positive_attribute(env, name)
        if substeps is not None:
            rates.append(1 / (dt * substeps))

    render_fps = env.metadata.get("render_fps")
    # Gymnasium's own MuJoCo envs round the rate.
    is_right = isinstance(render_fps, numbers.Real) and any(
        render_fps == round(rate) or math.isclose(render_fps, rate, rel_tol=1e-3) for rate in rates
    )
    if not is_right:
        found = "no render_fps" if render_fps is None else f"a render_fps of {render_fps}"
        subject.findings.add("api-frame-rate", found, f"{1 / dt:.6g}, since dt is {dt:.6g} s")


def _positive_attribute(env: gym.Env, name: str) -> float | None:
    value = env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
    if isinstance(value, numbers.Real) and 0 < float(value) < math.inf:
        return float(value)
    return None


def _results(env: gym.Env, seed: int, actions: Any) -> Iterator[tuple[Any, Any]]:
    yield env.reset(seed=seed)[0], 0.0
    for action in actions:
        observation, reward, terminated, truncated, _ = env.step(action)
        yield observation, reward
        if terminated or truncated:
            env.reset()


def _faults(values: dict[str, Any], reward: Any, declared: dict[str, Any]) -> Iterator[tuple[str, str, object, object]]:
    if not np.isfinite(reward):
        yield "api-not-finite", "reward", reward, "a finite number"
    for key, space in declared.items():
        if key not in values:
            if not isinstance(space, spaces.Graph | spaces.Sequence | spaces.OneOf):
                yield "api-wrong-form", key, "nothing", space
        elif not isinstance(space, spaces.Box):
            if not space.contains(values[key]):
                yield "api-out-of-space", key, values[key], space
        elif (value := np.asarray(values[key])).shape != space.shape or not np.can_cast(value.dtype, space.dtype):
            yield (
                "api-wrong-form",
                key,
                f"{value.dtype} of shape {value.shape}",
                f"{space.dtype} of shape {space.shape}",
            )
        elif not np.isfinite(value).all():
            yield "api-not-finite", key, value[~np.isfinite(value)][0], "a finite number"
        elif (outside := (value < space.low) | (value > space.high)).any():
            yield (
                "api-out-of-space",
                key,
                f"{value[outside][0]:.6g}",
                f"{space.low[outside][0]:.6g} to {space.high[outside][0]:.6g}",
            )


class _Unbounded(gym.Wrapper):
    """Leaving the space's bounds is a warning here, and must not stop the rest of `check_env`."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.observation_space = _unbounded(env.observation_space)

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec


def _unbounded(space: Any) -> Any:
    if isinstance(space, spaces.Box) and space.dtype.kind == "f":
        return spaces.Box(-np.inf, np.inf, space.shape, space.dtype.type)
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _unbounded(part)) for key, part in space.items()])
    return spaces.Tuple(map(_unbounded, space)) if isinstance(space, spaces.Tuple) else space
