"""The `clean-reset` check: whether an env that has played other episodes behaves like a fresh one after a reset."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import gymnasium as gym

from manipkit.reviewer.generators import preserve_global_generators
from manipkit.reviewer.replay import has_unseeded_generator
from manipkit.reviewer.snapshots import Snapshot, Trajectory, differences, first_difference, snapshot_mujoco_data
from manipkit.reviewer.subject import HIGHEST, SkipCheck, Subject, rollout

_STEPS = 60
_TEST_SEED = 3
_GLOBAL_SEED = 0  # The global generators are seeded too, since their use is the `replay` check's to report.

# The fields of MjData that the next step reads.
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
# A clock, or a control that the first step overwrites, may be harmless. The other fields act sooner or later.
_POSSIBLY_HARMLESS_INPUTS = {"time", "ctrl"}

_FRESH_ENVS_DIFFER = "even two fresh envs give different episodes"


class _Reference(NamedTuple):
    """What a fresh env does with the test seed."""

    mujoco_inputs: Snapshot
    """The fields of `MjData` just after the reset."""
    trajectory: Trajectory


def check_clean_reset(subject: Subject) -> None:
    """Compare a test episode, and MuJoCo's state at its start, between a fresh env and two used ones.

    This reads the findings of the `replay` check, which must run first.
    """
    if subject.findings.has("replay-differs"):
        raise SkipCheck(_FRESH_ENVS_DIFFER)
    reference = _record_reference(subject)
    if subject.findings.has("replay-outside-randomness"):
        _skip_unless_repeatable(subject, reference)

    with subject.fresh_env() as env:
        extreme_actions = itertools.repeat(subject.constant_action(HIGHEST))
        leftovers = _find_leftovers(subject, env, reference, earlier_seed=4, earlier_actions=extreme_actions)
        if not leftovers:
            # In the earlier checks, the shared env has also played whole episodes to their ends.
            random_actions = subject.random_actions(4)
            leftovers = _find_leftovers(subject, subject.env, reference, earlier_seed=5, earlier_actions=random_actions)
        if leftovers:
            subject.findings.add("clean-reset", "; ".join(leftovers), "the same episode as in a fresh env")


def _record_reference(subject: Subject) -> _Reference:
    with subject.fresh_env() as env:
        mujoco_inputs = _inputs_after_reset(env)
    with subject.fresh_env() as env:
        trajectory = _play_test_episode(subject, env)
    return _Reference(mujoco_inputs, trajectory)


def _skip_unless_repeatable(subject: Subject, reference: _Reference) -> None:
    """Skip the check if randomness from outside `np_random` could be mistaken for state that survives a reset."""
    with preserve_global_generators(_GLOBAL_SEED):
        if has_unseeded_generator(subject):
            raise SkipCheck("the seed alone does not decide an episode")
    with subject.fresh_env() as env:
        if first_difference(reference.trajectory, _play_test_episode(subject, env)):
            raise SkipCheck(_FRESH_ENVS_DIFFER)


def _find_leftovers(
    subject: Subject, env: gym.Env, reference: _Reference, earlier_seed: int, earlier_actions: Iterable[Any]
) -> list[str]:
    """Play an earlier episode in `env`, and then describe each way in which the env differs from a fresh one."""
    rollout(env, earlier_seed, earlier_actions, _STEPS)
    difference = first_difference(reference.trajectory, _play_test_episode(subject, env))
    surviving_inputs = differences(reference.mujoco_inputs, _inputs_after_reset(env))

    if difference is None and surviving_inputs.keys() <= _POSSIBLY_HARMLESS_INPUTS:
        return []
    leftovers = [] if difference is None else [difference]
    for field in surviving_inputs:
        leftovers.append(f"data.{field} as the last episode left it")
    return leftovers


def _play_test_episode(subject: Subject, env: gym.Env) -> Trajectory:
    with preserve_global_generators(_GLOBAL_SEED):
        return rollout(env, _TEST_SEED, subject.random_actions(_TEST_SEED), _STEPS)


def _inputs_after_reset(env: gym.Env) -> Snapshot:
    with preserve_global_generators(_GLOBAL_SEED):
        env.reset(seed=_TEST_SEED)
    return snapshot_mujoco_data(env, _MUJOCO_INPUTS)
