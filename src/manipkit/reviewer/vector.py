"""The `vector` check: whether the worlds of a native vector env are independent, and autoreset as it declares.

A world is one of the sub-environments in a batch. Its slot is its index there, and its neighbours are the other worlds.
"""

import contextlib
from typing import NamedTuple

from gymnasium.vector import AutoresetMode

from manipkit.reviewer.snapshots import (
    HAS_FINAL_OBS,
    REWARD,
    TRUNCATED,
    Snapshot,
    Trajectory,
    differences,
    first_difference,
)
from manipkit.reviewer.subject import SkipCheck, Subject
from manipkit.reviewer.vector_runner import UnsupportedOptionError, VectorRunner, WorldSeeds, is_done
from manipkit.runtime.findings import Findings

_LEFT = WorldSeeds(reset_seed=11, action_seed=0)
_CENTER = WorldSeeds(reset_seed=22, action_seed=1)
_RIGHT = WorldSeeds(reset_seed=33, action_seed=2)
_REFERENCE_BATCH = (_LEFT, _CENTER, _RIGHT)
_BATCH_WITH_OTHER_ACTIONS = (
    _LEFT._replace(action_seed=5),
    _CENTER._replace(action_seed=3),
    _RIGHT._replace(action_seed=4),
)


class _Rearrangement(NamedTuple):
    """A batch in which the `_CENTER` world should do exactly what it does in the reference batch."""

    description: str
    code: str
    """The finding to report if the world behaves differently."""
    worlds: tuple[WorldSeeds, ...]


_REARRANGEMENTS = (
    _Rearrangement(
        "beside worlds with other seeds",
        "vector-neighbours",
        (_LEFT._replace(reset_seed=44), _CENTER, _RIGHT._replace(reset_seed=55)),
    ),
    _Rearrangement("in the first slot", "vector-slot", (_CENTER, _RIGHT, _LEFT)),
    _Rearrangement("in the last slot", "vector-slot", (_RIGHT, _LEFT, _CENTER)),
    _Rearrangement("alone", "vector-neighbours", (_CENTER,)),
)


def check_vector(subject: Subject) -> None:
    """Check the independence of a vector env's worlds, and its autoreset in every mode that it accepts."""
    spec = subject.env.unwrapped.spec
    if spec is None or spec.vector_entry_point is None:
        raise SkipCheck("the env has no vector entry point")
    runner = VectorRunner(subject, spec, trial_seeds=[world.reset_seed for world in _REFERENCE_BATCH])
    _check_independence(runner, subject.findings)

    default_mode = runner.declared_autoreset_mode()
    _check_autoreset(runner, subject.findings, default_mode)
    for mode in AutoresetMode:
        if mode == default_mode:
            continue
        # An env that refuses or ignores the keyword does not claim to support that mode.
        with contextlib.suppress(UnsupportedOptionError):
            if runner.declared_autoreset_mode(autoreset_mode=mode) == mode:
                _check_autoreset(runner, subject.findings, mode, autoreset_mode=mode)


def _check_independence(runner: VectorRunner, findings: Findings) -> None:
    """Report the first way in which a world depends on its neighbours or on its slot."""
    reference = runner.run(_REFERENCE_BATCH)
    repeated = runner.run(_REFERENCE_BATCH)
    center_slot = _REFERENCE_BATCH.index(_CENTER)
    if first_difference(reference[center_slot], repeated[center_slot]):
        findings.add("replay-differs", "two equal runs of the vector env that differ", "identical results")
        raise SkipCheck("even two runs with the same seeds and actions differ")

    if _report_dependence_on_actions(runner, findings, reference):
        return
    if runner.accepts_seed_list:
        _report_dependence_on_arrangement(runner, findings, reference[center_slot])
    else:
        findings.skipped["vector slots"] = "reset does not take a seed for each world"


def _report_dependence_on_actions(runner: VectorRunner, findings: Findings, reference: list[Trajectory]) -> bool:
    """Give each world's neighbours other actions, and report a world that responds. Return whether one did."""
    for slot, expected in enumerate(reference):
        worlds = list(_BATCH_WITH_OTHER_ACTIONS)
        worlds[slot] = _REFERENCE_BATCH[slot]
        actual = runner.run(worlds)[slot]

        difference = first_difference(expected, actual)
        if difference is None:
            continue
        first_episode = expected[: _first_episode_end(expected) + 1]
        is_in_first_episode = first_difference(first_episode, actual) is not None
        # An env with one seed for the whole batch may draw later episodes from one generator, which is a lesser fault.
        code = "vector-neighbours" if is_in_first_episode or runner.accepts_seed_list else "vector-shared-stream"
        findings.add(code, f"{difference} when the other worlds take different actions", "no difference")
        return True
    return False


