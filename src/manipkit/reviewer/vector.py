"""Whether the worlds of a natively batched env keep apart, and reset as it declares."""

import contextlib
import copy
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array

from manipkit.reviewer.subject import Skip, Subject, first_difference
from manipkit.reviewer.values import Flat, changed, frozen

_LIMIT = 6  # Asked of the env, so that autoresets come soon.
_LONGEST_WAIT = 1000
_SEEDS = [11, 22, 33]

Trace = list[Flat]


def check_vector(subject: Subject) -> None:
    spec = subject.env.unwrapped.spec
    if spec is None or spec.vector_entry_point is None:
        raise Skip("the env has no vector entry point")
    batches = _Batches(subject)
    batches.check_independence()
    declared = batches.check_autoreset()
    for mode in AutoresetMode:
        with contextlib.suppress(_Refused):
            if mode != declared:
                batches.check_autoreset(autoreset_mode=mode)


class _Refused(Exception):  # noqa: N818
    pass


class _Batches:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._findings = subject, subject.findings
        self._options: dict[str, Any] = {"max_episode_steps": _LIMIT}
        spec, outer = subject.env.unwrapped.spec, subject.env.spec
        assert spec is not None
        self._spec, limit = spec, (outer and outer.max_episode_steps) or _LONGEST_WAIT
        try:
            self._make(1).close()
        except _Refused:
            self._options = {}
        self._steps = 2 * _LIMIT + 4 if self._options else min(limit, _LONGEST_WAIT) + 4
        with contextlib.closing(self._make(len(_SEEDS))) as envs:
            try:
                envs.reset(seed=list(_SEEDS))  # type: ignore[arg-type]
                self._seeds_each = True
            except (TypeError, ValueError, AssertionError, gym.error.Error):
                self._seeds_each = False

    def check_independence(self) -> None:
        traces = self._run(_SEEDS, [0, 1, 2])
        if first_difference(traces[1], self._run(_SEEDS, [0, 1, 2])[1]):
            self._findings.add("replay-differs", "two runs of the vector env that differ", "the same bits")
            raise Skip("even two equal runs differ")
        for world, scripts in enumerate(([0, 3, 4], [5, 1, 4], [5, 3, 2])):
            other = self._run(_SEEDS, scripts)[world]
            own_episode = _first_end(traces[world]) + 1
            if difference := first_difference(traces[world][:own_episode], other):
                self._findings.add("vector-neighbours", f"{difference} when its neighbours act otherwise", "none")
                return
            if difference := first_difference(traces[world], other):
                code = "vector-neighbours" if self._seeds_each else "vector-shared-stream"
                self._findings.add(code, f"{difference} when its neighbours act otherwise", "none")
                return
        if not self._seeds_each:
            self._findings.skipped["vector slots"] = "reset takes no seed for each world"
            return
        for where, code, moved in (
            ("beside other seeds", "vector-neighbours", self._run([44, 22, 55], [0, 1, 2])[1]),
            ("in the first slot", "vector-slot", self._run([22, 33, 11], [1, 2, 0])[0]),
            ("in the last slot", "vector-slot", self._run([33, 11, 22], [2, 0, 1])[2]),
            ("alone", "vector-neighbours", self._run([22], [1])[0]),
        ):
            if difference := first_difference(traces[1], moved):
                self._findings.add(code, f"{difference} when the same world runs {where}", "none")
                return

    def check_autoreset(self, **options: Any) -> AutoresetMode:
        with contextlib.closing(self._make(1, **options)) as envs:
            declared = envs.metadata.get("autoreset_mode")
        mode = AutoresetMode(declared or AutoresetMode.NEXT_STEP)
        if options and mode != options["autoreset_mode"]:
            raise _Refused
        # A world alone, twice with one seed: whatever it was made to do, its next episode starts the same.
        traces = [self._run(_SEEDS[:1], [script], **options)[0] for script in (0, 1)]
        if any(_first_end(trace) + 2 > len(trace) for trace in traces) and mode != AutoresetMode.DISABLED:
            self._findings.skipped["vector autoreset"] = f"no episode ended in {self._steps} steps"
        elif found := _autoreset_fault(mode, traces):
            self._findings.add("vector-autoreset", found, f"the behaviour of {mode.name}")
        return mode

    def _make(self, worlds: int, **options: Any) -> VectorEnv:
        spec = dataclasses.replace(self._spec, kwargs=copy.deepcopy(self._spec.kwargs), additional_wrappers=())
        try:
            return gym.make_vec(spec, worlds, "vector_entry_point", **self._options, **options)
        except (TypeError, ValueError):
            if options or self._options:
                raise _Refused from None
            raise

    def _run(self, seeds: Sequence[int], scripts: Sequence[int], **options: Any) -> list[Trace]:
        """Each world's results, when it is given the random actions that its script names."""
        with contextlib.closing(self._make(len(seeds), **options)) as envs:
            observations, _ = envs.reset(seed=list(seeds) if self._seeds_each else seeds[0])  # type: ignore[arg-type]
            rows, is_manual = [frozen(observations)], envs.metadata.get("autoreset_mode") == AutoresetMode.DISABLED
            for actions in self._actions(envs, scripts):
                try:
                    observations, reward, terminated, truncated, info = envs.step(actions)
                except (AssertionError, gym.error.ResetNeeded):
                    if is_manual and any(_ended(row).any() for row in rows[1:]):
                        break  # It may refuse to go on until it is reset.
                    raise
                final = info.get(
                    "_final_obs", [each is not None for each in info.get("final_obs", [None] * len(seeds))]
                )
                results = {"reward": reward, "terminated": terminated, "truncated": truncated, "final_obs": final}
                rows.append(frozen(observations) | frozen(results))
        return [[{key: values[world] for key, values in row.items()} for row in rows] for world in range(len(seeds))]

    def _actions(self, envs: VectorEnv, scripts: Sequence[int]) -> Iterator[Any]:
        space = envs.single_action_space
        for actions in itertools.islice(zip(*map(self._subject.random_actions, scripts), strict=True), self._steps):
            batch: Any = create_empty_array(space, len(scripts))
            yield concatenate(space, actions, batch)


