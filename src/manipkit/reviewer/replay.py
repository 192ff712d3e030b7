"""The `replay` check: whether an episode follows from its seed and actions alone, and whether the seed matters."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from manipkit.reviewer.generators import generator_states, global_generator_state, preserve_global_generators
from manipkit.reviewer.snapshots import (
    Snapshot,
    Trajectory,
    differences,
    first_difference,
    snapshot_mujoco_data,
    take_snapshot,
)
from manipkit.reviewer.subject import Subject, rollout

_SEEDED_STEPS = 60
_UNSEEDED_STEPS = 5
_INITIAL_STATES_COMPARED = 8
_INITIAL_STATE_FIELDS = ("qpos", "qvel", "mocap_pos")


class _Run(NamedTuple):
    """The result of playing fixed seeds and actions in a fresh env."""

    trajectory: Trajectory
    used_global_generators: bool


def check_replay(subject: Subject) -> None:
    """Check that the env is deterministic, and that all of its randomness comes from `np_random`."""
    findings = subject.findings
    run = _run_fresh_env(subject, global_seed=1)
    run_with_other_global_seed = _run_fresh_env(subject, global_seed=2)
    difference = first_difference(run.trajectory, run_with_other_global_seed.trajectory)
    if difference:
        _report_nondeterminism(subject, run, difference)
        return

    if run.used_global_generators:
        found = "that the env seeds or draws from `random` or `np.random`"
        findings.add("replay-global-draws", found, "both to be left alone")
    if has_unseeded_generator(subject):
        found = "a generator in the env that the seed of reset does not set"
        findings.add("replay-outside-randomness", found, "the seed to set every generator")
        return
    _check_initial_states(subject)


def has_unseeded_generator(subject: Subject) -> bool:
    """Tell whether one seed, used twice in one env, gives two episodes and leaves a generator in two states."""
    with subject.fresh_env() as env:
        first_trajectory = rollout(env, 1, subject.random_actions(1), max_steps=2)
        first_states = generator_states(env.unwrapped)
        second_trajectory = rollout(env, 1, subject.random_actions(1), max_steps=2)
        second_states = generator_states(env.unwrapped)

    # An episode that is shorter than the other has drawn fewer numbers, which would explain the states.
    if len(first_trajectory) != len(second_trajectory) or first_states == second_states:
        return False
    return first_difference(first_trajectory, second_trajectory) is not None


def _run_fresh_env(subject: Subject, global_seed: int) -> _Run:
    """Seed the global generators, make an env, and play a seeded episode followed by an unseeded one."""
    with preserve_global_generators(global_seed), subject.fresh_env() as env:
        state_before = global_generator_state()
        seeded_episode = rollout(env, 1, subject.random_actions(1), _SEEDED_STEPS)
        unseeded_episode = rollout(env, None, subject.random_actions(2), _UNSEEDED_STEPS)
        used_global_generators = global_generator_state() != state_before
        return _Run(seeded_episode + unseeded_episode, used_global_generators)


def _report_nondeterminism(subject: Subject, run: _Run, difference: str) -> None:
    """Repeat the run with its own global seed, to find out whether the global generators explain the difference."""
    repeated_run = _run_fresh_env(subject, global_seed=1)
    if first_difference(run.trajectory, repeated_run.trajectory):
        subject.findings.add("replay-differs", difference, "identical results")
    else:
        found = f"{difference}, unless `random` and `np.random` are seeded too"
        subject.findings.add("replay-outside-randomness", found, "identical results")


def _check_initial_states(subject: Subject) -> None:
    """Check that the initial state depends on the seed, and does so through `np_random`."""
    env = subject.env
    seeds = range(_INITIAL_STATES_COMPARED)
    initial_states = [_initial_state(env, seed) for seed in seeds]
    if _are_all_equal(initial_states):
        subject.findings.add("replay-same-layout", f"one initial state for {len(seeds)} seeds", "several")
        return

    # The seed matters. If it acts through a generator of the env's own, replacing np_random will change nothing.
    initial_states = []
    for seed in seeds:
        env.reset(seed=0)
        env.unwrapped.np_random = np.random.default_rng(seed)
        initial_states.append(_initial_state(env, None))
    if _are_all_equal(initial_states):
        found = "the same initial state after np_random was replaced"
        subject.findings.add("replay-outside-randomness", found, "a different one")


def _initial_state(env: gym.Env, seed: int | None) -> Snapshot:
    """Reset the env, and take a snapshot of where the episode starts.

    For a MuJoCo env, the snapshot includes the simulator's state, so that a stale observation is not taken for a fixed
    start. The observation is also computed again with fixed noise, so that noise is not taken for a varied start.
    """
    observation = env.reset(seed=seed)[0]
    unwrapped: Any = env.unwrapped
    mujoco_state = snapshot_mujoco_data(env, _INITIAL_STATE_FIELDS)
    if mujoco_state and hasattr(unwrapped, "_get_obs"):
        unwrapped.np_random = np.random.default_rng(0)
        observation = unwrapped._get_obs()
    return take_snapshot(observation) | mujoco_state


def _are_all_equal(snapshots: list[Snapshot]) -> bool:
    return not any(differences(snapshots[0], snapshot) for snapshot in snapshots)