def _report_dependence_on_arrangement(runner: VectorRunner, findings: Findings, expected: Trajectory) -> None:
    """Run the `_CENTER` world in other batches, and report the first in which it departs from `expected`."""
    batches = [runner.run(rearrangement.worlds) for rearrangement in _REARRANGEMENTS]
    for rearrangement, trajectories in zip(_REARRANGEMENTS, batches, strict=True):
        slot = rearrangement.worlds.index(_CENTER)
        difference = first_difference(expected, trajectories[slot])
        if difference:
            found = f"{difference} when the same world runs {rearrangement.description}"
            findings.add(rearrangement.code, found, "no difference")
            return


def _check_autoreset(runner: VectorRunner, findings: Findings, mode: AutoresetMode, **options: AutoresetMode) -> None:
    """Check that a vector env which is made with `options` autoresets as `mode` requires."""
    # One world runs alone, twice with one seed. Whatever its actions were, its next episode must start the same.
    (trajectory,) = runner.run([_LEFT], **options)
    (with_other_actions,) = runner.run([_LEFT._replace(action_seed=1)], **options)

    shows_autoreset = _continues_after_first_episode(trajectory) and _continues_after_first_episode(with_other_actions)
    if not shows_autoreset and mode != AutoresetMode.DISABLED:
        findings.skipped["vector autoreset"] = f"no episode ended in {runner.steps} steps"
        return
    fault = _find_autoreset_fault(mode, trajectory, with_other_actions)
    if fault:
        findings.add("vector-autoreset", fault, f"the behaviour of {mode.name}")


def _find_autoreset_fault(mode: AutoresetMode, trajectory: Trajectory, with_other_actions: Trajectory) -> str | None:
    """Describe how the end of a world's first episode departs from `mode`, or return None if it does not."""
    end = _first_episode_end(trajectory)
    if end == len(trajectory):
        return None
    last_step = trajectory[end]

    # Only SAME_STEP returns the next episode's observation at once, and so moves the final one into the info.
    if last_step[HAS_FINAL_OBS] and mode != AutoresetMode.SAME_STEP:
        return "a final_obs in the info of an episode's last step"
    if not last_step[HAS_FINAL_OBS] and mode == AutoresetMode.SAME_STEP:
        return "no final_obs in the info of an episode's last step"

    if mode == AutoresetMode.DISABLED:
        if not _continues_after_first_episode(trajectory):
            return None
        has_restarted = last_step[TRUNCATED] and not trajectory[end + 1][TRUNCATED]
        return "a world that started a new episode by itself" if has_restarted else None

    next_step = trajectory[end + 1]
    # An env whose episodes last one step is rightly done at every step.
    if end > 1 and _is_still_done(mode, next_step):
        return "a world that is still done a step after its episode ended"
    if mode == AutoresetMode.NEXT_STEP and next_step[REWARD] != 0:
        return f"a reward of {next_step[REWARD]:.3g} on the step that resets"

    # Only episodes of equal length have drawn equally from the world's random generator.
    if _first_episode_end(with_other_actions) != end:
        return None
    restart = end + 1 if mode == AutoresetMode.NEXT_STEP else end
    return _compare_restarts(trajectory, with_other_actions, restart)


def _is_still_done(mode: AutoresetMode, next_step: Snapshot) -> bool:
    """Tell whether the step after the end of an episode shows that the world was not reset."""
    if mode == AutoresetMode.NEXT_STEP:
        return bool(is_done(next_step))
    # Under SAME_STEP this is a real step of the new episode, which may terminate at once.
    return bool(next_step[TRUNCATED])


def _compare_restarts(trajectory: Trajectory, with_other_actions: Trajectory, restart: int) -> str | None:
    """Describe how the first observations of two second episodes differ, both of which are at step `restart`."""
    observation_keys = trajectory[0].keys()  # The snapshot of the reset has no reward or flags.
    start = {key: trajectory[restart][key] for key in observation_keys}
    other_start = {key: with_other_actions[restart][key] for key in observation_keys}
    found = differences(start, other_start)
    if not found:
        return None
    key = next(iter(found))
    return f"a new episode whose start depends on earlier actions: {found[key]} in {key}"


def _first_episode_end(trajectory: Trajectory) -> int:
    """Return the step that ends a world's first episode, or the length of the trajectory if none does."""
    for step in range(1, len(trajectory)):
        if is_done(trajectory[step]):
            return step
    return len(trajectory)


def _continues_after_first_episode(trajectory: Trajectory) -> bool:
    return _first_episode_end(trajectory) + 1 < len(trajectory)