def _ended(row: Flat) -> np.ndarray:
    return row["terminated"] | row["truncated"]


def _first_end(trace: Trace) -> int:
    return next((step for step, row in enumerate(trace) if step and _ended(row)), len(trace))


def _autoreset_fault(mode: AutoresetMode, traces: list[Trace]) -> str | None:
    trace, end = traces[0], _first_end(traces[0])
    if end >= len(trace):
        return None
    if bool(trace[end]["final_obs"]) != (mode == AutoresetMode.SAME_STEP):
        return f"{'a' if trace[end]['final_obs'] else 'no'} final_obs in the info of an episode's last step"
    if mode == AutoresetMode.DISABLED:
        restarted = trace[end]["truncated"] and end + 1 < len(trace) and not trace[end + 1]["truncated"]
        return "a world that started again by itself" if restarted else None
    after = trace[end + 1]
    if end > 1 and _ended(after) and (after["truncated"] or mode == AutoresetMode.NEXT_STEP):
        return "a world that is still ended a step later"
    if mode == AutoresetMode.NEXT_STEP and after["reward"] != 0:
        return f"a reward of {after['reward']:.3g} on the step that resets"
    # Episodes of one length have drawn equally from the world's stream.
    if _first_end(traces[1]) == end:
        starts = [{key: each[end + (mode == AutoresetMode.NEXT_STEP)][key] for key in trace[0]} for each in traces]
        for key, how in changed(starts[0], starts[1]).items():
            return f"a new episode whose start depends on earlier actions: {how} in {key}"
    return None
