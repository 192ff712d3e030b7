"""Whether an episode follows from its seed and actions alone."""

import itertools

import gymnasium as gym
import numpy as np

from manipkit.reviewer.generators import global_generators, global_random_state, states_of
from manipkit.reviewer.subject import Skip, Subject, first_difference, play
from manipkit.reviewer.values import Flat, changed, frozen

_STEPS, _SEEDS = 60, 8
_MUJOCO_INPUTS = (
    "time",
    "qpos",
    "qvel",
    "act",
    "ctrl",
    "qacc_warmstart",
    "qfrc_applied",
    "xfrc_applied",
    "mocap_pos",
    "mocap_quat",
)


def check_replay(subject: Subject) -> None:
    findings = subject.findings

    def run(global_seed: int) -> tuple[list[Flat], bool]:
        """A seeded episode, and an unseeded one after it."""
        with global_generators(global_seed), subject.fresh() as env:
            before = global_random_state()
            trace = play(env, 1, subject.random_actions(1), _STEPS) + play(env, None, subject.random_actions(2), 5)
            return trace, global_random_state() != before

    (trace, used_global), (other, _) = run(1), run(2)
    if difference := first_difference(trace, other):
        if first_difference(trace, run(1)[0]):
            findings.add("replay-differs", difference, "the same bits")
        else:
            found = f"{difference}, unless `random` and `np.random` are seeded too"
            findings.add("replay-outside-randomness", found, "the same bits")
        return
    if used_global:
        findings.add("replay-global-draws", "`random` or `np.random` seeded or drawn from", "both left alone")

    env = subject.env
    if _draws_on_regardless(subject):
        findings.add("replay-outside-randomness", "a generator of its own that the seed does not set", "none")
        return
    layouts = [_layout(env, seed) for seed in range(_SEEDS)]
    if not any(changed(layouts[0], layout) for layout in layouts):
        findings.add("replay-same-layout", f"one start for {_SEEDS} seeds", "several")
        return
    # The seed matters. It must do so through np_random, and not through a generator of the env's own.
    layouts = []
    for seed in range(_SEEDS):
        env.reset(seed=0)
        env.unwrapped.np_random = np.random.default_rng(seed)
        layouts.append(_layout(env, None))
    if not any(changed(layouts[0], layout) for layout in layouts):
        findings.add("replay-outside-randomness", "the same start after np_random was replaced", "another")


def _draws_on_regardless(subject: Subject) -> bool:
    """Whether one seed gives two episodes, and leaves a generator in two states."""
    with subject.fresh() as env:
        (trace, states), (again, later) = (
            (play(env, 1, subject.random_actions(1), 2), states_of(env.unwrapped)) for _ in range(2)
        )
    return len(trace) == len(again) and states != later and first_difference(trace, again) is not None


def check_clean_reset(subject: Subject) -> None:
    if subject.findings.has("replay-differs"):
        raise Skip("even two fresh envs differ")
    with subject.fresh() as env, global_generators(0):
        env.reset(seed=3)
        clean_inputs = _mujoco_inputs(env)
    with subject.fresh() as env, global_generators(0):
        expected = play(env, 3, subject.random_actions(3), _STEPS)
    if subject.findings.has("replay-outside-randomness"):
        with global_generators(0):
            if _draws_on_regardless(subject):
                raise Skip("the seed does not decide an episode")
        with subject.fresh() as env, global_generators(0):
            if first_difference(expected, play(env, 3, subject.random_actions(3), _STEPS)):
                raise Skip("even two fresh envs differ")
    with subject.fresh() as fresh:
        # The shared env has also been through whole episodes, to their ends.
        pasts = (fresh, itertools.repeat(subject.steady_action(1))), (subject.env, subject.random_actions(4))
        for seed, (env, past) in enumerate(pasts, 4):
            play(env, seed, past, _STEPS)
            with global_generators(0):
                difference = first_difference(expected, play(env, 3, subject.random_actions(3), _STEPS))
            with global_generators(0):
                env.reset(seed=3)
            survivors = changed(clean_inputs, _mujoco_inputs(env))
            # A control that the first step overwrites may be harmless. The others act sooner or later.
            if difference or survivors.keys() - {"time", "ctrl"}:
                names = [f"data.{name} as the last episode left it" for name in survivors]
                subject.findings.add(
                    "clean-reset", "; ".join(filter(None, [difference, *names])), "a fresh env's episode"
                )
                return


def _layout(env: gym.Env, seed: int | None) -> Flat:
    """With MuJoCo's state, so that a stale observation is not taken for a fixed start, nor noise for a varied one."""
    observation, own = env.reset(seed=seed)[0], env.unwrapped
    if (state := _mujoco_inputs(env, ("qpos", "qvel", "mocap_pos"))) and hasattr(own, "_get_obs"):
        own.np_random = np.random.default_rng(0)
        observation = own._get_obs()
    return frozen(observation) | state


def _mujoco_inputs(env: gym.Env, names: tuple[str, ...] = _MUJOCO_INPUTS) -> Flat:
    data = getattr(env.unwrapped, "data", None)
    return frozen({name: getattr(data, name) for name in names if hasattr(data, name)})
